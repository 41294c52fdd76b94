//! What the ledger records: reviews, results, budgets, and the history of them all (docs/ledger.md).

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Binding, Digest, Limits, OracleDigest, Size, StatedLimits, Verdict, words};

/// Who did something, by the socket's peer credentials, and when.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Act {
    pub uid: u32,
    /// The uid's name at the time, if it had one.
    pub user: Option<String>,
    /// RFC 3339, in UTC.
    pub at: String,
}

impl fmt::Display for Act {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.who(), self.at)
    }
}

impl Act {
    pub fn who(&self) -> String {
        self.user.clone().unwrap_or_else(|| format!("uid {}", self.uid))
    }
}

/// A person's confirmation of one candidate, one oracle and one environment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Review {
    pub review: String,
    pub problem: String,
    pub version: u32,
    pub binding: Binding,
    /// The name that was given to the candidate, or else `example`.
    pub name: Option<String>,
    /// The path of the example solution that the source equals, or first came to equal.
    pub example: Option<String>,
    /// The name that the source was sent under.
    pub source: String,
    /// The digest of the source's bytes, or for several files one over them all.
    pub content: Digest,
    pub language: String,
    /// Those that override the problem's.
    pub limits: StatedLimits,
    /// The problem's own at the time.
    pub problem_limits: Limits,
    pub note: Option<String>,
    pub reviewed: Act,
    pub revoked: Option<Revocation>,
}

impl Review {
    /// Its own limits that still hold, now that the problem's are these. Each overrode one value of
    /// the problem's, and must not hide a later change to that.
    pub fn overrides(&self, now: &Limits) -> StatedLimits {
        let (own, then) = (self.limits, &self.problem_limits);
        StatedLimits {
            cpu: own.cpu.filter(|_| now.cpu == then.cpu),
            wall: own.wall.filter(|_| now.wall == then.wall),
            memory: own.memory.filter(|_| now.memory == then.memory),
            output: own.output.filter(|_| now.output == then.output),
            pids: own.pids.filter(|_| now.pids == then.pids),
            open_files: own.open_files.filter(|_| now.open_files == then.open_files),
        }
    }

    /// A given name does not hide the example's, or an edit of the example would go unnoticed.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.name.iter().chain(self.example.iter().filter(|&example| Some(example) != self.name.as_ref()))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Revocation {
    #[serde(flatten)]
    pub act: Act,
    pub note: Option<String>,
}

/// A result: a run that was accepted under a review. Whether it still stands is never stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Accepted {
    /// The caller's own id.
    pub result: String,
    pub problem: String,
    /// The version that was reviewed.
    pub version: u32,
    /// The candidate's.
    pub name: Option<String>,
    pub verdict: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    pub binding: Binding,
    pub review: String,
    pub run: String,
    pub accepted: Act,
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
        /// By `fail_fast`.
        RunCutShort = "run_cut_short",
        /// The run is a lone execution.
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
    /// The problem's, with the daemon's defaults filled in, except for `pids`.
    pub limits: StatedLimits,
    /// For each language.
    pub pids: BTreeMap<String, u32>,
    /// A digest of the limits of single cases and languages, if the problem has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finer_limits: Option<Digest>,
    pub attempts: u32,
    /// The only uid that may spend it.
    pub holder: Option<u32>,
    pub opened: Act,
    /// How many of its runs ended in JE because the host was short of CPU or memory, or a checker failed.
    pub crowded_out: u32,
    /// Why it takes no more attempts, other than by being spent.
    pub closed: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Attempt {
    pub run: String,
    /// JE if it was cancelled.
    pub verdict: Verdict,
    /// AC, but with less than the full score.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
}

/// One line of the history.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Entry {
    /// From 1, with no gaps.
    pub number: u32,
    #[serde(flatten)]
    pub act: Act,
    pub problem: Option<String>,
    #[serde(flatten)]
    pub event: Happening,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Happening {
    VersionAdded {
        version: u32,
        oracle: OracleDigest,
    },
    /// An older version became the current one again.
    VersionRestored {
        version: u32,
        oracle: OracleDigest,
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

/// What a check of the store went through, and what is wrong with it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Soundness {
    pub blobs: usize,
    pub versions: usize,
    pub runs: usize,
    pub reviews: usize,
    pub results: usize,
    /// Empty if all is sound.
    pub faults: Vec<String>,
}
