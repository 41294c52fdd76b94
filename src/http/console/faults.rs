//! The page that explains why a request has failed.

use axum::extract::Request;
use axum::http::{Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use maud::html;

use super::page::{explanation, frame};
use super::visitor::Visitor;
use super::{CONSOLE, sign_in};
use crate::api::{Code, Fault};

/// Replaces an error's JSON with a page. A visitor who is not signed in gets the form for that instead.
pub async fn explain_faults(request: Request, next: Next) -> Response {
    let (visitor, is_reading) = (Visitor::of(request.extensions()), request.method() == Method::GET);
    // The router has taken the prefix off the path.
    let address = request.uri().path_and_query().map(|rest| format!("{CONSOLE}{rest}"));
    let (mut head, body) = next.run(request).await.into_parts();
    let Some(fault) = head.extensions.remove::<Fault>() else { return Response::from_parts(head, body) };
    let title = match head.status {
        StatusCode::NOT_FOUND => "Not found",
        StatusCode::FORBIDDEN => "Not allowed",
        _ if is_reading => "This page cannot be shown",
        _ => "Refused",
    };
    let content = html! {
        h1 { (title) }
        (explanation(&fault))
        @if is_reading {
            p { a href=(CONSOLE) { "Go to the first page" } }
        } @else {
            p { "Go back, and reload that page to see how things stand now." }
        }
    };
    let page = match visitor {
        // A reverse proxy on the socket has no role of its own, and its visitors have to sign in.
        Some(visitor) if !visitor.roles().is_empty() => visitor.page(None, title, content),
        None if fault.code != Code::Unauthorized => frame(title, html! {}, content),
        _ => sign_in::form(address.as_deref().filter(|_| is_reading), None),
    };
    for name in [header::CONTENT_TYPE, header::CONTENT_LENGTH] {
        head.headers.remove(name);
    }
    (head, page).into_response()
}
