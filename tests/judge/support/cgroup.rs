//! A v2 cgroup for each daemon, as systemd would give it one. Nothing here touches v1.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use super::{entries, eventually, under_cgroup};

pub struct Cgroup(pub PathBuf);

impl Cgroup {
    /// `None` where the tests may not make one. The daemon then goes without, too.
    pub fn new() -> Option<Self> {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("judged-test-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let path = parent()?.join(name);
        fs::create_dir(&path).ok().map(|()| Self(path))
    }

    pub fn hand_to(&self, uid: u32) {
        for name in ["", "cgroup.procs", "cgroup.subtree_control"] {
            std::os::unix::fs::chown(self.0.join(name), Some(uid), Some(uid)).unwrap();
        }
    }

    /// Every cgroup below it, the deepest first.
    pub fn below(&self) -> Vec<PathBuf> {
        fn walk(folder: &Path) -> Vec<PathBuf> {
            entries(folder)
                .into_iter()
                .filter(|path| path.is_dir())
                .flat_map(|path| walk(&path).into_iter().chain([path]))
                .collect()
        }
        walk(&self.0)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        fs::write(self.0.join("cgroup.kill"), "1").ok();
        for path in self.below().iter().chain([&self.0]) {
            eventually("a cgroup to empty", || fs::remove_dir(path).ok());
        }
    }
}

fn parent() -> Option<&'static PathBuf> {
    static PARENT: OnceLock<Option<PathBuf>> = OnceLock::new();
    let find = || {
        let mount = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"]
            .into_iter()
            .find(|path| Path::new(path).join("cgroup.controllers").exists())?;
        let membership = fs::read_to_string("/proc/self/cgroup").ok()?;
        let own = PathBuf::from(format!("{mount}{}", membership.lines().find_map(|line| line.strip_prefix("0::"))?));
        if !under_cgroup() {
            return Some(own);
        }
        // scripts/kernel-tests has put the tests in a leaf of a scope that passes controllers down.
        own.parent().map(Path::to_owned)
    };
    PARENT.get_or_init(find).as_ref()
}
