//! The tables, inside a transaction: how records go in and out, the history, and what is known of files.

use std::path::Path;

use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use serde::de::DeserializeOwned;
use serde_json::to_string as json;

use super::Error;
use crate::model::{Act, Digest, Entry, Happening};

/// More than there are queries.
const STATEMENTS: usize = 128;

pub struct Tables<'a> {
    pub(super) database: &'a Connection,
}

/// A column that holds JSON.
pub(super) fn record<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> Result<T, Error> {
    Ok(serde_json::from_str(&row.get::<_, String>(column)?)?)
}

impl Tables<'_> {
    pub(super) fn execute(&self, sql: &str, values: impl Params) -> Result<usize, Error> {
        Ok(self.database.prepare_cached(sql)?.execute(values)?)
    }

    pub(super) fn each(
        &self,
        sql: &str,
        values: impl Params,
        mut visit: impl FnMut(&Row<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut query = self.database.prepare_cached(sql)?;
        let mut rows = query.query(values)?;
        while let Some(row) = rows.next()? {
            visit(row)?;
        }
        Ok(())
    }

    pub(super) fn rows<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl Fn(&Row<'_>) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let mut rows = Vec::new();
        self.each(sql, values, |row| read(row).map(|row| rows.push(row)))?;
        Ok(rows)
    }

    /// For a query whose one column holds JSON.
    pub(super) fn records<T: DeserializeOwned>(&self, sql: &str, values: impl Params) -> Result<Vec<T>, Error> {
        self.rows(sql, values, |row| record(row, 0))
    }

    pub(super) fn exists(&self, sql: &str, values: impl Params) -> Result<bool, Error> {
        Ok(self.database.prepare_cached(sql)?.exists(values)?)
    }

    /// Adds to the history, and gives the entry's number.
    pub fn log(&self, act: &Act, problem: Option<&str>, event: Happening) -> Result<u32, Error> {
        let mut next = self.database.prepare_cached("SELECT coalesce(max(number), 0) + 1 FROM history")?;
        let number = next.query_row([], |row| row.get(0))?;
        let entry = Entry { number, act: act.clone(), problem: problem.map(String::from), event };
        self.execute("INSERT INTO history VALUES (?, ?, ?)", params![number, problem, json(&entry)?])?;
        Ok(number)
    }

    pub fn history(&self, problem: Option<&str>, after: u32, most: u32) -> Result<Vec<Entry>, Error> {
        let sql = format!("SELECT record FROM history WHERE {} AND number > ?2 ORDER BY number LIMIT ?3", of(problem));
        self.records(&sql, params![problem, after, most])
    }

    pub fn add_uploads(&self, act: &Act, digests: &[Digest]) -> Result<(), Error> {
        for digest in digests {
            self.execute(
                "INSERT OR REPLACE INTO uploads VALUES (?, ?, ?)",
                params![act.uid, digest.to_string(), act.at],
            )?;
        }
        Ok(())
    }

    pub fn has_uploaded(&self, uid: u32, digest: Digest) -> Result<bool, Error> {
        self.exists("SELECT 1 FROM uploads WHERE uid = ? AND digest = ?", params![uid, digest.to_string()])
    }

    pub fn file_digest(&self, path: &Path, stamp: &str) -> Result<Option<Digest>, Error> {
        let mut query = self.database.prepare_cached("SELECT digest FROM file_digests WHERE path = ? AND stamp = ?")?;
        let digest: Option<String> =
            query.query_row(params![path.as_os_str().as_encoded_bytes(), stamp], |row| row.get(0)).optional()?;
        Ok(digest.and_then(|digest| digest.parse().ok()))
    }

    pub fn add_file_digests(&self, files: &[(&Path, &str, Digest)]) -> Result<(), Error> {
        for (path, stamp, digest) in files {
            let values = params![path.as_os_str().as_encoded_bytes(), stamp, digest.to_string()];
            self.execute("INSERT OR REPLACE INTO file_digests VALUES (?, ?, ?)", values)?;
        }
        Ok(())
    }
}

/// A condition for the rows of the problem `?1`, or for all. With an OR of the two, SQLite would use no index.
pub(super) fn of(problem: Option<&str>) -> &'static str {
    if problem.is_some() { "problem = ?1" } else { "?1 IS NULL" }
}

/// Without the guarantee of a stable plan, SQLite prepares some of them again for each new value.
pub(super) fn keep_statements(database: &Connection) -> rusqlite::Result<()> {
    database.set_prepared_statement_cache_capacity(STATEMENTS);
    database.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true).map(drop)
}
