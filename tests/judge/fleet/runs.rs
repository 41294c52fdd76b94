//! To a client, a fleet is one daemon with more slots.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::erase::traces;
use crate::support::bank::{ABSOLUTE, NEGATIVE_CASE};
use crate::support::bank::{Bank, RIGHT, WRONG, id, source};
use crate::support::fleet::{Fleet, HELD};
use crate::support::{Daemon, Folder, assert_has, eventually, host};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures");

/// All of a report that does not depend on when and where it was judged.
fn gist(report: &Value) -> Value {
    let cases = report["cases"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["name"], it["verdict"], it["cause"], it["difference"]]));
    json!([report["verdict"], report["binding"], report["toolchain"], report["score"], Vec::from_iter(cases)])
}

#[test]
fn a_thousand_runs_get_the_same_verdicts_and_bindings_as_on_one_host() {
    let in_c = "#include <stdio.h>\nint main() { int a, b; scanf(\"%d %d\", &a, &b); printf(\"%d\", a + b); }";
    let request = |number: usize| {
        let (name, text, limits) = match number % 100 {
            0 => ("a.c", "int main( {", json!({})),
            1 => (
                "a.sh",
                "for i in $(seq 5000); do for j in $(seq 5000); do :; done; done",
                json!({"cpu": "50ms", "wall": "60s"}),
            ),
            2 => ("a.py", "import time\nheld = b'a' * (200 << 20)\ntime.sleep(20)", json!({"memory": "32MiB"})),
            3..=5 => ("a.py", "print(sum(map(int, input().split())))", json!({})),
            6..=15 => ("a.c", in_c, json!({"memory": (64 + number) << 20})),
            16..=25 => ("a.sh", "seq 9999", json!({"output": 100})),
            26..=35 => ("a.sh", "exit 3", json!({})),
            other => ("a.sh", [RIGHT, WRONG][other % 2], json!({})),
        };
        let text = if name == "a.c" { text.to_owned() } else { format!("{text}\n# {number}") };
        let (source, priority) =
            (json!({"name": name, "content": {"text": text}}), ["live", "bulk"][usize::from(number.is_multiple_of(3))]);
        json!({"problem": "sum", "source": source, "limits": limits, "priority": priority, "detach": true})
    };
    let judge_all = |daemon: &Daemon| -> Vec<Value> {
        let runs: Vec<_> =
            (0..1_000).map(|number| id(&daemon.http("POST /v1/runs", request(number)).json(), "run")).collect();
        runs.iter().map(|run| daemon.http(&format!("GET /v1/runs/{run}/wait"), "").json()).collect()
    };
    let (alone, fleet) = (judge_all(&Bank::open().daemon), Fleet::start(3, ""));
    let together = judge_all(&fleet.bank.daemon);
    alone.iter().zip(&together).for_each(|(alone, together)| assert_eq!(gist(alone), gist(together), "{together}"));
    let all = |pointer| BTreeSet::from_iter(together.iter().map(|it| it.pointer(pointer).unwrap().as_str().unwrap()));
    assert_eq!(all("/verdict"), ["AC", "CE", "MLE", "OLE", "RE", "TLE", "WA"].into());
    assert_eq!(all("/provenance/host"), ["w0", "w1", "w2"].into());
    fleet.assert_recorded(&Vec::from_iter(together.iter().map(|report| id(report, "run"))));
}

#[test]
fn checkers_interactors_and_function_tasks_are_judged_under_the_coordinators_limits() {
    let mut fleet = Fleet::start(1, "");
    fleet.add_worker(|mut setup| (setup.config += "\n[checker_limits]\ncpu = '19s'", setup).1);
    host::signal(fleet.workers[0].pid(), Signal::SIGTERM);
    assert_eq!(fleet.workers[0].wait(), Some(0));
    fleet.await_host("w0", json!({"state": "stopping"}));
    let (daemon, folder) = (&fleet.bank.daemon, Folder::new());
    for problem in ["divisor", "guess", "scale"] {
        let said = daemon.ctl(&["verify", &format!("{FIXTURES}/bank/{problem}")]);
        assert_eq!(said.status, 0, "{said:?}");
    }
    let [tasks, samples] = ["tasks", "samples"].map(|name| format!("{FIXTURES}/generated/{name}.jsonl"));
    let summary =
        daemon.ctl(&["--json", "eval", &tasks, &samples, "--out", &folder.join("out"), "--cpu", "60s"]).json();
    assert_has(&summary, json!({"verdicts": {"AC": 2, "WA": 3, "RE": 1}}));
    let submit = fleet.workers[1].ctl(&["exec", &folder.write("a.sh", "")]);
    submit.assert_failed(2, "this daemon is a worker: ask the coordinator");
}

#[test]
fn what_is_too_large_for_a_message_comes_whole() {
    let fleet = Fleet::start(1, "");
    let (daemon, folder) = (&fleet.bank.daemon, Folder::new());
    let text: String = (0..500_000).map(|number| format!("{number}\n")).collect();
    for input in [text.as_str(), ""] {
        let said = daemon.ctl(&["exec", &folder.write("a.sh", "cat"), "--stdin", &folder.write("in", input)]);
        assert!(said.status == 0 && said.stdout == input, "{}", said.stderr);
    }
    let case = |number| json!({"name": format!("{number:01000}"), "input": {"text": ""}, "answer": {"text": ""}});
    let request = json!({"problem": {"cases": Vec::from_iter((0..1_100).map(case))}, "source": {"name": "a.sh", "content": {"text": ""}}});
    let events = BufReader::new(daemon.begin_http("POST /v1/runs", request)).lines();
    let events: Vec<Value> =
        events.filter_map(|line| serde_json::from_str(&line.unwrap()).ok().filter(Value::is_object)).collect();
    let names = events.iter().filter_map(|event| event["case"]["name"].as_str()?.parse::<usize>().ok());
    assert!(names.eq(0..1_100));
    assert_has(events.last().unwrap(), json!({"finished": {"verdict": "AC", "passed": 1_100}}));
}

#[test]
fn workers_take_jobs_only_as_slots_come_free_and_keep_long_ones_alive() {
    // A second delivery would be JE.
    let fleet = Fleet::start(2, "deadline = '4s'\ntries = 1");
    let runs: Vec<_> = (0..4).map(|_| fleet.detach(HELD, "")).collect();
    let held = fleet.await_holding(2);
    std::thread::sleep(Duration::from_secs(9));
    assert_eq!((fleet.holding(), held[0].0, held[1].0, fleet.broker.jobs()), (held.clone(), 0, 1, 4));
    for name in ["w0", "w1"] {
        fleet.await_host(name, json!({"slots": 1, "busy_slots": 1, "running": 1, "drift": {}}));
    }
    assert_has(&fleet.bank.json("queue"), json!({"slots": 2, "running": 4}));
    runs.iter().for_each(|run| assert_has(&fleet.finish(run), json!({"verdict": "AC"})));
    fleet.assert_recorded(&runs);
}

#[test]
fn a_live_run_goes_before_the_bulk_runs_that_wait() {
    let fleet = Fleet::start(1, "");
    let bulk: Vec<_> = (0..3).map(|_| fleet.detach(HELD, "--priority bulk")).collect();
    let (first, live) = (fleet.await_holding(1)[0].1, fleet.detach(RIGHT, ""));
    fleet.await_host("w0", json!({"running": 2}));
    host::signal(first, Signal::SIGTERM);
    assert_has(&fleet.bank.json(&format!("wait {live}")), json!({"verdict": "AC"}));
    bulk.iter().for_each(|run| assert_has(&fleet.finish(run), json!({"verdict": "AC"})));
}

#[test]
fn cancelling_reaches_the_worker_and_a_job_that_still_waits_is_never_executed() {
    let fleet = Fleet::start(1, "");
    // Its first case ends, and the second is held.
    let runs = [&HELD.replace("= 7", "= 2"), HELD].map(|text| fleet.detach(text, ""));
    let program = fleet.await_holding(1)[0].1;
    eventually("its first case to be shown", || {
        (fleet.bank.json(&format!("show {}", runs[0]))["done"] == 1).then_some(())
    });
    assert_has(&fleet.bank.json(&format!("cancel {}", runs[1])), json!({"verdict": "JE", "cases": []}));
    assert_has(&fleet.bank.json(&format!("cancel {}", runs[0])), json!({"verdict": "JE"}));
    eventually("the program to be killed", || (!host::is_alive(program)).then_some(()));
    fleet.assert_recorded(&runs);
    let log = fleet.workers[0].log();
    assert!(log.contains("cause=cancelled") && !log.contains(&runs[1]), "{log}");
}

#[test]
fn a_worker_that_one_principal_has_filled_still_judges_for_another() {
    let fleet = Fleet::start(1, "");
    let held = [(); 3].map(|()| fleet.detach(HELD, ""));
    fleet.await_holding(1);
    let token = id(&fleet.bank.json("token add other --roles submit"), "token");
    let text = "cat f >g; echo $1";
    let request = json!({"source": source(text), "args": ["7"], "files": {"f": {"text": "new"}}, "fetch": ["g"], "record": false});
    let request = request.to_string();
    let head =
        format!("POST /v1/executions HTTP/1.0\r\nAuthorization: Bearer {token}\r\nContent-Length: {}", request.len());
    let report = fleet.bank.daemon.send(format!("{head}\r\n\r\n{request}").as_bytes()).json();
    let case = json!({"stdout": "7\n", "files": {"g": {"base64": "bmV3"}}});
    assert_has(&report, json!({"verdict": "AC", "unrecorded": true, "provenance": {"host": "w0"}, "cases": [case]}));
    assert_eq!(fleet.bank.json("queue")["runs"].as_array().unwrap().len(), 3);
    held.iter().for_each(|run| assert_has(&fleet.finish(run), json!({"verdict": "AC"})));
    fleet.assert_recorded(&held);
}

#[test]
fn a_job_rejudges_on_the_workers_and_an_erasure_clears_their_caches() {
    let fleet = Fleet::start(1, "");
    let (bank, worker) = (&fleet.bank, &fleet.workers[0]);
    assert_has(&bank.submit(1, &format!("{ABSOLUTE}# MARK")), json!({"verdict": "AC", "standing": {"state": "valid"}}));
    bank.edit(&NEGATIVE_CASE);
    assert_has(&bank.json("rejudge sum --runs"), json!({"flipped": [{"from": "AC", "to": "WA"}]}));
    assert_eq!(traces(worker, "# MARK").len(), 2, "the worker should have the blob and the build");
    assert_has(&bank.json("erase --label student=1"), json!({"erased": 2}));
    eventually("the worker to forget the source", || traces(worker, "# MARK").is_empty().then_some(()));
    assert_eq!(traces(&bank.daemon, "# MARK").len(), 0);
    assert_has(&bank.submit(2, RIGHT), json!({"verdict": "AC"}));
}
