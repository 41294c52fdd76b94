//! The record of a run, as it is stored and shown.

use std::sync::Arc;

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
    /// The limits that it had, if they are not the run's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits: Option<Limits>,
    /// In a scored problem.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    /// What the checker or interactor said, or a remark on the difference.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// What it said for the judges' eyes alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub judge_message: Option<String>,
    /// The last execution of a checker or interactor, or that of a function task's tests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checker: Option<Box<Execution>>,
    /// With JE: how the checker or interactor failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// In a multi-pass problem: how many there were. The execution is of the one that failed, or of the slowest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passes: Option<u32>,
    /// The end of stderr, for a case that failed and for a lone execution.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stderr: Option<String>,
    /// For a lone execution: the first MiB of its output, as text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdout: Option<String>,
    /// For a lone execution: the digest of its whole output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdout_digest: Option<Digest>,
    /// Whether those who only submit may see all this.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sample: bool,
    /// The run that executed it, if a rejudge carried it over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reused_from: Option<String>,
}

impl CaseReport {
    /// With no name yet, and nothing known beyond how the execution ended.
    pub fn new(verdict: Verdict, execution: Execution, stderr: String) -> Self {
        Self {
            name: String::new(),
            verdict,
            execution,
            difference: None,
            limits: None,
            score: None,
            message: None,
            judge_message: None,
            checker: None,
            error: None,
            passes: None,
            stderr: Some(stderr),
            stdout: None,
            stdout_digest: None,
            sample: false,
            reused_from: None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GroupReport {
    pub name: String,
    pub verdict: Verdict,
    /// In a scored problem, like `max_score`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_score: Option<f64>,
    /// A group that it requires, and that was not passed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked_by: Option<String>,
}

/// A case as a caller gets to see it. The store has them all whole.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum ShownCase {
    // Shared, since a run's events, its report and each follower all have every case.
    Whole(Arc<CaseReport>),
    Withheld {
        name: String,
        verdict: Verdict,
        cause: Cause,
        /// Always true.
        withheld: bool,
    },
}

impl ShownCase {
    pub fn whole(&self) -> Option<&CaseReport> {
        match self {
            Self::Whole(case) => Some(case),
            Self::Withheld { .. } => None,
        }
    }

    pub fn withheld(self) -> Self {
        match self {
            Self::Whole(case) => Self::Withheld {
                name: case.name.clone(),
                verdict: case.verdict,
                cause: case.execution.cause,
                withheld: true,
            },
            withheld @ Self::Withheld { .. } => withheld,
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Whole(case) => &case.name,
            Self::Withheld { name, .. } => name,
        }
    }

    pub fn verdict(&self) -> Verdict {
        match self {
            Self::Whole(case) => case.verdict,
            Self::Withheld { verdict, .. } => *verdict,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CompileReport {
    #[serde(flatten)]
    pub execution: Execution,
    /// The start of what the compiler printed.
    pub message: String,
    /// Whether this is the record of an earlier compile of the same files, whose program was used.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cached: bool,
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
    /// In a scored problem, unless the run is JE or was cut short.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    /// In a scored problem that has a full score.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_score: Option<f64>,
    /// Each comes after the groups within it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<GroupReport>,
    pub binding: Binding,
    /// The stored problem that it was judged on, if it named one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// That problem's version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u32>,
    /// The budget that it was admitted under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<String>,
    pub enforcement: Enforcement,
    pub isolation: Isolation,
    /// The name that the source was sent under.
    pub source: String,
    pub language: String,
    pub toolchain: ToolchainIdentity,
    pub limits: Limits,
    /// Null for a lone execution, and where a checker, an interactor or tests decide.
    pub comparison: Option<Comparison>,
    /// Whether it is of a function task whose tests share the candidate's process.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub weaker: bool,
    /// Null for a language with no compile step, and in a function task unless the verdict is CE.
    pub compile: Option<CompileReport>,
    pub cases: Vec<ShownCase>,
    /// With JE: what went wrong in the judge.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub provenance: Provenance,
}

/// Sums of shares are rounded, so scores this close, relative to their size, are the same.
pub fn same_score(a: f64, b: f64) -> bool {
    (a - b).abs() <= 1e-9 * a.abs().max(b.abs())
}

impl Report {
    /// Whether it is AC, with the full score if there is one.
    pub fn passed_in_full(&self) -> bool {
        let is_short = |(score, full): (f64, f64)| score < full && !same_score(score, full);
        self.verdict == Verdict::Accepted && !self.score.zip(self.max_score).is_some_and(is_short)
    }

    /// Whether `fail_fast` left cases out.
    pub fn was_cut_short(&self) -> bool {
        self.cases.len() < self.total && !matches!(self.verdict, Verdict::CompileError | Verdict::JudgeError)
    }

    /// The execution whose ending gave the verdict, if one did.
    pub fn deciding_execution(&self) -> Option<&Execution> {
        let mut cases = self.cases.iter().filter_map(ShownCase::whole);
        let compile = self.compile.as_ref().map(|compile| &compile.execution);
        let failed_compile = compile.filter(|compile| compile.cause != Cause::Exited || compile.evidence.ended_badly());
        cases.find(|case| case.verdict == self.verdict).map(|case| &case.execution).or(failed_compile)
    }

    /// The whole output of a lone execution that ran.
    pub fn stdout_digest(&self) -> Option<Digest> {
        self.cases.first()?.whole()?.stdout_digest
    }
}
