//! Problems: their immutable versions, and which is current.

use rusqlite::params;
use serde_json::to_string as json;

use super::tables::record;
use super::{Error, Tables};
use crate::model::{Digest, Problem, Version};

/// A problem as it is now.
pub struct Current {
    pub version: Version,
    pub problem: Problem,
    /// The entry of the history that made this version current.
    pub since: u32,
    /// The version that was current before.
    pub previous: Option<u32>,
}

impl Tables<'_> {
    pub fn current(&self, name: &str) -> Result<Option<Current>, Error> {
        let sql = "SELECT record, manifest, since, previous FROM problems JOIN versions USING (version)
                   WHERE name = ?1 AND problem = ?1";
        let read = |row: &rusqlite::Row<'_>| {
            Ok(Current {
                version: record(row, 0)?,
                problem: record(row, 1)?,
                since: row.get(2)?,
                previous: row.get(3)?,
            })
        };
        Ok(self.rows(sql, [name], read)?.pop())
    }

    pub fn has_problem(&self, name: &str) -> Result<bool, Error> {
        self.exists("SELECT 1 FROM problems WHERE name = ?", [name])
    }

    pub fn version(&self, name: &str, number: u32) -> Result<Option<(Version, Problem)>, Error> {
        let sql = "SELECT record, manifest FROM versions WHERE problem = ? AND version = ?";
        Ok(self.rows(sql, params![name, number], |row| Ok((record(row, 0)?, record(row, 1)?)))?.pop())
    }

    pub fn versions(&self, name: &str) -> Result<Vec<Version>, Error> {
        self.records("SELECT record FROM versions WHERE problem = ? ORDER BY version", [name])
    }

    /// The current version of every problem, or of those where it has this content.
    pub fn problems(&self, content: Option<Digest>) -> Result<Vec<Version>, Error> {
        let wanted = if content.is_some() { "content = ?1" } else { "?1 IS NULL" };
        let sql = format!(
            "SELECT record FROM problems JOIN versions USING (version) WHERE problem = name AND {wanted} ORDER BY name"
        );
        self.records(&sql, [content.map(|digest| digest.to_string())])
    }

    pub fn add_version(&self, version: &Version, problem: &Problem) -> Result<(), Error> {
        let values =
            params![version.problem, version.version, version.content.to_string(), json(version)?, json(problem)?];
        self.execute("INSERT INTO versions VALUES (?, ?, ?, ?, ?)", values).map(drop)
    }

    pub fn make_current(&self, version: &Version, since: u32) -> Result<(), Error> {
        let sql = "INSERT INTO problems VALUES (?1, ?2, NULL, ?3)
                   ON CONFLICT DO UPDATE SET previous = version, version = ?2, since = ?3";
        self.execute(sql, params![version.problem, version.version, since]).map(drop)
    }
}
