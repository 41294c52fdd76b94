//! A zygote is a running interpreter that forks a program into each sandbox that init has made.
//!
//! The zygote's stdin is a packet socket. When it is ready, it sends a zero byte and two addresses: that of a buffer,
//! and that of its thread id. Each request then fills the buffer. It starts with 64-bit words: the ends of three lists of
//! calls, the length of their data, and then six words for each call. The data starts at offset `DATA`. After it come the
//! arguments that only this program has, each ended by a zero byte.
//!
//! 1. Only a zygote that is to import numpy gets a first list, in its first request. These calls take it into one sandbox
//!    for good, and drop its privileges. It stays outside that pid namespace, where no program can reach it.
//! 2. The zygote makes the calls of the second list, which ends with a fork. A zygote without privileges gets an empty
//!    list and forks in the usual way, and init then moves the child into the cgroup.
//! 3. The child makes the calls of the third list, which come from `calls`.
//!
//! The zygote and its child report to init in messages of seven words, which start with:
//!
//! - 0 and its pid, when the child is inside the sandbox
//! - 1, the position of a call that has failed, and its `errno`
//! - 2, the child's wait status, and the first five words of its `struct rusage`, when the child has ended

use std::cell::Cell;
use std::convert::Infallible;
use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use nix::unistd::Pid;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::CWD;
use rustix::mount::{MoveMountFlags, move_mount};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair};
use rustix::process::{Resource, Rlimit, setrlimit, setsid};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use rustix::thread::{
    CapabilitySet, LinkNameSpaceType, UnshareFlags, capabilities, configure_capability_in_ambient_set,
    move_into_link_name_space, set_capabilities, unshare_unsafe,
};

use super::calls::{CallBuilder, SystemCall};
use super::child::shared::ZygoteRequest;
use super::child::{clone, program};
use super::spec::{INIT_TIMEOUT, Launch};
use crate::error::{Context, Error, Result};
use crate::sys::SingleThreaded;
use crate::sys::seccomp::{Filter, Listener, Notification};

/// The capabilities that a zygote needs to enter namespaces and a cgroup, and to change uid.
const CAPABILITIES: CapabilitySet = CapabilitySet::SYS_ADMIN
    .union(CapabilitySet::SYS_CHROOT)
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::SETGID);

// The numbers that a request's descriptors get in the zygote. 3 and 4 are the pipes to and from init.
const STDIO: i64 = 5;
const NAMESPACES: i64 = 8;
const CGROUP: i64 = 12;
/// Where a request's data starts.
const DATA: usize = 2 << 10;
/// The size of a zygote's buffer. It has room for the longest arguments that a problem or a request can give.
const MAX_REQUEST: usize = 128 << 10;

/// A running zygote. Its process is killed when this is dropped.
pub struct Zygote {
    pub(super) pid: Pid,
    pub(super) socket: OwnedFd,
    filter: Filter,
    own_arguments: usize,
    enters_sandbox: bool,
    has_entered: Cell<bool>,
    buffer: i64,
    thread_id: i64,
}

/// What a zygote is started with.
pub struct Interpreter<'a> {
    pub root: BorrowedFd<'a>,
    pub program: (OwnedFd, CString),
    pub arguments: Vec<CString>,
    pub env: Vec<CString>,
    /// The stack limit has to be set when the zygote starts, because the kernel reserves room for a stack only at an
    /// exec.
    pub stack: Rlimit,
    /// The filter that each fork installs.
    pub filter: Filter,
    /// How many of a program's first arguments the zygote is started for. Each fork is sent the others.
    pub own_arguments: usize,
    /// Whether the zygote itself enters the sandbox of its first program.
    pub enters_sandbox: bool,
}

/// Lets zygotes keep their capabilities across an exec. Call it before the bounding set is emptied.
pub fn allow_zygotes() -> rustix::io::Result<()> {
    let mut held = capabilities(None)?;
    held.inheritable = held.permitted & CAPABILITIES;
    set_capabilities(None, held)
}

/// A zygote has to find where the C library keeps its thread id, and needs `clone3` to fork into a cgroup.
pub fn kernel_allows_zygotes(has_cgroups: bool) -> bool {
    let mut address = 0_usize;
    // SAFETY: the kernel writes one pointer to `address`.
    let tells_address = unsafe { libc::prctl(libc::PR_GET_TID_ADDRESS, &raw mut address) } == 0;
    // SAFETY: with a size of zero the call reads nothing, and fails.
    tells_address && (!has_cgroups || unsafe { clone::syscall(libc::SYS_clone3, [0; 5]) } != Err(nix::Error::ENOSYS))
}

impl Zygote {
    pub(super) fn start(
        process: SingleThreaded,
        proc: BorrowedFd<'_>,
        interpreter: &Interpreter<'_>,
        listener: Option<&Listener>,
    ) -> Result<Self> {
        let (socket, theirs) = socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)
            .step("create a socket")?;
        let child = || {
            let Err(error) = become_zygote(interpreter, theirs.as_fd(), proc);
            rustix::io::write(&theirs, error.to_string().as_bytes()).ok();
        };
        let (pid, filter) = (process.fork(child).step("fork")?, interpreter.filter.clone());
        let (own_arguments, enters_sandbox, has_entered) =
            (interpreter.own_arguments, interpreter.enters_sandbox, Cell::new(false));
        let mut zygote =
            Zygote { pid, socket, filter, own_arguments, enters_sandbox, has_entered, buffer: 0, thread_id: 0 };
        drop(theirs);
        let (mut packet, mut said) = ([0; 1024], String::new());
        loop {
            await_packet(zygote.socket.as_fd(), listener).step("wait for the interpreter")?;
            let count = rustix::io::read(&zygote.socket, &mut packet).step("hear from the interpreter")?;
            match packet[..count].strip_prefix(&[0]).and_then(|rest| rest.as_chunks().0.try_into().ok()) {
                Some(addresses) => {
                    [zygote.buffer, zygote.thread_id] = <[[u8; 8]; 2]>::map(addresses, i64::from_ne_bytes);
                    return Ok(zygote);
                }
                None if count == 0 => return Err(Error::new(reason_in(&said).to_owned())),
                None => said += &String::from_utf8_lossy(&packet[..count]),
            }
        }
    }

    pub fn is_alive(&self) -> bool {
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        waitid(Id::Pid(self.pid), flags) == Ok(WaitStatus::StillAlive)
    }

    /// Returns whether the zygote has entered a sandbox, and so has to end together with it.
    pub fn has_entered_sandbox(&self) -> bool {
        self.has_entered.get()
    }

    /// Returns whether the zygote itself enters the sandbox of its first program.
    pub(super) fn enters_sandbox(&self) -> bool {
        self.enters_sandbox
    }

    /// `cpus` is the mask that the fork has to set, if any.
    pub(super) fn request(&self, launch: &Launch<'_>, cpus: Option<&[u8]>) -> Result<ZygoteRequest> {
        let mut builder = CallBuilder::for_address(self.buffer + DATA.cast_signed() as i64);
        let enter_pid_namespace = |builder: &mut CallBuilder| {
            builder.call("enter the pid namespace", libc::SYS_setns, &[NAMESPACES, libc::CLONE_NEWPID.into()]);
        };
        let confine = |builder: &mut CallBuilder| {
            for (descriptor, kind) in
                (NAMESPACES + 1..).zip([libc::CLONE_NEWNS, libc::CLONE_NEWUTS, libc::CLONE_NEWIPC])
            {
                builder.call("enter the namespaces", libc::SYS_setns, &[descriptor, kind.into()]);
            }
            builder.drop_privileges(launch.privileges).and_then(|()| builder.install_filter(&self.filter))
        };
        if self.enters_sandbox && !self.has_entered.replace(true) {
            enter_pid_namespace(&mut builder);
            confine(&mut builder)?;
        }
        let before_import = builder.count();
        if !self.enters_sandbox {
            enter_pid_namespace(&mut builder);
            self.fork(&mut builder, launch.cgroup.is_some())?;
        }
        let in_zygote = builder.count();

        for (from, to) in (STDIO..).zip(0..3) {
            builder.call("set up stdin, stdout and stderr", libc::SYS_dup3, &[from, to]);
        }
        builder.set_limits(launch)?;
        builder.set_cpus(cpus)?;
        if !self.enters_sandbox {
            confine(&mut builder)?;
        }
        builder.enter_work_folder(launch)?;
        // An exec would make the process dumpable again. Without that, a program cannot read its own files in /proc.
        builder.call("become dumpable", libc::SYS_prctl, &[libc::PR_SET_DUMPABLE.into(), 1]);

        let (calls, data) = builder.finish();
        let counts = [before_import, in_zygote, calls.len(), data.len()].map(|count| count.cast_signed() as i64);
        let words =
            calls.iter().flat_map(|SystemCall { number, arguments, .. }| [*number].into_iter().chain(*arguments));
        let mut message: Vec<_> = counts.into_iter().chain(words).flat_map(i64::to_ne_bytes).collect();
        if message.len() > DATA {
            return Err(Error::new("a request to a zygote has too many calls"));
        }
        message.resize(DATA, 0);
        message.extend(data);
        message.extend(launch.arguments[self.own_arguments..].iter().flat_map(CString::as_bytes_with_nul));
        if message.len() > MAX_REQUEST {
            return Err(Error::new("the program's arguments are too long for a zygote"));
        }
        let steps = calls.into_iter().map(|call| call.step).collect();
        Ok(ZygoteRequest { message, steps, needs_moving: self.enters_sandbox })
    }

    fn fork(&self, builder: &mut CallBuilder, has_cgroup: bool) -> Result<()> {
        let (flags, id) = (i64::from(libc::CLONE_CHILD_SETTID | libc::CLONE_CHILD_CLEARTID), self.thread_id);
        let signal = i64::from(libc::SIGCHLD);
        if has_cgroup {
            let clone_args = [flags | clone::INTO_CGROUP.cast_signed(), 0, id, 0, signal, 0, 0, 0, 0, 0, CGROUP];
            let clone_args = builder.place(clone_args.map(i64::to_ne_bytes).as_flattened())?;
            builder.call("fork into the cgroup", libc::SYS_clone3, &[clone_args, 88]);
        } else {
            // Architectures differ in which of the last two arguments is the address of the thread's id.
            builder.call("fork", libc::SYS_clone, &[flags | signal, 0, 0, id, id]);
        }
        Ok(())
    }
}

/// Returns the line of an interpreter's output that says why it has ended: its fatal error, or else its last line.
fn reason_in(said: &str) -> &str {
    said.lines().find(|line| line.starts_with("Fatal")).or(said.lines().last()).unwrap_or("it ended")
}

fn await_packet(socket: BorrowedFd<'_>, listener: Option<&Listener>) -> io::Result<()> {
    let timeout = Timespec::try_from(INIT_TIMEOUT).map_err(io::Error::other)?;
    loop {
        let mut watched =
            [socket, listener.map_or(socket, AsFd::as_fd)].map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN));
        if rustix::io::retry_on_intr(|| poll(&mut watched, Some(&timeout)))? == 0 {
            return Err(io::ErrorKind::TimedOut.into());
        }
        match listener.filter(|_| watched[0].revents().is_empty()) {
            Some(listener) => listener.receive()?.map_or(Ok(()), Notification::allow)?,
            None => return Ok(()),
        }
    }
}

fn become_zygote(it: &Interpreter<'_>, socket: BorrowedFd<'_>, proc: BorrowedFd<'_>) -> Result<Infallible> {
    setsid().step("start a session")?;
    program::write_at(proc, c"self/oom_score_adj", "1000").step("set oom_score_adj")?;
    [dup2_stdin, dup2_stdout, dup2_stderr].iter().try_for_each(|put| put(socket)).step("set up stdin")?;
    move_into_link_name_space(it.root, Some(LinkNameSpaceType::Mount)).step("enter the root")?;
    // In the launcher's IPC namespace, the zygote would keep alive the objects that the next program leaves there.
    // SAFETY: the flags do not include `FILES`, so the descriptor table is not affected.
    unsafe { unshare_unsafe(UnshareFlags::NEWNS | UnshareFlags::NEWIPC) }.step("copy the root")?;
    move_mount(&it.program.0, c"", CWD, &it.program.1, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH).step("mount")?;
    setrlimit(Resource::Stack, it.stack).step("size the stack")?;
    let inheritable = capabilities(None).step("read the capabilities")?.inheritable;
    inheritable.iter().try_for_each(|one| configure_capability_in_ambient_set(one, true)).step("keep capabilities")?;
    SigSet::empty().thread_set_mask().step("unblock signals")?;
    nix::unistd::execve(&it.arguments[0], &it.arguments, &it.env).step("execute it")
}

impl Drop for Zygote {
    fn drop(&mut self) {
        // `Spawner::reap` may already have reaped a dead zygote. Its pid could then belong to another process.
        if self.is_alive() {
            kill(self.pid, Signal::SIGKILL).ok();
        }
        while waitpid(self.pid, None) == Err(nix::Error::EINTR) {}
    }
}
