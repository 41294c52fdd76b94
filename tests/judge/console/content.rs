//! Pages stay safe and usable whatever users have put into them, and however large that is.

use std::collections::BTreeSet;
use std::fs::File;

use serde_json::{Value, json};

use super::start;
use crate::support::bank::id;
use crate::support::browser::Browser;
use crate::support::host;
use crate::support::network::bearer;

/// It would leave an attribute, a title and a block of text, and would reverse the text after it. Names cannot have a
/// slash, so only `MARKUP` has closing tags.
const NAME: &str = "\"'><img src=x onerror=alert(1)>?&#%2F\u{202e}";
const MARKUP: &str = "</title></pre></q><script>alert(1)</script><img src=x>\u{202e}";

/// Checks that the page has run no markup, shows some as text, and needs no scrolling sideways.
#[track_caller]
fn assert_safe(browser: &Browser) {
    let text = browser.text();
    // The token's name is at the top of every page, so it does not count.
    assert!(text.matches("<img src=x").count() > 1 && !text.contains('\u{202e}'), "{}: {text}", browser.url());
    assert_eq!(browser.count("img, body script, [onerror], [style]"), 0, "{}", browser.url());
    let fits = "document.documentElement.scrollWidth <= document.documentElement.clientWidth";
    assert_eq!(browser.eval(fits), true, "{} is too wide", browser.url());
    let is_own = "[...document.querySelectorAll('[href], [src], [action]')]
        .every((it) => /^(\\/console|#)/.test(it.getAttribute('href') ?? it.getAttribute('src') ?? it.getAttribute('action')))";
    assert_eq!(browser.eval(is_own), true, "{}", browser.url());
}

#[test]
#[ignore = "needs Chromium: scripts/test installs it and runs it"]
fn markup_in_every_field_stays_text_on_every_page_in_a_narrow_window() {
    let refusing = "[languages.refusing]\nextensions = ['no']\nsource = 'a'\nrequires = []\nrun.command = ['/bin/sh']\n\
                    compile.command = ['/bin/sh', '-c', 'cat {source}; false']";
    let (judge, browser) = (start(refusing), Browser::start());
    let (daemon, token) = (&judge.bank.daemon, judge.add_token(NAME, "admin"));
    let call = |line: &str, body: Value| {
        let response = judge.http(&bearer(&token), line, body);
        assert!(response.status < 300, "{response:?}");
        response.json()
    };
    let checker = format!("echo '{MARKUP}' >&2; cmp -s \"$2\" \"$3\"");
    daemon.upload(&checker);
    let checker = json!({format!("{NAME}.sh"): format!("sha256:{}", crate::binding::sha256(checker.as_bytes()))});
    let (echo, problem) =
        (format!("cat # {MARKUP}"), percent_encoding::utf8_percent_encode(NAME, percent_encoding::NON_ALPHANUMERIC));
    let add = |query: &str, answer: &str, checkers: Value| {
        let case =
            json!({"name": MARKUP, "input": {"text": MARKUP}, "answer": {"text": answer}, "settings": {"group": NAME}});
        let solutions =
            json!({format!("accepted/{NAME}.sh"): {"text": echo}, format!("{NAME}/a.{NAME}"): {"text": MARKUP}});
        let judging = json!({"checkers": checkers, "groups": [{"name": NAME}]});
        call(
            &format!("PUT /v1/problems/{problem}{query}"),
            json!({"cases": [case], "solutions": solutions, "judging": judging, "limits": {"cpu": "100s"}}),
        );
    };
    let submit = |route: &str, name: &str, text: &str, detach: bool| {
        let source = json!({"name": format!("{NAME}.{name}"), "content": {"text": text}});
        let labels = json!({"<img src>": MARKUP});
        let request = json!({"problem": NAME, "source": source, "labels": labels, "share": MARKUP, "detach": detach});
        id(&call(&format!("POST /v1/{route}"), request), "run")
    };
    add("", MARKUP, json!([]));
    let printing = format!("echo '{MARKUP}1'; echo '{MARKUP}' >&2");
    let runs = [
        submit("runs", "sh", &echo, false),
        submit("runs", "sh", &printing, false),
        submit("runs", "no", MARKUP, false),
        submit("executions", "sh", &printing, false),
    ];

    let narrow = json!({"width": 360, "height": 640, "deviceScaleFactor": 1, "mobile": false});
    browser.call("Emulation.setDeviceMetricsOverride", narrow);
    judge.visit(&browser, "sign-in");
    browser.fill("token", &token);
    browser.click("Sign in");
    browser.click("Review");
    browser.fill("note", MARKUP);
    browser.click("Confirm");
    browser.click("Judge 1 solution");
    browser.await_end("Accept this run");
    browser.fill("result", MARKUP);
    browser.click("Accept this run");
    browser.assert_shows(&["is accepted with AC, as the result </title>"]);
    assert_safe(&browser);

    add("?draft=true", &format!("{MARKUP}1"), json!([{"files": checker, "convention": "testlib"}]));
    judge.visit(&browser, &format!("problems/{problem}/review?version=2"));
    browser.click("Try the submissions");
    browser.await_end("tried 4 runs");
    assert_safe(&browser);
    browser.click("Publish");
    browser.click("Rejudge");
    browser.await_end("rejudged 4 runs");
    assert_safe(&browser);
    let (checked, held) = (submit("runs", "sh", &echo, false), submit("runs", "sh", "sleep 110", true));
    host::await_command(daemon.pid(), "sleep 110 ");

    let mut pages: Vec<_> = runs.iter().chain([&checked, &held]).map(|run| format!("runs/{run}")).collect();
    pages.extend(["inbox", "runs", "problems", "host"].map(String::from));
    pages.extend(["", "/diff", &format!("/review?solution={problem}")].map(|page| format!("problems/{problem}{page}")));
    pages.extend([format!("runs?language={problem}&label=a%3D{problem}"), format!("jobs/{problem}")]);
    pages.push(format!("files/sha256:{}", crate::binding::sha256(MARKUP.as_bytes())));
    judge.visit(&browser, &format!("runs/{}", runs[2]));
    assert_eq!(browser.count("details[open] pre"), 1);
    for page in pages {
        judge.visit(&browser, &page);
        assert_safe(&browser);
    }
    call(&format!("POST /v1/runs/{held}/cancel"), json!({}));
    assert_eq!(browser.complaints(), [] as [Value; 0]);

    // The policy is a second line of defence, in case some markup ever gets through.
    browser
        .eval("document.body.append(Object.assign(document.createElement('script'), {text: 'window.hasRun = true'}))");
    assert_eq!((browser.eval("window.hasRun"), browser.complaints().len()), (Value::Null, 1));

    let colours = ["light", "dark"].map(|scheme| {
        browser.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
        ["color", "backgroundColor"]
            .map(|key| browser.eval(&format!("getComputedStyle(document.body).{key}")).to_string())
    });
    assert_eq!(BTreeSet::from_iter(colours.as_flattened()).len(), 4, "{colours:?}");
}

#[test]
#[ignore = "needs Chromium: scripts/test installs it and runs it"]
fn a_run_of_ten_thousand_cases_and_a_case_of_256_mib_are_shown_in_parts() {
    let (judge, browser) = (start(""), Browser::start());
    let bank = &judge.bank;
    let assert_small = || assert!(browser.eval("document.documentElement.outerHTML.length").as_u64() < Some(500_000));
    let case = |number| json!({"name": format!("c{number}"), "input": {"text": ""}, "answer": {"text": "1"}});
    let problem = json!({"cases": Vec::from_iter((1..=10_000).map(case))});
    assert_eq!(bank.daemon.http("PUT /v1/problems/many", problem).status, 200);
    // Judging every case would take long. So one is judged, and the stored report gets copies of it for the others.
    let mut report = bank.daemon.judge("many", &bank.daemon.folder.write("a.sh", ""), "--fail-fast");
    let (run, judged) = (id(&report, "run"), report["cases"][0].take());
    let copy = |number| {
        let mut case = judged.clone();
        (case["name"], case["verdict"]) =
            (json!(format!("c{number}")), json!(if number == 9_950 { "WA" } else { "AC" }));
        case
    };
    (report["cases"], report["passed"]) = ((1..=10_000).map(copy).collect(), json!(9_999));
    let database = rusqlite::Connection::open(bank.daemon.state().join("judged.db")).unwrap();
    database.execute("UPDATE runs SET report = ? WHERE id = ?", [&report.to_string(), &run]).unwrap();

    File::create(bank.problem.join("3.in")).unwrap().set_len(256 << 20).unwrap();
    bank.draft(&[("3.ans", "0\n")]);
    judge.sign_in(&browser, "rita", "review");
    browser.click("Review");
    browser.assert_shows(&["input 256 MiB (only the start is shown)"]);
    assert_small();
    browser.click("Open");
    browser.click("Last");
    browser.assert_shows(&["to 268435456 of 268435456", "Download"]);
    assert_small();

    judge.visit(&browser, &format!("runs/{run}"));
    browser.assert_shows(&["9999 of 10000 passed", "Case c9950 WA", "Cases 9901 to 10000 of 10000"]);
    assert_small();
    browser.click("First");
    browser.assert_shows(&["Cases 1 to 100 of 10000"]);
    judge.visit(&browser, "problems/many/review");
    browser.assert_shows(&["Cases 1 to 30 of 10000"]);
    assert_small();
}

#[test]
fn a_draft_shows_long_settings_invisible_characters_line_endings_and_which_file_is_damaged() {
    let judge = start("");
    let (daemon, token, argument) = (&judge.bank.daemon, judge.add_token("rita", "review"), "long".repeat(20));
    let add = |query: &str, answer: &str| {
        let case = json!({"name": "1", "input": {"text": "sound"}, "answer": {"text": answer}, "settings": {"arguments": [argument]}});
        let solutions = json!({"accepted/a.sh": {"text": "echo ok # \u{3164}\u{e0041}"}});
        assert_eq!(
            daemon.http(&format!("PUT /v1/problems/p{query}"), json!({"cases": [case], "solutions": solutions})).status,
            200
        );
    };
    add("", "ok\n");
    add("?draft=true", "ok\r\n");
    crate::upkeep::overwrite(&daemon.blob("sound"), "other");
    let page = judge.http(&bearer(&token), "GET /console/problems/p/review?version=2", "").body;
    for wanted in [&argument, "\\u{3164}", "\\u{e0041}", "+ok\\r", "is missing or damaged"] {
        assert!(page.contains(wanted), "{wanted}: {page}");
    }
}
