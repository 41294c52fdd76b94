//! The mutex for the state that all of a daemon's runs share.
//!
//! Work under such a lock cannot be spread over more cores, so its time limits what a large host can do. These mutexes add
//! up that time for the metrics.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

static HELD_NANOS: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
pub struct Mutex<T>(parking_lot::Mutex<T>);

pub struct MutexGuard<'a, T> {
    inner: parking_lot::MutexGuard<'a, T>,
    since: Instant,
}

/// Returns for how long all these mutexes together have been held.
pub fn total_held() -> Duration {
    Duration::from_nanos(HELD_NANOS.load(Ordering::Relaxed))
}

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(parking_lot::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        MutexGuard { inner: self.0.lock(), since: Instant::now() }
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        Some(MutexGuard { inner: self.0.try_lock()?, since: Instant::now() })
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.inner
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}

impl<T> Drop for MutexGuard<'_, T> {
    fn drop(&mut self) {
        HELD_NANOS.fetch_add(self.since.elapsed().as_nanos().try_into().unwrap_or(0), Ordering::Relaxed);
    }
}
