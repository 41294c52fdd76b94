//! Protects blobs from garbage collection while they are in use and the database does not refer to them yet.
//!
//! A sweep starts before it reads the database. Any reference that the sweep does not see was written later. So that
//! blob was held at some moment during the sweep, and is spared.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use tempfile::TempPath;

use crate::lock::Mutex;
use crate::model::Digest;

#[derive(Clone, Default)]
pub(super) struct Holds(Arc<Mutex<HoldCounts>>);

#[derive(Default)]
struct HoldCounts {
    held: HashMap<Digest, usize>,
    /// Each transient blob is removed when its last hold ends.
    transient: HashMap<Digest, Arc<Transient>>,
    /// How many bytes of them are in memory.
    in_memory: usize,
    /// During a sweep, this holds the blobs that have been released since the sweep began.
    released: Option<HashSet<Digest>>,
}

/// A small blob is kept in memory, and gets a file only when something needs one.
pub(super) struct Transient {
    pub content: Option<Arc<[u8]>>,
    pub file: OnceLock<TempPath>,
}

/// No blob that is added to a hold is removed while the hold lives. Add the blob first, and then check whether it
/// exists.
pub struct BlobHold {
    holds: Holds,
    digests: Mutex<Vec<Digest>>,
    transient_bytes: AtomicU64,
}

/// One pass that removes blobs. Only one sweep may exist at a time.
pub(super) struct Sweep(Holds);

impl Holds {
    pub fn hold(&self) -> BlobHold {
        BlobHold { holds: self.clone(), digests: Mutex::default(), transient_bytes: 0.into() }
    }

    pub fn transient(&self, digest: Digest) -> Option<Arc<Transient>> {
        self.0.lock().transient.get(&digest).cloned()
    }

    pub fn bytes_in_memory(&self) -> usize {
        self.0.lock().in_memory
    }

    pub fn sweep(&self) -> Sweep {
        self.0.lock().released = Some(HashSet::new());
        Sweep(self.clone())
    }
}

impl Transient {
    fn bytes_in_memory(&self) -> usize {
        self.content.as_ref().map_or(0, |content| content.len())
    }
}

impl BlobHold {
    pub fn add(&self, digest: Digest) {
        *self.holds.0.lock().held.entry(digest).or_default() += 1;
        self.digests.lock().push(digest);
    }

    /// Returns the disk space of the transient blobs that were written for this hold.
    pub fn transient_bytes(&self) -> u64 {
        self.transient_bytes.load(Ordering::Relaxed)
    }

    /// This hold must have the digest already.
    pub(super) fn add_transient(&self, digest: Digest, blob: Transient, length: u64) {
        self.transient_bytes.fetch_add(length, Ordering::Relaxed);
        let counts = &mut *self.holds.0.lock();
        if let Entry::Vacant(entry) = counts.transient.entry(digest) {
            counts.in_memory += entry.insert(blob.into()).bytes_in_memory();
        }
    }
}

impl Drop for BlobHold {
    fn drop(&mut self) {
        // This is declared first, so that its files are removed after the lock has been released.
        let mut unused = Vec::new();
        let mut counts = self.holds.0.lock();
        for digest in self.digests.lock().drain(..) {
            if let Entry::Occupied(count) = counts.held.entry(digest).and_modify(|count| *count -= 1)
                && *count.get() == 0
            {
                count.remove();
                let removed = counts.transient.remove(&digest);
                counts.in_memory -= removed.as_ref().map_or(0, |blob| blob.bytes_in_memory());
                unused.extend(removed);
            }
            counts.released.as_mut().map(|released| released.insert(digest));
        }
    }
}

impl Sweep {
    /// Calls `remove`, unless the blob was held at some moment of the sweep. Nobody can add a hold while `remove` runs.
    pub fn unless_spared<T>(&self, digest: Digest, remove: impl FnOnce() -> T) -> Option<T> {
        let counts = self.0.0.lock();
        let spared = counts.held.contains_key(&digest) || counts.released.iter().any(|all| all.contains(&digest));
        (!spared).then(remove)
    }
}

impl Drop for Sweep {
    fn drop(&mut self) {
        self.0.0.lock().released = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_spares_what_was_held_at_any_moment_of_it() {
        let (holds, digests) = (Holds::default(), [b"0", b"1", b"2", b"3"].map(|bytes| Digest::of(bytes)));
        let [before, into, throughout, within] = [(); 4].map(|()| holds.hold());
        before.add(digests[0]);
        before.add(digests[2]);
        into.add(digests[1]);
        throughout.add(digests[2]);
        drop(before);
        let sweep = holds.sweep();
        within.add(digests[3]);
        drop((into, within));
        let spared = |sweep: Sweep| digests.map(|digest| sweep.unless_spared(digest, || ()).is_none());
        assert_eq!(spared(sweep), [false, true, true, true]);
        assert_eq!(spared(holds.sweep()), [false, false, true, false]);
    }
}
