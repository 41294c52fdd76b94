//! Copies out what a compiler or a checker left. It is hostile: links are not followed, and only so much is taken.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, openat, statat};

use crate::model::Size;
use crate::sys::{self, Context, Result};

const DEEPEST: usize = 32;

/// Replaces the folder `into` with the regular files and folders of `from`.
pub fn collect(from: OwnedFd, into: &Path, most: Size) -> Result<()> {
    let mut room = most.0;
    sys::remove_tree(into).and_then(|()| copy_folder(from, into, &mut room, 0)).step("collect the working directory")
}

fn copy_folder(from: OwnedFd, into: &Path, room: &mut u64, depth: usize) -> io::Result<()> {
    if depth > DEEPEST {
        return Err(io::Error::other(format!("its folders are more than {DEEPEST} deep")));
    }
    fs::create_dir(into)?;
    for entry in Dir::read_from(&from)? {
        let entry = entry?;
        let name = entry.file_name();
        if name == c"." || name == c".." {
            continue;
        }
        let target = into.join(std::ffi::OsStr::from_bytes(name.to_bytes()));
        let open = || openat(&from, name, OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty());
        match FileType::from_raw_mode(statat(&from, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode) {
            FileType::Directory => copy_folder(open()?, &target, room, depth + 1)?,
            FileType::RegularFile => copy_file(open()?.into(), &target, room)?,
            _ => {}
        }
    }
    Ok(())
}

fn copy_file(from: File, into: &Path, room: &mut u64) -> io::Result<()> {
    let metadata = from.metadata()?;
    // By length, since a sparse file costs its writer nothing.
    *room = room.checked_sub(metadata.len()).ok_or_else(|| io::Error::other("it is larger than the memory limit"))?;
    let mode = if metadata.permissions().mode() & 0o100 == 0 { 0o644 } else { 0o755 };
    io::copy(
        &mut from.take(metadata.len()),
        &mut OpenOptions::new().write(true).create_new(true).mode(mode).open(into)?,
    )
    .map(drop)
}
