//! A running program's processes, CPU time and time spent waiting for a CPU.

use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use nix::time::ClockId;
use nix::unistd::Pid;

use super::cpu_time::CpuTime;
use super::waits::{Schedule, Thread, Waits};
use crate::cgroup::ExecutionCgroup;
use crate::error::Result;
use crate::model::Time;
use crate::sys::launch::Init;
use crate::sys::{monotonic, procfs};

/// Returns the time until the next sample of the threads, for kernels that have no pressure figures. It varies from 2
/// to 10 ms with the clock's last digits, so that a program cannot synchronise with the samples.
pub fn sample_interval() -> Duration {
    Duration::from_micros(2_000 + u64::from(monotonic().subsec_nanos() % 1_000) * 8)
}

pub struct Usage<'a> {
    init: Pid,
    pub zygote: Option<Pid>,
    /// Without a cgroup, everything is read from `/proc`.
    pub group: Option<&'a ExecutionCgroup>,
    /// Whether the cgroup has pressure figures. This is `None` until it is first needed.
    has_pressure: Option<bool>,
    /// The launcher's own `schedstat`, where the kernel has one.
    launcher: Option<&'a File>,
    /// How long the launcher itself had waited for a CPU before this execution.
    launcher_wait: Time,
    /// Set once the program has filled a pipe, has made a call that the supervisor answers, or is traced.
    pub may_wait_for_supervisor: bool,
    /// This is used only if there is no cgroup.
    pub cpu_time: CpuTime,
    waits: Waits,
}

impl<'a> Usage<'a> {
    pub fn new(init: &Init, group: Option<&'a ExecutionCgroup>, launcher: Option<&'a File>) -> Self {
        Self {
            init: init.pid,
            zygote: init.zygote,
            group,
            has_pressure: None,
            launcher,
            launcher_wait: waited(launcher),
            may_wait_for_supervisor: false,
            cpu_time: if group.is_none() { CpuTime::start_measuring() } else { CpuTime::default() },
            waits: Waits::default(),
        }
    }

    pub fn processes(&self) -> Result<Vec<Pid>> {
        list(self.init, self.zygote, self.group)
    }

    pub fn cpu(&mut self) -> Result<Time> {
        if let (false, Some(group)) = (self.needs_samples(), self.group) { group.cpu() } else { self.sample() }
    }

    /// Whether threads have to be sampled. Without a cgroup's pressure figures, a thread's wait time is lost when it
    /// exits.
    pub fn needs_samples(&mut self) -> bool {
        !*self.has_pressure.get_or_insert_with(|| self.group.and_then(ExecutionCgroup::cpu_stall).is_some())
    }

    /// Makes sure that the CPU time of every later child is counted, as far as the host allows.
    pub fn count_every_child(&mut self) -> Result<()> {
        match self.group {
            Some(_) => Ok(()),
            None => self.cpu_time.start_tracing(self.init, || list(self.init, self.zygote, None)),
        }
    }

    /// Samples each thread's wait time, and returns the program's CPU time.
    fn sample(&mut self) -> Result<Time> {
        let processes = self.processes()?;
        if processes.len() > 1 {
            self.count_every_child()?;
        }
        let read = |thread: PathBuf| {
            let (id, is_asleep) = (procfs::thread_id(&thread)?.as_raw(), procfs::state(&thread)? != 'R');
            Some(Thread { id, is_asleep, schedule: Schedule::parse(&procfs::read(thread.join("schedstat"))?)? })
        };
        let threads: Vec<_> = processes.iter().copied().flat_map(procfs::threads).filter_map(read).collect();
        let cpu = self.group.map_or_else(|| Ok(self.cpu_time.read(self.init, &processes)), ExecutionCgroup::cpu)?;
        self.waits.record(&threads, cpu);
        if self.needs_samples() {
            self.waits.estimate(&threads, cpu, monotonic());
        }
        Ok(cpu)
    }

    /// Returns the highest CPU time that timer ticks have charged to any one process. RLIMIT_CPU is checked against
    /// this.
    pub fn ticks(&self) -> Result<Duration> {
        // The kernel's `MAKE_PROCESS_CPUCLOCK(pid, CPUCLOCK_PROF)`, which libc does not offer.
        let read = |pid: Pid| ClockId::from_raw(!pid.as_raw() << 3).now().ok().map(Duration::from);
        Ok(self.processes()?.into_iter().filter_map(read).max().unwrap_or_default())
    }

    /// The time that other work on the host has taken from the program.
    pub fn cpu_wait(&mut self) -> Result<Time> {
        self.sample()?;
        // Pressure also covers threads that were never sampled, but it is an average over the CPUs that they ran on.
        Ok(self.waits.total().max(self.group.and_then(ExecutionCgroup::cpu_stall).unwrap_or_default()))
    }

    /// Returns how long the program may have waited for its supervisor. `late` is the supervisor's total delay.
    pub fn supervisor_wait(&self, cpu: Time, late: Duration) -> Time {
        let queued = waited(self.launcher).saturating_sub(self.launcher_wait);
        // The program's own threads may be what kept the supervisor off the CPU.
        let wait = queued.saturating_sub(cpu).max(Time::from(late).saturating_sub(queued.min(cpu)));
        if self.may_wait_for_supervisor { wait } else { Time::default() }
    }
}

fn list(init: Pid, zygote: Option<Pid>, group: Option<&ExecutionCgroup>) -> Result<Vec<Pid>> {
    // Init is walked first, so a process that is reparented to init during the walk is not listed twice.
    let parents = [init].into_iter().chain(zygote);
    group.map_or_else(|| Ok(parents.flat_map(procfs::descendants).collect()), ExecutionCgroup::processes)
}

fn waited(schedstat: Option<&File>) -> Time {
    schedstat.and_then(|file| Schedule::parse(&procfs::read_again(file).ok()?)).unwrap_or_default().waited
}
