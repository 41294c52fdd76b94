//! Attempt budgets.

use axum::Extension;

use super::{Caller, Reply, reply};
use crate::api::{Balance, Balances, BudgetRequest, OfProblem};
use crate::daemon::reply::{JsonBody, Query, Segment};

/// Opens a budget, pinned to the problem's current oracle and limits.
#[utoipa::path(post, path = "/v1/budgets", request_body = BudgetRequest, responses(
    (status = 200, description = "The budget", body = Balance),
))]
pub async fn open(Extension(ledger): Caller, JsonBody(request): JsonBody<BudgetRequest>) -> Reply<Balance> {
    reply(|| ledger.open_budget(request))
}

/// Budgets, oldest first.
#[utoipa::path(get, path = "/v1/budgets", params(OfProblem), responses(
    (status = 200, description = "The budgets", body = Balances),
))]
pub async fn list(Extension(ledger): Caller, Query(query): Query<OfProblem>) -> Reply<Balances> {
    reply(|| ledger.budgets(query.problem.as_deref()))
}

/// A budget, and what is left of it.
#[utoipa::path(get, path = "/v1/budgets/{budget}", params(("budget" = String, Path)), responses(
    (status = 200, description = "The budget", body = Balance),
))]
pub async fn show(Extension(ledger): Caller, Segment(id): Segment) -> Reply<Balance> {
    reply(|| ledger.budget(&id))
}

/// Closes a budget for good. Runs that it has admitted go on.
#[utoipa::path(post, path = "/v1/budgets/{budget}/close", params(("budget" = String, Path)), responses(
    (status = 200, description = "The budget", body = Balance),
))]
pub async fn close(Extension(ledger): Caller, Segment(id): Segment) -> Reply<Balance> {
    reply(|| ledger.close_budget(&id))
}
