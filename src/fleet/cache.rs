//! The blobs that a worker has fetched. Past its bound, those used longest ago go first.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use crate::model::{Digest, Size};
use crate::store::Blobs;
use crate::sys::{Context, Result, lock};

/// What even the smallest file takes on disk.
const BLOCK: u64 = 4_096;

pub struct Cache {
    most: Size,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Each blob's size, and its key in `by_use`.
    blobs: HashMap<Digest, (u64, u64)>,
    by_use: BTreeMap<u64, Digest>,
    uses: u64,
    total: u64,
}

impl Cache {
    /// It blocks, like the others.
    pub fn open(blobs: &Blobs, most: Size) -> Result<Self> {
        let mut found = blobs.all().collect::<std::result::Result<Vec<_>, _>>().step("list the cached blobs")?;
        found.sort_by_cached_key(|&digest| blobs.path(digest).metadata().and_then(|file| file.modified()).ok());
        let cache = Self { most, state: Mutex::default() };
        cache.after_use(blobs, found);
        Ok(cache)
    }

    /// Counts these as just used, and removes what is over the bound and not held.
    pub fn after_use(&self, store: &Blobs, used: impl IntoIterator<Item = Digest>) {
        let State { blobs, by_use, uses, total } = &mut *lock(&self.state);
        for digest in used {
            let known = blobs.remove(&digest).map(|(size, last)| (by_use.remove(&last), *total -= size, size).2);
            if let Some(size) = known.or_else(|| store.size(digest).map(|size| size.0.max(1).next_multiple_of(BLOCK))) {
                (*uses, *total) = (*uses + 1, *total + size);
                blobs.insert(digest, (size, *uses));
                by_use.insert(*uses, digest);
            }
        }
        let mut next = 0;
        while *total > self.most.0
            && let Some((&last, &digest)) = by_use.range(next..).next()
        {
            next = last + 1;
            if store.remove_unless_held(digest) {
                by_use.remove(&last);
                *total -= blobs.remove(&digest).map_or(0, |(size, _)| size);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Store;

    #[test]
    fn what_was_used_longest_ago_goes_unless_it_is_held() {
        let folder = tempfile::tempdir().unwrap();
        let blobs = &Store::open(folder.path(), folder.path()).unwrap().blobs;
        let (cache, hold) = (Cache::open(blobs, Size(3 * BLOCK)).unwrap(), blobs.hold());
        let digests = [b"a", b"b", b"c", b"d", b"e"].map(|bytes| blobs.add(&bytes[..], &blobs.hold()).unwrap());
        let kept = || digests.map(|digest| blobs.size(digest).is_some());
        hold.add(digests[1]);
        cache.after_use(blobs, [0, 1, 2, 3, 4, 0].map(|index| digests[index]));
        assert_eq!(kept(), [true, true, false, false, true]);
        drop(hold);
        Cache::open(blobs, Size(BLOCK)).unwrap();
        assert_eq!(kept().into_iter().filter(|kept| *kept).count(), 1);
    }
}
