//! Makes the resident set of a forked launcher as small as possible before the program's exec.
//!
//! The kernel starts a program's `ru_maxrss` at the peak of the memory that its exec replaces, so smaller peaks are
//! hidden. Most of that memory is the launcher's code: one page fault can map 2 MiB of it, if the page cache holds the
//! executable in large folios.

use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use procfs_core::process::{MMPermissions, MemoryMap, MemoryMaps};
use procfs_core::{FromRead, ProcResult};
use rustix::fs::{Mode, OFlags, openat};

use super::clone;
use super::note::{ChildResult, NoteContext};

/// The read-only mappings of files that hold no changed page. The kernel maps their pages again when they are needed.
pub struct CleanMappings(Vec<Range<usize>>);

/// This has to be opened before the process gives up its privileges.
pub(super) struct Shrinker<'a> {
    mappings: &'a CleanMappings,
    clear_refs: OwnedFd,
}

impl CleanMappings {
    /// The launcher calls this, and not a child, because it allocates.
    pub fn of_this_process() -> ProcResult<Self> {
        let maps = MemoryMaps::from_file("/proc/self/smaps")?;
        let is_clean = |map: &MemoryMap| {
            let has_changed_pages = ["Anonymous", "Swap"].iter().any(|&key| map.extension.map.get(key) != Some(&0));
            map.inode != 0 && !map.perms.contains(MMPermissions::WRITE) && !has_changed_pages
        };
        let range = |map: MemoryMap| Some(map.address.0.try_into().ok()?..map.address.1.try_into().ok()?);
        Ok(Self(maps.into_iter().filter(is_clean).filter_map(range).collect()))
    }

    pub(super) fn shrinker(&self, proc: BorrowedFd<'_>) -> ChildResult<Shrinker<'_>> {
        let clear_refs = openat(proc, c"self/clear_refs", OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty());
        Ok(Shrinker { mappings: self, clear_refs: clear_refs.step("open clear_refs")? })
    }
}

impl Shrinker<'_> {
    /// Unmaps the clean pages, and resets the peak. This is inlined, so that only its caller's code is mapped again.
    #[inline(always)]
    pub(super) fn shrink(&self) -> ChildResult<()> {
        for range in &self.mappings.0 {
            let words = [range.start, range.len(), libc::MADV_DONTNEED as usize, 0, 0];
            // SAFETY: the pages are unchanged copies of a file, so they read the same when they are mapped again.
            unsafe { clone::syscall(libc::SYS_madvise, words) }.step("unmap the launcher's code")?;
        }
        let (file, reset_peak) = (self.clear_refs.as_raw_fd().cast_unsigned() as usize, b"5");
        // SAFETY: the call reads the one byte of `reset_peak`.
        unsafe { clone::syscall(libc::SYS_write, [file, reset_peak.as_ptr().expose_provenance(), 1, 0, 0]) }
            .step("reset the peak of the resident set")
            .map(drop)
    }
}
