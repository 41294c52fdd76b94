//! Who is calling, by the socket's peer credentials, and the guard that stands before every route.

use std::sync::Arc;

use axum::extract::connect_info::Connected;
use axum::extract::{ConnectInfo, MatchedPath, Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::MethodRouter;
use axum::serve::IncomingStream;
use tokio::net::UnixListener;
use tokio::task::block_in_place;

use super::Daemon;
use crate::api::{Code, Fault};
use crate::ledger::Ledger;
use crate::model::Right;
use crate::sys::{self, Context};

/// The uid and all the groups that the peer had when it connected.
#[derive(Clone)]
pub struct Peer(sys::Result<(u32, Vec<u32>)>);

impl Connected<IncomingStream<'_, UnixListener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, UnixListener>) -> Self {
        let credentials = stream.io().peer_cred().and_then(|peer| {
            let mut groups = sys::peer_groups(stream.io())?;
            groups.push(peer.gid());
            Ok((peer.uid(), groups))
        });
        Self(credentials.step("read the caller's credentials"))
    }
}

/// Lets in only callers with this right, and gives the route their `Ledger`. There is no other way to get one.
pub fn guarded(daemon: &Arc<Daemon>, right: Right, route: MethodRouter<Arc<Daemon>>) -> MethodRouter<Arc<Daemon>> {
    route.route_layer(from_fn_with_state((daemon.clone(), right), guard))
}

async fn guard(
    State((daemon, right)): State<(Arc<Daemon>, Right)>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    route: MatchedPath,
    mut request: Request,
    next: Next,
) -> Result<Response, Fault> {
    let (uid, groups) = peer.0.map_err(|error| Code::Internal.fault(error))?;
    let ledger = Ledger::new(daemon.judge.clone(), uid, &groups);
    if !ledger.may(right) {
        let what = format!("{} {}", request.method(), route.as_str());
        return Err(block_in_place(|| ledger.forbid(right, &what, None)));
    }
    request.extensions_mut().insert(ledger);
    Ok(next.run(request).await)
}
