//! Starts init and, below it, a program, without copying this process.
//!
//! Two forks would take about as long as a small program's whole execution. So both children run in the launcher's
//! memory: init while the launcher also runs, and the program until its exec. `child` has their code, and the rules
//! that it must follow.

mod calls;
mod child;
mod spec;
mod zygote;

use std::ffi::CString;
use std::io::Write;
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::ptr::NonNull;

use nix::sched::CloneFlags;
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::wait;
use nix::unistd::Pid;

use self::calls::SetupCalls;
use self::child::clone::{self, Stack};
use self::child::init;
use self::child::note::{ChildNote, SharedPage};
pub use self::child::note::{Ending, Message};
use self::child::shared::{ANY_CPU, ChildContext};
use self::child::shrink::CleanMappings;
pub use self::spec::{Confinement, INIT_TIMEOUT, Launch, Mount};
pub use self::zygote::{Interpreter, Zygote, allow_zygotes};
use super::seccomp::Listener;
use super::{SingleThreaded, process};
use crate::error::{Context, Error, Result};

/// Starts init processes, one at a time.
pub struct Spawner {
    process: SingleThreaded,
    /// The host's `/proc`. It stays usable after a child has entered a root with another `/proc`.
    proc: OwnedFd,
    /// A signalfd for SIGCHLD. Each process that reads it gets its own signals, so init can use it too.
    sigchld: SignalFd,
    is_dumpable: bool,
    stacks: [Stack; 2],
    shared_page: SharedPage,
    init: Option<(Pid, NonNull<ChildContext<'static>>)>,
}

/// The socket to an init. When it closes, init kills the program.
pub struct Init {
    pub pid: Pid,
    /// The program's parent, if that is not init.
    pub zygote: Option<Pid>,
    socket: UnixStream,
}

impl Spawner {
    /// Also makes this process the reaper of orphans, and resets its signals.
    pub fn new(process: SingleThreaded) -> Result<Self> {
        // If init is killed, its orphans come here instead of escaping to the host's init.
        prctl::set_child_subreaper(true).step("become a subreaper")?;
        let child_signal = SigSet::from(Signal::SIGCHLD);
        process::reset_signals(&child_signal).step("reset signals")?;
        let sigchld = SignalFd::with_flags(&child_signal, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK);
        Ok(Self {
            process,
            proc: std::fs::File::open("/proc").on("open", "/proc")?.into(),
            sigchld: sigchld.step("watch for SIGCHLD")?,
            is_dumpable: prctl::get_dumpable().step("read the dumpable flag")?,
            stacks: Stack::map_pair().step("map the stacks")?,
            shared_page: SharedPage::new().step("map a page")?,
            init: None,
        })
    }

    /// Starts init. The program's process runs up to its exec, and waits there for `Init::go`. A program that a zygote
    /// forks waits at the same point.
    pub fn start(&mut self, launch: Launch<'_>, zygote: Option<&Zygote>) -> Result<Init> {
        self.restore_dumpable()?;
        let zygote_request = zygote.map(|zygote| zygote.request(&launch)).transpose()?;
        let calls = if zygote_request.is_some() { SetupCalls::default() } else { SetupCalls::before_exec(&launch)? };
        let (socket, theirs) = UnixStream::pair().step("create init's socket")?;
        let flags = match launch.confinement {
            Some(_) if launch.starts_small => CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWUTS,
            Some(_) => CloneFlags::CLONE_VM | CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWUTS,
            // This init has to search for the program's processes, which takes memory of its own.
            None => CloneFlags::empty(),
        };
        let pointers =
            |strings: &Vec<CString>| strings.iter().map(|it| it.as_ptr()).chain([std::ptr::null()]).collect();
        let clean_mappings = launch.starts_small.then(CleanMappings::of_this_process).transpose();
        let shared = Box::new(ChildContext {
            clean_mappings: clean_mappings.step("list the launcher's mappings")?,
            pointers: [&launch.arguments, &launch.env].map(pointers),
            launch,
            calls,
            zygote_request,
            process: self.process,
            proc: self.proc.as_fd(),
            sigchld: self.sigchld.as_fd(),
            socket: theirs.as_fd(),
            launchers_socket: socket.as_raw_fd(),
            programs_stack: self.stacks[1],
            shared_page: self.shared_page,
        });
        let shared = NonNull::from(Box::leak(shared));
        // SAFETY: `init::main` follows the rules of `child`. `reap` has ended the previous users of the stacks, and
        // frees `shared` only after it has ended the new children. `shared` borrows only descriptors, and each child
        // has its own copies.
        match unsafe { clone::start(self.process, flags, None, self.stacks[0], init::main, shared.as_ref()) } {
            Ok(pid) => {
                self.init = Some((pid, shared.cast()));
                Ok(Init { pid, zygote: zygote.map(|zygote| zygote.pid), socket })
            }
            Err(error) => {
                // SAFETY: `shared` came from `Box::leak`, and no child was started that could use it.
                drop(unsafe { Box::from_raw(shared.as_ptr()) });
                Err(error).step("start init")
            }
        }
    }

    /// While the interpreter starts, this allows any of its system calls that wait at the `listener`.
    pub fn start_zygote(
        &mut self,
        interpreter: &Interpreter<'_>,
        needs_cgroups: bool,
        listener: Option<&Listener>,
    ) -> Result<Zygote> {
        // SAFETY: with a size of zero the call reads nothing, and fails.
        if needs_cgroups && unsafe { clone::syscall(libc::SYS_clone3, [0; 5]) } == Err(nix::Error::ENOSYS) {
            return Err(Error::new("clone3 is filtered out"));
        }
        self.restore_dumpable()?;
        Zygote::start(self.process, self.proc.as_fd(), interpreter, listener)
    }

    /// Kills the last init if it is still running, and any processes that it has left.
    pub fn reap(&mut self) {
        let Some((init, shared)) = self.init.take() else { return };
        kill(init, Signal::SIGKILL).ok();
        // If a zygote has died, its program is reparented to this process. Init cannot end until that program is
        // reaped.
        while wait().map_or_else(|error| error == nix::Error::EINTR, |ended| ended.pid() != Some(init)) {}
        // SAFETY: `shared` has not been freed yet, and nothing writes to it.
        if unsafe { shared.as_ref() }.launch.confinement.is_none() {
            // There is no pid namespace, so the kernel has not killed the program's processes along with init.
            process::kill_children();
        }
        // SAFETY: `shared` came from `Box::leak`, and every process that could read it is dead.
        drop(unsafe { Box::from_raw(shared.as_ptr()) });
    }

    /// The last program cleared the shared dumpable flag when it changed uid. That made root the owner of this
    /// process's files in /proc.
    fn restore_dumpable(&mut self) -> Result<()> {
        self.reap();
        prctl::set_dumpable(self.is_dumpable).step("restore the dumpable flag")
    }
}

impl Drop for Spawner {
    fn drop(&mut self) {
        self.reap();
    }
}

impl Init {
    /// Lets the program exec. If its process has already failed, `receive` returns the error.
    pub fn go(&self, cpu: Option<usize>) {
        (&self.socket).write_all(&cpu.unwrap_or(ANY_CPU).to_ne_bytes()).ok();
    }

    /// Returns `Started` the first time, and then `Ended`. Call this when the socket is readable.
    pub fn receive(&self) -> Result<Message> {
        let note = ChildNote::receive(self.socket.as_fd()).step("hear from init")?;
        note.ok_or_else(|| Error::new("init died before the program's ending was known"))?.read().map_err(Error::new)
    }

    pub fn kill_program(&self) -> Result<()> {
        self.socket.shutdown(Shutdown::Write).step("tell init to kill the program")
    }
}

impl AsFd for Init {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use nix::errno::Errno;

    /// rustix would set `errno` with its `use-libc` feature, which any crate in the build could turn on.
    #[test]
    fn rustix_leaves_errno_alone() {
        Errno::EDOM.set();
        assert_eq!(rustix::process::chdir(c""), Err(rustix::io::Errno::NOENT));
        assert_eq!(Errno::last(), Errno::EDOM);
    }
}
