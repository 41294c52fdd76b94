//! One execution on a slot, tried again while the judge itself fails.

use std::fs::File;
use std::io;

use tokio::task::block_in_place;

use super::{Errand, Judge};
use crate::exec::{Job, Outcome, Purpose};
use crate::messages;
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
        errand: &Errand,
        inspect: impl Fn(&File, bool) -> io::Result<T>,
    ) -> Executed<T> {
        let (limits, cancel) = (&job.command.limits, &errand.cancel);
        let mut attempts = 1;
        loop {
            let Some(mut slot) = cancel.run_until_cancelled(self.pool.lease(limits, errand.priority)).await else {
                let evidence = Evidence { killed_for: Some(KillReason::Cancelled), ..Evidence::default() };
                return Executed {
                    execution: describe(evidence, limits, attempts),
                    stderr: String::new(),
                    inspected: None,
                };
            };
            let Outcome { evidence, stderr } = slot.execute(job, cancel).await;
            let mut execution = describe(evidence, limits, attempts);
            log_if_stopped(&execution, job);
            let verdict = execution.failure();
            if verdict != Some(Verdict::JudgeError) {
                match block_in_place(|| inspect(slot.output()?, verdict.is_none())) {
                    Ok(inspected) => return Executed { execution, stderr, inspected: Some(inspected) },
                    Err(error) => execution.disown(format!("cannot check the output: {error}"), limits),
                }
            }
            if execution.cause == Cause::Cancelled || attempts > errand.settings.config.retries.into() {
                return Executed { execution, stderr, inspected: None };
            }
            let (cause, why) = (execution.cause, execution.explanation.escape_debug());
            tracing::warn!(message_id = messages::RETRIED, %cause, attempts, "trying an execution again: {why}");
            self.metrics.count_retry(cause);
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

/// For each kill and each limit, but not for an ending that a program chose for itself.
fn log_if_stopped(execution: &Execution, job: &Job) {
    let (Execution { cause, explanation, .. }, it) = (execution, &execution.evidence);
    if it.killed_for.is_none() && matches!(cause, Cause::Exited | Cause::Signaled | Cause::SetupFailed) {
        return;
    }
    let step = if matches!(job.purpose, Purpose::Compile { .. }) { "compiler" } else { "program" };
    tracing::info!(
        message_id = messages::KILLED,
        %cause,
        step,
        killed_for = it.killed_for.map(tracing::field::display),
        cpu_us = it.cpu.micros(),
        wall_us = it.wall.micros(),
        cpu_wait_us = it.cpu_wait.map(|wait| wait.micros()),
        memory_bytes = it.memory.0,
        oom = it.oom,
        oom_kill = it.oom_kill,
        pids_max = it.pids_max,
        "a {step} stopped: {}",
        explanation.escape_debug()
    );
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
