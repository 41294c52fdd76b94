//! Runs and lone executions.

use axum::Extension;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use tokio::task::block_in_place;

use super::{Caller, Reply, Shared, blobs, reply};
use crate::api::{Event, ExecRequest, Fault, Replayed, RunRequest};
use crate::daemon::reply::{JsonBody, Segment};
use crate::model::Report;

/// Judges a candidate on every case. Closing the connection cancels the run.
#[utoipa::path(post, path = "/v1/runs", request_body = RunRequest, responses(
    (status = 200, description = "The report, or its events", content((Report = "application/json"), (Event = "application/x-ndjson"))),
))]
pub async fn run(
    State(daemon): Shared,
    Extension(ledger): Caller,
    headers: HeaderMap,
    JsonBody(request): JsonBody<RunRequest>,
) -> Result<Response, Fault> {
    let admitted = block_in_place(|| ledger.admit_run(request))?;
    daemon.answer(ledger, admitted, &headers).await
}

/// Executes a candidate once, with no oracle. It is stored as a run, where AC means only a clean exit.
#[utoipa::path(post, path = "/v1/executions", request_body = ExecRequest, responses(
    (status = 200, description = "The report, or its events", content((Report = "application/json"), (Event = "application/x-ndjson"))),
))]
pub async fn exec(
    State(daemon): Shared,
    Extension(ledger): Caller,
    headers: HeaderMap,
    JsonBody(request): JsonBody<ExecRequest>,
) -> Result<Response, Fault> {
    let admitted = block_in_place(|| ledger.admit_exec(request))?;
    daemon.answer(ledger, admitted, &headers).await
}

/// A stored report.
#[utoipa::path(get, path = "/v1/runs/{run}", params(("run" = String, Path)), responses(
    (status = 200, description = "The report", body = Report),
))]
pub async fn show(Extension(ledger): Caller, Segment(run): Segment) -> Reply<Report> {
    reply(|| ledger.report(&run))
}

/// The whole output of a lone execution.
#[utoipa::path(get, path = "/v1/runs/{run}/stdout", params(("run" = String, Path)), responses(
    (status = 200, description = "The bytes", content_type = "application/octet-stream"),
))]
pub async fn stdout(
    State(daemon): Shared,
    Extension(ledger): Caller,
    Segment(run): Segment,
) -> Result<Response, Fault> {
    block_in_place(|| blobs::send(&daemon, ledger.stdout(&run)?))
}

/// The source that a run judged.
#[utoipa::path(get, path = "/v1/runs/{run}/source", params(("run" = String, Path)), responses(
    (status = 200, description = "The bytes", content_type = "application/octet-stream"),
))]
pub async fn source(
    State(daemon): Shared,
    Extension(ledger): Caller,
    Segment(run): Segment,
) -> Result<Response, Fault> {
    block_in_place(|| blobs::send(&daemon, ledger.source(&run)?))
}

/// Executes a run's stored source on its stored cases, under its limits, and compares the two.
#[utoipa::path(post, path = "/v1/runs/{run}/replay", params(("run" = String, Path)), responses(
    (status = 200, description = "The new run, and how it differs", body = Replayed),
))]
pub async fn replay(State(daemon): Shared, Extension(ledger): Caller, Segment(run): Segment) -> Reply<Replayed> {
    let (plan, original) = block_in_place(|| ledger.plan_replay(&run))?;
    let report = daemon.report(plan, ledger.admit_again()).await?;
    reply(|| ledger.compare_replay(original, report))
}
