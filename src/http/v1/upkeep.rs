//! The routes for the caller's identity, the doctor, the history, and the maintenance of the store.

use std::io::{self, BufWriter, Write};

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;

use super::reply::{Reply, reply};
use crate::api::{Code, CollectRequest, Diagnosis, EraseRequest, Fault, History, HistoryQuery, Identity};
use crate::http::app::App;
use crate::http::extract::{JsonBody, Query};
use crate::model::{CheckReport, Erasure, Garbage};
use crate::service::Caller;

/// Returns the caller's identity and roles.
#[utoipa::path(get, path = "/v1/whoami", responses((status = 200, description = "The caller", body = Identity)))]
pub async fn whoami(Extension(caller): Extension<Caller>) -> Reply<Identity> {
    reply(|| caller.identity())
}

/// Checks the host: it makes a test program hit each limit, and tries each language.
#[utoipa::path(post, path = "/v1/doctor", responses((status = 200, description = "What was found", body = Diagnosis)))]
pub async fn doctor(State(app): State<App>, Extension(caller): Extension<Caller>) -> Reply<Diagnosis> {
    app.diagnose(&caller).await.map(Json)
}

/// Returns one page of the history, which is an append-only log.
#[utoipa::path(get, path = "/v1/history", params(HistoryQuery), responses((status = 200, description = "A page", body = History)))]
pub async fn history(Extension(caller): Extension<Caller>, Query(page): Query<HistoryQuery>) -> Reply<History> {
    reply(|| caller.history(&page))
}

/// Returns a backup: a tar archive that unpacks into a state folder. If the backup fails midway, the reply is cut off.
#[utoipa::path(get, path = "/v1/backup", responses((status = 200, description = "The archive", content_type = "application/x-tar")))]
pub async fn backup(Extension(caller): Extension<Caller>) -> Result<Response, Fault> {
    let (sender, mut chunks) = mpsc::channel(4);
    tokio::task::spawn_blocking(move || {
        let mut archive = BufWriter::with_capacity(1 << 18, Sender(&sender));
        if let Err(error) = caller.back_up(&mut archive) {
            sender.blocking_send(Err(Fault::from(error))).ok();
        }
    });
    // Until the first chunk is sent, a failure can still be reported as an error reply.
    let first = chunks
        .recv()
        .await
        .ok_or_else(|| Code::Internal.fault("the backup ended before it had written anything"))??;
    let body = stream::iter([Ok(first)]).chain(stream::poll_fn(move |context| chunks.poll_recv(context)));
    Ok(([(header::CONTENT_TYPE, "application/x-tar")], Body::from_stream(body)).into_response())
}

/// Verifies every blob, record and reference.
#[utoipa::path(post, path = "/v1/check", responses((status = 200, description = "What was found", body = CheckReport)))]
pub async fn check(Extension(caller): Extension<Caller>) -> Reply<CheckReport> {
    reply(|| caller.check_store())
}

/// Removes old runs that were not accepted as results, and old blobs that nothing refers to.
#[utoipa::path(post, path = "/v1/gc", request_body = CollectRequest, responses(
    (status = 200, description = "What was removed, or would be", body = Garbage),
))]
pub async fn collect(
    Extension(caller): Extension<Caller>,
    JsonBody(request): JsonBody<CollectRequest>,
) -> Reply<Garbage> {
    reply(|| caller.collect(&request))
}

/// Erases the runs that have these labels, and all that only they needed. Accepted results are kept, and are named.
#[utoipa::path(post, path = "/v1/erase", request_body = EraseRequest, responses(
    (status = 200, description = "What was erased, or would be", body = Erasure),
))]
pub async fn erase(Extension(caller): Extension<Caller>, JsonBody(request): JsonBody<EraseRequest>) -> Reply<Erasure> {
    Ok(Json(caller.erase(&request).await?))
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
