//! The web console's routes, the right that each one needs, and the headers of every reply (docs/console.md).

mod cases;
mod faults;
mod files;
mod host;
mod inbox;
mod jobs;
mod links;
mod listing;
mod matrix;
mod page;
mod parts;
mod problems;
mod run;
mod sign_in;
mod sign_off;
mod source;
mod version;
mod version_view;
mod visitor;

use axum::Router;
use axum::http::{HeaderValue, Method, header};
use axum::middleware::{from_fn, from_fn_with_state, map_response};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use tower_http::csrf::{CsrfLayer, ProtectionError};

use self::faults::explain_faults;
pub use self::sign_in::{cookie_named, session_cookie};
use self::visitor::Visitor;
use super::app::App;
use super::auth::{authenticate, guarded};
use crate::api::Code;
use crate::html::STYLE;
use crate::model::Right::{Accept, Audit, Author, Enter, Inspect, Review};

pub const CONSOLE: &str = "/console";

/// A page can load and run only the console's own files, and no other site can put it in a frame.
const SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub fn router(app: &App) -> Router {
    let routes = [
        ("/", Enter, get(home)),
        ("/inbox", Audit, get(inbox::show)),
        ("/runs", Enter, get(listing::show)),
        ("/runs/{run}", Enter, get(run::show)),
        ("/runs/{run}/cancel", Enter, post(run::cancel)),
        ("/problems", Enter, get(problems::list)),
        ("/problems/{problem}", Audit, get(problems::show)),
        ("/problems/{problem}/diff", Audit, get(problems::diff)),
        ("/problems/{problem}/review", Inspect, get(version::show)),
        ("/problems/{problem}/examples", Inspect, post(version::judge_examples)),
        ("/problems/{problem}/preview", Inspect, post(jobs::preview)),
        ("/problems/{problem}/confirm", Review, post(sign_off::confirm)),
        ("/problems/{problem}/accept", Accept, post(sign_off::accept)),
        ("/problems/{problem}/publish", Author, post(sign_off::publish)),
        ("/problems/{problem}/rejudge", Inspect, post(jobs::rejudge)),
        ("/jobs/{job}", Inspect, get(jobs::show)),
        ("/jobs/{job}/cancel", Inspect, post(jobs::cancel)),
        ("/files/{digest}", Inspect, get(files::show)),
        ("/files/{digest}/download", Inspect, get(files::download)),
        ("/host", Audit, get(host::show)),
        ("/host/activity", Audit, get(host::show_activity)),
        ("/host/doctor", Enter, post(host::diagnose)),
    ];
    let add = |router: Router<_>, (path, right, route)| router.route(path, guarded(app, right, route));
    let signed_in = (routes.into_iter().fold(Router::new(), add))
        .method_not_allowed_fallback(async |method: Method| {
            Code::MethodNotAllowed.fault(format!("this address does not take {method}"))
        })
        .fallback(async || Code::NotFound.fault("the console has no such page"))
        .layer(from_fn(explain_faults))
        .layer(from_fn_with_state(app.service.clone(), authenticate))
        .layer(from_fn(sign_in::use_cookie));
    let all = (signed_in.merge(assets()))
        .route("/sign-in", get(sign_in::show).post(sign_in::sign_in))
        .route("/sign-out", post(sign_in::sign_out))
        .with_state(app.clone())
        .layer(CsrfLayer::new().with_rejection_response(refuse_other_origin))
        .layer(from_fn(explain_faults))
        .layer(map_response(add_headers));
    Router::new().nest(CONSOLE, all).route(&format!("{CONSOLE}/"), get(async || Redirect::to(CONSOLE)))
}

async fn home(visitor: Visitor) -> Redirect {
    Redirect::to(&links::page(if visitor.may(Audit) { "inbox" } else { "runs" }))
}

fn assets() -> Router<App> {
    let assets = [
        ("/page.css", "text/css; charset=utf-8", STYLE),
        ("/console.css", "text/css; charset=utf-8", include_str!("assets/console.css")),
        ("/console.js", "text/javascript; charset=utf-8", include_str!("assets/console.js")),
        ("/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
    ];
    assets.into_iter().fold(Router::new(), |router, (path, kind, content)| {
        router.route(path, get(async move || ([(header::CONTENT_TYPE, kind)], content)))
    })
}

fn refuse_other_origin(_: ProtectionError) -> Response {
    let fault = Code::Forbidden.fault("the request came from a page of another origin, so nothing was done");
    fault.into_response()
}

async fn add_headers(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        // Pages show hidden cases, which must not stay in a cache.
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
