//! System calls that no safe wrapper offers. This module has all of the `unsafe` code.

#![allow(unsafe_code)]

pub mod frame;
mod hangup;
mod heap;
mod ipc;
pub mod launch;
mod process;
pub mod procfs;
pub mod seccomp;
pub mod trace;

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

pub use hangup::Hangup;
pub use heap::{keep_heap_small, return_free_memory};
pub use ipc::system_v_memory;
pub use process::{SingleThreaded, keep_exit_statuses, monotonic, share_memory};

use rustix::fs::{MemfdFlags, Mode, SealFlags, fchmod, fcntl_add_seals, memfd_create};
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsconfig_set_string, fsmount, fsopen};

/// Creates a mount that is not attached anywhere yet. This function does not allocate.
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

/// Makes a mount and every mount below it read-only, and makes them ignore set-uid bits.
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

/// Returns a file in memory with this content. Nobody can change the file, not even a program that has its owner's uid.
pub fn sealed_file(content: &[u8]) -> io::Result<File> {
    let file = File::from(memfd_create("sealed", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
    file.write_all_at(content, 0)?;
    fcntl_add_seals(&file, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK | SealFlags::SEAL)?;
    fchmod(&file, Mode::from(0o444))?;
    Ok(file)
}

/// The current time in RFC 3339, in UTC. Its length is fixed, so that times can be sorted as text.
pub fn timestamp() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}

/// Returns a detached, read-only proc of the caller's pid namespace. A process sees only those that it may trace, so
/// a program does not see init. With `hidepid=invisible` it would, if it were in the host's group 0.
pub fn new_proc() -> rustix::io::Result<OwnedFd> {
    new_filesystem(c"proc", &[(c"hidepid", c"ptraceable"), (c"subset", c"pid")], MountAttrFlags::MOUNT_ATTR_RDONLY)
}

/// The host's RAM, in bytes.
pub fn host_memory() -> u64 {
    let info = rustix::system::sysinfo();
    info.totalram * u64::from(info.mem_unit)
}

/// Marks the inherited descriptors above stderr as close-on-exec, so that programs do not get them.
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
        // SAFETY: the kernel writes at most `length` bytes to `groups`, which has that size. If that is too small, the
        // kernel writes nothing there, and stores the size that it needs in `length`.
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
            let folder = File::open(folder)?;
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
