//! A command's link to its daemon, and how it prints what comes back.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::arguments::{Arguments, Compare};
use super::local::PrivateDaemon;
use super::terminal::{Stream, escape_in_json};
use super::{pins, requests};
use crate::api::{Code, DEFAULT_SOCKET, Fault, Problems, WithContent};
use crate::client::Client;
use crate::config::Flags;
use crate::import::Options;
use crate::model::{Priority, StatedLimits};

pub struct Session {
    pub client: Client,
    pub json: bool,
    /// It stops when it is dropped.
    _daemon: Option<PrivateDaemon>,
}

impl Session {
    pub fn open(arguments: &Arguments) -> Result<Self, Fault> {
        let (daemon, socket) = match (arguments.local, &arguments.socket) {
            (true, Some(_)) => return Err(Code::BadInput.fault("pass either --socket or --local, not both")),
            (true, None) => PrivateDaemon::start(&arguments.daemon).map(|(daemon, socket)| (Some(daemon), socket))?,
            (false, _) if arguments.daemon != Flags::default() => {
                return Err(Code::BadInput.fault(
                    "--config, --state, --slots, --enforcement and --isolation set up a private daemon, so they need --local",
                ));
            }
            (false, socket) => {
                let from_env = || std::env::var_os("JUDGED_SOCKET").filter(|path| !path.is_empty()).map(PathBuf::from);
                (None, socket.clone().or_else(from_env).unwrap_or_else(|| DEFAULT_SOCKET.into()))
            }
        };
        Ok(Self { client: Client::new(socket), json: arguments.json, _daemon: daemon })
    }

    /// Prints the document with `--json`, and otherwise what `for_people` makes of it.
    pub fn present<T: Serialize>(&self, document: &T, for_people: impl FnOnce(&T) -> String) {
        if self.json { print_json(document) } else { Stream::Out.print(&for_people(document)) }
    }

    /// The name of a stored problem. A folder stands for the one whose current version holds just
    /// what the folder does, and gives that version's number too.
    pub async fn stored(&self, problem: &Path) -> Result<(String, Option<u32>), Fault> {
        if let Some(name) = requests::name(problem)? {
            return Ok((name, None));
        }
        let options = Options { format: None, testlib: std::env::var_os("JUDGED_TESTLIB").map(PathBuf::from) };
        let mut package = requests::package(problem, &options, &Compare::default(), StatedLimits::default())?;
        self.settle(&mut package, StatedLimits::default(), Priority::Live).await?;
        let mut found: Problems =
            self.client.get("/v1/problems", &WithContent { content: Some(package.problem.digest()) }).await?;
        if pins::needs_a_limit(&package, StatedLimits::default()) {
            let (all, oracle): (Problems, _) =
                (self.client.get("/v1/problems", &()).await?, package.problem.oracle().digest());
            for version in all.problems.iter().filter(|version| version.oracle == oracle) {
                found
                    .problems
                    .extend(self.pinned_version(&version.problem, &package.problem).await?.map(|it| it.version));
            }
        }
        let names = found.problems.iter().map(|version| version.problem.as_str()).collect::<Vec<_>>().join(", ");
        match &found.problems[..] {
            [version] => Ok((version.problem.clone(), Some(version.version))),
            [] => Err(Code::BadInput.fault(format!(
                "{0} is not the current version of any stored problem: give the problem's name, or store it with `judgectl problem add NAME {0}`",
                problem.display()
            ))),
            _ => Err(Code::BadInput.fault(format!("{} is stored as each of {names}: name one", problem.display()))),
        }
    }

    pub async fn maybe_stored(&self, problem: &Option<PathBuf>) -> Result<Option<String>, Fault> {
        match problem {
            Some(problem) => Ok(Some(self.stored(problem).await?.0)),
            None => Ok(None),
        }
    }
}

pub fn print_json(document: &impl Serialize) {
    let text = serde_json::to_string_pretty(document).expect("the API's types have only string keys");
    Stream::Out.print(&(escape_in_json(&text) + "\n"));
}
