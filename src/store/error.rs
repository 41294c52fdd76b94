//! The ways in which the store can fail.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use crate::messages;
use crate::model::Digest;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot open the database: {0}")]
    Open(io::Error),
    #[error("cannot use the database: {0}")]
    Database(#[from] rusqlite::Error),
    /// The failure of a transaction, which several writes may have shared.
    #[error(transparent)]
    Transaction(Arc<Error>),
    #[error("cannot use the database: it has undone this write after another had failed")]
    RolledBack,
    #[error("cannot upgrade the database: {0}")]
    Migration(#[from] rusqlite_migration::Error),
    #[error("the database has schema version {found}, from a newer judged; this one reads up to {supported}")]
    TooNew { found: u32, supported: usize },
    #[error("a stored record is damaged: {0}")]
    DamagedRecord(#[from] serde_json::Error),
    #[error("the database lacks {0}: an admin should check the store")]
    Dangling(String),
    #[error("cannot use the blob store {}: {source}", .folder.display())]
    Blob { folder: PathBuf, source: io::Error },
    #[error("the blob {0} is missing or damaged: send its content again")]
    MissingOrDamaged(Digest),
    #[error("cannot write the backup: {0}")]
    Backup(io::Error),
}

impl Error {
    pub fn is_disk_full(&self) -> bool {
        match self {
            Self::Database(error) => error.sqlite_error().is_some_and(|error| {
                // SQLite reports the second code when the index of the write-ahead log cannot grow.
                error.code == rusqlite::ErrorCode::DiskFull
                    || error.extended_code == rusqlite::ffi::SQLITE_IOERR_SHMSIZE
            }),
            Self::Open(source) | Self::Blob { source, .. } | Self::Backup(source) => {
                matches!(source.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
            }
            Self::Transaction(error) => error.is_disk_full(),
            Self::Migration(_)
            | Self::RolledBack
            | Self::TooNew { .. }
            | Self::DamagedRecord(_)
            | Self::Dangling(_)
            | Self::MissingOrDamaged(_) => false,
        }
    }
}

/// An error that has been written to the journal. It can be cloned, so that each follower of a run can be told of it.
#[derive(Debug, Clone, thiserror::Error)]
#[error(transparent)]
pub struct LoggedError(pub Arc<Error>);

impl From<Error> for LoggedError {
    fn from(error: Error) -> Self {
        tracing::error!(message_id = messages::STORE_FAILED, "{error}");
        Self(Arc::new(error))
    }
}
