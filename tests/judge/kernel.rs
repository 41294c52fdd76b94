//! What only real `memory` and `pids` controllers can show. `scripts/test` runs these.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::json;

use crate::daemon::judge_with_the_supervisor_stopped;
use crate::support::guest::{apply, only_in_guest};
use crate::support::{ABSENT, Daemon, Folder, JUDGED, SUM, Said, Setup, assert_has, host, judgectl, solution};

#[apply(only_in_guest!)]
fn five_deaths_by_sigkill_get_five_explanations() {
    let daemon = Daemon::start();
    let deadline = daemon.judge_program("sleeps", "--wall 500ms");
    let rlimit = judge_with_the_supervisor_stopped(&daemon, "spins_through_sigxcpu");
    let own_memory = daemon.judge_program("holds_96_mib", "--memory 48MiB");
    let suicide = daemon.judge_program("raises_sigkill", "");
    fs::write(daemon.cgroup.as_ref().unwrap().0.join("memory.max"), "64M").unwrap();
    fs::write(daemon.cgroup.as_ref().unwrap().0.join("memory.swap.max"), "0").unwrap();
    let ancestor = daemon.judge_program("holds_96_mib", "--memory 256MiB");

    let mut explanations = BTreeSet::new();
    for (report, verdict, cause, evidence, words) in [
        (
            deadline,
            "TLE",
            "wall_limit",
            json!({"killed_for": "wall_limit", "oom_kill": 0}),
            "killed at the 500 ms wall deadline",
        ),
        (rlimit, "TLE", "cpu_limit", json!({"killed_for": ABSENT, "oom_kill": 0}), "hard RLIMIT_CPU of 6 s"),
        (
            own_memory,
            "MLE",
            "memory_limit",
            json!({"killed_for": ABSENT}),
            "killed at the 48 MiB memory limit (oom_kill=",
        ),
        (
            ancestor,
            "JE",
            "host_oom",
            json!({"killed_for": ABSENT, "oom": 0}),
            "the host or a parent cgroup ran out of memory",
        ),
        (
            suicide,
            "RE",
            "signaled",
            json!({"killed_for": ABSENT, "oom_kill": 0}),
            "SIGKILL that the judge did not send",
        ),
    ] {
        assert_has(
            &report,
            json!({"verdict": verdict, "enforcement": "cgroup", "cases": [{"signal": 9, "cause": cause, "evidence": evidence}]}),
        );
        let explanation = report["cases"][0]["explanation"].as_str().unwrap();
        assert!(explanation.contains(words), "{explanation}");
        explanations.insert(explanation.to_owned());
    }
    assert_eq!(explanations.len(), 5);
}

#[apply(only_in_guest!)]
fn each_case_has_a_fresh_cgroup_with_its_limits_written() {
    let (daemon, problem) = (Daemon::start(), Folder::wanting_ok(1));
    let cgroups = [(); 2].map(|()| {
        let run = daemon.begin(problem.path(), &problem.program("sleeps"), "--memory 48MiB --pids 7");
        let program = host::await_program(daemon.pid(), "sleeps");
        let cgroup = fs::read_to_string(format!("/proc/{}/cgroup", program.pid))
            .unwrap()
            .trim()
            .replace("0::", "/sys/fs/cgroup");
        let read = |file| fs::read_to_string(format!("{cgroup}/{file}")).unwrap().trim().to_owned();
        let files = ["memory.max", "memory.swap.max", "memory.oom.group", "pids.max", "cgroup.procs"];
        assert_eq!(files.map(read), ["50331648", "0", "1", "7", &program.pid.to_string()]);
        host::signal(program.pid, nix::sys::signal::SIGTERM);
        assert_has(&Said::after(run).json(), json!({"verdict": "RE"}));
        cgroup
    });
    assert_ne!(cgroups[0], cgroups[1]);
}

#[apply(only_in_guest!)]
fn a_compiler_that_never_stops_reading_is_ce_at_its_memory_limit() {
    let report = Daemon::with_config("compile_limits.memory = '96MiB'").judge_text("a.c", "#include \"/dev/zero\"", "");
    assert_has(&report, json!({"verdict": "CE", "cases": [], "compile": {"cause": "memory_limit"}}));
}

#[apply(only_in_guest!)]
fn local_gets_a_delegated_scope_from_systemd() {
    let state = Folder::new();
    let fill = solution("memory_limit_exceeded/fill.py");
    let said = Said::by(&mut judgectl([
        "--local",
        "--state",
        state.path(),
        "--json",
        "run",
        SUM,
        &fill,
        "--cpu=60s",
        "--wall=100s",
        "--fail-fast",
    ]));
    assert_has(&said.json(), json!({"verdict": "MLE", "enforcement": "cgroup", "cases": [{"evidence": {"oom": 1}}]}));
    assert_eq!(said.stderr, "");
}

#[apply(only_in_guest!)]
fn a_daemon_refuses_a_cgroup_that_is_not_its_own() {
    let folder = Folder::new();
    let judged = [JUDGED, "--socket", &folder.join("socket"), "--state", &folder.join("state")];
    let is_root = nix::unistd::geteuid().is_root();
    // `timeout` stays in the scope beside the daemon.
    let in_scope = |property| {
        let mut scope = Command::new("systemd-run");
        scope.args([if is_root { "--system" } else { "--user" }, "--scope", "--quiet", "-p", property]);
        Said::by(scope.args(["timeout", "--foreground", "60"]).args(judged))
    };
    let shared = "other processes share the cgroup";
    // All that lies below a user's own manager has been delegated to that user.
    in_scope("MemoryAccounting=yes").assert_failed(3, if is_root { "systemd has not delegated" } else { shared });
    in_scope("Delegate=yes").assert_failed(3, shared);
}

#[apply(only_in_guest!)]
fn under_watchdog_an_earlier_oom_kill_on_the_host_is_no_reason_to_doubt_a_crash() {
    host::have_cpus_alone();
    let daemon = Setup { watchdog: true, slots: Some(1), config: "retries = 0".into(), ..Setup::default() }.start();
    assert_eq!(daemon.judge_program("passes", "")["verdict"], "AC");
    let killed = Daemon::start().judge_program("holds_96_mib", "--memory 48MiB");
    assert!(killed["cases"][0]["evidence"]["oom_kill"].as_u64() > Some(0), "{killed}");
    let crashed = json!({"cause": "signaled", "evidence": {"host_oom_kill": 0}});
    assert_has(
        &daemon.judge_program("aborts", ""),
        json!({"verdict": "RE", "enforcement": "watchdog", "cases": [crashed]}),
    );
}

#[apply(only_in_guest!)]
fn the_memory_budget_is_a_share_of_what_the_cgroups_above_the_daemon_allow() {
    let mut daemon = Daemon::start();
    fs::write(daemon.cgroup.as_ref().unwrap().0.join("memory.max"), "400M").unwrap();
    daemon.restart();
    let metrics = daemon.http("GET /v1/metrics", "").body;
    assert!(metrics.contains(&format!("judged_memory_budget_bytes {}\n", 300 << 20)), "{metrics}");
}
