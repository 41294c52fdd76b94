//! Finds the daemon's own v2 cgroup, and whether it has been handed what `cgroup` enforcement needs.

use std::path::{Path, PathBuf};

use super::read;
use crate::sys::{Error, Result, procfs};

pub fn own_cgroup() -> Result<PathBuf> {
    let text = |path| procfs::read(path).unwrap_or_default();
    locate(&text("/proc/self/mountinfo"), &text("/proc/self/cgroup"))
        .ok_or_else(|| Error("this host has no cgroup v2 tree mounted".into()))
}

fn locate(mountinfo: &str, membership: &str) -> Option<PathBuf> {
    let own = Path::new(membership.lines().find_map(|line| line.strip_prefix("0::"))?);
    // From outside its cgroup namespace, a process sees its path begin with "/..".
    if own.starts_with("/..") {
        return None;
    }
    mountinfo.lines().filter(|line| line.contains(" - cgroup2 ")).find_map(|line| {
        let mut fields = line.split(' ').skip(3);
        let (root, mount_point) = (fields.next()?, fields.next()?);
        Some(Path::new(mount_point).join(own.strip_prefix(root).ok()?).components().collect())
    })
}

/// The whole CPUs that `cpu.max` leaves the daemon, if it is limited. The standard library's
/// `available_parallelism` would read cgroup v1 for this.
pub fn cpu_quota() -> Option<usize> {
    let quota = |folder: &Path| {
        let text = procfs::read(folder.join("cpu.max"))?;
        let (quota, period) = text.trim().split_once(' ')?;
        quota.parse::<usize>().ok()?.checked_div(period.parse().ok()?)
    };
    own_cgroup().ok()?.ancestors().filter_map(quota).min()
}

pub fn check_delegated(own: &Path) -> Result<()> {
    let offered = read(&own.join("cgroup.controllers"))?;
    let missing: Vec<_> =
        ["memory", "pids"].into_iter().filter(|&name| !offered.split_whitespace().any(|has| has == name)).collect();
    if !missing.is_empty() {
        return Err(Error(format!("the v2 cgroup {} has no {} controller", own.display(), missing.join(" or "))));
    }
    // Root could write there all the same, but systemd would undo it at its next reload.
    let is_unit = own.extension().is_some_and(|kind| kind == "service" || kind == "scope" || kind == "slice");
    let marked = |folder: &Path| {
        ["trusted.delegate", "user.delegate"]
            .iter()
            .any(|&name| rustix::fs::getxattr(folder, name, &mut [0; 8]).is_ok())
    };
    if is_unit && nix::unistd::geteuid().is_root() && !own.ancestors().any(marked) {
        return Err(Error(format!("systemd has not delegated {}", own.display())));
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
