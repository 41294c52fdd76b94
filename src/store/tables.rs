//! Access to the tables inside a transaction: helpers for queries, and the digests of files.

use std::path::Path;

use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use serde::de::DeserializeOwned;

use super::Error;
use crate::model::Digest;

/// The size of the cache of prepared statements. It is larger than the number of different queries.
const STATEMENTS: usize = 128;

pub struct Tables<'a> {
    pub(super) database: &'a Connection,
}

/// Parses a column that holds JSON.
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

    /// Returns the parsed rows of a query whose only column holds JSON.
    pub(super) fn records<T: DeserializeOwned>(&self, sql: &str, values: impl Params) -> Result<Vec<T>, Error> {
        self.rows(sql, values, |row| record(row, 0))
    }

    pub(super) fn exists(&self, sql: &str, values: impl Params) -> Result<bool, Error> {
        Ok(self.database.prepare_cached(sql)?.exists(values)?)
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

/// Returns an SQL condition for the rows of the problem `?1`, or for all rows. One condition with an OR of the two
/// would keep SQLite from using an index.
pub(super) fn of(problem: Option<&str>) -> &'static str {
    if problem.is_some() { "problem = ?1" } else { "?1 IS NULL" }
}

/// Makes the connection cache its prepared statements. Without the query planner stability guarantee (QPSG), SQLite
/// would prepare some of them again for each new value.
pub(super) fn keep_statements(database: &Connection) -> rusqlite::Result<()> {
    database.set_prepared_statement_cache_capacity(STATEMENTS);
    database.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true).map(drop)
}
