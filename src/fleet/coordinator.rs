//! A coordinator's standing work: it follows the list of hosts, passes on what workers say, and sends them blobs.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

use async_nats::Message;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::{Semaphore, mpsc, oneshot};

use super::broker::{Broker, Link};
use super::handover;
use super::wire::{self, Answer, Word, json};
use crate::api::Fault;
use crate::judge::{Delegate, Delegated, Judge, Judged, Roster};
use crate::model::Digest;
use crate::sys::{Context, Error, Result, lock};

/// With no answer through the sender, the answer is whether the run is still unfinished once that is dropped.
pub type Letter = (Word, oneshot::Sender<Answer>);

pub struct Coordinator {
    pub link: Link,
    pub roster: Arc<Roster>,
    /// Of each run that has been handed over.
    pub letterboxes: Mutex<HashMap<String, mpsc::UnboundedSender<Letter>>>,
    /// How many of those each lane has.
    pub loads: Mutex<HashMap<String, usize>>,
    /// By a digest's first byte, so that a blob which many ask for is sent once.
    sending: [Semaphore; 256],
}

impl Delegate for Coordinator {
    fn judge<'a>(&'a self, run: Delegated<'a>) -> BoxFuture<'a, std::result::Result<Judged, Fault>> {
        handover::see_through(self, run).boxed()
    }
}

pub fn start(judge: &Arc<Judge>, link: Link) {
    let roster = judge.settings().roster.clone().expect("a coordinator has one");
    let (letterboxes, loads) = Default::default();
    let coordinator = Arc::new(Coordinator { link, roster, letterboxes, loads, sending: [1; 256].map(Semaphore::new) });
    judge.delegate_to(coordinator.clone());
    tokio::spawn(coordinator.clone().keep_count(judge.clone()));
    let judge = judge.clone();
    tokio::spawn(async move { coordinator.link.on_each(|broker| coordinator.serve(&judge, broker)).await });
}

impl Coordinator {
    async fn keep_count(self: Arc<Self>, judge: Arc<Judge>) {
        let mut state = self.link.state.clone();
        loop {
            self.roster.set_broker(state.borrow_and_update().clone().map(|_| Instant::now()).map_err(|error| error.0));
            while tokio::time::timeout(self.link.config.beat(), state.changed()).await.is_err() {
                self.roster.take_census(Instant::now());
                judge.dispatch();
            }
        }
    }

    async fn serve(self: &Arc<Self>, judge: &Arc<Judge>, broker: Arc<Broker>) -> Result<()> {
        tokio::try_join!(self.follow_hosts(judge, &broker), self.listen(judge, &broker)).map(drop)
    }

    async fn follow_hosts(&self, judge: &Arc<Judge>, broker: &Broker) -> Result<()> {
        let mut entries = broker.hosts.watch_with_history(">").await.step("follow the list of hosts")?;
        let mut known = HashSet::new();
        while let Some(entry) = entries.next().await.transpose().step("follow the list of hosts")? {
            // A host's first entry may be old. For the rest, the broker's clock is not needed.
            let (is_first, now) = (known.insert(entry.key.clone()), Instant::now());
            let age = SystemTime::from(entry.created).elapsed().ok().filter(|_| is_first).unwrap_or_default();
            match serde_json::from_slice(&entry.value) {
                Ok(offer) => self.roster.hear(offer, now.checked_sub(age).unwrap_or(now), now),
                Err(error) if is_first && !entry.value.is_empty() => {
                    tracing::warn!(
                        "the worker {:?} gets no work, as its judged may be another version: {error}",
                        entry.key
                    );
                }
                Err(_) => {}
            }
            judge.dispatch();
        }
        Err(Error("the list of hosts has ended".into()))
    }

    async fn listen(self: &Arc<Self>, judge: &Arc<Judge>, broker: &Arc<Broker>) -> Result<()> {
        let [words, blobs] = [wire::word_subject, wire::blob_subject].map(|subject| subject(&self.link.config.host));
        let subscribe =
            async |subject: &String| broker.client.subscribe(subject.clone()).await.step("listen for workers");
        let mut messages = futures_util::stream::select(subscribe(&words).await?, subscribe(&blobs).await?);
        while let Some(Message { subject, reply, payload, .. }) = messages.next().await {
            let Some(reply) = reply else { continue };
            let (own, judge, broker) = (self.clone(), judge.clone(), broker.clone());
            let answer =
                match subject.as_str() == words {
                    true if payload.is_empty() => Ok(std::future::ready(Vec::new()).boxed()),
                    true => serde_json::from_slice(&payload)
                        .map(|word| own.pass_on(judge, word).map(|it| json(&it)).boxed()),
                    false => serde_json::from_slice(&payload)
                        .map(|digest| own.send(judge, digest).map(|it| json(&it)).boxed()),
                };
            match answer {
                // A worker that gets no answer asks again.
                Ok(answer) => {
                    drop(tokio::spawn(async move { broker.client.publish(reply, answer.await.into()).await }))
                }
                Err(error) => tracing::warn!("cannot read a worker's message: {error}"),
            }
        }
        Err(Error("the workers' messages have ended".into()))
    }

    /// The word is in its letterbox when this returns, so words keep their order.
    fn pass_on(&self, judge: Arc<Judge>, word: Word) -> impl Future<Output = Answer> + use<> {
        let (run, (sender, answer)) = (word.run.clone(), oneshot::channel());
        let letterbox = lock(&self.letterboxes).get(&run).cloned();
        letterbox.and_then(|letterbox| letterbox.send((word, sender)).ok());
        answer.map(move |answer| answer.unwrap_or_else(|_| judge.entry(&run).map_or(Answer::Over, |_| Answer::Wanted)))
    }

    async fn send(self: Arc<Self>, judge: Arc<Judge>, digest: Digest) -> Result<()> {
        let first_byte = usize::from_str_radix(&digest.hex()[..2], 16).expect("it is hex");
        let _turn = self.sending[first_byte].acquire().await;
        self.link.with(async |broker| broker.put_blob(&judge.store.blobs, digest).await).await
    }
}
