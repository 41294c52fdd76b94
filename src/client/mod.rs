//! Talks to a daemon over its socket, or over TCP.

pub mod cache;
pub mod reference;
mod transport;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::{Method, Request, Response, header};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use tokio_util::io::{ReaderStream, StreamReader};

use self::transport::Body;
pub use self::transport::{DaemonUrl, Transport};
use crate::api::{
    Code, Digests, EVENT_STREAM, Event, Fault, IDEMPOTENCY_KEY, MAX_REQUEST, QueueView, RETRY_AFTER, Receipt,
};
use crate::import::FileRange;
use crate::model::{Digest, Report, Size};

/// Each upload waits for the daemon's disk, so several uploads run at once.
const UPLOADS_AT_ONCE: usize = 16;
/// How many restarts of the daemon the client tolerates while it follows one run.
const MAX_RESTARTS: usize = 10;
const EVENTS: (&str, &str) = ("accept", EVENT_STREAM);

pub struct Client {
    transport: Transport,
    /// Whether the daemon is the private one of `--local`.
    is_private: bool,
}

impl Client {
    pub fn new(transport: Transport, is_private: bool) -> Self {
        Self { transport, is_private }
    }

    /// Uploads the files that the daemon lacks, and then makes a request that refers to them by digest.
    pub async fn with_files<T>(
        &self,
        files: &BTreeMap<Digest, FileRange>,
        request: impl AsyncFn() -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.upload(files).await?;
        match request().await {
            // A garbage collection removed a blob between the upload and the request.
            Err(fault) if fault.code == Code::MissingBlob => {
                self.upload(files).await?;
                request().await
            }
            reply => reply,
        }
    }

    /// Uploads the files that the daemon lacks.
    pub async fn upload(&self, files: &BTreeMap<Digest, FileRange>) -> Result<(), Fault> {
        let missing: Digests =
            self.post("/v1/missing-blobs", &Digests { digests: files.keys().copied().collect() }).await?;
        let wanted = missing.digests.iter().filter_map(|digest| files.get_key_value(digest));
        stream::iter(wanted)
            .map(Ok)
            .try_for_each_concurrent(UPLOADS_AT_ONCE, |(digest, range)| self.upload_one(*digest, range))
            .await
    }

    /// Posts a run or a single execution, and passes its events to `progress` until the report arrives.
    pub async fn judge(
        &self,
        route: &str,
        request: &impl Serialize,
        key: Option<&str>,
        mut progress: impl FnMut(Event),
    ) -> Result<Report, Fault> {
        let response = self.submit(route, request, key).await?;
        let location = response.headers().get(header::LOCATION).and_then(|location| location.to_str().ok());
        let run = location.and_then(|location| location.rsplit('/').next()).unwrap_or_default().to_owned();
        match self.read_events(response.into_body(), &mut progress).await {
            // An unrecorded run has no location, and ends with its connection.
            Err(fault) if matches!(fault.code, Code::NoDaemon | Code::Restarting) && !run.is_empty() => {
                self.wait(&run, progress).await.map_err(|again| match again.code {
                    Code::NoDaemon => Code::NoDaemon.fault(format!(
                        "{fault}. The run is admitted, and is judged when the daemon is back: `judgectl wait {run}`"
                    )),
                    _ => again,
                })
            }
            report => report,
        }
    }

    /// Does what `judge` does, for a caller that has no key and wants no events.
    ///
    /// A private daemon never restarts, so its client need not learn the run's id early. That saves the daemon a sync.
    pub async fn report(&self, route: &str, request: &impl Serialize) -> Result<Report, Fault> {
        if self.is_private { self.post(route, request).await } else { self.judge(route, request, None, drop).await }
    }

    /// Posts a request that has `detach` set, and returns the receipt without waiting for the run.
    pub async fn detach(&self, route: &str, request: &impl Serialize, key: Option<&str>) -> Result<Receipt, Fault> {
        self.parse(self.submit(route, request, key).await?.into_body()).await
    }

    /// Follows a run until its report arrives. If systemd holds the socket, it accepts connections while the daemon
    /// restarts, so the client can go on following the run. Any other socket refuses them at once.
    pub async fn wait(&self, run: &str, mut progress: impl FnMut(Event)) -> Result<Report, Fault> {
        let mut restarts = 0;
        loop {
            let sent = self.request(Method::GET, &route("/v1/runs/{}/wait", run), Body::default(), &[EVENTS]).await;
            let report = match sent {
                Ok(response) => self.read_events(response.into_body(), &mut progress).await,
                Err(fault) => Err(fault),
            };
            match report {
                Err(fault) if fault.code == Code::NoDaemon && restarts < MAX_RESTARTS => restarts += 1,
                // If a coordinator stops and cannot hand over a run, it leaves the run to the next coordinator.
                Err(fault) if fault.code == Code::Restarting => {
                    tokio::time::sleep(Duration::from_secs(RETRY_AFTER)).await
                }
                report => return report,
            }
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, route: &str, query: &impl Serialize) -> Result<T, Fault> {
        self.parse(self.send(Method::GET, &with_query(route, query)?, Body::default()).await?).await
    }

    /// Gets a listing from `query`'s page to its end, and joins the pages. With a `limit`, this gets only that one page.
    pub async fn list<T: DeserializeOwned>(&self, route: &str, query: &impl Serialize) -> Result<T, Fault> {
        let mut query = serde_json::to_value(query).map_err(|error| Code::BadInput.fault(error))?;
        let mut all: Map<String, Value> = self.get_page(route, &query).await?;
        while let Some(next) = all.get("next").filter(|next| !next.is_null() && query["limit"].is_null()) {
            query["after"] = next.clone();
            for (key, value) in self.get_page(route, &query).await? {
                match (all.get_mut(&key), value) {
                    (Some(Value::Array(items)), Value::Array(more)) => items.extend(more),
                    (_, value) => _ = all.insert(key, value),
                }
            }
        }
        serde_json::from_value(all.into()).map_err(|error| self.lost(error))
    }

    async fn get_page(&self, route: &str, query: &Value) -> Result<Map<String, Value>, Fault> {
        let given = query.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        self.get(route, &given.collect::<BTreeMap<_, _>>()).await
    }

    pub async fn post<T: DeserializeOwned>(&self, route: &str, request: &impl Serialize) -> Result<T, Fault> {
        self.parse(self.send(Method::POST, route, json(request)?).await?).await
    }

    pub async fn put<T: DeserializeOwned>(&self, route: &str, request: &impl Serialize) -> Result<T, Fault> {
        self.parse(self.send(Method::PUT, route, json(request)?).await?).await
    }

    pub async fn bytes(&self, route: &str) -> Result<impl AsyncBufRead + Unpin + use<>, Fault> {
        Ok(reader(self.send(Method::GET, route, Body::default()).await?))
    }

    pub async fn download(
        &self,
        route: &str,
        mut file: &File,
        unwritable: impl Fn(io::Error) -> Fault,
    ) -> Result<(), Fault> {
        let mut chunks = self.send(Method::GET, route, Body::default()).await?.into_data_stream();
        while let Some(chunk) = chunks.next().await {
            file.write_all(&chunk.map_err(|error| self.lost(error))?).map_err(&unwritable)?;
        }
        Ok(())
    }

    /// Sends a request as it is, with this client's credentials, and returns the reply whatever its status is.
    pub async fn forward(&self, request: Request<Body>) -> Result<Response<Incoming>, Fault> {
        self.transport.send(request).await
    }

    /// Returns the daemon's socket or URL.
    pub fn address(&self) -> String {
        self.transport.to_string()
    }

    pub fn lost(&self, error: impl ToString) -> Fault {
        self.transport.lost(error)
    }

    async fn upload_one(&self, digest: Digest, range: &FileRange) -> Result<(), Fault> {
        let (file, length) =
            range.open().map_err(|error| Code::BadInput.fault(format!("cannot read {}: {error}", range.name)))?;
        let file = tokio::fs::File::from_std(file).take(length);
        let body = StreamBody::new(ReaderStream::with_capacity(file, 1 << 18).map_ok(Frame::data)).boxed_unsync();
        match self.send(Method::PUT, &format!("/v1/blobs/{digest}"), body).await {
            Err(fault) if fault.code == Code::DigestMismatch => {
                Err(fault.code.fault(format!("{} changed while it was being read", range.name)))
            }
            sent => sent.map(drop),
        }
    }

    /// Posts a request. A daemon that is restarting has not admitted the run, so this retries until the next daemon
    /// answers.
    async fn submit(
        &self,
        route: &str,
        request: &impl Serialize,
        key: Option<&str>,
    ) -> Result<Response<Incoming>, Fault> {
        let headers: Vec<_> = [EVENTS].into_iter().chain(key.map(|key| (IDEMPOTENCY_KEY, key))).collect();
        loop {
            match self.request(Method::POST, route, json(request)?, &headers).await {
                Err(fault) if fault.code == Code::Restarting => {
                    tokio::time::sleep(Duration::from_secs(RETRY_AFTER)).await
                }
                response => return response,
            }
        }
    }

    /// Returns how many runs to submit at once, so that every slot is busy and has its next run waiting.
    pub async fn runs_at_once(&self) -> Result<usize, Fault> {
        Ok((3 * self.get::<QueueView>("/v1/queue", &[("limit", 1)]).await?.activity.slots).clamp(4, 768))
    }

    async fn read_events(&self, body: Incoming, progress: &mut impl FnMut(Event)) -> Result<Report, Fault> {
        let mut lines = reader(body).lines();
        while let Some(line) = lines.next_line().await.map_err(|error| self.lost(error))? {
            match serde_json::from_str(&line).map_err(|error| self.lost(error))? {
                Event::Finished(report) => return Ok(*report),
                Event::Failed(fault) => return Err(fault),
                event => progress(event),
            }
        }
        Err(self.lost("the run ended without a report"))
    }

    async fn send(&self, method: Method, route: &str, body: Body) -> Result<Incoming, Fault> {
        self.request(method, route, body, &[]).await.map(Response::into_body)
    }

    async fn request(
        &self,
        method: Method,
        route: &str,
        body: Body,
        headers: &[(&str, &str)],
    ) -> Result<Response<Incoming>, Fault> {
        let request = Request::builder().method(method).uri(route);
        let request = headers
            .iter()
            .fold(request, |request, (name, value)| request.header(*name, value.as_bytes()))
            .body(body)
            .map_err(|error| Code::BadInput.fault(error))?;
        let response = self.transport.send(request).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        // A proxy in front of the daemon has error pages of its own.
        let foreign =
            |_| Code::NoDaemon.fault(format!("{} answered {status}, but not as a judged does", self.transport));
        Err(self.parse(response.into_body()).await.map_err(foreign)?)
    }

    async fn parse<T: DeserializeOwned>(&self, body: Incoming) -> Result<T, Fault> {
        serde_json::from_slice(&body.collect().await.map_err(|error| self.lost(error))?.to_bytes())
            .map_err(|error| self.lost(error))
    }
}

/// Replaces the `{}` in a route with a percent-encoded name or id.
pub fn route(template: &str, segment: &str) -> String {
    template.replace("{}", &utf8_percent_encode(segment, NON_ALPHANUMERIC).to_string())
}

pub fn with_query(route: &str, query: &impl Serialize) -> Result<String, Fault> {
    Ok(format!("{route}?{}", serde_html_form::to_string(query).map_err(|error| Code::BadInput.fault(error))?))
}

fn json(value: &impl Serialize) -> Result<Body, Fault> {
    let bytes = serde_json::to_vec(value).map_err(|error| Code::BadInput.fault(error))?;
    if Size(bytes.len() as u64) > MAX_REQUEST {
        return Err(Code::TooLarge.fault(format!("the request would be larger than {MAX_REQUEST}")));
    }
    Ok(Full::from(bytes).map_err(|never| match never {}).boxed_unsync())
}

fn reader(body: Incoming) -> impl AsyncBufRead + Unpin {
    StreamReader::new(TryStreamExt::map_err(body.into_data_stream(), io::Error::other))
}
