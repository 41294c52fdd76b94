//! Watches one execution. Before it kills the program, it records the reason.

use std::fs::File;
use std::os::fd::AsFd;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::Signal;

use super::backstop::{Backstop, JITTER};
use super::capture::Capture;
use super::check::Check;
use super::home::SHORT;
use super::intercepts::Intercepts;
use super::job::LauncherRequest;
use super::lateness::{self, Lateness};
use super::turns::Turns;
use super::usage::{Usage, sample_interval};
use super::watchdog::{Watchdog, time_to_next_sample};
use crate::error::{Context, Error, Result};
use crate::model::{Evidence, KillReason, Limits, Size, Time};
use crate::sys::launch::{Ending, INIT_TIMEOUT, Init, Message, Spawner};
use crate::sys::{frame, monotonic};

/// The shortest time between two checks.
const TICK: Duration = Duration::from_millis(1);
/// After a read of less than this, the pipes are not polled for `READ_PAUSE`. Otherwise every short write would have to
/// wake the launcher, and the program would be charged CPU time for that.
const SMALL_READ: usize = 16 << 10;
const READ_PAUSE: Duration = Duration::from_micros(250);
/// If the watchdog takes no sample for longer than this, it cannot say that the program kept to its memory limit.
const MAX_UNSAMPLED: Duration = Duration::from_secs(1);

pub struct Supervisor<'a> {
    pub limits: &'a Limits,
    pub max_extension: Duration,
    /// How many CPUs the program can keep busy.
    pub cores: u32,
    pub daemon: &'a File,
    pub spawner: &'a Spawner,
    pub init: &'a Init,
    pub usage: Usage<'a>,
    pub backstop: Backstop,
    pub watchdog: Option<Watchdog<'a>>,
    pub intercepts: Option<Intercepts<'a>>,
    pub turns: Option<Turns>,
}

/// Which of the supervisor's descriptors have something to read.
struct ReadyDescriptors {
    init: bool,
    daemon: bool,
    listener: bool,
    tracer: bool,
}

impl Supervisor<'_> {
    /// Returns once every process of the program is dead. Also returns whether init waits for another program.
    pub fn run(mut self, capture: &mut Capture) -> Result<(Evidence, bool)> {
        let mut evidence = Evidence::default();
        let started = self.await_start(&mut evidence)?;
        let mut lateness = Lateness::since(started);
        let mut killed: Option<(KillReason, Duration)> = None;
        let mut next_check = started + self.first_check();
        // The tests of a function task write several short lines to stderr, and each would wake the launcher. So an interactor's
        // stderr is first read at the first check. One that fills the pipe before then has to wait.
        let mut paused_until = if self.turns.as_ref().is_some_and(Turns::is_interactor) { next_check } else { started };
        let ending = loop {
            let now = monotonic();
            let pipes = (now >= paused_until).then_some(&*capture);
            let wake = if pipes.is_some() { next_check } else { next_check.min(paused_until) };
            if now >= started + SHORT {
                self.spawner.allow_all_cpus(Some(self.init))?;
            }
            let wake = if self.spawner.keeps_to_one_cpu() { wake.min(started + SHORT) } else { wake };
            let timeout = wake.saturating_sub(now).min(lateness::MAX_WAIT);
            let ready = self.wait(pipes, killed.is_none(), timeout)?;
            if ready.init
                && let Message::Ended(ending) = self.init.receive()?
            {
                lateness.woke(ending.at, timeout);
                break ending;
            }
            lateness.woke(monotonic(), timeout);
            self.serve(&ready, &mut evidence)?;
            if (1..SMALL_READ).contains(&capture.read()?) {
                paused_until = paused_until.max(monotonic() + READ_PAUSE);
            }
            self.usage.may_wait_for_supervisor |= capture.may_have_blocked();

            let now = monotonic();
            let check = match killed {
                Some(_) if now >= next_check => {
                    return Err(Error::new(format!("the program outlived SIGKILL by {INIT_TIMEOUT:?}")));
                }
                Some(_) => continue,
                None if ready.daemon => self.receive_request()?,
                None if capture.over_the_limit() => Check::Kill(KillReason::Output),
                None if now >= next_check => self.check(now - started, &lateness, capture, &mut evidence)?,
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
        Ok((self.conclude(evidence, started, &ending, killed, &lateness)?, ending.init_waits))
    }

    /// Returns the time until the first check. It is early, so that even a short program gets a figure for its memory.
    /// A fork can be checked later, because it has the figure of its zygote until then.
    fn first_check(&self) -> Duration {
        let Limits { cpu, wall, memory, .. } = *self.limits;
        match self.init.zygote {
            Some(_) => time_to_next_sample(memory.0 / 2).min(cpu.min(wall).into()).max(TICK),
            None => TICK,
        }
    }

    /// Returns the monotonic time of the exec. Init reports it up to 2 ms late, so the program's intercepted calls are
    /// answered in the meantime.
    fn await_start(&mut self, evidence: &mut Evidence) -> Result<Duration> {
        let give_up = monotonic() + INIT_TIMEOUT;
        loop {
            let ready = self.wait(None, false, give_up.saturating_sub(monotonic()))?;
            match ready.init.then(|| self.init.receive()).transpose()? {
                Some(Message::Started(started)) => return Ok(started),
                Some(Message::Ended(_)) => return Err(Error::new("init reported an ending before a start")),
                None if monotonic() >= give_up => {
                    return Err(Error::new(format!("init said nothing for {INIT_TIMEOUT:?}")));
                }
                None => self.serve(&ready, evidence)?,
            }
        }
    }

    /// Resumes the program's threads that are waiting for the supervisor.
    fn serve(&mut self, ready: &ReadyDescriptors, evidence: &mut Evidence) -> Result<()> {
        self.usage.may_wait_for_supervisor |= ready.listener || ready.tracer;
        if let Some(intercepts) = self.intercepts.as_ref().filter(|_| ready.listener) {
            intercepts.answer(evidence)?;
        }
        if ready.tracer { self.usage.cpu_time.serve_tracer() } else { Ok(()) }
    }

    fn check(
        &mut self,
        elapsed: Duration,
        lateness: &Lateness,
        capture: &Capture,
        evidence: &mut Evidence,
    ) -> Result<Check> {
        let mut again = if self.usage.needs_samples() { sample_interval() } else { Duration::MAX };
        evidence.cpu = evidence.cpu.max(self.usage.cpu()?);
        if let Some(watchdog) = &mut self.watchdog {
            match watchdog.check(&mut self.usage, evidence.cpu)? {
                Check::AgainIn(delay) => again = again.min(delay),
                kill => return Ok(kill),
            }
        }

        if let Some(turns) = &mut self.turns {
            if let Some(traffic) = &mut turns.traffic {
                again = again.min(traffic.check(elapsed, &self.usage, capture.stderr_size())?);
                evidence.active_until = traffic.active_until();
            }
            match turns.check(&mut self.usage)? {
                Check::AgainIn(delay) => again = again.min(delay),
                kill => return Ok(kill),
            }
        }

        if evidence.cpu > self.limits.cpu {
            return Ok(Check::Kill(KillReason::Cpu));
        }
        // Check again at the earliest time at which the program could reach its CPU limit, using all of its CPUs.
        again = again.min(Duration::from(self.limits.cpu.saturating_sub(evidence.cpu)) / self.cores);

        match self.backstop.check(elapsed, &mut self.usage, evidence)? {
            Check::AgainIn(delay) => again = again.min(delay),
            kill => return Ok(kill),
        }

        if elapsed >= Duration::from(self.limits.wall) {
            let for_supervisor = self.usage.supervisor_wait(evidence.cpu, lateness.total);
            evidence.cpu_wait = Some(self.usage.cpu_wait()?.max(for_supervisor));
            evidence.interactor_time = self.turns.as_ref().map(Turns::interactors_time).transpose()?.flatten();
        }
        Ok(match self.deadline(evidence).checked_sub(elapsed) {
            Some(left) if !left.is_zero() => Check::AgainIn(again.min(left)),
            _ => Check::Kill(KillReason::Wall),
        })
    }

    /// Time spent waiting for a CPU extends the deadline, by up to `max_extension`. So a kill shows either that
    /// the program itself was too slow, or that the host is too busy to tell.
    fn deadline(&self, evidence: &Evidence) -> Duration {
        let [wait, interactor] =
            [evidence.cpu_wait, evidence.interactor_time].map(|it| Duration::from(it.unwrap_or_default()));
        Duration::from(self.limits.wall) + wait.min(self.max_extension) + interactor
    }

    fn conclude(
        self,
        mut evidence: Evidence,
        started: Duration,
        ending: &Ending,
        killed: Option<(KillReason, Duration)>,
        lateness: &Lateness,
    ) -> Result<Evidence> {
        (evidence.exit_code, evidence.signal) = (ending.exit_code, ending.signal);
        evidence.wall = ending.at.saturating_sub(started).into();
        evidence.cpu = evidence.cpu.max(ending.cpu.into()).max(self.usage.cpu_time.seen_in_all());
        if self.usage.cpu_time.is_incomplete() {
            evidence.cpu_uncounted = Some(evidence.wall.times(self.cores.into()).saturating_sub(evidence.cpu));
        }
        evidence.memory = Size(ending.max_rss);
        // A kill is not recorded as the reason if the program was already dead. The measured usage still counts.
        let landed = |at| ending.signal == Some(Signal::SIGKILL as i32) && ending.at >= at;
        evidence.killed_for =
            killed.filter(|&(reason, at)| landed(at) || reason == KillReason::Pids).map(|(reason, _)| reason);
        if evidence.killed_for.is_none() && evidence.cpu <= self.limits.cpu {
            evidence.setup_error =
                self.check_supervision(&evidence, ending, lateness).err().map(|error| error.to_string());
        }
        if let Some(watchdog) = self.watchdog {
            watchdog.finish(ending, self.init.zygote, &mut evidence)?;
        }
        Ok(evidence)
    }

    /// Checks a program that ended by itself. Returns an error if a delayed supervisor may have affected the outcome.
    fn check_supervision(&self, evidence: &Evidence, ending: &Ending, lateness: &Lateness) -> Result<()> {
        if evidence.ended_badly() {
            self.backstop.rule_out(evidence.wall.into())?;
        }
        let max_unsampled = self.watchdog.as_ref().map_or(Duration::MAX, |watchdog| {
            if watchdog.may_have_missed_an_overflow(ending) { Duration::ZERO } else { MAX_UNSAMPLED }
        });
        let missed = match () {
            () if Duration::from(evidence.wall) > self.deadline(evidence) + JITTER => "the wall deadline".to_owned(),
            () if lateness.longest > max_unsampled => {
                format!("{} of the program's memory use", Time::from(lateness.longest))
            }
            () => return Ok(()),
        };
        Err(Error::new(format!("its supervisor was held up, and missed {missed}")))
    }

    fn kill(&self) -> Result<()> {
        match self.usage.group {
            Some(group) => group.kill(),
            None => self.init.kill_program(),
        }
    }

    /// Waits until a descriptor is readable or the timeout passes. Output on the pipes of `capture` also ends the wait.
    fn wait(&self, capture: Option<&Capture>, watch_daemon: bool, timeout: Duration) -> Result<ReadyDescriptors> {
        let named = [
            Some(self.init.as_fd()),
            watch_daemon.then(|| self.daemon.as_fd()),
            self.intercepts.as_ref().map(|intercepts| intercepts.listener.as_fd()),
            self.usage.cpu_time.tracer.as_ref().map(AsFd::as_fd),
        ];
        let all = named.into_iter().flatten().chain(capture.into_iter().flat_map(Capture::pipes));
        let mut watched: Vec<_> = all.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        match ppoll(&mut watched, Some(timeout.into()), None) {
            Err(Errno::EINTR) => {}
            result => drop(result.step("wait for the program")?),
        }
        let mut events = watched.iter().map(PollFd::any);
        let [init, daemon, listener, tracer] = named.map(|fd| fd.is_some() && events.next() == Some(Some(true)));
        Ok(ReadyDescriptors { init, daemon, listener, tracer })
    }

    fn receive_request(&mut self) -> Result<Check> {
        Ok(match (frame::receive(self.daemon).step("read the daemon's socket")?, &mut self.turns) {
            (Some(LauncherRequest::Stop), _) => Check::Kill(KillReason::DialogueOver),
            (Some(LauncherRequest::StopWhenIdle), Some(turns)) => {
                turns.stop_when_idle();
                Check::AgainIn(TICK)
            }
            // A cancellation, or the daemon has gone.
            _ => Check::Kill(KillReason::Cancelled),
        })
    }
}
