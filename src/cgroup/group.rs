//! Creates the cgroup of one execution, sets its limits, reads its counters and removes it.

use std::fs::{self, File};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::unistd::Pid;
use rustix::fs::{Mode, OFlags, openat};

use super::control::Control;
use super::{read, write};
use crate::error::{Context, Error, Result};
use crate::model::{Enforcement, Evidence, Limits, Size, Time};
use crate::sys::procfs;

/// How long to wait for killed processes to exit. Only a process that is stuck inside the kernel needs longer.
const DEATH_TIMEOUT: Duration = Duration::from_secs(30);

const EVENTS: &str = "cgroup.events";
const CPU_STAT: &str = "cpu.stat";

pub struct ExecutionCgroup {
    path: PathBuf,
    folder: File,
    /// This file and `cpu_stat` are opened in advance, because every verdict has to wait until they are read.
    events: File,
    cpu_stat: File,
    enforcement: Enforcement,
}

impl ExecutionCgroup {
    /// If this fails, the caller still has to `destroy` the path.
    pub fn create(path: &Path, enforcement: Enforcement, limits: &Limits) -> Result<Self> {
        fs::create_dir(path).on("create the cgroup", path)?;
        if enforcement == Enforcement::Cgroup {
            let control = Control::of(path)?;
            control.limit_memory(limits.memory)?;
            control.limit_pids(limits.pids)?;
            write(&path.join("memory.oom.group"), "1")?;
            // A kernel without swap accounting lacks the file, which matters only if there is swap.
            if path.join("memory.swap.max").exists() || host_has_swap() {
                control.forbid_swap()?;
            }
        }
        let folder = File::open(path).on("open", path)?;
        let [events, cpu_stat] = [EVENTS, CPU_STAT].map(|name| open_in(&folder, name).on("open", path.join(name)));
        Ok(Self { path: path.to_owned(), folder, events: events?, cpu_stat: cpu_stat?, enforcement })
    }

    pub fn processes(&self) -> Result<Vec<Pid>> {
        let mut pids: Vec<_> = procfs::pids(&read(&self.path.join("cgroup.procs"))?).collect();
        pids.sort_unstable();
        pids.dedup();
        Ok(pids)
    }

    pub fn cpu(&self) -> Result<Time> {
        counter(&self.cpu_stat, &self.path, CPU_STAT, "usage_usec").map(Time::from_micros)
    }

    /// How long all of the group's runnable tasks were kept off a CPU, where the kernel tracks it.
    pub fn cpu_stall(&self) -> Option<Time> {
        let text = read(&self.path.join("cpu.pressure")).ok()?;
        let (_, total) = text.lines().find(|line| line.starts_with("full"))?.rsplit_once("total=")?;
        total.parse().ok().map(Time::from_micros)
    }

    pub fn kill(&self) -> Result<()> {
        Control::of(&self.path)?.kill()
    }

    /// Kills the remaining processes, waits for them to exit, and writes the final counters into `evidence`.
    pub fn finish(&self, evidence: &mut Evidence) -> Result<()> {
        empty(&self.path, &self.events)?;
        evidence.cpu = self.cpu()?;
        if self.enforcement == Enforcement::Cgroup {
            [evidence.oom, evidence.oom_kill] = self.counters("memory.events", ["oom", "oom_kill"])?.map(Some);
            [evidence.pids_max] = self.counters("pids.events", ["max"])?.map(Some);
            // This file does not exist before Linux 5.19. The value that the caller measured is then kept.
            let peak = self.path.join("memory.peak");
            if peak.exists() {
                evidence.memory = Size(read(&peak)?.trim().parse().on("parse", &peak)?);
            }
        }
        Ok(())
    }

    fn counters<const N: usize>(&self, file: &str, keys: [&str; N]) -> Result<[u64; N]> {
        let path = self.path.join(file);
        let text = read(&path)?;
        let mut values = [0; N];
        for (value, key) in values.iter_mut().zip(keys) {
            *value =
                procfs::number(&text, key).ok_or_else(|| Error::new(format!("{} has no {key}", path.display())))?;
        }
        Ok(values)
    }
}

impl AsFd for ExecutionCgroup {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.folder.as_fd()
    }
}

/// Kills every process in and below a cgroup, and removes the cgroups. It is not an error if the cgroup is already
/// gone.
pub fn destroy(path: &Path) -> Result<()> {
    let control = Control::of(path)?;
    if control.delete().is_ok() || !path.exists() {
        return Ok(());
    }
    empty(path, &File::open(path.join(EVENTS)).on("open", path.join(EVENTS))?)?;
    for entry in fs::read_dir(path).on("list", path)?.flatten().filter(|entry| entry.path().is_dir()) {
        destroy(&entry.path())?;
    }
    control.delete()
}

fn empty(path: &Path, events: &File) -> Result<()> {
    let started = Instant::now();
    while started.elapsed() < DEATH_TIMEOUT {
        if counter(events, path, EVENTS, "populated")? == 0 {
            return Ok(());
        }
        Control::of(path)?.kill()?;
        // The kernel sends these notifications at least 10 ms apart, so use a shorter timeout and check again.
        poll(&mut [PollFd::new(events.as_fd(), PollFlags::POLLPRI)], 1u8).ok();
    }
    Err(Error::new(format!("the processes of {} outlived SIGKILL by {DEATH_TIMEOUT:?}", path.display())))
}

fn open_in(folder: &File, name: &str) -> rustix::io::Result<File> {
    openat(folder, name, OFlags::CLOEXEC, Mode::empty()).map(File::from)
}

/// Reads the counter `key` from the open `file`. `group` and `name` are only for error messages.
fn counter(file: &File, group: &Path, name: &str, key: &str) -> Result<u64> {
    let text = procfs::read_again(file).step(format_args!("read {}/{name}", group.display()))?;
    procfs::number(&text, key).ok_or_else(|| Error::new(format!("{}/{name} has no {key}", group.display())))
}

fn host_has_swap() -> bool {
    procfs::read("/proc/swaps").is_some_and(|swaps| swaps.lines().count() > 1)
}
