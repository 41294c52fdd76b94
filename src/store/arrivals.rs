//! The small blobs that the journal has stored, and that have no file yet.
//!
//! Creating a file can take longer than a small program runs, so no request waits for that. Such a blob is read from
//! memory. It gets its file when something asks for its path, or when the journal is emptied.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Condvar;

use super::blobs::lock_shard;
use super::{Blobs, Error};
use crate::lock::Mutex;
use crate::model::Digest;

#[derive(Default)]
pub(super) struct Arrivals {
    /// The blobs of the commit that is being made. Other connections can see its records before it returns.
    in_commit: parking_lot::Mutex<HashSet<Digest>>,
    ended: Condvar,
    without_file: Mutex<HashMap<Digest, Arc<[u8]>>>,
}

/// The blobs of one commit. Readers wait for them until this is dropped.
pub(super) struct Arrival<'a>(&'a Arrivals);

impl Arrivals {
    /// Only the writer calls this, so there is one arrival at a time.
    pub fn announce(&self, digests: HashSet<Digest>) -> Arrival<'_> {
        *self.in_commit.lock() = digests;
        Arrival(self)
    }

    pub fn wait_for(&self, digest: Digest) {
        self.ended.wait_while(&mut self.in_commit.lock(), |digests| digests.contains(&digest));
    }

    /// The blob's row in the journal must be on disk.
    pub fn add(&self, digest: Digest, content: Arc<[u8]>) {
        self.without_file.lock().insert(digest, content);
    }

    pub fn content(&self, digest: Digest) -> Option<Arc<[u8]>> {
        self.without_file.lock().get(&digest).cloned()
    }
}

impl Drop for Arrival<'_> {
    fn drop(&mut self) {
        self.0.in_commit.lock().clear();
        self.0.ended.notify_all();
    }
}

impl Blobs {
    /// Gives the blob its file, if only the journal has it. After a failure it can still be read from memory.
    pub(super) fn write_arrived(&self, digest: Digest) -> Result<(), Error> {
        if self.arrivals.content(digest).is_none() {
            return Ok(());
        }
        // The content is looked up again under the lock. Otherwise a slow thread could bring back a blob that another
        // thread has written and erased meanwhile.
        let _alone = lock_shard(digest);
        let Some(content) = self.arrivals.content(digest) else { return Ok(()) };
        self.store_unsynced(digest, &content).map_err(|source| self.error(source))?;
        self.arrivals.without_file.lock().remove(&digest);
        Ok(())
    }

    /// Writes the files of all the blobs that only the journal has. One failure does not stop the others.
    pub fn write_all_arrived(&self) -> Result<(), Error> {
        let digests = Vec::from_iter(self.arrivals.without_file.lock().keys().copied());
        Vec::from_iter(digests.into_iter().map(|digest| self.write_arrived(digest))).into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Read;

    use super::*;
    use crate::model::Size;
    use crate::store::Store;

    fn assert_readable(blobs: &Blobs, content: &[u8]) {
        let (digest, mut opened) = (Digest::of(content), Vec::new());
        assert_eq!(blobs.size(digest), Some(Size(content.len() as u64)));
        blobs.verify_stored(digest).unwrap();
        blobs.open_verified(digest).unwrap().read_to_end(&mut opened).unwrap();
        assert_eq!([blobs.read(digest).unwrap(), opened], [content; 2]);
    }

    #[test]
    fn a_blob_can_be_read_from_when_its_transaction_can_be_seen_until_after_it_has_a_file() {
        let folder = tempfile::tempdir().unwrap();
        let store = &Store::open(folder.path(), folder.path()).unwrap();
        for content in (0..50u8).map(|number| [number]) {
            store.add_blob_with_next_write(Digest::of(&content), &content, &store.blobs.hold()).unwrap();
            std::thread::scope(|threads| {
                let writer = threads.spawn(|| store.empty_journal().unwrap());
                while !writer.is_finished() && store.read(|tables| tables.journaled_blobs()).unwrap().is_empty() {}
                while !writer.is_finished() {
                    assert_readable(&store.blobs, &content);
                }
            });
            assert_readable(&store.blobs, &content);
        }
    }

    #[test]
    fn a_blob_whose_file_cannot_be_written_stays_readable_and_outlasts_the_daemon() {
        let folder = tempfile::tempdir().unwrap();
        let (temporary, digest) = (folder.path().join("missing"), Digest::of(b"output"));
        fs::create_dir(&temporary).unwrap();
        let store = Store::open(folder.path(), &temporary).unwrap();
        fs::remove_dir(&temporary).unwrap();
        store.add_blob_with_next_write(digest, b"output", &store.blobs.hold()).unwrap();
        assert!(store.empty_journal().is_err() && !store.blobs.stored_path(digest).exists());
        assert_readable(&store.blobs, b"output");

        drop(store);
        let store = Store::open(folder.path(), folder.path()).unwrap();
        assert_eq!(fs::read(store.blobs.stored_path(digest)).unwrap(), b"output");
    }

    #[test]
    fn a_blobs_path_never_leads_to_the_damaged_file_that_the_journal_will_replace() {
        let folder = tempfile::tempdir().unwrap();
        let temporary = folder.path().join("temporary");
        fs::create_dir(&temporary).unwrap();
        let store = Store::open(folder.path(), &temporary).unwrap();
        let (digest, hold) = (Digest::of(b"output"), store.blobs.hold());
        let path = store.blobs.stored_path(digest);
        fs::create_dir(path.parent().unwrap()).and_then(|()| fs::write(&path, "damage")).unwrap();
        store.add_blob_with_next_write(digest, b"output", &hold).unwrap();
        store.commit_new_blobs().unwrap();
        assert_readable(&store.blobs, b"output");
        fs::remove_dir(&temporary).unwrap();
        assert!(!store.blobs.path(digest).exists());
        fs::create_dir(&temporary).unwrap();
        assert_eq!(fs::read(store.blobs.path(digest)).unwrap(), b"output");
    }

    #[test]
    fn a_stored_blobs_path_outlasts_another_runs_transient_copy() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), folder.path()).unwrap();
        let (digest, other_run) = (Digest::of(b"input"), store.blobs.hold());
        store.blobs.add_transient(digest, b"input", &other_run).unwrap();
        store.add_blob_with_next_write(digest, b"input", &store.blobs.hold()).unwrap();
        store.commit_new_blobs().unwrap();
        let path = store.blobs.path(digest);
        drop(other_run);
        assert_eq!(fs::read(path).unwrap(), b"input");
    }

    #[test]
    fn a_blob_whose_file_cannot_be_written_keeps_no_other_in_the_journal() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), folder.path()).unwrap();
        let digests = [b"0", b"1", b"2"].map(|content| {
            store.add_blob_with_next_write(Digest::of(content), content, &store.blobs.hold()).unwrap();
            Digest::of(content)
        });
        fs::create_dir_all(store.blobs.stored_path(digests[1])).unwrap();
        assert!(store.empty_journal().is_err());
        assert_eq!(store.read(|tables| tables.journaled_blobs()).unwrap(), [digests[1]]);
    }
}
