//! Checkers in each convention, and what happens when they fail.

use serde_json::{Value, json};

use crate::support::bank::{Bank, RIGHT};
use crate::support::guest::{also_in_guest, apply};
use crate::support::{Daemon, Folder, Setup, assert_has, entries};

/// One case that wants "ok", with a checker in shell.
pub fn checked(convention: &str, checker: &str, more: &str) -> Folder {
    let problem = Folder::wanting_ok(1);
    problem.write("check.sh", checker);
    problem.write(
        "problem.toml",
        format!("[[judging.checkers]]\nfiles = 'check.sh'\nconvention = '{convention}'\n{more}"),
    );
    problem
}

pub fn judge(daemon: &Daemon, problem: &Folder, source: &str, flags: &str) -> Value {
    daemon.judge(problem.path(), &Folder::new().write("a.sh", source), flags)
}

#[apply(also_in_guest!)]
#[test]
fn each_convention_gets_its_files_in_its_order_on_every_kind_of_daemon() {
    for daemon in Setup::each_kind().map(Setup::start) {
        for (convention, test, accept, reject) in [
            ("kattis", r#"cd /; [ "$(cat "$1" "$2" -)${3##*feedback}" = "$(printf 'in\nok\nmine/')" ]"#, 42, 43),
            ("testlib", r#"[ "$(cat "$@" | xargs)" = "in mine ok" ]"#, 0, 1),
            ("hustoj", r#"[ "$(cat "$@" | xargs)" = "in ok mine" ]"#, 0, 9),
            ("qingdao", r#"[ "$(cat "$@" | xargs)" = "in mine" ]"#, 0, 1),
        ] {
            let problem = checked(convention, &format!("{test} && exit {accept}; exit {reject}"), "");
            for (source, verdict) in [("echo mine", "AC"), ("echo ok", "WA")] {
                assert_has(&judge(&daemon, &problem, source, ""), json!({"verdict": verdict, "comparison": null}));
            }
        }
    }
}

#[test]
fn a_checker_that_crashes_hangs_or_gives_an_undeclared_status_is_je() {
    let daemon = Daemon::start();
    for (convention, checker, error) in [
        ("kattis", "exit 0", "exited with status 0, where its convention has 42 or 43"),
        ("testlib", "echo FAIL no such answer >&2; exit 3", "reported FAIL"),
        ("hustoj", "kill -SEGV $$", "SIGSEGV"),
        ("hustoj", "sleep 20", "wall"),
        ("qingdao", "exit 2", "exited with status 2"),
    ] {
        let problem = checked(convention, checker, if checker == "sleep 20" { "limits.wall = '300ms'" } else { "" });
        problem.write("2.in", "");
        problem.write("2.ans", "");
        let report = judge(&daemon, &problem, "echo ok", "");
        assert_has(&report, json!({"verdict": "JE", "total": 2, "cases": [{"verdict": "JE", "cause": "exited"}]}));
        assert!(report["error"].as_str().unwrap().contains(error), "{report:#}");
        assert_eq!(judge(&daemon, &problem, "exit 1", "")["verdict"], "RE");
    }
    let log = daemon.log();
    assert!(!log.contains("no such answer"));
    assert!(log.contains("the checker stopped") && !log.contains("the program stopped"), "{log}");
}

#[test]
fn a_python_checker_that_raises_has_not_rejected_anything() {
    let problem = checked("testlib", "", "language = 'python'");
    problem.write("check.sh", "raise ValueError");
    assert_eq!(judge(&Daemon::start(), &problem, "echo ok", "")["verdict"], "JE");
}

#[test]
fn a_checker_is_compiled_once_even_across_a_restart_and_one_that_does_not_compile_is_je() {
    let (mut daemon, problem) = (Daemon::start(), Folder::wanting_ok(2));
    problem.write("problem.toml", "judging.checkers = [{files = 'check', convention = 'testlib'}]");
    // Each build leaves another number in what it makes.
    problem.write("check/build", "#!/bin/sh\r\necho \"echo ok $(od -An -N8 -tx8 /dev/urandom) >&2\" >run\r\n");
    let message = |daemon: &Daemon| crate::support::bank::id(&judge(daemon, &problem, "", "")["cases"][1], "message");
    let first = message(&daemon);
    daemon.restart();
    // The other is the candidate's.
    assert_eq!((message(&daemon), entries(daemon.state().join("judged.builds")).len()), (first, 2));

    problem.write("check/build", "echo a secret typo; exit 1");
    let report = judge(&daemon, &problem, "", "");
    assert_has(
        &report,
        json!({"verdict": "JE", "error": "the checker does not compile: its compiler exited with status 1\na secret typo"}),
    );
    assert!(!daemon.log().contains("typo"));
}

#[test]
fn a_checker_cannot_change_the_case_or_see_the_host() {
    let daemon = Daemon::start();
    let checker =
        format!("for file in \"$@\"; do echo x >>$file && exit 1; done; [ ! -e {} ]", daemon.state().display());
    assert_eq!(judge(&daemon, &checked("hustoj", &checker, ""), "echo ok", "")["verdict"], "AC");
}

#[test]
fn testlib_h_comes_from_the_package_or_a_given_path() {
    let (daemon, problem) = (Daemon::start(), Folder::wanting_ok(1));
    problem.write("checker.cpp", "#include \"testlib.h\"\nint main() { return STATUS; }");
    let (source, header) = (daemon.folder.write("a.sh", ""), daemon.folder.write("testlib.h", "#define STATUS 1"));
    daemon
        .ctl(&["run", problem.path(), &source])
        .assert_failed(2, "checker.cpp includes testlib.h, which the package lacks");
    let given = daemon.judge(problem.path(), &source, &format!("--testlib {header}"));
    problem.write("testlib.h", "#define STATUS 0");
    let own = daemon.judge(problem.path(), &source, &format!("--testlib {header}"));
    assert_eq!([&given["verdict"], &own["verdict"]], ["WA", "AC"]);
    assert_ne!(given["binding"]["oracle"], own["binding"]["oracle"]);
}

#[test]
fn a_changed_checker_makes_a_result_stale_and_its_sources_outlast_a_collection() {
    let bank = Bank::open();
    let settings =
        "limits.cpu = '30s'\njudging.checkers = [{files = 'check.sh', convention = 'hustoj', arguments = ['a']}]";
    bank.edit(&[("check.sh", "cmp $2 $3"), ("problem.toml", settings)]);
    let (_, run) = bank.settle("r", RIGHT, "");
    for (file, other, own, detail) in [
        ("check.sh", "exit 1", "cmp $2 $3", "check.sh"),
        ("problem.toml", &settings.replace("'a'", "'b'"), settings, "arguments"),
    ] {
        bank.edit(&[(file, other)]);
        let standing = bank.standing("r");
        assert_has(&standing, json!({"state": "stale", "reasons": ["oracle_changed"]}));
        assert!(standing["details"][0].as_str().unwrap().contains(detail), "{standing:#}");
        bank.edit(&[(file, own)]);
        assert_eq!(bank.standing("r")["state"], "valid");
    }
    let of_a_path = checked("hustoj", "true # only a run refers to this", "");
    let other = judge(&bank.daemon, &of_a_path, "", "");
    assert_eq!(bank.ctl("gc --older-than 1h").status, 0);
    for run in [run.as_str(), other["run"].as_str().unwrap()] {
        assert_has(&bank.json(&format!("replay {run}")), json!({"same": true, "changes": []}));
    }
    assert_eq!(bank.ctl("check").status, 0);
}

#[test]
fn a_presentation_error_is_wa_with_a_detail() {
    let report = Daemon::start().judge_text("a.sh", "echo ' ok'", "");
    assert_has(
        &report,
        json!({"verdict": "WA", "cases": [{"message": "a presentation error: only the spacing differs"}]}),
    );
}
