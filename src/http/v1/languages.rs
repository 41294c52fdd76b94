//! The languages that sources can be written in.

use axum::Extension;

use super::reply::{Reply, reply};
use crate::api::Languages;
use crate::service::Caller;

/// Lists the languages, with the version of each toolchain or with what is missing.
#[utoipa::path(get, path = "/v1/languages", responses((status = 200, description = "The languages", body = Languages)))]
pub async fn list(Extension(caller): Extension<Caller>) -> Reply<Languages> {
    reply(|| Ok(caller.languages()))
}
