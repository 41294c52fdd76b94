//! Reviews and results.

use axum::{Extension, Json};
use tokio::task::block_in_place;

use super::{Caller, Reply, reply, runs};
use crate::api::{
    Acceptance, Note, OfProblem, RejudgeRequest, Rejudged, ReviewRequest, Reviewed, Reviews, Selection, Standings,
};
use crate::daemon::reply::{JsonBody, Query, Segment};
use crate::model::{Priority, Review};
use crate::rules::accept::Claim;

/// Confirms a candidate with the problem's current oracle and this daemon's environment.
#[utoipa::path(post, path = "/v1/reviews", request_body = ReviewRequest, responses(
    (status = 200, description = "The review, and what changed since the last", body = Reviewed),
))]
pub async fn review(Extension(ledger): Caller, JsonBody(request): JsonBody<ReviewRequest>) -> Reply<Reviewed> {
    reply(|| ledger.review(request))
}

/// Reviews, oldest first.
#[utoipa::path(get, path = "/v1/reviews", params(OfProblem), responses(
    (status = 200, description = "The reviews", body = Reviews),
))]
pub async fn reviews(Extension(ledger): Caller, Query(query): Query<OfProblem>) -> Reply<Reviews> {
    reply(|| ledger.reviews(query.problem.as_deref()))
}

/// Revokes a review for good. The results under it go stale.
#[utoipa::path(post, path = "/v1/reviews/{review}/revoke", params(("review" = String, Path)), request_body = Note, responses(
    (status = 200, description = "The review", body = Review),
))]
pub async fn revoke(
    Extension(ledger): Caller,
    Segment(id): Segment,
    JsonBody(request): JsonBody<Note>,
) -> Reply<Review> {
    reply(|| ledger.revoke(&id, request.note))
}

/// Records a run as a result, under the caller's own id. It is safe to send again.
#[utoipa::path(post, path = "/v1/accept", request_body = Claim, responses(
    (status = 200, description = "The outcome, a refusal too", body = Acceptance),
))]
pub async fn accept(Extension(ledger): Caller, JsonBody(claim): JsonBody<Claim>) -> Reply<Acceptance> {
    reply(|| ledger.accept(&claim))
}

/// Which results stand, which are stale, and why.
#[utoipa::path(get, path = "/v1/results", params(Selection), responses(
    (status = 200, description = "The results", body = Standings),
))]
pub async fn status(Extension(ledger): Caller, Query(selection): Query<Selection>) -> Reply<Standings> {
    reply(|| ledger.status(&selection))
}

/// Judges a result's candidate against its problem's current version, at bulk priority. It confirms and accepts nothing.
#[utoipa::path(post, path = "/v1/rejudge", request_body = RejudgeRequest, responses(
    (status = 200, description = "The result, and the new run's verdict", body = Rejudged),
))]
pub async fn rejudge(Extension(ledger): Caller, JsonBody(request): JsonBody<RejudgeRequest>) -> Reply<Rejudged> {
    let (plan, planned) = block_in_place(|| ledger.plan_rejudge(&request))?;
    if request.dry_run {
        return Ok(Json(planned));
    }
    Ok(Json(planned.conclude(runs::report(block_in_place(|| ledger.run_again(plan, Priority::Bulk))?).await?)))
}
