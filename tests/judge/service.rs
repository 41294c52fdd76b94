//! The Debian package under real systemd. These tests change the machine, so they run only in the
//! throw-away guest, where `scripts/test` names the package in `JUDGED_TEST_PACKAGE`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use nix::sys::signal::Signal::{SIGKILL, SIGTERM};
use serde_json::{Value, json};

use crate::support::bank::id;
use crate::support::guest::{apply, only_in_guest};
use crate::support::host::{self, Process};
use crate::support::{Folder, SUM, Said, assert_has, eventually};

const CGROUP: &str = "/sys/fs/cgroup/system.slice/judged.service";
const CONFIG: &str = "/etc/judged/judged.toml";
const DROP_IN: &str = "/run/systemd/system/judged.service.d";
/// The CPU is emulated.
const ROOMY: &str = "--cpu 60s --wall 100s";
/// Each case waits for a `sleep` that the test ends.
const HELD: &str = "sleep 99; echo ok";
const SHELL: &str =
    "[languages.sh]\nextensions = ['sh']\nsource = 'a'\nrequires = []\nrun.command = ['/bin/sh', '{program}/a']\n";

fn sh(script: &str) -> Said {
    Said::by(Command::new("sh").args(["-c", script]))
}

#[track_caller]
fn must(script: &str) -> String {
    let said = sh(script);
    assert_eq!(said.status, 0, "{script}: {said:#?}\n{}", sh("journalctl -u judged -n 30").stdout);
    said.stdout.trim().to_owned()
}

/// There is one service, so one test at a time has it.
fn installed() -> MutexGuard<'static, ()> {
    static INSTALL: Once = Once::new();
    static TURN: Mutex<()> = Mutex::new(());
    assert!(std::env::var_os("JUDGED_TEST_PACKAGE").is_some(), "this is for the guest of scripts/test");
    host::share_cpus();
    INSTALL.call_once(|| {
        must(&format!("dpkg -i $JUDGED_TEST_PACKAGE && cp -r {SUM} /srv/ && chmod -R a+rX /srv/sum"));
        must("systemd-sysusers --inline 'u alice -' 'u mallory -' 'm alice judged'");
        // As it comes, with no key of its config changed.
        assert_eq!(
            must("systemctl is-enabled judged.service judged.socket; systemctl is-active judged"),
            "enabled\nenabled\nactive"
        );
        assert_has(&judge("alice", "accepted/sum.py", ROOMY).json(), json!({"verdict": "AC", "enforcement": "cgroup"}));
        fs::write(CONFIG, fs::read_to_string(CONFIG).unwrap() + SHELL).unwrap();
        must("systemctl restart judged");
    });
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    // These tests start it more often than systemd would allow.
    must("systemctl reset-failed judged.service");
    turn
}

fn begin(user: &str, arguments: &str) -> Child {
    let mut command = Command::new("setpriv");
    command
        .args(["--reuid", user, "--regid", user, "--init-groups", "judgectl", "--json"])
        .args(arguments.split_whitespace());
    command.current_dir("/").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn ctl(arguments: &str) -> Value {
    Said::after(begin("alice", arguments)).json()
}

fn judge(user: &str, solution: &str, flags: &str) -> Said {
    Said::after(begin(user, &format!("run /srv/sum /srv/sum/submissions/{solution} --fail-fast {flags}")))
}

fn property(name: &str) -> String {
    must(&format!("systemctl show --value --property {name} judged.service"))
}

fn main_pid() -> u32 {
    property("MainPID").parse().unwrap()
}

/// The entries that have all these fields, once there are any.
fn journal(matches: &str) -> Vec<Value> {
    eventually(matches, || {
        let entries = sh(&format!("journalctl --output json {matches}")).stdout;
        (!entries.is_empty()).then(|| entries.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
    })
}

fn sleepers() -> Vec<Process> {
    host::processes().into_iter().filter(|process| process.command == "sleep 99 ").collect()
}

/// Waits until both slots are asleep.
fn both_slots() -> Vec<Process> {
    eventually("two programs", || Some(sleepers()).filter(|sleepers| sleepers.len() == 2))
}

#[track_caller]
fn assert_nothing_left() {
    // A cgroup is removed just after its verdict, perhaps while `find` is in it.
    let inside = |file: &str| must(&format!("find {CGROUP} -name {file} || true"));
    eventually("only the daemon and its launchers", || {
        let daemon = main_pid();
        let launchers = host::processes().iter().filter(|process| process.parent == daemon).count();
        assert!(launchers <= 6, "two slots need no more");
        (must(&format!("find {CGROUP} -name cgroup.procs -exec cat {{}} + || true")).lines().count() == 1 + launchers)
            .then_some(())
    });
    // The unit's own, the daemon's tree, and its leaf. systemd keeps another for ExecReload.
    let cgroups = || inside("cgroup.procs").lines().filter(|path| !path.contains("/.control/")).count();
    eventually("no execution's cgroup to be left", || (cgroups() == 3).then_some(()));
    assert_eq!((sleepers(), must("ls -A /var/lib/judged/judged.tmp")), (Vec::new(), String::new()));
}

#[apply(only_in_guest!)]
fn function_tasks_are_forked_under_the_units_hardening() {
    let _service = installed();
    must(&format!("cp -r {SUM}/../generated /srv/ && chown -R alice /srv/generated"));
    let [tasks, samples, out] = ["tasks", "samples", "out"].map(|name| format!("/srv/generated/{name}.jsonl"));
    let summary = ctl(&format!("eval {tasks} {samples} --out {out} {ROOMY}"));
    assert_has(&summary, json!({"verdicts": {"AC": 2, "WA": 3, "RE": 1}}));
    let log = must("journalctl --sync && journalctl --unit judged");
    assert!(log.contains("Started") && !log.contains("its own interpreter"), "{log}");
    assert_nothing_left();
}

#[apply(only_in_guest!)]
fn with_the_drop_in_it_is_a_worker_whose_programs_still_have_no_network() {
    let (_service, alone) = (installed(), fs::read_to_string(CONFIG).unwrap());
    let fleet = |role| format!("[fleet]\nrole = '{role}'\nhost = '{role}'\nbroker = 'nats://127.0.0.1:4222'\n");
    let nats = concat!(env!("CARGO_MANIFEST_DIR"), "/target/guest/nats-server");
    must(&format!("systemd-run --unit broker {nats} -js -a 127.0.0.1 -sd /srv/broker"));
    // Hashing these would take the emulated CPU minutes.
    let unused =
        ["c", "cpp", "java", "javascript", "rust", "go"].map(|id| format!("[languages.{id}]\nrequires = ['none']\n"));
    fs::write(CONFIG, format!("{alone}{}{}", unused.concat(), fleet("worker"))).unwrap();
    must("install -D -t /etc/systemd/system/judged.service.d /usr/share/judged/fleet.conf");
    must("systemctl daemon-reload && systemctl restart judged");

    let coordinator = crate::support::Daemon::with_config(fleet("coordinator"));
    eventually("the worker to join", || (coordinator.ctl(&["hosts", "adopt", "worker"]).status == 0).then_some(()));
    let reach = "import socket\nprint('ok' if socket.socket().connect_ex(('127.0.0.1', 4222)) else 'reached')";
    let report = coordinator.judge_text("a.py", reach, "");
    drop(coordinator);
    fs::write(CONFIG, alone).unwrap();
    must("rm /etc/systemd/system/judged.service.d/fleet.conf && systemctl daemon-reload");
    must("systemctl restart judged && systemctl stop broker");
    assert_has(&report, json!({"verdict": "AC", "enforcement": "cgroup", "provenance": {"host": "worker"}}));
    assert_has(&journal(&format!("RUN_ID={} VERDICT=AC", id(&report, "run")))[0], json!({"JUDGE_HOST": "worker"}));
}

#[apply(only_in_guest!)]
fn a_user_in_the_group_judges_the_fixtures_and_one_outside_is_turned_away() {
    let _service = installed();
    for (solution, flags, verdict) in [
        ("accepted/sum.c", ROOMY, "AC"),
        ("accepted/sum.js", ROOMY, "AC"),
        ("wrong_answer/subtract.py", ROOMY, "WA"),
        ("compile_error/syntax_error.py", ROOMY, "CE"),
        ("run_time_error/exception.py", ROOMY, "RE"),
        ("output_limit_exceeded/flood.py", ROOMY, "OLE"),
        ("time_limit_exceeded/busy_loop.py", "--wall 100s", "TLE"),
    ] {
        assert_has(&judge("alice", solution, flags).json(), json!({"verdict": verdict, "enforcement": "cgroup"}));
    }
    judge("mallory", "accepted/sum.py", "").assert_failed(3, "Join the socket's group");
    assert_has(&ctl("whoami"), json!({"roles": ["submit"]}));
}

#[apply(only_in_guest!)]
fn interactors_checkers_and_named_files_work_under_the_units_hardening() {
    let (_service, bank) = (installed(), Folder::new());
    must(&format!("cp -r {}/polygon* {}", crate::formats::BANK, bank.path()));
    let crash = bank.write("a.sh", "exit 1");
    for (problem, source, verdict) in [
        ("polygon", bank.join("polygon/solutions/add.py"), "AC"),
        ("polygon-interactive", bank.join("polygon-interactive/solutions/add.py"), "AC"),
        ("polygon-interactive", crash, "RE"),
    ] {
        assert_has(&ctl(&format!("run {} {source} {ROOMY}", bank.join(problem))), json!({"verdict": verdict}));
    }
}

#[apply(only_in_guest!)]
fn an_mle_is_in_the_journal_by_its_run_id_and_the_service_is_still_up() {
    let _service = installed();
    let (daemon, report) = (main_pid(), judge("alice", "memory_limit_exceeded/fill.py", ROOMY).json());
    let run = format!("RUN_ID={}", id(&report, "run"));
    assert_has(
        &journal(&format!("{run} VERDICT=MLE"))[0],
        json!({"CAUSE": "memory_limit", "PRIORITY": "6", "_SYSTEMD_UNIT": "judged.service"}),
    );
    let kill = &journal(&format!("{run} CAUSE=memory_limit STEP=program"))[0];
    assert!(id(kill, "OOM_KILL").parse::<u32>().unwrap() >= 1 && id(kill, "MESSAGE").contains("oom_kill="), "{kill}");
    assert!(must(&format!("journalctl --catalog {run}")).contains("was stopped: memory_limit"));
    assert_eq!((main_pid(), property("ActiveState").as_str()), (daemon, "active"));

    let problem = Folder::wanting_ok(1);
    let cancelled = id(&ctl(&format!("run {} {} --detach", problem.path(), problem.write("a.sh", HELD))), "run");
    ctl(&format!("cancel {cancelled}"));
    assert_has(&journal(&format!("VERDICT=JE RUN_ID={cancelled}"))[0], json!({"LANGUAGE": "sh"}));
}

#[apply(only_in_guest!)]
fn a_program_shares_its_uid_with_neither_the_daemon_nor_another_and_the_daemon_has_two_capabilities() {
    let (_service, problem) = (installed(), Folder::wanting_ok(2));
    let run = begin("alice", &format!("run {} {} {ROOMY}", problem.path(), problem.write("a.sh", HELD)));
    let (programs, daemon) = (both_slots(), main_pid());
    let field = |pid: u32, name: &str| must(&format!("sed -n 's/^{name}:\\s*//p' /proc/{pid}/status"));
    let uids = [programs[0].pid, programs[1].pid, daemon, 1].map(|pid| field(pid, "Uid"));
    assert_eq!(std::collections::BTreeSet::from(uids.clone()).len(), 4, "{uids:?}");
    assert!(uids[0].starts_with("607") && uids[2].starts_with(&must("id -u judged")), "{uids:?}");
    assert_eq!([field(daemon, "CapEff"), field(daemon, "CapBnd")], ["00000000000000c0"; 2]);
    assert_eq!([field(programs[0].pid, "CapPrm"), field(programs[0].pid, "Groups")], ["0000000000000000", ""]);
    assert_eq!(fs::metadata("/var/lib/judged").unwrap().mode() & 0o777, 0o700);
    programs.iter().for_each(|program| host::signal(program.pid, SIGTERM));
    assert_eq!(Said::after(run).json()["verdict"], "AC");
}

#[apply(only_in_guest!)]
fn nothing_that_befalls_the_service_in_mid_run_loses_a_run_or_changes_a_verdict() {
    let (_service, problem) = (installed(), Folder::wanting_ok(1));
    let run = |name: &str, text: &str, flags: &str| {
        begin("alice", &format!("run {} {} {ROOMY} {flags}", problem.path(), problem.write(name, text)))
    };
    let launcher = |program: &Process| (0..3).fold(program.pid, |pid, _| host::process(pid).unwrap().parent);
    for event in ["restart", "daemon-reload", "kill the daemon", "kill a launcher"] {
        let held = [run("a.sh", HELD, ""), run("b.sh", HELD, "")];
        let (programs, daemon) = (both_slots(), main_pid());
        let queued = id(&Said::after(run("c.sh", "echo no", "--detach")).json(), "run");
        match event {
            "restart" => {
                must("systemctl restart --no-block judged");
                eventually("the drain", || (property("ActiveState") == "deactivating").then_some(()));
            }
            "daemon-reload" => drop(must("systemctl daemon-reload")),
            "kill the daemon" => host::signal(daemon, SIGKILL),
            _ => host::signal(launcher(&programs[0]), SIGKILL),
        }
        let dying =
            ["kill a launcher", "kill the daemon"].iter().position(|kill| *kill == event).map_or(0, |index| index + 1);
        eventually("programs to die", || {
            programs[..dying].iter().all(|program| !host::is_alive(program.pid)).then_some(())
        });
        // One that comes meanwhile waits on the socket.
        let late = run("d.sh", "echo ok", "");
        both_slots().iter().for_each(|program| host::signal(program.pid, SIGTERM));
        for client in held.into_iter().chain([late]) {
            let said = Said::after(client);
            assert!(said.status == 0 && said.json()["verdict"] == "AC", "after {event}: {said:?}");
        }
        assert_eq!(ctl(&format!("wait {queued}"))["verdict"], "WA", "after {event}");
        assert_eq!(main_pid() != daemon, ["restart", "kill the daemon"].contains(&event), "after {event}");
        assert_nothing_left();
    }
    // The limits have outlasted all that too.
    let hog = Said::after(run("e.sh", "head -c 30m /dev/zero >a", "--memory 16MiB")).json();
    assert_has(&hog, json!({"verdict": "MLE", "enforcement": "cgroup"}));
}

#[apply(only_in_guest!)]
fn a_reload_takes_a_good_config_and_fails_on_a_bad_one() {
    let (_service, daemon, config) = (installed(), main_pid(), fs::read_to_string(CONFIG).unwrap());
    fs::write(CONFIG, config.replace("# author = []", "author = ['@judged']")).unwrap();
    must("systemctl reload judged");
    let is_author = || ctl("whoami")["roles"] == json!(["submit", "author"]);
    eventually("the new role", || is_author().then_some(()));
    fs::write(CONFIG, "slot = 1").unwrap();
    assert_ne!(sh("systemctl reload judged").status, 0);
    assert!(
        id(&journal("_SYSTEMD_UNIT=judged.service PRIORITY=3 --grep kept")[0], "MESSAGE")
            .contains("unknown field `slot`")
    );
    assert!(is_author() && main_pid() == daemon);
    fs::write(CONFIG, config).unwrap();
    must("systemctl reload judged");
    eventually("the old roles", || (!is_author()).then_some(()));
}

#[apply(only_in_guest!)]
fn without_delegation_it_refuses_to_start_and_says_what_to_change() {
    let _service = installed();
    let with = |settings: &str| {
        must(&format!("systemctl stop judged.service && mkdir -p {DROP_IN}"));
        fs::write(format!("{DROP_IN}/test.conf"), format!("[Service]\n{settings}")).unwrap();
        sh("systemctl daemon-reload && systemctl start judged").status
    };
    assert_ne!(with("Delegate=no\nRestart=no"), 0);
    let said = id(journal("_SYSTEMD_UNIT=judged.service PRIORITY=3 --grep delegated").last().unwrap(), "MESSAGE");
    assert!(said.contains("Delegate=yes") && said.contains("--enforcement watchdog"), "{said}");

    // The other way that it names works too, as on a hybrid host.
    assert_eq!(with("Delegate=no\nExecStart=\nExecStart=judged --enforcement watchdog"), 0);
    assert_has(
        &judge("alice", "memory_limit_exceeded/fill.py", ROOMY).json(),
        json!({"verdict": "MLE", "enforcement": "watchdog"}),
    );
    assert_eq!(with(""), 0);
}

#[apply(only_in_guest!)]
fn the_socket_starts_it_the_watchdog_is_fed_and_metrics_have_a_socket_of_their_own() {
    let _service = installed();
    must("systemctl stop judged.service && systemctl start judged-metrics.socket");
    assert_eq!((property("ActiveState").as_str(), &ctl("queue")["slots"]), ("inactive", &json!(2)));
    let metrics =
        must("bash -c 'exec 3<>/dev/tcp/127.0.0.1/9464; printf \"GET /metrics HTTP/1.0\\r\\n\\r\\n\" >&3; cat <&3'");
    assert!(metrics.contains("\njudged_cgroups_dying "), "{metrics}");
    let fed = property("WatchdogTimestampMonotonic");
    eventually("the watchdog to be fed", || (property("WatchdogTimestampMonotonic") != fed).then_some(()));
    assert!(property("StatusText").contains("of 2 slots busy"));
}

#[apply(only_in_guest!)]
fn the_api_socket_serves_tokens_while_the_service_keeps_its_private_network() {
    let _service = installed();
    let guides = [
        include_str!("../../docs/guides/judge0.md").to_owned(),
        include_str!("../../docs/guides/piston.md").replace("add application", "add platform"),
        include_str!("../../docs/guides/sandbox-fusion.md").replace("add trainer", "add platform"),
    ];
    let [set_up, others @ ..] = guides.each_ref().map(|guide| guide.split("```").nth(1).unwrap());
    assert_eq!(others, [set_up; 2]);
    let token = must(&format!("set -e{}", set_up.strip_prefix("sh").unwrap().replace("sudo ", "")));
    let remote = |token: &str| {
        sh(&format!(
            "judgectl --json --url http://x:{token}@127.0.0.1:8700 run /srv/sum /srv/sum/submissions/accepted/sum.py {ROOMY}"
        ))
    };
    assert_has(&remote("wrong").json(), json!({"code": "unauthorized"}));
    assert_has(&remote(&token).json(), json!({"verdict": "AC", "enforcement": "cgroup"}));
    assert_eq!(property("PrivateNetwork"), "yes");
    eventually("the journal to name the token", || {
        sh("journalctl -q PRINCIPAL=token:platform").stdout.contains("AC").then_some(())
    });
    must("systemctl disable --now judged-api.socket && systemctl restart judged.service");
}

#[apply(only_in_guest!)]
fn the_package_has_its_parts_and_upgrade_and_removal_keep_the_data() {
    let (_service, problem) = (installed(), Folder::wanting_ok(1));
    let depends = must("dpkg-query --show --showformat '${Depends}' judged");
    assert_eq!(
        depends.split(", ").map(|it| it.split(' ').next().unwrap()).collect::<Vec<_>>(),
        ["libc6", "libgcc-s1", "systemd"]
    );
    must(
        "cd /usr/share && zgrep -q SIGHUP man/man8/judged.8.gz && zgrep -q Judge man/man1/judgectl-run.1.gz && grep -q userns judged/apparmor",
    );
    must("bash -c '. /usr/share/bash-completion/completions/judgectl && complete -p judgectl'");

    let report = ctl(&format!("run {} {}", problem.path(), problem.write("a.sh", "echo ok")));
    let (show, daemon, config) =
        (format!("show {}", id(&report, "run")), main_pid(), fs::read_to_string(CONFIG).unwrap());
    must("dpkg -i $JUDGED_TEST_PACKAGE");
    assert_eq!(
        (main_pid() != daemon, ctl(&show), fs::read_to_string(CONFIG).unwrap()),
        (true, report.clone(), config.clone())
    );

    must("dpkg --purge judged");
    assert_eq!(
        [CGROUP, "/run/judged.sock", CONFIG, "/var/lib/judged/judged.db"].map(|path| fs::exists(path).unwrap()),
        [false, false, false, true]
    );
    fs::create_dir_all("/etc/judged").and_then(|()| fs::write(CONFIG, config)).unwrap();
    must("dpkg -i --force-confold $JUDGED_TEST_PACKAGE");
    assert_eq!(ctl(&show), report);
}
