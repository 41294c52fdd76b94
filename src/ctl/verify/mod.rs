//! `judgectl verify`.

mod html;
mod junit;
mod text;

use std::fs;
use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressStyle};

use super::export::export;
use super::flags::{GlobalFlags, LimitFlags};
use super::requests;
use super::session::Session;
use super::status::{CommandResult, Status};
use super::terminal::Stream;
use crate::api::{AtVersion, ProblemDetail};
use crate::api::{Code, Fault};
use crate::client::route;
use crate::escape::escape;
use crate::import::{self, ComparisonOverride, Options};
use crate::import::{Format, Found};
use crate::model::Priority;
use crate::verify::{MutationBudget, ProblemOutcome, Verification, Verified, Verifier};
use tempfile::TempDir;

#[derive(clap::Args)]
pub struct Verify {
    /// A package, or a bank of packages: a folder, zip or FPS file. Or the name of a stored problem
    path: PathBuf,
    /// Verify the draft of the stored problem that PATH names
    #[arg(long, conflicts_with = "format")]
    draft: bool,
    /// Verify the current version of the stored problem that PATH names
    #[arg(long, conflicts_with_all = ["draft", "format"])]
    stored: bool,
    /// Write a report as one web page
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "verify.html")]
    html: Option<PathBuf>,
    /// Write a report in JUnit's XML, for CI
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Also judge small faulty variants of an accepted solution, and list those that pass
    #[arg(long, help_heading = "Mutation")]
    mutate: bool,
    #[command(flatten)]
    budget: MutationBudget,
    #[command(flatten)]
    compare: ComparisonOverride,
    #[command(flatten)]
    import: Options,
    #[command(flatten)]
    limits: LimitFlags,
}

type Render = fn(&Verification) -> Result<String, String>;

pub async fn perform(global: &GlobalFlags, verify: &Verify) -> CommandResult {
    let is_a_name = !super::flags::is_path(&verify.path) && verify.path.symlink_metadata().is_err();
    let is_stored = verify.draft || verify.stored || is_a_name;
    let found = (!is_stored)
        .then(|| import::discover(&verify.path, &verify.import))
        .transpose()
        .map_err(requests::bad_input)?;
    let reports: [(_, Render); 2] = [(&verify.html, html::page), (&verify.junit, junit::report)];
    let reports: Vec<_> = reports.into_iter().filter_map(|(path, render)| Some((path.as_ref()?, render))).collect();
    let unwritable =
        |path: &PathBuf, error: String| Code::BadInput.fault(format!("cannot write {}: {error}", path.display()));
    // Check that the reports can be written now, so that a bad path does not fail only after all the work.
    for (path, _) in &reports {
        fs::File::options()
            .append(true)
            .create(true)
            .open(path)
            .map_err(|error| unwritable(path, error.to_string()))?;
    }

    let session = Session::open(global)?;
    let (found, _folder) = match found {
        Some(found) => (found, None),
        None => exported(&session, verify).await.map(|(found, folder)| (found, Some(folder)))?,
    };
    let style = ProgressStyle::with_template("{bar:20} {pos}/{len} problems, {elapsed}  {wide_msg}")
        .expect("the template is valid");
    let (bar, mut problems) = (ProgressBar::new(found.len() as u64).with_style(style), Vec::new());
    for found in found {
        let path = found.path.clone();
        let progress = |step: &str| bar.set_message(escape(&format!("{path}: {step}")));
        let verified = async {
            let mut package = found.read().map_err(requests::bad_input)?;
            if is_stored {
                package.path.clone_from(&path);
            }
            package.release_wall_limit(verify.limits.stated());
            verify.compare.apply(&mut package.problem).map_err(requests::bad_input)?;
            session.settle(&mut package, verify.limits.stated(), Priority::Bulk).await?;
            let (client, limits) = (&session.client, verify.limits.stated());
            let verifier =
                Verifier { client, package: &package, limits, priority: Priority::Bulk, progress: &progress };
            verifier.verify(verify.mutate.then_some(&verify.budget)).await
        };
        let verified = match verified.await {
            Err(fault @ Fault { code: Code::NoDaemon | Code::Unauthorized, .. }) => return Err(fault),
            Err(fault) if Status::of(&fault) == Status::JudgeFailed => {
                Verified::failure(path.clone(), ProblemOutcome::JudgeFailed, fault.to_string())
            }
            Err(fault) => Verified::failure(path.clone(), ProblemOutcome::Refused, fault.to_string()),
            Ok(verified) => verified,
        };
        bar.suspend(|| match &verified.error {
            Some(error) if session.json => super::terminal::notice(error),
            _ if session.json => {}
            _ => Stream::Out.print(&text::problem(&verified)),
        });
        bar.inc(1);
        problems.push(verified);
    }
    bar.finish_and_clear();

    let verification = Verification { problems };
    for (path, render) in reports {
        let written =
            render(&verification).and_then(|report| fs::write(path, report).map_err(|error| error.to_string()));
        written.map_err(|error| unwritable(path, error))?;
    }
    session.present(&verification, |verification| text::summary(verification) + "\n");
    let status = |problem: &Verified| match problem.outcome {
        ProblemOutcome::Passed => Status::Passed,
        ProblemOutcome::Failed => Status::NotPassed,
        ProblemOutcome::Refused => Status::BadInput,
        ProblemOutcome::JudgeFailed => Status::JudgeFailed,
    };
    Ok(verification.problems.iter().map(status).max().unwrap_or(Status::Passed))
}

/// Exports a stored version to a temporary folder, and finds the package in it.
async fn exported(session: &Session, verify: &Verify) -> Result<(Vec<Found>, TempDir), Fault> {
    let (name, at) = (verify.path.to_string_lossy(), AtVersion { version: None, draft: verify.draft });
    let ProblemDetail { version, holds, .. } = session.client.get(&route("/v1/problems/{}", &name), &at).await?;
    let folder =
        TempDir::new().map_err(|error| Code::BadInput.fault(format!("cannot make a temporary folder: {error}")))?;
    export(session, &holds, folder.path()).await?;
    let options = Options { format: Some(Format::Plain), ..verify.import.clone() };
    let mut found = import::discover(folder.path(), &options).map_err(requests::bad_input)?;
    found.iter_mut().for_each(|found| found.path = format!("{name}, version {}", version.version));
    Ok((found, folder))
}
