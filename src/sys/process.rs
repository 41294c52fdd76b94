//! Forking, and the few other operations on processes that need a raw system call.

use std::io;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use nix::sys::signal::SigSet;
use nix::time::ClockId;
use nix::unistd::{ForkResult, Pid};
use rustix::process::{WaitOptions, wait};

use super::procfs;

/// Proof that this process had one thread when it was checked. The holder must not start another thread.
///
/// That makes forking safe. No other thread can hold a lock, such as the allocator's, that the child would wait on for
/// ever.
#[derive(Clone, Copy)]
pub struct SingleThreaded(PhantomData<*const ()>);

impl SingleThreaded {
    pub fn check() -> io::Result<Self> {
        match std::fs::read_dir("/proc/self/task")?.count() {
            1 => Ok(Self(PhantomData)),
            count => Err(io::Error::other(format!("the process has {count} threads"))),
        }
    }

    /// For a test whose child does nothing that another thread could block.
    #[cfg(all(test, target_arch = "x86_64"))]
    pub(super) fn assume() -> Self {
        Self(PhantomData)
    }

    /// Runs `child` in a copy of this process.
    pub fn fork(self, child: impl FnOnce()) -> nix::Result<Pid> {
        // SAFETY: `self` proves that the process has only one thread.
        match unsafe { nix::unistd::fork() }? {
            ForkResult::Parent { child } => Ok(child),
            ForkResult::Child => {
                // The child must never return or unwind into its parent's frames.
                catch_unwind(AssertUnwindSafe(child)).ok();
                exit_now()
            }
        }
    }
}

/// Exits without running destructors or exit handlers, which belong to the parent.
pub(super) fn exit_now() -> ! {
    // SAFETY: `_exit` touches no memory of the process and does not return.
    unsafe { libc::_exit(0) }
}

/// Undoes the ignored and blocked signals that this process inherited, but goes on ignoring SIGPIPE.
pub(super) fn reset_signals(blocked: &SigSet) -> nix::Result<()> {
    for signal in (1..=libc::SIGRTMAX()).filter(|&signal| signal != libc::SIGPIPE) {
        // SAFETY: SIG_DFL installs no handler. For a signal that cannot be changed, the call only fails.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    blocked.thread_set_mask()
}

/// Resets SIGCHLD to its default. A process that was started with SIGCHLD ignored could not wait for its children.
pub fn keep_exit_statuses() {
    // SAFETY: SIG_DFL installs no handler.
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

/// Kills and reaps every descendant of this process, which must be a subreaper with memory of its own.
///
/// Only direct children are signalled, because their pids cannot be reused until they are reaped here. When a child
/// dies, its own children are reparented to this process, and are killed in the next round.
pub(super) fn kill_children() {
    while wait(WaitOptions::NOHANG).is_ok() {
        for child in procfs::children(nix::unistd::getpid()) {
            nix::sys::signal::kill(child, nix::sys::signal::SIGKILL).ok();
        }
        std::thread::sleep(Duration::from_micros(200));
    }
}
