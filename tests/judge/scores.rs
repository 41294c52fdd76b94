//! `POST /v1/scores`, and the Python package (docs/scores.md).

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use nix::sys::signal::Signal::SIGKILL;
use serde_json::{Value, json};

use crate::support::eval::function_task;
use crate::support::network::Networked;
use crate::support::{ABSENT, Daemon, SUM, Said, assert_has, eventually, example, host, python_with_client};

const ADD: &str = "print(sum(map(int, input().split())))";

fn sums() -> Value {
    json!({"input_output": {"inputs": ["1 2", "2 2", "0 3"], "outputs": ["3", "4", "3"]}})
}

fn score(daemon: &Daemon, mut request: Value) -> Value {
    request["limits"] = json!({"cpu": "60s", "wall": "100s"});
    let response = daemon.http("POST /v1/scores", request);
    assert_eq!(response.status, 200, "{response:?}");
    response.json()["scores"].clone()
}

fn stored_runs(daemon: &Daemon) -> Value {
    daemon.ctl(&["--json", "check"]).json()["runs"].clone()
}

#[test]
fn each_item_gets_its_own_score_or_error_in_order_and_nothing_is_stored() {
    let daemon = Daemon::start();
    daemon.ctl(&["problem", "add", "sum", SUM]);
    let before = stored_runs(&daemon);
    let doubling = function_task("a", "f = lambda x: x + x", "assert candidate(1) == 2\nassert candidate(0) == 0");
    let items = json!([
        {"task": 0, "response": format!("<think>```python\nprint(3)\n```</think>```python\n{ADD}\n```")},
        {"task": sums(), "solution": "print(3)"},
        {"task": {"question": "What?"}, "solution": ADD},
        {"task": doubling, "solution": "f = abs"},
        {"task": "sum", "solution": ADD},
        {"task": "absent", "solution": ADD},
        {"task": 0, "response": "<think>So"},
        {"task": 1, "solution": ADD},
        {"task": 0, "solution": ADD, "response": ADD},
        {"task": 0, "solution": ADD, "language": "klingon"},
    ]);
    let error = |code: &str| json!({"passed": null, "verdict": "JE", "error": {"code": code}});
    let wanted = [
        json!({"passed": true, "verdict": "AC", "tests_passed": 3, "tests_total": 3, "cause": "exited", "weaker": false}),
        json!({"passed": false, "verdict": "WA", "tests_passed": 2, "tests_total": 3, "case": "2"}),
        error("invalid_problem"),
        json!({"passed": false, "verdict": "WA", "tests_passed": 1, "tests_total": 2}),
        json!({"passed": true}),
        error("not_found"),
        json!({"passed": false, "verdict": "CE", "tests_passed": 0, "tests_total": 3}),
        error("invalid_request"),
        error("invalid_request"),
        error("unknown_language"),
    ];
    let scores = score(&daemon, json!({"tasks": [sums()], "items": items, "all_tests": true}));
    assert_eq!(scores.as_array().unwrap().len(), wanted.len());
    wanted.into_iter().enumerate().for_each(|(index, wanted)| assert_has(&scores[index], wanted));
    assert_eq!(stored_runs(&daemon), before);
    let first_failure = score(&daemon, json!({"items": [{"task": sums(), "solution": "print(3)"}]}));
    assert_has(&first_failure[0], json!({"tests_passed": 1, "tests_total": 3}));
    daemon.assert_idle();
}

#[test]
fn identical_samples_run_once_and_a_recorded_run_can_be_shown() {
    let daemon = Daemon::start();
    let items = [ADD, "print(3)", ADD].map(|code| json!({"task": sums(), "solution": code}));
    let scores = score(&daemon, json!({"items": items, "record": true, "labels": {"step": "7"}}));
    assert_eq!((&scores[0], stored_runs(&daemon)), (&scores[2], json!(2)));
    let report = daemon.ctl(&["--json", "show", scores[1]["run"].as_str().unwrap()]).json();
    assert_has(&report, json!({"verdict": "WA", "labels": {"step": "7"}, "binding": scores[1]["binding"]}));
}

#[test]
fn bad_unicode_fails_its_sample_and_a_bad_request_names_its_cause() {
    let daemon = Daemon::start();
    let body = format!(r#"{{"items": [{{"task": {}, "solution": "print('\ud800')"}}]}}"#, sums());
    assert_has(&daemon.http("POST /v1/scores", body).json()["scores"][0], json!({"passed": false, "verdict": "CE"}));
    for (body, cause) in [("{}", "it has no items"), (r#"{"items": [], "al_tests": true}"#, "al_tests"), ("[", "")] {
        let response = daemon.http("POST /v1/scores", body);
        assert!(response.status == 400 && response.body.contains(cause), "{response:?}");
    }
}

#[test]
fn a_full_queue_only_delays_the_scores() {
    let daemon = Daemon::with_config("queue_limit = 1");
    let batch = |first| {
        Vec::from_iter((first..first + 8).map(|it| json!({"task": sums(), "solution": format!("{ADD} # {it}")})))
    };
    std::thread::scope(|scope| {
        for items in [batch(0), batch(8), batch(16)] {
            let daemon = &daemon;
            scope.spawn(move || {
                let scores = score(daemon, json!({"items": items}));
                assert_eq!(scores.as_array().unwrap().iter().filter(|it| it["passed"] == true).count(), 8, "{scores}");
            });
        }
    });
}

#[test]
fn closing_the_connection_cancels_the_batch() {
    let daemon = Daemon::start();
    let items = [json!({"task": sums(), "language": "sh", "solution": "exec sleep 600"})];
    let connection = daemon.begin_http("POST /v1/scores", json!({"items": items, "limits": {"wall": "600s"}}));
    let program = host::await_command(daemon.pid(), "sleep 600 ");
    drop(connection);
    eventually("the program has ended", || (!host::is_alive(program.pid)).then_some(()));
}

#[test]
fn the_python_packages_own_tests_pass() {
    let daemon = Daemon::start();
    let tests = concat!(env!("CARGO_MANIFEST_DIR"), "/clients/python/tests");
    let said = Said::by(python_with_client(&daemon).args(["-m", "unittest", "discover", tests]));
    assert!(
        said.status == 0 && said.stderr.trim_end().ends_with("\nOK") && !said.stderr.contains("Ran 0"),
        "{}",
        said.stderr
    );
}

#[test]
fn the_python_client_takes_a_url_with_a_token_and_checks_the_certificate() {
    let judge = Networked::with_tls(crate::support::Setup::default());
    let script = "
import sys, judged
url, token, ca_file = sys.argv[1:]
client, row = judged.Client(url, token=token, ca_file=ca_file), {'input_output': {'inputs': ['2'], 'outputs': ['4']}}
print(*(it.verdict for it in client.score([{'task': row, 'solution': f'print({it})'} for it in (4, 5)])))";
    let score = |token: &str, authority| {
        let arguments = ["-c", script, &judge.url(), token, &judge.certificates.as_ref().unwrap().join(authority)];
        Said::by(python_with_client(&judge.bank.daemon).args(arguments))
    };
    let token = judge.add_token("trainer", "submit");
    assert_eq!(score(&token, "ca.pem").stdout, "AC WA\n");
    for (said, cause) in
        [(score("judged_wrong", "ca.pem"), "the token is wrong"), (score(&token, "other.pem"), "certificate")]
    {
        assert!(said.status == 1 && said.stderr.contains(cause), "{said:?}");
    }
}

#[test]
fn the_example_of_the_docs_prints_what_they_show() {
    let daemon = Daemon::start();
    let said = Said::by(python_with_client(&daemon).args(["-c", &example("scores.md", "python")]));
    assert_eq!(said.stdout, example("scores.md", "text"), "{said:?}");
}

#[test]
fn the_python_client_finishes_its_batch_after_the_daemon_was_killed() {
    let mut daemon = Daemon::start();
    let script = format!(
        "import judged\ncodes = ['print(3)', 'time.sleep(1); {ADD}']\nitems = [{{'task': {}, 'solution': it}} for it in codes]\n\
         for index, score in judged.Client().stream_scores(items): print(index, score.verdict, flush=True)",
        sums()
    );
    let mut client = python_with_client(&daemon).args(["-c", &script]).stderr(Stdio::inherit()).spawn().unwrap();
    let mut lines = BufReader::new(client.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "0 WA");
    host::signal(daemon.pid(), SIGKILL);
    daemon.wait();
    daemon.start_again();
    assert_eq!((lines.collect::<Vec<_>>(), client.wait().unwrap().code()), (vec!["1 AC".to_owned()], Some(0)));
}

#[test]
fn a_reply_is_read_alike_for_a_caller_who_may_not_see_the_prompt() {
    let judge = Networked::start("");
    let mut task = function_task("a", "    return 2 * x", "assert candidate(21) == 42");
    task["prompt"] = json!("def f(x):\n");
    let daemon = &judge.bank.daemon;
    daemon.ctl(&["problem", "add", "a", &daemon.folder.write("a.jsonl", task.to_string())]);
    let with_example = "```python\ndef f(x): return x + x\n```\n```python\nprint(f(1))\n```";
    let items = [
        json!({"task": "a", "response": with_example}),
        json!({"task": {"tests": "assert f(21) == 42"}, "response": with_example}),
        json!({"task": "a", "response": "    return x + x"}),
        json!({"task": "a", "solution": "def f(x): return x"}),
    ];
    let scores = judge.remote("learner", "submit").json("POST /v1/scores", json!({"items": items}));
    let wanted = json!([{"passed": true}, {"passed": true}, {"error": {"code": "forbidden"}}, {"passed": false, "detail": ABSENT}]);
    assert_has(&scores["scores"], wanted);
}
