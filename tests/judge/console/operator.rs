//! An operator's work: finding out why a run failed, rejudging, and watching the host.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::start;
use crate::support::bank::{ABSOLUTE, NEGATIVE_CASE, RIGHT, WRONG, id};
use crate::support::browser::Browser;
use crate::support::network::Networked;
use crate::support::{Setup, host};

#[test]
#[ignore = "needs Chromium: scripts/test installs it and runs it"]
fn an_operator_finds_out_why_a_run_failed_and_rejudges_the_stale_runs() {
    let (judge, browser) = (start(""), Browser::start());
    let bank = &judge.bank;
    judge.sign_in(&browser, "olga", "author");
    browser.click("Runs");
    browser.assert_shows(&["No run has finished yet", "judgectl run"]);
    for (student, text) in [("ana", RIGHT), ("ben", ABSOLUTE), ("cai", WRONG), ("cai", "echo oh no >&2; exit 3")] {
        bank.submit(student, text);
    }

    browser.fill("label", "student=cai");
    browser.click("Filter");
    assert!(browser.url().ends_with("/console/runs?label=student%3Dcai"), "{}", browser.url());
    assert_eq!(browser.count("tbody tr"), 2);
    browser.open(&(browser.url() + "&limit=1"));
    browser.click("…");
    browser.assert_shows(&["RE sum.sh", "exited with status 3", "the supervisor did not kill it", "oh no"]);
    judge.visit(&browser, "runs?label=student%3Dcai&limit=1");
    browser.click("Next page");
    browser.assert_lacks(&["Next page"]);
    browser.click("…");
    browser.assert_shows(&["WA sum.sh", "1 of 2 passed", "standing valid", "in line 1 expected 5 found -1"]);
    browser.assert_shows(&["input 4 B 2 3", " / 30 s", WRONG.trim(), "admitted", " in the queue", " of judging"]);
    assert_eq!(browser.count("svg.gauge"), 6);
    let failed = browser.url();
    browser.click("Show only the 1 failed case");
    assert_eq!(browser.count("svg.gauge"), 3);
    judge.visit(&browser, "runs?problem=smu");
    browser.assert_shows(&["there is no stored problem named \"smu\"", "Filter"]);

    bank.edit(&NEGATIVE_CASE);
    browser.open(&failed);
    browser.assert_shows(&["stale: oracle changed", "case 3: added"]);
    browser.click("Problems");
    browser.assert_shows(&["sum published 2 3 0 4"]);
    browser.click("sum");
    browser.click("since version 1");
    browser.assert_shows(&["from version 1 to version 2", "case 3: input added -4 1"]);
    browser.click("sum");
    browser.click("Rejudge 4 stale submissions");
    browser.await_end("Rejudge: sum done");
    browser.assert_shows(&["rejudged 4 runs: 1 flipped", "student=ben"]);
    browser.assert_lacks(&["student=ana"]);
    browser.click("3 same");
    browser.assert_shows(&["student=ana"]);
    browser.click("sum");
    browser.assert_shows(&["4 valid 0 stale", "There is nothing to rejudge"]);
    assert_eq!(browser.complaints(), [] as [Value; 0]);
}

#[test]
#[ignore = "needs Chromium: scripts/test installs it and runs it"]
fn pages_follow_a_run_a_job_and_the_queue_and_the_host_shows_what_the_doctor_warns_of() {
    let missing =
        "languages.gone = { extensions = ['gone'], source = 'a', requires = ['no-such-tool'], run.command = ['a'] }";
    let config = format!("builtin_languages = []\n{missing}");
    let judge = Networked::with(Setup { slots: Some(1), config, ..Setup::default() }, None);
    let (bank, browser) = (&judge.bank, Browser::start());
    let held = "read a b; [ $a = 2 ] || sleep 110; echo $((a + b))";
    let release = || host::signal(host::await_command(bank.daemon.pid(), "sleep 110 ").pid, Signal::SIGTERM);
    judge.sign_in(&browser, "olga", "admin");
    let run = bank.run(held, "--detach --wall 200s");
    host::await_command(bank.daemon.pid(), "sleep 110 ");
    browser.click("Host");
    browser.assert_shows(&["Healthy", "1 of 1 slots busy", "uid:", "No run has the verdict JE", "not available"]);
    let request =
        json!({"problem": "sum", "source": {"name": "b.sh", "content": {"text": "sleep 111"}}, "detach": true});
    let other = id(&judge.remote("web", "backend").json("POST /v1/runs", request), "run");
    browser.await_text("token:web");
    judge.visit(&browser, &format!("runs/{other}"));
    browser.click("Cancel this run");
    browser.assert_shows(&["JE b.sh", "cancelled"]);

    judge.visit(&browser, &format!("runs/{run}"));
    browser.await_text("1 of 2 cases judged");
    browser.assert_shows(&["running sum.sh", "The latest cases", "1 AC"]);
    browser.eval("window.isSamePage = true");
    release();
    browser.await_end("AC sum.sh 2 of 2 passed");
    assert_eq!(browser.eval("[window.isSamePage, document.title.slice(0, 3)]"), json!([true, "AC:"]));

    bank.edit(&[("2.in", "7 1\n")]);
    judge.visit(&browser, "problems/sum");
    browser.click("Rejudge 1 stale");
    browser.assert_shows(&["running", "rejudged 0 of 1 runs", "Cancel this job"]);
    release();
    browser.await_end("rejudged 1 run: 1 flipped");

    browser.click("Host");
    browser.assert_shows(&["JE cancelled", "The doctor has not run"]);
    browser.click("Run the doctor");
    browser.assert_shows(&["gone warning", "no-such-tool", "What to do", "checks passed"]);
}
