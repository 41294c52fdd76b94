//! System calls that no safe wrapper offers, and the error that names a failed step. The only `unsafe`.

#![allow(unsafe_code)]

mod error;
pub mod frame;
mod heap;
pub mod launch;
mod process;
pub mod procfs;

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use error::{Context, Error, Result};
pub use heap::{keep_heap_small, return_free_memory};
pub use process::{SingleThreaded, keep_exit_statuses, monotonic, share_memory};

use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsconfig_set_string, fsmount, fsopen};

/// Takes a lock even if its holder panicked. A transaction rolls back as its thread unwinds, and no
/// other lock guards a change that can fail halfway.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A mount that is not attached anywhere yet. It allocates nothing.
pub fn new_filesystem(
    kind: &CStr,
    options: &[(&CStr, &CStr)],
    attributes: MountAttrFlags,
) -> rustix::io::Result<OwnedFd> {
    let context = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    options.iter().try_for_each(|&(key, value)| fsconfig_set_string(&context, key, value))?;
    fsconfig_create(&context)?;
    let attributes = attributes | MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV;
    fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)
}

/// Makes a mount, and every mount below it, read-only and blind to set-uid bits.
pub fn make_read_only(mount: impl AsFd) -> io::Result<()> {
    let attributes = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NOSUID,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let (fd, flags) = (mount.as_fd().as_raw_fd(), libc::AT_EMPTY_PATH | libc::AT_RECURSIVE);
    // SAFETY: the kernel only reads the path and `attributes`, which outlive the call, and is told the true size.
    let result = unsafe {
        libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), flags, &raw const attributes, size_of_val(&attributes))
    };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// The bytes that the System V segments of this IPC namespace have in memory. A kernel without them has none.
pub fn system_v_memory() -> u64 {
    const SHM_INFO: libc::c_int = 14;
    const RESIDENT_PAGES: usize = 2;
    let mut info: [libc::c_ulong; 16] = [0; 16];
    // SAFETY: the kernel writes a `struct shm_info`, which is six such words, or nothing.
    unsafe { libc::shmctl(0, SHM_INFO, info.as_mut_ptr().cast()) };
    info[RESIDENT_PAGES] * rustix::param::page_size() as u64
}

/// Keeps whatever this process inherited above stderr from the programs that it starts.
pub fn hide_inherited_descriptors() -> io::Result<()> {
    for entry in std::fs::read_dir("/proc/self/fd")? {
        if let Some(fd @ 3..) = entry?.file_name().to_str().and_then(|name| name.parse::<RawFd>().ok()) {
            // SAFETY: the flag acts only at exec, so no owner loses its descriptor; a stale number is EBADF.
            unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
    Ok(())
}

/// The supplementary groups that a Unix socket's peer had when it connected.
pub fn peer_groups(socket: impl AsFd) -> io::Result<Vec<u32>> {
    let (fd, mut length) = (socket.as_fd().as_raw_fd(), 0);
    loop {
        let mut groups = vec![0; length as usize / size_of::<libc::gid_t>()];
        // SAFETY: the kernel writes at most `length` bytes to `groups`, which has that many. If they
        // are too few it writes none, and puts the number that it needs in `length`.
        let result = unsafe {
            libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERGROUPS, groups.as_mut_ptr().cast(), &raw mut length)
        };
        match nix::errno::Errno::result(result) {
            Ok(_) => return Ok(groups),
            Err(nix::errno::Errno::ERANGE) => {}
            Err(error) => return Err(error.into()),
        }
    }
}

/// Binds or connects to a Unix socket, even where its path is longer than `sun_path` holds.
pub fn at_socket_path<T>(path: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if path.as_os_str().len() > 107 => {
            let folder = std::fs::File::open(folder)?;
            act(&PathBuf::from(format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name))
        }
        _ => act(path),
    }
}

/// Removes a folder and all in it, including folders that a program made unreadable.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    fn unlock(folder: &Path) -> io::Result<()> {
        std::fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        for entry in std::fs::read_dir(folder)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                unlock(&entry.path())?;
            }
        }
        Ok(())
    }
    match std::fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            unlock(path).and_then(|()| std::fs::remove_dir_all(path))
        }
        result => result,
    }
}
