//! Interactive and multi-pass problems.

use serde_json::json;

use crate::checkers::{checked, judge};
use crate::support::guest::{also_in_guest, apply};
use crate::support::{Daemon, Folder, Said, Setup, assert_has, eventually};

/// It asks once, wants "ok", and then waits for the end of the output.
const ASKS: &str = "echo question; read reply || exit 43; [ $reply = ok ] || exit 43; read more && exit 43; exit 42";

fn interactive(interactor: &str, cases: usize, more: &str) -> Folder {
    let problem = Folder::wanting_ok(cases);
    problem.write("interact.sh", interactor);
    problem
        .write("problem.toml", format!("[judging.interactor]\nfiles = 'interact.sh'\nconvention = 'kattis'\n{more}"));
    problem
}

#[apply(also_in_guest!)]
#[test]
fn the_verdict_follows_who_failed_first_on_every_kind_of_daemon() {
    let problem = interactive(ASKS, 1, "");
    for daemon in Setup::each_kind().map(Setup::start) {
        for (source, flags, verdict) in [
            ("read q; echo ok >/dev/stdout", "", "AC"),
            ("echo no; sleep 90", "", "WA"),
            ("echo no; exit 1", "", "WA"),
            ("exit 0", "", "WA"),
            ("read q </dev/stdin; exit 1", "", "RE"),
            ("echo ok; exit 1", "", "RE"),
            ("read q; read never", "--wall 2s", "TLE"),
        ] {
            assert_has(&judge(&daemon, &problem, source, flags), json!({"verdict": verdict}));
        }
    }
}

#[test]
#[ignore = "slow: scripts/test runs it"]
fn a_pair_that_races_to_exit_gives_the_same_verdict_1000_times_running() {
    let daemon = Daemon::start();
    for (interactor, source, verdict) in [
        (ASKS, "echo no; exit 1", "WA"),
        (ASKS, "exit 1", "RE"),
        ("exit 43", "exit 1", "WA"),
        ("exit 42", "echo one; echo two; read end || true", "AC"),
        ("echo one; echo two; exit 42", "exit 0", "AC"),
    ] {
        let report = judge(&daemon, &interactive(interactor, 1000, ""), source, "");
        let cases = report["cases"].as_array().unwrap();
        assert_eq!(cases.iter().filter(|case| case["verdict"] == verdict).count(), 1000, "{interactor} with {source}");
    }
}

#[test]
fn an_interactor_can_end_the_candidates_input_and_then_read_its_reply() {
    let problem = interactive("echo in; exec >&-; read reply; [ $reply = ok ] && exit 42; exit 43", 1, "");
    assert_eq!(judge(&Daemon::start(), &problem, "all=$(cat); echo ok", "--wall 20s")["verdict"], "AC");
}

#[test]
fn the_interactors_time_is_not_billed_to_the_candidate() {
    let daemon = Daemon::start();
    let busy = "perl -e '1 while (times)[0] < 1'";
    for slow in [busy, "sleep 2", "perl -e 'select undef, undef, undef, 2'"] {
        let problem = interactive(&format!("{slow}; {ASKS}"), 1, "");
        let report = judge(&daemon, &problem, "read q; echo ok", "--cpu 500ms --wall 700ms");
        assert_has(&report, json!({"verdict": "AC"}));
        assert!(report["cases"][0]["evidence"]["interactor_ms"].as_f64().unwrap() > 0.0);
    }
}

#[test]
fn an_interactor_that_fails_is_je_even_if_the_candidate_then_does() {
    let daemon = Daemon::start();
    for (interactor, more) in [("exit 1", ""), ("kill -ABRT $$", ""), ("while :; do :; done", "limits.cpu = '300ms'")] {
        let report = judge(&daemon, &interactive(interactor, 1, more), "read q || exit 1", "");
        assert_eq!(report["verdict"], "JE");
        assert!(report["error"].as_str().unwrap().starts_with("the interactor"), "{report:#}");
    }
}

#[test]
fn a_candidate_that_keeps_the_interactor_busy_until_its_time_is_up_is_tle_and_a_hanging_interactor_is_je() {
    let (daemon, asks_forever) = (Daemon::start(), "while echo q; do read reply; done");
    let sleeps = "exec perl -e '$| = 1; while (<STDIN>) { select undef, undef, undef, 0.05; print 1, $/ }'";
    let short = "limits = { cpu = '1s', wall = '1s' }";
    let computes = "exec perl -e '$| = 1; while (<STDIN>) { for (1..200000) {} print 1, $/ }'";
    for (interactor, limits, source, verdict) in [
        (sleeps, short, asks_forever, "TLE"),
        (sleeps, short, "exec yes", "TLE"),
        (computes, "limits.cpu = '2s'", asks_forever, "TLE"),
        ("read q; echo 1; exec sleep 90", short, asks_forever, "JE"),
        ("read q; echo 1; while :; do :; done", "limits.cpu = '2s'", asks_forever, "JE"),
        ("read q; while :; do echo; sleep 0.05; done", short, "echo q; while read blank; do :; done", "JE"),
        (
            "read q; exec sleep 90",
            short,
            "exec perl -e '$| = 1; print 1, $/; warn while !select undef, undef, undef, 0.1'",
            "JE",
        ),
    ] {
        let report = judge(&daemon, &interactive(interactor, 1, limits), source, "--cpu 500ms --wall 1s");
        assert_has(&report, json!({"verdict": verdict}));
        let message = json!("the candidate kept the dialogue going until the interactor ran out of time");
        assert_eq!(report["cases"][0]["message"] == message, verdict == "TLE", "{report:#}");
    }
}

#[test]
fn the_candidate_sees_neither_the_input_nor_the_answer_and_a_flood_blocks_nobody() {
    let daemon = Daemon::start();
    let source = "ls -A | grep -q . && exit 1; head -c 5000000 /dev/zero";
    assert_eq!(judge(&daemon, &interactive("exit 42", 1, ""), source, "")["verdict"], "AC");
    assert_eq!(judge(&daemon, &interactive("head -c 5000000 /dev/zero; exit 42", 1, ""), "", "")["verdict"], "AC");
}

#[test]
fn a_cancelled_dialogue_leaves_nothing_behind() {
    let (daemon, problem) = (Daemon::start(), interactive("sleep 90", 1, ""));
    let client = daemon.begin(problem.path(), &problem.write("a.sh", "sleep 90"), "");
    eventually("both sides to start", || {
        let processes = crate::support::host::descendants(daemon.pid());
        (processes.iter().filter(|process| process.command.starts_with("sleep")).count() == 2).then_some(())
    });
    let run = daemon.ctl(&["--json", "queue"]).json()["runs"][0]["run"].as_str().unwrap().to_owned();
    assert_eq!(daemon.ctl(&["cancel", &run]).status, 0);
    assert_has(&Said::after(client).json(), json!({"verdict": "JE", "cases": [{"cause": "cancelled"}]}));
}

#[test]
fn passes_share_the_feedback_folder_and_nothing_else() {
    let daemon = Daemon::start();
    let checker = r#"[ -e $3/nextpass.in ] && exit 1; cat >>$3/all
        if [ "$(wc -l <$3/all)" -lt 3 ]; then echo next >$3/nextpass.in; else xargs <$3/all >$3/teammessage.txt; fi; exit 42"#;
    let source = "ls; touch left; cat";
    let report = judge(&daemon, &checked("kattis", checker, "[judging]\npasses = 3"), source, "");
    assert_has(&report, json!({"verdict": "AC", "cases": [{"passes": 3, "message": "in next next"}]}));

    let report = judge(&daemon, &checked("kattis", checker, "[judging]\npasses = 2"), source, "");
    assert_has(&report, json!({"verdict": "JE", "cases": [{"error": "the checker asked for more passes than 2"}]}));
    let report = judge(&daemon, &checked("kattis", checker, "[judging]\npasses = 3"), "grep in", "");
    assert_has(&report, json!({"verdict": "RE", "cases": [{"passes": 2}]}));
    let report = judge(&daemon, &checked("kattis", "touch $3/nextpass.in; exit 43", "[judging]\npasses = 3"), "", "");
    assert_eq!(report["verdict"], "JE");
}
