//! Takes the place of `fleet` in a build without that feature. Such a build refuses a config with a `[fleet]` section.

use std::sync::Arc;

use crate::api::{AdoptRequest, Adopted, Hosts};
use crate::config::FleetConfig;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::model::AuditInfo;
use crate::scheduler::{Executor, Scheduler, Shutdown};
use crate::store::Store;

pub enum Fleet {}

#[derive(Debug, Clone, thiserror::Error)]
pub enum AdoptError {}

impl Fleet {
    pub fn open(_: FleetConfig, _: &Arc<Store>, _: &Arc<Engine>, _: &Shutdown) -> Result<Self> {
        Err(Error::new("this judged was built without the feature `fleet`"))
    }

    pub fn executor(&self) -> Option<Arc<dyn Executor>> {
        match *self {}
    }

    pub fn start(&self, _: &Arc<Engine>, _: &Arc<Scheduler>) -> Result<()> {
        match *self {}
    }

    pub fn check_broker(&self) -> Result<()> {
        match *self {}
    }

    pub async fn clear_caches(&self) -> Result<()> {
        match *self {}
    }

    pub fn hosts(&self) -> Option<Hosts> {
        match *self {}
    }

    pub fn adopt(&self, _: AdoptRequest, _: &AuditInfo) -> Option<Result<Adopted, AdoptError>> {
        match *self {}
    }
}
