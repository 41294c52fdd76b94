//! The look and the parts that the web console shares with the report of `verify`.
//!
//! maud escapes markup. Users' text also goes through `escape`, so that no invisible character hides or reorders it.

use maud::{DOCTYPE, Markup, html};

use crate::escape::{escape, escape_lines};
use crate::model::{Time, Verdict};

pub const STYLE: &str = include_str!("page.css");

pub fn document(title: &str, head: Markup, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                (head)
                title { (escape(title)) }
            }
            body { (body) }
        }
    }
}

/// The heading of a case's column in a matrix of solutions and cases.
pub fn case_heading(name: &str) -> Markup {
    html! { th.case scope="col" title=(escape(name)) { span { (escape(name)) } } }
}

/// One cell of such a matrix.
pub fn verdict_cell(case: &str, verdict: Verdict, cpu: Option<Time>, link: Option<&str>) -> Markup {
    let mark = html! { @if verdict == Verdict::Accepted { "✓" } @else { (verdict) } };
    html! {
        td class={ "cell " (verdict) } title={ (escape(case)) ": " (verdict) @if let Some(cpu) = cpu { ", " (cpu) } } {
            // The keyboard skips these links, because a row can have many. The row's own link leads to the same cases.
            @if let Some(link) = link { a href=(link) tabindex="-1" { (mark) } } @else { (mark) }
        }
    }
}

/// Colours the lines of a unified diff.
pub fn diff<'a>(lines: impl Iterator<Item = &'a str>) -> Markup {
    let class_of = |line: &str| match line.chars().next() {
        Some('+') => "added",
        Some('-') => "removed",
        _ => "faint",
    };
    html! { pre.diff { @for line in lines { span class=(class_of(line)) { (escape_lines(line)) } } } }
}
