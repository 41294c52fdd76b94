//! A worker. It pulls jobs from its lane as slots come free, and listens for cancellations.

mod cache;
mod heartbeat;
mod job;
mod state;

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_nats::jetstream::consumer::{PullConsumer, pull};
use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::sync::{Notify, broadcast, watch};
use tokio::task::block_in_place;
use tokio::time::{sleep, sleep_until, timeout};

use self::cache::BlobCache;
use self::state::{RunPermit, Worker};
use super::broker::{Broker, BrokerLink};
use super::offer::Offer;
use super::wire::{self, Track};
use crate::engine::Engine;
use crate::error::{Context, Error, Result};
use crate::scheduler::Scheduler;

/// How often a worker that is full of bulk work polls for a live job. An idle worker waits at the broker instead, and
/// so gets the job first.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long the broker keeps the consumer of a lane that nobody pulls from.
const LANE_IDLE_TIMEOUT: Duration = Duration::from_secs(86_400);

pub fn start(link: BrokerLink, engine: Arc<Engine>, scheduler: Arc<Scheduler>) -> Result<()> {
    let (surveyed, offer) = watch::channel(None);
    let worker = Arc::new(Worker {
        cache: block_in_place(|| BlobCache::open(engine.blobs(), link.config.blob_cache))?,
        engine,
        scheduler: scheduler.clone(),
        link,
        offer,
        has_drifted: Notify::new(),
        running: watch::Sender::default(),
        cancellations: broadcast::Sender::new(4_096),
        backoff: Mutex::new((0, Instant::now())),
    });
    tokio::spawn(worker.clone().scan_toolchains(surveyed));
    let own = worker.clone();
    tokio::spawn(async move { own.link.on_each_connection(|broker| own.forward_cancellations(broker)).await });
    let own = worker.clone();
    tokio::spawn(async move { own.link.on_each_connection(|broker| own.clear_caches_on_request(broker)).await });
    scheduler.shutdown.tasks.spawn(async move {
        let (own, link) = (&worker, &worker.link);
        let [live, bulk, express] =
            [Track::Live, Track::Bulk, Track::Express].map(|track| link.on_each_connection(move |broker| own.pull(broker, track)));
        let without_broker = async {
            own.scheduler.shutdown.drain.cancelled().await;
            link.state.clone().wait_for(Result::is_err).await.ok();
        };
        tokio::select! {
            _ = async { tokio::join!(live, bulk, express, link.on_each_connection(|broker| own.publish_offers(broker))) } => {}
            () = without_broker => {}
        }
    });
    Ok(())
}

impl Worker {
    /// Pulls the jobs of one track. At most as many live jobs are in progress as there are slots, and a bulk job is pulled
    /// only when a slot is free. Express jobs come on top of those, and the engine then shares the slots among all.
    async fn pull(self: &Arc<Self>, broker: Arc<Broker>, track: Track) -> Result<()> {
        let (slots, drain) = (self.engine.slots(), &self.scheduler.shutdown.drain);
        let (mut running, mut offer) = (self.running.subscribe(), self.offer.clone());
        let mut joined: Option<(String, PullConsumer)> = None;
        offer.mark_changed();
        loop {
            let room = async {
                let has_room = |&[live, bulk, express]: &[usize; 3]| match track {
                    Track::Live => live < slots,
                    Track::Bulk => live + bulk + express < slots,
                    Track::Express => express < 4 * slots,
                };
                running.wait_for(has_room).await.ok();
                let until = self.backoff.lock().1;
                if until > Instant::now() {
                    sleep_until(until.into()).await;
                }
                running
                    .wait_for(has_room)
                    .await
                    .is_ok_and(|now| track != Track::Express && now.iter().sum::<usize>() >= slots)
            };
            let Some(is_full) = drain.run_until_cancelled(room).await.filter(|_| !drain.is_cancelled()) else {
                return Ok(());
            };
            if offer.has_changed().unwrap_or(false) {
                let lane = offer.borrow_and_update().as_ref().map(Offer::lane);
                if let Some(lane) = lane.filter(|lane| joined.as_ref().is_none_or(|(own, _)| own != lane)) {
                    joined = Some((lane.clone(), join(&broker, &lane, track).await?));
                }
            }
            let Some((_, consumer)) = &joined else {
                sleep(POLL_INTERVAL).await;
                continue;
            };
            // A pull is never abandoned. Otherwise the job that it receives would be stuck until the deadline.
            let pulled = match is_full {
                true => consumer.fetch().max_messages(1).messages().await,
                false => consumer.batch().max_messages(1).expires(broker.config.heartbeat_interval()).messages().await,
            };
            let next = timeout(broker.config.deadline(), pulled.step("ask for a job")?.next()).await;
            match next.step("get a job")?.transpose().step("get a job")? {
                Some(message) => drop(self.scheduler.shutdown.tasks.spawn(job::run_to_completion(
                    self.clone(),
                    message,
                    RunPermit::take(self, track),
                ))),
                None if is_full => drop(timeout(POLL_INTERVAL, running.changed()).await),
                None => {}
            }
        }
    }

    /// The coordinator asks for this after an erasure.
    async fn clear_caches_on_request(&self, broker: Arc<Broker>) -> Result<()> {
        let mut requests = broker.client.subscribe(wire::CLEAR).await.step("listen for erasures")?;
        while requests.next().await.is_some() {
            // A job that the erasure has cancelled may still hold its source, so this is done again after it has ended.
            for pause in [Duration::ZERO, broker.config.deadline()] {
                sleep(pause).await;
                block_in_place(|| {
                    self.cache.clear(self.engine.blobs());
                    self.engine.drop_orphaned_builds();
                });
            }
        }
        Err(Error::new("the erasures have ended"))
    }

    async fn forward_cancellations(&self, broker: Arc<Broker>) -> Result<()> {
        let mut messages = broker.client.subscribe(wire::CANCEL).await.step("listen for cancellations")?;
        while let Some(message) = messages.next().await {
            self.cancellations.send(String::from_utf8_lossy(&message.payload).into_owned()).ok();
        }
        Err(Error::new("the cancellations have ended"))
    }
}

/// The workers of a lane share one consumer for each track.
async fn join(broker: &Broker, lane: &str, track: Track) -> Result<PullConsumer> {
    let config = pull::Config {
        durable_name: Some(format!("{lane}-{track}")),
        filter_subject: wire::job_subject(lane, track, ">"),
        ack_wait: broker.config.deadline(),
        max_waiting: 100_000,
        max_ack_pending: -1,
        inactive_threshold: LANE_IDLE_TIMEOUT,
        ..Default::default()
    };
    broker.jetstream.create_consumer_on_stream(config, wire::JOBS).await.step("join its lane of the work queue")
}
