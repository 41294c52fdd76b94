//! The history: a log to which entries are only added, except that a principal's old denials give way to its new ones.

use rusqlite::params;
use serde_json::to_string as json;

use super::tables::of;
use super::{Error, Tables};
use crate::model::{AuditInfo, HistoryEntry, HistoryEvent};

/// How many denials of each principal are kept.
const MAX_DENIALS: u32 = 100;

impl Tables<'_> {
    /// Adds an entry to the history, and returns the entry's number.
    pub fn log(&self, act: &AuditInfo, problem: Option<&str>, event: HistoryEvent) -> Result<u32, Error> {
        let mut next = self.database.prepare_cached("SELECT coalesce(max(number), 0) + 1 FROM history")?;
        let number = next.query_row([], |row| row.get(0))?;
        let entry = HistoryEntry { number, act: act.clone(), problem: problem.map(String::from), event };
        self.execute("INSERT INTO history VALUES (?, ?, ?)", params![number, problem, json(&entry)?])?;
        Ok(number)
    }

    pub fn history(&self, problem: Option<&str>, after: u32, limit: u32) -> Result<Vec<HistoryEntry>, Error> {
        let sql = format!("SELECT record FROM history WHERE {} AND number > ?2 ORDER BY number LIMIT ?3", of(problem));
        self.records(&sql, params![problem, after, limit])
    }

    pub fn log_denial(
        &self,
        act: &AuditInfo,
        problem: Option<&str>,
        code: String,
        detail: String,
    ) -> Result<(), Error> {
        let (number, principal) = (self.log(act, problem, HistoryEvent::Denied { code, detail })?, act.principal.id());
        self.execute("INSERT INTO denials VALUES (?, ?)", params![number, principal])?;
        let oldest = "SELECT number FROM denials WHERE principal = ? ORDER BY number DESC LIMIT -1 OFFSET ?";
        for number in self.rows(oldest, params![principal, MAX_DENIALS], |row| Ok(row.get::<_, u32>(0)?))? {
            self.execute("DELETE FROM history WHERE number = ?", [number])?;
            self.execute("DELETE FROM denials WHERE number = ?", [number])?;
            let count =
                "INSERT INTO usage VALUES (?, 0, 1) ON CONFLICT DO UPDATE SET removed_denials = removed_denials + 1";
            self.execute(count, [&principal])?;
        }
        Ok(())
    }
}
