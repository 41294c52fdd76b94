//! Accepts connections, and keeps idle, slow and greedy clients from holding anything up.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::response::IntoResponse;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::access::Peer;
use super::reply::Patience;
use crate::api::Code;
use crate::judge::Judge;
use crate::sys::lock;

/// Of one uid, or of all who come by TCP. Further ones are told to try again, up to twice as many.
const MOST_CONNECTIONS: usize = 2_048;
/// After `accept` fails, as it does with no descriptor to spare.
const BREATHER: Duration = Duration::from_millis(100);

pub struct Server {
    judge: Arc<Judge>,
    /// Ends accepting. Until then a daemon that drains can still be asked, and told to cancel.
    closed: CancellationToken,
    connections: TaskTracker,
    open: Mutex<HashMap<Option<u32>, usize>>,
}

impl Server {
    pub fn new(judge: Arc<Judge>) -> Arc<Self> {
        Arc::new(Self {
            judge,
            closed: CancellationToken::new(),
            connections: TaskTracker::new(),
            open: Mutex::default(),
        })
    }

    /// Waits for the connections that are open.
    pub async fn close(&self) {
        self.closed.cancel();
        self.connections.close();
        self.connections.wait().await;
    }

    pub async fn serve_socket(self: Arc<Self>, listener: UnixListener, router: Router) {
        let accept = async || {
            let (stream, _) = listener.accept().await?;
            Ok((Some(Peer::of(&stream)?), stream))
        };
        self.serve(accept, router).await;
    }

    /// These callers have no credentials, and so get past no guard.
    pub async fn serve_tcp(self: Arc<Self>, listener: TcpListener, router: Router) {
        self.serve(async || Ok((None, listener.accept().await?.0)), router).await;
    }

    async fn serve<S, F>(self: Arc<Self>, accept: impl Fn() -> F, router: Router)
    where
        S: AsyncRead + AsyncWrite + Send + 'static,
        F: Future<Output = io::Result<(Option<Peer>, S)>>,
    {
        while let Some(accepted) = self.closed.run_until_cancelled(accept()).await {
            match accepted {
                Ok((peer, stream)) => self.admit(peer, stream, router.clone()),
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(BREATHER).await;
                }
            }
        }
    }

    /// It is counted before its task starts, since tasks start in any order and the first to connect must be let in.
    fn admit(
        self: &Arc<Self>,
        peer: Option<Peer>,
        stream: impl AsyncRead + AsyncWrite + Send + 'static,
        router: Router,
    ) {
        let (server, uid) = (self.clone(), peer.as_ref().map(|peer| peer.uid));
        let open = *lock(&self.open).entry(uid).and_modify(|open| *open += 1).or_insert(1);
        self.connections.spawn(async move {
            if open <= MOST_CONNECTIONS {
                server.converse(peer, stream, router, true).await;
            } else if open <= 2 * MOST_CONNECTIONS {
                let busy = async || {
                    Code::Busy.fault(format!("you have more than {MOST_CONNECTIONS} connections open")).into_response()
                };
                server.converse(peer, stream, Router::new().fallback(busy), false).await;
            }
            lock(&server.open).entry(uid).and_modify(|open| *open -= 1);
        });
    }

    async fn converse(
        &self,
        peer: Option<Peer>,
        stream: impl AsyncRead + AsyncWrite,
        router: Router,
        keep_alive: bool,
    ) {
        let patience = Duration::from(self.judge.settings().config.client_timeout.0);
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(patience));
        let (router, has_asked) = (TowerToHyperService::new(router), CancellationToken::new());
        let service = service_fn(|mut request: hyper::Request<_>| {
            has_asked.cancel();
            request.extensions_mut().insert(Patience(patience));
            peer.clone().map(|peer| request.extensions_mut().insert(peer));
            router.call(request)
        });
        let mut http = http1::Builder::new();
        // It also times the wait for a kept connection's next request.
        http.timer(TokioTimer::new()).header_read_timeout(patience).keep_alive(keep_alive);
        let mut connection = std::pin::pin!(http.serve_connection(TokioIo::new(Box::pin(stream)), service));
        // A client that has only just connected gets to ask, and so to hear that the daemon is stopping.
        let stopping = async {
            self.closed.cancelled().await;
            has_asked.cancelled().await;
        };
        tokio::select! {
            _ = connection.as_mut() => return,
            () = stopping => connection.as_mut().graceful_shutdown(),
        }
        connection.await.ok();
    }
}
