//! Attempt budgets: opened by an author, spent by runs, and closed by any change to what they are pinned to.

use std::collections::{BTreeMap, BTreeSet};

use super::{Ledger, check_stored, current, new_id};
use crate::api::{Balance, Balances, BudgetRequest, Code, Fault};
use crate::config::uid_of;
use crate::model::{Act, Budget, Happening, Problem, Right, StatedLimits, Verdict};
use crate::rules::changes;
use crate::store::Tables;

const MOST_ATTEMPTS: u32 = 10_000;
/// A caller can crowd out their own run with other work, if the program chooses to run long on a hidden
/// input, and so learn from a JE that costs nothing. After this many, or as many as it has attempts, a budget closes.
const LEAST_CROWDED_OUT: u32 = 3;

impl Ledger {
    pub fn open_budget(&self, request: BudgetRequest) -> Result<Balance, Fault> {
        let BudgetRequest { problem: name, attempts, holder } = request;
        if !(1..=MOST_ATTEMPTS).contains(&attempts) {
            return Err(Code::InvalidLimit.fault(format!("a budget has 1 to {MOST_ATTEMPTS} attempts, not {attempts}")));
        }
        let holder = holder.map(|user| uid_of(&user)).transpose().map_err(|error| Code::InvalidName.fault(error))?;
        let (id, opened) = (new_id(), self.act());
        self.store().write(|tables| {
            let problem = current(tables, &name)?.problem;
            let number = tables.log(&opened, Some(&name), Happening::BudgetOpened { budget: id.clone(), attempts })?;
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
                holder,
                opened,
                crowded_out: 0,
                closed: None,
            };
            tables.add_budget(number, &budget)?;
            self.balance(tables, budget, &problem)
        })
    }

    /// Closing it again changes nothing.
    pub fn close_budget(&self, id: &str) -> Result<Balance, Fault> {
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

    pub fn budget(&self, id: &str) -> Result<Balance, Fault> {
        let balance = self.store().read(|tables| self.present_balance(tables, find(tables, id)?))?;
        if !self.can_spend(&balance.budget) && !self.may(Right::Audit) {
            return Err(self.forbid(Right::Audit, "seeing another's budget", Some(&balance.budget.problem)));
        }
        Ok(balance)
    }

    pub fn budgets(&self, problem: Option<&str>) -> Result<Balances, Fault> {
        self.store().read(|tables| {
            check_stored(tables, problem)?;
            let balances = tables.budgets(problem)?.into_iter().map(|budget| self.present_balance(tables, budget));
            Ok(Balances { budgets: balances.collect::<Result<_, _>>()? })
        })
    }

    /// Whether a run of `problem` may take an attempt. It is admitted in this same transaction.
    pub(super) fn check_budget(
        &self,
        tables: &Tables<'_>,
        id: &str,
        name: &str,
        problem: &Problem,
    ) -> Result<(), Fault> {
        let budget = find(tables, id)?;
        if budget.problem != name {
            return Err(Code::InvalidProblem.fault(format!("the budget is for {:?}, not {name:?}", budget.problem)));
        }
        let Balance { budget, left, running, .. } = self.balance(tables, budget, problem)?;
        match &budget.closed {
            _ if !self.can_spend(&budget) => Err(Code::Forbidden.fault(format!("the budget {id} is another user's"))),
            Some(why) => Err(Code::BudgetClosed.fault(format!("the budget {id} is closed: {why}"))),
            None if left == 0 => {
                let held =
                    if running > 0 { format!("; runs that are still going hold {running}") } else { String::new() };
                Err(Code::BudgetSpent
                    .fault(format!("the budget {id} has no attempt left of its {}{held}", budget.attempts)))
            }
            None => Ok(()),
        }
    }

    /// For good, so that reverting the change does not open them again. Gives their ids.
    pub(super) fn close_moved_budgets(
        &self,
        tables: &Tables<'_>,
        act: &Act,
        name: &str,
        problem: &Problem,
    ) -> Result<Vec<String>, Fault> {
        let mut closed = Vec::new();
        for budget in tables.budgets(Some(name))?.into_iter().filter(|budget| budget.closed.is_none()) {
            if let Some(why) = self.moved(&budget, problem)? {
                close(tables, act, &budget, why)?;
                closed.push(budget.budget);
            }
        }
        Ok(closed)
    }

    /// For a new config, whose defaults may give problems other limits.
    pub fn close_all_moved_budgets(&self) -> Result<(), Fault> {
        let act = self.act();
        self.store().write(|tables| {
            let open = tables.budgets(None)?.into_iter().filter(|budget| budget.closed.is_none());
            for name in open.map(|budget| budget.problem).collect::<BTreeSet<_>>() {
                self.close_moved_budgets(tables, &act, &name, &current(tables, &name)?.problem)?;
            }
            Ok(())
        })
    }

    fn can_spend(&self, budget: &Budget) -> bool {
        budget.holder.is_none_or(|holder| holder == self.uid)
    }

    fn present_balance(&self, tables: &Tables<'_>, budget: Budget) -> Result<Balance, Fault> {
        let problem = current(tables, &budget.problem)?.problem;
        self.balance(tables, budget, &problem)
    }

    fn balance(&self, tables: &Tables<'_>, mut budget: Budget, problem: &Problem) -> Result<Balance, Fault> {
        // It may not have been written down yet, or be so only for a private daemon's config.
        if budget.closed.is_none() {
            budget.closed = self.moved(&budget, problem)?;
        }
        let (spent, running) = (tables.attempts(&budget.budget)?, tables.running(&budget.budget)?);
        let left =
            if budget.closed.is_some() { 0 } else { (budget.attempts as usize).saturating_sub(spent.len() + running) };
        let passed = spent.iter().any(|attempt| attempt.verdict == Verdict::Accepted && !attempt.partial);
        Ok(Balance { budget, spent, running, left, passed })
    }

    fn moved(&self, budget: &Budget, problem: &Problem) -> Result<Option<String>, Fault> {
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
        if budget.crowded_out >= budget.attempts.max(LEAST_CROWDED_OUT) {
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

    fn pinned_limits(&self, problem: &Problem) -> Result<StatedLimits, Fault> {
        Ok(StatedLimits { pids: None, ..self.settings.limits(None, problem.limits)?.into() })
    }

    fn pinned_pids(&self, problem: &Problem) -> Result<BTreeMap<String, u32>, Fault> {
        let pids = |id: &String| Ok((id.clone(), self.settings.limits(Some(id), problem.limits)?.pids));
        self.settings.config.languages.keys().map(pids).collect()
    }
}

fn find(tables: &Tables<'_>, id: &str) -> Result<Budget, Fault> {
    tables.budget(id)?.ok_or_else(|| Code::NotFound.fault(format!("there is no budget {id:?}")))
}

fn close(tables: &Tables<'_>, act: &Act, budget: &Budget, detail: String) -> Result<(), Fault> {
    tables.close_budget(&budget.budget, &detail)?;
    tables.log(act, Some(&budget.problem), Happening::BudgetClosed { budget: budget.budget.clone(), detail })?;
    Ok(())
}
