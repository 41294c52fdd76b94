//! Uploads and downloads of blobs.

use axum::Extension;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::Response;
use tokio::task::block_in_place;

use super::reply::{Reply, reply, reply_with_blob};
use crate::api::{Digests, Fault, MAX_BLOB};
use crate::http::extract::{BodyChunks, JsonBody, PathParameter};
use crate::model::Digest;
use crate::service::Caller;

/// Returns which of these blobs the caller still has to upload.
#[utoipa::path(post, path = "/v1/missing-blobs", request_body = Digests, responses(
    (status = 200, description = "The digests to upload", body = Digests),
))]
pub async fn missing(Extension(caller): Extension<Caller>, JsonBody(request): JsonBody<Digests>) -> Reply<Digests> {
    let lacking = |digest| caller.has_blob(digest).map(|has| (!has).then_some(digest)).transpose();
    reply(|| Ok(Digests { digests: request.digests.into_iter().filter_map(lacking).collect::<Result<_, _>>()? }))
}

/// Stores a blob, if its content has this digest.
#[utoipa::path(put, path = "/v1/blobs/{digest}", params(("digest" = Digest, Path)), request_body(content_type = "application/octet-stream"), responses(
    (status = 204, description = "The blob is on disk"),
))]
pub async fn put(
    Extension(caller): Extension<Caller>,
    PathParameter(stated): PathParameter<Digest>,
    request: Request,
) -> Result<StatusCode, Fault> {
    let mut body = BodyChunks::of(request, MAX_BLOB)?;
    let receive = async {
        let mut upload = block_in_place(|| caller.start_upload())?;
        loop {
            match body.next().await {
                Ok(Some(chunk)) => block_in_place(|| upload.write(&chunk))?,
                Ok(None) => return block_in_place(|| upload.finish(stated)).map(Ok),
                Err(unreadable) => return Ok(Err(unreadable)),
            }
        }
    };
    match receive.await {
        Ok(received) => received?,
        Err(refusal) => return Err(body.discard(refusal.into()).await),
    }
    Ok(StatusCode::NO_CONTENT)
}

/// Returns a blob's content.
#[utoipa::path(get, path = "/v1/blobs/{digest}", params(("digest" = Digest, Path)), responses(
    (status = 200, description = "The bytes", content_type = "application/octet-stream"),
))]
pub async fn get(
    Extension(caller): Extension<Caller>,
    PathParameter(digest): PathParameter<Digest>,
) -> Result<Response, Fault> {
    reply_with_blob(|| caller.download(digest))
}
