//! Watches one execution, and writes down why before it kills.

use std::fs::File;
use std::os::fd::AsFd;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::Signal;

use super::Request;
use super::backstop::Backstop;
use super::capture::Capture;
use super::turns::Turns;
use super::usage::Usage;
use super::watchdog::Watchdog;
use crate::model::{Evidence, KillReason, Limits, Size};
use crate::sys::launch::{Ending, INIT_TIMEOUT, Init, Message};
use crate::sys::{Context, Error, Result, frame, monotonic};

/// The shortest time between two checks.
const TICK: Duration = Duration::from_millis(1);
/// After a read this small, the pipes rest for `NAP`. Otherwise every short write would have to
/// wake the launcher, and the program would be billed for that.
const SMALL_READ: usize = 16 << 10;
const NAP: Duration = Duration::from_micros(250);

pub struct Supervisor<'a> {
    pub limits: &'a Limits,
    /// How many CPUs the program can keep busy.
    pub cores: u32,
    pub daemon: &'a File,
    pub init: &'a Init,
    pub usage: Usage<'a>,
    pub backstop: Backstop,
    pub watchdog: Option<Watchdog<'a>>,
    pub turns: Option<Turns>,
}

/// The outcome of one look at a running program.
pub enum Check {
    Kill(KillReason),
    AgainIn(Duration),
}

impl Supervisor<'_> {
    /// Returns once every process of the program is dead.
    pub fn run(mut self, capture: &mut Capture) -> Result<Evidence> {
        let Message::Started(started) = self.init.hear()? else {
            return Err(Error("init reported an ending before a start".into()));
        };
        let mut evidence = Evidence::default();
        let mut killed: Option<(KillReason, Duration)> = None;
        let (mut next_check, mut nap_until) = (started + TICK, Duration::ZERO);
        let ending = loop {
            let now = monotonic();
            let pipes = (now >= nap_until).then_some(&*capture);
            let wake = if pipes.is_some() { next_check } else { next_check.min(nap_until) };
            let [init_spoke, daemon_spoke] = self.wait(pipes, killed.is_none(), wake.saturating_sub(now))?;
            if init_spoke && let Message::Ended(ending) = self.init.hear()? {
                break ending;
            }
            if (1..SMALL_READ).contains(&capture.read()?) {
                nap_until = monotonic() + NAP;
            }

            let now = monotonic();
            let check = match killed {
                Some(_) if now >= next_check => {
                    return Err(Error(format!("the program outlived SIGKILL by {INIT_TIMEOUT:?}")));
                }
                Some(_) => continue,
                None if daemon_spoke => self.hear_daemon()?,
                None if capture.over_the_limit() => Check::Kill(KillReason::Output),
                None if now >= next_check => self.check(now - started, capture, &mut evidence)?,
                None => continue,
            };
            next_check = match check {
                Check::AgainIn(delay) => monotonic() + delay.max(TICK),
                Check::Kill(reason) => {
                    killed = Some((reason, monotonic()));
                    self.kill()?;
                    monotonic() + INIT_TIMEOUT
                }
            };
        };
        self.conclude(evidence, started, killed, &ending)
    }

    fn check(&mut self, elapsed: Duration, capture: &Capture, evidence: &mut Evidence) -> Result<Check> {
        let mut again = Duration::MAX;
        if let Some(watchdog) = &mut self.watchdog {
            match watchdog.check(&self.usage)? {
                Check::AgainIn(delay) => again = delay,
                kill => return Ok(kill),
            }
        }

        if let Some(turns) = &mut self.turns {
            match turns.check(&mut self.usage)? {
                Check::AgainIn(delay) => again = again.min(delay),
                kill => return Ok(kill),
            }
        }

        evidence.cpu = evidence.cpu.max(self.usage.cpu()?);
        if evidence.cpu > self.limits.cpu {
            return Ok(Check::Kill(KillReason::Cpu));
        }
        // The soonest that it could use up the rest, on every CPU that it can reach.
        again = again.min(Duration::from(self.limits.cpu.saturating_sub(evidence.cpu)) / self.cores);

        match self.backstop.check(elapsed, &mut self.usage, evidence)? {
            Check::AgainIn(delay) => again = again.min(delay),
            kill => return Ok(kill),
        }

        // Time spent waiting for a CPU moves the deadline, by up to half. So a kill either shows
        // that the program was too slow on its own account, or that the host is too busy to tell.
        let wall = Duration::from(self.limits.wall);
        let mut deadline = wall;
        if elapsed >= wall {
            let wait = self.usage.cpu_wait(capture.may_have_blocked())?;
            evidence.cpu_wait = Some(wait);
            deadline += Duration::from(wait).min(wall / 2);
            evidence.interactor_time = self.turns.as_ref().map(Turns::interactors_time).transpose()?.flatten();
            deadline += evidence.interactor_time.map_or(Duration::ZERO, Duration::from);
        }
        Ok(if elapsed >= deadline {
            Check::Kill(KillReason::Wall)
        } else {
            Check::AgainIn(again.min(deadline - elapsed))
        })
    }

    fn conclude(
        self,
        mut evidence: Evidence,
        started: Duration,
        killed: Option<(KillReason, Duration)>,
        ending: &Ending,
    ) -> Result<Evidence> {
        (evidence.exit_code, evidence.signal) = (ending.exit_code, ending.signal);
        evidence.wall = ending.at.saturating_sub(started).into();
        evidence.cpu = evidence.cpu.max(ending.cpu.into());
        evidence.memory = Size(ending.max_rss);
        // A kill that found the program already dead did not stop it. What was counted still stands.
        let landed = |at| ending.signal == Some(Signal::SIGKILL as i32) && ending.at >= at;
        evidence.killed_for =
            killed.filter(|&(reason, at)| landed(at) || reason == KillReason::Pids).map(|(reason, _)| reason);
        if evidence.ended_badly() && evidence.killed_for.is_none() && evidence.cpu <= self.limits.cpu {
            evidence.setup_error = self.backstop.rule_out(evidence.wall.into()).err().map(|error| error.0);
        }
        if let Some(watchdog) = self.watchdog {
            watchdog.finish(ending, &mut evidence)?;
        }
        Ok(evidence)
    }

    fn kill(&self) -> Result<()> {
        match self.usage.group {
            Some(group) => group.kill(),
            None => self.init.kill_program(),
        }
    }

    /// Whether init and the daemon have something to say. Output also ends the wait.
    fn wait(&self, capture: Option<&Capture>, heed_daemon: bool, timeout: Duration) -> Result<[bool; 2]> {
        let sockets = [self.init.as_fd()].into_iter().chain(heed_daemon.then(|| self.daemon.as_fd()));
        let mut watched: Vec<_> = sockets
            .chain(capture.into_iter().flat_map(Capture::pipes))
            .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
            .collect();
        match ppoll(&mut watched, Some(timeout.into()), None) {
            Err(Errno::EINTR) => Ok([false; 2]),
            result => result
                .map(|_| [watched[0].any() == Some(true), heed_daemon && watched[1].any() == Some(true)])
                .step("wait for the program"),
        }
    }

    fn hear_daemon(&mut self) -> Result<Check> {
        Ok(match (frame::receive(self.daemon).step("read the daemon's socket")?, &mut self.turns) {
            (Some(Request::Stop), _) => Check::Kill(KillReason::DialogueOver),
            (Some(Request::StopWhenIdle), Some(turns)) => {
                turns.stop_when_idle();
                Check::AgainIn(TICK)
            }
            // A cancellation, or the daemon has gone.
            _ => Check::Kill(KillReason::Cancelled),
        })
    }
}
