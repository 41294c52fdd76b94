//! Where one execution may write: its working directory, `/tmp` and `/dev/shm`, under one cap.

use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, fstatvfs, mkdirat, openat};
use rustix::mount::MountAttrFlags;

use super::root::{attach, new_filesystem};
use super::{WORK_FOLDER, bind};
use crate::model::Size;
use crate::sys::{self, Context, Result};

/// Each folder of the scratch space, and where the program sees it. `/tmp` comes last: see `attach`.
const FOLDERS: [(&str, &str); 3] = [("work", WORK_FOLDER), ("shm", "/dev/shm"), ("tmp", "/tmp")];

pub struct Scratch {
    top: OwnedFd,
    /// Under `isolation = "none"` it is a plain folder; otherwise a tmpfs, gone with its last descriptor.
    on_host: Option<PathBuf>,
    owner: Option<u32>,
}

impl Scratch {
    /// Files here count as the program's memory. The cap is a little above the memory limit, so
    /// that filling them is MLE and not a write error.
    pub(super) fn in_memory(memory: Size, owner: u32) -> Result<Self> {
        let size = (memory.0 + Size::mib(1).0).to_string();
        let top = new_filesystem("tmpfs", &[("size", &size), ("nr_inodes", "16384")], MountAttrFlags::empty())?;
        Self { top, on_host: None, owner: Some(owner) }.with_folders()
    }

    pub(super) fn on_host(path: PathBuf) -> Result<Self> {
        let top = fs::create_dir(&path).and_then(|()| File::open(&path)).on("create", &path)?;
        Self { top: top.into(), on_host: Some(path), owner: None }.with_folders()
    }

    /// Copies a file into the working directory, before the program starts.
    pub fn place(&self, name: &str, source: &Path) -> Result<()> {
        let place = || -> io::Result<()> {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut copy = File::from(openat(&self.top, format!("work/{name}"), flags, Mode::from(0o644))?);
            io::copy(&mut File::open(source)?, &mut copy)?;
            std::os::unix::fs::fchown(&copy, self.owner, self.owner)
        };
        place().on("place", name)
    }

    pub fn open_work_folder(&self) -> Result<OwnedFd> {
        self.open("work").step("open the working directory")
    }

    /// The memory that its files take up.
    pub fn memory(&self) -> Result<Size> {
        if self.on_host.is_some() {
            return Ok(Size(0));
        }
        let usage = fstatvfs(&self.top).step("measure the scratch space")?;
        Ok(Size((usage.f_blocks - usage.f_bfree) * usage.f_frsize))
    }

    /// The working directory and the folder for temporary files, as the program sees them.
    pub(super) fn paths(&self) -> (PathBuf, PathBuf) {
        match &self.on_host {
            Some(top) => (top.join("work"), top.join("tmp")),
            None => (WORK_FOLDER.into(), "/tmp".into()),
        }
    }

    /// Mounts the whole at `/tmp` to reach its folders; binding the last of them covers it again.
    pub(super) fn attach(&self) -> Result<()> {
        let stage = Path::new("/tmp");
        attach(&self.top, stage)?;
        FOLDERS.iter().try_for_each(|(name, seen_at)| bind(&stage.join(name), Path::new(seen_at)))
    }

    fn with_folders(self) -> Result<Self> {
        for (name, _) in FOLDERS {
            let made = mkdirat(&self.top, name, Mode::from(0o755)).map_err(io::Error::from);
            made.and_then(|()| std::os::unix::fs::fchown(self.open(name)?, self.owner, self.owner))
                .on("create the scratch folder", name)?;
        }
        Ok(self)
    }

    fn open(&self, name: &str) -> io::Result<OwnedFd> {
        Ok(openat(&self.top, name, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // The daemon clears its temporary folder when it starts, and reports what it cannot.
        self.on_host.as_deref().map(sys::remove_tree);
    }
}
