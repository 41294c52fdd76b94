//! The blobs that this daemon has seen to be whole and on disk, each as its file then was.

use std::collections::HashSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::sync::Mutex;

use sha2::{Digest as _, Sha256};

use super::lock;
use crate::model::Digest;

/// About 2 MiB of stamps. Past it they are forgotten, and blobs are hashed again.
const MOST_STAMPS: usize = 100_000;

/// A hash of the digest, the inode and the ctime, which any write changes. An idle daemon
/// keeps these, and whole they would take over three times the memory.
type Stamp = [u8; 16];

#[derive(Default)]
pub struct Sound(Mutex<HashSet<Stamp>>);

impl Sound {
    pub fn has(&self, digest: Digest, file: &Metadata) -> bool {
        lock(&self.0).contains(&stamp(digest, file))
    }

    pub fn remember(&self, digest: Digest, file: &Metadata) {
        let mut stamps = lock(&self.0);
        if stamps.len() >= MOST_STAMPS {
            stamps.clear();
        }
        stamps.insert(stamp(digest, file));
    }

    /// For damage that left the file's ctime alone, such as a disk's.
    pub fn forget(&self, digest: Digest, file: &Metadata) {
        lock(&self.0).remove(&stamp(digest, file));
    }
}

fn stamp(digest: Digest, file: &Metadata) -> Stamp {
    let state = [file.ino().to_ne_bytes(), file.ctime().to_ne_bytes(), file.ctime_nsec().to_ne_bytes()];
    let hash = Sha256::new().chain_update(digest.hex()).chain_update(state.as_flattened()).finalize();
    std::array::from_fn(|index| hash[index])
}

#[cfg(test)]
mod tests {
    use tempfile::NamedTempFile;

    use super::*;

    #[test]
    fn a_stamp_stands_for_one_digest_in_one_state_of_one_file() {
        let files = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let [file, other_file] = files.each_ref().map(|file| file.as_file().metadata().unwrap());
        let (sound, digest, other_digest) = (Sound::default(), Digest::of(b"a"), Digest::of(b"b"));
        // The ctime may move only with the kernel's tick.
        let mut writes = std::iter::repeat_with(|| {
            std::fs::write(&files[0], "b").unwrap();
            files[0].as_file().metadata().unwrap()
        });
        let written = writes.find(|now| (now.ctime(), now.ctime_nsec()) != (file.ctime(), file.ctime_nsec())).unwrap();

        sound.remember(digest, &file);
        assert!(sound.has(digest, &file));
        assert!(!sound.has(other_digest, &file) && !sound.has(digest, &other_file) && !sound.has(digest, &written));
        sound.forget(digest, &file);
        assert!(!sound.has(digest, &file));
    }
}
