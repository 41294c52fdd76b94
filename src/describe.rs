//! The phrases in which both the terminal and web pages describe problems, reports and jobs. Callers escape them.

use crate::escape::escape;
use crate::model::{
    Cause, Comparison, Execution, JobState, Limits, Problem, RejudgeJob, Report, ShownCase, StatedLimits, Verdict,
    points,
};

pub fn joined(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

pub fn comparison(comparison: &Comparison) -> String {
    let tolerances = [("absolute", comparison.absolute_tolerance), ("relative", comparison.relative_tolerance)];
    let tolerances = tolerances.iter().filter_map(|(kind, error)| Some(format!(", {kind} tolerance {}", (*error)?)));
    comparison.mode.to_string()
        + &tolerances.chain(comparison.flags().map(|flag| format!(", {flag}"))).collect::<String>()
}

/// Formats a score, such as `40 of 100`.
pub fn score(score: f64, full: Option<f64>) -> String {
    points(score) + &full.map(|full| format!(" of {}", points(full))).unwrap_or_default()
}

/// Formats the stated limits. Returns `None` if no limit is stated.
pub fn limits(limits: &StatedLimits) -> Option<String> {
    let stated: Vec<_> =
        limits.written().into_iter().filter_map(|(key, value)| Some(format!("{key} {}", value?))).collect();
    (!stated.is_empty()).then(|| stated.join(", "))
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn problem_contents(problem: &Problem) -> String {
    let (cases, solutions) = (count(problem.cases.len(), "case"), count(problem.solutions.len(), "example solution"));
    format!("{cases} ({} hidden) and {solutions}", problem.cases.iter().filter(|case| !case.sample).count())
}

/// Lists how the problem's outputs are checked, and the other ways in which it differs from a plain problem.
pub fn judging(problem: &Problem) -> Vec<(&'static str, String)> {
    let judging = &problem.judging;
    let mut facts = Vec::from_iter(judging.compares().then(|| ("comparison", comparison(&problem.comparison))));
    let names = |names: Vec<&String>| joined(&names);
    facts.extend(
        judging.helpers().map(|(role, it)| (role, format!("{} ({})", names(it.files.keys().collect()), it.convention))),
    );
    let factors =
        problem.factors.iter().map(|(language, by)| format!("{language}: time ×{}, memory ×{}", by.time, by.memory));
    let function = judging.function.as_ref().map(|it| {
        if it.has_signature() {
            return [&it.signature].into_iter().chain(&it.methods).cloned().collect::<Vec<_>>().join("; ");
        }
        let weaker = if it.weaker { "weaker: in one process" } else { "by value" };
        format!("{} ({}, seed {}, {weaker})", it.names.join(", "), it.style, it.seed)
    });
    let others = [
        ("function", function.unwrap_or_default()),
        ("passes", judging.passes.map(|most| format!("at most {most}")).unwrap_or_default()),
        ("groups", names(judging.groups.iter().map(|group| &group.name).filter(|name| !name.is_empty()).collect())),
        ("files", names(judging.input_file.iter().chain(&judging.output_file).collect())),
        ("languages", names(judging.languages.iter().collect())),
        ("validators", names(problem.validators.iter().map(|it| &it.name).collect())),
        ("factors", factors.collect::<Vec<_>>().join("; ")),
    ];
    facts.into_iter().chain(others.into_iter().filter(|(_, value)| !value.is_empty())).collect()
}

/// Sums up a report in the words that follow its verdict.
pub fn outcome(report: &Report) -> String {
    let Report { passed, total, cases, .. } = report;
    let summary = match (&report.compile, &report.error) {
        (_, Some(error)) => format!("no verdict on the candidate: {error}"),
        (Some(compile), None) if report.verdict == Verdict::CompileError => match compile.execution.cause {
            Cause::Exited => "it does not compile".to_owned(),
            _ => format!("the compiler stopped: {}", escape(&compile.execution.explanation)),
        },
        _ if report.binding.oracle.is_none() => {
            cases.iter().filter_map(ShownCase::whole).map(|case| escape(&case.execution.explanation)).collect()
        }
        _ if cases.len() < *total => format!("{passed} of {total} passed, {} not run", total - cases.len()),
        _ => format!("{passed} of {total} passed"),
    };
    summary + &report.score.map(|own| format!(", score {}", score(own, report.max_score))).unwrap_or_default()
}

pub fn all_limits(Limits { cpu, wall, memory, output, pids, open_files }: &Limits) -> String {
    format!("cpu {cpu}, wall {wall}, memory {memory}, output {output}, {pids} pids, {open_files} open files")
}

/// Lists what the supervisor recorded and the kernel counted.
pub fn evidence(execution: &Execution) -> Vec<String> {
    let it = &execution.evidence;
    let facts = [
        Some(it.killed_for.map_or("the supervisor did not kill it".to_owned(), |reason| {
            format!("the supervisor killed it for {reason}")
        })),
        it.signal.map(|signal| format!("signal {signal}")),
        it.exit_code.map(|code| format!("exit status {code}")),
        it.oom.zip(it.oom_kill).map(|(oom, kills)| format!("memory.events oom={oom} oom_kill={kills}")),
        it.pids_max.map(|count| format!("pids.events max={count}")),
        it.watchdog_memory.map(|size| format!("the watchdog measured {size}")),
        it.host_oom_kill.filter(|&count| count > 0).map(|count| format!("{count} OOM kills on the host")),
        it.cpu_ticks.map(|ticks| format!("ticks charged it {ticks}")),
        it.cpu_wait.map(|wait| format!("waited {wait} for a CPU")),
        it.interactor_time.map(|time| format!("the interactor took {time}")),
        Some(format!("{} bytes on stdout and {} on stderr", it.stdout.0, it.stderr.0)),
        (execution.attempts > 1).then(|| format!("attempt {}", execution.attempts)),
    ];
    facts.into_iter().flatten().collect()
}

/// Says how far a job has come, and what it has found.
pub fn job(job: &RejudgeJob) -> String {
    let RejudgeJob { total, rejudged, flips, failures, .. } = *job;
    let runs = if rejudged == total { count(total as usize, "run") } else { format!("{rejudged} of {total} runs") };
    let text = match job.preview {
        Some(version) => format!("tried {runs} on version {version}: {flips} would flip"),
        None if total == 0 => "there is nothing to rejudge".to_owned(),
        None => format!("rejudged {runs}: {flips} flipped"),
    };
    let failed = (failures > 0).then(|| format!("{failures} could not be judged"));
    let missing = total.saturating_sub(rejudged + failures);
    let passed_over = (missing > 0 && job.state == JobState::Done)
        .then(|| format!("{missing} had meanwhile been replaced, removed or made valid"));
    [text].into_iter().chain(failed).chain(passed_over).chain(job.error.clone()).collect::<Vec<_>>().join("; ")
}
