//! What the supervisor does after it has checked a running program against one limit.

use std::time::Duration;

use crate::model::KillReason;

pub enum Check {
    Kill(KillReason),
    /// The program is within the limit, and cannot reach it before this much time has passed.
    AgainIn(Duration),
}
