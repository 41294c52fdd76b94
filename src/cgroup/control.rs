//! The only module that uses cgroups-rs. It sets limits on a group that already exists, kills it and deletes it.
//!
//! The crate's own hierarchies would pick v1 on a hybrid host and write to every ancestor, and its
//! readers turn errors into 0. `clippy.toml` bans all of that.

#![expect(clippy::disallowed_types, reason = "a `Cgroup` is only ever loaded here, never cloned or defaulted")]

use std::path::{Path, PathBuf};

use cgroups_rs::fs::memory::MemController;
use cgroups_rs::fs::pid::PidController;
use cgroups_rs::fs::{Cgroup, Hierarchy, MaxValue, Subsystem};

use crate::error::{Context, Error, Result};
use crate::model::Size;

/// A v2 hierarchy whose root is a folder that the daemon owns.
#[derive(Debug, Clone)]
struct Owned(PathBuf);

impl Hierarchy for Owned {
    fn subsystems(&self) -> Vec<Subsystem> {
        vec![
            Subsystem::Mem(MemController::new(self.root(), self.root(), true)),
            Subsystem::Pid(PidController::new(self.root(), self.root(), true)),
        ]
    }

    fn root(&self) -> PathBuf {
        self.0.clone()
    }

    fn root_control_group(&self) -> Cgroup {
        Cgroup::load(Box::new(self.clone()), "")
    }

    fn parent_control_group(&self, _child: &str) -> Cgroup {
        self.root_control_group()
    }

    fn v2(&self) -> bool {
        true
    }
}

pub struct Control<'a> {
    path: &'a Path,
    cgroup: Cgroup,
}

impl<'a> Control<'a> {
    pub fn of(path: &'a Path) -> Result<Self> {
        match (path.parent(), path.file_name().and_then(|name| name.to_str())) {
            (Some(parent), Some(name)) => {
                Ok(Self { path, cgroup: Cgroup::load(Box::new(Owned(parent.to_owned())), name) })
            }
            _ => Err(Error::new(format!("{} is not a cgroup of the judge's", path.display()))),
        }
    }

    pub fn limit_memory(&self, limit: Size) -> Result<()> {
        self.memory().set_limit(limit.0.cast_signed()).on("set memory.max of", self.path)
    }

    pub fn forbid_swap(&self) -> Result<()> {
        self.memory().set_memswap_limit(0).on("set memory.swap.max of", self.path)
    }

    pub fn limit_pids(&self, limit: u32) -> Result<()> {
        let pids: &PidController = self.cgroup.controller_of().expect("`Owned` lists the pids controller");
        pids.set_pid_max(MaxValue::Value(limit.into())).on("set pids.max of", self.path)
    }

    pub fn kill(&self) -> Result<()> {
        self.cgroup.kill().on("write cgroup.kill of", self.path)
    }

    pub fn delete(&self) -> Result<()> {
        self.cgroup.delete().on("remove the cgroup", self.path)
    }

    fn memory(&self) -> &MemController {
        self.cgroup.controller_of().expect("`Owned` lists the memory controller")
    }
}
