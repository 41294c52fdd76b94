//! Builds the replies that several routes have in common.

use axum::Json;
use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use tokio::task::block_in_place;
use tokio_util::io::ReaderStream;

use crate::api::Fault;
use crate::service::{Download, ServiceError};

pub type Reply<T> = Result<Json<T>, Fault>;

/// Makes a blocking call to the service, and answers with its result as JSON.
pub fn reply<T>(call: impl FnOnce() -> Result<T, ServiceError>) -> Reply<T> {
    Ok(Json(block_in_place(call)?))
}

/// Makes a blocking call to the service, and answers with the bytes of the blob that it opens.
pub fn reply_with_blob(call: impl FnOnce() -> Result<Download, ServiceError>) -> Result<Response, Fault> {
    let Download { file, length } = block_in_place(call)?;
    let body = Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from(file), 1 << 16));
    let length = length.to_string();
    Ok(([(header::CONTENT_TYPE, "application/octet-stream"), (header::CONTENT_LENGTH, &length)], body).into_response())
}
