//! Init: the program's parent, outside its cgroup. It reports the ending and leaves no process behind.
//!
//! The program cannot be PID 1 itself, because PID 1 ignores the signal that `abort()` raises.

use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use nix::errno::Errno;
use nix::sched::CloneFlags;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::CWD;
use rustix::mount::{MoveMountFlags, mount_bind_recursive, move_mount};
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, wait};
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space, unshare_unsafe};

use super::note::{ChildNote, ChildResult, Ending, NoteContext};
use super::program::{self, ProgramProcess, ProgramStart, Reaped};
use super::shared::ChildContext;
use super::{allocator, clone, forked};
use crate::sys::launch::spec::{Confinement, Mount};
use crate::sys::process::{exit_now, kill_children};
use crate::sys::{monotonic, new_proc};

/// The kernel counts a resident set in batches, so two readings of the same memory can differ by this much.
const RSS_MARGIN: u64 = 1 << 20;

/// If a program ends within this time, its start and end are sent together, so the launcher wakes only once.
const START_NOTE_DELAY: Timespec = Timespec { tv_sec: 0, tv_nsec: 2_000_000 };

pub extern "C" fn main(shared: &ChildContext<'_>) -> ! {
    let mut unsent_start = None;
    let last = run(shared, &mut unsent_start).map_or_else(|failure| failure, |ending| ChildNote::ended(&ending));
    match &unsent_start {
        Some(started) => ChildNote::send([started, &last], shared.socket),
        None => ChildNote::send([&last], shared.socket),
    }
    exit_now()
}

/// `unsent_start` holds the note about the program's start until that note is sent.
fn run(shared: &ChildContext<'_>, unsent_start: &mut Option<ChildNote>) -> ChildResult<Ending> {
    // SAFETY: init has its own copy of this descriptor, and never uses it. If the copy stayed open, init would not
    // notice the launcher's death.
    unsafe { rustix::io::close(shared.launchers_socket) };
    match &shared.launch.confinement {
        Some(confinement) => enter(confinement)?,
        None => set_child_subreaper(Some(getpid())).step("become a subreaper")?,
    }
    let (program, started) = shared
        .zygote_request
        .as_ref()
        .map_or_else(|| start(shared), |zygote_request| forked::start(shared, zygote_request))?;
    let Some(rss_at_start) = started.max_rss_at_start() else { return Err(started) };
    // Close init's copies, so that the candidate gets EOF when an interactor closes its stdout.
    for descriptor in shared.launch.stdio {
        // SAFETY: init has its own copies of these descriptors, and does not use them after the program has started.
        unsafe { rustix::io::close(descriptor.as_raw_fd()) };
    }
    *unsent_start = Some(started);
    let ended = wait_for(&program, shared, unsent_start);
    let at = monotonic();
    if shared.launch.confinement.is_none() {
        // Without isolation, init is a fork. It has to search for the program's processes, and that allocates.
        allocator::allow_in_fork();
        kill_children();
    } else if wait(WaitOptions::NOHANG).is_ok() {
        // SAFETY: `kill` takes no pointers. In init's own pid namespace, -1 means every process there except init.
        unsafe { clone::syscall(libc::SYS_kill, [usize::MAX, libc::SIGKILL as usize, 0, 0, 0]) }.ok();
        while !matches!(wait(WaitOptions::empty()), Err(rustix::io::Errno::CHILD)) {}
    }

    let (Reaped { status, cpu, max_rss }, usage) =
        (ended?, getrusage(UsageWho::RUSAGE_CHILDREN).step("read the program's usage")?);
    // The exec records the peak of the memory that it replaces, and init shares that memory. Init may already have woken
    // and mapped more pages by then, so only its own peak is certain to be as high as what the program inherited.
    let own = getrusage(UsageWho::RUSAGE_SELF).step("read its own usage")?.max_rss().cast_unsigned() << 10;
    let inherited =
        if program.report.is_some() { rss_at_start.saturating_add(RSS_MARGIN) } else { rss_at_start.max(own) };
    Ok(Ending {
        at,
        exit_code: status.code(),
        signal: status.signal(),
        cpu: [usage.user_time(), usage.system_time()]
            .into_iter()
            .fold(cpu, |sum, time| sum.saturating_add(Duration::from_micros(time.num_microseconds().cast_unsigned()))),
        max_rss: Some(max_rss.max(usage.max_rss().cast_unsigned() << 10))
            .filter(|&rss| rss > inherited.saturating_add(RSS_MARGIN))
            .unwrap_or(0),
    })
}

/// Moves into a private copy of the root, and adds what belongs to this execution alone.
fn enter(confinement: &Confinement<'_>) -> ChildResult<()> {
    // A user namespace may mount proc only where it can already see one.
    let proc = new_proc().step("mount a new proc")?;
    move_into_link_name_space(confinement.root, Some(LinkNameSpaceType::Mount)).step("enter the root")?;
    // SAFETY: the flags do not include `FILES`, so the descriptor table is not affected.
    unsafe { unshare_unsafe(UnshareFlags::NEWNS) }.step("copy the root")?;
    let proc = Mount::Detached(proc.as_fd());
    for (mount, at) in
        [(&proc, c"/proc")].into_iter().chain(confinement.mounts.iter().map(|(it, at)| (it, at.as_c_str())))
    {
        let mounted = match mount {
            Mount::Detached(mount) => move_mount(mount, c"", CWD, at, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH),
            Mount::Bind(source) => mount_bind_recursive(source.as_c_str(), at),
        };
        mounted.step(format_args!("mount at {}", program::text(at)))?;
    }
    Ok(())
}

/// Starts the program's process, and returns its last note. The note tells a failed exec from an exit with status 127.
fn start(shared: &ChildContext<'_>) -> ChildResult<(ProgramProcess, ChildNote)> {
    shared.shared_page.write(ChildNote::failed("the program's process died before its exec"));
    let vfork = |cgroup, cgroup_to_join| {
        let (flags, start) = (CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK, ProgramStart { shared, cgroup_to_join });
        // SAFETY: `program::main` does not allocate, panic, take a lock or set `errno`. With `CLONE_VFORK`, init waits
        // until the child no longer uses the stack and `start`.
        unsafe { clone::start(shared.process, flags, cgroup, shared.programs_stack, program::main, &start) }
    };
    let started = match vfork(shared.launch.cgroup, None) {
        // Container runtimes often filter clone3 out. Then the child moves itself.
        Err(Errno::ENOSYS) => vfork(None, shared.launch.cgroup),
        started => started,
    };
    let program = started.and_then(|pid| Pid::from_raw(pid.as_raw()).ok_or(Errno::ESRCH));
    Ok((ProgramProcess { pid: program.step("start the program's process")?, report: None }, shared.shared_page.read()))
}

fn wait_for(
    program: &ProgramProcess,
    shared: &ChildContext<'_>,
    unsent_start: &mut Option<ChildNote>,
) -> ChildResult<Reaped> {
    let report = program.report.as_ref().map_or(shared.sigchld, AsFd::as_fd);
    loop {
        let mut watched = [&shared.sigchld, &shared.socket, &report].map(|fd| PollFd::new(fd, PollFlags::IN));
        poll(&mut watched, unsent_start.as_ref().map(|_| &START_NOTE_DELAY)).ok();
        rustix::io::read(shared.sigchld, &mut [0; size_of::<libc::signalfd_siginfo>()]).ok();
        let [_, must_end, has_reported] = watched.each_ref().map(|fd| !fd.revents().is_empty());
        if must_end {
            // A zygote may have reaped the program already.
            kill_process(program.pid, Signal::KILL)
                .or_else(|error| program.report.as_ref().map(drop).ok_or(error))
                .step("kill the program")?;
        }
        match &program.report {
            Some(report) if must_end || has_reported => return forked::ending(report),
            Some(_) => while let Ok(Some(_orphan)) = wait(WaitOptions::NOHANG) {},
            None => {
                let options = if must_end { WaitOptions::empty() } else { WaitOptions::NOHANG };
                // Any other child is an orphan that was reparented to init.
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
        unsent_start.take().inspect(|started| ChildNote::send([started], shared.socket));
    }
}
