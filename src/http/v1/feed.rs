//! Sends finished runs and changes in standing as server-sent events.

use std::sync::Arc;

use axum::Extension;
use axum::extract::Request;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use futures_util::stream;
use tokio::task::block_in_place;

use crate::api::{EventQuery, Fault, FeedEvent, LAST_EVENT_ID, RunSummary};
use crate::http::budget::{RequestAllowance, Weight};
use crate::http::extract::Query;
use crate::service::{Caller, Feed};

/// Streams an event `run` for each run that finishes, and an event `standing` for each run that becomes stale or valid.
/// The data of both is the run as a listing shows it. The event `ready` says that the stream has caught up.
#[utoipa::path(get, path = "/v1/events",
    params(EventQuery, ("Last-Event-ID" = Option<String>, Header, nullable = false, description = "Resume after this event")),
    responses((status = 200, description = "The events", body = RunSummary, content_type = "text/event-stream")),
)]
pub async fn events(
    Extension(caller): Extension<Caller>,
    Query(query): Query<EventQuery>,
    request: Request,
) -> Result<Response, Fault> {
    let last_seen = request.headers().get(LAST_EVENT_ID).map(|id| String::from_utf8_lossy(id.as_bytes()));
    let after = last_seen.as_deref().filter(|id| !id.is_empty()).or(query.after.as_deref());
    let feed = block_in_place(|| caller.feed(after, query.follow != Some(false)))?;
    let events = stream::try_unfold(
        (feed, RequestAllowance::of(request.extensions())),
        async |(mut feed, budget): (Feed, Arc<RequestAllowance>)| {
            let event = budget.take_turns(Weight::Other, feed.next()).await?;
            Ok::<_, Fault>(event.map(|event| (encode(event), (feed, budget))))
        },
    );
    // The header keeps nginx from holding events back.
    Ok(([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())).into_response())
}

fn encode(FeedEvent { id, event, data }: FeedEvent) -> Event {
    Event::default().id(id).event(event.to_string()).json_data(data).expect("a summary has only string keys")
}
