//! What a daemon keeps: runs and the ledger in SQLite, and contents in a store addressed by digest.

mod arrivals;
mod backup;
mod bindings;
mod blobs;
mod budgets;
mod check;
mod cohorts;
mod collect;
mod erase;
mod error;
#[cfg(feature = "fleet")]
mod fleet;
mod history;
mod holds;
mod jobs;
mod journal;
mod problems;
mod queue;
mod readers;
mod reviews;
mod runs;
mod search;
mod summaries;
mod tables;
mod tickets;
mod tokens;
mod transient;
mod uploads;
mod verified;
mod writer;

use std::fs::{File, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

pub use blobs::{Blobs, NewBlob};
pub use cohorts::CohortId;
pub use error::{Error, LoggedError};
pub use holds::BlobHold;
pub use jobs::StoredJob;
pub use journal::SMALL_BLOB;
use parking_lot::Mutex;
pub use problems::{CurrentVersion, ListedVersion};
pub use queue::IdempotencyKey;
pub use runs::{FinishedRun, StoredRun};
use rusqlite::Connection;
use rusqlite::config::DbConfig;
use rusqlite_migration::{M, Migrations};
pub use search::{ListingKey, RunSearch};
pub use summaries::StoredSummary;
pub use tables::Tables;
pub use tokens::StoredToken;
pub use uploads::{QuotaExceeded, Reservation, disk_size};
pub use verified::{COARSE_CLOCK_LAG, FileState, LOCAL_CLOCK_LAG};

pub use self::journal::Durability;
use self::journal::Journal;
use self::readers::Readers;
use self::writer::Writer;
use crate::model::PerPrincipal;

/// Each step takes the schema up one version. A released step is never edited.
const MIGRATIONS: &[M<'static>] = &[
    M::up(include_str!("1.sql")),
    M::up(include_str!("2.sql")),
    M::up(include_str!("3.sql")),
    M::up(include_str!("4.sql")),
    M::up(include_str!("5.sql")),
    M::up(include_str!("6.sql")),
    M::up(include_str!("7.sql")),
    M::up(include_str!("8.sql")),
    M::up(include_str!("9.sql")),
    M::up(include_str!("10.sql")),
    M::up(include_str!("11.sql")),
];
const DATABASE: &str = "judged.db";
const BLOBS: &str = "blobs";

/// The database and the blobs. All methods block.
pub struct Store {
    pub blobs: Arc<Blobs>,
    /// This lock keeps a garbage collection from removing blobs during a backup or a check.
    upkeep: Mutex<()>,
    /// The bytes that each principal is storing right now, and that the database does not count yet.
    reserved: PerPrincipal<AtomicU64>,
    /// Whether the database did not exist before this store was opened.
    pub is_new: bool,
    journal: Arc<Journal>,
    readers: Readers,
    /// This field is last, because the write-ahead log is merged into the database only if the writer closes last.
    writer: Writer,
}

impl Store {
    /// `temporary` must be on the same file system as `state`.
    pub fn open(state: &Path, temporary: &Path) -> Result<Self, Error> {
        // The file is created here, because SQLite would make it readable to all. SQLite's journal gets the same mode.
        let path = state.join(DATABASE);
        OpenOptions::new().create(true).append(true).mode(0o600).open(&path).map_err(Error::Open)?;
        // A killed daemon may have written a commit without syncing it, and this daemon will rely on that commit.
        let log = File::open(state.join(format!("{DATABASE}-wal"))).ok();
        log.iter().try_for_each(File::sync_all).map_err(Error::Open)?;

        let mut database = Connection::open(&path)?;
        // The version is checked before anything writes, so that a newer version's database and its log are left
        // unchanged.
        let version: u32 = database.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if version as usize > MIGRATIONS.len() {
            database.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, log.is_some())?;
            return Err(Error::TooNew { found: version, supported: MIGRATIONS.len() });
        }
        database.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")?;
        // An erasure rewrites the database through a temporary copy, which must stay as private as the rest.
        database.pragma_update(None, "temp_store_directory", temporary.to_string_lossy())?;
        tables::keep_statements(&database)?;
        Migrations::from_slice(MIGRATIONS).to_latest(&mut database)?;
        let blobs = Arc::new(Blobs::open(state.join(BLOBS), temporary.to_owned())?);
        // Files that are synced inside the state folder survive a crash only if that folder and its parent are synced
        // too.
        for folder in state.ancestors().take(2).filter_map(|folder| File::open(folder).ok()) {
            folder.sync_all().map_err(Error::Open)?;
        }
        let (upkeep, reserved, readers) = (Mutex::default(), PerPrincipal::default(), Readers::open(path)?);
        let journal = Arc::new(Journal::new(blobs.clone()));
        let writer = Writer::new(database, journal.clone());
        let store = Self { blobs, upkeep, reserved, is_new: version == 0, journal, readers, writer };
        store.replay_journal().map(|()| store)
    }

    /// Returns the files that an open store in this folder cannot work without.
    pub fn files(state: &Path) -> [PathBuf; 3] {
        [DATABASE, &format!("{DATABASE}-wal"), BLOBS].map(|name| state.join(name))
    }

    /// Runs `work` in a write transaction, of which there is only one at a time. The changes are on disk when this
    /// returns, or are rolled back on an error.
    pub fn write<T, E: From<Error>>(&self, work: impl FnOnce(&Tables<'_>) -> Result<T, E>) -> Result<T, E> {
        self.write_with(Durability::Synced, work)
    }

    pub fn write_with<T, E: From<Error>>(
        &self,
        durability: Durability,
        work: impl FnOnce(&Tables<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        self.writer.write(durability, work)
    }

    /// Syncs the writes that were `Deferred`, without a new write. That works even on a full disk.
    pub fn sync(&self) -> Result<(), Error> {
        File::open(self.blobs.folder().with_file_name(format!("{DATABASE}-wal")))
            .and_then(|log| log.sync_all())
            .map_err(Error::Open)
    }

    /// Frees SQLite's page cache. The kernel caches the same pages.
    pub fn shrink(&self) {
        self.writer.alone(Connection::release_memory).ok();
        self.readers.shrink();
    }

    /// Runs `work` on a snapshot of the database, without blocking any writer. There are only a few readers, so `work`
    /// may call `write`, but must not call `read` again.
    pub fn read<T, E: From<Error>>(&self, work: impl FnOnce(&Tables<'_>) -> Result<T, E>) -> Result<T, E> {
        let reader = self.readers.take();
        let transaction = reader.unchecked_transaction().map_err(Error::from)?;
        work(&Tables { database: &transaction })
    }
}
