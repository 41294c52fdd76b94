//! Requests and replies about reviews, results, budgets, the history and the upkeep of the store.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{ShownFiles, Source};
use crate::model::{
    Accepted, Attempt, Binding, Budget, HistoryEntry, Labels, Principal, Reason, Report, Review, Role, Size, State,
    StatedLimits, Verdict, WrittenTime, whole, words,
};

#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct OfProblem {
    /// List only what belongs to this problem. The default is all problems.
    pub problem: Option<String>,
    /// The most items to list. The default is 1,000.
    #[param(minimum = 1, maximum = 1000)]
    #[serde(default, deserialize_with = "super::not_empty")]
    pub limit: Option<u32>,
    /// The `next` of the page before.
    pub after: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReviewRequest {
    pub problem: String,
    /// The version that the reviewer looked at. The review fails unless it is the current version or the draft.
    #[serde(default, deserialize_with = "whole")]
    pub version: Option<u32>,
    /// The digests that the reviewer looked at. The review fails unless it would confirm exactly these.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub binding: Option<Binding>,
    /// Review the problem's draft, and not its current version.
    #[serde(default)]
    pub draft: bool,
    pub source: Source,
    pub language: Option<String>,
    /// These override the problem's limits.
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
    /// The last review with this candidate's name, or else the last review with its digest.
    pub previous: Option<Review>,
    /// What has changed since the `previous` review.
    pub changes: Vec<String>,
    /// A unified diff from the source of the `previous` review, if the source has changed.
    pub source_diff: Option<String>,
    /// In a first review: the source, the checkers and the cases. Otherwise the checkers and cases that have changed.
    #[serde(flatten)]
    pub contents: ShownFiles,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Reviews {
    pub reviews: Vec<Review>,
    /// Send this as `after` to get the next page. It is null on the last page.
    pub next: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Note {
    pub note: Option<String>,
}

words! {
    AcceptOutcome {
        Accepted = "accepted",
        Duplicate = "duplicate",
        Refused = "refused",
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = Why)]
pub struct Explanation {
    pub reasons: Vec<Reason>,
    /// Descriptions of the reasons, which name the case or the limit concerned.
    pub details: Vec<String>,
}

/// A result, and whether it is still valid.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Standing {
    #[serde(flatten)]
    pub result: Accepted,
    pub state: State,
    #[serde(flatten)]
    pub why: Explanation,
    /// The limits that the result's review used instead of the problem's limits.
    pub limits: StatedLimits,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Acceptance {
    pub outcome: AcceptOutcome,
    /// Why the request was refused. For a duplicate, why the original result is stale.
    #[serde(flatten)]
    pub why: Explanation,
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
    /// List only one result for each name or unnamed candidate: the newest valid result, or else the newest.
    #[serde(default)]
    pub latest: bool,
    /// The most items to list. The default is 1,000.
    #[param(minimum = 1, maximum = 1000)]
    #[serde(default, deserialize_with = "super::not_empty")]
    pub limit: Option<u32>,
    /// The `next` of the page before.
    pub after: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Standings {
    /// The results, sorted by problem and then oldest first.
    pub results: Vec<Standing>,
    /// Send this as `after` to get the next page. It is null on the last page.
    pub next: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RejudgeRequest {
    pub result: String,
    /// Reuse the cases whose candidate, environment, checking, input, answer and settings are all unchanged.
    #[serde(default)]
    pub reuse: bool,
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Rejudged {
    /// The original result. A rejudge does not change it.
    #[serde(flatten)]
    pub standing: Standing,
    /// The number of cases in the current version.
    pub total: usize,
    pub reused: usize,
    /// The id of the new run. Both this and `new_verdict` are null in a dry run.
    pub new_run: Option<String>,
    pub new_verdict: Option<Verdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new_score: Option<f64>,
    /// Whether the new verdict or score differs from the old one. This is false if the new verdict is JE.
    pub flipped: bool,
    /// What went wrong in the judge, if the new verdict is JE.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Replayed {
    pub original: String,
    /// Whether every verdict is the same as before, and for a lone execution also the output. This is false if the new
    /// verdict is JE.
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
    /// The only caller who may spend the budget: a user's name, a uid, or `token:NAME`.
    /// By default, anyone who knows the budget's id may.
    pub holder: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Balance {
    #[serde(flatten)]
    pub budget: Budget,
    /// The runs that cost an attempt, oldest first.
    pub spent: Vec<Attempt>,
    /// How many runs are unfinished. Each of them holds an attempt until it ends.
    pub running: usize,
    /// How many attempts are left. This is 0 once the budget is closed.
    pub left: usize,
    /// Whether an attempt was AC with the full score, on the oracle and limits that the budget is pinned to.
    pub passed: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Balances {
    pub budgets: Vec<Balance>,
    /// Send this as `after` to get the next page. It is null on the last page.
    pub next: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct HistoryQuery {
    pub problem: Option<String>,
    /// List only the entries with a higher number than this.
    #[serde(default)]
    #[param(value_type = u64, maximum = 4_294_967_295u32)]
    pub after: u32,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct History {
    /// At most 1,000 entries, oldest first. For more, set `after` to the last entry's number, until the list is empty.
    pub entries: Vec<HistoryEntry>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CollectRequest {
    /// Remove only what is older than this. The default is the config's `retention`.
    pub older_than: Option<WrittenTime>,
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EraseRequest {
    /// The runs that have all of these labels are erased. At least one label is needed.
    #[schema(value_type = std::collections::BTreeMap<String, String>)]
    pub labels: Labels,
    #[serde(default)]
    pub dry_run: bool,
}

/// The caller, as the daemon sees them.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Identity {
    #[serde(flatten)]
    pub principal: Principal,
    pub user: Option<String>,
    pub roles: Vec<Role>,
    /// Whether each run of a stored problem needs a budget.
    pub needs_budget: bool,
    /// This is null for a caller who has no disk quota.
    pub quota: Option<Quota>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Quota {
    pub limit_bytes: Size,
    pub used_bytes: Size,
}
