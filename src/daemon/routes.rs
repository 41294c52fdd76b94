//! The routes under `/v1`, and the OpenAPI document that is generated from them.

use std::io::Write;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Json, Router};
use http_body_util::BodyExt;
use tokio::task::block_in_place;
use tokio_util::io::ReaderStream;
use utoipa::OpenApi;

use super::reply::{JsonBody, body_fault, limited};
use super::{Daemon, submit};
use crate::api::{Code, Diagnosis, Digests, Event, ExecRequest, Fault, MOST_BLOB, RunRequest};
use crate::model::{Digest, Report};

type Shared = State<Arc<Daemon>>;
type Segment = Result<Path<String>, PathRejection>;

#[derive(OpenApi)]
#[openapi(
    info(title = "judged", description = "HTTP/1.1 on a Unix socket. A wrong answer is a 200."),
    paths(run, exec, show, stdout, missing_blobs, put_blob, doctor)
)]
struct Document;

pub fn router(daemon: Arc<Daemon>) -> Router {
    Router::new()
        .route("/v1/runs", post(run))
        .route("/v1/executions", post(exec))
        .route("/v1/runs/{run}", get(show))
        .route("/v1/runs/{run}/stdout", get(stdout))
        .route("/v1/missing-blobs", post(missing_blobs))
        .route("/v1/blobs/{digest}", put(put_blob))
        .route("/v1/doctor", post(doctor))
        .route("/v1/openapi.json", get(async || Json(Document::openapi())))
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            Code::MethodNotAllowed.fault(format!("{uri} does not take {method}"))
        })
        .fallback(async |uri: Uri| Code::NotFound.fault(format!("there is no route {uri}: see /v1/openapi.json")))
        .with_state(daemon)
}

/// Judges a candidate on every case. Closing the connection cancels the run.
#[utoipa::path(post, path = "/v1/runs", request_body = RunRequest, responses(
    (status = 200, description = "The report, or its events", content((Report = "application/json"), (Event = "application/x-ndjson"))),
    (status = "default", description = "An error", body = Fault, content_type = "application/problem+json"),
))]
async fn run(
    State(daemon): Shared,
    headers: HeaderMap,
    JsonBody(request): JsonBody<RunRequest>,
) -> Result<Response, Fault> {
    let submission = block_in_place(|| submit::run(request, &daemon.judge.store.blobs))?;
    daemon.judge(submission, &headers).await
}

/// Executes a candidate once, with no oracle. It is stored as a run, where AC means only a clean exit.
#[utoipa::path(post, path = "/v1/executions", request_body = ExecRequest, responses(
    (status = 200, description = "The report, or its events", content((Report = "application/json"), (Event = "application/x-ndjson"))),
    (status = "default", description = "An error", body = Fault, content_type = "application/problem+json"),
))]
async fn exec(
    State(daemon): Shared,
    headers: HeaderMap,
    JsonBody(request): JsonBody<ExecRequest>,
) -> Result<Response, Fault> {
    let submission = block_in_place(|| submit::exec(request, &daemon.judge.store.blobs))?;
    daemon.judge(submission, &headers).await
}

/// A stored report.
#[utoipa::path(get, path = "/v1/runs/{run}", params(("run" = String, Path)), responses(
    (status = 200, description = "The report", body = Report),
    (status = "default", description = "An error", body = Fault, content_type = "application/problem+json"),
))]
async fn show(State(daemon): Shared, run: Segment) -> Result<Json<Report>, Fault> {
    stored_run(&daemon, run).map(Json)
}

/// The whole output of a lone execution.
#[utoipa::path(get, path = "/v1/runs/{run}/stdout", params(("run" = String, Path)), responses(
    (status = 200, description = "The bytes", content_type = "application/octet-stream"),
    (status = "default", description = "An error", body = Fault, content_type = "application/problem+json"),
))]
async fn stdout(State(daemon): Shared, run: Segment) -> Result<Response, Fault> {
    let digest = stored_run(&daemon, run)?.cases.first().and_then(|case| case.stdout_digest);
    let digest = digest.ok_or_else(|| Code::NotFound.fault("output is kept only for a lone execution that ran"))?;
    let file = tokio::fs::File::open(daemon.judge.store.blobs.path(digest)).await;
    let file = file.map_err(|error| Code::Internal.fault(format!("cannot read the blob {digest}: {error}")))?;
    Ok((
        [(header::CONTENT_TYPE, "application/octet-stream")],
        Body::from_stream(ReaderStream::with_capacity(file, 1 << 16)),
    )
        .into_response())
}

/// Which of these blobs the daemon lacks.
#[utoipa::path(post, path = "/v1/missing-blobs", request_body = Digests, responses(
    (status = 200, description = "The digests to upload", body = Digests),
    (status = "default", description = "An error", body = Fault, content_type = "application/problem+json"),
))]
async fn missing_blobs(State(daemon): Shared, JsonBody(mut request): JsonBody<Digests>) -> Json<Digests> {
    block_in_place(|| request.digests.retain(|&digest| daemon.judge.store.blobs.size(digest).is_none()));
    Json(request)
}

/// Stores a blob, if its content has this digest.
#[utoipa::path(put, path = "/v1/blobs/{digest}", params(("digest" = Digest, Path)), request_body(content_type = "application/octet-stream"), responses(
    (status = 204, description = "It is on disk"),
    (status = "default", description = "An error", body = Fault, content_type = "application/problem+json"),
))]
async fn put_blob(State(daemon): Shared, digest: Segment, request: Request) -> Result<StatusCode, Fault> {
    let stated: Digest = segment(digest)?.parse().map_err(|error| Code::MalformedRequest.fault(error))?;
    let blobs = &daemon.judge.store.blobs;
    let (mut body, mut blob) = (limited(request, MOST_BLOB)?, blobs.start()?);
    while let Some(frame) = body.frame().await {
        if let Some(bytes) = frame.map_err(|error| body_fault(&*error, MOST_BLOB))?.data_ref() {
            block_in_place(|| blob.write_all(bytes)).map_err(|error| blobs.error(error))?;
        }
    }
    if blob.digest() != stated {
        return Err(Code::DigestMismatch.fault(format!("the content has the digest {}, not {stated}", blob.digest())));
    }
    block_in_place(|| blob.keep())?;
    Ok(StatusCode::NO_CONTENT)
}

/// Trips each limit with a probe, and tries each language.
#[utoipa::path(post, path = "/v1/doctor", responses(
    (status = 200, description = "What was found", body = Diagnosis),
    (status = "default", description = "An error", body = Fault, content_type = "application/problem+json"),
))]
async fn doctor(State(daemon): Shared) -> Result<Json<Diagnosis>, Fault> {
    let judge = daemon.judge.clone();
    let (diagnosis, _waiting) = daemon.start(|cancel| async move { judge.diagnose(&cancel).await })?;
    diagnosis.await.map(Json).map_err(|error| Code::Internal.fault(error))
}

fn segment(segment: Segment) -> Result<String, Fault> {
    segment.map(|Path(text)| text).map_err(|rejection| Code::MalformedRequest.fault(rejection.body_text()))
}

fn stored_run(daemon: &Daemon, run: Segment) -> Result<Report, Fault> {
    let id = segment(run)?;
    block_in_place(|| daemon.judge.store.run(&id))?
        .ok_or_else(|| Code::NotFound.fault(format!("there is no run {id:?} in this daemon's state")))
}
