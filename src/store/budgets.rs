//! Attempt budgets.

use rusqlite::params;
use serde_json::to_string as json;

use super::tables::of;
use super::{Error, Tables};
use crate::model::{Attempt, Budget};

impl Tables<'_> {
    /// `number` is that of its entry in the history.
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

    pub fn budgets(&self, problem: Option<&str>) -> Result<Vec<Budget>, Error> {
        self.records(&format!("SELECT record FROM budgets WHERE {} ORDER BY number", of(problem)), [problem])
    }

    pub fn attempts(&self, budget: &str) -> Result<Vec<Attempt>, Error> {
        self.records("SELECT record FROM attempts WHERE budget = ? ORDER BY number", [budget])
    }
}
