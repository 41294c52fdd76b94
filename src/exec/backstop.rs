//! Keeps ahead of RLIMIT_CPU, which would kill with no record of why (docs/verdicts.md).

use std::time::Duration;

use super::supervisor::Check;
use super::usage::Usage;
use crate::model::{Evidence, KillReason, Limits, Time};
use crate::sys::{Error, Result};

/// What the soft limit leaves above `Limits::most_ticks`.
const MARGIN: Duration = Duration::from_secs(1);
/// A look that is later by less than this is common on a busy host, and no reason to doubt a crash.
const JITTER: Duration = Duration::from_millis(125);

pub struct Backstop {
    most_ticks: Duration,
    /// How many CPUs the program can keep busy.
    cores: u32,
    /// Since the program's start.
    next_look: Duration,
    /// The furthest that the supervisor has been behind with a look.
    delay: Duration,
}

impl Backstop {
    pub fn new(limits: &Limits, cores: u32) -> Self {
        let most_ticks = Duration::from(limits.most_ticks());
        Self { most_ticks, cores, next_look: most_ticks / cores, delay: Duration::ZERO }
    }

    pub fn check(&mut self, elapsed: Duration, usage: &mut Usage<'_>, evidence: &mut Evidence) -> Result<Check> {
        if let Some(delay) = elapsed.checked_sub(self.next_look) {
            self.delay = self.delay.max(delay);
            let ticks = usage.ticks()?;
            if ticks >= self.most_ticks {
                (evidence.cpu_ticks, evidence.cpu_wait) = (Some(ticks.into()), Some(usage.cpu_wait(false)?));
                return Ok(Check::Kill(KillReason::Cpu));
            }
            // Ticks cannot outrun the wall clock.
            self.next_look = elapsed + (self.most_ticks - ticks) / self.cores;
        }
        Ok(Check::AgainIn(self.next_look - elapsed))
    }

    /// Fails if the kernel had the time to act while nobody looked.
    pub fn rule_out(&self, ended: Duration) -> Result<()> {
        match self.delay.max(ended.saturating_sub(self.next_look)) {
            delay if delay < (MARGIN / self.cores).max(JITTER) => Ok(()),
            delay => Err(Error(format!(
                "its supervisor was held up for {} or more, so RLIMIT_CPU may have stopped the program within its limit",
                Time::from(delay)
            ))),
        }
    }
}
