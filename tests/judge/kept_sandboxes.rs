//! The cases of one run may follow each other in one sandbox, but nothing passes from one to the next.

use std::collections::BTreeSet;
use std::fs;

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
    // With the same limit each time, a whole sandbox is made ahead of time. With limits in turn, only an init is.
    for limits in [["64MiB", "64MiB"], ["64MiB", "128MiB"]] {
        let (daemon, mut limits) = (Setup { slots: Some(1), ..Setup::default() }.start(), limits.iter().cycle());
        let mut execute = || {
            let source = json!({"name": "a.sh", "content": {"text": "echo $$"}});
            let request = json!({"source": source, "limits": {"memory": limits.next()}, "record": false});
            let report = daemon.http("POST /v1/executions", &request).json();
            assert_has(&report, json!({"verdict": "AC", "cases": [{"stdout": "2\n", "attempts": 1}]}));
        };
        execute();
        let waiting = eventually("an init to wait", || {
            execute();
            daemon.assert_idle();
            daemon.inits().pop()
        });
        host::signal_if_alive(waiting, SIGKILL);
        eventually("it to die", || (!host::is_alive(waiting)).then_some(()));
        execute();
    }
}

#[apply(also_in_guest!)]
#[test]
fn an_init_that_gets_its_root_late_shows_the_same_files_as_any_other() {
    let programs = [
        ("a.py", "print(open('/proc/self/mounts').read())"),
        ("a.sh", "while read line; do echo $line; done </proc/self/mounts"),
    ];
    for (name, text) in programs {
        let daemon = Setup { slots: Some(1), ..Setup::default() }.start();
        let mounts = |memory: &str| {
            let limits = json!({"memory": memory, "cpu": "60s", "wall": "100s"});
            let request = json!({"source": {"name": name, "content": {"text": text}}, "limits": limits});
            let report = daemon.http("POST /v1/executions", &request).json();
            assert_has(&report, json!({"verdict": "AC", "cases": [{"attempts": 1}]}));
            BTreeSet::from_iter(report["cases"][0]["stdout"].as_str().unwrap().lines().map(str::to_owned))
        };
        let in_a_new_init = mounts("64MiB");
        let has = |word| in_a_new_init.iter().any(|line| line.contains(word));
        assert!(has(" /box ") && !has("cgroup"), "{in_a_new_init:?}");
        eventually("an init to wait outside any sandbox", || {
            assert_eq!(mounts("64MiB"), in_a_new_init);
            assert_ne!(mounts("128MiB"), in_a_new_init, "the scratch space has another size");
            daemon.assert_idle();
            daemon
                .inits()
                .pop()
                .filter(|init| fs::read_to_string(format!("/proc/{init}/mounts")).is_ok_and(|it| it.contains("cgroup")))
        });
        assert_eq!(mounts("64MiB"), in_a_new_init);
    }
}

#[test]
fn programs_in_two_languages_in_turn_each_get_an_empty_scratch_space() {
    let programs = [
        (
            "a.py",
            "import os\nprint(os.path.exists('left') or os.path.exists('/tmp/left'))\nopen('left', 'w'), open('/tmp/left', 'w')",
        ),
        ("a.sh", "[ -e left ] || [ -e /tmp/left ] || echo False; : >left >/tmp/left"),
    ];
    let daemon = Setup { slots: Some(1), ..Setup::default() }.start();
    for (name, text) in programs.iter().cycle().take(8) {
        let request = json!({"source": {"name": name, "content": {"text": text}}, "limits": {"memory": "64MiB"}});
        let report = daemon.http("POST /v1/executions", &request).json();
        assert_has(&report, json!({"verdict": "AC", "cases": [{"stdout": "False\n", "attempts": 1}]}));
    }
}
