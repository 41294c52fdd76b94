//! Empties the store's journal of small blobs, soon after runs have added to it.

use std::sync::Arc;
use std::time::Duration;

use crate::service::Service;

/// The blobs of this much time are synced together.
const DELAY: Duration = Duration::from_secs(1);

pub async fn empty_after_runs(service: Arc<Service>) {
    let mut finished = service.scheduler.run_finished.subscribe();
    let work = async {
        while finished.changed().await.is_ok() {
            tokio::time::sleep(DELAY).await;
            finished.mark_unchanged();
            tokio::task::block_in_place(|| service.empty_journal());
        }
    };
    service.shutdown().drain.run_until_cancelled(work).await;
}
