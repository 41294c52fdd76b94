//! One execution on a slot, tried again while the judge itself fails.

use std::fs::File;
use std::io;

use tokio::task::block_in_place;

use super::pool::Lease;
use super::{Errand, Judge};
use crate::exec::{self, Eof, Job, Lent, Outcome, Side};
use crate::messages;
use crate::model::{Cause, Evidence, Execution, Limits, Size, Time, Verdict};
use crate::rules::{attribute, explain, failure};

/// Looking at this much takes less time than moving off the runtime's thread to do so.
const BRIEF_OUTPUT: Size = Size::kib(16);

pub struct Executed<T> {
    pub execution: Execution,
    pub stderr: String,
    /// What `inspect` made of the output, unless the judge failed.
    pub inspected: Option<T>,
}

impl Judge {
    /// `inspect` reads the output while the launcher still holds it. It is told whether the program exited cleanly.
    pub(super) async fn execute<T>(
        &self,
        job: &Job,
        errand: &Errand,
        inspect: impl Fn(&File, bool) -> io::Result<T>,
    ) -> Executed<T> {
        let (limits, inspect, mut attempts) = (&job.command.limits, &inspect, 1);
        loop {
            let mut lease = None;
            let (outcome, launcher) = self.try_once(job, errand, &mut lease).await;
            let Executed { mut execution, stderr, .. } = executed::<()>(outcome, job, attempts);
            let verdict = execution.failure();
            if let Some(launcher) = launcher.filter(|_| verdict != Some(Verdict::JudgeError)) {
                let is_brief = execution.stdout_bytes <= BRIEF_OUTPUT;
                let look = move || inspect(launcher.output()?, verdict.is_none());
                match if is_brief { look() } else { block_in_place(look) } {
                    Ok(inspected) => return Executed { execution, stderr, inspected: Some(inspected) },
                    Err(error) => execution.disown(format!("cannot check the output: {error}"), limits),
                }
            }
            if !self.earns_a_retry(&execution, errand) {
                return Executed { execution, stderr, inspected: None };
            }
            attempts += 1;
        }
    }

    /// If all slots are busy, a spare launcher prepares it meanwhile. The launcher that is returned holds the output.
    async fn try_once<'a>(
        &'a self,
        job: &Job,
        Errand { priority, cancel, .. }: &Errand,
        lease: &mut Option<Lease<'a>>,
    ) -> (Outcome, Option<Lent<'a>>) {
        let limits = [&job.command.limits];
        let mut coming = std::pin::pin!(self.pool.lease(&limits, *priority));
        let mut may_prepare = true;
        let (mut launcher, spare) = loop {
            let spare = tokio::select! {
                biased;
                () = cancel.cancelled() => return (Outcome::never_started(), None),
                slot = &mut coming => lease.replace(slot).and(None),
                Ok(spare) = self.spares.acquire(), if may_prepare => Some(spare),
            };
            match (self.launchers.take().await, spare) {
                (Ok(launcher), spare) => break (launcher, spare),
                (Err(error), None) => return (Outcome::setup_failed(error), None),
                (Err(error), Some(spare)) => {
                    tracing::warn!(%error, "going on with one spare launcher fewer");
                    spare.forget();
                    may_prepare = false;
                }
            }
        };
        let slot = async move {
            let cpu = match lease {
                Some(slot) => slot.cpu,
                None => lease.insert(coming.await).cpu,
            };
            drop(spare);
            cpu
        };
        (launcher.execute(job, slot, cancel).await, Some(launcher))
    }

    /// The candidate and the interactor, on one slot. See `exec::converse`, whose `settles` is given the interactor's limits too.
    pub(super) async fn converse(
        &self,
        [mut job, mut other]: [Job; 2],
        eof: Eof,
        errand: &Errand,
        settles: impl Fn(&Outcome, &Limits) -> bool,
    ) -> [Executed<()>; 2] {
        (job.side, other.side) = (Some(Side::Candidate), Some(Side::Interactor));
        // It must outlast a candidate that uses all its time, and the half that waiting for a CPU may add.
        let own = &mut other.command.limits;
        own.wall = Time::from_micros(own.wall.micros() * 2 + job.command.limits.wall.micros() * 2);
        let (jobs, settles) = ([&job, &other], |outcome: &Outcome| settles(outcome, &other.command.limits));
        let (limits, mut attempts) = (jobs.map(|job| &job.command.limits), 1);
        loop {
            let [own, other] = match errand.cancel.run_until_cancelled(self.pool.lease(&limits, errand.priority)).await
            {
                Some(slot) => exec::converse(&self.launchers, slot.cpu, jobs, eof, &errand.cancel, &settles).await,
                None => Ok([Outcome::never_started(), Outcome::never_started()]),
            }
            .unwrap_or_else(|error| [Outcome::setup_failed(&error), Outcome::setup_failed(&error)]);
            let sides = [executed(own, jobs[0], attempts), executed(other, jobs[1], attempts)];
            let failed = sides.iter().find(|side| side.execution.failure() == Some(Verdict::JudgeError));
            if !failed.is_some_and(|side| self.earns_a_retry(&side.execution, errand)) {
                return sides;
            }
            attempts += 1;
        }
    }

    /// For an execution in which the judge failed.
    fn earns_a_retry(&self, execution: &Execution, errand: &Errand) -> bool {
        let Execution { cause, attempts, .. } = *execution;
        if cause == Cause::Cancelled || attempts > errand.settings.config.retries.into() {
            return false;
        }
        let why = execution.explanation.escape_debug();
        tracing::warn!(message_id = messages::RETRIED, %cause, attempts, "trying an execution again: {why}");
        self.metrics.count_retry(cause);
        true
    }
}

fn executed<T>(Outcome { evidence, stderr }: Outcome, job: &Job, attempts: u32) -> Executed<T> {
    let execution = describe(evidence, &job.command.limits, attempts);
    log_if_stopped(&execution, job);
    Executed { execution, stderr, inspected: None }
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
    if it.never_started()
        || it.killed_for.is_none() && matches!(cause, Cause::Exited | Cause::Signaled | Cause::SetupFailed)
    {
        return;
    }
    let step = job.step;
    tracing::info!(
        message_id = messages::KILLED,
        %cause,
        step,
        killed_for = it.killed_for.map(tracing::field::display),
        cpu_us = it.cpu.micros(),
        wall_us = it.wall.micros(),
        cpu_ticks_us = it.cpu_ticks.map(|ticks| ticks.micros()),
        cpu_wait_us = it.cpu_wait.map(|wait| wait.micros()),
        memory_bytes = it.memory.0,
        oom = it.oom,
        oom_kill = it.oom_kill,
        pids_max = it.pids_max,
        "the {step} stopped: {}",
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
