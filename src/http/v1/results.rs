//! Reviews and results.

use axum::{Extension, Json};
use tokio::task::block_in_place;

use super::reply::{Reply, reply};
use crate::api::{
    Acceptance, Note, OfProblem, RejudgeRequest, Rejudged, ReviewRequest, Reviewed, Reviews, Selection, Standings,
};
use crate::http::extract::{JsonBody, PathParameter, Query};
use crate::model::{Priority, Review};
use crate::rules::accept::Claim;
use crate::service::{Caller, final_report};

/// Confirms a candidate with the oracle of the problem's current version or draft, and with this daemon's environment.
#[utoipa::path(post, path = "/v1/reviews", request_body = ReviewRequest, responses(
    (status = 200, description = "The review, and what changed since the last", body = Reviewed),
))]
pub async fn review(
    Extension(caller): Extension<Caller>,
    JsonBody(request): JsonBody<ReviewRequest>,
) -> Reply<Reviewed> {
    reply(|| caller.review(request))
}

/// Lists reviews, oldest first.
#[utoipa::path(get, path = "/v1/reviews", params(OfProblem), responses(
    (status = 200, description = "The reviews", body = Reviews),
))]
pub async fn reviews(Extension(caller): Extension<Caller>, Query(query): Query<OfProblem>) -> Reply<Reviews> {
    reply(|| caller.reviews(&query))
}

/// Revokes a review permanently. The results that were accepted under it become stale.
#[utoipa::path(post, path = "/v1/reviews/{review}/revoke", params(("review" = String, Path)), request_body = Note, responses(
    (status = 200, description = "The review", body = Review),
))]
pub async fn revoke(
    Extension(caller): Extension<Caller>,
    PathParameter(id): PathParameter,
    JsonBody(request): JsonBody<Note>,
) -> Reply<Review> {
    reply(|| caller.revoke(&id, request.note))
}

/// Records a run as a result, under an id that the caller chooses. It is safe to send the same request again.
#[utoipa::path(post, path = "/v1/accept", request_body = Claim, responses(
    (status = 200, description = "The outcome, a refusal too", body = Acceptance),
))]
pub async fn accept(Extension(caller): Extension<Caller>, JsonBody(claim): JsonBody<Claim>) -> Reply<Acceptance> {
    reply(|| caller.accept(&claim))
}

/// Lists results, and says which are valid, which are stale, and why.
#[utoipa::path(get, path = "/v1/results", params(Selection), responses(
    (status = 200, description = "The results", body = Standings),
))]
pub async fn status(Extension(caller): Extension<Caller>, Query(selection): Query<Selection>) -> Reply<Standings> {
    reply(|| caller.status(&selection))
}

/// Judges a result's candidate against its problem's current version, at bulk priority. This records no review and
/// accepts no result.
#[utoipa::path(post, path = "/v1/rejudge", request_body = RejudgeRequest, responses(
    (status = 200, description = "The result, and the new run's verdict", body = Rejudged),
))]
pub async fn rejudge(
    Extension(caller): Extension<Caller>,
    JsonBody(request): JsonBody<RejudgeRequest>,
) -> Reply<Rejudged> {
    let (repeat, planned) = block_in_place(|| caller.plan_rejudge(&request))?;
    if request.dry_run {
        return Ok(Json(planned));
    }
    Ok(Json(planned.conclude(final_report(block_in_place(|| caller.run_again(repeat, Priority::Bulk))?).await?)))
}
