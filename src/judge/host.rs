//! What the host offers: its cgroups, cores and memory, and its name for the record.

use std::collections::BTreeSet;

use rustix::thread::{CpuSet, sched_getaffinity};

use crate::cgroup::Tree;
use crate::config::{Config, EnforcementChoice};
use crate::model::{Enforcement, Provenance, Size};
use crate::sys::{Context, Error, Result, procfs};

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

/// What is wrong with a config only on this host.
pub fn check_config(config: &Config) -> Result<()> {
    if let Some(fleet) = &config.fleet {
        let files = [
            ("password", &fleet.password_file),
            ("ca", &fleet.ca_file),
            ("cert", &fleet.cert_file),
            ("key", &fleet.key_file),
        ];
        for (key, file) in files.into_iter().filter_map(|(key, file)| Some((key, file.as_ref()?))) {
            let fault = match std::fs::read_to_string(file).on("read", file) {
                Err(error) => error.0,
                Ok(text) if text.trim().is_empty() => format!("{} is empty", file.display()),
                Ok(text) if key != "password" && !text.contains("-----BEGIN ") => {
                    format!("{} is not PEM", file.display())
                }
                Ok(_) => continue,
            };
            return Err(Error(format!("fleet.{key}_file: {fault}")));
        }
    }
    // Slots take the first that are free, and there are at most this many slots.
    let mut uids = (config.uids.first..).take(config.uids.count.min(1_024) as usize);
    match uids.find_map(|uid| nix::unistd::User::from_uid(uid.into()).ok().flatten()) {
        Some(user) => Err(Error(format!("`uids` in the config includes {}, the account {}", user.uid, user.name))),
        None => slots(config).map(drop),
    }
}

/// For each slot, the CPU that it is pinned to.
pub fn slots(config: &Config) -> Result<Vec<Option<usize>>> {
    let (allowed, count) = (allowed_cpus(), config.slots.map(usize::from));
    let Some(cpus) = &config.cpus else {
        return Ok(vec![None; count.unwrap_or_else(|| cores(&allowed))]);
    };
    if let Some(cpu) = cpus.iter().find(|cpu| !allowed.contains(cpu)) {
        return Err(Error(format!("`cpus` in the config names CPU {cpu}, but the daemon may use only {allowed:?}")));
    }
    Ok(cpus.iter().copied().map(Some).cycle().take(count.unwrap_or(cpus.len())).collect())
}

/// Those that programs may run on.
pub fn cpus(config: &Config) -> Vec<usize> {
    config.cpus.clone().unwrap_or_else(allowed_cpus)
}

/// Counts SMT siblings once, and heeds a container's CPU quota.
pub fn cores(cpus: &[usize]) -> usize {
    let core = |cpu: &usize| {
        procfs::read(format!("/sys/devices/system/cpu/cpu{cpu}/topology/core_cpus_list"))
            .unwrap_or_else(|| cpu.to_string())
    };
    cpus.iter().map(core).collect::<BTreeSet<_>>().len().min(crate::cgroup::cpu_quota().unwrap_or(usize::MAX)).max(1)
}

fn allowed_cpus() -> Vec<usize> {
    let allowed = sched_getaffinity(None).unwrap_or_default();
    (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect()
}

pub fn memory() -> Size {
    let info = rustix::system::sysinfo();
    Size(info.totalram * u64::from(info.mem_unit))
}

/// RFC 3339, in UTC, and of a fixed length, so that times sort as text.
pub fn now() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}

pub fn provenance(config: &Config) -> Provenance {
    let (names, in_fleet) = (rustix::system::uname(), config.fleet.as_ref().map(|fleet| fleet.host.clone()));
    Provenance {
        finished: now(),
        host: in_fleet.unwrap_or_else(|| names.nodename().to_string_lossy().into_owned()),
        kernel: names.release().to_string_lossy().into_owned(),
        judged: env!("CARGO_PKG_VERSION").to_owned(),
    }
}
