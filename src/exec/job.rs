//! The messages between the daemon and a launcher: what to execute, and how it ended.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Evidence, Execution, FetchedFiles, KillReason, Phrases, Size};
use crate::sandbox::{self, Command, Layout};

const PATIENCE: u32 = 20;

/// A launcher's first message from the daemon.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LauncherSetup {
    pub sandbox: sandbox::Setup,
    /// The parent of each execution's cgroup. It is `None` if no v2 tree is writable.
    pub cgroups: Option<PathBuf>,
}

/// A launcher's answer to its set-up.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Abilities {
    /// Whether system calls can be intercepted. They cannot in a container whose runtime intercepts some itself.
    pub intercepts: bool,
    /// Whether a zygote can fork programs into their sandboxes.
    pub forks: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    pub command: Command,
    /// If this is `None`, stdin is empty.
    pub stdin: Option<Stdin>,
    pub purpose: Purpose,
    /// Which side of a dialogue the program is, if any.
    pub side: Option<Side>,
    /// The file in the working directory that is used as the output, instead of stdout.
    pub output_file: Option<String>,
    /// Whether stdout goes to the same pipe as stderr, so that it counts toward no limit.
    pub prints_to_stderr: bool,
    /// Whether stderr goes to the same pipe as stdout, and so is part of the output.
    pub merges_stderr: bool,
    /// Whether waiting for a CPU may extend the wall deadline many times over, and not only by half.
    pub is_patient: bool,
    pub collect: Option<Collection>,
    /// The files to read from the working directory at the end.
    pub fetch: BTreeSet<String>,
    /// The name of this step in the journal.
    #[serde(skip)]
    pub step: &'static str,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Stdin {
    File(PathBuf),
    /// The launcher gets this content as a sealed memory file, directly after the job.
    Memory(#[serde(skip)] Arc<[u8]>),
}

/// What to copy from the working directory at the end. A compiler's directory is copied only after a clean exit.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Collection {
    pub into: PathBuf,
    /// The names of the files and folders to copy. With `None`, everything is copied.
    pub only: Option<Vec<String>>,
    pub max_size: Size,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Side {
    Candidate,
    Interactor,
    /// A manager keeps its own stdin and stdout, and talks through named pipes.
    Manager,
    /// One of the copies of a candidate that a manager talks to. They are numbered from 0.
    Copy {
        number: usize,
        uses_stdio: bool,
    },
}

impl Job {
    pub fn new(command: Command, purpose: Purpose) -> Self {
        let step = if matches!(purpose, Purpose::Compile) { "compiler" } else { "program" };
        Self {
            command,
            stdin: None,
            purpose,
            side: None,
            output_file: None,
            prints_to_stderr: false,
            merges_stderr: false,
            is_patient: false,
            collect: None,
            fetch: BTreeSet::new(),
            step,
        }
    }

    /// Returns by how much the time spent waiting for a CPU can extend the wall deadline.
    pub fn max_extension(&self) -> Duration {
        let wall = Duration::from(self.command.limits.wall);
        if self.is_patient { wall * PATIENCE } else { wall / 2 }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Purpose {
    /// Stdout and stderr share one pipe, and the start of their text is kept.
    Compile,
    /// Stdout goes to the launcher's output, and the end of stderr is kept.
    Run {
        stderr_tail: usize,
        /// What to look for on stderr.
        phrases: Phrases,
        /// The size of the executables and libraries that the program maps.
        code_size: Size,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ExecutionOutcome {
    pub evidence: Evidence,
    pub stderr: String,
    pub fetched: FetchedFiles,
}

/// An outcome whose cause has been worked out.
pub struct Executed<T> {
    pub execution: Execution,
    pub stderr: String,
    pub fetched: FetchedFiles,
    /// The result of the caller's function on the program's output. It is `None` if the judge failed.
    pub inspected: Option<T>,
}

impl ExecutionOutcome {
    pub fn setup_failed(error: impl ToString) -> Self {
        Self { evidence: Evidence::setup_failed(error), stderr: String::new(), fetched: FetchedFiles::new() }
    }

    /// The outcome of an execution that was cancelled before it got a slot.
    pub fn never_started() -> Self {
        let evidence = Evidence { killed_for: Some(KillReason::Cancelled), ..Evidence::default() };
        Self { evidence, stderr: String::new(), fetched: FetchedFiles::new() }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum LauncherRequest<'a> {
    /// Prepares a job, under a name that no other execution has. The descriptors of an input in memory and of a
    /// dialogue are sent directly afterwards. The next request is `Go` or `Cancel`.
    ///
    /// The job's layout is its largest part, so that is sent only if it differs from the last job's. The number is the
    /// launcher's home CPU, if it has one.
    Prepare(String, Box<Cow<'a, Job>>, Option<Arc<Layout>>, Option<usize>),
    /// Empties the file of the last execution's output.
    ClearOutput,
    /// The job has a slot and may start. The number is the CPU to pin it to, if any.
    Go(Option<usize>),
    /// Cancels the job. This request and the two below are ignored if the execution has already ended.
    Cancel,
    /// Stops the candidate, because the interactor has decided the case.
    Stop,
    /// Stops the interactor once it is idle. The candidate has failed, but its earlier output may still be rejected.
    StopWhenIdle,
}
