//! The cgroup of one execution: made fresh, limited, read and removed.

use std::fs::{self, File};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::unistd::Pid;

use super::control::Control;
use super::{read, write};
use crate::model::{Enforcement, Evidence, Limits, Size, Time};
use crate::sys::{Context, Error, Result, procfs};

/// How long killed processes get to go. Only one stuck inside the kernel needs more.
const DEATH_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Group {
    path: PathBuf,
    folder: File,
    enforcement: Enforcement,
}

impl Group {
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
        Ok(Self { path: path.to_owned(), folder: File::open(path).on("open", path)?, enforcement })
    }

    pub fn processes(&self) -> Result<Vec<Pid>> {
        let mut pids: Vec<_> = procfs::pids(&read(&self.path.join("cgroup.procs"))?).collect();
        pids.sort_unstable();
        pids.dedup();
        Ok(pids)
    }

    pub fn cpu(&self) -> Result<Time> {
        self.counters("cpu.stat", ["usage_usec"]).map(|[micros]| Time::from_micros(micros))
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

    /// Kills what is left, waits for it to go, and writes the final counters into `evidence`.
    pub fn finish(&self, evidence: &mut Evidence) -> Result<()> {
        empty(&self.path)?;
        evidence.cpu = self.cpu()?;
        if self.enforcement == Enforcement::Cgroup {
            [evidence.oom, evidence.oom_kill] = self.counters("memory.events", ["oom", "oom_kill"])?.map(Some);
            [evidence.pids_max] = self.counters("pids.events", ["max"])?.map(Some);
            // Before Linux 5.19 there is no such file, and the caller's figure stands.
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
            *value = procfs::number(&text, key).ok_or_else(|| Error(format!("{} has no {key}", path.display())))?;
        }
        Ok(values)
    }
}

impl AsFd for Group {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.folder.as_fd()
    }
}

/// Kills everything in and below a cgroup and removes them all. One that is gone already is no error.
pub fn destroy(path: &Path) -> Result<()> {
    let control = Control::of(path)?;
    if control.delete().is_ok() || !path.exists() {
        return Ok(());
    }
    empty(path)?;
    for entry in fs::read_dir(path).on("list", path)?.flatten().filter(|entry| entry.path().is_dir()) {
        destroy(&entry.path())?;
    }
    control.delete()
}

fn empty(path: &Path) -> Result<()> {
    Control::of(path)?.kill()?;
    let events_path = path.join("cgroup.events");
    let events = File::open(&events_path).on("open", &events_path)?;
    let started = Instant::now();
    while started.elapsed() < DEATH_TIMEOUT {
        let mut text = [0; 128];
        let length = events.read_at(&mut text, 0).on("read", &events_path)?;
        if procfs::number(&String::from_utf8_lossy(&text[..length]), "populated") == Some(0) {
            return Ok(());
        }
        // The kernel spaces these notifications 10 ms apart, so look again sooner than that.
        poll(&mut [PollFd::new(events.as_fd(), PollFlags::POLLPRI)], 1u8).ok();
    }
    Err(Error(format!("the processes of {} outlived SIGKILL by {DEATH_TIMEOUT:?}", path.display())))
}

fn host_has_swap() -> bool {
    procfs::read("/proc/swaps").is_some_and(|swaps| swaps.lines().count() > 1)
}
