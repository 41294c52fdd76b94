//! Publishes and discards drafts, and retires problems.

use super::caller::Caller;
use super::checks::{self, current, draft};
use super::environments::Environments;
use super::error::{Result, ServiceError};
use super::results::review_of;
use super::standing::ProblemNow;
use crate::api::{ListedProblem, PublishRequest, Published};
use crate::model::{Accepted, AuditInfo, HistoryEvent, Problem, Review, Verdict, Version, is_default};
use crate::rules::accept::staleness;
use crate::rules::changes;
use crate::store::{CurrentVersion, Tables};

impl Caller {
    /// Makes the draft the current version, and opens a retired problem again. Publishing again changes nothing.
    pub fn publish(&self, name: &str, request: &PublishRequest) -> Result<Published> {
        let (act, mut environments) = (self.act(), Environments::new(self));
        let require_review = self.settings.config.require_review;
        // The environments are looked up first, because toolchains are files on disk, which no transaction covers.
        if require_review {
            self.store().read(|tables| {
                let now = ProblemNow::of(&self.settings, tables, waiting(tables, name)?);
                let results = reference_results(tables, &now)?;
                results.iter().for_each(|(_, review)| environments.resolve(&review.language, &now.oracle.judging));
                Ok::<_, ServiceError>(())
            })?;
        }
        let published = self.store().write(|tables| {
            let now = ProblemNow::of(&self.settings, tables, waiting(tables, name)?);
            let CurrentVersion { version, problem, retired, .. } = &now.current;
            let (number, published) = (version.version, now.current.is_draft() || retired.is_some());
            if let Some(stated) = request.version.filter(|&stated| stated != number) {
                return Err(ServiceError::VersionNotWaiting { problem: name.to_owned(), waiting: number, stated });
            }
            if published && require_review && approval(tables, &now, &environments)?.is_none() {
                let author = version.added.who();
                return Err(ServiceError::ReviewRequired { problem: name.to_owned(), version: number, author });
            }
            let (changes, mut closed_budgets) =
                (changes::of_problem(&current(tables, name)?.problem, problem), Vec::new());
            if published {
                let since = tables.log(
                    &act,
                    Some(name),
                    HistoryEvent::Published { version: number, oracle: version.oracle },
                )?;
                if now.current.is_draft() {
                    closed_budgets = self.make_current(tables, &act, version, problem, since)?;
                }
                tables.set_retired(name, None)?;
            }
            Ok(Published { version: version.clone(), published, changes, closed_budgets })
        })?;
        self.note_version_change();
        Ok(published)
    }

    pub fn discard_draft(&self, name: &str) -> Result<ListedProblem> {
        let act = self.act();
        let listed = self.store().write(|tables| {
            let draft = draft(tables, name)?;
            if draft.previous.is_none() {
                return Err(ServiceError::OnlyVersionIsDraft(name.to_owned()));
            }
            tables.log(&act, Some(name), HistoryEvent::DraftDiscarded { version: draft.version.version })?;
            tables.discard_draft(name)?;
            listed(tables, name)
        })?;
        self.note_version_change();
        Ok(listed)
    }

    /// Retiring a problem again changes nothing.
    pub fn retire(&self, name: &str) -> Result<ListedProblem> {
        let act = self.act();
        self.store().write(|tables| {
            let now = current(tables, name)?;
            if now.retired.is_none() {
                let since = tables.log(&act, Some(name), HistoryEvent::Retired { version: now.version.version })?;
                tables.set_retired(name, Some(since))?;
            }
            listed(tables, name)
        })
    }

    /// `since` is the entry of the history that records this. Returns the budgets that the change has closed.
    pub(super) fn make_current(
        &self,
        tables: &Tables<'_>,
        act: &AuditInfo,
        version: &Version,
        problem: &Problem,
        since: u32,
    ) -> Result<Vec<String>> {
        let name = &version.problem;
        tables.make_current(version, since)?;
        // A solution is often reviewed before the version that contains it is added. Those reviews are linked to it now.
        for (number, review) in tables.reviews_of_no_example(name)? {
            let example = problem.example(review.content, review.name.as_deref(), &review.source);
            example.iter().try_for_each(|example| tables.adopt(number, name, example))?;
        }
        self.close_moved_budgets(tables, act, name, problem)
    }
}

/// Returns the version that publishing would make current.
fn waiting(tables: &Tables<'_>, name: &str) -> Result<CurrentVersion> {
    tables.draft(name)?.map_or_else(|| current(tables, name), Ok)
}

pub(super) fn listed(tables: &Tables<'_>, name: &str) -> Result<ListedProblem> {
    let now = current(tables, name)?;
    Ok(ListedProblem { state: now.state(), draft: now.draft, version: now.version })
}

/// Returns the results that would approve the version if they were valid for it: a reference solution got AC, and the
/// reviewer is not an author. The authors are who first added the version, who made it the draft, and who added the version
/// that was reviewed.
pub(super) fn reference_results(tables: &Tables<'_>, now: &ProblemNow<'_>) -> Result<Vec<(Accepted, Review)>> {
    let CurrentVersion { version, problem, since, .. } = &now.current;
    let drafter = now.current.is_draft().then(|| tables.act(*since)).transpose()?;
    let authors: Vec<_> = drafter.iter().chain([&version.added]).map(|act| &act.principal).collect();
    let (references, mut found): (Vec<_>, _) = (problem.references().map(|(_, content)| content).collect(), Vec::new());
    for (_, result) in tables.results(&version.problem, 0, u32::MAX)? {
        if result.verdict == Verdict::Accepted {
            let review = review_of(tables, &result)?;
            let reviewer = &review.reviewed.principal;
            if references.contains(&review.content) && !authors.contains(&reviewer) {
                let (reviewed, then) = checks::version(tables, &review.problem, review.version)?;
                // The digests do not cover these, so an old review could otherwise approve making every case a sample.
                if reviewed.added.principal != *reviewer && has_same_safeguards(&then, problem) {
                    found.push((result, review));
                }
            }
        }
    }
    Ok(found)
}

fn has_same_safeguards(a: &Problem, b: &Problem) -> bool {
    let samples = |problem: &Problem| problem.cases.iter().map(|case| case.sample).collect::<Vec<_>>();
    samples(a) == samples(b) && a.validators == b.validators
}

/// Returns the id of a result that approves the version. `environments` must have been resolved for the
/// `reference_results`.
pub(super) fn approval(
    tables: &Tables<'_>,
    now: &ProblemNow<'_>,
    environments: &Environments<'_>,
) -> Result<Option<String>> {
    for (result, review) in reference_results(tables, now)? {
        if staleness(&review, &now.situation(&review, environments)?.present).is_empty()
            // A pass under other limits, or with only some of the points, does not show that the problem can be solved.
            && is_default(&now.limits(&review.language, review.overrides())?)
            && tables.run(&result.run)?.is_some_and(|run| run.report.passed_in_full())
        {
            return Ok(Some(result.result));
        }
    }
    Ok(None)
}
