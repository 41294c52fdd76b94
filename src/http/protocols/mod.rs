//! The protocols of Judge0, SandboxFusion and Piston. Each translates its requests into snippets for the service.

mod judge0;
mod patience;
mod piston;
mod sandbox_fusion;
mod snippet;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::MethodRouter;

pub use self::judge0::deliver_callbacks;
use super::app::App;
use super::auth::{MayBeAnonymous, authenticate, guarded};
use crate::api::{Code, Fault};
use crate::model::Right;

/// Judge0's clients send a token under one of these names, as a header or in the query.
pub const TOKEN_NAMES: [&str; 2] = ["x-auth-token", "x-auth-user"];

type Routes = Vec<(&'static str, Right, MethodRouter<App>)>;
/// Writes an error in a protocol's own form.
type WriteFault = fn(Fault) -> Response;

pub fn router(app: &App) -> Router {
    let protocols: [(&str, Routes, WriteFault); 3] = [
        ("/judge0", judge0::routes(), judge0::write_fault),
        ("/sandbox-fusion", sandbox_fusion::routes(), sandbox_fusion::write_fault),
        ("/piston", piston::routes(), piston::write_fault),
    ];
    protocols.into_iter().fold(Router::new(), |all, (prefix, routes, write_fault)| {
        // Clients often end a path with a slash.
        let add = |router: Router<_>, (path, right, route)| {
            let route = guarded(app, right, route);
            router.route(path, route.clone()).route(&format!("{path}/"), route)
        };
        let own = (routes.into_iter().fold(Router::new(), add))
            .method_not_allowed_fallback(async |method: Method| {
                Code::MethodNotAllowed.fault(format!("this route does not take {method}"))
            })
            .fallback(async || Code::NotFound.fault("Not Found"))
            .with_state(app.clone())
            .layer(from_fn_with_state(app.service.clone(), authenticate))
            .layer(from_fn_with_state(write_fault, translate));
        all.nest(prefix, own)
    })
}

/// Moves a request's token to where the daemon looks for it, and writes an error in the protocol's form.
async fn translate(State(write_fault): State<WriteFault>, mut request: Request, next: Next) -> Response {
    if let Some(token) = own_token(&request) {
        let bearer = HeaderValue::try_from(format!("Bearer {token}")).unwrap_or(HeaderValue::from_static("Bearer "));
        request.headers_mut().insert(header::AUTHORIZATION, bearer);
    }
    request.extensions_mut().insert(MayBeAnonymous);
    let (mut parts, body) = next.run(request).await.into_parts();
    let Some(fault) = parts.extensions.remove::<Fault>() else { return Response::from_parts(parts, body) };
    let mut response = write_fault(fault);
    for name in [header::RETRY_AFTER, header::CONNECTION] {
        response.headers_mut().extend(parts.headers.remove(&name).map(|value| (name, value)));
    }
    response
}

/// Returns the token, if it came in the way of Judge0, or as the bare `Authorization` that Piston's clients send.
fn own_token(request: &Request) -> Option<String> {
    let query: Vec<(String, String)> =
        serde_html_form::from_str(request.uri().query().unwrap_or_default()).unwrap_or_default();
    let in_header = |name: &str| Some(String::from_utf8_lossy(request.headers().get(name)?.as_bytes()).into_owned());
    let in_query = |name: &str| Some(query.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?.1.clone());
    let bare = in_header(header::AUTHORIZATION.as_str()).filter(|it| !it.contains(' '));
    TOKEN_NAMES
        .into_iter()
        .flat_map(|name| [in_header(name), in_query(name)])
        .chain([bare])
        .flatten()
        .find(|it| !it.is_empty())
}
