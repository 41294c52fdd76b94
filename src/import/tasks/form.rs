//! What a task says about its samples beyond the problem itself, and how a sample's report becomes a score.

use std::sync::LazyLock;

use regex::Regex;

use super::joined::Joining;
use crate::api::Score;
use crate::model::{CaseReport, Cause, Problem, Report, ShownCase, Style, TestCount, Verdict};

const MAX_DETAIL: usize = 1_000;

#[derive(Clone, Default)]
pub struct TaskForm {
    /// The code that a completion continues, and the names that a solution has to define.
    pub(super) prompt: String,
    pub(super) names: Vec<String>,
    pub(super) is_function: bool,
    /// This is set if a sample is compiled together with the tests.
    pub(super) joining: Option<Joining>,
    /// The language of samples that name none, if it is not Python.
    pub(super) language: Option<String>,
    /// Whether a completion ends at its first line that is not indented.
    pub(super) is_body_only: bool,
    /// Whether the task's own code imports more than Python's standard library.
    pub(super) uses_packages: bool,
    /// How many tests each case has, as far as that is known without running it.
    pub(super) tests: Vec<usize>,
    /// Whether the first case has a benchmark's original tests, and any other case the tests that EvalPlus has added.
    pub(super) has_base: bool,
    /// The modules that the format's own harness would import for this task.
    pub modules: Vec<String>,
}

impl TaskForm {
    /// `problem` is `None` if the caller may not see it.
    pub fn of_stored(problem: Option<&Problem>) -> Self {
        let Some(function) = problem.and_then(|problem| problem.judging.function.clone()) else {
            return Self::default();
        };
        let has_base = function.style == Style::EvalPlus;
        Self { prompt: function.prompt, names: function.names, is_function: true, has_base, ..Self::default() }
    }

    /// Removes the prompt, for a caller who may not see it. Returns whether there was one.
    pub fn hide_prompt(&mut self) -> bool {
        !std::mem::take(&mut self.prompt).is_empty()
    }

    pub fn has_base(&self) -> bool {
        self.has_base
    }

    /// Returns the score of a sample that was not run.
    pub fn score_without_run(&self, verdict: Verdict, detail: String) -> Score {
        let passed = (verdict != Verdict::JudgeError).then_some(false);
        let of_set = passed.filter(|_| self.has_base);
        let (tests_total, detail) = (self.tests.iter().sum(), Some(detail));
        Score { passed, base_passed: of_set, plus_passed: of_set, tests_total, detail, ..Score::new(verdict) }
    }

    pub fn score(&self, report: &Report) -> Score {
        let deciding = report.cases.iter().find(|case| case.verdict() == report.verdict);
        let failed = deciding.filter(|_| report.verdict != Verdict::Accepted);
        let compiler = report.compile.as_ref().filter(|_| report.verdict == Verdict::CompileError);
        let detail = (report.error.clone().or(compiler.map(|it| it.message.clone())))
            .or(failed.and_then(ShownCase::whole).map(detail))
            .map(|detail| format!("{:.MAX_DETAIL$}", detail.trim_end()));
        let passed = (report.verdict != Verdict::JudgeError).then(|| report.passed_in_full());
        let has_passed_first = report.cases.first().is_some_and(|case| case.verdict() == Verdict::Accepted);
        let counts: Vec<_> =
            (0..report.total).map(|position| self.count(position, report.cases.get(position))).collect();
        Score {
            passed,
            tests_passed: counts.iter().map(|count| count.passed).sum(),
            tests_total: counts.iter().map(|count| count.total).sum(),
            base_passed: passed.filter(|_| self.has_base).map(|_| has_passed_first),
            plus_passed: passed.filter(|_| self.has_base),
            cause: cause(report, deciding),
            binding: Some(report.binding),
            weaker: report.weaker,
            run: (!report.unrecorded).then(|| report.run.clone()),
            case: failed.map(|case| case.name().to_owned()),
            score: report.score,
            missing_module: failed.and_then(ShownCase::whole).and_then(missing_module),
            detail,
            ..Score::new(report.verdict)
        }
    }

    fn count(&self, position: usize, case: Option<&ShownCase>) -> TestCount {
        let counted = case.and_then(ShownCase::whole).and_then(|case| case.tests).unwrap_or_default();
        let total = counted.total.max(self.tests.get(position).copied().unwrap_or(1));
        match case.map(ShownCase::verdict) {
            Some(Verdict::Accepted) => TestCount { passed: total, total },
            _ => TestCount { passed: counted.passed.min(total - 1), total },
        }
    }
}

fn cause(report: &Report, deciding: Option<&ShownCase>) -> Option<Cause> {
    match deciding {
        Some(ShownCase::Withheld { cause, .. }) => Some(*cause),
        // In a function task, it may be the tests that reached a limit, and not the candidate.
        Some(ShownCase::Whole(case))
            if case.execution.cause == Cause::Exited && case.verdict != Verdict::WrongAnswer =>
        {
            case.checker.as_ref().map(|it| it.cause).filter(|it| *it != Cause::DialogueOver).or(Some(Cause::Exited))
        }
        _ => report.deciding_execution().map(|execution| execution.cause),
    }
}

fn detail(case: &CaseReport) -> String {
    let side = |text: &Option<String>| text.as_ref().map_or("the end".to_owned(), |text| format!("{text:?}"));
    match (&case.difference, &case.message) {
        (Some(it), _) => format!("line {}: expected {}, found {}", it.line, side(&it.expected), side(&it.found)),
        (None, Some(message)) if case.execution.cause == Cause::Exited => message.clone(),
        _ => case.execution.explanation.clone(),
    }
}

fn missing_module(case: &CaseReport) -> Option<String> {
    static ERROR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)ModuleNotFoundError: No module named '(\w{1,60})").expect("it is valid"));
    let mut texts = [&case.message, &case.error, &case.stderr].into_iter().flatten();
    texts.find_map(|text| Some(ERROR.captures(text)?[1].to_owned()))
}
