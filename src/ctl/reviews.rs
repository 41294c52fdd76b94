//! `judgectl review`, `reviews` and `revoke`.

use std::path::PathBuf;

use super::flags::{CandidateFlags, PageFlags};
use super::layout::{self, Table, fact, indent, line, list, more};
use super::requests;
use super::session::Session;
use super::status::{CommandResult, Status};
use super::terminal::{Stream, notice};
use crate::api::{AtVersion, Note, ReviewRequest, Reviewed, Reviews};
use crate::client::route;
use crate::describe;
use crate::import::Contents;
use crate::model::{self, Revocation};

#[derive(clap::Args)]
pub struct ReviewArguments {
    /// A stored problem's name, or a folder with the same content as its current version
    pub problem: PathBuf,
    #[command(flatten)]
    candidate: CandidateFlags,
    /// Name the candidate, so that its results become stale when the name gets different content
    #[arg(long, help_heading = None)]
    name: Option<String>,
    /// The reason, which is recorded in the history
    #[arg(long, value_name = "TEXT", help_heading = None)]
    note: Option<String>,
    /// The version that you reviewed. Nothing is confirmed unless it is still the current version or the draft
    #[arg(long, value_name = "N", help_heading = None)]
    version: Option<u32>,
    /// Review the problem's draft, and not its current version
    #[arg(long, help_heading = None)]
    draft: bool,
    /// Show the content or what has changed, and confirm nothing
    #[arg(long, help_heading = None)]
    dry_run: bool,
}

pub async fn review(session: &Session, review: &ReviewArguments) -> CommandResult {
    let mut files = Contents::default();
    let local =
        (!review.candidate.may_be_stored()).then(|| requests::source(&review.candidate, &mut files)).transpose()?;
    let (problem, version) = session.stored(&review.problem).await?;
    let at = AtVersion { version: review.version.or(version), draft: review.draft };
    let (source, version) = match local {
        Some(source) => (source, at.version),
        None => {
            session.stored_solution(&problem, &at, &review.candidate).await.map(|(it, version)| (it, Some(version)))?
        }
    };
    let request = ReviewRequest {
        problem,
        version,
        binding: None,
        draft: review.draft,
        source,
        language: review.candidate.lang.clone(),
        limits: review.candidate.limits.stated(),
        name: review.name.clone(),
        note: review.note.clone(),
        dry_run: review.dry_run,
    };
    let post = async || session.client.post("/v1/reviews", &request).await;
    let reviewed: Reviewed = session.client.with_files(files.pieces(), post).await?;
    session.present(&reviewed, confirmation);
    if reviewed.review.name.is_none() {
        notice("the source is no example solution and has no --name, so an edit of it will make no result stale");
    }
    Ok(Status::Passed)
}

pub async fn reviews(session: &Session, problem: &Option<PathBuf>, page: &PageFlags) -> CommandResult {
    let query = page.of_problem(session.maybe_stored(problem).await?);
    session.present(&session.client.list("/v1/reviews", &query).await?, |Reviews { reviews, next }| {
        table(reviews) + &more(next)
    });
    Ok(Status::Passed)
}

pub async fn revoke(session: &Session, review: &str, note: Option<String>) -> CommandResult {
    let review: model::Review = session.client.post(&route("/v1/reviews/{}/revoke", review), &Note { note }).await?;
    session.present(&review, |review| table(std::slice::from_ref(review)));
    Ok(Status::Passed)
}

fn confirmation(Reviewed { review, previous, changes, source_diff, contents }: &Reviewed) -> String {
    let mut text = line(&match previous {
        None => "this is its first review".to_owned(),
        Some(previous) if changes.is_empty() => {
            format!("nothing has changed since the review by {}", previous.reviewed)
        }
        Some(previous) => format!("since the review by {}:", previous.reviewed),
    });
    text += &(list(changes) + &indent(source_diff.as_deref().unwrap_or_default(), "    | ") + &layout::files(contents));
    let subject = format!("{} on {}, version {}", candidate(review), review.problem, version(review));
    text += &if review.review.is_empty() {
        line(&format!("a dry run: would confirm {subject}"))
    } else {
        line(&format!("confirmed {subject}")) + &fact("review", &review.review, Stream::Out)
    };
    text += &layout::binding(&review.binding, Stream::Out);
    text + &describe::limits(&review.limits).map(|limits| fact("own limits", &limits, Stream::Out)).unwrap_or_default()
}

fn table(reviews: &[model::Review]) -> String {
    let mut table = Table::new("REVIEW PROBLEM VERSION CANDIDATE REVIEWED");
    for review in reviews {
        let revoked = review.revoked.as_ref().map(|Revocation { act, note }| {
            format!("revoked by {act}{}", note.as_ref().map(|note| format!(": {note}")).unwrap_or_default())
        });
        let below: Vec<_> = [review.note.clone(), revoked].into_iter().flatten().collect();
        let (version, by) = (version(review), format!("by {}", review.reviewed));
        table.row([&review.review, &review.problem, &version, &candidate(review), &by].map(Into::into), &below);
    }
    table.or("there are no reviews")
}

fn version(review: &model::Review) -> String {
    review.version.to_string() + if review.draft { " (draft)" } else { "" }
}

fn candidate(review: &model::Review) -> String {
    review.name.clone().unwrap_or_else(|| format!("an unnamed {}", review.source))
}
