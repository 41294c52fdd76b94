//! Attempt budgets.

use axum::Extension;

use super::reply::{Reply, reply};
use crate::api::{Balance, Balances, BudgetRequest, OfProblem};
use crate::http::extract::{JsonBody, PathParameter, Query};
use crate::service::Caller;

/// Opens a budget, pinned to the problem's current oracle and limits.
#[utoipa::path(post, path = "/v1/budgets", request_body = BudgetRequest, responses(
    (status = 200, description = "The budget", body = Balance),
))]
pub async fn open(Extension(caller): Extension<Caller>, JsonBody(request): JsonBody<BudgetRequest>) -> Reply<Balance> {
    reply(|| caller.open_budget(request))
}

/// Lists budgets, oldest first.
#[utoipa::path(get, path = "/v1/budgets", params(OfProblem), responses(
    (status = 200, description = "The budgets", body = Balances),
))]
pub async fn list(Extension(caller): Extension<Caller>, Query(query): Query<OfProblem>) -> Reply<Balances> {
    reply(|| caller.budgets(&query))
}

/// Returns a budget, and how many attempts it has left.
#[utoipa::path(get, path = "/v1/budgets/{budget}", params(("budget" = String, Path)), responses(
    (status = 200, description = "The budget", body = Balance),
))]
pub async fn show(Extension(caller): Extension<Caller>, PathParameter(id): PathParameter) -> Reply<Balance> {
    reply(|| caller.budget(&id))
}

/// Closes a budget permanently. Runs that were already admitted under it continue.
#[utoipa::path(post, path = "/v1/budgets/{budget}/close", params(("budget" = String, Path)), responses(
    (status = 200, description = "The budget", body = Balance),
))]
pub async fn close(Extension(caller): Extension<Caller>, PathParameter(id): PathParameter) -> Reply<Balance> {
    reply(|| caller.close_budget(&id))
}
