//! Checks a package with its own solutions and validators, and reports how well its cases catch wrong solutions
//! (docs/verify.md).
//!
//! This is an ordinary client of the daemon. Everything that it finds out comes from ordinary runs.

mod label;
mod lint;
mod mutate;
mod report;
mod timing;
mod verifier;

use futures_util::{StreamExt, TryStreamExt, stream};

pub use self::mutate::MutationBudget;
pub use self::report::*;
use self::verifier::AT_ONCE;
pub use self::verifier::Verifier;
use crate::api::Fault;
use crate::import::{Example, Lint, Package};

impl Verifier<'_> {
    pub async fn verify(&self, mutation: Option<&MutationBudget>) -> Result<Verified, Fault> {
        let Package { path, format, examples, notices, contents, .. } = self.package;
        let mut verified = Verified { format: Some(*format), ..Verified::new(path.clone()) };
        let mut problem = self.package.problem.clone();
        problem.override_limits(self.limits);
        self.client.with_files(contents.pieces(), async || Ok(())).await?;
        verified.findings.extend(notices.iter().map(|notice| match notice.kind {
            Lint::Unreadable | Lint::Validator => LintFinding::error(notice.kind, &notice.detail),
            kind => LintFinding::warning(kind, &notice.detail),
        }));
        if problem.limits.cpu.is_none() && self.package.timing.multiplier.is_some() {
            match self.infer().await? {
                Some(inferred) => (problem.limits.cpu, verified.inferred) = (Some(inferred.limit), Some(inferred)),
                None => verified.findings.push(LintFinding::warning(Lint::TimeLimit, timing::NOTHING_TO_INFER_FROM)),
            }
        }
        verified.oracle = Some(problem.oracle().digest());
        verified.cases = problem.cases.iter().map(|case| case.name.clone()).collect();
        verified.findings.extend(lint::duplicates(&problem));
        verified.findings.extend(self.validate_inputs().await?);
        verified.findings.extend(self.try_the_checker(&problem).await?);

        let judge = async |example: &Example| {
            let attempt = if example.label.is_empty() {
                Err((SolutionOutcome::Skipped, "it has no label".to_owned()))
            } else {
                self.judge_example(&problem, example, false).await?
            };
            let mut submission = JudgedExample::new(example, &problem, &attempt);
            if let Ok(report) = &attempt {
                submission.close_to_limit = self.closeness(&problem, example, report).await?;
            }
            Ok::<_, Fault>((submission, attempt.ok()))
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
}
