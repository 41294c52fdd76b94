//! Identifies each caller, by a token or by the socket's peer credentials, and guards every route that needs a role.

use std::io;
use std::sync::Arc;

use axum::Extension;
use axum::body::{Body, HttpBody};
use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderValue, Method, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::MethodRouter;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::{StreamExt, stream};
use tokio::net::UnixStream;
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::app::App;
use super::budget::Weight;
use super::connections::Connection;
use crate::api::{Code, Fault};
use crate::model::{Principal, Right, Role};
use crate::service::{Caller, Grant, Service};
use crate::sys;

/// Load balancers and client generators fetch these with no token.
const PUBLIC_ROUTES: [&str; 2] = ["/v1/health", "/v1/openapi.json"];

/// The uid and all the groups that the peer had when it connected.
#[derive(Clone)]
pub struct Peer {
    uid: u32,
    groups: Vec<u32>,
}

/// Marks a request to a route that the config can open to callers with no token.
#[derive(Clone)]
pub struct MayBeAnonymous;

impl Peer {
    pub fn of(stream: &UnixStream) -> io::Result<Self> {
        let (peer, mut groups) = (stream.peer_cred()?, sys::peer_groups(stream)?);
        groups.push(peer.gid());
        Ok(Self { uid: peer.uid(), groups })
    }

    pub fn principal(&self) -> Principal {
        Principal::Unix { uid: self.uid }
    }
}

/// Adds the `Caller` to each request. A request with no valid credentials ends here, before its body is read.
pub async fn authenticate(
    State(service): State<Arc<Service>>,
    Extension(connection): Extension<Arc<Connection>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Fault> {
    let (principal, roles, revoked) =
        match (request.headers().get(header::AUTHORIZATION), request.extensions().get::<Peer>()) {
            (_, None) if PUBLIC_ROUTES.contains(&request.uri().path()) => return Ok(next.run(request).await),
            // A token counts on the socket too, so that a reverse proxy can pass its clients' tokens on.
            (Some(authorization), _) => {
                let grant = token_in(authorization).and_then(|token| service.credentials.authenticate(&token));
                let Grant { principal, roles, revoked } = grant.ok_or_else(invalid_token)?;
                (principal, roles, Some(revoked))
            }
            (None, Some(peer)) => (peer.principal(), service.settings().config.roles.of(peer.uid, &peer.groups), None),
            (None, None) if let Some(role) = anonymous_role(&service, &request) => {
                (Principal::Anonymous, vec![role], None)
            }
            (None, None) => {
                return Err(
                    Code::Unauthorized.fault("the request has no token: send one as `Authorization: Bearer TOKEN`")
                );
            }
        };
    if let Err(busy) = connection.claim(&principal) {
        return Ok(([(header::CONNECTION, "close")], busy).into_response());
    }
    request.extensions_mut().insert(Caller::new(service, principal, roles));
    match revoked {
        Some(revoked) => until_revoked(next.run(request), revoked).await,
        None => Ok(next.run(request).await),
    }
}

/// Returns the role of a request with no token, if it gets one. Any web page can make its visitor's browser send a
/// request to a private network, so a request from a page gets none unless the config lists that page's origin.
fn anonymous_role(service: &Service, request: &Request) -> Option<Role> {
    let config = &service.settings().config;
    let is_listed = |origin: &HeaderValue| config.cors_origins.iter().any(|listed| origin == listed);
    request.extensions().get::<MayBeAnonymous>()?;
    config.anonymous_role.filter(|_| request.headers().get(header::ORIGIN).is_none_or(is_listed))
}

/// Returns the token of a Bearer header, or the password of a Basic one.
fn token_in(authorization: &HeaderValue) -> Option<String> {
    let (scheme, value) = authorization.to_str().ok()?.split_once(' ')?;
    match &*scheme.to_ascii_lowercase() {
        "bearer" => Some(value.trim().to_owned()),
        "basic" => Some(String::from_utf8(STANDARD.decode(value.trim()).ok()?).ok()?.split_once(':')?.1.to_owned()),
        _ => None,
    }
}

/// The message is the same for every reason, so that it tells a stranger nothing.
pub fn invalid_token() -> Fault {
    Code::Unauthorized.fault("the token is wrong, has expired or has been revoked")
}

/// Ends a request that is still waiting, or whose reply is still streaming, when its token is revoked.
async fn until_revoked(reply: impl Future<Output = Response>, revoked: CancellationToken) -> Result<Response, Fault> {
    let response = tokio::select! {
        biased;
        response = reply => response,
        () = revoked.cancelled() => return Err(invalid_token()),
    };
    if response.body().size_hint().exact().is_some() {
        return Ok(response);
    }
    Ok(response.map(|body| {
        // The stream ends with an error, so that a client cannot take a reply that was cut off for a whole one.
        Body::from_stream(stream::unfold((body.into_data_stream(), revoked), async |(mut chunks, revoked)| {
            let chunk = revoked.run_until_cancelled(chunks.next()).await;
            Some((chunk.unwrap_or_else(|| Some(Err(axum::Error::new(invalid_token()))))?, (chunks, revoked)))
        }))
    }))
}

/// Lets only callers with this right use the route, and only within their budgets.
pub fn guarded(app: &App, right: Right, route: MethodRouter<App>) -> MethodRouter<App> {
    route.route_layer(from_fn_with_state((app.clone(), right), guard))
}

async fn guard(
    State((App { service, budgets, .. }, right)): State<(App, Right)>,
    Extension(caller): Extension<Caller>,
    route: MatchedPath,
    mut request: Request,
    next: Next,
) -> Result<Response, Fault> {
    let budget = budgets.open(caller.principal())?;
    request.extensions_mut().insert(budget.clone());
    let is_upload = request.method() == Method::PUT && route.as_str() == "/v1/blobs/{digest}";
    let answer = async {
        if !caller.may(right) {
            let what = format!("{} {}", request.method(), route.as_str());
            return Err(block_in_place(|| caller.forbid(right, &what, None)).into());
        }
        // Uploads and backups need the temporary folder.
        service.engine.temporary().restore();
        // If the state's files are lost, new work would be lost too, so it is refused. Reading, cancelling, `doctor`
        // and the admin's maintenance still work.
        if !request.method().is_safe() && ![Right::Enter, Right::Administer].contains(&right) {
            service.check_state()?;
        }
        let response = next.run(request).await;
        service.request_answered.notify_one();
        Ok(budget.hold_response(response).await)
    };
    budget.take_turns(if is_upload { Weight::Upload } else { Weight::Other }, answer).await
}
