//! Keeps garbage collection from blobs that are in use before the database refers to them.
//!
//! A sweep starts before it reads the database. A reference that it does not see there was written
//! later, so its blob was held at some moment of the sweep, and is spared.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use super::lock;
use crate::model::Digest;

#[derive(Clone, Default)]
pub(super) struct Holds(Arc<Mutex<Counts>>);

#[derive(Default)]
struct Counts {
    held: HashMap<Digest, usize>,
    /// During a sweep: what has been let go since it began.
    released: Option<HashSet<Digest>>,
}

/// No blob that is added to it goes while it lasts. Add a blob first, and then see whether it exists.
pub struct Hold {
    holds: Holds,
    digests: Mutex<Vec<Digest>>,
}

/// There is one at a time.
pub(super) struct Sweep(Holds);

impl Holds {
    pub fn hold(&self) -> Hold {
        Hold { holds: self.clone(), digests: Mutex::default() }
    }

    pub fn sweep(&self) -> Sweep {
        lock(&self.0).released = Some(HashSet::new());
        Sweep(self.clone())
    }
}

impl Hold {
    pub fn add(&self, digest: Digest) {
        *lock(&self.holds.0).held.entry(digest).or_default() += 1;
        lock(&self.digests).push(digest);
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut counts = lock(&self.holds.0);
        for digest in lock(&self.digests).drain(..) {
            if let Entry::Occupied(count) = counts.held.entry(digest).and_modify(|count| *count -= 1)
                && *count.get() == 0
            {
                count.remove();
            }
            counts.released.as_mut().map(|released| released.insert(digest));
        }
    }
}

impl Sweep {
    /// Calls `remove`, during which nobody can take hold of the blob, unless the blob is spared.
    pub fn unless_spared<T>(&self, digest: Digest, remove: impl FnOnce() -> T) -> Option<T> {
        let counts = lock(&self.0.0);
        let spared = counts.held.contains_key(&digest) || counts.released.iter().any(|all| all.contains(&digest));
        (!spared).then(remove)
    }
}

impl Drop for Sweep {
    fn drop(&mut self) {
        lock(&self.0.0).released = None;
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
