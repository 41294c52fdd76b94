//! The types that cross the socket, apart from the reports, which are in `model` (docs/protocol.md).

mod fault;
mod fleet;
mod languages;
mod ledger;
mod problems;
mod queue;
mod runs;
mod scores;
mod tokens;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

pub use fault::*;
pub use fleet::*;
pub use languages::*;
pub use ledger::*;
pub use problems::*;
pub use queue::*;
pub use runs::*;
pub use scores::*;
use serde::{Deserialize, Deserializer, Serialize, de};
pub use tokens::*;
use utoipa::openapi::schema::AdditionalProperties;
use utoipa::openapi::{Object, OneOf, RefOr, Schema};
use utoipa::{IntoParams, PartialSchema, ToSchema};

use crate::model::{
    Case, CaseSettings, Comparison, Digest, Enforcement, Factors, Isolation, Judging, Limits, Priority, Problem,
    Program, Report, ShownCase, Size, StatedLimits, is_default, words,
};
use crate::model::{Labels, Validator};

pub const DEFAULT_SOCKET: &str = "/run/judged.sock";
/// Ask for this in `Accept` to get a run as a stream of `Event`s.
pub const EVENT_STREAM: &str = "application/x-ndjson";

pub const MAX_REQUEST: Size = Size::mib(64);
/// How many values a request's JSON may have. A short value takes many times its length in memory.
pub const MAX_JSON_VALUES: usize = 2_000_000;
pub const MAX_BLOB: Size = Size::mib(1024);
pub const MAX_SOURCE: Size = Size::mib(4);
pub const MAX_CASES: usize = 100_000;
pub const MAX_NAME: usize = 1024;
pub const MAX_PAGE: u32 = 1_000;
pub const MAX_NOTE: usize = 16 << 10;

#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The most items to list. The default is 1,000.
    #[param(minimum = 1, maximum = 1000)]
    #[serde(default, deserialize_with = "not_empty")]
    pub limit: Option<u32>,
    /// The `next` of the page before.
    pub after: Option<String>,
}

/// Reads an optional query parameter. Without this, an empty value such as `limit=` would count as no value.
fn not_empty<'de, D: serde::Deserializer<'de>, T: Deserialize<'de>>(value: D) -> Result<Option<T>, D::Error> {
    T::deserialize(value).map(Some)
}

/// Some bytes, given either as text or as the digest of a blob that the daemon has.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Text(String),
    Digest(Digest),
    /// The daemon makes this from the base64 of other services' protocols.
    #[serde(skip)]
    Bytes(Arc<[u8]>),
}

/// This is written by hand, because a derived schema would allow other keys next to `text` or `digest`.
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
    /// A file name. The daemon never opens it. Its extension chooses the language, and in Java it names the class to
    /// run.
    pub name: String,
    /// Give either this or `files`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<Content>,
    /// The files of a program that has several, by relative path. `name` is then only a label.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, Content>,
    /// The file in `files` that the program starts from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entry: Option<String>,
}

impl Source {
    pub fn contents_mut(&mut self) -> impl Iterator<Item = &mut Content> {
        self.content.iter_mut().chain(self.files.values_mut())
    }

    /// `name` is the name of a file or of a folder.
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
    /// Whether callers who may only submit can see this case. This matters only in a stored problem.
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
    /// Example solutions by path, such as `accepted/a.py`. A run does not use them.
    #[serde(default)]
    pub solutions: BTreeMap<String, Content>,
    /// Checkers, groups and other settings for judging. The files that they name must already be uploaded as blobs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub judging: Judging,
    /// How the limits are scaled for each language.
    #[serde(default, skip_serializing_if = "is_default")]
    pub factors: BTreeMap<String, Factors>,
    /// Programs that check each input when the problem is stored. Their files must already be uploaded as blobs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub validators: Vec<Validator>,
}

impl From<Problem> for ProblemContent {
    fn from(Problem { comparison, limits, cases, solutions, judging, factors, validators }: Problem) -> Self {
        let case = |Case { name, input, answer, sample, settings }| CaseContent {
            name,
            input: Content::Digest(input),
            answer: Content::Digest(answer),
            sample,
            settings,
        };
        let solutions = solutions.into_iter().map(|(path, content)| (path, Content::Digest(content))).collect();
        Self {
            cases: cases.into_iter().map(case).collect(),
            comparison,
            limits,
            solutions,
            judging,
            factors,
            validators,
        }
    }
}

#[derive(Debug, Clone, Serialize, ToSchema)]
#[serde(untagged)]
pub enum ProblemChoice {
    /// The current version of the stored problem with this name.
    Stored(String),
    Given(Box<ProblemContent>),
}

/// This is written by hand, because an untagged enum's error would say only that nothing matched, and not which field
/// is wrong.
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
    /// These override the problem's limits.
    #[serde(default)]
    pub limits: StatedLimits,
    /// Stop at the first case that fails.
    #[serde(default)]
    pub fail_fast: bool,
    /// Judge only the samples of the stored `problem`. Such a run is a trial, and no submission to the problem.
    #[serde(default, skip_serializing_if = "is_default")]
    pub samples_only: bool,
    /// The budget to spend an attempt from. `problem` must name the stored problem that the budget is for.
    pub budget: Option<String>,
    #[serde(default)]
    pub priority: Priority,
    /// Answer with the run's id as soon as it is admitted.
    #[serde(default)]
    pub detach: bool,
    /// Whom the run is for, such as a student's id. Your slots and places in the queue are divided among your shares.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub share: Option<String>,
    /// With false, the reply has the only copy of the report. The default is true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record: Option<bool>,
    /// Up to 16 labels by which the run can be found and erased, such as `{"student": "42"}`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(value_type = BTreeMap<String, String>)]
    pub labels: Labels,
    /// Use the draft of the stored `problem`, and not its current version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub draft: bool,
}

impl RunRequest {
    /// Returns a request with the defaults for all other fields.
    pub fn new(problem: ProblemChoice, source: Source) -> Self {
        let (language, limits, fail_fast, samples_only, budget, priority) = Default::default();
        let (detach, share, record, labels, draft) = Default::default();
        Self {
            problem,
            source,
            language,
            limits,
            fail_fast,
            samples_only,
            budget,
            priority,
            detach,
            share,
            record,
            labels,
            draft,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ExecRequest {
    pub source: Source,
    pub language: Option<String>,
    /// A stored problem. The program is built as for that problem, and runs under its limits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub problem: Option<String>,
    /// The program's standard input. It is empty by default.
    pub stdin: Option<Content>,
    /// The program's arguments.
    #[serde(default, skip_serializing_if = "is_default")]
    pub args: Vec<String>,
    /// Files to put in the program's working directory, by relative path. The program may change them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, Content>,
    /// The relative paths of the files to return from the working directory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fetch: Vec<String>,
    /// What is added to the program before it is compiled, as in a problem's `judging`. A stored `problem` has its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub builds: BTreeMap<String, crate::model::Build>,
    #[serde(default)]
    pub limits: StatedLimits,
    #[serde(default)]
    pub priority: Priority,
    /// Answer with the run's id as soon as it is admitted.
    #[serde(default)]
    pub detach: bool,
    /// Whom the run is for, such as a student's id. Your slots and places in the queue are divided among your shares.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub share: Option<String>,
    /// With false, the reply has the only copy of the report. The default is true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record: Option<bool>,
    /// Up to 16 labels by which the run can be found and erased, such as `{"student": "42"}`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(value_type = BTreeMap<String, String>)]
    pub labels: Labels,
    /// Use the draft of the stored `problem`, and not its current version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub draft: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Digests {
    pub digests: Vec<Digest>,
}

/// One line of a streamed run. The last line is `finished` or `failed`.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// This is sent again if the run has to start over. The cases that were sent before then no longer count.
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
    Health {
        Ok = "ok",
        /// The checked feature works, but less well than it could.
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
    /// How to fix the problem.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
}

impl Finding {
    pub fn new(name: &str, status: Health, detail: impl ToString, advice: Option<&str>) -> Self {
        Self { name: name.to_owned(), status, detail: detail.to_string(), advice: advice.map(String::from) }
    }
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
