//! Cases spread over the slots. If a CPU is idle, the next case is prepared while it waits for a slot.

use nix::sys::signal::Signal::{SIGKILL, SIGTERM};
use serde_json::{Value, json};

use crate::support::bank::{id, source};
use crate::support::guest::{also_in_guest, apply};
use crate::support::host::{self, Process, await_command};
use crate::support::{Daemon, Setup, assert_has, eventually};

/// Each case sleeps for as many seconds as it is given, or until its `sleep` is ended.
fn begin(daemon: &Daemon, pauses: &[u32]) -> String {
    let case = |(name, pause): (usize, &u32)| json!({"name": name.to_string(), "input": {"text": format!("{pause}\n")}, "answer": {"text": "ok"}});
    let problem = json!({"cases": pauses.iter().enumerate().map(case).collect::<Vec<_>>(), "limits": {"wall": "99s"}});
    let request = json!({"problem": problem, "source": source("read pause; sleep $pause; echo ok"), "detach": true});
    id(&daemon.http("POST /v1/runs", request).json(), "run")
}

fn report(daemon: &Daemon, run: &str) -> Value {
    daemon.http(&format!("GET /v1/runs/{run}/wait"), "").json()
}

fn with_one_slot() -> impl Iterator<Item = Daemon> {
    Setup::each_kind().map(|setup| Setup { slots: Some(1), ..setup }.start())
}

/// A program's process before its exec, when it still looks like its launcher.
fn await_prepared(daemon: &Daemon) -> Process {
    eventually("a case to be prepared", || {
        let (family, launchers) = (host::descendants(daemon.pid()), daemon.launchers());
        let is_init = |pid| family.iter().any(|process| process.pid == pid && launchers.contains(&process.parent));
        family.iter().find(|it| it.command.contains("launcher") && it.state == 'S' && is_init(it.parent)).cloned()
    })
}

#[apply(also_in_guest!)]
#[test]
fn a_slow_case_holds_up_none_of_the_others_and_the_report_is_in_order() {
    let daemon = Daemon::start();
    let run = begin(&daemon, &[&[41][..], &[0; 10], &[42]].concat());
    let sleepers = ["sleep 42 ", "sleep 41 "].map(|command| await_command(daemon.pid(), command));
    sleepers.iter().for_each(|sleeper| host::signal(sleeper.pid, SIGTERM));
    let names: Vec<_> = (0..12).map(|name| json!({"name": name.to_string()})).collect();
    assert_has(&report(&daemon, &run), json!({"verdict": "AC", "cases": names}));
}

#[apply(also_in_guest!)]
#[test]
fn cases_start_in_order_and_a_prepared_one_is_not_billed_for_its_wait() {
    for daemon in with_one_slot() {
        let run = begin(&daemon, &[41, 42, 43]);
        let first = await_command(daemon.pid(), "sleep 41 ");
        let prepared = await_prepared(&daemon);
        std::thread::sleep(std::time::Duration::from_millis(200));
        let released = std::time::Instant::now();
        host::signal(first.pid, SIGTERM);
        let second = await_command(daemon.pid(), "sleep 42 ");
        assert_eq!(second.parent, prepared.pid);
        host::signal(second.pid, SIGTERM);
        let third = await_command(daemon.pid(), "sleep 43 ");
        let most = released.elapsed().as_secs_f64() * 1e3;
        host::signal(third.pid, SIGTERM);
        let report = report(&daemon, &run);
        assert!(report["verdict"] == "AC" && report["cases"][1]["wall_ms"].as_f64().unwrap() <= most, "{report:#}");
    }
}

#[apply(also_in_guest!)]
#[test]
fn the_death_of_a_prepared_case_is_never_blamed_on_the_program() {
    let init = |program: &Process| program.parent;
    let launcher = |program: &Process| host::process(program.parent).unwrap().parent;
    for daemon in with_one_slot() {
        for victim in [|program: &Process| program.pid, init, launcher] {
            let run = begin(&daemon, &[41, 0]);
            let first = await_command(daemon.pid(), "sleep 41 ");
            host::signal(victim(&await_prepared(&daemon)), SIGKILL);
            host::signal(first.pid, SIGTERM);
            assert_has(&report(&daemon, &run), json!({"verdict": "AC", "cases": [{"attempts": 1}, {"attempts": 2}]}));
        }
    }
}

#[apply(also_in_guest!)]
#[test]
fn a_prepared_case_goes_with_its_run_and_with_its_daemon() {
    for mut daemon in with_one_slot() {
        let run = begin(&daemon, &[41, 42]);
        await_command(daemon.pid(), "sleep 41 ");
        await_prepared(&daemon);
        let cancelled = daemon.http(&format!("POST /v1/runs/{run}/cancel"), "").json();
        assert_has(&cancelled, json!({"verdict": "JE", "cases": [{"cause": "cancelled", "signal": 9}]}));
        daemon.assert_idle();

        let run = begin(&daemon, &[41, 0]);
        await_command(daemon.pid(), "sleep 41 ");
        await_prepared(&daemon);
        let family = host::descendants(daemon.pid());
        host::signal(daemon.pid(), SIGKILL);
        eventually("all to die", || family.iter().all(|process| !host::is_alive(process.pid)).then_some(()));
        daemon.start_again();
        host::signal(await_command(daemon.pid(), "sleep 41 ").pid, SIGTERM);
        assert_eq!(report(&daemon, &run)["verdict"], "AC");
    }
}

#[test]
fn no_case_is_prepared_early_if_the_slots_need_every_cpu() {
    let through = ["taskset", "-c", &host::last_cpu().to_string()].map(String::from).into();
    let daemon = Setup { slots: Some(1), through, ..Setup::default() }.start();
    assert_has(&report(&daemon, &begin(&daemon, &[0; 12])), json!({"verdict": "AC", "passed": 12}));
    assert_eq!(daemon.launchers().len(), 1);
}

#[apply(also_in_guest!)]
#[test]
fn one_uid_for_each_slot_is_enough() {
    let daemon = Daemon::with_config("uids = { first = 61190, count = 2 }");
    assert_has(&report(&daemon, &begin(&daemon, &[0; 12])), json!({"verdict": "AC", "passed": 12}));
    assert_eq!(daemon.launchers().len(), 2);
}

#[apply(also_in_guest!)]
#[test]
fn cases_that_take_two_uids_wait_for_them() {
    let daemon = Daemon::with_config("uids = { first = 61194, count = 2 }\nretries = 0");
    let cases =
        ["1", "2", "3", "4", "5", "6"].map(|it| json!({"name": it, "input": {"text": it}, "answer": {"text": it}}));
    let problem = json!({"cases": cases, "judging": {"function": {"names": ["f"], "style": "call"}}});
    let source = json!({"name": "a.py", "content": {"text": "import time\ndef f(x): return time.sleep(0.1) or x"}});
    let request = json!({"problem": problem, "source": source, "limits": {"cpu": "30s"}});
    assert_has(&daemon.http("POST /v1/runs", request).json(), json!({"verdict": "AC", "passed": 6}));
}

#[apply(also_in_guest!)]
#[test]
fn a_job_may_be_larger_than_its_launchers_socket_holds() {
    let file = |number| (format!("{number:0250}/{number:0250}"), json!({"text": ""}));
    let main = ("main.py".to_owned(), json!({"text": "import os; print(len(os.listdir(os.path.dirname(__file__))))"}));
    let files: serde_json::Map<_, _> = (0..800).map(file).chain([main]).collect();
    let request = json!({"source": {"name": "many", "files": files}, "limits": {"cpu": "30s"}});
    assert_has(&Daemon::start().http("POST /v1/executions", request).json(), json!({"cases": [{"stdout": "801\n"}]}));
}
