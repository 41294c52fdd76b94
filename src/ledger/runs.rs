//! Lets runs in, and shows each caller as much of them as their roles allow.

use serde::Serialize;

use super::{Events, Ledger, check_label, current, new_id};
use crate::api::{Code, ExecRequest, Fault, ProblemChoice, RunRequest};
use crate::judge::{self, Plan, Task};
use crate::model::{Admission, Allowance, Binding, Digest, Isolation, Priority, Problem, Report, Right, StatedLimits};
use crate::rules::{changes, withhold};
use crate::store::{Current, Key, StoredRun};

impl Ledger {
    /// Gives the run's id.
    pub fn admit_run(&self, mut request: RunRequest, key: Option<String>) -> Result<String, Fault> {
        // How it is waited for, and how soon, does not make it another request.
        let priority = std::mem::take(&mut request.priority);
        request.detach = false;
        let key = keyed(key, &request)?;
        if let Some(run) = self.earlier_run(key.as_ref(), priority)? {
            return Ok(run);
        }
        let budget = request.budget.clone();
        let (plan, problem) = self.plan_run(request)?;
        let name = plan.task.stored().map(|(name, _)| name.clone());
        let name = name.as_deref();
        match name {
            Some(name) => self.check_terms(name, &problem, &plan, budget.is_some())?,
            None => self.check_ceiling(&plan)?,
        }

        let admission = Admission { budget: budget.clone(), ..self.admission(&plan, priority) };
        let admitted = self.judge.admit(admission, plan, key.as_ref(), |tables| {
            budget
                .as_deref()
                .zip(name)
                .map_or(Ok(()), |(budget, name)| self.check_budget(tables, budget, name, &problem))
        });
        admitted.map_err(|fault| match fault.code {
            Code::Forbidden | Code::BudgetClosed | Code::BudgetSpent => self.deny(name, fault),
            _ => fault,
        })
    }

    /// What a run of this request would be valid for, if it started now.
    pub fn binding(&self, request: RunRequest) -> Result<Binding, Fault> {
        self.plan_run(request).map(|(plan, _)| plan.binding())
    }

    fn plan_run(&self, request: RunRequest) -> Result<(Plan, Problem), Fault> {
        let RunRequest { problem, source, language, limits, fail_fast, budget, .. } = request;
        let mut intake = self.intake();
        let (problem, stored) = match problem {
            ProblemChoice::Given(_) if budget.is_some() => {
                return Err(Code::InvalidProblem.fault("a budget is for a stored problem: give the problem's name"));
            }
            ProblemChoice::Given(content) => (intake.problem(*content)?, None),
            ProblemChoice::Stored(name) => {
                let Current { problem, version, .. } = self.store().read(|tables| current(tables, &name))?;
                (problem, Some((name, version.version)))
            }
        };
        let task = Task::Judge { oracle: problem.oracle().into(), fail_fast, stored };
        let plan = self.settings.plan(intake.submission((source, language), (limits, problem.allowance()), task)?)?;
        Ok((plan, problem))
    }

    pub fn admit_exec(&self, mut request: ExecRequest, key: Option<String>) -> Result<String, Fault> {
        let priority = std::mem::take(&mut request.priority);
        request.detach = false;
        let key = keyed(key, &request)?;
        if let Some(run) = self.earlier_run(key.as_ref(), priority)? {
            return Ok(run);
        }
        let mut intake = self.intake();
        let task = Task::Execute { stdin: request.stdin.map(|content| intake.blob(content)).transpose()? };
        let plan = self.settings.plan(intake.submission(
            (request.source, request.language),
            (request.limits, Allowance::default()),
            task,
        )?)?;
        self.check_ceiling(&plan)?;
        self.judge.admit(self.admission(&plan, priority), plan, key.as_ref(), |_| Ok(()))
    }

    /// For a rejudge or a replay, which need no budget. Dropping the events cancels it.
    pub fn run_again(&self, plan: Plan, priority: Priority) -> Result<Events, Fault> {
        self.follow(&self.judge.admit(self.admission(&plan, priority), plan, None, |_| Ok(()))?, true)
    }

    /// The report of a run that `uid` started, as the caller may see it.
    pub(super) fn shown(&self, report: Report, uid: Option<u32>) -> Report {
        if self.may(Right::Inspect) { report } else { withhold(report, uid == Some(self.uid)) }
    }

    pub fn report(&self, run: &str) -> Result<Report, Fault> {
        self.stored_run(run, Right::Audit).map(|StoredRun { report, uid, .. }| self.shown(report, uid))
    }

    /// The blob of a lone execution's output.
    pub fn stdout(&self, run: &str) -> Result<Digest, Fault> {
        let digest = self.stored_run(run, Right::Inspect)?.report.stdout_digest();
        digest.ok_or_else(|| Code::NotFound.fault("output is kept only for a lone execution that ran"))
    }

    /// The blob of a run's source.
    pub fn source(&self, run: &str) -> Result<Digest, Fault> {
        let candidate = self.stored_run(run, Right::Inspect)?.report.binding.candidate;
        self.store().read(|tables| Ok(tables.candidate(candidate)?.source()))
    }

    /// Anyone may have their own run. Another's takes `right`.
    pub(super) fn stored_run(&self, id: &str, right: Right) -> Result<StoredRun, Fault> {
        let (unfinished, run) =
            self.store().read(|tables| Ok::<_, Fault>((tables.is_unfinished(id)?, tables.run(id)?)))?;
        match run {
            Some(run) if run.uid == Some(self.uid) || self.may(right) => Ok(run),
            Some(_) => Err(self.forbid_anothers(right, id)),
            None if unfinished => Err(Code::NotFound.fault(format!("the run {id} has not finished"))),
            None => Err(Code::NotFound.fault(format!("there is no run {id:?} in this daemon's state"))),
        }
    }

    pub(super) fn forbid_anothers(&self, right: Right, run: &str) -> Fault {
        self.forbid(right, &format!("{run} is another's run, and so this"), None)
    }

    /// The run that the key already stands for. Otherwise it fails early if there could be no new one.
    fn earlier_run(&self, key: Option<&Key>, priority: Priority) -> Result<Option<String>, Fault> {
        self.check_isolation()?;
        match key.map(|key| self.judge.keyed_run(self.uid, key)).transpose()?.flatten() {
            None => self.judge.check_room(priority).map(|()| None),
            earlier => Ok(earlier),
        }
    }

    /// Whether the caller may run this stored problem under these limits, and with or without a budget.
    fn check_terms(&self, name: &str, problem: &Problem, plan: &Plan, has_budget: bool) -> Result<(), Fault> {
        let own = self.settings.run_limits(&plan.language, StatedLimits::default(), &problem.allowance())?;
        let asked = plan.environment.run_limits();
        // Those of a case that it loosens, or else changes.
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
            return Err(Code::InvalidLimit.fault(format!(
                "a budget is pinned to the problem's limits, which this run changes: {}",
                overrides()
            )));
        }
        if !has_budget && self.settings.config.roles.need_budget(&self.roles) {
            let detail =
                format!("uid {} needs a budget to run {name:?}: an author opens one, and --budget names it", self.uid);
            return Err(self.deny(Some(name), Code::BudgetRequired.fault(detail)));
        }
        Ok(())
    }

    /// For content of the caller's own. Without it one request could hold all the memory for hours.
    fn check_ceiling(&self, plan: &Plan) -> Result<(), Fault> {
        let limits = |stated| self.settings.limits(Some(&plan.language), stated);
        let most = limits(self.settings.config.submitter_limits)?.widest(&limits(StatedLimits::default())?);
        let for_helpers = most.widest(&self.settings.helper_limits(StatedLimits::default())?);
        let mut helpers =
            plan.environment.helpers.iter().map(|helper| (for_helpers, for_helpers.widest(&helper.limits)));
        let own = (most, most.widest(&plan.environment.run_limits().widest()));
        let (most, needed) = helpers.find(|(most, needed)| most != needed).unwrap_or(own);
        if needed != most && !self.may(Right::Inspect) {
            let excess = changes::of_limits(&most.into(), &needed.into()).join(", ");
            return Err(self.forbid(
                Right::Inspect,
                &format!("going past the config's submitter_limits ({excess})"),
                None,
            ));
        }
        Ok(())
    }

    fn admission(&self, plan: &Plan, priority: Priority) -> Admission {
        Admission {
            run: new_id(),
            uid: self.uid,
            admitted: judge::now(),
            priority,
            problem: plan.task.stored().map(|(name, _)| name.clone()),
            budget: None,
            source: plan.name.clone(),
            total: plan.task.total(),
        }
    }

    /// With no isolation a program is the daemon's own user, who holds every role.
    pub(super) fn check_isolation(&self) -> Result<(), Fault> {
        if self.settings.config.isolation == Isolation::None && !self.may(Right::Administer) {
            return Err(self.forbid(Right::Administer, "running a program with no isolation", None));
        }
        Ok(())
    }
}

fn keyed(key: Option<String>, request: &impl Serialize) -> Result<Option<Key>, Fault> {
    let Some(key) = key else { return Ok(None) };
    check_label("idempotency key", &key)?;
    let request = serde_json::to_vec(request).map_err(|error| Code::Internal.fault(error))?;
    Ok(Some(Key { key, request: Digest::of(&request) }))
}
