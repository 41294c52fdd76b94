//! The samples and results of one job, in a temporary database, so that memory does not grow with their number.

use std::collections::BTreeSet;

use rusqlite::{Connection, OptionalExtension, Params, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::result::{SampleResult, json};
use super::samples::Sample;
use crate::api::{Code, Fault};
use crate::model::{Binding, Digest};

/// Nothing is ever committed, because the database file has no name and disappears when the process ends.
const SCHEMA: &str = "PRAGMA journal_mode = OFF; PRAGMA cache_size = -256; BEGIN;
    CREATE TABLE samples (number INTEGER PRIMARY KEY, record TEXT);
    CREATE TABLE results (key TEXT PRIMARY KEY, record TEXT, uses INTEGER DEFAULT 0) WITHOUT ROWID;
    CREATE TABLE earlier (binding TEXT PRIMARY KEY, record TEXT) WITHOUT ROWID";

pub struct EvalSpool(Connection);

/// The result that all samples with the same key share.
#[derive(Serialize, Deserialize)]
pub struct SpooledResult {
    /// The error says why the daemon refused the sample.
    pub result: Result<SampleResult, String>,
    pub origin: Origin,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Origin {
    Executed,
    Resumed,
    /// An earlier sample is identical.
    Duplicate,
    /// The sample has no program, or the judge failed before it could be run.
    NotRun,
}

impl EvalSpool {
    pub fn new() -> Result<Self, Fault> {
        let database = Connection::open("").map_err(failed)?;
        database.execute_batch(SCHEMA).map(|()| Self(database)).map_err(failed)
    }

    pub fn add_sample(&self, sample: &Sample) -> Result<(), Fault> {
        self.change("INSERT INTO samples (record) VALUES (?)", [json(sample)]).map(drop)
    }

    /// Returns the samples in the order of the input.
    pub fn samples(&self) -> impl Iterator<Item = Result<Sample, Fault>> {
        self.numbered_samples().map(|sample| sample.map(|(_, sample)| sample))
    }

    /// Returns each task id that the samples name.
    pub fn wanted_tasks(&self) -> Result<BTreeSet<Option<String>>, Fault> {
        self.samples().map(|sample| Ok(sample?.task)).collect()
    }

    /// Removes the samples for which `keep` returns false, and returns how many are left.
    pub fn keep_samples(&self, mut keep: impl FnMut(&Sample) -> bool) -> Result<u64, Fault> {
        self.numbered_samples().try_fold(0, |kept, sample| match sample? {
            (_, sample) if keep(&sample) => Ok(kept + 1),
            (number, _) => self.change("DELETE FROM samples WHERE number = ?", [number]).map(|_| kept),
        })
    }

    /// Returns whether the caller is the first to claim this key, and so has to find its result.
    pub fn claim(&self, key: Digest) -> Result<bool, Fault> {
        self.change("INSERT OR IGNORE INTO results (key) VALUES (?)", [key.hex()])
    }

    pub fn add_result(&self, key: Digest, spooled: &SpooledResult) -> Result<(), Fault> {
        self.change("UPDATE results SET record = ? WHERE key = ?", params![json(spooled), key.hex()]).map(drop)
    }

    /// Returns the result for this key, or `None` if it is still being judged.
    pub fn take_result(&self, key: Digest) -> Result<Option<SpooledResult>, Fault> {
        let sql = "UPDATE results SET uses = uses + 1 WHERE key = ? AND record NOT NULL RETURNING uses, record";
        let found = self.row::<SpooledResult>(sql, [key.hex()])?;
        Ok(found
            .map(|(uses, found)| if uses > 1 { SpooledResult { origin: Origin::Duplicate, ..found } } else { found }))
    }

    pub fn add_earlier(&self, result: &SampleResult) -> Result<(), Fault> {
        self.change("INSERT OR REPLACE INTO earlier VALUES (?, ?)", [json(&result.binding), json(result)]).map(drop)
    }

    pub fn has_earlier(&self) -> Result<bool, Fault> {
        Ok(self.row::<SampleResult>("SELECT 0, record FROM earlier LIMIT 1", [])?.is_some())
    }

    pub fn earlier(&self, binding: &Binding) -> Result<Option<SampleResult>, Fault> {
        Ok(self.row("SELECT 0, record FROM earlier WHERE binding = ?", [json(binding)])?.map(|(_, result)| result))
    }

    fn numbered_samples(&self) -> impl Iterator<Item = Result<(i64, Sample), Fault>> {
        let mut last = 0;
        std::iter::from_fn(move || {
            let next = self.row("SELECT number, record FROM samples WHERE number > ? ORDER BY number LIMIT 1", [last]);
            next.transpose().inspect(|next| last = next.as_ref().map_or(i64::MAX, |(number, _)| *number))
        })
    }

    /// Executes a statement, and returns whether it changed a row.
    fn change(&self, sql: &str, values: impl Params) -> Result<bool, Fault> {
        self.0
            .prepare_cached(sql)
            .and_then(|mut statement| statement.execute(values))
            .map(|rows| rows > 0)
            .map_err(failed)
    }

    /// Executes a query whose columns are a number and a JSON record, and returns the first row.
    fn row<T: DeserializeOwned>(&self, sql: &str, values: impl Params) -> Result<Option<(i64, T)>, Fault> {
        let mut statement = self.0.prepare_cached(sql).map_err(failed)?;
        let row = statement
            .query_row(values, |row| Ok((row.get(0)?, row.get::<_, String>(1)?)))
            .optional()
            .map_err(failed)?;
        row.map(|(number, record)| Ok((number, serde_json::from_str(&record).map_err(failed)?))).transpose()
    }
}

fn failed(error: impl std::fmt::Display) -> Fault {
    Code::Internal.fault(format!("cannot use the job's temporary database, in $TMPDIR or /var/tmp: {error}"))
}
