//! What the ledger records: reviews, results, budgets, and the history of them all (docs/ledger.md).

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Overrides;
use super::{Binding, BudgetHolder, Digest, Limits, OracleDigest, Principal, Role, Size, StatedLimits, Verdict, words};

/// Who did something, and when.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = Act)]
pub struct AuditInfo {
    #[serde(flatten)]
    pub principal: Principal,
    /// The principal's user name at that time, if it had one.
    pub user: Option<String>,
    /// RFC 3339, in UTC.
    pub at: String,
}

impl fmt::Display for AuditInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.who(), self.at)
    }
}

impl AuditInfo {
    pub fn who(&self) -> String {
        // A token's name could be mistaken for a user's, so a token is always shown as one.
        self.user.clone().filter(|_| self.principal.uid().is_some()).unwrap_or_else(|| self.principal.to_string())
    }
}

/// A person's confirmation of one candidate, one oracle and one environment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Review {
    pub review: String,
    pub problem: String,
    pub version: u32,
    /// Whether the review is of a draft that still waits to be published.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub draft: bool,
    pub binding: Binding,
    /// The name that was given to the candidate, or else `example`.
    pub name: Option<String>,
    /// The path of the example solution that equals the source. If there was none at the review, it is the first such
    /// example that was added later.
    pub example: Option<String>,
    /// The name that the source was sent under.
    pub source: String,
    /// The digest of the source's bytes. For several files, it is one digest of them all.
    pub content: Digest,
    pub language: String,
    /// The limits that override the problem's limits.
    pub limits: StatedLimits,
    /// The problem's own limits at the time of the review.
    pub problem_limits: Limits,
    pub note: Option<String>,
    pub reviewed: AuditInfo,
    pub revoked: Option<Revocation>,
}

impl Review {
    pub fn overrides(&self) -> Option<Overrides> {
        Overrides::of(self.limits, self.problem_limits)
    }

    /// Returns the given name and the example's path. Both are needed, or an edit of the example would go unnoticed.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.name.iter().chain(self.example.iter().filter(|&example| Some(example) != self.name.as_ref()))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Revocation {
    #[serde(flatten)]
    pub act: AuditInfo,
    pub note: Option<String>,
}

/// A result: a run that was accepted under a review. Whether it is still valid is worked out on demand, and never
/// stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Accepted {
    /// The id that the caller chose for the result.
    pub result: String,
    pub problem: String,
    /// The version that was reviewed.
    pub version: u32,
    /// The candidate's name.
    pub name: Option<String>,
    pub verdict: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    pub binding: Binding,
    pub review: String,
    pub run: String,
    pub accepted: AuditInfo,
}

words! {
    /// Why an accept is refused, or a result is stale.
    Reason {
        CandidateChanged = "candidate_changed",
        OracleChanged = "oracle_changed",
        EnvironmentChanged = "environment_changed",
        ReviewRevoked = "review_revoked",
        /// The result's id is taken by another run, review or verdict.
        ResultConflict = "result_conflict",
        /// The stated verdict is not the run's.
        VerdictMismatch = "verdict_mismatch",
        /// A stated digest is not the run's.
        BindingMismatch = "binding_mismatch",
        JudgeError = "judge_error",
        RunUnfinished = "run_unfinished",
        /// The run skipped some cases because of `fail_fast`.
        RunCutShort = "run_cut_short",
        /// The run is a single execution without cases, so it has no oracle.
        NoOracle = "no_oracle",
        UnknownRun = "unknown_run",
        UnknownReview = "unknown_review",
    }
}

/// A number of attempts at one oracle, under one set of limits.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Budget {
    pub budget: String,
    pub problem: String,
    pub oracle: OracleDigest,
    /// The problem's limits, with the daemon's defaults filled in, except for `pids`.
    pub limits: StatedLimits,
    /// The limit on threads and processes, for each language.
    pub pids: BTreeMap<String, u32>,
    /// A digest of the limits of single cases and languages, if the problem has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finer_limits: Option<Digest>,
    pub attempts: u32,
    /// The only caller who may spend this budget.
    pub holder: Option<BudgetHolder>,
    pub opened: AuditInfo,
    /// How many of the budget's runs ended in JE because the host was short of CPU or memory, or a checker failed.
    pub crowded_out: u32,
    /// Why the budget was closed, if it was. Using up all attempts does not set this.
    pub closed: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Attempt {
    pub run: String,
    /// The run's verdict. A cancelled run has JE.
    pub verdict: Verdict,
    /// Whether the verdict is AC, but with less than the full score.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
}

/// One line of the history.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Entry)]
pub struct HistoryEntry {
    /// Entries are numbered from 1, with no gaps.
    pub number: u32,
    #[serde(flatten)]
    pub act: AuditInfo,
    pub problem: Option<String>,
    #[serde(flatten)]
    pub event: HistoryEvent,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "event", rename_all = "snake_case")]
#[schema(as = Happening)]
pub enum HistoryEvent {
    VersionAdded {
        version: u32,
        oracle: OracleDigest,
    },
    /// An older version became the current one again.
    VersionRestored {
        version: u32,
        oracle: OracleDigest,
    },
    /// A version became the problem's draft.
    DraftAdded {
        version: u32,
        oracle: OracleDigest,
    },
    DraftDiscarded {
        version: u32,
    },
    /// A draft became the current version, or a retired problem was opened again.
    Published {
        version: u32,
        oracle: OracleDigest,
    },
    Retired {
        version: u32,
    },
    RejudgeStarted {
        job: String,
        runs: u32,
    },
    RejudgeCancelled {
        job: String,
    },
    /// Runs were erased. Only the keys of the labels are recorded, because a value may identify a person.
    Erased {
        keys: Vec<String>,
        runs: usize,
    },
    Reviewed {
        review: String,
        name: Option<String>,
        binding: Binding,
        note: Option<String>,
    },
    Revoked {
        review: String,
        note: Option<String>,
    },
    Accepted {
        result: String,
        review: String,
        run: String,
        verdict: Verdict,
    },
    Refused {
        result: String,
        review: String,
        run: String,
        reasons: Vec<Reason>,
    },
    BudgetOpened {
        budget: String,
        attempts: u32,
    },
    BudgetClosed {
        budget: String,
        detail: String,
    },
    /// A request that the caller's roles or budget did not allow.
    Denied {
        code: String,
        detail: String,
    },
    Collected(Garbage),
    TokenAdded {
        token: String,
        roles: Vec<Role>,
    },
    TokenRevoked {
        token: String,
    },
    /// A coordinator took a worker's environment as the language's current one.
    Adopted {
        language: String,
        host: String,
        changes: Vec<String>,
    },
}

/// What a garbage collection removes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Garbage {
    pub runs: usize,
    pub blobs: usize,
    pub blob_bytes: Size,
}

/// What an erasure removes.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Erasure {
    /// How many runs are erased.
    pub erased: usize,
    /// The runs that have the labels, but are kept because they are accepted results.
    pub refused: Vec<KeptRun>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct KeptRun {
    pub run: String,
    pub result: String,
}

/// How many items a check of the store examined, and which faults it found.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = Soundness)]
pub struct CheckReport {
    pub blobs: usize,
    pub versions: usize,
    pub runs: usize,
    pub reviews: usize,
    pub results: usize,
    /// This is empty if the check found nothing wrong.
    pub faults: Vec<String>,
}
