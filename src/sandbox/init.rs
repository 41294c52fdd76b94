//! Init: the program's parent, outside its cgroup. It reports the ending and leaves no process behind.
//!
//! The program cannot be PID 1 itself, because PID 1 ignores the signal that `abort()` raises.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::CloneFlags;
use nix::sys::prctl;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::time::TimeValLike;
use nix::unistd::{Pid, getpid};
use rustix::process::{WaitOptions, WaitStatus, wait};
use serde::{Deserialize, Serialize};

use super::{Launch, program};
use crate::model::{Size, Time};
use crate::sys::{Context, Error, Result, frame, monotonic, procfs};

/// What init tells the launcher: `Started` then `Ended`, or `Failed` at any point.
#[derive(Debug, Serialize, Deserialize)]
pub enum InitMessage {
    /// With the monotonic time of the exec.
    Started(Duration),
    /// Sent once every process of the program is dead.
    Ended(Ending),
    Failed(Error),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Ending {
    /// The monotonic time at which the program's first process was reaped.
    pub at: Duration,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    /// Of every process that was waited for.
    pub cpu: Time,
    /// The largest resident set of any of them, mapped files included. Zero if it was too small
    /// to tell from what the launcher's copy held before the exec.
    pub max_rss: Size,
}

pub(super) fn main(launch: &Launch<'_>, stdio: [OwnedFd; 3], launcher: &UnixStream) {
    let last = run(launch, stdio, launcher).map_or_else(InitMessage::Failed, InitMessage::Ended);
    frame::send(launcher, &last).ok();
}

fn run(launch: &Launch<'_>, stdio: [OwnedFd; 3], launcher: &UnixStream) -> Result<Ending> {
    // The socket to the daemon, whose end must close when the launcher dies.
    nix::unistd::dup2_stdin(&stdio[0]).step("let go of the daemon's socket")?;
    match &launch.sandbox.walls {
        Some(walls) => walls.roots.enter(launch.command, launch.scratch)?,
        None => prctl::set_child_subreaper(true).step("become a subreaper")?,
    }
    let child_signal = SigSet::from(Signal::SIGCHLD);
    child_signal.thread_block().step("block SIGCHLD")?;
    let deaths = SignalFd::with_flags(&child_signal, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)
        .step("watch for SIGCHLD")?;

    let (program, exec) = start(launch, &stdio)?;
    // An interactor that closes its stdout means the candidate to see that.
    drop(stdio);
    // If the launcher has gone, the wait below sees that too.
    frame::send(launcher, &InitMessage::Started(exec.at)).ok();
    let ended = wait_for(program, &deaths, launcher);
    let at = monotonic();
    if launch.sandbox.walls.is_some() {
        // In its own pid namespace, -1 is every process there but init.
        kill(Pid::from_raw(-1), Signal::SIGKILL).ok();
        while !matches!(wait(WaitOptions::empty()), Err(rustix::io::Errno::CHILD)) {}
    } else {
        kill_children();
    }

    let (status, usage) = (ended?, getrusage(UsageWho::RUSAGE_CHILDREN).step("read the program's usage")?);
    // The copy goes on faulting its code in after it has reported, hence the margin.
    let max_rss =
        Some(Size::kib(usage.max_rss().cast_unsigned())).filter(|size| size.0 > exec.max_rss.0 * 2 + Size::mib(2).0);
    Ok(Ending {
        at,
        exit_code: status.exit_status(),
        signal: status.terminating_signal(),
        cpu: Time::from_micros((usage.user_time() + usage.system_time()).num_microseconds().cast_unsigned()),
        max_rss: max_rss.unwrap_or_default(),
    })
}

/// The pipe closes on exec, which is how a failed exec is told from a program that exits with 127.
fn start(launch: &Launch<'_>, stdio: &[OwnedFd; 3]) -> Result<(Pid, program::Exec)> {
    let (reports, report) = std::io::pipe().step("create the exec pipe")?;
    let process = launch.sandbox.process;
    let plain_fork = |join| process.fork(CloneFlags::empty(), || program::main(launch, stdio, join, &report));
    let forked =
        match launch.cgroup.map(|cgroup| process.fork_into(cgroup, || program::main(launch, stdio, None, &report))) {
            // Container runtimes often filter clone3 out. Then the child moves itself.
            None | Some(Err(Errno::ENOSYS)) => plain_fork(launch.cgroup),
            Some(forked) => forked,
        };
    let program = forked.step("start the program's process")?;
    drop(report);

    let mut outcome = Err(Error("the program's process died before its exec".into()));
    while let Some(message) = frame::receive(&reports).step("read the exec pipe")? {
        outcome = message;
    }
    Ok((program, outcome?))
}

fn wait_for(program: Pid, deaths: &SignalFd, launcher: &UnixStream) -> Result<WaitStatus> {
    let mut options = WaitOptions::NOHANG;
    loop {
        match wait(options).step("wait for the program")? {
            Some((pid, status)) if pid.as_raw_pid() == program.as_raw() => return Ok(status),
            Some(_orphan) => continue,
            None => {}
        }
        let mut watched = [deaths.as_fd(), launcher.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        poll(&mut watched, PollTimeout::NONE).ok();
        deaths.read_signal().step("read SIGCHLD")?;
        if watched[1].any() == Some(true) {
            kill(program, Signal::SIGKILL).step("kill the program")?;
            options = WaitOptions::empty();
        }
    }
}

/// Kills and reaps every descendant of this process, which must be a subreaper.
///
/// Only direct children are signalled, since their pids cannot be reused until they are reaped here.
/// As each dies, its own children become the next.
pub fn kill_children() {
    while wait(WaitOptions::NOHANG).is_ok() {
        for child in procfs::children(getpid()) {
            kill(child, Signal::SIGKILL).ok();
        }
        std::thread::sleep(Duration::from_micros(200));
    }
}
