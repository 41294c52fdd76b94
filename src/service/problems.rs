//! Adds, lists and compares the versions of problems.

use std::collections::BTreeSet;

use tokio::task::block_in_place;

use super::caller::Caller;
use super::checks::{check_label, current, draft, version};
use super::contents::FilePairs;
use super::error::{Result, ServiceError};
use super::paging::PageRequest;
use crate::api::{
    AddOptions, AddOutcome, Added, AtVersion, Between, ListedProblem, ProblemContent, ProblemDetail, ProblemDiff,
    Problems, ShownFiles, WithContent,
};
use crate::model::{AuditInfo, HistoryEvent, Problem, Right, Version, is_plain_path};
use crate::rules::changes;
use crate::store::{ListedVersion, Tables};

impl Caller {
    /// Unlike most methods, this does not block, because it waits for the validators.
    pub async fn add_problem(&self, name: &str, content: ProblemContent, options: &AddOptions) -> Result<Added> {
        check_label("problem's name", name)?;
        if name.contains('/') || !is_plain_path(name) {
            return Err(ServiceError::InvalidName {
                kind: "problem's name",
                name: name.to_owned(),
                reason: "would be taken for a path",
            });
        }
        self.settings.config.resolve_limits(None, content.limits)?;
        check_names(&content).map_err(ServiceError::InvalidProblem)?;
        // The intake holds the blobs until the version refers to them.
        let mut intake = self.intake();
        let as_draft = options.draft || self.settings.config.require_review;
        let (problem, is_change) = block_in_place(|| {
            let problem = intake.problem(content)?;
            self.check_calls(&problem)?;
            let known = self.store().read(|tables| tables.problems(Some(problem.digest()), true, "", u32::MAX))?;
            let is_unchanged =
                |it: &ListedVersion| it.version.problem == name && (as_draft || it.draft != Some(it.version.version));
            Ok::<_, ServiceError>((problem, !known.iter().any(is_unchanged)))
        })?;
        let warnings = if is_change && !options.skip_validators { self.validate(&problem).await? } else { Vec::new() };
        block_in_place(|| {
            let act = self.act();
            let added = self.store().write(|tables| self.add_version(tables, &act, name, &problem, as_draft))?;
            if added.outcome != AddOutcome::Unchanged {
                self.note_version_change();
            }
            Ok(Added { warnings: [warnings, added.warnings].concat(), ..added })
        })
    }

    fn add_version(
        &self,
        tables: &Tables<'_>,
        act: &AuditInfo,
        name: &str,
        problem: &Problem,
        as_draft: bool,
    ) -> Result<Added> {
        let (content, oracle) = (problem.digest(), problem.oracle().digest());
        let (before, versions) = (tables.current(name)?, tables.versions(name)?);
        let retired = before.iter().filter(|it| it.retired.is_some());
        let warnings =
            retired.map(|_| format!("{name:?} is retired, and takes no submissions until it is published")).collect();
        let (old_draft, before) = (before.as_ref().and_then(|it| it.draft), before.filter(|it| !it.is_draft()));
        let changes = before.iter().flat_map(|before| changes::of_problem(&before.problem, problem)).collect();
        let (version, outcome) = match versions.iter().find(|version| version.content == content).cloned() {
            Some(old) if before.as_ref().is_some_and(|before| before.version == old) => (old, AddOutcome::Unchanged),
            Some(old) if as_draft && old_draft == Some(old.version) => (old, AddOutcome::Unchanged),
            Some(old) if old_draft == Some(old.version) => (old, AddOutcome::Published),
            Some(old) => (old, AddOutcome::Restored),
            None => {
                let (version, total) = (versions.last().map_or(1, |last| last.version + 1), problem.cases.len());
                let new = Version { problem: name.to_owned(), version, oracle, content, total, added: act.clone() };
                tables.add_version(&new, problem)?;
                (new, AddOutcome::Added)
            }
        };
        let (number, draft) = (version.version, as_draft && before.as_ref().is_none_or(|it| it.version != version));
        let event = match outcome {
            _ if draft => HistoryEvent::DraftAdded { version: number, oracle },
            AddOutcome::Added => HistoryEvent::VersionAdded { version: number, oracle },
            AddOutcome::Published => HistoryEvent::Published { version: number, oracle },
            _ => HistoryEvent::VersionRestored { version: number, oracle },
        };
        let mut closed_budgets = Vec::new();
        if outcome != AddOutcome::Unchanged {
            let since = tables.log(act, Some(name), event)?;
            match draft {
                true => tables.make_draft(&version, since)?,
                false => closed_budgets = self.make_current(tables, act, &version, problem, since)?,
            }
        }
        Ok(Added { version, outcome, draft, changes, closed_budgets, warnings })
    }

    pub fn problems(&self, query: &WithContent) -> Result<Problems> {
        let page = PageRequest::<String>::new(query.limit, &query.after)?;
        let (after, with_drafts) = (page.after.as_deref().unwrap_or(""), self.may(Right::Audit));
        let mut found =
            self.store().read(|tables| tables.problems(query.content, with_drafts, after, page.to_read()))?;
        let next = page.cut(&mut found, |it| it.version.problem.clone());
        let listed = |ListedVersion { version, state, draft }| ListedProblem { version, state, draft };
        Ok(Problems { problems: found.into_iter().map(listed).collect(), next })
    }

    pub fn problem(&self, name: &str, at: &AtVersion) -> Result<ProblemDetail> {
        self.store().read(|tables| {
            let now = current(tables, name)?;
            let number = match at.version {
                Some(number) => number,
                None if at.draft => draft(tables, name)?.version.version,
                None => now.version.version,
            };
            let ((version, holds), versions) = (version(tables, name, number)?, tables.versions(name)?);
            Ok(ProblemDetail {
                version,
                holds,
                current: now.version.version,
                draft: now.draft,
                state: now.state(),
                versions,
            })
        })
    }

    pub fn diff(&self, name: &str, between: Between) -> Result<ProblemDiff> {
        let ((from, old), (to, new)) = self.store().read(|tables| {
            let now = if between.draft { draft(tables, name)? } else { current(tables, name)? };
            let to = between.to.unwrap_or(now.version.version);
            let from = between.from.or(now.previous).unwrap_or(now.version.version);
            Ok::<_, ServiceError>(((from, version(tables, name, from)?.1), (to, version(tables, name, to)?.1)))
        })?;
        let contents = match self.may(Right::Inspect) {
            true => FilePairs::of_problems(&old, &new).show(&self.store().blobs)?,
            false => ShownFiles::default(),
        };
        Ok(ProblemDiff { problem: name.to_owned(), from, to, changes: changes::of_problem(&old, &new), contents })
    }
}

/// Case names must be unique, because changes are reported by name. Solutions must have plain paths, because they are
/// exported under those paths.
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
