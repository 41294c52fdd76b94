//! Who may see and do what, and which requests can change anything.

use serde_json::json;

use super::start;
use crate::support::bank::{NEGATIVE_CASE, RIGHT, id, source};
use crate::support::browser::Browser;

const ACTIONS: [&str; 9] = [
    "problems/sum/examples?version=2",
    "problems/sum/preview",
    "problems/sum/confirm",
    "problems/sum/accept",
    "problems/sum/publish?version=2",
    "problems/sum/rejudge",
    "jobs/a/cancel",
    "host/doctor",
    "runs/a/cancel",
];

#[test]
#[ignore = "needs Chromium: scripts/test installs it and runs it"]
fn a_submitter_sees_no_hidden_case_and_nobody_elses_run() {
    let (judge, browser) = (start(""), Browser::start());
    let bank = &judge.bank;
    bank.edit(&[("sample/1.in", "open-input\n"), ("sample/1.ans", "open-answer\n")]);
    bank.edit(&[("1.in", "secret-input\n"), ("1.ans", "secret-answer\n")]);
    let (token, echo) = (judge.add_token("sam", "submit"), bank.file("read line; echo $line; echo $line >&2\n"));
    let own = id(&judge.ctl(&token, &format!("--json run sum {echo}")).json(), "run");
    let (other, input) = (bank.run(RIGHT, ""), crate::binding::sha256(b"secret-input\n"));
    let forbidden = [
        format!("runs/{other}"),
        format!("files/sha256:{input}"),
        format!("files/sha256:{input}/download"),
        "problems/sum/review".to_owned(),
        "problems/sum/diff".to_owned(),
        "problems/sum".to_owned(),
        "inbox".to_owned(),
        "host".to_owned(),
    ];
    let assert_no_secret = || {
        let page = browser.eval("document.documentElement.outerHTML").to_string();
        assert!(["secret-", &input, RIGHT.trim()].iter().all(|secret| !page.contains(secret)), "{page}");
    };

    judge.visit(&browser, "sign-in");
    browser.fill("token", "judged_wrong");
    browser.click("Sign in");
    browser.assert_shows(&["the token is wrong"]);
    browser.fill("token", &format!(" {token} "));
    browser.click("Sign in");
    assert_eq!((browser.count("tbody tr"), browser.eval("document.cookie")), (1, json!("")));
    browser.assert_lacks(&["Inbox", "Host"]);
    let mut seen = String::new();
    for case in 1..=3 {
        judge.visit(&browser, &format!("runs/{own}?case={case}"));
        assert_no_secret();
        seen += &browser.text();
    }
    assert!(seen.contains("expected open-answer found open-input") && seen.contains("echo $line"), "{seen}");
    assert_eq!((seen.matches("The rest of this case is hidden").count(), browser.count("svg.gauge")), (2, 3));
    for page in &forbidden {
        judge.visit(&browser, page);
        browser.assert_shows(&["Not allowed", "token sam holds submit"]);
        assert_no_secret();
    }

    // The role accept sees that other people's runs exist, but not their sources or any case.
    judge.sign_in(&browser, "ada", "accept");
    for (page, phrase) in [(format!("runs/{other}"), "hidden"), ("problems/sum/diff".to_owned(), "case 1: input")] {
        judge.visit(&browser, &page);
        browser.assert_shows(&[phrase]);
        assert_no_secret();
    }
    judge.sign_in(&browser, "rita", "review");
    judge.visit(&browser, &format!("runs/{own}"));
    browser.assert_shows(&["secret-input", "secret-answer"]);

    // Another port is another origin, and yet its forms carry the cookie.
    let (elsewhere, history) = (start(""), bank.json("history"));
    browser.open(&format!("{}/v1/health", elsewhere.url()));
    let form = format!("<form method=post action={}/console/problems/sum/rejudge></form>", judge.url());
    browser.load_by(|| drop(browser.eval(&format!("document.body.innerHTML = '{form}'; document.forms[0].submit()"))));
    browser.assert_shows(&["a page of another origin"]);
    assert_eq!(bank.json("history"), history);
}

#[test]
fn nothing_changes_on_a_get_or_from_another_origin_or_without_the_role() {
    let judge = start("");
    let (bank, admin, submitter) = (&judge.bank, judge.cookie("all", "admin"), judge.cookie("sam", "submit"));
    bank.draft(&NEGATIVE_CASE);
    let state = || ["history", "runs", "queue"].map(|command| bank.json(command));
    let before = state();
    for action in ACTIONS.iter().chain(&["sign-out"]) {
        judge.http(&admin, &format!("GET /console/{action}"), "").assert_is(405, "");
    }
    for action in ACTIONS.iter().chain(&["sign-in", "sign-out"]) {
        for foreign in ["Origin: http://other", "Origin: null", "Sec-Fetch-Site: same-site"] {
            let response = judge.http(&format!("{admin}{foreign}\r\n"), &format!("POST /console/{action}"), "");
            response.assert_is(403, "another origin");
        }
    }
    for page in ["inbox", "runs", "problems", "problems/sum", "problems/sum/review?version=2", "host/activity"] {
        let response = judge.http(&admin, &format!("GET /console/{page}"), "");
        for header in ["default-src 'none'", "frame-ancestors 'none'", "cache-control: no-store", "nosniff"] {
            response.assert_is(200, header);
        }
        judge.http("", &format!("GET /console/{page}"), "").assert_is(401, "name=\"token\"");
    }
    assert_eq!(state(), before);

    for action in &ACTIONS[..8] {
        judge.http(&submitter, &format!("POST /console/{action}"), "").assert_is(403, "needs the role");
    }
    let reviewer = judge.cookie("rita", "review");
    for action in ["problems/sum/accept", "problems/sum/publish?version=2"] {
        judge.http(&reviewer, &format!("POST /console/{action}"), "").assert_is(403, "needs the role");
    }
    judge.http(&judge.cookie("otto", "author"), "POST /console/problems/sum/confirm", "").assert_is(403, "role review");
}

#[test]
fn a_review_page_acts_only_on_its_own_version_and_waits_only_for_its_own_runs() {
    let judge = start("");
    let (bank, reviewer) = (&judge.bank, judge.cookie("rita", "review"));
    bank.draft(&NEGATIVE_CASE);
    bank.draft(&[("2.in", "7 1\n"), ("2.ans", "8\n")]);
    let preview = |version| judge.http(&reviewer, &format!("POST /console/problems/sum/preview?version={version}"), "");
    preview(2).assert_is(404, "version 2 is no longer the draft");
    preview(3).assert_is(303, "#flips");

    let request =
        json!({"problem": "sum", "source": source("sleep 110"), "labels": {"example": "true"}, "detach": true});
    let run = id(&judge.remote("sam", "submit").json("POST /v1/runs", request), "run");
    judge.http(&reviewer, "GET /console/problems/sum/review?version=3", "").assert_is(200, "Judge 1 solution");
    assert_eq!(bank.daemon.http(&format!("POST /v1/runs/{run}/cancel"), "").json()["verdict"], "JE");
}

#[test]
fn the_cookie_opens_only_the_console_and_only_while_its_token_is_valid() {
    let judge = start("");
    let token = judge.add_token("rita", "review");
    let sign_in =
        |headers, query| judge.http(headers, &format!("POST /console/sign-in{query}"), format!("token={token}"));
    let plain = sign_in("", "?next=/console/runs%3Fverdict%3DWA");
    plain.assert_is(303, &format!("set-cookie: judged_token={token}; httponly; samesite=lax; path=/console\r"));
    plain.assert_is(303, "location: /console/runs?verdict=wa");
    sign_in("Origin: https://x\r\n", "").assert_is(303, "; secure");
    for elsewhere in ["?next=//example.org", "?next=https://example.org/console/", "?next=/console/%0D%0AA:%20b"] {
        sign_in("", elsewhere).assert_is(303, "location: /console\r");
    }
    judge
        .http("", "POST /console/sign-in", "token=".to_owned() + &"a".repeat(5_000))
        .assert_is(413, "larger than 4 KiB");

    let cookie = format!("Cookie: judged_token={token}\r\n");
    judge.http(&cookie, "GET /console", "").assert_is(303, "location: /console/inbox");
    judge.http(&cookie, "GET /v1/whoami", "").assert_is(401, "no token");
    judge.bank.json("token revoke rita");
    judge.http(&cookie, "GET /console/inbox", "").assert_is(401, "sign-in?next=%2Fconsole%2Finbox");
    assert!(!judge.bank.daemon.log().contains(&token));
}

#[test]
fn a_bad_address_or_form_gets_a_page_that_names_the_cause() {
    let judge = start("");
    let (cookie, run) = (judge.cookie("all", "admin"), judge.bank.run(RIGHT, ""));
    for (line, status, cause) in [
        ("GET /console/nothing", 404, "no such page"),
        ("GET /console/runs/a", 404, "there is no run"),
        (&format!("GET /console/runs/{run}?case=3"), 404, "no case number 3"),
        (&format!("GET /console/runs/{run}?page=x"), 400, "in the query: page"),
        ("GET /console/runs?verdict=OK", 400, "in the filter: verdict"),
        ("GET /console/runs?since=today", 422, "not a valid time"),
        ("GET /console/runs?label=a", 422, "KEY=VALUE"),
        ("GET /console/problems/sum/review?version=9", 404, "has no version 9"),
        ("GET /console/problems/sum/review?solution=a.c&page=99", 200, "no example solution named a.c"),
        ("GET /console/files/a", 400, "64 lower-case hexadecimal digits"),
        ("POST /console/problems/sum/confirm", 400, "missing field `candidate`"),
        ("POST /console/problems/sum/publish", 400, "must name the version"),
        ("POST /console/problems/sum/preview", 404, "has no draft"),
    ] {
        let response = judge.http(&cookie, line, "");
        response.assert_is(status, cause);
        response.assert_is(status, "content-type: text/html");
    }
}
