//! Starts, shows and cancels the jobs that rejudge runs. `job_runner` does their work.

use std::time::Duration;

use super::caller::Caller;
use super::checks::{draft, new_id};
use super::error::{Missing, Result, ServiceError};
use super::job_runner::end;
use super::paging::PageRequest;
use crate::api::{JobRequest, Jobs, OfOutcome, Paging, RejudgedRuns};
use crate::model::{AuditInfo, HistoryEvent, JobState, RejudgeJob, RejudgeOutcome, RunFilter, State};
use crate::store::{RunSearch, StoredJob, Tables};

/// After this many daemons have resumed a job without any progress, the job is assumed to be what kills them.
const MAX_RESUMPTIONS: u32 = 20;

impl Caller {
    pub fn start_job(&self, JobRequest { filter, all, preview }: JobRequest) -> Result<RejudgeJob> {
        self.check_isolation()?;
        self.service.shutdown().check()?;
        let state = filter.state.or((!all && !preview).then_some(State::Stale));
        let (filter, started) = (self.checked_filter(RunFilter { state, ..filter })?, self.act());
        self.record_standings(Duration::ZERO)?;
        let mut stored = self.store().read(|tables| {
            let preview = match (preview, &filter.problem) {
                (true, Some(name)) => Some(draft(tables, name)?.version.version),
                (true, None) => return Err(ServiceError::NeedsStoredProblem("a preview")),
                (false, _) => None,
            };
            new_job(tables, filter, started, preview)
        })?;
        self.store().write(|tables| {
            let RejudgeJob { job, total, started, filter, .. } = &stored.job;
            let event = HistoryEvent::RejudgeStarted { job: job.clone(), runs: *total };
            stored.number = tables.log(started, filter.problem.as_deref(), event)?;
            tables.put_job(&stored)
        })?;
        self.work_on(&stored.job);
        Ok(stored.job)
    }

    /// A private daemon resumes no job by itself, so asking about a job resumes it.
    pub fn job(&self, id: &str) -> Result<RejudgeJob> {
        let job = self.store().read(|tables| find(tables, id))?.job;
        self.work_on(&job);
        Ok(job)
    }

    pub fn jobs(&self, paging: &Paging) -> Result<Jobs> {
        let page = PageRequest::new(paging.limit, &paging.after)?;
        let mut jobs = self.store().read(|tables| tables.jobs(page.after.unwrap_or(u32::MAX), page.to_read()))?;
        let next = page.cut(&mut jobs, |job| job.number);
        Ok(Jobs { jobs: jobs.into_iter().map(|stored| stored.job).collect(), next })
    }

    pub fn rejudged_runs(&self, id: &str, query: &OfOutcome) -> Result<RejudgedRuns> {
        let page = PageRequest::<String>::new(query.limit, &query.after)?;
        let (outcome, after) = (query.outcome.unwrap_or(RejudgeOutcome::Flipped), page.after.as_deref().unwrap_or(""));
        let mut runs = self.store().read(|tables| {
            Ok::<_, ServiceError>(tables.rejudged(&find(tables, id)?, outcome, after, page.to_read())?)
        })?;
        Ok(RejudgedRuns { next: page.cut(&mut runs, |run| run.run.clone()), runs })
    }

    /// The runs that the job has replaced stay replaced. Cancelling a job that has ended changes nothing.
    pub fn cancel_job(&self, id: &str) -> Result<RejudgeJob> {
        let act = self.act();
        let job = self.store().write(|tables| {
            let mut stored = find(tables, id)?;
            if stored.job.state == JobState::Running {
                let event = HistoryEvent::RejudgeCancelled { job: id.to_owned() };
                tables.log(&act, stored.job.filter.problem.as_deref(), event)?;
                end(tables, &mut stored, JobState::Cancelled)?;
            }
            Ok::<_, ServiceError>(stored.job)
        })?;
        self.service.jobs.lock().get(id).inspect(|work| work.cancel());
        Ok(job)
    }

    /// Goes on with the jobs that the last daemon left unfinished.
    pub fn resume_jobs(&self) -> Result<()> {
        for StoredJob { job, .. } in self.store().read(|tables| tables.running_jobs())? {
            let counted = self.store().write(|tables| {
                let mut stored = find(tables, &job.job)?;
                stored.resumptions += 1;
                if stored.resumptions > MAX_RESUMPTIONS {
                    stored.job.error =
                        Some(format!("{MAX_RESUMPTIONS} daemons in a row stopped before it made progress"));
                    end(tables, &mut stored, JobState::Failed)?;
                }
                Ok::<_, ServiceError>(tables.put_job(&stored).map(|()| stored.job)?)
            });
            // On a full disk, the job waits for space.
            self.work_on(&counted.unwrap_or(job));
        }
        Ok(())
    }
}

/// Returns a job that is not stored yet, with the number of runs that it chooses.
pub(super) fn new_job(
    tables: &Tables<'_>,
    filter: RunFilter,
    started: AuditInfo,
    preview: Option<u32>,
) -> Result<StoredJob> {
    let (total, rejudged, judged, flips, failures, ended, error) = Default::default();
    let (job, state) = (new_id(), JobState::Running);
    let job =
        RejudgeJob { job, state, started, ended, filter, preview, total, rejudged, judged, flips, failures, error };
    let mut stored = StoredJob { number: 0, last_run: tables.last_event()?, resumptions: 0, job };
    stored.job.total = tables.count(&RunSearch { job: Some(&stored), ..RunSearch::of(&stored.job.filter) })?;
    Ok(stored)
}

fn find(tables: &Tables<'_>, id: &str) -> Result<StoredJob> {
    Ok(tables.job(id)?.ok_or_else(|| Missing::Job(id.to_owned()))?)
}
