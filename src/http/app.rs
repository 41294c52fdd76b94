//! What every route can use.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::budget::Allowances;
use crate::api::{Code, Diagnosis, Fault};
use crate::model::Principal;
use crate::service::{Caller, Service};
use crate::sys;

#[derive(Clone)]
pub struct App {
    pub service: Arc<Service>,
    doctor: Arc<dyn Doctor>,
    /// What the doctor found last, and when.
    pub(super) last_diagnosis: Arc<Mutex<Option<(String, Diagnosis)>>>,
    pub(super) budgets: Arc<Allowances>,
}

impl App {
    pub fn new(service: Arc<Service>, doctor: Arc<dyn Doctor>) -> Self {
        let budgets = Allowances::new(service.engine.temporary().path.clone());
        Self { service, doctor, last_diagnosis: Arc::default(), budgets }
    }

    pub(super) async fn diagnose(&self, caller: &Caller) -> Result<Diagnosis, Fault> {
        let (shutdown, doctor, principal) = (self.service.shutdown(), self.doctor.clone(), caller.principal().clone());
        let cancel = shutdown.cancel.child_token();
        let _waiting = cancel.clone().drop_guard();
        // The diagnosis has its own task, so that a disconnect cancels the probe cleanly instead of dropping it midway.
        let diagnosis = shutdown.tasks.spawn(async move { doctor.diagnose(principal, cancel).await });
        let diagnosis = diagnosis.await.map_err(|error| Code::Internal.fault(error))?;
        *self.last_diagnosis.lock() = Some((sys::timestamp(), diagnosis.clone()));
        Ok(diagnosis)
    }
}

/// Examines the host. The daemon implements this, because only it knows how its own process was set up.
pub trait Doctor: Send + Sync {
    /// The probes take their slots from the share of this principal.
    fn diagnose(&self, principal: Principal, cancel: CancellationToken) -> BoxFuture<'_, Diagnosis>;
}
