//! A running program's processes, CPU time and time spent waiting for a CPU.

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use nix::time::ClockId;
use nix::unistd::Pid;

use super::waits::{Schedule, Thread, Waits};
use crate::cgroup::Group;
use crate::model::Time;
use crate::sys::launch::Init;
use crate::sys::{Result, procfs};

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
    waits: Waits,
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
            waits: Waits::default(),
        }
    }

    pub fn processes(&self) -> Result<Vec<Pid>> {
        // Init comes first, so a process that passes to it meanwhile is not listed twice.
        let parents = [self.init].into_iter().chain(self.forker);
        self.group.map_or_else(|| Ok(parents.flat_map(procfs::descendants).collect()), Group::processes)
    }

    pub fn cpu(&mut self) -> Result<Time> {
        // Without a cgroup, nothing else would remember what a thread waited once it has exited.
        self.group.map_or_else(|| self.sample(), Group::cpu)
    }

    /// Looks at each thread's waiting, and gives the CPU time.
    fn sample(&mut self) -> Result<Time> {
        let processes = self.processes()?;
        let read = |thread: PathBuf| {
            let id = thread.file_name()?.to_str()?.parse().ok()?;
            let is_asleep = procfs::state(&thread)? != 'R';
            Some(Thread { id, is_asleep, schedule: Schedule::parse(&procfs::read(thread.join("schedstat"))?)? })
        };
        let threads: Vec<_> = processes.iter().copied().flat_map(procfs::threads).filter_map(read).collect();
        let cpu = self.group.map_or_else(|| Ok(self.cpu_of(processes)), Group::cpu)?;
        self.waits.see(&threads, cpu);
        Ok(cpu)
    }

    fn cpu_of(&mut self, processes: Vec<Pid>) -> Time {
        // utime, stime, cutime and cstime. Parents are read first, so a child that is reaped
        // during the walk is missed this once, and never counted twice.
        let ticks = |pid, first| {
            procfs::stat(pid).and_then(|fields| Some(fields.get(first..15)?.iter().sum::<u64>())).unwrap_or(0)
        };
        let reaped = ticks(self.init, 13);
        let total = reaped + processes.iter().map(|&pid| ticks(pid, 11)).sum::<u64>();
        // A parent that ignores SIGCHLD is never credited with its children's time.
        let own_time = |pid| Some((pid, ClockId::pid_cpu_clock_id(pid).and_then(ClockId::now).ok()?.into()));
        self.seen.extend(processes.into_iter().filter_map(own_time));
        let credited = Time::from_micros(total * 1_000_000 / rustix::param::clock_ticks_per_second());
        credited.max(self.seen.values().sum::<Duration>().into())
    }

    /// The most that any one process has been charged by timer ticks, which is what RLIMIT_CPU goes by.
    pub fn ticks(&self) -> Result<Duration> {
        // The kernel's `MAKE_PROCESS_CPUCLOCK(pid, CPUCLOCK_PROF)`, which libc does not offer.
        let read = |pid: Pid| ClockId::from_raw(!pid.as_raw() << 3).now().ok().map(Duration::from);
        Ok(self.processes()?.into_iter().filter_map(read).max().unwrap_or_default())
    }

    /// A lower bound on the time that other work on the host has taken from the program.
    pub fn cpu_wait(&mut self, may_have_blocked_on_output: bool) -> Result<Time> {
        let cpu = self.sample()?;
        // Pressure also covers threads that were never seen, but averages over the CPUs they ran on.
        let wait = self.waits.total().max(self.group.and_then(Group::cpu_stall).unwrap_or_default());
        // While the launcher waits, so does a program whose pipe is full.
        let reader = waited(self.launcher).saturating_sub(self.launcher_wait).saturating_sub(cpu);
        Ok(if may_have_blocked_on_output { wait.max(reader) } else { wait })
    }
}

fn waited(schedstat: Option<&File>) -> Time {
    schedstat.and_then(|file| Schedule::parse(&procfs::read_again(file).ok()?)).unwrap_or_default().waited
}
