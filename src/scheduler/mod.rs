//! The durable queue. It admits runs, shares its places fairly, and follows each to its stored report.
//!
//! How a run is judged is up to the `Executor`.

mod error;
mod executor;
mod footprints;
mod queue;
mod quota;
mod runner;
mod shutdown;
mod telemetry;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::watch;
use tracing::Instrument;

pub use self::error::SchedulerError;
pub use self::executor::Executor;
#[cfg(feature = "fleet")]
pub use self::executor::{Capacity, StartedRun, tenant};
use self::footprints::Footprint;
use self::queue::Queue;
pub use self::queue::{QueuedRun, RunEvent};
use self::runner::Runner;
pub use self::shutdown::Shutdown;
use self::telemetry::Telemetry;
use crate::api::{Activity, Pending};
use crate::engine::{Engine, Plan};
use crate::lock::Mutex;
use crate::messages;
use crate::model::{Admission, PerPrincipal, Principal, Priority};
use crate::store::{self, Durability, IdempotencyKey, Store, Tables};

/// How long a report that could not be stored waits for its next try.
const STORE_RETRY_DELAY: Duration = Duration::from_secs(1);

pub struct Scheduler {
    pub telemetry: Telemetry,
    pub shutdown: Shutdown,
    /// This is sent each time that a run has finished, after its report has been stored.
    pub run_finished: watch::Sender<()>,
    runner: Runner,
    queue: Mutex<Queue>,
    /// This is held from before an admission is stored until the run is in line, so that nobody sees only one of the
    /// two.
    admitting: parking_lot::Mutex<()>,
    /// A principal's withdrawn runs get their reports one at a time. Otherwise a thousand of them would take every thread,
    /// and come before everyone else's writes.
    withdrawing: PerPrincipal<tokio::sync::Mutex<()>>,
    /// For each priority, this says whether a request has been refused since the queue last had room for everyone.
    was_full: [AtomicBool; 2],
    starts_unfollowed_runs: AtomicBool,
}

pub enum Admitted {
    New(Arc<QueuedRun>),
    /// The id of the run that the idempotency key was used for before.
    Earlier(String),
}

/// Reads a run's events, from the first one on.
pub struct Follower {
    scheduler: Arc<Scheduler>,
    run: Arc<QueuedRun>,
    events: watch::Receiver<Vec<RunEvent>>,
    seen: usize,
    cancels_on_drop: bool,
}

impl Scheduler {
    /// Puts back in line the runs that the last daemon left unfinished.
    pub fn open(
        store: Arc<Store>,
        engine: Arc<Engine>,
        executor: Arc<dyn Executor>,
        shutdown: Shutdown,
    ) -> Result<Arc<Self>, store::Error> {
        let mut queue = Queue::default();
        for (admission, resumptions) in store.read(|tables| tables.admissions())? {
            queue.push(admission, None, Some(resumptions), shutdown.cancel.child_token());
        }
        Ok(Arc::new(Self {
            telemetry: Telemetry::new(),
            shutdown,
            run_finished: watch::Sender::default(),
            runner: Runner { store, engine, executor },
            queue: Mutex::new(queue),
            admitting: parking_lot::Mutex::default(),
            withdrawing: PerPrincipal::default(),
            was_full: Default::default(),
            starts_unfollowed_runs: false.into(),
        }))
    }

    pub fn executor(&self) -> &dyn Executor {
        &*self.runner.executor
    }

    /// From now until the daemon begins to stop, runs start whether or not anybody follows them.
    pub fn start_unfollowed_runs(self: &Arc<Self>) {
        self.starts_unfollowed_runs.store(true, Ordering::SeqCst);
        let runs = self.queue.lock().runs.len();
        if runs > 0 {
            tracing::info!(message_id = messages::RESUMED, runs, "resuming the {runs} runs that were in the queue");
        }
        self.dispatch();
    }

    /// Returns the run that this idempotency key was used for before. This blocks.
    pub fn keyed_run(&self, principal: &Principal, key: &IdempotencyKey) -> Result<Option<String>, SchedulerError> {
        let _admitting = self.admitting.lock();
        self.runner.store.write(|tables| keyed_run(tables, principal, key))
    }

    /// Fails if a run of this share would not be admitted now.
    pub fn check_room(
        &self,
        priority: Priority,
        principal: &Principal,
        share: Option<&str>,
    ) -> Result<(), SchedulerError> {
        self.shutdown.check()?;
        let limit = self.runner.engine.settings().config.queue_limit;
        let (queue, was_full) = (self.queue.lock(), &self.was_full[priority as usize]);
        if queue.has_room(priority, principal, share, limit) {
            was_full.fetch_and(queue.waiting(priority) >= limit, Ordering::Relaxed);
            return Ok(());
        }
        drop(queue);
        if !was_full.swap(true, Ordering::Relaxed) {
            tracing::warn!(message_id = messages::QUEUE_FULL, run_priority = %priority, "the queue is full, with {limit} {priority} runs waiting");
        }
        self.telemetry.record_refusal(priority);
        Err(SchedulerError::QueueFull { limit, priority })
    }

    /// Puts the run in the queue, unless its key was used before. `allow` can refuse a recorded run, and is called in the
    /// transaction that stores it. This blocks.
    pub fn admit<E: From<SchedulerError> + From<store::Error>>(
        self: &Arc<Self>,
        admission: Admission,
        plan: Plan,
        key: Option<&IdempotencyKey>,
        durability: Durability,
        allow: impl FnOnce(&Tables<'_>) -> Result<(), E>,
    ) -> Result<Admitted, E> {
        let Admission { priority, principal, share, .. } = &admission;
        let check_room = || self.check_room(*priority, principal, share.as_deref());
        let check_executor =
            || self.executor().check_available(&self.runner.engine.settings(), &plan).map_err(SchedulerError::Plan);
        let (charged, mut room) =
            (quota::while_queued(&admission, &plan)?, self.runner.store.reserve(principal, admission.quota));
        room.add(charged)?.map_err(SchedulerError::Quota)?;
        let footprint = if admission.unrecorded { Footprint::of(&plan) } else { Footprint::default() };
        let admitting = (!admission.unrecorded).then(|| self.admitting.lock());
        if admission.unrecorded {
            check_room().and_then(|()| check_executor())?;
            if !self.queue.lock().footprints.has_room(principal, footprint) {
                return Err(SchedulerError::TooMuchUnrecorded.into());
            }
        } else if let Some(earlier) = self.runner.store.write_with(durability, |tables| {
            if let Some(key) = key {
                match keyed_run(tables, principal, key)? {
                    None => tables.add_key(&admission, key)?,
                    earlier => return Ok(earlier),
                }
            }
            check_room()?;
            allow(tables)?;
            check_executor()?;
            tables.enqueue(&admission, &plan.blobs(), &plan, charged)?;
            Ok::<_, E>(None)
        })? {
            return Ok(Admitted::Earlier(earlier));
        }
        drop(room);
        let run = self.queue.lock().push(admission, Some((plan, footprint)), None, self.shutdown.cancel.child_token());
        drop(admitting);
        self.dispatch();
        Ok(Admitted::New(run))
    }

    /// Admits an unrecorded run even if the queue is full, or if the executor is not ready yet. This is for work that
    /// limits by itself how many runs it has in the queue.
    pub fn admit_step(self: &Arc<Self>, admission: Admission, plan: Plan) -> Result<Admitted, SchedulerError> {
        self.shutdown.check()?;
        let cancel = self.shutdown.cancel.child_token();
        let run = self.queue.lock().push(admission, Some((plan, Footprint::default())), None, cancel);
        self.dispatch();
        Ok(Admitted::New(run))
    }

    /// Returns `None` once the run's report is stored.
    pub fn find(&self, run: &str) -> Option<Arc<QueuedRun>> {
        self.queue.lock().runs.get(run).cloned()
    }

    pub fn follow(self: &Arc<Self>, run: Arc<QueuedRun>, cancels_on_drop: bool) -> Follower {
        let events = run.events.subscribe();
        self.dispatch();
        Follower { scheduler: self.clone(), run, events, seen: 0, cancels_on_drop }
    }

    pub fn unfinished_runs(&self, is_wanted: impl Fn(&Admission) -> bool) -> Vec<Arc<QueuedRun>> {
        self.queue.lock().runs.values().filter(|run| is_wanted(&run.admission)).cloned().collect()
    }

    /// Each run ends as JE, unless it has ended already.
    pub fn cancel(self: &Arc<Self>, runs: &[Arc<QueuedRun>]) {
        // While the queue is locked, no waiting run can start in the place of one that has just been cancelled.
        let mut queue = self.queue.lock();
        for run in runs {
            run.cancelled_by_caller.store(true, Ordering::SeqCst);
            run.cancel.cancel();
            queue.withdraw(run).into_iter().for_each(|run| self.spawn(run, false));
        }
    }

    /// Describes every unfinished run, in no particular order.
    pub fn describe_all(&self) -> Vec<Pending> {
        self.queue.lock().describe_all()
    }

    pub fn describe(&self, run: &QueuedRun) -> Pending {
        self.queue.lock().describe(run)
    }

    /// Returns how many runs of this priority are waiting, and how many are being judged.
    pub fn counts(&self, priority: Priority) -> (usize, usize) {
        let queue = self.queue.lock();
        (queue.waiting(priority), queue.running(priority))
    }

    pub fn activity(&self) -> Activity {
        let (capacity, [live, bulk]) = (self.executor().capacity(), Priority::ALL.map(|it| self.counts(it)));
        Activity {
            slots: capacity.slots,
            busy_slots: capacity.busy_slots,
            waiting: live.0 + bulk.0,
            running: live.1 + bulk.1,
        }
    }

    /// Starts as many runs as the executor can take. Call this when the executor's capacity has grown.
    pub fn dispatch(self: &Arc<Self>) {
        self.update_and_dispatch(|_| ());
    }

    fn update_and_dispatch(self: &Arc<Self>, update: impl FnOnce(&mut Queue)) {
        let limit = self.executor().capacity().concurrent_runs;
        let unfollowed = self.starts_unfollowed_runs.load(Ordering::SeqCst) && !self.shutdown.drain.is_cancelled();
        let mut queue = self.queue.lock();
        let live_before = queue.running(Priority::Live);
        update(&mut queue);
        let started = queue.take_startable(limit, unfollowed);
        if queue.running(Priority::Live) != live_before {
            self.executor().set_live_runs(queue.running(Priority::Live));
        }
        drop(queue);
        started.into_iter().for_each(|run| self.spawn(run, true));
    }

    /// `was_started` is false for a run that was cancelled while it waited, and now only needs its report.
    fn spawn(self: &Arc<Self>, run: Arc<QueuedRun>, was_started: bool) {
        // This is often called as another run ends, and that run's span must not become the parent.
        let (scheduler, span) = (self.clone(), tracing::info_span!(parent: None, "run", run_id = run.admission.run));
        self.shutdown.tasks.spawn(async move { scheduler.run_to_completion(&run, was_started).await }.instrument(span));
    }

    /// If the report cannot be stored, the run stays admitted for the next daemon, and its followers are told why.
    async fn run_to_completion(self: &Arc<Self>, run: &QueuedRun, was_started: bool) {
        let waited = run.queued_at.elapsed();
        let turn = match was_started {
            true => None,
            false => Some(self.withdrawing.of(&run.admission.principal).lock_owned().await),
        };
        let judged = self.runner.judge(run).await;
        self.update_and_dispatch(|queue| queue.mark_judged(run, was_started));
        let mut judged = match judged {
            Ok(judged) => judged,
            Err(error) => return run.publish(RunEvent::Failed(error)),
        };

        let cancelled = run.cancelled_by_caller.load(Ordering::SeqCst);
        let mut store = || self.runner.store_report(&run.admission, &mut judged, cancelled, was_started);
        if let Err(error) = store() {
            // The followers are told that the run stays admitted, and its admission may not have been synced yet.
            tokio::task::block_in_place(|| self.runner.store.sync()).ok();
            run.publish(RunEvent::Failed(error.into()));
            drop(turn);
            while store().is_err() {
                if self.shutdown.drain.run_until_cancelled(tokio::time::sleep(STORE_RETRY_DELAY)).await.is_none() {
                    return;
                }
            }
        }
        // The run is removed before its followers are told. Otherwise one of them could ask for the report and hear
        // that the run is still going.
        self.queue.lock().remove(run);
        self.telemetry.record_run(&judged.report, &run.admission, waited, run.queued_at.elapsed());
        run.publish(RunEvent::Finished(Box::new(judged.report)));
        self.run_finished.send_replace(());
    }
}

fn keyed_run(
    tables: &Tables<'_>,
    principal: &Principal,
    key: &IdempotencyKey,
) -> Result<Option<String>, SchedulerError> {
    match tables.keyed_run(principal, key)? {
        Some((run, false)) => Err(SchedulerError::KeyReused { key: key.key.clone(), run }),
        found => Ok(found.map(|(run, _)| run)),
    }
}

impl Admitted {
    pub fn is_recorded(&self) -> bool {
        !matches!(self, Self::New(run) if run.admission.unrecorded)
    }

    pub fn id(&self) -> &str {
        match self {
            Self::New(run) => &run.admission.run,
            Self::Earlier(run) => run,
        }
    }
}

impl Follower {
    /// Do not call this again after `Finished` or `Failed`.
    pub async fn next(&mut self) -> RunEvent {
        let events = self.events.wait_for(|events| events.len() > self.seen).await.expect("the run holds the sender");
        self.seen += 1;
        // A client that leaves because the report could not be stored has not given up its run.
        self.cancels_on_drop &= !matches!(events[self.seen - 1], RunEvent::Failed(_));
        events[self.seen - 1].clone()
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        if self.cancels_on_drop {
            self.scheduler.cancel(std::slice::from_ref(&self.run));
        }
    }
}
