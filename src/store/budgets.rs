//! Attempt budgets.

use rusqlite::params;
use serde_json::to_string as json;

use super::tables::{of, record};
use super::{Error, Tables};
use crate::model::{Attempt, Budget};

impl Tables<'_> {
    /// `number` is the number of the history entry that opened the budget.
    pub fn add_budget(&self, number: u32, budget: &Budget) -> Result<(), Error> {
        let values = params![number, budget.budget, budget.problem, json(budget)?];
        self.execute("INSERT INTO budgets VALUES (?, ?, ?, ?)", values).map(drop)
    }

    pub fn close_budget(&self, id: &str, why: &str) -> Result<(), Error> {
        self.execute("UPDATE budgets SET record = json_set(record, '$.closed', ?) WHERE id = ?", [why, id]).map(drop)
    }

    pub fn budget(&self, id: &str) -> Result<Option<Budget>, Error> {
        Ok(self.records("SELECT record FROM budgets WHERE id = ?", [id])?.pop())
    }

    /// Returns the budgets whose numbers in the history are above `after`, each with its number.
    pub fn budgets(&self, problem: Option<&str>, after: u32, limit: u32) -> Result<Vec<(u32, Budget)>, Error> {
        let sql = format!(
            "SELECT number, record FROM budgets WHERE {} AND number > ?2 ORDER BY number LIMIT ?3",
            of(problem)
        );
        self.rows(&sql, params![problem, after, limit], |row| Ok((row.get(0)?, record(row, 1)?)))
    }

    /// Returns the budgets that have not been recorded as closed.
    pub fn open_budgets(&self, problem: Option<&str>) -> Result<Vec<Budget>, Error> {
        let sql =
            format!("SELECT record FROM budgets WHERE {} AND record ->> 'closed' IS NULL ORDER BY number", of(problem));
        self.records(&sql, [problem])
    }

    pub fn attempts(&self, budget: &str) -> Result<Vec<Attempt>, Error> {
        self.records("SELECT record FROM attempts WHERE budget = ? ORDER BY number", [budget])
    }
}
