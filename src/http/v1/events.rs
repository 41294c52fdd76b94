//! Answers with a run's report, or with a stream of its events.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use futures_util::future::poll_immediate;
use futures_util::{StreamExt, stream};
use tokio::task::block_in_place;

use crate::api::{EVENT_STREAM, Event, Fault};
use crate::http::budget::{RequestAllowance, Weight};
use crate::model::CaseReport;
use crate::service::{Events, ServiceError, final_report};

/// How the client wants to hear about a run.
pub struct WantedReply {
    pub headers: HeaderMap,
    budget: Arc<RequestAllowance>,
}

impl<S: Sync> FromRequestParts<S> for WantedReply {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self { headers: parts.headers.clone(), budget: RequestAllowance::of(&parts.extensions) })
    }
}

impl WantedReply {
    pub fn wants_events(&self) -> bool {
        let accept = self.headers.get(header::ACCEPT).and_then(|accept| accept.to_str().ok());
        accept.is_some_and(|accept| accept.contains(EVENT_STREAM))
    }

    /// `is_own` says that this request has made the run. Any other request can be sent again without harm, and so is
    /// refused if its principal has too many unread replies by the time that the run ends.
    pub async fn relay(self, events: Events, is_own: bool) -> Result<Response, Fault> {
        if !self.wants_events() {
            return self.report(events, is_own).await;
        }
        // The events that are ready are written out at once. Otherwise a slow reader of a finished run would keep its
        // whole report in memory.
        let (mut events, mut ready) = (events.fuse(), Vec::new());
        while let Some(Some(event)) = poll_immediate(events.next()).await {
            ready.push(event);
        }
        let (first, _) = lines(ready, &self.budget, true);
        let later = stream::unfold(Some((events, self.budget)), move |state| async move {
            let (mut events, budget) = state?;
            let event = events.next().await?;
            let (body, is_refused) =
                budget.take_turns(Weight::Other, async { lines(vec![event], &budget, is_own) }).await;
            Some((body, (!is_refused).then_some((events, budget))))
        });
        let body = Body::from_stream(stream::iter([first]).chain(later).flat_map(Body::into_data_stream));
        Ok(([(header::CONTENT_TYPE, EVENT_STREAM)], body).into_response())
    }

    /// Answers with the report alone, whatever the client accepts.
    pub async fn report(self, events: Events, is_own: bool) -> Result<Response, Fault> {
        let report = final_report(events).await?;
        if !report.is_large() {
            return Ok(Json(report).into_response());
        }
        if !is_own {
            self.budget.check_room()?;
        }
        Ok(block_in_place(|| Json(report).into_response()))
    }
}

/// Also returns whether the events were replaced with a refusal.
fn lines(events: Vec<Result<Event, ServiceError>>, budget: &RequestAllowance, is_needed: bool) -> (Body, bool) {
    let mut events: Vec<_> =
        events.into_iter().map(|it| it.unwrap_or_else(|error| Event::Failed(error.into()))).collect();
    let is_large = events.iter().any(|event| match event {
        Event::Case(case) => case.whole().is_some_and(CaseReport::is_large),
        Event::Finished(report) => report.is_large(),
        Event::Started { .. } | Event::Failed(_) => false,
    });
    let refusal = budget.check_room().err().filter(|_| is_large && !is_needed);
    let is_refused = refusal.map(|busy| events = vec![Event::Failed(busy)]).is_some();
    let write = || {
        let mut text = Vec::new();
        for event in events {
            serde_json::to_writer(&mut text, &event).expect("an event has only string keys");
            text.push(b'\n');
        }
        budget.hold(text.into())
    };
    (if is_large { block_in_place(write) } else { write() }, is_refused)
}
