//! Runs and lone executions: submitting, following, cancelling and reading them.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use tokio::task::block_in_place;

use super::events::WantedReply;
use super::reply::{Reply, reply, reply_with_blob};
use crate::api::{
    CancelRequest, Cancelled, Code, Event, ExecRequest, Fault, IDEMPOTENCY_KEY, Paging, Pending, QueueView, Receipt,
    Replayed, RunQuery, RunRequest, Runs,
};
use crate::http::extract::{JsonBody, PathParameter, Query};
use crate::model::{Binding, Priority, Report};
use crate::scheduler::Admitted;
use crate::service::{Caller, ServiceError, final_report};

/// Judges a candidate on every case. Closing the connection cancels the run, unless the run is detached or has an
/// idempotency key.
#[utoipa::path(post, path = "/v1/runs", request_body = RunRequest,
    params(("Idempotency-Key" = Option<String>, Header, nullable = false, description = "The same request with the same key is the same run")),
    responses(
        (status = 200, description = "The report, or its events", content((Report = "application/json"), (Event = "application/x-ndjson"))),
        (status = 202, description = "With `detach`: it is admitted", body = Receipt),
    ),
)]
pub async fn run(
    Extension(caller): Extension<Caller>,
    wanted: WantedReply,
    JsonBody(request): JsonBody<RunRequest>,
) -> Result<Response, Fault> {
    answer(caller, request.detach, wanted, |caller, key| caller.admit_run(request, key)).await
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
    Extension(caller): Extension<Caller>,
    wanted: WantedReply,
    JsonBody(request): JsonBody<ExecRequest>,
) -> Result<Response, Fault> {
    answer(caller, request.detach, wanted, |caller, key| caller.admit_exec(request, key)).await
}

/// Returns the binding that a run of this request would have now. Nothing is executed.
#[utoipa::path(post, path = "/v1/bindings", request_body = RunRequest, responses(
    (status = 200, description = "The binding", body = Binding),
))]
pub async fn binding(Extension(caller): Extension<Caller>, JsonBody(request): JsonBody<RunRequest>) -> Reply<Binding> {
    reply(|| caller.binding(request))
}

/// Returns a run's report, or its progress if it has not finished.
#[utoipa::path(get, path = "/v1/runs/{run}", params(("run" = String, Path)), responses(
    (status = 200, description = "The report", body = Report),
    (status = 202, description = "It has not finished", body = Pending),
))]
pub async fn show(Extension(caller): Extension<Caller>, PathParameter(run): PathParameter) -> Result<Response, Fault> {
    block_in_place(|| match caller.pending(&run)? {
        Some(pending) => Ok((StatusCode::ACCEPTED, Json(pending)).into_response()),
        None => Ok(Json(caller.report(&run)?).into_response()),
    })
}

/// Waits for a run's report, or streams its events from the first one on. Closing the connection does not cancel the
/// run.
#[utoipa::path(get, path = "/v1/runs/{run}/wait", params(("run" = String, Path)), responses(
    (status = 200, description = "The report, or its events", content((Report = "application/json"), (Event = "application/x-ndjson"))),
))]
pub async fn wait(
    Extension(caller): Extension<Caller>,
    wanted: WantedReply,
    PathParameter(run): PathParameter,
) -> Result<Response, Fault> {
    wanted.relay(block_in_place(|| caller.follow(&run, false))?, false).await
}

/// Cancels a run, and returns its report. The verdict is JE, unless the run had already ended.
#[utoipa::path(post, path = "/v1/runs/{run}/cancel", params(("run" = String, Path)), responses(
    (status = 200, description = "The report", body = Report),
))]
pub async fn cancel(
    Extension(caller): Extension<Caller>,
    wanted: WantedReply,
    PathParameter(run): PathParameter,
) -> Result<Response, Fault> {
    wanted.report(block_in_place(|| caller.cancel(&run))?, false).await
}

/// Cancels all of a principal's unfinished runs, and answers once they have ended.
#[utoipa::path(post, path = "/v1/queue/cancel", request_body = CancelRequest, responses(
    (status = 200, description = "How many runs were cancelled", body = Cancelled),
))]
pub async fn cancel_all(
    Extension(caller): Extension<Caller>,
    JsonBody(request): JsonBody<CancelRequest>,
) -> Reply<Cancelled> {
    Ok(Json(block_in_place(|| caller.cancel_all(&request))?.await?))
}

/// Lists the finished runs that match, newest first, each with its standing.
#[utoipa::path(get, path = "/v1/runs", params(RunQuery), responses((status = 200, description = "The runs", body = Runs)))]
pub async fn list(Extension(caller): Extension<Caller>, Query(query): Query<RunQuery>) -> Reply<Runs> {
    reply(|| caller.runs(&query))
}

/// Lists the runs that have not finished.
#[utoipa::path(get, path = "/v1/queue", params(Paging), responses((status = 200, description = "The queue", body = QueueView)))]
pub async fn queue(Extension(caller): Extension<Caller>, Query(paging): Query<Paging>) -> Reply<QueueView> {
    Ok(Json(caller.queue(&paging)?))
}

/// Returns the whole output of a lone execution.
#[utoipa::path(get, path = "/v1/runs/{run}/stdout", params(("run" = String, Path)), responses(
    (status = 200, description = "The bytes", content_type = "application/octet-stream"),
))]
pub async fn stdout(
    Extension(caller): Extension<Caller>,
    PathParameter(run): PathParameter,
) -> Result<Response, Fault> {
    reply_with_blob(|| caller.stdout(&run))
}

/// Returns the source that a run judged.
#[utoipa::path(get, path = "/v1/runs/{run}/source", params(("run" = String, Path)), responses(
    (status = 200, description = "The bytes", content_type = "application/octet-stream"),
))]
pub async fn source(
    Extension(caller): Extension<Caller>,
    PathParameter(run): PathParameter,
) -> Result<Response, Fault> {
    reply_with_blob(|| caller.source(&run))
}

/// Repeats a run with its stored source, cases and limits, and compares the new run with the original.
#[utoipa::path(post, path = "/v1/runs/{run}/replay", params(("run" = String, Path)), responses(
    (status = 200, description = "The new run, and how it differs", body = Replayed),
))]
pub async fn replay(Extension(caller): Extension<Caller>, PathParameter(run): PathParameter) -> Reply<Replayed> {
    let (repeat, original) = block_in_place(|| caller.plan_replay(&run))?;
    let report = final_report(block_in_place(|| caller.run_again(repeat, Priority::Live))?).await?;
    reply(|| caller.compare_replay(original, report))
}

/// Admits a run and answers the request. `admit` takes the idempotency key.
async fn answer(
    caller: Caller,
    detach: bool,
    wanted: WantedReply,
    admit: impl FnOnce(&Caller, Option<String>) -> Result<Admitted, ServiceError>,
) -> Result<Response, Fault> {
    let key = wanted.headers.get(IDEMPOTENCY_KEY).map(|key| String::from_utf8(key.as_bytes().into())).transpose();
    let key = key.map_err(|_| Code::MalformedRequest.fault("the idempotency key is not UTF-8"))?;
    // A client that sent a key intends to come back for the run, so a disconnect must not cancel it.
    let owns = key.is_none();
    let caller = if owns && !detach && !wanted.wants_events() { caller.waiting_for_the_report() } else { caller };
    let (run, is_recorded, is_new, events) = block_in_place(|| {
        let admitted = admit(&caller, key)?;
        let (run, is_recorded, is_new) =
            (admitted.id().to_owned(), admitted.is_recorded(), matches!(admitted, Admitted::New(_)));
        (!detach)
            .then(|| caller.follow_admitted(admitted, owns))
            .transpose()
            .map(|events| (run, is_recorded, is_new, events))
    })?;
    let location = is_recorded.then(|| [(header::LOCATION, format!("/v1/runs/{run}"))]);
    Ok(match events {
        Some(events) => (location, wanted.relay(events, is_new).await?).into_response(),
        None => (StatusCode::ACCEPTED, location, Json(Receipt { run })).into_response(),
    })
}
