//! Accept: each row of the table in docs/ledger.md.

use std::io::{BufRead, BufReader};
use std::sync::Barrier;

use nix::sys::signal::Signal::SIGTERM;
use serde_json::{Value, json};

use crate::support::bank::{ALSO_RIGHT, Bank, NAME, REFERENCE, RIGHT, WRONG, id, source};
use crate::support::{ABSENT, Daemon, Said, assert_has, host};

#[track_caller]
fn assert_refused(said: Said, reasons: &[&str]) -> Value {
    let reply = said.json();
    assert_has(&reply, json!({"outcome": "refused", "reasons": reasons, "kept": null}));
    assert!(said.status == 1 && reply["details"][0].is_string(), "{said:?}");
    reply
}

#[test]
fn a_pass_does_not_outlive_the_code_and_the_tests_that_it_was_for() {
    let bank = Bank::open();
    // The reference is wrong, and so is the answer that it made.
    bank.edit(&[(REFERENCE, WRONG), ("1.ans", "-1\n")]);
    let (review, run) = bank.settle("old", WRONG, "");
    assert_has(&bank.standing("old"), json!({"state": "valid", "verdict": "AC", "name": NAME}));

    bank.edit(&[(REFERENCE, RIGHT), ("1.ans", "5\n")]);
    let (status, moved) = (bank.ctl("--json status sum"), ["candidate_changed", "oracle_changed"]);
    assert_has(&status.json(), json!({"results": [{"result": "old", "state": "stale", "reasons": moved}]}));
    assert_eq!(status.status, 1);
    // Neither the old review nor the old run can be passed off as the new ones.
    assert_refused(bank.accept("new", &review, &run, ""), &moved);
    assert_refused(bank.accept("new", &review, &bank.run(RIGHT, ""), ""), &moved);
    assert_refused(bank.accept("new", &bank.review(RIGHT, ""), &run, ""), &moved);

    bank.settle("new", RIGHT, "");
    assert_has(&bank.json("status"), json!({"results": [{"state": "stale"}, {"state": "valid"}]}));
    assert_eq!(bank.ctl("status --latest").status, 0);
}

#[test]
fn a_run_that_matches_its_review_and_the_problem_is_accepted_whatever_its_verdict() {
    let bank = Bank::open();
    let no_c = bank.daemon.folder.write("a.c", "not C");
    for (file, flags, verdict) in [(bank.file(RIGHT), "", "AC"), (bank.file(WRONG), "--cpu 9s", "WA"), (no_c, "", "CE")]
    {
        let review = bank.json(&format!("review sum {file} {flags}"));
        // By its path: only the digests count.
        let run = bank.json(&format!("run {} {file} {flags}", bank.problem.path()));
        let stated = format!("--verdict {verdict} --oracle {}", id(&run["binding"], "oracle"));
        let said = bank.accept(verdict, &id(&review, "review"), &id(&run, "run"), &stated);
        let kept = json!({"result": verdict, "verdict": verdict, "binding": review["binding"], "run": run["run"]});
        assert_has(&said.json(), json!({"outcome": "accepted", "reasons": [], "state": "valid", "kept": kept}));
        assert_eq!(said.status, 0);
    }
    assert_eq!(bank.ctl("status").status, 0);
}

#[test]
fn the_same_request_again_is_a_duplicate_at_any_later_time() {
    let mut bank = Bank::open();
    let (review, run) = (bank.review(RIGHT, ""), bank.run(RIGHT, ""));
    let kept = bank.accept("r", &review, &run, "").json()["kept"].clone();
    let again = |bank: &Bank, flags, status, state: &str, reasons: &[&str]| {
        let said = bank.accept("r", &review, &run, flags);
        assert_has(&said.json(), json!({"outcome": "duplicate", "state": state, "reasons": reasons, "kept": kept}));
        assert_eq!(said.status, status);
    };
    again(&bank, "", 0, "valid", &[]);
    again(&bank, "--verdict AC", 0, "valid", &[]);
    bank.edit(&[("1.ans", "6\n")]);
    bank.ctl(&format!("revoke {review}"));
    bank.ctl("gc --older-than 0s");
    bank.daemon.restart();
    again(&bank, "", 1, "stale", &["oracle_changed", "review_revoked"]);
}

#[test]
fn the_same_id_with_another_run_review_or_verdict_is_a_conflict() {
    let bank = Bank::open();
    let (review, run) = bank.settle("r", RIGHT, "");
    let before = bank.standing("r");
    let (other_review, other_run) = (bank.review(RIGHT, ""), bank.run(RIGHT, ""));
    let other_digest = format!("--candidate sha256:{}", "0".repeat(64));
    for (review, run, flags) in [
        (&*review, &*other_run, ""),
        (&other_review, &run, ""),
        (&review, &run, "--verdict WA"),
        (&review, &run, &other_digest),
        ("unknown", "unknown", ""),
    ] {
        assert_refused(bank.accept("r", review, run, flags), &["result_conflict"]);
    }
    assert_eq!(bank.standing("r"), before);
}

#[test]
fn what_the_caller_states_is_only_checked() {
    let bank = Bank::open();
    let (review, run) = (bank.review(WRONG, ""), bank.run(WRONG, ""));
    assert_refused(bank.accept("r", &review, &run, "--verdict AC"), &["verdict_mismatch"]);
    for digest in ["candidate", "oracle", "environment"] {
        let stated = format!("--{digest} sha256:{}", "0".repeat(64));
        assert_refused(bank.accept("r", &review, &run, &stated), &["binding_mismatch"]);
    }
    // A refusal does not use the id up.
    assert_has(&bank.accept("r", &review, &run, "").json(), json!({"outcome": "accepted", "kept": {"verdict": "WA"}}));
}

#[test]
fn each_digest_that_differs_from_the_reviews_is_named() {
    let bank = Bank::open();
    let review = bank.review(RIGHT, "");
    let (candidate, oracle, environment) = ("candidate_changed", "oracle_changed", "environment_changed");
    for (text, flags, reasons) in [
        (ALSO_RIGHT, "", &[candidate][..]),
        (RIGHT, "--compare exact", &[oracle]),
        (RIGHT, "--memory 1GiB", &[environment]),
        (ALSO_RIGHT, "--compare exact --cpu 31s", &[candidate, oracle, environment]),
    ] {
        let run = bank.json(&format!("run {} {} {flags}", bank.problem.path(), bank.file(text)));
        let details = &assert_refused(bank.accept("r", &review, &id(&run, "run"), ""), reasons)["details"];
        assert!(flags != "--memory 1GiB" || details == &json!(["from the review to the run: memory 256MiB → 1GiB"]));
    }
    assert_has(&bank.json("status"), json!({"results": []}));
}

#[test]
fn whatever_has_moved_on_since_the_review_and_the_run_is_named() {
    let bank = Bank::open();
    let (review, run) = (bank.review(RIGHT, ""), bank.run(RIGHT, ""));
    let (candidate, oracle, environment) = ("candidate_changed", "oracle_changed", "environment_changed");
    for (edit, reasons) in [
        (&[("2.in", "3 4\n")][..], &[oracle][..]),
        (&[(REFERENCE, ALSO_RIGHT)], &[candidate, oracle]),
        (&[("problem.toml", "limits.cpu = '31s'")], &[candidate, oracle, environment]),
        (&[("2.in", "7 0\n"), (REFERENCE, RIGHT)], &[environment]),
    ] {
        bank.edit(edit);
        assert_refused(bank.accept("r", &review, &run, ""), reasons);
    }
}

#[test]
fn a_run_with_no_whole_verdict_is_refused_saying_why() {
    let bank = Bank::open();
    let cut_short = bank.run(WRONG, "--fail-fast");
    assert_refused(bank.accept("r", &bank.review(WRONG, ""), &cut_short, ""), &["run_cut_short"]);

    let no_program = bank.daemon.folder.write("text.bin", "no executable");
    let [review, failed] = ["review", "run"].map(|key| id(&bank.json(&format!("{key} sum {no_program}")), key));
    assert_refused(bank.accept("r", &review, &failed, ""), &["judge_error"]);

    let lone = id(&bank.json(&format!("exec {} --cpu 30s", bank.file(RIGHT))), "run");
    assert_refused(bank.accept("r", &bank.review(RIGHT, ""), &lone, ""), &["no_oracle", "oracle_changed"]);

    // `--fail-fast` left nothing out of this one.
    let whole = bank.run(RIGHT, "--fail-fast");
    assert_eq!(bank.accept("r", &bank.review(RIGHT, ""), &whole, "").status, 0);
}

#[test]
fn a_run_is_refused_until_it_has_finished() {
    let bank = Bank::open();
    let slow = "read a b; [ $a = 7 ] || sleep 41; echo $((a + b))";
    let review = bank.review(slow, "");
    let mut lines =
        BufReader::new(bank.daemon.begin_http("POST /v1/runs", json!({"problem": "sum", "source": source(slow)})))
            .lines();
    let started =
        lines.by_ref().find_map(|line| serde_json::from_str::<Value>(&line.unwrap()).ok().filter(Value::is_object));
    let run = id(&started.unwrap()["started"], "run");
    let sleeper = host::await_command(bank.daemon.pid(), "sleep 41 ");
    assert_refused(bank.accept("r", &review, &run, ""), &["run_unfinished"]);
    assert_has(&bank.json(&format!("show {run}")), json!({"state": "running", "verdict": ABSENT}));
    host::signal(sleeper.pid, SIGTERM);
    lines.for_each(drop);
    assert_has(&bank.accept("r", &review, &run, "").json(), json!({"outcome": "accepted"}));
}

#[test]
fn a_revoked_review_and_an_unknown_id_are_refused_and_each_refusal_is_in_the_history() {
    let bank = Bank::open();
    let (review, run) = (bank.review(RIGHT, ""), bank.run(RIGHT, ""));
    assert_refused(bank.accept("r", "none", &run, ""), &["unknown_review"]);
    assert_refused(bank.accept("r", &review, "none", ""), &["unknown_run"]);
    assert_refused(bank.accept("r", &run, &review, ""), &["unknown_run", "unknown_review"]);
    bank.ctl(&format!("revoke {review} --note hasty"));
    let reply = assert_refused(bank.accept("r", &review, &run, ""), &["review_revoked"]);
    assert!(reply["details"][0].as_str().unwrap().ends_with(": hasty"));
    let refused = |reasons: &[&str]| json!({"event": "refused", "result": "r", "reasons": reasons});
    let entries = [
        json!({"number": 3, "event": "refused", "problem": "sum", "uid": nix::unistd::geteuid().as_raw()}),
        refused(&["unknown_run"]),
        refused(&["unknown_run", "unknown_review"]),
        json!({"event": "revoked", "note": "hasty"}),
        refused(&["review_revoked"]),
    ];
    assert_has(&bank.json("history --after 2"), json!({"entries": entries}));
}

#[test]
fn of_fifty_accepts_of_one_id_at_once_exactly_one_is_accepted() {
    let bank = Bank::open();
    let post = |daemon: &Daemon, route: &str, body: Value| daemon.http(&format!("POST /v1/{route}"), body).json();
    let claims = (0..50).map(|number| {
        let request = json!({"problem": "sum", "source": source(&format!("{RIGHT}# {number}"))});
        let (review, run) = (post(&bank.daemon, "reviews", request.clone()), post(&bank.daemon, "runs", request));
        json!({"result": "one", "review": review["review"], "run": run["run"]})
    });
    let (claims, start, daemon) = (claims.collect::<Vec<_>>(), Barrier::new(50), &bank.daemon);
    let replies: Vec<_> = std::thread::scope(|callers| {
        let call = |claim: &Value| {
            start.wait();
            post(daemon, "accept", claim.clone())
        };
        let calls: Vec<_> = claims.iter().map(|claim| callers.spawn(move || call(claim))).collect();
        calls.into_iter().map(|call| call.join().unwrap()).collect()
    });
    let (accepted, others): (Vec<_>, Vec<_>) =
        claims.iter().zip(&replies).partition(|(_, it)| it["outcome"] == "accepted");
    assert_eq!(accepted.len(), 1);
    others.iter().for_each(|(_, it)| assert_has(it, json!({"outcome": "refused", "reasons": ["result_conflict"]})));
    assert_has(&bank.json("status"), json!({"results": [accepted[0].0]}));
}
