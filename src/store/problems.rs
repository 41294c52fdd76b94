//! Problems: their immutable versions, which version is current, and which is the draft.

use rusqlite::{Row, params};
use serde_json::to_string as json;

use super::tables::record;
use super::{Error, Tables};
use crate::model::{AuditInfo, Digest, Problem, ProblemState, Version};

/// A problem's current version or its draft. Until the problem is first published, the two are the same.
pub struct CurrentVersion {
    pub version: Version,
    pub problem: Problem,
    /// The entry of the history that made this version the current one, or the draft.
    pub since: u32,
    /// The version that was current before this one.
    pub previous: Option<u32>,
    /// The number of the problem's draft.
    pub draft: Option<u32>,
    /// The entry of the history that retired the problem.
    pub retired: Option<u32>,
}

pub struct ListedVersion {
    pub version: Version,
    pub state: ProblemState,
    pub draft: Option<u32>,
}

impl CurrentVersion {
    pub fn is_draft(&self) -> bool {
        self.draft == Some(self.version.version)
    }

    pub fn state(&self) -> ProblemState {
        state(self.retired.is_some(), self.is_draft())
    }

    fn read(row: &Row<'_>) -> Result<Self, Error> {
        Ok(Self {
            version: record(row, 0)?,
            problem: record(row, 1)?,
            since: row.get(2)?,
            previous: row.get(3)?,
            draft: row.get(4)?,
            retired: row.get(5)?,
        })
    }
}

fn state(is_retired: bool, is_draft: bool) -> ProblemState {
    match (is_retired, is_draft) {
        (true, _) => ProblemState::Retired,
        (false, true) => ProblemState::Draft,
        (false, false) => ProblemState::Published,
    }
}

impl Tables<'_> {
    pub fn current(&self, name: &str) -> Result<Option<CurrentVersion>, Error> {
        let sql = "SELECT record, manifest, since, previous, draft, retired FROM problems JOIN versions USING (version)
                   WHERE name = ?1 AND problem = ?1";
        Ok(self.rows(sql, [name], CurrentVersion::read)?.pop())
    }

    pub fn draft(&self, name: &str) -> Result<Option<CurrentVersion>, Error> {
        let sql = "SELECT record, manifest, drafted, nullif(problems.version, draft), draft, retired
                   FROM problems JOIN versions ON versions.version = draft WHERE name = ?1 AND problem = ?1";
        Ok(self.rows(sql, [name], CurrentVersion::read)?.pop())
    }

    /// Returns who made an entry of the history.
    pub fn act(&self, entry: u32) -> Result<AuditInfo, Error> {
        let found = self.records("SELECT record FROM history WHERE number = ?", [entry])?.pop();
        found.ok_or_else(|| Error::Dangling(format!("the entry {entry} of the history")))
    }

    pub fn has_problem(&self, name: &str) -> Result<bool, Error> {
        self.exists("SELECT 1 FROM problems WHERE name = ?", [name])
    }

    pub fn is_published(&self, name: &str) -> Result<bool, Error> {
        self.exists("SELECT 1 FROM problems WHERE name = ? AND version IS NOT draft", [name])
    }

    pub fn version(&self, name: &str, number: u32) -> Result<Option<(Version, Problem)>, Error> {
        let sql = "SELECT record, manifest FROM versions WHERE problem = ? AND version = ?";
        Ok(self.rows(sql, params![name, number], |row| Ok((record(row, 0)?, record(row, 1)?)))?.pop())
    }

    pub fn versions(&self, name: &str) -> Result<Vec<Version>, Error> {
        self.records("SELECT record FROM versions WHERE problem = ? ORDER BY version", [name])
    }

    /// Returns the current version of each problem whose name comes after `after`. With `content`, this returns the
    /// current versions and drafts that have that content.
    pub fn problems(
        &self,
        content: Option<Digest>,
        with_drafts: bool,
        after: &str,
        limit: u32,
    ) -> Result<Vec<ListedVersion>, Error> {
        let wanted = match content {
            Some(_) => "content = ?1 AND versions.version IN (problems.version, draft)",
            None => "?1 IS NULL AND versions.version = problems.version",
        };
        let sql = format!(
            "SELECT record, retired IS NOT NULL, versions.version IS draft, iif(?2, draft, NULL)
             FROM problems JOIN versions ON problem = name
             WHERE {wanted} AND (?2 OR versions.version IS NOT draft) AND name > ?3 ORDER BY name LIMIT ?4"
        );
        self.rows(&sql, params![content.map(|digest| digest.to_string()), with_drafts, after, limit], |row| {
            Ok(ListedVersion { version: record(row, 0)?, state: state(row.get(1)?, row.get(2)?), draft: row.get(3)? })
        })
    }

    pub fn add_version(&self, version: &Version, problem: &Problem) -> Result<(), Error> {
        let values =
            params![version.problem, version.version, version.content.to_string(), json(version)?, json(problem)?];
        self.execute("INSERT INTO versions VALUES (?, ?, ?, ?, ?)", values).map(drop)
    }

    /// A draft of another version goes on waiting.
    pub fn make_current(&self, Version { problem, version, .. }: &Version, since: u32) -> Result<(), Error> {
        if self.exists("SELECT 1 FROM problems WHERE name = ? AND draft = ?", params![problem, version])? {
            self.execute("DELETE FROM draft_reviews WHERE problem = ? AND NOT is_discarded", [problem])?;
        }
        let sql = "INSERT INTO problems (name, version, since) VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET
                   previous = nullif(version, draft), version = ?2, since = ?3, draft = nullif(draft, ?2)";
        self.execute(sql, params![problem, version, since])?;
        self.doubt_cohorts(problem)
    }

    pub fn make_draft(&self, Version { problem, version, .. }: &Version, since: u32) -> Result<(), Error> {
        let sql = "INSERT INTO problems (name, version, since, draft, drafted) VALUES (?1, ?2, ?3, ?2, ?3)
                   ON CONFLICT DO UPDATE SET draft = ?2, drafted = ?3,
                   version = iif(version IS draft, ?2, version), since = iif(version IS draft, ?3, since)";
        self.execute(sql, params![problem, version, since])?;
        self.doubt_cohorts(problem)
    }

    /// The problem must have a current version too.
    pub fn discard_draft(&self, problem: &str) -> Result<(), Error> {
        self.execute("UPDATE problems SET draft = NULL WHERE name = ?", [problem])?;
        self.execute("UPDATE draft_reviews SET is_discarded = true WHERE problem = ?", [problem])?;
        self.doubt_cohorts(problem)
    }

    pub fn set_retired(&self, problem: &str, since: Option<u32>) -> Result<(), Error> {
        self.execute("UPDATE problems SET retired = ? WHERE name = ?", params![since, problem]).map(drop)
    }
}
