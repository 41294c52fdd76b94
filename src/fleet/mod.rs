//! Judges on many hosts through NATS JetStream: a coordinator hands its runs to workers (docs/fleet.md).
//!
//! The coordinator's own queue is the only record. Everything that the broker holds can be sent to it again.

mod broker;
mod coordinator;
mod objects;
mod offer;
mod streams;
mod wire;
mod worker;

use std::sync::Arc;
use std::time::Instant;

use self::broker::BrokerLink;
pub use self::coordinator::AdoptError;
use self::coordinator::Coordinator;
use crate::api::{AdoptRequest, Adopted, Hosts};
use crate::config::{FleetConfig, FleetRole};
use crate::engine::Engine;
use crate::error::{Context, Error, Result};
use crate::model::AuditInfo;
use crate::scheduler::{Executor, Scheduler, Shutdown};
use crate::store::Store;

/// This daemon's place in a fleet.
pub struct Fleet {
    link: BrokerLink,
    /// This is `None` on a worker.
    coordinator: Option<Arc<Coordinator>>,
}

impl Fleet {
    /// Starts to connect to the broker, and does not wait for the connection.
    pub fn open(config: FleetConfig, store: &Arc<Store>, engine: &Arc<Engine>, shutdown: &Shutdown) -> Result<Self> {
        let link = BrokerLink::open(config);
        let coordinator = (link.config.role == FleetRole::Coordinator)
            .then(|| Coordinator::new(link.clone(), store.clone(), engine.clone(), shutdown.clone()).map(Arc::new));
        Ok(Self { coordinator: coordinator.transpose()?, link })
    }

    /// On a coordinator, returns the executor that hands runs to the workers.
    pub fn executor(&self) -> Option<Arc<dyn Executor>> {
        Some(self.coordinator.clone()?)
    }

    /// Starts the tasks that hand out jobs on a coordinator, or that take jobs on a worker.
    pub fn start(&self, engine: &Arc<Engine>, scheduler: &Arc<Scheduler>) -> Result<()> {
        match &self.coordinator {
            Some(coordinator) => coordinator.start(scheduler),
            None => worker::start(self.link.clone(), engine.clone(), scheduler.clone())?,
        }
        Ok(())
    }

    /// Fails while the broker cannot be used.
    pub fn check_broker(&self) -> Result<()> {
        self.link.state.borrow().clone().map(drop)
    }

    /// Empties the broker's object store, and tells the workers to empty their caches. They fetch again what they need.
    pub async fn clear_caches(&self) -> Result<()> {
        let broker = self.link.state.borrow().clone()?;
        if !streams::clear_objects(&broker.jetstream, broker.replicas).await {
            return Err(Error::new("the broker's object store cannot be emptied"));
        }
        broker.client.publish(wire::CLEAR, "".into()).await.step("send a message")?;
        broker.client.flush().await.step("send a message")
    }

    /// Returns `None` on a worker.
    pub fn hosts(&self) -> Option<Hosts> {
        Some(self.coordinator.as_ref()?.roster().hosts(Instant::now()))
    }

    /// Makes a worker's environments the current ones. Returns `None` on a worker. This blocks.
    pub fn adopt(&self, request: AdoptRequest, act: &AuditInfo) -> Option<Result<Adopted, AdoptError>> {
        Some(self.coordinator.as_ref()?.adopt(request, act))
    }
}
