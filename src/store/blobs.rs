//! Immutable files named by their digests: `blobs/ab/cdef…`.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::Error;
use crate::model::{Digest, Hasher, Size};

pub struct Blobs {
    folder: PathBuf,
    temporary: PathBuf,
}

/// A blob on its way in. Dropping it leaves nothing behind.
pub struct NewBlob<'a> {
    blobs: &'a Blobs,
    file: NamedTempFile,
    hasher: Hasher,
}

impl Blobs {
    pub(super) fn open(folder: PathBuf, temporary: PathBuf) -> Result<Self, Error> {
        let blobs = Self { folder, temporary };
        DirBuilder::new().recursive(true).mode(0o700).create(&blobs.folder).map_err(|source| blobs.error(source))?;
        Ok(blobs)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn path(&self, digest: Digest) -> PathBuf {
        let hex = digest.hex();
        self.folder.join(&hex[..2]).join(&hex[2..])
    }

    /// `None` if it is not stored.
    pub fn size(&self, digest: Digest) -> Option<Size> {
        fs::metadata(self.path(digest)).ok().map(|metadata| Size(metadata.len()))
    }

    pub fn start(&self) -> Result<NewBlob<'_>, Error> {
        let file = NamedTempFile::new_in(&self.temporary).map_err(|source| self.error(source))?;
        Ok(NewBlob { blobs: self, file, hasher: Hasher::default() })
    }

    pub fn add(&self, mut content: impl io::Read) -> Result<Digest, Error> {
        let mut blob = self.start()?;
        io::copy(&mut content, &mut blob).map_err(|source| self.error(source))?;
        blob.keep()
    }

    pub fn error(&self, source: io::Error) -> Error {
        Error::Blob { folder: self.folder.clone(), source }
    }
}

impl NewBlob<'_> {
    pub fn digest(&self) -> Digest {
        self.hasher.clone().finish()
    }

    /// The content is synced before it gets its name, so a crash cannot leave a name on other content.
    pub fn keep(self) -> Result<Digest, Error> {
        let (digest, blobs) = (self.digest(), self.blobs);
        if blobs.size(digest).is_some() {
            return Ok(digest);
        }
        let path = blobs.path(digest);
        let shelf = path.parent().unwrap_or(&blobs.folder);
        let keep = || {
            // Readable by a slot's uid, for /dev/stdin. The store's folder keeps everyone else out.
            self.file.as_file().set_permissions(Permissions::from_mode(0o444))?;
            self.file.as_file().sync_all()?;
            if !shelf.exists() {
                fs::create_dir_all(shelf)?;
                File::open(&blobs.folder)?.sync_all()?;
            }
            self.file.persist(&path)?;
            File::open(shelf)?.sync_all()
        };
        keep().map(|()| digest).map_err(|source| blobs.error(source))
    }
}

impl Write for NewBlob<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.as_file_mut().write(bytes)?;
        self.hasher.update(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
