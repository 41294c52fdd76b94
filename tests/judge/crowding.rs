//! Other work on the host is not held against a program, even where it skews the ticks behind RLIMIT_CPU. Nor does
//! it help a program past a limit.
//!
//! These need two CPUs that are not emulated, and a kernel that has pressure figures and counts by ticks (no `nohz_full`).

use std::time::Duration;

use rustix::fs::{FallocateFlags, MemfdFlags, fallocate, ftruncate, memfd_create};
use serde_json::{Value, json};

use crate::daemon::judge_with_the_supervisor_stopped;
use crate::support::{Daemon, Folder, Said, Setup, assert_has, host};

fn assert_killed_for_ticks(case: &Value, words: &str) {
    assert_has(case, json!({"signal": 9, "evidence": {"killed_for": "cpu_limit"}}));
    assert!(case["evidence"]["cpu_ticks_ms"].as_f64() >= Some(4000.0), "{case}");
    assert!(case["explanation"].as_str().unwrap().contains(words), "{case}");
}

#[test]
fn a_program_within_its_limit_passes_though_its_ticks_are_a_second_past_it() {
    host::have_cpus_alone();
    let report = Daemon::start().judge_program("is_charged_3200_ms_of_ticks", "--cpu 2s --wall 30s");
    assert_has(&report, json!({"verdict": "AC"}));
}

#[test]
fn a_program_cannot_earn_a_je_by_timing_its_sleeps_to_the_ticks() {
    host::have_cpus_alone();
    for daemon in Setup::each_kind().map(Setup::start) {
        let report = daemon.judge_program("has_a_child_that_runs_only_at_ticks", "--cpu 2s --wall 30s");
        assert_has(&report, json!({"verdict": "TLE", "cases": [{"cause": "cpu_limit"}]}));
        assert_killed_for_ticks(&report["cases"][0], "at least twice the 2 s CPU limit");
    }
}

#[test]
fn a_death_by_the_backstop_while_the_supervisor_is_held_up_is_je() {
    host::have_cpus_alone();
    let report = judge_with_the_supervisor_stopped(&Daemon::with_config("retries = 0"), "runs_only_at_ticks");
    assert_has(&report, json!({"verdict": "JE", "cases": [{"cause": "setup_failed", "signal": 24}]}));
    assert!(report["error"].as_str().unwrap().contains("its supervisor was held up"), "{report}");
}

#[test]
fn the_waits_of_threads_that_work_in_turn_add_up_with_a_cgroup_and_without() {
    host::have_cpus_alone();
    let cpu = host::first_cpu();
    for ordinary_user in [false, true] {
        let config = format!("cpus = [{cpu}]\nretries = 0");
        let daemon = Setup { ordinary_user, config, slots: Some(1), ..Setup::default() }.start();
        // A CPU on which nothing waits would thin out any figure for the whole host.
        let _load = [host::Load::on(cpu, 3), host::Load::on(host::last_cpu(), 1)];
        for program in [
            "spins_in_one_brief_child_after_another",
            "spins_in_eight_threads_by_turns",
            "spins_in_eight_threads_that_hand_over_quickly",
            "spins_in_one_brief_thread_after_another",
        ] {
            let report = daemon.judge_program(program, "--cpu 2s --wall 2s --pids 16");
            assert_has(&report, json!({"verdict": "JE", "cases": [{"cause": "starved"}]}));
        }
    }
}

#[test]
fn a_hang_is_tle_however_crowded_another_cpu_is() {
    host::have_cpus_alone();
    let (cpu, other) = (host::first_cpu(), host::last_cpu());
    assert_ne!(cpu, other, "it takes two CPUs");
    let config = format!("cpus = [{cpu}]\nretries = 0");
    let daemon = Setup { ordinary_user: true, config, slots: Some(1), ..Setup::default() }.start();
    let _load = host::Load::on(other, 3);
    for program in ["hangs_once_its_child_has_worked", "polls_in_one_brief_thread_after_another"] {
        let report = daemon.judge_program(program, "--wall 2s");
        assert_has(&report, json!({"verdict": "TLE", "cases": [{"cause": "wall_limit"}]}));
    }
}

#[test]
fn cpu_time_that_cannot_be_counted_is_je_only_where_it_could_matter() {
    let folder = Folder::new();
    let (through, config) = (vec![folder.program("filters_ptrace")], "retries = 0".into());
    let daemon = Setup { ordinary_user: true, through, config, ..Setup::default() }.start();
    let report = daemon.judge_program("discards_400_children_that_die_of_a_signal", "--cpu 380ms");
    assert_has(&report, json!({"verdict": "JE", "cases": [{"cause": "unmeasured"}]}));
    assert!(report["error"].as_str().unwrap().contains("it ignored SIGCHLD"), "{report}");
    assert_eq!(daemon.judge_program("discards_400_children_that_die_of_a_signal", "--cpu 3000s")["verdict"], "AC");
    assert_eq!(daemon.judge_program("computes_in_three_children", "--cpu 1250ms")["verdict"], "AC");
}

#[test]
fn children_whose_cpu_time_is_lost_hide_no_shared_memory() {
    // The faults of other tests would raise the bound, and so could hide a mistake in it.
    host::have_cpus_alone();
    let folder = Folder::new();
    for through in [vec![], vec![folder.program("filters_ptrace")]] {
        let daemon = Setup { ordinary_user: true, through, config: "retries = 0".into(), ..Setup::default() }.start();
        for (name, memory) in [
            ("has_brief_ignored_children_fill_shared_memory", 48),
            ("has_ignored_children_fill_shared_memory_as_they_end", 8),
            ("has_brief_children_fill_3_mib_and_takes_6", 8),
        ] {
            let case = |mib: u32| {
                daemon.judge_program(name, &format!("--memory {mib}MiB --cpu 3000s --pids 32"))["cases"][0].take()
            };
            let over = case(memory);
            assert!(over["cause"] == "memory_limit" || over["cause"] == "unmeasured", "{name}: {over}");
            assert_has(&case(1024), json!({"verdict": "AC"}));
        }
    }
}

#[test]
#[ignore = "needs root: scripts/test runs it"]
fn beside_work_that_leaves_it_every_tick_a_program_is_retried_and_then_je() {
    host::have_cpus_alone();
    let (cpu, folder) = (host::first_cpu(), Folder::new());
    let daemon = Setup { config: format!("cpus = [{cpu}]\nretries = 1"), ..Setup::default() }.start();
    let _load = host::Load::in_real_time(cpu, &folder.program("runs_only_between_ticks"));
    let report = daemon.judge_program("spins", "--cpu 2s --wall 30s");
    assert_has(&report, json!({"verdict": "JE", "cases": [{"cause": "starved", "attempts": 2}]}));
    assert_killed_for_ticks(&report["cases"][0], "the host is too busy to judge a 2 s CPU limit");
}

#[test]
fn a_neighbours_shared_memory_is_not_held_against_a_program() {
    host::have_cpus_alone();
    let (daemon, problem) = (Setup { ordinary_user: true, ..Setup::default() }.start(), Folder::wanting_ok(1));
    let run = daemon.begin(problem.path(), &problem.program("reserves_shared_memory_and_sleeps"), "--memory 48MiB");
    host::await_program(daemon.pid(), "reserves_shared_memory_and_sleeps");
    assert_eq!(daemon.judge_program("holds_96_mib_shared", "")["verdict"], "AC");
    assert_has(&Said::after(run).json(), json!({"verdict": "AC"}));
}

#[test]
fn shared_memory_that_a_neighbour_frees_hides_none_of_a_programs() {
    host::have_cpus_alone();
    let (daemon, problem) = (Setup { ordinary_user: true, ..Setup::default() }.start(), Folder::wanting_ok(1));
    for name in [
        "hides_shared_memory_slowly",
        "forks_and_hides_shared_memory_slowly",
        "has_ignored_children_fill_shared_memory",
    ] {
        let neighbour = memfd_create("neighbour", MemfdFlags::CLOEXEC).unwrap();
        fallocate(&neighbour, FallocateFlags::empty(), 0, 512 << 20).unwrap();
        let run = daemon.begin(problem.path(), &problem.program(name), "--memory 48MiB");
        host::await_program(daemon.pid(), name);
        for mib in (0..512).rev() {
            ftruncate(&neighbour, mib << 20).unwrap();
            std::thread::sleep(Duration::from_millis(1));
        }
        let case = &Said::after(run).json()["cases"][0];
        // The neighbour also disturbs the check of what the kill has freed, so the judge may be unable to tell.
        assert!(case["cause"] == "memory_limit" || case["cause"] == "unmeasured", "{name}: {case}");
    }
}
