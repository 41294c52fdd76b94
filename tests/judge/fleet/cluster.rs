//! A broker that is a cluster of three servers.

use serde_json::json;

use crate::support::bank::RIGHT;
use crate::support::fleet::{Broker, Fleet, HELD};
use crate::support::{Daemon, assert_has, eventually};

/// Waits until each of the fleet's streams has three up-to-date copies.
fn await_replicas(server: &Broker) {
    for name in ["judged_jobs", "OBJ_judged_blobs", "KV_judged_hosts"] {
        eventually(&format!("three copies of {name}"), || {
            let cluster =
                server.with(async |broker| broker.get_stream(name).await.ok()?.cached_info().cluster.clone())?;
            (cluster.leader.is_some() && cluster.replicas.iter().filter(|it| it.current).count() == 2).then_some(())
        });
    }
}

fn await_health(daemon: &Daemon, status: u16) -> String {
    eventually("the health to change", || Some(daemon.http("GET /v1/health", "")).filter(|it| it.status == status)).body
}

#[test]
fn runs_go_on_while_any_one_server_is_down_and_health_fails_while_two_are() {
    let [first, mut others @ ..] = Broker::cluster();
    // Streams with one copy, as a fleet has them that was set up with `replicas = 1`, gain the other two.
    let mut fleet = Fleet::with_others(first, &others, "nats", "deadline = '5s'\nreplicas = 1").staffed(1);
    for daemon in [&mut fleet.bank.daemon, &mut fleet.workers[0]] {
        daemon.setup.config = daemon.setup.config.replace("replicas = 1", "");
        daemon.restart();
    }
    let mut runs = Vec::new();
    for number in 0..3 {
        await_replicas(&fleet.broker);
        runs.push(fleet.detach(HELD, ""));
        fleet.await_holding(1);
        others.get_mut(number).unwrap_or(&mut fleet.broker).kill();
        // This source is new, so it has to pass through the object store.
        runs.push(fleet.detach(&format!("{RIGHT}# {number}"), ""));
        for run in &runs[runs.len() - 2..] {
            assert_has(&fleet.finish(run), json!({"verdict": "AC"}));
        }
        await_health(&fleet.bank.daemon, 200);
        others.get_mut(number).unwrap_or(&mut fleet.broker).start_again();
    }

    await_replicas(&fleet.broker);
    others.iter_mut().for_each(Broker::kill);
    for daemon in [&fleet.bank.daemon, &fleet.workers[0]] {
        assert!(await_health(daemon, 503).contains("the fleet's broker cannot be used"));
    }
    runs.push(fleet.detach(RIGHT, ""));
    others.iter_mut().for_each(Broker::start_again);
    assert_has(&fleet.finish(&runs[6]), json!({"verdict": "AC"}));
    await_health(&fleet.bank.daemon, 200);
    assert_has(&fleet.bank.json("check"), json!({"runs": 7, "faults": []}));
}
