//! Counts the OOM kills on the whole host. Without a memory controller, no more exact count is available.

use std::time::{Duration, Instant};

use crate::sys::procfs;

/// A reading that is younger than this is reused, because reading the count takes a twentieth of a small case's time.
const MAX_AGE: Duration = Duration::from_millis(20);

pub struct HostOom {
    kills: Option<u64>,
    read_at: Instant,
}

impl HostOom {
    pub fn new() -> Self {
        let kills = procfs::read("/proc/vmstat").and_then(|text| procfs::number(&text, "oom_kill"));
        Self { kills, read_at: Instant::now() }
    }

    /// Call this when a program starts, so that earlier kills are not attributed to that program.
    pub fn reset(&mut self) {
        if self.read_at.elapsed() > MAX_AGE {
            *self = Self::new();
        }
    }

    pub fn new_kills(&mut self) -> Option<u64> {
        let before = std::mem::replace(self, Self::new());
        self.kills?.checked_sub(before.kills?)
    }
}
