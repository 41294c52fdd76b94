//! A worker's standing work: it pulls jobs from its lane as slots come free, and hears of cancellations.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_nats::jetstream::consumer::{PullConsumer, pull};
use futures_util::StreamExt;
use tokio::sync::{Notify, broadcast, watch};
use tokio::task::block_in_place;
use tokio::time::{sleep, sleep_until, timeout};

use super::broker::{Broker, Link};
use super::cache::Cache;
use super::{job, wire};
use crate::judge::Judge;
use crate::model::{Offer, Priority};
use crate::sys::{Context, Error, Result, lock};

/// How often a worker that is full of bulk work looks for a live job. An idle one, which waits for it, gets it first.
const GLANCE: Duration = Duration::from_millis(100);
/// How long the broker keeps the consumer of a lane that nobody pulls from.
const LANE_LIFE: Duration = Duration::from_secs(86_400);

pub struct Worker {
    pub judge: Arc<Judge>,
    pub link: Link,
    pub cache: Cache,
    /// `None` until the toolchains have been found.
    pub offer: watch::Receiver<Option<Offer>>,
    pub has_drifted: Notify,
    /// The runs that have a turn here, by priority.
    pub running: watch::Sender<[usize; 2]>,
    pub cancellations: broadcast::Sender<String>,
    /// How many jobs have failed in a row, and until when none is taken for that.
    rest: Mutex<(u32, Instant)>,
}

/// A run's share of the slots, until this is dropped.
pub struct Turn(Arc<Worker>, Priority);

pub fn start(judge: &Arc<Judge>, link: Link) -> Result<()> {
    let (surveyed, offer) = watch::channel(None);
    let worker = Arc::new(Worker {
        judge: judge.clone(),
        cache: block_in_place(|| Cache::open(&judge.store.blobs, link.config.blob_cache))?,
        link,
        offer,
        has_drifted: Notify::new(),
        running: watch::Sender::default(),
        cancellations: broadcast::Sender::new(4_096),
        rest: Mutex::new((0, Instant::now())),
    });
    tokio::spawn(worker.clone().survey(surveyed));
    let own = worker.clone();
    tokio::spawn(async move { own.link.on_each(|broker| own.hear_cancellations(broker)).await });
    judge.work.spawn(async move {
        let (own, link) = (&worker, &worker.link);
        let [live, bulk] = Priority::ALL.map(|priority| link.on_each(move |broker| own.pull(broker, priority)));
        let without_broker = async {
            own.judge.stop.drain.cancelled().await;
            link.state.clone().wait_for(Result::is_err).await.ok();
        };
        tokio::select! {
            _ = async { tokio::join!(live, bulk, link.on_each(|broker| own.attend(broker))) } => {}
            () = without_broker => {}
        }
    });
    Ok(())
}

impl Worker {
    /// After a failure it leaves the next jobs to others, or a broken worker would use up their tries faster than any.
    pub fn count(&self, has_failed: bool) {
        let (config, mut rest) = (&self.link.config, lock(&self.rest));
        rest.0 = if has_failed { rest.0.saturating_add(1) } else { 0 };
        rest.1 = Instant::now() + (2 * config.beat() * rest.0).min(config.deadline());
    }

    /// As on one host, each priority has as many runs going as there are slots. A bulk job waits for a slot that is free.
    async fn pull(self: &Arc<Self>, broker: Arc<Broker>, priority: Priority) -> Result<()> {
        let (slots, drain) = (self.judge.slots(), &self.judge.stop.drain);
        let (mut running, mut offer) = (self.running.subscribe(), self.offer.clone());
        let mut joined: Option<(String, PullConsumer)> = None;
        offer.mark_changed();
        loop {
            let room = async {
                let has_room =
                    |&[live, bulk]: &[usize; 2]| live + bulk * usize::from(priority == Priority::Bulk) < slots;
                running.wait_for(has_room).await.ok();
                let until = lock(&self.rest).1;
                if until > Instant::now() {
                    sleep_until(until.into()).await;
                }
                running.wait_for(has_room).await.is_ok_and(|now| now[0] + now[1] >= slots)
            };
            let Some(is_full) = drain.run_until_cancelled(room).await.filter(|_| !drain.is_cancelled()) else {
                return Ok(());
            };
            if offer.has_changed().unwrap_or(false) {
                let lane = offer.borrow_and_update().as_ref().map(Offer::lane);
                if let Some(lane) = lane.filter(|lane| joined.as_ref().is_none_or(|(own, _)| own != lane)) {
                    joined = Some((lane.clone(), join(&broker, &lane, priority).await?));
                }
            }
            let Some((_, consumer)) = &joined else {
                sleep(GLANCE).await;
                continue;
            };
            // A pull is never given up, or the job that it gets would wait out the deadline.
            let pulled = match is_full {
                true => consumer.fetch().max_messages(1).messages().await,
                false => consumer.batch().max_messages(1).expires(broker.config.beat()).messages().await,
            };
            let next = timeout(broker.config.deadline(), pulled.step("ask for a job")?.next()).await;
            match next.step("get a job")?.transpose().step("get a job")? {
                Some(message) => {
                    drop(self.judge.work.spawn(job::see_through(self.clone(), message, Turn::take(self, priority))))
                }
                None if is_full => drop(timeout(GLANCE, running.changed()).await),
                None => {}
            }
        }
    }

    async fn hear_cancellations(&self, broker: Arc<Broker>) -> Result<()> {
        let mut messages = broker.client.subscribe(wire::CANCEL).await.step("listen for cancellations")?;
        while let Some(message) = messages.next().await {
            self.cancellations.send(String::from_utf8_lossy(&message.payload).into_owned()).ok();
        }
        Err(Error("the cancellations have ended".into()))
    }
}

/// The workers of a lane share one consumer for each priority.
async fn join(broker: &Broker, lane: &str, priority: Priority) -> Result<PullConsumer> {
    let config = pull::Config {
        durable_name: Some(format!("{lane}-{priority}")),
        filter_subject: wire::job_subject(lane, priority, ">"),
        ack_wait: broker.config.deadline(),
        max_waiting: 100_000,
        max_ack_pending: -1,
        inactive_threshold: LANE_LIFE,
        ..Default::default()
    };
    broker.jetstream.create_consumer_on_stream(config, wire::JOBS).await.step("join its lane of the work queue")
}

impl Turn {
    fn take(worker: &Arc<Worker>, priority: Priority) -> Self {
        let turn = Self(worker.clone(), priority);
        turn.count(1);
        turn
    }

    fn count(&self, change: isize) {
        self.0.running.send_modify(|running| {
            running[self.1 as usize] = running[self.1 as usize].saturating_add_signed(change);
            self.0.judge.set_live_runs(running[Priority::Live as usize]);
        });
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.count(-1);
    }
}
