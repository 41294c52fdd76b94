//! The folder for files that last no longer than a run.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::error::{Context, Result};
use crate::{messages, sys};

pub struct TemporaryFolder {
    pub path: PathBuf,
    /// How many times the folder was found to have been removed.
    losses: AtomicU64,
}

impl TemporaryFolder {
    /// Creates the folder in `state`, or empties it. Its name is chosen so that it cannot clash with a user's own
    /// folder.
    pub fn clear_in(state: &Path) -> Result<Self> {
        let path = state.join("judged.tmp");
        sys::remove_tree(&path).and_then(|()| DirBuilder::new().mode(0o700).create(&path)).on("clear", &path)?;
        Ok(Self { path, losses: AtomicU64::new(0) })
    }

    /// Creates the folder again if it has been removed. Returns a number that changes each time that happens.
    pub fn restore(&self) -> u64 {
        if !self.path.exists() {
            // The loss is counted first, so that no run sees the new folder together with the old number.
            self.losses.fetch_add(1, Ordering::SeqCst);
            if DirBuilder::new().mode(0o700).create(&self.path).is_ok() {
                tracing::warn!(
                    message_id = messages::FILE_LOST,
                    "{:?} was removed, and has been made again",
                    self.path
                );
            }
        }
        self.losses.load(Ordering::SeqCst)
    }
}
