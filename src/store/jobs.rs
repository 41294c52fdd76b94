//! The jobs that rejudge runs, and what each has done so far.

use rusqlite::{Params, params};
use serde_json::to_string as json;

use super::tables::record;
use super::{Error, Tables};
use crate::model::{Digest, RejudgeJob, RejudgeOutcome, RejudgedRun};

pub struct StoredJob {
    /// The number of the history entry that started the job.
    pub number: u32,
    /// The job chooses only among the runs up to this event number, and so never among the runs that it makes.
    pub last_run: i64,
    /// How many daemons have resumed the job since it last made progress.
    pub resumptions: u32,
    pub job: RejudgeJob,
}

impl Tables<'_> {
    pub fn put_job(&self, StoredJob { number, last_run, resumptions, job }: &StoredJob) -> Result<(), Error> {
        let sql = "INSERT INTO rejudge_jobs VALUES (?1, ?2, ?3, ?4, ?5)
                   ON CONFLICT DO UPDATE SET resumptions = ?4, record = ?5";
        self.execute(sql, params![number, job.job, last_run, resumptions, json(job)?]).map(drop)
    }

    pub fn job(&self, id: &str) -> Result<Option<StoredJob>, Error> {
        Ok(self.jobs_where("id = ?", [id])?.pop())
    }

    /// Returns the jobs with numbers below `before`, newest first.
    pub fn jobs(&self, before: u32, limit: u32) -> Result<Vec<StoredJob>, Error> {
        self.jobs_where("number < ? ORDER BY number DESC LIMIT ?", [before, limit])
    }

    pub fn running_jobs(&self) -> Result<Vec<StoredJob>, Error> {
        self.jobs_where("record ->> 'state' = 'running' ORDER BY number", [])
    }

    pub fn add_rejudged(&self, job: &StoredJob, run: &RejudgedRun, work: Option<Digest>) -> Result<(), Error> {
        let sql = "INSERT INTO rejudged_runs VALUES (?, ?, ?, ?, ?)";
        let work = work.map(|digest| digest.to_string());
        self.execute(sql, params![job.number, run.run, run.outcome.to_string(), work, json(run)?]).map(drop)
    }

    /// Returns a run for which the job has already done this work.
    pub fn rejudged_by(&self, job: &StoredJob, work: Digest) -> Result<Option<RejudgedRun>, Error> {
        let sql = "SELECT record FROM rejudged_runs INDEXED BY rejudged_by_work WHERE job = ? AND work = ? LIMIT 1";
        Ok(self.records(sql, params![job.number, work.to_string()])?.pop())
    }

    /// Returns the job's runs that have this outcome, in the order of their ids.
    pub fn rejudged(
        &self,
        job: &StoredJob,
        outcome: RejudgeOutcome,
        after: &str,
        limit: u32,
    ) -> Result<Vec<RejudgedRun>, Error> {
        let sql = "SELECT record FROM rejudged_runs INDEXED BY rejudged_by_outcome
                   WHERE job = ? AND outcome = ? AND run > ? ORDER BY run LIMIT ?";
        self.records(sql, params![job.number, outcome.to_string(), after, limit])
    }

    pub(super) fn jobs_where(&self, condition: &str, values: impl Params) -> Result<Vec<StoredJob>, Error> {
        let sql = format!("SELECT number, last_run, resumptions, record FROM rejudge_jobs WHERE {condition}");
        self.rows(&sql, values, |row| {
            Ok(StoredJob { number: row.get(0)?, last_run: row.get(1)?, resumptions: row.get(2)?, job: record(row, 3)? })
        })
    }
}
