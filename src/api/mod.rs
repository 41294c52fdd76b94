//! What crosses the socket, beside the reports of `model` (docs/protocol.md).

mod fleet;
mod ledger;
mod queue;

use std::collections::BTreeMap;
use std::fmt;

pub use fleet::*;
pub use ledger::*;
pub use queue::*;
use serde::{Deserialize, Deserializer, Serialize, de};
use utoipa::openapi::schema::AdditionalProperties;
use utoipa::openapi::{Object, OneOf, RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use crate::model::{
    Case, CaseSettings, Comparison, Digest, Enforcement, Factors, Isolation, Judging, Limits, Priority, Problem,
    Program, Report, ShownCase, Size, StatedLimits, is_default, words,
};

pub const DEFAULT_SOCKET: &str = "/run/judged.sock";
/// Ask for this in `Accept` to get a run as a stream of `Event`s.
pub const EVENT_STREAM: &str = "application/x-ndjson";

pub const MOST_REQUEST: Size = Size::mib(64);
pub const MOST_BLOB: Size = Size::mib(1024);
pub const MOST_SOURCE: Size = Size::mib(4);
pub const MOST_CASES: usize = 100_000;
pub const MOST_NAME: usize = 1024;
pub const MOST_NOTE: usize = 16 << 10;

/// Bytes, given in place or by the digest of a blob that the daemon has.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Text(String),
    Digest(Digest),
}

/// A derived schema would allow other keys beside the one.
impl PartialSchema for Content {
    fn schema() -> RefOr<Schema> {
        let only = |key, value| {
            Object::builder()
                .property(key, value)
                .required(key)
                .additional_properties(Some(AdditionalProperties::FreeForm(false)))
        };
        OneOf::builder().item(only("text", String::schema())).item(only("digest", Digest::schema())).into()
    }
}

impl ToSchema for Content {}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Source {
    /// A file name, never opened. Its extension chooses the language, and Java runs the class that it names.
    pub name: String,
    /// Give either this or `files`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<Content>,
    /// A program of several files, by relative path. `name` is then only for people.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, Content>,
    /// The one of `files` to start from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entry: Option<String>,
}

impl Source {
    /// `name` is a file's or a folder's.
    pub fn new(name: String, Program { files, entry, .. }: Program) -> Self {
        match files.get(&name).filter(|_| files.len() == 1) {
            Some(&only) => Self { name, content: Some(Content::Digest(only)), files: BTreeMap::new(), entry: None },
            None => {
                let files = files.into_iter().map(|(path, content)| (path, Content::Digest(content))).collect();
                Self { name, content: None, files, entry }
            }
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CaseContent {
    pub name: String,
    pub input: Content,
    pub answer: Content,
    /// In a stored problem: those who only submit may see it.
    #[serde(default)]
    pub sample: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub settings: CaseSettings,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ProblemContent {
    pub cases: Vec<CaseContent>,
    #[serde(default)]
    pub comparison: Comparison,
    #[serde(default)]
    pub limits: StatedLimits,
    /// Example solutions by path, such as `accepted/a.py`. A run makes no use of them.
    #[serde(default)]
    pub solutions: BTreeMap<String, Content>,
    /// Checkers, groups and the like. The files that it names must be blobs already.
    #[serde(default, skip_serializing_if = "is_default")]
    pub judging: Judging,
    /// By language.
    #[serde(default, skip_serializing_if = "is_default")]
    pub factors: BTreeMap<String, Factors>,
}

impl From<Problem> for ProblemContent {
    fn from(Problem { comparison, limits, cases, solutions, judging, factors }: Problem) -> Self {
        let case = |Case { name, input, answer, sample, settings }| CaseContent {
            name,
            input: Content::Digest(input),
            answer: Content::Digest(answer),
            sample,
            settings,
        };
        let solutions = solutions.into_iter().map(|(path, content)| (path, Content::Digest(content))).collect();
        Self { cases: cases.into_iter().map(case).collect(), comparison, limits, solutions, judging, factors }
    }
}

#[derive(Debug, Clone, Serialize, ToSchema)]
#[serde(untagged)]
pub enum ProblemChoice {
    /// The current version of the stored problem with this name.
    Stored(String),
    Given(Box<ProblemContent>),
}

/// An untagged enum would say only that nothing matched, and not which field is wrong.
impl<'de> Deserialize<'de> for ProblemChoice {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;

        impl<'de> de::Visitor<'de> for Either {
            type Value = ProblemChoice;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a stored problem's name, or an object with cases")
            }

            fn visit_str<E>(self, name: &str) -> Result<ProblemChoice, E> {
                Ok(ProblemChoice::Stored(name.to_owned()))
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<ProblemChoice, A::Error> {
                Box::deserialize(de::value::MapAccessDeserializer::new(map)).map(ProblemChoice::Given)
            }
        }

        deserializer.deserialize_any(Either)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RunRequest {
    pub problem: ProblemChoice,
    pub source: Source,
    pub language: Option<String>,
    /// These override the problem's.
    #[serde(default)]
    pub limits: StatedLimits,
    /// Stop at the first case that fails.
    #[serde(default)]
    pub fail_fast: bool,
    /// The budget to spend an attempt from. The problem must be its stored problem.
    pub budget: Option<String>,
    #[serde(default)]
    pub priority: Priority,
    /// Answer with the run's id as soon as it is admitted.
    #[serde(default)]
    pub detach: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ExecRequest {
    pub source: Source,
    pub language: Option<String>,
    /// Empty if left out.
    pub stdin: Option<Content>,
    #[serde(default)]
    pub limits: StatedLimits,
    #[serde(default)]
    pub priority: Priority,
    /// Answer with the run's id as soon as it is admitted.
    #[serde(default)]
    pub detach: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Digests {
    pub digests: Vec<Digest>,
}

/// One line of a streamed run. The last is `finished` or `failed`.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// It comes again if the run has to start over, and the cases before it are then void.
    Started {
        run: String,
        total: usize,
        limits: Limits,
    },
    Case(ShownCase),
    Finished(Box<Report>),
    Failed(Fault),
}

words! {
    /// What kind of error it is. These never change meaning.
    Code {
        MalformedRequest = "malformed_request",
        InvalidLimit = "invalid_limit",
        InvalidProblem = "invalid_problem",
        InvalidSource = "invalid_source",
        UnknownLanguage = "unknown_language",
        MissingBlob = "missing_blob",
        DigestMismatch = "digest_mismatch",
        TooLarge = "too_large",
        NotFound = "not_found",
        MethodNotAllowed = "method_not_allowed",
        /// The language's toolchain is missing from the host, or cannot be used. In a fleet, no worker has the run's environment.
        ToolchainMissing = "toolchain_missing",
        /// The same, for the language of a checker, interactor or grader.
        CheckerUnusable = "checker_unusable",
        /// Of a problem, result or candidate.
        InvalidName = "invalid_name",
        /// The caller's roles do not allow it.
        Forbidden = "forbidden",
        BudgetRequired = "budget_required",
        BudgetSpent = "budget_spent",
        BudgetClosed = "budget_closed",
        /// The version that a review names is not the current one.
        VersionNotCurrent = "version_not_current",
        DiskFull = "disk_full",
        /// The idempotency key belongs to another request.
        KeyReused = "key_reused",
        /// The request's body stopped coming.
        TooSlow = "too_slow",
        QueueFull = "queue_full",
        /// The caller has too many connections open.
        Busy = "busy",
        Stopping = "stopping",
        /// It is stopping, and its socket stays for the next.
        Restarting = "restarting",
        Internal = "internal",
        /// From `judgectl` alone: a bad command line, or a file that it cannot use.
        BadInput = "bad_input",
        /// From `judgectl` alone.
        NoDaemon = "no_daemon",
    }
}

/// An error, sent as `application/problem+json`.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{detail}")]
pub struct Fault {
    pub code: Code,
    /// The HTTP status.
    pub status: u16,
    pub detail: String,
}

impl Code {
    pub fn fault(self, detail: impl ToString) -> Fault {
        let status = match self {
            Self::MalformedRequest | Self::BadInput => 400,
            Self::Forbidden | Self::BudgetRequired => 403,
            Self::NotFound => 404,
            Self::MethodNotAllowed => 405,
            Self::BudgetSpent | Self::BudgetClosed | Self::VersionNotCurrent | Self::KeyReused => 409,
            Self::TooSlow => 408,
            Self::TooLarge => 413,
            Self::InvalidLimit
            | Self::InvalidProblem
            | Self::InvalidSource
            | Self::InvalidName
            | Self::UnknownLanguage
            | Self::MissingBlob
            | Self::DigestMismatch
            | Self::CheckerUnusable
            | Self::ToolchainMissing => 422,
            Self::Internal => 500,
            Self::QueueFull | Self::Busy | Self::Stopping | Self::Restarting | Self::NoDaemon => 503,
            Self::DiskFull => 507,
        };
        Fault { code: self, status, detail: detail.to_string() }
    }
}

words! {
    Health {
        Ok = "ok",
        /// It works, but less well than it could.
        Warning = "warning",
        Failed = "failed",
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    pub name: String,
    pub status: Health,
    /// What was seen.
    pub detail: String,
    /// How to mend it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
}

/// What this host enforces, as probes have just shown.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Diagnosis {
    pub enforcement: Enforcement,
    pub isolation: Isolation,
    pub slots: usize,
    pub checks: Vec<Finding>,
    pub languages: Vec<Finding>,
}
