//! Admits runs, after checking that the caller may ask for them.

use std::mem::take;

use serde::Serialize;

use super::caller::Caller;
use super::checks::{check_label, current, draft, new_id};
use super::error::{Denial, Missing, Result, ServiceError};
use super::intake::Intake;
use super::queue::{Events, final_report};
use crate::api::{ExecRequest, ProblemChoice, ProblemContent, RunRequest};
use crate::engine::{Plan, RunKind};
use crate::error::Error;
use crate::model::{
    Admission, Binding, Hasher, Isolation, Labels, Limits, Overrides, Priority, Problem, Report, Right, StatedLimits,
    Trial, TrialKind, check_labels,
};
use crate::rules::changes;
use crate::scheduler::Admitted;
use crate::store::{CurrentVersion, IdempotencyKey, Tables, disk_size};
use crate::sys;

/// How a request asks for its run to be queued and recorded.
#[derive(Default)]
pub(super) struct Queueing {
    pub priority: Priority,
    pub share: Option<String>,
    pub unrecorded: bool,
    pub labels: Labels,
    pub key: Option<IdempotencyKey>,
}

struct PlannedRun {
    plan: Plan,
    problem: Problem,
    trial: Option<Trial>,
}

/// A run that repeats an earlier one.
pub struct Repeat {
    pub(super) plan: Plan,
    pub(super) labels: Labels,
    pub(super) draft: bool,
    pub(super) overrides: Option<Overrides>,
    pub(super) trial: Option<Trial>,
    pub(super) replay_of: Option<String>,
}

impl Caller {
    pub fn admit_run(&self, mut request: RunRequest, key: Option<String>) -> Result<Admitted> {
        // Requests that differ only in `priority` or `detach` count as the same request for the idempotency key.
        let (priority, detach) = (take(&mut request.priority), take(&mut request.detach));
        let (share, unrecorded, labels) =
            (request.share.clone(), request.record == Some(false), request.labels.clone());
        let queueing = Queueing { priority, share, unrecorded, labels, key: keyed(key, &request)? };
        match (&request.budget, request.draft, request.samples_only) {
            (Some(_), ..) if unrecorded => return Err(ServiceError::NeedsRecord("a run with a budget")),
            (Some(_), true, _) => return Err(ServiceError::SpendsNoAttempt("a run on a draft")),
            (Some(_), _, true) => return Err(ServiceError::SpendsNoAttempt("a run on the samples only")),
            _ => {}
        }
        if let Some(earlier) = self.earlier_run(&queueing, detach)? {
            return Ok(earlier);
        }
        let (budget, limits, draft) = (request.budget.clone(), request.limits, request.draft);
        let PlannedRun { plan, problem, trial } = self.plan_run(request, self.intake_for_run(unrecorded))?;
        let name = plan.kind.stored().map(|(name, _)| name.clone());
        let (name, mut overrides) = (name.as_deref(), None);
        match (name, &trial) {
            (Some(name), _) => {
                overrides = Overrides::of(limits, self.check_limits(name, &problem, &plan, budget.is_some())?);
                self.check_budget_is_given(name, budget.is_some())?;
            }
            (None, Some(trial)) => _ = self.check_limits(&trial.problem, &problem, &plan, false)?,
            (None, None) => self.check_own_content(&plan, &queueing)?,
        }

        let admission =
            Admission { budget: budget.clone(), draft, overrides, trial, ..self.admission(&plan, &queueing) };
        let admitted = self.admit_if(admission, plan, queueing.key.as_ref(), |tables| {
            budget
                .as_deref()
                .zip(name)
                .map_or(Ok(()), |(budget, name)| self.check_budget(tables, budget, name, &problem))
        });
        admitted.map_err(|error| match error {
            ServiceError::Denied(denial) => self.deny(name, denial),
            _ => error,
        })
    }

    /// Admits a run on `problem` instead of the request's own. The caller must have sent its blobs, and must hold them.
    pub(super) fn admit_on_held(&self, request: RunRequest, problem: &Problem) -> Result<Admitted> {
        let RunRequest { source, language, limits, fail_fast, priority, share, record, labels, .. } = request;
        let queueing = Queueing { priority, share, unrecorded: record == Some(false), labels, key: None };
        self.earlier_run(&queueing, false)?;
        let kind = RunKind::Judge { oracle: problem.oracle().into(), fail_fast, stored: None };
        let intake = self.intake_for_run(queueing.unrecorded);
        let plan = self.plan(intake.submission(source, language, limits, problem.allowance(), kind)?)?;
        self.check_own_content(&plan, &queueing)?;
        self.admit(self.admission(&plan, &queueing), plan, None)
    }

    /// Returns the binding that a run of this request would have if it started now.
    pub fn binding(&self, request: RunRequest) -> Result<Binding> {
        self.plan_run(request, self.intake()).map(|planned| planned.plan.binding())
    }

    fn plan_run(&self, request: RunRequest, mut intake: Intake<'_>) -> Result<PlannedRun> {
        let RunRequest { problem, source, language, limits, fail_fast, budget, draft, samples_only, .. } = request;
        let (problem, stored, trial) = match problem {
            ProblemChoice::Given(_) if budget.is_some() => return Err(ServiceError::BudgetNeedsStoredProblem),
            ProblemChoice::Given(_) if draft => return Err(ServiceError::NeedsStoredProblem("a run on a draft")),
            ProblemChoice::Given(_) if samples_only => {
                return Err(ServiceError::NeedsStoredProblem("a run on the samples only"));
            }
            // A run uses neither the example solutions nor the validators, so they are not stored.
            ProblemChoice::Given(content) => (
                intake.problem(ProblemContent { solutions: [].into(), validators: Vec::new(), ..*content })?,
                None,
                None,
            ),
            ProblemChoice::Stored(name) if samples_only => {
                let (problem, trial) = self.for_trial(name, draft, TrialKind::Samples)?;
                (problem, None, Some(trial))
            }
            ProblemChoice::Stored(name) => {
                let CurrentVersion { problem, version, .. } = self.runnable(&name, draft)?;
                (problem, Some((name, version.version)), None)
            }
        };
        let kind = RunKind::Judge { oracle: problem.oracle().into(), fail_fast, stored };
        let plan = self.plan(intake.submission(source, language, limits, problem.allowance(), kind)?)?;
        Ok(PlannedRun { plan, problem, trial })
    }

    pub fn admit_exec(&self, mut request: ExecRequest, key: Option<String>) -> Result<Admitted> {
        let (priority, detach) = (take(&mut request.priority), take(&mut request.detach));
        let (share, unrecorded, labels) =
            (request.share.clone(), request.record == Some(false), request.labels.clone());
        let queueing = Queueing { priority, share, unrecorded, labels, key: keyed(key, &request)? };
        if let Some(earlier) = self.earlier_run(&queueing, detach)? {
            return Ok(earlier);
        }
        let ExecRequest { source, language, stdin, args, files, fetch, builds, limits, problem, draft, .. } = request;
        if problem.is_some() && !builds.is_empty() {
            return Err(ServiceError::InvalidInvocation("give either builds or a stored problem, not both".into()));
        }
        if draft && problem.is_none() {
            return Err(ServiceError::NeedsStoredProblem("a run on a draft"));
        }
        let (problem, trial) = problem.map(|name| self.for_trial(name, draft, TrialKind::Input)).transpose()?.unzip();
        let (problem, mut intake) = (problem.unwrap_or_default(), self.intake_for_run(unrecorded));
        let mut invocation = intake.invocation(stdin, args, files, fetch)?;
        intake.add_builds(&mut invocation, builds)?;
        if trial.is_some() {
            invocation.follow(&problem.judging);
            invocation.check().map_err(ServiceError::InvalidInvocation)?;
        }
        if let Some(signature) = problem.judging.signature() {
            self.check_call(&signature, invocation.stdin, None)?.map_err(ServiceError::InvalidInvocation)?;
        }
        let plan = self.plan(intake.submission(
            source,
            language,
            limits,
            problem.allowance(),
            RunKind::Execute(invocation),
        )?)?;
        match &trial {
            Some(trial) => _ = self.check_limits(&trial.problem, &problem, &plan, false)?,
            None => self.check_own_content(&plan, &queueing)?,
        }
        let admission = Admission { draft, trial, ..self.admission(&plan, &queueing) };
        self.admit(admission, plan, queueing.key.as_ref())
    }

    /// Admits a rejudge or a replay, neither of which needs a budget. Dropping the events cancels the run.
    pub fn run_again(&self, repeat: Repeat, priority: Priority) -> Result<Events> {
        let Repeat { plan, labels, draft, overrides, trial, replay_of } = repeat;
        let queueing = Queueing { priority, labels, ..Queueing::default() };
        let admission = Admission { draft, overrides, trial, replay_of, ..self.admission(&plan, &queueing) };
        self.follow_admitted(self.admit(admission, plan, None)?, true)
    }

    pub(super) fn admit(&self, admission: Admission, plan: Plan, key: Option<&IdempotencyKey>) -> Result<Admitted> {
        self.admit_if(admission, plan, key, |_| Ok(()))
    }

    /// Puts a run in the queue. `allow` is called in the transaction that stores a recorded run, and can refuse it.
    pub(super) fn admit_if(
        &self,
        admission: Admission,
        plan: Plan,
        key: Option<&IdempotencyKey>,
        allow: impl FnOnce(&Tables<'_>) -> Result<()>,
    ) -> Result<Admitted> {
        self.service.scheduler.admit(admission, plan, key, self.admission_durability, allow)
    }

    /// Judges a plan at bulk priority, as a step of some larger work, and stores nothing.
    pub(super) async fn judge_unrecorded(&self, plan: Plan, labels: Labels) -> Result<Report> {
        let queueing = Queueing { priority: Priority::Bulk, unrecorded: true, labels, ..Queueing::default() };
        let admitted = self.service.scheduler.admit_step(self.admission(&plan, &queueing), plan)?;
        final_report(self.follow_admitted(admitted, true)?).await
    }

    /// Returns the version that a new run of a stored problem uses.
    pub(super) fn runnable(&self, name: &str, wants_draft: bool) -> Result<CurrentVersion> {
        if wants_draft && !self.may(Right::Inspect) {
            return Err(self.forbid(Right::Inspect, "running a draft", Some(name)));
        }
        let found =
            self.store().read(|tables| if wants_draft { draft(tables, name) } else { current(tables, name) })?;
        match (found.is_draft(), found.retired.is_some()) {
            _ if wants_draft => Ok(found),
            (true, _) if self.may(Right::Audit) => Err(Missing::PublishedVersion(name.to_owned()).into()),
            (true, _) => Err(Missing::Problem(name.to_owned()).into()),
            (false, true) => Err(ServiceError::ProblemRetired(name.to_owned())),
            (false, false) => Ok(found),
        }
    }

    /// Returns the part of a stored problem that a trial uses. That is never a hidden case.
    fn for_trial(&self, name: String, wants_draft: bool, kind: TrialKind) -> Result<(Problem, Trial)> {
        if !self.may(Right::Observe) {
            return Err(self.forbid(
                Right::Observe,
                "trying a candidate on a problem's samples or on an input",
                Some(&name),
            ));
        }
        let CurrentVersion { problem, version, .. } = self.runnable(&name, wants_draft)?;
        let part =
            problem.ungrouped(problem.cases.iter().filter(|it| it.sample && kind == TrialKind::Samples).cloned());
        let fault = match kind {
            TrialKind::Samples if part.cases.is_empty() => "has no samples",
            TrialKind::Input if part.judging.harnessed().is_some() => {
                "is a function task with no signature, so it takes no input"
            }
            _ => return Ok((part, Trial { kind, problem: name, version: version.version })),
        };
        Err(ServiceError::InvalidProblem(format!("{name:?} {fault}")))
    }

    /// Returns the run that the key was already used for. If there is none, this fails early if no new run could be
    /// admitted.
    pub(super) fn earlier_run(&self, queueing: &Queueing, detach: bool) -> Result<Option<Admitted>> {
        let (Queueing { priority, share, unrecorded, labels, key }, scheduler) = (queueing, &self.service.scheduler);
        self.check_isolation()?;
        check_labels(labels).map_err(ServiceError::InvalidLabels)?;
        share.iter().try_for_each(|share| check_label("share's name", share))?;
        if *unrecorded && (detach || key.is_some()) {
            return Err(ServiceError::NeedsRecord(if detach {
                "a detached run"
            } else {
                "a run with an idempotency key"
            }));
        }
        match key.as_ref().map(|key| scheduler.keyed_run(&self.principal, key)).transpose()?.flatten() {
            None => Ok(scheduler.check_room(*priority, &self.principal, share.as_deref()).map(|()| None)?),
            Some(run) => Ok(Some(Admitted::Earlier(run))),
        }
    }

    /// Checks a lone execution, or a run on cases that the caller sent.
    pub(super) fn check_own_content(&self, plan: &Plan, queueing: &Queueing) -> Result<()> {
        self.check_ceiling(plan)?;
        // A run whose output could not be kept would only end as JE.
        Ok(self.reserve().add(if queueing.unrecorded { 0 } else { disk_size(0) })??)
    }

    /// Fails unless the caller may run this stored problem under these limits, with or without a budget as `has_budget`
    /// says. Returns the problem's own limits.
    fn check_limits(&self, name: &str, problem: &Problem, plan: &Plan, has_budget: bool) -> Result<Limits> {
        let own = self.settings.config.run_limits(&plan.language, StatedLimits::default(), &problem.allowance())?;
        let (asked, common) = (plan.environment.run_limits(), own.common);
        // Compare the limits of a case that the request loosens, or else of a case that it changes.
        let pairs = (0..problem.cases.len()).map(|position| (own.of_case(position), asked.of_case(position)));
        let pairs = pairs.chain([(own.common, asked.common)]);
        let (own, asked) = pairs
            .max_by_key(|(own, asked)| (own.widest(asked) != *own, own != asked))
            .unwrap_or((own.common, asked.common));
        let overrides = || changes::of_limits(&own.into(), &asked.into()).join(", ");
        if !self.may(Right::Inspect) && own.widest(&asked) != own {
            return Err(self.forbid(
                Right::Inspect,
                &format!("loosening a problem's limits ({})", overrides()),
                Some(name),
            ));
        }
        if has_budget && asked != own {
            return Err(ServiceError::BudgetLimitsOverridden(overrides()));
        }
        Ok(common)
    }

    fn check_budget_is_given(&self, name: &str, has_budget: bool) -> Result<()> {
        if !has_budget && self.settings.config.roles.need_budget(&self.roles) {
            let denial = Denial::BudgetRequired { principal: self.principal.clone(), problem: name.to_owned() };
            return Err(self.deny(Some(name), denial));
        }
        Ok(())
    }

    /// Checks the limits of a run on the caller's own content against `submitter_limits`. Without this check, one
    /// request could hold all the memory for hours.
    fn check_ceiling(&self, plan: &Plan) -> Result<()> {
        let ceiling = self.settings.config.submitter_ceiling(Some(&plan.language))?;
        let for_helpers = ceiling.widest(&self.settings.config.helper_limits(StatedLimits::default())?);
        let mut helpers =
            plan.environment.helpers.iter().map(|helper| (for_helpers, for_helpers.widest(&helper.limits)));
        let own = (ceiling, ceiling.widest(&plan.environment.run_limits().widest()));
        let (ceiling, needed) = helpers.find(|(ceiling, needed)| ceiling != needed).unwrap_or(own);
        if needed != ceiling && !self.may(Right::Inspect) {
            let excess = changes::of_limits(&ceiling.into(), &needed.into()).join(", ");
            return Err(self.forbid(
                Right::Inspect,
                &format!("going past the config's submitter_limits ({excess})"),
                None,
            ));
        }
        Ok(())
    }

    pub(super) fn admission(&self, plan: &Plan, queueing: &Queueing) -> Admission {
        Admission {
            run: new_id(),
            principal: self.principal.clone(),
            admitted: sys::timestamp(),
            priority: queueing.priority,
            share: queueing.share.clone(),
            unrecorded: queueing.unrecorded,
            quota: self.quota(),
            problem: plan.kind.stored().map(|(name, _)| name.clone()),
            budget: None,
            source: plan.name.clone(),
            total: plan.kind.total(),
            labels: queueing.labels.clone(),
            draft: false,
            overrides: None,
            trial: None,
            replay_of: None,
        }
    }

    /// Without isolation, a program runs as the daemon's own user, who holds every role. So only an admin may start
    /// one.
    pub(super) fn check_isolation(&self) -> Result<()> {
        if self.settings.config.isolation == Isolation::None && !self.may(Right::Administer) {
            return Err(self.forbid(Right::Administer, "running a program with no isolation", None));
        }
        Ok(())
    }
}

fn keyed(key: Option<String>, request: &impl Serialize) -> Result<Option<IdempotencyKey>> {
    let Some(key) = key else { return Ok(None) };
    check_label("idempotency key", &key)?;
    let mut hasher = Hasher::default();
    serde_json::to_writer(&mut hasher, request).map_err(|error| ServiceError::Internal(Error::new(error)))?;
    Ok(Some(IdempotencyKey { key, request: hasher.finish() }))
}
