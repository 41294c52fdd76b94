//! The page on which a reviewer reads one version of a problem.

use axum::response::Redirect;
use maud::{Markup, html};
use serde::Serialize;
use tokio::task::block_in_place;

use super::matrix::matrix;
use super::page::{Page, Section};
use super::parts::{self, Window, fact, region};
use super::version_view::{ReviewPosition, VersionView};
use super::visitor::Visitor;
use super::{jobs, links, problems, sign_off, source};
use crate::api::{Between, Fault, OfOutcome, ProblemDetail};
use crate::describe;
use crate::escape::escape;
use crate::http::extract::{PathParameter, Query};
use crate::model::{ProblemState, leaves};
use crate::rules::changes::{dotted, is_long};
use crate::service::{MAX_EXAMPLES, example_paths};

const CASES_PER_PAGE: usize = 30;
/// How much is shown of each file of a case.
const CASE_EXCERPT: usize = 512;
/// How many flips are listed here. The job's page has them all.
const MAX_FLIPS: u32 = 10;

pub async fn judge_examples(
    visitor: Visitor,
    PathParameter(name): PathParameter,
    Query(place): Query<ReviewPosition>,
) -> Result<Redirect, Fault> {
    block_in_place(|| Ok::<_, Fault>(visitor.judge_examples(&place.read(&visitor, &name)?)?))?;
    Ok(Redirect::to(&(place.link(&name, "review") + "#examples")))
}

pub async fn show(
    visitor: Visitor,
    PathParameter(name): PathParameter,
    Query(asked): Query<ReviewPosition>,
) -> Result<Page, Fault> {
    block_in_place(|| {
        let detail = asked.read(&visitor, &name)?;
        let (number, paths) = (detail.version.version, example_paths(&detail.holds));
        let unknown = asked.solution.as_ref().filter(|path| !paths.contains(path));
        let solution = if unknown.is_some() { None } else { asked.solution.as_ref().or(paths.first()) };
        let place = ReviewPosition { page: asked.page, ..ReviewPosition::of(number, solution) };
        let cases = Window::new(detail.holds.cases.len(), CASES_PER_PAGE, asked.page.unwrap_or(1));
        let view = VersionView { visitor: &visitor, detail: &detail, place, cases };
        // This is read before the runs are, so that the page keeps updating until it has shown the last of them.
        let unfinished = visitor.unfinished_examples(&name);
        let content = html! {
            (view.heading())
            div.columns {
                section { (view.changes()?) }
                section #solution {
                    h2 { "Solution" }
                    @if let Some(path) = unknown {
                        p.notice.warning {
                            "This version has no example solution named " (escape(path))
                            ". To confirm a source that is not in the problem, use "
                            code { "judgectl review" } "."
                        }
                    }
                    (view.solution(&paths)?)
                }
            }
            div.columns {
                section #examples {
                    h2 { "Example solutions" }
                    (region("matrix", (unfinished > 0).then_some(1), matrix(&view, paths.len(), unfinished)))
                }
                @if view.is_draft() && detail.state != ProblemState::Draft {
                    section #flips { h2 { "Submissions that would flip" } (view.flips()?) }
                }
            }
            section #cases { h2 { "Cases" } (view.cases()?) }
            section #checker { h2 { "Checker and settings" } (view.checking()?) }
            @if view.is_open() { section #decision { h2 { "Decision" } (sign_off::steps(&view)?) } }
        };
        Ok(visitor.page(Section::Problems, &format!("{name}, version {number}"), content))
    })
}

impl VersionView<'_> {
    fn heading(&self) -> Markup {
        let ProblemDetail { version, holds, current, .. } = self.detail;
        html! {
            h1 {
                (parts::problem_link(self.visitor, self.name())) ", version " (self.number()) " "
                @if self.is_draft() { span.badge.warning { "draft" } }
                @else if self.is_open() { span.badge.passed { "current" } }
                @else { span.badge.faint { "not in use" } }
            }
            p {
                (describe::problem_contents(holds)) ". Added by " (parts::act(&version.added)) ". "
                @if self.is_open() { a href="#decision" { "Go to the decision" } }
                @else { "The current one is " (parts::version_link(self.visitor, self.name(), *current)) "." }
            }
        }
    }

    fn changes(&self) -> Result<Markup, Fault> {
        let (draft, is_past) = (self.is_draft(), !self.is_open());
        let from = is_past.then(|| self.number().saturating_sub(1).max(1));
        let diff = self.visitor.diff(self.name(), Between { from, to: Some(self.number()), draft })?;
        Ok(html! {
            @if diff.from == diff.to {
                h2 { "Changes" }
                p.faint { "No version was published before this one, so all of it is new." }
            } @else {
                h2 { "Changes since version " (diff.from) }
                div.changes { (problems::changes(&diff)) }
            }
        })
    }

    fn solution(&self, paths: &[String]) -> Result<Markup, Fault> {
        let chosen = self.place.solution.as_ref();
        let files = chosen.map(|path| self.detail.holds.example_files(path)).unwrap_or_default();
        let link = |path: &String| {
            ReviewPosition { solution: Some(path.clone()), ..self.place.clone() }.link(self.name(), "review")
        };
        Ok(html! {
            @if paths.is_empty() {
                (parts::empty(html! {
                    "This version has no example solution. Put one into " code { "submissions/accepted/" }
                    ", and add the problem again."
                }))
            } @else {
                nav.tabs aria-label="Example solutions" {
                    @for path in paths.iter().take(MAX_EXAMPLES) {
                        a href={ (link(path)) "#solution" } aria-current=[(chosen == Some(path)).then_some("page")] {
                            (escape(path))
                        }
                    }
                }
            }
            (source::program(self.visitor, &self.visitor.program_excerpts(&files)))
        })
    }

    fn flips(&self) -> Result<Markup, Fault> {
        let (mut jobs, all_runs) = (jobs::of_problem(self.visitor, self.name())?, jobs::all_runs_of(self.name()));
        jobs.retain(|job| job.preview == Some(self.number()) && job.filter == all_runs);
        let Some(job) = jobs.first() else {
            return Ok(html! {
                p {
                    "Try the stored submissions on this draft, to see whose verdicts it would change. "
                    "That replaces no run."
                }
                (parts::button(&self.link("preview"), "Try the submissions"))
            });
        };
        let job = self.visitor.job(&job.job)?;
        let flips =
            self.visitor.rejudged_runs(&job.job, &OfOutcome { limit: Some(MAX_FLIPS), ..OfOutcome::default() })?;
        let content = html! {
            (jobs::progress(&job))
            @if !flips.runs.is_empty() { (jobs::rejudged(&flips.runs)) }
            p.faint {
                "These are the submissions up to " (parts::time(&job.started.at)) ". "
                a href=(links::job(&job.job)) { "See all of them" }
            }
            @if jobs::period(&job).is_none() { (parts::button(&self.link("preview"), "Try the submissions again")) }
        };
        Ok(region("preview", jobs::period(&job), content))
    }

    fn cases(&self) -> Result<Markup, Fault> {
        Ok(html! {
            @for case in &self.detail.holds.cases[self.cases.items.clone()] {
                div.case {
                    h3 { (escape(&case.name)) }
                    span.faint {
                        @if case.sample { "sample" } @else { "hidden" }
                        @for setting in settings(&case.settings, |path, _| path.starts_with("/files/")) { ", " (escape(&setting)) }
                    }
                }
                (source::data(self.visitor, &self.visitor.case_excerpts(case, CASE_EXCERPT)))
            }
            (self.case_links("#cases"))
        })
    }

    fn checking(&self) -> Result<Markup, Fault> {
        let problem = &self.detail.holds;
        let others = settings(&problem.judging, |_, value| is_long(value));
        Ok(html! {
            dl {
                @for (name, value) in describe::judging(problem) { (fact(name, &value)) }
                (fact("limits", &describe::limits(&problem.limits).unwrap_or("the daemon's defaults".to_owned())))
            }
            @if !others.is_empty() { details { summary { "Every setting" } (parts::list(&others)) } }
            (source::shown_files(&self.visitor.helper_files(problem)?, false))
        })
    }
}

/// Lists the settings that are stated, apart from those that the page shows in full elsewhere.
fn settings(settings: &impl Serialize, is_elsewhere: impl Fn(&str, &serde_json::Value) -> bool) -> Vec<String> {
    let short = leaves(settings).into_iter().filter(|(path, value)| !is_elsewhere(path, value));
    short.map(|(path, value)| format!("{} = {value}", dotted(&path))).collect()
}
