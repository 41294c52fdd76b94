//! Talks to a daemon over its socket.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::{Method, Request, Response, header};
use hyper_util::rt::TokioIo;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use tokio::net::UnixStream;
use tokio_util::io::{ReaderStream, StreamReader};

use crate::api::{
    Code, DEFAULT_SOCKET, Digests, EVENT_STREAM, Event, Fault, IDEMPOTENCY_KEY, MOST_REQUEST, QueueView, RETRY_AFTER,
    Receipt,
};
use crate::import::Piece;
use crate::model::{Digest, Report, Size};
use crate::sys::at_socket_path;

/// Each upload waits for the disk, so several go at once.
const UPLOADS_AT_ONCE: usize = 16;
/// How many of the daemon's restarts a run is followed through.
const MOST_RESTARTS: usize = 10;
const EVENTS: (&str, &str) = ("accept", EVENT_STREAM);

type Body = UnsyncBoxBody<Bytes, io::Error>;

pub struct Client {
    socket: PathBuf,
}

impl Client {
    pub fn new(socket: PathBuf) -> Self {
        Self { socket }
    }

    /// Makes a request that names these files by digest, having sent those that the daemon lacks.
    pub async fn with_files<T>(
        &self,
        files: &BTreeMap<Digest, Piece>,
        request: impl AsyncFn() -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.upload(files).await?;
        match request().await {
            // A garbage collection came between the two.
            Err(fault) if fault.code == Code::MissingBlob => {
                self.upload(files).await?;
                request().await
            }
            reply => reply,
        }
    }

    /// Sends those that the daemon lacks.
    pub async fn upload(&self, files: &BTreeMap<Digest, Piece>) -> Result<(), Fault> {
        let missing: Digests =
            self.post("/v1/missing-blobs", &Digests { digests: files.keys().copied().collect() }).await?;
        let wanted = missing.digests.iter().filter_map(|digest| files.get_key_value(digest));
        stream::iter(wanted)
            .map(Ok)
            .try_for_each_concurrent(UPLOADS_AT_ONCE, |(digest, piece)| self.upload_one(*digest, piece))
            .await
    }

    /// Posts a run or a lone execution, and passes on its events until the report comes.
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
            Err(fault) if matches!(fault.code, Code::NoDaemon | Code::Restarting) => {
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

    /// Posts a request that has `detach`.
    pub async fn detach(&self, route: &str, request: &impl Serialize, key: Option<&str>) -> Result<Receipt, Fault> {
        self.parse(self.submit(route, request, key).await?.into_body()).await
    }

    /// Follows a run to its report. A socket that systemd holds takes connections while the daemon
    /// restarts, so then the run is followed on. Any other refuses them at once.
    pub async fn wait(&self, run: &str, mut progress: impl FnMut(Event)) -> Result<Report, Fault> {
        let mut restarts = 0;
        loop {
            let sent = self.request(Method::GET, &route("/v1/runs/{}/wait", run), Body::default(), &[EVENTS]).await;
            let report = match sent {
                Ok(response) => self.read_events(response.into_body(), &mut progress).await,
                Err(fault) => Err(fault),
            };
            match report {
                Err(fault) if fault.code == Code::NoDaemon && restarts < MOST_RESTARTS => restarts += 1,
                // A coordinator leaves to its successor a run that it cannot hand over.
                Err(fault) if fault.code == Code::Restarting => {
                    tokio::time::sleep(Duration::from_secs(RETRY_AFTER)).await
                }
                report => return report,
            }
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, route: &str, query: &impl Serialize) -> Result<T, Fault> {
        let query = serde_urlencoded::to_string(query).map_err(|error| Code::BadInput.fault(error))?;
        self.parse(self.send(Method::GET, &format!("{route}?{query}"), Body::default()).await?).await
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
        let mut pieces = self.send(Method::GET, route, Body::default()).await?.into_data_stream();
        while let Some(piece) = pieces.next().await {
            file.write_all(&piece.map_err(|error| self.lost(error))?).map_err(&unwritable)?;
        }
        Ok(())
    }

    pub fn lost(&self, error: impl ToString) -> Fault {
        let log = if self.socket == Path::new(DEFAULT_SOCKET) { " (`journalctl -u judged` may say why)" } else { "" };
        Code::NoDaemon.fault(format!("lost the daemon at {}: {}{log}", self.socket.display(), error.to_string()))
    }

    async fn upload_one(&self, digest: Digest, piece: &Piece) -> Result<(), Fault> {
        let (file, length) =
            piece.open().map_err(|error| Code::BadInput.fault(format!("cannot read {}: {error}", piece.name)))?;
        let file = tokio::fs::File::from_std(file).take(length);
        let body = StreamBody::new(ReaderStream::with_capacity(file, 1 << 18).map_ok(Frame::data)).boxed_unsync();
        match self.send(Method::PUT, &format!("/v1/blobs/{digest}"), body).await {
            Err(fault) if fault.code == Code::DigestMismatch => {
                Err(fault.code.fault(format!("{} changed while it was being read", piece.name)))
            }
            sent => sent.map(drop),
        }
    }

    /// A daemon that is restarting has admitted nothing, so its successor is waited for.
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

    /// How many runs keep every slot busy, and have the next one ready for it.
    pub async fn runs_at_once(&self) -> Result<usize, Fault> {
        Ok((3 * self.get::<QueueView>("/v1/queue", &()).await?.activity.slots).clamp(4, 768))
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
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(self.connect()?))
            .await
            .map_err(|error| self.lost(error))?;
        tokio::spawn(connection);
        let request = Request::builder().method(method).uri(route).header(header::HOST, "judged");
        let request = headers
            .iter()
            .fold(request, |request, (name, value)| request.header(*name, value.as_bytes()))
            .body(body)
            .map_err(|error| Code::BadInput.fault(error))?;
        let response = sender.send_request(request).await.map_err(|error| self.lost(error))?;
        if response.status().is_success() { Ok(response) } else { Err(self.parse(response.into_body()).await?) }
    }

    fn connect(&self) -> Result<UnixStream, Fault> {
        let connected = at_socket_path(&self.socket, |path| std::os::unix::net::UnixStream::connect(path));
        connected.and_then(|stream| stream.set_nonblocking(true).and_then(|()| UnixStream::from_std(stream))).map_err(
            |error| {
                let advice = match error.kind() {
                    io::ErrorKind::PermissionDenied => {
                        "Join the socket's group, which is judged for the packaged service"
                    }
                    _ => "Start judged, and name its socket with --socket or JUDGED_SOCKET",
                };
                Code::NoDaemon.fault(format!(
                    "no daemon answers at {}: {error}. {advice}, or pass --local to judge with a private daemon",
                    self.socket.display()
                ))
            },
        )
    }

    async fn parse<T: DeserializeOwned>(&self, body: Incoming) -> Result<T, Fault> {
        serde_json::from_slice(&body.collect().await.map_err(|error| self.lost(error))?.to_bytes())
            .map_err(|error| self.lost(error))
    }
}

/// Puts a name or an id in place of the `{}`.
pub fn route(template: &str, segment: &str) -> String {
    template.replace("{}", &utf8_percent_encode(segment, NON_ALPHANUMERIC).to_string())
}

fn json(value: &impl Serialize) -> Result<Body, Fault> {
    let bytes = serde_json::to_vec(value).map_err(|error| Code::BadInput.fault(error))?;
    if Size(bytes.len() as u64) > MOST_REQUEST {
        return Err(Code::TooLarge.fault(format!("the request would be larger than {MOST_REQUEST}")));
    }
    Ok(Full::from(bytes).map_err(|never| match never {}).boxed_unsync())
}

fn reader(body: Incoming) -> impl AsyncBufRead + Unpin {
    StreamReader::new(TryStreamExt::map_err(body.into_data_stream(), io::Error::other))
}
