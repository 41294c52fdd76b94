//! What a program runs inside: its namespaces, root, identity and system call filter.
//!
//! Everything here except `Command` and `Layout` runs in a launcher.

mod command;
mod container;
mod identity;
mod isolation;
mod layout;
mod mounts;
mod program;
mod root;
mod scratch;
mod seccomp;
mod sockets;
mod waiting;
mod zygotes;

use std::cell::Cell;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use serde::{Deserialize, Serialize};

pub use self::command::{COMMON_MODULES, Command, Fork, Series};
pub use self::identity::why_uids_are_shared;
use self::isolation::LauncherIsolation;
pub use self::layout::{Layout, locale_folders};
use self::mounts::OwnMounts;
pub use self::scratch::{Given, Scratch};
pub use self::seccomp::{Intercepted, policy_digest};
pub use self::sockets::UnixSockets;
use self::waiting::{Ahead, Shape, Used, Waiting};
use self::zygotes::Zygotes;
use crate::error::{Context, Result};
use crate::model::{Enforcement, Isolation, Size, UidRange};
use crate::sys::launch::{Confinement, Init, InitSpec, Launch, Privileges, Root, Spawner, kernel_allows_zygotes};
use crate::sys::seccomp::Listener;
use crate::sys::{self, SingleThreaded, procfs};

/// Where a program finds its own files, under `namespaces`.
pub const PROGRAM_FOLDER: &str = "/program";
/// A program's working directory, under `namespaces`.
pub const WORK_FOLDER: &str = "/box";
/// Under a memory limit below this, the launcher's own resident set could hide a brief peak from the watchdog.
const SMALL_LIMIT: Size = Size::mib(32);
const HOST_NAME: &str = "judge";
const NONE: Option<&str> = None;

/// What stays the same for every execution.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Setup {
    pub enforcement: Enforcement,
    pub isolation: Isolation,
    pub uids: UidRange,
    /// Whether each program is given one CPU.
    pub is_pinned: bool,
    /// The folder that inputs are opened from.
    pub inputs: PathBuf,
    /// A folder on the host for temporary files.
    pub temporary: PathBuf,
}

/// The part of the sandbox that a launcher keeps between executions.
pub struct Sandbox {
    setup: Setup,
    pub spawner: Spawner,
    zygotes: Zygotes,
    /// `None` under `isolation = "none"`.
    isolation: Option<LauncherIsolation>,
    /// Receives the `Intercepted` calls. It is `None` in a container whose runtime intercepts calls itself.
    pub listener: Option<Listener>,
    /// This is set only under `watchdog` enforcement with isolation.
    pub sockets: Option<UnixSockets>,
    /// Set once a program may have created an object in the IPC namespace.
    pub has_used_ipc: Cell<bool>,
    /// Whether a zygote can fork a program into its sandbox.
    pub can_fork: bool,
    /// The file that counts the network namespace's sockets.
    sockstat: Option<File>,
    waiting: Option<Waiting>,
    /// The shape of the last sandbox, and what to make ahead of time after it.
    last: Option<(Shape, Ahead)>,
}

/// The sandbox of one execution. Give it to `Sandbox::start`, and then back to `Sandbox::close`.
pub struct OpenSandbox {
    pub scratch: Scratch,
    shape: Shape,
    has_init: bool,
    has_root: bool,
    /// This is set if a program of the same series has run here before.
    earlier: Option<Used>,
    /// This is set if the sandbox may be kept for another program.
    kept_for: Option<Used>,
}

impl Sandbox {
    /// Turns this process into a launcher.
    pub fn prepare(setup: Setup, has_cgroups: bool) -> Result<Self> {
        let process = SingleThreaded::check().step("launch from a single thread")?;
        sys::hide_inherited_descriptors().step("hide inherited descriptors")?;
        // Programs inherit this. With huge pages, touching one byte can cost 2 MiB, and whether
        // it does depends on the host's settings and on how fragmented its memory is.
        nix::sys::prctl::set_thp_disable(true).step("turn off transparent huge pages")?;
        let isolation = match setup.isolation {
            Isolation::Namespaces => Some(LauncherIsolation::set_up(process, &setup)?),
            // The service's right to change uid must not pass to programs.
            Isolation::None => {
                rustix::thread::clear_ambient_capability_set().map(|()| None).step("drop ambient capabilities")?
            }
        };
        let sockets = (isolation.is_some() && setup.enforcement == Enforcement::Watchdog).then(UnixSockets::open);
        let spawner = Spawner::new(process, isolation.is_some())?;
        // The filter comes last, because the steps above make calls that it would refuse.
        let listener = seccomp::install(setup.enforcement, setup.isolation, max_allocation())?;
        let can_fork = isolation.is_some() && kernel_allows_zygotes(has_cgroups);
        let sockstat = File::open(sockets::SOCKSTAT).ok();
        let (zygotes, has_used_ipc, waiting, last) = Default::default();
        Ok(Self {
            setup,
            spawner,
            zygotes,
            isolation,
            listener,
            sockets,
            has_used_ipc,
            can_fork,
            sockstat,
            waiting,
            last,
        })
    }

    /// Returns the waiting sandbox if it suits the command, and otherwise a new one.
    pub fn open(&mut self, name: &str, command: &Command) -> Result<OpenSandbox> {
        let (layout, memory) = (command.layout.clone(), command.limits.memory);
        let mut shape = Shape { layout, memory, is_forked: self.can_fork && command.fork.is_some() };
        self.discard_unless_suited(&shape, command)?;
        if let Some(isolation) = self.isolation.as_mut().filter(|_| shape.is_forked) {
            let root = isolation.roots.prepare(&command.layout, &self.setup.temporary)?;
            self.zygotes.prepare(command, root, |it| self.spawner.start_zygote(&it, self.listener.as_ref()))?;
            // An init that was made for forks has no filter, so a program that starts by exec needs another init.
            if self.zygotes.of(command).is_none() {
                shape.is_forked = false;
                self.discard_unless_suited(&shape, command)?;
            }
        }
        let is_repeated = self.last.as_ref().is_some_and(|(last, _)| *last == shape);
        self.last = Some((shape.clone(), Ahead::after(command, is_repeated)));
        let has_init = self.waiting.is_some();
        let (scratch, earlier, has_root) = match self.waiting.take() {
            Some(Waiting::InSandbox { scratch, used, .. }) => (scratch, used, true),
            Some(Waiting::WithoutRoot { memory: own, scratch }) if own == memory => (scratch, None, false),
            Some(Waiting::WithoutRoot { .. }) | None => (self.new_scratch(name, memory)?, None, false),
        };
        Ok(OpenSandbox { scratch, shape, has_init, has_root, earlier, kept_for: None })
    }

    /// Has init prepare the program's process, up to the point just before its exec.
    pub fn start(
        &mut self,
        open: &mut OpenSandbox,
        command: &Command,
        stdio: [OwnedFd; 3],
        cgroup: Option<BorrowedFd<'_>>,
    ) -> Result<Init> {
        let identity = self.isolation.as_ref().map(|isolation| &isolation.identity);
        let privileges = identity.map_or(Privileges::Kept, |identity| Privileges::Dropped(identity.uid_to_assume()));
        let zygote = self.zygotes.of(command).filter(|_| open.shape.is_forked);
        let has_zygote_inside = zygote.is_some() && command.fork == Some(Fork::ScriptWithNumpy);
        // Under `cgroup` enforcement, RLIMIT_NPROC would refuse a fork before `pids.max` could count the refusal.
        let processes = (identity.filter(|_| self.setup.enforcement == Enforcement::Watchdog)).map(|identity| {
            u64::from(command.limits.pids) + identity.companions(self.zygotes.count(), has_zygote_inside)
        });
        let program = match (&command.program, &command.script) {
            _ if identity.is_none() || open.earlier.is_some() => None,
            (_, Some((name, text))) => Some(mounts::of_texts(&[(name, text)])?),
            (folder, None) => folder.as_ref().map(|folder| mounts::copy(folder, false)).transpose()?,
        };
        let starts_small = self.starts_small(&open.shape);
        // Only the listener shows that the IPC namespace is unused. Without a cgroup, CPU time is read from init, where
        // that of earlier programs would be included.
        let can_keep = self.isolation.is_some() && self.listener.is_some() && cgroup.is_some();
        let own_mounts;
        let mut root = match &mut self.isolation {
            Some(isolation) if !open.has_root => {
                own_mounts = OwnMounts::new(&command.layout, &open.scratch)?;
                Some(own_mounts.on(isolation.roots.prepare(&command.layout, &self.setup.temporary)?, &open.scratch)?)
            }
            _ => None,
        };
        let new_init = match open.has_init {
            true => None,
            false => {
                let confinement = root.take().map(|root| confine(Some(root), open.shape.is_forked)).transpose()?;
                Some(InitSpec { confinement, starts_small })
            }
        };
        if let Some(series) = command.series.filter(|series| series.goes_on && can_keep && command.files.is_empty()) {
            let state = open.earlier.take().map_or_else(|| open.scratch.state(), |earlier| Ok(earlier.state));
            open.kept_for = Some(Used { series: series.id, state: state.step("inspect the scratch space")? });
        }
        let (work, temporary) = open.scratch.paths();
        let launch = Launch {
            root,
            cgroup,
            stdio: stdio.each_ref().map(AsFd::as_fd),
            mount: program.as_ref().map(AsFd::as_fd).zip(Some(program::c_string(PROGRAM_FOLDER)?)),
            arguments: program::arguments(command, &work)?,
            env: program::env(command, &temporary)?,
            work_folder: program::c_string(work)?,
            rlimits: program::rlimits(command, processes),
            privileges,
            keeps_init: open.kept_for.is_some(),
        };
        self.spawner.start(new_init, launch, zygote)
    }

    /// Keeps the sandbox for the next case of its series, if the program has provably left nothing in it. `init_waits`
    /// comes from the program's ending, and means that no process is left.
    pub fn close(&mut self, OpenSandbox { scratch, shape, kept_for, .. }: OpenSandbox, init_waits: bool) {
        // Sockets that have been sent through each other outlive their process, together with any other descriptors that
        // they carry. The launcher itself has a pair for init, a pair for each zygote, and perhaps the watchdog's socket.
        let own =
            2 + 2 * self.zygotes.count() + u64::from(self.sockets.as_ref().is_some_and(UnixSockets::has_own_socket));
        let has_only_own_sockets = || self.sockstat.as_ref().and_then(sockets::count_all) == Some(own);
        let is_clean = |_: &Used| init_waits && !self.has_used_ipc.get() && has_only_own_sockets();
        let Some(before) = kept_for.filter(is_clean) else { return };
        if let Some(state) = scratch.state().ok().filter(|state| state.follows(&before.state)) {
            self.waiting = Some(Waiting::InSandbox { shape, scratch, used: Some(Used { state, ..before }) });
        }
    }

    pub fn is_waiting(&self) -> bool {
        self.waiting.is_some()
    }

    /// Returns whether a sandbox is being kept for the next case of a series.
    pub fn is_kept(&self) -> bool {
        matches!(self.waiting, Some(Waiting::InSandbox { used: Some(_), .. }))
    }

    /// Ends the last sandbox, with whatever is left of its program.
    pub fn discard(&mut self) -> Result<()> {
        self.waiting = None;
        self.zygotes.end_the_one_inside();
        self.spawner.reap();
        // The programs share this process's IPC namespace.
        if self.isolation.is_some() && (self.has_used_ipc.take() || self.listener.is_none()) {
            unshare(CloneFlags::CLONE_NEWIPC).step("create an IPC namespace")?;
        }
        Ok(())
    }

    /// Returns whether `make_ahead` has anything to make.
    fn expects_another(&self) -> bool {
        self.isolation.is_some() && matches!(self.last, Some((_, Ahead::Init | Ahead::Sandbox)))
    }

    /// Makes as much of the next sandbox as can be foreseen. Call this after `discard`.
    pub fn make_ahead(&mut self) -> Result<()> {
        let Some((shape, ahead)) = self.last.as_ref().filter(|_| self.expects_another()) else { return Ok(()) };
        let (shape, starts_small) = (shape.clone(), self.starts_small(shape));
        // Nothing is put on disk for a sandbox that has no mounted files, so the name is never used.
        let new_scratch = |sandbox: &Self| sandbox.new_scratch("ahead", shape.memory);
        if matches!(ahead, Ahead::Init) {
            self.spawner.start_ahead(InitSpec { confinement: Some(confine(None, false)?), starts_small })?;
            self.waiting = Some(Waiting::WithoutRoot { memory: shape.memory, scratch: new_scratch(self)? });
            return Ok(());
        }
        let scratch = new_scratch(self)?;
        let Some(isolation) = self.isolation.as_mut() else { return Ok(()) };
        let own_mounts = OwnMounts::new(&shape.layout, &scratch)?;
        let root = own_mounts.on(isolation.roots.prepare(&shape.layout, &self.setup.temporary)?, &scratch)?;
        self.spawner
            .start_ahead(InitSpec { confinement: Some(confine(Some(root), shape.is_forked)?), starts_small })?;
        self.waiting = Some(Waiting::InSandbox { shape, scratch, used: None });
        Ok(())
    }

    /// Returns whether RLIMIT_NPROC can enforce a program's process limit.
    pub fn can_limit_processes(&self) -> bool {
        self.isolation.as_ref().is_some_and(|isolation| !isolation.identity.is_host_root)
    }

    pub fn has_zygotes(&self) -> bool {
        !self.zygotes.is_empty()
    }

    pub fn end_zygotes(&mut self) {
        self.zygotes.clear();
    }

    fn discard_unless_suited(&mut self, shape: &Shape, command: &Command) -> Result<()> {
        let suits = self.waiting.as_ref().is_some_and(|it| it.suits(shape, self.starts_small(shape), command));
        if suits && self.spawner.has_waiting_init() { Ok(()) } else { self.discard() }
    }

    fn new_scratch(&self, name: &str, memory: Size) -> Result<Scratch> {
        let on_disk = self.setup.temporary.join(name);
        match &self.isolation {
            Some(isolation) => Scratch::in_memory(memory, isolation.identity.uid, on_disk),
            None => Scratch::on_host(on_disk),
        }
    }

    fn starts_small(&self, shape: &Shape) -> bool {
        self.setup.enforcement == Enforcement::Watchdog && shape.memory < SMALL_LIMIT
    }
}

/// An init that is `only_for_forks` needs no filter, because each fork installs its own.
fn confine(root: Option<Root<'_>>, only_for_forks: bool) -> Result<Confinement<'_>> {
    Ok(Confinement { root, filter: (!only_for_forks).then(seccomp::for_init).transpose()? })
}

/// Returns the size of the largest allocation that the kernel allows. That is the host's RAM plus its swap, unless the
/// kernel is set to overcommit without any bound.
fn max_allocation() -> Size {
    let info = rustix::system::sysinfo();
    match procfs::read("/proc/sys/vm/overcommit_memory").unwrap_or_default().trim() {
        "1" => Size(u64::MAX),
        _ => Size((info.totalram + info.totalswap) * u64::from(info.mem_unit)),
    }
}

fn bind(source: &Path, target: &Path) -> Result<()> {
    mount(Some(source), target, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE).on("bind", source)
}
