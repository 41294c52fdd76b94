//! Keeps a client waiting for a reply that takes long.

use std::convert::Infallible;
use std::time::Duration;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::Value;
use tokio::time::timeout;

use crate::api::Fault;

/// Clients give up after a silence. So a reply that is not ready after `max_silence` is begun with spaces, which JSON
/// ignores. Its status is 200 from then on, and `late_fault` writes the body for an error.
pub async fn reply_patiently(
    reply: impl Future<Output = Result<Value, Fault>> + Send + 'static,
    max_silence: Duration,
    late_fault: fn(Fault) -> Value,
) -> Result<Response, Fault> {
    let mut reply = Box::pin(reply);
    if let Ok(reply) = timeout(max_silence, &mut reply).await {
        return Ok(Json(reply?).into_response());
    }
    let chunks = stream::unfold(Some(reply), move |reply| async move {
        let mut reply = reply?;
        Some(match timeout(max_silence, &mut reply).await {
            Ok(reply) => (reply.unwrap_or_else(late_fault).to_string().into(), None),
            Err(_) => (Bytes::from(" "), Some(reply)),
        })
    });
    // The second header keeps nginx from holding the spaces back.
    let headers = [(header::CONTENT_TYPE.as_str(), "application/json"), ("x-accel-buffering", "no")];
    Ok((headers, Body::from_stream(chunks.map(Ok::<_, Infallible>))).into_response())
}
