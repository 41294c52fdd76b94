//! A launcher keeps to one CPU while it starts short programs. No program does, and no program can see it.

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use serde_json::json;

use crate::support::eval::{Job, function_task, solution};
use crate::support::{Daemon, Setup, eventually, host};

/// Each prints how many CPUs it has had from its start, after sleeping for the milliseconds in its input.
const IN_C: (&str, &str) = (
    "a.c",
    r#"#define _GNU_SOURCE
    #include <sched.h>
    #include <stdio.h>
    #include <unistd.h>
    int main() {
        cpu_set_t set;
        int pause;
        return sched_getaffinity(0, sizeof set, &set) || scanf("%d", &pause) != 1 || usleep(pause * 1000)
            || printf("%d", CPU_COUNT(&set)) < 0;
    }"#,
);
const IN_PYTHON: (&str, &str) =
    ("a.py", "import os, time\ncpus = os.sched_getaffinity(0)\ntime.sleep(int(input()) / 1000)\nprint(len(cpus))");

fn programs_cpus(daemon: &Daemon, (name, text): (&str, &str), pause: u32) -> u32 {
    let (source, stdin) = (json!({"name": name, "content": {"text": text}}), json!({"text": pause.to_string()}));
    let report = daemon.http("POST /v1/executions", json!({"source": source, "stdin": stdin, "record": false})).json();
    report["cases"][0]["stdout"].as_str().and_then(|it| it.trim().parse().ok()).unwrap_or_else(|| panic!("{report}"))
}

/// Returns `None` if the process has ended.
fn cpus_of(pid: u32) -> Option<u32> {
    sched_getaffinity(Pid::from_raw(pid.cast_signed())).ok().map(|cpus| cpus.count())
}

fn all_cpus() -> u32 {
    sched_getaffinity(None).unwrap().count()
}

fn with_one_slot(setup: Setup) -> Daemon {
    Setup { slots: Some(1), config: "languages.python.requires = ['/usr/bin/python3']".into(), ..setup }.start()
}

/// Executes the program again and again, until its launcher keeps to one CPU both before and after an execution.
fn reach_a_burst(daemon: &Daemon, program: (&str, &str)) {
    let (launcher, mut at_home_in_a_row) = (daemon.launchers()[0], 0);
    let mut stays_at_home = |_| {
        assert_eq!(programs_cpus(daemon, program, 0), all_cpus());
        at_home_in_a_row = if cpus_of(launcher) == Some(1) { at_home_in_a_row + 1 } else { 0 };
        at_home_in_a_row > 1
    };
    eventually("the launcher to keep to one CPU", || (0..20).any(&mut stays_at_home).then_some(()));
}

fn await_all_free(daemon: &Daemon) {
    let is_free = |process: &host::Process| cpus_of(process.pid).is_none_or(|cpus| cpus == all_cpus());
    eventually("every process to have all the CPUs", || {
        host::descendants(daemon.pid()).iter().all(is_free).then_some(())
    });
}

#[test]
fn a_program_in_a_burst_has_all_the_cpus_on_every_kind_of_daemon() {
    for daemon in Setup::each_kind().map(with_one_slot) {
        reach_a_burst(&daemon, IN_C);
        await_all_free(&daemon);
        assert_eq!(programs_cpus(&daemon, IN_C, 0), all_cpus());
    }
}

#[test]
fn a_fork_has_all_the_cpus_even_if_its_zygote_kept_to_one_in_an_earlier_burst() {
    for ordinary_user in [false, true] {
        let daemon = with_one_slot(Setup { ordinary_user, ..Setup::default() });
        reach_a_burst(&daemon, IN_PYTHON);
        programs_cpus(&daemon, IN_C, 100);
        assert_eq!(programs_cpus(&daemon, IN_PYTHON, 0), all_cpus());
    }
}

#[test]
fn a_fork_of_the_zygote_for_numpy_has_all_the_cpus_after_a_burst() {
    // The import chooses the zygote, whether or not numpy is installed.
    let source = format!("{}\nimport numpy", IN_PYTHON.1);
    for ordinary_user in [false, true] {
        let daemon = with_one_slot(Setup { ordinary_user, ..Setup::default() });
        reach_a_burst(&daemon, IN_C);
        (0..5).for_each(|_| assert_eq!(programs_cpus(&daemon, ("a.py", &source), 0), all_cpus()));
    }
}

#[test]
fn both_sides_of_a_function_task_have_all_the_cpus_after_a_burst() {
    let (daemon, count) = (with_one_slot(Setup::default()), "len(__import__('os').sched_getaffinity(0))");
    let code = format!("f = lambda: {count}");
    let task = function_task("t", &code, &format!("assert candidate() == {count} == {}", all_cpus()));
    let job = Job::new(&daemon, &[task], &Vec::from_iter((0..20).map(|n| solution("t", &format!("{code} # {n}")))));
    reach_a_burst(&daemon, IN_C);
    assert_eq!((job.run("").status, job.verdicts()), (0, ["AC"; 20].join(" ")));
}

#[test]
fn a_fork_after_a_burst_follows_a_change_of_the_daemons_cpus() {
    let daemon = with_one_slot(Setup::default());
    reach_a_burst(&daemon, IN_PYTHON);
    let mut only = CpuSet::new();
    only.set(host::last_cpu());
    sched_setaffinity(Pid::from_raw(daemon.pid().cast_signed()), &only).unwrap();
    assert_eq!(programs_cpus(&daemon, IN_PYTHON, 0), 1);
}

#[test]
fn a_long_program_ends_a_burst_while_it_runs() {
    let daemon = with_one_slot(Setup::default());
    reach_a_burst(&daemon, IN_PYTHON);
    std::thread::scope(|threads| {
        let long = threads.spawn(|| programs_cpus(&daemon, IN_PYTHON, 3_000));
        await_all_free(&daemon);
        assert!(!long.is_finished());
        assert_eq!(long.join().unwrap(), all_cpus());
    });
}

#[test]
fn a_program_cannot_read_the_cpus_of_its_init() {
    let asks = "import os\ntry: os.sched_getaffinity(1)\nexcept OSError as error: print(error.errno)";
    assert_eq!(programs_cpus(&with_one_slot(Setup::default()), ("a.py", asks), 0), libc::ENOSYS.cast_unsigned());
}

#[test]
fn pinned_programs_stay_pinned_and_their_launchers_stay_free() {
    let daemon = Setup { slots: Some(1), config: format!("cpus = [{}]", host::last_cpu()), ..Setup::default() }.start();
    let launcher = daemon.launchers()[0];
    (0..20).for_each(|_| assert_eq!((programs_cpus(&daemon, IN_C, 0), cpus_of(launcher)), (1, Some(all_cpus()))));
}
