//! Drafts, publishing and retiring.

use serde_json::json;

use crate::support::bank::{ABSOLUTE, ALSO_RIGHT, Bank, NAME, NEGATIVE_CASE, REFERENCE, RIGHT, WRONG, column, id};
use crate::support::network::Networked;
use crate::support::{ABSENT, assert_has};

#[test]
fn a_draft_can_be_run_verified_and_reviewed_and_changes_nothing_until_it_is_published() {
    let bank = Bank::open();
    bank.settle("old", RIGHT, "");
    let (student, budget) = (bank.submit(1, ABSOLUTE), id(&bank.json("budget open sum --attempts 1"), "budget"));
    let added = bank.draft(&[NEGATIVE_CASE[0], NEGATIVE_CASE[1], (REFERENCE, ALSO_RIGHT)]);
    assert_has(&added, json!({"version": 2, "outcome": "added", "draft": true, "closed_budgets": []}));
    assert_has(&bank.draft(&[]), json!({"version": 2, "outcome": "unchanged", "draft": true}));
    assert_has(&bank.submit(2, ABSOLUTE), json!({"verdict": "AC", "version": 1, "draft": ABSENT}));

    assert_has(
        &bank.json("verify sum --draft"),
        json!({"problems": [{"outcome": "passed", "cases": ["1", "2", "3"]}]}),
    );
    let run = bank.json(&format!("run sum {NAME} --draft"));
    assert_has(&run, json!({"verdict": "AC", "total": 3, "version": 2, "draft": true, "standing": {"state": "valid"}}));
    let review = bank.json(&format!("review sum {NAME} --draft"));
    assert_has(&review, json!({"version": 2, "draft": true, "name": NAME, "binding": run["binding"]}));
    assert_eq!(bank.accept("new", &id(&review, "review"), &id(&run, "run"), "").status, 0);
    assert_has(&bank.json("status --latest"), json!({"results": [{"state": "valid"}, {"state": "valid"}]}));
    assert_eq!(bank.runs("state=stale").len(), 0);

    let before = bank.runs("").len();
    let preview = bank.json("problem publish sum --dry-run");
    let flip = |student| json!({"from": "AC", "to": "WA", "new_run": null, "labels": {"student": student}});
    assert_has(&preview, json!({"preview": 2, "rejudged": 3, "judged": 2, "flipped": [flip("1"), flip("2")]}));
    assert_eq!(
        (bank.runs("replaced=false").len(), bank.json(&format!("budget show {budget}"))["left"].as_u64()),
        (before, Some(1))
    );

    bank.ctl("problem publish sum --version 1").assert_failed(2, "nothing was published");
    assert_has(
        &bank.json("problem publish sum --version 2"),
        json!({"version": 2, "published": true, "closed_budgets": [budget]}),
    );
    assert_has(&bank.json("problem publish sum"), json!({"version": 2, "published": false}));
    assert_has(&bank.standing("old"), json!({"state": "stale", "reasons": ["candidate_changed", "oracle_changed"]}));
    assert_has(&bank.standing("new"), json!({"state": "valid"}));
    assert_eq!(bank.json(&format!("show {}", id(&student, "run")))["standing"]["state"], "stale");
    assert_has(&bank.submit(3, ABSOLUTE), json!({"verdict": "WA", "version": 2}));
    assert_has(&bank.json("check"), json!({"faults": []}));
}

#[test]
fn an_older_version_as_a_draft_makes_none_of_its_old_runs_valid_and_a_discarded_draft_leaves_no_trace() {
    let bank = Bank::open();
    bank.settle("first", RIGHT, "--name mine");
    bank.edit(&[("2.ans", "8\n")]);
    bank.settle("second", WRONG, "--name mine");
    assert_has(&bank.draft(&[("2.ans", "7\n")]), json!({"version": 1, "outcome": "restored", "draft": true}));
    bank.review(ALSO_RIGHT, "--name mine --draft");
    let trial = bank.run(RIGHT, "--draft");
    assert_eq!(column(&bank.runs(""), "/standing/state"), ["valid", "valid", "stale"]);
    assert_eq!(["first", "second"].map(|result| bank.standing(result)["state"].clone()), ["stale", "valid"]);

    assert_has(&bank.json("problem discard sum"), json!({"version": 2, "state": "published", "draft": null}));
    assert_eq!(bank.json(&format!("show {trial}"))["standing"]["state"], "stale");
    assert_has(&bank.standing("second"), json!({"state": "valid"}));
    bank.ctl(&format!("run sum {NAME} --draft")).assert_failed(2, "has no draft");
    bank.ctl("problem publish sum --dry-run").assert_failed(2, "has no draft");
}

#[test]
fn a_submitter_can_neither_see_nor_run_a_draft() {
    let judge = Networked::start("");
    let (bank, token) = (&judge.bank, judge.add_token("student", "submit,backend"));
    bank.draft(&NEGATIVE_CASE);
    bank.json(&format!("problem add next {} --draft", bank.problem.path()));
    let listed = judge.ctl(&token, "--json problem list").json();
    assert_has(&listed, json!({"problems": [{"problem": "sum", "version": 1, "state": "published", "draft": null}]}));
    let file = bank.file(RIGHT);
    for (command, cause) in [
        (format!("run sum {file} --draft"), "needs the role author or review"),
        (format!("run sum {file} --draft --samples-only"), "needs the role author or review"),
        (format!("exec {file} --problem sum --draft"), "needs the role author or review"),
        (format!("run next {file}"), "no stored problem named \"next\""),
        (format!("exec {file} --problem next"), "no stored problem named \"next\""),
        ("runs --problem next".into(), "no stored problem named \"next\""),
        (format!("run sum {NAME}"), "cannot read"),
    ] {
        judge.ctl(&token, &command).assert_failed(2, cause);
    }
    bank.ctl(&format!("run next {file}")).assert_failed(2, "has never been published");
    bank.ctl("budget open next --attempts 1").assert_failed(2, "has never been published");
    bank.ctl("problem discard next").assert_failed(2, "retire the problem instead");
    assert_has(
        &bank.json("problem list"),
        json!({"problems": [{"state": "draft", "draft": 1}, {"version": 1, "draft": 2}]}),
    );
    bank.json("problem publish next");
    assert_eq!(judge.ctl(&token, &format!("run next {file}")).status, 0);
}

#[test]
fn with_require_review_only_anothers_valid_pass_of_a_reference_solution_lets_a_version_be_published() {
    let judge = Networked::start("require_review = true");
    let bank = &judge.bank;
    let [alice, bob] = ["alice", "bob"].map(|name| judge.add_token(name, "author,review,accept"));
    let add = |files: &[(&str, &str)]| {
        files.iter().for_each(|(name, content)| drop(bank.problem.write(name, content)));
        assert_has(
            &judge.ctl(&alice, &format!("--json problem add sum {}", bank.problem.path())).json(),
            json!({"draft": true}),
        );
    };
    let results = std::cell::Cell::new(0);
    let confirm = |token: &str, candidate: &str| {
        let [review, run] = ["review", "run"]
            .map(|it| id(&judge.ctl(token, &format!("--json {it} sum {candidate} --draft")).json(), it));
        let result = format!("r{}", results.replace(results.get() + 1));
        assert_eq!(bank.accept(&result, &review, &run, "").status, 0);
        (result, review)
    };
    let assert_refused = || {
        let said = judge.ctl(&alice, "--json problem publish sum");
        said.assert_failed(1, "someone other than token alice");
        assert_has(&said.json(), json!({"code": "review_required", "status": 409}));
        assert_has(&bank.json("inbox"), json!({"drafts": [{"approved_by": null}]}));
    };
    add(&[
        NEGATIVE_CASE[0],
        NEGATIVE_CASE[1],
        ("submissions/accepted/bad.sh", ABSOLUTE),
        ("submissions/other/a.sh", ALSO_RIGHT),
    ]);
    assert_refused();
    for (token, candidate) in
        [(&alice, NAME), (&bob, "accepted/bad.sh"), (&bob, "other/a.sh"), (&bob, &format!("{NAME} --cpu 50s"))]
    {
        confirm(token, candidate);
        assert_refused();
    }
    bank.json(&format!("revoke {}", confirm(&bob, NAME).1));
    assert_refused();
    confirm(&bob, NAME);
    add(&[("4.in", "0 0\n"), ("4.ans", "0\n")]);
    assert_refused();

    let (result, _) = confirm(&bob, NAME);
    assert_has(&bank.json("inbox"), json!({"drafts": [{"approved_by": result}]}));
    assert_has(&judge.ctl(&alice, "--json problem publish sum").json(), json!({"published": true, "version": 3}));
    assert_has(&bank.submit(1, RIGHT), json!({"version": 3, "verdict": "AC"}));

    // Bob's result is valid for this draft too, but he has not seen that it shows a hidden case.
    add(&[("problem.toml", "samples = ['2']\nlimits.cpu = '30s'")]);
    assert_refused();
    assert_has(
        &judge.ctl(&bob, &format!("--json review sum {NAME} --draft --dry-run")).json(),
        json!({"changes": ["case 2: now a sample"]}),
    );

    // Alice's review of her own tests does not count when Bob adds to them, and it hides nothing from the next reviewer.
    add(&[("4.in", "1 0\n"), ("4.ans", "1\n")]);
    confirm(&alice, NAME);
    let shown = judge.ctl(&bob, &format!("review sum {NAME} --draft --dry-run")).stdout;
    assert!(shown.contains("source sum.sh (added)") && shown.contains("case 4: answer (added)"), "{shown}");
    bank.problem.write("submissions/other/b.sh", WRONG);
    judge.ctl(&bob, &format!("problem add sum {}", bank.problem.path()));
    judge.ctl(&bob, "problem publish sum").assert_failed(1, "someone other than token bob");
}

#[test]
fn a_retired_problem_takes_no_submission_and_keeps_its_records() {
    let bank = Bank::open();
    bank.settle("r", RIGHT, "");
    assert_has(&bank.json("problem retire sum"), json!({"state": "retired"}));
    let run = format!("--json run sum {}", bank.file(RIGHT));
    assert_has(&bank.json(&format!("exec {} --problem sum", bank.file(RIGHT))), json!({"code": "problem_retired"}));
    assert_has(&bank.standing("r"), json!({"state": "valid"}));
    bank.edit(&NEGATIVE_CASE);
    bank.ctl(&run).assert_failed(2, "is retired");
    assert_has(&bank.json("rejudge sum --runs"), json!({"rejudged": 1}));
    assert_has(&bank.json("inbox"), json!({"drafts": [], "unreviewed": [], "stale": []}));
    bank.json("problem publish sum");
    assert_eq!(bank.ctl(&run).status, 0);
    let events = column(bank.json("history sum --after 3")["entries"].as_array().unwrap(), "/event");
    assert_eq!(events, ["retired", "version_added", "rejudge_started", "published"]);
}
