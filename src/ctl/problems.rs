//! `judgectl problem`: lists, shows, compares, publishes and retires.

use std::path::PathBuf;

use clap::Subcommand;
use serde_json::json;

use super::export::export;
use super::flags::{GlobalFlags, PageFlags, not_empty};
use super::layout::{self, Table, fact, line, list, more};
use super::session::Session;
use super::status::{CommandResult, Status};
use super::terminal::Stream;
use super::{add, build, jobs};
use crate::api::{
    AtVersion, Between, Fault, JobRequest, ListedProblem, ProblemDetail, ProblemDiff, Problems, PublishRequest,
    Published,
};
use crate::client::route;
use crate::describe::{self, count};
use crate::model::{ProblemState, RunFilter, Version};

#[derive(Subcommand)]
pub enum ProblemCommand {
    /// Make the cases of a problem's folder with its generators and its reference solution
    Build(build::BuildCases),
    /// Store a package as the problem's current version or its draft, or each problem of a bank
    Add(add::Add),
    /// Make the draft the current version, or open a retired problem again
    Publish {
        #[arg(value_parser = not_empty())]
        name: String,
        /// Publish nothing unless the draft is this version
        #[arg(long, value_name = "N")]
        version: Option<u32>,
        /// Publish nothing, but judge the problem's submissions on the draft, and list those that would flip
        #[arg(long, conflicts_with = "version")]
        dry_run: bool,
    },
    /// Withdraw the draft
    Discard {
        #[arg(value_parser = not_empty())]
        name: String,
    },
    /// Stop new submissions to a problem, and keep its records
    Retire {
        #[arg(value_parser = not_empty())]
        name: String,
    },
    /// List the stored problems
    List(PageFlags),
    /// Show the content of a version, and list the other versions
    Show(Chosen),
    /// Describe the differences between two versions
    Diff {
        #[arg(value_parser = not_empty())]
        name: String,
        /// The version to compare from [default: the version that was current before]
        from: Option<u32>,
        /// The version to compare to [default: the current version]
        to: Option<u32>,
        /// Compare the current version to the draft
        #[arg(long, conflicts_with = "to")]
        draft: bool,
    },
    /// Export a version as a problem folder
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
    /// The version's number [default: the current version]
    #[arg(long, value_name = "N")]
    version: Option<u32>,
    /// The problem's draft
    #[arg(long, conflicts_with = "version")]
    draft: bool,
}

pub async fn perform(global: &GlobalFlags, command: &ProblemCommand) -> CommandResult {
    let open = || Session::open(global);
    match command {
        ProblemCommand::Build(cases) => return build::perform(global, cases).await,
        ProblemCommand::Add(new) => return add::perform(global, new).await,
        ProblemCommand::Publish { name, dry_run: true, .. } => {
            let filter = RunFilter { problem: Some(name.clone()), ..RunFilter::default() };
            return jobs::start(&open()?, &JobRequest { filter, all: true, preview: true }, false).await;
        }
        &ProblemCommand::Publish { ref name, version, .. } => {
            let (session, route) = (open()?, route("/v1/problems/{}/publish", name));
            session.present(&session.client.post(&route, &PublishRequest { version }).await?, publication);
        }
        ProblemCommand::Discard { name } => {
            let session = open()?;
            let now: ListedProblem = session.client.post(&route("/v1/problems/{}/discard", name), &()).await?;
            session.present(&now, |now| {
                line(&format!("{name}: discarded the draft; version {} stays current", now.version.version))
            });
        }
        ProblemCommand::Retire { name } => {
            let session = open()?;
            let now: ListedProblem = session.client.post(&route("/v1/problems/{}/retire", name), &()).await?;
            session.present(&now, |_| {
                line(&format!("{name} is retired: it takes no new submissions until it is published again"))
            });
        }
        ProblemCommand::List(page) => {
            let session = open()?;
            let problems = session.client.list("/v1/problems", &page.paging()).await?;
            session.present(&problems, |Problems { problems, next }| {
                versions(
                    problems.iter().map(|it| {
                        (&it.version, state(it.state, it.draft.filter(|&draft| draft != it.version.version)))
                    }),
                ) + &more(next)
            });
        }
        ProblemCommand::Show(chosen) => {
            let session = open()?;
            session.present(&fetch(&session, chosen).await?, detail);
        }
        ProblemCommand::Diff { name, from, to, draft } => {
            let (session, between) = (open()?, Between { from: *from, to: *to, draft: *draft });
            let diff: ProblemDiff = session.client.get(&route("/v1/problems/{}/diff", name), &between).await?;
            session.present(&diff, |ProblemDiff { problem, from, to, changes, contents }| {
                let summary = count(changes.len(), "change");
                line(&format!("{problem}, from version {from} to {to}: {summary}"))
                    + &list(changes)
                    + &layout::files(contents)
            });
        }
        ProblemCommand::Export { chosen, folder } => {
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
    session
        .client
        .get(&route("/v1/problems/{}", &chosen.name), &AtVersion { version: chosen.version, draft: chosen.draft })
        .await
}

fn publication(
    Published { version: Version { problem, version, .. }, published, changes, closed_budgets }: &Published,
) -> String {
    let outcome = if *published { "is published" } else { "is already published, and there is no draft" };
    line(&format!("{problem}: version {version} {outcome}")) + &list(changes) + &add::closed(closed_budgets)
}

fn state(state: ProblemState, waiting_draft: Option<u32>) -> String {
    state.to_string() + &waiting_draft.map(|draft| format!(", with the draft {draft}")).unwrap_or_default()
}

fn versions<'a>(versions: impl Iterator<Item = (&'a Version, String)>) -> String {
    let mut table = Table::new("PROBLEM VERSION STATE CASES ORACLE ADDED");
    for (Version { problem, version, oracle, total, added, .. }, state) in versions {
        let cells =
            [problem.clone(), version.to_string(), state, total.to_string(), short(oracle), format!("by {added}")];
        table.row(cells.map(Into::into), &[]);
    }
    table.or("there are no stored problems")
}

fn detail(detail: &ProblemDetail) -> String {
    let (ProblemDetail { version, holds, current, draft, .. }, stream) = (detail, Stream::Out);
    let role = |it: &Version| match it.version {
        number if Some(number) == *draft => Some("draft"),
        number if number == *current => Some(if detail.state == ProblemState::Retired { "retired" } else { "current" }),
        _ => None,
    };
    let standing = role(version).map_or(format!("{current} is current"), String::from);
    let mut files = Table::new("KIND NAME CONTENT ANSWER");
    for case in &holds.cases {
        let kind = if case.sample { "sample" } else { "hidden" };
        files.row([kind, &case.name, &short(case.input), &short(case.answer)].map(Into::into), &[]);
    }
    for (path, content) in &holds.solutions {
        files.row(["solution", path, &short(content), ""].map(Into::into), &[]);
    }
    line(&format!(
        "{}, version {} ({standing}): {}",
        version.problem,
        version.version,
        describe::problem_contents(holds)
    )) + &fact("oracle", &version.oracle.to_string(), stream)
        + &describe::judging(holds).iter().map(|(label, value)| fact(label, value, stream)).collect::<String>()
        + &fact("limits", &describe::limits(&holds.limits).unwrap_or("the daemon's defaults".to_owned()), stream)
        + &format!(
            "\n{}\n{}",
            files.or(""),
            versions(detail.versions.iter().map(|it| (it, role(it).unwrap_or("-").to_owned())))
        )
}

fn short(digest: impl ToString) -> String {
    format!("{:.19}…", digest.to_string())
}
