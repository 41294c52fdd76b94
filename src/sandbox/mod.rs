//! What a program runs inside: its namespaces, root, identity and system call filter.
//!
//! All of it but `Layout` runs in a launcher.

mod forkers;
mod identity;
mod layout;
mod mounts;
mod program;
mod root;
mod scratch;
mod seccomp;

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::sethostname;
use serde::{Deserialize, Serialize};

use self::forkers::Forkers;
use self::identity::Identity;
pub use self::identity::can_change_uid;
pub use self::layout::Layout;
use self::mounts::OwnMounts;
use self::root::Roots;
pub use self::scratch::{Given, Scratch};
use crate::model::{Enforcement, Isolation, Limits, Size, UidRange};
use crate::sys::launch::{self, Init, Launch, Spawner};
use crate::sys::{self, Context, Result, SingleThreaded};

/// Where a program finds its own files, under `namespaces`.
pub const PROGRAM_FOLDER: &str = "/program";
/// Its working directory there.
const WORK_FOLDER: &str = "/box";
/// Below this, a launcher's own resident set could hide a brief peak over the limit from the watchdog.
const SMALL_LIMIT: Size = Size::mib(32);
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
    /// The first is an absolute path.
    pub arguments: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub limits: Limits,
    pub layout: Layout,
    /// A folder on the host, shown read-only at `PROGRAM_FOLDER`.
    pub program: Option<PathBuf>,
    /// What it finds in its working directory, by relative path.
    pub files: BTreeMap<String, Given>,
    /// The arguments that are paths in the working directory. They are made absolute.
    pub paths: Range<usize>,
    /// Whether it can serve as a forker, with `--fork` after its arguments.
    pub forks: bool,
}

impl Command {
    pub fn new(arguments: Vec<String>, env: BTreeMap<String, String>, limits: Limits, layout: Layout) -> Self {
        Self { arguments, env, limits, layout, program: None, files: BTreeMap::new(), paths: 0..0, forks: false }
    }
}

/// The part of the sandbox that a launcher keeps between executions.
pub struct Sandbox {
    setup: Setup,
    spawner: Spawner,
    forkers: Forkers,
    /// `None` under `isolation = "none"`.
    walls: Option<Walls>,
}

struct Walls {
    identity: Identity,
    roots: Roots,
    filters: seccomp::Filters,
}

impl Sandbox {
    /// Turns this process into a launcher.
    pub fn prepare(setup: Setup) -> Result<Self> {
        let process = SingleThreaded::check().step("launch from a single thread")?;
        sys::hide_inherited_descriptors().step("hide inherited descriptors")?;
        // Programs inherit this. With huge pages, touching one byte can cost 2 MiB, and whether
        // it does depends on the host's settings and on how fragmented its memory is.
        nix::sys::prctl::set_thp_disable(true).step("turn off transparent huge pages")?;
        let walls = match setup.isolation {
            Isolation::Namespaces => Some(Walls::raise(process, &setup)?),
            // The service's right to change uid must not pass to programs.
            Isolation::None => {
                rustix::thread::clear_ambient_capability_set().map(|()| None).step("drop ambient capabilities")?
            }
        };
        seccomp::keep_output_blocking()?;
        Ok(Self { setup, spawner: Spawner::new(process)?, forkers: Forkers::default(), walls })
    }

    /// Whether RLIMIT_NPROC can hold a program to its process limit: it needs a uid of the launcher's own.
    pub fn has_own_uid(&self) -> bool {
        self.walls.is_some()
    }

    pub fn scratch(&self, name: &str, limits: &Limits) -> Result<Scratch> {
        let on_disk = self.setup.temporary.join(name);
        match &self.walls {
            Some(walls) => Scratch::in_memory(limits.memory, walls.identity.uid, on_disk),
            None => Scratch::on_host(on_disk),
        }
    }

    /// Starts init, which takes the program as far as its exec.
    pub fn start(
        &mut self,
        command: &Command,
        scratch: &Scratch,
        stdio: [OwnedFd; 3],
        cgroup: Option<BorrowedFd<'_>>,
    ) -> Result<Init> {
        let mut processes = None;
        let own_mounts;
        let walls = match &mut self.walls {
            Some(Walls { identity, roots, filters }) => {
                let root = roots.prepare(&command.layout, &self.setup.temporary)?;
                self.forkers.prepare(command, root, &mut self.spawner, cgroup.is_some());
                // Under `cgroup` it would fail a fork before `pids.max` could count it.
                if self.setup.enforcement == Enforcement::Watchdog {
                    processes = Some(u64::from(command.limits.pids) + identity.companions(self.forkers.count()));
                }
                own_mounts = OwnMounts::new(command, scratch)?;
                let (mounts, uid) = (own_mounts.in_order(scratch)?, identity.uid_to_assume());
                let filter = self.forkers.of(command).map_or(&filters.executed, |_| &filters.forked);
                Some(launch::Walls { root, mounts, uid, filter: filter.clone() })
            }
            None => None,
        };
        let (work, temporary) = scratch.paths();
        let launch = Launch {
            walls,
            cgroup,
            stdio: stdio.each_ref().map(AsFd::as_fd),
            arguments: program::arguments(command, &work)?,
            env: program::env(command, &temporary)?,
            work_folder: program::c_string(work)?,
            rlimits: program::rlimits(&command.limits, processes),
            is_pinned: self.setup.is_pinned,
            starts_small: self.setup.enforcement == Enforcement::Watchdog && command.limits.memory < SMALL_LIMIT,
        };
        self.spawner.start(launch, self.forkers.of(command))
    }

    pub fn has_forkers(&self) -> bool {
        !self.forkers.is_empty()
    }

    pub fn end_forkers(&mut self) {
        self.forkers.clear();
    }

    /// Ends whatever is left of the last program and its init.
    pub fn reap(&mut self) {
        self.spawner.reap();
    }

    /// Leaves behind the IPC namespace that the last program shared with this process.
    pub fn forget_last_program(&self) -> Result<()> {
        match self.walls {
            Some(_) => unshare(CloneFlags::CLONE_NEWIPC).step("create an IPC namespace"),
            None => Ok(()),
        }
    }
}

impl Walls {
    fn raise(process: SingleThreaded, setup: &Setup) -> Result<Self> {
        let identity = Identity::take(process, setup.uids)?;
        // The network namespace has no interface up and nothing that a program can change, so one
        // serves them all. The IPC namespace is the launcher's so that the watchdog can measure it.
        unshare(
            CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWUTS | CloneFlags::CLONE_NEWIPC,
        )
        .step("create namespaces")?;
        mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)
            .step("keep the sandbox's mounts from the host")?;
        sethostname("judge").step("set the host name")?;
        // A program can reopen its stdin through /proc, and may even own the file. Only a
        // read-only mount keeps it from rewriting the case.
        bind(&setup.inputs, &setup.inputs)?;
        File::open(&setup.inputs).and_then(sys::make_read_only).on("protect", &setup.inputs)?;
        Ok(Self { identity, roots: Roots::new()?, filters: seccomp::install_allow_list()? })
    }
}

fn bind(source: &Path, target: &Path) -> Result<()> {
    mount(Some(source), target, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE).on("bind", source)
}
