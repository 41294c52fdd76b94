//! Blobs in and out.

use std::io::Write;

use axum::Extension;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use tokio::task::block_in_place;
use tokio_util::io::ReaderStream;

use super::{Caller, Reply, Shared, reply};
use crate::api::{Code, Digests, Fault, MOST_BLOB};
use crate::daemon::reply::{JsonBody, Pieces, Segment};
use crate::judge::Judge;
use crate::model::Digest;

/// Which of these blobs the caller has yet to send.
#[utoipa::path(post, path = "/v1/missing-blobs", request_body = Digests, responses(
    (status = 200, description = "The digests to upload", body = Digests),
))]
pub async fn missing(Extension(ledger): Caller, JsonBody(request): JsonBody<Digests>) -> Reply<Digests> {
    let lacking = |digest| ledger.has_blob(digest).map(|has| (!has).then_some(digest)).transpose();
    reply(|| Ok(Digests { digests: request.digests.into_iter().filter_map(lacking).collect::<Result<_, _>>()? }))
}

/// Stores a blob, if its content has this digest.
#[utoipa::path(put, path = "/v1/blobs/{digest}", params(("digest" = Digest, Path)), request_body(content_type = "application/octet-stream"), responses(
    (status = 204, description = "It is on disk"),
))]
pub async fn put(
    State(judge): Shared,
    Extension(ledger): Caller,
    Segment(stated): Segment<Digest>,
    request: Request,
) -> Result<StatusCode, Fault> {
    let blobs = &judge.store.blobs;
    let (mut body, mut blob) = (Pieces::of(request, MOST_BLOB)?, blobs.start());
    // After a failure the rest is still read, or the client would see a broken pipe and not the cause.
    while let Some(piece) = body.next().await? {
        blob = blob.and_then(|mut blob| {
            block_in_place(|| blob.write_all(&piece)).map(|()| blob).map_err(|error| blobs.error(error))
        });
    }
    let blob = blob?;
    if blob.digest() != stated {
        return Err(Code::DigestMismatch.fault(format!("the content has the digest {}, not {stated}", blob.digest())));
    }
    block_in_place(|| ledger.keep_blob(blob))?;
    Ok(StatusCode::NO_CONTENT)
}

/// A blob's content.
#[utoipa::path(get, path = "/v1/blobs/{digest}", params(("digest" = Digest, Path)), responses(
    (status = 200, description = "The bytes", content_type = "application/octet-stream"),
))]
pub async fn get(State(judge): Shared, Segment(digest): Segment<Digest>) -> Result<Response, Fault> {
    block_in_place(|| match judge.store.blobs.size(digest) {
        Some(_) => send(&judge, digest),
        None => Err(Code::NotFound.fault(format!("the daemon has no blob {digest}"))),
    })
}

/// It blocks.
pub fn send(judge: &Judge, digest: Digest) -> Result<Response, Fault> {
    let blobs = &judge.store.blobs;
    let file = blobs.open_verified(digest)?;
    let length = file.metadata().map_err(|error| blobs.error(error))?.len().to_string();
    let body = Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from(file), 1 << 16));
    Ok(([(header::CONTENT_TYPE, "application/octet-stream"), (header::CONTENT_LENGTH, &length)], body).into_response())
}
