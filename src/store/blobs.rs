//! Immutable files named by their digests: `blobs/ab/cdef…`.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use tempfile::{NamedTempFile, TempPath};
use walkdir::WalkDir;

use super::holds::{Hold, Holds};
use super::sound::{SETTLING_HERE, Sound, Stamp};
use super::{Error, lock};
use crate::model::{Digest, Hasher, Size};

pub struct Blobs {
    folder: PathBuf,
    pub(super) temporary: PathBuf,
    pub(super) holds: Holds,
    sound: Sound,
}

/// A blob on its way in. Dropping it leaves nothing behind.
pub struct NewBlob<'a> {
    blobs: &'a Blobs,
    file: NamedTempFile,
    hasher: Hasher,
}

impl Blobs {
    pub(super) fn open(folder: PathBuf, temporary: PathBuf) -> Result<Self, Error> {
        let blobs = Self { folder, temporary, holds: Holds::default(), sound: Sound::default() };
        let open = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&blobs.folder)?;
            // A killed daemon may have made a shelf, and not synced its name.
            File::open(&blobs.folder)?.sync_all()
        };
        open().map_err(|source| blobs.error(source))?;
        Ok(blobs)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn path(&self, digest: Digest) -> PathBuf {
        self.shelf(digest).join(&digest.hex()[2..])
    }

    /// `None` if it is not stored.
    pub fn size(&self, digest: Digest) -> Option<Size> {
        fs::metadata(self.path(digest)).ok().map(|metadata| Size(metadata.len()))
    }

    /// What a user with no reserve may still write to its file system.
    pub fn free_space(&self) -> Result<Size, Error> {
        let disk = rustix::fs::statvfs(&self.folder).map_err(|source| self.error(source.into()))?;
        Ok(Size(disk.f_bavail * disk.f_frsize))
    }

    pub fn hold(&self) -> Hold {
        self.holds.hold()
    }

    /// A damaged answer would give a wrong verdict, so a blob is hashed before its first use, and
    /// again whenever its file has changed.
    pub fn verify(&self, digest: Digest) -> Result<(), Error> {
        if fs::metadata(self.path(digest)).is_ok_and(|now| self.sound.has(Stamp::of(digest, &now))) {
            return Ok(());
        }
        let stamp = self.hash_again(digest)?;
        // Whoever gave it its name may not have synced that.
        File::open(self.shelf(digest))
            .and_then(|shelf| shelf.sync_all())
            .map(|()| self.sound.remember(stamp))
            .map_err(|source| self.error(source))
    }

    pub fn open_verified(&self, digest: Digest) -> Result<File, Error> {
        self.verify(digest)?;
        File::open(self.path(digest)).map_err(|source| self.error(source))
    }

    /// For what is small, like a source.
    pub fn read(&self, digest: Digest) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        self.open_verified(digest)?.read_to_end(&mut bytes).map_err(|source| self.error(source))?;
        self.confirm(digest, Digest::of(&bytes)).map(|()| bytes)
    }

    /// A temporary file that is known to have its content, whatever becomes of the blob.
    pub fn copy(&self, digest: Digest) -> Result<TempPath, Error> {
        let mut blob = self.open_verified(digest)?;
        let mut copy = self.start()?;
        io::copy(&mut blob, &mut copy).map_err(|source| self.error(source))?;
        self.confirm(digest, copy.digest()).map(|()| copy.file.into_temp_path())
    }

    pub fn start(&self) -> Result<NewBlob<'_>, Error> {
        let file = NamedTempFile::new_in(&self.temporary).map_err(|source| self.error(source))?;
        Ok(NewBlob { blobs: self, file, hasher: Hasher::default() })
    }

    pub fn add(&self, mut content: impl Read, hold: &Hold) -> Result<Digest, Error> {
        let mut blob = self.start()?;
        io::copy(&mut content, &mut blob).map_err(|source| self.error(source))?;
        blob.keep(hold)
    }

    /// For a store that is only a cache. Gives whether the blob is gone.
    pub fn remove_unless_held(&self, digest: Digest) -> bool {
        let is_gone =
            |removed: io::Result<()>| removed.map_or_else(|error| error.kind() == io::ErrorKind::NotFound, |()| true);
        self.holds.sweep().unless_spared(digest, || fs::remove_file(self.path(digest))).is_some_and(is_gone)
    }

    pub fn error(&self, source: io::Error) -> Error {
        Error::Blob { folder: self.folder.clone(), source }
    }

    /// Reads all of it, whatever is known of it, and gives the file's stamp from before that.
    pub(super) fn hash_again(&self, digest: Digest) -> Result<Option<Stamp>, Error> {
        let hash = |file: File| Ok((Stamp::of(digest, &file.metadata()?), Digest::of_reader(file)?));
        match File::open(self.path(digest)).and_then(hash) {
            Ok((stamp, found)) if found == digest => Ok(stamp),
            Ok((stamp, _)) => {
                self.sound.forget(stamp);
                Err(Error::Unsound(digest))
            }
            Err(source) if source.kind() == io::ErrorKind::NotFound => Err(Error::Unsound(digest)),
            Err(source) => Err(self.error(source)),
        }
    }

    /// Every file whose name is a blob's.
    pub fn all(&self) -> impl Iterator<Item = Result<Digest, Error>> {
        let digest = |path: &Path| {
            let name = path.strip_prefix(&self.folder).ok()?.to_str()?.replace('/', "");
            format!("sha256:{name}").parse().ok().filter(|&digest| self.path(digest) == path)
        };
        let files = WalkDir::new(&self.folder).min_depth(2).max_depth(2).into_iter();
        files.filter_map(move |file| {
            file.map(|file| digest(file.path())).map_err(|error| self.error(error.into())).transpose()
        })
    }

    /// A blob that was misread is hashed again, so that it is no longer taken to be sound.
    fn confirm(&self, digest: Digest, found: Digest) -> Result<(), Error> {
        if found == digest { Ok(()) } else { self.hash_again(digest).and(Err(Error::Unsound(digest))) }
    }

    /// Dates a blob anew if it is known to be sound. Replacing it would fail a sandbox that is about to mount it.
    fn renew(&self, digest: Digest) -> io::Result<Option<File>> {
        let Ok(file) = File::open(self.path(digest)) else { return Ok(None) };
        let earlier = Stamp::of(digest, &file.metadata()?);
        // Only its owner may date a file, and a restored one may be another's.
        if !self.sound.has(earlier) || date(&file).is_err() {
            return Ok(None);
        }
        self.sound.forget(earlier);
        self.sound.remember(Stamp::of(digest, &file.metadata()?));
        Ok(Some(file))
    }

    fn shelf(&self, digest: Digest) -> PathBuf {
        self.folder.join(&digest.hex()[..2])
    }
}

impl NewBlob<'_> {
    pub fn digest(&self) -> Digest {
        self.hasher.clone().finish()
    }

    /// The content is synced before it gets its name, so a crash cannot leave a name on other content.
    /// It replaces a blob that is there, which mends damage, unless that one is known to be sound. Either way it
    /// writes and syncs as much, so the time taken does not tell whether one was.
    pub fn keep(self, hold: &Hold) -> Result<Digest, Error> {
        static SHELVES: [Mutex<()>; 256] = [const { Mutex::new(()) }; 256];
        let (digest, blobs) = (self.digest(), self.blobs);
        hold.add(digest);
        let shelf = blobs.shelf(digest);
        let keep = || {
            // Readable by a slot's uid, for /dev/stdin. The store's folder keeps everyone else out.
            self.file.as_file().set_permissions(Permissions::from_mode(0o444))?;
            date(self.file.as_file())?;
            self.file.as_file().sync_all()?;
            // Nobody may find a new shelf before its name is synced, or a new blob before it is known to be sound.
            let _alone = lock(&SHELVES[usize::from(digest.bytes()[0])]);
            if !shelf.exists() {
                fs::create_dir_all(&shelf)?;
                File::open(&blobs.folder)?.sync_all()?;
            }
            if let Some(file) = blobs.renew(digest)? {
                return file.sync_all();
            }
            let stamp = Stamp::of(digest, &self.file.persist(blobs.path(digest))?.metadata()?);
            File::open(&shelf)?.sync_all().map(|()| blobs.sound.remember(stamp))
        };
        keep().map(|()| digest).map_err(|source| blobs.error(source))
    }
}

/// Marks a blob as stored now, but early enough for any later write to move its mtime.
fn date(file: &File) -> io::Result<()> {
    file.set_modified(SystemTime::now() - SETTLING_HERE)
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
