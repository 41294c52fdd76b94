//! The history, and garbage collection.

use std::time::Duration;

use jiff::Timestamp;

use super::{Ledger, check_stored};
use crate::api::{Code, CollectRequest, Fault, History, Page};
use crate::messages;
use crate::model::{Garbage, Happening};

const PAGE: u32 = 1_000;

impl Ledger {
    pub fn history(&self, page: &Page) -> Result<History, Fault> {
        self.store().read(|tables| {
            check_stored(tables, page.problem.as_deref())?;
            Ok(History { entries: tables.history(page.problem.as_deref(), page.after, PAGE)? })
        })
    }

    /// It stops early if the daemon does.
    pub fn collect(&self, request: &CollectRequest) -> Result<Garbage, Fault> {
        let age = request.older_than.or(self.settings.config.retention).ok_or_else(|| {
            Code::InvalidLimit.fault("the daemon's config sets no retention: say what is old, as with --older-than 90d")
        })?;
        let cutoff = Timestamp::now().checked_sub(Duration::from(age.0)).unwrap_or_default().max(Timestamp::UNIX_EPOCH);
        let garbage = self.store().collect(cutoff, request.dry_run, &|| self.judge.stop.drain.is_cancelled())?;
        if !request.dry_run && garbage != Garbage::default() {
            let act = self.act();
            self.store().write(|tables| tables.log(&act, None, Happening::Collected(garbage)))?;
            tracing::info!(
                message_id = messages::COLLECTED,
                runs = garbage.runs,
                blobs = garbage.blobs,
                bytes = garbage.blob_bytes.0,
                "collected garbage"
            );
        }
        Ok(garbage)
    }
}
