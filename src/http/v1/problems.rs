//! Stored problems, their drafts, and the inbox.

use axum::{Extension, Json};

use super::reply::{Reply, reply};
use crate::api::{
    AddOptions, Added, AtVersion, Between, InLanguage, Inbox, ListedProblem, OfProblem, ProblemContent, ProblemDetail,
    ProblemDiff, Problems, PublishRequest, Published, Starter, WithContent,
};
use crate::http::extract::{JsonBody, PathParameter, Query};
use crate::service::Caller;

/// Lists the current version of each problem.
#[utoipa::path(get, path = "/v1/problems", params(WithContent), responses(
    (status = 200, description = "The problems", body = Problems),
))]
pub async fn list(Extension(caller): Extension<Caller>, Query(query): Query<WithContent>) -> Reply<Problems> {
    reply(|| caller.problems(&query))
}

/// Runs the content's validators, and makes the content the problem's current version or its draft.
#[utoipa::path(put, path = "/v1/problems/{problem}", params(("problem" = String, Path), AddOptions), request_body = ProblemContent, responses(
    (status = 200, description = "The version", body = Added),
))]
pub async fn add(
    Extension(caller): Extension<Caller>,
    PathParameter(name): PathParameter,
    Query(options): Query<AddOptions>,
    JsonBody(content): JsonBody<ProblemContent>,
) -> Reply<Added> {
    Ok(Json(caller.add_problem(&name, content, &options).await?))
}

/// Returns everything that one version of a problem holds, and the list of its versions.
#[utoipa::path(get, path = "/v1/problems/{problem}", params(("problem" = String, Path), AtVersion), responses(
    (status = 200, description = "The version", body = ProblemDetail),
))]
pub async fn show(
    Extension(caller): Extension<Caller>,
    PathParameter(name): PathParameter,
    Query(query): Query<AtVersion>,
) -> Reply<ProblemDetail> {
    reply(|| caller.problem(&name, &query))
}

/// Returns the code that a candidate starts from, for a problem with a signature.
#[utoipa::path(get, path = "/v1/problems/{problem}/starter", params(("problem" = String, Path), InLanguage), responses(
    (status = 200, description = "The code", body = Starter),
))]
pub async fn starter(
    Extension(caller): Extension<Caller>,
    PathParameter(name): PathParameter,
    Query(query): Query<InLanguage>,
) -> Reply<Starter> {
    reply(|| caller.starter(&name, &query.language))
}

/// Describes the differences between two versions of a problem.
#[utoipa::path(get, path = "/v1/problems/{problem}/diff", params(("problem" = String, Path), Between), responses(
    (status = 200, description = "The changes", body = ProblemDiff),
))]
pub async fn diff(
    Extension(caller): Extension<Caller>,
    PathParameter(name): PathParameter,
    Query(between): Query<Between>,
) -> Reply<ProblemDiff> {
    reply(|| caller.diff(&name, between))
}

/// Makes the problem's draft its current version. This also opens a retired problem again.
#[utoipa::path(post, path = "/v1/problems/{problem}/publish", params(("problem" = String, Path)), request_body = PublishRequest, responses(
    (status = 200, description = "The version", body = Published),
))]
pub async fn publish(
    Extension(caller): Extension<Caller>,
    PathParameter(name): PathParameter,
    JsonBody(request): JsonBody<PublishRequest>,
) -> Reply<Published> {
    reply(|| caller.publish(&name, &request))
}

/// Withdraws the problem's draft. Its version stays stored.
#[utoipa::path(post, path = "/v1/problems/{problem}/discard", params(("problem" = String, Path)), responses(
    (status = 200, description = "The problem", body = ListedProblem),
))]
pub async fn discard(Extension(caller): Extension<Caller>, PathParameter(name): PathParameter) -> Reply<ListedProblem> {
    reply(|| caller.discard_draft(&name))
}

/// Stops new submissions to the problem, and keeps all of its records.
#[utoipa::path(post, path = "/v1/problems/{problem}/retire", params(("problem" = String, Path)), responses(
    (status = 200, description = "The problem", body = ListedProblem),
))]
pub async fn retire(Extension(caller): Extension<Caller>, PathParameter(name): PathParameter) -> Reply<ListedProblem> {
    reply(|| caller.retire(&name))
}

/// Lists what waits for a person: drafts, reference solutions with no valid review, and stale results.
#[utoipa::path(get, path = "/v1/inbox", params(OfProblem), responses((status = 200, description = "A page", body = Inbox)))]
pub async fn inbox(Extension(caller): Extension<Caller>, Query(query): Query<OfProblem>) -> Reply<Inbox> {
    reply(|| caller.inbox(&query))
}
