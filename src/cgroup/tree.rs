//! The subtree that one daemon owns, directly below its own cgroup.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};
use uuid::Uuid;

use super::delegation::{check_delegated, own_cgroup};
use super::{destroy, write};
use crate::error::{Context, Error, Result};
use crate::model::Enforcement;
use crate::sys::procfs;

const PREFIX: &str = "judged-";

/// The daemon's subtree. Its folder is locked while the daemon lives, so that other daemons do not remove it.
pub struct CgroupTree {
    own: PathBuf,
    path: PathBuf,
    moved_in: bool,
    _lock: File,
}

impl CgroupTree {
    /// For `watchdog` the tree has no controllers, and serves only to count CPU time and to kill.
    pub fn claim(enforcement: Enforcement) -> Result<Self> {
        let own = own_cgroup()?;
        if enforcement == Enforcement::Cgroup {
            check_delegated(&own)?;
        }
        // To move a process, the daemon needs this permission on the common ancestor of the old and the new cgroup.
        access(&own.join("cgroup.procs"), AccessFlags::W_OK).on("write to the cgroup", &own)?;
        sweep(&own);
        let mut tree = Self::create(own)?;
        if !tree.path.join("cgroup.kill").exists() {
            return Err(Error::new("this kernel has no cgroup.kill, which came with Linux 5.14"));
        }
        if enforcement == Enforcement::Cgroup {
            tree.enable_controllers()?;
        }
        Ok(tree)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns how many cgroups below this tree have been removed, but not yet freed by the kernel.
    pub fn dying_cgroups(&self) -> Option<u64> {
        procfs::number(&procfs::read(self.path.join("cgroup.stat"))?, "nr_dying_descendants")
    }

    fn create(own: PathBuf) -> Result<Self> {
        loop {
            let path = own.join(format!("{PREFIX}{}", Uuid::new_v4().simple()));
            fs::create_dir(&path).on("create the cgroup", &path)?;
            // Until the new cgroup is locked, another daemon may remove it as abandoned. In that case, try again.
            match File::open(&path) {
                Ok(lock) if lock.try_lock().is_ok() && path.exists() => {
                    return Ok(Self { own, path, moved_in: false, _lock: lock });
                }
                Err(error) if path.exists() => return Err(error).on("open", &path),
                _ => destroy(&path).ok(),
            };
        }
    }

    /// A cgroup that enables controllers for its children may hold no process, so the daemon first moves to a leaf.
    fn enable_controllers(&mut self) -> Result<()> {
        let leaf = self.path.join("daemon");
        fs::create_dir(&leaf).on("create the cgroup", &leaf)?;
        write(&leaf.join("cgroup.procs"), "0")?;
        self.moved_in = true;
        match fs::write(self.own.join("cgroup.subtree_control"), "+memory +pids") {
            Err(error) if error.kind() == std::io::ErrorKind::ResourceBusy => {
                return Err(Error::new(format!("other processes share the cgroup {}", self.own.display())));
            }
            result => result.on("enable the memory and pids controllers of", &self.own)?,
        }
        write(&self.path.join("cgroup.subtree_control"), "+memory +pids")?;
        // Where `cpu` is delegated too, each execution gets an equal share, however many threads it starts.
        [&self.own, &self.path].iter().try_for_each(|path| write(&path.join("cgroup.subtree_control"), "+cpu")).ok();
        Ok(())
    }

    fn move_out(&self) -> Result<()> {
        let procs = self.own.join("cgroup.procs");
        write(&procs, "0").or_else(|_| {
            // The kernel refuses to disable the controllers while another daemon below the same cgroup still uses them.
            write(&self.path.join("cgroup.subtree_control"), "-memory -pids -cpu")?;
            write(&self.own.join("cgroup.subtree_control"), "-memory -pids -cpu")?;
            write(&procs, "0")
        })
    }
}

impl Drop for CgroupTree {
    fn drop(&mut self) {
        let outside = if self.moved_in { self.move_out() } else { Ok(()) };
        if let Err(error) = outside.and_then(|()| destroy(&self.path)) {
            tracing::warn!(%error, "left a cgroup for the next daemon to sweep");
        }
    }
}

/// Removes the trees of dead daemons.
fn sweep(own: &Path) {
    for entry in fs::read_dir(own).into_iter().flatten().flatten() {
        let is_tree = entry
            .file_name()
            .to_str()
            .and_then(|name| name.strip_prefix(PREFIX))
            .is_some_and(|id| Uuid::try_parse(id).is_ok());
        if is_tree
            && let Ok(lock) = File::open(entry.path())
            && lock.try_lock().is_ok()
            && let Err(error) = destroy(&entry.path())
        {
            tracing::warn!(%error, "could not sweep what a dead daemon left");
        }
    }
}
