//! What a program runs inside: its namespaces, root, identity, system call filter and init.
//!
//! All of it but `Layout` runs in a launcher, or in a process forked from one.

mod identity;
mod init;
mod layout;
mod program;
mod root;
mod scratch;
mod seccomp;

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{Pid, sethostname};
use seccompiler::BpfProgram;
use serde::{Deserialize, Serialize};

use self::identity::Identity;
pub use self::identity::can_change_uid;
pub use self::init::{Ending, InitMessage, kill_children};
pub use self::layout::Layout;
use self::root::Roots;
pub use self::scratch::{Given, Scratch};
use crate::model::{Enforcement, Isolation, Limits, UidRange};
use crate::sys::{self, Context, Result, SingleThreaded};

/// Where a program finds its own files, under `namespaces`.
pub const PROGRAM_FOLDER: &str = "/program";
/// Its working directory there.
const WORK_FOLDER: &str = "/box";
const NONE: Option<&str> = None;

/// What stays the same for every execution of a slot.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Setup {
    pub enforcement: Enforcement,
    pub isolation: Isolation,
    pub uids: UidRange,
    /// The one CPU that programs may run on.
    pub cpu: Option<usize>,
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
}

impl Command {
    pub fn new(arguments: Vec<String>, env: BTreeMap<String, String>, limits: Limits, layout: Layout) -> Self {
        Self { arguments, env, limits, layout, program: None, files: BTreeMap::new(), paths: 0..0 }
    }
}

/// One start of a command, as init and the program's process see it.
struct Launch<'a> {
    sandbox: &'a Sandbox,
    command: &'a Command,
    scratch: &'a Scratch,
    cgroup: Option<BorrowedFd<'a>>,
}

/// The part of the sandbox that a launcher keeps between executions.
pub struct Sandbox {
    process: SingleThreaded,
    setup: Setup,
    /// The host's, which outlasts the move into a root that has its own.
    proc: File,
    /// `None` under `isolation = "none"`.
    walls: Option<Walls>,
}

struct Walls {
    identity: Identity,
    roots: Roots,
    filter: BpfProgram,
}

impl Sandbox {
    /// Turns this process into a slot's launcher.
    pub fn prepare(setup: Setup) -> Result<Self> {
        let process = SingleThreaded::check().step("launch from a single thread")?;
        sys::hide_inherited_descriptors().step("hide inherited descriptors")?;
        // If init is killed, its orphans come here instead of escaping to the host's init.
        nix::sys::prctl::set_child_subreaper(true).step("become a subreaper")?;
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
        Ok(Self { process, setup, proc: File::open("/proc").on("open", "/proc")?, walls })
    }

    /// Whether RLIMIT_NPROC can hold a program to its process limit: it needs a uid of the slot's own.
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

    /// Starts init, which starts the program and reports over the returned socket. Shutting the
    /// socket down, or dying, makes init kill the program.
    pub fn start(
        &mut self,
        command: &Command,
        scratch: &Scratch,
        stdio: [OwnedFd; 3],
        cgroup: Option<BorrowedFd<'_>>,
    ) -> Result<(Pid, UnixStream)> {
        let mut namespaces = CloneFlags::empty();
        if let Some(walls) = &mut self.walls {
            walls.roots.prepare(&command.layout, &self.setup.temporary)?;
            namespaces = CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWUTS;
        }
        let (ours, theirs) = UnixStream::pair().step("create init's socket")?;
        let mut ours = Some(ours);
        let launch = Launch { sandbox: self, command, scratch, cgroup };
        let init = self.process.fork(namespaces, || {
            // While init held this end too, it would not notice the launcher's death.
            ours.take();
            init::main(&launch, stdio, &theirs);
        });
        Ok((init.step("start init")?, ours.expect("only the child takes it")))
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
        // serves the slot. The IPC namespace is the launcher's so that the watchdog can measure it.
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
        Ok(Self { identity, roots: Roots::new()?, filter: seccomp::allow_list()? })
    }
}

fn bind(source: &Path, target: &Path) -> Result<()> {
    mount(Some(source), target, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE).on("bind", source)
}
