//! The interface between the scheduler and whatever judges its runs.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::error::SchedulerError;
use crate::engine::{self, Engine, JudgedRun, Plan, PlanError, Progress, Settings, Tenant, host};
use crate::model::{Admission, Environment};
use crate::toolchain::Installation;

/// Judges the runs that the scheduler starts. The daemon's own engine is one executor, and a fleet is another.
pub trait Executor: Send + Sync {
    /// Returns the environment that a run in this language would get now, under any limits. This may block.
    fn base_environment(&self, settings: &Settings, language: &str) -> Result<Environment, PlanError>;

    /// Says what this executor has of a language. This may block.
    fn installation(&self, settings: &Settings, language: &str) -> Result<Installation, PlanError> {
        let version = self.base_environment(settings, language)?.toolchain.version;
        Ok(Installation { version, ..Installation::default() })
    }

    /// Fails if this executor could never judge the plan.
    fn check_plan(&self, _: &Plan) -> Result<(), PlanError> {
        Ok(())
    }

    /// Fails if this executor cannot judge the plan at present, so that the run is refused instead of queued.
    fn check_available(&self, _: &Settings, _: &Plan) -> Result<(), PlanError> {
        Ok(())
    }

    fn capacity(&self) -> Capacity;

    /// The scheduler calls this whenever the number of live runs that it has started changes.
    fn set_live_runs(&self, _count: usize) {}

    /// Every run that is judged gets a report, even if that is JE. After an error the run stays in the queue, for the
    /// next daemon.
    fn execute<'a>(&'a self, run: StartedRun<'a>) -> BoxFuture<'a, Result<JudgedRun, SchedulerError>>;
}

pub struct Capacity {
    pub slots: usize,
    pub busy_slots: usize,
    /// How many runs of each line of the queue the scheduler starts at once.
    pub concurrent_runs: usize,
}

/// A run whose turn has come.
pub struct StartedRun<'a> {
    pub admission: &'a Admission,
    pub plan: Plan,
    pub cancel: &'a CancellationToken,
    pub progress: &'a (dyn Fn(Progress) + Sync),
}

/// Returns whom the engine counts a run's use of the slots for.
pub fn tenant(admission: &Admission) -> Tenant {
    Tenant { owner: admission.principal.id(), share: admission.share.clone(), priority: admission.priority }
}

impl Executor for Engine {
    fn base_environment(&self, settings: &Settings, language: &str) -> Result<Environment, PlanError> {
        settings.base_environment(language)
    }

    fn installation(&self, settings: &Settings, language: &str) -> Result<Installation, PlanError> {
        settings.toolchains.installation(language).map_err(PlanError::Toolchain)
    }

    /// The kernel would refuse a runtime a heap or a stack that is larger than the host's memory. That would look like
    /// RE.
    fn check_plan(&self, plan: &Plan) -> Result<(), PlanError> {
        let (limit, host) = (plan.environment.run_limits().widest().memory, host::memory());
        if limit > host { Err(PlanError::MoreMemoryThanHost { limit, host }) } else { Ok(()) }
    }

    /// With one run for each slot, an early run is not slowed down by a crowd of later ones.
    fn capacity(&self) -> Capacity {
        Capacity { slots: self.slots(), busy_slots: self.load().busy, concurrent_runs: self.slots() }
    }

    fn set_live_runs(&self, count: usize) {
        Engine::set_live_runs(self, count);
    }

    fn execute<'a>(&'a self, run: StartedRun<'a>) -> BoxFuture<'a, Result<JudgedRun, SchedulerError>> {
        let context = self.context(tenant(run.admission), run.cancel.clone());
        async move { Ok(engine::judge(&context, &run.admission.run, run.plan, run.progress).await) }.boxed()
    }
}
