//! The service as one principal may use it.

use std::sync::Arc;

use super::error::{Denial, Missing, Result, ServiceError};
use super::state::Service;
use crate::api::{AdoptRequest, Adopted, Hosts, Identity, Quota};
use crate::config::{Config, user_name};
use crate::engine::{Plan, Settings, Submission};
use crate::fleet::Fleet;
use crate::model::{AuditInfo, Principal, Right, Role, Size};
use crate::store::{Durability, Store};
use crate::{messages, sys};

#[derive(Clone)]
pub struct Caller {
    pub(super) service: Arc<Service>,
    /// These are the settings that were current when the request came.
    pub(super) settings: Arc<Settings>,
    /// The count of `Service::version_changes` when the request came.
    pub(super) version_changes: u64,
    pub(super) principal: Principal,
    pub(super) roles: Vec<Role>,
    /// How a new run is stored when it is admitted.
    pub(super) admission_durability: Durability,
}

impl Caller {
    pub fn new(service: Arc<Service>, principal: Principal, roles: Vec<Role>) -> Self {
        let version_changes = *service.version_changes.borrow();
        Self {
            settings: service.settings(),
            version_changes,
            service,
            principal,
            roles,
            admission_durability: Durability::Synced,
        }
    }

    /// Returns the same caller, for a request that hears nothing of its run before the report. The report's sync then
    /// also covers the admission.
    pub fn waiting_for_the_report(self) -> Self {
        Self { admission_durability: Durability::Deferred, ..self }
    }

    /// Returns the same caller with the current settings, for work that outlasts a reload.
    pub(super) fn renewed(&self) -> Self {
        Self::new(self.service.clone(), self.principal.clone(), self.roles.clone())
    }

    pub fn principal(&self) -> &Principal {
        &self.principal
    }

    pub fn roles(&self) -> &[Role] {
        &self.roles
    }

    pub fn config(&self) -> &Config {
        &self.settings.config
    }

    pub fn identity(&self) -> Result<Identity> {
        let (principal, needs_budget) = (self.principal.clone(), self.settings.config.roles.need_budget(&self.roles));
        let used_bytes = self.disk_usage()?;
        let quota = self.quota().filter(|_| self.may(Right::Run)).map(|limit_bytes| Quota { limit_bytes, used_bytes });
        Ok(Identity { user: user_name(&principal), principal, roles: self.roles.clone(), needs_budget, quota })
    }

    /// Returns how much of the disk counts against the caller's quota.
    pub fn disk_usage(&self) -> Result<Size> {
        Ok(self.store().read(|tables| tables.usage(&self.principal))?)
    }

    pub fn may(&self, right: Right) -> bool {
        right.roles().iter().any(|role| self.roles.contains(role))
    }

    /// Records that the caller lacks the right that `action` needs, and returns the error.
    pub fn forbid(&self, right: Right, action: &str, problem: Option<&str>) -> ServiceError {
        let (action, principal, held) = (action.to_owned(), self.principal.clone(), self.roles.clone());
        self.deny(problem, Denial::LacksRole { action, needed: right.roles(), principal, held })
    }

    pub fn hosts(&self) -> Result<Hosts> {
        Ok(self.service.fleet.as_ref().and_then(Fleet::hosts).ok_or(Missing::Workers)?)
    }

    pub fn adopt(&self, request: AdoptRequest) -> Result<Adopted> {
        Ok(self
            .service
            .fleet
            .as_ref()
            .and_then(|fleet| fleet.adopt(request, &self.act()))
            .ok_or(Missing::Workers)??)
    }

    /// Records a denial in the history and the journal. The request is denied even if the history cannot be written.
    pub(super) fn deny(&self, problem: Option<&str>, denial: Denial) -> ServiceError {
        let (act, code) = (self.act(), denial.code());
        let in_history =
            self.store().write(|tables| tables.log_denial(&act, problem, code.to_string(), denial.to_string())).is_ok();
        let (principal, caller_uid) = (self.principal.id(), self.principal.uid());
        tracing::warn!(message_id = messages::DENIED, principal, caller_uid, %code, in_history, "denied: {denial}");
        denial.into()
    }

    /// Returns the plan for a submission, in the environment that the executor would give it now.
    pub(super) fn plan(&self, submission: Submission) -> Result<Plan> {
        let executor = self.service.scheduler.executor();
        let base = |language: &str| executor.base_environment(&self.settings, language);
        let plan = Plan::new(submission, &self.settings.config, &self.store().blobs, base)?;
        executor.check_plan(&plan)?;
        Ok(plan)
    }

    pub(super) fn store(&self) -> &Store {
        &self.service.store
    }

    /// Returns who is acting, and when. The user database can be slow, so call this outside of transactions.
    pub(super) fn act(&self) -> AuditInfo {
        AuditInfo { principal: self.principal.clone(), user: user_name(&self.principal), at: sys::timestamp() }
    }
}
