//! What the daemon reports about its queue and its health.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Health;
use crate::model::{Admission, Enforcement, Isolation, words};

/// The value of the `Retry-After` header in every 503 reply, in seconds.
pub const RETRY_AFTER: u64 = 1;
pub const IDEMPOTENCY_KEY: &str = "idempotency-key";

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
    /// How many runs are before this one in its line of the queue. Null if it has started.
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
    /// The unfinished runs that the caller may see. Those that have started come first, and then the others by
    /// priority and arrival.
    pub runs: Vec<Pending>,
    /// Send this as `after` to get the next page. It is null on the last page.
    pub next: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CancelRequest {
    /// The id of a principal, such as `token:backend` or `uid:1000`, or the name of a user of the daemon's host.
    pub principal: String,
    /// Cancel only the runs of this share.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub share: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Cancelled {
    /// How many runs have ended as JE.
    pub cancelled: usize,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Vitals)]
pub struct HealthReport {
    /// This is always `ok`. An unhealthy daemon answers with an error instead.
    pub status: Health,
    pub enforcement: Enforcement,
    pub isolation: Isolation,
    #[serde(flatten)]
    pub activity: Activity,
}
