//! Bounds how much shared memory a program can have filled, where the kernel does not tell.
//!
//! Each new page costs the program a page fault. Nothing else on the host can lower the bound.

use std::collections::HashMap;
use std::time::Duration;

use nix::time::ClockId;
use nix::unistd::Pid;

use super::amount::BYTES_PER_MICROSECOND;
use crate::sys::procfs;

#[derive(Default)]
pub struct FaultMeter {
    /// Each process's counters, when it was last seen.
    processes: HashMap<Pid, Counters>,
    /// The CPU time in which the faults are known, and the rest of the program's CPU time.
    seen_cpu: Duration,
    unseen_cpu: Duration,
    /// `ProgramTotals::unseen_faults` at the last call.
    unseen_faults: u64,
    /// Anonymous memory explains faults only as it rises above this. A measurement of it can be wrong while processes
    /// fork and exit, so counting every rise would let those errors add up.
    peak_anonymous: u64,
}

/// Figures for the whole program, since its start. They must have been read before its processes were listed.
#[derive(Clone, Copy)]
pub struct ProgramTotals {
    pub cpu: Duration,
    /// The most faults that children can have had whose time is missing from `cpu`.
    pub unseen_faults: u64,
}

#[derive(Clone, Copy, Default)]
struct Counters {
    faults: u64,
    cpu: Duration,
}

impl FaultMeter {
    /// Returns the most that the program can have filled since the last call, in bytes.
    pub fn advance(&mut self, processes: impl Iterator<Item = Pid>, totals: ProgramTotals, anonymous: u64) -> u64 {
        let mut faults = totals.unseen_faults - std::mem::replace(&mut self.unseen_faults, totals.unseen_faults);
        for (pid, now) in processes.filter_map(|pid| Some((pid, Counters::of(pid)?))) {
            // If a counter went backwards, a new process has reused the pid.
            let before = self.processes.insert(pid, now).filter(|it| it.cpu <= now.cpu && it.faults <= now.faults);
            faults += now.faults - before.unwrap_or_default().faults;
            self.seen_cpu += now.cpu.saturating_sub(before.unwrap_or_default().cpu);
        }
        // A process that has ended took its last faults with it, so all of its unseen CPU time counts as filling.
        let unseen = totals.cpu.saturating_sub(self.seen_cpu).saturating_sub(self.unseen_cpu);
        self.unseen_cpu += unseen;
        let unseen = u64::try_from(unseen.as_micros()).unwrap_or(u64::MAX).saturating_mul(BYTES_PER_MICROSECOND);

        let explained = anonymous.saturating_sub(self.peak_anonymous);
        self.peak_anonymous += explained;
        (faults * rustix::param::page_size() as u64).saturating_add(unseen).saturating_sub(explained)
    }

    /// From now on, only anonymous memory above this amount explains page faults.
    pub fn start_from(&mut self, anonymous: u64) {
        self.peak_anonymous = anonymous;
    }
}

impl Counters {
    fn of(pid: Pid) -> Option<Self> {
        // The clock is read first, so that it covers no fault that is not counted.
        let cpu = ClockId::pid_cpu_clock_id(pid).and_then(ClockId::now).ok()?.into();
        procfs::stat(pid).map(|stat| Self { faults: stat.minor_faults + stat.major_faults, cpu })
    }
}
