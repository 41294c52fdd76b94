//! The results of `verify`. `verify --json` prints these types as JSON.

use std::collections::BTreeSet;

use serde::Serialize;

use super::label;
use crate::import::{Example, Expectation, Format, Lint, Package};
use crate::model::{
    Binding, Case, Limits, OracleDigest, Problem, Report, ShownCase, Time, Verdict, WrittenTime, words,
};

/// A report, or the reason why there is none. In that case the outcome is `Unexpected` if the program itself is at
/// fault, and `Skipped` otherwise.
pub type RunAttempt = Result<Report, (SolutionOutcome, String)>;

#[derive(Serialize)]
pub struct Verification {
    pub problems: Vec<Verified>,
}

words! {
    /// The outcome for a whole problem. The variants are ordered from the best to the worst.
    ProblemOutcome {
        Passed = "passed",
        /// A solution does not match its label, or a finding is an error.
        Failed = "failed",
        /// The problem could not be imported, or the daemon refused it.
        Refused = "refused",
        JudgeFailed = "judge_failed",
    }
}

words! {
    SolutionOutcome {
        Expected = "expected",
        Unexpected = "unexpected",
        Skipped = "skipped",
    }
}

words! {
    Severity {
        Error = "error",
        Warning = "warning",
    }
}

#[derive(Serialize)]
pub struct Verified {
    pub path: String,
    pub format: Option<Format>,
    pub outcome: ProblemOutcome,
    /// The reason why the problem could not be verified. If this is set, the fields below are empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub oracle: Option<OracleDigest>,
    /// The limits in the report of the first solution that was judged.
    pub limits: Option<Limits>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inferred: Option<Inferred>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_score: Option<f64>,
    pub cases: Vec<String>,
    pub submissions: Vec<JudgedExample>,
    pub findings: Vec<LintFinding>,
    /// The solutions that are meant to fail, but pass.
    pub survivors: Vec<String>,
    /// The solutions that are not meant to pass, and fail only one case.
    pub caught_by_one: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mutation: Option<Mutation>,
}

#[derive(Serialize)]
pub struct JudgedExample {
    pub path: String,
    /// This is null if the solution was not run. So are `language`, `run` and `binding`.
    pub verdict: Option<Verdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    pub outcome: SolutionOutcome,
    /// The reasons why the outcome is unexpected, or why the solution was skipped.
    pub reasons: Vec<String>,
    pub language: Option<String>,
    pub run: Option<String>,
    pub binding: Option<Binding>,
    /// The results, in the same order as the problem's cases.
    pub cases: Vec<CaseResult>,
    pub caught_by: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub close_to_limit: Option<String>,
    #[serde(skip)]
    survived: bool,
    #[serde(skip)]
    is_meant_to_pass: bool,
}

#[derive(Serialize)]
pub struct CaseResult {
    pub verdict: Verdict,
    pub cpu_ms: Time,
    pub cpu_limit_ms: Time,
}

#[derive(Serialize)]
pub struct LintFinding {
    pub kind: Lint,
    pub severity: Severity,
    pub detail: String,
}

#[derive(Serialize)]
pub struct Mutation {
    pub solution: String,
    /// How many variants of the solution exist.
    pub possible: usize,
    /// How many variants were judged within the budget. The next four fields add up to this number.
    pub judged: usize,
    pub caught: usize,
    pub not_compiled: usize,
    pub judge_errors: usize,
    pub survivors: Vec<Survivor>,
    pub budget: String,
}

#[derive(Serialize)]
pub struct Survivor {
    /// `operator`, `bound`, `constant` or `width`.
    pub kind: &'static str,
    pub line: usize,
    pub diff: String,
    pub run: String,
    /// The mutant itself, so that it can be judged again.
    #[serde(skip)]
    pub mutant: (crate::import::Example, crate::import::Contents),
}

#[derive(Debug, Clone, Serialize)]
pub struct Inferred {
    pub limit: WrittenTime,
    /// The solution that the limit was inferred from. `cpu_ms` is the time of its slowest case.
    pub solution: String,
    pub cpu_ms: Time,
    pub multiplier: f64,
}

impl std::fmt::Display for Inferred {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { limit, solution, cpu_ms, multiplier } = self;
        write!(f, "{limit}: {multiplier} times the {cpu_ms} of {solution}, rounded up")
    }
}

impl LintFinding {
    pub fn error(kind: Lint, detail: impl ToString) -> Self {
        Self { kind, severity: Severity::Error, detail: detail.to_string() }
    }

    pub fn warning(kind: Lint, detail: impl ToString) -> Self {
        Self { severity: Severity::Warning, ..Self::error(kind, detail) }
    }
}

impl CaseResult {
    pub fn all_of(report: &Report) -> Vec<Self> {
        let cases = report.cases.iter().filter_map(ShownCase::whole);
        let limit = |own: Option<Limits>| own.unwrap_or(report.limits).cpu;
        cases
            .map(|case| Self { verdict: case.verdict, cpu_ms: case.execution.cpu_ms, cpu_limit_ms: limit(case.limits) })
            .collect()
    }

    /// Returns the CPU time as a fraction of the limit.
    pub fn share(&self) -> f64 {
        self.cpu_ms.secs() / self.cpu_limit_ms.secs()
    }
}

impl JudgedExample {
    pub(super) fn new(example: &Example, problem: &Problem, attempt: &RunAttempt) -> Self {
        let report = attempt.as_ref().ok();
        let (outcome, reasons) = match attempt.as_ref().map(|report| label::objections(&example.label, report)) {
            Ok(reasons) => {
                (if reasons.is_empty() { SolutionOutcome::Expected } else { SolutionOutcome::Unexpected }, reasons)
            }
            Err((outcome, why)) => (*outcome, vec![why.clone()]),
        };
        Self {
            path: example.path.clone(),
            verdict: report.map(|report| report.verdict),
            score: report.and_then(|report| report.score),
            outcome,
            reasons,
            language: report.map(|report| report.language.clone()),
            run: report.map(|report| report.run.clone()),
            binding: report.map(|report| report.binding),
            cases: report.map(CaseResult::all_of).unwrap_or_default(),
            caught_by: report.map(|report| failed_cases(problem, report)).unwrap_or_default(),
            close_to_limit: None,
            is_meant_to_pass: example.label.iter().any(|own| own.scope.is_none() && own.must_pass()),
            survived: outcome == SolutionOutcome::Unexpected
                && report.is_some_and(Report::passed_in_full)
                && example.label.iter().any(Expectation::wants_a_failure),
        }
    }

    pub fn slowest(&self) -> Option<&CaseResult> {
        self.cases.iter().max_by(|a, b| a.share().total_cmp(&b.share()))
    }
}

impl Verified {
    pub(super) fn new(path: String) -> Self {
        let (format, error, oracle, limits, inferred, max_score, mutation) = Default::default();
        let (cases, submissions, findings, survivors, caught_by_one) = Default::default();
        let outcome = ProblemOutcome::Passed;
        Self {
            path,
            format,
            outcome,
            error,
            oracle,
            limits,
            inferred,
            max_score,
            cases,
            submissions,
            findings,
            survivors,
            caught_by_one,
            mutation,
        }
    }

    pub fn failure(path: String, outcome: ProblemOutcome, error: String) -> Self {
        Self { outcome, error: Some(error), ..Self::new(path) }
    }

    pub fn count(&self, outcome: SolutionOutcome) -> usize {
        self.submissions.iter().filter(|submission| submission.outcome == outcome).count()
    }

    pub(super) fn conclude(&mut self, package: &Package) {
        let paths = |wanted: fn(&JudgedExample) -> bool| {
            self.submissions.iter().filter(|it| wanted(it)).map(|it| it.path.clone()).collect()
        };
        (self.survivors, self.caught_by_one) =
            (paths(|it| it.survived), paths(|it| it.caught_by.len() == 1 && !it.is_meant_to_pass));
        for JudgedExample { path, verdict, close_to_limit, .. } in &self.submissions {
            let Some(how) = close_to_limit else { continue };
            let breaks_the_rule =
                package.timing.needs_margin && self.inferred.is_some() && *verdict == Some(Verdict::TimeLimit);
            let finding = if breaks_the_rule { LintFinding::error } else { LintFinding::warning };
            self.findings.push(finding(Lint::CloseToLimit, format!("{path} {how}")));
        }
        if !self.submissions.iter().any(|submission| submission.verdict == Some(Verdict::Accepted)) {
            self.findings.push(LintFinding::warning(
                Lint::Solutions,
                "no solution was accepted, so nothing shows that the answers are right",
            ));
        }
        let unexpected =
            || self.submissions.iter().filter(|submission| submission.outcome == SolutionOutcome::Unexpected);
        self.outcome = match unexpected().any(|submission| submission.verdict == Some(Verdict::JudgeError)) {
            true => ProblemOutcome::JudgeFailed,
            false if unexpected().count() > 0 || self.findings.iter().any(|it| it.severity == Severity::Error) => {
                ProblemOutcome::Failed
            }
            false => ProblemOutcome::Passed,
        };
    }
}

/// Returns the names of the cases that the run failed. Cases in ignored groups are left out, and of several cases with
/// the same content only the first is listed.
fn failed_cases(problem: &Problem, report: &Report) -> Vec<String> {
    let mut seen = BTreeSet::new();
    let has_failed = |(case, shown): &(&Case, &ShownCase)| {
        !matches!(shown.verdict(), Verdict::Accepted | Verdict::JudgeError)
            && problem.judging.counts(&case.settings.group)
    };
    let failed = problem.cases.iter().zip(&report.cases).filter(has_failed).map(|(case, _)| case);
    failed.filter(|case| seen.insert((case.input, case.answer))).map(|case| case.name.clone()).collect()
}
