//! Creating processes, and the little else that needs a raw system call.

use std::io;
use std::marker::PhantomData;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use nix::errno::Errno;
use nix::sched::CloneFlags;
use nix::sys::signal::SigSet;
use nix::time::ClockId;
use nix::unistd::Pid;

/// `CLONE_INTO_CGROUP`, which does not fit the type that `libc` gives it on every target.
const INTO_CGROUP: u64 = 1 << 33;

/// Proof that this process had one thread when it started. Its holder starts no other.
///
/// That is what makes forking sound: no other thread can hold a lock, the allocator's included,
/// that the child would wait on for ever.
#[derive(Clone, Copy)]
pub struct SingleThreaded(PhantomData<*const ()>);

/// `struct clone_args`, as of Linux 5.7.
#[repr(C)]
#[derive(Default)]
struct CloneArgs {
    flags: u64,
    pidfd_and_tids: [u64; 3],
    exit_signal: u64,
    stack_tls_and_set_tid: [u64; 5],
    cgroup: u64,
}

impl SingleThreaded {
    pub fn check() -> io::Result<Self> {
        match std::fs::read_dir("/proc/self/task")?.count() {
            1 => Ok(Self(PhantomData)),
            count => Err(io::Error::other(format!("the process has {count} threads"))),
        }
    }

    /// Runs `child` in a copy of this process, in the given new namespaces.
    pub fn fork(self, namespaces: CloneFlags, child: impl FnOnce()) -> nix::Result<Pid> {
        let flags = libc::c_long::from(namespaces.bits() | libc::SIGCHLD);
        // SAFETY: with no CLONE_VM and no new stack this is a fork, and `self` shows that there is one thread.
        after_clone(unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) }, child)
    }

    /// Runs `child` in a copy of this process that is born in `cgroup`.
    pub fn fork_into(self, cgroup: BorrowedFd<'_>, child: impl FnOnce()) -> nix::Result<Pid> {
        let arguments = CloneArgs {
            flags: INTO_CGROUP,
            exit_signal: libc::SIGCHLD.cast_unsigned().into(),
            cgroup: cgroup.as_raw_fd().cast_unsigned().into(),
            ..CloneArgs::default()
        };
        // SAFETY: a fork, as above. The kernel only reads `arguments`, whose pointers are all null.
        after_clone(unsafe { libc::syscall(libc::SYS_clone3, &raw const arguments, size_of::<CloneArgs>()) }, child)
    }
}

fn after_clone(result: libc::c_long, child: impl FnOnce()) -> nix::Result<Pid> {
    match Errno::result(result)? {
        // The child must never return or unwind into its parent's frames.
        0 => exit_now(i32::from(catch_unwind(AssertUnwindSafe(child)).is_err())),
        pid => Ok(Pid::from_raw(pid.try_into().map_err(|_| Errno::ERANGE)?)),
    }
}

/// Exits without running destructors or exit handlers, which belong to the parent.
fn exit_now(status: i32) -> ! {
    // SAFETY: `_exit` touches no memory of the process and does not return.
    unsafe { libc::_exit(status) }
}

/// Undoes ignored and blocked signals, which survive exec. Rust and systemd both ignore SIGPIPE.
pub fn reset_signals() -> nix::Result<()> {
    for signal in 1..=libc::SIGRTMAX() {
        // SAFETY: SIG_DFL installs no code of ours. Signals that cannot be changed just refuse.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    SigSet::empty().thread_set_mask()
}

/// A process started with SIGCHLD ignored could not wait for its children.
pub fn keep_exit_statuses() {
    // SAFETY: SIG_DFL installs no code of ours.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}

/// Whether two processes have one address space, as between `vfork` and `exec`.
pub fn share_memory(first: Pid, second: Pid) -> bool {
    const KCMP_VM: libc::c_int = 1;
    // SAFETY: with KCMP_VM every argument is a plain number.
    unsafe { libc::syscall(libc::SYS_kcmp, first.as_raw(), second.as_raw(), KCMP_VM, 0usize, 0usize) == 0 }
}

/// The monotonic clock. Unlike an `Instant`, its readings can be sent to another process.
pub fn monotonic() -> Duration {
    ClockId::CLOCK_MONOTONIC.now().expect("Linux always has CLOCK_MONOTONIC").into()
}
