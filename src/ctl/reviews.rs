//! `judgectl review`, `reviews` and `revoke`.

use std::path::PathBuf;

use super::arguments::Candidate;
use super::layout::{self, Table, fact, indent, line, list};
use super::requests;
use super::session::Session;
use super::terminal::{Stream, notice};
use super::{Outcome, Status};
use crate::api::{Note, OfProblem, ReviewRequest, Reviewed, Reviews};
use crate::client::route;
use crate::import::Contents;
use crate::model::{self, Revocation};

#[derive(clap::Args)]
pub struct Review {
    /// A stored problem's name, or a folder that holds its current version
    pub problem: PathBuf,
    #[command(flatten)]
    candidate: Candidate,
    /// Name the candidate, so that its results go stale when the name gets other content
    #[arg(long, help_heading = None)]
    name: Option<String>,
    /// Why, for the record
    #[arg(long, value_name = "TEXT", help_heading = None)]
    note: Option<String>,
    /// The version that you looked at: confirm nothing unless it is still the current one
    #[arg(long, value_name = "N", help_heading = None)]
    version: Option<u32>,
    /// Show what has changed, and confirm nothing
    #[arg(long, help_heading = None)]
    dry_run: bool,
}

pub async fn review(session: &Session, review: &Review) -> Outcome {
    let mut files = Contents::default();
    let source = requests::source(&review.candidate, &mut files)?;
    let (problem, version) = session.stored(&review.problem).await?;
    let request = ReviewRequest {
        problem,
        version: review.version.or(version),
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

pub async fn reviews(session: &Session, problem: &Option<PathBuf>) -> Outcome {
    let query = OfProblem { problem: session.maybe_stored(problem).await? };
    let reviews: Reviews = session.client.get("/v1/reviews", &query).await?;
    session.present(&reviews, |reviews| table(&reviews.reviews));
    Ok(Status::Passed)
}

pub async fn revoke(session: &Session, review: &str, note: Option<String>) -> Outcome {
    let review: model::Review = session.client.post(&route("/v1/reviews/{}/revoke", review), &Note { note }).await?;
    session.present(&review, |review| table(std::slice::from_ref(review)));
    Ok(Status::Passed)
}

fn confirmation(Reviewed { review, previous, changes, source_diff }: &Reviewed) -> String {
    let mut text = line(&match previous {
        None => "this is its first review".to_owned(),
        Some(previous) if changes.is_empty() => {
            format!("nothing has changed since the review by {}", previous.reviewed)
        }
        Some(previous) => format!("since the review by {}:", previous.reviewed),
    });
    text += &(list(changes) + &indent(source_diff.as_deref().unwrap_or_default(), "    | "));
    let subject = format!("{} on {}, version {}", candidate(review), review.problem, review.version);
    text += &if review.review.is_empty() {
        line(&format!("a dry run: would confirm {subject}"))
    } else {
        line(&format!("confirmed {subject}")) + &fact("review", &review.review, Stream::Out)
    };
    text += &layout::binding(&review.binding, Stream::Out);
    text + &layout::limits(&review.limits).map(|limits| fact("own limits", &limits, Stream::Out)).unwrap_or_default()
}

fn table(reviews: &[model::Review]) -> String {
    let mut table = Table::new("REVIEW PROBLEM VERSION CANDIDATE REVIEWED");
    for review in reviews {
        let revoked = review.revoked.as_ref().map(|Revocation { act, note }| {
            format!("revoked by {act}{}", note.as_ref().map(|note| format!(": {note}")).unwrap_or_default())
        });
        let below: Vec<_> = [review.note.clone(), revoked].into_iter().flatten().collect();
        let (version, by) = (review.version.to_string(), format!("by {}", review.reviewed));
        table.row([&review.review, &review.problem, &version, &candidate(review), &by].map(Into::into), &below);
    }
    table.or("there are no reviews")
}

fn candidate(review: &model::Review) -> String {
    review.name.clone().unwrap_or_else(|| format!("an unnamed {}", review.source))
}
