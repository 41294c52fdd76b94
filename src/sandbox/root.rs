//! Read-only roots. Each is built once per launcher, kept as a mount namespace, and copied per execution.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, setns, unshare};
use nix::unistd::{chdir, pivot_root};

use super::{Layout, NONE, PROGRAM_FOLDER, WORK_FOLDER, bind};
use crate::sys::{self, Context, Result};

/// Two per language in use, and a few from before an upgrade.
const MOST_KEPT: usize = 32;
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
const DEVICE_LINKS: [(&str, &str); 4] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
];

pub struct Roots {
    /// The launcher's mount namespace, which sees the host.
    home: File,
    kept: VecDeque<(Layout, File)>,
}

impl Roots {
    pub fn new() -> Result<Self> {
        Ok(Self { home: current_namespace()?, kept: VecDeque::new() })
    }

    /// Builds the root for `layout` unless it is kept. `stage` is any folder that no layout shows.
    pub fn prepare(&mut self, layout: &Layout, stage: &Path) -> Result<BorrowedFd<'_>> {
        if let Some(index) = self.kept.iter().position(|(kept, _)| kept == layout) {
            return Ok(self.kept[index].1.as_fd());
        }
        unshare(CloneFlags::CLONE_NEWNS).step("create a mount namespace")?;
        let built = current_namespace().and_then(|namespace| build(layout, stage).map(|()| namespace));
        setns(&self.home, CloneFlags::CLONE_NEWNS).step("return to the launcher's mount namespace")?;
        self.kept.truncate(MOST_KEPT - 1);
        self.kept.push_front((layout.clone(), built?));
        Ok(self.kept[0].1.as_fd())
    }
}

fn build(layout: &Layout, stage: &Path) -> Result<()> {
    let staged = |path: &Path| stage.join(path.strip_prefix("/").unwrap_or(path));
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE).step("cut the root off from later mounts")?;
    mount_empty(stage)?;
    for folder in ["/proc", "/tmp", "/dev/shm", WORK_FOLDER, PROGRAM_FOLDER] {
        make_mount_point(&staged(Path::new(folder)), true)?;
    }
    for source in layout.binds.iter().map(PathBuf::as_path).chain(DEVICES.map(Path::new)) {
        make_mount_point(&staged(source), source.is_dir())?;
        bind(source, &staged(source))?;
    }
    let links = layout.links.iter().map(|(link, target)| (link.as_path(), target.as_path()));
    for (link, target) in links.chain(DEVICE_LINKS.map(|(link, target)| (Path::new(link), Path::new(target)))) {
        make_mount_point(&staged(link.parent().unwrap_or(link)), true)?;
        symlink(target, staged(link)).on("link", link)?;
    }
    // The deepest first, or hiding a folder would take away the mount point of one inside it.
    for folder in layout.hidden.iter().rev() {
        mount_empty(&staged(folder))?;
    }
    File::open(stage).and_then(sys::make_read_only).step("make the root read-only")?;
    // Pivoting onto itself stacks the old root on the new, from where it can be detached.
    chdir(stage).on("enter", stage)?;
    pivot_root(".", ".").step("pivot to the root")?;
    umount2(".", MntFlags::MNT_DETACH).step("detach the host's root")
}

fn current_namespace() -> Result<File> {
    File::open("/proc/self/ns/mnt").step("open the mount namespace")
}

fn mount_empty(at: &Path) -> Result<()> {
    mount(Some("tmpfs"), at, Some("tmpfs"), MsFlags::MS_NOSUID | MsFlags::MS_NODEV, Some("mode=755"))
        .on("mount a tmpfs at", at)
}

fn make_mount_point(path: &Path, is_folder: bool) -> Result<()> {
    let made = match path.parent() {
        Some(parent) if !is_folder => fs::create_dir_all(parent).and_then(|()| fs::write(path, "")),
        _ => fs::create_dir_all(path),
    };
    made.on("create the mount point", path)
}
