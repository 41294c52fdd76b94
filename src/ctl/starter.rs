//! `judgectl starter`.

use std::path::PathBuf;

use super::flags::GlobalFlags;
use super::requests;
use super::session::{Session, print_json};
use super::status::{CommandResult, Status};
use super::terminal::Stream;
use crate::api::{Code, Fault, InLanguage, Starter};
use crate::client::route;
use crate::drivers;
use crate::import::{self, Options};
use crate::model::{Driver, syntax_of};

#[derive(clap::Args)]
pub struct PrintStarter {
    /// A stored problem's name, or the path of a folder. A path must contain a slash, as in ./two-sum
    pub problem: PathBuf,
    /// The language, such as python, cpp, java, javascript, typescript, go or rust
    #[arg(long, value_name = "ID")]
    lang: String,
}

pub async fn perform(global: &GlobalFlags, command: &PrintStarter) -> CommandResult {
    let starter = match requests::name(&command.problem)? {
        None => of_folder(command)?,
        Some(name) => {
            let query = InLanguage { language: command.lang.clone() };
            Session::open(global)?.client.get(&route("/v1/problems/{}/starter", &name), &query).await?
        }
    };
    if global.json {
        print_json(&starter)
    } else {
        Stream::Out.print(&starter.code)
    }
    Ok(Status::Passed)
}

/// This needs no daemon, so it knows only the built-in languages.
fn of_folder(PrintStarter { problem, lang }: &PrintStarter) -> Result<Starter, Fault> {
    let package = import::read_one(problem, &Options::default()).map_err(requests::bad_input)?;
    let signature = package.problem.judging.signature();
    let signature = signature.ok_or_else(|| Code::BadInput.fault(format!("{} has no signature", problem.display())))?;
    let driver: Driver = syntax_of(lang).parse().map_err(|error| Code::BadInput.fault(format!("--lang: {error}")))?;
    Ok(Starter { language: lang.clone(), code: drivers::starter(driver, &signature) })
}
