//! Small parts that several pages use. Each of them escapes the text that it is given.

use std::ops::Range;

use maud::{Markup, html};

use super::links;
use super::visitor::Visitor;
use crate::escape::{escape, escape_lines};
use crate::model::{AuditInfo, Binding, Labels, Principal, Right, State, Verdict, written_labels};

/// How many rows a listing has on one page.
pub const PAGE_SIZE: u32 = 50;
/// How many lines of a list of changes or reasons are shown.
const MAX_LIST: usize = 200;

/// One page of a list whose length is known.
pub struct Window {
    pub items: Range<usize>,
    total: usize,
    /// Pages are numbered from 1.
    page: usize,
    last_page: usize,
}

impl Window {
    /// A page past the end stands for the last one.
    pub fn new(total: usize, size: usize, page: usize) -> Self {
        let last_page = total.div_ceil(size).max(1);
        let page = page.clamp(1, last_page);
        Self { items: (page - 1) * size..total.min(page * size), total, page, last_page }
    }

    /// Renders the links to other pages, if there are any.
    pub fn links(&self, noun: &str, link_to: impl Fn(usize) -> String) -> Markup {
        let Self { items, total, page, last_page } = self;
        let others = [("First", 1), ("Previous", page - 1), ("Next", page + 1), ("Last", *last_page)];
        html! {
            @if *last_page > 1 {
                p.pager {
                    span.faint { (noun) " " (items.start + 1) " to " (items.end) " of " (total) }
                    @for (label, other) in others {
                        @if other != *page && (1..=*last_page).contains(&other) { a href=(link_to(other)) { (label) } }
                    }
                }
            }
        }
    }
}

/// Links to the next page of a listing, if `next` holds a cursor.
pub fn next_page(next: &Option<String>, link_to: impl Fn(&str) -> String) -> Markup {
    html! { @if let Some(cursor) = next { p.pager { a rel="next" href=(link_to(cursor)) { "Next page" } } } }
}

pub fn table(headings: &[&str], rows: Markup) -> Markup {
    html! {
        div.scroll {
            table {
                thead { tr { @for heading in headings { th scope="col" { (heading) } } } }
                tbody { (rows) }
            }
        }
    }
}

/// A part of the page that the script keeps up to date. While any such part has a period in seconds, the script fetches
/// the page again after that time.
pub fn region(id: &str, period: Option<u32>, content: Markup) -> Markup {
    html! { div id=(id) data-region data-period=[period] { (content) } }
}

pub fn button(action: &str, label: &str) -> Markup {
    html! { form.action method="post" action=(action) { button { (label) } } }
}

pub fn empty(advice: Markup) -> Markup {
    html! { p.empty { (advice) } }
}

pub fn list(items: &[String]) -> Markup {
    html! {
        @if !items.is_empty() {
            ul {
                @for item in items.iter().take(MAX_LIST) { li { (escape_lines(item)) } }
                @if items.len() > MAX_LIST { li { "and " (items.len() - MAX_LIST) " more" } }
            }
        }
    }
}

/// One entry of a `dl`.
pub fn fact(name: &str, value: &str) -> Markup {
    html! { dt { (name) } dd { (escape(value)) } }
}

/// The entries of a `dl` for a binding's digests.
pub fn binding(binding: &Binding) -> Markup {
    html! {
        dt { "candidate" } dd { code { (binding.candidate) } }
        @if let Some(oracle) = binding.oracle { dt { "oracle" } dd { code { (oracle) } } }
        dt { "environment" } dd { code { (binding.environment) } }
    }
}

/// Some toolchains have no version.
pub fn language(id: &str, version: &str) -> String {
    if version.is_empty() { id.to_owned() } else { format!("{id} ({version})") }
}

pub fn verdict(verdict: Verdict) -> Markup {
    let meaning = match verdict {
        Verdict::Accepted => "accepted",
        Verdict::WrongAnswer => "wrong answer",
        Verdict::TimeLimit => "time limit exceeded",
        Verdict::MemoryLimit => "memory limit exceeded",
        Verdict::OutputLimit => "output limit exceeded",
        Verdict::RuntimeError => "runtime error",
        Verdict::CompileError => "compile error",
        Verdict::JudgeError => "judge error",
    };
    html! { span class={ "badge " (verdict) } title=(meaning) { (verdict) } }
}

pub fn state(state: State) -> Markup {
    html! { span class=(if state == State::Valid { "passed" } else { "warning" }) { (state) } }
}

/// Shows a time in RFC 3339 to the second.
pub fn time(at: &str) -> Markup {
    html! { time datetime=(at) { (format!("{at:.19}").replace('T', " ")) } }
}

pub fn act(act: &AuditInfo) -> Markup {
    html! { (escape(&act.who())) ", " (time(&act.at)) }
}

/// An id begins with its time, so its end tells it apart best.
pub fn short_id(id: &str) -> &str {
    id.get(id.len().saturating_sub(8)..).unwrap_or(id)
}

pub fn run_link(id: &str) -> Markup {
    html! { a href=(links::run(id)) { code { "…" (escape(short_id(id))) } } }
}

pub fn problem_link(visitor: &Visitor, name: &str) -> Markup {
    let link = if visitor.may(Right::Audit) { links::problem(name) } else { links::runs([("problem", name)]) };
    html! { a href=(link) { (escape(name)) } }
}

/// Names a version, with a link for those who may read its contents.
pub fn version_link(visitor: &Visitor, problem: &str, number: u32) -> Markup {
    html! {
        @if visitor.may(Right::Inspect) { a href=(links::version(problem, number)) { "version " (number) } }
        @else { "version " (number) }
    }
}

pub fn principal_link(principal: &Principal) -> Markup {
    html! { a href=(links::runs([("principal", principal.id())])) { (escape(&principal.id())) } }
}

pub fn labels(labels: &Labels) -> Markup {
    html! {
        @for label in written_labels(labels) {
            a.label href=(links::runs([("label", &label)])) { (escape(&label)) } " "
        }
    }
}
