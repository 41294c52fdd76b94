//! What a program runs inside: its namespaces, root, identity and system call filter.
//!
//! Everything here except `Layout` runs in a launcher.

mod container;
mod identity;
mod layout;
mod mounts;
mod program;
mod root;
mod scratch;
mod seccomp;
mod sockets;
mod zygotes;

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::sethostname;
use serde::{Deserialize, Serialize};

use self::container::{MOUNTS, SECCOMP_PROFILE, needs};
use self::identity::LauncherIdentity;
pub use self::identity::why_uids_are_shared;
pub use self::layout::{Layout, locale_folders};
use self::mounts::OwnMounts;
use self::root::Roots;
pub use self::scratch::{Given, Scratch};
pub use self::seccomp::{Intercepted, policy_digest};
pub use self::sockets::UnixSockets;
use self::zygotes::Zygotes;
use crate::error::{Context, Result};
use crate::model::{Enforcement, Isolation, Limits, Size, UidRange};
use crate::sys::launch::{self, Init, Launch, Spawner};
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

/// A program to start, and all that it is given.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Command {
    /// The first argument is the executable's absolute path.
    pub arguments: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub limits: Limits,
    pub layout: Layout,
    /// A folder on the host, shown read-only at `PROGRAM_FOLDER`.
    pub program: Option<PathBuf>,
    /// The files to put in the working directory, by relative path.
    pub files: BTreeMap<String, Given>,
    /// The arguments that are paths in the working directory. They are made absolute.
    pub paths: Range<usize>,
    /// Whether the command can run as a zygote, when `--fork` is added to its arguments.
    pub forks: bool,
    /// The soft limit on the stack, in place of the usual one.
    pub stack: Option<Size>,
}

impl Command {
    pub fn new(arguments: Vec<String>, env: BTreeMap<String, String>, limits: Limits, layout: Layout) -> Self {
        Self {
            arguments,
            env,
            limits,
            layout,
            program: None,
            files: BTreeMap::new(),
            paths: 0..0,
            forks: false,
            stack: None,
        }
    }
}

/// The part of the sandbox that a launcher keeps between executions.
pub struct Sandbox {
    setup: Setup,
    spawner: Spawner,
    zygotes: Zygotes,
    /// `None` under `isolation = "none"`.
    isolation: Option<LauncherIsolation>,
    /// Receives the `Intercepted` calls. It is `None` in a container whose runtime intercepts calls itself.
    pub listener: Option<Listener>,
    /// This is set only under `watchdog` enforcement with isolation.
    pub sockets: Option<UnixSockets>,
}

struct LauncherIsolation {
    identity: LauncherIdentity,
    roots: Roots,
    filters: seccomp::ProgramFilters,
}

impl Sandbox {
    /// Turns this process into a launcher.
    pub fn prepare(setup: Setup) -> Result<Self> {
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
        let spawner = Spawner::new(process)?;
        // The filter comes last, because the steps above make calls that it would refuse.
        let listener = seccomp::install(setup.enforcement, setup.isolation, max_allocation())?;
        Ok(Self { setup, spawner, zygotes: Zygotes::default(), isolation, listener, sockets })
    }

    pub fn scratch(&self, name: &str, limits: &Limits) -> Result<Scratch> {
        let on_disk = self.setup.temporary.join(name);
        match &self.isolation {
            Some(isolation) => Scratch::in_memory(limits.memory, isolation.identity.uid, on_disk),
            None => Scratch::on_host(on_disk),
        }
    }

    /// Starts init, which prepares the program's process up to the point just before its exec.
    pub fn start(
        &mut self,
        command: &Command,
        scratch: &Scratch,
        stdio: [OwnedFd; 3],
        cgroup: Option<BorrowedFd<'_>>,
    ) -> Result<Init> {
        let mut processes = None;
        let own_mounts;
        let confinement = match &mut self.isolation {
            Some(LauncherIsolation { identity, roots, filters }) => {
                let root = roots.prepare(&command.layout, &self.setup.temporary)?;
                self.zygotes.prepare(command, root, |interpreter| {
                    self.spawner.start_zygote(&interpreter, cgroup.is_some(), self.listener.as_ref())
                });
                // Under `cgroup` enforcement, RLIMIT_NPROC would refuse a fork before `pids.max` could count the
                // refusal.
                if self.setup.enforcement == Enforcement::Watchdog {
                    processes = Some(u64::from(command.limits.pids) + identity.companions(self.zygotes.count()));
                }
                own_mounts = OwnMounts::new(command, scratch)?;
                let (mounts, uid) = (own_mounts.in_order(scratch)?, identity.uid_to_assume());
                let filter = self.zygotes.of(command).map_or(&filters.executed, |_| &filters.forked);
                Some(launch::Confinement { root, mounts, uid, filter: filter.clone() })
            }
            None => None,
        };
        let (work, temporary) = scratch.paths();
        let launch = Launch {
            confinement,
            cgroup,
            stdio: stdio.each_ref().map(AsFd::as_fd),
            arguments: program::arguments(command, &work)?,
            env: program::env(command, &temporary)?,
            work_folder: program::c_string(work)?,
            rlimits: program::rlimits(command, processes),
            is_pinned: self.setup.is_pinned,
            starts_small: self.setup.enforcement == Enforcement::Watchdog && command.limits.memory < SMALL_LIMIT,
        };
        self.spawner.start(launch, self.zygotes.of(command))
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

    /// Ends whatever is left of the last program and its init.
    pub fn reap(&mut self) {
        self.spawner.reap();
    }

    /// Moves to a new IPC namespace, because the last program shared the current one with this process.
    pub fn forget_last_program(&self) -> Result<()> {
        match self.isolation {
            Some(_) => unshare(CloneFlags::CLONE_NEWIPC).step("create an IPC namespace"),
            None => Ok(()),
        }
    }
}

impl LauncherIsolation {
    fn set_up(process: SingleThreaded, setup: &Setup) -> Result<Self> {
        let identity = LauncherIdentity::take(process, setup.uids, setup.enforcement)?;
        // The network namespace has no interface up and nothing that a program can change, so all programs can share
        // it. The launcher is in the program's IPC namespace, so that the watchdog can measure it.
        unshare(
            CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWUTS | CloneFlags::CLONE_NEWIPC,
        )
        .step("create namespaces")
        .map_err(needs(SECCOMP_PROFILE))?;
        mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)
            .step("keep the sandbox's mounts from the host")
            .map_err(needs(MOUNTS))?;
        sethostname(HOST_NAME).step("set the host name").map_err(needs(SECCOMP_PROFILE))?;
        // A program can reopen its stdin through /proc, and may even own the file. Only a
        // read-only mount keeps it from rewriting the case.
        bind(&setup.inputs, &setup.inputs)?;
        File::open(&setup.inputs)
            .and_then(sys::make_read_only)
            .on("protect", &setup.inputs)
            .map_err(needs(SECCOMP_PROFILE))?;
        container::check_proc(process)?;
        // This root is only a trial, and is dropped again.
        Roots::new(identity.uid)?.prepare(&Layout::default(), &setup.temporary).map_err(needs(SECCOMP_PROFILE))?;
        let roots = Roots::new(identity.uid)?;
        Ok(Self { identity, roots, filters: seccomp::ProgramFilters::new()? })
    }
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
