//! Infers a time limit by a format's rule, and finds the solutions that sit close to one.

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::{Cell, Verifier, unscored};
use crate::api::{Code, Fault};
use crate::import::{Bound, Example, Expectation};
use crate::model::{Cause, Factors, Problem, Report, ShownCase, StatedLimits, Time, Verdict, WrittenTime};

/// The limit while solutions are measured.
const WHILE_MEASURING: WrittenTime = WrittenTime(Time::from_secs(60));
pub const NOTHING_TO_INFER_FROM: &str =
    "it has no time limit, and no right solution that runs here to infer one from, so the daemon's default applies";

#[derive(Debug, Clone, Serialize)]
pub struct Inferred {
    pub limit: WrittenTime,
    /// The solution that it follows from, and its slowest case's time.
    pub solution: String,
    pub cpu_ms: Time,
    pub multiplier: f64,
}

impl std::fmt::Display for Inferred {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { limit, solution, cpu_ms, multiplier } = self;
        write!(f, "{limit}: {multiplier} times the {cpu_ms} of {solution}, rounded up")
    }
}

impl Verifier<'_> {
    /// For an import. The inner error is that there is nothing to infer a limit from.
    pub async fn time_limit(&self) -> Result<Result<Inferred, &'static str>, Fault> {
        let Some(inferred) = self.infer().await? else { return Ok(Err(NOTHING_TO_INFER_FROM)) };
        let mut problem = self.package.problem.clone();
        problem.override_limits(StatedLimits { cpu: Some(inferred.limit), ..self.limits });
        for example in self.package.examples.iter().filter(|_| self.package.timing.needs_margin) {
            for rule in bounding(example, Bound::Upper) {
                let cases = (0..problem.cases.len()).filter(|&position| rule.covers(&problem.cases[position].name));
                if let Some(cpu) = self.time_with_margin(&problem, example, cases.collect()).await? {
                    let (path, margin) = (&example.path, self.package.timing.margin);
                    return Err(Code::BadInput.fault(format!(
                        "{} has no time limit, and none can be inferred. It would be {inferred}. But {path} takes only {cpu}, \
                         and must take {margin} times the limit: give one with --cpu",
                        self.package.path
                    )));
                }
            }
        }
        Ok(Ok(inferred))
    }

    /// The least limit that the right solutions allow.
    pub(super) async fn infer(&self) -> Result<Option<Inferred>, Fault> {
        let mut problem = self.package.problem.clone();
        problem.override_limits(StatedLimits { cpu: Some(WHILE_MEASURING), ..self.limits });
        let measure = async |example: &Example| {
            let rules: Vec<_> = bounding(example, Bound::Lower).collect();
            let cases = problem.cases.iter().filter(|case| rules.iter().any(|rule| rule.covers(&case.name)));
            let problem = unscored(&problem, cases.cloned());
            // One that never ends must not take the whole limit on every case.
            let must_pass = rules.iter().all(|rule| rule.must_pass());
            let report = if problem.cases.is_empty() {
                None
            } else {
                self.judge_example(&problem, example, must_pass).await?.ok()
            };
            if let Some(error) = report.as_ref().and_then(|report| report.error.as_ref()) {
                return Err(Code::Internal.fault(format!("cannot infer a time limit from {}: {error}", example.path)));
            }
            let cells = report.iter().flat_map(Cell::all_of).filter(|cell| cell.verdict != Verdict::TimeLimit);
            Ok(cells.map(|cell| cell.cpu_ms).max().map(|cpu| (cpu, example.path.clone())))
        };
        let times: Vec<_> =
            stream::iter(&self.package.examples).map(measure).buffered(super::AT_ONCE).try_collect().await?;
        let (multiplier, resolution) =
            (self.package.timing.multiplier.unwrap_or(1.0), self.package.timing.resolution.micros());
        Ok(times.into_iter().flatten().max().map(|(cpu_ms, solution)| {
            let limit = Time::from_micros(cpu_ms.times(multiplier).micros().div_ceil(resolution).max(1) * resolution);
            Inferred { limit: WrittenTime(limit), solution, cpu_ms, multiplier }
        }))
    }

    /// Says so if a host that is faster or slower by the margin would change its verdict.
    pub(super) async fn closeness(
        &self,
        problem: &Problem,
        example: &Example,
        report: &Report,
    ) -> Result<Option<String>, Fault> {
        let (cells, margin) = (Cell::all_of(report), self.package.timing.margin);
        let too_slow: Vec<_> =
            (0..cells.len()).filter(|&position| cells[position].verdict == Verdict::TimeLimit).collect();
        if too_slow.is_empty() {
            let slowest = cells.iter().zip(&problem.cases).max_by(|a, b| a.0.share().total_cmp(&b.0.share()));
            let close = slowest.filter(|(cell, _)| cell.share() * margin > 1.0);
            return Ok(close
                .map(|(cell, case)| format!("takes {} of its {} on {}", cell.cpu_ms, cell.cpu_limit_ms, case.name)));
        }
        // One that waits says nothing about the CPU limit.
        if report.cases.iter().filter_map(ShownCase::whole).any(|case| case.execution.cause == Cause::WallLimit) {
            return Ok(None);
        }
        let mut problem = problem.clone();
        problem.limits.cpu =
            problem.limits.cpu.or(Some(WrittenTime(report.limits.cpu)).filter(|_| problem.factors.is_empty()));
        let cpu = self.time_with_margin(&problem, example, too_slow).await?;
        Ok(cpu.map(|cpu| format!("is too slow, but takes only {cpu}, less than {margin} times the limit")))
    }

    /// Its slowest time on these cases, unless one is TLE even with the margin.
    async fn time_with_margin(
        &self,
        problem: &Problem,
        example: &Example,
        mut positions: Vec<usize>,
    ) -> Result<Option<Time>, Fault> {
        let (longer, mut slowest) = (Factors { time: self.package.timing.margin, memory: 1.0 }, None);
        while !positions.is_empty() {
            let mut rest = unscored(problem, positions.iter().map(|&position| problem.cases[position].clone()));
            rest.limits = longer.apply(rest.limits);
            rest.cases.iter_mut().for_each(|case| case.settings.limits = longer.apply(case.settings.limits));
            let cases = self.judge_example(&rest, example, true).await?.map(|report| report.cases).unwrap_or_default();
            if cases.last().is_none_or(|case| matches!(case.verdict(), Verdict::TimeLimit | Verdict::JudgeError)) {
                return Ok(None);
            }
            slowest = slowest.max(cases.iter().filter_map(ShownCase::whole).map(|case| case.execution.cpu_ms).max());
            positions.drain(..cases.len());
        }
        Ok(slowest)
    }
}

fn bounding(example: &Example, bound: Bound) -> impl Iterator<Item = &Expectation> {
    example.label.iter().filter(move |rule| rule.bound == Some(bound))
}
