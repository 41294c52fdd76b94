//! Reads the path, the query and the body of a request.

use std::io::{self, Read, Seek, Write};
use std::str::FromStr;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::request::Parts;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;
use tempfile::{SpooledTempFile, spooled_tempfile_in};
use tokio::task::block_in_place;

use super::budget::{Charge, LARGE, RequestAllowance};
use crate::api::{Code, Fault, MAX_JSON_VALUES, MAX_REQUEST};
use crate::model::Size;
use crate::text::strip_bom;

/// Only a body of up to this size is parsed on the runtime's thread, where it holds up other clients.
const QUICK: Size = Size::kib(64);

/// How long the request's body may stall.
#[derive(Clone, Copy)]
pub struct BodyTimeout(pub Duration);

/// The part of a route's path that varies.
pub struct PathParameter<T = String>(pub T);

impl<T: FromStr<Err: ToString>, S: Send + Sync> FromRequestParts<S> for PathParameter<T> {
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
        parse_form(parts.uri.query().unwrap_or_default().as_bytes(), "query").map(Self)
    }
}

/// The body of a web form, of at most `MAX_KIB` KiB. It is kept in memory, outside of any budget.
pub struct FormBody<T, const MAX_KIB: u64>(pub T);

impl<T: DeserializeOwned, S: Sync, const MAX_KIB: u64> FromRequest<S> for FormBody<T, MAX_KIB> {
    type Rejection = Fault;

    async fn from_request(request: Request, _: &S) -> Result<Self, Fault> {
        let (mut body, mut bytes) = (BodyChunks::of(request, Size::kib(MAX_KIB))?, Vec::new());
        while let Some(chunk) = body.next().await? {
            bytes.extend(chunk);
        }
        parse_form(&bytes, "form").map(Self)
    }
}

/// `place` names where the fields came from.
pub fn parse_form<T: DeserializeOwned>(bytes: &[u8], place: &str) -> Result<T, Fault> {
    let invalid = |error| Code::MalformedRequest.fault(format!("in the {place}: {error}"));
    serde_path_to_error::deserialize(serde_html_form::Deserializer::from_bytes(bytes)).map_err(invalid)
}

/// A JSON body, whatever its `Content-Type` says.
pub struct JsonBody<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for JsonBody<T> {
    type Rejection = Fault;

    async fn from_request(request: Request, _: &S) -> Result<Self, Fault> {
        read_body(request, |bytes| parse_json(&bytes).map(Self)).await
    }
}

/// Receives a body, and calls `read` on it. `read` must not block.
pub async fn read_body<T>(request: Request, read: impl FnOnce(Vec<u8>) -> Result<T, Fault>) -> Result<T, Fault> {
    let budget = RequestAllowance::of(request.extensions());
    let mut body = receive(request, &budget).await?;
    if body.length <= QUICK.0 {
        return read(body.read()?);
    }
    if body.length <= LARGE.0 {
        return block_in_place(|| read(body.read()?));
    }
    budget.wait_for_memory(body.length).await;
    budget.parse_alone(|| read(body.read()?))
}

/// Does the same for a body that can unpack to a large one, even if it is small. `read` may block.
pub async fn read_packed_body<T>(request: Request, read: impl FnOnce(Vec<u8>) -> Result<T, Fault>) -> Result<T, Fault> {
    let budget = RequestAllowance::of(request.extensions());
    let mut body = receive(request, &budget).await?;
    if body.length > LARGE.0 {
        budget.wait_for_memory(body.length).await;
    }
    budget.parse_alone(|| read(body.read()?))
}

pub fn parse_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Fault> {
    if bytes.len() > MAX_JSON_VALUES && count_values(bytes) > MAX_JSON_VALUES {
        return Err(Code::TooLarge.fault(format!("the request's JSON has more than {MAX_JSON_VALUES} values")));
    }
    let malformed = |error: &dyn ToString| {
        Code::MalformedRequest.fault(format!("the request is not the JSON expected: {}", error.to_string()))
    };
    let bytes = strip_bom(bytes);
    // serde would fill a struct's fields from an array, in their order.
    if bytes.trim_ascii_start().starts_with(b"[") {
        return Err(malformed(&"it is an array, and not an object"));
    }
    let mut json = serde_json::Deserializer::from_slice(bytes);
    let value = serde_path_to_error::deserialize(&mut json).map_err(|error| malformed(&error))?;
    json.end().map(|()| value).map_err(|error| malformed(&error))
}

/// A whole body, which counts against its principal's budget until it is dropped.
struct ReceivedBody {
    spool: SpooledTempFile,
    length: u64,
    _charges: [Option<Charge>; 2],
}

impl ReceivedBody {
    fn read(&mut self) -> Result<Vec<u8>, Fault> {
        let mut bytes = Vec::with_capacity(self.length.try_into().unwrap_or(0));
        self.spool.rewind().and_then(|()| self.spool.read_to_end(&mut bytes)).map(|_| bytes).map_err(cannot_spool)
    }
}

/// Receives a whole JSON body. It is kept in memory only if its principal's budget allows that.
async fn receive(request: Request, budget: &RequestAllowance) -> Result<ReceivedBody, Fault> {
    let mut body = BodyChunks::of(request, MAX_REQUEST)?;
    let expected = body.announced.unwrap_or(LARGE.0);
    let in_memory = (expected <= LARGE.0).then(|| budget.keep_in_memory(expected)).flatten();
    let max_in_memory = if in_memory.is_some() { expected } else { 0 };
    let mut spool = spooled_tempfile_in(max_in_memory.try_into().unwrap_or(0), budget.temporary());
    let (mut length, mut on_disk) = (0, None);
    while let Some(chunk) = body.next().await? {
        length += chunk.len() as u64;
        let written = match length <= max_in_memory {
            true => spool.write_all(&chunk).map_err(cannot_spool),
            false => {
                let charge =
                    on_disk.get_or_insert_with(|| budget.keep_on_disk(body.announced.unwrap_or(MAX_REQUEST.0)));
                let charged = charge.as_ref().map_err(Fault::clone);
                charged.and_then(|_| block_in_place(|| spool.write_all(&chunk)).map_err(cannot_spool))
            }
        };
        if let Err(fault) = written {
            drop((spool, on_disk));
            return Err(body.discard(fault).await);
        }
    }
    Ok(ReceivedBody { spool, length, _charges: [in_memory, on_disk.and_then(Result::ok)] })
}

/// Counts the values in JSON text without building them. An empty array or object counts twice.
fn count_values(json: &[u8]) -> usize {
    let (mut count, mut in_string, mut bytes) = (1, false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            b',' | b'[' | b'{' if !in_string => count += 1,
            _ => {}
        }
    }
    count
}

fn cannot_spool(error: io::Error) -> Fault {
    let is_full = matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
    (if is_full { Code::DiskFull } else { Code::Internal }).fault(format!("cannot keep the request on disk: {error}"))
}

/// A request's body, which may be neither too large nor too slow.
pub struct BodyChunks {
    body: Limited<Body>,
    /// The length from `Content-Length`.
    announced: Option<u64>,
    max_size: Size,
    timeout: Duration,
}

impl BodyChunks {
    pub fn of(request: Request, max_size: Size) -> Result<Self, Fault> {
        let announced = request.body().size_hint().exact();
        if announced.is_some_and(|length| Size(length) > max_size) {
            return Err(too_large(max_size));
        }
        let timeout = request.extensions().get().map_or(Duration::MAX, |&BodyTimeout(timeout)| timeout);
        Ok(Self {
            body: Limited::new(request.into_body(), max_size.0.try_into().unwrap_or(usize::MAX)),
            announced,
            max_size,
            timeout,
        })
    }

    /// Reads the rest of a body that has been refused, and returns the reason. Otherwise the client would see a broken
    /// pipe instead of that reason.
    pub async fn discard(mut self, reason: Fault) -> Fault {
        while let Ok(Some(_)) = self.next().await {}
        reason
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>, Fault> {
        match tokio::time::timeout(self.timeout, self.body.frame()).await.map(Option::transpose) {
            Ok(Ok(frame)) => Ok(frame.map(|frame| frame.into_data().unwrap_or_default())),
            Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large(self.max_size)),
            Ok(Err(error)) => Err(Code::MalformedRequest.fault(format!("cannot read the request: {error}"))),
            Err(_) => Err(Code::TooSlow.fault(format!("nothing more of the request came in {:?}", self.timeout))),
        }
    }
}

fn too_large(max_size: Size) -> Fault {
    Code::TooLarge.fault(format!("the request's body is larger than {max_size}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    fn nodes(value: &Value) -> usize {
        1 + match value {
            Value::Array(items) => items.iter().map(nodes).sum(),
            Value::Object(fields) => fields.values().map(nodes).sum(),
            _ => 0,
        }
    }

    fn json() -> impl Strategy<Value = Value> {
        let text = r#"[a,"\\\[{\n]{0,6}"#;
        text.prop_map(Value::from).prop_recursive(3, 20, 4, move |inner| {
            let object = prop::collection::btree_map(text, inner.clone(), 1..4).prop_map(Value::from_iter);
            prop_oneof![prop::collection::vec(inner, 1..4).prop_map(Value::from), object]
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn values_are_counted_whatever_their_strings_hold(value in json()) {
            prop_assert_eq!(count_values(value.to_string().as_bytes()), nodes(&value));
        }
    }
}
