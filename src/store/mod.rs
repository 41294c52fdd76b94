//! What a daemon keeps: runs and the ledger in SQLite, and contents in a store addressed by digest.

mod backup;
mod blobs;
mod budgets;
mod check;
mod collect;
mod fleet;
mod holds;
mod problems;
mod queue;
mod readers;
mod reviews;
mod runs;
mod sound;
mod tables;

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

pub use blobs::{Blobs, NewBlob};
pub use holds::Hold;
pub use problems::Current;
pub use queue::Key;
pub use runs::{Record, StoredRun};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, TransactionBehavior};
use rusqlite_migration::{M, Migrations};
pub use sound::{SETTLING, SETTLING_HERE};
pub use tables::Tables;

use self::readers::Readers;
use crate::model::Digest;
use crate::sys::lock;

/// Each step takes the schema up one version. A released step is never edited.
const MIGRATIONS: &[M<'static>] = &[
    M::up(include_str!("1.sql")),
    M::up(include_str!("2.sql")),
    M::up(include_str!("3.sql")),
    M::up(include_str!("4.sql")),
];
const DATABASE: &str = "judged.db";
const BLOBS: &str = "blobs";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot open the database: {0}")]
    Open(io::Error),
    #[error("cannot use the database: {0}")]
    Database(#[from] rusqlite::Error),
    #[error("cannot upgrade the database: {0}")]
    Migration(#[from] rusqlite_migration::Error),
    #[error("the database has schema version {0}, from a newer judged; this one reads up to {max}", max = MIGRATIONS.len())]
    TooNew(u32),
    #[error("a stored record is damaged: {0}")]
    Record(#[from] serde_json::Error),
    #[error("the database lacks {0}: run `judgectl check`")]
    Dangling(String),
    #[error("cannot use the blob store {}: {source}", .folder.display())]
    Blob { folder: PathBuf, source: io::Error },
    #[error("the blob {0} is missing or damaged: send its content again")]
    Unsound(Digest),
    #[error("cannot write the backup: {0}")]
    Backup(io::Error),
}

impl Error {
    pub fn is_disk_full(&self) -> bool {
        match self {
            Self::Database(error) => error.sqlite_error().is_some_and(|error| {
                // The second is how a log's index fails to grow.
                error.code == rusqlite::ErrorCode::DiskFull
                    || error.extended_code == rusqlite::ffi::SQLITE_IOERR_SHMSIZE
            }),
            Self::Open(source) | Self::Blob { source, .. } | Self::Backup(source) => {
                matches!(source.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
            }
            Self::Migration(_) | Self::TooNew(_) | Self::Record(_) | Self::Dangling(_) | Self::Unsound(_) => false,
        }
    }
}

/// Its methods block.
pub struct Store {
    pub blobs: Blobs,
    /// A backup or a check must not lose blobs to a garbage collection.
    upkeep: Mutex<()>,
    readers: Readers,
    /// Last, since only a writer that closes last folds the log into the database.
    writer: Mutex<Connection>,
}

impl Store {
    /// `temporary` must be on the same file system as `state`.
    pub fn open(state: &Path, temporary: &Path) -> Result<Self, Error> {
        // SQLite would make it readable to all. Its journal takes the same mode.
        let path = state.join(DATABASE);
        OpenOptions::new().create(true).append(true).mode(0o600).open(&path).map_err(Error::Open)?;
        // A killed daemon may have written a commit and not synced it. From now on it will be relied on.
        let log = File::open(state.join(format!("{DATABASE}-wal"))).ok();
        log.iter().try_for_each(File::sync_all).map_err(Error::Open)?;

        let mut database = Connection::open(&path)?;
        // Before anything writes: a newer version's database is left as it is, and so is its log.
        let version: u32 = database.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if version as usize > MIGRATIONS.len() {
            database.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, log.is_some())?;
            return Err(Error::TooNew(version));
        }
        database.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")?;
        tables::keep_statements(&database)?;
        Migrations::from_slice(MIGRATIONS).to_latest(&mut database)?;
        let blobs = Blobs::open(state.join(BLOBS), temporary.to_owned())?;
        // What is synced below counts only if the folders above it are on disk too.
        for folder in state.ancestors().take(2).filter_map(|folder| File::open(folder).ok()) {
            folder.sync_all().map_err(Error::Open)?;
        }
        Ok(Self { blobs, upkeep: Mutex::default(), readers: Readers::open(path)?, writer: Mutex::new(database) })
    }

    /// One transaction, and the only one that writes. It is on disk when this returns, or undone on an error.
    pub fn write<T, E: From<Error>>(&self, work: impl FnOnce(&Tables<'_>) -> Result<T, E>) -> Result<T, E> {
        let mut writer = lock(&self.writer);
        let transaction = writer.transaction_with_behavior(TransactionBehavior::Immediate).map_err(Error::from)?;
        let outcome = work(&Tables { database: &transaction })?;
        transaction.commit().map_err(Error::from)?;
        Ok(outcome)
    }

    /// Frees the pages that SQLite holds. The kernel has them too.
    pub fn shrink(&self) {
        lock(&self.writer).release_memory().ok();
        self.readers.shrink();
    }

    /// Sees the database as it was at one moment, and holds up no writer. Readers are few, so `work`
    /// may write but must not read again.
    pub fn read<T, E: From<Error>>(&self, work: impl FnOnce(&Tables<'_>) -> Result<T, E>) -> Result<T, E> {
        let reader = self.readers.take();
        let transaction = reader.unchecked_transaction().map_err(Error::from)?;
        work(&Tables { database: &transaction })
    }
}
