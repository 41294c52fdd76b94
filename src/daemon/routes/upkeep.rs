//! The caller, the host, the history, and the care of the store.

use std::io::{self, BufWriter, Write};

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;

use super::{Caller, Reply, Shared, reply};
use crate::api::{Code, CollectRequest, Diagnosis, Fault, History, Identity, Page};
use crate::daemon::reply::{JsonBody, Query};
use crate::model::{Garbage, Soundness};

/// The caller's uid and roles.
#[utoipa::path(get, path = "/v1/whoami", responses((status = 200, description = "The caller", body = Identity)))]
pub async fn whoami(Extension(ledger): Caller) -> Reply<Identity> {
    reply(|| Ok(ledger.identity()))
}

/// Trips each limit with a probe, and tries each language.
#[utoipa::path(post, path = "/v1/doctor", responses((status = 200, description = "What was found", body = Diagnosis)))]
pub async fn doctor(State(judge): Shared) -> Reply<Diagnosis> {
    // A task of its own, so that a client that leaves cancels the probe and does not drop it midway.
    let (work, cancel) = (judge.work.clone(), judge.stop.cancel.child_token());
    let _waiting = cancel.clone().drop_guard();
    let diagnosis = work.spawn(async move { judge.diagnose(cancel).await });
    diagnosis.await.map(Json).map_err(|error| Code::Internal.fault(error))
}

/// The append-only log.
#[utoipa::path(get, path = "/v1/history", params(Page), responses((status = 200, description = "A page", body = History)))]
pub async fn history(Extension(ledger): Caller, Query(page): Query<Page>) -> Reply<History> {
    reply(|| ledger.history(&page))
}

/// A tar archive that unpacks into a state folder. If it fails midway, the reply breaks off.
#[utoipa::path(get, path = "/v1/backup", responses((status = 200, description = "The archive", content_type = "application/x-tar")))]
pub async fn backup(State(judge): Shared) -> Result<Response, Fault> {
    let (sender, mut pieces) = mpsc::channel(4);
    tokio::task::spawn_blocking(move || {
        let mut archive = BufWriter::with_capacity(1 << 18, Sender(&sender));
        if let Err(error) = judge.store.back_up(&mut archive) {
            sender.blocking_send(Err(Fault::from(error))).ok();
        }
    });
    // Until the first piece, a failure can still be told as one.
    let first = pieces.recv().await.ok_or_else(|| Code::Internal.fault("the backup ended without a word"))??;
    let body = stream::iter([Ok(first)]).chain(stream::poll_fn(move |context| pieces.poll_recv(context)));
    Ok(([(header::CONTENT_TYPE, "application/x-tar")], Body::from_stream(body)).into_response())
}

/// Verifies every blob, record and reference.
#[utoipa::path(post, path = "/v1/check", responses((status = 200, description = "What was found", body = Soundness)))]
pub async fn check(State(judge): Shared) -> Reply<Soundness> {
    reply(|| Ok(judge.store.check()?))
}

/// Removes old runs that are no result, and old blobs that nothing refers to.
#[utoipa::path(post, path = "/v1/gc", request_body = CollectRequest, responses(
    (status = 200, description = "What was removed, or would be", body = Garbage),
))]
pub async fn collect(Extension(ledger): Caller, JsonBody(request): JsonBody<CollectRequest>) -> Reply<Garbage> {
    reply(|| ledger.collect(&request))
}

struct Sender<'a>(&'a mpsc::Sender<Result<Bytes, Fault>>);

impl Write for Sender<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Ok(Bytes::copy_from_slice(bytes))).map_err(|_| io::Error::other("the client has gone"))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
