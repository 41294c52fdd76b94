//! Each way in which a program can stop gets its true cause, as root and as an ordinary user,
//! with isolation and without.

use serde_json::{Value, json};

use crate::support::guest::{also_in_guest, apply};
use crate::support::{Daemon, Folder, Setup, assert_has, has, host, is_emulated, under_cgroup};

/// A program of `programs.c`, its limits, and what its case must say.
type Row<'a> = (&'a str, &'a str, Value);

fn check(setups: impl Iterator<Item = Setup>, rows: &[Row]) {
    let mut wrong = Vec::new();
    // On an emulated CPU, the kinds of daemon divide the rows among them. On a real one, each kind gets every row.
    let setups: Vec<_> = setups.collect();
    let step = if is_emulated() { setups.len() } else { 1 };
    for (first, setup) in (0..step).cycle().zip(setups).filter(|(first, _)| *first < rows.len()) {
        let daemon = setup.start();
        for (program, flags, wanted) in rows.iter().skip(first).step_by(step) {
            let report = daemon.judge_program(program, flags);
            let case = &report["cases"][0];
            let kernel_agrees = !under_cgroup()
                || (case["evidence"]["oom_kill"].as_u64() > Some(0)) == (case["cause"] == "memory_limit");
            if !has(case, wanted) || report["verdict"] != wanted["verdict"] || !kernel_agrees {
                wrong.push(format!("{program} under {:?}: wanted {wanted}, got {case}", daemon.setup));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

fn isolated() -> impl Iterator<Item = Setup> {
    Setup::each_kind().filter(|setup| !setup.no_isolation)
}

fn is(verdict: &str, cause: &str) -> Value {
    json!({"verdict": verdict, "cause": cause})
}

fn passes() -> Value {
    json!({"verdict": "AC", "cause": "exited", "exit_code": 0})
}

#[apply(also_in_guest!)]
#[test]
fn a_signal_or_exit_status_is_never_taken_for_a_limit() {
    let signaled = |signal| json!({"verdict": "RE", "cause": "signaled", "signal": signal, "exit_code": null});
    let exited = |code| json!({"verdict": "RE", "cause": "exited", "signal": null, "exit_code": code});
    check(
        Setup::each_kind(),
        &[
            ("raises_sigkill", "", signaled(9)),
            ("kills_its_process_group", "", signaled(9)),
            ("raises_sigxcpu", "", signaled(24)),
            ("aborts", "", signaled(6)),
            ("exits_137", "", exited(137)),
            ("exits_127", "", exited(127)),
        ],
    );
}

#[apply(also_in_guest!)]
#[test]
fn cpu_time_is_that_of_the_whole_process_tree() {
    check(
        Setup::each_kind(),
        &[
            (
                "spins_through_sigxcpu",
                "--cpu 200ms",
                json!({"verdict": "TLE", "cause": "cpu_limit", "evidence": {"killed_for": "cpu_limit"}}),
            ),
            ("computes_for_400_ms", "--cpu 250ms", is("TLE", "cpu_limit")),
            ("computes_in_three_children", "--cpu 700ms", is("TLE", "cpu_limit")),
            ("computes_in_children_that_nobody_reaps", "--cpu 600ms", is("TLE", "cpu_limit")),
            ("naps", "--cpu 250ms", passes()),
        ],
    );
}

/// An ordinary user's daemon has no cgroup under `watchdog`, and then the kernel credits such children to nobody.
#[apply(also_in_guest!)]
#[test]
fn the_cpu_time_of_brief_children_counts_though_sigchld_is_ignored() {
    let over = [
        "ignores_400_children_of_1_ms",
        "discards_400_children_that_die_of_a_signal",
        "waits_for_200_children_and_ignores_200",
    ];
    check(Setup::each_kind(), &over.map(|name| (name, "--cpu 380ms", is("TLE", "cpu_limit"))));
    check(Setup::each_kind(), &[("ignores_a_child_and_uses_signals", "--cpu 1s", passes())]);
}

#[apply(also_in_guest!)]
#[test]
fn a_program_that_waits_meets_the_wall_deadline() {
    let killed = json!({"verdict": "TLE", "cause": "wall_limit", "signal": 9});
    check(
        Setup::each_kind(),
        &["sleeps", "stops_itself", "closes_its_output_and_sleeps"].map(|name| (name, "--wall 500ms", killed.clone())),
    );
}

#[apply(also_in_guest!)]
#[test]
fn a_peak_too_brief_to_be_sampled_is_mle_under_a_small_limit_too() {
    let problem = Folder::wanting_ok(20);
    let daemon = Daemon::start();
    let report = daemon.judge(problem.path(), &problem.program("peaks_at_10_mib_at_once"), "--memory 4MiB");
    assert_has(&report, json!({"cases": vec![json!({"cause": "memory_limit"}); 20]}));
}

#[test]
fn the_launchers_own_pages_never_count_against_a_small_limit() {
    let problem = Folder::wanting_ok(2_000);
    let report = Daemon::start().judge(problem.path(), &problem.program("passes"), "--memory 2MiB");
    assert_eq!((&report["verdict"], &report["passed"]), (&json!("AC"), &json!(2_000)));
}

#[apply(also_in_guest!)]
#[test]
fn memory_over_the_limit_is_mle_wherever_it_is_held() {
    let row = |name| (name, "--memory 48MiB", is("MLE", "memory_limit"));
    let anywhere = [
        "peaks_at_64_mib",
        "holds_96_mib_in_a_child",
        "holds_96_mib_after_main_ends",
        "holds_96_mib_shared",
        "holds_20_mib_in_each_of_four",
        "hides_memory_in_memfds",
        "recurses_through_120_mib",
    ];
    check(Setup::each_kind(), &anywhere.map(row));
    // Without isolation these would be the host's own files and segments.
    check(isolated(), &["hides_memory_in_files", "hides_memory_in_segments"].map(row));
}

#[apply(also_in_guest!)]
#[test]
fn memory_that_the_kernel_holds_for_a_program_counts() {
    // The watchdog of an ordinary user goes by the host's shared memory, which other tests would move.
    host::have_cpus_alone();
    let row = |name| (name, "--memory 48MiB --open-files 1024", is("MLE", "memory_limit"));
    let anywhere = [
        "hides_shared_memory_by_unmapping_its_pages",
        "hides_shared_memory_behind_single_pages",
        "hides_shared_memory_in_one_page_mappings",
        "hides_memory_behind_dev_zero",
        "hides_memory_in_pipes",
    ];
    check(Setup::each_kind(), &anywhere.map(row));
    // The watchdog of an ordinary user may be unable to tell for these.
    let if_measured = ["hides_shared_memory_as_it_shrinks_a_file", "has_its_children_fill_shared_memory"];
    check(Setup::each_kind().filter(|setup| setup.is_root() || under_cgroup()), &if_measured.map(row));
    let in_namespaces = [
        "hides_memory_in_closed_memfds",
        "hides_memory_in_message_queues",
        "hides_memory_in_semaphores",
        "hides_memory_in_sockets",
        "hides_memory_in_closed_sockets",
    ];
    check(isolated(), &in_namespaces.map(row));
}

#[apply(also_in_guest!)]
#[test]
fn memory_that_the_kernel_could_hold_for_a_program_is_free() {
    let fitting = [
        "reserves_a_gib_of_shared_memory",
        "shares_one_mapping_after_another",
        "opens_200_empty_sockets_and_pipes",
        "keeps_400_sockets_whose_peers_are_closed",
        "maps_shared_memory_3000_times_under_a_timer",
        "shares_a_mib_and_makes_garbage",
        "shares_many_brief_mappings_near_its_limit",
        "uses_a_memfd",
    ];
    check(Setup::each_kind(), &fitting.map(|name| (name, "--memory 48MiB --open-files 1024", passes())));
}

#[apply(also_in_guest!)]
#[test]
fn memory_that_the_watchdog_cannot_see_is_no_pass() {
    let wanted = if under_cgroup() { is("MLE", "memory_limit") } else { is("JE", "unmeasured") };
    check(isolated(), &[("hides_memory_in_pipes_in_transit", "--memory 48MiB", wanted)]);
}

#[test]
fn shared_memory_that_is_hard_to_see_is_no_pass() {
    for setup in Setup::each_kind() {
        let daemon = setup.start();
        for name in [
            "hides_shared_memory_as_it_shrinks_a_file",
            "hides_shared_memory_by_moving_it",
            "hides_shared_memory_among_empty_mappings",
            "has_its_children_fill_shared_memory",
        ] {
            let case = &daemon.judge_program(name, "--memory 48MiB")["cases"][0];
            let cannot_tell = !daemon.setup.is_root() && case["cause"] == "unmeasured";
            assert!(case["cause"] == "memory_limit" || cannot_tell, "{name} under {:?}: {case}", daemon.setup);
        }
    }
    check(isolated(), &[("gets_no_huge_pages_of_shared_memory", "", passes())]);
}

#[test]
fn only_root_can_tell_that_a_large_shared_mapping_may_still_fit() {
    host::have_cpus_alone();
    for setup in isolated() {
        let is_root = setup.is_root();
        let row =
            |name, own| (name, "--memory 48MiB --output 32MiB", if is_root { own } else { is("JE", "unmeasured") });
        let rows = [
            row("reserves_shared_memory_and_makes_garbage", passes()),
            row("has_its_children_fill_40_mib_and_prints_16", is("WA", "exited")),
        ];
        check([setup].into_iter(), &rows);
    }
}

#[apply(also_in_guest!)]
#[test]
fn an_allocation_larger_than_the_host_is_mle_unless_the_program_does_without() {
    let refused = json!({"verdict": "MLE", "cause": "heap_limit"});
    let overcommits = std::fs::read_to_string("/proc/sys/vm/overcommit_memory").unwrap().trim() == "1";
    let wanted = if overcommits { is("MLE", "memory_limit") } else { refused };
    check(
        Setup::each_kind(),
        &[
            ("asks_for_a_tib", "--memory 48MiB", wanted.clone()),
            ("asks_for_a_stack_of_a_tib", "--memory 48MiB", wanted),
            ("goes_on_without_a_tib", "", passes()),
        ],
    );
}

#[apply(also_in_guest!)]
#[test]
fn limits_hold_in_a_container_whose_runtime_intercepts_system_calls() {
    let folder = Folder::new();
    let through = vec![folder.program("takes_the_only_listener")];
    check(
        [Setup { ordinary_user: true, through, ..Setup::default() }].into_iter(),
        &[
            ("ignores_400_children_of_1_ms", "--cpu 300ms", is("TLE", "cpu_limit")),
            ("hides_shared_memory_by_unmapping_its_pages", "--memory 48MiB", is("MLE", "memory_limit")),
            ("uses_a_memfd", "--memory 48MiB", passes()),
        ],
    );
}

#[apply(also_in_guest!)]
#[test]
fn a_stack_overflow_is_mle_whatever_the_size_of_the_input() {
    let problem = Folder::with(&[("1.in", &"unread\n".repeat(1 << 20)), ("1.ans", "ok")]);
    let report = Daemon::start().judge(problem.path(), &problem.program("recurses_through_120_mib"), "--memory 48MiB");
    assert_has(&report, json!({"cases": [is("MLE", "memory_limit")]}));
}

#[apply(also_in_guest!)]
#[test]
fn memory_counts_once_and_only_when_touched() {
    let fitting = [
        "holds_40_mib",
        "shares_32_mib_with_children",
        "shares_32_mib_through_vfork",
        "reserves_8_gib",
        "touches_a_byte_in_every_2_mib",
        "recurses_through_30_mib",
        "raises_its_stack_limit_and_recurses",
    ];
    check(Setup::each_kind(), &fitting.map(|name| (name, "--memory 48MiB", passes())));
    check(Setup::each_kind(), &[("passes", "--memory 2MiB", passes())]);
}

#[apply(also_in_guest!)]
#[test]
fn input_and_output_cost_the_program_no_memory() {
    let large = "0123456789abcde\n".repeat(2 << 20);
    let copy = Folder::with(&[("1.in", &large), ("1.ans", &large)]);
    let map = Folder::with(&[("1.in", &large), ("1.ans", "ok")]);
    for daemon in isolated().map(Setup::start) {
        let copied = daemon.judge(copy.path(), &copy.program("copies_its_input"), "--memory 8MiB");
        assert_has(&copied, json!({"verdict": "AC", "cases": [{"stdout_bytes": 32 << 20}]}));
        assert_has(
            &daemon.judge(map.path(), &map.program("maps_its_input"), "--memory 8MiB"),
            json!({"verdict": "AC"}),
        );
    }
}

#[apply(also_in_guest!)]
#[test]
fn the_process_limit_counts_the_programs_own_threads_and_processes() {
    check(isolated(), &[("gets_exactly_5_threads", "--pids 5", passes())]);
    // RLIMIT_NPROC refuses a fork and keeps no count, so there the cause is only how the program ended.
    let refused = is("RE", if under_cgroup() { "pids_limit" } else { "exited" });
    check(isolated(), &[("needs_24_processes", "--pids 8", refused)]);
    check(
        Setup::each_kind().filter(|setup| setup.no_isolation),
        &[("needs_24_processes", "--pids 8", is("RE", "pids_limit"))],
    );
}

/// Each daemon checks that nothing is left when it is dropped.
#[apply(also_in_guest!)]
#[test]
fn what_a_program_leaves_behind_is_removed_and_not_waited_for() {
    check(
        Setup::each_kind(),
        &[("leaves_a_daemon_behind", "--wall 20s", passes()), ("locks_its_own_folder", "", passes())],
    );
}

#[apply(also_in_guest!)]
#[test]
fn output_is_judged_by_its_bytes() {
    let over = json!({"verdict": "OLE", "cause": "output_limit", "stdout_bytes": 4097});
    check(
        Setup::each_kind(),
        &[
            ("writes_4096_bytes", "--output 4096", json!({"verdict": "AC", "stdout_bytes": 4096})),
            ("writes_4097_bytes", "--output 4096", over.clone()),
            ("floods_whatever_happens", "--output 4096", over),
            ("floods_stderr", "--output 4096", json!({"verdict": "AC", "evidence": {"stderr_bytes": 2 << 20}})),
            ("writes_a_large_file", "--output 4096", json!({"verdict": "RE", "cause": "signaled", "signal": 25})),
            ("writes_bytes_that_are_no_text", "", is("WA", "exited")),
            ("reopens_stdin_and_stdout", "", passes()),
        ],
    );
}

#[apply(also_in_guest!)]
#[test]
fn a_program_starts_from_a_fixed_state() {
    check(
        Setup::each_kind(),
        &[
            ("inherits_nothing", "", passes()),
            ("has_its_rlimits", "--cpu 1.5s --output 4096 --memory 48MiB --open-files 20", passes()),
        ],
    );
}

#[apply(also_in_guest!)]
#[test]
fn an_isolated_program_has_nothing_of_the_host() {
    let checks = [
        "has_no_privileges",
        "sees_nothing_of_the_host",
        "has_no_network",
        "is_refused_what_namespaces_share",
        "cannot_change_its_input",
        "asks_to_be_scheduled_otherwise_in_vain",
    ];
    check(isolated(), &checks.map(|name| (name, "", passes())));
}

#[apply(also_in_guest!)]
#[test]
fn an_isolated_program_gets_the_answers_of_an_ordinary_linux() {
    check(isolated(), &[("makes_the_calls_of_an_ordinary_program", "", passes())]);
}

#[apply(also_in_guest!)]
#[test]
fn nothing_of_one_case_is_visible_to_the_next() {
    let problem = Folder::wanting_ok(6);
    for daemon in isolated().map(Setup::start) {
        assert_has(
            &daemon.judge(problem.path(), &problem.program("finds_no_earlier_case"), ""),
            json!({"verdict": "AC", "passed": 6}),
        );
    }
}

#[apply(also_in_guest!)]
#[test]
fn limits_hold_in_a_container_that_filters_clone3() {
    let folder = Folder::new();
    let setup = Setup { no_isolation: true, through: vec![folder.program("filters_clone3")], ..Setup::default() };
    check(
        [setup].into_iter(),
        &[
            ("spins", "--cpu 200ms", is("TLE", "cpu_limit")),
            ("holds_96_mib", "--memory 48MiB", is("MLE", "memory_limit")),
        ],
    );
}

fn on_one_cpu(slots: usize, config: &str) -> Daemon {
    host::have_cpus_alone();
    let cpu = host::first_cpu();
    Setup {
        slots: Some(slots),
        config: config.into(),
        through: vec!["taskset".into(), "-c".into(), cpu.to_string()],
        ..Setup::default()
    }
    .start()
}

#[apply(also_in_guest!)]
#[test]
fn a_program_starved_by_other_work_is_retried_and_then_je() {
    let problem = Folder::wanting_ok(8);
    let report = on_one_cpu(8, "retries = 1").judge(problem.path(), &problem.program("spins"), "--cpu 900ms --wall 1s");
    assert_has(&report, json!({"verdict": "JE"}));
    assert_has(&report["cases"][0], json!({"verdict": "JE", "cause": "starved", "attempts": 2}));
}

#[apply(also_in_guest!)]
#[test]
fn a_program_that_crowds_out_its_own_threads_is_not_starved() {
    assert_has(
        &on_one_cpu(1, "").judge_program("spins_in_six_threads", "--wall 1s")["cases"][0],
        is("TLE", "wall_limit"),
    );
}
