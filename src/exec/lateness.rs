//! Measures how long the supervisor itself was delayed, by a stop signal or by waiting for a CPU.

use std::time::Duration;

use nix::time::ClockId;

/// The supervisor never sleeps longer than this, because it cannot notice a delay that falls within a planned sleep.
pub const MAX_WAIT: Duration = Duration::from_millis(100);
/// A wake-up that is late by less than this is normal, and is not counted.
const NOISE: Duration = Duration::from_millis(10);

pub struct Lateness {
    /// The monotonic time at which the supervisor last woke, and its own CPU time then.
    last: (Duration, Duration),
    pub total: Duration,
    pub longest: Duration,
}

impl Lateness {
    pub fn since(started: Duration) -> Self {
        Self { last: (started, own_cpu()), total: Duration::ZERO, longest: Duration::ZERO }
    }

    /// Records a wake-up. `planned` is the timeout of the supervisor's wait. The supervisor's own CPU time does not
    /// count as a delay, because a program can cause that work.
    pub fn woke(&mut self, now: Duration, planned: Duration) {
        let (then, cpu) = std::mem::replace(&mut self.last, (now, own_cpu()));
        let late = now.saturating_sub(then).saturating_sub(planned + (self.last.1 - cpu));
        if late > NOISE {
            (self.total, self.longest) = (self.total + late, self.longest.max(late));
        }
    }
}

fn own_cpu() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().expect("Linux always has a thread's CPU clock").into()
}
