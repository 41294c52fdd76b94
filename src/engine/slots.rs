//! Executes jobs on the slots, and tries a job again when the judge itself has failed.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use futures_util::future::join_all;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use tokio::sync::Semaphore;
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::error::StartError;
use super::host;
use super::pool::{Lease, PlaceInLine, Pool, PoolMember, Tenant};
use super::report::CANCELLED;
use crate::build::JobRunner;
use crate::config::Config;
use crate::error::Error;
use crate::exec::{
    self, BorrowedLauncher, Communication, Eof, Executed, ExecutionOutcome, Job, LauncherSetup, Launchers, Side,
};
use crate::messages;
use crate::model::{Cause, Execution, Isolation, Limits, Size, Time, Verdict};

/// Output up to this size is inspected on the runtime's thread, because leaving that thread would take longer.
const SMALL_OUTPUT: Size = Size::kib(16);

pub(super) struct Slots {
    pub pool: Arc<Pool>,
    pub launchers: Launchers,
    /// There is one permit for each execution that may be prepared while it waits for a slot.
    spares: Semaphore,
    /// How many launchers can exist at once.
    uids: usize,
    /// Counts the retries by cause.
    pub retries: Family<[(&'static str, String); 1], Counter>,
    pub preemptions: Counter,
}

/// Executes the jobs of one run.
pub struct SlotRunner<'a> {
    pub(super) slots: &'a Slots,
    pub(super) member: &'a PoolMember,
    pub(super) cancel: &'a CancellationToken,
    /// How many times a job is tried again after the judge has failed.
    pub(super) retries: u8,
}

impl Slots {
    pub async fn start(config: &Config, setup: LauncherSetup) -> Result<Self, StartError> {
        // Each launcher takes a uid, and a slot needs two launchers for a dialogue. The pool has one extra slot.
        let uids = host::uids(config);
        let pool = Pool::new(host::slots(config)?, host::memory_budget(config), uids);
        // Preparing an execution early saves time only on a CPU that no slot needs.
        let idle_cpus = host::usable_cpus().saturating_sub(pool.size);
        let spares = Semaphore::new(uids.saturating_sub(2 * (pool.size + 1)).min(pool.size).min(idle_cpus));
        let launchers =
            Launchers::start(setup, pool.size, host::home_cores(config)).await.map_err(match config.isolation {
                Isolation::Namespaces => StartError::NoIsolation,
                Isolation::None => StartError::Other,
            })?;
        Ok(Self { pool, launchers, spares, uids, retries: Family::default(), preemptions: Counter::default() })
    }

    pub async fn stop(&self) {
        let (member, unused) = (self.pool.join(Tenant::daemon()), CancellationToken::new());
        let _all = join_all((0..self.pool.size).map(|_| member.lease(member.ticket(), &[], &unused))).await;
        self.launchers.stop().await;
    }
}

impl JobRunner for SlotRunner<'_> {
    async fn execute<T>(&self, job: &Job, inspect: impl Fn(&File, bool) -> io::Result<T>) -> Executed<T> {
        let (limits, inspect, mut attempts) = (&job.command.limits, &inspect, 1);
        let ticket = self.member.ticket();
        loop {
            let (mut lease, stop) = (None, self.cancel.child_token());
            let (outcome, launcher) = self.try_once(job, ticket, &stop, &mut lease).await;
            if self.was_preempted(&stop) {
                continue;
            }
            let Executed { mut execution, stderr, fetched, .. } = executed::<()>(outcome, job, attempts);
            let verdict = execution.failure();
            if let Some(launcher) = launcher.filter(|_| verdict != Some(Verdict::JudgeError)) {
                let is_small = execution.stdout_bytes <= SMALL_OUTPUT;
                let inspect_output = move || inspect(launcher.output()?, verdict.is_none());
                match if is_small { inspect_output() } else { block_in_place(inspect_output) } {
                    Ok(inspected) => return Executed { execution, stderr, fetched, inspected: Some(inspected) },
                    Err(error) => execution.mark_judge_error(format!("cannot check the output: {error}"), limits),
                }
            }
            if !self.should_retry(&execution) {
                return Executed { execution, stderr, fetched, inspected: None };
            }
            attempts += 1;
        }
    }
}

impl SlotRunner<'_> {
    /// Executes the job once. If all slots are busy, a spare launcher may prepare the job while it waits. The
    /// launcher that is returned holds the output.
    async fn try_once<'a>(
        &'a self,
        job: &Job,
        ticket: PlaceInLine,
        cancel: &CancellationToken,
        lease: &mut Option<Lease<'a>>,
    ) -> (ExecutionOutcome, Option<BorrowedLauncher<'a>>) {
        let limits = [&job.command.limits];
        let mut pending_lease = std::pin::pin!(self.member.lease(ticket, &limits, cancel));
        let mut may_prepare = true;
        let (mut launcher, spare) = loop {
            let spare = tokio::select! {
                biased;
                () = cancel.cancelled() => return (ExecutionOutcome::never_started(), None),
                slot = &mut pending_lease => lease.replace(slot).and(None),
                Ok(spare) = self.slots.spares.acquire(), if may_prepare => Some(spare),
            };
            match (self.slots.launchers.take(job).await, spare) {
                (Ok(launcher), spare) => break (launcher, spare),
                (Err(error), None) => return (ExecutionOutcome::setup_failed(error), None),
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
                None => lease.insert(pending_lease.await).cpu,
            };
            drop(spare);
            cpu
        };
        (launcher.execute(job, slot, cancel).await, Some(launcher))
    }

    /// Executes the candidate and the interactor together on one slot. `settles` works as in `exec::run_dialogue`, but
    /// also receives the interactor's limits.
    pub(super) async fn run_dialogue(
        &self,
        [mut job, mut other]: [Job; 2],
        eof: Eof,
        settles: impl Fn(&ExecutionOutcome, &Limits) -> bool,
    ) -> [Executed<()>; 2] {
        (job.side, other.side) = (Some(Side::Candidate), Some(Side::Interactor));
        // The interactor must outlast a candidate that uses all its wall time, plus the extra half that waiting for a
        // CPU may add.
        let own = &mut other.command.limits;
        own.wall = Time::from_micros(own.wall.micros() * 2 + job.command.limits.wall.micros() * 2);
        let (jobs, settles) = ([&job, &other], |outcome: &ExecutionOutcome| settles(outcome, &other.command.limits));
        let (limits, ticket, mut attempts) = (jobs.map(|job| &job.command.limits), self.member.ticket(), 1);
        loop {
            let stop = self.cancel.child_token();
            let [own, other] = match self.cancel.run_until_cancelled(self.member.lease(ticket, &limits, &stop)).await {
                Some(slot) => exec::run_dialogue(&self.slots.launchers, slot.cpu, jobs, eof, &stop, &settles).await,
                None => Ok([ExecutionOutcome::never_started(), ExecutionOutcome::never_started()]),
            }
            .unwrap_or_else(|error| [ExecutionOutcome::setup_failed(&error), ExecutionOutcome::setup_failed(&error)]);
            if self.was_preempted(&stop) {
                continue;
            }
            let sides = [executed(own, jobs[0], attempts), executed(other, jobs[1], attempts)];
            let failed = sides.iter().find(|side| side.execution.failure() == Some(Verdict::JudgeError));
            if !failed.is_some_and(|side| self.should_retry(&side.execution)) {
                return sides;
            }
            attempts += 1;
        }
    }

    /// Executes a manager and the copies of a candidate together on one slot. The manager's result has the start of its
    /// stdout. The failure of any of them stops the others.
    pub(super) async fn run_communication(
        &self,
        mut copies: Vec<Job>,
        mut manager: Job,
        uses_stdio: bool,
        temporary: &Path,
        has_failed: impl Fn(&ExecutionOutcome, &Limits) -> bool,
    ) -> crate::error::Result<(Vec<Executed<()>>, Executed<String>)> {
        if copies.len() + 1 + self.slots.pool.size > self.slots.uids {
            return Err(Error::new(format!("{} copies need more uids: widen `uids` in the config", copies.len())));
        }
        // The manager must outlast the copies, even if they use their wall time one after another.
        let walls = copies.iter().chain([&manager]).map(|job| job.command.limits.wall.micros() * 2).sum();
        (manager.command.limits.wall, manager.side) = (Time::from_micros(walls), Some(Side::Manager));
        copies.iter_mut().enumerate().for_each(|(number, job)| job.side = Some(Side::Copy { number, uses_stdio }));
        let limits: Vec<_> = copies.iter().chain([&manager]).map(|job| &job.command.limits).collect();
        let (ticket, mut attempts) = (self.member.ticket(), 1);
        loop {
            let stop = self.cancel.child_token();
            let slot = self.cancel.run_until_cancelled(self.member.lease(ticket, &limits, &stop)).await;
            let slot = slot.ok_or_else(|| Error::new(CANCELLED))?;
            let communication = Communication { manager: &manager, copies: &copies, temporary };
            let (outcomes, of_manager, stdout) =
                communication.run(&self.slots.launchers, slot.cpu, &stop, &has_failed).await?;
            if self.was_preempted(&stop) {
                continue;
            }
            let ended: Vec<_> =
                outcomes.into_iter().zip(&copies).map(|(it, job)| executed(it, job, attempts)).collect();
            let of_manager = Executed { inspected: Some(stdout), ..executed(of_manager, &manager, attempts) };
            let failed = ended
                .iter()
                .map(|copy| &copy.execution)
                .chain([&of_manager.execution])
                .find(|it| it.failure() == Some(Verdict::JudgeError));
            if !failed.is_some_and(|it| self.should_retry(it)) {
                return Ok((ended, of_manager));
            }
            attempts += 1;
        }
    }

    /// Returns whether the pool took the slot back. The outcome must then be discarded even if it looks complete, because
    /// the kill may have reached only some of the program's processes.
    fn was_preempted(&self, stop: &CancellationToken) -> bool {
        let was_preempted = stop.is_cancelled() && !self.cancel.is_cancelled();
        self.slots.preemptions.inc_by(was_preempted.into());
        was_preempted
    }

    /// Decides whether to retry an execution in which the judge failed. A retry is logged and counted.
    fn should_retry(&self, execution: &Execution) -> bool {
        let Execution { cause, attempts, .. } = *execution;
        if cause == Cause::Cancelled || attempts > self.retries.into() {
            return false;
        }
        let why = execution.explanation.escape_debug();
        tracing::warn!(message_id = messages::RETRIED, %cause, attempts, "trying an execution again: {why}");
        self.slots.retries.get_or_create(&[("cause", cause.to_string())]).inc();
        true
    }
}

fn executed<T>(
    ExecutionOutcome { evidence, stderr, fetched }: ExecutionOutcome,
    job: &Job,
    attempts: u32,
) -> Executed<T> {
    let execution = Execution::from_evidence(evidence, &job.command.limits, attempts);
    log_if_stopped(&execution, job);
    Executed { execution, stderr, fetched, inspected: None }
}

/// Logs an execution that was killed or reached a limit. A program that ended by itself is not logged.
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
