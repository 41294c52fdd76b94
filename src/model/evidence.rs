//! What was recorded about one execution, and the causes and verdicts drawn from it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Size, Time, words};

words! {
    /// Why the supervisor killed a program. The reason is recorded before the kill.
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
        /// The host gave no way to count all of the program's CPU time or memory, and it may have been over its limit.
        Unmeasured = "unmeasured",
        CpuLimit = "cpu_limit",
        WallLimit = "wall_limit",
        OutputLimit = "output_limit",
        Cancelled = "cancelled",
        /// In an interactive case: the program was stopped because the other side had failed, or had rejected its
        /// output.
        DialogueOver = "dialogue_over",
        HeapLimit = "heap_limit",
        PidsLimit = "pids_limit",
        Signaled = "signaled",
        Exited = "exited",
    }
}

words! {
    /// The outcome of a case or a run. JE is the judge's own failure, and says nothing about the candidate.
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
    /// The CPU time of all the program's threads and processes.
    #[serde(rename = "cpu_ms")]
    pub cpu: Time,
    /// The wall time from the program's exec to its exit.
    #[serde(rename = "wall_ms")]
    pub wall: Time,
    /// One process's CPU time as counted by timer ticks. It is present only if that count came near RLIMIT_CPU.
    #[serde(rename = "cpu_ticks_ms", skip_serializing_if = "Option::is_none")]
    pub cpu_ticks: Option<Time>,
    /// The time lost to other work on the host, or to a delayed supervisor. It is measured once the wall deadline has
    /// passed, or together with `cpu_ticks_ms`.
    #[serde(rename = "cpu_wait_ms", skip_serializing_if = "Option::is_none")]
    pub cpu_wait: Option<Time>,
    /// The most CPU time that can be missing from `cpu_ms`, where the host gave no way to count it all.
    #[serde(rename = "cpu_uncounted_ms", skip_serializing_if = "Option::is_none")]
    pub cpu_uncounted: Option<Time>,
    /// In an interactive case, once the wall deadline has passed: the time that the interactor had taken.
    #[serde(rename = "interactor_ms", skip_serializing_if = "Option::is_none")]
    pub interactor_time: Option<Time>,
    /// In an interactive case: the last time at which the candidate was seen writing, or leaving more replies unread.
    #[serde(rename = "active_until_ms", skip_serializing_if = "Option::is_none")]
    pub active_until: Option<Time>,
    /// The peak memory use.
    #[serde(rename = "memory_bytes")]
    pub memory: Size,
    /// The size of the output. Counting stops one byte past the output limit.
    #[serde(rename = "stdout_bytes")]
    pub stdout: Size,
    #[serde(rename = "stderr_bytes")]
    pub stderr: Size,
    /// From `memory.events`: how often the execution ran out of memory at its own `memory.max`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oom: Option<u64>,
    /// From `memory.events`: how many of the execution's processes were killed by any OOM killer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oom_kill: Option<u64>,
    /// From `pids.events`: forks and threads refused at `pids.max`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pids_max: Option<u64>,
    /// Under `watchdog`: the memory in use when the watchdog found it over the limit.
    #[serde(rename = "watchdog_memory_bytes", skip_serializing_if = "Option::is_none")]
    pub watchdog_memory: Option<Size>,
    /// Under `watchdog`: memory that the program may have held over its limit, and that could not be counted.
    #[serde(rename = "memory_uncounted_bytes", skip_serializing_if = "Option::is_none")]
    pub memory_uncounted: Option<Size>,
    /// Under `watchdog`, if the program did not exit with status 0: how many OOM kills on the host may have caused
    /// that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_oom_kill: Option<u64>,
    /// What the language's runtime said on stderr about a full heap.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heap_full: Option<String>,
    /// The largest allocation that was refused for being larger than the host's memory.
    #[serde(rename = "refused_bytes", skip_serializing_if = "Option::is_none")]
    pub refused: Option<Size>,
    /// What the language's runtime said on stderr about an error that ended a thread.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread_crash: Option<String>,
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

    pub fn was_refused_memory(&self) -> bool {
        self.heap_full.is_some() || self.refused.is_some()
    }
}
