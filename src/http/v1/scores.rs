//! Scoring a batch of generated solutions.

use std::convert::Infallible;

use axum::body::Body;
use axum::extract::Request;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use futures_util::StreamExt;

use crate::api::{EVENT_STREAM, Fault, ScoreEvent, ScoreRequest, Scores};
use crate::http::budget::RequestAllowance;
use crate::http::extract::read_packed_body;
use crate::service::Caller;

/// Judges each item's code on its task, and gives the verdicts and the counts of tests. Closing the connection cancels
/// the batch.
#[utoipa::path(post, path = "/v1/scores", request_body = ScoreRequest, responses(
    (status = 200, description = "The scores in order, or one line for each as it becomes known",
        content((Scores = "application/json"), (ScoreEvent = "application/x-ndjson"))),
))]
pub async fn score(Extension(caller): Extension<Caller>, request: Request) -> Result<Response, Fault> {
    let accept = request.headers().get(header::ACCEPT).and_then(|accept| accept.to_str().ok());
    let (is_streamed, budget) =
        (accept.is_some_and(|it| it.contains(EVENT_STREAM)), RequestAllowance::of(request.extensions()));
    let batch = read_packed_body(request, |body| Ok(caller.read_scores(body)?)).await?;
    let charge = budget.keep_on_disk(batch.bytes)?;
    let events = caller.score(batch).map(move |(index, score)| {
        let _until_the_end = &charge;
        ScoreEvent { index, score }
    });
    if is_streamed {
        let line = |event| Ok::<_, Infallible>(serde_json::to_string(&event).expect("it has only string keys") + "\n");
        return Ok(([(header::CONTENT_TYPE, EVENT_STREAM)], Body::from_stream(events.map(line))).into_response());
    }
    let mut events: Vec<_> = events.collect().await;
    events.sort_by_key(|event| event.index);
    Ok(Json(Scores { scores: events.into_iter().map(|event| event.score).collect() }).into_response())
}
