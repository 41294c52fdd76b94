//! How the daemon stops: first it drains its work, and then it cancels what is left.

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::error::SchedulerError;

#[derive(Clone, Default)]
pub struct Shutdown {
    /// Once this is cancelled, the daemon takes no new work.
    pub drain: CancellationToken,
    /// Once this is cancelled, the work that is being drained is cancelled too.
    pub cancel: CancellationToken,
    /// The daemon exits only after these tasks have ended.
    pub tasks: TaskTracker,
    /// Whether the socket outlasts the daemon, as a socket from systemd does.
    pub has_successor: bool,
}

impl Shutdown {
    /// Fails once the daemon has begun to drain.
    pub fn check(&self) -> Result<(), SchedulerError> {
        match (self.drain.is_cancelled(), self.has_successor) {
            (false, _) => Ok(()),
            (true, false) => Err(SchedulerError::Stopping),
            (true, true) => Err(SchedulerError::Restarting),
        }
    }
}
