//! One run: its progress while it goes, and then its report.

use axum::response::Redirect;
use futures_util::{FutureExt, StreamExt};
use jiff::Timestamp;
use maud::{Markup, html};
use tokio::task::{block_in_place, unconstrained};

use super::cases::{self, CaseChoice};
use super::page::{Page, Section};
use super::parts::{self, fact, region};
use super::visitor::Visitor;
use super::{links, source};
use crate::api::{Event, Fault, Pending, RunState};
use crate::describe::{self, count, joined};
use crate::escape::{escape, escape_lines};
use crate::http::extract::{PathParameter, Query};
use crate::model::{CompileReport, GroupReport, Provenance, Report, Right, RunStanding, State, Verdict};
use crate::service::{RunContents, final_report};

/// How much is shown of each file of the chosen case.
const CASE_EXCERPT: usize = 4 << 10;

pub async fn show(
    visitor: Visitor,
    PathParameter(id): PathParameter,
    Query(choice): Query<CaseChoice>,
) -> Result<Page, Fault> {
    block_in_place(|| {
        let (state, content) = match visitor.pending(&id)? {
            Some(pending) => (pending.state.to_string(), region("run", Some(1), progress(&visitor, &pending)?)),
            None => {
                let report = visitor.report(&id)?;
                (report.verdict.to_string(), region("run", None, finished(&visitor, &report, &choice)?))
            }
        };
        Ok(visitor.page(Section::Runs, &format!("{state}: run …{}", parts::short_id(&id)), content))
    })
}

pub async fn cancel(visitor: Visitor, PathParameter(id): PathParameter) -> Result<Redirect, Fault> {
    final_report(block_in_place(|| visitor.cancel(&id))?).await?;
    Ok(Redirect::to(&links::run(&id)))
}

fn progress(visitor: &Visitor, Pending { admission: run, state, ahead, done }: &Pending) -> Result<Markup, Fault> {
    let (mut limits, mut ended) = (None, Vec::new());
    if *state == RunState::Running {
        // A new follower first gets the events so far, and only those are ready at once.
        let mut events = visitor.follow(&run.run, false)?;
        while let Some(Some(Ok(event))) = unconstrained(events.next()).now_or_never() {
            match event {
                Event::Started { limits: own, .. } => (limits, ended) = (Some(own), Vec::new()),
                Event::Case(case) => ended.push(case),
                Event::Finished(_) | Event::Failed(_) => break,
            }
        }
    }
    Ok(html! {
        h1 { span.badge.faint { (state) } " " (escape(&run.source)) }
        p.lead {
            @match (ahead, done) {
                (Some(ahead), _) => { "This run is waiting, with " (count(*ahead, "run")) " before it in its line." }
                (None, Some(done)) => {
                    progress max=(run.total) value=(done) {}
                    " " (done) " of " (count(run.total, "case")) " judged."
                }
                (None, None) => "This run is being judged. Its cases appear when it has ended.",
            }
        }
        dl {
            @if let Some(problem) = &run.problem { dt { "problem" } dd { (parts::problem_link(visitor, problem)) } }
            dt { "principal" } dd { (parts::principal_link(&run.principal)) }
            @if !run.labels.is_empty() { dt { "labels" } dd { (parts::labels(&run.labels)) } }
            dt { "admitted" } dd { (parts::time(&run.admitted)) ", with " (run.priority) " priority" }
        }
        @if run.principal == *visitor.principal() || visitor.may(Right::Author) {
            (parts::button(&format!("{}/cancel", links::run(&run.run)), "Cancel this run"))
        }
        @if let Some(limits) = limits.filter(|_| !ended.is_empty()) {
            h2 { "The latest cases" }
            (cases::latest(&ended, &limits))
        }
    })
}

fn finished(visitor: &Visitor, report: &Report, choice: &CaseChoice) -> Result<Markup, Fault> {
    let chosen = choice.position_in(report)?;
    let RunContents { principal, source, case } = visitor.run_contents(report, chosen, CASE_EXCERPT)?;
    let others =
        [("replaces", &report.replaces), ("replaced by", &report.replaced_by), ("replay of", &report.replay_of)];
    Ok(html! {
        h1 { (parts::verdict(report.verdict)) " " (escape(&report.source)) }
        p.lead { (escape_lines(&describe::outcome(report))) }
        dl {
            @if let Some((problem, version)) = report.problem.as_ref().zip(report.version) {
                dt { "problem" }
                dd {
                    (parts::problem_link(visitor, problem)) ", " (parts::version_link(visitor, problem, version))
                    @if report.draft { " (a draft then)" }
                }
            }
            @if let Some(trial) = &report.trial {
                (fact("trial", &format!("{} only, with {}", trial.kind, trial.problem)))
            }
            @if let Some(own) = &report.standing { dt { "standing" } dd { (standing(own)) } }
            @for (relation, other) in others {
                @if let Some(other) = other { dt { (relation) } dd { (parts::run_link(other)) } }
            }
            dt { "principal" } dd { (parts::principal_link(&principal)) }
            @if !report.labels.is_empty() { dt { "labels" } dd { (parts::labels(&report.labels)) } }
            @if report.weaker { (fact("weaker", "the tests ran in the candidate's own process")) }
        }
        @if let Some(own) = &report.compile { (compile(own, report.verdict)) }
        @if let Some(position) = chosen {
            section #case {
                (cases::details(&report.cases[position]))
                @if !case.is_empty() { h3 { "The files of this case" } (source::data(visitor, &case)) }
            }
        }
        @if !report.groups.is_empty() { h2 { "Groups" } (groups(&report.groups)) }
        @if !report.cases.is_empty() { h2 #cases { "Cases" } (cases::paged(report, choice, chosen)) }
        @if !source.is_empty() { h2 { "Source" } (source::program(visitor, &source)) }
        h2 { "Timeline" }
        (timeline(&report.provenance))
        h2 { "What the verdict is valid for" }
        dl {
            dt { "run" } dd { code { (report.run) } }
            (parts::binding(&report.binding))
            (fact("language", &parts::language(&report.language, &report.toolchain.version)))
            (fact("limits", &describe::all_limits(&report.limits)))
            @if let Some(comparison) = &report.comparison { (fact("comparison", &describe::comparison(comparison))) }
            (fact("sandbox", &format!("enforcement {}, isolation {}", report.enforcement, report.isolation)))
        }
    })
}

fn standing(RunStanding { state, reasons, details }: &RunStanding) -> Markup {
    html! {
        (parts::state(*state))
        @match state {
            State::Valid => ": the tests and the environment are still the same",
            State::Stale => { ": " (joined(reasons).replace('_', " ")) (parts::list(details)) }
        }
    }
}

fn compile(CompileReport { execution, message, cached, .. }: &CompileReport, verdict: Verdict) -> Markup {
    html! {
        details open[verdict == Verdict::CompileError] {
            summary { "The compiler" @if *cached { ", in an earlier run" } ": " (escape(&execution.explanation)) }
            dl { (cases::evidence(execution)) }
            @if !message.is_empty() { (source::text(message)) }
        }
    }
}

fn groups(groups: &[GroupReport]) -> Markup {
    let rows = html! {
        @for group in groups {
            tr {
                th scope="row" { (escape(&group.name)) }
                td { (parts::verdict(group.verdict)) }
                td {
                    @if let Some(own) = group.score { (describe::score(own, group.max_score)) }
                    @if let Some(other) = &group.blocked_by { ", because it requires " (escape(other)) }
                }
            }
        }
    };
    parts::table(&["group", "verdict", "score"], rows)
}

fn timeline(Provenance { admitted, started, finished, host, kernel, judged }: &Provenance) -> Markup {
    let between = |from: &Option<String>, to: &str| {
        let time = to.parse::<Timestamp>().ok()?.duration_since(from.as_ref()?.parse().ok()?);
        Some(format!("{:.3} s", time.as_secs_f64()))
    };
    html! {
        dl {
            @if let Some(at) = admitted { dt { "admitted" } dd { (parts::time(at)) } }
            @if let Some(at) = started {
                dt { "started" }
                dd {
                    (parts::time(at)) @if let Some(wait) = between(admitted, at) { ", after " (wait) " in the queue" }
                }
            }
            dt { "finished" }
            dd {
                (parts::time(finished))
                @if let Some(work) = between(started, finished) { ", after " (work) " of judging" }
            }
            (fact("host", &format!("{host}, Linux {kernel}, judged {judged}")))
        }
    }
}
