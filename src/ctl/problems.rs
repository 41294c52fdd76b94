//! `judgectl problem`: lists, shows, compares and exports versions.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use clap::Subcommand;
use serde_json::json;

use super::arguments::{Arguments, not_empty};
use super::layout::{self, Table, count, fact, line, list};
use super::session::Session;
use super::terminal::{Stream, notice};
use super::{Outcome, Status, add};
use crate::api::{AtVersion, Between, Code, Fault, ProblemDetail, ProblemDiff, Problems};
use crate::client::route;
use crate::import;
use crate::model::{Digest, Problem, Version};

#[derive(Subcommand)]
pub enum Command {
    /// Store a package as the problem's current version, or each problem of a bank
    Add(add::Add),
    /// List the stored problems
    List,
    /// Show what a version holds, and list the others
    Show(Chosen),
    /// Say in words what differs between two versions
    Diff {
        #[arg(value_parser = not_empty())]
        name: String,
        /// [default: the version that was current before]
        from: Option<u32>,
        /// [default: the current version]
        to: Option<u32>,
    },
    /// Write a version out as a problem folder
    Export {
        #[command(flatten)]
        chosen: Chosen,
        /// A folder that is new or empty
        folder: PathBuf,
    },
}

#[derive(clap::Args)]
pub struct Chosen {
    #[arg(value_parser = not_empty())]
    name: String,
    /// [default: the current one]
    #[arg(long, value_name = "N")]
    version: Option<u32>,
}

pub async fn perform(arguments: &Arguments, command: &Command) -> Outcome {
    let open = || Session::open(arguments);
    match command {
        Command::Add(new) => return add::perform(arguments, new).await,
        Command::List => {
            let session = open()?;
            let problems: Problems = session.client.get("/v1/problems", &()).await?;
            session.present(&problems, |problems| versions(&problems.problems));
        }
        Command::Show(chosen) => {
            let session = open()?;
            session.present(&fetch(&session, chosen).await?, detail);
        }
        Command::Diff { name, from, to } => {
            let (session, between) = (open()?, Between { from: *from, to: *to });
            let diff: ProblemDiff = session.client.get(&route("/v1/problems/{}/diff", name), &between).await?;
            session.present(&diff, |ProblemDiff { problem, from, to, changes }| {
                let summary = count(changes.len(), "change");
                line(&format!("{problem}, from version {from} to {to}: {summary}")) + &list(changes)
            });
        }
        Command::Export { chosen, folder } => {
            let session = open()?;
            let ProblemDetail { version: Version { problem, version, oracle, .. }, holds, .. } =
                fetch(&session, chosen).await?;
            export(&session, &holds, folder).await?;
            let exported =
                json!({"problem": problem, "version": version, "oracle": oracle, "path": folder.to_string_lossy()});
            session.present(&exported, |_| line(&format!("{problem}, version {version}, is in {}", folder.display())));
        }
    }
    Ok(Status::Passed)
}

async fn fetch(session: &Session, chosen: &Chosen) -> Result<ProblemDetail, Fault> {
    session.client.get(&route("/v1/problems/{}", &chosen.name), &AtVersion { version: chosen.version }).await
}

/// The folder appears whole or not at all. It holds hidden cases, so only its owner can enter it.
async fn export(session: &Session, problem: &Problem, folder: &Path) -> Result<(), Fault> {
    let unwritable = |error: io::Error| Code::BadInput.fault(format!("cannot export to {}: {error}", folder.display()));
    if fs::read_dir(folder).map_or(folder.exists(), |mut entries| entries.next().is_some()) {
        return Err(unwritable(io::Error::other("it exists, and is not an empty folder")));
    }
    let layout = import::layout(problem).map_err(|error| Code::InvalidProblem.fault(error))?;
    if layout.numbered {
        notice("the cases are numbered, since files could not keep both their names and their order");
    }
    let folder = folder.canonicalize().or_else(|_| std::path::absolute(folder)).map_err(unwritable)?;
    let parent = folder.parent().unwrap_or(&folder);
    let draft = fs::create_dir_all(parent)
        .and_then(|()| tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o700)).tempdir_in(parent))
        .map_err(unwritable)?;
    fs::write(draft.path().join(layout.settings.0), layout.settings.1).map_err(unwritable)?;
    for (path, digest) in layout.blobs {
        let path = draft.path().join(path);
        let file = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create_new(&path));
        session.client.download(&format!("/v1/blobs/{digest}"), &file.map_err(unwritable)?, unwritable).await?;
        if File::open(&path).and_then(Digest::of_reader).map_err(unwritable)? != digest {
            return Err(Code::Internal.fault(format!("the blob {digest} arrived damaged: run `judgectl check`")));
        }
    }
    fs::rename(draft.path(), &folder).map_err(unwritable)
}

pub fn contents(problem: &Problem) -> String {
    let (cases, solutions) = (count(problem.cases.len(), "case"), count(problem.solutions.len(), "example solution"));
    format!("{cases} ({} hidden) and {solutions}", problem.cases.iter().filter(|case| !case.sample).count())
}

fn versions(versions: &[Version]) -> String {
    let mut table = Table::new("PROBLEM VERSION CASES ORACLE ADDED");
    for Version { problem, version, oracle, total, added, .. } in versions {
        let cells = [problem.clone(), version.to_string(), total.to_string(), short(oracle), format!("by {added}")];
        table.row(cells.map(Into::into), &[]);
    }
    table.or("there are no stored problems")
}

fn detail(detail: &ProblemDetail) -> String {
    let (ProblemDetail { version, holds, current, .. }, stream) = (detail, Stream::Out);
    let standing = if version.version == *current { "current".to_owned() } else { format!("{current} is current") };
    let mut files = Table::new("KIND NAME CONTENT ANSWER");
    for case in &holds.cases {
        let kind = if case.sample { "sample" } else { "hidden" };
        files.row([kind, &case.name, &short(case.input), &short(case.answer)].map(Into::into), &[]);
    }
    for (path, content) in &holds.solutions {
        files.row(["solution", path, &short(content), ""].map(Into::into), &[]);
    }
    line(&format!("{}, version {} ({standing}): {}", version.problem, version.version, contents(holds)))
        + &fact("oracle", &version.oracle.to_string(), stream)
        + &judging(holds).iter().map(|(label, value)| fact(label, value, stream)).collect::<String>()
        + &fact("limits", &layout::limits(&holds.limits).unwrap_or("the daemon's defaults".to_owned()), stream)
        + &format!("\n{}\n{}", files.or(""), versions(&detail.versions))
}

/// What decides, and what else sets it apart from a plain problem.
fn judging(problem: &Problem) -> Vec<(&'static str, String)> {
    let judging = &problem.judging;
    let mut facts = Vec::from_iter(judging.compares().then(|| ("comparison", layout::comparison(&problem.comparison))));
    let names = |names: Vec<&String>| names.into_iter().cloned().collect::<Vec<_>>().join(", ");
    facts.extend(
        judging.helpers().map(|(role, it)| (role, format!("{} ({})", names(it.files.keys().collect()), it.convention))),
    );
    let factors =
        problem.factors.iter().map(|(language, by)| format!("{language}: time ×{}, memory ×{}", by.time, by.memory));
    let function = judging.function.as_ref().map(|it| {
        let weaker = if it.weaker { "weaker: in one process" } else { "by value" };
        format!("{} ({}, seed {}, {weaker})", it.names.join(", "), it.style, it.seed)
    });
    let others = [
        ("function", function.unwrap_or_default()),
        ("passes", judging.passes.map(|most| format!("at most {most}")).unwrap_or_default()),
        ("groups", names(judging.groups.iter().map(|group| &group.name).filter(|name| !name.is_empty()).collect())),
        ("files", names(judging.input_file.iter().chain(&judging.output_file).collect())),
        ("languages", names(judging.languages.iter().collect())),
        ("factors", factors.collect::<Vec<_>>().join("; ")),
    ];
    facts.into_iter().chain(others.into_iter().filter(|(_, value)| !value.is_empty())).collect()
}

fn short(digest: impl ToString) -> String {
    format!("{:.19}…", digest.to_string())
}
