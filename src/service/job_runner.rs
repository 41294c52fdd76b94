//! Does the work of a job that rejudges runs.
//!
//! Each candidate is judged as an unrecorded run. One transaction then stores the new run, marks the old one as replaced,
//! and counts it for the job. So a crash loses at most some judging, and no run is ever replaced twice.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::task::block_in_place;
use tokio::time::sleep;
use tracing::Instrument;

use super::caller::Caller;
use super::checks::{current, version};
use super::error::{Result, ServiceError};
use super::job_outcome::{JobItemOutcome, Work, record};
use super::standing::ProblemNow;
use crate::engine::{Plan, RunKind, Submission};
use crate::model::{
    CandidateDigest, Encoding, JobState, Labels, Overrides, RejudgeJob, RejudgedRun, Report, Role, Terms, Verdict,
};
use crate::store::{CurrentVersion, ListingKey, RunSearch, StoredJob, StoredSummary, Tables};
use crate::{messages, sys};

/// How many runs are read at once.
const PAGE: usize = 500;
/// How many runs are stored in one transaction. Other writers get their turn in between.
const BATCH: usize = 50;
/// How long a job waits after the store has failed, for example on a full disk.
const RETRY_DELAY: Duration = Duration::from_secs(2);

/// Old runs that a rejudge would judge in the same way.
struct IdenticalRuns {
    candidate: CandidateDigest,
    terms: Terms,
    runs: Vec<StoredSummary>,
}

impl IdenticalRuns {
    /// The step that judges these runs gets these labels. So an erasure cancels it exactly if it erases all of the runs.
    fn common_labels(&self) -> Labels {
        let mut common = self.runs[0].outcome.labels.clone();
        common.retain(|key, value| self.runs.iter().all(|run| run.outcome.labels.get(key) == Some(value)));
        common
    }
}

impl Caller {
    /// Starts the work of a running job, unless this daemon is already doing it.
    pub(super) fn work_on(&self, job: &RejudgeJob) {
        let (service, id) = (self.service.clone(), job.job.clone());
        let mut jobs = self.service.jobs.lock();
        if job.state != JobState::Running || jobs.contains_key(&id) {
            return;
        }
        let stop = service.shutdown().drain.child_token();
        jobs.insert(id.clone(), stop.clone());
        // The roles were checked when the job was started.
        let caller = Self::new(service.clone(), job.started.principal.clone(), Role::ALL.to_vec());
        let span = tracing::info_span!(parent: None, "job", job = id);
        let work = async move {
            let work = async {
                while caller.run_job(&id).await.is_err() {
                    sleep(RETRY_DELAY).await;
                }
            };
            stop.run_until_cancelled(work).await;
            service.jobs.lock().remove(&id);
        };
        self.service.shutdown().tasks.spawn(work.instrument(span));
    }

    async fn run_job(&self, id: &str) -> Result<()> {
        let mut after = None;
        while let Some((job, page)) = block_in_place(|| self.next_page(id, &mut after))? {
            let at_once = 2 * self.service.scheduler.executor().capacity().concurrent_runs;
            let rejudge = async |identical| self.renewed().rejudge_identical(&job, identical).await;
            stream::iter(page).map(rejudge).buffer_unordered(at_once).try_collect::<()>().await?;
        }
        Ok(())
    }

    /// Returns `None` once the job has ended.
    fn next_page(&self, id: &str, after: &mut Option<ListingKey>) -> Result<Option<(StoredJob, Vec<IdenticalRuns>)>> {
        self.record_standings(Duration::ZERO)?;
        let found = self.store().read(|tables| {
            let Some(job) = running(tables, id)? else { return Ok(None) };
            let search = RunSearch { job: Some(&job), after: after.as_ref(), ..RunSearch::of(&job.job.filter) };
            let runs = tables.search(&search, PAGE)?;
            *after = runs.last().map(StoredSummary::key);
            Ok::<_, ServiceError>(Some((job, group_identical(tables, runs)?)))
        })?;
        if found.as_ref().is_some_and(|(_, page)| page.is_empty()) {
            let finish = |tables: &Tables<'_>| {
                running(tables, id)?.map_or(Ok(()), |mut job| end(tables, &mut job, JobState::Done))
            };
            return self.store().write(finish).map(|()| None);
        }
        Ok(found)
    }

    async fn rejudge_identical(&self, job: &StoredJob, identical: IdenticalRuns) -> Result<()> {
        let (work, mut outcome) = match block_in_place(|| self.plan_identical(job, &identical)) {
            Ok((plan, work)) => {
                let known = block_in_place(|| self.store().read(|tables| known(tables, job, &identical, &work)))?;
                let outcome = match known {
                    Some(outcome) => outcome,
                    None => self.judge_for_job(plan, &work, identical.common_labels()).await?,
                };
                (Some(work), outcome)
            }
            Err(error) => (None, JobItemOutcome::Failed(error.to_string())),
        };
        for runs in identical.runs.chunks(BATCH) {
            block_in_place(|| {
                self.store().write(|tables| {
                    let Some(mut job) = running(tables, &job.job.job)? else { return Ok(()) };
                    job.resumptions = 0;
                    runs.iter().try_for_each(|old| record(tables, &mut job, old, work.as_ref(), &mut outcome))?;
                    Ok::<_, ServiceError>(tables.put_job(&job)?)
                })
            })?;
            self.service.scheduler.run_finished.send_replace(());
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    fn plan_identical(&self, job: &StoredJob, identical: &IdenticalRuns) -> Result<(Plan, Work)> {
        self.store().read(|tables| {
            let (terms, first) = (&identical.terms, &identical.runs[0]);
            let (name, language) = (first.outcome.source.clone(), &first.cohort.language);
            let mut target = current(tables, &terms.problem)?;
            if let Some(number) = job.job.preview {
                let (version, problem) = version(tables, &terms.problem, number)?;
                target = CurrentVersion { version, problem, ..target };
            }
            let now = ProblemNow::of(&self.settings, tables, target);
            let limits = now.limits(language, terms.overrides)?;
            let (stored, fail_fast) = ((terms.problem.clone(), now.current.version.version), first.outcome.fail_fast);
            let overrides = Overrides::of(limits, now.own_limits(language)?);
            let mut digest = Encoding::new("judged.work.1");
            digest.tree("run", &(&stored, language, fail_fast, overrides));
            let plan = self.plan(Submission {
                program: tables.candidate(identical.candidate)?.program(&name, language),
                name,
                limits,
                allowance: now.allowance.clone(),
                kind: RunKind::Judge { oracle: now.oracle.clone().into(), fail_fast, stored: Some(stored) },
                hold: self.store().blobs.hold(),
            })?;
            let (binding, candidate, environment) = (plan.binding(), plan.candidate.clone(), plan.environment.clone());
            digest.tree("binding", &binding);
            Ok((plan, Work { digest: digest.finish(), binding, candidate, oracle: now.oracle, environment, overrides }))
        })
    }

    async fn judge_for_job(&self, plan: Plan, work: &Work, labels: Labels) -> Result<JobItemOutcome> {
        Ok(match self.judge_unrecorded(plan, labels).await {
            Ok(Report { error: Some(error), .. }) => JobItemOutcome::Failed(error),
            Ok(report) if report.verdict == Verdict::JudgeError => {
                JobItemOutcome::Failed("the judge failed".to_owned())
            }
            // The toolchain has changed since the plan was made. The job plans the run again after this error.
            Ok(report) if report.binding != work.binding => return Err(ServiceError::EnvironmentMoved),
            Ok(report) => JobItemOutcome::Judged { report: report.into(), is_new: true },
            Err(error) if self.service.shutdown().drain.is_cancelled() => return Err(error),
            Err(error) => JobItemOutcome::Failed(error.to_string()),
        })
    }
}

fn running(tables: &Tables<'_>, id: &str) -> Result<Option<StoredJob>> {
    Ok(tables.job(id)?.filter(|stored| stored.job.state == JobState::Running))
}

pub(super) fn end(tables: &Tables<'_>, stored: &mut StoredJob, state: JobState) -> Result<()> {
    (stored.job.state, stored.job.ended) = (state, Some(sys::timestamp()));
    tables.put_job(stored)?;
    let RejudgeJob { job, rejudged, flips, failures, .. } = &stored.job;
    tracing::info!(message_id = messages::REJUDGE_ENDED, job, %state, rejudged, flips, failures, "the job {job} is {state}");
    Ok(())
}

/// Keeps the order of the runs as far as it can.
fn group_identical(tables: &Tables<'_>, runs: Vec<StoredSummary>) -> Result<Vec<IdenticalRuns>> {
    let (mut groups, mut positions) = (Vec::<IdenticalRuns>::new(), BTreeMap::new());
    for run in runs {
        let (candidate, Some(terms)) = (tables.candidate_of(&run.run)?, run.cohort.terms.clone()) else { continue };
        let mut key = Encoding::new("judged.identical.1");
        key.tree("run", &(candidate, &run.cohort.language, &terms.problem, terms.overrides, run.outcome.fail_fast));
        let position = *positions.entry(key.finish()).or_insert(groups.len());
        if position == groups.len() {
            groups.push(IdenticalRuns { candidate, terms, runs: Vec::new() });
        }
        groups[position].runs.push(run);
    }
    Ok(groups)
}

/// Returns the outcome, if it can be known without judging.
fn known(
    tables: &Tables<'_>,
    job: &StoredJob,
    identical: &IdenticalRuns,
    work: &Work,
) -> Result<Option<JobItemOutcome>> {
    let is_unchanged = |run: &StoredSummary| {
        let has_binding = |it: &Terms| (it.oracle, it.environment) == (work.binding.oracle, work.binding.environment);
        run.verdict != Verdict::JudgeError && run.cohort.terms.as_ref().is_some_and(has_binding)
    };
    if job.job.preview.is_some() && identical.runs.iter().all(is_unchanged) {
        return Ok(Some(JobItemOutcome::Unchanged));
    }
    Ok(match tables.rejudged_by(job, work.digest)? {
        Some(RejudgedRun { new_run: Some(run), .. }) => {
            tables.run(&run)?.map(|run| JobItemOutcome::Judged { report: run.report.into(), is_new: false })
        }
        Some(RejudgedRun { to: Some(verdict), to_score, .. }) => Some(JobItemOutcome::Known(verdict, to_score)),
        _ => None,
    })
}
