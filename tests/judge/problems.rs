//! Stored problems: versions, diffs and exports.

use std::fs;

use serde_json::json;

use crate::support::bank::{ALSO_RIGHT, Bank, LIMITS, REFERENCE, RIGHT, source};
use crate::support::{Folder, assert_has};

#[test]
fn the_same_content_changes_nothing_and_older_content_becomes_current_again() {
    let bank = Bank::open();
    let first = bank.edit(&[("statement.md", "Add."), ("problem.toml", "limits.cpu = '30000ms'")]);
    assert_has(&first, json!({"problem": "sum", "version": 1, "outcome": "unchanged", "changes": []}));
    let second = bank.edit(&[("2.ans", "8\n")]);
    assert_has(&second, json!({"version": 2, "outcome": "added", "changes": ["case 2: answer changed"]}));
    assert_ne!(second["oracle"], first["oracle"]);
    assert_has(
        &bank.edit(&[("2.ans", "7\n")]),
        json!({"version": 1, "outcome": "restored", "oracle": first["oracle"]}),
    );
    assert_has(&bank.json("problem diff sum"), json!({"from": 2, "to": 1}));
    assert_has(&bank.edit(&[(REFERENCE, ALSO_RIGHT)]), json!({"version": 3, "oracle": first["oracle"]}));

    let events = ["version_added", "version_added", "version_restored", "version_added"];
    assert_has(&bank.json("history sum"), json!({"entries": events.map(|event| json!({"event": event}))}));
    assert_has(&bank.json("problem list"), json!({"problems": [{"problem": "sum", "version": 3, "total": 2}]}));
    assert_has(
        &bank.json("problem show sum --version 2"),
        json!({"version": 2, "current": 3, "oracle": second["oracle"], "versions": [{}, {}, {}], "limits": {"cpu": "30s"}}),
    );
}

#[test]
fn a_stored_problem_is_judged_as_it_was_added_whatever_becomes_of_its_folder() {
    let bank = Bank::open();
    let by_path = bank.json(&format!("run {} {}", bank.problem.path(), bank.file(RIGHT)));
    bank.problem.write("1.ans", "0\n");
    assert_has(
        &bank.json(&format!("run sum {}", bank.file(RIGHT))),
        json!({"verdict": "AC", "problem": "sum", "version": 1, "binding": by_path["binding"]}),
    );
}

#[test]
fn a_diff_is_in_words() {
    let bank = Bank::open();
    bank.edit(&[("7.in", "1 1\n"), ("7.ans", "3\n"), ("problem.toml", "limits.cpu = '1s'")]);
    fs::remove_file(bank.problem.join(REFERENCE)).unwrap();
    let settings = "samples = ['1']\nlimits.cpu = '2s'\ncomparison = { mode = 'tokens', relative_tolerance = 0.5 }";
    bank.edit(&[("7.ans", "2\n"), ("problem.toml", settings), ("submissions/wrong_answer/a.sh", "")]);
    assert_eq!(
        bank.ctl("problem diff sum 2 3").stdout,
        "sum, from version 2 to 3: 7 changes
    case 7: answer changed
    comparison lines → tokens
    relative tolerance unset → 0.5
    case 1: now a sample
    cpu 1s → 2s
    solution accepted/sum.sh: removed
    solution wrong_answer/a.sh: added
solution wrong_answer/a.sh (added)
solution accepted/sum.sh (removed)
    | read a b; echo $((a + b))
case 7: answer (changed)
    | @@ -1 +1 @@
    | -3
    | +2
"
    );
}

#[test]
fn an_export_is_the_same_version_again() {
    let (bank, out) = (Bank::open(), Folder::new());
    let settings = format!("{LIMITS}output = 8193\n[comparison]\nmode = 'tokens'\nabsolute_tolerance = 1e-7\n");
    bank.problem.write("sample/题 1.in", b"\xff\r\n\0");
    bank.edit(&[("sample/题 1.out", ""), ("problem.toml", &settings), ("submissions/accepted/two/a b.c", "")]);
    assert_has(&bank.json("problem show sum"), json!({"cases": [{"sample": false}, {}, {"sample": true}]}));
    for (version, outcome) in [(2, "unchanged"), (1, "restored")] {
        let folder = out.join(&format!("new/{version}"));
        assert_eq!(bank.ctl(&format!("problem export sum {folder} --version {version}")).status, 0);
        assert_has(&bank.json(&format!("problem add sum {folder}")), json!({"version": version, "outcome": outcome}));
    }
    bank.ctl(&format!("problem export sum {}", out.path())).assert_failed(2, "not an empty folder");
}

#[test]
fn names_that_are_no_file_names_are_exported_as_numbers_with_the_same_oracle() {
    let (bank, out) = (Bank::open(), Folder::new());
    let case = |name| json!({"name": name, "input": {"text": name}, "answer": {"text": ""}});
    let added =
        bank.daemon.http("PUT /v1/problems/odd", json!({"cases": [case("z"), case("../../a\u{1b}[2J")]})).json();
    assert!(bank.ctl("problem show odd").stdout.contains("a\\u{1b}[2J"));
    bank.ctl(&format!("problem export odd {}", out.path())).assert_failed(0, "the cases are numbered");
    assert_eq!(bank.json(&format!("problem add again {}", out.path()))["oracle"], added["oracle"]);
}

#[test]
fn any_printable_name_works_in_every_command() {
    let bank = Bank::open();
    for name in ["两数 之和", "a'; DROP TABLE runs; --", "100% ?x=1&y#z+", "{}"] {
        let ctl = |arguments: &[&str]| bank.daemon.ctl(&[&["--json"], arguments].concat()).json();
        assert_has(&ctl(&["problem", "add", name, bank.problem.path()]), json!({"problem": name, "version": 1}));
        let (review, run) = (ctl(&["review", name, &bank.file(RIGHT)]), ctl(&["run", name, &bank.file(RIGHT)]));
        ctl(&["accept", name, "--review", review["review"].as_str().unwrap(), "--run", run["run"].as_str().unwrap()]);
        assert_has(&ctl(&["status", name, "--result", name]), json!({"results": [{"result": name, "problem": name}]}));
    }
}

#[test]
fn a_bad_request_to_the_ledger_names_its_cause_and_stores_nothing() {
    let bank = Bank::open();
    let (folder, file) = (bank.problem.path(), bank.file(RIGHT));
    let typo = Folder::with(&[("1.in", ""), ("1.ans", ""), ("problem.toml", "samples = ['1.in']")]);
    for (command, cause) in [
        (format!("problem add a/b {folder}"), "would be taken for a path"),
        (format!("problem add .. {folder}"), "would be taken for a path"),
        (format!("problem add a\u{7} {folder}"), "holds a control character"),
        (format!("problem add a {folder} --pids 0"), "the pids limit"),
        (format!("problem add a {}", typo.path()), "the sample \"1.in\" is no case's name"),
        ("problem show sum --version 9".into(), "has no version 9"),
        ("problem diff sum 0".into(), "has no version 0"),
        ("status smu".into(), "no stored problem named \"smu\""),
        ("history smu".into(), "no stored problem"),
        ("rejudge --result none".into(), "no result \"none\""),
        (format!("run sum {file} --compare exact"), "has its own comparison"),
        (format!("review sum {file} --version 2"), "is at version 1, not 2"),
        (format!("review sum {file} --name="), "is empty"),
        (format!("review sum {file} --note {}", "x".repeat(20_000)), "the note is longer"),
        ("revoke none".into(), "no review \"none\""),
        ("accept a --review b --run c --verdict ok".into(), "choose one of: AC"),
        ("budget open sum --attempts 0".into(), "1 to 10000 attempts"),
        ("budget open sum --attempts 1 --for no-such".into(), "no user \"no-such\""),
        (format!("run sum {file} --budget none"), "no budget \"none\""),
        (format!("run {folder} {file} --budget none"), "a budget is for a stored problem"),
        ("gc".into(), "sets no retention"),
        ("gc --older-than 30".into(), "needs its unit"),
    ] {
        bank.ctl(&command).assert_failed(2, cause);
    }
    let case = json!({"name": "1", "input": {"text": ""}, "answer": {"text": ""}});
    let with =
        |paths: [&str; 2]| json!({"cases": [case], "solutions": {paths[0]: {"text": ""}, paths[1]: {"text": ""}}});
    for (line, body, cause) in [
        ("PUT /v1/problems/a", json!({"cases": [case, case]}), "two cases are named"),
        ("PUT /v1/problems/a", with(["a", "../b"]), "not a plain relative path"),
        ("PUT /v1/problems/a", with(["a", "a/b"]), "both a solution and a folder"),
        ("POST /v1/runs", json!({"problem": 1, "source": source("")}), "a stored problem's name, or an object"),
        ("POST /v1/runs", json!({"problem": {"case": []}, "source": source("")}), "unknown field `case`"),
        ("GET /v1/results?probelm=sum", json!(null), "unknown field `probelm`"),
    ] {
        let response = bank.daemon.http(line, body);
        assert!(response.status / 100 == 4 && response.json()["detail"].to_string().contains(cause), "{response:?}");
    }
    assert_has(&bank.json("history"), json!({"entries": [{"event": "version_added"}]}));
}
