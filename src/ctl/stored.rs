//! Finds the stored problem or solution that a command-line argument refers to.

use std::path::{Path, PathBuf};

use super::flags::CandidateFlags;
use super::session::Session;
use super::{pins, requests};
use crate::api::{AtVersion, ProblemDetail, Source};
use crate::api::{Code, Fault, Problems, WithContent};
use crate::client::route;
use crate::import::{ComparisonOverride, Options};
use crate::model::Program;
use crate::model::{Priority, StatedLimits};
use crate::rules::abbreviated_list;

impl Session {
    /// Returns the name of a stored problem. The user can give a folder in place of the name, if its content equals the
    /// current version or the draft of exactly one stored problem. That version's number is then returned too.
    pub async fn stored(&self, problem: &Path) -> Result<(String, Option<u32>), Fault> {
        if let Some(name) = requests::name(problem)? {
            return Ok((name, None));
        }
        // The package is only looked up, so it may be of any kind that could have been stored.
        let testlib = std::env::var_os("JUDGED_TESTLIB").map(PathBuf::from);
        let options = Options { format: None, testlib, allow_weaker: true };
        let mut package =
            requests::package(problem, &options, &ComparisonOverride::default(), StatedLimits::default())?;
        self.settle(&mut package, StatedLimits::default(), Priority::Live).await?;
        let content = package.problem_to_store();
        let query = WithContent { content: Some(content.digest()), ..WithContent::default() };
        let listed: Problems = self.client.list("/v1/problems", &query).await?;
        let mut found: Vec<_> = listed.problems.into_iter().map(|it| it.version).collect();
        if pins::needs_a_limit(&package, StatedLimits::default()) {
            let (all, oracle): (Problems, _) =
                (self.client.list("/v1/problems", &WithContent::default()).await?, package.problem.oracle().digest());
            for listed in all.problems.iter().filter(|it| it.version.oracle == oracle || it.draft.is_some()) {
                let pinned = self.pinned_version(&listed.version.problem, &content).await?;
                found.extend(pinned.map(|it| it.version));
            }
        }
        let names = found.iter().map(|version| version.problem.as_str()).collect::<Vec<_>>().join(", ");
        match &found[..] {
            [version] => Ok((version.problem.clone(), Some(version.version))),
            [] => Err(Code::BadInput.fault(format!(
                "{0} is not the current version of any stored problem: give the problem's name, or store it with `judgectl problem add NAME {0}`",
                problem.display()
            ))),
            _ => Err(Code::BadInput.fault(format!("{} is stored as each of {names}: name one", problem.display()))),
        }
    }

    /// Returns an example solution of a stored problem as a source, and the number of the version that it is from.
    pub async fn stored_solution(
        &self,
        name: &str,
        at: &AtVersion,
        candidate: &CandidateFlags,
    ) -> Result<(Source, u32), Fault> {
        let ProblemDetail { version, holds, .. } = self.client.get(&route("/v1/problems/{}", name), at).await?;
        let path = candidate.source.to_string_lossy();
        let (path, examples) = (path.trim_end_matches('/'), holds.examples());
        if !examples.contains_key(path) {
            let known = if examples.is_empty() { "none".to_owned() } else { abbreviated_list(examples.keys()) };
            return Err(Code::BadInput.fault(format!(
                "cannot read {path}: there is no such file, and no such solution in version {} of {name}, which has {known}",
                version.version
            )));
        }
        let program = Program { files: holds.example_files(path), language: None, entry: candidate.entry.clone() };
        Ok((Source::new(path.rsplit('/').next().unwrap_or(path).to_owned(), program), version.version))
    }

    pub async fn maybe_stored(&self, problem: &Option<PathBuf>) -> Result<Option<String>, Fault> {
        match problem {
            Some(problem) => Ok(Some(self.stored(problem).await?.0)),
            None => Ok(None),
        }
    }
}
