//! Transient blobs, which hold the contents of an unrecorded run. They are never synced, and last only while held.

use std::fs;
use std::path::PathBuf;
use std::sync::OnceLock;

use tempfile::TempPath;

use super::blobs::write_in;
use super::holds::Transient;
use super::{BlobHold, Blobs, Error, disk_size};
use crate::model::Digest;

/// The subfolder for transient blobs. It is inside the blobs' folder, because launchers make that folder read-only.
pub(super) const TRANSIENT: &str = "transient";
/// A transient blob of up to this size is kept in memory, while all of them together are below the second size.
const MAX_IN_MEMORY: usize = 4 << 10;
const ALL_IN_MEMORY: usize = 16 << 20;

impl Blobs {
    /// Makes `content` available under its `digest` until no hold has that digest any more.
    pub fn add_transient(&self, digest: Digest, content: &[u8], hold: &BlobHold) -> Result<(), Error> {
        hold.add(digest);
        let blob = match content.len() <= MAX_IN_MEMORY && self.holds.bytes_in_memory() < ALL_IN_MEMORY {
            true => Transient { content: Some(content.into()), file: OnceLock::new() },
            false => Transient { content: None, file: self.write_transient(content)?.into() },
        };
        hold.add_transient(digest, blob, disk_size(content.len() as u64));
        Ok(())
    }

    pub(super) fn file_of(&self, blob: &Transient) -> Result<PathBuf, Error> {
        if let Some(file) = blob.file.get() {
            return Ok(file.to_path_buf());
        }
        let file = self.write_transient(blob.content.as_deref().expect("a transient blob has a file or a content"))?;
        Ok(blob.file.get_or_init(|| file).to_path_buf())
    }

    fn write_transient(&self, content: &[u8]) -> Result<TempPath, Error> {
        let folder = self.folder().join(TRANSIENT);
        let written = write_in(&folder, content)
            .or_else(|_| fs::create_dir_all(&folder).and_then(|()| write_in(&folder, content)));
        written.map_err(|source| self.error(source))
    }
}
