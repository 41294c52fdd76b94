//! `judgectl doctor`, `whoami`, `history`, `backup`, `check`, `gc` and `erase`.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::layout::{Table, line, list};
use super::session::Session;
use super::status::{CommandResult, Status};
use super::terminal::{Stream, notice};
use crate::api::{Code, CollectRequest, Diagnosis, EraseRequest, Finding, Health, History, HistoryQuery, Identity};
use crate::describe::{count, joined};
use crate::escape::{escape, escape_lines};
use crate::model::{CheckReport, Erasure, Garbage, HistoryEntry, HistoryEvent, KeptRun, Size};

pub async fn doctor(session: &Session) -> CommandResult {
    let found: Diagnosis = session.client.post("/v1/doctor", &()).await?;
    session.present(&found, diagnosis);
    Ok(Status::passed_if(found.checks.iter().chain(&found.languages).all(|finding| finding.status != Health::Failed)))
}

pub async fn whoami(session: &Session) -> CommandResult {
    session.present(
        &session.client.get("/v1/whoami", &()).await?,
        |Identity { principal, user, roles, needs_budget, quota }| {
            let user = user
                .as_ref()
                .filter(|_| principal.uid().is_some())
                .map(|user| format!(" ({user})"))
                .unwrap_or_default();
            let need = if *needs_budget { "; a run of a stored problem needs a budget" } else { "" };
            let quota = quota
                .as_ref()
                .map(|it| line(&format!("{} of the disk quota of {} is used", it.used_bytes, it.limit_bytes)));
            line(&format!("{principal}{user} holds {}{need}", joined(roles))) + &quota.unwrap_or_default()
        },
    );
    Ok(Status::Passed)
}

pub async fn history(session: &Session, problem: &Option<PathBuf>, after: u32) -> CommandResult {
    let (mut page, mut entries) = (HistoryQuery { problem: session.maybe_stored(problem).await?, after }, Vec::new());
    while let History { entries: more } = session.client.get("/v1/history", &page).await?
        && let Some(last) = more.last()
    {
        page.after = last.number;
        entries.extend(more);
    }
    session.present(&History { entries }, |history| {
        let mut table = Table::new("ENTRY WHEN WHO PROBLEM WHAT");
        for HistoryEntry { number, act, problem, event } in &history.entries {
            let problem = problem.clone().unwrap_or_default();
            table
                .row([&number.to_string(), &act.at, &act.who(), &problem, &describe_event(event)].map(Into::into), &[]);
        }
        table.or("there are no entries")
    });
    Ok(Status::Passed)
}

/// Writes a backup. The file appears either complete and synced, or not at all. It contains every answer, so only its
/// owner can read it.
pub async fn backup(session: &Session, path: &Path) -> CommandResult {
    let unwritable = |error: io::Error| Code::BadInput.fault(format!("cannot write {}: {error}", path.display()));
    if path.symlink_metadata().is_ok() {
        return Err(unwritable(io::Error::other("it exists, and a backup replaces nothing")));
    }
    let absolute = std::path::absolute(path).map_err(unwritable)?;
    let folder = absolute.parent().unwrap_or(&absolute);
    let draft = tempfile::NamedTempFile::new_in(folder).map_err(unwritable)?;
    session.client.download("/v1/backup", draft.as_file(), unwritable).await?;
    let keep = || {
        draft.as_file().sync_all()?;
        let file = draft.persist_noclobber(path)?;
        File::open(folder)?.sync_all()?;
        Ok(Size(file.metadata()?.len()))
    };
    let size = keep().map_err(unwritable)?;
    let written = json!({"path": path.to_string_lossy(), "bytes": size});
    session.present(&written, |_| line(&format!("wrote {size} to {}", path.display())));
    Ok(Status::Passed)
}

pub async fn check(session: &Session) -> CommandResult {
    let found: CheckReport = session.client.post("/v1/check", &()).await?;
    session.present(&found, |&CheckReport { blobs, versions, runs, reviews, results, ref faults }| {
        let counts = [(blobs, "blob"), (versions, "version"), (runs, "run"), (reviews, "review"), (results, "result")];
        let outcome = if faults.is_empty() { "no faults".to_owned() } else { count(faults.len(), "fault") };
        line(&format!("checked {}: {outcome}", joined(&counts.map(|(number, noun)| count(number, noun)))))
            + &list(faults)
    });
    Ok(Status::passed_if(found.faults.is_empty()))
}

pub async fn collect(session: &Session, request: &CollectRequest) -> CommandResult {
    let verb = if request.dry_run { "a dry run: would remove" } else { "removed" };
    session.present(&session.client.post("/v1/gc", request).await?, |it| line(&format!("{verb} {}", garbage(it))));
    Ok(Status::Passed)
}

pub async fn erase(session: &Session, request: &EraseRequest) -> CommandResult {
    let erasure: Erasure = session.client.post("/v1/erase", request).await?;
    for KeptRun { run, result } in &erasure.refused {
        notice(&format!("the run {run} cannot be erased, because it is the accepted result {result}"));
    }
    let verb = if request.dry_run { "a dry run: would erase" } else { "erased" };
    session.present(&erasure, |erasure| line(&format!("{verb} {}", count(erasure.erased, "run"))));
    Ok(Status::passed_if(erasure.refused.is_empty()))
}

fn garbage(garbage: &Garbage) -> String {
    format!("{} and {} ({})", count(garbage.runs, "run"), count(garbage.blobs, "blob"), garbage.blob_bytes)
}

fn describe_event(event: &HistoryEvent) -> String {
    let noted = |note: &Option<String>| note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
    match event {
        HistoryEvent::VersionAdded { version, .. } => format!("added version {version}"),
        HistoryEvent::VersionRestored { version, .. } => format!("made version {version} current again"),
        HistoryEvent::DraftAdded { version, .. } => format!("made version {version} the draft"),
        HistoryEvent::DraftDiscarded { version } => format!("discarded the draft, version {version}"),
        HistoryEvent::Published { version, .. } => format!("published version {version}"),
        HistoryEvent::Retired { version } => format!("retired the problem, at version {version}"),
        HistoryEvent::RejudgeStarted { job, runs } => {
            format!("started the job {job}, for {}", count(*runs as usize, "run"))
        }
        HistoryEvent::RejudgeCancelled { job } => format!("cancelled the job {job}"),
        HistoryEvent::Erased { keys, runs } => format!("erased {}, chosen by {}", count(*runs, "run"), joined(keys)),
        HistoryEvent::Reviewed { review, name, note, .. } => {
            format!(
                "confirmed {} in the review {review}{}",
                name.as_deref().unwrap_or("an unnamed candidate"),
                noted(note)
            )
        }
        HistoryEvent::Revoked { review, note } => format!("revoked the review {review}{}", noted(note)),
        HistoryEvent::Accepted { result, run, verdict, .. } => {
            format!("accepted {result}: {verdict}, in the run {run}")
        }
        HistoryEvent::Refused { result, run, reasons, .. } => {
            format!("refused {result}, for the run {run}: {}", joined(reasons))
        }
        HistoryEvent::BudgetOpened { budget, attempts } => {
            format!("opened the budget {budget}, of {}", count(*attempts as usize, "attempt"))
        }
        HistoryEvent::BudgetClosed { budget, detail } => format!("closed the budget {budget}: {detail}"),
        HistoryEvent::Denied { detail, .. } => format!("denied: {detail}"),
        HistoryEvent::Adopted { language, host, changes } => {
            format!("adopted the environment of {language} from {host}: {}", joined(changes))
        }
        HistoryEvent::TokenAdded { token, roles } => format!("added the token {token}, with {}", joined(roles)),
        HistoryEvent::TokenRevoked { token } => format!("revoked the token {token}"),
        HistoryEvent::Collected(removed) => format!("removed {}", garbage(removed)),
    }
}

fn diagnosis(diagnosis: &Diagnosis) -> String {
    let line = |finding: &Finding| {
        let style = match finding.status {
            Health::Ok => Stream::Out.style().green(),
            Health::Warning => Stream::Out.style().yellow(),
            Health::Failed => Stream::Out.style().red().bold(),
        };
        let advice =
            finding.advice.as_ref().map(|advice| format!("{:21}To fix it: {advice}\n", "")).unwrap_or_default();
        format!(
            "{:7}  {:11} {}\n{advice}",
            style.apply_to(finding.status),
            escape(&finding.name),
            escape_lines(&finding.detail)
        )
    };
    let [checks, languages] =
        [&diagnosis.checks, &diagnosis.languages].map(|findings| findings.iter().map(line).collect::<String>());
    format!(
        "enforcement {}, isolation {}, slots {}\n\n{checks}\n{languages}",
        diagnosis.enforcement, diagnosis.isolation, diagnosis.slots
    )
}
