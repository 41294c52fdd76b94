//! Gives memory back to the host when the daemon has nothing to do.

use std::sync::Arc;
use std::time::Duration;

use crate::judge::Judge;
use crate::sys;

const AFTER: Duration = Duration::from_secs(1);

pub async fn shrink_when_idle(judge: Arc<Judge>) {
    let work = async {
        loop {
            judge.stirred.notified().await;
            while tokio::time::timeout(AFTER, judge.stirred.notified()).await.is_ok() {}
            if judge.activity().running == 0 {
                tokio::task::block_in_place(|| {
                    judge.store.shrink();
                    sys::return_free_memory();
                });
            }
        }
    };
    judge.stop.drain.run_until_cancelled(work).await;
}
