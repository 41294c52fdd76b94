//! The blobs that a worker has fetched. When the cache is full, the least recently used blobs are removed first.

use std::collections::{BTreeMap, HashMap};

use parking_lot::Mutex;

use crate::error::{Context, Result};
use crate::model::{Digest, Size};
use crate::store::{Blobs, disk_size};

pub struct BlobCache {
    capacity: Size,
    state: Mutex<CacheState>,
}

#[derive(Default)]
struct CacheState {
    /// Each blob's size, and its key in `by_use`.
    blobs: HashMap<Digest, (u64, u64)>,
    by_use: BTreeMap<u64, Digest>,
    uses: u64,
    total: u64,
}

impl BlobCache {
    /// This blocks, as do the other methods.
    pub fn open(blobs: &Blobs, capacity: Size) -> Result<Self> {
        let mut found = blobs.all().collect::<Result<Vec<_>, _>>().step("list the cached blobs")?;
        found.sort_by_cached_key(|&digest| blobs.path(digest).metadata().and_then(|file| file.modified()).ok());
        let cache = Self { capacity, state: Mutex::default() };
        cache.after_use(blobs, found);
        Ok(cache)
    }

    /// Marks these blobs as just used. If the cache is over its capacity, this removes old blobs that nobody holds.
    pub fn after_use(&self, store: &Blobs, used: impl IntoIterator<Item = Digest>) {
        self.update(store, used, self.capacity);
    }

    /// Removes every blob that nobody holds.
    pub fn clear(&self, store: &Blobs) {
        self.update(store, [], Size(0));
    }

    fn update(&self, store: &Blobs, used: impl IntoIterator<Item = Digest>, capacity: Size) {
        let CacheState { blobs, by_use, uses, total } = &mut *self.state.lock();
        for digest in used {
            let known = blobs.remove(&digest).map(|(size, last)| (by_use.remove(&last), *total -= size, size).2);
            if let Some(size) = known.or_else(|| store.size(digest).map(|size| disk_size(size.0))) {
                (*uses, *total) = (*uses + 1, *total + size);
                blobs.insert(digest, (size, *uses));
                by_use.insert(*uses, digest);
            }
        }
        let mut next = 0;
        while *total > capacity.0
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
        let (cache, hold) = (BlobCache::open(blobs, Size(3 * disk_size(1))).unwrap(), blobs.hold());
        let digests = [b"a", b"b", b"c", b"d", b"e"].map(|bytes| blobs.add(&bytes[..], &blobs.hold()).unwrap());
        let kept = || digests.map(|digest| blobs.size(digest).is_some());
        hold.add(digests[1]);
        cache.after_use(blobs, [0, 1, 2, 3, 4, 0].map(|index| digests[index]));
        assert_eq!(kept(), [true, true, false, false, true]);
        drop(hold);
        BlobCache::open(blobs, Size(disk_size(1))).unwrap();
        assert_eq!(kept().into_iter().filter(|kept| *kept).count(), 1);
    }
}
