//! Blobs that callers upload and download.

use std::fs::File;
use std::io::Write;

use super::caller::Caller;
use super::error::{Missing, Result, ServiceError};
use crate::model::{Digest, Right, Size};
use crate::store::{self, NewBlob, Reservation, disk_size};
use crate::sys;

/// A blob that is being uploaded. Dropping it leaves nothing behind.
pub struct Upload<'a> {
    caller: &'a Caller,
    blob: NewBlob<'a>,
    length: u64,
    room: Reservation<'a>,
}

/// A verified blob, open for reading.
pub struct Download {
    pub file: File,
    pub length: u64,
}

impl Caller {
    /// Returns whether the caller can name this blob. For a caller who may not see hidden cases, a blob exists only
    /// once that caller has sent it. So such a caller can neither use an answer by its digest nor test a guess at one.
    pub fn has_blob(&self, digest: Digest) -> Result<bool> {
        let uploader = Some(&self.principal).filter(|_| !self.may(Right::Inspect));
        if uploader.is_some() && !self.store().read(|tables| tables.has_uploaded(&self.principal, digest))? {
            return Ok(false);
        }
        match self.store().blobs.verify_stored(digest) {
            Ok(_) => {
                self.service.named_blobs.lock().add(digest, uploader);
                Ok(true)
            }
            Err(store::Error::MissingOrDamaged(_)) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    pub fn start_upload(&self) -> Result<Upload<'_>> {
        let mut room = self.reserve();
        room.add(disk_size(0))??;
        Ok(Upload { caller: self, blob: self.store().blobs.start()?, length: 0, room })
    }

    /// The caller must have `Right::Inspect`, because any hidden case can be read this way.
    pub fn download(&self, digest: Digest) -> Result<Download> {
        self.store().blobs.size(digest).ok_or(Missing::Blob(digest))?;
        self.open_blob(digest)
    }

    pub(super) fn open_blob(&self, digest: Digest) -> Result<Download> {
        let blobs = &self.store().blobs;
        let file = blobs.open_verified(digest)?;
        Ok(Download { length: file.metadata().map_err(|error| blobs.error(error))?.len(), file })
    }

    /// Records that the caller has sent these blobs, and so may name them from now on.
    pub(super) fn note_uploads(&self, blobs: &[(Digest, Size)]) -> Result<()> {
        if blobs.is_empty() || self.may(Right::Inspect) {
            return Ok(());
        }
        let now = sys::timestamp();
        Ok(self.store().write_with(self.admission_durability, |tables| {
            blobs.iter().try_for_each(|&(digest, size)| tables.add_upload(&self.principal, digest, size, &now, None))
        })?)
    }

    /// Callers who may see hidden cases are trusted with the disk too, and have no quota. A backend has one only if the config names it.
    pub(super) fn quota(&self) -> Option<Size> {
        let config = &self.settings.config;
        let default = (!self.may(Right::Observe)).then_some(config.submitter_quota);
        config.quotas.0.get(&self.principal).copied().or(default).filter(|_| !self.may(Right::Inspect))
    }

    pub(super) fn reserve(&self) -> Reservation<'_> {
        self.store().reserve(&self.principal, self.quota())
    }
}

impl Upload<'_> {
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let before = disk_size(self.length);
        self.length += bytes.len() as u64;
        self.room.add(disk_size(self.length) - before)??;
        Ok(self.blob.write_all(bytes).map_err(|error| self.caller.store().blobs.error(error))?)
    }

    /// Stores the blob, if its content has the stated digest.
    pub fn finish(self, stated: Digest) -> Result<()> {
        let (found, hold) = (self.blob.digest(), self.caller.store().blobs.hold());
        if found != stated {
            return Err(ServiceError::DigestMismatch { found, stated });
        }
        self.caller.note_uploads(&[(self.blob.keep(&hold)?, Size(self.length))])
    }
}
