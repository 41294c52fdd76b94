//! Runs and lone executions: submitting, following, cancelling and reading them.

use std::convert::Infallible;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use futures_util::StreamExt;
use tokio::task::block_in_place;

use super::{Caller, Reply, Shared, blobs, reply};
use crate::api::{
    Code, EVENT_STREAM, Event, ExecRequest, Fault, IDEMPOTENCY_KEY, Pending, QueueView, Receipt, Recent, Replayed,
    RunRequest, Runs,
};
use crate::daemon::reply::{JsonBody, Query, Segment};
use crate::ledger::{Events, Ledger};
use crate::model::{Binding, Priority, Report};

/// Judges a candidate on every case. Closing the connection cancels the run, unless it is detached or has a key.
#[utoipa::path(post, path = "/v1/runs", request_body = RunRequest,
    params(("Idempotency-Key" = Option<String>, Header, nullable = false, description = "The same request with the same key is the same run")),
    responses(
        (status = 200, description = "The report, or its events", content((Report = "application/json"), (Event = "application/x-ndjson"))),
        (status = 202, description = "With `detach`: it is admitted", body = Receipt),
    ),
)]
pub async fn run(
    Extension(ledger): Caller,
    headers: HeaderMap,
    JsonBody(request): JsonBody<RunRequest>,
) -> Result<Response, Fault> {
    answer(&ledger, request.detach, &headers, |key| ledger.admit_run(request, key)).await
}

/// Executes a candidate once, with no oracle. It is stored as a run, where AC means only a clean exit.
#[utoipa::path(post, path = "/v1/executions", request_body = ExecRequest,
    params(("Idempotency-Key" = Option<String>, Header, nullable = false, description = "The same request with the same key is the same run")),
    responses(
        (status = 200, description = "The report, or its events", content((Report = "application/json"), (Event = "application/x-ndjson"))),
        (status = 202, description = "With `detach`: it is admitted", body = Receipt),
    ),
)]
pub async fn exec(
    Extension(ledger): Caller,
    headers: HeaderMap,
    JsonBody(request): JsonBody<ExecRequest>,
) -> Result<Response, Fault> {
    answer(&ledger, request.detach, &headers, |key| ledger.admit_exec(request, key)).await
}

/// The binding that a run of this request would have now. Nothing is executed.
#[utoipa::path(post, path = "/v1/bindings", request_body = RunRequest, responses(
    (status = 200, description = "The binding", body = Binding),
))]
pub async fn binding(Extension(ledger): Caller, JsonBody(request): JsonBody<RunRequest>) -> Reply<Binding> {
    reply(|| ledger.binding(request))
}

/// A run's report, or how far it has come.
#[utoipa::path(get, path = "/v1/runs/{run}", params(("run" = String, Path)), responses(
    (status = 200, description = "The report", body = Report),
    (status = 202, description = "It has not finished", body = Pending),
))]
pub async fn show(Extension(ledger): Caller, Segment(run): Segment) -> Result<Response, Fault> {
    block_in_place(|| match ledger.pending(&run)? {
        Some(pending) => Ok((StatusCode::ACCEPTED, Json(pending)).into_response()),
        None => Ok(Json(ledger.report(&run)?).into_response()),
    })
}

/// Waits for a run's report, or follows its events from the first. Closing the connection cancels nothing.
#[utoipa::path(get, path = "/v1/runs/{run}/wait", params(("run" = String, Path)), responses(
    (status = 200, description = "The report, or its events", content((Report = "application/json"), (Event = "application/x-ndjson"))),
))]
pub async fn wait(Extension(ledger): Caller, headers: HeaderMap, Segment(run): Segment) -> Result<Response, Fault> {
    relay(block_in_place(|| ledger.follow(&run, false))?, &headers).await
}

/// Cancels a run, and answers with its report: JE, unless it had already ended.
#[utoipa::path(post, path = "/v1/runs/{run}/cancel", params(("run" = String, Path)), responses(
    (status = 200, description = "The report", body = Report),
))]
pub async fn cancel(Extension(ledger): Caller, Segment(run): Segment) -> Reply<Report> {
    report(block_in_place(|| ledger.cancel(&run))?).await.map(Json)
}

/// The runs that finished last.
#[utoipa::path(get, path = "/v1/runs", params(Recent), responses((status = 200, description = "The runs", body = Runs)))]
pub async fn recent(Extension(ledger): Caller, Query(query): Query<Recent>) -> Reply<Runs> {
    reply(|| ledger.recent(&query))
}

/// The runs that have not finished.
#[utoipa::path(get, path = "/v1/queue", responses((status = 200, description = "The queue", body = QueueView)))]
pub async fn queue(Extension(ledger): Caller) -> Json<QueueView> {
    Json(ledger.queue())
}

/// The whole output of a lone execution.
#[utoipa::path(get, path = "/v1/runs/{run}/stdout", params(("run" = String, Path)), responses(
    (status = 200, description = "The bytes", content_type = "application/octet-stream"),
))]
pub async fn stdout(State(judge): Shared, Extension(ledger): Caller, Segment(run): Segment) -> Result<Response, Fault> {
    block_in_place(|| blobs::send(&judge, ledger.stdout(&run)?))
}

/// The source that a run judged.
#[utoipa::path(get, path = "/v1/runs/{run}/source", params(("run" = String, Path)), responses(
    (status = 200, description = "The bytes", content_type = "application/octet-stream"),
))]
pub async fn source(State(judge): Shared, Extension(ledger): Caller, Segment(run): Segment) -> Result<Response, Fault> {
    block_in_place(|| blobs::send(&judge, ledger.source(&run)?))
}

/// Executes a run's stored source on its stored cases, under its limits, and compares the two.
#[utoipa::path(post, path = "/v1/runs/{run}/replay", params(("run" = String, Path)), responses(
    (status = 200, description = "The new run, and how it differs", body = Replayed),
))]
pub async fn replay(Extension(ledger): Caller, Segment(run): Segment) -> Reply<Replayed> {
    let (plan, original) = block_in_place(|| ledger.plan_replay(&run))?;
    let report = report(block_in_place(|| ledger.run_again(plan, Priority::Live))?).await?;
    reply(|| ledger.compare_replay(original, report))
}

pub async fn report(mut events: Events) -> Result<Report, Fault> {
    while let Some(event) = events.next().await {
        match event {
            Event::Finished(report) => return Ok(*report),
            Event::Failed(fault) => return Err(fault),
            Event::Started { .. } | Event::Case(_) => {}
        }
    }
    Err(Code::Internal.fault("the run ended without a report"))
}

/// `admit` takes the idempotency key, and gives the run's id.
async fn answer(
    ledger: &Ledger,
    detach: bool,
    headers: &HeaderMap,
    admit: impl FnOnce(Option<String>) -> Result<String, Fault>,
) -> Result<Response, Fault> {
    let key = headers.get(IDEMPOTENCY_KEY).map(|key| String::from_utf8(key.as_bytes().into())).transpose();
    let key = key.map_err(|_| Code::MalformedRequest.fault("the idempotency key is not UTF-8"))?;
    // Who gave a key means to come back for the run.
    let owns = key.is_none();
    let (run, events) = block_in_place(|| {
        let run = admit(key)?;
        (!detach).then(|| ledger.follow(&run, owns)).transpose().map(|events| (run, events))
    })?;
    let location = [(header::LOCATION, format!("/v1/runs/{run}"))];
    Ok(match events {
        Some(events) => (location, relay(events, headers).await?).into_response(),
        None => (StatusCode::ACCEPTED, location, Json(Receipt { run })).into_response(),
    })
}

/// Answers with the report, or with events as they happen if the client accepts those.
async fn relay(events: Events, headers: &HeaderMap) -> Result<Response, Fault> {
    if !headers
        .get(header::ACCEPT)
        .is_some_and(|accept| accept.to_str().is_ok_and(|accept| accept.contains(EVENT_STREAM)))
    {
        return Ok(Json(report(events).await?).into_response());
    }
    let line =
        |event| Ok::<_, Infallible>(serde_json::to_string(&event).expect("an event has only string keys") + "\n");
    Ok(([(header::CONTENT_TYPE, EVENT_STREAM)], Body::from_stream(events.map(line))).into_response())
}
