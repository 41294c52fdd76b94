//! Measures the CPU time of a program that has no cgroup, from the clocks of its processes.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use nix::errno::Errno;
use nix::time::ClockId;
use nix::unistd::{Pid, getpid};

use super::unseen::UnseenFaults;
use crate::error::{Context, Result};
use crate::model::Time;
use crate::sys::procfs;
use crate::sys::trace::Tracer;

/// A parent that waits for its child is credited with the child's CPU time, but a parent that ignores SIGCHLD is not.
/// So the program is traced as soon as a sample finds a second process or a shared mapping. Each process's clock is
/// then read when that process ends.
#[derive(Default)]
pub struct CpuTime {
    /// Each process's own CPU time, when it was last seen.
    seen: HashMap<Pid, Duration>,
    /// The time of processes that are not in `seen`.
    earlier: Duration,
    pub tracer: Option<Tracer>,
    /// Set if the host did not allow the program to be traced.
    is_untraced: bool,
    /// Set once a process has ended without its CPU time being credited to a parent.
    has_lost_a_child: bool,
    /// The processes that the last sample found.
    listed: Vec<Pid>,
    /// The page faults of all children that were waited for, at the last two samples. Every child has some faults, so
    /// this total grows whenever a parent is credited with a child.
    credited_faults: [u64; 2],
    pub unseen_faults: UnseenFaults,
}

impl CpuTime {
    /// Takes a first reading of the host's page faults. Call this before the program starts.
    pub fn start_measuring() -> Self {
        Self { unseen_faults: UnseenFaults::new(), ..Self::default() }
    }

    /// Returns the CPU time so far. `processes` must list parents before their children. Then a child that is reaped
    /// during the walk is missed in this one sample, and is never counted twice.
    pub fn read(&mut self, init: Pid, processes: &[Pid]) -> Time {
        let (mut ticks, mut faults, mut own_faults) = (0, 0, 0);
        for (pid, stat) in [init].iter().chain(processes).filter_map(|&pid| Some((pid, procfs::stat(pid)?))) {
            (ticks, faults) = (ticks + stat.childrens_ticks, faults + stat.childrens_minor_faults);
            if pid != init {
                (ticks, own_faults) = (ticks + stat.ticks, own_faults + stat.minor_faults);
            }
        }
        // A child can be listed, and then be reaped before its parent is read. So the credit may show one sample early.
        let [two_samples_ago, last] = self.credited_faults;
        let is_gone = |pid: &Pid| !processes.contains(pid) && procfs::stat(*pid).is_none();
        self.has_lost_a_child |= faults == two_samples_ago && !processes.is_empty() && self.listed.iter().any(is_gone);
        (self.listed, self.credited_faults) = (processes.to_vec(), [last, faults]);
        if self.tracer.is_none() || self.is_untraced {
            self.unseen_faults.sample(processes, own_faults);
        }

        processes.iter().for_each(|&pid| self.record_clock(pid));
        Time::from_micros(ticks * 1_000_000 / rustix::param::clock_ticks_per_second()).max(self.seen_in_all())
    }

    /// Whether the time of some children is missing.
    pub fn is_incomplete(&self) -> bool {
        self.is_untraced && self.has_lost_a_child
    }

    pub fn seen_in_all(&self) -> Time {
        (self.earlier + self.seen.values().sum::<Duration>()).into()
    }

    /// Starts to trace every thread of the program. Later calls do nothing.
    pub fn start_tracing(&mut self, init: Pid, list: impl Fn() -> Result<Vec<Pid>>) -> Result<()> {
        if self.tracer.is_some() {
            return Ok(());
        }
        let tracer = Tracer::new().step("watch for SIGCHLD")?;
        let (mut tried, mut processes) = (HashSet::new(), Vec::new());
        let mut has_grown = true;
        // A thread that is not traced yet can start another thread, so repeat until no new thread appears.
        while std::mem::take(&mut has_grown) {
            processes = list()?;
            for thread in processes.iter().flat_map(|&pid| procfs::threads(pid)).filter_map(|it| procfs::thread_id(&it))
            {
                if tried.insert(thread) {
                    let followed = tracer.follow(thread);
                    has_grown |= followed.is_ok();
                    self.is_untraced |= followed.is_err_and(|error| error != Errno::ESRCH && needs_following(thread));
                }
            }
        }
        let so_far = Duration::from(self.read(init, &processes));
        self.seen.retain(|pid, _| processes.contains(pid));
        (self.earlier, self.tracer) = (so_far.saturating_sub(self.seen.values().sum()), Some(tracer));
        Ok(())
    }

    /// Handles the traced threads that have stopped or ended. Call this when the tracer is readable.
    pub fn serve_tracer(&mut self) -> Result<()> {
        let tracer = self.tracer.take();
        let served = tracer.iter().try_for_each(|tracer| tracer.serve(|ended| self.record_clock(ended)));
        self.tracer = tracer;
        served.step("follow the program's processes")
    }

    /// Records a process's CPU time. This does nothing for the id of any thread but a process's first.
    fn record_clock(&mut self, pid: Pid) {
        if let Ok(now) = ClockId::pid_cpu_clock_id(pid).and_then(ClockId::now).map(Duration::from) {
            // If the clock went backwards, a new process has reused the pid.
            self.earlier += self.seen.insert(pid, now).filter(|&before| before > now).unwrap_or_default();
        }
    }
}

/// Whether a failure to trace this thread matters. The kernel also refuses to trace a thread that has ended, or that
/// this process already traces.
fn needs_following(thread: Pid) -> bool {
    procfs::read(format!("/proc/{thread}/status")).is_some_and(|status| {
        let is_followed = procfs::number(&status, "TracerPid:") == Some(getpid().as_raw().cast_unsigned().into());
        !is_followed && procfs::number(&status, "RssAnon:").is_some()
    })
}
