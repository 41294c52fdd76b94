//! The jobs that rejudge a problem's runs or try them on its draft, with their progress and their flips.

use axum::response::Redirect;
use maud::{Markup, html};
use tokio::task::block_in_place;

use super::links;
use super::page::{Page, Section};
use super::parts::{self, PAGE_SIZE, region};
use super::version_view::ReviewPosition;
use super::visitor::Visitor;
use crate::api::{Code, Fault, JobRequest, OfOutcome, Paging, RejudgedRuns};
use crate::describe::{self, score};
use crate::escape::{escape, escape_lines};
use crate::http::extract::{PathParameter, Query};
use crate::model::{JobState, RejudgeJob, RejudgeOutcome, RejudgedRun, RunFilter};

/// How many jobs a problem's page lists.
const MAX_LISTED: usize = 10;

pub async fn rejudge(visitor: Visitor, PathParameter(name): PathParameter) -> Result<Redirect, Fault> {
    let request = JobRequest { filter: all_runs_of(&name), all: false, preview: false };
    Ok(Redirect::to(&links::job(&block_in_place(|| visitor.start_job(request))?.job)))
}

pub async fn preview(
    visitor: Visitor,
    PathParameter(name): PathParameter,
    Query(place): Query<ReviewPosition>,
) -> Result<Redirect, Fault> {
    block_in_place(|| {
        let detail = place.read(&visitor, &name)?;
        if let Some(shown) = place.version.filter(|&shown| detail.draft != Some(shown)) {
            return Err(Code::NotFound.fault(format!("version {shown} is no longer the draft of {name:?}")));
        }
        Ok(visitor.start_job(JobRequest { filter: all_runs_of(&name), all: false, preview: true })?)
    })?;
    Ok(Redirect::to(&(place.link(&name, "review") + "#flips")))
}

pub async fn cancel(visitor: Visitor, PathParameter(id): PathParameter) -> Result<Redirect, Fault> {
    block_in_place(|| visitor.cancel_job(&id))?;
    Ok(Redirect::to(&links::job(&id)))
}

pub async fn show(
    visitor: Visitor,
    PathParameter(id): PathParameter,
    Query(query): Query<OfOutcome>,
) -> Result<Page, Fault> {
    let job = block_in_place(|| visitor.job(&id))?;
    let outcome = query.outcome.unwrap_or(RejudgeOutcome::Flipped);
    let query = OfOutcome { limit: query.limit.or(Some(PAGE_SIZE)), ..query };
    let RejudgedRuns { runs, next } = block_in_place(|| visitor.rejudged_runs(&id, &query))?;
    let title = if job.preview.is_some() { "Submissions on the draft" } else { "Rejudge" };
    let link = |outcome: RejudgeOutcome, after: Option<&str>| {
        links::with_query(&links::job(&id), [("outcome", Some(&*outcome.to_string())), ("after", after)])
    };
    let outcomes = [
        (RejudgeOutcome::Flipped, job.flips),
        (RejudgeOutcome::Same, job.rejudged - job.flips),
        (RejudgeOutcome::Failed, job.failures),
    ];
    let content = html! {
        h1 {
            (title)
            @if let Some(problem) = &job.filter.problem { ": " (parts::problem_link(&visitor, problem)) }
            " " span.badge.faint { (job.state) }
        }
        (progress(&job))
        p.faint { "Started by " (parts::act(&job.started)) }
        @if job.state == JobState::Running {
            (parts::button(&format!("{}/cancel", links::job(&id)), "Cancel this job"))
        }
        nav.tabs aria-label="Outcomes" {
            @for (own, number) in outcomes {
                a href=(link(own, None)) aria-current=[(own == outcome).then_some("page")] { (number) " " (own) }
            }
        }
        @if runs.is_empty() { p.faint { "No run has this outcome." } } @else { (rejudged(&runs)) }
        (parts::next_page(&next, |after| link(outcome, Some(after))))
    };
    Ok(visitor.page(Section::Problems, title, region("job", period(&job), content)))
}

pub fn all_runs_of(problem: &str) -> RunFilter {
    RunFilter { problem: Some(problem.to_owned()), ..RunFilter::default() }
}

/// Returns the problem's jobs among the daemon's latest, newest first.
pub fn of_problem(visitor: &Visitor, problem: &str) -> Result<Vec<RejudgeJob>, Fault> {
    let mut jobs = visitor.jobs(&Paging::default())?.jobs;
    jobs.retain(|job| job.filter.problem.as_deref() == Some(problem));
    Ok(jobs)
}

/// Returns how often a region that shows the job has to be updated.
pub fn period(job: &RejudgeJob) -> Option<u32> {
    (job.state == JobState::Running).then_some(1)
}

pub fn progress(job: &RejudgeJob) -> Markup {
    html! {
        p.lead {
            @if job.state == JobState::Running { progress max=(job.total) value=(job.rejudged + job.failures) {} " " }
            (escape(&describe::job(job)))
        }
    }
}

pub fn table(jobs: &[RejudgeJob]) -> Markup {
    let rows = html! {
        @for job in jobs.iter().take(MAX_LISTED) {
            tr {
                td { a href=(links::job(&job.job)) { (escape(&describe::job(job))) } }
                td { (job.state) }
                td { (parts::act(&job.started)) }
            }
        }
    };
    html! { @if !jobs.is_empty() { (parts::table(&["job", "state", "started by"], rows)) } }
}

pub fn rejudged(runs: &[RejudgedRun]) -> Markup {
    let outcome = |verdict, points: Option<f64>| {
        html! { (parts::verdict(verdict)) @if let Some(points) = points { " score " (score(points, None)) } }
    };
    let rows = html! {
        @for run in runs {
            tr {
                td { (parts::run_link(&run.run)) }
                td { (outcome(run.from, run.from_score)) }
                td.prose[run.error.is_some()] {
                    @if let Some(verdict) = run.to { (outcome(verdict, run.to_score)) }
                    @if let Some(new) = &run.new_run { " " (parts::run_link(new)) }
                    @if let Some(error) = &run.error { span.error { (escape_lines(error)) } }
                }
                td { (parts::labels(&run.labels)) }
            }
        }
    };
    parts::table(&["run", "before", "after", "labels"], rows)
}
