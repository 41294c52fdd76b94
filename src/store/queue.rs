//! The runs that have been admitted and not yet stored, and their idempotency keys.

use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::to_string as json;

use super::{Error, Tables};
use crate::model::{Admission, Digest};

/// A caller's idempotency key, and the digest of the request that came with it.
pub struct Key {
    pub key: String,
    pub request: Digest,
}

impl Tables<'_> {
    /// `add_run` takes it off again.
    pub fn enqueue(&self, admission: &Admission, blobs: &[Digest], plan: &impl Serialize) -> Result<(), Error> {
        let values = params![admission.run, admission.budget, json(admission)?, json(blobs)?, json(plan)?];
        self.execute("INSERT INTO queue (run, budget, record, blobs, plan) VALUES (?, ?, ?, ?, ?)", values).map(drop)
    }

    /// In order of arrival.
    pub fn admissions(&self) -> Result<Vec<Admission>, Error> {
        self.records("SELECT record FROM queue ORDER BY number", [])
    }

    pub fn plan<T: DeserializeOwned>(&self, run: &str) -> Result<T, Error> {
        let found = self.records("SELECT plan FROM queue WHERE run = ?", [run])?.pop();
        found.ok_or_else(|| Error::Dangling(format!("the plan of the run {run}")))
    }

    pub fn is_unfinished(&self, run: &str) -> Result<bool, Error> {
        self.exists("SELECT 1 FROM queue WHERE run = ?", [run])
    }

    /// How many unfinished runs hold an attempt of this budget.
    pub fn running(&self, budget: &str) -> Result<usize, Error> {
        Ok(self.rows("SELECT 1 FROM queue WHERE budget = ?", [budget], |_| Ok(()))?.len())
    }

    pub fn add_key(&self, admission: &Admission, key: &Key) -> Result<(), Error> {
        let values = params![admission.uid, key.key, key.request.to_string(), admission.run];
        self.execute("INSERT OR REPLACE INTO keys VALUES (?, ?, ?, ?)", values).map(drop)
    }

    /// The run that a key was first used for, and whether that was with this same request.
    pub fn keyed_run(&self, uid: u32, key: &Key) -> Result<Option<(String, bool)>, Error> {
        let sql = format!("SELECT run, request = ? FROM keys WHERE uid = ? AND key = ? AND {HAS_RUN}");
        let values = params![key.request.to_string(), uid, key.key];
        Ok(self.rows(&sql, values, |row| Ok((row.get(0)?, row.get(1)?)))?.pop())
    }
}

/// Holds for a row of `keys` whose run has not been collected.
pub(super) const HAS_RUN: &str =
    "(EXISTS (SELECT 1 FROM runs WHERE id = keys.run) OR EXISTS (SELECT 1 FROM queue WHERE queue.run = keys.run))";
