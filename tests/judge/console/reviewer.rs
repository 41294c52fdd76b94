//! A reviewer's work, from the inbox to publishing.

use serde_json::json;

use super::start;
use crate::binding::toy_toolchain;
use crate::support::assert_has;
use crate::support::bank::{ABSOLUTE, Bank, NEGATIVE_CASE, RIGHT, source};
use crate::support::browser::Browser;

#[test]
#[ignore = "needs Chromium: scripts/test installs it and runs it"]
fn a_reviewer_reads_a_draft_and_confirms_it_by_keyboard_and_then_others_accept_and_publish_it() {
    let (judge, browser) = (start(""), Browser::start());
    let bank = &judge.bank;
    let passed = [("ana", RIGHT), ("ben", ABSOLUTE)].map(|(student, text)| bank.submit(student, text));
    assert_has(&json!(passed), json!([{"verdict": "AC"}, {"verdict": "AC"}]));
    bank.problem.write("submissions/wrong_answer/absolute.sh", ABSOLUTE);
    bank.problem.write("validate.sh", "read a b; [ -n \"$b\" ] # two numbers\n");
    bank.problem.write("check.sh", "cmp -s \"$2\" \"$3\" # the same bytes\n");
    let settings = "validators = [{ files = 'validate.sh', convention = 'testlib' }]\nlimits.cpu = '30s'\n\
                    [[judging.checkers]]\nfiles = 'check.sh'\nconvention = 'testlib'";
    bank.draft(&[NEGATIVE_CASE[0], NEGATIVE_CASE[1], ("2.in", "7 1\n"), ("2.ans", "8\n"), ("problem.toml", settings)]);

    judge.visit(&browser, "inbox");
    browser.tab_to("Token");
    browser.type_text(&judge.add_token("rita", "review"));
    browser.press_enter();
    browser.assert_shows(&["token rita", "Drafts", "none yet", "sum 2 (draft) accepted/sum.sh"]);
    browser.tab_to("Review");
    browser.press_enter();
    browser.assert_shows(&["sum, version 2 draft", "Changes since version 1", "-7 0 +7 1", "-4 1", RIGHT.trim()]);
    browser.assert_shows(&["# the same bytes", "# two numbers", "accepted/sum.sh not judged yet"]);
    assert!(browser.count("#solution .code-keyword") > 0 && browser.count("#checker .code-comment") > 0);

    browser.tab_to("Judge 2 solutions");
    browser.press_enter();
    browser.await_end("accepted/sum.sh AC ✓ ✓ ✓ wrong_answer/absolute.sh WA ✓ ✓ WA");
    browser.tab_to("Try the submissions");
    browser.press_enter();
    browser.await_end("tried 2 runs on version 2: 1 would flip");
    browser.assert_shows(&["AC WA student=ben"]);
    browser.assert_lacks(&["student=ana"]);

    let on_screen = browser.text();
    browser.tab_to("Note");
    browser.type_text("the new case is right");
    browser.press_enter();
    let review = bank.json("reviews")["reviews"][0].clone();
    assert_has(&review, json!({"version": 2, "name": "accepted/sum.sh", "note": "the new case is right"}));
    assert_eq!(review["reviewed"]["principal"], "token:rita");
    for (part, digest) in review["binding"].as_object().unwrap() {
        assert!(on_screen.contains(&format!("{part} {}", digest.as_str().unwrap())), "{part}");
    }
    browser.assert_shows(&["You have confirmed", "with the role accept", "with the role author"]);
    browser.click("Sign out");
    judge.visit(&browser, "inbox");
    browser.assert_lacks(&["Drafts"]);

    judge.sign_in(&browser, "ada", "accept");
    browser.click("See its reviews");
    browser.assert_shows(&["confirmed by token rita", "the new case is right"]);
    browser.fill("result", "sum-2");
    browser.click("Accept this run");
    assert_has(&bank.standing("sum-2"), json!({"state": "valid", "verdict": "AC", "review": review["review"]}));

    judge.sign_in(&browser, "otto", "author");
    browser.assert_shows(&["approved by the result sum-2"]);
    browser.click("Review");
    browser.click("Publish version 2");
    browser.assert_shows(&["version 2 current", "Rejudge 2 stale submissions"]);
    browser.click("Inbox");
    browser.assert_shows(&["Nothing is waiting", "judgectl problem add"]);
    assert_eq!(browser.complaints(), [] as [serde_json::Value; 0]);
}

#[test]
#[ignore = "needs Chromium: scripts/test installs it and runs it"]
fn nothing_is_confirmed_accepted_or_published_if_it_has_changed_since_it_was_shown() {
    let (home, toy) = toy_toolchain();
    let (judge, browser) = (start(&toy), Browser::start());
    let bank = &judge.bank;
    bank.draft(&[("submissions/accepted/a.toy", RIGHT)]);
    judge.sign_in(&browser, "all", "admin");
    browser.click("Review");
    home.write("lib/word", "another toolchain");
    browser.click("Confirm");
    browser.assert_shows(&["Refused", "the environment is no longer the one that you looked at"]);

    judge.visit(&browser, "problems/sum/review?version=2");
    bank.draft(&NEGATIVE_CASE);
    browser.click("Confirm");
    browser.assert_shows(&["Refused", "not 2: nothing was confirmed"]);
    assert_eq!(bank.json("reviews")["reviews"], json!([]));

    judge.visit(&browser, "problems/sum/review?version=3");
    browser.click("Confirm");
    browser.assert_shows(&["No run has these digests yet"]);
    browser.click("Judge 2 solutions");
    browser.await_end("Accept this run");
    bank.draft(&[("3.ans", "3\n")]);
    browser.click("Accept this run");
    browser.assert_shows(&["nothing was accepted: oracle changed", "case 3: answer changed"]);
    assert_eq!(bank.json("status")["results"], json!([]));

    judge.visit(&browser, "problems/sum/review?version=4");
    bank.draft(&NEGATIVE_CASE);
    browser.click("Publish version 4");
    browser.assert_shows(&["is version 3, not 4, so nothing was published"]);
}

#[test]
fn a_review_that_states_a_binding_confirms_only_that_binding() {
    let bank = Bank::open();
    let review = |fields: serde_json::Value| bank.daemon.http("POST /v1/reviews", fields).json();
    let seen = review(json!({"problem": "sum", "source": source(RIGHT), "dry_run": true}))["binding"].clone();
    let request = |text| json!({"problem": "sum", "source": source(text), "binding": seen});
    assert_has(&review(request(ABSOLUTE)), json!({"status": 409, "code": "binding_changed"}));
    assert_eq!(review(request(RIGHT))["binding"], seen);
    bank.edit(&NEGATIVE_CASE);
    assert!(review(request(RIGHT))["detail"].as_str().unwrap().starts_with("the oracle is no longer"));
    assert_eq!(bank.json("reviews")["reviews"].as_array().unwrap().len(), 1);
}

#[test]
fn a_students_run_is_never_offered_as_a_result_and_publishing_waits_for_a_required_review() {
    let judge = start("");
    let (bank, cookie) = (&judge.bank, judge.cookie("all", "admin"));
    bank.submit("ana", RIGHT);
    bank.review(RIGHT, "");
    judge.http(&cookie, "GET /console/problems/sum", "").assert_is(200, "No run has these digests yet");
    bank.run(RIGHT, "");
    judge.http(&cookie, "GET /console/problems/sum", "").assert_is(200, "Accept this run");

    let strict = start("require_review = true");
    let cookie = strict.cookie("all", "admin");
    strict.http(&cookie, "GET /console/problems/sum/review", "").assert_is(200, "first needs an accepted AC");
    strict.http(&cookie, "POST /console/problems/sum/publish?version=1", "").assert_is(409, "cannot be published yet");
}
