//! Adds, lists and compares the versions of problems.

use std::collections::BTreeSet;

use super::{Ledger, check_label, current};
use crate::api::{AddOutcome, Added, Between, Code, Fault, ProblemContent, ProblemDetail, ProblemDiff, Problems};
use crate::model::{Digest, Happening, Problem, Version, is_plain_path};
use crate::rules::changes;
use crate::store::Tables;

impl Ledger {
    pub fn add_problem(&self, name: &str, content: ProblemContent) -> Result<Added, Fault> {
        check_label("problem's name", name)?;
        if name.contains('/') || !is_plain_path(name) {
            return Err(Code::InvalidName.fault(format!("the problem's name {name:?} would be taken for a path")));
        }
        self.settings.limits(None, content.limits)?;
        check_names(&content).map_err(|error| Code::InvalidProblem.fault(error))?;
        // It holds the blobs until the version refers to them.
        let mut intake = self.intake();
        let problem = intake.problem(content)?;
        let (content, oracle, act) = (problem.digest(), problem.oracle().digest(), self.act());

        self.store().write(|tables| {
            let (before, versions) = (tables.current(name)?, tables.versions(name)?);
            let changes = before.iter().flat_map(|before| changes::of_problem(&before.problem, &problem)).collect();
            let (version, outcome, event) = match versions.iter().find(|version| version.content == content).cloned() {
                Some(version) if before.is_some_and(|before| before.version == version) => {
                    return Ok(Added { version, outcome: AddOutcome::Unchanged, changes, closed_budgets: Vec::new() });
                }
                Some(old) => {
                    let event = Happening::VersionRestored { version: old.version, oracle };
                    (old, AddOutcome::Restored, event)
                }
                None => {
                    let (version, total) = (versions.last().map_or(1, |last| last.version + 1), problem.cases.len());
                    let new = Version { problem: name.to_owned(), version, oracle, content, total, added: act.clone() };
                    tables.add_version(&new, &problem)?;
                    (new, AddOutcome::Added, Happening::VersionAdded { version, oracle })
                }
            };
            tables.make_current(&version, tables.log(&act, Some(name), event)?)?;
            // A solution is often reviewed before the version that has it is added.
            for (number, review) in tables.reviews_of_no_example(name)? {
                let example = problem.example(review.content, review.name.as_deref(), &review.source);
                example.iter().try_for_each(|example| tables.adopt(number, name, example))?;
            }
            let closed_budgets = self.close_moved_budgets(tables, &act, name, &problem)?;
            Ok(Added { version, outcome, changes, closed_budgets })
        })
    }

    pub fn problems(&self, content: Option<Digest>) -> Result<Problems, Fault> {
        Ok(Problems { problems: self.store().read(|tables| tables.problems(content))? })
    }

    pub fn problem(&self, name: &str, number: Option<u32>) -> Result<ProblemDetail, Fault> {
        self.store().read(|tables| {
            let current = current(tables, name)?.version.version;
            let (version, holds) = version(tables, name, number.unwrap_or(current))?;
            Ok(ProblemDetail { version, holds, current, versions: tables.versions(name)? })
        })
    }

    pub fn diff(&self, name: &str, between: Between) -> Result<ProblemDiff, Fault> {
        self.store().read(|tables| {
            let now = current(tables, name)?;
            let to = between.to.unwrap_or(now.version.version);
            let from = between.from.or(now.previous).unwrap_or(now.version.version);
            let changes = changes::of_problem(&version(tables, name, from)?.1, &version(tables, name, to)?.1);
            Ok(ProblemDiff { problem: name.to_owned(), from, to, changes })
        })
    }
}

pub(super) fn version(tables: &Tables<'_>, name: &str, number: u32) -> Result<(Version, Problem), Fault> {
    tables.version(name, number)?.ok_or_else(|| Code::NotFound.fault(format!("{name:?} has no version {number}")))
}

/// A change is told by its case's name, and a solution is exported under its path.
fn check_names(problem: &ProblemContent) -> Result<(), String> {
    let mut names = BTreeSet::new();
    if let Some(case) = problem.cases.iter().find(|case| !names.insert(&case.name)) {
        return Err(format!("two cases are named {:?}", case.name));
    }
    for path in problem.solutions.keys() {
        if !is_plain_path(path) {
            return Err(format!("the solution's path {path:?} is not a plain relative path, like accepted/a.py"));
        }
        let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        if let Some(folder) = folders.find(|folder| problem.solutions.contains_key(*folder)) {
            return Err(format!("{folder:?} is both a solution and a folder of solutions"));
        }
    }
    Ok(())
}
