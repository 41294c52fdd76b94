//! The addresses of the console's pages. Every name and id in them is percent-encoded.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;

use super::CONSOLE;
use crate::model::{Digest, State};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub fn page(path: &str) -> String {
    format!("{CONSOLE}/{path}")
}

pub fn with_query(address: &str, query: impl Serialize) -> String {
    match serde_html_form::to_string(query).expect("a query has only plain fields") {
        query if query.is_empty() => address.to_owned(),
        query => format!("{address}?{query}"),
    }
}

pub fn run(id: &str) -> String {
    item("runs", id)
}

/// Cases are numbered from 1 in addresses, and `position` counts from 0.
pub fn case(run_id: &str, position: usize) -> String {
    format!("{}?case={}#case", run(run_id), position + 1)
}

pub fn runs(query: impl Serialize) -> String {
    with_query(&page("runs"), query)
}

pub fn runs_in_state(problem: &str, state: State) -> String {
    runs([("problem", problem), ("state", &state.to_string()), ("replaced", "false")])
}

pub fn problem(name: &str) -> String {
    item("problems", name)
}

/// A page or an action of one problem.
pub fn of_problem(name: &str, what: &str, query: impl Serialize) -> String {
    with_query(&format!("{}/{what}", problem(name)), query)
}

pub fn version(name: &str, number: u32) -> String {
    of_problem(name, "review", [("version", number)])
}

pub fn job(id: &str) -> String {
    item("jobs", id)
}

pub fn file(content: Digest) -> String {
    format!("{CONSOLE}/files/{content}")
}

fn item(kind: &str, name: &str) -> String {
    format!("{CONSOLE}/{kind}/{}", utf8_percent_encode(name, RESERVED))
}
