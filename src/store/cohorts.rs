//! The cohorts of runs, the state that each had when it was last worked out, and the log of changes to those states.

use rusqlite::params;
use serde_json::to_string as json;

use super::tables::record;
use super::{Error, Tables};
use crate::model::{Cohort, State};

/// An SQL expression for the number of the last event: a stored run, or a change of standing.
pub(super) const LAST_EVENT: &str =
    "max((SELECT coalesce(max(number), 0) FROM run_summaries), (SELECT number FROM used_event_number))";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct CohortId(pub(super) i64);

/// A cohort of a stored problem.
pub struct StoredCohort {
    pub id: CohortId,
    pub cohort: Cohort,
    state: State,
    doubts: u32,
}

impl StoredCohort {
    pub fn is_recorded_as(&self, state: State) -> bool {
        self.state == state && self.doubts == 0
    }
}

impl Tables<'_> {
    /// A new cohort starts as valid, because its first run may have been reported so. It is in doubt until it is checked.
    pub(super) fn join_cohort(&self, cohort: &Cohort) -> Result<CohortId, Error> {
        let (text, problem) = (json(cohort)?, cohort.terms.as_ref().map(|terms| &terms.problem));
        if let Some(id) = self.rows("SELECT id FROM cohorts WHERE record = ?", [&text], |row| Ok(row.get(0)?))?.pop() {
            return Ok(CohortId(id));
        }
        self.execute(
            "INSERT INTO cohorts VALUES (NULL, ?, ?, ?, ?, ?)",
            params![text, cohort.language, problem, problem.map(|_| State::Valid.to_string()), problem.is_some()],
        )?;
        Ok(CohortId(self.database.last_insert_rowid()))
    }

    /// Call this in each transaction that can change the standing of a problem's runs.
    pub(super) fn doubt_cohorts(&self, problem: &str) -> Result<(), Error> {
        self.execute("UPDATE cohorts SET doubts = doubts + 1 WHERE problem = ?", [problem]).map(drop)
    }

    pub fn has_runs_in(&self, language: &str) -> Result<bool, Error> {
        self.exists("SELECT 1 FROM cohorts WHERE language = ?", [language])
    }

    /// Returns all cohorts of stored problems, or only those that are in doubt.
    pub fn cohorts(&self, all: bool) -> Result<Vec<StoredCohort>, Error> {
        let wanted = if all { "WHERE problem IS NOT NULL" } else { "INDEXED BY cohorts_in_doubt WHERE doubts > 0" };
        self.rows(&format!("SELECT id, record, json_quote(state), doubts FROM cohorts {wanted}"), [], |row| {
            let (id, doubts) = (CohortId(row.get(0)?), row.get(3)?);
            Ok(StoredCohort { id, cohort: record(row, 1)?, state: record(row, 2)?, doubts })
        })
    }

    /// Records the state that was worked out for a cohort as it was read. A doubt that has come up since then remains.
    pub fn record_state(&self, read: &StoredCohort, state: State) -> Result<(), Error> {
        let sql = "UPDATE cohorts SET state = ?, doubts = doubts - ? WHERE id = ?";
        if self.execute(sql, params![state.to_string(), read.doubts, read.id.0])? == 1 && state != read.state {
            let sql = format!("INSERT INTO standing_changes VALUES ({LAST_EVENT} + 1, ?)");
            self.execute(&sql, [read.id.0])?;
        }
        Ok(())
    }

    /// Returns the number and the cohort of the first change of standing that has at least this number.
    pub fn standing_change_from(&self, number: i64) -> Result<Option<(i64, CohortId)>, Error> {
        let sql = "SELECT number, cohort FROM standing_changes WHERE number >= ? ORDER BY number LIMIT 1";
        Ok(self.rows(sql, [number], |row| Ok((row.get(0)?, CohortId(row.get(1)?))))?.pop())
    }
}
