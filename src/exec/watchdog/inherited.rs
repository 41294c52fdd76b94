//! The anonymous memory that a fork starts with.

use std::cell::Cell;

use nix::unistd::Pid;

use super::amount::bytes;
use crate::sys::procfs;

/// Remembers the figure for a launcher's last zygote, because a zygote does not grow after its first fork.
#[derive(Default)]
pub struct InheritedMemory(Cell<Option<(Pid, u64)>>);

impl InheritedMemory {
    /// Call this only once the program has started. Until then, its zygote may still be importing modules.
    pub fn of_fork_by(&self, zygote: Pid) -> u64 {
        let read = || Some((zygote, bytes(&procfs::read(format!("/proc/{zygote}/status"))?, "RssAnon:")));
        self.0.set(self.0.get().filter(|(last, _)| *last == zygote).or_else(read));
        self.0.get().map_or(0, |(_, memory)| memory)
    }
}
