//! Runs, finished and not, and what their digests were taken over.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::{Arc, Mutex};

use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::to_string as json;
use uuid::Uuid;

use super::tables::record;
use super::{Error, Store, Tables, lock};
use crate::model::{
    Attempt, Binding, Candidate, CandidateDigest, Digest, Environment, EnvironmentDigest, Oracle, OracleDigest, Report,
};

/// The runs that have been admitted and not yet stored, each with its budget. They end with the
/// daemon, so a run that a crash cuts off has cost no attempt.
pub(super) type Live = Arc<Mutex<HashMap<String, Option<String>>>>;

/// A run is unfinished, and holds an attempt of its budget, until this is dropped.
pub struct Admission {
    pub run: String,
    pub uid: u32,
    pub budget: Option<String>,
    live: Live,
}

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

impl Store {
    /// With a budget, call it inside the transaction that found an attempt left.
    pub fn admit(&self, uid: u32, budget: Option<String>) -> Admission {
        let run = Uuid::now_v7().simple().to_string();
        lock(&self.live).insert(run.clone(), budget.clone());
        Admission { run, uid, budget, live: self.live.clone() }
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        lock(&self.live).remove(&self.run);
    }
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
        if let Some(budget) = admission.budget.as_ref().filter(|_| costs_attempt) {
            let attempt = Attempt { run: report.run.clone(), verdict: report.verdict };
            self.execute("INSERT INTO attempts (budget, record) VALUES (?, ?)", params![budget, json(&attempt)?])?;
        }
        Ok(())
    }

    pub fn run(&self, id: &str) -> Result<Option<StoredRun>, Error> {
        let read = |row: &rusqlite::Row<'_>| {
            Ok(StoredRun { report: record(row, 0)?, uid: row.get(1)?, input: record(row, 2)? })
        };
        Ok(self.rows("SELECT report, uid, json_quote(input) FROM runs WHERE id = ?", [id], read)?.pop())
    }

    /// For a run that is not stored.
    pub fn is_unfinished(&self, id: &str) -> bool {
        lock(self.live).contains_key(id)
    }

    /// How many unfinished runs hold an attempt of this budget.
    pub fn running(&self, budget: &str) -> Result<usize, Error> {
        let under_budget =
            |(run, own): (&String, &Option<String>)| (own.as_deref() == Some(budget)).then(|| run.clone());
        let live: Vec<_> = lock(self.live).iter().filter_map(under_budget).collect();
        // A run is stored just before its admission is dropped, and must not count twice.
        live.iter().map(|run| Ok(usize::from(!self.exists("SELECT 1 FROM runs WHERE id = ?", [run])?))).sum()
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
        let sql = format!("INSERT OR IGNORE INTO {table} VALUES (?, ?)");
        self.execute(&sql, params![digest.to_string(), json(manifest)?]).map(drop)
    }

    fn manifest<T: DeserializeOwned>(&self, table: &str, digest: impl Display) -> Result<T, Error> {
        let found =
            self.records(&format!("SELECT manifest FROM {table} WHERE digest = ?"), [digest.to_string()])?.pop();
        found.ok_or_else(|| Error::Dangling(format!("{digest} among its {table}")))
    }
}
