//! The record of a run, as it is stored and shown.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Binding, Cause, Comparison, Digest, Enforcement, Evidence, FetchedFile, Isolation, Limits, Size, Time,
    ToolchainIdentity, Verdict, json_length,
};
use super::{Labels, RunStanding, words};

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
    /// How many times the execution was tried. It is more than 1 if the judge itself failed and retried.
    pub attempts: u32,
    pub evidence: Evidence,
}

/// Where an output first differs from the answer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    /// The line of the output, from 1.
    pub line: u64,
    /// The answer's text at that place, or null if the answer had ended.
    pub expected: Option<String>,
    /// The output's text at that place, or null if the output had ended.
    pub found: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TestCount {
    pub passed: usize,
    pub total: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CaseReport {
    pub name: String,
    pub verdict: Verdict,
    #[serde(flatten)]
    pub execution: Execution,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub difference: Option<Difference>,
    /// The case's limits, if they differ from the run's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits: Option<Limits>,
    /// The case's score, if the problem is scored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    /// In a function task whose case has several tests: how many there are, and how many passed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tests: Option<TestCount>,
    /// What the checker or interactor said, or a remark on the difference.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The checker's or interactor's message for the judges. Submitters do not see it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub judge_message: Option<String>,
    /// The last execution of a checker or interactor, or that of a function task's tests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checker: Option<Box<Execution>>,
    /// With JE: how the checker or interactor failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// In a multi-pass problem: the number of passes. The reported execution is the pass that failed, or else the
    /// slowest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passes: Option<u32>,
    /// The end of stderr, for a case that failed and for a single execution without cases.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stderr: Option<String>,
    /// For a single execution without cases: the first MiB of its output, as text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdout: Option<String>,
    /// For a single execution without cases: the digest of its whole output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdout_digest: Option<Digest>,
    /// For a single execution without cases: the files that the request asked for, by path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<BTreeMap<String, FetchedFile>>,
    /// Whether `stderr`, `difference` and the messages were left out, because the report had no more room for them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub details_omitted: bool,
    /// Whether the case is a sample, whose details submitters may see.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sample: bool,
    /// The earlier run that executed this case, if a rejudge reused its outcome.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reused_from: Option<String>,
}

impl CaseReport {
    /// Creates a report that has no name yet, and records only how the execution ended.
    pub fn new(verdict: Verdict, execution: Execution, stderr: String) -> Self {
        Self {
            name: String::new(),
            verdict,
            execution,
            difference: None,
            limits: None,
            score: None,
            tests: None,
            message: None,
            judge_message: None,
            checker: None,
            error: None,
            passes: None,
            stderr: Some(stderr),
            stdout: None,
            stdout_digest: None,
            files: None,
            details_omitted: false,
            sample: false,
            reused_from: None,
        }
    }

    /// Returns how many bytes of JSON the case's details take.
    pub fn details_length(&self) -> u64 {
        let texts = [&self.stderr, &self.message, &self.judge_message].into_iter().flatten().map(json_length);
        texts.chain(self.difference.iter().map(json_length)).sum()
    }

    pub fn omit_details(&mut self) {
        self.details_omitted |= self.details_length() > 0;
        (self.stderr, self.message, self.judge_message, self.difference) = (None, None, None, None);
    }

    /// Returns whether this is a lone execution with so much output that writing it as JSON takes a while.
    pub fn is_large(&self) -> bool {
        self.files.is_some() || self.stdout.as_ref().is_some_and(|stdout| stdout.len() > 64 << 10)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GroupReport {
    pub name: String,
    pub verdict: Verdict,
    /// This and `max_score` are present only in a scored problem.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_score: Option<f64>,
    /// A required group that did not pass, so that this group scores zero.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked_by: Option<String>,
}

/// A case as the caller may see it. The store always has the full details.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum ShownCase {
    // This is an `Arc` because a run's events, its report and each follower all hold every case.
    Whole(Arc<CaseReport>),
    Withheld {
        name: String,
        verdict: Verdict,
        cause: Cause,
        /// Always true.
        withheld: bool,
        /// Only a backend sees the times and the memory of a hidden case.
        #[serde(skip_serializing_if = "Option::is_none")]
        cpu_ms: Option<Time>,
        #[serde(skip_serializing_if = "Option::is_none")]
        wall_ms: Option<Time>,
        #[serde(skip_serializing_if = "Option::is_none")]
        memory_bytes: Option<Size>,
    },
}

impl ShownCase {
    pub fn whole(&self) -> Option<&CaseReport> {
        match self {
            Self::Whole(case) => Some(case),
            Self::Withheld { .. } => None,
        }
    }

    pub fn withheld(self, keeps_usage: bool) -> Self {
        match self {
            Self::Whole(case) => Self::Withheld {
                name: case.name.clone(),
                verdict: case.verdict,
                cause: case.execution.cause,
                withheld: true,
                cpu_ms: keeps_usage.then_some(case.execution.cpu_ms),
                wall_ms: keeps_usage.then_some(case.execution.wall_ms),
                memory_bytes: keeps_usage.then_some(case.execution.memory_bytes),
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
    /// Whether the compiler succeeded, but left no program to run. The verdict is then CE, and `message` says why.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub nothing_to_run: bool,
}

/// Where and when a run was judged. None of this is part of the binding.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Provenance {
    /// When the run entered the queue. All three times are in RFC 3339, in UTC. Older reports have only `finished`.
    pub admitted: Option<String>,
    /// When the run left the queue to be judged. This is null if it was cancelled before that.
    pub started: Option<String>,
    pub finished: String,
    pub host: String,
    pub kernel: String,
    pub judged: String,
}

words! {
    TrialKind {
        Samples = "samples",
        /// One execution on an input that the caller gave.
        Input = "input",
    }
}

/// Marks a run that borrows from a stored problem, but is no submission to it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Trial {
    pub kind: TrialKind,
    pub problem: String,
    pub version: u32,
}

impl Trial {
    pub fn has_cases(&self) -> bool {
        self.kind == TrialKind::Samples
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Report {
    pub run: String,
    pub verdict: Verdict,
    pub passed: usize,
    /// How many cases the oracle has. `cases` has fewer after CE, a cancellation or `fail_fast`.
    pub total: usize,
    /// The run's score in a scored problem. It is left out if the run is JE or was cut short.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    /// The full score, if the problem is scored and has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_score: Option<f64>,
    /// The groups. Each is listed after its subgroups.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<GroupReport>,
    pub binding: Binding,
    /// The stored problem that the run was judged on, if the run named one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// That problem's version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u32>,
    /// Whether that version was a draft when the run was admitted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub draft: bool,
    /// Whether a run of a stored problem is still valid. This is worked out each time, and is never stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub standing: Option<RunStanding>,
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, String>)]
    pub labels: Labels,
    /// The run that this run has replaced in a rejudge.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaced_by: Option<String>,
    /// The run that this run is a replay of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay_of: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trial: Option<Trial>,
    /// The budget that the run was admitted under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<String>,
    /// Whether the daemon has stored nothing about this run. Such a run cannot be shown again, replayed or accepted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unrecorded: bool,
    pub enforcement: Enforcement,
    pub isolation: Isolation,
    /// The name that the source was sent under.
    pub source: String,
    pub language: String,
    pub toolchain: ToolchainIdentity,
    pub limits: Limits,
    /// This is null for a single execution without cases. It is also null if a checker, an interactor or tests with no
    /// tolerance decide.
    pub comparison: Option<Comparison>,
    /// Whether the run is of a function task whose tests share the candidate's process.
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

/// Whether two scores are equal within a small relative error. That is needed because sums of shares have rounding
/// errors.
pub fn same_score(a: f64, b: f64) -> bool {
    (a - b).abs() <= 1e-9 * a.abs().max(b.abs())
}

impl Report {
    /// Whether the run is AC, with the full score if there is one.
    pub fn passed_in_full(&self) -> bool {
        let is_short = |(score, full): (f64, f64)| score < full && !same_score(score, full);
        self.verdict == Verdict::Accepted && !self.score.zip(self.max_score).is_some_and(is_short)
    }

    /// Returns whether writing the report as JSON takes a while.
    pub fn is_large(&self) -> bool {
        self.cases.len() > 100 || self.cases.iter().filter_map(ShownCase::whole).any(CaseReport::is_large)
    }

    /// Whether `fail_fast` left cases out.
    pub fn was_cut_short(&self) -> bool {
        self.cases.len() < self.total && !matches!(self.verdict, Verdict::CompileError | Verdict::JudgeError)
    }

    /// Returns the execution that decided the verdict, if there is one.
    pub fn deciding_execution(&self) -> Option<&Execution> {
        let mut cases = self.cases.iter().filter_map(ShownCase::whole);
        let has_failed = |it: &&CompileReport| {
            it.nothing_to_run || it.execution.cause != Cause::Exited || it.execution.evidence.ended_badly()
        };
        let failed_compile = self.compile.as_ref().filter(has_failed).map(|compile| &compile.execution);
        cases.find(|case| case.verdict == self.verdict).map(|case| &case.execution).or(failed_compile)
    }

    /// Returns the files that a single execution without cases gave back.
    pub fn fetched_files(&self) -> Option<&BTreeMap<String, FetchedFile>> {
        self.cases.first()?.whole()?.files.as_ref()
    }

    /// Returns the digest of the whole output, for a single execution without cases.
    pub fn stdout_digest(&self) -> Option<Digest> {
        self.cases.first()?.whole()?.stdout_digest
    }
}
