//! Tracks which side of a dialogue is working, so that the interactor's time is not charged to the candidate.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use super::check::Check;
use super::job::Side;
use super::traffic::Traffic;
use super::usage::Usage;
use crate::error::{Context, Result};
use crate::model::{KillReason, Time};
use crate::sys::{monotonic, procfs};

const INTERVAL: Duration = Duration::from_millis(10);
/// How long an interactor must be idle before it is stopped, if the kernel does not show that it is reading a pipe.
const MIN_IDLE_TIME: Duration = Duration::from_millis(300);

pub struct Turns {
    side: Side,
    /// Holds the times that the interactor and then each copy have taken, in microseconds. Each has eight bytes.
    clock: File,
    asleep: Duration,
    last_sample: Duration,
    /// Set once the candidate has failed. The interactor is then stopped as soon as it is idle.
    stops_when_idle: bool,
    /// The time at which the interactor began to wait, and its CPU time at that moment.
    idle: Option<(Duration, Time)>,
    /// Only a candidate's side has this.
    pub traffic: Option<Traffic>,
}

/// What a thread is doing. A program's state is the state of its threads that comes last in this list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ThreadState {
    /// Waiting for a lock, a child or a timer.
    Resting,
    /// Blocked on something that may be its input.
    Polling,
    Reading,
    Writing,
    Sleeping,
    Running,
}

impl Turns {
    /// `replies` is the program's stdin, if the other side writes to that.
    pub fn new(side: Side, clock: File, replies: Option<OwnedFd>) -> Self {
        let traffic = matches!(side, Side::Candidate | Side::Copy { .. }).then(|| Traffic::new(replies));
        let (asleep, last_sample) = (Duration::ZERO, monotonic());
        Self { side, clock, asleep, last_sample, stops_when_idle: false, idle: None, traffic }
    }

    /// On a candidate's side, returns the time that the other programs have taken. Otherwise returns `None`.
    pub fn interactors_time(&self) -> Result<Option<Time>> {
        if matches!(self.side, Side::Interactor | Side::Manager) {
            return Ok(None);
        }
        let mut bytes = [0; 256];
        let length = self.clock.read_at(&mut bytes, 0).step("read the interactor's time")?;
        let times = bytes[..length].as_chunks::<8>().0.iter().map(|micros| u64::from_ne_bytes(*micros));
        let others = times.enumerate().filter(|(place, _)| Some(*place) != self.place());
        Ok(Some(Time::from_micros(others.map(|(_, micros)| micros).sum())))
    }

    /// Returns which of the clock's times is this side's. No one waits for the only candidate, so it has none.
    fn place(&self) -> Option<usize> {
        match self.side {
            Side::Candidate => None,
            Side::Interactor | Side::Manager => Some(0),
            Side::Copy { number, .. } => Some(number + 1),
        }
    }

    pub fn is_interactor(&self) -> bool {
        matches!(self.side, Side::Interactor)
    }

    pub fn stop_when_idle(&mut self) {
        self.stops_when_idle = true;
    }

    pub fn check(&mut self, usage: &mut Usage<'_>) -> Result<Check> {
        let Some(place) = self.place() else { return Ok(Check::AgainIn(Duration::MAX)) };
        if let Some(early) = INTERVAL.checked_sub(monotonic() - self.last_sample).filter(|_| !self.stops_when_idle) {
            return Ok(Check::AgainIn(early));
        }
        let threads = usage.processes()?.into_iter().flat_map(procfs::threads);
        let state = threads.filter_map(|thread| thread_state(&thread)).max().unwrap_or(ThreadState::Running);
        let (now, cpu) = (monotonic(), usage.cpu()?);
        let since_last = now - std::mem::replace(&mut self.last_sample, now);
        // The sleep of a copy does not count, or two sleeping copies would extend each other's deadline without end.
        if place == 0 && matches!(state, ThreadState::Resting | ThreadState::Sleeping) {
            self.asleep += since_last;
        }
        let taken = cpu.micros() + usage.cpu_wait()?.micros() + Time::from(self.asleep).micros();
        self.clock.write_all_at(&taken.to_ne_bytes(), 8 * place as u64).step("note the interactor's time")?;
        if !self.stops_when_idle {
            return Ok(Check::AgainIn(INTERVAL));
        }

        // Threads are sampled one by one, so the interactor must be seen waiting in two samples. A runtime's own
        // threads may use a little CPU time between the two.
        let waits = matches!(state, ThreadState::Reading | ThreadState::Polling);
        let was_idle =
            |&(since, then): &(Duration, Time)| Duration::from(cpu.saturating_sub(then)) <= (now - since) / 20;
        let before = self.idle.filter(|idle| waits && was_idle(idle));
        self.idle = before.or(waits.then_some((now, cpu)));
        Ok(match before {
            Some((since, _)) if state == ThreadState::Reading || now - since >= MIN_IDLE_TIME => {
                Check::Kill(KillReason::DialogueOver)
            }
            _ => Check::AgainIn(INTERVAL / 5),
        })
    }
}

fn thread_state(thread: &Path) -> Option<ThreadState> {
    let state = || procfs::state(thread);
    let (before, place, after) = (state()?, procfs::read(thread.join("wchan")).unwrap_or_default(), state()?);
    let is_in = |names: &[&str]| names.iter().any(|name| place.contains(name));
    Some(match (before, after) {
        ('Z', _) => ThreadState::Resting,
        ('S', 'S') if is_in(&["pipe_read"]) => ThreadState::Reading,
        ('S', 'S') if is_in(&["pipe_write"]) => ThreadState::Writing,
        ('S', 'S') if is_in(&["nanosleep"]) => ThreadState::Sleeping,
        ('S', 'S') if is_in(&["futex", "do_wait", "sigsuspend", "pause"]) => ThreadState::Resting,
        ('S', 'S') if polls_nothing(thread) => ThreadState::Sleeping,
        ('S', 'S') => ThreadState::Polling,
        _ => ThreadState::Running,
    })
}

/// Some runtimes sleep by polling an empty set of descriptors. The `syscall` file has the system call's number, and
/// then its arguments.
fn polls_nothing(thread: &Path) -> bool {
    let call = procfs::read(thread.join("syscall")).unwrap_or_default();
    let [number, first, second, ..] = call.split(' ').collect::<Vec<_>>()[..] else { return false };
    match number.parse() {
        Ok(libc::SYS_pselect6) => first == "0x0",
        Ok(libc::SYS_ppoll) => second == "0x0",
        #[cfg(target_arch = "x86_64")]
        Ok(libc::SYS_select) => first == "0x0",
        #[cfg(target_arch = "x86_64")]
        Ok(libc::SYS_poll) => second == "0x0",
        _ => false,
    }
}
