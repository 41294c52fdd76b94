//! Stored problems.

use axum::Extension;

use super::{Caller, Reply, reply};
use crate::api::{Added, AtVersion, Between, ProblemContent, ProblemDetail, ProblemDiff, Problems, WithContent};
use crate::daemon::reply::{JsonBody, Query, Segment};

/// The current version of each problem.
#[utoipa::path(get, path = "/v1/problems", params(WithContent), responses(
    (status = 200, description = "The problems", body = Problems),
))]
pub async fn list(Extension(ledger): Caller, Query(query): Query<WithContent>) -> Reply<Problems> {
    reply(|| ledger.problems(query.content))
}

/// Makes this content the problem's current version.
#[utoipa::path(put, path = "/v1/problems/{problem}", params(("problem" = String, Path)), request_body = ProblemContent, responses(
    (status = 200, description = "The version", body = Added),
))]
pub async fn add(
    Extension(ledger): Caller,
    Segment(name): Segment,
    JsonBody(content): JsonBody<ProblemContent>,
) -> Reply<Added> {
    reply(|| ledger.add_problem(&name, content))
}

/// All that a version holds, and the list of versions.
#[utoipa::path(get, path = "/v1/problems/{problem}", params(("problem" = String, Path), AtVersion), responses(
    (status = 200, description = "The version", body = ProblemDetail),
))]
pub async fn show(
    Extension(ledger): Caller,
    Segment(name): Segment,
    Query(query): Query<AtVersion>,
) -> Reply<ProblemDetail> {
    reply(|| ledger.problem(&name, query.version))
}

/// What differs between two versions, in words.
#[utoipa::path(get, path = "/v1/problems/{problem}/diff", params(("problem" = String, Path), Between), responses(
    (status = 200, description = "The changes", body = ProblemDiff),
))]
pub async fn diff(
    Extension(ledger): Caller,
    Segment(name): Segment,
    Query(between): Query<Between>,
) -> Reply<ProblemDiff> {
    reply(|| ledger.diff(&name, between))
}
