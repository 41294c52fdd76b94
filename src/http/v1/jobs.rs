//! Jobs that rejudge many runs.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use tokio::task::block_in_place;

use super::reply::{Reply, reply};
use crate::api::{Fault, JobRequest, Jobs, OfOutcome, Paging, RejudgedRuns};
use crate::http::extract::{JsonBody, PathParameter, Query};
use crate::model::RejudgeJob;
use crate::service::Caller;

/// Starts a job that rejudges the runs that match a filter. The job outlasts the connection, and a restart.
#[utoipa::path(post, path = "/v1/jobs", request_body = JobRequest, responses(
    (status = 202, description = "The job has started", body = RejudgeJob),
))]
pub async fn start(
    Extension(caller): Extension<Caller>,
    JsonBody(request): JsonBody<JobRequest>,
) -> Result<Response, Fault> {
    let job = block_in_place(|| caller.start_job(request))?;
    Ok((StatusCode::ACCEPTED, [(header::LOCATION, format!("/v1/jobs/{}", job.job))], Json(job)).into_response())
}

/// Lists the jobs, newest first.
#[utoipa::path(get, path = "/v1/jobs", params(Paging), responses((status = 200, description = "A page", body = Jobs)))]
pub async fn list(Extension(caller): Extension<Caller>, Query(paging): Query<Paging>) -> Reply<Jobs> {
    reply(|| caller.jobs(&paging))
}

/// Returns a job and its progress.
#[utoipa::path(get, path = "/v1/jobs/{job}", params(("job" = String, Path)), responses(
    (status = 200, description = "The job", body = RejudgeJob),
))]
pub async fn show(Extension(caller): Extension<Caller>, PathParameter(id): PathParameter) -> Reply<RejudgeJob> {
    reply(|| caller.job(&id))
}

/// Lists the runs whose verdicts the job has flipped so far, or the runs with another outcome.
#[utoipa::path(get, path = "/v1/jobs/{job}/runs", params(("job" = String, Path), OfOutcome), responses(
    (status = 200, description = "A page", body = RejudgedRuns),
))]
pub async fn runs(
    Extension(caller): Extension<Caller>,
    PathParameter(id): PathParameter,
    Query(query): Query<OfOutcome>,
) -> Reply<RejudgedRuns> {
    reply(|| caller.rejudged_runs(&id, &query))
}

/// Cancels a job. The runs that it has already replaced stay replaced.
#[utoipa::path(post, path = "/v1/jobs/{job}/cancel", params(("job" = String, Path)), responses(
    (status = 200, description = "The job", body = RejudgeJob),
))]
pub async fn cancel(Extension(caller): Extension<Caller>, PathParameter(id): PathParameter) -> Reply<RejudgeJob> {
    reply(|| caller.cancel_job(&id))
}
