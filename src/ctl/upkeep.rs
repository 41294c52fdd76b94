//! `judgectl doctor`, `whoami`, `history`, `backup`, `check` and `gc`.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::layout::{Table, count, line, list};
use super::session::Session;
use super::terminal::{Stream, escape, escape_lines};
use super::{Outcome, Status};
use crate::api::{Code, CollectRequest, Diagnosis, Finding, Health, History, Identity, Page};
use crate::model::{Entry, Garbage, Happening, Size, Soundness};

pub async fn doctor(session: &Session) -> Outcome {
    let found: Diagnosis = session.client.post("/v1/doctor", &()).await?;
    session.present(&found, diagnosis);
    Ok(Status::passed_if(found.checks.iter().chain(&found.languages).all(|finding| finding.status != Health::Failed)))
}

pub async fn whoami(session: &Session) -> Outcome {
    session.present(&session.client.get("/v1/whoami", &()).await?, |Identity { uid, user, roles, needs_budget }| {
        let user = user.as_ref().map(|user| format!(" ({user})")).unwrap_or_default();
        let need = if *needs_budget { "; a run of a stored problem needs a budget" } else { "" };
        line(&format!("uid {uid}{user} holds {}{need}", joined(roles)))
    });
    Ok(Status::Passed)
}

pub async fn history(session: &Session, problem: &Option<PathBuf>, after: u32) -> Outcome {
    let (mut page, mut entries) = (Page { problem: session.maybe_stored(problem).await?, after }, Vec::new());
    while let History { entries: more } = session.client.get("/v1/history", &page).await?
        && let Some(last) = more.last()
    {
        page.after = last.number;
        entries.extend(more);
    }
    session.present(&History { entries }, |history| {
        let mut table = Table::new("ENTRY WHEN WHO PROBLEM WHAT");
        for Entry { number, act, problem, event } in &history.entries {
            let problem = problem.clone().unwrap_or_default();
            table.row([&number.to_string(), &act.at, &act.who(), &problem, &happening(event)].map(Into::into), &[]);
        }
        table.or("there are no entries")
    });
    Ok(Status::Passed)
}

/// The file appears whole and synced, or not at all. It holds every answer, so only its owner can read it.
pub async fn backup(session: &Session, path: &Path) -> Outcome {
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

pub async fn check(session: &Session) -> Outcome {
    let found: Soundness = session.client.post("/v1/check", &()).await?;
    session.present(&found, |&Soundness { blobs, versions, runs, reviews, results, ref faults }| {
        let counts = [(blobs, "blob"), (versions, "version"), (runs, "run"), (reviews, "review"), (results, "result")];
        let outcome = if faults.is_empty() { "all is sound".to_owned() } else { count(faults.len(), "fault") };
        line(&format!("checked {}: {outcome}", joined(&counts.map(|(number, noun)| count(number, noun)))))
            + &list(faults)
    });
    Ok(Status::passed_if(found.faults.is_empty()))
}

pub async fn collect(session: &Session, request: &CollectRequest) -> Outcome {
    let verb = if request.dry_run { "a dry run: would remove" } else { "removed" };
    session.present(&session.client.post("/v1/gc", request).await?, |it| line(&format!("{verb} {}", garbage(it))));
    Ok(Status::Passed)
}

fn garbage(garbage: &Garbage) -> String {
    format!("{} and {} ({})", count(garbage.runs, "run"), count(garbage.blobs, "blob"), garbage.blob_bytes)
}

fn happening(event: &Happening) -> String {
    let noted = |note: &Option<String>| note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
    match event {
        Happening::VersionAdded { version, .. } => format!("added version {version}"),
        Happening::VersionRestored { version, .. } => format!("made version {version} current again"),
        Happening::Reviewed { review, name, note, .. } => {
            format!(
                "confirmed {} in the review {review}{}",
                name.as_deref().unwrap_or("an unnamed candidate"),
                noted(note)
            )
        }
        Happening::Revoked { review, note } => format!("revoked the review {review}{}", noted(note)),
        Happening::Accepted { result, run, verdict, .. } => format!("accepted {result}: {verdict}, in the run {run}"),
        Happening::Refused { result, run, reasons, .. } => {
            format!("refused {result}, for the run {run}: {}", joined(reasons))
        }
        Happening::BudgetOpened { budget, attempts } => {
            format!("opened the budget {budget}, of {}", count(*attempts as usize, "attempt"))
        }
        Happening::BudgetClosed { budget, detail } => format!("closed the budget {budget}: {detail}"),
        Happening::Denied { detail, .. } => format!("denied: {detail}"),
        Happening::Adopted { language, host, changes } => {
            format!("adopted the environment of {language} from {host}: {}", joined(changes))
        }
        Happening::Collected(removed) => format!("removed {}", garbage(removed)),
    }
}

fn joined(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

fn diagnosis(diagnosis: &Diagnosis) -> String {
    let line = |finding: &Finding| {
        let style = match finding.status {
            Health::Ok => Stream::Out.style().green(),
            Health::Warning => Stream::Out.style().yellow(),
            Health::Failed => Stream::Out.style().red().bold(),
        };
        let advice =
            finding.advice.as_ref().map(|advice| format!("{:21}To mend it: {advice}\n", "")).unwrap_or_default();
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
