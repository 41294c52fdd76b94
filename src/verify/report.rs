//! What `verify` found. Its JSON is what `verify --json` prints.

use serde::Serialize;

use super::{Inferred, Tried, catching, label};
use crate::import::{Example, Expectation, Format, Lint, Package};
use crate::model::{Binding, Limits, OracleDigest, Problem, Report, ShownCase, Time, Verdict, words};

#[derive(Serialize)]
pub struct Verification {
    pub problems: Vec<Verified>,
}

words! {
    /// From the best to the worst.
    Standing {
        Passed = "passed",
        /// A solution is not as its label says, or a finding is an error.
        Failed = "failed",
        /// It could not be imported, or the daemon does not take it.
        Refused = "refused",
        JudgeFailed = "judge_failed",
    }
}

words! {
    Outcome {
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
    pub outcome: Standing,
    /// Why it has no more than this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub oracle: Option<OracleDigest>,
    /// Those of its first solution.
    pub limits: Option<Limits>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inferred: Option<Inferred>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_score: Option<f64>,
    pub cases: Vec<String>,
    pub submissions: Vec<Submission>,
    pub findings: Vec<Finding>,
    /// The solutions that are meant to fail, and pass.
    pub survivors: Vec<String>,
    /// Those that fail just one case.
    pub caught_by_one: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mutation: Option<Mutation>,
}

#[derive(Serialize)]
pub struct Submission {
    pub path: String,
    /// Null if it was skipped, like `language`, `run` and `binding`.
    pub verdict: Option<Verdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    pub outcome: Outcome,
    /// Why it is unexpected, or was skipped.
    pub reasons: Vec<String>,
    pub language: Option<String>,
    pub run: Option<String>,
    pub binding: Option<Binding>,
    /// In the order of the problem's.
    pub cases: Vec<Cell>,
    pub caught_by: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub close_to_limit: Option<String>,
    #[serde(skip)]
    survived: bool,
    #[serde(skip)]
    is_meant_to_pass: bool,
}

#[derive(Serialize)]
pub struct Cell {
    pub verdict: Verdict,
    pub cpu_ms: Time,
    pub cpu_limit_ms: Time,
}

#[derive(Serialize)]
pub struct Finding {
    pub kind: Lint,
    pub severity: Severity,
    pub detail: String,
}

#[derive(Serialize)]
pub struct Mutation {
    pub solution: String,
    /// How many variants there are of it.
    pub possible: usize,
    /// How many of them the budget allowed. The four that follow add up to it.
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
}

impl Finding {
    pub fn error(kind: Lint, detail: impl ToString) -> Self {
        Self { kind, severity: Severity::Error, detail: detail.to_string() }
    }

    pub fn warning(kind: Lint, detail: impl ToString) -> Self {
        Self { severity: Severity::Warning, ..Self::error(kind, detail) }
    }
}

impl Cell {
    pub fn all_of(report: &Report) -> Vec<Self> {
        let cases = report.cases.iter().filter_map(ShownCase::whole);
        let limit = |own: Option<Limits>| own.unwrap_or(report.limits).cpu;
        cases
            .map(|case| Self { verdict: case.verdict, cpu_ms: case.execution.cpu_ms, cpu_limit_ms: limit(case.limits) })
            .collect()
    }

    /// Of its limit.
    pub fn share(&self) -> f64 {
        self.cpu_ms.secs() / self.cpu_limit_ms.secs()
    }
}

impl Submission {
    pub(super) fn new(example: &Example, problem: &Problem, tried: &Tried) -> Self {
        let report = tried.as_ref().ok();
        let (outcome, reasons) = match tried.as_ref().map(|report| label::objections(&example.label, report)) {
            Ok(reasons) => (if reasons.is_empty() { Outcome::Expected } else { Outcome::Unexpected }, reasons),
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
            cases: report.map(Cell::all_of).unwrap_or_default(),
            caught_by: report.map(|report| catching(problem, report)).unwrap_or_default(),
            close_to_limit: None,
            is_meant_to_pass: example.label.iter().any(|own| own.scope.is_none() && own.must_pass()),
            survived: outcome == Outcome::Unexpected
                && report.is_some_and(Report::passed_in_full)
                && example.label.iter().any(Expectation::wants_a_failure),
        }
    }

    pub fn slowest(&self) -> Option<&Cell> {
        self.cases.iter().max_by(|a, b| a.share().total_cmp(&b.share()))
    }
}

impl Verified {
    pub(super) fn new(path: String) -> Self {
        let (format, error, oracle, limits, inferred, max_score, mutation) = Default::default();
        let (cases, submissions, findings, survivors, caught_by_one) = Default::default();
        let outcome = Standing::Passed;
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

    pub fn failure(path: String, outcome: Standing, error: String) -> Self {
        Self { outcome, error: Some(error), ..Self::new(path) }
    }

    pub fn count(&self, outcome: Outcome) -> usize {
        self.submissions.iter().filter(|submission| submission.outcome == outcome).count()
    }

    pub(super) fn conclude(&mut self, package: &Package) {
        let paths = |wanted: fn(&Submission) -> bool| {
            self.submissions.iter().filter(|it| wanted(it)).map(|it| it.path.clone()).collect()
        };
        (self.survivors, self.caught_by_one) =
            (paths(|it| it.survived), paths(|it| it.caught_by.len() == 1 && !it.is_meant_to_pass));
        for Submission { path, verdict, close_to_limit, .. } in &self.submissions {
            let Some(how) = close_to_limit else { continue };
            let breaks_the_rule =
                package.timing.needs_margin && self.inferred.is_some() && *verdict == Some(Verdict::TimeLimit);
            let finding = if breaks_the_rule { Finding::error } else { Finding::warning };
            self.findings.push(finding(Lint::CloseToLimit, format!("{path} {how}")));
        }
        if !self.submissions.iter().any(|submission| submission.verdict == Some(Verdict::Accepted)) {
            self.findings.push(Finding::warning(
                Lint::Solutions,
                "no solution was accepted, so nothing shows that the answers are right",
            ));
        }
        let unexpected = || self.submissions.iter().filter(|submission| submission.outcome == Outcome::Unexpected);
        self.outcome = match unexpected().any(|submission| submission.verdict == Some(Verdict::JudgeError)) {
            true => Standing::JudgeFailed,
            false if unexpected().count() > 0 || self.findings.iter().any(|it| it.severity == Severity::Error) => {
                Standing::Failed
            }
            false => Standing::Passed,
        };
    }
}
