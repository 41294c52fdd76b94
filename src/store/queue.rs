//! The runs that have been admitted and not yet stored, and their idempotency keys.

use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::to_string as json;

use super::tables::record;
use super::{Error, Tables};
use crate::model::{Admission, Digest, Principal};

/// A caller's idempotency key, and the digest of the request that came with it.
pub struct IdempotencyKey {
    pub key: String,
    pub request: Digest,
}

impl Tables<'_> {
    /// Adds a run to the queue. `dequeue` removes it again. Until then, it takes `charged` bytes of its principal's quota.
    pub fn enqueue(
        &self,
        admission: &Admission,
        blobs: &[Digest],
        plan: &impl Serialize,
        charged: u64,
    ) -> Result<(), Error> {
        let values = params![
            admission.run,
            admission.budget,
            json(admission)?,
            json(blobs)?,
            json(plan)?,
            charged.cast_signed()
        ];
        self.execute("INSERT INTO queue (run, budget, record, blobs, plan, charged) VALUES (?, ?, ?, ?, ?, ?)", values)
            .map(drop)
    }

    /// Returns the queued runs in order of arrival, each with the number of times that it has been resumed.
    pub fn admissions(&self) -> Result<Vec<(Admission, u32)>, Error> {
        self.rows("SELECT record, resumptions FROM queue ORDER BY number", [], |row| Ok((record(row, 0)?, row.get(1)?)))
    }

    pub fn set_resumptions(&self, run: &str, count: u32) -> Result<(), Error> {
        self.execute("UPDATE queue SET resumptions = ? WHERE run = ?", params![count, run]).map(drop)
    }

    pub fn plan<T: DeserializeOwned>(&self, run: &str) -> Result<T, Error> {
        let found = self.records("SELECT plan FROM queue WHERE run = ?", [run])?.pop();
        found.ok_or_else(|| Error::Dangling(format!("the plan of the run {run}")))
    }

    pub fn is_unfinished(&self, run: &str) -> Result<bool, Error> {
        self.exists("SELECT 1 FROM queue WHERE run = ?", [run])
    }

    /// Returns how many unfinished runs hold an attempt of this budget.
    pub fn running(&self, budget: &str) -> Result<usize, Error> {
        Ok(self.rows("SELECT 1 FROM queue WHERE budget = ?", [budget], |_| Ok(()))?.len())
    }

    pub fn add_key(&self, admission: &Admission, key: &IdempotencyKey) -> Result<(), Error> {
        let values = params![admission.principal.id(), key.key, key.request.to_string(), admission.run];
        self.execute("INSERT OR REPLACE INTO keys VALUES (?, ?, ?, ?)", values).map(drop)
    }

    /// Returns the run that a key was first used for, and whether the request was the same then.
    pub fn keyed_run(&self, principal: &Principal, key: &IdempotencyKey) -> Result<Option<(String, bool)>, Error> {
        let sql = format!("SELECT run, request = ? FROM keys WHERE principal = ? AND key = ? AND {HAS_RUN}");
        let values = params![key.request.to_string(), principal.id(), key.key];
        Ok(self.rows(&sql, values, |row| Ok((row.get(0)?, row.get(1)?)))?.pop())
    }
}

/// An SQL condition that is true for a row of `keys` whose run has not been garbage-collected.
pub(super) const HAS_RUN: &str =
    "(EXISTS (SELECT 1 FROM runs WHERE id = keys.run) OR EXISTS (SELECT 1 FROM queue WHERE queue.run = keys.run))";
