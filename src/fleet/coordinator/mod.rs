//! A coordinator. It is the scheduler's executor, follows the list of workers, passes their messages on to each run's
//! handover, and sends them blobs.

mod adoption;
mod express;
mod handover;
mod roster;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use async_nats::Message;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::{Semaphore, oneshot};

pub use self::adoption::AdoptError;
use self::handover::Dispatcher;
use self::roster::Roster;
use super::broker::{Broker, BrokerLink};
use super::wire::{self, CoordinatorReply, WorkerMessage, json};
use crate::api::{AdoptRequest, Adopted};
use crate::engine::{Engine, JudgedRun, Plan, PlanError, Settings};
use crate::error::{Context, Error, Result};
use crate::model::{AuditInfo, Digest, Environment};
use crate::scheduler::{Capacity, Executor, Scheduler, SchedulerError, Shutdown, StartedRun};
use crate::store::Store;

pub struct Coordinator {
    link: BrokerLink,
    store: Arc<Store>,
    dispatcher: Dispatcher,
    /// These locks are indexed by the first byte of a blob's digest, so that a blob that many workers ask for is sent
    /// once.
    sending: [Semaphore; 256],
}

impl Executor for Coordinator {
    fn base_environment(&self, settings: &Settings, language: &str) -> Result<Environment, PlanError> {
        Ok(self.roster().usable(&settings.config, language)?.adoption.environment.clone())
    }

    fn check_available(&self, settings: &Settings, plan: &Plan) -> Result<(), PlanError> {
        let (_, needs) = self.roster().needs(&settings.config, plan)?;
        self.roster().lanes(&needs, Instant::now()).map(drop).map_err(PlanError::Toolchain)
    }

    /// With two runs for each slot, the broker always has the next job ready for a slot.
    fn capacity(&self) -> Capacity {
        let (slots, busy_slots) = self.roster().slots();
        Capacity { slots, busy_slots, concurrent_runs: (2 * slots).max(1) }
    }

    fn execute<'a>(&'a self, run: StartedRun<'a>) -> BoxFuture<'a, Result<JudgedRun, SchedulerError>> {
        self.dispatcher.run_to_completion(run).boxed()
    }
}

impl Coordinator {
    pub fn new(link: BrokerLink, store: Arc<Store>, engine: Arc<Engine>, shutdown: Shutdown) -> Result<Self> {
        let adoptions = store.read(|tables| tables.current_environments()).step("read the current environments")?;
        let roster = Roster::new((*link.config).clone(), adoptions);
        let dispatcher = Dispatcher::new(link.clone(), roster, engine, shutdown);
        Ok(Self { link, store, dispatcher, sending: [1; 256].map(Semaphore::new) })
    }

    pub fn start(self: &Arc<Self>, scheduler: &Arc<Scheduler>) {
        tokio::spawn(self.clone().track_workers(scheduler.clone()));
        let (own, scheduler) = (self.clone(), scheduler.clone());
        tokio::spawn(async move { own.link.on_each_connection(|broker| own.serve(&scheduler, broker)).await });
    }

    pub fn roster(&self) -> &Roster {
        &self.dispatcher.roster
    }

    pub fn adopt(&self, request: AdoptRequest, act: &AuditInfo) -> Result<Adopted, AdoptError> {
        adoption::adopt(self.roster(), &self.store, &self.dispatcher.engine.settings().config, request, act)
    }

    async fn track_workers(self: Arc<Self>, scheduler: Arc<Scheduler>) {
        let mut state = self.link.state.clone();
        loop {
            self.roster().set_broker(
                state.borrow_and_update().clone().map(|_| Instant::now()).map_err(|error| error.to_string()),
            );
            while tokio::time::timeout(self.link.config.heartbeat_interval(), state.changed()).await.is_err() {
                self.roster().take_census(Instant::now());
                scheduler.dispatch();
            }
        }
    }

    async fn serve(self: &Arc<Self>, scheduler: &Arc<Scheduler>, broker: Arc<Broker>) -> Result<()> {
        tokio::try_join!(self.follow_hosts(scheduler, &broker), self.listen(scheduler, &broker)).map(drop)
    }

    async fn follow_hosts(&self, scheduler: &Arc<Scheduler>, broker: &Broker) -> Result<()> {
        loop {
            self.follow_hosts_until_silence(scheduler, broker).await?;
        }
    }

    /// A watch lives on one server of a cluster, and gives no sign when that server stops. So a silent watch is replaced.
    async fn follow_hosts_until_silence(&self, scheduler: &Arc<Scheduler>, broker: &Broker) -> Result<()> {
        let mut entries = broker.hosts.watch_with_history(">").await.step("follow the list of hosts")?;
        let (mut known, max_silence) = (HashSet::new(), 3 * broker.config.heartbeat_interval());
        while let Ok(next) = tokio::time::timeout(max_silence, entries.next()).await {
            let entry =
                next.ok_or_else(|| Error::new("the list of hosts has ended"))?.step("follow the list of hosts")?;
            // A host's first entry may be old, so its age comes from the broker's timestamp. Later entries count as
            // new.
            let (is_first, now) = (known.insert(entry.key.clone()), Instant::now());
            let age = SystemTime::from(entry.created).elapsed().ok().filter(|_| is_first).unwrap_or_default();
            match serde_json::from_slice(&entry.value) {
                Ok(offer) => self.roster().record_offer(offer, now.checked_sub(age).unwrap_or(now), now),
                Err(error) if is_first && !entry.value.is_empty() => {
                    tracing::warn!(
                        "the worker {:?} gets no work, as its judged may be another version: {error}",
                        entry.key
                    );
                }
                Err(_) => {}
            }
            scheduler.dispatch();
        }
        Ok(())
    }

    async fn listen(self: &Arc<Self>, scheduler: &Arc<Scheduler>, broker: &Arc<Broker>) -> Result<()> {
        let [updates, blobs] =
            [wire::message_subject, wire::blob_subject].map(|subject| subject(&self.link.config.host));
        let subscribe =
            async |subject: &String| broker.client.subscribe(subject.clone()).await.step("listen for workers");
        let mut messages = futures_util::stream::select(subscribe(&updates).await?, subscribe(&blobs).await?);
        while let Some(Message { subject, reply, payload, .. }) = messages.next().await {
            let Some(reply) = reply else { continue };
            let (own, scheduler, broker) = (self.clone(), scheduler.clone(), broker.clone());
            let answer = match subject.as_str() == updates {
                true if payload.is_empty() => Ok(std::future::ready(Vec::new()).boxed()),
                true => serde_json::from_slice(&payload)
                    .map(|message| own.forward(scheduler, message).map(|it| json(&it)).boxed()),
                false => {
                    serde_json::from_slice(&payload).map(|digest| own.send_blob(digest).map(|it| json(&it)).boxed())
                }
            };
            match answer {
                // A worker that gets no answer asks again.
                Ok(answer) => {
                    drop(tokio::spawn(async move { broker.client.publish(reply, answer.await.into()).await }))
                }
                Err(error) => tracing::warn!("cannot read a worker's message: {error}"),
            }
        }
        Err(Error::new("the workers' messages have ended"))
    }

    /// Passes a worker's message to its run. The message is in the run's inbox when this returns, so messages stay in
    /// order.
    fn forward(
        &self,
        scheduler: Arc<Scheduler>,
        message: WorkerMessage,
    ) -> impl Future<Output = CoordinatorReply> + use<> {
        let (run, (sender, answer)) = (message.run.clone(), oneshot::channel());
        let inbox = self.dispatcher.inboxes.lock().get(&run).cloned();
        inbox.and_then(|inbox| inbox.send((message, sender)).ok());
        answer.map(move |answer| {
            answer.unwrap_or_else(|_| scheduler.find(&run).map_or(CoordinatorReply::Over, |_| CoordinatorReply::Wanted))
        })
    }

    async fn send_blob(self: Arc<Self>, digest: Digest) -> Result<()> {
        let first_byte = usize::from_str_radix(&digest.hex()[..2], 16).expect("it is hex");
        let _turn = self.sending[first_byte].acquire().await;
        self.link.with(async |broker| broker.put_blob(&self.store.blobs, digest).await).await
    }
}
