//! Sends each finished submission to its `callback_url`. A callback that is due is stored, so it outlasts a restart.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::{Request, Uri, header};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use percent_encoding::percent_decode_str;
use rustls::RootCertStore;
use tokio::task::{JoinSet, block_in_place};

use super::fields::View;
use crate::config::Judge0Config;
use crate::error::{Context, Error, Result};
use crate::model::Ticket;
use crate::service::{Caller, Service};

pub const MAX_TRIES: u32 = 3;
pub const TIMEOUT: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_secs(1);
const AT_ONCE: u32 = 64;
const MAX_URL: usize = 2_048;

/// Returns the URL if a callback may go to it.
pub fn check_url(config: &Judge0Config, url: &str) -> Result<Uri, String> {
    if config.callback_hosts.is_empty() {
        return Err("setting callback is not allowed".to_owned());
    }
    let uri = url.trim().parse::<Uri>().ok().filter(|_| url.len() <= MAX_URL).ok_or("is not a valid URL")?;
    let address = uri.authority().and_then(|it| it.as_str().rsplit('@').next());
    let port = match (uri.scheme_str(), uri.port_u16()) {
        (Some("http" | "https"), Some(port)) => port,
        (Some("http"), None) if address == uri.host() => 80,
        (Some("https"), None) if address == uri.host() => 443,
        _ => return Err("is not a valid http or https URL".to_owned()),
    };
    match uri.host().is_some_and(|host| config.allows_callback(host, port)) {
        true => Ok(uri),
        false => Err("setting callback is not allowed for this host".to_owned()),
    }
}

/// Runs until the daemon stops. A callback that the stop interrupts is sent again by the next daemon.
pub async fn deliver_callbacks(service: Arc<Service>) {
    let (mut finished, mut tasks) = (service.scheduler.run_finished.subscribe(), JoinSet::new());
    let mut under_way = HashMap::new();
    let work = async {
        loop {
            // Most daemons allow no callbacks, and their runs should not pay for this search.
            let due = match service.settings().config.judge0.callback_hosts.is_empty() {
                true => Vec::new(),
                false => block_in_place(|| service.due_callbacks(AT_ONCE)).unwrap_or_default(),
            };
            for ticket in due {
                if !under_way.values().any(|id| *id == ticket.id) && tasks.len() < AT_ONCE as usize {
                    let id = ticket.id.clone();
                    under_way.insert(tasks.spawn(deliver(service.clone(), ticket)).id(), id);
                }
            }
            tokio::select! {
                _ = finished.changed() => {}
                Some(ended) = tasks.join_next_with_id() => {
                    under_way.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
                }
            }
        }
    };
    service.shutdown().drain.run_until_cancelled(work).await;
}

async fn deliver(service: Arc<Service>, ticket: Ticket) {
    for tries in 1..=MAX_TRIES {
        match send(&Caller::new(service.clone(), ticket.principal.clone(), Vec::new()), &ticket).await {
            Ok(()) => break,
            Err(error) if tries == MAX_TRIES => tracing::warn!(run_id = ticket.run, "giving up a callback: {error}"),
            Err(_) => tokio::time::sleep(PAUSE).await,
        }
    }
    // If the ticket were let go while it is still due, its callback would be sent again and again.
    while block_in_place(|| service.finish_callback(&ticket)).is_err() {
        tokio::time::sleep(TIMEOUT).await;
    }
}

/// Any HTTP reply counts as delivered, and a redirect is not followed.
async fn send(caller: &Caller, ticket: &Ticket) -> Result<()> {
    let url = ticket.details["fields"]["callback_url"].as_str().unwrap_or_default();
    let uri = check_url(&caller.config().judge0, url).map_err(Error::new)?;
    let Some(state) = block_in_place(|| caller.ticket(&ticket.id)).map_err(Error::new)? else { return Ok(()) };
    let view = View::new("", true).map_err(Error::new)?;
    let body =
        block_in_place(|| view.write(caller, &state)).map_err(|_| Error::new("its submission cannot be read"))?;
    let mut request = Request::put(&uri).header(header::CONTENT_TYPE, "application/json");
    if let Some((login, _)) = uri.authority().and_then(|it| it.as_str().rsplit_once('@')) {
        request = request.header(
            header::AUTHORIZATION,
            format!("Basic {}", STANDARD.encode(Vec::from_iter(percent_decode_str(login)))),
        );
    }
    let mut roots = RootCertStore::empty();
    if uri.scheme_str() == Some("https") {
        roots.add_parsable_certificates(block_in_place(rustls_native_certs::load_native_certs).certs);
    }
    let client = Client::builder(TokioExecutor::new())
        .build(crate::crypto::connector(HttpConnector::new(), roots).step("set up TLS")?);
    let reply = client.request(request.body(Body::from(body.to_string())).step("write the request")?);
    let reply = tokio::time::timeout(TIMEOUT, reply).await.step("get a reply")?;
    reply.map(drop).map_err(|error| Error::new(format!("cannot reach {}: {error:?}", uri.host().unwrap_or_default())))
}
