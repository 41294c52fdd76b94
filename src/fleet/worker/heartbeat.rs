//! How a worker tells the fleet what it offers, and that it is alive.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::watch;
use tokio::task::block_in_place;
use tokio::time::timeout;

use super::state::Worker;
use crate::engine::{Settings, host};
use crate::error::{Context, Result};
use crate::fleet::broker::Broker;
use crate::fleet::offer::{Offer, revisions_in_force};
use crate::fleet::wire::json;
use crate::model::{Environment, Size};

impl Worker {
    /// Checks the toolchains once in every `deadline`, after a reload, and when a job finds that they have changed.
    pub async fn scan_toolchains(self: Arc<Self>, offer: watch::Sender<Option<Offer>>) {
        let (config, instance) = (&self.link.config, uuid::Uuid::new_v4().simple().to_string());
        let drain = &self.scheduler.shutdown.drain;
        while !drain.is_cancelled() {
            let (settings, scanned_at) = (self.engine.settings(), Instant::now());
            offer.send_replace(Some(self.new_offer(&instance, block_in_place(|| environments(&settings)))));
            while !drain.is_cancelled()
                && timeout(config.heartbeat_interval(), self.has_drifted.notified()).await.is_err()
                && scanned_at.elapsed() < config.deadline()
                && Arc::ptr_eq(&settings, &self.engine.settings())
            {}
        }
    }

    /// Publishes the worker's offer regularly. This returns after it has announced that the worker is stopping.
    pub async fn publish_offers(&self, broker: Arc<Broker>) -> Result<()> {
        let (mut offers, drain) = (self.offer.clone(), &self.scheduler.shutdown.drain);
        loop {
            let (is_stopping, offer) = (drain.is_cancelled(), offers.borrow_and_update().clone());
            if let Some(offer) = offer {
                let (busy_slots, running) = (self.engine.load().busy, self.running.borrow().iter().sum());
                let offer = Offer { busy_slots, running, is_stopping, ..offer };
                broker.hosts.put(&offer.host, json(&offer).into()).await.step("join the list of hosts")?;
            }
            if is_stopping {
                return Ok(());
            }
            drain.run_until_cancelled(timeout(broker.config.heartbeat_interval(), offers.changed())).await;
        }
    }

    fn new_offer(&self, instance: &str, environments: BTreeMap<String, Environment>) -> Offer {
        Offer {
            host: self.link.config.host.clone(),
            instance: instance.to_owned(),
            judged: env!("CARGO_PKG_VERSION").to_owned(),
            rules: revisions_in_force(),
            slots: self.engine.slots(),
            busy_slots: 0,
            running: 0,
            memory: rounded_memory(),
            is_stopping: false,
            environments,
        }
    }
}

/// Returns the environment of each language that this host has. This blocks.
fn environments(settings: &Settings) -> BTreeMap<String, Environment> {
    settings.config.languages.keys().filter_map(|id| Some((id.clone(), settings.base_environment(id).ok()?))).collect()
}

/// Returns the host's memory, rounded down so that hosts of the same model report the same size.
fn rounded_memory() -> Size {
    let unit = Size::mib(256).0;
    Size(host::memory().0 / unit * unit)
}
