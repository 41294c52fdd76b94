//! What the host offers: its cgroups, cores and memory, and its name for the record.

use std::collections::BTreeSet;

use rustix::thread::{CpuSet, sched_getaffinity};

use crate::cgroup::Tree;
use crate::config::EnforcementChoice;
use crate::model::{Enforcement, Provenance, Size};
use crate::sys::{Error, Result, procfs};

pub const HOW_TO_DELEGATE: &str = "on a host with cgroup v2 alone, run judged as a systemd service with Delegate=yes, \
    or through `systemd-run --scope -p Delegate=yes` (with --user if you are not root); \
    a hybrid host must first boot with systemd.unified_cgroup_hierarchy=1";

/// The enforcement that the daemon has got.
pub struct Cgroups {
    pub enforcement: Enforcement,
    pub tree: Option<Tree>,
    /// Why `auto` did not get `cgroup`.
    pub fallback: Option<Error>,
    /// Why there is no tree.
    pub no_tree: Option<Error>,
}

impl Cgroups {
    pub fn claim(choice: EnforcementChoice) -> Result<Self> {
        let fallback = match (choice != EnforcementChoice::Watchdog).then(|| Tree::claim(Enforcement::Cgroup)) {
            Some(Ok(tree)) => {
                return Ok(Self { enforcement: Enforcement::Cgroup, tree: Some(tree), fallback: None, no_tree: None });
            }
            Some(Err(error)) if choice == EnforcementChoice::Cgroup => {
                return Err(Error(format!(
                    "cgroup enforcement needs a delegated cgroup v2 tree with the memory and pids controllers, but {error}. \
                     To get one: {HOW_TO_DELEGATE}. To judge without one, pass --enforcement watchdog"
                )));
            }
            attempt => attempt.and_then(Result::err),
        };
        let tree = Tree::claim(Enforcement::Watchdog);
        Ok(Self {
            enforcement: Enforcement::Watchdog,
            fallback,
            no_tree: tree.as_ref().err().cloned(),
            tree: tree.ok(),
        })
    }
}

/// The cores that this process may use, counting SMT siblings once and heeding a container's CPU quota.
pub fn physical_cores() -> usize {
    let allowed = sched_getaffinity(None).unwrap_or_default();
    let core = |cpu: usize| {
        procfs::read(format!("/sys/devices/system/cpu/cpu{cpu}/topology/core_cpus_list"))
            .unwrap_or_else(|| cpu.to_string())
    };
    let cores: BTreeSet<_> = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).map(core).collect();
    cores.len().min(crate::cgroup::cpu_quota().unwrap_or(usize::MAX)).max(1)
}

pub fn memory() -> Size {
    let info = rustix::system::sysinfo();
    Size(info.totalram * u64::from(info.mem_unit))
}

pub fn provenance() -> Provenance {
    let names = rustix::system::uname();
    Provenance {
        finished: format!("{:.3}", jiff::Timestamp::now()),
        host: names.nodename().to_string_lossy().into_owned(),
        kernel: names.release().to_string_lossy().into_owned(),
        judged: env!("CARGO_PKG_VERSION").to_owned(),
    }
}
