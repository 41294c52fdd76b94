//! Many hosts, on NATS JetStream: a coordinator hands its runs to workers (docs/fleet.md).
//!
//! The coordinator's own queue is the only record. All that the broker holds can be put there again.

mod attendance;
mod broker;
mod cache;
mod coordinator;
mod handover;
mod job;
mod objects;
mod wire;
mod worker;

use std::sync::Arc;

use self::broker::Link;
use crate::config::FleetRole;
use crate::judge::Judge;
use crate::sys::{Result, lock};

/// Does nothing for a daemon that is alone. It does not wait for the broker.
pub fn join(judge: &Arc<Judge>) -> Result<()> {
    let Some(config) = judge.settings().config.fleet.clone() else { return Ok(()) };
    let link = Link::open(config);
    let (mut state, own) = (link.state.clone(), judge.clone());
    tokio::spawn(async move {
        loop {
            *lock(&own.broker) = Some(state.borrow_and_update().clone().map(drop));
            if state.changed().await.is_err() {
                return;
            }
        }
    });
    match link.config.role {
        FleetRole::Coordinator => coordinator::start(judge, link),
        FleetRole::Worker => worker::start(judge, link)?,
    }
    Ok(())
}
