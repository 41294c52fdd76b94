//! How a worker tells the fleet what it has, and that it is there.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::watch;
use tokio::task::block_in_place;
use tokio::time::timeout;

use super::broker::Broker;
use super::wire::json;
use super::worker::Worker;
use crate::api::Activity;
use crate::model::{Environment, Offer, rules_in_force};
use crate::sys::{Context, Result};

impl Worker {
    /// Looks at the toolchains once a deadline, after a reload, and when a job finds them changed.
    pub async fn survey(self: Arc<Self>, offer: watch::Sender<Option<Offer>>) {
        let (config, instance) = (&self.link.config, uuid::Uuid::new_v4().simple().to_string());
        let drain = &self.judge.stop.drain;
        while !drain.is_cancelled() {
            let (settings, looked) = (self.judge.settings(), Instant::now());
            offer.send_replace(Some(self.new_offer(&instance, block_in_place(|| settings.own_environments()))));
            while !drain.is_cancelled()
                && timeout(config.beat(), self.has_drifted.notified()).await.is_err()
                && looked.elapsed() < config.deadline()
                && Arc::ptr_eq(&settings, &self.judge.settings())
            {}
        }
    }

    /// Ends once it has said that the worker is stopping.
    pub async fn attend(&self, broker: Arc<Broker>) -> Result<()> {
        let (mut offers, drain) = (self.offer.clone(), &self.judge.stop.drain);
        loop {
            let (is_stopping, offer) = (drain.is_cancelled(), offers.borrow_and_update().clone());
            if let Some(offer) = offer {
                let (Activity { busy_slots, .. }, running) =
                    (self.judge.activity(), self.running.borrow().iter().sum());
                let offer = Offer { busy_slots, running, is_stopping, ..offer };
                broker.hosts.put(&offer.host, json(&offer).into()).await.step("join the list of hosts")?;
            }
            if is_stopping {
                return Ok(());
            }
            drain.run_until_cancelled(timeout(broker.config.beat(), offers.changed())).await;
        }
    }

    fn new_offer(&self, instance: &str, environments: BTreeMap<String, Environment>) -> Offer {
        Offer {
            host: self.link.config.host.clone(),
            instance: instance.to_owned(),
            judged: env!("CARGO_PKG_VERSION").to_owned(),
            rules: rules_in_force(),
            slots: self.judge.slots(),
            busy_slots: 0,
            running: 0,
            memory: self.judge.memory(),
            is_stopping: false,
            environments,
        }
    }
}
