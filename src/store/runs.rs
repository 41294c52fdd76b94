//! Finished runs, and the candidates, oracles and environments that their digests identify.

use std::fmt::Display;

use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::to_string as json;

use super::tables::record;
use super::{Error, Tables};
use crate::model::Overrides;
use crate::model::{
    Admission, Attempt, Binding, Candidate, CandidateDigest, CaseReport, Cause, Environment, EnvironmentDigest,
    Invocation, Oracle, OracleDigest, Principal, Report, Verdict,
};

/// A finished run, with the candidate, oracle and environment that its digests identify.
pub struct FinishedRun<'a> {
    pub report: &'a Report,
    pub principal: &'a Principal,
    pub candidate: &'a Candidate,
    pub oracle: Option<&'a Oracle>,
    pub invocation: Option<&'a Invocation>,
    pub environment: &'a Environment,
    pub overrides: Option<Overrides>,
    pub fail_fast: bool,
    /// Whether the run is JE because a caller cancelled it.
    pub cancelled: bool,
    /// How many bytes of the run's records count against the principal's quota.
    pub charged: u64,
}

pub struct StoredRun {
    pub report: Report,
    pub principal: Principal,
}

impl Tables<'_> {
    pub fn add_run(&self, record: &FinishedRun<'_>) -> Result<(), Error> {
        let FinishedRun { report, principal, candidate, oracle, invocation, environment, .. } = *record;
        let binding = &report.binding;
        self.add_manifests(binding, candidate, oracle, environment)?;
        self.execute(
            "INSERT INTO runs (id, finished, verdict, candidate, oracle, environment, report, submitted_by)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                report.run,
                report.provenance.finished,
                report.verdict.to_string(),
                binding.candidate.to_string(),
                binding.oracle.map(|digest| digest.to_string()),
                binding.environment.to_string(),
                json(report)?,
                principal.id(),
            ],
        )?;
        self.add_summary(record)?;
        if let Some(invocation) = invocation {
            let output = report.stdout_digest().map(|digest| digest.to_string());
            self.execute("INSERT INTO executions VALUES (?, ?, ?)", params![report.run, json(invocation)?, output])?;
        }
        Ok(())
    }

    /// Takes a run that has been added off the queue, and settles the attempt that it held.
    pub fn dequeue(&self, admission: &Admission, record: &FinishedRun<'_>, costs_attempt: bool) -> Result<(), Error> {
        let FinishedRun { report, oracle, .. } = *record;
        self.execute("DELETE FROM queue WHERE run = ?", [&report.run])?;
        // A candidate can cause these failures on purpose, depending on some hidden input.
        let is_provoked = |case: &CaseReport| {
            case.error.is_some() || matches!(case.execution.cause, Cause::Starved | Cause::Unmeasured | Cause::HostOom)
        };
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
        let sql = "SELECT report, json_object('principal', principal) FROM runs WHERE id = ?";
        Ok(self.rows(sql, [id], |row| Ok(StoredRun { report: record(row, 0)?, principal: record(row, 1)? }))?.pop())
    }

    pub fn candidate_of(&self, run: &str) -> Result<CandidateDigest, Error> {
        let found = self.records("SELECT json_quote(candidate) FROM runs WHERE id = ?", [run])?.pop();
        found.ok_or_else(|| Error::Dangling(format!("the run {run}")))
    }

    pub fn invocation(&self, run: &str) -> Result<Invocation, Error> {
        let found = self.records("SELECT invocation FROM executions WHERE run = ?", [run])?.pop();
        found.ok_or_else(|| Error::Dangling(format!("the input of the run {run}")))
    }

    pub fn candidate(&self, digest: CandidateDigest) -> Result<Candidate, Error> {
        self.manifest("candidates", digest)
    }

    /// The oracle's cases have the names that they had when it was first stored.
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
