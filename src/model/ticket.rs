//! A ticket: the name under which a client of Judge0's protocol knows a run.

use serde::{Deserialize, Serialize};

use super::{Cause, Principal, Verdict};

/// A ticket is stored with its run's admission, and is removed with the run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ticket {
    /// A random UUID, which cannot be guessed from another.
    pub id: String,
    pub run: String,
    #[serde(flatten)]
    pub principal: Principal,
    /// RFC 3339, in UTC.
    pub created: String,
    /// What the protocol keeps of the request. Only the protocol's own code reads this.
    pub details: serde_json::Value,
}

/// How a lone execution has ended.
#[derive(Debug, Clone, Copy, Deserialize)]
pub struct RunEnding {
    pub verdict: Verdict,
    pub cause: Option<Cause>,
    pub signal: Option<i32>,
}

/// How many of a principal's tickets are alike in all of these ways.
#[derive(Debug, Deserialize)]
pub struct TicketCount {
    /// The day of their creation, in UTC.
    pub day: String,
    /// The value of one key of their details.
    pub detail: serde_json::Value,
    /// This is `None` if their runs have not finished.
    pub ending: Option<RunEnding>,
    pub count: u64,
}
