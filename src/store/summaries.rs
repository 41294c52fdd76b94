//! The short summary of each run, from which runs are listed without reading their reports.

use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};
use serde_json::to_string as json;

use super::cohorts::{CohortId, LAST_EVENT};
use super::runs::FinishedRun;
use super::tables::record;
use super::{Error, Tables};
use crate::model::{Cause, Cohort, Labels, Principal, Trial, Verdict, is_default};

/// The columns that `StoredSummary::read` needs, from `run_summaries AS it` and `cohorts`.
pub(super) const COLUMNS: &str = "it.run, it.number, it.finished, json_object('principal', it.principal),
    json_quote(it.verdict), it.cohort, cohorts.record, it.replaced_by, it.record";

pub struct StoredSummary {
    pub run: String,
    /// The run's place in the stream of events.
    pub number: i64,
    pub finished: String,
    pub principal: Principal,
    pub verdict: Verdict,
    pub cohort_id: CohortId,
    pub cohort: Cohort,
    pub replaced_by: Option<String>,
    pub outcome: RunOutcome,
}

/// The part of a summary that no query searches.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunOutcome {
    pub source: String,
    pub cause: Option<Cause>,
    pub passed: usize,
    pub total: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub score: Option<f64>,
    /// In a JE run: how many samples passed. A submitter is told only that.
    #[serde(skip_serializing_if = "is_default")]
    pub samples_passed: Option<usize>,
    #[serde(skip_serializing_if = "is_default")]
    pub fail_fast: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub cancelled: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub labels: Labels,
    #[serde(skip_serializing_if = "is_default")]
    pub replaces: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub replay_of: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub trial: Option<Trial>,
}

impl RunOutcome {
    fn of(&FinishedRun { report, fail_fast, cancelled, .. }: &FinishedRun<'_>) -> Self {
        let passed_samples = report
            .cases
            .iter()
            .filter_map(|case| case.whole())
            .filter(|it| it.sample && it.verdict == Verdict::Accepted);
        Self {
            source: report.source.clone(),
            cause: report.deciding_execution().map(|execution| execution.cause),
            passed: report.passed,
            total: report.total,
            score: report.score,
            samples_passed: (report.verdict == Verdict::JudgeError).then(|| passed_samples.count()),
            fail_fast,
            cancelled,
            labels: report.labels.clone(),
            replaces: report.replaces.clone(),
            replay_of: report.replay_of.clone(),
            trial: report.trial.clone(),
        }
    }
}

impl StoredSummary {
    pub(super) fn read(row: &Row<'_>) -> Result<Self, Error> {
        Ok(Self {
            run: row.get(0)?,
            number: row.get(1)?,
            finished: row.get(2)?,
            principal: record(row, 3)?,
            verdict: record(row, 4)?,
            cohort_id: CohortId(row.get(5)?),
            cohort: record(row, 6)?,
            replaced_by: row.get(7)?,
            outcome: record(row, 8)?,
        })
    }
}

impl Tables<'_> {
    pub(super) fn add_summary(&self, record: &FinishedRun<'_>) -> Result<(), Error> {
        let FinishedRun { report, principal, overrides, charged, .. } = *record;
        let (run, finished, verdict) = (&report.run, &report.provenance.finished, report.verdict.to_string());
        let cohort = self.join_cohort(&Cohort::of(report, overrides))?;
        self.execute(
            &format!("INSERT INTO run_summaries VALUES (?, {LAST_EVENT} + 1, ?, ?, ?, ?, NULL, ?, ?)"),
            params![
                run,
                finished,
                principal.id(),
                verdict,
                cohort.0,
                charged.cast_signed(),
                json(&RunOutcome::of(record))?
            ],
        )?;
        for (key, value) in &report.labels {
            self.execute("INSERT INTO run_labels VALUES (?, ?, ?, ?)", [run, key, value, finished])?;
        }
        Ok(())
    }

    pub fn summary(&self, run: &str) -> Result<Option<StoredSummary>, Error> {
        let sql = format!("SELECT {COLUMNS} FROM run_summaries AS it JOIN cohorts ON id = cohort WHERE run = ?");
        Ok(self.rows(&sql, [run], StoredSummary::read)?.pop())
    }

    /// Records that `new` replaces `run`.
    pub fn replace_run(&self, run: &str, new: &str) -> Result<(), Error> {
        let sql = "UPDATE run_summaries SET replaced_by = ? WHERE run = ?";
        self.execute(sql, [new, run]).map(drop)
    }

    pub fn last_event(&self) -> Result<i64, Error> {
        Ok(self.rows(&format!("SELECT {LAST_EVENT}"), [], |row| Ok(row.get(0)?))?[0])
    }

    /// Returns the runs whose numbers are above `after` and at most `last`, in the order of those numbers.
    pub fn runs_numbered(
        &self,
        after: i64,
        last: i64,
        principal: Option<&Principal>,
    ) -> Result<Vec<StoredSummary>, Error> {
        let sql = format!(
            "SELECT {COLUMNS} FROM run_summaries AS it CROSS JOIN cohorts ON id = cohort
             WHERE number > ? AND number <= ? AND coalesce(? = principal, true) ORDER BY number"
        );
        self.rows(&sql, params![after, last, principal.map(Principal::id)], StoredSummary::read)
    }
}
