//! Which idle launcher is likely to have a job's sandbox or zygote ready.

use super::job::Job;
use crate::model::{Digest, Size};
use crate::sandbox::Fork;

#[derive(Default)]
pub struct Affinity {
    series: Option<u64>,
    /// The state of the toolchain, the memory limit, and the kind of zygote.
    kind: Option<(Option<Digest>, Size, Option<Fork>)>,
}

impl Affinity {
    pub fn of(Job { command, .. }: &Job) -> Self {
        let kind = Some((command.layout.stamp, command.limits.memory, command.fork));
        Self { series: command.series.map(|series| series.id), kind }
    }

    /// A larger result means a better match.
    pub fn with(&self, other: &Self) -> (bool, bool) {
        (self.series.is_some() && self.series == other.series, self.kind == other.kind)
    }
}
