//! The list of finished runs, and the form that filters it.

use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use tokio::task::block_in_place;

use super::links;
use super::page::{Section, explanation};
use super::parts::{self, PAGE_SIZE};
use super::visitor::Visitor;
use crate::api::{Fault, RunQuery, RunSummary, Runs};
use crate::describe::score;
use crate::escape::escape;
use crate::http::extract::{Query, parse_form};
use crate::model::Right;

const VERDICTS: [&str; 8] = ["AC", "WA", "TLE", "MLE", "OLE", "RE", "CE", "JE"];

/// The fields of a query, in their order. A name can come more than once.
type QueryFields = Vec<(String, String)>;

pub async fn show(visitor: Visitor, uri: Uri, Query(fields): Query<QueryFields>) -> Response {
    // A form sends its empty fields too. Without them the address is short, and is also a valid query for the API.
    let trimmed = fields.iter().map(|(name, value)| (name.clone(), value.trim().to_owned()));
    let filled: QueryFields = trimmed.filter(|(_, value)| !value.is_empty()).collect();
    if filled != fields {
        return Redirect::to(&links::runs(&filled)).into_response();
    }
    let found = parse_form(uri.query().unwrap_or_default().as_bytes(), "filter").and_then(|query: RunQuery| {
        let query = RunQuery { limit: query.limit.or(Some(PAGE_SIZE)), ..query };
        Ok::<_, Fault>(block_in_place(|| visitor.runs(&query))?)
    });
    let filters: Vec<_> = fields.iter().filter(|(name, _)| name != "after").map(|(a, b)| (&**a, &**b)).collect();
    let content = html! {
        h1 { "Runs" }
        (filter_form(&visitor, &filters))
        @match &found {
            Err(fault) => (explanation(fault)),
            Ok(Runs { runs, next }) => {
                @if !runs.is_empty() {
                    (table(&visitor, runs))
                } @else if fields.is_empty() {
                    (parts::empty(html! {
                        "No run has finished yet. Start one with " code { "judgectl run PROBLEM SOURCE" } "."
                    }))
                } @else {
                    (parts::empty(html! {
                        "No run matches. Remove a filter, or " a href=(links::page("runs")) { "show all runs" } "."
                    }))
                }
                (parts::next_page(next, |after| links::runs([&filters[..], &[("after", after)]].concat())))
            }
        }
    };
    let status = found.err().and_then(|fault| StatusCode::from_u16(fault.status).ok()).unwrap_or(StatusCode::OK);
    (status, visitor.page(Section::Runs, "Runs", content)).into_response()
}

fn filter_form(visitor: &Visitor, filters: &[(&str, &str)]) -> Markup {
    let values = |name: &'static str| filters.iter().filter(move |(own, _)| *own == name).map(|(_, value)| *value);
    let input = |name, value: Option<&str>, example| {
        html! {
            label { (name) input name=(name) value=[value] placeholder=(example); }
        }
    };
    let field = |name, example| input(name, values(name).next(), example);
    let choice = |name, options: &[&str]| {
        html! {
            label {
                (name)
                select name=(name) {
                    option value="" { "any" }
                    @for option in options { option selected[values(name).any(|value| value == *option)] { (option) } }
                }
            }
        }
    };
    html! {
        form.fields role="search" action=(links::page("runs")) {
            (field("problem", ""))
            (choice("verdict", &VERDICTS))
            (choice("state", &["valid", "stale"]))
            @for label in values("label").map(Some).chain([None]) { (input("label", label, "KEY=VALUE")) }
            (field("language", ""))
            @if visitor.may(Right::Audit) { (field("principal", "token:NAME")) }
            (field("since", "YYYY-MM-DD"))
            (field("until", "YYYY-MM-DD"))
            (choice("replaced", &["false", "true"]))
            button { "Filter" }
        }
    }
}

pub fn table(visitor: &Visitor, runs: &[RunSummary]) -> Markup {
    let headings = ["run", "verdict", "passed", "standing", "problem", "source", "principal", "finished", "labels"];
    let row = |run: &RunSummary| {
        html! {
            tr {
                td { (parts::run_link(&run.run)) }
                td { (parts::verdict(run.verdict)) @if run.cancelled { " cancelled" } }
                td { (run.passed) "/" (run.total) @if let Some(own) = run.score { ", score " (score(own, None)) } }
                td {
                    @if let Some(standing) = &run.standing { (parts::state(standing.state)) }
                    @if run.replaced_by.is_some() { span.faint { ", replaced" } }
                }
                td {
                    @if let Some(problem) = &run.problem { (parts::problem_link(visitor, problem)) }
                    @if let Some(version) = run.version { span.faint { " v" (version) @if run.draft { " draft" } } }
                    @if let Some(trial) = &run.trial { span.faint { "trial of " (escape(&trial.problem)) } }
                }
                td { (escape(&run.source)) " " span.faint { (escape(&run.language)) } }
                td { (parts::principal_link(&run.principal)) }
                td { (parts::time(&run.finished)) }
                td { (parts::labels(&run.labels)) }
            }
        }
    };
    parts::table(&headings, html! { @for run in runs { (row(run)) } })
}
