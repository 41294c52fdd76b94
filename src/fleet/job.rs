//! One job on a worker: it fetches the blobs, judges, and keeps the job alive until the coordinator has stored the report.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_nats::Subject;
use async_nats::jetstream::message::Acker;
use async_nats::jetstream::{AckKind, Message};
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::sync::broadcast::Receiver;
use tokio::task::block_in_place;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::broker::Broker;
use super::wire::{self, Answer, Job, News, Word, json};
use super::worker::{Turn, Worker};
use crate::api::Event;
use crate::judge::{CANCELLED, Judged, Plan};
use crate::messages;
use crate::model::{Admission, Cause, Digest, Execution, Report, ShownCase, Verdict};
use crate::store::Hold;
use crate::sys::{Context, Error, Result, lock};

/// How often cases that have ended are passed on, and a stall would be seen.
const PULSE: Duration = Duration::from_millis(100);
/// After a stall this long, a wall limit may have been met through no fault of the program's.
const STALL: Duration = Duration::from_secs(1);
const FETCHES_AT_ONCE: usize = 16;
/// For each blob. The first is mostly spent on asking the coordinator for it.
const MOST_REFETCHES: usize = 4;

struct Held {
    worker: Arc<Worker>,
    job: Job,
    /// Where its acknowledgements go.
    reply: Option<Subject>,
    /// By the coordinator, or as the worker stops.
    cancel: CancellationToken,
    /// It is set once the coordinator has no more use for the job.
    over: CancellationToken,
    progress: Mutex<Progress>,
    /// When the pulse last beat, and the longest that it has been late.
    pulse: Mutex<(Instant, Duration)>,
}

#[derive(Default)]
struct Progress {
    attempt: String,
    cases: Vec<ShownCase>,
    told: usize,
}

pub async fn see_through(worker: Arc<Worker>, message: Message, turn: Turn) {
    let (cancellations, delivery) = (worker.cancellations.subscribe(), message.info().map_or(1, |info| info.delivered));
    let job: Job = match serde_json::from_slice(&message.payload) {
        Ok(job) => job,
        Err(error) => {
            tracing::error!(message_id = messages::JOB_FAILED, "dropped a job that cannot be read: {error}");
            return drop(message.ack().await);
        }
    };
    let span = tracing::info_span!(parent: None, "run", run_id = job.run);
    let held = Arc::new(Held {
        cancel: worker.judge.stop.cancel.child_token(),
        over: CancellationToken::new(),
        reply: message.reply.clone(),
        progress: Mutex::new(Progress { attempt: new_attempt(), ..Progress::default() }),
        pulse: Mutex::new((Instant::now(), Duration::ZERO)),
        worker,
        job,
    });
    drop(message);
    let last_word = tokio::select! {
        last_word = held.work(delivery, turn).instrument(span) => last_word,
        _ = async { tokio::join!(held.keep_alive(), held.keep_in_touch(), held.heed(cancellations)) } => None,
    };
    if let Some(last_word) = last_word {
        held.acknowledge(last_word).await;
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

impl Held {
    /// Gives what the broker is to be told.
    async fn work(self: &Arc<Self>, delivery: i64, turn: Turn) -> Option<AckKind> {
        let (Self { worker, job, .. }, tries) = (&**self, i64::from(self.job.tries));
        let (config, stop) = (&worker.link.config, &worker.judge.stop);
        self.show_life().await;
        let judged = match () {
            () if self.over.is_cancelled() => return Some(AckKind::Ack),
            () if delivery > tries => Err(Error("none of its workers came back with a report".into())),
            // A task of its own, since judging blocks.
            () => tokio::spawn(self.clone().judge().in_current_span()).await.step("judge it").flatten(),
        };
        drop(turn);
        let stall = self.feel_pulse();
        let failure = match &judged {
            _ if self.over.is_cancelled() => return Some(AckKind::Ack),
            // The broker has given the job to another by now.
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
            Err(error) => Some(error.0.clone()),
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
                let news = News::Setback(job.lane.clone());
                worker.link.with(async |broker| self.say(&broker, String::new(), news, config.beat()).await).await.ok();
                return Some(if self.over.is_cancelled() { AckKind::Ack } else { AckKind::Nak(Some(config.beat())) });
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

    async fn judge(self: Arc<Self>) -> Result<Judged> {
        let (Worker { judge, cache, has_drifted, link, .. }, cancelled) =
            (&*self.worker, || Err(Error(CANCELLED.into())));
        let (admission, plan): (Admission, Plan) =
            link.with(async |broker| broker.unpack(&self.job.work).await).await?;
        let (blobs, hold) = (std::collections::BTreeSet::from_iter(plan.blobs()), judge.store.blobs.hold());
        let judging = async {
            blobs.iter().for_each(|&digest| hold.add(digest));
            let lacking: Vec<_> =
                block_in_place(|| blobs.iter().copied().filter(|&it| judge.store.blobs.verify(it).is_err()).collect());
            let fetches: Vec<_> = lacking.into_iter().map(|digest| self.fetch(digest, &hold)).collect();
            let fetches = stream::iter(fetches).buffer_unordered(FETCHES_AT_ONCE).try_collect::<()>().boxed();
            self.cancel.run_until_cancelled(fetches).await.unwrap_or_else(cancelled)?;
            let run = (&admission, plan, self.job.checker_limits);
            let judged = judge.judge_for_another(run, self.cancel.clone(), |event| self.note(event)).await;
            judged.inspect_err(|_| has_drifted.notify_one())
        };
        let judged = judging.await;
        drop(hold);
        let output = judged.as_ref().ok().and_then(|judged| judged.report.stdout_digest());
        block_in_place(|| cache.after_use(&judge.store.blobs, blobs.into_iter().chain(output)));
        judged
    }

    /// It waits out a broker or a coordinator that is away.
    async fn fetch(&self, digest: Digest, hold: &Hold) -> Result<()> {
        let (Worker { judge, link, .. }, since) = (&*self.worker, Instant::now());
        let mut failures = 0;
        loop {
            let get = async |broker: Arc<Broker>| broker.get_blob(&judge.store.blobs, digest, hold).await;
            let subject = wire::blob_subject(&self.job.coordinator);
            let ask =
                async |broker: Arc<Broker>| broker.ask::<Result<()>>(subject, &digest, link.config.deadline()).await;
            let failure = match link.with(get).await {
                Ok(true) => return Ok(()),
                Ok(false) => {
                    link.with(ask).await.ok().map(|sent| sent.err().unwrap_or(Error("it never arrives whole".into())))
                }
                Err(error) => link.state.borrow().is_ok().then_some(error),
            };
            match failure {
                Some(_) if failures < MOST_REFETCHES => failures += 1,
                Some(error) => return Err(error).step(format_args!("fetch the blob {digest}")),
                None if self.is_out_of_patience(since) => return Err(Error(CANCELLED.into())),
                None => sleep(link.config.beat()).await,
            }
        }
    }

    /// If so it drops the job. An outage must cost no try, and a coordinator that still wants the run hands it over anew.
    fn is_out_of_patience(&self, since: Instant) -> bool {
        let (config, stop) = (&self.worker.link.config, &self.worker.judge.stop);
        let patience = if stop.drain.is_cancelled() { config.deadline() } else { config.patience() };
        if stop.cancel.is_cancelled() || since.elapsed() >= patience {
            tracing::warn!(
                message_id = messages::JOB_FAILED,
                "gave up the run {}, as its coordinator is away",
                self.job.run
            );
            self.over.cancel();
        }
        self.over.is_cancelled()
    }

    async fn deliver(&self, outcome: &std::result::Result<Judged, String>) {
        let (Worker { judge, link, .. }, since) = (&*self.worker, Instant::now());
        let send = async |broker: Arc<Broker>| {
            let news = match outcome {
                Ok(Judged { report, .. }) => {
                    if let Some(output) = report.stdout_digest() {
                        broker.put_blob(&judge.store.blobs, output).await?;
                    }
                    News::Report(broker.pack(report).await?)
                }
                Err(why) => News::Failed(why.clone()),
            };
            let attempt = lock(&self.progress).attempt.clone();
            self.say(&broker, attempt, news, link.config.deadline()).await
        };
        loop {
            link.with(send).await.ok();
            if self.over.is_cancelled() || self.is_out_of_patience(since) {
                return;
            }
            sleep(link.config.beat()).await;
        }
    }

    fn note(&self, event: Event) {
        let mut progress = lock(&self.progress);
        match event {
            Event::Case(case) => progress.cases.push(case),
            _ if progress.cases.is_empty() => {}
            _ => *progress = Progress { attempt: new_attempt(), ..Progress::default() },
        }
    }

    /// Gives the longest time that this process has stood still.
    fn feel_pulse(&self) -> Duration {
        let mut pulse = lock(&self.pulse);
        *pulse = (Instant::now(), pulse.1.max(pulse.0.elapsed()));
        pulse.1
    }

    async fn keep_alive(&self) {
        let (config, mut told) = (&self.worker.link.config, Instant::now());
        loop {
            sleep(PULSE).await;
            if self.feel_pulse() >= config.deadline() {
                self.cancel.cancel();
            } else if told.elapsed() >= config.beat() {
                told = Instant::now();
                tokio::time::timeout(PULSE, self.acknowledge(AckKind::Progress)).await.ok();
            }
        }
    }

    async fn keep_in_touch(&self) {
        let mut told = Instant::now();
        loop {
            sleep(PULSE).await;
            let has_news = {
                let progress = lock(&self.progress);
                progress.told < progress.cases.len()
            };
            if has_news || told.elapsed() >= self.worker.link.config.beat() {
                told = Instant::now();
                self.show_life().await;
            }
        }
    }

    async fn heed(&self, mut cancellations: Receiver<String>) {
        while !cancellations.recv().await.is_ok_and(|run| run == self.job.run) {}
        self.cancel.cancel();
    }

    /// Cases that are lost on the way, or too large for it, come with the report.
    async fn show_life(&self) {
        let tell = async |broker: Arc<Broker>| {
            let (attempt, from, mut cases) = {
                let Progress { attempt, cases, told } = &mut *lock(&self.progress);
                (attempt.clone(), *told, cases[std::mem::replace(told, cases.len())..].to_vec())
            };
            if json(&cases).len() > broker.most_inline() {
                cases.clear();
            }
            self.say(&broker, attempt, News::Alive(from, cases), broker.config.beat()).await
        };
        self.worker.link.with(tell).await.ok();
    }

    async fn say(&self, broker: &Broker, attempt: String, news: News, within: Duration) -> Result<()> {
        let Job { run, coordinator, binding, .. } = &self.job;
        let word = Word { run: run.clone(), binding: *binding, host: broker.config.host.clone(), attempt, news };
        if broker.ask::<Answer>(wire::word_subject(coordinator), &word, within).await? == Answer::Over {
            self.over.cancel();
            self.cancel.cancel();
        }
        Ok(())
    }

    /// One that is lost costs only another delivery.
    async fn acknowledge(&self, kind: AckKind) {
        let send = async |broker: Arc<Broker>| {
            Acker::new(broker.jetstream.clone(), self.reply.clone()).ack_with(kind).await.step("acknowledge a job")?;
            broker.client.flush().await.step("acknowledge a job")
        };
        self.worker.link.with(send).await.ok();
    }
}
