//! What a worker's tasks share.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::{Notify, broadcast, watch};

use super::cache::BlobCache;
use crate::engine::Engine;
use crate::fleet::broker::BrokerLink;
use crate::fleet::offer::Offer;
use crate::fleet::wire::Track;
use crate::scheduler::Scheduler;

pub struct Worker {
    pub engine: Arc<Engine>,
    /// A worker queues nothing, but counts its runs and shuts down as any daemon does.
    pub scheduler: Arc<Scheduler>,
    pub link: BrokerLink,
    pub cache: BlobCache,
    /// `None` until the toolchains have been found.
    pub offer: watch::Receiver<Option<Offer>>,
    pub has_drifted: Notify,
    /// How many runs hold a `RunPermit`, by track.
    pub running: watch::Sender<[usize; 3]>,
    pub cancellations: broadcast::Sender<String>,
    /// How many jobs have failed in a row, and the time until which the worker takes no job because of that.
    pub backoff: Mutex<(u32, Instant)>,
}

/// A run's share of the slots. Dropping the permit frees that share.
pub struct RunPermit(Arc<Worker>, Track);

impl Worker {
    /// Records a job's outcome. After a failure, the worker pauses and leaves the next jobs to others. Otherwise a
    /// broken worker would use up their tries faster than any working one could take them.
    pub fn count(&self, has_failed: bool) {
        let (config, mut backoff) = (&self.link.config, self.backoff.lock());
        backoff.0 = if has_failed { backoff.0.saturating_add(1) } else { 0 };
        backoff.1 = Instant::now() + (2 * config.heartbeat_interval() * backoff.0).min(config.deadline());
    }
}

impl RunPermit {
    pub fn take(worker: &Arc<Worker>, track: Track) -> Self {
        let permit = Self(worker.clone(), track);
        permit.count(1);
        permit
    }

    fn count(&self, change: isize) {
        self.0.running.send_modify(|running| {
            running[self.1 as usize] = running[self.1 as usize].saturating_add_signed(change);
            self.0.engine.set_live_runs(running[Track::Live as usize] + running[Track::Express as usize]);
        });
    }
}

impl Drop for RunPermit {
    fn drop(&mut self) {
        self.count(-1);
    }
}
