//! Judges a case in which a manager talks to one or more copies of the candidate (docs/judging.md).

use std::path::Path;

use super::case::{CaseJudge, Pass};
use super::helper::BuiltHelper;
use crate::error::{Error, Result};
use crate::exec::{Executed, ExecutionOutcome, Job};
use crate::model::{Case, Cause, Evidence, Execution, Limits, Time, Verdict};
use crate::rules::{attribute, was_kept_busy};

impl CaseJudge {
    /// `job` executes the candidate, and `of_manager` the manager. The manager's working directory is copied to `folder`.
    pub(super) async fn communicate(
        &self,
        case: &Case,
        job: Job,
        manager: &BuiltHelper,
        of_manager: Job,
        folder: &Path,
    ) -> Result<Pass> {
        let (judging, limits) = (&self.oracle.judging, job.command.limits);
        let has_failed = |ExecutionOutcome { evidence, .. }: &ExecutionOutcome, limits: &Limits| {
            attribute(evidence, limits) != Cause::Exited || evidence.exit_code != Some(0)
        };
        let copies = vec![job; judging.copies.unwrap_or(1) as usize];
        let (runner, temporary) = (self.runner.context.runner(), &self.runner.context.resources.temporary.path);
        let (copies, Executed { execution, stderr, inspected, .. }) =
            runner.run_communication(copies, of_manager, judging.copies_use_stdio, temporary, has_failed).await?;
        let is_endless = copies.iter().any(|copy| was_kept_busy(&execution, &copy.execution.evidence, &limits));
        let deciding = deciding_copy(copies, &limits).ok_or_else(|| Error::new("a manager had no copies"))?;
        let mut pass = Pass::new(self.runner.report(deciding.execution, deciding.stderr, &limits).await);
        let mut output = manager.read_output(&execution, &inspected.unwrap_or_default(), &stderr, folder);
        match (pass.report.verdict, execution.cause) {
            (Verdict::JudgeError, _) => {}
            (_, Cause::DialogueOver) => pass.report.checker = Some(Box::new(execution)),
            _ if is_endless => pass.fail_endless_dialogue(manager, execution),
            // A copy's failure comes before a rejection, because the manager rejects a copy that has stopped answering.
            (verdict, _) if verdict != Verdict::Accepted && output.ruling.is_ok() => {
                (pass.report.checker, pass.report.message) = (Some(Box::new(execution)), output.message.take());
            }
            _ => pass.apply_ruling(case, manager, execution, output),
        }
        Ok(pass)
    }
}

/// Returns the copy that the report shows. If no copy has failed, that is the largest, with the CPU time of all of them.
fn deciding_copy(copies: Vec<Executed<()>>, limits: &Limits) -> Option<Executed<()>> {
    let cpu = Time::from_micros(copies.iter().map(|copy| copy.execution.evidence.cpu.micros()).sum());
    let weight = |Executed { execution, .. }: &Executed<()>| {
        let is_stopped = execution.cause == Cause::DialogueOver;
        let failure = execution.failure().filter(|_| !is_stopped);
        (failure == Some(Verdict::JudgeError), failure.is_some(), is_stopped, execution.memory_bytes)
    };
    let mut copy = copies.into_iter().max_by_key(weight)?;
    if copy.execution.failure().is_none() {
        let Execution { evidence, attempts, .. } = copy.execution;
        copy.execution = Execution::from_evidence(Evidence { cpu, ..evidence }, limits, attempts);
    }
    Some(copy)
}
