//! What a daemon keeps: runs in SQLite, and contents in a store addressed by digest.

mod blobs;

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use blobs::Blobs;
use rusqlite::{Connection, OptionalExtension, params};
use rusqlite_migration::{M, Migrations};

use crate::model::{Candidate, Digest, Environment, Oracle, Report};

/// Each step takes the schema up one version. A released step is never edited.
const MIGRATIONS: &[M<'static>] = &[M::up(include_str!("1.sql"))];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot open the database: {0}")]
    Open(std::io::Error),
    #[error("cannot use the database: {0}")]
    Database(#[from] rusqlite::Error),
    #[error("cannot upgrade the database: {0}")]
    Migration(#[from] rusqlite_migration::Error),
    #[error("the database has schema version {0}, from a newer judged; this one reads up to {max}", max = MIGRATIONS.len())]
    TooNew(u32),
    #[error("a stored record is damaged: {0}")]
    Record(#[from] serde_json::Error),
    #[error("cannot write to the blob store {}: {source}", .folder.display())]
    Blob { folder: PathBuf, source: std::io::Error },
}

/// A finished run, and what its digests were taken over.
pub struct Record<'a> {
    pub report: &'a Report,
    pub candidate: &'a Candidate,
    pub oracle: Option<&'a Oracle>,
    pub input: Option<Digest>,
    pub environment: &'a Environment,
}

/// Its methods block.
pub struct Store {
    pub blobs: Blobs,
    database: Mutex<Connection>,
}

impl Store {
    /// `temporary` must be on the same file system as `state`.
    pub fn open(state: &Path, temporary: &Path) -> Result<Self, Error> {
        // SQLite would make it readable to all. Its journal takes the same mode.
        let path = state.join("judged.db");
        OpenOptions::new().create(true).append(true).mode(0o600).open(&path).map_err(Error::Open)?;
        let mut database = Connection::open(path)?;
        // Before anything writes: a newer version's database is left as it is.
        let version: u32 = database.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if version as usize > MIGRATIONS.len() {
            return Err(Error::TooNew(version));
        }
        database.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")?;
        Migrations::from_slice(MIGRATIONS).to_latest(&mut database)?;
        Ok(Self { blobs: Blobs::open(state.join("blobs"), temporary.to_owned())?, database: Mutex::new(database) })
    }

    /// It is on disk when this returns.
    pub fn add_run(&self, record: &Record<'_>) -> Result<(), Error> {
        let Record { report, candidate, oracle, input, environment } = record;
        let binding = &report.binding;
        let digests = (
            binding.candidate.to_string(),
            binding.oracle.map(|digest| digest.to_string()),
            binding.environment.to_string(),
        );
        let mut database = self.database();
        let transaction = database.transaction()?;
        let add = |table: &str, digest: &str, manifest: String| {
            transaction.execute(&format!("INSERT OR IGNORE INTO {table} VALUES (?, ?)"), params![digest, manifest])
        };
        add("candidates", &digests.0, serde_json::to_string(candidate)?)?;
        if let Some(digest) = &digests.1 {
            add("oracles", digest, serde_json::to_string(oracle)?)?;
        }
        add("environments", &digests.2, serde_json::to_string(environment)?)?;
        transaction.execute(
            "INSERT INTO runs (id, finished, verdict, candidate, oracle, input, environment, report) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                report.run,
                report.provenance.finished,
                report.verdict.to_string(),
                digests.0,
                digests.1,
                input.map(|digest| digest.to_string()),
                digests.2,
                serde_json::to_string(report)?,
            ],
        )?;
        Ok(transaction.commit()?)
    }

    pub fn run(&self, id: &str) -> Result<Option<Report>, Error> {
        let report: Option<String> =
            self.database().query_row("SELECT report FROM runs WHERE id = ?", [id], |row| row.get(0)).optional()?;
        Ok(report.as_deref().map(serde_json::from_str).transpose()?)
    }

    pub fn file_digest(&self, path: &Path, stamp: &str) -> Result<Option<Digest>, Error> {
        let database = self.database();
        let mut query = database.prepare_cached("SELECT digest FROM file_digests WHERE path = ? AND stamp = ?")?;
        let digest: Option<String> =
            query.query_row(params![path.as_os_str().as_encoded_bytes(), stamp], |row| row.get(0)).optional()?;
        Ok(digest.and_then(|digest| digest.parse().ok()))
    }

    pub fn add_file_digests(&self, files: &[(&Path, &str, Digest)]) -> Result<(), Error> {
        let mut database = self.database();
        let transaction = database.transaction()?;
        for (path, stamp, digest) in files {
            let mut insert = transaction.prepare_cached("INSERT OR REPLACE INTO file_digests VALUES (?, ?, ?)")?;
            insert.execute(params![path.as_os_str().as_encoded_bytes(), stamp, digest.to_string()])?;
        }
        Ok(transaction.commit()?)
    }

    fn database(&self) -> MutexGuard<'_, Connection> {
        // A transaction rolls back as its thread unwinds, so the connection is still sound.
        self.database.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
