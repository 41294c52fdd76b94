//! The three steps that end a review: confirm, accept and publish.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use serde::Deserialize;
use tokio::task::block_in_place;

use super::links;
use super::page::Section;
use super::parts::{self, fact, region};
use super::version_view::{ReviewPosition, VersionView};
use super::visitor::Visitor;
use crate::api::{AcceptOutcome, Code, Fault, OfProblem, PublishRequest, ReviewRequest};
use crate::describe::{all_limits, joined};
use crate::escape::{escape, escape_lines};
use crate::http::extract::{FormBody, PathParameter, Query};
use crate::model::{Binding, CandidateDigest, EnvironmentDigest, OracleDigest, Right, StatedLimits};
use crate::rules::accept::Claim;
use crate::service::{PlannedExample, ValidReview, example_source};

/// The digests that were on the reviewer's screen.
#[derive(Deserialize)]
pub struct Confirmation {
    candidate: CandidateDigest,
    oracle: OracleDigest,
    environment: EnvironmentDigest,
    note: Option<String>,
}

/// The form is large enough for the longest note, in which each byte can take three.
pub async fn confirm(
    visitor: Visitor,
    PathParameter(name): PathParameter,
    Query(place): Query<ReviewPosition>,
    FormBody(Confirmation { candidate, oracle, environment, note }): FormBody<Confirmation, 64>,
) -> Result<Redirect, Fault> {
    let (Some(_), Some(path)) = (place.version, &place.solution) else {
        return Err(Code::MalformedRequest.fault("the address must name the version and the solution to confirm"));
    };
    block_in_place(|| {
        let request = ReviewRequest {
            source: example_source(&place.read(&visitor, &name)?, path)?,
            problem: name.clone(),
            version: place.version,
            binding: Some(Binding { candidate, oracle: Some(oracle), environment }),
            draft: false,
            language: None,
            limits: StatedLimits::default(),
            name: Some(path.clone()),
            note: note.filter(|note| !note.trim().is_empty()),
            dry_run: false,
        };
        Ok::<_, Fault>(visitor.review(request)?)
    })?;
    Ok(back_to_decision(&name, &place))
}

pub async fn accept(
    visitor: Visitor,
    PathParameter(name): PathParameter,
    Query(place): Query<ReviewPosition>,
    FormBody(claim): FormBody<Claim, 16>,
) -> Result<Response, Fault> {
    let acceptance = block_in_place(|| visitor.accept(&claim))?;
    if acceptance.outcome == AcceptOutcome::Refused {
        let content = html! {
            h1 { "Refused" }
            p.notice.error role="alert" { "nothing was accepted: " (joined(&acceptance.why.reasons).replace('_', " ")) }
            (parts::list(&acceptance.why.details))
            p { "See how things stand now for " (parts::problem_link(&visitor, &name)) "." }
        };
        return Ok((StatusCode::CONFLICT, visitor.page(Section::Problems, "Refused", content)).into_response());
    }
    Ok(match place.version {
        Some(_) => back_to_decision(&name, &place).into_response(),
        None => Redirect::to(&(links::problem(&name) + "#reviews")).into_response(),
    })
}

pub async fn publish(
    visitor: Visitor,
    PathParameter(name): PathParameter,
    Query(ReviewPosition { version, .. }): Query<ReviewPosition>,
) -> Result<Redirect, Fault> {
    version.ok_or_else(|| Code::MalformedRequest.fault("the address must name the version to publish"))?;
    block_in_place(|| visitor.publish(&name, &PublishRequest { version }))?;
    Ok(Redirect::to(&links::problem(&name)))
}

fn back_to_decision(problem: &str, place: &ReviewPosition) -> Redirect {
    Redirect::to(&(place.link(problem, "review") + "#decision"))
}

pub fn steps(view: &VersionView<'_>) -> Result<Markup, Fault> {
    let planned = view.place.solution.as_ref().map(|path| (path, view.visitor.plan_example(view.detail, path)));
    let mut reviews = view.visitor.valid_reviews(view.name())?;
    reviews.retain(|it| matches!(&planned, Some((_, Ok(planned))) if planned.binding == it.review.binding));
    let acceptances = html! {
        @for review in &reviews { (acceptance(view.visitor, review, &view.link("accept"))) }
        @if reviews.is_empty() { p.faint { "Once the solution is confirmed, its run can be accepted as a result." } }
    };
    Ok(html! {
        ol.steps {
            li {
                h3 { "Confirm" }
                // This step is no region. The digests in it must never change while the reviewer reads the page.
                @match &planned {
                    Some((path, Ok(planned))) => (confirmation(view, path, planned, &reviews)),
                    Some((path, Err(error))) => p.warning {
                        (escape(path)) " cannot be confirmed here: " (escape(&error.to_string()))
                    },
                    None => p.faint { "A review confirms one example solution. Choose it above." },
                }
            }
            li { h3 { "Accept" } (region("acceptances", None, acceptances)) }
            @if view.is_draft() { li { h3 { "Publish" } (publication(view)?) } }
        }
    })
}

fn confirmation(view: &VersionView<'_>, path: &str, planned: &PlannedExample, reviews: &[ValidReview]) -> Markup {
    let PlannedExample { binding, language, toolchain, limits } = planned;
    let is_own = |ValidReview { review, .. }: &ValidReview| {
        review.reviewed.principal == *view.visitor.principal()
            && (review.version, review.example.as_deref()) == (view.number(), Some(path))
    };
    html! {
        dl {
            (fact("solution", path))
            (fact("language", &parts::language(language, toolchain)))
            (fact("limits", &all_limits(limits)))
            (parts::binding(binding))
        }
        @if reviews.iter().any(is_own) {
            p.passed { "✓ You have confirmed these digests." }
        } @else if view.visitor.may(Right::Review) {
            form.fields method="post" action=(view.link("confirm")) {
                input type="hidden" name="candidate" value=(binding.candidate);
                input type="hidden" name="oracle" value=[binding.oracle];
                input type="hidden" name="environment" value=(binding.environment);
                label.wide { "Note for the history (optional)" input name="note" autocomplete="off"; }
                button.primary { "Confirm these digests" }
            }
        } @else {
            (needs_role(Right::Review))
        }
    }
}

/// Shows a valid review, and either its result or the form that accepts one. The form is sent to `action`.
pub fn acceptance(visitor: &Visitor, ValidReview { review, result, run }: &ValidReview, action: &str) -> Markup {
    let suggested_id = format!("{:.100}-{}", review.problem, parts::short_id(&review.review));
    html! {
        div.review {
            p {
                (escape(review.name.as_ref().unwrap_or(&review.source))) " on version " (review.version)
                " was confirmed by " (parts::act(&review.reviewed))
                @if let Some(note) = &review.note { ": " q { (escape_lines(note)) } } @else { "." }
            }
            @match (result, run) {
                (Some(result), _) => p.passed {
                    "✓ The run " (parts::run_link(&result.run)) " is accepted with " (result.verdict) ", as the result "
                    (escape(&result.result)) "."
                },
                (None, None) => p.warning { "No run has these digests yet. Judge the solution first." },
                (None, Some((run, verdict))) => {
                    p {
                        "The run " (parts::run_link(run)) " has the same digests, and the verdict "
                        (parts::verdict(*verdict)) "."
                    }
                    @if visitor.may(Right::Accept) {
                        form.fields method="post" action=(action) {
                            input type="hidden" name="review" value=(review.review);
                            input type="hidden" name="run" value=(run);
                            input type="hidden" name="verdict" value=(verdict);
                            label.wide {
                                "Id of the result"
                                input name="result" required value=(suggested_id);
                            }
                            button.primary { "Accept this run" }
                        }
                    } @else {
                        (needs_role(Right::Accept))
                    }
                }
            }
        }
    }
}

fn publication(view: &VersionView<'_>) -> Result<Markup, Fault> {
    let query = OfProblem { problem: Some(view.name().to_owned()), ..OfProblem::default() };
    let lacks_approval = view.visitor.config().require_review
        && view.visitor.inbox(&query)?.drafts.iter().any(|draft| draft.approved_by.is_none());
    Ok(html! {
        p { "Publishing makes this draft the version that new submissions are judged on." }
        @if lacks_approval {
            p.warning {
                "This daemon first needs an accepted AC of a solution in accepted/, "
                "confirmed by someone other than the draft's author."
            }
        } @else if view.visitor.may(Right::Author) {
            (parts::button(&view.link("publish"), &format!("Publish version {}", view.number())))
        } @else {
            (needs_role(Right::Author))
        }
    })
}

fn needs_role(right: Right) -> Markup {
    html! { p.faint { "This step is for someone with the role " (joined(right.roles())) "." } }
}
