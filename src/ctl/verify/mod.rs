//! `judgectl verify`.

mod html;
mod junit;
mod text;

use std::fs;
use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressStyle};

use super::arguments::{Arguments, Compare, LimitFlags};
use super::session::Session;
use super::terminal::{Stream, escape};
use super::{Outcome, Status, requests};
use crate::api::{Code, Fault};
use crate::import::{self, Options};
use crate::model::Priority;
use crate::verify::{Budget, Standing, Verification, Verified, Verifier};

#[derive(clap::Args)]
pub struct Verify {
    /// A package or a bank of them: a folder, zip or FPS file
    path: PathBuf,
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
    budget: Budget,
    #[command(flatten)]
    compare: Compare,
    #[command(flatten)]
    import: Options,
    #[command(flatten)]
    limits: LimitFlags,
}

type Render = fn(&Verification) -> Result<String, String>;

pub async fn perform(arguments: &Arguments, verify: &Verify) -> Outcome {
    let found = import::discover(&verify.path, &verify.import).map_err(requests::bad_input)?;
    let reports: [(_, Render); 2] = [(&verify.html, html::page), (&verify.junit, junit::report)];
    let reports: Vec<_> = reports.into_iter().filter_map(|(path, render)| Some((path.as_ref()?, render))).collect();
    let unwritable =
        |path: &PathBuf, error: String| Code::BadInput.fault(format!("cannot write {}: {error}", path.display()));
    // Before the work, and not after it.
    for (path, _) in &reports {
        fs::File::options()
            .append(true)
            .create(true)
            .open(path)
            .map_err(|error| unwritable(path, error.to_string()))?;
    }

    let session = Session::open(arguments)?;
    let style = ProgressStyle::with_template("{bar:20} {pos}/{len} problems, {elapsed}  {wide_msg}")
        .expect("the template is valid");
    let (bar, mut problems) = (ProgressBar::new(found.len() as u64).with_style(style), Vec::new());
    for found in found {
        let path = found.path.clone();
        let progress = |step: &str| bar.set_message(escape(&format!("{path}: {step}")));
        let verified = async {
            let mut package = found.read().map_err(requests::bad_input)?;
            package.release_wall_limit(verify.limits.stated());
            verify.compare.apply(&mut package.problem)?;
            session.settle(&mut package, verify.limits.stated(), Priority::Bulk).await?;
            let (client, limits) = (&session.client, verify.limits.stated());
            let verifier =
                Verifier { client, package: &package, limits, priority: Priority::Bulk, progress: &progress };
            verifier.verify(verify.mutate.then_some(&verify.budget)).await
        };
        let verified = match verified.await {
            Err(fault @ Fault { code: Code::NoDaemon, .. }) => return Err(fault),
            Err(fault) if Status::of(&fault) == Status::JudgeFailed => {
                Verified::failure(path.clone(), Standing::JudgeFailed, fault.detail)
            }
            Err(fault) => Verified::failure(path.clone(), Standing::Refused, fault.detail),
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
        Standing::Passed => Status::Passed,
        Standing::Failed => Status::NotPassed,
        Standing::Refused => Status::BadInput,
        Standing::JudgeFailed => Status::JudgeFailed,
    };
    Ok(verification.problems.iter().map(status).max().unwrap_or(Status::Passed))
}
