//! The connection to the broker. Whenever it breaks, another is made, and all that was lost is set up again.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::object_store::{self, ObjectStore};
use async_nats::jetstream::stream::RetentionPolicy;
use async_nats::jetstream::{self, kv, stream};
use async_nats::{Client, ConnectOptions, Event, Request};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::wire::{self, json};
use crate::config::{Fleet, FleetRole};
use crate::messages;
use crate::sys::{Context, Error, Result};

/// What is older than these is put there again if it is still needed.
const JOB_LIFE: Duration = Duration::from_secs(86_400);
const OBJECT_LIFE: Duration = Duration::from_secs(3_600);

#[derive(Clone)]
pub struct Link {
    pub config: Arc<Fleet>,
    pub state: watch::Receiver<Result<Arc<Broker>>>,
}

/// One connection.
pub struct Broker {
    pub client: Client,
    pub jetstream: jetstream::Context,
    pub objects: ObjectStore,
    pub hosts: kv::Store,
    pub config: Arc<Fleet>,
    lost: CancellationToken,
}

impl Link {
    pub fn open(config: Fleet) -> Self {
        let is_own = |url: &str| {
            ["nats://127.", "nats://localhost", "nats://[::1]", "tls://"].iter().any(|it| url.starts_with(it))
        };
        if !config.urls().all(is_own) {
            tracing::warn!(
                message_id = messages::WEAKER,
                "without tls://, answers and verdicts cross the network in the clear"
            );
        }
        let (config, (sender, state)) = (Arc::new(config), watch::channel(Err(Error("it is connecting".into()))));
        tokio::spawn(stay_connected(config.clone(), sender));
        Self { config, state }
    }

    /// Fails at once without a connection, and as soon as the one that it has breaks.
    pub async fn with<T, F: Future<Output = Result<T>>>(&self, work: impl FnOnce(Arc<Broker>) -> F) -> Result<T> {
        let broker = self.state.borrow().clone()?;
        let lost = broker.lost.clone();
        lost.run_until_cancelled(work(broker)).await.unwrap_or_else(|| Err(lost_connection()))
    }

    /// Does the work from its start on each connection, until it succeeds. If it fails, the connection is made anew.
    pub async fn on_each<F: Future<Output = Result<()>>>(&self, work: impl Fn(Arc<Broker>) -> F) {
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
    Error("the connection to the broker broke".into())
}

async fn stay_connected(config: Arc<Fleet>, state: watch::Sender<Result<Arc<Broker>>>) {
    loop {
        let error = match Broker::connect(&config).await.map(Arc::new) {
            Ok(broker) => {
                tracing::info!(
                    message_id = messages::BROKER_REACHED,
                    "joined the fleet at {} as the {} {}",
                    config.broker,
                    config.role,
                    config.host
                );
                state.send_replace(Ok(broker.clone())).ok();
                broker.lost.cancelled().await;
                lost_connection()
            }
            Err(error) => error,
        };
        if !state.send_replace(Err(error.clone())).is_err_and(|last| last.0 == error.0) {
            tracing::warn!(message_id = messages::BROKER_LOST, "cannot use the broker: {error}");
        }
        tokio::time::sleep(config.beat() / 2).await;
    }
}

impl Broker {
    async fn connect(config: &Arc<Fleet>) -> Result<Self> {
        let (lost, urls) = (CancellationToken::new(), Vec::from_iter(config.urls().map(str::to_owned)));
        let on_event = lost.clone();
        let options = options(config)?.event_callback(move |event| {
            if matches!(event, Event::Disconnected | Event::Closed) {
                on_event.cancel();
            }
            std::future::ready(())
        });
        let client = options.connect(urls).await.step(format_args!("connect to {}", config.broker))?;
        if config.role == FleetRole::Coordinator {
            let roll_call = Request::new().timeout(Some(config.beat()));
            if client.send_request(wire::word_subject(&config.host), roll_call).await.is_ok() {
                return Err(Error(format!("another coordinator is named {}: give each its own `host`", config.host)));
            }
        }
        let jetstream = jetstream::new(client.clone());
        let jobs = stream::Config {
            name: wire::JOBS.into(),
            subjects: vec![wire::ALL_JOBS.into()],
            retention: RetentionPolicy::WorkQueue,
            max_age: JOB_LIFE,
            ..Default::default()
        };
        jetstream.get_or_create_stream(jobs).await.step("make the work queue, which needs `nats-server -js`")?;
        let objects = open_objects(&jetstream).await?;
        // As `create_key_value` would, but that cannot read what a 2.9 server says of its account.
        let hosts = stream::Config {
            name: format!("KV_{}", wire::HOSTS),
            subjects: vec![format!("$KV.{}.>", wire::HOSTS)],
            max_messages_per_subject: 1,
            max_age: config.patience(),
            allow_rollup: true,
            allow_direct: true,
            deny_delete: true,
            ..Default::default()
        };
        jetstream.get_or_create_stream(hosts).await.step("make the list of hosts")?;
        let hosts = jetstream.get_key_value(wire::HOSTS).await.step("open the list of hosts")?;
        Ok(Self { client, jetstream, objects, hosts, config: config.clone(), lost })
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

pub async fn open_objects(jetstream: &jetstream::Context) -> Result<ObjectStore> {
    if let Ok(objects) = jetstream.get_object_store(wire::OBJECTS).await {
        return Ok(objects);
    }
    let new = object_store::Config { bucket: wire::OBJECTS.into(), max_age: OBJECT_LIFE, ..Default::default() };
    jetstream.create_object_store(new).await.step("make the object store")
}

/// The files are read for each connection, so that a new password or certificate needs no restart.
fn options(config: &Fleet) -> Result<ConnectOptions> {
    let mut options = ConnectOptions::new().name(&config.host).require_tls(config.has_tls());
    options = options.max_reconnects(1).ping_interval(config.deadline() / 2);
    if let Some(file) = &config.password_file {
        let text = fs::read_to_string(file).on("read the fleet's file", file)?;
        let secret = text.trim_start_matches('\u{feff}').trim().to_owned();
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
