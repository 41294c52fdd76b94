//! `judgectl problem add`: stores one package, or each problem of a bank.

use std::path::PathBuf;

use serde::Serialize;

use super::flags::{GlobalFlags, LimitFlags, not_empty};
use super::layout::{fact, line, list};
use super::session::Session;
use super::status::{CommandResult, Status};
use super::terminal::{Stream, notice};
use super::{pins, requests};
use crate::api::{AddOptions, AddOutcome, Added, Code, Fault, ProblemContent};
use crate::client::{route, with_query};
use crate::describe::{count, problem_contents};
use crate::import::{self, ComparisonOverride, Found, Lint, Options, Package};
use crate::model::{Priority, Problem, Version};

#[derive(clap::Args)]
pub struct Add {
    /// The name to store it under. For a bank, each problem's path in the bank is appended, as in NAME-day1-a
    #[arg(value_parser = not_empty())]
    name: String,
    /// A folder, zip, FPS file or file of tasks
    path: PathBuf,
    /// Store it as a draft, which judges no submission and makes nothing stale until it is published
    #[arg(long)]
    draft: bool,
    /// Store the validators without running them
    #[arg(long)]
    skip_validators: bool,
    #[command(flatten)]
    compare: ComparisonOverride,
    #[command(flatten)]
    import: Options,
    #[command(flatten)]
    limits: LimitFlags,
}

#[derive(Default, Serialize)]
struct Bank {
    problems: Vec<Stored>,
    errors: Vec<Refused>,
}

#[derive(Serialize)]
struct Stored {
    path: String,
    #[serde(flatten)]
    added: Added,
}

#[derive(Serialize)]
struct Refused {
    path: String,
    #[serde(flatten)]
    fault: Fault,
}

pub async fn perform(global: &GlobalFlags, add: &Add) -> CommandResult {
    let found = match <[Found; 1]>::try_from(import::discover(&add.path, &add.import).map_err(requests::bad_input)?) {
        Ok([only]) => {
            let (package, session) =
                (requests::prepare(only.read(), &add.compare, add.limits.stated())?, Session::open(global)?);
            let (added, problem) = store(&session, &add.name, package, add).await?;
            session.present(&added, |added| addition(added, &problem));
            return Ok(Status::Passed);
        }
        Err(bank) => bank,
    };
    let (session, mut bank) = (Session::open(global)?, Bank::default());
    for found in found {
        let path = found.path.clone();
        let inner = path.strip_prefix(add.path.to_string_lossy().trim_end_matches('/')).unwrap_or(&path);
        let name = import::name_in_bank(&add.name, inner);
        let stored = match bank.problems.iter().find(|other| other.added.version.problem == name) {
            Some(other) => Err(Code::InvalidName.fault(format!("its name, {name}, is that of {} too", other.path))),
            None => {
                async {
                    store(&session, &name, requests::prepare(found.read(), &add.compare, add.limits.stated())?, add)
                        .await
                }
                .await
            }
        };
        match stored {
            Ok((added, problem)) => {
                if !session.json {
                    Stream::Out.print(&addition(&added, &problem));
                }
                bank.problems.push(Stored { path, added });
            }
            Err(fault)
                if matches!(fault.code, Code::NoDaemon | Code::Unauthorized | Code::Forbidden | Code::DiskFull) =>
            {
                return Err(fault);
            }
            Err(fault) => {
                notice(&format!("{name} is not added: {fault}"));
                bank.errors.push(Refused { path, fault });
            }
        }
    }
    session.present(&bank, |bank| {
        line(&format!("{} stored, {} refused", count(bank.problems.len(), "problem"), bank.errors.len()))
    });
    Ok(bank.errors.iter().map(|refused| Status::of(&refused.fault)).max().unwrap_or(Status::Passed))
}

async fn store(session: &Session, name: &str, mut package: Package, add: &Add) -> Result<(Added, Problem), Fault> {
    // If an unreadable solution were left out of the new version, its results would become stale.
    if let Some(unreadable) = package.notices.iter().find(|notice| notice.kind == Lint::Unreadable) {
        return Err(Code::BadInput.fault(&unreadable.detail));
    }
    for unread in package.notices.iter().filter(|notice| notice.kind == Lint::Validator) {
        notice(&format!("a validator is neither run nor kept: {}", unread.detail));
    }
    session.settle(&mut package, add.limits.stated(), Priority::Bulk).await?;
    let (limits, mut problem) = (add.limits.stated(), package.problem_to_store());
    problem.override_limits(limits);
    if pins::needs_a_limit(&package, limits) {
        problem.limits.cpu = match session.pinned_version(name, &problem).await? {
            Some(stored) => stored.holds.limits.cpu,
            None => session.measured_limit(&package, limits, Priority::Bulk).await?,
        };
    }
    let (files, content) = (package.contents.only(problem.blobs()), ProblemContent::from(problem.clone()));
    let options = AddOptions { draft: add.draft, skip_validators: add.skip_validators };
    let route = with_query(&route("/v1/problems/{}", name), &options)?;
    let added: Added =
        session.client.with_files(files.pieces(), async || session.client.put(&route, &content).await).await?;
    added.warnings.iter().for_each(|warning| notice(warning));
    Ok((added, problem))
}

fn addition(added: &Added, problem: &Problem) -> String {
    let Version { problem: name, version, oracle, .. } = &added.version;
    let outcome = match added.outcome {
        AddOutcome::Added if added.draft => {
            format!("{name}: added version {version} as a draft, with {}", problem_contents(problem))
        }
        AddOutcome::Unchanged if added.draft => format!("{name}: unchanged, and version {version} is still a draft"),
        AddOutcome::Restored if added.draft => format!("{name}: version {version} is now the draft"),
        AddOutcome::Added => format!("{name}: added version {version}, with {}", problem_contents(problem)),
        AddOutcome::Unchanged => format!("{name}: unchanged, at version {version}"),
        AddOutcome::Published => format!("{name}: version {version}, which was the draft, is published"),
        AddOutcome::Restored => format!("{name}: version {version} is current again"),
    };
    line(&outcome)
        + &list(&added.changes)
        + &closed(&added.closed_budgets)
        + &fact("oracle", &oracle.to_string(), Stream::Out)
}

pub fn closed(budgets: &[String]) -> String {
    list(&budgets.iter().map(|budget| format!("this closed the budget {budget}")).collect::<Vec<_>>())
}
