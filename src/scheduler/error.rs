//! Why a run is not admitted, or has no stored report yet.

use crate::engine::PlanError;
use crate::model::{Priority, Size};
use crate::store::{self, LoggedError, QuotaExceeded};

/// The largest plan of a principal with a quota. A plan is copied several times in memory while its run is judged.
pub const MAX_PLAN: Size = Size::mib(16);

#[derive(Debug, Clone, thiserror::Error)]
pub enum SchedulerError {
    #[error("the daemon is stopping")]
    Stopping,
    #[error("the daemon is stopping, and the next one will take its socket")]
    Restarting,
    #[error("the queue is full, with {limit} {priority} runs waiting: try again shortly")]
    QueueFull { limit: usize, priority: Priority },
    #[error("your unfinished, unrecorded runs would take too much memory or disk space: try again shortly")]
    TooMuchUnrecorded,
    #[error("a submitter's own cases may have at most {MAX_PLAN} of names, digests and settings")]
    PlanTooLarge,
    #[error(transparent)]
    Quota(QuotaExceeded),
    #[error("the key {key:?} was used for another request, whose run is {run}")]
    KeyReused { key: String, run: String },
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error(transparent)]
    Store(LoggedError),
}

impl From<store::Error> for SchedulerError {
    fn from(error: store::Error) -> Self {
        Self::Store(error.into())
    }
}
