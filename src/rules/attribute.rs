//! Works out a cause from the evidence, and a verdict from the cause (docs/verdicts.md).

use crate::model::{CaseReport, Cause, Evidence, Execution, KillReason, Limits, Time, Verdict};

/// Why the program stopped. The first rule that matches wins.
pub fn attribute(evidence: &Evidence, limits: &Limits) -> Cause {
    let counted = |counter: Option<u64>| counter.is_some_and(|count| count > 0);
    if evidence.setup_error.is_some() {
        return Cause::SetupFailed;
    }
    if counted(evidence.oom_kill) {
        return if counted(evidence.oom) { Cause::MemoryLimit } else { Cause::HostOom };
    }
    if evidence.watchdog_memory.is_some() {
        return Cause::MemoryLimit;
    }
    if evidence.memory_uncounted.is_some() {
        return Cause::Unmeasured;
    }
    match evidence.killed_for {
        Some(KillReason::Wall) if is_starved(evidence, limits) => Cause::Starved,
        Some(KillReason::Wall) => Cause::WallLimit,
        Some(KillReason::Cpu) if is_charged_for_others(evidence, limits) => Cause::Starved,
        Some(KillReason::Cpu) => Cause::CpuLimit,
        Some(KillReason::Memory) => Cause::MemoryLimit,
        Some(KillReason::Output) => Cause::OutputLimit,
        Some(KillReason::Pids) => Cause::PidsLimit,
        Some(KillReason::DialogueOver) => Cause::DialogueOver,
        Some(KillReason::Cancelled) => Cause::Cancelled,
        None if evidence.stdout > limits.output => Cause::OutputLimit,
        None if evidence.cpu > limits.cpu => Cause::CpuLimit,
        None if evidence.cpu_uncounted.is_some_and(|more| more > limits.cpu.saturating_sub(evidence.cpu)) => {
            Cause::Unmeasured
        }
        None if !evidence.ended_badly() => Cause::Exited,
        None if evidence.was_refused_memory() => Cause::HeapLimit,
        None if counted(evidence.pids_max) => Cause::PidsLimit,
        None if counted(evidence.host_oom_kill) => Cause::HostOom,
        None if evidence.signal.is_some() => Cause::Signaled,
        None if evidence.exit_code.is_some() => Cause::Exited,
        // No ending was recorded, so nothing can be said about the program.
        None => Cause::SetupFailed,
    }
}

/// Whether the program would still have had time, had it not waited for a CPU.
fn is_starved(evidence: &Evidence, limits: &Limits) -> bool {
    let own = evidence.wall.saturating_sub(evidence.interactor_time.unwrap_or_default());
    evidence.cpu <= limits.cpu && evidence.cpu_wait.is_some_and(|wait| own.saturating_sub(wait) < limits.wall)
}

/// Whether other work on the host explains why the program's ticks exceed its CPU time. A program can also cause that
/// by timing its sleeps, which must not get it a JE. The measured wait is a lower bound, so it has to cover only half
/// of the difference.
fn is_charged_for_others(evidence: &Evidence, limits: &Limits) -> bool {
    let explains = |(ticks, wait): (Time, Time)| wait >= ticks.saturating_sub(evidence.cpu).times(0.5);
    evidence.cpu <= limits.cpu && evidence.cpu_ticks.zip(evidence.cpu_wait).is_some_and(explains)
}

/// Returns the verdict that the cause alone decides, or `None` after a clean exit, when the output decides.
pub fn failure(cause: Cause, evidence: &Evidence) -> Option<Verdict> {
    match cause {
        Cause::SetupFailed | Cause::HostOom | Cause::Starved | Cause::Unmeasured | Cause::Cancelled => {
            Some(Verdict::JudgeError)
        }
        Cause::MemoryLimit | Cause::HeapLimit => Some(Verdict::MemoryLimit),
        Cause::CpuLimit | Cause::WallLimit => Some(Verdict::TimeLimit),
        Cause::DialogueOver => Some(Verdict::WrongAnswer),
        Cause::OutputLimit => Some(Verdict::OutputLimit),
        Cause::PidsLimit | Cause::Signaled => Some(Verdict::RuntimeError),
        Cause::Exited => evidence.ended_badly().then_some(Verdict::RuntimeError),
    }
}

/// The verdict of a program that exited cleanly, and whose output is wrong. In several languages the exit status is 0
/// even after an error has ended the thread that did the work.
pub fn of_wrong_output(evidence: &Evidence) -> Verdict {
    match evidence.thread_crash {
        None => Verdict::WrongAnswer,
        Some(_) if evidence.was_refused_memory() => Verdict::MemoryLimit,
        Some(_) => Verdict::RuntimeError,
    }
}

/// Whether an interactor has run out of time because the candidate kept the dialogue going. An interactor that hangs
/// leaves the candidate silent. `limits` are the candidate's.
pub fn was_kept_busy(interactor: &Execution, candidate: &Evidence, limits: &Limits) -> bool {
    // The two sides do not start at exactly the same time.
    const SKEW: Time = Time::from_micros(100_000);
    let end = interactor.evidence.wall;
    matches!(interactor.cause, Cause::CpuLimit | Cause::WallLimit)
        && candidate.wall >= end.saturating_sub(SKEW)
        && candidate.active_until.is_some_and(|until| until > limits.cpu && until >= end.times(0.75))
}

/// Whether a case is JE through the fault of its checker, interactor or tests, while the judge ran both sides
/// correctly.
pub fn blames_its_helper(case: &CaseReport) -> bool {
    let mut sides = case.checker.as_deref().into_iter().chain([&case.execution]);
    case.error.is_some() && sides.all(|side| failure(side.cause, &side.evidence) != Some(Verdict::JudgeError))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::model::StatedLimits;

    /// 2 s of CPU, 5 s of wall time and 64 MiB of output.
    fn limits() -> Limits {
        StatedLimits::default().resolve().unwrap()
    }

    fn evidence(fields: &Value) -> Evidence {
        let mut all = serde_json::to_value(Evidence::default()).unwrap();
        all.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        serde_json::from_value(all).unwrap()
    }

    #[test]
    fn each_kind_of_evidence_has_its_cause_and_verdict() {
        let full = 64 << 20;
        let for_ticks =
            |cpu, wait| json!({"killed_for": "cpu_limit", "cpu_ticks_ms": 5000, "cpu_ms": cpu, "cpu_wait_ms": wait});
        for (fields, expected) in [
            (json!({"setup_error": "mount", "oom": 1, "oom_kill": 1}), "setup_failed JE"),
            (json!({}), "setup_failed JE"),
            (json!({"signal": 9, "oom": 0, "oom_kill": 1, "killed_for": "cpu_limit"}), "host_oom JE"),
            (json!({"signal": 9, "oom": 1, "oom_kill": 1, "killed_for": "wall_limit"}), "memory_limit MLE"),
            (json!({"exit_code": 0, "oom": 1, "oom_kill": 1}), "memory_limit MLE"),
            (json!({"exit_code": 0, "oom": 1, "oom_kill": 0}), "exited"),
            (json!({"exit_code": 0, "watchdog_memory_bytes": 1, "cpu_ms": 9000}), "memory_limit MLE"),
            (json!({"exit_code": 0, "memory_bytes": 1u64 << 40}), "exited"),
            (json!({"signal": 9, "killed_for": "wall_limit", "wall_ms": 7500, "cpu_wait_ms": 2501}), "starved JE"),
            (json!({"signal": 9, "killed_for": "wall_limit", "wall_ms": 7500, "cpu_wait_ms": 2500}), "wall_limit TLE"),
            (
                json!({"signal": 9, "killed_for": "wall_limit", "wall_ms": 7500, "cpu_wait_ms": 5000, "cpu_ms": 2001}),
                "wall_limit TLE",
            ),
            (for_ticks(2000, 1500), "starved JE"),
            (for_ticks(2000, 1499), "cpu_limit TLE"),
            (for_ticks(2001, 3000), "cpu_limit TLE"),
            (json!({"signal": 9, "killed_for": "cpu_limit", "stdout_bytes": full + 1}), "cpu_limit TLE"),
            (json!({"signal": 9, "killed_for": "output_limit", "cpu_ms": 9000}), "output_limit OLE"),
            (
                json!({"signal": 9, "killed_for": "wall_limit", "wall_ms": 9500, "cpu_wait_ms": 2501, "interactor_ms": 2000}),
                "starved JE",
            ),
            (json!({"signal": 9, "killed_for": "dialogue_over"}), "dialogue_over WA"),
            (json!({"signal": 9, "killed_for": "pids_limit"}), "pids_limit RE"),
            (json!({"signal": 9, "killed_for": "cancelled", "cpu_ms": 9000}), "cancelled JE"),
            (json!({"exit_code": 0, "stdout_bytes": full + 1, "cpu_ms": 9000}), "output_limit OLE"),
            (json!({"exit_code": 0, "stdout_bytes": full, "cpu_ms": 2000}), "exited"),
            (json!({"exit_code": 0, "cpu_ms": 2000.001}), "cpu_limit TLE"),
            (json!({"signal": 9, "cpu_ms": 4000, "heap_full": "full"}), "cpu_limit TLE"),
            (json!({"exit_code": 1, "heap_full": "full", "pids_max": 1}), "heap_limit MLE"),
            (json!({"exit_code": 0, "heap_full": "full", "pids_max": 1, "host_oom_kill": 1}), "exited"),
            (json!({"signal": 11, "refused_bytes": 1u64 << 40}), "heap_limit MLE"),
            (json!({"exit_code": 0, "refused_bytes": 1u64 << 40}), "exited"),
            (json!({"exit_code": 0, "cpu_ms": 500, "cpu_uncounted_ms": 1500}), "exited"),
            (json!({"exit_code": 0, "cpu_ms": 500, "cpu_uncounted_ms": 1501}), "unmeasured JE"),
            (json!({"exit_code": 0, "cpu_ms": 2001, "cpu_uncounted_ms": 1501}), "cpu_limit TLE"),
            (json!({"signal": 9, "killed_for": "memory_limit", "memory_uncounted_bytes": 1}), "unmeasured JE"),
            (json!({"signal": 6, "pids_max": 1}), "pids_limit RE"),
            (json!({"signal": 9, "host_oom_kill": 1}), "host_oom JE"),
            (json!({"signal": 9, "oom": 0, "oom_kill": 0, "pids_max": 0}), "signaled RE"),
            (json!({"signal": 24}), "signaled RE"),
            (json!({"exit_code": 137}), "exited RE"),
        ] {
            let evidence = evidence(&fields);
            let cause = attribute(&evidence, &limits());
            let verdict = failure(cause, &evidence).map(|verdict| format!(" {verdict}"));
            assert_eq!(format!("{cause}{}", verdict.unwrap_or_default()), expected, "{fields}");
        }
    }

    #[test]
    fn only_a_candidate_that_talks_until_the_interactors_time_is_up_has_kept_it_busy() {
        for (killed_for, end, candidates_end, active_until, expected) in [
            ("wall_limit", 8000, 8001, Some(6000), true),
            ("cpu_limit", 8000, 7900, Some(7800), true),
            ("wall_limit", 8000, 8001, Some(5999), false),
            ("wall_limit", 8000, 8001, None, false),
            ("wall_limit", 8000, 7899, Some(7800), false),
            ("cpu_limit", 2100, 2101, Some(2000), false),
            ("memory_limit", 8000, 8001, Some(7800), false),
        ] {
            let interactor = evidence(&json!({"signal": 9, "killed_for": killed_for, "wall_ms": end}));
            let interactor = Execution::from_evidence(interactor, &limits(), 1);
            let candidate = evidence(&json!({"wall_ms": candidates_end, "active_until_ms": active_until}));
            assert_eq!(was_kept_busy(&interactor, &candidate, &limits()), expected, "{candidate:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_output_decides_exactly_when_the_program_exited_0_within_every_limit(
            exit_code in prop::option::weighted(0.9, prop_oneof![4 => Just(0), 1 => 1..256]),
            cpu in 0..2400u64,
            stdout in 0..80u64,
            oom_kill in prop::option::weighted(0.3, 0..2u64),
            killed_for in prop::option::weighted(0.2, prop::sample::select(vec!["cpu_limit", "wall_limit", "cancelled"])),
        ) {
            let evidence = evidence(&json!({
                "exit_code": exit_code, "cpu_ms": cpu, "stdout_bytes": stdout << 20, "oom_kill": oom_kill, "killed_for": killed_for,
            }));
            let clean = exit_code == Some(0) && cpu <= 2000 && stdout <= 64 && oom_kill != Some(1) && killed_for.is_none();
            prop_assert_eq!(failure(attribute(&evidence, &limits()), &evidence).is_none(), clean);
        }
    }
}
