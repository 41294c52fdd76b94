//! The record of a run, as it is stored and shown.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Binding, Cause, Comparison, Digest, Enforcement, Evidence, Isolation, Limits, Size, Time, ToolchainIdentity,
    Verdict,
};

/// One execution of a program or a compiler.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Execution {
    pub cause: Cause,
    /// The cause in plain words.
    pub explanation: String,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub cpu_ms: Time,
    pub wall_ms: Time,
    pub memory_bytes: Size,
    pub stdout_bytes: Size,
    /// More than one where the judge's own failure was retried.
    pub attempts: u32,
    pub evidence: Evidence,
}

/// Where an output first differs from the answer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    /// The line of the output, from 1.
    pub line: u64,
    /// The answer there, or null if it had ended.
    pub expected: Option<String>,
    /// The output there, or null if it had ended.
    pub found: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CaseReport {
    pub name: String,
    pub verdict: Verdict,
    #[serde(flatten)]
    pub execution: Execution,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub difference: Option<Difference>,
    /// The end of stderr, for a case that failed and for a lone execution.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stderr: Option<String>,
    /// For a lone execution: the first MiB of its output, as text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdout: Option<String>,
    /// For a lone execution: the digest of its whole output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdout_digest: Option<Digest>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CompileReport {
    #[serde(flatten)]
    pub execution: Execution,
    /// The start of what the compiler printed.
    pub message: String,
}

/// Where and when a run was judged. None of it is part of the binding.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Provenance {
    /// RFC 3339, in UTC.
    pub finished: String,
    pub host: String,
    pub kernel: String,
    pub judged: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Report {
    pub run: String,
    pub verdict: Verdict,
    pub passed: usize,
    /// The oracle's cases. `cases` holds fewer after CE, a cancellation or `fail_fast`.
    pub total: usize,
    pub binding: Binding,
    pub enforcement: Enforcement,
    pub isolation: Isolation,
    /// The name that the source was sent under.
    pub source: String,
    pub language: String,
    pub toolchain: ToolchainIdentity,
    pub limits: Limits,
    /// Null for a lone execution.
    pub comparison: Option<Comparison>,
    /// Null for a language with no compile step.
    pub compile: Option<CompileReport>,
    pub cases: Vec<CaseReport>,
    /// With JE: what went wrong in the judge.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub provenance: Provenance,
}
