//! Records what a job has found for each old run, and stores the run that replaces it.

use std::sync::Arc;

use super::checks::new_id;
use super::error::Result;
use crate::model::{
    Binding, Candidate, Digest, Environment, Oracle, Overrides, RejudgeOutcome, RejudgedRun, Report, ShownCase, Verdict,
};
use crate::rules::changes;
use crate::store::{FinishedRun, StoredJob, StoredSummary, Tables};
use crate::sys;

/// What the new runs are made from, apart from their report.
pub struct Work {
    /// A digest of all that decides the new verdict.
    pub digest: Digest,
    pub binding: Binding,
    pub candidate: Candidate,
    pub oracle: Oracle,
    pub environment: Environment,
    pub overrides: Option<Overrides>,
}

pub enum JobItemOutcome {
    /// The report is new until the job has used it for one run. The identical runs get copies of it.
    Judged {
        report: Box<Report>,
        is_new: bool,
    },
    /// In a preview, the verdict and the score are enough.
    Known(Verdict, Option<f64>),
    /// In a preview: the draft gives the runs the binding that they already have.
    Unchanged,
    Failed(String),
}

/// Records what became of one old run. A run that has been replaced or removed meanwhile is passed over.
pub fn record(
    tables: &Tables<'_>,
    job: &mut StoredJob,
    old: &StoredSummary,
    work: Option<&Work>,
    outcome: &mut JobItemOutcome,
) -> Result<()> {
    if tables.summary(&old.run)?.is_none_or(|now| now.replaced_by.is_some()) {
        return Ok(());
    }
    let (to, to_score, error) = match &*outcome {
        JobItemOutcome::Judged { report, .. } => (Some(report.verdict), report.score, None),
        &JobItemOutcome::Known(verdict, score) => (Some(verdict), score, None),
        JobItemOutcome::Unchanged => (Some(old.verdict), old.outcome.score, None),
        JobItemOutcome::Failed(error) => (None, None, Some(error.clone())),
    };
    let is_same = to == Some(old.verdict) && changes::of_score(old.outcome.score, to_score).is_none();
    let kind = match to {
        None => RejudgeOutcome::Failed,
        Some(_) if is_same => RejudgeOutcome::Same,
        Some(_) => RejudgeOutcome::Flipped,
    };
    let work = work.filter(|_| !matches!(outcome, JobItemOutcome::Unchanged | JobItemOutcome::Failed(_)));
    let mut new_run = None;
    if let (JobItemOutcome::Judged { report, is_new }, Some(work)) = (outcome, work) {
        if job.job.preview.is_none() {
            new_run = Some(replace(tables, old, if *is_new { (**report).clone() } else { copy(report) }, work)?);
        }
        job.job.judged += u32::from(std::mem::take(is_new));
    }
    let (problem, labels) =
        (old.cohort.terms.iter().map(|it| it.problem.as_str()).collect(), old.outcome.labels.clone());
    let (run, from, from_score) = (old.run.clone(), old.verdict, old.outcome.score);
    let rejudged = RejudgedRun { run, outcome: kind, new_run, problem, from, to, from_score, to_score, labels, error };
    tables.add_rejudged(job, &rejudged, work.map(|work| work.digest))?;
    job.job.rejudged += u32::from(kind != RejudgeOutcome::Failed);
    job.job.flips += u32::from(kind == RejudgeOutcome::Flipped);
    job.job.failures += u32::from(kind == RejudgeOutcome::Failed);
    Ok(())
}

/// Returns a report for another run of the same candidate. Its cases name the run that executed them.
fn copy(original: &Report) -> Report {
    let mut report = Report { run: new_id(), ..original.clone() };
    for case in &mut report.cases {
        if let ShownCase::Whole(case) = case {
            Arc::make_mut(case).reused_from.get_or_insert_with(|| original.run.clone());
        }
    }
    report
}

/// Stores the report as the run that replaces `old`, and returns its id. The new run belongs to the old run's principal.
fn replace(tables: &Tables<'_>, old: &StoredSummary, mut report: Report, work: &Work) -> Result<String> {
    (report.unrecorded, report.replaces) = (false, Some(old.run.clone()));
    (report.labels, report.source) = (old.outcome.labels.clone(), old.outcome.source.clone());
    report.provenance.finished = sys::timestamp();
    tables.add_run(&FinishedRun {
        report: &report,
        principal: &old.principal,
        candidate: &work.candidate,
        oracle: Some(&work.oracle),
        invocation: None,
        environment: &work.environment,
        overrides: work.overrides,
        fail_fast: old.outcome.fail_fast,
        cancelled: false,
        charged: 0,
    })?;
    tables.replace_run(&old.run, &report.run)?;
    Ok(report.run)
}
