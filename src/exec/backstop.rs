//! Kills a program before it reaches RLIMIT_CPU, because the kernel's kill records no reason (docs/verdicts.md).

use std::time::Duration;

use super::check::Check;
use super::usage::Usage;
use crate::error::{Error, Result};
use crate::model::{Evidence, KillReason, Limits, Time};

/// How far the soft RLIMIT_CPU is above `Limits::most_ticks`.
const MARGIN: Duration = Duration::from_secs(1);
/// A check is often late by less than this on a busy host. Such a delay is no reason to blame the judge for a crash.
pub const JITTER: Duration = Duration::from_millis(125);

pub struct Backstop {
    most_ticks: Duration,
    /// How many CPUs the program can keep busy.
    cores: u32,
    /// When the next check is due, measured from the program's start.
    next_check: Duration,
    /// The longest delay of any check so far.
    delay: Duration,
}

impl Backstop {
    pub fn new(limits: &Limits, cores: u32) -> Self {
        let most_ticks = Duration::from(limits.most_ticks());
        Self { most_ticks, cores, next_check: most_ticks / cores, delay: Duration::ZERO }
    }

    pub fn check(&mut self, elapsed: Duration, usage: &mut Usage<'_>, evidence: &mut Evidence) -> Result<Check> {
        if let Some(delay) = elapsed.checked_sub(self.next_check) {
            self.delay = self.delay.max(delay);
            let ticks = usage.ticks()?;
            if ticks >= self.most_ticks {
                (evidence.cpu_ticks, evidence.cpu_wait) = (Some(ticks.into()), Some(usage.cpu_wait()?));
                return Ok(Check::Kill(KillReason::Cpu));
            }
            // On each CPU, the tick count cannot grow faster than the wall clock.
            self.next_check = elapsed + (self.most_ticks - ticks) / self.cores;
        }
        Ok(Check::AgainIn(self.next_check - elapsed))
    }

    /// Returns an error if a check was so late that RLIMIT_CPU may have killed the program in the meantime.
    pub fn rule_out(&self, ended: Duration) -> Result<()> {
        match self.delay.max(ended.saturating_sub(self.next_check)) {
            delay if delay < (MARGIN / self.cores).max(JITTER) => Ok(()),
            delay => Err(Error::new(format!(
                "its supervisor was held up for {} or more, so RLIMIT_CPU may have stopped the program within its limit",
                Time::from(delay)
            ))),
        }
    }
}
