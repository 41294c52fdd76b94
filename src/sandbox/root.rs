//! Read-only roots. Each is built once per slot, kept as a mount namespace, and copied per execution.

use std::collections::{BTreeSet, VecDeque};
use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, setns, unshare};
use nix::unistd::{chdir, pivot_root};
use rustix::fs::CWD;
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags};

use super::{Command, Layout, NONE, PROGRAM_FOLDER, Scratch, WORK_FOLDER, bind};
use crate::sys::{self, Context, Error, Result};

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
    pub fn prepare(&mut self, layout: &Layout, stage: &Path) -> Result<()> {
        if self.kept.iter().any(|(kept, _)| kept == layout) {
            return Ok(());
        }
        unshare(CloneFlags::CLONE_NEWNS).step("create a mount namespace")?;
        let built = current_namespace().and_then(|namespace| build(layout, stage).map(|()| namespace));
        setns(&self.home, CloneFlags::CLONE_NEWNS).step("return to the launcher's mount namespace")?;
        self.kept.truncate(MOST_KEPT - 1);
        self.kept.push_front((layout.clone(), built?));
        Ok(())
    }

    /// Moves init into a private copy of the root, and adds what belongs to this execution alone.
    pub fn enter(&self, command: &Command, scratch: &Scratch) -> Result<()> {
        let kept = self.kept.iter().find(|(layout, _)| *layout == command.layout);
        let (_, root) = kept.ok_or_else(|| Error("the root was not prepared".into()))?;
        // These are made while the host is in sight: the program's files are there, and a user
        // namespace may mount proc only where it can already see one.
        let program = command.program.as_deref().map(read_only_copy).transpose()?;
        let bind = |(name, path, is_writable): &(String, PathBuf, bool)| {
            Ok((Path::new(WORK_FOLDER).join(name), if *is_writable { copy(path) } else { read_only_copy(path) }?))
        };
        let files = scratch.binds.iter().map(bind).collect::<Result<Vec<_>>>()?;
        let proc =
            new_filesystem("proc", &[("hidepid", "invisible"), ("subset", "pid")], MountAttrFlags::MOUNT_ATTR_RDONLY)?;

        setns(root, CloneFlags::CLONE_NEWNS).step("enter the root")?;
        unshare(CloneFlags::CLONE_NEWNS).step("copy the root")?;
        attach(&proc, Path::new("/proc"))?;
        if let Some(program) = &program {
            attach(program, Path::new(PROGRAM_FOLDER))?;
        }

        // The private /tmp would cover a toolchain that lives under the host's, so it is carried over.
        let under_tmp =
            command.layout.binds.iter().chain(command.layout.links.keys()).filter(|path| path.starts_with("/tmp"));
        let tops: BTreeSet<PathBuf> = under_tmp.map(|path| path.components().take(3).collect()).collect();
        let carried = tops.iter().map(|top| read_only_copy(top)).collect::<Result<Vec<_>>>()?;
        scratch.attach()?;
        files.iter().try_for_each(|(at, file)| attach(file, at))?;
        for (top, copy) in tops.iter().zip(carried) {
            let copy = File::from(copy);
            make_mount_point(top, copy.metadata().on("inspect", top)?.is_dir())?;
            attach(&copy.into(), top)?;
        }
        Ok(())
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

fn copy(path: &Path) -> Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    rustix::mount::open_tree(CWD, path, flags).on("bind", path)
}

fn read_only_copy(path: &Path) -> Result<OwnedFd> {
    let copy = copy(path)?;
    sys::make_read_only(&copy).on("protect", path)?;
    Ok(copy)
}

/// A mount that is not attached anywhere yet.
pub fn new_filesystem(kind: &str, options: &[(&str, &str)], attributes: MountAttrFlags) -> Result<OwnedFd> {
    let attributes = attributes | MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV;
    let mounted = rustix::mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC).and_then(|context| {
        options.iter().try_for_each(|&(key, value)| rustix::mount::fsconfig_set_string(&context, key, value))?;
        rustix::mount::fsconfig_create(&context)?;
        rustix::mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)
    });
    mounted.step(format_args!("mount a new {kind}"))
}

pub fn attach(mount: &OwnedFd, at: &Path) -> Result<()> {
    rustix::mount::move_mount(mount, "", CWD, at, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH).on("mount at", at)
}
