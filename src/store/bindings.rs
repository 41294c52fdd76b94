//! Finds a run by its binding.

use rusqlite::params;

use super::summaries::{COLUMNS, StoredSummary};
use super::{Error, Tables};
use crate::model::Binding;

impl Tables<'_> {
    /// Returns the problem's newest run that has this binding, was not asked to stop early, and has no label with a key
    /// other than `allowed_key`. A JE is returned only if there is no other run.
    pub fn run_with_binding(
        &self,
        problem: &str,
        binding: &Binding,
        allowed_key: &str,
    ) -> Result<Option<StoredSummary>, Error> {
        let sql = format!(
            "SELECT {COLUMNS} FROM runs INDEXED BY runs_by_candidate CROSS JOIN run_summaries AS it ON it.run = runs.id
             CROSS JOIN cohorts ON cohorts.id = cohort
             WHERE runs.candidate = ? AND runs.oracle = ? AND runs.environment = ? AND cohorts.problem = ?
             AND it.record ->> 'fail_fast' IS NOT true
             AND NOT EXISTS (SELECT 1 FROM run_labels WHERE run = it.run AND key != ?)
             ORDER BY it.verdict = 'JE', it.finished DESC LIMIT 1"
        );
        let (candidate, environment) = (binding.candidate.to_string(), binding.environment.to_string());
        let oracle = binding.oracle.map(|digest| digest.to_string());
        Ok(self.rows(&sql, params![candidate, oracle, environment, problem, allowed_key], StoredSummary::read)?.pop())
    }
}
