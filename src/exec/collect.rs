//! Copies the files that a program left in its working directory. They are untrusted, so links are not
//! followed and the total size is limited.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, openat, statat};

use super::job::Collection;
use crate::error::{Context, Result};
use crate::model::{FetchedFile, FetchedFiles, MAX_FETCHED, Size};
use crate::sys;

const MAX_DEPTH: usize = 32;

/// Replaces the folder `into` with the regular files and folders of `from`.
pub fn collect(from: OwnedFd, Collection { into, only, max_size }: &Collection) -> Result<()> {
    let copied =
        sys::remove_tree(into).and_then(|()| copy_folder(from, into, only.as_deref(), &mut max_size.clone(), 0));
    copied.step(format_args!("collect up to {max_size} from the working directory"))
}

/// Reads the regular files at these paths. Nothing that the program has left there can make this fail, because a
/// program must not be able to choose JE.
pub fn fetch(folder: &OwnedFd, paths: &BTreeSet<String>) -> Result<FetchedFiles> {
    let (mut fetched, mut room) = (FetchedFiles::new(), MAX_FETCHED.0);
    for path in paths {
        let opened = path.split('/').try_fold(folder.try_clone().on("fetch", path)?, |at, name| open_entry(&at, name));
        let Ok(file) = opened.map(File::from) else { continue };
        let metadata = file.metadata().on("fetch", path)?;
        if !metadata.is_file() {
            continue;
        }
        let mut entry = FetchedFile { bytes: Size(metadata.len()), base64: None };
        if let Some(left) = room.checked_sub(metadata.len()) {
            let mut content = Vec::new();
            file.take(metadata.len()).read_to_end(&mut content).on("fetch", path)?;
            (room, entry.base64) = (left, Some(BASE64_STANDARD.encode(content)));
        }
        fetched.insert(path.clone(), entry);
    }
    Ok(fetched)
}

fn open_entry(folder: &OwnedFd, name: impl rustix::path::Arg) -> rustix::io::Result<OwnedFd> {
    openat(folder, name, OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())
}

fn copy_folder(from: OwnedFd, into: &Path, only: Option<&[String]>, room: &mut Size, depth: usize) -> io::Result<()> {
    if depth > MAX_DEPTH {
        return Err(io::Error::other(format!("its folders are more than {MAX_DEPTH} deep")));
    }
    fs::create_dir(into)?;
    for entry in Dir::read_from(&from)? {
        let entry = entry?;
        let name = entry.file_name();
        if name == c"."
            || name == c".."
            || only.is_some_and(|only| only.iter().all(|it| it.as_bytes() != name.to_bytes()))
        {
            continue;
        }
        let target = into.join(std::ffi::OsStr::from_bytes(name.to_bytes()));
        let open = || open_entry(&from, name);
        match FileType::from_raw_mode(statat(&from, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode) {
            FileType::Directory => copy_folder(open()?, &target, None, room, depth + 1)?,
            FileType::RegularFile => copy_file(open()?.into(), &target, room)?,
            _ => {}
        }
    }
    Ok(())
}

fn copy_file(from: File, into: &Path, room: &mut Size) -> io::Result<()> {
    let metadata = from.metadata()?;
    // Count the length and not the blocks, because a program can create a huge sparse file at no cost.
    room.0 = room.0.checked_sub(metadata.len()).ok_or_else(|| io::Error::other("it is larger than that"))?;
    let mode = if metadata.permissions().mode() & 0o100 == 0 { 0o644 } else { 0o755 };
    io::copy(
        &mut from.take(metadata.len()),
        &mut OpenOptions::new().write(true).create_new(true).mode(mode).open(into)?,
    )
    .map(drop)
}
