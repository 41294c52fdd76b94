//! Accepts connections, and keeps idle, slow and greedy clients from holding anything up.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderName, Method, header};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::net::sockopt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream, UnixListener};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower_http::cors::{AllowOrigin, CorsLayer};

use super::app::App;
use super::auth::Peer;
use super::connections::{Connection, ConnectionCounts, MAX_CONNECTIONS};
use super::extract::BodyTimeout;
use super::tls::Tls;
use super::{console, protocols, v1};
use crate::api::IDEMPOTENCY_KEY;
use crate::api::LAST_EVENT_ID;
use crate::config::FleetRole;
use crate::sys::Hangup;

/// How long to wait after `accept` fails, as it does when no file descriptor is left.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
/// The most that a TCP connection buffers, and so the largest head of a request. Strangers can fill this.
const MAX_TCP_BUFFER: usize = 32 << 10;
/// The same for a connection to the Unix socket.
const MAX_SOCKET_BUFFER: usize = 64 << 10;
/// After this much silence, the kernel starts to check whether a TCP client's host is still there.
const KEEPALIVE_AFTER: Duration = Duration::from_secs(30);

pub struct Server {
    app: App,
    /// Cancelling this stops accepting connections. Until then, a draining daemon still answers queries and cancels
    /// runs.
    closed: CancellationToken,
    tasks: TaskTracker,
    counts: ConnectionCounts,
}

/// Which listener a connection came to.
enum ConnectionOrigin {
    Socket(Peer, Hangup),
    Api,
    Monitoring,
}

impl Server {
    pub fn new(app: App) -> Arc<Self> {
        Arc::new(Self { app, closed: CancellationToken::new(), tasks: TaskTracker::new(), counts: Default::default() })
    }

    /// Stops accepting connections, and waits for the open ones to end.
    pub async fn close(&self) {
        self.closed.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    pub async fn serve_socket(self: Arc<Self>, listener: UnixListener) {
        let router = self.router();
        let accept = async || {
            let (stream, _) = listener.accept().await?;
            Ok((Peer::of(&stream)?, Hangup::of(&stream)?, stream))
        };
        while let Some((peer, hangup, stream)) = self.next_connection(accept).await {
            // A connection is counted before its task starts, because tasks start in any order and the first client to
            // connect must be let in. Up to twice the limit, a client is still told why it is refused.
            let (server, router, connection) = (self.clone(), router.clone(), self.counts.open(Some(peer.principal())));
            if connection.position() <= 2 * MAX_CONNECTIONS {
                let origin = ConnectionOrigin::Socket(peer, hangup);
                self.tasks.spawn(async move { server.serve_connection(stream, origin, &connection, router).await });
            }
        }
    }

    /// Serves the whole API over TCP, to callers that have a token.
    pub async fn serve_api(self: Arc<Self>, listener: TcpListener, tls: Option<Arc<Tls>>) {
        let router = with_cors(self.router(), &self.app.service.settings().config.cors_origins);
        while let Some(stream) = self.next_connection(|| accept_tcp(&listener)).await {
            let (server, router, connection) = (self.clone(), router.clone(), self.counts.open(None));
            let acceptor = tls.as_ref().map(|tls| tls.acceptor());
            self.tasks.spawn(async move {
                let Some(acceptor) = acceptor else {
                    return server.serve_connection(stream, ConnectionOrigin::Api, &connection, router).await;
                };
                let handshake = tokio::time::timeout(server.client_timeout(), acceptor.accept(stream));
                if let Some(Ok(Ok(stream))) = connection.evicted.run_until_cancelled(handshake).await {
                    server.serve_connection(stream, ConnectionOrigin::Api, &connection, router).await;
                }
            });
        }
    }

    /// Serves health and metrics over TCP, to anyone.
    pub async fn serve_monitoring(self: Arc<Self>, listener: TcpListener) {
        let router = v1::monitoring_router(self.app.clone());
        while let Some(stream) = self.next_connection(|| accept_tcp(&listener)).await {
            let (server, router, connection) = (self.clone(), router.clone(), self.counts.open(None));
            self.tasks.spawn(async move {
                server.serve_connection(stream, ConnectionOrigin::Monitoring, &connection, router).await
            });
        }
    }

    fn router(&self) -> Router {
        let native = v1::router(self.app.clone());
        match self.app.service.settings().config.fleet_role() {
            Some(FleetRole::Worker) => native,
            _ => native.merge(protocols::router(&self.app)).merge(console::router(&self.app)),
        }
    }

    /// Returns `None` once the server is closed.
    async fn next_connection<T, F: Future<Output = io::Result<T>>>(&self, accept: impl Fn() -> F) -> Option<T> {
        loop {
            match self.closed.run_until_cancelled(accept()).await? {
                Ok(accepted) => return Some(accepted),
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
                }
            }
        }
    }

    fn client_timeout(&self) -> Duration {
        self.app.service.settings().config.client_timeout.0.into()
    }

    async fn serve_connection(
        &self,
        stream: impl AsyncRead + AsyncWrite,
        origin: ConnectionOrigin,
        counted: &Arc<Connection>,
        router: Router,
    ) {
        let (timeout, mut http) = (self.client_timeout(), http1::Builder::new());
        // This timeout also limits the wait for the next request on a keep-alive connection.
        http.timer(TokioTimer::new()).header_read_timeout(timeout);
        // A client such as `nc -N` shuts down its sending side after the request, and still wants the answer. Over TCP
        // that looks the same as a client that has gone, whose run has to be cancelled.
        http.half_close(!matches!(origin, ConnectionOrigin::Api));
        let (peer, hangup) = match origin {
            ConnectionOrigin::Socket(peer, hangup) => {
                http.max_buf_size(MAX_SOCKET_BUFFER);
                (Some(peer), Some(hangup))
            }
            ConnectionOrigin::Api | ConnectionOrigin::Monitoring => {
                http.max_buf_size(MAX_TCP_BUFFER);
                (None, None)
            }
        };
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(timeout));
        let (router, has_asked) = (TowerToHyperService::new(router), CancellationToken::new());
        let service = service_fn(|mut request: hyper::Request<_>| {
            has_asked.cancel();
            request.extensions_mut().insert(BodyTimeout(timeout));
            request.extensions_mut().insert(counted.clone());
            peer.clone().map(|peer| request.extensions_mut().insert(peer));
            router.call(request)
        });
        let mut connection = std::pin::pin!(http.serve_connection(TokioIo::new(Box::pin(stream)), service));
        // A client that has only just connected may still send its request, so that it learns that the daemon is
        // stopping.
        let stopping = async {
            self.closed.cancelled().await;
            has_asked.cancelled().await;
        };
        let serving = async {
            tokio::select! {
                _ = connection.as_mut() => return,
                () = stopping => connection.as_mut().graceful_shutdown(),
            }
            connection.await.ok();
        };
        let gone = async {
            has_asked.cancelled().await;
            hangup?.wait().await.ok()
        };
        tokio::select! {
            biased;
            () = serving => {}
            Some(()) = gone => {}
            () = counted.evicted.cancelled() => {}
        }
    }
}

async fn accept_tcp(listener: &TcpListener) -> io::Result<TcpStream> {
    let (stream, _) = listener.accept().await?;
    // These fail only if the client has gone already, which the first read then shows.
    stream.set_nodelay(true).ok();
    sockopt::set_tcp_keepidle(&stream, KEEPALIVE_AFTER)
        .and_then(|()| sockopt::set_socket_keepalive(&stream, true))
        .ok();
    Ok(stream)
}

/// Lets pages from these origins call the API from a browser. With no origins, no reply has a CORS header.
fn with_cors(router: Router, origins: &[String]) -> Router {
    if origins.is_empty() {
        return router;
    }
    let [key, last_event] = [IDEMPOTENCY_KEY, LAST_EVENT_ID].map(HeaderName::from_static);
    let [token, user] = protocols::TOKEN_NAMES.map(HeaderName::from_static);
    let cors = CorsLayer::new()
        .allow_origin(AllowOrigin::list(origins.iter().filter_map(|origin| origin.parse().ok())))
        .allow_methods([Method::GET, Method::POST, Method::PUT, Method::DELETE])
        .allow_headers([header::AUTHORIZATION, header::CONTENT_TYPE, key, last_event, token, user])
        .expose_headers([header::LOCATION, header::RETRY_AFTER]);
    router.layer(cors)
}
