//! Immutable files named by their digests: `blobs/ab/cdef…`.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::{Mutex, MutexGuard};
use tempfile::{NamedTempFile, TempPath};
use walkdir::WalkDir;

use super::Error;
use super::arrivals::Arrivals;
use super::holds::{BlobHold, Holds};
use super::transient::TRANSIENT;
use super::verified::{BlobStamp, FileState, LOCAL_CLOCK_LAG, VerifiedBlobs};
use crate::model::{Digest, Hasher, Size};
use crate::sys;

pub struct Blobs {
    folder: PathBuf,
    pub(super) temporary: PathBuf,
    pub(super) holds: Holds,
    pub(super) arrivals: Arrivals,
    verified: VerifiedBlobs,
    /// Whether a shard folder has been created since `folder` was last synced.
    has_new_shard: Mutex<bool>,
}

pub trait BlobReader: Read + Seek {}

impl<T: Read + Seek> BlobReader for T {}

/// A blob that is being written. Dropping it leaves nothing behind.
pub struct NewBlob<'a> {
    blobs: &'a Blobs,
    file: NamedTempFile,
    hasher: Hasher,
}

impl Blobs {
    /// `temporary` must be on the same file system as `folder`.
    pub fn open(folder: PathBuf, temporary: PathBuf) -> Result<Self, Error> {
        let (holds, arrivals, verified, has_new_shard) = Default::default();
        let blobs = Self { folder, temporary, holds, arrivals, verified, has_new_shard };
        let open = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&blobs.folder)?;
            sys::remove_tree(&blobs.folder.join(TRANSIENT))?;
            // A killed daemon may have created a shard folder without syncing its directory entry.
            File::open(&blobs.folder)?.sync_all()
        };
        open().map_err(|source| blobs.error(source))?;
        Ok(blobs)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Returns the file to read a blob from, whether it is stored or transient.
    ///
    /// If that file cannot be written, this returns a path that does not exist, and the log says why. The blob's usual path would
    /// not do, because a damaged file may be there.
    pub fn path(&self, digest: Digest) -> PathBuf {
        let find = || {
            self.write_arrived(digest)?;
            // A verified stored blob is preferred, because the transient copy may go while a recorded run still needs it.
            let transient = self.holds.transient(digest).filter(|_| self.state_if_verified(digest).is_none());
            transient.map_or_else(|| Ok(self.stored_path(digest)), |blob| self.file_of(&blob))
        };
        find().unwrap_or_else(|error| {
            tracing::warn!("{error}");
            self.folder.join(TRANSIENT).join(digest.hex())
        })
    }

    /// Returns the content of a small blob that is transient, or that only the journal has. Using the content is faster
    /// than asking for the blob's `path`.
    pub fn in_memory(&self, digest: Digest) -> Option<Arc<[u8]>> {
        self.holds.transient(digest).and_then(|blob| blob.content.clone()).or_else(|| self.arrivals.content(digest))
    }

    /// Opens a blob that the caller has verified.
    pub fn reader(&self, digest: Digest) -> io::Result<Box<dyn BlobReader>> {
        Ok(match self.in_memory(digest) {
            Some(content) => Box::new(io::Cursor::new(content)),
            None => Box::new(File::open(self.path(digest))?),
        })
    }

    /// Returns the state of a stored blob that is known to be intact. This never reads the blob, and so is quick.
    pub fn state_if_verified(&self, digest: Digest) -> Option<FileState> {
        let file = fs::metadata(self.stored_path(digest)).ok()?;
        self.verified.has(BlobStamp::of(digest, &file)).then(|| FileState::of(Some(&file)))
    }

    pub(super) fn stored_path(&self, digest: Digest) -> PathBuf {
        self.shard_folder(digest).join(&digest.hex()[2..])
    }

    /// Returns `None` if the blob is not stored.
    pub fn size(&self, digest: Digest) -> Option<Size> {
        let size = || match self.in_memory(digest) {
            Some(content) => Some(content.len() as u64),
            None => fs::metadata(self.path(digest)).ok().map(|file| file.len()),
        };
        let after_commit = || {
            self.arrivals.wait_for(digest);
            size()
        };
        size().or_else(after_commit).map(Size)
    }

    /// Returns the space that an unprivileged user may still use on the blobs' file system.
    pub fn free_space(&self) -> Result<Size, Error> {
        let disk = rustix::fs::statvfs(&self.folder).map_err(|source| self.error(source.into()))?;
        Ok(Size(disk.f_bavail * disk.f_frsize))
    }

    pub fn hold(&self) -> BlobHold {
        self.holds.hold()
    }

    /// Keeps a blob's file from being removed between finding it and opening it, even if the blob is transient.
    pub fn hold_one(&self, digest: Digest) -> BlobHold {
        let hold = self.hold();
        hold.add(digest);
        hold
    }

    /// A damaged answer would give a wrong verdict, so a blob is hashed before its first use, and
    /// again whenever its file has changed.
    pub fn verify(&self, digest: Digest) -> Result<FileState, Error> {
        match self.verify_stored(digest) {
            Err(Error::MissingOrDamaged(_)) if self.holds.transient(digest).is_some() => Ok(FileState::default()),
            verified => verified,
        }
    }

    /// Does the same as `state_if_verified`, but a blob also counts if it is transient, or if only the journal has it.
    pub fn state_if_usable(&self, digest: Digest) -> Option<FileState> {
        match fs::metadata(self.stored_path(digest)) {
            Ok(file) => self.verified.has(BlobStamp::of(digest, &file)).then(|| FileState::of(Some(&file))),
            Err(_) => (self.holds.transient(digest).is_some() || self.arrivals.content(digest).is_some())
                .then(FileState::default),
        }
    }

    /// Does the same as `verify`, but a transient blob does not count.
    pub fn verify_stored(&self, digest: Digest) -> Result<FileState, Error> {
        if let Some(state) = self.state_if_verified(digest) {
            return Ok(state);
        }
        self.arrivals.wait_for(digest);
        if self.arrivals.content(digest).is_some() {
            return Ok(FileState::default());
        }
        let file = match fs::metadata(self.stored_path(digest)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(Error::MissingOrDamaged(digest)),
            file => file.map_err(|source| self.error(source))?,
        };
        let state = FileState::of(Some(&file));
        if self.verified.has(BlobStamp::of(digest, &file)) {
            return Ok(state);
        }
        let stamp = self.hash_again(digest)?;
        // Whoever stored the blob may not have synced its directory entry.
        File::open(self.shard_folder(digest))
            .and_then(|shard_folder| shard_folder.sync_all())
            .and_then(|()| self.sync_new_shards())
            .map_err(|source| self.error(source))?;
        self.verified.remember(stamp);
        Ok(state)
    }

    pub fn open_verified(&self, digest: Digest) -> Result<File, Error> {
        let _hold = self.hold_one(digest);
        self.verify(digest)?;
        // A read must work on a full disk, where a blob of the journal cannot get its file.
        let file = self.in_memory(digest).map_or_else(|| File::open(self.path(digest)), |it| sys::sealed_file(&it));
        file.map_err(|source| self.error(source))
    }

    /// Reads a whole blob into memory. Use this only for small blobs, such as a source.
    pub fn read(&self, digest: Digest) -> Result<Vec<u8>, Error> {
        if let Some(content) = self.in_memory(digest) {
            return Ok(content.to_vec());
        }
        let mut bytes = Vec::new();
        self.open_verified(digest)?.read_to_end(&mut bytes).map_err(|source| self.error(source))?;
        self.confirm(digest, Digest::of(&bytes)).map(|()| bytes)
    }

    /// Returns a verified temporary copy of a blob. Later changes to the blob do not affect the copy.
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

    pub fn add(&self, mut content: impl Read, hold: &BlobHold) -> Result<Digest, Error> {
        let mut blob = self.start()?;
        io::copy(&mut content, &mut blob).map_err(|source| self.error(source))?;
        blob.keep(hold)
    }

    /// Replaces a blob's file with a new one, without syncing it. This does nothing if the blob has been removed.
    pub(super) fn write_again(&self, digest: Digest, content: &[u8]) -> Result<(), Error> {
        let (path, _alone) = (self.stored_path(digest), lock_shard(digest));
        let write = || if path.exists() { Ok(write_in(&self.temporary, content)?.persist(&path)?) } else { Ok(()) };
        write().map_err(|source| self.error(source))
    }

    /// Writes a blob's file without syncing it. Only the journal may do that, and it must hold the shard's lock. A file that
    /// already has the right content stays, because a sandbox may be about to mount it.
    pub(super) fn store_unsynced(&self, digest: Digest, content: &[u8]) -> io::Result<()> {
        let path = self.stored_path(digest);
        self.create_shard_folder(digest)?;
        if self.renew(digest)?.is_some() {
            return Ok(());
        }
        if fs::read(&path).is_ok_and(|found| found == content) {
            return File::open(&path).map(|file| set_stored_time(&file).unwrap_or_default());
        }
        let file = write_in(&self.temporary, content)?;
        let written = File::open(&file)?;
        set_stored_time(&written)?;
        file.persist(&path)?;
        written.metadata().map(|written| self.verified.remember(BlobStamp::of(digest, &written)))
    }

    /// Removes a blob unless it is held, and returns whether it is gone. This is for a store that is only a cache.
    #[cfg(feature = "fleet")]
    pub fn remove_unless_held(&self, digest: Digest) -> bool {
        let is_gone =
            |removed: io::Result<()>| removed.map_or_else(|error| error.kind() == io::ErrorKind::NotFound, |()| true);
        self.holds.sweep().unless_spared(digest, || fs::remove_file(self.stored_path(digest))).is_some_and(is_gone)
    }

    pub fn error(&self, source: io::Error) -> Error {
        Error::Blob { folder: self.folder.clone(), source }
    }

    /// Hashes the whole blob, even if it was verified before. Returns the stamp that the file had before it was read.
    pub(super) fn hash_again(&self, digest: Digest) -> Result<Option<BlobStamp>, Error> {
        let hash = |file: File| Ok((BlobStamp::of(digest, &file.metadata()?), Digest::of_reader(file)?));
        match File::open(self.stored_path(digest)).and_then(hash) {
            Ok((stamp, found)) if found == digest => Ok(stamp),
            Ok((stamp, _)) => {
                self.verified.forget(stamp);
                Err(Error::MissingOrDamaged(digest))
            }
            Err(source) if source.kind() == io::ErrorKind::NotFound => Err(Error::MissingOrDamaged(digest)),
            Err(source) => Err(self.error(source)),
        }
    }

    /// Returns the digest of every file that is named like a blob.
    pub fn all(&self) -> impl Iterator<Item = Result<Digest, Error>> {
        let digest = |path: &Path| {
            let name = path.strip_prefix(&self.folder).ok()?.to_str()?.replace('/', "");
            format!("sha256:{name}").parse().ok().filter(|&digest| self.stored_path(digest) == path)
        };
        let files = WalkDir::new(&self.folder).min_depth(2).max_depth(2).into_iter();
        files.filter_map(move |file| {
            file.map(|file| digest(file.path())).map_err(|error| self.error(error.into())).transpose()
        })
    }

    /// Fails if the content that was read has the wrong digest. The blob is then hashed again, so that a damaged blob
    /// no longer counts as verified.
    fn confirm(&self, digest: Digest, found: Digest) -> Result<(), Error> {
        if found == digest { Ok(()) } else { self.hash_again(digest).and(Err(Error::MissingOrDamaged(digest))) }
    }

    /// Updates the mtime of a blob that is already verified, and returns its file. Replacing the file instead would
    /// break a sandbox that is about to mount it.
    fn renew(&self, digest: Digest) -> io::Result<Option<File>> {
        let Ok(file) = File::open(self.stored_path(digest)) else { return Ok(None) };
        let earlier = BlobStamp::of(digest, &file.metadata()?);
        // Only a file's owner may set its mtime, and a file that was restored from a backup may have another owner.
        if !self.verified.has(earlier) || set_stored_time(&file).is_err() {
            return Ok(None);
        }
        self.verified.forget(earlier);
        self.verified.remember(BlobStamp::of(digest, &file.metadata()?));
        Ok(Some(file))
    }

    /// The caller must hold the shard's lock.
    fn create_shard_folder(&self, digest: Digest) -> io::Result<()> {
        let folder = self.shard_folder(digest);
        if folder.exists() { Ok(()) } else { fs::create_dir_all(&folder).map(|()| *self.has_new_shard.lock() = true) }
    }

    /// Makes the shard folders that exist now survive a power cut.
    pub(super) fn sync_new_shards(&self) -> io::Result<()> {
        let mut has_new_shard = self.has_new_shard.lock();
        if *has_new_shard {
            File::open(&self.folder)?.sync_all()?;
            *has_new_shard = false;
        }
        Ok(())
    }

    fn shard_folder(&self, digest: Digest) -> PathBuf {
        self.folder.join(&digest.hex()[..2])
    }
}

impl NewBlob<'_> {
    pub fn digest(&self) -> Digest {
        self.hasher.clone().finish()
    }

    /// Stores the blob. The content is synced before it gets its name, so a crash cannot leave that name on other
    /// content.
    ///
    /// An existing blob is replaced, which repairs any damage, unless it is already verified. Both paths write and sync
    /// the same amount, so the time taken does not reveal whether the blob existed.
    pub fn keep(self, hold: &BlobHold) -> Result<Digest, Error> {
        let (digest, blobs) = (self.digest(), self.blobs);
        hold.add(digest);
        let shard_folder = blobs.shard_folder(digest);
        let keep = || {
            // A slot's uid must be able to read the file, to open /dev/stdin. The store's folder keeps everyone else
            // out.
            self.file.as_file().set_permissions(Permissions::from_mode(0o444))?;
            set_stored_time(self.file.as_file())?;
            self.file.as_file().sync_all()?;
            let _alone = lock_shard(digest);
            blobs.create_shard_folder(digest)?;
            blobs.sync_new_shards()?;
            if let Some(file) = blobs.renew(digest)? {
                return file.sync_all();
            }
            let stamp = BlobStamp::of(digest, &self.file.persist(blobs.stored_path(digest))?.metadata()?);
            File::open(&shard_folder)?.sync_all().map(|()| blobs.verified.remember(stamp))
        };
        keep().map(|()| digest).map_err(|source| blobs.error(source))
    }
}

pub(super) fn write_in(folder: &Path, content: &[u8]) -> io::Result<TempPath> {
    let mut file = NamedTempFile::new_in(folder)?;
    file.as_file_mut().write_all(content)?;
    file.as_file().set_permissions(Permissions::from_mode(0o444)).map(|()| file.into_temp_path())
}

/// Nobody may find a new shard folder before it is recorded as new, or a new blob before it is recorded as verified.
pub(super) fn lock_shard(digest: Digest) -> MutexGuard<'static, ()> {
    static SHARD_LOCKS: [Mutex<()>; 256] = [const { Mutex::new(()) }; 256];
    SHARD_LOCKS[usize::from(digest.bytes()[0])].lock()
}

/// Marks a blob as stored now. The mtime is set slightly in the past, so that any later write changes it.
fn set_stored_time(file: &File) -> io::Result<()> {
    file.set_modified(SystemTime::now() - LOCAL_CLOCK_LAG)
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
