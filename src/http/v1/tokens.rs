//! Tokens for callers that come over the network.

use axum::Extension;

use super::reply::{Reply, reply};
use crate::api::{NewToken, Paging, TokenRequest, TokenStatus, Tokens};
use crate::http::extract::{JsonBody, PathParameter, Query};
use crate::service::Caller;

/// Adds a token. This reply is the only one that ever contains its secret.
#[utoipa::path(post, path = "/v1/tokens", request_body = TokenRequest, responses(
    (status = 200, description = "The token, with its secret", body = NewToken),
))]
pub async fn add(Extension(caller): Extension<Caller>, JsonBody(request): JsonBody<TokenRequest>) -> Reply<NewToken> {
    reply(|| caller.add_token(request))
}

/// Lists the tokens, without their secrets.
#[utoipa::path(get, path = "/v1/tokens", params(Paging), responses((status = 200, description = "The tokens", body = Tokens)))]
pub async fn list(Extension(caller): Extension<Caller>, Query(paging): Query<Paging>) -> Reply<Tokens> {
    reply(|| caller.tokens(&paging))
}

/// Revokes a token at once. Requests that it is still making are ended too.
#[utoipa::path(post, path = "/v1/tokens/{name}/revoke", params(("name" = String, Path, description = "The token's name")), responses(
    (status = 200, description = "The token", body = TokenStatus),
))]
pub async fn revoke(Extension(caller): Extension<Caller>, PathParameter(name): PathParameter) -> Reply<TokenStatus> {
    reply(|| caller.revoke_token(&name))
}
