//! The daemon's life: starting, sharing a host, failing in part, and stopping.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};

use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP, SIGTERM};
use serde_json::{Value, json};

use crate::support::guest::{also_in_guest, apply};
use crate::support::host::{self, Process, await_program};
use crate::support::{ABSENT, Daemon, Folder, JUDGED, Said, Setup, assert_has, entries, eventually};

/// Starts judging `sleeps`, and waits until it is running.
fn begin_sleeping(daemon: &Daemon, problem: &Folder, flags: &str) -> (Child, Process) {
    let run = daemon.begin(problem.path(), &problem.program("sleeps"), flags);
    (run, await_program(daemon.pid(), "sleeps"))
}

fn await_death(pid: u32) {
    eventually("a process to die", || (!host::is_alive(pid)).then_some(()));
}

fn launcher_of(program: &Process) -> u32 {
    host::process(program.parent).unwrap().parent
}

/// Lets a program run into RLIMIT_CPU, by stopping the launcher that would kill it first.
pub fn judge_with_the_supervisor_stopped(daemon: &Daemon, name: &str) -> Value {
    let problem = Folder::wanting_ok(1);
    let run = daemon.begin(problem.path(), &problem.program(name), "--cpu 2s");
    let program = await_program(daemon.pid(), name);
    let launcher = launcher_of(&program);
    host::signal(launcher, SIGSTOP);
    await_death(program.parent);
    host::signal(launcher, SIGCONT);
    Said::after(run).json()
}

#[apply(also_in_guest!)]
#[test]
fn the_hard_rlimit_stops_a_program_whose_supervisor_does_not() {
    let report = judge_with_the_supervisor_stopped(&Daemon::start(), "spins_through_sigxcpu");
    assert_has(
        &report,
        json!({"verdict": "TLE", "cases": [{"cause": "cpu_limit", "signal": 9, "evidence": {"killed_for": ABSENT}}]}),
    );
    assert!(report["cases"][0]["explanation"].as_str().unwrap().contains("hard RLIMIT_CPU"), "{report}");
}

#[apply(also_in_guest!)]
#[test]
fn slots_run_at_once_and_under_root_each_has_its_own_uid() {
    let (daemons, problem) = ([Daemon::start(), Daemon::start()], Folder::wanting_ok(2));
    let source = problem.program("sleeps");
    let runs = daemons.each_ref().map(|daemon| daemon.begin(problem.path(), &source, ""));
    let programs = eventually("four programs at once", || {
        let all = daemons.iter().flat_map(|daemon| host::descendants(daemon.pid()));
        Some(all.filter(|process| process.command.contains("sleeps.bin")).collect::<Vec<_>>())
            .filter(|programs| programs.len() == 4)
    });
    let uid = |program: &Process| {
        fs::read_to_string(format!("/proc/{}/status", program.pid))
            .unwrap()
            .lines()
            .find(|line| line.starts_with("Uid"))
            .map(String::from)
    };
    let uids: std::collections::BTreeSet<_> = programs.iter().map(uid).collect();
    assert_eq!(uids.len(), if nix::unistd::geteuid().is_root() { 4 } else { 1 });
    programs.iter().for_each(|program| host::signal(program.pid, SIGTERM));
    runs.into_iter().for_each(|run| assert_eq!(Said::after(run).status, 1));
}

#[apply(also_in_guest!)]
#[test]
fn executions_that_do_not_fit_the_memory_budget_together_take_turns() {
    let (daemon, problem) = (Daemon::with_config("memory_budget = '100MiB'"), Folder::wanting_ok(2));
    let mut run = daemon.begin(problem.path(), &problem.program("naps"), "--memory 64MiB --output 1MiB");
    let mut most = 0;
    eventually("the run to end", || {
        most = most
            .max(host::descendants(daemon.pid()).iter().filter(|process| process.command.contains("naps.bin")).count());
        run.try_wait().unwrap()
    });
    assert_eq!((most, Said::after(run).status), (1, 0));
}

#[apply(also_in_guest!)]
#[test]
fn sigterm_lets_a_run_finish_and_takes_no_more() {
    let (mut daemon, problem) = (Daemon::start(), Folder::wanting_ok(1));
    let mut stalled = UnixStream::connect(daemon.socket()).unwrap();
    stalled.write_all(b"POST /v1/runs HTTP/1.1\r\nContent-Length: 99\r\n\r\n{").unwrap();
    let (run, program) = begin_sleeping(&daemon, &problem, "");
    host::signal(daemon.pid(), SIGTERM);
    eventually("the signal to be heard", || daemon.log().contains("stopping").then_some(()));
    daemon.ctl(&["run", problem.path(), &problem.program("passes")]).assert_failed(3, "the daemon is stopping");
    host::signal(program.pid, SIGTERM);
    assert_has(&Said::after(run).json(), json!({"verdict": "RE", "cases": [{"signal": 15}]}));
    assert_eq!(daemon.wait(), Some(0));
}

#[apply(also_in_guest!)]
#[test]
fn a_second_sigterm_cancels_and_the_verdict_is_je() {
    let (mut daemon, problem) = (Setup { slots: Some(1), ..Setup::default() }.start(), Folder::wanting_ok(3));
    let (run, _) = begin_sleeping(&daemon, &problem, "");
    host::signal(daemon.pid(), SIGTERM);
    eventually("the first signal to be heard", || daemon.log().contains("stopping").then_some(()));
    host::signal(daemon.pid(), SIGTERM);
    let said = Said::after(run);
    assert_has(&said.json(), json!({"verdict": "JE", "total": 3, "cases": [{"cause": "cancelled", "attempts": 1}]}));
    assert_eq!((said.status, daemon.wait()), (3, Some(0)));
}

#[apply(also_in_guest!)]
#[test]
fn a_run_whose_client_has_gone_is_cancelled() {
    for daemon in Setup::each_kind().map(Setup::start) {
        let (mut run, _) = begin_sleeping(&daemon, &Folder::wanting_ok(1), "");
        run.kill().and_then(|()| run.wait()).unwrap();
        let ending = || daemon.log().lines().find(|line| line.contains("verdict=")).map(str::to_owned);
        let ending = eventually("the run to end", ending);
        assert!(ending.contains("verdict=JE") && ending.contains("cause=cancelled"), "{ending}");
    }
}

#[apply(also_in_guest!)]
#[test]
fn the_death_of_a_launcher_or_init_is_retried_and_never_blamed_on_the_program() {
    for daemon in Setup::each_kind().map(Setup::start) {
        for victim in [launcher_of, |program: &Process| program.parent] {
            let (run, program) = begin_sleeping(&daemon, &Folder::wanting_ok(1), "");
            host::signal(victim(&program), SIGKILL);
            await_death(program.pid);
            host::signal(await_program(daemon.pid(), "sleeps").pid, SIGTERM);
            assert_has(&Said::after(run).json(), json!({"cases": [{"signal": 15, "attempts": 2}]}));
        }
    }
}

#[apply(also_in_guest!)]
#[test]
fn a_program_that_cannot_be_executed_is_je_after_bounded_retries() {
    let (daemon, problem) = (Daemon::with_config("retries = 1"), Folder::wanting_ok(1));
    let said = Said::after(daemon.begin(problem.path(), &problem.write("text.bin", "no executable"), ""));
    assert_has(
        &said.json(),
        json!({"verdict": "JE", "cases": [{"cause": "setup_failed", "attempts": 2, "exit_code": null}]}),
    );
    assert!(said.status == 3 && said.json()["error"].as_str().unwrap().contains("Exec format error"), "{said:?}");
}

#[apply(also_in_guest!)]
#[test]
fn a_killed_daemon_takes_its_programs_along_and_the_next_one_sweeps_up() {
    for mut daemon in Setup::each_kind().map(Setup::start) {
        let stored = daemon.judge_program("passes", "");
        let (run, _) = begin_sleeping(&daemon, &Folder::wanting_ok(1), "");
        let family = host::descendants(daemon.pid());
        host::signal(daemon.pid(), SIGKILL);
        Said::after(run).assert_failed(3, "lost the daemon");
        family.iter().for_each(|process| await_death(process.pid));
        daemon.start_again();
        assert_eq!(daemon.ctl(&["--json", "show", stored["run"].as_str().unwrap()]).json(), stored);
        host::signal(await_program(daemon.pid(), "sleeps").pid, SIGTERM);
        eventually("the run to be judged after all", || daemon.log().contains("verdict=RE").then_some(()));
    }
}

fn judged(socket: &str, state: &str, flags: &[&str]) -> Said {
    Said::by(
        Command::new("timeout").args(["--foreground", "60", JUDGED, "--socket", socket, "--state", state]).args(flags),
    )
}

#[apply(also_in_guest!)]
#[test]
fn a_second_daemon_takes_neither_the_state_nor_the_socket_of_the_first() {
    let (daemon, other) = (Daemon::start(), Folder::new());
    let watchdog = ["--enforcement", "watchdog"];
    judged(&other.join("socket"), daemon.state().to_str().unwrap(), &watchdog)
        .assert_failed(3, &format!("in use by judged, pid {}", daemon.pid()));
    judged(&daemon.socket(), &other.join("state"), &watchdog).assert_failed(3, "another daemon is listening");
    judged(&other.write("precious", "data"), &other.join("state"), &watchdog).assert_failed(3, "is not a socket");
    assert_eq!(daemon.judge_program("passes", "")["verdict"], "AC");
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!([daemon.socket().into(), daemon.state()].map(mode), [0o660, 0o700]);
}

/// The tests' own cgroup is never the daemon's alone, so this holds on every host.
#[apply(also_in_guest!)]
#[test]
fn cgroup_enforcement_is_the_default_and_is_never_weakened_silently() {
    let folder = Folder::new();
    let said = judged(&folder.join("socket"), &folder.join("state"), &[]);
    said.assert_failed(3, "Delegate=yes");
    said.assert_failed(3, "--enforcement watchdog");
}

#[apply(also_in_guest!)]
#[test]
fn a_database_from_a_newer_version_is_refused_untouched() {
    let folder = Folder::new();
    let database = folder.write("state/judged.db", "");
    rusqlite::Connection::open(&database).unwrap().pragma_update(None, "user_version", 999).unwrap();
    let before = fs::read(&database).unwrap();
    judged(&folder.join("socket"), &folder.join("state"), &["--enforcement", "watchdog"])
        .assert_failed(3, "from a newer judged");
    assert_eq!((fs::read(&database).unwrap(), entries(folder.join("state/blobs")).len()), (before, 0));
}
