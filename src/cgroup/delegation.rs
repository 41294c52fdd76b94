//! Finds the daemon's own v2 cgroup, and checks that the controllers for `cgroup` enforcement are delegated to it.

use std::path::{Path, PathBuf};

use procfs_core::process::MountInfo;

use super::read;
use crate::error::{Error, Result};
use crate::model::Size;
use crate::sys::procfs;

pub fn own_cgroup() -> Result<PathBuf> {
    let text = |path| procfs::read(path).unwrap_or_default();
    locate(&text("/proc/self/mountinfo"), &text("/proc/self/cgroup"))
        .ok_or_else(|| Error::new("this host has no cgroup v2 tree mounted"))
}

fn locate(mountinfo: &str, membership: &str) -> Option<PathBuf> {
    let own = Path::new(membership.lines().find_map(|line| line.strip_prefix("0::"))?);
    // From outside its cgroup namespace, a process sees its path begin with "/..".
    if own.starts_with("/..") {
        return None;
    }
    let mounts = mountinfo.lines().filter_map(|line| MountInfo::from_line(line).ok());
    mounts
        .filter(|mount| mount.fs_type == "cgroup2")
        .find_map(|mount| Some(mount.mount_point.join(own.strip_prefix(mount.root).ok()?).components().collect()))
}

/// Returns how many whole CPUs `cpu.max` allows the daemon, or `None` if there is no limit. The standard library's
/// `available_parallelism` would read cgroup v1 for this.
pub fn cpu_quota() -> Option<usize> {
    let quota = |folder: &Path| {
        let text = procfs::read(folder.join("cpu.max"))?;
        let (quota, period) = text.trim().split_once(' ')?;
        quota.parse::<usize>().ok()?.checked_div(period.parse().ok()?)
    };
    own_cgroup().ok()?.ancestors().filter_map(quota).min()
}

/// The lowest `memory.max` of the daemon's cgroup and of those above it, if any has one.
pub fn memory_quota() -> Option<Size> {
    let quota = |folder: &Path| procfs::read(folder.join("memory.max"))?.trim().parse().ok().map(Size);
    own_cgroup().ok()?.ancestors().filter_map(quota).min()
}

pub fn check_delegated(own: &Path) -> Result<()> {
    let offered = read(&own.join("cgroup.controllers"))?;
    let missing: Vec<_> =
        ["memory", "pids"].into_iter().filter(|&name| !offered.split_whitespace().any(|has| has == name)).collect();
    if !missing.is_empty() {
        return Err(Error::new(format!("the v2 cgroup {} has no {} controller", own.display(), missing.join(" or "))));
    }
    // Root can write to a unit's cgroup without delegation, but systemd would undo the changes at its next reload.
    let is_unit = own.extension().is_some_and(|kind| kind == "service" || kind == "scope" || kind == "slice");
    let marked = |folder: &Path| {
        ["trusted.delegate", "user.delegate"]
            .iter()
            .any(|&name| rustix::fs::getxattr(folder, name, &mut [0; 8]).is_ok())
    };
    if is_unit && nix::unistd::geteuid().is_root() && !own.ancestors().any(marked) {
        return Err(Error::new(format!("systemd has not delegated {}", own.display())));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_v2_tree_is_ever_located() {
        let v1 = "40 36 0:36 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n";
        let hybrid = format!("{v1}46 36 0:42 / /sys/fs/cgroup/unified rw shared:5 - cgroup2 cgroup2 rw\n");
        let container = "9 8 0:2 /docker/a /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n";
        for (mountinfo, membership, expected) in [
            (v1, "4:memory:/a\n0::/\n", None),
            (&hybrid, "4:memory:/a\n0::/\n", Some("/sys/fs/cgroup/unified")),
            (&hybrid, "0::/b/c.service\n", Some("/sys/fs/cgroup/unified/b/c.service")),
            (&hybrid, "0::/../b\n", None),
            (container, "0::/docker/a/b\n", Some("/sys/fs/cgroup/b")),
            (container, "0::/docker/other\n", None),
        ] {
            assert_eq!(locate(mountinfo, membership), expected.map(PathBuf::from), "{membership}");
        }
    }
}
