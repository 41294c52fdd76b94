//! A job that rejudges many runs (docs/runs.md).

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{AuditInfo, Labels, RunFilter, Verdict, words};

words! {
    JobState {
        Running = "running",
        Done = "done",
        Cancelled = "cancelled",
        /// The daemon gave the job up, and `error` says why.
        Failed = "failed",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RejudgeJob {
    pub job: String,
    pub state: JobState,
    pub started: AuditInfo,
    /// RFC 3339, in UTC.
    pub ended: Option<String>,
    pub filter: RunFilter,
    /// In a preview: the number of the draft that the runs are tried on. A preview stores and replaces no run.
    pub preview: Option<u32>,
    /// How many runs were chosen when the job started. A run that is replaced or removed meanwhile is passed over.
    pub total: u32,
    /// How many runs have a new verdict so far, whether or not it differs from the old one.
    pub rejudged: u32,
    /// How many candidates were judged for that. Identical candidates are judged once.
    pub judged: u32,
    pub flips: u32,
    /// How many runs could not be rejudged. They are not replaced, so a later job chooses them again.
    pub failures: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

words! {
    RejudgeOutcome {
        Same = "same",
        /// The verdict or the score has changed.
        Flipped = "flipped",
        /// The run could not be judged, or the new verdict was JE.
        Failed = "failed",
    }
}

/// What a job did with one run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RejudgedRun {
    pub run: String,
    pub outcome: RejudgeOutcome,
    /// This is null in a preview, and after a failure.
    pub new_run: Option<String>,
    pub problem: String,
    pub from: Verdict,
    /// This is null after a failure.
    pub to: Option<Verdict>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from_score: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to_score: Option<f64>,
    #[schema(value_type = std::collections::BTreeMap<String, String>)]
    pub labels: Labels,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}
