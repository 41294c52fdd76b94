//! Reviews, names, and what makes a result stale.

use std::fs;

use serde_json::json;

use crate::binding::toy_toolchain;
use crate::support::bank::{ALSO_RIGHT, Bank, LIMITS, NAME, REFERENCE, RIGHT, WRONG, id};
use crate::support::{Setup, assert_has};

#[track_caller]
fn assert_stale(bank: &Bank, result: &str, reason: &str, details: &[&str]) {
    assert_has(&bank.standing(result), json!({"state": "stale", "reasons": [reason], "details": details}));
}

#[track_caller]
fn assert_states(bank: &Bank, states: &[&str]) {
    let results: Vec<_> = states.iter().map(|state| json!({"state": state})).collect();
    assert_has(&bank.json("status"), json!({"results": results}));
}

#[test]
fn status_says_what_moved_and_reverting_it_restores_the_result() {
    let bank = Bank::open();
    bank.settle("r", RIGHT, "");
    let (oracle, environment) = ("oracle_changed", "environment_changed");
    for (file, changed, original, reason, details) in [
        ("2.ans", "8\n", "7\n", oracle, &["case 2: answer changed"][..]),
        (
            "problem.toml",
            "limits.cpu = '30s'\ncomparison.mode = 'exact'",
            LIMITS,
            oracle,
            &["comparison lines → exact"],
        ),
        ("problem.toml", "limits.cpu = '31s'", LIMITS, environment, &["cpu 30s → 31s", "wall 61s → 63s"]),
        (REFERENCE, ALSO_RIGHT, RIGHT, "candidate_changed", &["solution accepted/sum.sh: other content in version 5"]),
    ] {
        bank.edit(&[(file, changed)]);
        assert_stale(&bank, "r", reason, details);
        assert!(bank.ctl("status").stdout.contains(details[0]));
        bank.edit(&[(file, original)]);
        assert_has(&bank.standing("r"), json!({"state": "valid", "reasons": [], "details": []}));
    }
}

#[test]
fn what_no_digest_covers_stales_nothing() {
    let bank = Bank::open();
    bank.settle("r", RIGHT, "");
    for extension in ["in", "ans"] {
        fs::rename(bank.problem.join(&format!("2.{extension}")), bank.problem.join(&format!("last.{extension}")))
            .unwrap();
    }
    let restated = format!("samples = ['1']\n{LIMITS}memory = '256MiB'");
    let added =
        bank.edit(&[("statement.md", "Add."), ("submissions/wrong_answer/a.sh", WRONG), ("problem.toml", &restated)]);
    assert_eq!(added["version"], 2);
    assert_states(&bank, &["valid"]);
}

#[test]
fn a_result_follows_the_toolchain_and_the_daemons_config() {
    let (home, config) = toy_toolchain();
    let config =
        config.replace("echo home=", &format!("cat {}; echo home=", home.write("lib/version", "version=toy 12.2\n")));
    let mut bank = Bank::with(Setup { config, ..Setup::default() });
    let (review, run) = (bank.review(RIGHT, "--lang toy"), bank.run(RIGHT, "--lang toy"));
    assert_eq!(bank.accept("r", &review, &run, "").status, 0);

    home.write("lib/version", "version=toy 13.1\n");
    assert_stale(&bank, "r", "environment_changed", &["toy 12.2 → 13.1"]);
    assert_has(
        &bank.accept("s", &review, &run, "").json(),
        json!({"outcome": "refused", "reasons": ["environment_changed"]}),
    );
    home.write("lib/version", "version=toy 12.2\n");
    home.write("lib/word", "no");
    assert_stale(&bank, "r", "environment_changed", &["toy 12.2: its files changed"]);
    home.write("lib/word", "ok");
    fs::rename(home.join("bin"), home.join("gone")).unwrap();
    assert!(bank.standing("r")["details"][0].as_str().unwrap().starts_with("cannot use the toy toolchain"));
    fs::rename(home.join("gone"), home.join("bin")).unwrap();
    assert_states(&bank, &["valid"]);

    bank.daemon.setup.no_isolation = true;
    bank.daemon.setup.config += "\n[limits]\nmemory = '1GiB'";
    bank.daemon.restart();
    assert_stale(&bank, "r", "environment_changed", &["memory 256MiB → 1GiB", "isolation namespaces → none"]);
}

#[test]
fn a_reviews_own_limit_stands_in_for_the_problems_until_that_changes() {
    let bank = Bank::open();
    for (result, flags) in [("other", "--cpu 9s"), ("same", "--cpu 30s")] {
        bank.accept(result, &bank.review(RIGHT, flags), &bank.run(RIGHT, flags), "");
    }
    assert_has(&bank.standing("other"), json!({"state": "valid", "limits": {"cpu": "9s"}}));
    assert!(bank.ctl("status").stdout.contains("with cpu 9s"));
    bank.edit(&[("problem.toml", "limits.cpu = '20s'")]);
    assert_stale(&bank, "other", "environment_changed", &["cpu 9s → 20s", "wall 19s → 41s"]);
    assert_stale(&bank, "same", "environment_changed", &["cpu 30s → 20s", "wall 61s → 41s"]);
    let rejudged = id(&bank.json("rejudge")["results"][0], "new_run");
    assert_eq!(bank.json(&format!("show {rejudged}"))["limits"]["cpu_ms"], 20_000.0);
    bank.edit(&[("problem.toml", "limits.cpu = '9s'")]);
    assert_states(&bank, &["valid", "stale"]);
}

#[test]
fn an_example_that_moves_keeps_its_result_only_with_its_content() {
    let bank = Bank::open();
    bank.settle("r", RIGHT, "");
    let moved = "submissions/accepted/moved.sh";
    fs::rename(bank.problem.join(REFERENCE), bank.problem.join(moved)).unwrap();
    bank.edit(&[]);
    assert_states(&bank, &["valid"]);
    bank.edit(&[(moved, WRONG)]);
    assert_stale(&bank, "r", "candidate_changed", &["solution accepted/sum.sh: not in version 3"]);
}

#[test]
fn a_source_that_is_reviewed_before_it_is_added_as_an_example_takes_its_name_then() {
    let bank = Bank::open();
    bank.settle("r", ALSO_RIGHT, "");
    bank.edit(&[(REFERENCE, ALSO_RIGHT)]);
    assert_has(&bank.standing("r"), json!({"state": "valid", "name": NAME}));
    bank.edit(&[(REFERENCE, WRONG)]);
    assert_states(&bank, &["stale"]);
}

#[test]
fn the_latest_result_of_a_name_is_a_valid_one_if_there_is_one() {
    let bank = Bank::open();
    let latest = |results: &[&str]| {
        let results: Vec<_> = results.iter().map(|result| json!({"result": result})).collect();
        assert_has(&bank.json("status --latest"), json!({"results": results}));
    };
    bank.settle("old", RIGHT, "--name mine");
    bank.edit(&[(REFERENCE, ALSO_RIGHT)]);
    bank.settle("new", ALSO_RIGHT, "");
    bank.settle("unnamed", WRONG, "");
    latest(&["new", "unnamed"]);
    bank.edit(&[(REFERENCE, RIGHT)]);
    latest(&["old", "unnamed"]);
    bank.edit(&[("1.ans", "")]);
    latest(&["new", "unnamed"]);
}

#[test]
fn a_name_holds_what_the_latest_review_or_version_gave_it() {
    let bank = Bank::open();
    bank.settle("unnamed", WRONG, "");
    bank.settle("first", ALSO_RIGHT, "--name alice");
    let (second, _) = bank.settle("second", WRONG, "--name alice");
    let details = [&format!("alice: other content since the review {second}")[..]];
    assert_stale(&bank, "first", "candidate_changed", &details);
    assert_has(&bank.standing("unnamed"), json!({"name": null, "state": "valid"}));
    bank.review(ALSO_RIGHT, "--name alice");
    assert_states(&bank, &["valid", "valid", "stale"]);

    bank.settle("example", RIGHT, "");
    let usurper = bank.review(WRONG, &format!("--name {NAME}"));
    assert_eq!(bank.standing("example")["state"], "stale");
    bank.ctl(&format!("revoke {usurper}"));
    assert_eq!(bank.standing("example")["state"], "valid");
}

#[test]
fn reverting_an_example_restores_its_result_even_after_the_edit_was_reviewed() {
    let bank = Bank::open();
    bank.settle("old", RIGHT, "");
    bank.edit(&[(REFERENCE, ALSO_RIGHT)]);
    bank.settle("new", ALSO_RIGHT, "");
    assert_states(&bank, &["stale", "valid"]);
    bank.edit(&[(REFERENCE, RIGHT)]);
    assert_states(&bank, &["valid", "stale"]);
}

#[test]
fn a_source_takes_the_name_of_its_namesake_among_equal_examples_and_keeps_it_beside_a_given_one() {
    let bank = Bank::open();
    bank.edit(&[("submissions/accepted/a.sh", RIGHT)]);
    bank.settle("r", RIGHT, "--name mine");
    assert_has(&bank.json("reviews"), json!({"reviews": [{"name": "mine", "example": NAME}]}));
    bank.edit(&[("submissions/accepted/a.sh", WRONG)]);
    assert_states(&bank, &["valid"]);
    bank.edit(&[(REFERENCE, WRONG)]);
    assert_states(&bank, &["stale"]);
}

#[test]
fn a_review_records_who_and_why_and_shows_what_changed_since_the_last() {
    let bank = Bank::open();
    let review = |flags: &str| format!("review sum {} {flags}", bank.problem.join(REFERENCE));
    let (before, first) = (jiff::Timestamp::now().as_millisecond(), bank.json(&review("--note sound")));
    let who = json!({"uid": nix::unistd::geteuid().as_raw()});
    assert_has(&first, json!({"name": NAME, "note": "sound", "reviewed": who, "previous": null, "changes": []}));
    let when = id(&first["reviewed"], "at").parse::<jiff::Timestamp>().unwrap().as_millisecond();
    assert!((before..=jiff::Timestamp::now().as_millisecond()).contains(&when));

    bank.edit(&[(REFERENCE, ALSO_RIGHT), ("1.ans", "6\n")]);
    let shown = bank.ctl(&review("--dry-run --pids 4")).stdout;
    for part in
        ["the source changed", "case 1: answer changed", "pids 16 → 4", &format!("-{RIGHT}"), &format!("+{ALSO_RIGHT}")]
    {
        assert!(shown.contains(part), "{part} in {shown}");
    }
    assert_has(&bank.json(&review("")), json!({"previous": {"review": first["review"]}, "version": 2}));
    assert_has(&bank.json("reviews sum"), json!({"reviews": [{}, {}]}));

    bank.ctl(&format!("review sum {}", bank.file(WRONG))).assert_failed(0, "no example solution and has no --name");
    bank.edit(&[("1.ans", "5\n")]);
    let unnamed = bank.json(&format!("review sum {}", bank.file(WRONG)));
    assert_has(&unnamed, json!({"changes": ["case 1: answer changed"], "source_diff": null}));
}

#[test]
fn a_folder_stands_for_the_stored_problem_only_while_they_are_the_same() {
    let bank = Bank::open();
    let review = format!("review {} {}", bank.problem.path(), bank.problem.join(REFERENCE));
    assert_has(&bank.json(&review), json!({"problem": "sum", "name": NAME}));
    bank.problem.write(REFERENCE, ALSO_RIGHT);
    bank.ctl(&review).assert_failed(2, "store it with `judgectl problem add");
    bank.ctl(&format!("status {}", bank.problem.path())).assert_failed(2, "not the current version of any");
}

#[test]
fn revoking_a_review_stales_its_results_and_keeps_the_first_revocation() {
    let bank = Bank::open();
    let (review, _) = bank.settle("r", RIGHT, "");
    let revoked = bank.json(&format!("revoke {review} --note first"));
    assert_has(&revoked, json!({"revoked": {"note": "first"}}));
    assert_eq!(bank.json(&format!("revoke {review} --note second")), revoked);
    assert_has(&bank.standing("r"), json!({"state": "stale", "reasons": ["review_revoked"]}));
    let next = bank.ctl(&format!("review sum {}", bank.file(RIGHT))).stdout;
    assert!(next.contains("the review was revoked by") && next.contains(": first"), "{next}");
}
