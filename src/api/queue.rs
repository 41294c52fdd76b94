//! What the daemon says of its queue, its recent runs and its health.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Health;
use crate::model::{Admission, Cause, Enforcement, Isolation, Verdict, words};

/// In seconds: what `Retry-After` says with every 503.
pub const RETRY_AFTER: u64 = 1;
pub const IDEMPOTENCY_KEY: &str = "idempotency-key";
pub const MOST_RECENT: u32 = 1_000;

words! {
    RunState {
        Waiting = "waiting",
        Running = "running",
    }
}

/// A run that has no report yet.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Pending {
    #[serde(flatten)]
    pub admission: Admission,
    pub state: RunState,
    /// While it waits: how many runs will start before it.
    pub ahead: Option<usize>,
    /// How many of its cases have ended. Null for a caller who may not see them.
    pub done: Option<usize>,
}

/// The id of a run that has been admitted.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Receipt {
    pub run: String,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
pub struct Activity {
    pub slots: usize,
    pub busy_slots: usize,
    pub running: usize,
    pub waiting: usize,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct QueueView {
    #[serde(flatten)]
    pub activity: Activity,
    /// Those that the caller may see: first those that have started, then the others as they will.
    pub runs: Vec<Pending>,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Recent {
    #[param(inline)]
    pub verdict: Option<Verdict>,
    /// By default 20.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<u32>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RunSummary {
    pub run: String,
    pub finished: String,
    pub uid: Option<u32>,
    pub problem: Option<String>,
    pub source: String,
    pub verdict: Verdict,
    /// Of the execution that decided the verdict.
    pub cause: Option<Cause>,
    pub passed: usize,
    pub total: usize,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Runs {
    /// Newest first.
    pub runs: Vec<RunSummary>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Vitals {
    /// Always `ok`. A daemon that is not answers with an error.
    pub status: Health,
    pub enforcement: Enforcement,
    pub isolation: Isolation,
    #[serde(flatten)]
    pub activity: Activity,
}
