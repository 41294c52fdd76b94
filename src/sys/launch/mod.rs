//! Starts init and, below it, a program, without copying this process.
//!
//! Two forks would take about as long as a small program's whole execution. So both children run in the launcher's
//! memory: init while the launcher also runs, and the program until its exec. `child` has their code, and the rules
//! that it must follow.

mod calls;
mod child;
mod cpu_affinity;
mod spec;
mod zygote;

use std::ffi::CString;
use std::io::Write;
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::ptr::NonNull;
use std::rc::Rc;

use nix::sched::CloneFlags;
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::wait;
use nix::unistd::Pid;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags, openat};
use rustix::mount::MountAttrFlags;

use self::calls::SetupCalls;
use self::child::clone::{self, Stack};
use self::child::note::{ChildNote, SharedPage};
pub use self::child::note::{Ending, Message};
use self::child::shared::{ANY_CPU, ExecContext, InitContext, ProgramContext, Start};
use self::child::shrink::CleanMappings;
use self::child::{init, request};
use self::cpu_affinity::CpuAffinity;
pub use self::spec::{Confinement, INIT_TIMEOUT, InitSpec, KeyedFilter, Launch, Mount, Privileges, Root};
pub use self::zygote::{Interpreter, Zygote, allow_zygotes, kernel_allows_zygotes};
use super::seccomp::Listener;
use super::{SingleThreaded, new_filesystem, process};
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
    /// The file `ns_last_pid`. Without it, an init can start only one program.
    last_pid: Option<OwnedFd>,
    init: Option<RunningInit>,
    affinity: CpuAffinity,
}

struct RunningInit {
    pid: Pid,
    /// When this closes, init kills the program and exits.
    socket: Rc<UnixStream>,
    context: NonNull<InitContext<'static>>,
    /// The context of its latest program.
    program: Option<Rc<ProgramContext>>,
}

/// The init of one program.
pub struct Init {
    pub pid: Pid,
    /// The program's parent, if that is not init.
    pub zygote: Option<Pid>,
    /// The same zygote, if it shares the launcher's CPU affinity.
    sharing_zygote: Option<Pid>,
    socket: Rc<UnixStream>,
}

impl Spawner {
    /// Also makes this process the reaper of orphans, and resets its signals.
    pub fn new(process: SingleThreaded, is_isolated: bool) -> Result<Self> {
        // If init is killed, its orphans come here instead of escaping to the host's init.
        prctl::set_child_subreaper(true).step("become a subreaper")?;
        let child_signal = SigSet::from(Signal::SIGCHLD);
        process::reset_signals(&child_signal).step("reset signals")?;
        let sigchld = SignalFd::with_flags(&child_signal, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK);
        // The host's `/proc/sys` may be read-only, so this is opened in a proc of its own.
        let open_last_pid = || {
            let proc = new_filesystem(c"proc", &[], MountAttrFlags::empty())?;
            openat(proc, c"sys/kernel/ns_last_pid", OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())
        };
        Ok(Self {
            process,
            last_pid: is_isolated.then(open_last_pid).and_then(Result::ok),
            proc: std::fs::File::open("/proc").on("open", "/proc")?.into(),
            sigchld: sigchld.step("watch for SIGCHLD")?,
            is_dumpable: prctl::get_dumpable().step("read the dumpable flag")?,
            stacks: Stack::map_pair().step("map the stacks")?,
            shared_page: SharedPage::new().step("map a page")?,
            init: None,
            affinity: CpuAffinity::default(),
        })
    }

    /// Starts a program. Its process runs up to its exec, and waits there for `Init::go`. A program that a zygote forks
    /// waits at the same point. Without a `new_init`, the init that is waiting starts the program.
    pub fn start(
        &mut self,
        new_init: Option<InitSpec<'_>>,
        mut launch: Launch<'_>,
        zygote: Option<&Zygote>,
    ) -> Result<Init> {
        let (mount, mount_point) = launch.mount.clone().unzip();
        let optional = [launch.cgroup, mount, zygote.map(|zygote| zygote.socket.as_fd())];
        let mut descriptors: Vec<_> = launch.stdio.into_iter().chain(optional.into_iter().flatten()).collect();
        let root_mounts = launch.root.take().map(|Root { namespace, mounts, detached }| {
            descriptors.extend([namespace].into_iter().chain(detached));
            mounts
        });
        let keeps_init = launch.keeps_init && new_init.as_ref().is_none_or(shares_memory);
        let (has_cgroup, stdio) = (launch.cgroup.is_some(), launch.stdio.map(|it| it.as_raw_fd()));
        let cpus = self.affinity.mask_to_restore().step("read the daemon's CPUs")?;
        // A zygote that enters its sandbox keeps all the CPUs, because its forks already have the filter and could not take
        // them back.
        let sharing_zygote = zygote.filter(|zygote| !zygote.enters_sandbox()).map(|zygote| zygote.pid);
        sharing_zygote.map_or(Ok(()), |pid| self.affinity.share_with(pid)).step("give the zygote all the CPUs")?;
        let start = match zygote {
            Some(zygote) => Start::Fork(zygote.request(&launch, sharing_zygote.and(cpus.as_deref()))?),
            None => {
                let (calls, strings) =
                    (SetupCalls::before_exec(&launch, cpus.as_deref())?, [launch.arguments, launch.env]);
                let pointers =
                    |strings: &Vec<CString>| strings.iter().map(|it| it.as_ptr()).chain([std::ptr::null()]).collect();
                Start::Exec(ExecContext { calls, pointers: strings.each_ref().map(pointers), strings })
            }
        };
        // An init that is a fork sees only the memory from before its start, so this comes first.
        let program = Rc::new(ProgramContext { start, root_mounts, mount_point, has_cgroup, keeps_init });
        match new_init {
            Some(spec) => self.start_init(spec, stdio.into())?,
            None => self.restore_dumpable()?,
        }
        let init = self.init.as_mut().ok_or_else(|| Error::new("no init is waiting"))?;
        // SAFETY: the context is freed only by `reap`, and nothing writes to it.
        let confinement = &unsafe { init.context.as_ref() }.spec.confinement;
        if zygote.is_none() && confinement.as_ref().is_some_and(|it| it.filter.is_none()) {
            return Err(Error::new("an init without a seccomp filter was asked to execute a program"));
        }
        let address = Rc::as_ptr(init.program.insert(program)).expose_provenance();
        match request::send(init.socket.as_fd(), &address.to_ne_bytes(), &descriptors) {
            // An init that has failed has left a note that says why.
            Ok(()) | Err(rustix::io::Errno::PIPE) => {}
            Err(error) => return Err(error).step("reach init"),
        }
        Ok(Init { pid: init.pid, zygote: zygote.map(|zygote| zygote.pid), sharing_zygote, socket: init.socket.clone() })
    }

    /// Starts an init before its program is known, if that is possible for this `spec`.
    pub fn start_ahead(&mut self, spec: InitSpec<'_>) -> Result<()> {
        if shares_memory(&spec) { self.start_init(spec, Vec::new()) } else { Ok(()) }
    }

    /// Returns whether an init is alive and has reported no failure. Call this between two programs.
    pub fn has_waiting_init(&self) -> bool {
        let is_quiet = |init: &RunningInit| {
            poll(&mut [PollFd::new(&*init.socket, PollFlags::IN)], Some(&Timespec::default())) == Ok(0)
        };
        self.init.as_ref().is_some_and(is_quiet)
    }

    /// While the interpreter starts, this allows any of its system calls that wait at the `listener`.
    pub fn start_zygote(&self, interpreter: &Interpreter<'_>, listener: Option<&Listener>) -> Result<Zygote> {
        self.restore_dumpable()?;
        self.allow_all_cpus(None)?;
        Zygote::start(self.process, self.proc.as_fd(), interpreter, listener)
    }

    /// Keeps this process and its init to one CPU. Call this between two programs.
    pub fn keep_to_cpu(&self, cpu: usize) {
        self.affinity.keep_to(cpu, self.init.as_ref().map(|init| init.pid));
    }

    /// If a program has been `started`, its zygote gets all the CPUs too. Any other zygote gets them before its next fork.
    pub fn allow_all_cpus(&self, started: Option<&Init>) -> Result<()> {
        let others = self.init.iter().map(|init| init.pid).chain(started.and_then(|it| it.sharing_zygote));
        self.affinity.allow_all(others).step("return to all of its CPUs")
    }

    pub fn keeps_to_one_cpu(&self) -> bool {
        self.affinity.is_one_cpu()
    }

    /// Kills the last init if it is still running, and any processes that it has left.
    pub fn reap(&mut self) {
        let Some(RunningInit { pid: init, context, program, .. }) = self.init.take() else { return };
        kill(init, Signal::SIGKILL).ok();
        // If a zygote has died, its program is reparented to this process. Init cannot end until that program is
        // reaped.
        while wait().map_or_else(|error| error == nix::Error::EINTR, |ended| ended.pid() != Some(init)) {}
        // SAFETY: the context has not been freed yet, and nothing writes to it.
        if unsafe { context.as_ref() }.spec.confinement.is_none() {
            // There is no pid namespace, so the kernel has not killed the program's processes along with init.
            process::kill_children();
        }
        // SAFETY: the context came from `Box::leak`, and every process that could read it is dead.
        drop((unsafe { Box::from_raw(context.as_ptr()) }, program));
    }

    /// `unwanted` are descriptors that init must not keep open.
    fn start_init(&mut self, spec: InitSpec<'_>, mut unwanted: Vec<RawFd>) -> Result<()> {
        self.reap();
        self.restore_dumpable()?;
        let (socket, theirs) = UnixStream::pair().step("create init's socket")?;
        // With its own copy of this end, init would not notice the launcher's death.
        unwanted.push(socket.as_raw_fd());
        let mut flags = CloneFlags::empty();
        flags.set(CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWUTS, spec.confinement.is_some());
        flags.set(CloneFlags::CLONE_VM, shares_memory(&spec));
        let clean_mappings = spec.starts_small.then(CleanMappings::of_this_process).transpose();
        let context = Box::new(InitContext {
            clean_mappings: clean_mappings.step("list the launcher's mappings")?,
            spec,
            process: self.process,
            proc: self.proc.as_fd(),
            last_pid: self.last_pid.as_ref().map(AsFd::as_fd),
            sigchld: self.sigchld.as_fd(),
            socket: theirs.as_fd(),
            unwanted,
            programs_stack: self.stacks[1],
            shared_page: self.shared_page,
        });
        let context = NonNull::from(Box::leak(context));
        // SAFETY: `init::main` follows the rules of `child`. `reap` has ended the previous users of the stacks, and
        // frees the context only after it has ended the new children. The context borrows only descriptors, and each
        // child has its own copies.
        match unsafe { clone::start(self.process, flags, None, self.stacks[0], init::main, context.as_ref()) } {
            Ok(pid) => {
                self.init = Some(RunningInit { pid, socket: socket.into(), context: context.cast(), program: None });
                Ok(())
            }
            Err(error) => {
                // SAFETY: the context came from `Box::leak`, and no child was started that could use it.
                drop(unsafe { Box::from_raw(context.as_ptr()) });
                Err(error).step("start init")
            }
        }
    }

    /// The last program cleared the shared dumpable flag when it changed uid. That made root the owner of this
    /// process's files in /proc.
    fn restore_dumpable(&self) -> Result<()> {
        prctl::set_dumpable(self.is_dumpable).step("restore the dumpable flag")
    }
}

/// Without confinement, init has to search for the program's processes, which takes memory of its own.
fn shares_memory(spec: &InitSpec<'_>) -> bool {
    clone::CAN_SHARE_MEMORY && spec.confinement.is_some() && !spec.starts_small
}

impl Drop for Spawner {
    fn drop(&mut self) {
        self.reap();
    }
}

impl Init {
    /// Lets the program exec. If its process has already failed, `receive` returns the error.
    pub fn go(&self, cpu: Option<usize>) {
        (&*self.socket).write_all(&cpu.unwrap_or(ANY_CPU).to_ne_bytes()).ok();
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
