//! Init: the program's parent, outside its cgroup. It reports the ending and leaves no process behind.
//!
//! The program cannot be PID 1 itself, because PID 1 ignores the signal that `abort()` raises.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use nix::errno::Errno;
use nix::sched::CloneFlags;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::CWD;
use rustix::mount::{MountAttrFlags, MoveMountFlags, mount_bind_recursive, move_mount};
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, wait};
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space, unshare_unsafe};

use super::note::{Ending, Note, Noted, Step};
use super::program::{self, Start};
use super::{Mount, Shared, Walls, clone, forker};
use crate::sys::process::exit_now;
use crate::sys::{monotonic, new_filesystem, procfs};

/// What the launcher's resident set can grow by between the program's last look at it and its exec.
const RSS_MARGIN: u64 = 2 << 20;

/// A program that ends within this is reported in one message, and so wakes the launcher only once.
const UNWATCHED: Timespec = Timespec { tv_sec: 0, tv_nsec: 2_000_000 };

pub(super) struct Program {
    pub pid: Pid,
    /// The pipe from its forker, if it is that one's child and not init's.
    pub report: Option<OwnedFd>,
}

/// With what it used, as far as that is not in init's own count of its children.
pub(super) struct Reaped {
    pub status: ExitStatus,
    pub cpu: Duration,
    pub max_rss: u64,
}

pub(super) extern "C" fn main(shared: &Shared<'_>) -> ! {
    let mut untold = None;
    let last = run(shared, &mut untold).map_or_else(|failure| failure, |ending| Note::ended(&ending));
    match &untold {
        Some(started) => Note::send([started, &last], shared.socket),
        None => Note::send([&last], shared.socket),
    }
    exit_now()
}

/// `untold` holds the note of the start until that is sent.
fn run(shared: &Shared<'_>, untold: &mut Option<Note>) -> Step<Ending> {
    // SAFETY: this process has its own copy, and does not use it. With it, it would not notice the launcher's death.
    unsafe { rustix::io::close(shared.launchers_socket) };
    match &shared.launch.walls {
        Some(walls) => enter(walls)?,
        None => set_child_subreaper(Some(getpid())).step("become a subreaper")?,
    }
    let (program, started) =
        shared.order.as_ref().map_or_else(|| start(shared), |order| forker::start(shared, order))?;
    let Some(rss_at_start) = started.max_rss_at_start() else { return Err(started) };
    // An interactor that closes its stdout means the candidate to see that.
    for descriptor in shared.launch.stdio {
        // SAFETY: as above, now that the program has its own.
        unsafe { rustix::io::close(descriptor.as_raw_fd()) };
    }
    *untold = Some(started);
    let ended = wait_for(&program, shared, untold);
    let at = monotonic();
    if shared.launch.walls.is_none() {
        kill_children();
    } else if wait(WaitOptions::NOHANG).is_ok() {
        // SAFETY: they are plain numbers. In its own pid namespace, -1 is every process there but init.
        unsafe { clone::syscall(libc::SYS_kill, [usize::MAX, libc::SIGKILL as usize, 0]) }.ok();
        while !matches!(wait(WaitOptions::empty()), Err(rustix::io::Errno::CHILD)) {}
    }

    let (Reaped { status, cpu, max_rss }, usage) =
        (ended?, getrusage(UsageWho::RUSAGE_CHILDREN).step("read the program's usage")?);
    Ok(Ending {
        at,
        exit_code: status.code(),
        signal: status.signal(),
        cpu: cpu + Duration::from_micros((usage.user_time() + usage.system_time()).num_microseconds().cast_unsigned()),
        max_rss: Some(max_rss.max(usage.max_rss().cast_unsigned() << 10))
            .filter(|&rss| rss > rss_at_start + RSS_MARGIN)
            .unwrap_or(0),
    })
}

/// Moves into a private copy of the root, and adds what belongs to this execution alone.
fn enter(walls: &Walls<'_>) -> Step<()> {
    // A user namespace may mount proc only where it can already see one.
    let options = [(c"hidepid", c"invisible"), (c"subset", c"pid")];
    let proc = new_filesystem(c"proc", &options, MountAttrFlags::MOUNT_ATTR_RDONLY).step("mount a new proc")?;
    move_into_link_name_space(walls.root, Some(LinkNameSpaceType::Mount)).step("enter the root")?;
    // SAFETY: it leaves the descriptors alone.
    unsafe { unshare_unsafe(UnshareFlags::NEWNS) }.step("copy the root")?;
    let proc = Mount::Detached(proc.as_fd());
    for (mount, at) in [(&proc, c"/proc")].into_iter().chain(walls.mounts.iter().map(|(it, at)| (it, at.as_c_str()))) {
        let mounted = match mount {
            Mount::Detached(mount) => move_mount(mount, c"", CWD, at, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH),
            Mount::Bind(source) => mount_bind_recursive(source.as_c_str(), at),
        };
        mounted.step(format_args!("mount at {}", program::text(at)))?;
    }
    Ok(())
}

/// Gives the program's last note, which is how a failed exec is told from a program that exits with 127.
fn start(shared: &Shared<'_>) -> Step<(Program, Note)> {
    shared.slate.write(Note::failed("the program's process died before its exec"));
    let vfork = |cgroup, cgroup_to_join| {
        let (flags, start) = (CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK, Start { shared, cgroup_to_join });
        // SAFETY: `program::main` keeps the rule, and this waits until it is done with the stack and `start`.
        unsafe { clone::start(shared.process, (flags, cgroup), shared.programs_stack, program::main, &start) }
    };
    let started = match vfork(shared.launch.cgroup, None) {
        // Container runtimes often filter clone3 out. Then the child moves itself.
        Err(Errno::ENOSYS) => vfork(None, shared.launch.cgroup),
        started => started,
    };
    let program = started.and_then(|pid| Pid::from_raw(pid.as_raw()).ok_or(Errno::ESRCH));
    Ok((Program { pid: program.step("start the program's process")?, report: None }, shared.slate.read()))
}

fn wait_for(program: &Program, shared: &Shared<'_>, untold: &mut Option<Note>) -> Step<Reaped> {
    let report = program.report.as_ref().map_or(shared.deaths, AsFd::as_fd);
    loop {
        let mut watched = [&shared.deaths, &shared.socket, &report].map(|fd| PollFd::new(fd, PollFlags::IN));
        poll(&mut watched, untold.as_ref().map(|_| &UNWATCHED)).ok();
        rustix::io::read(shared.deaths, &mut [0; size_of::<libc::signalfd_siginfo>()]).ok();
        let [_, must_end, has_reported] = watched.each_ref().map(|fd| !fd.revents().is_empty());
        if must_end {
            // A forker may have reaped it already.
            kill_process(program.pid, Signal::KILL)
                .or_else(|error| program.report.as_ref().map(drop).ok_or(error))
                .step("kill the program")?;
        }
        match &program.report {
            Some(report) if must_end || has_reported => return forker::ending(report),
            Some(_) => while let Ok(Some(_orphan)) = wait(WaitOptions::NOHANG) {},
            None => {
                let options = if must_end { WaitOptions::empty() } else { WaitOptions::NOHANG };
                // The others are orphans.
                while let Some((pid, status)) = wait(options).step("wait for the program")? {
                    if pid == program.pid {
                        return Ok(Reaped {
                            status: ExitStatus::from_raw(status.as_raw()),
                            cpu: Duration::ZERO,
                            max_rss: 0,
                        });
                    }
                }
            }
        }
        untold.take().inspect(|started| Note::send([started], shared.socket));
    }
}

/// Kills and reaps every descendant of this process, which must be a subreaper with memory of its own.
///
/// Only direct children are signalled, since their pids cannot be reused until they are reaped here.
/// As each dies, its own children become the next.
pub(super) fn kill_children() {
    while wait(WaitOptions::NOHANG).is_ok() {
        for child in procfs::children(nix::unistd::getpid()) {
            nix::sys::signal::kill(child, nix::sys::signal::SIGKILL).ok();
        }
        std::thread::sleep(Duration::from_micros(200));
    }
}
