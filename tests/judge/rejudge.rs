//! Rejudging results, and replaying runs.

use std::fs;

use serde_json::{Value, json};

use crate::binding::toy_toolchain;
use crate::support::bank::{Bank, LIMITS, REFERENCE, RIGHT, WRONG, id};
use crate::support::{ABSENT, Setup, assert_has};

fn runs(bank: &Bank) -> Value {
    bank.json("check")["runs"].clone()
}

fn new_report(bank: &Bank, command: &str) -> Value {
    bank.json(&format!("show {}", id(&bank.json(command)["results"][0], "new_run")))
}

#[test]
fn rejudging_shows_the_verdicts_that_flip_and_confirms_nothing() {
    let bank = Bank::open();
    bank.edit(&[("1.in", "5 0\n")]);
    bank.settle("right", RIGHT, "");
    let (review, _) = bank.settle("lucky", WRONG, "");
    assert_has(&bank.json("rejudge"), json!({"results": []}));
    bank.edit(&[("1.in", "2 3\n")]);
    let (status, history) = (bank.json("status"), bank.json("history"));

    let planned = json!({"new_run": null, "total": 2, "reasons": ["oracle_changed"]});
    assert_has(&bank.json("rejudge --dry-run"), json!({"dry_run": true, "results": [planned, planned]}));
    assert_eq!(runs(&bank), 2);

    let said = bank.ctl("--json rejudge sum");
    let flipped = json!({"result": "lucky", "verdict": "AC", "new_verdict": "WA", "flipped": true, "reused": 0});
    assert_has(&said.json(), json!({"results": [{"new_verdict": "AC", "flipped": false}, flipped]}));
    assert_eq!((said.status, bank.json("status"), bank.json("history")), (1, status, history));
    let table = bank.ctl("rejudge").stdout;
    assert!(table.split("\nflipped:").nth(1).unwrap().contains("lucky   AC   WA"), "{table}");

    let run = id(&said.json()["results"][1], "new_run");
    assert_has(&bank.accept("again", &review, &run, "").json(), json!({"reasons": ["oracle_changed"]}));
    assert_eq!(bank.ctl(&format!("show {run} --source")).stdout, WRONG);
    assert_has(&bank.accept("again", &bank.review(WRONG, ""), &run, "").json(), json!({"outcome": "accepted"}));
}

#[test]
fn a_selection_may_include_valid_results() {
    let bank = Bank::open();
    bank.settle("a", RIGHT, "");
    bank.settle("b", WRONG, "");
    for (flags, results) in [("--all", &["a", "b"][..]), ("--result b", &["b"]), ("--all --verdict AC", &["a"])] {
        let said = bank.ctl(&format!("--json rejudge {flags}"));
        let results: Vec<_> = results.iter().map(|result| json!({"result": result, "flipped": false})).collect();
        assert_has(&said.json(), json!({"results": results}));
        assert_eq!(said.status, 0);
    }
}

#[test]
fn a_named_result_is_rejudged_with_what_its_name_holds_now() {
    let bank = Bank::open();
    bank.settle("r", RIGHT, "");
    bank.edit(&[(REFERENCE, WRONG)]);
    assert_has(&new_report(&bank, "rejudge --reuse"), json!({"verdict": "WA", "source": "sum.sh", "version": 2}));
    let later = bank.json(&format!("review sum {} --name accepted/sum.sh --cpu 9s", bank.file("exit 1")));
    assert_has(&new_report(&bank, "rejudge"), json!({"verdict": "RE", "binding": later["binding"]}));
}

#[test]
fn reuse_carries_over_only_cases_whose_whole_binding_is_unchanged_and_marks_each() {
    let bank = Bank::open();
    let (_, run) = bank.settle("r", RIGHT, "");
    let original = bank.json(&format!("show {run}"));
    let origins = |command: &str| {
        let cases = new_report(&bank, command)["cases"].as_array().unwrap().clone();
        cases.iter().map(|case| case["reused_from"] == run).collect::<Vec<_>>()
    };
    // A new first case, a changed answer, and a case that is as it was under another name.
    bank.edit(&[("1.in", "1 1\n"), ("1.ans", "2\n"), ("2.ans", "8\n"), ("3.in", "2 3\n"), ("3.ans", "5\n")]);
    assert_eq!(origins("rejudge"), [false; 3]);
    assert_eq!(origins("rejudge --reuse"), [false, false, true]);
    assert_has(&bank.json("rejudge --reuse --dry-run"), json!({"results": [{"total": 3, "reused": 1}]}));
    let report = new_report(&bank, "rejudge --reuse");
    let carried = json!({"name": "3", "evidence": original["cases"][0]["evidence"]});
    assert_has(&report, json!({"verdict": "WA", "passed": 2, "cases": [{}, {"verdict": "WA"}, carried]}));
    assert_eq!(
        bank.ctl(&format!("show {}", id(&report, "run"))).stdout.matches(&format!("reused from {run}")).count(),
        1
    );

    for settings in ["limits.cpu = '31s'".to_owned(), format!("comparison.mode = 'tokens'\n{LIMITS}")] {
        bank.edit(&[("problem.toml", &settings)]);
        assert_eq!(origins("rejudge --reuse"), [false; 3]);
    }
}

#[test]
fn a_result_that_cannot_be_rejudged_stops_no_other() {
    let (home, config) = toy_toolchain();
    let bank = Bank::with(Setup { config, ..Setup::default() });
    bank.accept("toy", &bank.review(RIGHT, "--lang toy"), &bank.run(RIGHT, "--lang toy"), "");
    bank.settle("sh", RIGHT, "");
    fs::remove_file(home.join("bin/toy")).unwrap();
    let said = bank.ctl("--json rejudge --all");
    said.assert_failed(3, "cannot rejudge toy");
    let errors = json!([{"result": "toy", "code": "toolchain_missing"}]);
    assert_has(&said.json(), json!({"results": [{"result": "sh", "new_verdict": "AC"}], "errors": errors}));
}

#[test]
fn a_replay_executes_the_stored_bytes_whatever_the_problem_has_become() {
    let bank = Bank::open();
    let stdin = format!("exec {} --stdin {}", bank.file(RIGHT), bank.problem.join("1.in"));
    let commands =
        [format!("run sum {} --pids 3", bank.file(RIGHT)), format!("run sum {} --fail-fast", bank.file(WRONG)), stdin];
    let originals = commands.map(|command| bank.json(&command));
    bank.edit(&[("1.in", "0 0\n"), ("problem.toml", "")]);
    for original in originals {
        let said = bank.ctl(&format!("--json replay {}", id(&original, "run")));
        let version = original.get("version").cloned().unwrap_or(ABSENT.into());
        let report = json!({"binding": original["binding"], "verdict": original["verdict"], "version": version});
        assert_has(&said.json(), json!({"same": true, "differences": [], "changes": [], "report": report}));
        assert!(said.status == 0 && said.json()["report"]["run"] != original["run"]);
    }
}

#[test]
fn a_replay_says_what_came_out_differently_and_what_has_changed() {
    let (home, config) = toy_toolchain();
    let bank = Bank::with(Setup { config, ..Setup::default() });
    let run = bank.run("read a b; [ $a$word = 2no ] || echo $((a + b))", "--lang toy");
    let lone = id(&bank.json(&format!("exec {} --lang toy", bank.file("echo $word"))), "run");
    home.write("lib/word", "no");
    let said = bank.ctl(&format!("--json replay {run}"));
    let differences = ["verdict AC → WA", "case 1: AC → WA"];
    assert_has(&said.json(), json!({"same": false, "differences": differences, "changes": ["its files changed"]}));
    assert_eq!(said.status, 1);
    assert_has(&bank.json(&format!("replay {lone}")), json!({"same": false, "differences": ["the output changed"]}));
}
