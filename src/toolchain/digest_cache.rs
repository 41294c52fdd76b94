//! Remembers the digests of toolchain files between starts, so that hundreds of megabytes are not hashed again.

use std::path::Path;

use crate::error::{Context, Result};
use crate::model::Digest;
use crate::store::Store;

/// A file is looked up by its path and its stamp, which is a text that changes whenever the file does.
pub trait DigestCache: Send + Sync {
    /// Returns one item for each file, in the same order.
    fn look_up(&self, files: &[(&Path, &str)]) -> Result<Vec<Option<Digest>>>;

    fn remember(&self, files: &[(&Path, &str, Digest)]) -> Result<()>;
}

impl DigestCache for Store {
    fn look_up(&self, files: &[(&Path, &str)]) -> Result<Vec<Option<Digest>>> {
        // This uses the writing connection, because the caller may be holding one of the few readers.
        let found = self.write(|tables| {
            files.iter().map(|(path, stamp)| tables.file_digest(path, stamp)).collect::<Result<_, _>>()
        });
        found.step("look up a toolchain's files")
    }

    fn remember(&self, files: &[(&Path, &str, Digest)]) -> Result<()> {
        self.write(|tables| tables.add_file_digests(files)).step("remember a toolchain's files")
    }
}
