//! One execution in, `Evidence` out.
//!
//! `Launchers`, their handles and dialogues are the daemon's. The rest runs in a launcher, which supervises.

mod backstop;
mod capture;
mod collect;
mod dialogue;
mod handle;
mod launcher;
mod launchers;
mod supervisor;
mod turns;
mod usage;
mod waits;
mod watchdog;

use std::borrow::Cow;
use std::path::PathBuf;

pub use dialogue::{Eof, converse};
pub use handle::LAUNCHER_ROLE;
pub use launcher::main as launcher_main;
pub use launchers::{Launchers, Lent};
use serde::{Deserialize, Serialize};

use crate::model::{Evidence, KillReason, Size};
use crate::sandbox::{self, Command};

/// A launcher's first message from the daemon.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LauncherSetup {
    pub sandbox: sandbox::Setup,
    /// Where each execution's cgroup goes. `None` where no v2 tree is writable.
    pub cgroups: Option<PathBuf>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    pub command: Command,
    /// Empty if `None`.
    pub stdin: Option<PathBuf>,
    pub purpose: Purpose,
    /// In a dialogue. Its stdin and stdout are then the pipes to the other side.
    pub side: Option<Side>,
    /// The file of the working directory that is its output, in place of stdout.
    pub output_file: Option<String>,
    /// Where the working directory is copied at the end: a compiler's only after a clean exit.
    pub collect_into: Option<PathBuf>,
    /// What the journal calls it.
    #[serde(skip)]
    pub step: &'static str,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Side {
    Candidate,
    Interactor,
}

impl Job {
    pub fn new(command: Command, purpose: Purpose) -> Self {
        let step = if matches!(purpose, Purpose::Compile) { "compiler" } else { "program" };
        Self { command, stdin: None, purpose, side: None, output_file: None, collect_into: None, step }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Purpose {
    /// Stdout joins stderr, and the start of both is kept.
    Compile,
    /// Stdout goes to the launcher's output, and the end of stderr is kept.
    Run {
        stderr_tail: usize,
        /// What the runtime says on stderr when its heap is full.
        heap_full: Vec<String>,
        /// The size of the executables and libraries that it maps.
        code_size: Size,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Outcome {
    pub evidence: Evidence,
    pub stderr: String,
}

impl Outcome {
    pub fn setup_failed(error: impl ToString) -> Self {
        Self { evidence: Evidence::setup_failed(error), stderr: String::new() }
    }

    /// Of an execution that was cancelled before it got a slot.
    pub fn never_started() -> Self {
        let evidence = Evidence { killed_for: Some(KillReason::Cancelled), ..Evidence::default() };
        Self { evidence, stderr: String::new() }
    }
}

#[derive(Debug, Serialize, Deserialize)]
enum Request<'a> {
    /// With a name that no other execution has. For a side of a dialogue, its descriptors follow.
    /// The next request is `Go` or `Cancel`.
    Prepare(String, Box<Cow<'a, Job>>),
    /// It has a slot, which may be pinned to a CPU.
    Go(Option<usize>),
    /// This and the rest are ignored if the execution has ended meanwhile.
    Cancel,
    /// The interactor has settled the case.
    Stop,
    /// The candidate has failed. The interactor may still find fault with what it wrote before that.
    StopWhenIdle,
}
