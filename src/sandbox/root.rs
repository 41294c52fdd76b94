//! Read-only roots. Each is built once per launcher, kept as a mount namespace, and copied per execution.

use std::collections::{BTreeSet, VecDeque};
use std::fs::{self, File};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::errno::Errno;
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, setns, unshare};
use nix::unistd::{chdir, pivot_root};

use super::{HOST_NAME, Layout, NONE, PROGRAM_FOLDER, WORK_FOLDER, bind};
use crate::error::{Context, Result};
use crate::sys;

/// Each language in use has two roots. Those that were used longest ago make room for new ones.
const MAX_KEPT: usize = 256;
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
    kept: VecDeque<(Arc<Layout>, File)>,
    /// The uid that programs have.
    uid: u32,
}

impl Roots {
    pub fn new(uid: u32) -> Result<Self> {
        Ok(Self { home: current_namespace()?, kept: VecDeque::new(), uid })
    }

    /// Returns the root for `layout`, and builds it if it is not cached. `stage` is any folder that no layout shows.
    pub fn prepare(&mut self, layout: &Arc<Layout>, stage: &Path) -> Result<BorrowedFd<'_>> {
        if let Some(index) = self.kept.iter().position(|(kept, _)| kept == layout) {
            self.kept.make_contiguous()[..=index].rotate_right(1);
            return Ok(self.kept[0].1.as_fd());
        }
        unshare(CloneFlags::CLONE_NEWNS).step("create a mount namespace")?;
        let built = current_namespace().and_then(|namespace| build(layout, stage, self.uid).map(|()| namespace));
        setns(&self.home, CloneFlags::CLONE_NEWNS).step("return to the launcher's mount namespace")?;
        self.kept.truncate(MAX_KEPT - 1);
        self.kept.push_front((layout.clone(), built?));
        Ok(self.kept[0].1.as_fd())
    }
}

fn build(layout: &Layout, stage: &Path, uid: u32) -> Result<()> {
    let staged = |path: &Path| stage.join(path.strip_prefix("/").unwrap_or(path));
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE).step("cut the root off from later mounts")?;
    mount_empty(stage)?;
    for folder in ["/proc", "/tmp", "/dev/shm", WORK_FOLDER, PROGRAM_FOLDER] {
        make_mount_point(&staged(Path::new(folder)), true)?;
    }
    make_mount_point(&staged(Path::new("/etc")), true)?;
    for (path, text) in account_files(uid).into_iter().filter(|(path, _)| !layout.links.contains_key(Path::new(path))) {
        fs::write(staged(Path::new(path)), text).on("write", path)?;
    }
    // A folder comes before the paths inside it, because mounts and hidden folders can be inside each other.
    let in_order: BTreeSet<_> = layout.binds.iter().chain(&layout.hidden).map(PathBuf::as_path).collect();
    for path in in_order.into_iter().chain(DEVICES.map(Path::new)) {
        if layout.hidden.contains(path) {
            mount_empty(&staged(path))?;
        } else {
            make_mount_point(&staged(path), path.is_dir())?;
            bind(path, &staged(path))?;
        }
    }
    let links = layout.links.iter().map(|(link, target)| (link.as_path(), target.as_path()));
    for (link, target) in links.chain(DEVICE_LINKS.map(|(link, target)| (Path::new(link), Path::new(target)))) {
        make_mount_point(&staged(link.parent().unwrap_or(link)), true)?;
        symlink(target, staged(link)).on("link", link)?;
    }
    File::open(stage).and_then(sys::make_read_only).step("make the root read-only")?;
    // Pivoting to the same folder stacks the old root on top of the new one, where it can be unmounted.
    chdir(stage).on("enter", stage)?;
    match pivot_root(".", ".") {
        Ok(()) => umount2(".", MntFlags::MNT_DETACH).step("detach the host's root"),
        // Docker's default seccomp profile refuses pivot_root. The new root then covers the old one, and whoever enters
        // the namespace starts at the new one. To get below it, a program would need a capability.
        Err(Errno::EPERM | Errno::ENOSYS) => {
            mount(Some("."), "/", NONE, MsFlags::MS_MOVE, NONE).step("move the root into place")
        }
        Err(error) => Err(error).step("pivot to the root"),
    }
}

/// The files that a program needs to look up its own user, group and host by name. They reveal nothing of the real
/// host.
fn account_files(uid: u32) -> [(&'static str, String); 3] {
    [
        ("/etc/passwd", format!("root:x:0:0::/:/bin/sh\nprogram:x:{uid}:{uid}::/tmp:/bin/sh\n")),
        ("/etc/group", format!("root:x:0:\nprogram:x:{uid}:\n")),
        ("/etc/hosts", format!("127.0.0.1 localhost {HOST_NAME}\n")),
    ]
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
