//! Signing in with a token, which the browser then keeps in a cookie. Only the console's routes read that cookie.

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use cookie::{Cookie, SameSite};
use maud::html;
use serde::Deserialize;

use super::page::{Page, explanation, frame};
use super::visitor::HasCookie;
use super::{CONSOLE, links};
use crate::api::Fault;
use crate::http::app::App;
use crate::http::auth::invalid_token;
use crate::http::extract::{FormBody, Query};

const TOKEN_COOKIE: &str = "judged_token";

#[derive(Deserialize)]
pub struct SignInForm {
    token: String,
}

#[derive(Deserialize)]
pub struct Destination {
    /// The page to show after signing in.
    next: Option<String>,
}

/// Returns a cookie that no script can read, and that lasts until the browser is closed. With `Lax`, a link from
/// another site opens a page, but that site's forms carry no cookie.
pub fn session_cookie(name: String, value: String) -> Cookie<'static> {
    Cookie::build((name, value)).path(CONSOLE).http_only(true).same_site(SameSite::Lax).build()
}

pub fn cookie_named(headers: &HeaderMap, name: &str) -> Option<String> {
    let lines = headers.get_all(header::COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    let mut cookies = lines.flat_map(Cookie::split_parse).flatten();
    cookies.find(|cookie| cookie.name() == name).map(|cookie| cookie.value().to_owned())
}

/// Moves the cookie's token to where the daemon looks for it.
pub async fn use_cookie(mut request: Request, next: Next) -> Response {
    let bearer = |token| HeaderValue::try_from(format!("Bearer {token}")).ok();
    if let Some(bearer) = cookie_named(request.headers(), TOKEN_COOKIE).and_then(bearer) {
        request.headers_mut().insert(header::AUTHORIZATION, bearer);
        request.extensions_mut().insert(HasCookie);
    }
    next.run(request).await
}

pub async fn show() -> Page {
    form(None, None)
}

/// Strangers can send this form, so it is kept small.
pub async fn sign_in(
    State(app): State<App>,
    headers: HeaderMap,
    Query(Destination { next }): Query<Destination>,
    FormBody(SignInForm { token }): FormBody<SignInForm, 4>,
) -> Response {
    let token = token.trim();
    if app.service.credentials.authenticate(token).is_none() {
        return (StatusCode::UNAUTHORIZED, form(next.as_deref(), Some(&invalid_token()))).into_response();
    }
    // The origin shows whether the browser uses TLS, even if a proxy in front of the daemon provides it.
    let is_secure = headers
        .get(header::ORIGIN)
        .map_or(app.service.settings().config.tls.is_some(), |origin| origin.as_bytes().starts_with(b"https://"));
    let mut cookie = session_cookie(TOKEN_COOKIE.to_owned(), token.to_owned());
    cookie.set_secure(is_secure);
    let is_own_page =
        |next: &String| next.starts_with(&links::page("")) && next.bytes().all(|it| it.is_ascii_graphic());
    let next = next.filter(is_own_page).unwrap_or_else(|| CONSOLE.to_owned());
    ([(header::SET_COOKIE, cookie.to_string())], Redirect::to(&next)).into_response()
}

pub async fn sign_out() -> impl IntoResponse {
    let mut cookie = session_cookie(TOKEN_COOKIE.to_owned(), String::new());
    cookie.make_removal();
    ([(header::SET_COOKIE, cookie.to_string())], Redirect::to(&links::page("sign-in")))
}

pub fn form(next: Option<&str>, failure: Option<&Fault>) -> Page {
    let content = html! {
        h1 { "Sign in" }
        @if let Some(fault) = failure { (explanation(fault)) }
        form.fields method="post" action=(links::with_query(&links::page("sign-in"), [("next", next)])) {
            label.wide {
                "Token"
                input type="password" name="token" required autofocus autocomplete="current-password";
            }
            button.primary { "Sign in" }
        }
        p { "An admin makes a token with " code { "judgectl token add NAME --roles review" } "." }
        p { "If " code { "judgectl" } " already works for you, run " code { "judgectl console" } " instead." }
    };
    frame("Sign in", html! {}, content)
}
