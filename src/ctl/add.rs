//! `judgectl problem add`: stores one package, or each problem of a bank.

use std::path::PathBuf;

use serde::Serialize;

use super::arguments::{Arguments, Compare, LimitFlags, not_empty};
use super::layout::{count, fact, line, list};
use super::session::Session;
use super::terminal::{Stream, notice};
use super::{Outcome, Status, pins, problems, requests};
use crate::api::{AddOutcome, Added, Code, Fault, ProblemContent};
use crate::client::route;
use crate::import::{self, Found, Lint, Options, Package};
use crate::model::{Priority, Problem, Version};

#[derive(clap::Args)]
pub struct Add {
    /// For a bank, each problem's path in it is added to this, as in NAME-day1-a
    #[arg(value_parser = not_empty())]
    name: String,
    /// A folder, zip, FPS file or file of tasks
    path: PathBuf,
    #[command(flatten)]
    compare: Compare,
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

pub async fn perform(arguments: &Arguments, add: &Add) -> Outcome {
    let found = match <[Found; 1]>::try_from(import::discover(&add.path, &add.import).map_err(requests::bad_input)?) {
        Ok([only]) => {
            let (package, session) =
                (requests::prepare(only.read(), &add.compare, add.limits.stated())?, Session::open(arguments)?);
            let (added, problem) = store(&session, &add.name, package, add).await?;
            session.present(&added, |added| addition(added, &problem));
            return Ok(Status::Passed);
        }
        Err(bank) => bank,
    };
    let (session, mut bank) = (Session::open(arguments)?, Bank::default());
    for found in found {
        let path = found.path.clone();
        let inner = path.strip_prefix(add.path.to_string_lossy().trim_end_matches('/')).unwrap_or(&path);
        let name = name_in_bank(&add.name, inner);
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
            Err(fault) if matches!(fault.code, Code::NoDaemon | Code::Forbidden | Code::DiskFull) => return Err(fault),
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

pub fn name_in_bank(bank: &str, path: &str) -> String {
    let parts = path.split('/').filter(|part| !part.is_empty());
    let parts = parts.map(|part| [".zip", ".kpp", ".xml"].iter().find_map(|it| part.strip_suffix(it)).unwrap_or(part));
    parts.fold(bank.to_owned(), |name, part| format!("{name}-{part}"))
}

async fn store(session: &Session, name: &str, mut package: Package, add: &Add) -> Result<(Added, Problem), Fault> {
    // A solution that is left out would make its results stale.
    if let Some(unreadable) = package.notices.iter().find(|notice| notice.kind == Lint::Unreadable) {
        return Err(Code::BadInput.fault(&unreadable.detail));
    }
    session.settle(&mut package, add.limits.stated(), Priority::Bulk).await?;
    let (limits, mut problem) = (add.limits.stated(), package.problem.clone());
    problem.override_limits(limits);
    if pins::needs_a_limit(&package, limits) {
        problem.limits.cpu = match session.pinned_version(name, &problem).await? {
            Some(stored) => stored.holds.limits.cpu,
            None => session.measured_limit(&package, limits, Priority::Bulk).await?,
        };
    }
    let (files, content) = (package.contents.only(problem.blobs()), ProblemContent::from(problem.clone()));
    let put = async || session.client.put(&route("/v1/problems/{}", name), &content).await;
    Ok((session.client.with_files(files.pieces(), put).await?, problem))
}

fn addition(added: &Added, problem: &Problem) -> String {
    let Version { problem: name, version, oracle, .. } = &added.version;
    let outcome = match added.outcome {
        AddOutcome::Added => format!("{name}: added version {version}, with {}", problems::contents(problem)),
        AddOutcome::Unchanged => format!("{name}: unchanged, at version {version}"),
        AddOutcome::Restored => format!("{name}: version {version} is current again"),
    };
    let closed: Vec<_> = added.closed_budgets.iter().map(|budget| format!("this closed the budget {budget}")).collect();
    line(&outcome) + &list(&added.changes) + &list(&closed) + &fact("oracle", &oracle.to_string(), Stream::Out)
}
