//! Keeps a launcher to one CPU, together with its init and its zygotes. `exec::home` says when and why.
//!
//! A program is never kept to that CPU. Its process takes all of the daemon's CPUs back before it runs any of the program's code.

use std::cell::Cell;

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::{Pid, getppid};

const THIS_PROCESS: Pid = Pid::from_raw(0);

/// The CPU of this process. Its init may keep to one CPU only while this process does, because a program's process inherits from init.
#[derive(Default)]
pub(super) struct CpuAffinity {
    cpu: Cell<Option<usize>>,
    has_been_one_cpu: Cell<bool>,
}

impl CpuAffinity {
    pub fn is_one_cpu(&self) -> bool {
        self.cpu.get().is_some()
    }

    /// Changes nothing if the daemon may no longer use that CPU, or if this process may not choose its CPUs.
    pub fn keep_to(&self, cpu: usize, init: Option<Pid>) {
        let is_allowed = || daemons_cpus().and_then(|all| all.is_set(cpu)) == Ok(true);
        if self.cpu.get() != Some(cpu) && is_allowed() && move_to(cpu, THIS_PROCESS).is_ok() {
            self.cpu.set(Some(cpu));
            self.has_been_one_cpu.set(true);
            init.and_then(|init| move_to(cpu, init).ok());
        }
    }

    /// Gives all the CPUs back to this process and to the `others`.
    pub fn allow_all(&self, others: impl Iterator<Item = Pid>) -> nix::Result<()> {
        if self.is_one_cpu() {
            let all = daemons_cpus()?;
            others.chain([THIS_PROCESS]).try_for_each(|process| sched_setaffinity(process, &all))?;
            self.cpu.set(None);
        }
        Ok(())
    }

    /// Gives a zygote the affinity of this process. Only a failure to give it all the CPUs matters.
    pub fn share_with(&self, zygote: Pid) -> nix::Result<()> {
        match self.cpu.get() {
            Some(cpu) => move_to(cpu, zygote).or(Ok(())),
            None if self.has_been_one_cpu.get() => sched_setaffinity(zygote, &daemons_cpus()?),
            None => Ok(()),
        }
    }

    /// Returns the mask that a program's process has to set, if it may inherit a single CPU.
    pub fn mask_to_restore(&self) -> nix::Result<Option<Vec<u8>>> {
        let bytes = |all: CpuSet| {
            // SAFETY: a `CpuSet` is a transparent `cpu_set_t`, which is an array of integers without padding.
            unsafe { std::slice::from_raw_parts((&raw const all).cast::<u8>(), size_of::<CpuSet>()) }.to_vec()
        };
        self.is_one_cpu().then(|| daemons_cpus().map(bytes)).transpose()
    }
}

/// These are read anew each time, because an operator can change the service's cpuset while it runs.
fn daemons_cpus() -> nix::Result<CpuSet> {
    sched_getaffinity(getppid())
}

fn move_to(cpu: usize, process: Pid) -> nix::Result<()> {
    let mut only = CpuSet::new();
    only.set(cpu).and_then(|()| sched_setaffinity(process, &only))
}
