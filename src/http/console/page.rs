//! The frame around every page, and the page that explains an error.

use std::convert::Infallible;
use std::ops::Deref;

use axum::extract::{FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{Extensions, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};
use maud::{Markup, html};
use tokio::task::block_in_place;

use super::sign_in::{self, HasCookie};
use super::{CONSOLE, links, parts};
use crate::api::{Code, Fault};
use crate::config::user_name;
use crate::describe::joined;
use crate::escape::{escape, escape_lines};
use crate::html::document;
use crate::model::Right;
use crate::service::Caller;

pub type Page = Html<String>;

#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    Inbox,
    Runs,
    Problems,
    Host,
}

/// The caller who has asked for a page. A page asks what the caller may do only to leave out the links, the buttons and
/// the parts that the caller has no use for.
pub struct Visitor {
    caller: Caller,
    has_cookie: bool,
}

impl Deref for Visitor {
    type Target = Caller;

    fn deref(&self) -> &Caller {
        &self.caller
    }
}

impl<S: Sync> FromRequestParts<S> for Visitor {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self::of(&parts.extensions).expect("a guarded route has a caller"))
    }
}

impl Visitor {
    fn of(extensions: &Extensions) -> Option<Self> {
        Some(Self { caller: extensions.get::<Caller>()?.clone(), has_cookie: extensions.get::<HasCookie>().is_some() })
    }

    pub fn page(&self, section: impl Into<Option<Section>>, title: &str, content: Markup) -> Page {
        let (current, principal) = (section.into(), self.principal());
        let sections = [
            (Section::Inbox, "Inbox", "inbox", Right::Audit),
            (Section::Runs, "Runs", "runs", Right::Enter),
            (Section::Problems, "Problems", "problems", Right::Enter),
            (Section::Host, "Host", "host", Right::Audit),
        ];
        let user = principal.uid().and_then(|_| block_in_place(|| user_name(principal)));
        let name = user.unwrap_or_else(|| principal.to_string());
        let bar = html! {
            nav aria-label="Sections" {
                @for (section, label, path, _) in sections.into_iter().filter(|&(.., right)| self.may(right)) {
                    a href=(links::page(path)) aria-current=[(current == Some(section)).then_some("page")] { (label) }
                }
            }
            span.faint.who title={ "Roles: " (joined(self.roles())) } { (escape(&name)) }
            @if self.has_cookie { (parts::button(&links::page("sign-out"), "Sign out")) }
        };
        frame(title, bar, content)
    }
}

/// `bar` is the content of the bar at the top, after the product's name.
pub fn frame(title: &str, bar: Markup, content: Markup) -> Page {
    let head = html! {
        link rel="stylesheet" href=(links::page("page.css"));
        link rel="stylesheet" href=(links::page("console.css"));
        link rel="icon" href=(links::page("icon.svg"));
        script defer src=(links::page("console.js")) {}
    };
    let body = html! {
        a.skip href="#content" { "Skip to the content" }
        header { a.name href=(CONSOLE) { "judged" } (bar) }
        p #offline .notice.warning role="status" hidden {
            "This page cannot update at the moment. Reload it to see why."
        }
        main #content { (content) }
        footer.faint { "Times are in UTC." }
    };
    Html(document(&format!("{title} · judged"), head, body).into_string())
}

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

pub fn explanation(fault: &Fault) -> Markup {
    html! { p.notice.error role="alert" { (escape_lines(&fault.to_string())) } }
}
