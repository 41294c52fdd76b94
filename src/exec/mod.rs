//! One execution in, `Evidence` out.
//!
//! `Slot` is the daemon's handle on a launcher. The rest runs in the launcher, which supervises.

mod capture;
mod collect;
mod launcher;
mod slot;
mod supervisor;
mod usage;
mod watchdog;

use std::path::PathBuf;

pub use launcher::main as launcher_main;
use serde::{Deserialize, Serialize};
pub use slot::{LAUNCHER_ROLE, Slot};

use crate::model::{Evidence, Size};
use crate::sandbox::{self, Command};

/// A launcher's first message from the daemon.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SlotSetup {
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
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Purpose {
    /// Stdout joins stderr, and the start of both is kept.
    Compile {
        /// The name that the source gets in the working directory, and its path on the host.
        source: (String, PathBuf),
        /// Where the working directory is copied after a clean exit.
        into: PathBuf,
    },
    /// Stdout goes to the slot's output, and the end of stderr is kept.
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
}

#[derive(Debug, Serialize, Deserialize)]
enum Request {
    /// With a name that no other execution has.
    Execute(String, Box<Job>),
    /// Ignored if the execution has ended meanwhile.
    Cancel,
}
