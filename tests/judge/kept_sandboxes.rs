//! The cases of one run may follow each other in one sandbox, but nothing passes from one to the next.

use std::collections::BTreeSet;

use nix::sys::signal::Signal::SIGKILL;
use serde_json::{Value, json};

use crate::support::guest::{also_in_guest, apply};
use crate::support::{Daemon, Setup, assert_has, eventually, host};

const CASES: usize = 8;

/// Runs `kept_sandboxes.c`, which prints what it finds and then leaves the trace that its input names. Returns each
/// case's namespaces, and the rest of what it found.
fn findings(daemon: &Daemon, trace: &str) -> (Vec<String>, BTreeSet<String>) {
    let case = |number: usize| json!({"name": number.to_string(), "input": {"text": trace}, "answer": {"text": "?"}});
    let problem = json!({"cases": Vec::from_iter((0..CASES).map(case)), "limits": {"cpu": "60s", "wall": "100s"}});
    let source = json!({"name": "a.c", "content": {"text": include_str!("kept_sandboxes.c")}});
    let report = daemon.http("POST /v1/runs", json!({"problem": problem, "source": source, "record": false})).json();
    let found = |case: &Value| {
        assert_has(case, json!({"verdict": "WA", "exit_code": 0}));
        let (sandbox, rest) = case["stderr"].as_str().unwrap().split_once('\n').unwrap();
        (sandbox.to_owned(), rest.to_owned())
    };
    assert_has(&report, json!({"total": CASES, "verdict": "WA"}));
    report["cases"].as_array().unwrap().iter().map(found).unzip()
}

#[apply(also_in_guest!)]
#[test]
fn no_case_finds_a_trace_of_an_earlier_case() {
    let traces = "file unnamed_file removed_file memory_file mode times flags hint segment removed_segment queue semaphore \
                  message_queue forks orphan key lock_in_flight";
    for ordinary_user in [false, true] {
        let daemon = Setup { ordinary_user, slots: Some(1), ..Setup::default() }.start();
        let (_, clean) = findings(&daemon, "none");
        assert_eq!(clean.len(), 1, "{clean:?}");
        for trace in traces.split(' ') {
            assert_eq!(findings(&daemon, trace).1, clean, "{trace}");
        }
    }
}

#[test]
fn a_sandbox_is_kept_within_a_run_that_leaves_nothing_and_never_for_another_run() {
    // An idle launcher gives its sandbox up after a moment.
    host::have_cpus_alone();
    let daemon = Setup { slots: Some(1), ..Setup::default() }.start();
    let sandboxes = |trace| BTreeSet::from_iter(findings(&daemon, trace).0);
    let (first, second) = (sandboxes("none"), sandboxes("forks"));
    // A sandbox is kept only if its executions get cgroups.
    assert_eq!([first.len() < CASES, second.len() < CASES], [daemon.cgroup.is_some(); 2], "{first:?} {second:?}");
    assert!(first.is_disjoint(&second));
    assert_eq!(sandboxes("file").len(), CASES);
}

#[test]
fn a_sandbox_is_made_ahead_of_time_and_its_loss_costs_no_attempt() {
    let daemon = Setup { slots: Some(1), ..Setup::default() }.start();
    let request = json!({"source": {"name": "a.sh", "content": {"text": "echo $$"}}, "record": false});
    let execute = || {
        let report = daemon.http("POST /v1/executions", &request).json();
        assert_has(&report, json!({"verdict": "AC", "cases": [{"stdout": "2\n", "attempts": 1}]}));
    };
    let waiting = eventually("an init to wait", || {
        execute();
        daemon.assert_idle();
        daemon.inits().pop()
    });
    host::signal_if_alive(waiting, SIGKILL);
    eventually("it to die", || (!host::is_alive(waiting)).then_some(()));
    execute();
}
