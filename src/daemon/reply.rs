//! The edges of HTTP: JSON in, errors out, and work that lasts only while its client waits.

use std::convert::Infallible;
use std::str::FromStr;

use axum::Json;
use axum::body::Body;
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Daemon;
use crate::api::{Code, EVENT_STREAM, Event, Fault, MOST_REQUEST};
use crate::judge::Plan;
use crate::ledger::Ledger;
use crate::model::{Report, Right, Size};
use crate::store::Admission;

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        (status, [(header::CONTENT_TYPE, "application/problem+json")], Json(self)).into_response()
    }
}

/// The part of a route's path that varies.
pub struct Segment<T = String>(pub T);

impl<T: FromStr<Err: ToString>, S: Send + Sync> FromRequestParts<S> for Segment<T> {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Fault> {
        let path = Path::<String>::from_request_parts(parts, state).await;
        let text = path.map_err(|rejection| Code::MalformedRequest.fault(rejection.body_text()))?;
        text.parse().map(Self).map_err(|error: T::Err| Code::MalformedRequest.fault(error))
    }
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Fault> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|rejection| Code::MalformedRequest.fault(rejection.body_text()))
    }
}

/// A JSON body, whatever its `Content-Type` says.
pub struct JsonBody<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for JsonBody<T> {
    type Rejection = Fault;

    async fn from_request(request: Request, _: &S) -> Result<Self, Fault> {
        let bytes = limited(request, MOST_REQUEST)?
            .collect()
            .await
            .map_err(|error| body_fault(&*error, MOST_REQUEST))?
            .to_bytes();
        let malformed = |error: &dyn ToString| {
            Code::MalformedRequest.fault(format!("the request is not the JSON expected: {}", error.to_string()))
        };
        let mut json =
            serde_json::Deserializer::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes));
        let value = serde_path_to_error::deserialize(&mut json).map_err(|error| malformed(&error))?;
        json.end().map_err(|error| malformed(&error))?;
        Ok(Self(value))
    }
}

/// The request's body, refused at once if it announces more than `most`, and cut off if it sends more.
pub fn limited(request: Request, most: Size) -> Result<Limited<Body>, Fault> {
    let announced = request.headers().get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    if announced.is_some_and(|length| Size(length) > most) {
        return Err(too_large(most));
    }
    Ok(Limited::new(request.into_body(), most.0.try_into().unwrap_or(usize::MAX)))
}

pub fn body_fault(error: &(dyn std::error::Error + 'static), most: Size) -> Fault {
    if error.is::<LengthLimitError>() {
        too_large(most)
    } else {
        Code::MalformedRequest.fault(format!("cannot read the request: {error}"))
    }
}

fn too_large(most: Size) -> Fault {
    Code::TooLarge.fault(format!("the request's body is larger than {most}"))
}

impl Daemon {
    /// Starts work that the daemon will wait for before it stops. Dropping the guard cancels it.
    pub(super) fn start<F: Future<Output: Send> + Send + 'static>(
        &self,
        work: impl FnOnce(CancellationToken) -> F,
    ) -> Result<(JoinHandle<F::Output>, DropGuard), Fault> {
        // Counted before the check, so that the daemon cannot stop between the two.
        let _counted = self.work.token();
        if self.stop.drain.is_cancelled() {
            return Err(Code::Stopping.fault("the daemon is stopping"));
        }
        let cancel = self.stop.cancel.child_token();
        Ok((self.work.spawn(work(cancel.clone())), cancel.drop_guard()))
    }

    /// Judges, for a caller who may see all of the report.
    pub(super) async fn report(&self, plan: Plan, admission: Admission) -> Result<Report, Fault> {
        let judge = self.judge.clone();
        let (report, _waiting) = self.start(|cancel| async move { judge.run(plan, admission, &cancel, drop).await })?;
        Ok(report.await.map_err(|error| Code::Internal.fault(error))??)
    }

    /// Answers with the report, or with events as they happen if the client accepts those.
    pub(super) async fn answer(
        &self,
        ledger: Ledger,
        (plan, admission): (Plan, Admission),
        headers: &HeaderMap,
    ) -> Result<Response, Fault> {
        let streamed = headers
            .get(header::ACCEPT)
            .is_some_and(|accept| accept.to_str().is_ok_and(|accept| accept.contains(EVENT_STREAM)));
        // Cases that may be hidden come only at the end. The time between them would tell what the
        // program read, and a run that turns out JE must have told nothing.
        let held_back = plan.submission.task.is_stored() && !ledger.may(Right::Inspect);
        let judge = self.judge.clone();
        // Unbounded, so that a client that reads slowly holds up no slot. It never holds more than the report does.
        let (events, mut received) = mpsc::unbounded_channel();
        let (_, waiting) = self.start(|cancel| async move {
            let send = |event| drop(events.send(event));
            let progress = |event| {
                if !(held_back && matches!(event, Event::Case(_))) {
                    send(event);
                }
            };
            match judge.run(plan, admission, &cancel, progress).await.map(|report| ledger.shown(report)) {
                Ok(report) => {
                    report.cases.iter().filter(|_| held_back).for_each(|case| send(Event::Case(case.clone())));
                    send(Event::Finished(Box::new(report)));
                }
                Err(error) => send(Event::Failed(error.into())),
            }
        })?;
        if streamed {
            let lines = stream::unfold((received, waiting), |(mut received, waiting)| async {
                let line = serde_json::to_string(&received.recv().await?).ok()? + "\n";
                Some((Ok::<_, Infallible>(line), (received, waiting)))
            });
            return Ok(([(header::CONTENT_TYPE, EVENT_STREAM)], Body::from_stream(lines)).into_response());
        }
        while let Some(event) = received.recv().await {
            match event {
                Event::Finished(report) => return Ok(Json(report).into_response()),
                Event::Failed(fault) => return Err(fault),
                Event::Started { .. } | Event::Case(_) => {}
            }
        }
        Err(Code::Internal.fault("the run ended without a report"))
    }
}
