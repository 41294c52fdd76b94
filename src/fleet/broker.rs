//! The connection to the broker. Whenever it breaks, a new one is made, and everything that was lost is set up again.

use std::collections::BTreeSet;
use std::fs;
use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::object_store::ObjectStore;
use async_nats::jetstream::{self, kv};
use async_nats::{Client, ConnectOptions, Event, Request};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::streams;
use super::wire::{self, json};
use crate::config::{FleetConfig, FleetRole};
use crate::error::{Context, Error, Result};
use crate::messages;
use crate::text::decode;

#[derive(Clone)]
pub struct BrokerLink {
    pub config: Arc<FleetConfig>,
    pub state: watch::Receiver<Result<Arc<Broker>>>,
}

/// One connection to the broker.
pub struct Broker {
    pub client: Client,
    pub jetstream: jetstream::Context,
    pub objects: ObjectStore,
    pub hosts: kv::Store,
    /// How many servers should have a copy of each stream.
    pub replicas: usize,
    pub config: Arc<FleetConfig>,
    lost: CancellationToken,
}

impl BrokerLink {
    pub fn open(config: FleetConfig) -> Self {
        let is_own = |url: &str| {
            ["nats://127.", "nats://localhost", "nats://[::1]", "tls://"].iter().any(|it| url.starts_with(it))
        };
        if !config.urls().all(is_own) {
            tracing::warn!(
                message_id = messages::WEAKER,
                "without tls://, answers and verdicts cross the network in the clear"
            );
        }
        let (config, (sender, state)) = (Arc::new(config), watch::channel(Err(Error::new("it is connecting"))));
        tokio::spawn(stay_connected(config.clone(), sender));
        Self { config, state }
    }

    /// Runs `work` on the current connection. This fails at once if there is none, and as soon as that connection
    /// breaks.
    pub async fn with<T, F: Future<Output = Result<T>>>(&self, work: impl FnOnce(Arc<Broker>) -> F) -> Result<T> {
        let broker = self.state.borrow().clone()?;
        let lost = broker.lost.clone();
        lost.run_until_cancelled(work(broker)).await.unwrap_or_else(|| Err(lost_connection()))
    }

    /// Starts `work` again on each new connection, until it succeeds. If `work` fails, the connection is replaced.
    pub async fn on_each_connection<F: Future<Output = Result<()>>>(&self, work: impl Fn(Arc<Broker>) -> F) {
        let (mut state, is_live) =
            (self.state.clone(), |it: &Result<Arc<Broker>>| it.as_ref().is_ok_and(|it| !it.lost.is_cancelled()));
        while let Ok(Ok(broker)) = state.wait_for(is_live).await.map(|it| it.clone()) {
            match broker.lost.run_until_cancelled(work(broker.clone())).await {
                Some(Ok(())) => return,
                Some(Err(error)) => tracing::warn!(message_id = messages::BROKER_LOST, "{error}"),
                None => {}
            }
            broker.lost.cancel();
        }
    }
}

fn lost_connection() -> Error {
    Error::new("the connection to the broker broke")
}

async fn stay_connected(config: Arc<FleetConfig>, state: watch::Sender<Result<Arc<Broker>>>) {
    // Each attempt begins with the next server, so that a server that answers but does not work is passed over.
    let mut urls: Vec<_> = config.urls().collect();
    loop {
        let error = match Broker::connect(&config, &urls).await.map(Arc::new) {
            Ok(broker) => {
                tracing::info!(
                    message_id = messages::BROKER_REACHED,
                    "joined the fleet at {} as the {} {}",
                    config.broker,
                    config.role,
                    config.host
                );
                state.send_replace(Ok(broker.clone())).ok();
                broker.until_unusable().await
            }
            Err(error) => error,
        };
        if !state.send_replace(Err(error.clone())).is_err_and(|last| last == error) {
            tracing::warn!(message_id = messages::BROKER_LOST, "cannot use the broker: {error}");
        }
        urls.rotate_left(1);
        tokio::time::sleep(config.heartbeat_interval() / 2).await;
    }
}

impl Broker {
    async fn connect(config: &Arc<FleetConfig>, urls: &[&str]) -> Result<Self> {
        let (client, lost) = connect_to_any(config, urls).await?;
        if config.role == FleetRole::Coordinator {
            let name_check = Request::new().timeout(Some(config.heartbeat_interval()));
            if client.send_request(wire::message_subject(&config.host), name_check).await.is_ok() {
                return Err(Error::new(format!(
                    "another coordinator is named {}: give each its own `host`",
                    config.host
                )));
            }
        }
        let jetstream = jetstream::new(client.clone());
        let replicas = streams::replicas(config, &client.server_info());
        let (objects, hosts) = streams::open(&jetstream, config, replicas).await?;
        Ok(Self { client, jetstream, objects, hosts, replicas, config: config.clone(), lost })
    }

    /// Returns why the connection is of no more use. A server can stay connected while its cluster cannot store anything.
    async fn until_unusable(&self) -> Error {
        let probe = async {
            let mut has_warned = false;
            loop {
                tokio::time::sleep(self.config.heartbeat_interval()).await;
                match streams::check(&self.jetstream, self.replicas).await {
                    Err(error) => return error,
                    Ok(Some(shortfall)) if !has_warned => {
                        tracing::warn!(
                            message_id = messages::WEAKER,
                            "the broker may not survive losing a server: {shortfall}"
                        );
                        has_warned = true;
                    }
                    Ok(shortfall) => has_warned = shortfall.is_some(),
                }
            }
        };
        let error = self.lost.run_until_cancelled(probe).await.unwrap_or_else(lost_connection);
        self.lost.cancel();
        error
    }

    pub async fn ask<T: DeserializeOwned>(
        &self,
        subject: String,
        question: &impl Serialize,
        within: Duration,
    ) -> Result<T> {
        let request = Request::new().payload(json(question).into()).timeout(Some(within));
        let reply = self.client.send_request(subject, request).await.step("reach the coordinator")?;
        serde_json::from_slice(&reply.payload).step("read the coordinator's answer")
    }
}

/// Connects to the first server that answers. The token is cancelled when the connection breaks.
///
/// The client library is given one server at a time, because it counts its attempts across all the servers that it knows.
async fn connect_to_any(config: &FleetConfig, urls: &[&str]) -> Result<(Client, CancellationToken)> {
    let mut failures = BTreeSet::new();
    for url in urls {
        let lost = CancellationToken::new();
        let on_event = lost.clone();
        let options = options(config)?.event_callback(move |event| {
            if matches!(event, Event::Disconnected | Event::Closed) {
                on_event.cancel();
            }
            std::future::ready(())
        });
        match options.connect(*url).await {
            Ok(client) => return Ok((client, lost)),
            Err(error) => failures.insert(format!("cannot connect to {url}: {error}")),
        };
    }
    Err(Error::new(Vec::from_iter(failures).join("; ")))
}

/// The files are read for each connection, so that a new password or certificate needs no restart.
fn options(config: &FleetConfig) -> Result<ConnectOptions> {
    let mut options = ConnectOptions::new().name(&config.host).require_tls(config.has_tls());
    options = options.max_reconnects(1).ping_interval(config.deadline() / 2);
    if let Some(file) = &config.password_file {
        let bytes = fs::read(file).on("read the fleet's file", file)?;
        let secret = decode(&bytes).trim().to_owned();
        options = match config.user.clone() {
            Some(user) => options.user_and_password(user, secret),
            None => options.token(secret),
        };
    }
    if let Some(file) = config.ca_file.clone() {
        options = options.add_root_certificates(file);
    }
    if let Some((certificate, key)) = config.cert_file.clone().zip(config.key_file.clone()) {
        options = options.add_client_certificate(certificate, key);
    }
    Ok(options)
}
