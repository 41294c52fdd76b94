//! Finished runs, and what their digests were taken over.

use std::fmt::Display;

use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::to_string as json;

use super::tables::record;
use super::{Error, Tables};
use crate::model::{
    Admission, Attempt, Binding, Candidate, CandidateDigest, CaseReport, Cause, Digest, Environment, EnvironmentDigest,
    Oracle, OracleDigest, Report, Verdict,
};

/// A finished run, and what its digests were taken over.
pub struct Record<'a> {
    pub report: &'a Report,
    pub candidate: &'a Candidate,
    pub oracle: Option<&'a Oracle>,
    pub input: Option<Digest>,
    pub environment: &'a Environment,
    pub costs_attempt: bool,
}

pub struct StoredRun {
    pub report: Report,
    /// Who started it.
    pub uid: Option<u32>,
    /// A lone execution's stdin.
    pub input: Option<Digest>,
}

const SELECT_RUNS: &str = "SELECT report, uid, json_quote(input) FROM runs";

fn stored_run(row: &rusqlite::Row<'_>) -> Result<StoredRun, Error> {
    Ok(StoredRun { report: record(row, 0)?, uid: row.get(1)?, input: record(row, 2)? })
}

impl Tables<'_> {
    pub fn add_run(&self, admission: &Admission, record: &Record<'_>) -> Result<(), Error> {
        let Record { report, candidate, oracle, input, environment, costs_attempt } = *record;
        let binding = &report.binding;
        self.add_manifests(binding, candidate, oracle, environment)?;
        self.execute(
            "INSERT INTO runs (id, finished, verdict, candidate, oracle, input, environment, report, uid)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                report.run,
                report.provenance.finished,
                report.verdict.to_string(),
                binding.candidate.to_string(),
                binding.oracle.map(|digest| digest.to_string()),
                input.map(|digest| digest.to_string()),
                binding.environment.to_string(),
                json(report)?,
                admission.uid,
            ],
        )?;
        self.execute("DELETE FROM queue WHERE run = ?", [&report.run])?;
        // What a candidate can bring about, if it chooses to on some hidden input.
        let is_provoked =
            |case: &CaseReport| case.error.is_some() || matches!(case.execution.cause, Cause::Starved | Cause::HostOom);
        let by_grader =
            report.cases.len() == report.total && oracle.is_some_and(|oracle| oracle.judging.grader.is_some());
        if !costs_attempt && (by_grader || report.cases.iter().filter_map(|case| case.whole()).any(is_provoked)) {
            let count = "UPDATE budgets SET record = json_set(record, '$.crowded_out', (record ->> 'crowded_out') + 1) WHERE id = ?";
            self.execute(count, [&admission.budget])?;
        }
        if let Some(budget) = admission.budget.as_ref().filter(|_| costs_attempt) {
            let partial = report.verdict == Verdict::Accepted && !report.passed_in_full();
            let attempt = Attempt { run: report.run.clone(), verdict: report.verdict, partial };
            self.execute("INSERT INTO attempts (budget, record) VALUES (?, ?)", params![budget, json(&attempt)?])?;
        }
        Ok(())
    }

    pub fn run(&self, id: &str) -> Result<Option<StoredRun>, Error> {
        Ok(self.rows(&format!("{SELECT_RUNS} WHERE id = ?"), [id], stored_run)?.pop())
    }

    /// Newest first. Each is summarised as it is read, since reports can be large.
    pub fn recent_runs<T>(
        &self,
        uid: Option<u32>,
        verdict: Option<Verdict>,
        most: u32,
        summary: impl Fn(StoredRun) -> T,
    ) -> Result<Vec<T>, Error> {
        let of_uid = if uid.is_some() { "uid = ?1" } else { "?1 IS NULL" };
        let with_verdict = if verdict.is_some() { "verdict = ?2" } else { "?2 IS NULL" };
        let sql = format!("{SELECT_RUNS} WHERE {of_uid} AND {with_verdict} ORDER BY finished DESC LIMIT ?3");
        self.rows(&sql, params![uid, verdict.map(|verdict| verdict.to_string()), most], |row| {
            stored_run(row).map(&summary)
        })
    }

    pub fn candidate(&self, digest: CandidateDigest) -> Result<Candidate, Error> {
        self.manifest("candidates", digest)
    }

    /// Its cases have the names that they had when it was first stored.
    pub fn oracle(&self, digest: OracleDigest) -> Result<Oracle, Error> {
        self.manifest("oracles", digest)
    }

    pub fn environment(&self, digest: EnvironmentDigest) -> Result<Environment, Error> {
        self.manifest("environments", digest)
    }

    pub(super) fn add_manifests(
        &self,
        binding: &Binding,
        candidate: &Candidate,
        oracle: Option<&Oracle>,
        environment: &Environment,
    ) -> Result<(), Error> {
        self.add_manifest("candidates", binding.candidate, candidate)?;
        if let Some((digest, oracle)) = binding.oracle.zip(oracle) {
            self.add_manifest("oracles", digest, oracle)?;
        }
        self.add_manifest("environments", binding.environment, environment)
    }

    fn add_manifest(&self, table: &str, digest: impl Display, manifest: &impl Serialize) -> Result<(), Error> {
        let digest = digest.to_string();
        if self.exists(&format!("SELECT 1 FROM {table} WHERE digest = ?"), [&digest])? {
            return Ok(());
        }
        self.execute(&format!("INSERT INTO {table} VALUES (?, ?)"), params![digest, json(manifest)?]).map(drop)
    }

    fn manifest<T: DeserializeOwned>(&self, table: &str, digest: impl Display) -> Result<T, Error> {
        let found =
            self.records(&format!("SELECT manifest FROM {table} WHERE digest = ?"), [digest.to_string()])?.pop();
        found.ok_or_else(|| Error::Dangling(format!("{digest} among its {table}")))
    }
}
