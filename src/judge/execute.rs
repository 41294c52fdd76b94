//! One execution on a slot, tried again while the judge itself fails.

use std::fs::File;
use std::io;

use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::Judge;
use crate::exec::{Job, Outcome};
use crate::model::{Cause, Evidence, Execution, KillReason, Limits, Verdict};
use crate::rules::{attribute, explain, failure};

pub struct Executed<T> {
    pub execution: Execution,
    pub stderr: String,
    /// What `inspect` made of the output, unless the judge failed.
    pub inspected: Option<T>,
}

impl Judge {
    /// `inspect` reads the output while the slot still holds it. It is told whether the program exited cleanly.
    pub(super) async fn execute<T>(
        &self,
        job: &Job,
        cancel: &CancellationToken,
        inspect: impl Fn(&File, bool) -> io::Result<T>,
    ) -> Executed<T> {
        let limits = &job.command.limits;
        let mut attempts = 1;
        loop {
            let Some(mut slot) = cancel.run_until_cancelled(self.pool.lease(limits)).await else {
                let evidence = Evidence { killed_for: Some(KillReason::Cancelled), ..Evidence::default() };
                return Executed {
                    execution: describe(evidence, limits, attempts),
                    stderr: String::new(),
                    inspected: None,
                };
            };
            let Outcome { evidence, stderr } = slot.execute(job, cancel).await;
            let mut execution = describe(evidence, limits, attempts);
            let verdict = execution.failure();
            if verdict != Some(Verdict::JudgeError) {
                match block_in_place(|| inspect(slot.output()?, verdict.is_none())) {
                    Ok(inspected) => return Executed { execution, stderr, inspected: Some(inspected) },
                    Err(error) => execution.disown(format!("cannot check the output: {error}"), limits),
                }
            }
            if execution.cause == Cause::Cancelled || attempts > self.config.retries.into() {
                return Executed { execution, stderr, inspected: None };
            }
            tracing::warn!(cause = %execution.cause, attempts, explanation = ?execution.explanation, "trying an execution again");
            attempts += 1;
        }
    }
}

impl Execution {
    /// The verdict that its cause settles, or `None` if the output decides.
    pub(super) fn failure(&self) -> Option<Verdict> {
        failure(self.cause, &self.evidence)
    }

    /// Records that the judge failed, so that whatever else happened is not held against the program.
    pub(super) fn disown(&mut self, error: impl ToString, limits: &Limits) {
        *self =
            describe(Evidence { setup_error: Some(error.to_string()), ..self.evidence.clone() }, limits, self.attempts);
    }
}

fn describe(evidence: Evidence, limits: &Limits, attempts: u32) -> Execution {
    let cause = attribute(&evidence, limits);
    Execution {
        cause,
        explanation: explain(cause, &evidence, limits),
        exit_code: evidence.exit_code,
        signal: evidence.signal,
        cpu_ms: evidence.cpu,
        wall_ms: evidence.wall,
        memory_bytes: evidence.memory,
        stdout_bytes: evidence.stdout,
        attempts,
        evidence,
    }
}
