//! The inbox, and the content that a review shows.

use serde_json::json;

use crate::support::assert_has;
use crate::support::bank::{ALSO_RIGHT, Bank, NAME, NEGATIVE_CASE, REFERENCE, RIGHT, WRONG};
use crate::support::network::Networked;

const WITH_CHECKER: &str = "limits.cpu = '30s'\njudging.checkers = [{files = 'check.py', convention = 'kattis'}]";

fn checker(tolerance: &str) -> String {
    format!(
        "import sys\nerror = abs(float(input()) - float(open(sys.argv[2]).read()))\nsys.exit(42 if error < {tolerance} else 43)\n"
    )
}

#[test]
fn the_inbox_lists_what_waits_until_someone_has_dealt_with_it() {
    let bank = Bank::open();
    bank.edit(&[("submissions/wrong_answer/a.sh", WRONG)]);
    let unreviewed = |version, draft| json!([{"problem": "sum", "solution": NAME, "version": version, "draft": draft}]);
    assert_has(&bank.json("inbox"), json!({"drafts": [], "unreviewed": unreviewed(2, false), "stale": []}));
    bank.settle("first", RIGHT, "");
    assert_eq!(bank.ctl("inbox").stdout, "nothing is waiting\n");

    bank.draft(&NEGATIVE_CASE);
    assert_has(
        &bank.json("inbox sum"),
        json!({"drafts": [{"version": 3}], "unreviewed": unreviewed(3, true), "stale": []}),
    );
    bank.json("problem publish sum");
    assert_has(
        &bank.json("inbox"),
        json!({"drafts": [], "unreviewed": [], "stale": [{"result": "first", "details": ["case 3: added"]}]}),
    );
    let (review, _) = bank.settle("second", RIGHT, "");
    assert_has(&bank.json("inbox"), json!({"drafts": [], "unreviewed": [], "stale": []}));
    bank.json(&format!("revoke {review}"));
    assert_has(&bank.json("inbox"), json!({"unreviewed": unreviewed(3, false), "stale": []}));
}

#[test]
fn a_first_review_shows_the_code_and_the_cases_and_a_later_one_shows_diffs() {
    let bank = Bank::open();
    bank.edit(&[("problem.toml", WITH_CHECKER), ("check.py", &checker("1e-6"))]);
    let added = |name: &str, text: &str| json!({"name": name, "change": "added", "text": text, "truncated": false});
    let files = [
        added("source sum.sh", RIGHT),
        added("checkers.0.files.check.py", &checker("1e-6")),
        added("case 1: input", "2 3\n"),
        added("case 1: answer", "5\n"),
        added("case 2: input", "7 0\n"),
        added("case 2: answer", "7\n"),
    ];
    assert_has(
        &bank.json(&format!("review sum {NAME}")),
        json!({"name": NAME, "previous": null, "files": files, "omitted_files": 0}),
    );
    assert_has(&bank.json(&format!("review sum {NAME} --dry-run")), json!({"files": [], "source_diff": null}));

    bank.edit(&[("check.py", &checker("1e-1")), ("2.ans", "7.01\x1b[2J\n"), (REFERENCE, ALSO_RIGHT)]);
    for command in [format!("review sum {NAME} --dry-run"), "problem diff sum".into()] {
        let shown = bank.ctl(&command).stdout;
        for wanted in [
            "checkers.0.files.check.py (changed)",
            "| -sys.exit(42 if error < 1e-6 else 43)",
            "| +sys.exit(42 if error < 1e-1 else 43)",
            "case 2: answer (changed)",
            "| +7.01\\u{1b}[2J",
            "| +read a b; echo $((b + a))",
        ] {
            assert!(shown.contains(wanted), "wanted {wanted:?} in {shown}");
        }
        assert!(!shown.contains("case 1") && !shown.contains('\x1b'), "{shown}");
    }
    bank.ctl("review sum accepted/none.sh")
        .assert_failed(2, "no such solution in version 3 of sum, which has accepted/sum.sh");
}

#[test]
fn a_change_deep_in_a_large_case_is_shown_and_only_to_those_who_may_see_hidden_cases() {
    let judge = Networked::start("");
    let input = |last| format!("{}{last}\n", "1 ".repeat(500_000));
    judge.bank.edit(&[("2.in", &input("111"))]);
    judge.bank.edit(&[("2.in", &input("222"))]);
    let diff = judge.bank.json("problem diff sum");
    assert_has(&diff, json!({"files": [{"name": "case 2: input", "change": "changed", "truncated": true}]}));
    let text = diff["files"][0]["text"].as_str().unwrap();
    assert!(text.len() < 2_000 && ["byte 1000001", "1 111\n", "1 222\n"].iter().all(|it| text.contains(it)), "{text}");
    let diff = judge.remote("platform", "accept").json("GET /v1/problems/sum/diff", "");
    assert_has(&diff, json!({"changes": ["case 2: input changed"], "files": []}));
}
