//! The samples and findings of one job, in a temporary database, so that memory does not grow with their number.

use std::collections::BTreeMap;

use rusqlite::{Connection, OptionalExtension, Params, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::results::Judged;
use super::samples::Sample;
use crate::api::{Code, Fault};
use crate::model::{Binding, Digest};

/// Nothing is committed, since the file has no name and goes with the process.
const SCHEMA: &str = "PRAGMA journal_mode = OFF; PRAGMA cache_size = -256; BEGIN;
    CREATE TABLE samples (number INTEGER PRIMARY KEY, record TEXT);
    CREATE TABLE findings (key TEXT PRIMARY KEY, record TEXT, uses INTEGER DEFAULT 0) WITHOUT ROWID;
    CREATE TABLE earlier (binding TEXT PRIMARY KEY, record TEXT) WITHOUT ROWID";

pub struct Desk(Connection);

/// What holds for all the samples with one key.
#[derive(Serialize, Deserialize)]
pub struct Finding {
    /// The error says why the daemon refused it.
    pub result: Result<Judged, String>,
    pub origin: Origin,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Origin {
    Executed,
    Resumed,
    /// An earlier sample is identical.
    Duplicate,
    /// The judge failed before it came to that.
    NotRun,
}

impl Desk {
    pub fn new() -> Result<Self, Fault> {
        let database = Connection::open("").map_err(failed)?;
        database.execute_batch(SCHEMA).map(|()| Self(database)).map_err(failed)
    }

    pub fn add_sample(&self, sample: &Sample) -> Result<(), Fault> {
        self.change("INSERT INTO samples (record) VALUES (?)", [json(sample)]).map(drop)
    }

    /// In their order.
    pub fn samples(&self) -> impl Iterator<Item = Result<Sample, Fault>> {
        self.numbered_samples().map(|sample| sample.map(|(_, sample)| sample))
    }

    /// Each id that a sample has, and whether any such sample is a completion.
    pub fn wanted_tasks(&self) -> Result<BTreeMap<Option<String>, bool>, Fault> {
        let mut wanted = BTreeMap::new();
        for sample in self.samples() {
            let Sample { task, is_completion, .. } = sample?;
            *wanted.entry(task).or_default() |= is_completion;
        }
        Ok(wanted)
    }

    /// Gives how many are left.
    pub fn keep_samples(&self, mut keep: impl FnMut(&Sample) -> bool) -> Result<u64, Fault> {
        self.numbered_samples().try_fold(0, |kept, sample| match sample? {
            (_, sample) if keep(&sample) => Ok(kept + 1),
            (number, _) => self.change("DELETE FROM samples WHERE number = ?", [number]).map(|_| kept),
        })
    }

    /// Whether the caller is the first with this key, and so has to find its result.
    pub fn claim(&self, key: Digest) -> Result<bool, Fault> {
        self.change("INSERT OR IGNORE INTO findings (key) VALUES (?)", [key.hex()])
    }

    pub fn add_finding(&self, key: Digest, finding: &Finding) -> Result<(), Fault> {
        self.change("UPDATE findings SET record = ? WHERE key = ?", params![json(finding), key.hex()]).map(drop)
    }

    /// `None` while it is being judged.
    pub fn take_finding(&self, key: Digest) -> Result<Option<Finding>, Fault> {
        let sql = "UPDATE findings SET uses = uses + 1 WHERE key = ? AND record NOT NULL RETURNING uses, record";
        let found = self.row::<Finding>(sql, [key.hex()])?;
        Ok(found.map(|(uses, found)| if uses > 1 { Finding { origin: Origin::Duplicate, ..found } } else { found }))
    }

    pub fn add_earlier(&self, result: &Judged) -> Result<(), Fault> {
        self.change("INSERT OR REPLACE INTO earlier VALUES (?, ?)", [json(&result.binding), json(result)]).map(drop)
    }

    pub fn has_earlier(&self) -> Result<bool, Fault> {
        Ok(self.row::<Judged>("SELECT 0, record FROM earlier LIMIT 1", [])?.is_some())
    }

    pub fn earlier(&self, binding: &Binding) -> Result<Option<Judged>, Fault> {
        Ok(self.row("SELECT 0, record FROM earlier WHERE binding = ?", [json(binding)])?.map(|(_, result)| result))
    }

    fn numbered_samples(&self) -> impl Iterator<Item = Result<(i64, Sample), Fault>> {
        let mut last = 0;
        std::iter::from_fn(move || {
            let next = self.row("SELECT number, record FROM samples WHERE number > ? ORDER BY number LIMIT 1", [last]);
            next.transpose().inspect(|next| last = next.as_ref().map_or(i64::MAX, |(number, _)| *number))
        })
    }

    /// Whether it changed a row.
    fn change(&self, sql: &str, values: impl Params) -> Result<bool, Fault> {
        self.0
            .prepare_cached(sql)
            .and_then(|mut statement| statement.execute(values))
            .map(|rows| rows > 0)
            .map_err(failed)
    }

    /// For a query that gives a number and a record.
    fn row<T: DeserializeOwned>(&self, sql: &str, values: impl Params) -> Result<Option<(i64, T)>, Fault> {
        let mut statement = self.0.prepare_cached(sql).map_err(failed)?;
        let row = statement
            .query_row(values, |row| Ok((row.get(0)?, row.get::<_, String>(1)?)))
            .optional()
            .map_err(failed)?;
        row.map(|(number, record)| Ok((number, serde_json::from_str(&record).map_err(failed)?))).transpose()
    }
}

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("these types have only string keys")
}

fn failed(error: impl std::fmt::Display) -> Fault {
    Code::Internal.fault(format!("cannot use the job's temporary database, in $TMPDIR or /var/tmp: {error}"))
}
