//! The edges of HTTP: paths, queries and bodies in, and errors out.

use std::str::FromStr;
use std::time::Duration;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;

use crate::api::{Code, Fault, MOST_REQUEST, RETRY_AFTER};
use crate::model::Size;

/// How long the request's body may stall.
#[derive(Clone, Copy)]
pub struct Patience(pub Duration);

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let retry = (status == StatusCode::SERVICE_UNAVAILABLE).then_some([(header::RETRY_AFTER, RETRY_AFTER)]);
        (status, retry, [(header::CONTENT_TYPE, "application/problem+json")], Json(self)).into_response()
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
        let (mut body, mut bytes) = (Pieces::of(request, MOST_REQUEST)?, Vec::new());
        while let Some(piece) = body.next().await? {
            bytes.extend_from_slice(&piece);
        }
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

/// A request's body, which may be neither too large nor too slow.
pub struct Pieces {
    body: Limited<Body>,
    most: Size,
    patience: Duration,
}

impl Pieces {
    pub fn of(request: Request, most: Size) -> Result<Self, Fault> {
        let announced =
            request.headers().get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
        if announced.is_some_and(|length| Size(length) > most) {
            return Err(too_large(most));
        }
        let patience = request.extensions().get().map_or(Duration::MAX, |&Patience(patience)| patience);
        Ok(Self { body: Limited::new(request.into_body(), most.0.try_into().unwrap_or(usize::MAX)), most, patience })
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>, Fault> {
        match tokio::time::timeout(self.patience, self.body.frame()).await.map(Option::transpose) {
            Ok(Ok(frame)) => Ok(frame.map(|frame| frame.into_data().unwrap_or_default())),
            Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large(self.most)),
            Ok(Err(error)) => Err(Code::MalformedRequest.fault(format!("cannot read the request: {error}"))),
            Err(_) => Err(Code::TooSlow.fault(format!("nothing more of the request came in {:?}", self.patience))),
        }
    }
}

fn too_large(most: Size) -> Fault {
    Code::TooLarge.fault(format!("the request's body is larger than {most}"))
}
