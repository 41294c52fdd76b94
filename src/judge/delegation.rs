//! The two ends of a run that one daemon admits and another judges. `fleet` carries it between them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::record::{Findings, Judged};
use super::roster::Needs;
use super::{Errand, Judge, Plan, Settings, Toolbox, host};
use crate::api::{Event, Fault};
use crate::model::{Admission, Environment, Report, Size, StatedLimits};
use crate::sys::{Error, Result};

/// Has a worker judge a run, in place of this daemon's slots.
pub trait Delegate: Send + Sync {
    /// With an error the run stays admitted, for the next daemon.
    fn judge<'a>(&'a self, run: Delegated<'a>) -> BoxFuture<'a, std::result::Result<Judged, Fault>>;
}

pub struct Delegated<'a> {
    pub judge: &'a Judge,
    pub admission: &'a Admission,
    pub plan: Plan,
    pub cancel: &'a CancellationToken,
    pub progress: &'a (dyn Fn(Event) + Sync),
}

impl Delegated<'_> {
    /// Puts the plan in the environment that is current now.
    pub fn update(&mut self, settings: &Arc<Settings>) -> Result<Needs> {
        let (environment, needs) = settings.needs(&self.plan).map_err(|fault| Error(fault.detail))?;
        self.plan.check_isolation(environment.isolation)?;
        self.plan.move_to(environment);
        Ok(needs)
    }

    pub fn fail(self, error: impl ToString) -> Judged {
        let (hold, settings) = (self.judge.store.blobs.hold(), self.judge.settings());
        Findings::failure(error).conclude(self.admission, self.plan, hold, &settings.config)
    }
}

impl Settings {
    /// The environment that the plan would have now, and what that takes of a worker.
    fn needs(self: &Arc<Self>, plan: &Plan) -> std::result::Result<(Environment, Needs), Fault> {
        let (judging, limits) = (plan.task.judging(), plan.environment.run_limits());
        let toolbox = Toolbox::stocked(self, &plan.language, &judging);
        let environment = toolbox.environment(&plan.language, &limits, &judging)?;
        Ok((environment, Needs { environments: toolbox.adopted(), memory: limits.widest().memory }))
    }

    /// On a coordinator, it fails if no worker could judge the plan.
    pub(super) fn check_workers(self: &Arc<Self>, plan: &Plan) -> std::result::Result<(), Fault> {
        self.roster.as_ref().map_or(Ok(()), |roster| roster.lanes(&self.needs(plan)?.1, Instant::now()).map(drop))
    }

    /// Of each language that this host has, under the built-in limits. It blocks.
    pub fn own_environments(&self) -> BTreeMap<String, Environment> {
        let limits = StatedLimits::default().resolve().expect("the built-in limits are valid");
        let own = |id: &String| Some((id.clone(), self.environment(&*self.toolchain(id).ok()?, limits)));
        self.config.languages.keys().filter_map(own).collect()
    }
}

impl Judge {
    /// Call it before any run starts.
    pub fn delegate_to(&self, delegate: Arc<dyn Delegate>) {
        self.delegate.get_or_init(|| delegate);
    }

    /// Rounded down, so that hosts of one model agree.
    pub fn memory(&self) -> Size {
        let (all, unit) = (host::memory().0, Size::mib(256).0);
        Size(all / unit * unit)
    }

    /// Judges a coordinator's run, and stores nothing of it but a lone execution's output, which is held with the report.
    /// It fails if this host cannot give the plan's environment.
    pub async fn judge_for_another(
        self: &Arc<Self>,
        (admission, plan, checker_limits): (&Admission, Plan, StatedLimits),
        cancel: CancellationToken,
        progress: impl Fn(Event),
    ) -> Result<Judged> {
        let (settings, wanted) = (self.settings().with_checker_limits(checker_limits), plan.environment.clone());
        let check = |own: &Environment| match own.digest() == wanted.digest() {
            true => Ok(()),
            false => Err(Error(format!(
                "its environment differs: {}",
                crate::rules::changes::of_environment(&wanted, own).join(", ")
            ))),
        };
        check(&settings.needs(&plan).map_err(|fault| Error(fault.detail))?.0)?;
        let started = Instant::now();
        let judged =
            self.run(plan, admission, &Errand { settings, priority: admission.priority, cancel }, progress).await;
        check(&judged.plan.environment)?;
        self.metrics.count_run(&judged.report, admission.priority, Default::default(), started.elapsed());
        judged.log(admission, Default::default());
        Ok(judged)
    }

    /// On a worker. Each keeps a slot from bulk work.
    pub fn set_live_runs(&self, count: usize) {
        self.pool.set_live_runs(count);
    }
}

impl Judged {
    /// For a worker's report. `kept` is dropped once the report is stored, or cannot be.
    pub fn of(mut report: Report, plan: Plan, kept: impl Send + Sync + 'static) -> Self {
        // Runs are listed and collected by this, so it comes from one clock.
        report.provenance.finished = host::now();
        Self { report, blames_the_problem: false, plan, _kept: Box::new(kept) }
    }

    /// Likewise.
    pub fn keeping(self, kept: impl Send + Sync + 'static) -> Self {
        Self { _kept: Box::new((self._kept, kept)), ..self }
    }
}
