//! What waits for a person.

use maud::{Markup, html};
use tokio::task::block_in_place;

use super::links;
use super::page::{Page, Section};
use super::parts::{self, PAGE_SIZE, problem_link, table};
use super::version_view::ReviewPosition;
use super::visitor::Visitor;
use crate::api::{Fault, Inbox, OfProblem, Standing, UnreviewedSolution, WaitingDraft};
use crate::escape::escape;
use crate::http::extract::Query;
use crate::model::Right;

pub async fn show(visitor: Visitor, Query(query): Query<OfProblem>) -> Result<Page, Fault> {
    let query = OfProblem { limit: query.limit.or(Some(PAGE_SIZE)), ..query };
    let Inbox { drafts, unreviewed, stale, next } = block_in_place(|| visitor.inbox(&query))?;
    let content = html! {
        h1 { "Inbox" }
        @if drafts.is_empty() && unreviewed.is_empty() && stale.is_empty() {
            (parts::empty(html! {
                "Nothing is waiting. To have a problem reviewed here, store it with "
                code { "judgectl problem add NAME FOLDER --draft" } "."
            }))
        }
        @if !drafts.is_empty() {
            h2 { "Drafts" }
            (table(&["problem", "version", "added by", "approval", "next step"], html! {
                @for WaitingDraft { version, approved_by } in &drafts {
                    tr {
                        td { (problem_link(&visitor, &version.problem)) }
                        td { (version.version) }
                        td { (parts::act(&version.added)) }
                        td {
                            @if let Some(result) = approved_by {
                                span.passed { "approved by the result " (escape(result)) }
                            }
                            @else { span.faint { "none yet" } }
                        }
                        td { (next_step(&visitor, &version.problem, ReviewPosition::of(version.version, None))) }
                    }
                }
            }))
        }
        @if !unreviewed.is_empty() {
            h2 { "Reference solutions with no valid review" }
            (table(&["problem", "version", "solution", "next step"], html! {
                @for UnreviewedSolution { problem, version, draft, solution } in &unreviewed {
                    tr {
                        td { (problem_link(&visitor, problem)) }
                        td { (version) @if *draft { " (draft)" } }
                        td { (escape(solution)) }
                        td { (next_step(&visitor, problem, ReviewPosition::of(*version, Some(solution)))) }
                    }
                }
            }))
        }
        @if !stale.is_empty() {
            h2 { "Stale results" }
            (table(&["problem", "result", "solution", "what has changed", "next step"], html! {
                @for Standing { result, why, .. } in &stale {
                    tr {
                        td { (problem_link(&visitor, &result.problem)) }
                        td { (escape(&result.result)) }
                        td { (escape(result.name.as_deref().unwrap_or("unnamed"))) }
                        td.prose { (parts::list(&why.details)) }
                        @let place = ReviewPosition { solution: result.name.clone(), ..ReviewPosition::default() };
                        td { (next_step(&visitor, &result.problem, place)) }
                    }
                }
            }))
        }
        (parts::next_page(&next, |after| links::with_query(&links::page("inbox"), [("after", after)])))
    };
    Ok(visitor.page(Section::Inbox, "Inbox", content))
}

fn next_step(visitor: &Visitor, problem: &str, place: ReviewPosition) -> Markup {
    html! {
        @if visitor.may(Right::Inspect) { a href=(place.link(problem, "review")) { "Review" } }
        @else { a href={ (links::problem(problem)) "#reviews" } { "See its reviews" } }
    }
}
