//! Checks a package by its own solutions and validators, and says how strong its cases are (docs/verify.md).
//!
//! It is a client like any other: all that it knows comes from ordinary runs.

mod label;
mod lint;
mod mutate;
mod report;
mod timing;

use std::collections::BTreeSet;

use futures_util::{StreamExt, TryStreamExt, stream};
pub use mutate::Budget;
pub use report::*;
pub use timing::Inferred;

use crate::api::{Code, Fault, ProblemChoice, RunRequest, Source};
use crate::client::Client;
use crate::import::{Contents, Example, Lint, Package};
use crate::model::{Case, Convention, Priority, Problem, Program, Report, Scores, ShownCase, StatedLimits, Verdict};

/// How many runs are in the daemon's queue at once.
const AT_ONCE: usize = 8;

pub struct Verifier<'a> {
    pub client: &'a Client,
    pub package: &'a Package,
    /// These override the problem's.
    pub limits: StatedLimits,
    pub priority: Priority,
    /// Is told what is being done.
    pub progress: &'a dyn Fn(&str),
}

/// A report, or why there is none. The program is skipped, unless that is its own fault.
type Tried = Result<Report, (Outcome, String)>;

impl Verifier<'_> {
    pub async fn verify(&self, mutation: Option<&Budget>) -> Result<Verified, Fault> {
        let Package { path, format, examples, notices, contents, .. } = self.package;
        let mut verified = Verified { format: Some(*format), ..Verified::new(path.clone()) };
        let mut problem = self.package.problem.clone();
        problem.override_limits(self.limits);
        self.client.with_files(contents.pieces(), async || Ok(())).await?;
        verified.findings.extend(notices.iter().map(|notice| match notice.kind {
            Lint::Unreadable | Lint::Validator => Finding::error(notice.kind, &notice.detail),
            kind => Finding::warning(kind, &notice.detail),
        }));
        if problem.limits.cpu.is_none() && self.package.timing.multiplier.is_some() {
            match self.infer().await? {
                Some(inferred) => (problem.limits.cpu, verified.inferred) = (Some(inferred.limit), Some(inferred)),
                None => verified.findings.push(Finding::warning(Lint::TimeLimit, timing::NOTHING_TO_INFER_FROM)),
            }
        }
        verified.oracle = Some(problem.oracle().digest());
        verified.cases = problem.cases.iter().map(|case| case.name.clone()).collect();
        verified.findings.extend(lint::duplicates(&problem));
        verified.findings.extend(self.validate_inputs().await?);
        verified.findings.extend(self.try_the_checker(&problem).await?);

        let judge = async |example: &Example| {
            let tried = if example.label.is_empty() {
                Err((Outcome::Skipped, "it has no label".to_owned()))
            } else {
                self.judge_example(&problem, example, false).await?
            };
            let mut submission = Submission::new(example, &problem, &tried);
            if let Ok(report) = &tried {
                submission.close_to_limit = self.closeness(&problem, example, report).await?;
            }
            Ok::<_, Fault>((submission, tried.ok()))
        };
        let judged: Vec<_> = stream::iter(examples).map(judge).buffered(AT_ONCE).try_collect().await?;
        let (submissions, reports): (Vec<_>, Vec<_>) = judged.into_iter().unzip();
        verified.limits = reports.iter().flatten().next().map(|report| report.limits);
        verified.max_score = reports.iter().flatten().find_map(|report| report.max_score);
        if let Some(budget) = mutation {
            let passed =
                examples.iter().zip(&reports).filter_map(|(example, report)| Some((example, report.as_ref()?)));
            match self.mutate(&problem, passed.collect(), budget).await? {
                Ok(mutation) => verified.mutation = Some(mutation),
                Err(finding) => verified.findings.push(finding),
            }
        }
        verified.submissions = submissions;
        verified.conclude(self.package);
        Ok(verified)
    }

    async fn judge_example(&self, problem: &Problem, example: &Example, fail_fast: bool) -> Result<Tried, Fault> {
        (self.progress)(&example.path);
        self.judge_variant(problem, example, (&example.program, &self.package.contents), fail_fast).await
    }

    /// Judges a program as the example would be.
    async fn judge_variant(
        &self,
        problem: &Problem,
        example: &Example,
        (program, contents): (&Program, &Contents),
        fail_fast: bool,
    ) -> Result<Tried, Fault> {
        let mut problem = problem.clone();
        for build in problem.judging.builds.values_mut().filter(|_| example.is_wrapped) {
            (build.prepend, build.append) = Default::default();
        }
        if let Some(preferred) = example.preferred {
            let program = Program { language: Some(preferred.to_owned()), ..program.clone() };
            // It may be of an older version of the language.
            let tried = self.judge(&problem, &example.path, (&program, contents), fail_fast).await?;
            if let Some(report) = tried.ok().filter(|report| report.verdict != Verdict::CompileError) {
                return Ok(Ok(report));
            }
        }
        self.judge(&problem, &example.path, (program, contents), fail_fast).await
    }

    async fn judge(
        &self,
        problem: &Problem,
        path: &str,
        (program, contents): (&Program, &Contents),
        fail_fast: bool,
    ) -> Result<Tried, Fault> {
        let request = RunRequest {
            problem: ProblemChoice::Given(Box::new(Problem { solutions: [].into(), ..problem.clone() }.into())),
            source: Source::new(path.rsplit('/').next().unwrap_or(path).to_owned(), program.clone()),
            language: program.language.clone(),
            limits: StatedLimits::default(),
            fail_fast,
            budget: None,
            priority: self.priority,
            detach: false,
        };
        let mut needed = self.package.contents.only(problem.oracle().blobs());
        needed.merge(&contents.only(program.files.values().copied()));
        let run = async || self.client.judge("/v1/runs", &request, None, drop).await;
        let fault = match self.client.with_files(needed.pieces(), run).await {
            Ok(report) => return Ok(Ok(report)),
            Err(fault) => fault,
        };
        let outcome = match fault.code {
            Code::UnknownLanguage | Code::ToolchainMissing => Outcome::Skipped,
            Code::InvalidSource => Outcome::Unexpected,
            Code::TooLarge if fault.detail.starts_with("the source") => Outcome::Unexpected,
            _ => return Err(fault),
        };
        // Without the advice, which is for the command line.
        let end = [": name ", ": the languages are "].iter().find_map(|advice| fault.detail.find(advice));
        Ok(Err((outcome, fault.detail[..end.unwrap_or(fault.detail.len())].to_owned())))
    }
}

/// The problem with other cases, each judged by itself.
fn unscored(problem: &Problem, cases: impl IntoIterator<Item = Case>) -> Problem {
    let mut problem = Problem { cases: cases.into_iter().collect(), ..problem.clone() };
    problem.cases.iter_mut().for_each(|case| case.settings.group.clear());
    let judging = &mut problem.judging;
    (judging.groups, judging.grader) = (Vec::new(), None);
    let helpers = judging.checkers.iter_mut().chain(&mut judging.interactor);
    helpers.filter(|helper| helper.convention == Convention::Kattis).for_each(|helper| helper.scores = Scores::Share);
    problem
}

/// The cases that a run failed, of those that count. Of several with the same content, only the first.
fn catching(problem: &Problem, report: &Report) -> Vec<String> {
    let mut seen = BTreeSet::new();
    let has_failed = |(case, shown): &(&Case, &ShownCase)| {
        !matches!(shown.verdict(), Verdict::Accepted | Verdict::JudgeError)
            && problem.judging.counts(&case.settings.group)
    };
    let failed = problem.cases.iter().zip(&report.cases).filter(has_failed).map(|(case, _)| case);
    failed.filter(|case| seen.insert((case.input, case.answer))).map(|case| case.name.clone()).collect()
}
