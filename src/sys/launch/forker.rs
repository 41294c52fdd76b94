//! An interpreter that has started already, and forks a program into each sandbox that init has made.
//!
//! Its stdin is a socket of packets. Once ready, it sends a zero byte and two addresses: of a buffer, and of
//! its thread's id. Each request then fills that buffer: first data that system calls point to, and from
//! `CALLS` on two lists of calls, as JSON. It makes the first list, which ends with a fork. The child makes
//! the second, the steps of `program`, and writes a line to init with its pid or its failure. The forker
//! stays its parent, and writes the line with its ending.

use std::convert::Infallible;
use std::ffi::{CStr, CString};
use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use nix::unistd::Pid;
use rustix::fs::{CWD, Mode, OFlags, openat};
use rustix::mount::{MoveMountFlags, move_mount};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{
    AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags, SocketType, sendmsg, socketpair,
};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{Resource, Rlimit, setrlimit, setsid};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use rustix::thread::{
    CapabilitySet, LinkNameSpaceType, UnshareFlags, capabilities, configure_capability_in_ambient_set,
    move_into_link_name_space, set_capabilities, unshare_unsafe,
};

use super::init::{Program, Reaped};
use super::note::{self, Note, Step};
use super::{INIT_TIMEOUT, Launch, Shared, Spawner, Walls, clone, program};
use crate::sys::{Context, Error, Result, monotonic};

const CALLS: usize = 8 << 10;
/// To enter namespaces and a cgroup, and to change uid.
const CAPABILITIES: CapabilitySet = CapabilitySet::SYS_ADMIN
    .union(CapabilitySet::SYS_CHROOT)
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::SETGID);

// The numbers that a request's descriptors get in the forker. 3 and 4 are the pipes to and from init.
const STDIO: i64 = 5;
const NAMESPACES: i64 = 8;
const CGROUP: i64 = 12;

/// It is killed when this is dropped.
pub struct Forker {
    pub(super) pid: Pid,
    socket: OwnedFd,
    buffer: i64,
    thread_id: i64,
}

/// What a forker is started with.
pub struct Interpreter<'a> {
    pub root: BorrowedFd<'a>,
    pub program: (OwnedFd, CString),
    pub arguments: Vec<CString>,
    pub env: Vec<CString>,
    /// The kernel leaves room for a stack only at an exec.
    pub stack: u64,
}

/// What init sends to a forker.
pub struct Order<'a> {
    socket: BorrowedFd<'a>,
    request: Vec<u8>,
}

/// Lets forkers keep their capabilities across an exec. Call it before the bounding set is emptied.
pub fn allow_forkers() -> rustix::io::Result<()> {
    let mut held = capabilities(None)?;
    held.inheritable = held.permitted & CAPABILITIES;
    set_capabilities(None, held)
}

impl Spawner {
    pub fn start_forker(&mut self, interpreter: &Interpreter<'_>, needs_cgroups: bool) -> Result<Forker> {
        // SAFETY: with a size of zero it reads nothing, and fails.
        if needs_cgroups && unsafe { clone::syscall(libc::SYS_clone3, [0; 3]) } == Err(nix::Error::ENOSYS) {
            return Err(Error("clone3 is filtered out".into()));
        }
        self.restore_dumpable()?;
        let (socket, theirs) = socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)
            .step("create a socket")?;
        let child = || {
            let Err(error) = become_forker(interpreter, theirs.as_fd(), self.proc.as_fd());
            rustix::io::write(&theirs, error.0.as_bytes()).ok();
        };
        let mut forker = Forker { pid: self.process.fork(child).step("fork")?, socket, buffer: 0, thread_id: 0 };
        drop(theirs);
        set_socket_timeout(&forker.socket, Timeout::Recv, Some(INIT_TIMEOUT)).step("time the interpreter")?;
        let (mut packet, mut said) = ([0; 1024], String::new());
        loop {
            let count = rustix::io::read(&forker.socket, &mut packet).step("hear from the interpreter")?;
            match packet[..count].strip_prefix(&[0]).and_then(|rest| rest.as_chunks().0.try_into().ok()) {
                Some(addresses) => {
                    [forker.buffer, forker.thread_id] = <[[u8; 8]; 2]>::map(addresses, i64::from_ne_bytes);
                    return Ok(forker);
                }
                None if count == 0 => return Err(Error(said.lines().last().unwrap_or("it ended").to_owned())),
                None => said += &String::from_utf8_lossy(&packet[..count]),
            }
        }
    }
}

fn become_forker(it: &Interpreter<'_>, socket: BorrowedFd<'_>, proc: BorrowedFd<'_>) -> Result<Infallible> {
    setsid().step("start a session")?;
    program::write_at(proc, c"self/oom_score_adj", "1000").step("set oom_score_adj")?;
    [dup2_stdin, dup2_stdout, dup2_stderr].iter().try_for_each(|put| put(socket)).step("set up stdin")?;
    move_into_link_name_space(it.root, Some(LinkNameSpaceType::Mount)).step("enter the root")?;
    // In the launcher's IPC namespace it would keep alive what the next program leaves there.
    // SAFETY: it leaves the descriptors alone.
    unsafe { unshare_unsafe(UnshareFlags::NEWNS | UnshareFlags::NEWIPC) }.step("copy the root")?;
    move_mount(&it.program.0, c"", CWD, &it.program.1, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH).step("mount")?;
    setrlimit(Resource::Stack, Rlimit { current: Some(it.stack), maximum: Some(it.stack) }).step("size the stack")?;
    let inheritable = capabilities(None).step("read the capabilities")?.inheritable;
    inheritable.iter().try_for_each(|one| configure_capability_in_ambient_set(one, true)).step("keep capabilities")?;
    SigSet::empty().thread_set_mask().step("unblock signals")?;
    nix::unistd::execve(&it.arguments[0], &it.arguments, &it.env).step("execute it")
}

impl Forker {
    pub fn is_alive(&self) -> bool {
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        waitid(Id::Pid(self.pid), flags) == Ok(WaitStatus::StillAlive)
    }

    pub fn order(&self, launch: &Launch<'_>, walls: &Walls<'_>) -> Result<Order<'_>> {
        use libc::*;
        let mut data = Vec::new();
        let mut place = |bytes: &[u8]| {
            data.resize(data.len().next_multiple_of(8), 0);
            let address = self.buffer + data.len().cast_signed() as i64;
            data.extend(bytes);
            address
        };
        let words = |words: &[i64]| words.iter().flat_map(|word| word.to_ne_bytes()).collect::<Vec<_>>();
        let call = |step: &str, number: c_long, arguments: &[i64]| {
            let mut words = [number, 0, 0, 0, 0, 0];
            words[1..=arguments.len()].copy_from_slice(arguments);
            (step.to_owned(), words)
        };

        let (flags, id) = (i64::from(CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID), self.thread_id);
        let fork = match launch.cgroup {
            Some(_) => {
                let flags = flags | clone::INTO_CGROUP.cast_signed();
                let arguments = place(&words(&[flags, 0, id, 0, SIGCHLD.into(), 0, 0, 0, 0, 0, CGROUP]));
                call("fork into the cgroup", SYS_clone3, &[arguments, 88])
            }
            // Architectures differ in which of the last two is the id's address.
            None => call("fork", SYS_clone, &[flags | i64::from(SIGCHLD), 0, 0, id, id]),
        };
        let outside = [call("enter the pid namespace", SYS_setns, &[NAMESPACES, CLONE_NEWPID.into()]), fork];

        let mut inside = Vec::new();
        for (descriptor, kind) in (NAMESPACES + 1..).zip([CLONE_NEWNS, CLONE_NEWUTS, CLONE_NEWIPC]) {
            inside.push(call("enter the namespaces", SYS_setns, &[descriptor, kind.into()]));
        }
        inside.push(call("start a session", SYS_setsid, &[]));
        inside.extend((0..3).map(|to| call("set up stdin, stdout and stderr", SYS_dup3, &[STDIO + to, to])));
        inside.push(call("enter the working directory", SYS_chdir, &[place(launch.work_folder.as_bytes_with_nul())]));
        for &(resource, soft, hard) in &launch.rlimits {
            let limit = place(&words(&[soft.cast_signed(), hard.cast_signed()]));
            let step = format!("set the rlimit {resource:?} to {hard}, which the daemon's own hard limit must allow");
            inside.push(call(&step, SYS_prlimit64, &[0, resource as i64, limit]));
        }
        if let Some(id) = walls.uid.map(i64::from) {
            inside.push(call("drop supplementary groups", SYS_setgroups, &[]));
            inside.push(call("change gid", SYS_setresgid, &[id; 3]));
            inside.push(call("change uid", SYS_setresuid, &[id; 3]));
        }
        // Version 3 of `struct __user_cap_header_struct`, for the caller, and its empty sets.
        let header = place([0x2008_0522_u32, 0].map(u32::to_ne_bytes).as_flattened());
        inside.push(call("drop capabilities", SYS_capset, &[header, place(&[0; 24])]));
        // An exec would, and without it a program cannot read its own files in /proc.
        inside.push(call("become dumpable", SYS_prctl, &[PR_SET_DUMPABLE.into(), 1]));
        inside.push(call("set no_new_privs", SYS_prctl, &[PR_SET_NO_NEW_PRIVS.into(), 1]));
        let steps =
            walls.filter.iter().map(|it| [&it.code.to_ne_bytes()[..], &[it.jt, it.jf], &it.k.to_ne_bytes()].concat());
        let steps = place(&steps.flatten().collect::<Vec<_>>());
        let length = u16::try_from(walls.filter.len()).step("measure the seccomp filter")?;
        let filter = place(&[&length.to_ne_bytes()[..], &[0; 6], &steps.to_ne_bytes()].concat());
        inside.push(call("install the seccomp filter", SYS_seccomp, &[SECCOMP_SET_MODE_FILTER.into(), 0, filter]));

        assert!(data.len() <= CALLS, "the filter is short, and the folder is the sandbox's own");
        data.resize(CALLS, 0);
        serde_json::to_writer(&mut data, &(outside, inside)).step("encode a forker's order")?;
        Ok(Order { socket: self.socket.as_fd(), request: data })
    }
}

impl Drop for Forker {
    fn drop(&mut self) {
        // `Spawner::reap` may have come upon it dead, and then its pid is free.
        if self.is_alive() {
            kill(self.pid, Signal::SIGKILL).ok();
        }
        while waitpid(self.pid, None) == Err(nix::Error::EINTR) {}
    }
}

/// In init, whose rule it keeps: has the program forked, and lets it go when its turn comes.
pub(super) fn start(shared: &Shared<'_>, order: &Order<'_>) -> Step<(Program, Note)> {
    let open = |name: &CStr| step(openat(shared.proc, name, OFlags::CLOEXEC, Mode::empty()), "open a namespace");
    let namespaces = [open(c"self/ns/pid")?, open(c"self/ns/mnt")?, open(c"self/ns/uts")?, open(c"self/ns/ipc")?];
    let pipe = || step(pipe_with(PipeFlags::CLOEXEC), "create a pipe");
    let ((report, their_report), (their_go, go)) = (pipe()?, pipe()?);
    let ([stdin, stdout, stderr], [pid, mnt, uts, ipc]) = (shared.launch.stdio, namespaces.each_ref().map(AsFd::as_fd));
    let cgroup = shared.launch.cgroup.unwrap_or(pid);
    let descriptors = [their_report.as_fd(), their_go.as_fd(), stdin, stdout, stderr, pid, mnt, uts, ipc, cgroup];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(10))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    step(
        sendmsg(order.socket, &[IoSlice::new(&order.request)], &mut control, SendFlags::NOSIGNAL),
        "reach the forker",
    )?;
    drop((their_report, their_go, namespaces));

    let mut buffer = [0; 400];
    let said = read_line(&report, &mut buffer)?;
    let pid = said.parse().ok().and_then(rustix::process::Pid::from_raw).ok_or_else(|| Note::failed(said))?;
    program::await_turn(shared.socket, Some(pid))?;
    let started = Note::started(monotonic(), 0);
    step(rustix::io::write(&go, &[0]), "let the program go").map(|_| (Program { pid, report: Some(report) }, started))
}

/// In init: waits for the forker to say how the program ended.
pub(super) fn ending(report: &OwnedFd) -> Step<Reaped> {
    let mut buffer = [0; 400];
    let said = read_line(report, &mut buffer)?;
    let mut numbers = said.split(' ').skip(1).map(|word| word.parse::<u64>().ok());
    let mut read = || {
        let (status, micros, kib) = (numbers.next()??.try_into().ok()?, numbers.next()??, numbers.next()??);
        Some(Reaped { status: ExitStatus::from_raw(status), cpu: Duration::from_micros(micros), max_rss: kib << 10 })
    };
    read().ok_or_else(|| Note::failed(said))
}

fn read_line<'a>(report: &OwnedFd, buffer: &'a mut [u8]) -> Step<&'a str> {
    let length = step(rustix::io::read(report, &mut *buffer), "hear from the forker")?;
    Ok(str::from_utf8(&buffer[..length]).ok().and_then(|said| said.lines().next()).unwrap_or("the forker died"))
}

/// For init. `Context` has a method of the same name, which allocates.
fn step<T>(result: rustix::io::Result<T>, step: &str) -> Step<T> {
    note::Noted::step(result, step)
}
