//! Binds a launcher to one CPU, together with its init and its zygotes. `exec::home` says when and why.
//!
//! A program is never bound. Its process takes all of the daemon's CPUs back before it runs any of the program's code.

use std::cell::Cell;

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::{Pid, getppid};

const THIS_PROCESS: Pid = Pid::from_raw(0);

/// The CPU of this process. Its init may be bound only while this process is, because a program's process inherits from init.
#[derive(Default)]
pub(super) struct CpuBinding {
    cpu: Cell<Option<usize>>,
    has_been_bound: Cell<bool>,
}

impl CpuBinding {
    pub fn is_bound(&self) -> bool {
        self.cpu.get().is_some()
    }

    /// Changes nothing if the daemon may no longer use that CPU, or if this process may not choose its CPUs.
    pub fn bind(&self, cpu: usize, init: Option<Pid>) {
        let is_allowed = || daemons_cpus().and_then(|all| all.is_set(cpu)) == Ok(true);
        if self.cpu.get() != Some(cpu) && is_allowed() && move_to(cpu, THIS_PROCESS).is_ok() {
            self.cpu.set(Some(cpu));
            self.has_been_bound.set(true);
            init.and_then(|init| move_to(cpu, init).ok());
        }
    }

    /// Gives all the CPUs back to this process and to the `others`.
    pub fn unbind(&self, others: impl Iterator<Item = Pid>) -> nix::Result<()> {
        if self.is_bound() {
            let all = daemons_cpus()?;
            others.chain([THIS_PROCESS]).try_for_each(|process| sched_setaffinity(process, &all))?;
            self.cpu.set(None);
        }
        Ok(())
    }

    /// Binds or unbinds a zygote to match this process. Only a failure to unbind it matters.
    pub fn share_with(&self, zygote: Pid) -> nix::Result<()> {
        match self.cpu.get() {
            Some(cpu) => move_to(cpu, zygote).or(Ok(())),
            None if self.has_been_bound.get() => sched_setaffinity(zygote, &daemons_cpus()?),
            None => Ok(()),
        }
    }

    /// Returns the mask that a program's process has to set, if it may inherit a binding.
    pub fn mask_to_restore(&self) -> nix::Result<Option<Vec<u8>>> {
        let bytes = |all: CpuSet| {
            // SAFETY: a `CpuSet` is a transparent `cpu_set_t`, which is an array of integers without padding.
            unsafe { std::slice::from_raw_parts((&raw const all).cast::<u8>(), size_of::<CpuSet>()) }.to_vec()
        };
        self.is_bound().then(|| daemons_cpus().map(bytes)).transpose()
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
