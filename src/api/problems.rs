//! Requests and replies about stored problems, their drafts, and what waits for a person.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Standing;
use crate::model::{Digest, Problem, ProblemState, Version, is_default, whole, words};

#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AddOptions {
    /// Store the version as the problem's draft, and leave the current version as it is.
    #[serde(default)]
    pub draft: bool,
    /// Store the validators without running them.
    #[serde(default)]
    pub skip_validators: bool,
}

words! {
    AddOutcome {
        Added = "added",
        /// The content equals that of the current version, or that of the draft if a draft was asked for.
        Unchanged = "unchanged",
        /// The content equals that of an older version, which is now the current version or the draft.
        Restored = "restored",
        /// The content equals that of the draft, which is now the current version.
        Published = "published",
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Added {
    #[serde(flatten)]
    pub version: Version,
    pub outcome: AddOutcome,
    /// Whether the version is the problem's draft, and not its current version.
    pub draft: bool,
    /// What has changed since the version that was current before.
    pub changes: Vec<String>,
    /// The budgets that the changes closed.
    pub closed_budgets: Vec<String>,
    /// For example, why a validator was not run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
}

#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WithContent {
    /// List only the problems whose current version or draft has this content digest.
    pub content: Option<Digest>,
    /// The most items to list. The default is 1,000.
    #[param(minimum = 1, maximum = 1000)]
    #[serde(default, deserialize_with = "super::not_empty")]
    pub limit: Option<u32>,
    /// The `next` of the page before.
    pub after: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Problems {
    /// The current version of each problem, sorted by name.
    pub problems: Vec<ListedProblem>,
    /// Send this as `after` to get the next page. It is null on the last page.
    pub next: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ListedProblem {
    #[serde(flatten)]
    pub version: Version,
    pub state: ProblemState,
    /// The number of the problem's draft. Only staff see it.
    pub draft: Option<u32>,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AtVersion {
    /// The version to return. The default is the current version.
    #[serde(default, deserialize_with = "super::not_empty")]
    pub version: Option<u32>,
    /// Return the draft, if no `version` is given.
    #[serde(default)]
    pub draft: bool,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct InLanguage {
    /// A language's id.
    pub language: String,
}

/// The code that a candidate starts from.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Starter {
    pub language: String,
    pub code: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ProblemDetail {
    #[serde(flatten)]
    pub version: Version,
    #[serde(flatten)]
    pub holds: Problem,
    /// The number of the current version. If the problem has never been published, this is its draft.
    pub current: u32,
    pub draft: Option<u32>,
    pub state: ProblemState,
    pub versions: Vec<Version>,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Between {
    /// The version to compare from. The default is the version that was current before the current one.
    #[serde(default, deserialize_with = "super::not_empty")]
    pub from: Option<u32>,
    /// The version to compare to. The default is the current version.
    #[serde(default, deserialize_with = "super::not_empty")]
    pub to: Option<u32>,
    /// By default, compare the current version to the draft.
    #[serde(default)]
    pub draft: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ProblemDiff {
    pub problem: String,
    pub from: u32,
    pub to: u32,
    pub changes: Vec<String>,
    /// This is empty for a caller who may not see hidden cases.
    #[serde(flatten)]
    pub contents: ShownFiles,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PublishRequest {
    /// The version that you mean. The request fails if it would publish another.
    #[serde(default, deserialize_with = "whole")]
    pub version: Option<u32>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Published {
    #[serde(flatten)]
    pub version: Version,
    /// This is false if the problem had no draft and was not retired.
    pub published: bool,
    /// What has changed since the version that was current before.
    pub changes: Vec<String>,
    /// The budgets that the changes closed.
    pub closed_budgets: Vec<String>,
}

/// The contents of some files, or the differences between their versions, for a person to read.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ShownFiles {
    pub files: Vec<ShownFile>,
    /// How many more files there are, which were left out to keep the reply small.
    pub omitted_files: usize,
}

words! {
    FileChange {
        Added = "added",
        Changed = "changed",
        Removed = "removed",
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ShownFile {
    /// What the file is, such as `case 7: answer`.
    pub name: String,
    pub change: FileChange,
    /// A unified diff if the file has changed, and otherwise its content.
    pub text: String,
    /// Whether `text` is only a part.
    pub truncated: bool,
}

/// What waits for a person. A page covers whole problems, in the order of their names.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Inbox {
    pub drafts: Vec<WaitingDraft>,
    /// The reference solutions that have no valid review.
    pub unreviewed: Vec<UnreviewedSolution>,
    /// The stale results that no newer result has replaced, and whose reviews are not revoked.
    pub stale: Vec<Standing>,
    /// Send this as `after` to get the next page. It is null on the last page.
    pub next: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct WaitingDraft {
    #[serde(flatten)]
    pub version: Version,
    /// A valid result of a reference solution, which someone other than the draft's author has reviewed.
    pub approved_by: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct UnreviewedSolution {
    pub problem: String,
    pub version: u32,
    pub draft: bool,
    /// The solution's path, such as `accepted/sum.py`.
    pub solution: String,
}
