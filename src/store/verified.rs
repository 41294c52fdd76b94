//! Remembers the blobs that this daemon has verified and knows to be on disk, with the state of each file at that time.

use std::collections::HashSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use sha2::{Digest as _, Sha256};

use crate::lock::Mutex;
use crate::model::Digest;

/// This many stamps take about 2 MiB. At this limit all are forgotten, and blobs are hashed again.
const MAX_STAMPS: usize = 100_000;
/// File times can be coarse. A file that changed less than this long ago could change again and keep the same times.
pub const COARSE_CLOCK_LAG: Duration = Duration::from_secs(3);
/// A file's time lags by at most one tick, if it comes from this host's clock and the file system stores fractions of a
/// second.
pub const LOCAL_CLOCK_LAG: Duration = Duration::from_millis(50);

/// A hash of a digest and of its file's state. An idle daemon keeps these stamps, and the unhashed values would take
/// five times the memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct BlobStamp([u8; 16]);

#[derive(Default)]
pub struct VerifiedBlobs(Mutex<HashSet<BlobStamp>>);

impl BlobStamp {
    /// Returns `None` if the file was written so recently that another write might not change its times.
    pub fn of(digest: Digest, file: &Metadata) -> Option<Self> {
        let age = SystemTime::now().duration_since(file.modified().ok()?).unwrap_or_else(|ahead| ahead.duration());
        if age < if file.mtime_nsec() == 0 { COARSE_CLOCK_LAG } else { LOCAL_CLOCK_LAG } {
            return None;
        }
        let place = [file.dev(), file.ino(), file.size()].map(u64::to_ne_bytes);
        let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()].map(i64::to_ne_bytes);
        let hash =
            Sha256::new().chain_update(digest.bytes()).chain_update([&place[..], &times].concat().as_flattened());
        hash.finalize().first_chunk().copied().map(Self)
    }
}

/// The state of a blob's file at one moment. Comparing two states reveals an edit, even if it was undone in between.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct FileState {
    inode: u64,
    /// In nanoseconds.
    modified: i128,
    changed: i128,
}

impl FileState {
    /// A file whose times have no fractions of a second gets the default, which shows no edit.
    pub(super) fn of(file: Option<&Metadata>) -> Self {
        let nanos = |seconds, fraction| i128::from(seconds) * 1_000_000_000 + i128::from(fraction);
        file.filter(|file| file.mtime_nsec() != 0).map_or_else(Self::default, |file| Self {
            inode: file.ino(),
            modified: nanos(file.mtime(), file.mtime_nsec()),
            changed: nanos(file.ctime(), file.ctime_nsec()),
        })
    }

    /// Returns whether the file was edited. A blob that is uploaded again also gets a new mtime, but that is no edit.
    /// The store sets that mtime slightly in the past, which a write never does.
    pub fn was_edited_since(self, earlier: Self) -> bool {
        let is_dated_back = self.changed - self.modified > (LOCAL_CLOCK_LAG / 2).as_nanos().cast_signed();
        let is_known = self != Self::default() && earlier != Self::default();
        is_known
            && self != earlier
            && !(self.inode == earlier.inode && self.modified > earlier.modified && is_dated_back)
    }
}

impl VerifiedBlobs {
    pub fn has(&self, stamp: Option<BlobStamp>) -> bool {
        stamp.is_some_and(|stamp| self.0.lock().contains(&stamp))
    }

    pub fn remember(&self, stamp: Option<BlobStamp>) {
        let mut stamps = self.0.lock();
        if stamps.len() >= MAX_STAMPS {
            stamps.clear();
        }
        stamps.extend(stamp);
    }

    /// Forgets a stamp after damage that did not change the file's times, such as a disk fault.
    pub fn forget(&self, stamp: Option<BlobStamp>) {
        if let Some(stamp) = stamp {
            self.0.lock().remove(&stamp);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use super::*;

    fn stamp(content: &[u8], file: &File) -> Option<BlobStamp> {
        BlobStamp::of(Digest::of(content), &file.metadata().unwrap())
    }

    #[test]
    fn a_stamp_stands_for_one_digest_in_one_state_of_one_file() {
        let (verified, earlier) = (VerifiedBlobs::default(), SystemTime::now() - COARSE_CLOCK_LAG);
        let [file, other_file] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        [&file, &other_file].iter().for_each(|file| file.set_modified(earlier).unwrap());
        let first = stamp(b"a", &file);
        verified.remember(first);
        assert!(verified.has(stamp(b"a", &file)));
        assert!(!verified.has(stamp(b"b", &file)) && !verified.has(stamp(b"a", &other_file)));

        // This simulates an edit after which the mtime is restored.
        std::thread::sleep(LOCAL_CLOCK_LAG);
        file.set_modified(earlier).unwrap();
        assert!(!verified.has(stamp(b"a", &file)));
        verified.forget(first);
        assert!(!verified.has(first));
    }

    #[test]
    fn a_file_that_has_just_been_written_gets_no_stamp() {
        let file = tempfile::tempfile().unwrap();
        // An mtime in whole seconds counts as coarse, which leaves this test at least two seconds to finish.
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(now)).unwrap();
        assert!(stamp(b"", &file).is_none());
    }
}
