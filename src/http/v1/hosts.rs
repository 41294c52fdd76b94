//! A coordinator's workers and current environments.

use axum::Extension;

use super::reply::{Reply, reply};
use crate::api::{AdoptRequest, Adopted, Hosts};
use crate::http::extract::JsonBody;
use crate::service::Caller;

/// Lists the workers, and the current environment of each language. Only a coordinator can answer this.
#[utoipa::path(get, path = "/v1/hosts", responses((status = 200, description = "The fleet", body = Hosts)))]
pub async fn list(Extension(caller): Extension<Caller>) -> Reply<Hosts> {
    reply(|| caller.hosts())
}

/// Makes a worker's environments the current ones. Results from other environments become stale.
#[utoipa::path(post, path = "/v1/adopt", request_body = AdoptRequest, responses(
    (status = 200, description = "What changed", body = Adopted),
))]
pub async fn adopt(Extension(caller): Extension<Caller>, JsonBody(request): JsonBody<AdoptRequest>) -> Reply<Adopted> {
    reply(|| caller.adopt(request))
}
