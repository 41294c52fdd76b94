//! `judgectl exec`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::flags::{CandidateFlags, GlobalFlags, QueueFlags, labels};
use super::report;
use super::requests::{self, bad_input};
use super::runs::{detach, open, relay, status};
use super::session::print_json;
use super::status::CommandResult;
use super::terminal::{self, Stream, notice};
use crate::api::{Content, ExecRequest, Fault, MAX_BLOB};
use crate::client::route;
use crate::import::Contents;
use crate::model::{Digest, FetchedFile, FetchedFiles, MAX_FETCHED, Report};

#[derive(clap::Args)]
pub struct Exec {
    #[command(flatten)]
    pub candidate: CandidateFlags,
    /// The file with the program's input, or - for this command's stdin [default: empty input]
    #[arg(long, value_name = "FILE", help_heading = None)]
    pub stdin: Option<PathBuf>,
    /// Build the program as this stored problem does, and run it under that problem's limits
    #[arg(long, value_name = "NAME", help_heading = None)]
    pub problem: Option<String>,
    /// With --problem: use the problem's draft
    #[arg(long, requires = "problem", help_heading = None)]
    pub draft: bool,
    /// Put a copy of FILE in the program's working directory, under its own name or at PATH. This can be repeated
    #[arg(long = "file", value_name = "[PATH=]FILE", help_heading = None)]
    pub files: Vec<String>,
    /// Bring back the file that the program leaves at PATH in its working directory. This can be repeated
    #[arg(long, value_name = "PATH", help_heading = None)]
    pub fetch: Vec<String>,
    /// The folder to save the fetched files in. With --json they are in the report instead
    #[arg(long, value_name = "DIR", default_value = ".", requires = "fetch", help_heading = None)]
    pub into: PathBuf,
    #[command(flatten)]
    pub queueing: QueueFlags,
    /// The program's arguments
    #[arg(last = true, help_heading = None)]
    pub args: Vec<String>,
}

pub async fn exec(global: &GlobalFlags, exec: &Exec) -> CommandResult {
    let mut contents = Contents::default();
    let mut request = request(exec, &mut contents)?;
    if exec.queueing.no_record {
        let slots = request.source.contents_mut().chain(&mut request.stdin).chain(request.files.values_mut());
        contents = contents.only(requests::inline(slots, &contents)?);
    }
    let session = open(global, &exec.queueing)?;
    if request.detach {
        return detach(&session, "/v1/executions", &request, &contents, &exec.queueing).await;
    }
    let client = &session.client;
    let judge = async || client.judge("/v1/executions", &request, exec.queueing.key.as_deref(), drop).await;
    let report = client.with_files(contents.pieces(), judge).await?;
    if session.json {
        print_json(&report);
        return Ok(status(&report));
    }
    match report.stdout_digest() {
        Some(digest) if report.unrecorded => print_stdout_of(&report, digest).await?,
        Some(_) => drop(relay(client, &route("/v1/runs/{}/stdout", &report.run)).await?),
        None => {}
    }
    Stream::Err.print(&report::lone_execution(&report, Stream::Err));
    // A problem's output file is fetched without being asked for. It is the program's output, so it is printed.
    for (_, file) in report.fetched_files().into_iter().flatten().filter(|(path, _)| !exec.fetch.contains(path)) {
        let content =
            BASE64_STANDARD.decode(file.base64.as_deref().unwrap_or_default()).map_err(|error| client.lost(error))?;
        terminal::relay(&content[..]).await.map_err(|error| bad_input(format!("cannot print the output: {error}")))?;
    }
    report.fetched_files().map_or(Ok(()), |fetched| save(fetched, &exec.fetch, &exec.into))?;
    Ok(status(&report))
}

fn request(exec: &Exec, contents: &mut Contents) -> Result<ExecRequest, Fault> {
    let source = requests::source(&exec.candidate, contents)?;
    let mut add = |path: &Path| requests::add_file(path, MAX_BLOB, contents).map(Content::Digest);
    let mut files = BTreeMap::new();
    for given in &exec.files {
        // A file whose own name has an equals sign needs no PATH.
        let named = given.split_once('=').filter(|_| !Path::new(given).exists());
        let (path, file) = named.unwrap_or((given.rsplit('/').next().unwrap_or(given), given));
        if files.insert(path.to_owned(), add(file.as_ref())?).is_some() {
            return Err(bad_input(format!("--file gives {path:?} twice")));
        }
    }
    Ok(ExecRequest {
        source,
        language: exec.candidate.lang.clone(),
        stdin: exec.stdin.as_deref().map(add).transpose()?,
        args: exec.args.clone(),
        files,
        fetch: exec.fetch.clone(),
        builds: BTreeMap::new(),
        limits: exec.candidate.limits.stated(),
        priority: exec.queueing.priority,
        detach: exec.queueing.detach,
        share: exec.queueing.share.clone(),
        record: exec.queueing.no_record.then_some(false),
        labels: labels(&exec.queueing.labels)?,
        problem: exec.problem.clone(),
        draft: exec.draft,
    })
}

/// Prints the output that an unrecorded run has in its report, which is the only copy.
async fn print_stdout_of(report: &Report, whole: Digest) -> Result<(), Fault> {
    let text = report.cases.iter().find_map(|case| case.whole()?.stdout.as_deref()).unwrap_or_default();
    terminal::relay(text.as_bytes()).await.map_err(|error| bad_input(format!("cannot print the output: {error}")))?;
    if Digest::of(text.as_bytes()) != whole {
        notice("this is not the exact output: with --no-record, only the first MiB is returned, and only as text");
    }
    Ok(())
}

/// Only the paths that were asked for are written, whatever the daemon has answered.
fn save(fetched: &FetchedFiles, wanted: &[String], folder: &Path) -> Result<(), Fault> {
    for path in wanted {
        let target = folder.join(path);
        let failed =
            |error: &dyn ToString| bad_input(format!("cannot save {}: {}", target.display(), error.to_string()));
        match fetched.get(path) {
            None => notice(&format!("the program left no file {path:?}")),
            Some(FetchedFile { bytes, base64: None }) => {
                notice(&format!(
                    "{path:?} has {bytes}, and was not fetched: all files together may have {MAX_FETCHED}"
                ));
            }
            Some(FetchedFile { base64: Some(text), .. }) => {
                let content = BASE64_STANDARD.decode(text).map_err(|error| failed(&error))?;
                let made = target.parent().map_or(Ok(()), fs::create_dir_all);
                made.and_then(|()| fs::write(&target, content)).map_err(|error| failed(&error))?;
            }
        }
    }
    Ok(())
}
