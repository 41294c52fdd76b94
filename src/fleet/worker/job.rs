//! One job on a worker. The worker fetches the blobs, judges the run, and keeps the job alive until the coordinator has
//! stored the report.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_nats::Subject;
use async_nats::jetstream::message::Acker;
use async_nats::jetstream::{AckKind, Message};
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::broadcast::Receiver;
use tokio::task::block_in_place;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::state::{RunPermit, Worker};
use crate::engine::{self, CANCELLED, JudgedRun, Plan, Progress};
use crate::error::{Context, Error, Result};
use crate::fleet::broker::Broker;
use crate::fleet::wire::{self, CoordinatorReply, JobMessage, JobUpdate, WorkerMessage, json};
use crate::messages;
use crate::model::{Admission, Cause, Digest, Environment, Execution, Report, ShownCase, Verdict};
use crate::rules::changes;
use crate::scheduler::tenant;
use crate::store::BlobHold;

/// How often the worker passes on the cases that have ended, and checks whether it has stalled.
const TICK: Duration = Duration::from_millis(100);
/// After a stall this long, a program may have hit its wall limit through no fault of its own.
const STALL: Duration = Duration::from_secs(1);
const FETCHES_AT_ONCE: usize = 16;
/// How many times the fetch of one blob is retried. The first retry is usually spent on asking the coordinator for it.
const MAX_REFETCHES: usize = 4;

struct HeldJob {
    worker: Arc<Worker>,
    job: JobMessage,
    /// The subject that the job's acknowledgements are sent to.
    reply: Option<Subject>,
    /// This is cancelled when the coordinator cancels the run, or when the worker stops.
    cancel: CancellationToken,
    /// This is cancelled once the coordinator no longer needs the job.
    finished: CancellationToken,
    progress: Mutex<CasesSoFar>,
    /// The time of the last tick, and the longest gap between two ticks.
    last_tick: Mutex<(Instant, Duration)>,
}

#[derive(Default)]
struct CasesSoFar {
    attempt: String,
    cases: Vec<ShownCase>,
    told: usize,
}

pub async fn run_to_completion(worker: Arc<Worker>, message: Message, permit: RunPermit) {
    let (cancellations, delivery) = (worker.cancellations.subscribe(), message.info().map_or(1, |info| info.delivered));
    let job: JobMessage = match serde_json::from_slice(&message.payload) {
        Ok(job) => job,
        Err(error) => {
            tracing::error!(message_id = messages::JOB_FAILED, "dropped a job that cannot be read: {error}");
            return drop(message.ack().await);
        }
    };
    let span = tracing::info_span!(parent: None, "run", run_id = job.run);
    let held = Arc::new(HeldJob {
        cancel: worker.scheduler.shutdown.cancel.child_token(),
        finished: CancellationToken::new(),
        reply: message.reply.clone(),
        progress: Mutex::new(CasesSoFar { attempt: new_attempt(), ..CasesSoFar::default() }),
        last_tick: Mutex::new((Instant::now(), Duration::ZERO)),
        worker,
        job,
    });
    drop(message);
    let acknowledgement = tokio::select! {
        acknowledgement = held.work(delivery, permit).instrument(span) => acknowledgement,
        _ = async { tokio::join!(held.extend_deadline(), held.send_progress(), held.watch_cancellations(cancellations)) } => None,
    };
    if let Some(acknowledgement) = acknowledgement {
        held.acknowledge(acknowledgement).await;
    }
}

fn new_attempt() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

fn executions(report: &Report) -> impl Iterator<Item = &Execution> {
    let cases = report.cases.iter().filter_map(ShownCase::whole);
    let of_cases = cases.flat_map(|case| case.checker.as_deref().into_iter().chain([&case.execution]));
    of_cases.chain(report.compile.iter().map(|compile| &compile.execution))
}

impl HeldJob {
    /// Judges the job and delivers its report. Returns the acknowledgement to send to the broker, if any.
    async fn work(self: &Arc<Self>, delivery: i64, permit: RunPermit) -> Option<AckKind> {
        let (Self { worker, job, .. }, tries) = (&**self, i64::from(self.job.tries));
        let (config, stop) = (&worker.link.config, &worker.scheduler.shutdown);
        self.send_heartbeat().await;
        let judged = match () {
            () if self.finished.is_cancelled() => return Some(AckKind::Ack),
            () if delivery > tries => Err(Error::new("none of its workers came back with a report")),
            // Judging gets its own task, because it blocks.
            () => tokio::spawn(self.clone().judge().in_current_span()).await.step("judge it").flatten(),
        };
        drop(permit);
        let stall = self.measure_stall();
        let failure = match &judged {
            _ if self.finished.is_cancelled() => return Some(AckKind::Ack),
            // The broker has given the job to another worker by now.
            _ if stall >= config.deadline() => {
                tracing::warn!(
                    message_id = messages::JOB_FAILED,
                    "gave up the run {}, as this host stood still for {stall:.1?}",
                    job.run
                );
                return None;
            }
            _ if stop.cancel.is_cancelled() => return Some(AckKind::Nak(None)),
            _ if self.cancel.is_cancelled() => None,
            Ok(it) if stall >= STALL && executions(&it.report).any(|it| it.cause == Cause::WallLimit) => {
                Some(format!("this host stood still for {stall:.1?}"))
            }
            Ok(it) if it.blames_the_problem => None,
            Ok(it) => it.report.error.clone(),
            Err(error) => Some(error.to_string()),
        };
        if delivery <= tries {
            worker.count(failure.is_some());
        }
        if let Some(failure) = &failure {
            let first_line = failure.lines().next().unwrap_or_default().escape_debug();
            tracing::warn!(
                message_id = messages::JOB_FAILED,
                attempts = delivery,
                "run {}: try {} has failed: {first_line}",
                job.run,
                delivery.min(tries)
            );
            if delivery < tries {
                let news = JobUpdate::Setback(job.lane.clone());
                worker
                    .link
                    .with(async |broker| {
                        self.send_update(&broker, String::new(), news, config.heartbeat_interval()).await
                    })
                    .await
                    .ok();
                return Some(if self.finished.is_cancelled() {
                    AckKind::Ack
                } else {
                    AckKind::Nak(Some(config.heartbeat_interval()))
                });
            }
        }
        let outcome = match (judged, failure) {
            (Ok(judged), failure) if failure.is_none() || judged.report.verdict == Verdict::JudgeError => Ok(judged),
            (_, Some(why)) => Err(format!("it failed in {tries} tries. {} says: {why}", config.host)),
            (_, None) => Err(CANCELLED.to_owned()),
        };
        self.deliver(&outcome).await;
        Some(AckKind::Ack)
    }

    async fn judge(self: Arc<Self>) -> Result<JudgedRun> {
        let (Worker { engine, cache, has_drifted, link, .. }, cancelled) =
            (&*self.worker, || Err(Error::new(CANCELLED)));
        let (admission, plan): (Admission, Plan) =
            link.with(async |broker| broker.unpack(&self.job.work).await).await?;
        let (blobs, hold) = (std::collections::BTreeSet::from_iter(plan.blobs()), engine.blobs().hold());
        let judging = async {
            blobs.iter().for_each(|&digest| hold.add(digest));
            let lacking: Vec<_> =
                block_in_place(|| blobs.iter().copied().filter(|&it| engine.blobs().verify(it).is_err()).collect());
            let fetches: Vec<_> = lacking.into_iter().map(|digest| self.fetch(digest, &hold)).collect();
            let fetches = stream::iter(fetches).buffer_unordered(FETCHES_AT_ONCE).try_collect::<()>().boxed();
            self.cancel.run_until_cancelled(fetches).await.unwrap_or_else(cancelled)?;
            let mut judged = self.judge_here(&admission, plan).await.inspect_err(|_| has_drifted.notify_one())?;
            let held = engine.blobs().hold();
            if let Some(output) = judged.output.as_mut().filter(|_| !admission.unrecorded) {
                let content = output.rewound().step("keep the output")?;
                block_in_place(|| engine.blobs().add(content, &held)).step("keep the output")?;
            }
            judged.report.unrecorded = admission.unrecorded;
            Ok(judged.keeping(held))
        };
        let judged: Result<JudgedRun> = judging.await;
        drop(hold);
        let output = judged.as_ref().ok().and_then(|judged| judged.report.stdout_digest());
        block_in_place(|| cache.after_use(engine.blobs(), blobs.into_iter().chain(output)));
        judged
    }

    /// Judges the plan. This fails if the host's environment differs from the plan's, before the run or after it.
    async fn judge_here(&self, admission: &Admission, plan: Plan) -> Result<JudgedRun> {
        let mut context = self.worker.engine.context(tenant(admission), self.cancel.clone());
        if context.settings.config.checker_limits != self.job.checker_limits {
            Arc::make_mut(&mut context.settings).config.checker_limits = self.job.checker_limits;
        }
        let (settings, wanted) = (&context.settings, plan.environment.clone());
        let check = |own: &Environment| match own.digest() == wanted.digest() {
            true => Ok(()),
            false => Err(Error::new(format!(
                "its environment differs: {}",
                changes::of_environment(&wanted, own).join(", ")
            ))),
        };
        let base = |id: &str| settings.base_environment(id);
        let own = plan.kind.environment(&settings.config, &plan.language, &wanted.run_limits(), base);
        check(&own.map_err(Error::new)?)?;
        let started = Instant::now();
        let judged = engine::judge(&context, &admission.run, plan, |progress| self.note(progress)).await;
        check(&judged.plan.environment)?;
        self.worker.scheduler.telemetry.record_run(&judged.report, admission, Duration::ZERO, started.elapsed());
        Ok(judged)
    }

    /// Fetches a blob. If the broker or the coordinator is unreachable, this waits for it to return.
    async fn fetch(&self, digest: Digest, hold: &BlobHold) -> Result<()> {
        let (Worker { engine, link, .. }, since) = (&*self.worker, Instant::now());
        let mut failures = 0;
        loop {
            let get = async |broker: Arc<Broker>| broker.get_blob(engine.blobs(), digest, hold).await;
            let subject = wire::blob_subject(&self.job.coordinator);
            let ask =
                async |broker: Arc<Broker>| broker.ask::<Result<()>>(subject, &digest, link.config.deadline()).await;
            let failure = match link.with(get).await {
                Ok(true) => return Ok(()),
                Ok(false) => {
                    link.with(ask).await.ok().map(|sent| sent.err().unwrap_or(Error::new("it never arrives whole")))
                }
                Err(error) => link.state.borrow().is_ok().then_some(error),
            };
            match failure {
                Some(_) if failures < MAX_REFETCHES => failures += 1,
                Some(error) => return Err(error).step(format_args!("fetch the blob {digest}")),
                None if self.has_waited_too_long(since) => return Err(Error::new(CANCELLED)),
                None => sleep(link.config.heartbeat_interval()).await,
            }
        }
    }

    /// Returns whether the worker has waited too long for the coordinator, and if so, drops the job. An outage must not
    /// cost a try, and a coordinator that still wants the run hands it over again.
    fn has_waited_too_long(&self, since: Instant) -> bool {
        let (config, stop) = (&self.worker.link.config, &self.worker.scheduler.shutdown);
        let patience = if stop.drain.is_cancelled() { config.deadline() } else { config.patience() };
        if stop.cancel.is_cancelled() || since.elapsed() >= patience {
            tracing::warn!(
                message_id = messages::JOB_FAILED,
                "gave up the run {}, as its coordinator is away",
                self.job.run
            );
            self.finished.cancel();
        }
        self.finished.is_cancelled()
    }

    async fn deliver(&self, outcome: &Result<JudgedRun, String>) {
        let (Worker { engine, link, .. }, since) = (&*self.worker, Instant::now());
        let send = async |broker: Arc<Broker>| {
            let news = match outcome {
                Ok(JudgedRun { report, .. }) => {
                    if let Some(output) = report.stdout_digest().filter(|_| !report.unrecorded) {
                        broker.put_blob(engine.blobs(), output).await?;
                    }
                    JobUpdate::Report(broker.pack(report).await?)
                }
                Err(why) => JobUpdate::Failed(why.clone()),
            };
            let attempt = self.progress.lock().attempt.clone();
            self.send_update(&broker, attempt, news, link.config.deadline()).await
        };
        loop {
            link.with(send).await.ok();
            if self.finished.is_cancelled() || self.has_waited_too_long(since) {
                return;
            }
            sleep(link.config.heartbeat_interval()).await;
        }
    }

    fn note(&self, event: Progress) {
        let mut progress = self.progress.lock();
        match event {
            Progress::Case(case) => progress.cases.push(case),
            _ if progress.cases.is_empty() => {}
            _ => *progress = CasesSoFar { attempt: new_attempt(), ..CasesSoFar::default() },
        }
    }

    /// Records a tick, and returns the longest time for which this process has stalled.
    fn measure_stall(&self) -> Duration {
        let mut last_tick = self.last_tick.lock();
        *last_tick = (Instant::now(), last_tick.1.max(last_tick.0.elapsed()));
        last_tick.1
    }

    async fn extend_deadline(&self) {
        let (config, mut told) = (&self.worker.link.config, Instant::now());
        loop {
            sleep(TICK).await;
            if self.measure_stall() >= config.deadline() {
                self.cancel.cancel();
            } else if told.elapsed() >= config.heartbeat_interval() {
                told = Instant::now();
                tokio::time::timeout(TICK, self.acknowledge(AckKind::Progress)).await.ok();
            }
        }
    }

    async fn send_progress(&self) {
        let mut told = Instant::now();
        loop {
            sleep(TICK).await;
            let has_news = {
                let progress = self.progress.lock();
                progress.told < progress.cases.len()
            };
            if has_news || told.elapsed() >= self.worker.link.config.heartbeat_interval() {
                told = Instant::now();
                self.send_heartbeat().await;
            }
        }
    }

    async fn watch_cancellations(&self, mut cancellations: Receiver<String>) {
        while !cancellations.recv().await.is_ok_and(|run| run == self.job.run) {}
        self.cancel.cancel();
    }

    /// Cases that are lost on the way, or are too large for one message, arrive later with the report.
    async fn send_heartbeat(&self) {
        let tell = async |broker: Arc<Broker>| {
            let (attempt, from, mut cases) = {
                let CasesSoFar { attempt, cases, told } = &mut *self.progress.lock();
                (attempt.clone(), *told, cases[std::mem::replace(told, cases.len())..].to_vec())
            };
            if json(&cases).len() > broker.max_inline() {
                cases.clear();
            }
            self.send_update(&broker, attempt, JobUpdate::Alive(from, cases), broker.config.heartbeat_interval()).await
        };
        self.worker.link.with(tell).await.ok();
    }

    async fn send_update(&self, broker: &Broker, attempt: String, news: JobUpdate, within: Duration) -> Result<()> {
        let JobMessage { run, coordinator, binding, .. } = &self.job;
        let message =
            WorkerMessage { run: run.clone(), binding: *binding, host: broker.config.host.clone(), attempt, news };
        if broker.ask::<CoordinatorReply>(wire::message_subject(coordinator), &message, within).await?
            == CoordinatorReply::Over
        {
            self.finished.cancel();
            self.cancel.cancel();
        }
        Ok(())
    }

    /// A failure is ignored, because a lost acknowledgement only causes another delivery.
    async fn acknowledge(&self, kind: AckKind) {
        let send = async |broker: Arc<Broker>| {
            Acker::new(broker.jetstream.clone(), self.reply.clone()).ack_with(kind).await.step("acknowledge a job")?;
            broker.client.flush().await.step("acknowledge a job")
        };
        self.worker.link.with(send).await.ok();
    }
}
