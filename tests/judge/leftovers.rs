//! A daemon that has judged for a long time holds what it held at the start.

use std::fs;

use serde_json::json;

use crate::support::guest::{also_in_guest, apply};
use crate::support::{Daemon, Folder, assert_has, entries, eventually, host};

/// The descriptors and mounts of the daemon and each launcher.
fn holdings(daemon: &Daemon) -> Vec<(usize, usize)> {
    let of = |pid| {
        let targets = entries(format!("/proc/{pid}/fd")).into_iter().filter_map(|fd| fs::read_link(fd).ok());
        let (roots, others): (Vec<_>, Vec<_>) =
            targets.partition(|target| target.to_string_lossy().starts_with("mnt:"));
        // A launcher keeps its own mount namespace, and one for each root that it has come to need.
        assert!(roots.len() <= 4, "{roots:?}");
        // The daemon watches each toolchain that is in steady use, and the mounts on the way to it.
        let others: Vec<_> =
            others.into_iter().filter(|it| !it.ends_with("anon_inode:inotify") && !it.ends_with("mountinfo")).collect();
        (others.len(), fs::read_to_string(format!("/proc/{pid}/mountinfo")).unwrap().lines().count())
    };
    [daemon.pid()].into_iter().chain(daemon.launchers()).map(of).collect()
}

/// A sandbox that was made ahead of time goes too, if no run comes for it.
fn await_rest(daemon: &Daemon) {
    daemon.assert_idle();
    eventually("no init to be left", || daemon.inits().is_empty().then_some(()));
}

#[apply(also_in_guest!)]
#[test]
fn a_thousand_mixed_runs_leave_no_process_cgroup_mount_descriptor_or_file() {
    host::have_cpus_alone();
    let daemon = Daemon::start();
    let problem = Folder::wanting_ok(1);
    // With more cases than slots, it starts any spare launchers.
    let several = Folder::wanting_ok(4);
    assert_eq!(daemon.judge(several.path(), &several.program("naps"), "")["verdict"], "AC");
    let first = daemon.judge(problem.path(), &problem.program("passes"), "");
    let programs = json!({"digest": format!("sha256:{}", &crate::binding::sha256(&fs::read(problem.join("passes.bin")).unwrap()))});
    assert_eq!(first["verdict"], "AC");
    await_rest(&daemon);
    let (launchers, before) = (daemon.launchers(), holdings(&daemon));

    let kinds = [
        ("passes", json!({}), "AC"),
        ("answers_wrongly", json!({}), "WA"),
        ("aborts", json!({}), "RE"),
        ("leaves_a_daemon_behind", json!({}), "AC"),
        ("finds_no_earlier_case", json!({}), "AC"),
        ("spins", json!({"cpu": "10ms"}), "TLE"),
        ("holds_96_mib", json!({"memory": "4MiB"}), "MLE"),
        ("floods_whatever_happens", json!({"output": 100}), "OLE"),
        ("needs_24_processes", json!({"pids": 3}), "RE"),
    ];
    let request = |number: usize| {
        let (name, limits, verdict) = kinds[number % kinds.len()].clone();
        match number % 200 {
            0 => (
                "a.c".into(),
                json!({"text": "int puts(const char *); int main(void) { puts(\"ok\"); }"}),
                json!({}),
                "AC",
            ),
            1 => ("a.c".into(), json!({"text": "not C"}), json!({}), "CE"),
            2 | 3 => ("text.bin".into(), json!({"text": "no executable"}), json!({}), "JE"),
            4..8 => ("sleeps.bin".into(), programs.clone(), json!({"wall": "400ms"}), "TLE"),
            _ => (format!("{name}.bin"), programs.clone(), limits, verdict),
        }
    };
    // Each 200 runs include every kind.
    let count = if crate::support::is_emulated() { 200 } else { 1_000 };
    std::thread::scope(|clients| {
        for client in 0..4 {
            let (daemon, request) = (&daemon, &request);
            clients.spawn(move || {
                for (name, content, limits, verdict) in (client..count).step_by(4).map(request) {
                    let case = json!({"name": "1", "input": {"text": "in\n"}, "answer": {"text": "ok\n"}});
                    let problem = json!({"cases": [case], "limits": {"wall": "60s"}});
                    let body =
                        json!({"problem": problem, "source": {"name": name, "content": content}, "limits": limits});
                    assert_has(&daemon.http("POST /v1/runs", body).json(), json!({"verdict": verdict}));
                }
            });
        }
    });

    await_rest(&daemon);
    assert_eq!(daemon.launchers(), launchers);
    // The last connections may still be closing.
    let no_more = || holdings(&daemon).iter().zip(&before).all(|(now, before)| now.0 <= before.0 && now.1 == before.1);
    eventually("descriptors and mounts to be as they were", || no_more().then_some(()));
}
