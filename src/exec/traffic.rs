//! Records the last time at which a candidate kept its dialogue going. If the interactor runs out of time, this shows
//! whether the interactor was hanging or was being kept busy (docs/judging.md).

use std::os::fd::OwnedFd;
use std::time::Duration;

use super::usage::Usage;
use crate::error::Result;
use crate::model::{Size, Time};
use crate::sys::procfs;

const INTERVAL: Duration = Duration::from_millis(100);

pub struct Traffic {
    /// The pipe on which the replies arrive. If the candidate only writes, the replies collect here.
    replies: Option<OwnedFd>,
    next_sample: Duration,
    /// The most bytes that any sample has found written, and the most that any has found unread.
    highest: [u64; 2],
    /// The last two samples in which one of those numbers has grown, as times since the program's start.
    growths: [Option<Duration>; 2],
}

impl Traffic {
    pub fn new(replies: Option<OwnedFd>) -> Self {
        Self { replies, next_sample: INTERVAL, highest: [0; 2], growths: [None; 2] }
    }

    /// Takes a sample if one is due, and returns the time until the next. `stderr` is how much the program has written there.
    ///
    /// Reading does not count, because a correct candidate reads whatever a broken interactor prints without end.
    pub fn check(&mut self, elapsed: Duration, usage: &Usage<'_>, stderr: Size) -> Result<Duration> {
        if elapsed >= self.next_sample {
            let written_by = |pid| procfs::number(&procfs::read(format!("/proc/{pid}/io"))?, "wchar:");
            let written = usage.processes()?.into_iter().filter_map(written_by).fold(0, u64::saturating_add);
            let unread = self.replies.as_ref().and_then(|pipe| rustix::io::ioctl_fionread(pipe).ok()).unwrap_or(0);
            let highest = [self.highest[0].max(written.saturating_sub(stderr.0)), self.highest[1].max(unread)];
            if std::mem::replace(&mut self.highest, highest) != highest {
                self.growths = [self.growths[1], Some(elapsed)];
            }
            self.next_sample = elapsed + INTERVAL;
        }
        Ok(self.next_sample - elapsed)
    }

    /// The very last growth does not count, because it can be the candidate's reaction to the interactor's end.
    pub fn active_until(&self) -> Option<Time> {
        self.growths[0].map(Time::from)
    }
}
