//! The blobs that this daemon has seen to be whole and on disk, each as its file then was.

use std::collections::HashSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use sha2::{Digest as _, Sha256};

use super::lock;
use crate::model::Digest;

/// About 2 MiB of stamps. Past it they are forgotten, and blobs are hashed again.
const MOST_STAMPS: usize = 100_000;
/// File times are coarse. A file this fresh could change again and keep them.
pub const SETTLING: Duration = Duration::from_secs(3);
/// Where this host's clock gave the time, and the file system keeps fractions of a second, it lags by a tick at most.
pub const SETTLING_HERE: Duration = Duration::from_millis(50);

/// A hash of a digest and of its file's state. An idle daemon keeps these, and whole they would take five times the memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stamp([u8; 16]);

#[derive(Default)]
pub struct Sound(Mutex<HashSet<Stamp>>);

impl Stamp {
    /// `None` if the file was written so lately that another write might not show.
    pub fn of(digest: Digest, file: &Metadata) -> Option<Self> {
        let age = SystemTime::now().duration_since(file.modified().ok()?).unwrap_or_else(|ahead| ahead.duration());
        if age < if file.mtime_nsec() == 0 { SETTLING } else { SETTLING_HERE } {
            return None;
        }
        let place = [file.dev(), file.ino(), file.size()].map(u64::to_ne_bytes);
        let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()].map(i64::to_ne_bytes);
        let hash =
            Sha256::new().chain_update(digest.bytes()).chain_update([&place[..], &times].concat().as_flattened());
        hash.finalize().first_chunk().copied().map(Self)
    }
}

impl Sound {
    pub fn has(&self, stamp: Option<Stamp>) -> bool {
        stamp.is_some_and(|stamp| lock(&self.0).contains(&stamp))
    }

    pub fn remember(&self, stamp: Option<Stamp>) {
        let mut stamps = lock(&self.0);
        if stamps.len() >= MOST_STAMPS {
            stamps.clear();
        }
        stamps.extend(stamp);
    }

    /// For damage that left the file's times alone, such as a disk's.
    pub fn forget(&self, stamp: Option<Stamp>) {
        if let Some(stamp) = stamp {
            lock(&self.0).remove(&stamp);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use super::*;

    fn stamp(content: &[u8], file: &File) -> Option<Stamp> {
        Stamp::of(Digest::of(content), &file.metadata().unwrap())
    }

    #[test]
    fn a_stamp_stands_for_one_digest_in_one_state_of_one_file() {
        let (sound, earlier) = (Sound::default(), SystemTime::now() - SETTLING);
        let [file, other_file] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        [&file, &other_file].iter().for_each(|file| file.set_modified(earlier).unwrap());
        let first = stamp(b"a", &file);
        sound.remember(first);
        assert!(sound.has(stamp(b"a", &file)));
        assert!(!sound.has(stamp(b"b", &file)) && !sound.has(stamp(b"a", &other_file)));

        // As after an edit whose mtime is restored.
        std::thread::sleep(SETTLING_HERE);
        file.set_modified(earlier).unwrap();
        assert!(!sound.has(stamp(b"a", &file)));
        sound.forget(first);
        assert!(!sound.has(first));
    }

    #[test]
    fn a_file_that_has_just_been_written_gets_no_stamp() {
        let file = tempfile::tempfile().unwrap();
        // Whole seconds, which leaves this test two of them.
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(now)).unwrap();
        assert!(stamp(b"", &file).is_none());
    }
}
