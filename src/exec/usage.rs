//! A running program's processes, CPU time and time spent waiting for a CPU.

use std::collections::HashMap;
use std::fs::File;
use std::time::Duration;

use nix::time::ClockId;
use nix::unistd::Pid;

use crate::cgroup::Group;
use crate::model::Time;
use crate::sys::launch::Init;
use crate::sys::{Result, procfs};

/// How many times longer than it ran a thread that has exited is taken to have waited, at most.
const MOST_CROWDING: f64 = 20.0;

pub struct Usage<'a> {
    init: Pid,
    forker: Option<Pid>,
    /// Without one, everything is read from `/proc`.
    pub group: Option<&'a Group>,
    /// The launcher's own `schedstat`, where the kernel has one.
    launcher: Option<&'a File>,
    /// How long the launcher itself had waited for a CPU before this execution.
    launcher_wait: Time,
    /// Without a cgroup: each process's own CPU time, when it was last seen.
    seen: HashMap<Pid, Duration>,
    /// Without a cgroup: the host's CPU pressure before this execution.
    host_stall: Option<Time>,
}

impl<'a> Usage<'a> {
    pub fn new(init: &Init, group: Option<&'a Group>, launcher: Option<&'a File>) -> Self {
        Self {
            init: init.pid,
            forker: init.forker,
            group,
            launcher,
            launcher_wait: waited(launcher),
            seen: HashMap::new(),
            host_stall: group.is_none().then(host_stall).flatten(),
        }
    }

    pub fn processes(&self) -> Result<Vec<Pid>> {
        // Init comes first, so a process that passes to it meanwhile is not listed twice.
        let parents = [self.init].into_iter().chain(self.forker);
        self.group.map_or_else(|| Ok(parents.flat_map(procfs::descendants).collect()), Group::processes)
    }

    pub fn cpu(&mut self) -> Result<Time> {
        if let Some(group) = self.group {
            return group.cpu();
        }
        // utime, stime, cutime and cstime. Parents are read first, so a child that is reaped
        // during the walk is missed this once, and never counted twice.
        let ticks = |pid, first| {
            procfs::stat(pid).and_then(|fields| Some(fields.get(first..15)?.iter().sum::<u64>())).unwrap_or(0)
        };
        let reaped = ticks(self.init, 13);
        let processes = self.processes()?;
        let total = reaped + processes.iter().map(|&pid| ticks(pid, 11)).sum::<u64>();
        // A parent that ignores SIGCHLD is never credited with its children's time.
        let own_time = |pid| Some((pid, ClockId::pid_cpu_clock_id(pid).and_then(ClockId::now).ok()?.into()));
        self.seen.extend(processes.into_iter().filter_map(own_time));
        let credited = Time::from_micros(total * 1_000_000 / rustix::param::clock_ticks_per_second());
        Ok(credited.max(self.seen.values().sum::<Duration>().into()))
    }

    /// The most that any one process has been charged by timer ticks, which is what RLIMIT_CPU goes by.
    pub fn ticks(&self) -> Result<Duration> {
        // The kernel's `MAKE_PROCESS_CPUCLOCK(pid, CPUCLOCK_PROF)`, which libc does not offer.
        let read = |pid: Pid| ClockId::from_raw(!pid.as_raw() << 3).now().ok().map(Duration::from);
        Ok(self.processes()?.into_iter().filter_map(read).max().unwrap_or_default())
    }

    /// The time that other work on the host has taken from the program: a lower bound, but for `may_have_waited`.
    pub fn cpu_wait(&mut self, may_have_blocked_on_output: bool) -> Result<Time> {
        let cpu = self.cpu()?;
        // What a thread waited, less all that the program's other threads ran: that much it did
        // not bring on itself.
        let threads = self.processes()?.into_iter().flat_map(procfs::threads);
        let threads = Vec::from_iter(threads.filter_map(|thread| schedule(&procfs::read(thread.join("schedstat"))?)));
        let by_thread = threads.iter().map(|&(ran, waited)| waited.saturating_sub(cpu.saturating_sub(ran))).max();
        let of_the_exited = threads.iter().fold(cpu, |rest, &(ran, _)| rest.saturating_sub(ran));
        // Pressure also covers threads that have exited, but averages over the CPUs they ran on.
        let stall = self.group.map_or_else(|| self.may_have_waited(of_the_exited, cpu), Group::cpu_stall);
        let wait = by_thread.max(stall).unwrap_or_default();
        // While the launcher waits, so does a program whose pipe is full.
        let reader = waited(self.launcher).saturating_sub(self.launcher_wait).saturating_sub(cpu);
        Ok(if may_have_blocked_on_output { wait.max(reader) } else { wait })
    }

    /// Only a cgroup remembers what threads waited once they have exited. Without one they get the benefit of the
    /// doubt: the time in which anything on the host waited, less what the program could have caused by running.
    fn may_have_waited(&self, ran: Time, cpu: Time) -> Option<Time> {
        Some(host_stall()?.saturating_sub(self.host_stall?).saturating_sub(cpu).min(ran.times(MOST_CROWDING)))
    }
}

fn host_stall() -> Option<Time> {
    procfs::stall(&procfs::read("/proc/pressure/cpu")?, "some").map(Time::from_micros)
}

fn waited(schedstat: Option<&File>) -> Time {
    schedstat.and_then(|file| schedule(&procfs::read_again(file).ok()?)).unwrap_or_default().1
}

/// How long a thread has run, and how long it has waited on a run queue, by its `schedstat`.
fn schedule(text: &str) -> Option<(Time, Time)> {
    let mut times = text.split(' ').map(|nanos| Some(Time::from_micros(nanos.parse::<u64>().ok()? / 1_000)));
    Some((times.next()??, times.next()??))
}
