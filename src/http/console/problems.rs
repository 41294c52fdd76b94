//! The list of problems, one problem's versions and runs, and the diff of two versions.

use maud::{Markup, html};
use tokio::task::block_in_place;

use super::page::{Page, Section};
use super::parts::{self, PAGE_SIZE, table};
use super::visitor::Visitor;
use super::{jobs, links, sign_off, source};
use crate::api::{Between, Fault, ListedProblem, ProblemDiff, Problems, Selection, Standing, Standings, WithContent};
use crate::describe::count;
use crate::escape::escape;
use crate::http::extract::{PathParameter, Query};
use crate::model::{ProblemState, Right, State, Version};
use crate::service::RunCounts;

pub async fn list(visitor: Visitor, Query(query): Query<WithContent>) -> Result<Page, Fault> {
    let query = WithContent { limit: query.limit.or(Some(PAGE_SIZE)), ..query };
    let Problems { problems, next } = block_in_place(|| visitor.problems(&query))?;
    let counts = block_in_place(|| visitor.run_counts(problems.iter().map(|it| it.version.problem.as_str())))?;
    let rows = html! {
        @for (ListedProblem { version, state, draft }, RunCounts { valid, stale }) in problems.iter().zip(counts) {
            tr {
                th scope="row" { (parts::problem_link(&visitor, &version.problem)) }
                td { (state) @if draft.is_some_and(|draft| draft != version.version) { ", with a draft" } }
                td { (version.version) }
                td { (version.total) }
                td { a href=(links::runs_in_state(&version.problem, State::Valid)) { (valid) } }
                td { a.warning[stale > 0] href=(links::runs_in_state(&version.problem, State::Stale)) { (stale) } }
            }
        }
    };
    let content = html! {
        h1 { "Problems" }
        @if problems.is_empty() {
            (parts::empty(html! {
                "There is no problem yet. An author stores one with " code { "judgectl problem add NAME FOLDER" } "."
            }))
        } @else {
            (table(&["problem", "state", "version", "cases", "valid runs", "stale runs"], rows))
        }
        (parts::next_page(&next, |after| links::with_query(&links::page("problems"), [("after", after)])))
    };
    Ok(visitor.page(Section::Problems, "Problems", content))
}

pub async fn show(visitor: Visitor, PathParameter(name): PathParameter) -> Result<Page, Fault> {
    block_in_place(|| {
        let (listed, all_versions) = visitor.versions(&name)?;
        let selection = Selection { problem: Some(name.clone()), result: None, latest: true, limit: None, after: None };
        let (Standings { results: standings, next }, mut reviews) =
            (visitor.status(&selection)?, visitor.valid_reviews(&name)?);
        reviews.retain(|it| it.result.is_none());
        let content = html! {
            h1 { (escape(&name)) " " span.badge.faint { (listed.state) } }
            h2 { "Runs" }
            (runs(&visitor, &name)?)
            h2 { "Versions" }
            (versions(&visitor, &listed, &all_versions))
            h2 #reviews { "Reviews and results" }
            @for review in &reviews {
                (sign_off::acceptance(&visitor, review, &links::of_problem(&name, "accept", ())))
            }
            @if !standings.is_empty() {
                (results(&standings))
                @if next.is_some() {
                    p.warning { "There are more results. " code { "judgectl status" } " lists them all." }
                }
            } @else if reviews.is_empty() {
                (parts::empty(html! {
                    "There is no valid review and no result. "
                    "A reviewer opens a version above, and confirms a solution there."
                }))
            }
        };
        Ok(visitor.page(Section::Problems, &name, content))
    })
}

pub async fn diff(
    visitor: Visitor,
    PathParameter(name): PathParameter,
    Query(between): Query<Between>,
) -> Result<Page, Fault> {
    let diff = block_in_place(|| visitor.diff(&name, between))?;
    let content = html! {
        h1 { (parts::problem_link(&visitor, &name)) ", from version " (diff.from) " to version " (diff.to) }
        (block_in_place(|| changes(&diff)))
    };
    Ok(visitor.page(Section::Problems, &format!("Changes to {name}"), content))
}

pub fn changes(diff: &ProblemDiff) -> Markup {
    html! {
        @if diff.changes.is_empty() { p { "Nothing has changed." } }
        (parts::list(&diff.changes))
        (source::shown_files(&diff.contents, true))
    }
}

fn runs(visitor: &Visitor, name: &str) -> Result<Markup, Fault> {
    let counts = visitor.run_counts([name].into_iter())?;
    let RunCounts { valid, stale } = counts[0];
    Ok(html! {
        p.counts {
            @for (number, state) in [(valid, State::Valid), (stale, State::Stale)] {
                a href=(links::runs_in_state(name, state)) { strong { (number) } " " (parts::state(state)) }
            }
        }
        @if visitor.may(Right::Inspect) {
            @match visitor.count_to_rejudge(name)? {
                0 if stale > 0 => p.faint {
                    "There is nothing to rejudge. "
                    "These stale runs were on a draft, were replays, or were cancelled."
                },
                0 => p.faint { "There is nothing to rejudge." },
                number => (parts::button(
                    &links::of_problem(name, "rejudge", ()),
                    &format!("Rejudge {}", count(number as usize, "stale submission")),
                )),
            }
            (jobs::table(&jobs::of_problem(visitor, name)?))
        }
    })
}

fn versions(visitor: &Visitor, listed: &ListedProblem, versions: &[Version]) -> Markup {
    let (name, current) = (&listed.version.problem, listed.version.version);
    let rows = html! {
        @for &Version { version: number, total, ref added, .. } in versions.iter().rev() {
            @let is_draft = listed.draft == Some(number);
            @let from = if is_draft && listed.state != ProblemState::Draft { current } else { number - 1 };
            tr {
                th scope="row" { (parts::version_link(visitor, name, number)) }
                td {
                    @if is_draft { span.warning { "draft" } } @else if number == current { span.passed { "current" } }
                }
                td { (total) }
                td { (parts::act(added)) }
                td {
                    @if from > 0 {
                        a href=(links::of_problem(name, "diff", [("from", from), ("to", number)])) {
                            "since version " (from)
                        }
                    }
                }
            }
        }
    };
    html! {
        (table(&["version", "state", "cases", "added by", "changes"], rows))
        @if versions.len() > 2 {
            form.fields action=(links::of_problem(name, "diff", ())) {
                @for (field, value) in [("from", 1), ("to", current)] {
                    label {
                        (field) " version"
                        input type="number" name=(field) value=(value) min="1" max=(versions.len()) required;
                    }
                }
                button { "Compare" }
            }
        }
    }
}

fn results(standings: &[Standing]) -> Markup {
    let rows = html! {
        @for Standing { result, state, why, .. } in standings {
            tr {
                th scope="row" { (escape(&result.result)) }
                td { (escape(result.name.as_deref().unwrap_or("unnamed"))) }
                td { (result.version) }
                td { (parts::verdict(result.verdict)) " " (parts::run_link(&result.run)) }
                td { (parts::act(&result.accepted)) }
                td.prose { (parts::state(*state)) (parts::list(&why.details)) }
            }
        }
    };
    table(&["result", "solution", "version", "run", "accepted by", "standing"], rows)
}
