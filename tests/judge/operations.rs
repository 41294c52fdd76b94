//! What an operator does and sees, short of systemd: configs, reloads, pinning, logs, metrics and clients.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use nix::sys::signal::Signal::SIGTERM;
use serde_json::json;

use crate::support::bank::{Bank, RIGHT, WRONG, id};
use crate::support::{Folder, JUDGED, Said, Setup, assert_has, eventually, example, host, python_with_client};

#[test]
fn a_config_is_checked_without_starting() {
    let folder = Folder::new();
    let check = |config: &str| {
        let arguments =
            ["--check-config", "--config", &folder.write("config", config), "--state", &folder.join("state")];
        Said::by(Command::new(JUDGED).args(arguments))
    };
    assert_eq!(check("slots = 3").status, 0);
    check("cpus = [1023]").assert_failed(2, "names CPU 1023");
    check("uids = { first = 65534, count = 1 }").assert_failed(2, "the account nobody");
    check("slot = 3").assert_failed(2, "unknown field `slot`");
    assert!(!std::fs::exists(folder.join("state")).unwrap());
}

#[test]
fn sighup_reloads_the_config_and_languages_and_a_bad_one_changes_nothing() {
    let mut bank = Bank::open();
    let run = |bank: &Bank| bank.json(&format!("run sum {} --lang new", bank.file(RIGHT)));
    assert_eq!(run(&bank)["code"], "unknown_language");
    let before = bank.run("read a b; [ $a = 7 ] || sleep 45; echo $((a + b))", "--detach");
    let sleeper = host::await_command(bank.daemon.pid(), "sleep 45 ");

    let config = "limits.memory = '99MiB'\ncompile_limits.pids = 99\n\
        [languages.new]\nextensions = []\nsource = 'a'\nrequires = []\nrun.command = ['/bin/sh', '{program}/a']";
    assert!(bank.daemon.reload(config).trim_end().ends_with("reloaded the config"));
    let reloaded = json!({"verdict": "AC", "limits": {"memory_bytes": 99 << 20}});
    assert_has(&run(&bank), reloaded.clone());
    host::signal(sleeper.pid, SIGTERM);
    assert_has(&bank.json(&format!("wait {before}")), json!({"verdict": "AC", "limits": {"memory_bytes": 256 << 20}}));

    assert!(bank.daemon.reload("limits.memory = '1MB'").contains("kept the old config"));
    assert!(bank.daemon.log().contains("limits.memory"));
    assert_has(&run(&bank), reloaded.clone());
    assert!(bank.daemon.reload(&format!("cpus = [0]\n{config}")).contains("takes a restart: cpus"));
    assert_has(&run(&bank), reloaded);
}

#[test]
fn slots_are_pinned_to_the_cpus_of_the_config() {
    let cpu = host::first_cpu();
    let bank = Bank::with(Setup { config: format!("cpus = [{cpu}]"), ..Setup::default() });
    let said =
        bank.ctl(&format!("exec {}", bank.file("taskset -pc 0-999 $$ >&2; grep Cpus_allowed_list /proc/self/status")));
    assert_eq!(said.stdout, format!("Cpus_allowed_list:\t{cpu}\n"));
    assert!(bank.daemon.log().contains("2 slots share 1 cores"));
}

#[test]
fn the_log_has_each_run_and_kill_and_nothing_that_a_program_read_or_wrote() {
    let bank = Bank::open();
    bank.edit(&[("1.in", "hidden-input\n"), ("1.ans", "hidden-answer\n")]);
    let flood = bank.run("while echo own-output; do cat >&2; done", "--output 100 --fail-fast");
    bank.run("cat; echo own-output >&2", "");
    bank.json(&format!("run sum {}", bank.daemon.folder.write("a.c", "#error own-source")));
    let log = bank.daemon.log();
    let has_line =
        |parts: &[&str]| log.lines().any(|line| line.contains(&flood) && parts.iter().all(|part| line.contains(part)));
    assert!(
        has_line(&["killed at the 100 B output limit", "cause=output_limit", "killed_for=output_limit", "cpu_us="]),
        "{log}"
    );
    assert!(has_line(&["OLE, 0 of 2 passed", "verdict=OLE", "problem=\"sum\""]), "{log}");
    assert!(
        log.contains("verdict=WA") && log.contains("verdict=CE") && !log.contains("hidden-") && !log.contains("own-"),
        "{log}"
    );
}

#[test]
fn metrics_and_health_are_served_and_tcp_serves_nothing_else() {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let bank = Bank::with(Setup { config: format!("metrics = '{address}'"), ..Setup::default() });
    let get = |route: &str| {
        let mut stream = TcpStream::connect(address).unwrap();
        write!(stream, "GET {route} HTTP/1.1\r\nConnection: close\r\n\r\n").unwrap();
        std::io::read_to_string(stream).unwrap()
    };
    bank.run(WRONG, "");
    bank.run("yes", "--output 9 --priority bulk");
    let held = bank.run("sleep 46", "--detach");
    let health = || Some(bank.daemon.http("GET /v1/health", "").json()).filter(|health| health["busy_slots"] == 2);
    assert_has(&eventually("both slots", health), json!({"status": "ok", "slots": 2, "running": 1, "waiting": 0}));
    let metrics = get("/metrics");
    for line in [
        r#"judged_runs_total{verdict="OLE",cause="output_limit"} 1"#,
        r#"judged_cases_total{verdict="OLE",cause="output_limit"} 2"#,
        r#"judged_cases_total{verdict="AC",cause="exited"} 1"#,
        r#"judged_queue_runs{priority="live",state="running"} 1"#,
        r#"judged_run_seconds_count{priority="bulk"} 1"#,
        r#"judged_queue_wait_seconds_count{priority="live"} 1"#,
        "judged_slots_busy 2",
        &format!("judged_memory_booked_bytes {}", 640 << 20),
        "# EOF",
    ] {
        assert!(metrics.lines().any(|own| own == line), "{line} in {metrics}");
    }
    let locked = metrics.lines().find_map(|line| line.strip_prefix("judged_lock_held_seconds_total ")?.parse().ok());
    assert!(locked > Some(0.0), "{metrics}");
    assert_eq!(metrics.contains("\njudged_cgroups_dying "), bank.daemon.cgroup.is_some());
    assert!(get("/v1/health").starts_with("HTTP/1.1 200") && get("/v1/runs").starts_with("HTTP/1.1 404"));
    bank.ctl(&format!("cancel {held}"));
}

#[test]
fn the_clients_of_the_docs_submit_and_get_their_verdicts() {
    let bank = Bank::open();
    bank.daemon.folder.write("sum.py", "print(sum(map(int, input().split())))");
    for (mut client, language) in [(Command::new("sh"), "sh"), (python_with_client(&bank.daemon), "python")] {
        client.args(["-c", &example("clients.md", language)]).env("JUDGED_SOCKET", bank.daemon.socket());
        let said = Said::by(client.current_dir(bank.daemon.folder.path()));
        let run = id(&bank.json("runs --limit 1")["runs"][0], "run");
        assert_eq!(said.stdout, format!("{run} AC\n"), "{said:?}");
    }
    assert_has(&bank.json("check"), json!({"runs": 2}));
}
