//! Passes one browser's requests for the console on to the daemon, over the user's own connection.
//!
//! So the daemon needs no TCP listener and no new token, and it records what the browser does under the user's name.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use http_body_util::BodyExt;
use subtle::ConstantTimeEq;
use tower_http::csrf::CsrfLayer;

use crate::api::{Code, Fault};
use crate::ctl::session::Session;
use crate::http::{CONSOLE, cookie_named, session_cookie};

pub struct Relay {
    pub session: Session,
    address: SocketAddr,
    /// The secret in the link. Other users can see a browser's command line, so the link works only once.
    link_key: String,
    link_is_used: AtomicBool,
    /// The secret in the cookie of the browser that has used the link.
    cookie_key: String,
}

impl Relay {
    pub fn new(session: Session, address: SocketAddr) -> Result<Self, Fault> {
        Ok(Self { session, address, link_key: secret()?, link_is_used: false.into(), cookie_key: secret()? })
    }

    pub fn link(&self) -> String {
        format!("http://{}{CONSOLE}/open?{}", self.address, self.link_key)
    }

    pub fn router(self) -> Router {
        let router = Router::new().route(&format!("{CONSOLE}/open"), get(open)).fallback(forward);
        router.with_state(Arc::new(self)).layer(CsrfLayer::new())
    }

    /// All ports of a host share their cookies, so each relay has its own name.
    fn cookie_name(&self) -> String {
        format!("judgectl_{}", self.address.port())
    }

    fn is_signed_in(&self, headers: &HeaderMap) -> bool {
        cookie_named(headers, &self.cookie_name()).is_some_and(|value| is_same_secret(&value, &self.cookie_key))
    }
}

async fn open(State(relay): State<Arc<Relay>>, headers: HeaderMap, uri: Uri) -> Response {
    let has_key = is_same_secret(uri.query().unwrap_or_default(), &relay.link_key);
    let may_enter = has_key && !relay.link_is_used.swap(true, Ordering::Relaxed) || relay.is_signed_in(&headers);
    if !may_enter {
        let reason = "This link is wrong, or another browser has used it. Run `judgectl console` again for a new one.";
        return (StatusCode::FORBIDDEN, reason).into_response();
    }
    let cookie = session_cookie(relay.cookie_name(), relay.cookie_key.clone());
    ([(header::SET_COOKIE, cookie.to_string())], Redirect::to(CONSOLE)).into_response()
}

async fn forward(State(relay): State<Arc<Relay>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let Some(route) = parts.uri.path_and_query().filter(|route| route.path().starts_with(CONSOLE)) else {
        return Redirect::to(CONSOLE).into_response();
    };
    if !relay.is_signed_in(&parts.headers) {
        let reason = "This browser is not signed in. Open the link that `judgectl console` has printed.";
        return (StatusCode::FORBIDDEN, reason).into_response();
    }
    // None of the browser's headers is passed on, so no cookie of another program on this host reaches the daemon.
    let mut request = Request::new(body.map_err(io::Error::other).boxed_unsync());
    (*request.method_mut(), *request.uri_mut()) = (parts.method, route.clone().into());
    match relay.session.client.forward(request).await {
        Ok(response) if response.status() == StatusCode::UNAUTHORIZED => {
            let reason = "The token that `judgectl console` uses has expired or has been revoked.";
            (StatusCode::FORBIDDEN, reason).into_response()
        }
        Ok(mut response) => {
            for name in [header::CONNECTION, header::TRANSFER_ENCODING, header::SET_COOKIE] {
                response.headers_mut().remove(name);
            }
            response.map(Body::new)
        }
        Err(fault) => (StatusCode::BAD_GATEWAY, fault.to_string()).into_response(),
    }
}

fn secret() -> Result<String, Fault> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| Code::Internal.fault(format!("cannot get random bytes: {error}")))?;
    Ok(hex::encode(bytes))
}

fn is_same_secret(given: &str, secret: &str) -> bool {
    given.as_bytes().ct_eq(secret.as_bytes()).into()
}
