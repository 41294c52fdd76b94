//! What `judgectl` does and shows.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::json;

use crate::support::guest::{also_in_guest, apply};
use crate::support::{
    Daemon, Folder, JUDGECTL, SUM, Said, Setup, assert_has, entries, eventually, host, judgectl, solution,
};

#[track_caller]
fn assert_shows(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "wanted {phrase:?} in:\n{text}");
    }
}

#[test]
fn a_person_is_told_why_each_case_failed() {
    let daemon = Daemon::start();
    for (path, phrases) in [
        (
            "wrong_answer/subtract.py",
            &["1  WA ", " / 1 s", " / 128 MiB", "line 1: expected \"5\", found \"-1\"", "3  AC ", "1 of 3 passed"][..],
        ),
        ("compile_error/syntax_error.py", &["SyntaxError", "CE "]),
        ("run_time_error/exception.py", &["exited with status 1", "stderr | ValueError: no sum today"]),
        (
            "memory_limit_exceeded/fill.py",
            &["killed at the 128 MiB memory limit", "oracle       sha256:", "isolation namespaces"],
        ),
    ] {
        let said = daemon.ctl(&["run", SUM, &solution(path)]);
        assert_shows(&said.stdout, phrases);
        assert!(said.stderr.is_empty() && !said.stdout.contains('\x1b'), "{said:?}");
    }
}

#[test]
fn a_case_is_shown_as_soon_as_it_finishes() {
    let daemon = Daemon::start();
    let problem = Folder::with(&[("1.in", "0"), ("1.ans", ""), ("2.in", "40"), ("2.ans", "")]);
    let source = problem.write("a.py", "import time; time.sleep(int(input()))");
    let mut run = daemon.command(&["run", problem.path(), &source, "--wall", "60s"]).spawn().unwrap();
    let mut line = String::new();
    std::io::BufRead::read_line(&mut std::io::BufReader::new(run.stdout.as_mut().unwrap()), &mut line).unwrap();
    assert!(line.starts_with("1  AC") && !daemon.log().contains("verdict="), "{line}");
    run.kill().and_then(|()| run.wait()).unwrap();
    eventually("the run to be cancelled", || daemon.log().contains("verdict=JE").then_some(()));
}

/// Runs `judgectl` with a terminal for its stdout and stderr.
fn on_a_terminal(daemon: &Daemon, arguments: &str) -> String {
    let line = format!("{JUDGECTL} --socket {} {arguments}", daemon.socket());
    Said::by(
        Command::new("script")
            .args(["-qec", &line, "/dev/null"])
            .env("TERM", "xterm")
            .env_remove("NO_COLOR")
            .stdin(Stdio::piped()),
    )
    .stdout
}

#[test]
fn a_terminal_gets_colour_and_a_progress_bar_but_none_of_a_programs_escape_codes() {
    let (daemon, problem) = (Daemon::start(), Folder::with(&[("\x1b[2J.in", ""), ("\x1b[2J.ans", "ok")]));
    let [garbled, failing] =
        ["writes_bytes_that_are_no_text", "fails_with_escape_codes"].map(|name| problem.program(name));
    let screens = [
        format!("run {} {garbled}", problem.path()),
        format!("run {} {failing}", problem.path()),
        format!("exec {garbled}"),
        format!("--json exec {failing}"),
    ];
    let screens = screens.map(|arguments| on_a_terminal(&daemon, &arguments));
    assert_shows(&screens[0], &["\x1b[31m", "0/1 cases", "found \"\u{fffd}(\\u{1b}[2Jok\""]);
    assert_shows(&screens[1], &["\\u{1b}]0;title\\u{7}\\u{9b} last words"]);
    assert!(
        screens
            .iter()
            .all(|screen| screen.contains("\\u")
                && !["\x1b[2J", "\x1b]", "\u{9b}"].iter().any(|code| screen.contains(code))),
        "{screens:?}"
    );
}

#[test]
fn fail_fast_stops_at_the_first_failure_however_many_slots_there_are() {
    let problem = Folder::wanting_ok(9);
    problem.write("3.ans", "other");
    let report = Setup { slots: Some(4), ..Setup::default() }.start().judge(
        problem.path(),
        &problem.program("passes"),
        "--fail-fast",
    );
    assert_has(
        &report,
        json!({"verdict": "WA", "passed": 2, "total": 9, "cases": [{"name": "1"}, {"name": "2"}, {"name": "3"}]}),
    );
}

#[test]
fn exec_passes_the_output_on_and_tells_the_cause_on_stderr() {
    let (daemon, folder) = (Daemon::start(), Folder::new());
    let (copy, bytes) = (folder.program("copies_its_input"), b"\xff\0\r\n".repeat(600_000));
    let mut exec = daemon.command(&["exec", &copy, "--stdin", "-"]).stdin(Stdio::piped()).spawn().unwrap();
    exec.stdin.take().unwrap().write_all(&bytes).unwrap();
    let output = exec.wait_with_output().unwrap();
    assert!(output.status.success() && output.stdout == bytes);
    assert_shows(&String::from_utf8_lossy(&output.stderr), &["exited with status 0"]);

    let report = daemon.ctl(&["--json", "exec", &copy, "--stdin", &folder.write("in", "text")]).json();
    assert_has(&report, json!({"binding": {"oracle": null}, "cases": [{"cause": "exited", "stdout": "text"}]}));
    daemon
        .ctl(&["exec", &folder.program("spins"), "--cpu", "50ms", "--wall", "60s"])
        .assert_failed(1, "killed at the 50 ms CPU limit");
    daemon.ctl(&["exec", &solution("compile_error/syntax_error.py")]).assert_failed(1, "SyntaxError");
}

#[test]
fn show_gives_the_stored_evidence_in_words() {
    let daemon = Daemon::start();
    let report = daemon.judge_program("sleeps", "--wall 500ms");
    let said = daemon.ctl(&["show", report["run"].as_str().unwrap()]);
    let environment = report["binding"]["environment"].as_str().unwrap();
    assert_shows(
        &said.stdout,
        &["killed at the 500 ms wall deadline", "the supervisor killed it for wall_limit; signal 9", environment],
    );
    assert_eq!(said.status, 1);
}

#[apply(also_in_guest!)]
#[test]
fn doctor_trips_every_limit() {
    // No toolchain is tried here, so that only the probes take time.
    let config = "builtin_languages = []".to_owned();
    for setup in Setup::each_kind() {
        let isolation = if setup.no_isolation { "warning" } else { "ok" };
        let shares_uid = !setup.no_isolation && (setup.ordinary_user || !nix::unistd::geteuid().is_root());
        let said = Setup { config: config.clone(), slots: Some(1), ..setup }.start().ctl(&["--json", "doctor"]);
        let enforcement = if crate::support::under_cgroup() { "ok" } else { "warning" };
        let limits = ["cpu", "wall", "memory", "output", "file size", "open files", "pids"].map(|name| (name, "ok"));
        let checks =
            [("enforcement", enforcement), ("isolation", isolation)].into_iter().chain(limits).chain([("slots", "ok")]);
        let mut checks: Vec<_> = checks.map(|(name, status)| json!({"name": name, "status": status})).collect();
        // What these say depends on the host.
        checks.extend(["smt", "frequency", "swap"].map(|name| json!({"name": name})));
        checks.extend(shares_uid.then(|| json!({"name": "uids", "status": "warning"})));
        assert_has(&said.json(), json!({"checks": checks}));
        assert_eq!(said.status, 0);
    }
}

#[test]
fn doctor_fails_a_language_that_is_found_but_does_not_work() {
    let said = Daemon::with_config("languages.c.selftest = 'int main(void) {}'\nlanguages.go.requires = ['absent']")
        .ctl(&["doctor"]);
    assert_shows(&said.stdout, &["failed   c ", "warning  go ", "absent is not installed", "ok       python "]);
    assert_eq!(said.status, 1);
}

#[test]
fn with_no_daemon_it_names_both_ways_forward_and_does_not_fall_back() {
    let folder = Folder::new();
    let said =
        Said::by(judgectl(["doctor"]).env("JUDGED_SOCKET", folder.join("none")).env("XDG_STATE_HOME", folder.path()));
    for way in [&folder.join("none"), "Start judged", "--local"] {
        said.assert_failed(3, way);
    }
    assert!(entries(folder.path()).is_empty());
}

#[test]
fn local_keeps_its_runs_and_two_at_once_share_the_state() {
    // Longer than a socket's path may be.
    let folder = Folder::new();
    let home = folder.join(&"long folder ".repeat(12));
    let local = |arguments: &[&str]| {
        judgectl(["--local", "--json"]).args(arguments).env("XDG_STATE_HOME", &home).spawn().unwrap()
    };
    for said in [(); 2].map(|()| local(&["run", SUM, &solution("accepted/sum.py")])).map(Said::after) {
        let report = said.json();
        assert_eq!(
            said.stderr.matches("enforcement is watchdog, not cgroup").count(),
            usize::from(report["enforcement"] == "watchdog")
        );
        assert_eq!((said.status, Said::after(local(&["show", report["run"].as_str().unwrap()])).json()), (0, report));
    }
    let mut kept: Vec<_> =
        entries(format!("{home}/judged")).iter().map(|path| path.file_name().unwrap().to_owned()).collect();
    kept.sort();
    assert_eq!(kept, ["blobs", "judged.builds", "judged.db", "judged.lock", "judged.tmp"]);
}

#[test]
fn a_private_daemon_ends_with_its_judgectl() {
    let folder = Folder::new();
    let source = folder.write("a.py", "import time; time.sleep(500)");
    let mut exec =
        judgectl(["--local", "--state", &folder.join("state"), "exec", &source, "--wall", "500s"]).spawn().unwrap();
    let running = || {
        Some(host::descendants(exec.id()))
            .filter(|family| family.iter().any(|process| process.command.contains("/program/main.py")))
    };
    let family = eventually("the program", running);
    exec.kill().and_then(|()| exec.wait()).unwrap();
    eventually("its processes to end", || (!family.iter().any(|process| host::is_alive(process.pid))).then_some(()));
    assert!(std::fs::read_dir(folder.join("state/judged.tmp")).unwrap().next().is_none());
}

#[test]
fn a_state_folder_that_was_already_there_loses_nothing_and_shows_nothing() {
    let folder = Folder::with(&[("tmp/notes", "mine"), ("lock", "mine")]);
    assert_eq!(
        Said::by(&mut judgectl(["--local", "--state", folder.path(), "run", SUM, &solution("accepted/sum.py")])).status,
        0
    );
    assert_eq!(["tmp/notes", "lock"].map(|name| std::fs::read_to_string(folder.join(name)).unwrap()), ["mine"; 2]);
    let for_others =
        |name| std::os::unix::fs::MetadataExt::mode(&std::fs::metadata(folder.join(name)).unwrap()) & 0o077;
    assert_eq!(["blobs", "judged.builds", "judged.db", "judged.tmp"].map(for_others), [0; 4]);
}
