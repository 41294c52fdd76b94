//! Lists stored runs, each with its standing.

use std::time::Duration;

use jiff::Timestamp;

use super::caller::Caller;
use super::checks::check_length;
use super::environments::Environments;
use super::error::{Missing, Result, ServiceError};
use super::paging::PageRequest;
use crate::api::{RunQuery, RunSummary, Runs};
use crate::config::principal_named;
use crate::model::{Principal, Right, RunFilter, check_labels};
use crate::rules::Viewer;
use crate::store::{RunSearch, StoredSummary, Tables};

const DEFAULT_PAGE: u32 = 20;

impl Caller {
    pub fn runs(&self, query: &RunQuery) -> Result<Runs> {
        let page = PageRequest::new(query.limit.or(Some(DEFAULT_PAGE)), &query.after)?;
        let filter = self.checked_filter(query.filter().map_err(ServiceError::InvalidLabels)?)?;
        if filter.state.is_some() {
            self.record_standings(Duration::ZERO)?;
        }
        self.store().read(|tables| {
            let search = RunSearch { replaced: query.replaced, after: page.after.as_ref(), ..RunSearch::of(&filter) };
            let mut found = tables.search(&search, page.to_read() as usize)?;
            let next = page.cut(&mut found, StoredSummary::key);
            let mut runs = self.summaries(tables, found)?;
            // A run's standing may have changed since the states were recorded a moment ago.
            runs.retain(|run| {
                filter.state.is_none_or(|state| run.standing.as_ref().is_some_and(|it| it.state == state))
            });
            Ok(Runs { runs, next })
        })
    }

    /// Returns the filter as the store needs it, and narrows it to the runs that the caller may see.
    pub(super) fn checked_filter(&self, filter: RunFilter) -> Result<RunFilter> {
        check_labels(&filter.labels).map_err(ServiceError::InvalidLabels)?;
        [&filter.problem, &filter.language, &filter.principal]
            .into_iter()
            .flatten()
            .try_for_each(|it| check_length(it))?;
        let principal = filter.principal.as_deref().map(principal_named).transpose();
        let principal = match principal.map_err(ServiceError::UnknownUser)? {
            named if self.may(Right::Audit) => named,
            Some(other) if other != self.principal => {
                return Err(self.forbid(Right::Audit, "listing another's runs", None));
            }
            _ => Some(self.principal.clone()),
        };
        // A misspelt name must not look like a problem with nothing stale.
        if let Some(name) = &filter.problem {
            let is_known = |tables: &Tables<'_>| match self.may(Right::Audit) {
                true => tables.has_problem(name),
                false => tables.is_published(name),
            };
            self.store().read(is_known)?.then_some(()).ok_or_else(|| Missing::Problem(name.clone()))?;
        }
        if let Some(Principal::Token { name }) = principal.as_ref().filter(|&it| *it != self.principal) {
            self.service.credentials.named(name).ok_or_else(|| Missing::Token(name.clone()))?;
        }
        if let Some(id) = filter.language.as_ref().filter(|&id| !self.settings.config.languages.contains_key(id)) {
            self.store()
                .read(|tables| tables.has_runs_in(id))?
                .then_some(())
                .ok_or_else(|| Missing::Language(id.clone()))?;
        }
        let [since, until] = [&filter.since, &filter.until].map(|time| time.as_deref().map(normalized).transpose());
        Ok(RunFilter { principal: principal.map(|it| it.id()), since: since?, until: until?, ..filter })
    }

    /// Adds the standing to each run, and removes what the caller may not see.
    pub(super) fn summaries(&self, tables: &Tables<'_>, runs: Vec<StoredSummary>) -> Result<Vec<RunSummary>> {
        let cohorts = runs.iter().map(|run| (run.cohort_id, &run.cohort));
        let standings = self.standings(tables, cohorts, &mut Environments::new(self), self.may(Right::Audit))?;
        let summary = |stored: StoredSummary| {
            let StoredSummary { run, finished, principal, verdict, cohort, replaced_by, outcome, .. } = stored;
            let (mut cause, mut passed, terms) = (outcome.cause, outcome.passed, cohort.terms);
            // This reveals no more about a JE than `withhold` does.
            if let Some((samples, viewer)) = outcome.samples_passed.zip(self.viewer(&principal)) {
                cause = None;
                passed = match (viewer, &terms) {
                    (Viewer::Outsider, _) => 0,
                    (Viewer::Submitter, Some(_)) => samples,
                    _ => passed,
                };
            }
            RunSummary {
                run,
                finished,
                principal,
                version: terms.as_ref().and_then(|terms| terms.version),
                draft: terms.as_ref().is_some_and(|terms| terms.draft),
                problem: terms.map(|terms| terms.problem),
                standing: standings.get(&stored.cohort_id).cloned(),
                labels: outcome.labels,
                source: outcome.source,
                language: cohort.language,
                verdict,
                cancelled: outcome.cancelled,
                cause,
                passed,
                total: outcome.total,
                score: outcome.score,
                replaces: outcome.replaces,
                replaced_by,
                replay_of: outcome.replay_of,
                trial: outcome.trial,
            }
        };
        Ok(runs.into_iter().map(summary).collect())
    }
}

/// Writes a time as the store does, so that the two can be compared as texts.
fn normalized(text: &str) -> Result<String> {
    let time = text.parse::<Timestamp>().or_else(|_| format!("{text}T00:00:00Z").parse()).ok();
    time.map(|time| format!("{time:.3}")).ok_or_else(|| ServiceError::InvalidTime(format!("{text:.60}")))
}
