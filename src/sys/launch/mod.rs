//! Starts init and, below it, a program, without copying this process.
//!
//! Two forks would cost about as much as a small program's whole life. So both run in this
//! process's memory, init beside it and the program until its exec. Their code, in `init` and
//! `program`, must allocate nothing, take no lock, and make no libc call that can set `errno`.

#![expect(clippy::result_large_err, reason = "a box would allocate")]

mod clone;
mod forker;
mod init;
mod note;
mod program;

use std::ffi::{CString, c_char};
use std::io::Write;
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::ptr::NonNull;
use std::time::Duration;

use nix::sched::CloneFlags;
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::wait;
use nix::unistd::Pid;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Resource;
use seccompiler::BpfProgram;

use self::clone::Stack;
use self::forker::Order;
pub use self::forker::{Forker, Interpreter, allow_forkers};
pub use self::note::{Ending, Message};
use self::note::{Note, Slate};
use super::{Context, Error, Result, SingleThreaded, process};

/// How long init may take to start the program, and to report its death after a kill.
pub const INIT_TIMEOUT: Duration = Duration::from_secs(60);
/// In the message that lets a program go.
const ANY_CPU: usize = usize::MAX;

/// All that is done to start a program.
pub struct Launch<'a> {
    /// `None` for a program that shares the host's namespaces.
    pub walls: Option<Walls<'a>>,
    pub cgroup: Option<BorrowedFd<'a>>,
    pub stdio: [BorrowedFd<'a>; 3],
    pub work_folder: CString,
    /// The first is the executable.
    pub arguments: Vec<CString>,
    pub env: Vec<CString>,
    /// Each with its soft and its hard limit.
    pub rlimits: Vec<(Resource, u64, u64)>,
    /// Whether `Init::go` will name a CPU.
    pub is_pinned: bool,
    /// Makes init a fork. That takes longer, but has less resident, and so `Ending::max_rss` shows smaller peaks.
    pub starts_small: bool,
}

pub struct Walls<'a> {
    /// A mount namespace. The program gets a copy of it, with a new `/proc` and `mounts`.
    pub root: BorrowedFd<'a>,
    pub mounts: Vec<(Mount<'a>, CString)>,
    /// The uid and gid to become.
    pub uid: Option<u32>,
    pub filter: BpfProgram,
}

pub enum Mount<'a> {
    Detached(BorrowedFd<'a>),
    /// Of a path in the program's root, with all below it.
    Bind(CString),
}

/// Has one init at a time.
pub struct Spawner {
    process: SingleThreaded,
    /// The host's, which outlasts the move into a root that has its own.
    proc: OwnedFd,
    /// Whoever reads it gets their own SIGCHLD.
    deaths: SignalFd,
    is_dumpable: bool,
    stacks: [Stack; 2],
    slate: Slate,
    init: Option<(Pid, NonNull<Shared<'static>>)>,
}

/// What the children read. Each has its own copy of the descriptors.
struct Shared<'a> {
    launch: Launch<'a>,
    order: Option<Order<'a>>,
    process: SingleThreaded,
    proc: BorrowedFd<'a>,
    deaths: BorrowedFd<'a>,
    socket: BorrowedFd<'a>,
    launchers_socket: RawFd,
    programs_stack: Stack,
    slate: Slate,
    /// The arguments and the environment, as `execve` takes them.
    pointers: [Vec<*const c_char>; 2],
}

/// The socket to an init. When it closes, init kills the program.
pub struct Init {
    pub pid: Pid,
    /// The program's parent, if that is not init.
    pub forker: Option<Pid>,
    socket: UnixStream,
}

impl Spawner {
    /// Also makes this process the reaper of orphans, and resets its signals.
    pub fn new(process: SingleThreaded) -> Result<Self> {
        // If init is killed, its orphans come here instead of escaping to the host's init.
        prctl::set_child_subreaper(true).step("become a subreaper")?;
        let child_signal = SigSet::from(Signal::SIGCHLD);
        process::reset_signals(&child_signal).step("reset signals")?;
        let deaths = SignalFd::with_flags(&child_signal, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK);
        Ok(Self {
            process,
            proc: std::fs::File::open("/proc").on("open", "/proc")?.into(),
            deaths: deaths.step("watch for SIGCHLD")?,
            is_dumpable: prctl::get_dumpable().step("read the dumpable flag")?,
            stacks: [Stack::new().step("map a stack")?, Stack::new().step("map a stack")?],
            slate: Slate::new().step("map a page")?,
            init: None,
        })
    }

    /// The program gets as far as its exec, and waits there for `Init::go`. A fork waits at the same point.
    pub fn start(&mut self, launch: Launch<'_>, forker: Option<&Forker>) -> Result<Init> {
        self.restore_dumpable()?;
        let order =
            forker.zip(launch.walls.as_ref()).map(|(forker, walls)| forker.order(&launch, walls)).transpose()?;
        let (socket, theirs) = UnixStream::pair().step("create init's socket")?;
        let flags = match launch.walls {
            Some(_) if launch.starts_small => CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWUTS,
            Some(_) => CloneFlags::CLONE_VM | CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWUTS,
            // This init has to search for the program's processes, which takes memory of its own.
            None => CloneFlags::empty(),
        };
        let pointers =
            |strings: &Vec<CString>| strings.iter().map(|it| it.as_ptr()).chain([std::ptr::null()]).collect();
        let shared = Box::new(Shared {
            pointers: [&launch.arguments, &launch.env].map(pointers),
            launch,
            order,
            process: self.process,
            proc: self.proc.as_fd(),
            deaths: self.deaths.as_fd(),
            socket: theirs.as_fd(),
            launchers_socket: socket.as_raw_fd(),
            programs_stack: self.stacks[1],
            slate: self.slate,
        });
        let shared = NonNull::from(Box::leak(shared));
        // SAFETY: `init::main` keeps this module's rule. `reap` ended the stacks' last users, and frees
        // `shared` only once it has ended these. All that `shared` borrows is descriptors.
        match unsafe { clone::start(self.process, (flags, None), self.stacks[0], init::main, shared.as_ref()) } {
            Ok(pid) => {
                self.init = Some((pid, shared.cast()));
                Ok(Init { pid, forker: forker.map(|forker| forker.pid), socket })
            }
            Err(error) => {
                // SAFETY: it came from a box, and no child has it.
                drop(unsafe { Box::from_raw(shared.as_ptr()) });
                Err(error).step("start init")
            }
        }
    }

    /// Kills the last init, if it has not ended, and all that it has left.
    pub fn reap(&mut self) {
        let Some((init, shared)) = self.init.take() else { return };
        kill(init, Signal::SIGKILL).ok();
        // If a forker has died, its program comes here, and init cannot end until that is reaped.
        while wait().map_or_else(|error| error == nix::Error::EINTR, |ended| ended.pid() != Some(init)) {}
        // SAFETY: nothing writes to it.
        if unsafe { shared.as_ref() }.launch.walls.is_none() {
            // A pid namespace would have taken them along with its init.
            init::kill_children();
        }
        // SAFETY: it came from a box, and every process that could read it is dead.
        drop(unsafe { Box::from_raw(shared.as_ptr()) });
    }

    /// The last program cleared it by changing its uid, and so gave this process's files in /proc to root.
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
    /// Lets the program exec. If it has failed before that, `hear` says how.
    pub fn go(&self, cpu: Option<usize>) {
        (&self.socket).write_all(&cpu.unwrap_or(ANY_CPU).to_ne_bytes()).ok();
    }

    /// `Started`, and then `Ended`.
    pub fn hear(&self) -> Result<Message> {
        // A read that blocked would be woken in vain when the program takes its turn.
        let timeout = Timespec::try_from(INIT_TIMEOUT).step("time init")?;
        let wait = || poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], Some(&timeout));
        if rustix::io::retry_on_intr(wait).step("wait for init")? == 0 {
            return Err(Error(format!("init said nothing for {INIT_TIMEOUT:?}")));
        }
        let note = Note::receive(self.socket.as_fd()).step("hear from init")?;
        note.ok_or_else(|| Error("init died before the program's ending was known".into()))?.read()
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

    /// Any crate in the build could turn on its `use-libc` feature.
    #[test]
    fn rustix_leaves_errno_alone() {
        Errno::EDOM.set();
        assert_eq!(rustix::process::chdir(c""), Err(rustix::io::Errno::NOENT));
        assert_eq!(Errno::last(), Errno::EDOM);
    }
}
