//! A fault of the judge's own never becomes the candidate's verdict. The daemon recovers, or fails its health check.

use std::fs;
use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP, SIGTERM};
use serde_json::{Value, json};

use crate::support::bank::{Bank, RIGHT, id, source};
use crate::support::{Daemon, Folder, Said, Setup, assert_has, eventually, host};

fn one_slot() -> Setup {
    Setup { slots: Some(1), ..Setup::default() }
}

fn health(daemon: &Daemon) -> Value {
    daemon.http("GET /v1/health", "").json()
}

/// Judges a program with every launcher stopped for a while, from just after the program's start.
fn judge_with_a_pause(daemon: &Daemon, program: &str, flags: &str, pause: Duration) -> Value {
    judge_on_with_a_pause(daemon, &Folder::wanting_ok(1), program, flags, pause)
}

fn judge_on_with_a_pause(daemon: &Daemon, problem: &Folder, program: &str, flags: &str, pause: Duration) -> Value {
    let run = daemon.begin(problem.path(), &problem.program(program), flags);
    host::await_program(daemon.pid(), program);
    let launchers = daemon.launchers();
    launchers.iter().for_each(|&launcher| host::signal(launcher, SIGSTOP));
    std::thread::sleep(pause);
    launchers.iter().for_each(|&launcher| host::signal_if_alive(launcher, SIGCONT));
    Said::after(run).json()
}

#[test]
fn a_program_that_waited_for_a_stopped_launcher_to_read_its_output_passes() {
    host::have_cpus_alone();
    let daemon = Daemon::start();
    // The first is within what the deadline can move by, and the second is far past it.
    for pause in [2_200, 4_000].map(Duration::from_millis) {
        assert_has(&judge_with_a_pause(&daemon, "naps_and_writes_a_mib", "--wall 2s", pause), json!({"verdict": "AC"}));
    }
}

#[test]
fn a_program_that_passed_its_deadline_beside_a_stopped_launcher_does_not_pass() {
    let report = judge_with_a_pause(&Daemon::start(), "sleeps_for_2_s", "--wall 1500ms", Duration::from_secs(3));
    assert_has(&report, json!({"verdict": "TLE", "cases": [{"cause": "wall_limit"}]}));
}

#[test]
fn memory_that_the_watchdog_was_stopped_from_sampling_is_no_pass() {
    let report = judge_with_a_pause(
        &Daemon::start(),
        "naps_and_holds_20_mib_in_each_of_four",
        "--memory 48MiB",
        Duration::from_secs(5),
    );
    assert_has(&report, json!({"verdict": "MLE"}));
}

#[test]
fn a_stack_that_overflows_at_the_limit_is_mle_though_no_sample_saw_it_grow() {
    let daemon = Daemon::start();
    for (program, input_mib, verdict, attempts) in [
        ("naps_and_overflows_a_stack_of_48_mib", 0, "MLE", 1),
        ("naps_and_aborts_with_44_mib", 0, "RE", 1),
        // The program may have mapped its input, so the case has to be run again.
        ("naps_and_overflows_a_stack_of_48_mib", 4, "MLE", 2),
    ] {
        let problem = Folder::wanting_ok(1);
        problem.write("1.in", "x".repeat(input_mib << 20));
        let report = judge_on_with_a_pause(&daemon, &problem, program, "--memory 48MiB", Duration::from_millis(700));
        assert_has(&report, json!({"cases": [{"verdict": verdict, "attempts": attempts}]}));
    }
}

#[test]
fn a_launcher_that_stays_stopped_fails_the_health_check_until_it_is_replaced() {
    let (daemon, problem) = (Daemon::start(), Folder::wanting_ok(1));
    let run = daemon.begin(problem.path(), &problem.program("naps_and_writes_a_mib"), "");
    let init = host::await_program(daemon.pid(), "naps_and_writes_a_mib").parent;
    let stopped = [daemon.launchers(), vec![init]].concat();
    stopped.iter().for_each(|&process| host::signal(process, SIGSTOP));
    let fault = eventually("the health check to fail", || Some(health(&daemon)).filter(|it| it["status"] == 503));
    assert_has(&fault, json!({"code": "unhealthy"}));
    assert_has(&Said::after(run).json(), json!({"verdict": "AC", "cases": [{"attempts": 2}]}));
    assert_eq!(health(&daemon)["status"], "ok");
    eventually("the stopped processes to be gone", || (!stopped.iter().copied().any(host::is_alive)).then_some(()));
}

#[test]
fn a_candidate_that_waited_for_a_stopped_launcher_to_start_its_interactor_passes() {
    host::have_cpus_alone();
    let settings = "judging.interactor = { files = ['i.sh'], convention = 'kattis' }";
    // It fills its stderr, which only its launcher can empty.
    let interactor = "sleep 0.5; head -c 1000000 /dev/zero >&2; echo go; read reply; exit 42";
    let problem = Folder::with(&[("1.in", ""), ("problem.toml", settings), ("i.sh", interactor)]);
    let daemon = Daemon::start();
    let run = daemon.begin(problem.path(), &problem.write("a.sh", "read word; echo $word"), "--wall 2s");
    let parent = |pid| host::process(pid).unwrap().parent;
    let launcher = parent(parent(host::await_command(daemon.pid(), "sleep 0.5 ").parent));
    host::signal(launcher, SIGSTOP);
    std::thread::sleep(Duration::from_secs(4));
    host::signal(launcher, SIGCONT);
    assert_has(&Said::after(run).json(), json!({"verdict": "AC"}));
}

#[test]
fn a_run_starts_again_if_its_builds_or_temporary_files_are_removed() {
    let function = "[judging.function]\nnames = ['f']\nstyle = 'call'";
    let checker = "judging.checkers = [{ files = ['check.sh'], convention = 'kattis' }]";
    let waits = "import time\ntime.sleep(0.3)\nf = lambda x: x\nprint(1)";
    for folder in ["judged.builds", "judged.tmp"] {
        let daemon = one_slot().start();
        for settings in ["", checker, function] {
            let problem = Folder::with(&[("problem.toml", settings), ("check.sh", "exit 42")]);
            for file in ["1.in", "1.ans", "2.in", "2.ans", "3.in", "3.ans"] {
                problem.write(file, "1");
            }
            let source = problem.write("a.py", waits);
            assert_eq!(daemon.judge(problem.path(), &source, "")["verdict"], "AC");
            let run = daemon.begin(problem.path(), &source, "");
            eventually("the run to start", || (health(&daemon)["busy_slots"] == 1).then_some(()));
            eventually("the folder to go", || fs::remove_dir_all(daemon.state().join(folder)).ok());
            assert_has(&Said::after(run).json(), json!({"verdict": "AC", "passed": 3}));
            assert_eq!(daemon.judge(problem.path(), &source, "")["verdict"], "AC", "{folder} {settings}");
        }
    }
}

#[test]
fn a_removed_socket_is_made_again() {
    let daemon = Daemon::start();
    for _ in 0..2 {
        fs::remove_file(daemon.socket()).unwrap();
        eventually("the socket to be back", || UnixStream::connect(daemon.socket()).ok());
        assert_eq!(daemon.judge_program("passes", "")["verdict"], "AC");
    }
}

#[test]
fn a_daemon_whose_socket_cannot_be_made_again_stops_and_gives_up_its_state() {
    let mut daemon = Daemon::start();
    fs::rename(daemon.folder.write("other", "precious"), daemon.socket()).unwrap();
    assert_eq!(daemon.wait(), Some(3));
    assert!(daemon.log().contains("was removed, and cannot listen"), "{}", daemon.log());
    assert_eq!(fs::read_to_string(daemon.socket()).unwrap(), "precious");
    fs::remove_file(daemon.socket()).unwrap();
    daemon.start_again();
}

#[test]
fn a_daemon_that_has_lost_its_store_is_unhealthy_and_takes_no_work() {
    for name in ["judged.db", "judged.db-wal", "judged.lock", "blobs"] {
        let bank = Bank::open();
        let (path, aside) = (bank.daemon.state().join(name), bank.daemon.state().join("aside"));
        fs::rename(&path, &aside).unwrap();
        assert_has(&health(&bank.daemon), json!({"code": "unhealthy", "status": 503}));
        bank.ctl(&format!("run sum {}", bank.file(RIGHT))).assert_failed(3, &format!("{name} was removed or replaced"));
        fs::rename(&aside, &path).unwrap();
        assert_eq!(health(&bank.daemon)["status"], "ok");
    }
}

#[test]
fn a_run_that_keeps_killing_the_daemon_is_je_and_its_neighbour_is_not() {
    let mut bank = Bank::open();
    let [killer, neighbour] = [44, 45]
        .map(|seconds| bank.run(&format!("read a b; [ $a = 7 ] || sleep {seconds}; echo $((a + b))"), "--detach"));
    for _ in 0..3 {
        for command in ["sleep 44 ", "sleep 45 "] {
            host::await_command(bank.daemon.pid(), command);
        }
        host::signal(bank.daemon.pid(), SIGKILL);
        bank.daemon.start_again();
    }
    host::await_command(bank.daemon.pid(), "sleep 44 ");
    assert_has(&bank.json("queue"), json!({"running": 1, "waiting": 1}));
    host::signal(bank.daemon.pid(), SIGKILL);
    bank.daemon.start_again();
    host::signal(host::await_command(bank.daemon.pid(), "sleep 45 ").pid, SIGTERM);
    assert_eq!(bank.json(&format!("wait {neighbour}"))["verdict"], "AC");
    let report = bank.json(&format!("wait {killer}"));
    assert!(report["verdict"] == "JE" && id(&report, "error").contains("the daemon died"), "{report}");
}

#[test]
fn a_run_whose_plan_is_unreadable_or_makes_the_judge_panic_is_je_and_costs_no_attempt() {
    for (plan, words) in
        [("'{'", "its plan cannot be read"), ("json_set(plan, '$.candidate.files', json('[]'))", "panicked")]
    {
        let mut bank = Bank::open();
        let budget = id(&bank.json("budget open sum --attempts 1"), "budget");
        let run = bank.run("sleep 44", &format!("--detach --budget {budget}"));
        host::signal(bank.daemon.pid(), SIGKILL);
        bank.daemon.wait();
        let database = rusqlite::Connection::open(bank.daemon.state().join("judged.db")).unwrap();
        assert_eq!(database.execute(&format!("UPDATE queue SET plan = {plan}"), []).unwrap(), 1);
        drop(database);
        bank.daemon.start_again();
        let report = bank.json(&format!("wait {run}"));
        assert_has(&report, json!({"verdict": "JE", "problem": "sum", "total": 2, "source": "sum.sh"}));
        assert!(id(&report, "error").contains(words), "{report}");
        assert_has(&bank.json("check"), json!({"faults": []}));
        assert!(bank.ctl(&format!("show {run}")).stdout.contains(words));
        assert_has(&bank.json(&format!("run sum {} --budget {budget}", bank.file(RIGHT))), json!({"verdict": "AC"}));
    }
}

#[test]
fn a_client_that_shuts_down_its_sending_side_gets_its_verdict_until_it_closes_the_other() {
    let bank = Bank::open();
    let ask = |text: &str| {
        let body = json!({"problem": "sum", "source": source(text)}).to_string();
        let mut socket = UnixStream::connect(bank.daemon.socket()).unwrap();
        write!(socket, "POST /v1/runs HTTP/1.1\r\nHost: x\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        socket.shutdown(Shutdown::Write).map(|()| socket).unwrap()
    };
    let reply = std::io::read_to_string(ask(&format!("sleep 0.3; {RIGHT}"))).unwrap();
    assert_has(&serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap(), json!({"verdict": "AC"}));

    let socket = ask("sleep 44");
    host::await_command(bank.daemon.pid(), "sleep 44 ");
    drop(socket);
    eventually("the run to be cancelled", || bank.daemon.log().contains("verdict=JE cause=cancelled").then_some(()));
}
