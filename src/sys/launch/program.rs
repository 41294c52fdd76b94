//! The last steps before a program's first instruction, in order, in its own process.
//!
//! `forker` lists the same steps for a program that is forked.

use std::convert::Infallible;
use std::ffi::CStr;
use std::os::fd::BorrowedFd;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::SigSet;
use rustix::fs::{Mode, OFlags, openat};
use rustix::process::{Gid, Pid, Rlimit, Uid, chdir, setrlimit, setsid};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use rustix::thread::{
    CapabilitySet, CapabilitySets, CpuSet, sched_setaffinity, set_capabilities, set_no_new_privs, set_thread_groups,
    set_thread_res_gid, set_thread_res_uid,
};

use super::note::{Note, Noted, Step};
use super::{ANY_CPU, Shared, Walls, clone};
use crate::sys::monotonic;
use crate::sys::process::exit_now;

pub(super) struct Start<'a> {
    pub shared: &'a Shared<'a>,
    pub cgroup_to_join: Option<BorrowedFd<'a>>,
}

pub(super) extern "C" fn main(start: &Start<'_>) -> ! {
    let Err(failure) = become_program(start);
    start.shared.slate.write(failure);
    exit_now()
}

fn become_program(&Start { shared, cgroup_to_join }: &Start<'_>) -> Step<Infallible> {
    let launch = &shared.launch;
    if let Some(cgroup) = cgroup_to_join {
        write_at(cgroup, c"cgroup.procs", "0").step("join the cgroup")?;
    }
    // A process group spans pid namespaces: without its own, kill(0) would reach the launcher.
    setsid().step("start a session")?;
    // Whatever protects the daemon, a program is the first to go when the host runs out of memory.
    // Between vfork and exec, the kernel does not apply this to the others who share the memory.
    write_at(shared.proc, c"self/oom_score_adj", "1000").step("set oom_score_adj")?;
    let [stdin, stdout, stderr] = launch.stdio;
    dup2_stdin(stdin)
        .and_then(|()| dup2_stdout(stdout))
        .and_then(|()| dup2_stderr(stderr))
        .step("set up stdin, stdout and stderr")?;
    chdir(launch.work_folder.as_c_str()).step(format_args!("enter {}", text(&launch.work_folder)))?;
    for &(resource, soft, hard) in &launch.rlimits {
        setrlimit(resource, Rlimit { current: Some(soft), maximum: Some(hard) }).step(format_args!(
            "set the rlimit {resource:?} to {hard}, which the daemon's own hard limit must allow"
        ))?;
    }
    // The filter would refuse the move to a CPU.
    if launch.is_pinned {
        await_turn(shared.socket, None)?;
    }
    if let Some(walls) = &launch.walls {
        give_up_privileges(walls)?;
    }
    // SAFETY: SIG_DFL installs no code. These two are all that `reset_signals` left, and they survive exec.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    SigSet::empty().thread_set_mask().step("unblock signals")?;
    if !launch.is_pinned {
        await_turn(shared.socket, None)?;
    }

    let max_rss = getrusage(UsageWho::RUSAGE_SELF).step("read its own usage")?.max_rss().cast_unsigned() << 10;
    shared.slate.write(Note::started(monotonic(), max_rss));
    let [arguments, env] = shared.pointers.each_ref().map(|pointers| pointers.as_ptr().expose_provenance());
    // SAFETY: these are a C string, and two lists of C strings that end with null.
    let failed =
        unsafe { clone::syscall(libc::SYS_execve, [shared.pointers[0][0].expose_provenance(), arguments, env]) };
    failed
        .and(Err(nix::Error::EINVAL))
        .step(format_args!("execute {}", launch.arguments.first().map_or("", |it| text(it))))
}

/// `program` is `None` for the caller.
pub(super) fn await_turn(launcher: BorrowedFd<'_>, program: Option<Pid>) -> Step<()> {
    let mut word = [0; size_of::<usize>()];
    let count = rustix::io::read(launcher, &mut word).step("wait for its turn")?;
    match usize::from_ne_bytes(word) {
        _ if count < word.len() => Err(Note::failed("the launcher has gone")),
        ANY_CPU => Ok(()),
        cpu => {
            let mut only = CpuSet::new();
            only.set(cpu);
            sched_setaffinity(program, &only).step(format_args!("move to CPU {cpu}"))
        }
    }
}

fn give_up_privileges(walls: &Walls<'_>) -> Step<()> {
    if let Some(id) = walls.uid {
        let (uid, gid) = (Uid::from_raw(id), Gid::from_raw(id));
        set_thread_groups(&[]).step("drop supplementary groups")?;
        set_thread_res_gid(gid, gid, gid).step(format_args!("become gid {id}"))?;
        set_thread_res_uid(uid, uid, uid).step(format_args!("become uid {id}"))?;
    }
    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })
        .step("drop capabilities")?;
    set_no_new_privs(true).step("set no_new_privs")?;
    let filter = libc::sock_fprog {
        len: walls.filter.len().try_into().unwrap_or(0),
        filter: walls.filter.as_ptr().cast_mut().cast(),
    };
    let words = [libc::SECCOMP_SET_MODE_FILTER as usize, 0, (&raw const filter).expose_provenance()];
    // SAFETY: the kernel only reads the filter, whose instructions have the layout of `sock_filter`.
    unsafe { clone::syscall(libc::SYS_seccomp, words) }.map(drop).step("install the seccomp filter")
}

pub(super) fn write_at(folder: BorrowedFd<'_>, name: &CStr, value: &str) -> rustix::io::Result<usize> {
    rustix::io::write(openat(folder, name, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?, value.as_bytes())
}

pub(super) fn text(path: &CStr) -> &str {
    path.to_str().unwrap_or("a path that is not UTF-8")
}
