//! The blobs that belong to each submitter, and how much of its disk quota they take.
//!
//! A submitter's usage depends only on what that submitter did. It must not reveal whether the store already had a
//! blob, or anything about a hidden case.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rusqlite::params;

use super::{Error, Store, Tables};
use crate::model::{Digest, Principal, Size};

/// What even the smallest file takes on disk.
const BLOCK: u64 = 4_096;

#[derive(Debug, Clone, thiserror::Error)]
#[error("this would take {principal} over its disk quota of {quota}")]
pub struct QuotaExceeded {
    pub principal: Principal,
    pub quota: Size,
}

/// Room in a principal's quota for bytes that are being stored. Drop it once the database counts them.
pub struct Reservation<'a> {
    store: &'a Store,
    principal: &'a Principal,
    quota: Option<Size>,
    /// The sum of all of the principal's reservations.
    all: Arc<AtomicU64>,
    own: u64,
}

/// Returns the space that a file of this length takes.
pub fn disk_size(length: u64) -> u64 {
    length.max(1).next_multiple_of(BLOCK)
}

impl Store {
    /// Returns an empty reservation. Without a quota, it has room for anything.
    pub fn reserve<'a>(&'a self, principal: &'a Principal, quota: Option<Size>) -> Reservation<'a> {
        Reservation { store: self, principal, quota, all: self.reserved.of(principal), own: 0 }
    }
}

impl Reservation<'_> {
    /// The outer error is a failure of the store.
    pub fn add(&mut self, bytes: u64) -> Result<Result<(), QuotaExceeded>, Error> {
        let Some(quota) = self.quota.filter(|_| bytes > 0) else { return Ok(Ok(())) };
        // The usage is read second. Bytes that move from a reservation to the database meanwhile are then counted
        // twice, but never missed.
        self.own += bytes;
        let reserved = self.all.fetch_add(bytes, Ordering::SeqCst) + bytes;
        let fits = reserved + self.store.read(|tables| tables.usage(self.principal))?.0 <= quota.0;
        Ok(if fits { Ok(()) } else { Err(QuotaExceeded { principal: self.principal.clone(), quota }) })
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.all.fetch_sub(self.own, Ordering::SeqCst);
    }
}

impl Tables<'_> {
    pub fn usage(&self, principal: &Principal) -> Result<Size, Error> {
        Ok(self
            .records("SELECT CAST(bytes AS TEXT) FROM usage WHERE principal = ?", [principal.id()])?
            .pop()
            .unwrap_or_default())
    }

    /// Records that the blob is the principal's own. If a `run` is given, the record lasts as long as that run.
    pub fn add_upload(
        &self,
        principal: &Principal,
        digest: Digest,
        size: Size,
        at: &str,
        run: Option<&str>,
    ) -> Result<(), Error> {
        let sql = "INSERT INTO uploads VALUES (?1, ?2, ?3, ?4, ?5)
                   ON CONFLICT DO UPDATE SET at = ?3, charged = ?4, run = coalesce(?5, run)";
        self.execute(sql, params![principal.id(), digest.to_string(), at, disk_size(size.0).cast_signed(), run])
            .map(drop)
    }

    /// Makes an upload count as new, if the principal has it.
    pub fn renew_upload(&self, principal: &Principal, digest: Digest, at: &str) -> Result<(), Error> {
        let sql = "UPDATE uploads SET at = ? WHERE principal = ? AND digest = ?";
        self.execute(sql, params![at, principal.id(), digest.to_string()]).map(drop)
    }

    pub fn has_uploaded(&self, principal: &Principal, digest: Digest) -> Result<bool, Error> {
        let sql = "SELECT 1 FROM uploads WHERE principal = ? AND digest = ?";
        self.exists(sql, params![principal.id(), digest.to_string()])
    }

    /// Removes the uploads from before `cutoff` that none of their principal's runs needs.
    pub(super) fn expire_uploads(&self, cutoff: &str) -> Result<(), Error> {
        let sql = "DELETE FROM uploads WHERE at <= ? AND NOT EXISTS (SELECT 1 FROM runs WHERE id = uploads.run)";
        self.execute(sql, [cutoff]).map(drop)
    }
}
