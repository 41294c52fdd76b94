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
use crate::sys::Result;

/// Does nothing for a daemon that is alone. It does not wait for the broker.
pub fn join(judge: &Arc<Judge>) -> Result<()> {
    let Some(config) = judge.settings().config.fleet.clone() else { return Ok(()) };
    let link = Link::open(config);
    match link.config.role {
        FleetRole::Coordinator => coordinator::start(judge, link),
        FleetRole::Worker => worker::start(judge, link)?,
    }
    Ok(())
}
