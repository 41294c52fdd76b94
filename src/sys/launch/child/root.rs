//! Init's move from the host's files into those of its sandbox.

use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use super::clone;
use super::note::{ChildNote, ChildResult, NoteContext};
use super::program::text;
use crate::sys::launch::spec::Mount;
use crate::sys::new_proc;

/// An isolated init that has not entered its root yet. It must start no program.
pub(super) struct OutsideRoot {
    proc: OwnedFd,
    /// The key to init's filter, which may be installed before init has a root.
    key: usize,
}

impl OutsideRoot {
    /// A user namespace may mount proc only where it can already see one, so that is done here.
    pub fn new(key: usize) -> ChildResult<Self> {
        Ok(Self { proc: new_proc().step("mount a new proc")?, key })
    }

    /// Moves into a private copy of the root, and adds what belongs to this sandbox alone. The arguments are the fields
    /// of a `Root`.
    pub fn enter(
        self,
        namespace: BorrowedFd<'_>,
        mounts: &[(Mount, CString)],
        detached: &[BorrowedFd<'_>],
    ) -> ChildResult<()> {
        let (key, mount_namespace) = (self.key, libc::CLONE_NEWNS as usize);
        // SAFETY: the call takes no pointers.
        unsafe { clone::syscall_with_key(libc::SYS_setns, [number(namespace), mount_namespace, 0, 0, 0], key) }
            .step("enter the root")?;
        // SAFETY: the call takes no pointers. Its flags do not include `CLONE_FILES`, so no descriptor is affected.
        unsafe { clone::syscall_with_key(libc::SYS_unshare, [mount_namespace, 0, 0, 0, 0], key) }
            .step("copy the root")?;
        attach(self.proc.as_fd(), c"/proc", key)?;
        let mut detached = detached.iter();
        mounts.iter().try_for_each(|(mount, at)| match mount {
            Mount::Bind(source) => bind(source, at, key),
            Mount::Detached => {
                attach(*detached.next().ok_or_else(|| ChildNote::failed("a mount is missing"))?, at, key)
            }
        })
    }
}

pub(super) fn attach(mount: BorrowedFd<'_>, at: &CStr, key: usize) -> ChildResult<()> {
    let [empty, path] = [c"", at].map(|it| it.as_ptr().expose_provenance());
    let words = [number(mount), empty, number(rustix::fs::CWD), path, libc::MOVE_MOUNT_F_EMPTY_PATH as usize];
    // SAFETY: the kernel only reads the two paths, which outlive the call.
    let mounted = unsafe { clone::syscall_with_key(libc::SYS_move_mount, words, key) };
    mounted.map(drop).step(format_args!("mount at {}", text(at)))
}

fn bind(source: &CStr, at: &CStr, key: usize) -> ChildResult<()> {
    const FLAGS: u32 = rustix::mount::MountFlags::BIND.union(rustix::mount::MountFlags::REC).bits();
    let [from, to] = [source, at].map(|it| it.as_ptr().expose_provenance());
    // SAFETY: the kernel only reads the two paths, which outlive the call.
    let mounted = unsafe { clone::syscall_with_key(libc::SYS_mount, [from, to, 0, FLAGS as usize, 0], key) };
    mounted.map(drop).step(format_args!("mount at {}", text(at)))
}

fn number(descriptor: BorrowedFd<'_>) -> usize {
    descriptor.as_raw_fd().cast_unsigned() as usize
}
