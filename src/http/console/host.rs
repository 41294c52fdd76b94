//! The host: its queue, its recent failures, its workers, its languages, and what the doctor has found.

use axum::extract::State;
use axum::response::Redirect;
use maud::{Markup, html};
use tokio::task::block_in_place;

use super::page::{Page, Section, explanation};
use super::parts::{self, region, table};
use super::visitor::Visitor;
use super::{links, listing};
use crate::api::{
    Activity, Diagnosis, Fault, Finding, Health, HostState, Hosts, ListedLanguage, Paging, Pending, QueueView,
    RunQuery, RunState,
};
use crate::describe::count;
use crate::escape::{escape, escape_lines};
use crate::http::app::App;
use crate::model::{Right, Verdict};

/// How many seconds pass between two updates of the page.
const PERIOD: u32 = 2;
/// How many unfinished runs, and how many JEs, are listed.
const MAX_LISTED: u32 = 10;

pub async fn show(State(app): State<App>, visitor: Visitor) -> Result<Page, Fault> {
    block_in_place(|| {
        let diagnosis = app.last_diagnosis.lock().clone();
        let content = html! {
            h1 { "Host" }
            div data-source=(links::page("host/activity")) { (activity(&app, &visitor)?) }
            h2 #doctor { "Doctor" }
            @if let Some((at, diagnosis)) = &diagnosis { (findings(at, diagnosis)) } @else {
                p {
                    "The doctor has not run since the daemon started. "
                    "It trips each limit and tries each language, which can take a minute."
                }
            }
            (parts::button(&links::page("host/doctor"), "Run the doctor"))
            h2 { "Languages" }
            (languages(&visitor.languages().languages))
        };
        Ok(visitor.page(Section::Host, "Host", content))
    })
}

/// The host's page updates itself from this one, because listing the languages searches for each missing toolchain.
pub async fn show_activity(State(app): State<App>, visitor: Visitor) -> Result<Page, Fault> {
    Ok(visitor.page(Section::Host, "Host", block_in_place(|| activity(&app, &visitor))?))
}

pub async fn diagnose(State(app): State<App>, visitor: Visitor) -> Result<Redirect, Fault> {
    // The route asks for less, so that the doctor still runs when the state's files are lost.
    if !visitor.may(Right::Audit) {
        return Err(block_in_place(|| visitor.forbid(Right::Audit, "POST /console/host/doctor", None)).into());
    }
    app.diagnose(&visitor).await?;
    Ok(Redirect::to(&links::page("host#doctor")))
}

fn activity(app: &App, visitor: &Visitor) -> Result<Markup, Fault> {
    let failed = RunQuery { verdict: Some(Verdict::JudgeError), limit: Some(MAX_LISTED), ..RunQuery::default() };
    let failed = visitor.runs(&failed)?;
    let content = html! {
        @match app.service.vitals() {
            Ok(it) => p {
                span.passed { "Healthy" } ", with enforcement " (it.enforcement) " and isolation " (it.isolation) "."
            },
            Err(error) => (explanation(&error.into())),
        }
        h2 { "Queue" }
        (queue(visitor)?)
        h2 { "Recent judge errors" }
        @if failed.runs.is_empty() { p.faint { "No run has the verdict JE." } }
        @else { (listing::table(visitor, &failed.runs)) }
        @if failed.next.is_some() { p { a href=(links::runs([("verdict", "JE")])) { "See all of them" } } }
        @if let Ok(fleet) = visitor.hosts() { h2 { "Workers" } (workers(&fleet)) }
    };
    Ok(region("host", Some(PERIOD), content))
}

fn queue(visitor: &Visitor) -> Result<Markup, Fault> {
    let QueueView { activity, runs, .. } = visitor.queue(&Paging { limit: Some(MAX_LISTED), after: None })?;
    let Activity { slots, busy_slots, running, waiting } = activity;
    let loads = visitor.queue_by_principal();
    Ok(html! {
        p.counts {
            span { strong { (busy_slots) " of " (slots) } " slots busy" }
            span { strong { (running) } " running" }
            span { strong { (waiting) } " waiting" }
        }
        @if runs.is_empty() { p.faint { "The queue is empty." } } @else {
            (table(&["principal", "running", "waiting", "oldest admitted"], html! {
                @for (principal, load) in &loads {
                    tr {
                        td { (parts::principal_link(principal)) }
                        td { (load.running) }
                        td { (load.waiting) }
                        td { (parts::time(&load.oldest)) }
                    }
                }
            }))
            h3 { "At the front of the queue" }
            (table(&["run", "state", "cases", "priority", "problem", "source", "principal"], html! {
                @for Pending { admission: run, state, done, .. } in &runs {
                    tr {
                        td { (parts::run_link(&run.run)) }
                        td { (state) }
                        td {
                            @if let Some(done) = done.filter(|_| *state == RunState::Running) { (done) "/" } (run.total)
                        }
                        td { (run.priority) }
                        td { @if let Some(problem) = &run.problem { (parts::problem_link(visitor, problem)) } }
                        td { (escape(&run.source)) }
                        td {
                            (escape(&run.principal.id())) @if let Some(share) = &run.share { " (" (escape(share)) ")" }
                        }
                    }
                }
            }))
        }
    })
}

fn workers(Hosts { broker_error, environments, hosts }: &Hosts) -> Markup {
    let rows = html! {
        @for host in hosts {
            tr {
                th scope="row" { (escape(&host.host)) }
                td class=(if host.state == HostState::Ready { "passed" } else { "warning" }) { (host.state) }
                td { (host.busy_slots) " of " (host.slots) }
                td { (host.memory_bytes) }
                td { (escape(&host.judged)) }
                td.prose {
                    @if host.shared_name { p.error { "Several workers have this name. Give each its own." } }
                    @for (language, changes) in &host.drift {
                        p.warning { (escape(language)) ": " (escape(&changes.join(", "))) }
                    }
                    @if host.drift.is_empty() { span.faint { "none" } }
                }
            }
        }
    };
    html! {
        @if let Some(error) = broker_error { p.notice.error { "The broker cannot be used: " (escape(error)) } }
        @if hosts.is_empty() {
            (parts::empty(html! {
                "No worker has joined. Start a daemon whose config has the role " code { "worker" } " in its section "
                code { "[fleet]" } "."
            }))
        } @else {
            (table(&["worker", "state", "busy slots", "memory", "judged", "drift"], rows))
        }
        @if environments.is_empty() || hosts.iter().any(|host| !host.drift.is_empty()) {
            p {
                "A worker gets work only in the languages where it has the current environment. "
                "An admin makes a worker's environments current with "
                code { "judgectl hosts adopt WORKER" } "."
            }
        }
    }
}

fn findings(at: &str, Diagnosis { checks, languages, .. }: &Diagnosis) -> Markup {
    let (passed, others): (Vec<_>, Vec<_>) = checks.iter().chain(languages).partition(|it| it.status == Health::Ok);
    let list = |findings: &[&Finding]| {
        let rows = html! {
            @for Finding { name, status, detail, advice } in findings {
                tr {
                    th scope="row" { (escape(name)) }
                    td class=(status) { (status) }
                    td.prose {
                        (escape_lines(detail))
                        @if let Some(advice) = advice { p.faint { "What to do: " (escape(advice)) } }
                    }
                }
            }
        };
        table(&["check", "status", "what was seen"], rows)
    };
    html! {
        p { "The doctor last ran at " (parts::time(at)) ". " @if others.is_empty() { "It warned of nothing." } }
        @if !others.is_empty() { (list(&others)) }
        details { summary { (count(passed.len(), "check")) " passed" } (list(&passed)) }
    }
}

fn languages(languages: &[ListedLanguage]) -> Markup {
    let list = |available: bool| {
        let rows = html! {
            @for language in languages.iter().filter(|it| it.available == available) {
                tr {
                    th scope="row" { (escape(&language.id)) }
                    td { (escape(&language.name)) }
                    td.prose {
                        (escape(language.version.as_deref().unwrap_or_default()))
                        @if let Some(missing) = &language.missing { p.warning { (escape(missing)) } }
                        @if !language.debian_packages.is_empty() {
                            p { "On Debian, install " code { (escape(&language.debian_packages.join(" "))) } "." }
                        }
                    }
                }
            }
        };
        table(&["id", "name", "toolchain"], rows)
    };
    let missing = languages.iter().filter(|it| !it.available).count();
    html! {
        @if missing < languages.len() { (list(true)) }
        @if missing > 0 {
            details open[missing == languages.len()] {
                summary { (count(missing, "language")) " not available" } (list(false))
            }
        }
    }
}
