//! Runs a task's reference solution, to decide whether the task can be judged and in what way (docs/functions.md).

use super::SampleProgram;
use crate::api::{Code, Fault};
use crate::model::{CaseReport, Digest, Encoding, Problem, Report, ShownCase, StatedLimits, Verdict, harness_digest};
use crate::rules::blames_its_helper;

pub struct Reference {
    pub program: SampleProgram,
    /// Whether the user lets the task run in one process, if it works in no other way.
    pub allow_weaker: bool,
    /// The name of the flag or the field with which the user can allow that.
    pub option: &'static str,
}

impl Reference {
    /// Returns the key under which a caller can remember that the reference has passed, without being made weaker.
    pub fn key(&self, problem: &Problem, limits: StatedLimits) -> Digest {
        let mut key = Encoding::new("judged.reference.2");
        key.field("oracle", problem.oracle().digest())
            .field("code", &self.program.code)
            .field("harness", harness_digest());
        key.tree("limits", &[problem.limits, limits]);
        key.finish()
    }

    /// Refuses the task `name` if it cannot be judged. If the user allows it, a task that works only in one process is
    /// marked as weaker. `judge` must run the reference on a problem, with `limits`.
    ///
    /// Returns the reference's report on the resulting problem.
    pub async fn settle<Judged: Future<Output = Result<Report, Fault>>>(
        &self,
        problem: &mut Problem,
        name: &str,
        judge: impl Fn(Problem) -> Judged,
    ) -> Result<Report, Fault> {
        let checked = |report: Report| match &report.error {
            Some(error) if !whole(&report.cases).any(blames_its_helper) => {
                Err(Code::Internal.fault(format!("the judge failed on the reference of the task {name}: {error}")))
            }
            _ => Ok(report),
        };
        let by_value = checked(judge(problem.clone()).await?)?;
        if matches!(by_value.verdict, Verdict::Accepted | Verdict::CompileError) || problem.judging.is_weaker() {
            return Ok(by_value);
        }
        let mut weaker = problem.clone();
        weaker.judging.function.iter_mut().for_each(|function| function.weaker = true);
        let together = checked(judge(weaker.clone()).await?)?;
        let failed = whole(&by_value.cases).find(|case| case.verdict != Verdict::Accepted);
        let why =
            lines_joined(failed.and_then(|it| it.error.as_ref().or(it.message.as_ref())).map_or("", String::as_str));
        // A reference that is near its time limit may pass the second time by chance.
        let is_slow = whole(&together.cases).any(|case| case.execution.cpu_ms.times(2.0) > together.limits.cpu);
        match (together.verdict, failed.and_then(|case| case.checker.as_ref()).and_then(|tests| tests.failure())) {
            (Verdict::Accepted, None) if is_slow && by_value.verdict == Verdict::TimeLimit => Ok(by_value),
            (Verdict::Accepted, _) if self.allow_weaker => {
                *problem = weaker;
                Ok(together)
            }
            (Verdict::Accepted, _) => {
                let fault = needs_one_process(name, self.option);
                Err(fault
                    .code
                    .fault(format!("{fault}. In two processes its reference gets {}: {why}", by_value.verdict)))
            }
            // The tests were stopped, or seem to have a bug. A sample would be blamed for that.
            (_, Some(_)) => {
                Err(Code::InvalidProblem
                    .fault(format!("the tests of the task {name} fail on its own reference: {why}")))
            }
            (_, None) => Ok(by_value),
        }
    }
}

pub fn needs_one_process(name: &str, option: &str) -> Fault {
    Code::InvalidProblem.fault(format!(
        "the task {name} is refused, because it works only with its tests in the candidate's process, where a candidate \
         could cheat. To accept that, use {option}"
    ))
}

/// Returns the limit flags that apply to the reference solution. A flag may raise a limit but not lower it, because a
/// tight limit must not make a task weaker.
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

/// Returns a warning for the user about the report from `settle`, if there is anything to warn about.
pub fn remark(report: &Report, was_weaker: bool) -> Option<String> {
    match report.verdict {
        Verdict::Accepted if report.weaker && !was_weaker => {
            Some("its reference passes only in one process with the tests, so it is marked as weaker".into())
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
