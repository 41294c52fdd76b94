//! The frame around every page.

use axum::response::Html;
use maud::{Markup, html};
use tokio::task::block_in_place;

use super::visitor::Visitor;
use super::{CONSOLE, links, parts};
use crate::api::Fault;
use crate::config::user_name;
use crate::describe::joined;
use crate::escape::{escape, escape_lines};
use crate::html::document;
use crate::model::Right;

pub type Page = Html<String>;

#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    Inbox,
    Runs,
    Problems,
    Host,
}

impl Visitor {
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

pub fn explanation(fault: &Fault) -> Markup {
    html! { p.notice.error role="alert" { (escape_lines(&fault.to_string())) } }
}
