//! Two facts about a package that are measured once and then kept: its inferred time limit (docs/formats.md), and
//! whether a function task works by value (docs/functions.md).

use indicatif::ProgressBar;

use super::session::Session;
use super::terminal::notice;
use crate::api::{AtVersion, Code, Fault, ProblemDetail};
use crate::client::{cache, reference, route};
use crate::escape::escape;
use crate::import::{self, Package, SampleProgram};
use crate::model::{Digest, Encoding, Priority, Problem, StatedLimits, WrittenTime};
use crate::verify::Verifier;

const LIMITS: &str = "time-limits";

pub fn needs_a_limit(package: &Package, flags: StatedLimits) -> bool {
    package.timing.multiplier.is_some() && flags.or(package.problem.limits).cpu.is_none()
}

impl Session {
    /// Runs the package's reference solution to decide whether the task works by value. This does nothing if the
    /// package has no reference solution.
    pub async fn settle(&self, package: &mut Package, flags: StatedLimits, priority: Priority) -> Result<(), Fault> {
        let Some(own) = &package.reference else { return Ok(()) };
        let (limits, files) = (
            import::reference::limits(&package.problem, flags),
            package.contents.only(package.problem.oracle().blobs()),
        );
        let judge = async |problem: &Problem, program: &SampleProgram| {
            let request = reference::request(reference::given(problem), program, limits, priority);
            self.client.with_files(files.pieces(), async || self.client.report("/v1/runs", &request).await).await
        };
        let report = reference::settle(&mut package.problem, &package.path, own, limits, judge).await?;
        report
            .and_then(|report| import::reference::remark(&report, false))
            .inspect(|remark| notice(&format!("{}: {remark}", package.path)));
        Ok(())
    }

    /// Returns the inferred time limit for a problem that is given as a path. The limit is measured only if it is not
    /// in the user's cache.
    pub async fn cached_limit(&self, package: &Package, priority: Priority) -> Result<Option<WrittenTime>, Fault> {
        match cache::read(LIMITS, key(package)).and_then(|limit| limit.parse().ok()) {
            None => self.measured_limit(package, StatedLimits::default(), priority).await,
            pinned => Ok(pinned),
        }
    }

    /// Infers the time limit and caches it. Returns `None` if there is no solution to infer it from.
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

    /// Returns the current version or the draft of `name`, if it differs from `problem` only in having a CPU limit and in
    /// its validators.
    pub async fn pinned_version(&self, name: &str, problem: &Problem) -> Result<Option<ProblemDetail>, Fault> {
        for draft in [false, true] {
            let stored: ProblemDetail =
                match self.client.get(&route("/v1/problems/{}", name), &AtVersion { version: None, draft }).await {
                    Err(fault) if fault.code == Code::NotFound => return Ok(None),
                    stored => stored?,
                };
            let (limits, validators) =
                (StatedLimits { cpu: stored.holds.limits.cpu, ..problem.limits }, stored.holds.validators.clone());
            if limits.cpu.is_some()
                && (Problem { limits, validators, ..problem.clone() }).digest() == stored.version.content
            {
                return Ok(Some(stored));
            }
        }
        Ok(None)
    }
}

fn key(package: &Package) -> Digest {
    let mut key = Encoding::new("judged.pin.1");
    key.field("problem", package.problem.digest()).field("resolution", package.timing.resolution.micros());
    key.each("multiplier", package.timing.multiplier);
    key.finish()
}
