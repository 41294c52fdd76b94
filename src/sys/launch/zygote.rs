//! A zygote is a running interpreter that forks a program into each sandbox that init has made.
//!
//! The zygote's stdin is a packet socket. When it is ready, it sends a zero byte and two addresses: that of a buffer,
//! and that of its thread id. Each request then fills the buffer. The data that system calls point to comes first, and
//! two lists of calls follow as JSON from offset `MAX_DATA`. The zygote makes the calls of the first list, which ends
//! with a fork. The child makes those of the second, which comes from `calls`, and writes a line to init with its pid
//! or its failure. The zygote stays the child's parent, and writes another line when the child has ended.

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

use super::calls::{Call, CallBuilder, MAX_DATA};
use super::child::shared::ZygoteRequest;
use super::child::{clone, program};
use super::spec::{INIT_TIMEOUT, Launch};
use crate::error::{Context, Error, Result};
use crate::sys::SingleThreaded;
use crate::sys::seccomp::{Listener, Notification};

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

/// A running zygote. Its process is killed when this is dropped.
pub struct Zygote {
    pub(super) pid: Pid,
    socket: OwnedFd,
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
}

/// Lets zygotes keep their capabilities across an exec. Call it before the bounding set is emptied.
pub fn allow_zygotes() -> rustix::io::Result<()> {
    let mut held = capabilities(None)?;
    held.inheritable = held.permitted & CAPABILITIES;
    set_capabilities(None, held)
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
        let mut zygote = Zygote { pid: process.fork(child).step("fork")?, socket, buffer: 0, thread_id: 0 };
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
                None if count == 0 => return Err(Error::new(said.lines().last().unwrap_or("it ended").to_owned())),
                None => said += &String::from_utf8_lossy(&packet[..count]),
            }
        }
    }

    pub fn is_alive(&self) -> bool {
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        waitid(Id::Pid(self.pid), flags) == Ok(WaitStatus::StillAlive)
    }

    pub(super) fn request(&self, launch: &Launch<'_>) -> Result<ZygoteRequest<'_>> {
        use libc::*;
        let confinement =
            launch.confinement.as_ref().ok_or_else(|| Error::new("only an isolated program can be forked"))?;
        let mut builder = CallBuilder::for_address(self.buffer);
        builder.call("enter the pid namespace", SYS_setns, &[NAMESPACES, CLONE_NEWPID.into()]);
        let (flags, id) = (i64::from(CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID), self.thread_id);
        match launch.cgroup {
            Some(_) => {
                let flags = flags | clone::INTO_CGROUP.cast_signed();
                let clone_args = [flags, 0, id, 0, SIGCHLD.into(), 0, 0, 0, 0, 0, CGROUP].map(i64::to_ne_bytes);
                let clone_args = builder.place(clone_args.as_flattened())?;
                builder.call("fork into the cgroup", SYS_clone3, &[clone_args, 88]);
            }
            // Architectures differ in which of the last two arguments is the address of the thread's id.
            None => builder.call("fork", SYS_clone, &[flags | i64::from(SIGCHLD), 0, 0, id, id]),
        }
        let in_zygote = builder.take_calls();

        for (descriptor, kind) in (NAMESPACES + 1..).zip([CLONE_NEWNS, CLONE_NEWUTS, CLONE_NEWIPC]) {
            builder.call("enter the namespaces", SYS_setns, &[descriptor, kind.into()]);
        }
        builder.enter_sandbox(launch, [STDIO, STDIO + 1, STDIO + 2])?;
        builder.drop_privileges(confinement)?;
        // An exec would make the process dumpable again. Without that, a program cannot read its own files in /proc.
        builder.call("become dumpable", SYS_prctl, &[PR_SET_DUMPABLE.into(), 1]);
        builder.install_filter(confinement)?;
        let in_child = builder.take_calls();

        let encode = |Call { step, number, arguments }| (step, number, arguments);
        let lists = [in_zygote, in_child].map(|calls| calls.into_iter().map(encode).collect::<Vec<_>>());
        let mut request = builder.into_data();
        request.resize(MAX_DATA, 0);
        serde_json::to_writer(&mut request, &lists).step("encode a request to a zygote")?;
        Ok(ZygoteRequest { socket: self.socket.as_fd(), request })
    }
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
