//! `judgectl inbox`.

use std::path::PathBuf;

use super::flags::PageFlags;
use super::layout::{Table, more};
use super::results;
use super::session::Session;
use super::status::{CommandResult, Status};
use crate::api::{Inbox, Standing, UnreviewedSolution, WaitingDraft};

pub async fn inbox(session: &Session, problem: &Option<PathBuf>, page: &PageFlags) -> CommandResult {
    let query = page.of_problem(session.maybe_stored(problem).await?);
    session.present(&session.client.list("/v1/inbox", &query).await?, |Inbox { drafts, unreviewed, stale, next }| {
        let mut table = Table::new("WAITING PROBLEM VERSION WHAT");
        for WaitingDraft { version: it, approved_by } in drafts {
            let approval = approved_by.as_ref().map(|result| format!("approved by the result {result}"));
            let (number, what) = (it.version.to_string(), format!("added by {}", it.added));
            table.row(["draft", &it.problem, &number, &what].map(Into::into), approval.as_slice());
        }
        for UnreviewedSolution { problem, version, draft, solution } in unreviewed {
            let version = version.to_string() + if *draft { " (draft)" } else { "" };
            table.row(["unreviewed", problem, &version, solution].map(Into::into), &[]);
        }
        for Standing { result, why, .. } in stale {
            let what = format!("the result {}, for {}", result.result, results::name(result));
            table.row(["stale", &result.problem, &result.version.to_string(), &what].map(Into::into), &why.details);
        }
        table.or("nothing is waiting") + &more(next)
    });
    Ok(Status::Passed)
}
