//! The places where one execution may write: its working directory, `/tmp` and `/dev/shm`. They share one size limit.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{
    AtFlags, FileType, Gid, Mode, OFlags, Uid, chownat, fstatvfs, mkdirat, mknodat, openat, statat, symlinkat,
};
use rustix::mount::MountAttrFlags;
use serde::{Deserialize, Serialize};

use super::WORK_FOLDER;
use super::program::c_string;
use crate::error::{Context, Result};
use crate::model::Size;
use crate::sys;

pub(super) const TEMPORARY: &str = "tmp";
/// Each folder of the scratch space, and where the program sees it. The working directory must come last.
pub(super) const FOLDERS: [(&str, &str); 3] = [("shm", "/dev/shm"), (TEMPORARY, "/tmp"), ("work", WORK_FOLDER)];

/// Something that a program finds in its working directory. The paths are the host's.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Given {
    /// A copy of a file. It counts as the program's memory, like a file that the program wrote itself.
    Copy(PathBuf),
    /// A file with this text. It counts as the program's memory.
    Text(String),
    ReadOnly(PathBuf),
    /// A writable copy of a file, or an empty file. It is on disk, so it does not count as the program's memory.
    OnDisk(Option<PathBuf>),
    Folder,
    /// A named pipe, which the program can open at either end.
    Fifo(PathBuf),
}

pub struct Scratch {
    /// Under `isolation = "none"` this is the folder `on_disk`. Otherwise it is a tmpfs, which is freed when its last
    /// descriptor closes.
    top: OwnedFd,
    /// A folder on the host. If `top` is a tmpfs, this folder is created only for `Given::OnDisk`.
    on_disk: PathBuf,
    uses_disk: bool,
    /// The uid and gid that own the files. This is `None` under `isolation = "none"`.
    owner: Option<u32>,
    /// Each name in the working directory, the host's file to mount on it, and whether that is writable.
    pub(super) binds: Vec<(String, PathBuf, bool)>,
}

/// Everything about an empty scratch space that a program can change.
pub(super) struct ScratchState {
    folders: Vec<[i128; 7]>,
    /// The number of a file that was created for this purpose. A tmpfs numbers its files in order.
    last_file: u64,
}

impl ScratchState {
    /// Returns whether no file was created since `earlier`, not even for a moment, and no folder has changed.
    pub fn follows(&self, earlier: &Self) -> bool {
        self.folders == earlier.folders && self.last_file == earlier.last_file + 1
    }
}

impl Given {
    pub(super) fn is_mounted(&self) -> bool {
        matches!(self, Self::ReadOnly(_) | Self::OnDisk(_) | Self::Fifo(_))
    }
}

impl Scratch {
    /// Files here count as the program's memory. The tmpfs is far enough above the memory limit that the watchdog takes
    /// a sample before it is full. So a program that fills it gets MLE, and not a write error.
    pub(super) fn in_memory(memory: Size, owner: u32, on_disk: PathBuf) -> Result<Self> {
        let size = c_string((memory.0 + Size::mib(128).0).to_string())?;
        let top = sys::new_filesystem(c"tmpfs", &[(c"size", &size), (c"nr_inodes", c"16384")], MountAttrFlags::empty());
        let top = top.step("mount a new tmpfs")?;
        Self { top, on_disk, uses_disk: false, owner: Some(owner), binds: Vec::new() }.with_folders()
    }

    pub(super) fn on_host(path: PathBuf) -> Result<Self> {
        let top = fs::create_dir(&path).and_then(|()| File::open(&path)).on("create", &path)?;
        Self { top: top.into(), on_disk: path, uses_disk: true, owner: None, binds: Vec::new() }.with_folders()
    }

    /// Puts a file or folder in the working directory. Call this before the program starts.
    pub fn give(&mut self, name: &str, given: &Given) -> Result<()> {
        self.try_to_give(name, given).on("place", name)
    }

    /// Opens a `Given::OnDisk` file after the program has died. Returns `None` if it is not a regular file.
    pub fn open_on_disk(&self, name: &str) -> Option<File> {
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = match self.binds.iter().find(|(own, ..)| own == name) {
            Some((_, path, _)) => File::open(path).ok()?,
            None => openat(self.open("work").ok()?, name, flags, Mode::empty()).ok()?.into(),
        };
        file.metadata().ok()?.is_file().then_some(file)
    }

    pub fn open_work_folder(&self) -> Result<OwnedFd> {
        self.open("work").step("open the working directory")
    }

    /// A new file that has no name, and counts as the program's memory for as long as anything refers to it.
    pub fn unnamed_file(&self) -> rustix::io::Result<OwnedFd> {
        let file = openat(&self.top, ".", OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC, Mode::from(0o700))?;
        rustix::fs::fchown(&file, self.owner.map(Uid::from_raw), self.owner.map(Gid::from_raw)).map(|()| file)
    }

    /// Returns the memory that the scratch space's files take up.
    pub fn memory(&self) -> Result<Size> {
        if self.owner.is_none() {
            return Ok(Size(0));
        }
        let usage = fstatvfs(&self.top).step("measure the scratch space")?;
        Ok(Size((usage.f_blocks - usage.f_bfree) * usage.f_frsize))
    }

    pub(super) fn state(&self) -> rustix::io::Result<ScratchState> {
        let describe = |(name, _): &(&str, _)| {
            let it = statat(&self.top, *name, AtFlags::empty())?;
            let nanos = |seconds, fraction| i128::from(seconds) * 1_000_000_000 + i128::from(fraction);
            let times =
                [(it.st_atime, it.st_atime_nsec), (it.st_mtime, it.st_mtime_nsec), (it.st_ctime, it.st_ctime_nsec)];
            let [accessed, modified, changed] = times.map(|(seconds, fraction)| nanos(seconds, fraction));
            Ok([it.st_mode.into(), it.st_uid.into(), it.st_gid.into(), it.st_size.into(), accessed, modified, changed])
        };
        let probe = openat(&self.top, ".", OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
        let folders = FOLDERS.iter().map(describe).collect::<rustix::io::Result<_>>()?;
        Ok(ScratchState { folders, last_file: rustix::fs::fstat(probe)?.st_ino })
    }

    /// The working directory and the folder for temporary files, as the program sees them.
    pub(super) fn paths(&self) -> (PathBuf, PathBuf) {
        match self.owner {
            None => (self.on_disk.join("work"), self.on_disk.join(TEMPORARY)),
            Some(_) => (WORK_FOLDER.into(), "/tmp".into()),
        }
    }

    pub(super) fn make_mount_point(&self, path: &Path, is_folder: bool) -> Result<()> {
        match is_folder {
            true => mkdirat(&self.top, path, Mode::from(0o755)),
            false => mknodat(&self.top, path, FileType::RegularFile, Mode::from(0o644), 0),
        }
        .on("create the mount point", path)
    }

    fn try_to_give(&mut self, name: &str, given: &Given) -> io::Result<()> {
        let path = format!("work/{name}");
        path.match_indices('/').skip(1).try_for_each(|(end, _)| self.make_folder(&path[..end]))?;
        let create = |source: Option<&PathBuf>| {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut copy = File::from(openat(&self.top, &path, flags, Mode::from(0o755))?);
            source.map_or(Ok(0), |source| io::copy(&mut File::open(source)?, &mut copy))?;
            std::os::unix::fs::fchown(&copy, self.owner, self.owner).map(|()| copy)
        };
        let (shown, is_writable) = match (given, self.owner) {
            (Given::Folder, _) => return self.make_folder(&path),
            (Given::Copy(source), _) => return create(Some(source)).map(drop),
            (Given::Text(text), _) => return create(None)?.write_all(text.as_bytes()),
            (Given::OnDisk(source), None) => return create(source.as_ref()).map(drop),
            (Given::ReadOnly(source) | Given::Fifo(source), None) => return Ok(symlinkat(source, &self.top, &path)?),
            (Given::ReadOnly(source) | Given::Fifo(source), Some(_)) => (source.clone(), false),
            (Given::OnDisk(source), Some(_)) => {
                let copy = self.on_disk.join(self.binds.len().to_string());
                self.uses_disk = true;
                fs::create_dir_all(&self.on_disk)?;
                let mut file = File::create_new(&copy)?;
                source.as_ref().map_or(Ok(0), |source| io::copy(&mut File::open(source)?, &mut file))?;
                file.set_permissions(PermissionsExt::from_mode(0o666))?;
                (copy, true)
            }
        };
        create(None).map(|_| self.binds.push((name.to_owned(), shown, is_writable)))
    }

    fn with_folders(self) -> Result<Self> {
        FOLDERS.iter().try_for_each(|(name, _)| self.make_folder(name).on("create the scratch folder", name))?;
        Ok(self)
    }

    fn make_folder(&self, path: &str) -> io::Result<()> {
        let (uid, gid) = (self.owner.map(Uid::from_raw), self.owner.map(Gid::from_raw));
        match mkdirat(&self.top, path, Mode::from(0o755)) {
            Err(rustix::io::Errno::EXIST) => Ok(()),
            made => Ok(made.and_then(|()| chownat(&self.top, path, uid, gid, AtFlags::SYMLINK_NOFOLLOW))?),
        }
    }

    fn open(&self, name: &str) -> io::Result<OwnedFd> {
        Ok(openat(&self.top, name, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?)
    }
}

impl AsFd for Scratch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.top.as_fd()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // An error can be ignored here. The daemon clears its temporary folder at startup, and reports any failure.
        if self.uses_disk {
            sys::remove_tree(&self.on_disk).ok();
        }
    }
}
