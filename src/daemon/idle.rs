//! Gives memory back to the host when the daemon has nothing to do.

use std::sync::Arc;
use std::time::Duration;

use crate::service::Service;
use crate::sys;

const IDLE_AFTER: Duration = Duration::from_secs(1);

pub async fn shrink_when_idle(service: Arc<Service>) {
    let mut finished = service.scheduler.run_finished.subscribe();
    let mut activity = async || {
        tokio::select! {
            () = service.request_answered.notified() => {}
            _ = finished.changed() => {}
        }
    };
    let work = async {
        loop {
            activity().await;
            while tokio::time::timeout(IDLE_AFTER, activity()).await.is_ok() {}
            if service.scheduler.activity().running == 0 {
                tokio::task::block_in_place(|| {
                    service.shrink();
                    sys::return_free_memory();
                });
            }
        }
    };
    service.shutdown().drain.run_until_cancelled(work).await;
}
