//! Fair shares of the slots and the queue, over TCP and TLS.
//!
//! The greedy runs here last until a test ends them. So a run that is answered at all has not waited for them. The unit
//! tests of the pool check the bound in seconds on a simulated clock, and the soak measures it.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::bank::{RIGHT, WRONG, id, source};
use crate::support::network::{Networked, Remote};
use crate::support::{Setup, assert_has, eventually, host};

fn start(slots: usize, config: &str) -> Networked {
    Networked::with_tls(Setup { slots: Some(slots), config: config.to_owned(), ..Setup::default() })
}

fn with(mut request: Value, more: Value) -> Value {
    request.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    request
}

fn sleeper(more: Value) -> Value {
    with(json!({"source": source("sleep 110; echo done"), "limits": {"wall": "120s"}, "detach": true}), more)
}

fn run_of(cases: usize, text: &str, more: Value) -> Value {
    let case = |name: usize| json!({"name": name.to_string(), "input": {"text": "2 3"}, "answer": {"text": "5"}});
    with(json!({"source": source(text), "problem": {"cases": Vec::from_iter((0..cases).map(case))}}), more)
}

fn sleeping(judge: &Networked) -> Vec<u32> {
    let processes = host::descendants(judge.bank.daemon.pid()).into_iter();
    processes.filter(|it| it.command == "sleep 110 ").map(|it| it.pid).collect()
}

fn fill_the_slots(judge: &Networked, greedy: &Remote, slots: usize, more: Value) -> Vec<String> {
    let runs = (0..slots).map(|_| id(&greedy.json("POST /v1/executions", sleeper(more.clone())), "run")).collect();
    eventually("every slot to be asleep", || (sleeping(judge).len() == slots).then_some(()));
    runs
}

/// Wakes every sleeper until these runs have ended, and checks that preemption has left no trace in them.
fn assert_they_finish(judge: &Networked, greedy: &Remote, runs: &[String]) {
    for run in runs {
        assert_eq!(greedy.http(&format!("GET /v1/runs/{run}"), "").status, 202);
    }
    for run in runs {
        let report = eventually("the run to end", || {
            sleeping(judge).into_iter().for_each(|pid| host::signal_if_alive(pid, Signal::SIGTERM));
            Some(greedy.http(&format!("GET /v1/runs/{run}"), "")).filter(|it| it.status == 200)
        });
        assert_has(&report.json(), json!({"verdict": "AC", "cases": [{"stdout": "done\n", "attempts": 1}]}));
    }
    judge.bank.daemon.assert_idle();
}

#[test]
fn sleeping_executions_in_every_slot_do_not_hold_up_another_principal_and_still_finish() {
    for slots in [2, 1] {
        let judge = if slots == 1 { start(slots, "") } else { Networked::start("") };
        let (greedy, other) = (judge.remote("greedy", "submit"), judge.remote("other", "submit"));
        let runs = fill_the_slots(&judge, &greedy, slots, json!({}));
        let oldest = sleeping(&judge);
        for (text, more, verdict) in [
            (RIGHT, json!({}), "AC"),
            (WRONG, json!({"priority": "bulk"}), "WA"),
            ("while :; do :; done", json!({"limits": {"cpu": "100ms", "wall": "60s"}}), "TLE"),
        ] {
            assert_has(&other.json("POST /v1/runs", run_of(1, text, more)), json!({"verdict": verdict}));
        }
        assert!(sleeping(&judge).iter().any(|pid| oldest.contains(pid)), "no execution was left alone");
        assert_eq!(other.http("GET /v1/metrics", "").body.contains("judged_preemptions_total 0"), slots == 1);
        assert_they_finish(&judge, &greedy, &runs);
    }
}

#[test]
fn a_preempted_dialogue_starts_again_and_keeps_its_verdict() {
    let judge = start(2, "");
    let other = judge.remote("other", "submit");
    let settings = "[limits]\nwall = '200s'\n[judging.interactor]\nfiles = 'ask.sh'\nconvention = 'kattis'\n";
    judge
        .bank
        .edit(&[("problem.toml", settings), ("ask.sh", "echo hi; read reply; [ $reply = hi ] && exit 42; exit 43")]);
    let run = judge.bank.run("read word; sleep 110; echo $word", "--detach");
    eventually("both cases to be asleep", || (sleeping(&judge).len() == 2).then_some(()));
    assert_has(&other.json("POST /v1/runs", run_of(1, RIGHT, json!({}))), json!({"verdict": "AC"}));
    let report = eventually("the run to end", || {
        sleeping(&judge).into_iter().for_each(|pid| host::signal_if_alive(pid, Signal::SIGTERM));
        Some(judge.bank.json(&format!("show {run}"))).filter(|it| it.get("verdict").is_some())
    });
    assert_has(&report, json!({"verdict": "AC", "cases": [{"attempts": 1}, {"attempts": 1}]}));
}

#[test]
fn one_share_of_a_backend_cannot_take_the_slots_or_the_queue_from_another() {
    let judge = start(2, "queue_limit = 3");
    let backend = judge.remote("backend", "submit");
    let runs = fill_the_slots(&judge, &backend, 2, json!({"share": "mallory"}));
    let statuses = [(); 4].map(|()| backend.http("POST /v1/executions", sleeper(json!({"share": "mallory"}))).status);
    assert_eq!(statuses, [202, 202, 202, 503]);
    assert_has(
        &backend.json("POST /v1/runs", run_of(1, RIGHT, json!({"share": "题 alice"}))),
        json!({"verdict": "AC"}),
    );
    assert_has(
        &backend.json(&format!("GET /v1/runs/{}", runs[0]), ""),
        json!({"share": "mallory", "state": "running"}),
    );
    assert_has(
        &backend.http("POST /v1/runs", run_of(1, RIGHT, json!({"share": ""}))).json(),
        json!({"code": "invalid_name"}),
    );

    // New names for shares give a principal neither unlimited places nor unlimited runs in progress.
    let admitted =
        (0..60).filter(|n| backend.http("POST /v1/executions", sleeper(json!({"share": n.to_string()}))).status == 202);
    assert_eq!(admitted.count(), 30 + 3);
    assert_has(&judge.bank.json("cancel --principal token:backend --share mallory"), json!({"cancelled": 5}));
    assert_has(&judge.bank.json("cancel --principal token:backend"), json!({"cancelled": 33}));
}

#[test]
fn a_queue_that_one_principal_has_filled_has_room_for_another_and_an_admin_can_empty_it() {
    let judge = start(2, "");
    let [greedy, other] = ["greedy", "other"].map(|name| judge.remote(name, "submit"));
    let admitted = (0..1_003).take_while(|_| greedy.http("POST /v1/executions", sleeper(json!({}))).status == 202);
    assert_eq!(admitted.count(), 1_002);
    assert_has(&other.json("POST /v1/runs", run_of(1, RIGHT, json!({}))), json!({"verdict": "AC"}));
    assert_has(&judge.bank.json(&format!("run sum {}", judge.bank.file(RIGHT))), json!({"verdict": "AC"}));

    let kept = id(&other.json("POST /v1/executions", sleeper(json!({}))), "run");
    judge.bank.ctl("cancel --principal token:gredy").assert_failed(2, "there is no token named \"gredy\"");
    let admin = judge.remote("admin", "admin");
    assert_eq!(admin.json("POST /v1/queue/cancel", json!({"principal": "token:greedy"})), json!({"cancelled": 1_002}));
    assert_has(&admin.json("GET /v1/queue", ""), json!({"runs": [{"run": kept}]}));
    assert_eq!(greedy.json("GET /v1/runs?verdict=JE&limit=1000", "")["runs"].as_array().unwrap().len(), 1_000);
    assert_they_finish(&judge, &other, &[kept]);
}

#[test]
fn one_share_with_long_runs_of_every_size_cannot_keep_a_short_run_from_starting() {
    let judge = start(8, "");
    let backend = judge.remote("backend", "submit");
    for cases in [4, 16, 64, 256].repeat(8) {
        backend.json(
            "POST /v1/runs",
            run_of(cases, "sleep 110", json!({"share": "m", "detach": true, "limits": {"wall": "120s"}})),
        );
    }
    assert_has(&backend.json("POST /v1/runs", run_of(1, RIGHT, json!({"share": "alice"}))), json!({"verdict": "AC"}));
    assert_has(&judge.bank.json("cancel --principal token:backend"), json!({"cancelled": 32}));
}

#[test]
fn a_short_run_does_not_wait_for_long_ones_of_the_same_principal() {
    let judge = start(2, "");
    let caller = judge.remote("caller", "submit");
    let long = run_of(400, &format!("sleep 0.5; {RIGHT}"), json!({"detach": true}));
    let runs = [(); 5].map(|()| id(&caller.json("POST /v1/runs", &long), "run"));
    for cases in [1, 20] {
        assert_has(
            &caller.json("POST /v1/runs", run_of(cases, RIGHT, json!({}))),
            json!({"verdict": "AC", "passed": cases}),
        );
    }
    let states = runs.map(|run| caller.json(&format!("GET /v1/runs/{run}"), ""));
    let [running, waiting] = ["running", "waiting"].map(|state| json!({"state": state}));
    assert_has(&json!(states), json!([running, running, waiting, waiting, {"ahead": 2}]));
    assert!(states[..2].iter().all(|it| it["done"].as_u64() < Some(200)), "{states:?}");
    assert_has(&judge.bank.json("cancel --principal token:caller"), json!({"cancelled": 5}));
}
