//! Notes until when a candidate takes part in its dialogue. If the interactor runs out of time, this shows whether it
//! was hanging or was being kept busy (docs/judging.md).

use std::os::fd::OwnedFd;
use std::time::Duration;

use super::usage::Usage;
use crate::error::Result;
use crate::model::Time;
use crate::sys::procfs;

const INTERVAL: Duration = Duration::from_millis(100);

pub struct Traffic {
    /// The pipe on which the replies arrive. A candidate that only writes leaves them to pile up there.
    replies: Option<OwnedFd>,
    next_sample: Duration,
    bytes: u64,
    /// The last two samples in which the bytes had changed, as times since the program's start.
    changes: [Option<Duration>; 2],
}

impl Traffic {
    pub fn new(replies: Option<OwnedFd>) -> Self {
        Self { replies, next_sample: INTERVAL, bytes: 0, changes: [None; 2] }
    }

    /// Takes a sample if one is due, and returns the time until the next.
    pub fn check(&mut self, elapsed: Duration, usage: &Usage<'_>) -> Result<Duration> {
        if elapsed >= self.next_sample {
            let counters = usage.processes()?.into_iter().filter_map(|pid| procfs::read(format!("/proc/{pid}/io")));
            let moved = counters.flat_map(|text| ["rchar:", "wchar:"].map(|key| procfs::number(&text, key)));
            let unread = self.replies.as_ref().and_then(|pipe| rustix::io::ioctl_fionread(pipe).ok());
            let bytes = moved.chain([unread]).flatten().fold(0, u64::wrapping_add);
            if std::mem::replace(&mut self.bytes, bytes) != bytes {
                self.changes = [self.changes[1], Some(elapsed)];
            }
            self.next_sample = elapsed + INTERVAL;
        }
        Ok(self.next_sample - elapsed)
    }

    /// The very last change does not count, because it can be the candidate's reaction to the interactor's end.
    pub fn active_until(&self) -> Option<Time> {
        self.changes[0].map(Time::from)
    }
}
