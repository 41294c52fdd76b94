//! Lets runs in, and shows each caller as much of them as their roles allow.

use super::{Ledger, current};
use crate::api::{Code, ExecRequest, Fault, ProblemChoice, RunRequest};
use crate::judge::{Plan, Task};
use crate::model::{Digest, Isolation, Report, Right};
use crate::rules::{changes, withhold};
use crate::store::{Admission, Current, StoredRun};

impl Ledger {
    pub fn admit_run(&self, request: RunRequest) -> Result<(Plan, Admission), Fault> {
        let RunRequest { problem, source, language, limits, fail_fast, budget } = request;
        self.check_isolation()?;
        let mut intake = self.intake();
        let (problem, stored) = match problem {
            ProblemChoice::Given(_) if budget.is_some() => {
                return Err(Code::InvalidProblem.fault("a budget is for a stored problem: give the problem's name"));
            }
            ProblemChoice::Given(content) => (intake.problem(content)?, None),
            ProblemChoice::Stored(name) => {
                let Current { problem, version, .. } = self.store().read(|tables| current(tables, &name))?;
                (problem, Some((name, version.version)))
            }
        };
        let task = Task::Judge { oracle: problem.oracle(), fail_fast, stored: stored.clone() };
        let plan = self.judge.plan(intake.submission(source, language, limits.or(problem.limits), task)?)?;
        let Some((name, _)) = stored else {
            return Ok((plan, self.store().admit(self.uid, None)));
        };

        let own = self.judge.limits(Some(&plan.tools.language), problem.limits)?;
        let overrides = || changes::of_limits(&own.into(), &plan.limits.into()).join(", ");
        if !self.may(Right::Inspect) && !plan.limits.is_within(&own) {
            return Err(self.forbid(
                Right::Inspect,
                &format!("loosening a problem's limits ({})", overrides()),
                Some(&name),
            ));
        }
        let admission = match budget {
            Some(_) if plan.limits != own => {
                return Err(Code::InvalidLimit.fault(format!(
                    "a budget is pinned to the problem's limits, which this run changes: {}",
                    overrides()
                )));
            }
            Some(budget) => self.spend(&budget, &name, &problem)?,
            None if self.judge.config.roles.need_budget(&self.roles) => {
                let detail = format!(
                    "uid {} needs a budget to run {name:?}: an author opens one, and --budget names it",
                    self.uid
                );
                return Err(self.deny(Some(&name), Code::BudgetRequired.fault(detail)));
            }
            None => self.store().admit(self.uid, None),
        };
        Ok((plan, admission))
    }

    pub fn admit_exec(&self, request: ExecRequest) -> Result<(Plan, Admission), Fault> {
        self.check_isolation()?;
        let mut intake = self.intake();
        let task = Task::Execute { stdin: request.stdin.map(|content| intake.blob(content)).transpose()? };
        let plan = self.judge.plan(intake.submission(request.source, request.language, request.limits, task)?)?;
        Ok((plan, self.store().admit(self.uid, None)))
    }

    /// The report of a run that the caller started, as they may see it.
    pub fn shown(&self, report: Report) -> Report {
        if self.may(Right::Inspect) { report } else { withhold(report, true) }
    }

    pub fn report(&self, run: &str) -> Result<Report, Fault> {
        Ok(match self.stored_run(run, Right::Audit)? {
            StoredRun { report, uid, .. } if !self.may(Right::Inspect) => withhold(report, uid == Some(self.uid)),
            StoredRun { report, .. } => report,
        })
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
            self.store().read(|tables| Ok::<_, Fault>((tables.is_unfinished(id), tables.run(id)?)))?;
        match run {
            Some(run) if run.uid == Some(self.uid) || self.may(right) => Ok(run),
            Some(_) => Err(self.forbid(right, &format!("seeing {id}, which is another's run,"), None)),
            None if unfinished => Err(Code::NotFound.fault(format!("the run {id} has not finished"))),
            None => Err(Code::NotFound.fault(format!("there is no run {id:?} in this daemon's state"))),
        }
    }

    /// With no isolation a program is the daemon's own user, who holds every role.
    pub(super) fn check_isolation(&self) -> Result<(), Fault> {
        if self.judge.config.isolation == Isolation::None && !self.may(Right::Administer) {
            return Err(self.forbid(Right::Administer, "running a program with no isolation", None));
        }
        Ok(())
    }
}
