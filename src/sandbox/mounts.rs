//! The mounts that one sandbox adds to its copy of a root: its scratch space and its given files.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, openat};
use rustix::mount::{MountAttrFlags, OpenTreeFlags, open_tree};

use super::program::c_string;
use super::scratch::{FOLDERS, TEMPORARY};
use super::{Layout, Scratch, WORK_FOLDER};
use crate::error::{Context, Result};
use crate::sys;
use crate::sys::launch::{Mount, Root};

pub struct OwnMounts {
    /// Detached bind mounts of the host's files, each with its mount point.
    detached: Vec<(OwnedFd, PathBuf)>,
    /// The names in the host's /tmp that are also mounted in the private /tmp, which would otherwise hide a toolchain
    /// there.
    carried: BTreeSet<PathBuf>,
}

impl OwnMounts {
    pub fn new(layout: &Layout, scratch: &Scratch) -> Result<Self> {
        let files = (scratch.binds.iter())
            .map(|(name, path, is_writable)| Ok((copy(path, *is_writable)?, Path::new(WORK_FOLDER).join(name))));
        let shown = layout.binds.iter().chain(layout.links.keys());
        let carried: BTreeSet<PathBuf> =
            shown.filter_map(|path| Some(path.strip_prefix("/tmp").ok()?.iter().next()?.into())).collect();
        for name in &carried {
            scratch.make_mount_point(&Path::new(TEMPORARY).join(name), Path::new("/tmp").join(name).is_dir())?;
        }
        Ok(Self { detached: files.collect::<Result<_>>()?, carried })
    }

    /// Returns the root that has these mounts on top of `namespace`. The whole scratch space is first mounted on the
    /// working directory, so that its folders can be bound from there. The last of those binds covers it again.
    pub fn on<'a>(&'a self, namespace: BorrowedFd<'a>, scratch: &'a Scratch) -> Result<Root<'a>> {
        let stage = Path::new(WORK_FOLDER);
        let carried = self.carried.iter().map(|name| (Path::new("/tmp").join(name), stage.join(TEMPORARY).join(name)));
        let folders = FOLDERS.map(|(name, seen_at)| (stage.join(name), PathBuf::from(seen_at)));
        let binds = carried.chain(folders).map(|(source, at)| Ok((Mount::Bind(c_string(source)?), c_string(at)?)));
        let attached = |at: &Path| Ok((Mount::Detached, c_string(at)?));
        let files = self.detached.iter().map(|(_, at)| attached(at));
        Ok(Root {
            namespace,
            mounts: [attached(stage)].into_iter().chain(binds).chain(files).collect::<Result<_>>()?,
            detached: [scratch.as_fd()].into_iter().chain(self.detached.iter().map(|(it, _)| it.as_fd())).collect(),
        })
    }
}

pub fn copy(path: &Path, is_writable: bool) -> Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    let copy = open_tree(CWD, path, flags).on("bind", path)?;
    if !is_writable {
        sys::make_read_only(&copy).on("protect", path)?;
    }
    Ok(copy)
}

/// Returns a detached, read-only mount that holds these files. Each is given as its name and its text.
pub fn of_texts(files: &[(&str, &str)]) -> Result<OwnedFd> {
    let write = || {
        let folder = sys::new_filesystem(c"tmpfs", &[(c"mode", c"755")], MountAttrFlags::empty())?;
        for (name, text) in files {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::CLOEXEC;
            File::from(openat(&folder, *name, flags, Mode::from(0o755))?).write_all(text.as_bytes())?;
        }
        sys::make_read_only(&folder).map(|()| folder)
    };
    write().step("write a program's files")
}
