//! Notices a launcher that has stopped working while it holds a slot.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

use crate::error::Error;

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// How long a launcher may be stopped by a signal before it is replaced.
const MAX_STOPPED: Duration = Duration::from_secs(15);
/// How long past its job's deadlines a launcher may stay silent before it counts as stalled.
const OVERDUE: Duration = Duration::from_secs(30);
/// How long past its job's deadlines a launcher may stay silent before it is replaced.
pub const LAUNCHER_TIMEOUT: Duration = Duration::from_secs(180);

/// Counts the stalled launchers. The `StallWatch` of each holds one extra reference to this `Arc`.
#[derive(Default)]
pub struct Stalled(Arc<()>);

pub struct StallWatch {
    launcher: Pid,
    stalled: std::sync::Weak<()>,
    was_stopped: AtomicBool,
}

impl Stalled {
    pub fn count(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}

impl StallWatch {
    pub fn new(launcher: Pid, stalled: &Stalled) -> Self {
        Self { launcher, stalled: Arc::downgrade(&stalled.0), was_stopped: false.into() }
    }

    /// Whether the launcher has neither ended nor been stopped.
    pub fn is_running(&self) -> bool {
        self.change(WaitPidFlag::WEXITED | WaitPidFlag::WSTOPPED) == Ok(WaitStatus::StillAlive)
    }

    /// Whether the launcher has been seen stopped since the last call.
    pub fn take_was_stopped(&self) -> bool {
        self.was_stopped.swap(false, Ordering::Relaxed)
    }

    /// Returns when the launcher has to be replaced. `longest` is the longest that its job can take.
    pub async fn until_overdue(&self, longest: Duration) -> Error {
        let (started, mut stopped_since, mut _counted) = (Instant::now(), None, None);
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let is_stopped = matches!(self.change(WaitPidFlag::WSTOPPED), Ok(WaitStatus::Stopped(..)));
            self.was_stopped.fetch_or(is_stopped, Ordering::Relaxed);
            stopped_since = is_stopped.then(|| stopped_since.unwrap_or_else(Instant::now));
            _counted = self.stalled.upgrade().filter(|_| is_stopped || started.elapsed() > longest + OVERDUE);
            if stopped_since.is_some_and(|since| since.elapsed() > MAX_STOPPED) {
                return Error::new(format!("the launcher was stopped by a signal for {MAX_STOPPED:?}"));
            }
            if started.elapsed() > longest + LAUNCHER_TIMEOUT {
                return Error::new(format!("the launcher gave no answer in {:?}", longest + LAUNCHER_TIMEOUT));
            }
        }
    }

    /// Checks for a change in the launcher's state, without blocking and without reaping the launcher.
    fn change(&self, kinds: WaitPidFlag) -> nix::Result<WaitStatus> {
        waitid(Id::Pid(self.launcher), kinds | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT)
    }
}
