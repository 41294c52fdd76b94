//! What the host offers: its cgroups, cores and memory, and the name that reports record for it.

use std::collections::BTreeMap;

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu};

use super::error::StartError;
use super::pool::MemoryBudget;
use crate::cgroup::CgroupTree;
use crate::config::{Config, EnforcementChoice};
use crate::error::{Error, Result};
use crate::model::{Enforcement, Isolation, Provenance, Size};
use crate::sys::{self, procfs};

/// The enforcement that the daemon was able to set up.
pub struct Cgroups {
    pub enforcement: Enforcement,
    pub tree: Option<CgroupTree>,
    /// Why `enforcement = "auto"` fell back to the watchdog.
    pub fallback: Option<Error>,
    /// Why there is no cgroup tree.
    pub no_tree: Option<Error>,
}

impl Cgroups {
    pub fn claim(choice: EnforcementChoice) -> Result<Self, StartError> {
        let fallback = match (choice != EnforcementChoice::Watchdog).then(|| CgroupTree::claim(Enforcement::Cgroup)) {
            Some(Ok(tree)) => {
                return Ok(Self { enforcement: Enforcement::Cgroup, tree: Some(tree), fallback: None, no_tree: None });
            }
            Some(Err(error)) if choice == EnforcementChoice::Cgroup => {
                return Err(StartError::NoCgroup(error));
            }
            attempt => attempt.and_then(Result::err),
        };
        let tree = CgroupTree::claim(Enforcement::Watchdog);
        Ok(Self {
            enforcement: Enforcement::Watchdog,
            fallback,
            no_tree: tree.as_ref().err().cloned(),
            tree: tree.ok(),
        })
    }
}

/// Returns how many launchers can exist at once. Each takes a uid, if the daemon isolates programs and may change uid.
pub fn uids(config: &Config) -> usize {
    let takes_uids =
        config.isolation == Isolation::Namespaces && crate::sandbox::why_uids_are_shared(config.uids).is_none();
    if takes_uids { config.uids.count as usize } else { usize::MAX }
}

/// Returns one item for each slot: the CPU that the slot is pinned to, if any.
pub fn slots(config: &Config) -> Result<Vec<Option<usize>>> {
    let slots = pin_slots(config)?;
    // An interactive case needs two uids.
    let needed = slots.len().max(2);
    if uids(config) < needed {
        return Err(Error::new(format!(
            "`uids` in the config has a count of {}, and {} slots need at least {needed}",
            config.uids.count,
            slots.len()
        )));
    }
    Ok(slots)
}

fn pin_slots(config: &Config) -> Result<Vec<Option<usize>>> {
    let (allowed, count) = (allowed_cpus(), config.slots.map(usize::from));
    let Some(cpus) = &config.cpus else {
        return Ok(vec![None; count.unwrap_or_else(|| cores(&allowed))]);
    };
    if let Some(cpu) = cpus.iter().find(|cpu| !allowed.contains(cpu)) {
        return Err(Error::new(format!(
            "`cpus` in the config names CPU {cpu}, but the daemon may use only {allowed:?}"
        )));
    }
    Ok(cpus.iter().copied().map(Some).cycle().take(count.unwrap_or(cpus.len())).collect())
}

/// Returns the CPUs that programs may run on.
pub fn cpus(config: &Config) -> Vec<usize> {
    config.cpus.clone().unwrap_or_else(allowed_cpus)
}

/// Returns the number of usable cores. SMT siblings count once, and a container's CPU quota limits the result.
pub fn cores(cpus: &[usize]) -> usize {
    within_quota(by_core(cpus).len())
}

/// Returns how many CPUs the daemon can keep busy at once, with SMT siblings counted separately.
pub fn usable_cpus() -> usize {
    within_quota(allowed_cpus().len())
}

/// Returns the CPUs of each core that a launcher may have its home on. With `cpus` in the config there are none, because
/// the programs are then pinned to CPUs that should have no other work.
pub fn home_cores(config: &Config) -> Vec<Vec<usize>> {
    if config.cpus.is_some() {
        return Vec::new();
    }
    // The list starts after the daemon's current core, so that several daemons on one host do not all prefer the same core.
    let mut cores = by_core(&allowed_cpus());
    let own = cores.iter().position(|cpus| cpus.contains(&sched_getcpu()));
    cores.rotate_left(own.map_or(0, |own| own + 1));
    cores
}

/// Groups the CPUs that are SMT siblings.
fn by_core(cpus: &[usize]) -> Vec<Vec<usize>> {
    let mut cores = BTreeMap::<_, Vec<_>>::new();
    for &cpu in cpus {
        let siblings = procfs::read(format!("/sys/devices/system/cpu/cpu{cpu}/topology/core_cpus_list"));
        cores.entry(siblings.unwrap_or_else(|| cpu.to_string())).or_default().push(cpu);
    }
    cores.into_values().collect()
}

fn within_quota(cpus: usize) -> usize {
    cpus.min(crate::cgroup::cpu_quota().unwrap_or(usize::MAX)).max(1)
}

fn allowed_cpus() -> Vec<usize> {
    let allowed = sched_getaffinity(None).unwrap_or_default();
    (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect()
}

pub fn memory() -> Size {
    Size(sys::host_memory())
}

/// The host's memory, or less if the daemon's cgroup or one above it has a lower `memory.max`.
pub fn usable_memory() -> Size {
    memory().min(crate::cgroup::memory_quota().unwrap_or(memory()))
}

pub fn memory_budget(config: &Config) -> MemoryBudget {
    match config.memory_budget {
        Some(stated) => MemoryBudget { usual: stated, with_extra_slot: stated },
        None => MemoryBudget { usual: Size(usable_memory().0 / 4 * 3), with_extra_slot: usable_memory() },
    }
}

pub fn provenance(config: &Config) -> Provenance {
    let (names, in_fleet) = (rustix::system::uname(), config.fleet.as_ref().map(|fleet| fleet.host.clone()));
    Provenance {
        admitted: None,
        started: None,
        finished: sys::timestamp(),
        host: in_fleet.unwrap_or_else(|| names.nodename().to_string_lossy().into_owned()),
        kernel: names.release().to_string_lossy().into_owned(),
        judged: env!("CARGO_PKG_VERSION").to_owned(),
    }
}
