//! What was recorded about one execution, and the causes and verdicts drawn from it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Size, Time, words};

words! {
    /// Why the supervisor killed a program, written down before it did.
    KillReason {
        Cpu = "cpu_limit",
        Wall = "wall_limit",
        Memory = "memory_limit",
        Output = "output_limit",
        Pids = "pids_limit",
        DialogueOver = "dialogue_over",
        Cancelled = "cancelled",
    }
}

words! {
    /// Why a program stopped.
    Cause {
        SetupFailed = "setup_failed",
        HostOom = "host_oom",
        MemoryLimit = "memory_limit",
        Starved = "starved",
        CpuLimit = "cpu_limit",
        WallLimit = "wall_limit",
        OutputLimit = "output_limit",
        Cancelled = "cancelled",
        /// In an interactive case: the other side had failed, or had rejected it.
        DialogueOver = "dialogue_over",
        HeapLimit = "heap_limit",
        PidsLimit = "pids_limit",
        Signaled = "signaled",
        Exited = "exited",
    }
}

words! {
    /// JE is the judge's own failure, and says nothing about the candidate.
    Verdict {
        Accepted = "AC",
        WrongAnswer = "WA",
        TimeLimit = "TLE",
        MemoryLimit = "MLE",
        OutputLimit = "OLE",
        RuntimeError = "RE",
        CompileError = "CE",
        JudgeError = "JE",
    }
}

/// What the supervisor recorded and the kernel counted. A counter that was not read is left out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Evidence {
    /// The step at which the judge itself failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setup_error: Option<String>,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub killed_for: Option<KillReason>,
    /// Of all the program's threads and processes.
    #[serde(rename = "cpu_ms")]
    pub cpu: Time,
    /// From exec to exit.
    #[serde(rename = "wall_ms")]
    pub wall: Time,
    /// One process's CPU time as timer ticks sampled it, if that neared its RLIMIT_CPU.
    #[serde(rename = "cpu_ticks_ms", skip_serializing_if = "Option::is_none")]
    pub cpu_ticks: Option<Time>,
    /// Time lost to other work on the host, measured once the wall deadline has passed, or with `cpu_ticks_ms`.
    #[serde(rename = "cpu_wait_ms", skip_serializing_if = "Option::is_none")]
    pub cpu_wait: Option<Time>,
    /// In an interactive case, once the wall deadline has passed: the time that the interactor had taken.
    #[serde(rename = "interactor_ms", skip_serializing_if = "Option::is_none")]
    pub interactor_time: Option<Time>,
    /// The peak.
    #[serde(rename = "memory_bytes")]
    pub memory: Size,
    /// Counted up to one byte past the limit.
    #[serde(rename = "stdout_bytes")]
    pub stdout: Size,
    #[serde(rename = "stderr_bytes")]
    pub stderr: Size,
    /// From `memory.events`: how often the execution ran out at its own `memory.max`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oom: Option<u64>,
    /// From `memory.events`: its processes that any OOM killer killed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oom_kill: Option<u64>,
    /// From `pids.events`: forks and threads refused at `pids.max`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pids_max: Option<u64>,
    /// Under `watchdog`: the memory in use when the watchdog found it over the limit.
    #[serde(rename = "watchdog_memory_bytes", skip_serializing_if = "Option::is_none")]
    pub watchdog_memory: Option<Size>,
    /// Under `watchdog`, after a bad ending: OOM kills anywhere on the host that may have caused it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_oom_kill: Option<u64>,
    /// What the language's runtime said on stderr about a full heap.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heap_full: Option<String>,
}

impl Evidence {
    pub fn setup_failed(error: impl ToString) -> Self {
        Self { setup_error: Some(error.to_string()), ..Self::default() }
    }

    pub fn never_started(&self) -> bool {
        self.exit_code.or(self.signal).is_none()
    }

    pub fn ended_badly(&self) -> bool {
        self.exit_code != Some(0)
    }
}
