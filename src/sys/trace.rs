//! Traces threads with ptrace, only to see when each one ends. Their behaviour does not change.
//!
//! The kernel discards a dead process at once if its parent ignores SIGCHLD, unless the process is traced.

use std::os::fd::{AsFd, BorrowedFd};

use nix::errno::Errno;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;

/// With this flag a wait sees every traced thread, and none of the caller's ordinary children.
const ONLY_TRACED: i32 = libc::__WCLONE | libc::WNOHANG;

/// A tracer's descriptor is readable when `serve` has work to do.
pub struct Tracer(SignalFd);

impl Tracer {
    /// The calling process must have SIGCHLD blocked.
    pub fn new() -> nix::Result<Self> {
        SignalFd::with_flags(&SigSet::from(Signal::SIGCHLD), SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK).map(Self)
    }

    /// Follows the thread, and every thread and process that it starts from now on.
    pub fn follow(&self, thread: Pid) -> nix::Result<()> {
        let options = libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK | libc::PTRACE_O_TRACECLONE;
        ptrace(libc::PTRACE_SEIZE.into(), thread, options)
    }

    /// Resumes a batch of stopped threads. `ended` is called for each dead thread, while its clocks can still be read.
    pub fn serve(&self, mut ended: impl FnMut(Pid)) -> nix::Result<()> {
        self.0.read_signal()?;
        for _ in 0..BATCH {
            let Some((thread, has_ended)) = peek()? else { return Ok(()) };
            if has_ended {
                ended(thread);
            }
            let mut status = 0;
            // SAFETY: the kernel writes one integer to `status`.
            let waited = Errno::result(unsafe { libc::waitpid(thread.as_raw(), &raw mut status, ONLY_TRACED) })?;
            if waited > 0 && libc::WIFSTOPPED(status) {
                resume(thread, status)?;
            }
        }
        // More threads may be waiting, so make the descriptor readable again.
        nix::sys::signal::raise(Signal::SIGCHLD)
    }
}

/// The most threads that one call of `serve` handles. Threads can stop faster than they are resumed, and the supervisor
/// must get back to checking the limits.
const BATCH: usize = 64;

impl AsFd for Tracer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Returns the next traced thread that has stopped or ended, and whether it has ended. The thread is not reaped.
fn peek() -> nix::Result<Option<(Pid, bool)>> {
    // SAFETY: all zeros are a valid `siginfo_t`. `waitid` writes at most one `siginfo_t`, in which `si_pid` is valid.
    let (pid, code) = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        match Errno::result(libc::waitid(libc::P_ALL, 0, &raw mut info, libc::WEXITED | libc::WNOWAIT | ONLY_TRACED)) {
            Err(Errno::ECHILD) => return Ok(None),
            result => result?,
        };
        (info.si_pid(), info.si_code)
    };
    Ok((pid != 0).then(|| (Pid::from_raw(pid), code != libc::CLD_TRAPPED)))
}

/// Resumes the thread, so that it behaves as if it were not traced.
fn resume(thread: Pid, status: i32) -> nix::Result<()> {
    let resumed = match (status >> 16, libc::WSTOPSIG(status)) {
        (0, signal) => ptrace(libc::PTRACE_CONT.into(), thread, signal),
        // The program has been stopped by a signal, and stays so until it gets SIGCONT.
        (libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => ptrace(libc::PTRACE_LISTEN.into(), thread, 0),
        _ => ptrace(libc::PTRACE_CONT.into(), thread, 0),
    };
    // The thread may have been killed since it stopped.
    resumed.or_else(|error| if error == Errno::ESRCH { Ok(()) } else { Err(error) })
}

fn ptrace(request: libc::c_long, thread: Pid, data: i32) -> nix::Result<()> {
    // SAFETY: for the requests in this file, every argument is a plain number.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_ptrace, request, thread.as_raw(), 0usize, libc::c_long::from(data))
    })
    .map(drop)
}
