//! Infers a time limit by the format's rule, and finds the solutions whose times are close to the limit.

use futures_util::{StreamExt, TryStreamExt, stream};

use super::report::{CaseResult, Inferred};
use super::verifier::{AT_ONCE, Verifier};
use crate::api::{Code, Fault};
use crate::import::{Bound, Example, Expectation};
use crate::model::{Cause, Factors, Problem, Report, ShownCase, StatedLimits, Time, Verdict, WrittenTime};

/// The CPU limit that applies while the solutions are measured.
const MEASURING_LIMIT: WrittenTime = WrittenTime(Time::from_secs(60));
pub const NOTHING_TO_INFER_FROM: &str =
    "it has no time limit, and no right solution that runs here to infer one from, so the daemon's default applies";

impl Verifier<'_> {
    /// Infers the time limit for an import. The inner error says that there is no solution to infer it from.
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

    /// Returns the lowest limit that the correct solutions allow.
    pub(super) async fn infer(&self) -> Result<Option<Inferred>, Fault> {
        let mut problem = self.package.problem.clone();
        problem.override_limits(StatedLimits { cpu: Some(MEASURING_LIMIT), ..self.limits });
        let measure = async |example: &Example| {
            let rules: Vec<_> = bounding(example, Bound::Lower).collect();
            let cases = problem.cases.iter().filter(|case| rules.iter().any(|rule| rule.covers(&case.name)));
            let problem = problem.ungrouped(cases.cloned());
            // Stop at the first failure, so that a solution that never ends does not use up the limit on every case.
            let must_pass = rules.iter().all(|rule| rule.must_pass());
            let report = if problem.cases.is_empty() {
                None
            } else {
                self.judge_example(&problem, example, must_pass).await?.ok()
            };
            if let Some(error) = report.as_ref().and_then(|report| report.error.as_ref()) {
                return Err(Code::Internal.fault(format!("cannot infer a time limit from {}: {error}", example.path)));
            }
            let cells = report.iter().flat_map(CaseResult::all_of).filter(|cell| cell.verdict != Verdict::TimeLimit);
            Ok(cells.map(|cell| cell.cpu_ms).max().map(|cpu| (cpu, example.path.clone())))
        };
        let times: Vec<_> = stream::iter(&self.package.examples).map(measure).buffered(AT_ONCE).try_collect().await?;
        let (multiplier, resolution) =
            (self.package.timing.multiplier.unwrap_or(1.0), self.package.timing.resolution.micros());
        Ok(times.into_iter().flatten().max().map(|(cpu_ms, solution)| {
            let limit = Time::from_micros(cpu_ms.times(multiplier).micros().div_ceil(resolution).max(1) * resolution);
            Inferred { limit: WrittenTime(limit), solution, cpu_ms, multiplier }
        }))
    }

    /// Returns a warning if the solution's verdict would change on a host that is faster or slower by the margin.
    pub(super) async fn closeness(
        &self,
        problem: &Problem,
        example: &Example,
        report: &Report,
    ) -> Result<Option<String>, Fault> {
        let (cells, margin) = (CaseResult::all_of(report), self.package.timing.margin);
        let too_slow: Vec<_> =
            (0..cells.len()).filter(|&position| cells[position].verdict == Verdict::TimeLimit).collect();
        if too_slow.is_empty() {
            let slowest = cells.iter().zip(&problem.cases).max_by(|a, b| a.0.share().total_cmp(&b.0.share()));
            let close = slowest.filter(|(cell, _)| cell.share() * margin > 1.0);
            return Ok(close
                .map(|(cell, case)| format!("takes {} of its {} on {}", cell.cpu_ms, cell.cpu_limit_ms, case.name)));
        }
        // A solution that reached the wall limit was waiting, so it says nothing about the CPU limit.
        if report.cases.iter().filter_map(ShownCase::whole).any(|case| case.execution.cause == Cause::WallLimit) {
            return Ok(None);
        }
        let mut problem = problem.clone();
        problem.limits.cpu =
            problem.limits.cpu.or(Some(WrittenTime(report.limits.cpu)).filter(|_| problem.factors.is_empty()));
        let cpu = self.time_with_margin(&problem, example, too_slow).await?;
        Ok(cpu.map(|cpu| format!("is too slow, but takes only {cpu}, less than {margin} times the limit")))
    }

    /// Judges these cases again, with the time limit multiplied by the margin. Returns the slowest time, or `None` if a
    /// case is still TLE or cannot be judged.
    async fn time_with_margin(
        &self,
        problem: &Problem,
        example: &Example,
        mut positions: Vec<usize>,
    ) -> Result<Option<Time>, Fault> {
        let (longer, mut slowest) = (Factors { time: self.package.timing.margin, memory: 1.0 }, None);
        while !positions.is_empty() {
            let mut rest = problem.ungrouped(positions.iter().map(|&position| problem.cases[position].clone()));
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
