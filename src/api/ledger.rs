//! The ledger's requests and replies.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Source;
use crate::model::{
    Accepted, Attempt, Budget, Digest, Entry, Problem, Reason, Report, Review, Role, StatedLimits, Verdict, Version,
    WrittenTime, whole, words,
};

words! {
    AddOutcome {
        Added = "added",
        /// It is the current version's content.
        Unchanged = "unchanged",
        /// It is an older version's content, which is current again.
        Restored = "restored",
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Added {
    #[serde(flatten)]
    pub version: Version,
    pub outcome: AddOutcome,
    /// Since the version that was current.
    pub changes: Vec<String>,
    /// The budgets that the changes closed.
    pub closed_budgets: Vec<String>,
}

#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WithContent {
    /// Only problems whose current version has this content.
    pub content: Option<Digest>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Problems {
    /// The current version of each, by name.
    pub problems: Vec<Version>,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AtVersion {
    /// By default, the current one.
    pub version: Option<u32>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ProblemDetail {
    #[serde(flatten)]
    pub version: Version,
    #[serde(flatten)]
    pub holds: Problem,
    /// The number of the current version.
    pub current: u32,
    pub versions: Vec<Version>,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Between {
    /// By default, the version that was current before this one.
    pub from: Option<u32>,
    /// By default, the current version.
    pub to: Option<u32>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ProblemDiff {
    pub problem: String,
    pub from: u32,
    pub to: u32,
    pub changes: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct OfProblem {
    /// By default, all.
    pub problem: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReviewRequest {
    pub problem: String,
    /// The version that the reviewer looked at. The review fails unless it is the current one.
    #[serde(default, deserialize_with = "whole")]
    pub version: Option<u32>,
    pub source: Source,
    pub language: Option<String>,
    /// These override the problem's.
    #[serde(default)]
    pub limits: StatedLimits,
    pub name: Option<String>,
    pub note: Option<String>,
    /// Record nothing. The reply's `review` is then empty.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Reviewed {
    #[serde(flatten)]
    pub review: Review,
    /// The last review of this candidate: of its name, or else of its digest.
    pub previous: Option<Review>,
    /// Since `previous`.
    pub changes: Vec<String>,
    /// A unified diff from the source of `previous`, where that differs.
    pub source_diff: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Reviews {
    pub reviews: Vec<Review>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Note {
    pub note: Option<String>,
}

words! {
    State {
        Valid = "valid",
        Stale = "stale",
    }
}

words! {
    AcceptOutcome {
        Accepted = "accepted",
        Duplicate = "duplicate",
        Refused = "refused",
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Why {
    pub reasons: Vec<Reason>,
    /// The reasons in words, down to the case or the limit.
    pub details: Vec<String>,
}

/// A result, and whether it stands now.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Standing {
    #[serde(flatten)]
    pub result: Accepted,
    pub state: State,
    #[serde(flatten)]
    pub why: Why,
    /// The limits that its review put in place of the problem's.
    pub limits: StatedLimits,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Acceptance {
    pub outcome: AcceptOutcome,
    /// Why it is refused, or why a duplicate's original is stale.
    #[serde(flatten)]
    pub why: Why,
    /// The present state of `kept`. Null after a refusal.
    pub state: Option<State>,
    /// The stored result. Null after a refusal.
    pub kept: Option<Accepted>,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Selection {
    pub problem: Option<String>,
    pub result: Option<String>,
    /// Only one result of each name or unnamed candidate: the newest valid one, or else the newest.
    #[serde(default)]
    pub latest: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Standings {
    /// By problem, then oldest first.
    pub results: Vec<Standing>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RejudgeRequest {
    pub result: String,
    /// Carry over the cases whose candidate, environment, checking, input, answer and settings are all unchanged.
    #[serde(default)]
    pub reuse: bool,
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Rejudged {
    /// It is left as it was.
    #[serde(flatten)]
    pub standing: Standing,
    /// The cases of the current version.
    pub total: usize,
    pub reused: usize,
    /// Null in a dry run, like `new_verdict`.
    pub new_run: Option<String>,
    pub new_verdict: Option<Verdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new_score: Option<f64>,
    /// Whether it has a new verdict, other than JE, or a new score, that differs from the old.
    pub flipped: bool,
    /// With JE: what went wrong in the judge.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Replayed {
    pub original: String,
    /// Whether every verdict came out as before, and a lone execution's output too. Never after JE.
    pub same: bool,
    pub differences: Vec<String>,
    /// How this daemon's environment and comparison differ from the original's.
    pub changes: Vec<String>,
    pub report: Report,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BudgetRequest {
    pub problem: String,
    #[serde(deserialize_with = "whole")]
    pub attempts: u32,
    /// The only user, by name or uid, who may spend it. By default, anyone who knows its id.
    pub holder: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Balance {
    #[serde(flatten)]
    pub budget: Budget,
    /// The runs that cost an attempt, oldest first.
    pub spent: Vec<Attempt>,
    /// Each holds an attempt until it ends.
    pub running: usize,
    /// None once it is closed.
    pub left: usize,
    /// Whether an attempt was AC with the full score, on the oracle and limits that the budget is pinned to.
    pub passed: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Balances {
    pub budgets: Vec<Balance>,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Page {
    pub problem: Option<String>,
    /// Only entries with a higher number.
    #[serde(default)]
    #[param(value_type = u64, maximum = 4_294_967_295u32)]
    pub after: u32,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct History {
    /// Oldest first, and at most 1,000. Ask again after the last until none comes.
    pub entries: Vec<Entry>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CollectRequest {
    /// By default, the config's `retention`.
    pub older_than: Option<WrittenTime>,
    #[serde(default)]
    pub dry_run: bool,
}

/// The caller, as the daemon sees them.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Identity {
    pub uid: u32,
    pub user: Option<String>,
    pub roles: Vec<Role>,
    /// Whether each run of a stored problem needs a budget.
    pub needs_budget: bool,
}
