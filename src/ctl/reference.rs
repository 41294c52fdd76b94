//! Lets a function task's own reference decide whether the task works by value (docs/functions.md).

use std::collections::BTreeMap;

use super::cache;
use super::session::Session;
use super::terminal::notice;
use crate::api::{Code, Content, Fault, ProblemChoice, RunRequest, Source};
use crate::import::Package;
use crate::model::{CaseReport, Cause, Encoding, Priority, Problem, Report, ShownCase, StatedLimits, Verdict};
use crate::rules::blames_its_helper;

const BY_VALUE: &str = "by-value";

/// A run of a whole program that is given as text.
pub fn request(
    problem: ProblemChoice,
    code: &str,
    language: &str,
    limits: StatedLimits,
    priority: Priority,
) -> RunRequest {
    let content = Some(Content::Text(code.to_owned()));
    RunRequest {
        fail_fast: matches!(problem, ProblemChoice::Given(_)),
        problem,
        source: Source { name: "sample".to_owned(), content, files: BTreeMap::new(), entry: None },
        language: Some(language.to_owned()),
        limits,
        budget: None,
        priority,
        detach: false,
    }
}

pub fn given(problem: &Problem) -> ProblemChoice {
    ProblemChoice::Given(Box::new(Problem { solutions: [].into(), ..problem.clone() }.into()))
}

/// Those that the reference gets. A flag can raise them, but a tight one must not make a task weaker.
pub fn limits(problem: &Problem, flags: StatedLimits) -> StatedLimits {
    let cpu = flags.cpu.filter(|cpu| problem.limits.cpu.is_none_or(|own| own.0 <= cpu.0));
    let Ok(own) = (StatedLimits { cpu: cpu.or(problem.limits.cpu), ..problem.limits }).resolve() else { return flags };
    StatedLimits {
        cpu,
        wall: flags.wall.filter(|wall| wall.0 >= own.wall),
        memory: flags.memory.filter(|memory| *memory >= own.memory),
        output: flags.output.filter(|output| *output >= own.output),
        ..StatedLimits::default()
    }
}

/// Makes the problem weaker if the reference passes only that way. `judge` runs the reference on it, with `limits`.
/// Gives the reference's report on the problem as it is left, unless it is known to pass by value.
pub async fn settle(
    problem: &mut Problem,
    reference: &str,
    limits: StatedLimits,
    judge: impl AsyncFn(&Problem) -> Result<Report, Fault>,
) -> Result<Option<Report>, Fault> {
    let mut key = Encoding::new("judged.reference.1");
    key.field("oracle", problem.oracle().digest()).field("code", reference).tree("limits", &[problem.limits, limits]);
    let key = key.finish();
    // Only a pass by value is cached, so nothing in the cache can make a task weaker.
    if cache::read(BY_VALUE, key).is_some() {
        return Ok(None);
    }
    let report = try_both_ways(problem, judge).await?;
    if report.verdict == Verdict::Accepted && !report.weaker {
        // Without it, the reference only runs again.
        cache::keep(BY_VALUE, key, "").ok();
    }
    Ok(Some(report))
}

async fn try_both_ways(
    problem: &mut Problem,
    judge: impl AsyncFn(&Problem) -> Result<Report, Fault>,
) -> Result<Report, Fault> {
    let judged = async |problem: &Problem| match judge(problem).await? {
        Report { error: Some(error), cases, .. } if !whole(&cases).any(blames_its_helper) => {
            Err(Code::Internal.fault(format!("the judge failed on the task's reference: {error}")))
        }
        report => Ok(report),
    };
    let by_value = judged(problem).await?;
    if matches!(by_value.verdict, Verdict::Accepted | Verdict::CompileError) {
        return Ok(by_value);
    }
    let mut weaker = problem.clone();
    weaker.judging.function.iter_mut().for_each(|function| function.weaker = true);
    let together = judged(&weaker).await?;
    if together.verdict == Verdict::Accepted {
        *problem = weaker;
        return Ok(together);
    }
    // A sample would be blamed for it.
    let stopped = whole(&by_value.cases).filter_map(|case| case.checker.as_ref()).find(|it| it.cause != Cause::Exited);
    match stopped.map(|tests| tests.explanation.clone()) {
        Some(why) => {
            Err(Code::InvalidProblem.fault(format!("the task's tests are stopped on its own reference: {why}")))
        }
        None => Ok(by_value),
    }
}

/// What the user should know, after `settle`.
pub fn remark(report: &Report) -> Option<String> {
    match report.verdict {
        _ if report.weaker => {
            Some("its reference cannot work by value, so it is judged the weaker way, in one process".into())
        }
        Verdict::Accepted => None,
        verdict => {
            let why = report.error.as_ref().map_or(String::new(), |error| format!(": {}", lines_joined(error)));
            Some(format!("its own reference gets {verdict}, in the run {}{why}", report.run))
        }
    }
}

pub fn lines_joined(error: &str) -> String {
    error.lines().collect::<Vec<_>>().join("; ")
}

fn whole(cases: &[ShownCase]) -> impl Iterator<Item = &CaseReport> {
    cases.iter().filter_map(ShownCase::whole)
}

impl Session {
    /// Does nothing for a package that has no such reference.
    pub async fn settle(&self, package: &mut Package, flags: StatedLimits, priority: Priority) -> Result<(), Fault> {
        let Some(code) = &package.reference else { return Ok(()) };
        let (limits, files) =
            (limits(&package.problem, flags), package.contents.only(package.problem.oracle().blobs()));
        let judge = async |problem: &Problem| {
            let request = request(given(problem), code, "python", limits, priority);
            self.client
                .with_files(files.pieces(), async || self.client.judge("/v1/runs", &request, None, drop).await)
                .await
        };
        let report = settle(&mut package.problem, code, limits, judge).await?;
        report.as_ref().and_then(remark).inspect(|remark| notice(&format!("{}: {remark}", package.path)));
        Ok(())
    }
}
