//! Who is calling, by the socket's peer credentials, and the guard that stands before every route with a role.

use std::io;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{MatchedPath, Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::MethodRouter;
use tokio::net::UnixStream;
use tokio::task::block_in_place;

use crate::api::Fault;
use crate::judge::Judge;
use crate::ledger::Ledger;
use crate::model::Right;
use crate::sys;

/// The uid and all the groups that the peer had when it connected.
#[derive(Clone)]
pub struct Peer {
    pub uid: u32,
    groups: Vec<u32>,
}

impl Peer {
    pub fn of(stream: &UnixStream) -> io::Result<Self> {
        let (peer, mut groups) = (stream.peer_cred()?, sys::peer_groups(stream)?);
        groups.push(peer.gid());
        Ok(Self { uid: peer.uid(), groups })
    }
}

/// Lets in only callers with this right, and gives the route their `Ledger`.
pub fn guarded(judge: &Arc<Judge>, right: Right, route: MethodRouter<Arc<Judge>>) -> MethodRouter<Arc<Judge>> {
    route.route_layer(from_fn_with_state((judge.clone(), right), guard))
}

async fn guard(
    State((judge, right)): State<(Arc<Judge>, Right)>,
    Extension(peer): Extension<Peer>,
    route: MatchedPath,
    mut request: Request,
    next: Next,
) -> Result<Response, Fault> {
    let ledger = Ledger::new(judge.clone(), peer.uid, &peer.groups);
    if !ledger.may(right) {
        let what = format!("{} {}", request.method(), route.as_str());
        return Err(block_in_place(|| ledger.forbid(right, &what, None)));
    }
    request.extensions_mut().insert(ledger);
    let response = next.run(request).await;
    judge.stirred.notify_one();
    Ok(response)
}
