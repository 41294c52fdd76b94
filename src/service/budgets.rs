//! Attempt budgets. An author opens a budget, runs spend it, and any change to its pinned oracle or limits closes it.

use std::collections::{BTreeMap, BTreeSet};

use super::caller::Caller;
use super::checks::{check_stored, current, new_id};
use super::error::{Denial, MAX_ATTEMPTS, Missing, Result, ServiceError};
use super::paging::PageRequest;
use crate::api::{Balance, Balances, BudgetRequest, OfProblem};
use crate::config::principal_named;
use crate::model::{AuditInfo, Budget, HistoryEvent, Problem, Right, StatedLimits, Verdict};
use crate::rules::changes;
use crate::store::Tables;

/// A JE costs no attempt, and a caller could learn from one. For example, the program runs long on a certain hidden
/// input, while the caller overloads the host with other work. So a budget closes after as many such JEs as it has
/// attempts, but not before this many.
const MIN_CROWDED_OUT: u32 = 3;

impl Caller {
    pub fn open_budget(&self, request: BudgetRequest) -> Result<Balance> {
        let BudgetRequest { problem: name, attempts, holder } = request;
        if !(1..=MAX_ATTEMPTS).contains(&attempts) {
            return Err(ServiceError::AttemptsOutOfRange(attempts));
        }
        let holder = holder.map(|user| principal_named(&user)).transpose().map_err(ServiceError::UnknownUser)?;
        let (id, opened) = (new_id(), self.act());
        self.store().write(|tables| {
            let now = current(tables, &name)?;
            if now.is_draft() {
                return Err(Missing::PublishedVersion(name).into());
            }
            let problem = now.problem;
            let number =
                tables.log(&opened, Some(&name), HistoryEvent::BudgetOpened { budget: id.clone(), attempts })?;
            let (oracle, limits) = (problem.oracle().digest(), self.pinned_limits(&problem)?);
            let pids = self.pinned_pids(&problem)?;
            let budget = Budget {
                budget: id,
                problem: name,
                oracle,
                limits,
                pids,
                finer_limits: problem.allowance().finer_digest(),
                attempts,
                holder: holder.as_ref().map(Into::into),
                opened,
                crowded_out: 0,
                closed: None,
            };
            tables.add_budget(number, &budget)?;
            self.balance(tables, budget, &problem)
        })
    }

    /// Closing a budget again changes nothing.
    pub fn close_budget(&self, id: &str) -> Result<Balance> {
        let act = self.act();
        self.store().write(|tables| {
            let budget = find(tables, id)?;
            match budget.closed {
                None => close(tables, &act, &budget, format!("it was closed by {act}")),
                Some(_) => Ok(()),
            }
        })?;
        self.budget(id)
    }

    pub fn budget(&self, id: &str) -> Result<Balance> {
        let balance = self.store().read(|tables| self.present_balance(tables, find(tables, id)?))?;
        if !self.can_spend(&balance.budget) && !self.may(Right::Audit) {
            return Err(self.forbid(Right::Audit, "seeing another's budget", Some(&balance.budget.problem)));
        }
        Ok(balance)
    }

    pub fn budgets(&self, query: &OfProblem) -> Result<Balances> {
        let (page, problem) = (PageRequest::new(query.limit, &query.after)?, query.problem.as_deref());
        self.store().read(|tables| {
            check_stored(tables, problem)?;
            let mut budgets = tables.budgets(problem, page.after.unwrap_or(0), page.to_read())?;
            let next = page.cut(&mut budgets, |(number, _)| *number);
            let balances = budgets.into_iter().map(|(_, budget)| self.present_balance(tables, budget));
            Ok(Balances { budgets: balances.collect::<Result<_, _>>()?, next })
        })
    }

    /// Fails unless a run of `problem` may take an attempt. The run is admitted in this same transaction.
    pub(super) fn check_budget(&self, tables: &Tables<'_>, id: &str, name: &str, problem: &Problem) -> Result<()> {
        let budget = find(tables, id)?;
        if budget.problem != name {
            return Err(ServiceError::BudgetOfOtherProblem { budgeted: budget.problem, requested: name.to_owned() });
        }
        let Balance { budget, left, running, .. } = self.balance(tables, budget, problem)?;
        let denial = match budget.closed {
            _ if !self.can_spend(&budget) => Denial::BudgetOfOtherUser(budget.budget),
            Some(reason) => Denial::BudgetClosed { budget: budget.budget, reason },
            None if left == 0 => Denial::BudgetSpent { budget: budget.budget, attempts: budget.attempts, running },
            None => return Ok(()),
        };
        Err(denial.into())
    }

    /// Closes the problem's budgets whose oracle or limits have changed, and returns their ids. They stay closed even
    /// if the change is reverted.
    pub(super) fn close_moved_budgets(
        &self,
        tables: &Tables<'_>,
        act: &AuditInfo,
        name: &str,
        problem: &Problem,
    ) -> Result<Vec<String>> {
        let mut closed = Vec::new();
        for budget in tables.open_budgets(Some(name))? {
            if let Some(why) = self.moved(&budget, problem)? {
                close(tables, act, &budget, why)?;
                closed.push(budget.budget);
            }
        }
        Ok(closed)
    }

    /// Call this for a new config, because its defaults may change the limits of problems.
    pub fn close_all_moved_budgets(&self) -> Result<()> {
        let act = self.act();
        self.store().write(|tables| {
            let open = tables.open_budgets(None)?.into_iter();
            for name in open.map(|budget| budget.problem).collect::<BTreeSet<_>>() {
                self.close_moved_budgets(tables, &act, &name, &current(tables, &name)?.problem)?;
            }
            Ok(())
        })
    }

    fn can_spend(&self, budget: &Budget) -> bool {
        budget.holder.as_ref().is_none_or(|holder| *holder == (&self.principal).into())
    }

    fn present_balance(&self, tables: &Tables<'_>, budget: Budget) -> Result<Balance> {
        let problem = current(tables, &budget.problem)?.problem;
        self.balance(tables, budget, &problem)
    }

    fn balance(&self, tables: &Tables<'_>, mut budget: Budget, problem: &Problem) -> Result<Balance> {
        // The budget may be closed without that being stored yet, or closed only under a private daemon's config.
        if budget.closed.is_none() {
            budget.closed = self.moved(&budget, problem)?;
        }
        let (spent, running) = (tables.attempts(&budget.budget)?, tables.running(&budget.budget)?);
        let left =
            if budget.closed.is_some() { 0 } else { (budget.attempts as usize).saturating_sub(spent.len() + running) };
        let passed = spent.iter().any(|attempt| attempt.verdict == Verdict::Accepted && !attempt.partial);
        Ok(Balance { budget, spent, running, left, passed })
    }

    fn moved(&self, budget: &Budget, problem: &Problem) -> Result<Option<String>> {
        let mut changes = changes::of_limits(&budget.limits, &self.pinned_limits(problem)?);
        let pids = self.pinned_pids(problem)?;
        let moved = budget
            .pids
            .iter()
            .find_map(|(language, &was)| Some((language, was, *pids.get(language).filter(|&&now| now != was)?)));
        changes.extend(moved.map(|(language, was, now)| format!("pids {was} → {now} in {language}")));
        if problem.allowance().finer_digest() != budget.finer_limits {
            changes.push("the limits of a case or a language changed".to_owned());
        }
        if budget.crowded_out >= budget.attempts.max(MIN_CROWDED_OUT) {
            changes.push(format!(
                "the host was too busy to judge {} of its runs, or a checker failed on them",
                budget.crowded_out
            ));
        }
        if problem.oracle().digest() != budget.oracle {
            changes.insert(0, "the oracle changed".to_owned());
        }
        Ok((!changes.is_empty()).then(|| changes.join(", ")))
    }

    fn pinned_limits(&self, problem: &Problem) -> Result<StatedLimits> {
        Ok(StatedLimits { pids: None, ..self.settings.config.resolve_limits(None, problem.limits)?.into() })
    }

    fn pinned_pids(&self, problem: &Problem) -> Result<BTreeMap<String, u32>> {
        let pids = |id: &String| Ok((id.clone(), self.settings.config.resolve_limits(Some(id), problem.limits)?.pids));
        self.settings.config.languages.keys().map(pids).collect()
    }
}

fn find(tables: &Tables<'_>, id: &str) -> Result<Budget> {
    Ok(tables.budget(id)?.ok_or_else(|| Missing::Budget(id.to_owned()))?)
}

fn close(tables: &Tables<'_>, act: &AuditInfo, budget: &Budget, detail: String) -> Result<()> {
    tables.close_budget(&budget.budget, &detail)?;
    tables.log(act, Some(&budget.problem), HistoryEvent::BudgetClosed { budget: budget.budget.clone(), detail })?;
    Ok(())
}
