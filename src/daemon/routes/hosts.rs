//! A coordinator's workers and current environments.

use axum::Extension;

use super::{Caller, Reply, reply};
use crate::api::{AdoptRequest, Adopted, Hosts};
use crate::daemon::reply::JsonBody;

/// The workers, and the current environment of each language. Only a coordinator has any.
#[utoipa::path(get, path = "/v1/hosts", responses((status = 200, description = "The fleet", body = Hosts)))]
pub async fn list(Extension(ledger): Caller) -> Reply<Hosts> {
    reply(|| ledger.hosts())
}

/// Makes a worker's environments the current ones. Results from other environments go stale.
#[utoipa::path(post, path = "/v1/adopt", request_body = AdoptRequest, responses(
    (status = 200, description = "What changed", body = Adopted),
))]
pub async fn adopt(Extension(ledger): Caller, JsonBody(request): JsonBody<AdoptRequest>) -> Reply<Adopted> {
    reply(|| ledger.adopt(request))
}
