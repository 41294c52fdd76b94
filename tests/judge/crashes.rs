//! What is acknowledged is never lost: to SIGKILL, to a power cut, or to a full disk.

use std::fs::{self, File};
use std::io::Write;
use std::sync::Mutex;
use std::time::Duration;

use nix::sys::signal::Signal::SIGKILL;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::{Value, json};

use crate::binding::sha256;
use crate::support::bank::{Bank, RIGHT, id, source};
use crate::support::disk::Disk;
use crate::support::{Daemon, Folder, assert_has, has, host};

/// A write that was acknowledged: a route, and what must be at a JSON pointer in its reply.
struct Promise(String, &'static str, Value);

/// Makes one write of each kind to a problem of its own, until one gets no answer.
fn write_all_kinds(daemon: &Daemon, name: &str, promises: &Mutex<Vec<Promise>>) -> Option<()> {
    let promise = |route: String, pointer, value| promises.lock().unwrap().push(Promise(route, pointer, value));
    let send = |line: &str, body: Value| {
        let response = daemon.try_http(line, body)?;
        assert_eq!(response.status, 200, "{line}: {response:?}");
        serde_json::from_str::<Value>(&response.body).ok()
    };
    let (content, digest) = (json!(name), format!("sha256:{}", sha256(json!(name).to_string().as_bytes())));
    assert_eq!(daemon.try_http(&format!("PUT /v1/blobs/{digest}"), &content)?.status, 204);
    promise(format!("blobs/{digest}"), "", content);

    let case = json!({"name": "1", "input": {"digest": digest}, "answer": {"text": name}});
    let added = send(&format!("PUT /v1/problems/{name}"), json!({"cases": [case], "limits": {"cpu": "30s"}}))?;
    promise(format!("problems/{name}"), "/versions/0/added", added["added"].clone());
    let budget = id(&send("POST /v1/budgets", json!({"problem": name, "attempts": 1}))?, "budget");
    promise(format!("budgets/{budget}"), "/attempts", json!(1));

    let source = source(&format!("echo {name}"));
    let review = id(&send("POST /v1/reviews", json!({"problem": name, "source": source}))?, "review");
    promise(format!("reviews?problem={name}"), "/reviews/0/review", json!(review));
    let report = send("POST /v1/runs", json!({"problem": name, "source": source, "budget": budget}))?;
    assert_eq!(report["verdict"], "AC");
    promise(format!("runs/{}", id(&report, "run")), "", report.clone());
    promise(format!("budgets/{budget}"), "/spent/0/run", report["run"].clone());

    // These small contents reach the disk only inside the database.
    let stdin = format!("input of {name}");
    let lone = send(
        "POST /v1/executions",
        json!({"source": self::source("read x; echo \"\\\"$x\\\"\""), "stdin": {"text": stdin}}),
    )?;
    promise(format!("runs/{}/stdout", id(&lone, "run")), "", json!(stdin));

    let claim = json!({"result": name, "review": review, "run": report["run"]});
    promise(format!("results?result={name}"), "/results/0", send("POST /v1/accept", claim.clone())?["kept"].clone());
    send(&format!("POST /v1/reviews/{review}/revoke"), json!({}))?;
    promise(format!("results?result={name}"), "/results/0/reasons", json!(["review_revoked"]));
    send("POST /v1/accept", json!({"result": name, "review": review, "run": "none"}))?;
    promise(format!("history?problem={name}"), "/entries/5/event", json!("refused"));
    Some(())
}

/// Kills the daemon after this long under load, and gives what it had acknowledged.
fn kill_under_load(daemon: &Daemon, round: usize, after: Duration) -> Vec<Promise> {
    let promises = Mutex::default();
    std::thread::scope(|clients| {
        for client in 0..3 {
            let promises = &promises;
            clients.spawn(move || {
                (0..).try_for_each(|turn| write_all_kinds(daemon, &format!("p{round}-{client}-{turn}"), promises))
            });
        }
        std::thread::sleep(after);
        host::signal(daemon.pid(), SIGKILL);
    });
    promises.into_inner().unwrap()
}

fn assert_kept(daemon: &Daemon, promises: &[Promise]) {
    for Promise(route, pointer, value) in promises {
        let reply = daemon.http(&format!("GET /v1/{route}"), "").json();
        assert!(reply.pointer(pointer).is_some_and(|found| has(found, value)), "{route}: wanted {value} in {reply}");
    }
}

fn assert_sound(daemon: &Daemon) {
    assert_has(&daemon.http("POST /v1/check", "").json(), json!({"faults": []}));
}

/// Random, up to twice `reach`, and the same every time.
fn delays(reach: Duration) -> impl Iterator<Item = Duration> {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[3; 32]);
    std::iter::repeat_with(move || reach * (random.next_u32() % 1_000) / 500)
}

/// How long one write of each kind takes here under load, so that the kills fall among all of them.
fn reach(daemon: &Daemon) -> Duration {
    let started = std::time::Instant::now();
    (0..3).for_each(|turn| write_all_kinds(daemon, &format!("first{turn}"), &Mutex::default()).unwrap());
    started.elapsed() / 2
}

#[test]
#[ignore = "slow: scripts/test runs it"]
fn after_sigkill_at_200_random_points_every_acknowledged_write_is_there() {
    host::have_cpus_alone();
    let (mut daemon, mut all) = (Daemon::start(), Vec::new());
    for (round, delay) in delays(reach(&daemon)).take(200).enumerate() {
        let promises = kill_under_load(&daemon, round, delay);
        daemon.start_again();
        assert_kept(&daemon, &promises);
        all.extend(promises);
        // A check reads everything, and no damage mends itself.
        if round % 20 == 19 {
            assert_sound(&daemon);
        }
    }
    assert_kept(&daemon, &all);
    assert!(all.iter().any(|promise| promise.2 == "refused"), "the load never got to its last write");
}

#[test]
#[ignore = "needs root: scripts/test runs it"]
fn on_a_disk_that_loses_power_every_acknowledged_write_is_there() {
    host::have_cpus_alone();
    let (mut disk, mut all) = (Disk::new(), Vec::new());
    let mut daemon = disk.setup().start();
    for (round, delay) in delays(reach(&daemon)).take(20).enumerate() {
        all.extend(kill_under_load(&daemon, round, delay));
        daemon.wait();
        disk = disk.after_a_power_cut();
        daemon.setup = disk.setup();
        daemon.start_again();
        assert_sound(&daemon);
    }
    assert_kept(&daemon, &all);
    assert!(all.iter().any(|promise| promise.2 == "refused"), "the load never got to its last write");
}

#[test]
#[ignore = "needs root: scripts/test runs it"]
fn on_a_disk_that_is_full_the_error_is_clear_and_nothing_is_lost() {
    let disk = Disk::new();
    let mut bank = Bank::with(disk.setup());
    bank.settle("before", RIGHT, "");
    let (review, run) = (bank.review(RIGHT, ""), bank.run(RIGHT, ""));
    let budget = id(&bank.json("budget open sum --attempts 1"), "budget");
    let before = ["status", "history", "problem list"].map(|command| bank.json(command));

    let mut filler = File::create(disk.join("filler")).unwrap();
    // Syncing frees the blocks that ext4 had set aside to be safe.
    while (0..).take_while(|_| filler.write_all(&[1; 4096]).is_ok()).count() > 0 {
        filler.sync_all().unwrap();
    }
    let big = Folder::with(&[("1.in", &"x".repeat(4 << 20)), ("1.ans", "")]);
    let accept = format!("accept after --review {review} --run {run}");
    let attempt = format!("run sum {} --budget {budget}", bank.file(RIGHT));
    for command in [
        &format!("problem add sum {}", big.path()),
        &format!("review sum {}", bank.file(RIGHT)),
        &format!("revoke {review}"),
        &format!("backup {}", big.join("backup.tar")),
        &accept,
        &attempt,
    ] {
        let said = bank.ctl(&format!("--json {command}"));
        said.assert_failed(3, "the daemon's disk is full");
        assert_has(&said.json(), json!({"code": "disk_full", "status": 507}));
    }
    assert!(!fs::exists(big.join("backup.tar")).unwrap());
    assert_eq!(["status", "history", "problem list"].map(|command| bank.json(command)), before);
    assert_sound(&bank.daemon);

    // With room again it carries on, and needs no restart.
    drop(filler);
    fs::remove_file(disk.join("filler")).unwrap();
    assert_eq!([accept, attempt].map(|command| bank.ctl(&command).status), [0; 2]);
    bank.daemon.restart();
    assert_has(&bank.json("status"), json!({"results": [{"state": "valid"}, {"state": "valid"}]}));
    assert_sound(&bank.daemon);
}
