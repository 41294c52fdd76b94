//! Time limits that were inferred once, and are never inferred again while judging (docs/formats.md).

use indicatif::ProgressBar;

use super::cache;
use super::session::Session;
use super::terminal::{escape, notice};
use crate::api::{AtVersion, Code, Fault, ProblemDetail};
use crate::client::route;
use crate::import::Package;
use crate::model::{Digest, Encoding, Priority, Problem, StatedLimits, WrittenTime};
use crate::verify::Verifier;

const LIMITS: &str = "time-limits";

pub fn needs_a_limit(package: &Package, flags: StatedLimits) -> bool {
    package.timing.multiplier.is_some() && flags.or(package.problem.limits).cpu.is_none()
}

impl Session {
    /// For a run of a path, whose limit is kept in the user's cache.
    pub async fn cached_limit(&self, package: &Package, priority: Priority) -> Result<Option<WrittenTime>, Fault> {
        match cache::read(LIMITS, key(package)).and_then(|limit| limit.parse().ok()) {
            None => self.measured_limit(package, StatedLimits::default(), priority).await,
            pinned => Ok(pinned),
        }
    }

    /// `None` if there is nothing to infer it from.
    pub async fn measured_limit(
        &self,
        package: &Package,
        limits: StatedLimits,
        priority: Priority,
    ) -> Result<Option<WrittenTime>, Fault> {
        let bar = ProgressBar::new_spinner();
        let progress = |step: &str| bar.set_message(format!("inferring the time limit: {}", escape(step)));
        let inferred =
            Verifier { client: &self.client, package, limits, priority, progress: &progress }.time_limit().await;
        bar.finish_and_clear();
        let Ok(inferred) = inferred?.inspect_err(|why| notice(&format!("{}: {why}", package.path))) else {
            return Ok(None);
        };
        notice(&format!("{} has no time limit, so it is pinned at {inferred}", package.path));
        if let Err(error) = cache::keep(LIMITS, key(package), &inferred.limit.to_string()) {
            notice(&format!("cannot keep the limit in the cache, so a run of this path will infer it again: {error}"));
        }
        Ok(Some(inferred.limit))
    }

    /// The current version of `name`, if all that sets it apart from `problem` is that it has a CPU limit.
    pub async fn pinned_version(&self, name: &str, problem: &Problem) -> Result<Option<ProblemDetail>, Fault> {
        let stored: ProblemDetail =
            match self.client.get(&route("/v1/problems/{}", name), &AtVersion { version: None }).await {
                Err(fault) if fault.code == Code::NotFound => return Ok(None),
                stored => stored?,
            };
        let limits = StatedLimits { cpu: stored.holds.limits.cpu, ..problem.limits };
        let is_same = limits.cpu.is_some() && Problem { limits, ..problem.clone() }.digest() == stored.version.content;
        Ok(is_same.then_some(stored))
    }
}

fn key(package: &Package) -> Digest {
    let mut key = Encoding::new("judged.pin.1");
    key.field("problem", package.problem.digest()).field("resolution", package.timing.resolution.micros());
    key.each("multiplier", package.timing.multiplier);
    key.finish()
}
