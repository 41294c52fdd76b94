//! What every route can use.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::budget::Budgets;
use crate::api::Diagnosis;
use crate::model::Principal;
use crate::service::Service;

#[derive(Clone)]
pub struct App {
    pub service: Arc<Service>,
    pub doctor: Arc<dyn Doctor>,
    pub(super) budgets: Arc<Budgets>,
}

impl App {
    pub fn new(service: Arc<Service>, doctor: Arc<dyn Doctor>) -> Self {
        Self { budgets: Budgets::new(service.engine.temporary().path.clone()), service, doctor }
    }
}

/// Examines the host. The daemon implements this, because only it knows how its own process was set up.
pub trait Doctor: Send + Sync {
    /// The probes take their slots from the share of this principal.
    fn diagnose(&self, principal: Principal, cancel: CancellationToken) -> BoxFuture<'_, Diagnosis>;
}
