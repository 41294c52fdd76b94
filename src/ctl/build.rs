//! `judgectl problem build`.

use std::path::PathBuf;

use indicatif::ProgressBar;
use serde::Serialize;

use super::flags::{GlobalFlags, LimitFlags};
use super::layout::{indent, line, list};
use super::requests::bad_input;
use super::session::Session;
use super::status::{CommandResult, Status};
use super::terminal::Stream;
use crate::api::{Code, Fault};
use crate::describe::count;
use crate::escape::escape;
use crate::generate::{BuildReport, build};
use crate::import::{self, Found, Options, ProblemFolder};

/// The most paths that are listed by name.
const MAX_LISTED: usize = 5;

#[derive(clap::Args)]
pub struct BuildCases {
    /// The folder of a problem, or of a bank
    path: PathBuf,
    #[command(flatten)]
    import: Options,
    #[command(flatten)]
    limits: LimitFlags,
}

#[derive(Serialize)]
struct BuildSummary {
    problems: Vec<BuildReport>,
}

pub async fn perform(global: &GlobalFlags, command: &BuildCases) -> CommandResult {
    let found = import::discover(&command.path, &command.import).map_err(bad_input)?;
    let (session, bar, mut problems) = (Session::open(global)?, ProgressBar::new_spinner(), Vec::new());
    let mut status = Status::Passed;
    for found in found {
        let path = found.path.clone();
        let progress = |step: &str| bar.set_message(escape(&format!("{path}: {step}")));
        let built = async { build(&session.client, &folder_of(found)?, command.limits.stated(), &progress).await };
        let report = match built.await {
            Err(fault @ Fault { code: Code::NoDaemon | Code::Unauthorized, .. }) => return Err(fault),
            Err(fault) => {
                status = status.max(Status::of(&fault));
                BuildReport { errors: vec![fault.to_string()], ..BuildReport::default() }
            }
            Ok(report) => report,
        };
        status = status.max(if report.errors.is_empty() { Status::Passed } else { Status::NotPassed });
        let report = BuildReport { path, ..report };
        if !session.json {
            bar.suspend(|| Stream::Out.print(&text(&report)));
        }
        problems.push(report);
    }
    bar.finish_and_clear();
    session.present(&BuildSummary { problems }, |_| String::new());
    Ok(status)
}

pub fn folder_of(mut found: Found) -> Result<ProblemFolder, Fault> {
    let (path, folder) = (found.path.clone(), found.folder.take());
    folder.ok_or_else(|| {
        let why = found.read().err().map(|error| format!(" ({error})")).unwrap_or_default();
        bad_input(format!("{path} is not a folder: unpack it first{why}"))
    })
}

fn text(BuildReport { path, written, unchanged, kept, removed, warnings, errors, .. }: &BuildReport) -> String {
    let mut text = match errors.is_empty() {
        true => line(&format!("{path}: wrote {}, {} up to date", count(written.len(), "file"), unchanged.len())),
        false => line(&format!("{path}: nothing was written")),
    };
    for (paths, what) in
        [(removed, "removed, because nothing generates them now"), (kept, "left alone, because no build made them")]
    {
        let more =
            paths.len().checked_sub(MAX_LISTED + 1).map(|more| format!(" and {} more", more + 1)).unwrap_or_default();
        let named = paths[..paths.len().min(MAX_LISTED)].join(", ");
        text += &list(&Vec::from_iter((!paths.is_empty()).then(|| format!("{what}: {named}{more}"))));
    }
    let messages =
        warnings.iter().map(|it| format!("warning: {it}")).chain(errors.iter().map(|it| format!("error: {it}")));
    text.extend(messages.map(|message| indent(&message, "    ")));
    text
}
