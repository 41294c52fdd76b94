//! Init: the program's parent, outside its cgroup. It reports the ending and leaves no process behind.
//!
//! The program cannot be PID 1 itself, because PID 1 ignores the signal that `abort()` raises. Init makes the sandbox
//! before it knows its program, and can start several programs in it, one after another.

use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::errno::Errno;
use nix::sched::CloneFlags;
use nix::sys::resource::{UsageWho, getrusage};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, getpid, kill_process, set_child_subreaper};

use super::note::{ChildNote, ChildResult, Ending, NoteContext};
use super::program::{self, ProgramProcess, ProgramStart};
use super::reaper::Reaper;
use super::request::InitRequest;
use super::root::{OutsideRoot, attach};
use super::shared::{ExecContext, InitContext, Start};
use super::{allocator, clone, forked};
use crate::sys::launch::spec::{Confinement, KeyedFilter};
use crate::sys::monotonic;
use crate::sys::process::{exit_now, kill_children};

/// The kernel counts a resident set in batches, so two readings of the same memory can differ by this much.
const RSS_MARGIN: u64 = 1 << 20;

/// If a program ends within this time, its start and end are sent together, so the launcher wakes only once.
const START_NOTE_DELAY: Timespec = Timespec { tv_sec: 0, tv_nsec: 2_000_000 };

pub extern "C" fn main(context: &InitContext<'_>) -> ! {
    let mut unsent_start = None;
    if let Err(failure) = serve(context, &mut unsent_start) {
        report(context, &mut unsent_start, &failure);
    }
    exit_now()
}

/// `unsent_start` holds the note about a program's start until that note is sent.
fn serve(context: &InitContext<'_>, unsent_start: &mut Option<ChildNote>) -> ChildResult<()> {
    for &descriptor in &context.unwanted {
        // SAFETY: init has its own copy of this descriptor, and never uses it.
        unsafe { rustix::io::close(descriptor) };
    }
    let mut outside = match &context.spec.confinement {
        Some(confinement) => confine(confinement, context.key())?,
        None => set_child_subreaper(Some(getpid())).map(|()| None).step("become a subreaper")?,
    };
    // SAFETY: `Spawner::start` sends the address, and keeps the context until init has reported the ending or is dead.
    while let Some(request) = unsafe { InitRequest::receive(context.socket) }? {
        match (outside.take(), request.root.as_ref().zip(request.program.root_mounts.as_ref())) {
            (Some(outside), Some(((namespace, detached), mounts))) => {
                outside.enter(namespace.as_fd(), mounts, &[detached.as_fd()])?;
            }
            (None, None) => {}
            _ => return Err(ChildNote::failed("init must get exactly one root before its first program")),
        }
        let ending = run(context, request, unsent_start)?;
        report(context, unsent_start, &ChildNote::ended(&ending));
        if !ending.init_waits {
            break;
        }
    }
    Ok(())
}

fn report(context: &InitContext<'_>, unsent_start: &mut Option<ChildNote>, last: &ChildNote) {
    match &unsent_start.take() {
        Some(started) => ChildNote::send([started, last], context.socket),
        None => ChildNote::send([last], context.socket),
    }
}

fn run(
    context: &InitContext<'_>,
    request: InitRequest<'_>,
    unsent_start: &mut Option<ChildNote>,
) -> ChildResult<Ending> {
    if let Some((mount, at)) = request.mount.as_ref().zip(request.program.mount_point.as_ref()) {
        attach(mount.as_fd(), at, context.key())?;
    }
    let (program, started) = match &request.program.start {
        Start::Exec(exec) => start(context, &request, exec),
        Start::Fork(of_zygote) => forked::start(context, &request, of_zygote),
    }?;
    let Some(rss_at_start) = started.max_rss_at_start() else { return Err(started) };
    let keeps_init = request.program.keeps_init;
    // Close init's copies of the descriptors, so that the candidate gets EOF when an interactor closes its stdout.
    drop(request);
    *unsent_start = Some(started);
    let mut reaper = Reaper::default();
    let status = wait_for(&program, context, &mut reaper, unsent_start);
    let at = monotonic();
    if context.spec.confinement.is_none() {
        // Without isolation, init is a fork. It has to search for the program's processes, and that allocates.
        allocator::allow_in_fork();
        kill_children();
        // This init has had only one program, so all the usage of its children is that program's.
        let all = getrusage(UsageWho::RUSAGE_CHILDREN).step("read the program's usage")?;
        reaper = Reaper::of(all.as_ref());
    } else if reaper.reap(false).is_ok() {
        // SAFETY: `kill` takes no pointers. In init's own pid namespace, -1 means every process there except init.
        unsafe { clone::syscall(libc::SYS_kill, [usize::MAX, libc::SIGKILL as usize, 0, 0, 0]) }.ok();
        while reaper.reap(true) != Err(Errno::ECHILD) {}
    }

    let inherited = match program.report {
        Some(_) => rss_at_start.saturating_add(RSS_MARGIN),
        None if context.spec.starts_small => rss_at_start,
        // The exec records the peak of the memory that it replaces, and init shares that memory. Init may already have
        // woken and mapped more pages by then, so only its own peak is certain to be as high as the inherited one.
        None => {
            let own = getrusage(UsageWho::RUSAGE_SELF).step("read its own usage")?;
            rss_at_start.max(own.max_rss().cast_unsigned() << 10)
        }
    };
    let status = status?;
    Ok(Ending {
        at,
        exit_code: status.code(),
        signal: status.signal(),
        cpu: reaper.cpu,
        max_rss: Some(reaper.max_rss).filter(|&rss| rss > inherited.saturating_add(RSS_MARGIN)).unwrap_or(0),
        // The pids start at 2 again, so that the next program's pid does not tell it how often this one has forked.
        init_waits: keeps_init && context.last_pid.is_some_and(|file| rustix::io::pwrite(file, b"1", 0).is_ok()),
    })
}

/// Enters the root, if there is one already, and installs the filter. Returns `Some` if the root is still to come.
fn confine(confinement: &Confinement<'_>, key: usize) -> ChildResult<Option<OutsideRoot>> {
    let outside = OutsideRoot::new(key)?;
    let still_outside = match &confinement.root {
        Some(root) => outside.enter(root.namespace, &root.mounts, &root.detached).map(|()| None)?,
        None => Some(outside),
    };
    confinement.filter.as_ref().map_or(Ok(()), install).map(|()| still_outside)
}

fn install(KeyedFilter { filter, .. }: &KeyedFilter) -> ChildResult<()> {
    let len = filter.len().try_into().map_err(|_| ChildNote::failed("the seccomp filter is too long"))?;
    let program = libc::sock_fprog { len, filter: filter.as_ptr().cast_mut() };
    let words = [libc::SECCOMP_SET_MODE_FILTER as usize, 0, (&raw const program).expose_provenance(), 0, 0];
    // SAFETY: the kernel only reads `program` and the instructions that it points to, which outlive the call.
    unsafe { clone::syscall(libc::SYS_seccomp, words) }.map(drop).step("install the seccomp filter")
}

/// Starts the program's process, and returns its last note. The note tells a failed exec from an exit with status 127.
fn start(
    context: &InitContext<'_>,
    request: &InitRequest<'_>,
    exec: &ExecContext,
) -> ChildResult<(ProgramProcess, ChildNote)> {
    context.shared_page.write(ChildNote::failed("the program's process died before its exec"));
    let mut flags = CloneFlags::CLONE_VFORK;
    flags.set(CloneFlags::CLONE_VM, !context.spec.starts_small);
    let vfork = |cgroup: Option<BorrowedFd<'_>>, cgroup_to_join| {
        let start = ProgramStart { context, exec, stdio: &request.stdio, cgroup_to_join };
        let cgroup = cgroup.map(|it| (it, context.key()));
        // SAFETY: `program::main` does not allocate, panic, take a lock or set `errno`. With `CLONE_VFORK`, init waits
        // until the child no longer uses the stack and `start`.
        unsafe { clone::start(context.process, flags, cgroup, context.programs_stack, program::main, &start) }
    };
    let cgroup = request.cgroup.as_ref().map(AsFd::as_fd);
    let started = match vfork(cgroup, None) {
        // Container runtimes often filter clone3 out. Then the child moves itself.
        Err(Errno::ENOSYS) => vfork(None, cgroup),
        started => started,
    };
    let pid = started.and_then(|pid| Pid::from_raw(pid.as_raw()).ok_or(Errno::ESRCH));
    Ok((ProgramProcess { pid: pid.step("start the program's process")?, report: None }, context.shared_page.read()))
}

fn wait_for(
    program: &ProgramProcess,
    context: &InitContext<'_>,
    reaper: &mut Reaper,
    unsent_start: &mut Option<ChildNote>,
) -> ChildResult<ExitStatus> {
    let report = program.report.as_ref().map_or(context.sigchld, AsFd::as_fd);
    loop {
        let mut watched = [&context.sigchld, &context.socket, &report].map(|fd| PollFd::new(fd, PollFlags::IN));
        poll(&mut watched, unsent_start.as_ref().map(|_| &START_NOTE_DELAY)).ok();
        rustix::io::read(context.sigchld, &mut [0; size_of::<libc::signalfd_siginfo>()]).ok();
        let [_, must_end, has_reported] = watched.each_ref().map(|fd| !fd.revents().is_empty());
        if must_end {
            // A zygote may have reaped the program already.
            kill_process(program.pid, Signal::KILL)
                .or_else(|error| program.report.as_ref().map(drop).ok_or(error))
                .step("kill the program")?;
        }
        match &program.report {
            Some(report) if must_end || has_reported => return forked::ending(report, reaper),
            Some(_) => while let Ok(Some(_orphan)) = reaper.reap(false) {},
            None => {
                // Any other child is an orphan that was reparented to init.
                while let Some((pid, status)) = reaper.reap(must_end).step("wait for the program")? {
                    if pid == i64::from(program.pid.as_raw_pid()) {
                        return Ok(status);
                    }
                }
            }
        }
        unsent_start.take().inspect(|started| ChildNote::send([started], context.socket));
    }
}
