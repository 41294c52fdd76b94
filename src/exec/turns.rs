//! Whose turn it is in a dialogue, as the two supervisors see it.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use super::Side;
use super::supervisor::Check;
use super::usage::Usage;
use crate::model::{KillReason, Time};
use crate::sys::{Context, Result, monotonic, procfs};

const INTERVAL: Duration = Duration::from_millis(10);
/// How long an interactor must have been idle, where the kernel does not say that it waits for a pipe.
const DOUBT: Duration = Duration::from_millis(300);

pub struct Turns {
    side: Side,
    /// Holds the time that the interactor has taken, in microseconds.
    clock: File,
    asleep: Duration,
    last_look: Duration,
    /// Once the candidate has failed.
    is_last: bool,
    /// Since when the interactor has waited, and its CPU time then.
    idle: Option<(Duration, Time)>,
}

/// What a program is doing. That of its threads which comes last here speaks for all.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Doing {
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
    pub fn new(side: Side, clock: File) -> Self {
        Self { side, clock, asleep: Duration::ZERO, last_look: monotonic(), is_last: false, idle: None }
    }

    /// For the candidate: the time that is not its own.
    pub fn interactors_time(&self) -> Result<Option<Time>> {
        let mut micros = [0; 8];
        self.clock.read_exact_at(&mut micros, 0).step("read the interactor's time")?;
        Ok((self.side == Side::Candidate).then_some(Time::from_micros(u64::from_ne_bytes(micros))))
    }

    pub fn stop_when_idle(&mut self) {
        self.is_last = true;
    }

    pub fn check(&mut self, usage: &mut Usage<'_>) -> Result<Check> {
        if self.side == Side::Candidate {
            return Ok(Check::AgainIn(Duration::MAX));
        }
        if let Some(early) = INTERVAL.checked_sub(monotonic() - self.last_look).filter(|_| !self.is_last) {
            return Ok(Check::AgainIn(early));
        }
        let threads = usage.processes()?.into_iter().flat_map(procfs::threads);
        let doing = threads.filter_map(|thread| doing(&thread)).max().unwrap_or(Doing::Running);
        let (now, cpu) = (monotonic(), usage.cpu()?);
        let since_last = now - std::mem::replace(&mut self.last_look, now);
        if matches!(doing, Doing::Resting | Doing::Sleeping) {
            self.asleep += since_last;
        }
        let taken = cpu.micros() + usage.cpu_wait(false)?.micros() + Time::from(self.asleep).micros();
        self.clock.write_all_at(&taken.to_ne_bytes(), 0).step("note the interactor's time")?;
        if !self.is_last {
            return Ok(Check::AgainIn(INTERVAL));
        }

        // Threads are looked at one by one, so it must be seen to wait twice. A runtime's own
        // threads may use a little CPU meanwhile.
        let waits = matches!(doing, Doing::Reading | Doing::Polling);
        let was_idle =
            |&(since, then): &(Duration, Time)| Duration::from(cpu.saturating_sub(then)) <= (now - since) / 20;
        let before = self.idle.filter(|idle| waits && was_idle(idle));
        self.idle = before.or(waits.then_some((now, cpu)));
        Ok(match before {
            Some((since, _)) if doing == Doing::Reading || now - since >= DOUBT => {
                Check::Kill(KillReason::DialogueOver)
            }
            _ => Check::AgainIn(INTERVAL / 5),
        })
    }
}

fn doing(thread: &Path) -> Option<Doing> {
    let state = || procfs::state(thread);
    let (before, place, after) = (state()?, procfs::read(thread.join("wchan")).unwrap_or_default(), state()?);
    let is_in = |names: &[&str]| names.iter().any(|name| place.contains(name));
    Some(match (before, after) {
        ('Z', _) => Doing::Resting,
        ('S', 'S') if is_in(&["pipe_read"]) => Doing::Reading,
        ('S', 'S') if is_in(&["pipe_write"]) => Doing::Writing,
        ('S', 'S') if is_in(&["nanosleep"]) => Doing::Sleeping,
        ('S', 'S') if is_in(&["futex", "do_wait", "sigsuspend", "pause"]) => Doing::Resting,
        ('S', 'S') if polls_nothing(thread) => Doing::Sleeping,
        ('S', 'S') => Doing::Polling,
        _ => Doing::Running,
    })
}

/// Some runtimes sleep by waiting for no descriptor. The file has the system call's number, then its arguments.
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
