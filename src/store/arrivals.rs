//! Lets a reader wait for a small blob's file.
//!
//! Other connections see a transaction as soon as it is committed, but its blobs get their files only after that. So a
//! reader can find a record that names a blob whose file is not there yet.

use std::collections::HashSet;

use parking_lot::{Condvar, Mutex};

use crate::model::Digest;

#[derive(Default)]
pub(super) struct Arrivals {
    digests: Mutex<HashSet<Digest>>,
    ended: Condvar,
}

/// The blobs of one commit. Readers wait for them until this is dropped.
pub(super) struct Arrival<'a>(&'a Arrivals);

impl Arrivals {
    /// Only the writer calls this, so there is one arrival at a time.
    pub fn announce(&self, digests: HashSet<Digest>) -> Arrival<'_> {
        *self.digests.lock() = digests;
        Arrival(self)
    }

    pub fn wait_for(&self, digest: Digest) {
        self.ended.wait_while(&mut self.digests.lock(), |digests| digests.contains(&digest));
    }
}

impl Drop for Arrival<'_> {
    fn drop(&mut self) {
        self.0.digests.lock().clear();
        self.0.ended.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::thread::{scope, sleep, yield_now};
    use std::time::Duration;

    use super::*;
    use crate::model::Size;
    use crate::store::Store;
    use crate::store::blobs::lock_shard;

    #[test]
    fn a_blob_can_be_read_as_soon_as_its_transaction_can_be_seen() {
        let folder = tempfile::tempdir().unwrap();
        let store = &Store::open(folder.path(), folder.path()).unwrap();
        let (blobs, digest) = (&store.blobs, Digest::of(b"output"));
        store.add_blob_with_next_write(digest, b"output", &blobs.hold()).unwrap();
        scope(|threads| {
            // The commit cannot name the file while the shard is locked.
            let shard = lock_shard(digest);
            threads.spawn(|| store.name_new_blobs().unwrap());
            while store.read(|tables| tables.journaled_blobs()).unwrap().is_empty() {
                yield_now();
            }
            threads.spawn(|| assert_eq!(blobs.size(digest), Some(Size(6))));
            threads.spawn(|| assert_eq!(blobs.read(digest).unwrap(), b"output"));
            threads.spawn(|| blobs.verify_stored(digest).unwrap());
            sleep(Duration::from_millis(100));
            drop(shard);
        });
    }
}
