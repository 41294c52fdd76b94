//! The broker's three streams: the work queue, the object store and the list of hosts. A cluster replicates them.

use std::time::Duration;

use async_nats::ServerInfo;
use async_nats::jetstream::object_store::{self, ObjectStore};
use async_nats::jetstream::stream::RetentionPolicy;
use async_nats::jetstream::{Context as JetStream, kv, stream};

use super::wire;
use crate::config::FleetConfig;
use crate::error::{Context, Error, Result};

/// The broker drops jobs and objects that are older than these times. They are sent again if they are still needed.
const JOB_MAX_AGE: Duration = Duration::from_secs(86_400);
const OBJECT_MAX_AGE: Duration = Duration::from_secs(3_600);
/// A stream works while most of its replicas do. So it takes three to survive the loss of one.
const REPLICAS: usize = 3;

/// Returns how many servers should have a copy of each stream.
pub fn replicas(config: &FleetConfig, server: &ServerInfo) -> usize {
    let servers = config.urls().count().max(server.connect_urls.len());
    config.replicas.map_or(if server.cluster.is_some() && servers >= REPLICAS { REPLICAS } else { 1 }, usize::from)
}

/// Creates the streams that do not exist yet.
pub async fn open(jetstream: &JetStream, config: &FleetConfig, replicas: usize) -> Result<(ObjectStore, kv::Store)> {
    let jobs = stream::Config {
        name: wire::JOBS.into(),
        subjects: vec![wire::ALL_JOBS.into()],
        retention: RetentionPolicy::WorkQueue,
        max_age: JOB_MAX_AGE,
        ..Default::default()
    };
    let create = async |config: &stream::Config| {
        let with = async |num_replicas| {
            jetstream.get_or_create_stream(stream::Config { num_replicas, ..config.clone() }).await
        };
        match with(replicas).await {
            // A server is down. `check` adds the replicas once it is back.
            Err(_) if replicas > 1 => with(1).await,
            created => created,
        }
    };
    create(&jobs).await.step("make the work queue, which needs `nats-server -js`")?;
    let objects = open_objects(jetstream, replicas).await?;
    // This does what `create_key_value` does. That function cannot parse the account information of a 2.9 server.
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
    create(&hosts).await.step("make the list of hosts")?;
    check(jetstream, replicas).await?;
    Ok((objects, jetstream.get_key_value(wire::HOSTS).await.step("open the list of hosts")?))
}

/// Fails if the work queue cannot take a job. This also adds replicas to each stream that has too few, and returns why
/// that was not possible, if it was not.
pub async fn check(jetstream: &JetStream, replicas: usize) -> Result<Option<Error>> {
    let mut shortfall = None;
    let jobs = jetstream.get_stream(wire::JOBS).await.step("reach the work queue")?;
    if jobs.cached_info().cluster.as_ref().is_some_and(|cluster| cluster.name.is_some() && cluster.leader.is_none()) {
        return Err(Error::new("the work queue has no leader among the cluster's servers"));
    }
    for name in [wire::JOBS.to_owned(), objects_stream(), format!("KV_{}", wire::HOSTS)].iter().filter(|_| replicas > 1)
    {
        if let Ok(stream) = jetstream.get_stream(name).await
            && stream.cached_info().config.num_replicas < replicas
        {
            let wider = stream::Config { num_replicas: replicas, ..stream.cached_info().config.clone() };
            match jetstream.update_stream(wider).await.step(format_args!("keep {replicas} copies of {name}")) {
                Ok(_) => tracing::info!("the broker now keeps {replicas} copies of {name}"),
                Err(error) => shortfall = Some(error),
            }
        }
    }
    Ok(shortfall)
}

/// Empties the object store, and returns whether that worked.
pub async fn clear_objects(jetstream: &JetStream, replicas: usize) -> bool {
    // While a server is down, a stream could not be made again with all of its replicas.
    if replicas > 1
        && let Ok(objects) = jetstream.get_stream(objects_stream()).await
    {
        return objects.purge().await.is_ok();
    }
    let is_cleared = replicas == 1 && jetstream.delete_object_store(wire::OBJECTS).await.is_ok();
    open_objects(jetstream, replicas).await.ok();
    is_cleared
}

async fn open_objects(jetstream: &JetStream, replicas: usize) -> Result<ObjectStore> {
    if let Ok(objects) = jetstream.get_object_store(wire::OBJECTS).await {
        return Ok(objects);
    }
    let with = async |num_replicas| {
        let bucket = wire::OBJECTS.into();
        let config = object_store::Config { bucket, max_age: OBJECT_MAX_AGE, num_replicas, ..Default::default() };
        jetstream.create_object_store(config).await.step("make the object store")
    };
    match with(replicas).await {
        Err(_) if replicas > 1 => with(1).await,
        created => created,
    }
}

fn objects_stream() -> String {
    format!("OBJ_{}", wire::OBJECTS)
}
