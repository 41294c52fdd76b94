//! Amounts of memory, which the watchdog cannot always know exactly.

use crate::sys::procfs;

/// About the fastest rate at which a program can fault in memory.
pub const BYTES_PER_MICROSECOND: u64 = 4 << 10;

/// Both fields are in bytes.
#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub certain: u64,
    /// What the program may hold on top of `certain`, where the kernel does not tell.
    pub possible: u64,
}

/// Reads a field that a file in `/proc` gives in KiB. A missing field counts as zero.
pub fn bytes(text: &str, key: &str) -> u64 {
    procfs::number(text, key).unwrap_or(0) << 10
}
