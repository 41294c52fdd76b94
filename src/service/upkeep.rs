//! The history, backups, checks of the store, garbage collection and erasure.

use std::io::Write;
use std::time::Duration;

use jiff::Timestamp;
use tokio::task::block_in_place;

use super::caller::Caller;
use super::checks::check_stored;
use super::error::{Result, ServiceError};
use crate::api::{CollectRequest, EraseRequest, History, HistoryQuery};
use crate::model::{Admission, CheckReport, Erasure, Garbage, HistoryEvent, WrittenTime, check_labels, has_labels};
use crate::{messages, sys};

const PAGE: u32 = 1_000;
/// Other writers get their turn after this many uploads have been renewed.
const RENEWALS_AT_ONCE: usize = 10_000;

impl Caller {
    pub fn history(&self, page: &HistoryQuery) -> Result<History> {
        self.store().read(|tables| {
            check_stored(tables, page.problem.as_deref())?;
            Ok(History { entries: tables.history(page.problem.as_deref(), page.after, PAGE)? })
        })
    }

    /// Writes a tar archive that unpacks into a state folder.
    pub fn back_up(&self, archive: &mut impl Write) -> Result<()> {
        Ok(self.store().back_up(archive)?)
    }

    pub fn check_store(&self) -> Result<CheckReport> {
        Ok(self.store().check()?)
    }

    /// Collects garbage. The collection ends early if the daemon begins to stop.
    pub fn collect(&self, request: &CollectRequest) -> Result<Garbage> {
        let age = request.older_than.or(self.settings.config.retention).ok_or(ServiceError::NoRetention)?;
        // A blob's age is that of its file, so the missing files are written before the cutoff is set.
        self.store().blobs.write_all_arrived().ok();
        let garbage = self.store().collect(ago(age), request.dry_run, &|| self.is_stopping())?;
        if request.dry_run { Ok(garbage) } else { self.record_collection(garbage) }
    }

    /// Removes the old blobs that nothing refers to, except those that a request has named since the last call.
    pub fn collect_unused_blobs(&self) -> Result<Garbage> {
        let named = std::mem::take(&mut *self.service.named_blobs.lock());
        let (cutoff, now) = (ago(self.settings.config.keep_unused_blobs), sys::timestamp());
        for (principal, digests) in &named.uploads {
            for batch in Vec::from_iter(digests).chunks(RENEWALS_AT_ONCE) {
                self.store()
                    .write(|tables| batch.iter().try_for_each(|&&it| tables.renew_upload(principal, it, &now)))?;
            }
        }
        let is_named = &|digest| named.may_contain(digest);
        self.record_collection(self.store().collect_unused_blobs(cutoff, is_named, &|| self.is_stopping())?)
    }

    /// Erases the runs with these labels. Those that have not finished are cancelled first. This does not block.
    pub async fn erase(&self, EraseRequest { labels, dry_run }: &EraseRequest) -> Result<Erasure> {
        check_labels(labels).map_err(ServiceError::InvalidLabels)?;
        if labels.is_empty() {
            return Err(ServiceError::InvalidLabels("an erasure needs at least one label".to_owned()));
        }
        if *dry_run {
            let mut planned = block_in_place(|| self.store().plan_erasure(labels))?;
            let is_chosen = |run: &Admission| !run.unrecorded && has_labels(&run.labels, labels);
            planned.erased += self.service.scheduler.unfinished_runs(is_chosen).len();
            return Ok(planned);
        }
        self.cancel_where(|run| has_labels(&run.labels, labels)).await?;
        let erasure = block_in_place(|| self.store().erase(labels, &self.act()))?;
        let (principal, runs) = (self.principal.id(), erasure.erased);
        tracing::info!(message_id = messages::ERASED, principal, runs, "erased {runs} runs");
        // A job may have begun to judge one of the runs meanwhile.
        self.cancel_where(|run| run.unrecorded && has_labels(&run.labels, labels)).await?;
        block_in_place(|| self.finish_erasure())?;
        if let Some(fleet) = &self.service.fleet {
            fleet.clear_caches().await.map_err(ServiceError::WorkersNotCleared)?;
        }
        Ok(erasure)
    }

    /// Removes what erased runs have left behind. This does nothing unless an erasure is unfinished.
    pub fn finish_erasure(&self) -> Result<()> {
        Ok(self.store().finish_erasure(|| self.service.engine.drop_orphaned_builds())?)
    }

    fn is_stopping(&self) -> bool {
        self.service.shutdown().drain.is_cancelled()
    }

    fn record_collection(&self, garbage: Garbage) -> Result<Garbage> {
        if garbage != Garbage::default() {
            self.service.engine.drop_orphaned_builds();
            let act = self.act();
            self.store().write(|tables| tables.log(&act, None, HistoryEvent::Collected(garbage)))?;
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

fn ago(age: WrittenTime) -> Timestamp {
    Timestamp::now().checked_sub(Duration::from(age.0)).unwrap_or_default().max(Timestamp::UNIX_EPOCH)
}
