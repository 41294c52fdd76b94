//! Works out the standing of runs, a cohort at a time, and records when it changes.
//!
//! What is shown is always worked out from digests. The recorded states only serve to search by state, and to make events.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::caller::Caller;
use super::checks::current;
use super::environments::Environments;
use super::error::{Result, ServiceError};
use super::standing::ProblemNow;
use super::state::CohortCheck;
use crate::model::{Cohort, Environment, RunStanding, Terms};
use crate::store::{CohortId, CurrentVersion, Tables};

impl Caller {
    /// Returns the standing of each cohort that is of a stored problem.
    pub(super) fn standings<'a>(
        &self,
        tables: &Tables<'_>,
        cohorts: impl Iterator<Item = (CohortId, &'a Cohort)>,
        environments: &mut Environments<'_>,
        with_details: bool,
    ) -> Result<HashMap<CohortId, RunStanding>> {
        // A problem can be large, so each is read once, and only one is in memory at a time.
        let mut by_problem = BTreeMap::<_, (&Terms, HashMap<_, _>)>::new();
        for (id, Cohort { language, terms }) in cohorts {
            if let Some(terms) = terms {
                let key = (&terms.problem, terms.version.filter(|_| terms.draft));
                by_problem.entry(key).or_insert((terms, HashMap::new())).1.insert(id, (language, terms));
            }
        }
        let mut standings = HashMap::new();
        for (first, cohorts) in by_problem.into_values() {
            let mut now = ProblemNow::of(&self.settings, tables, measured_against(tables, first)?);
            for (id, (language, terms)) in cohorts {
                environments.resolve(language, &now.oracle.judging);
                standings.insert(id, now.standing_of_runs(language, terms, environments, with_details)?);
            }
        }
        Ok(standings)
    }

    /// Brings the recorded states up to date. The toolchains are not looked at again if that was done within `max_age`.
    pub(super) fn record_standings(&self, max_age: Duration) -> Result<()> {
        let mut last = self.service.cohort_check.lock();
        let caller = self.renewed();
        let mut check = last.take().filter(|check| check.settings.ptr_eq(&Arc::downgrade(&caller.settings)));
        if let Some(old) = check.take_if(|check| check.at.elapsed() >= max_age) {
            let now = |id| self.service.scheduler.executor().base_environment(&caller.settings, id).ok();
            let at = Instant::now();
            let is_same = old.environments.iter().all(|(id, then)| now(id).as_ref().map(Environment::digest) == *then);
            check = is_same.then_some(CohortCheck { at, ..old });
        }
        let (at, mut environments) = (Instant::now(), Environments::new(&caller));
        let (mut cohorts, standings) = self.store().read(|tables| {
            let cohorts = tables.cohorts(check.is_none())?;
            let standings =
                caller.standings(tables, cohorts.iter().map(|it| (it.id, &it.cohort)), &mut environments, false)?;
            Ok::<_, ServiceError>((cohorts, standings))
        })?;
        cohorts.retain(|cohort| !cohort.is_recorded_as(standings[&cohort.id].state));
        if !cohorts.is_empty() {
            let record = |tables: &Tables<'_>| {
                cohorts.iter().try_for_each(|it| tables.record_state(it, standings[&it.id].state))
            };
            self.store().write(record)?;
        }
        let settings = Arc::downgrade(&caller.settings);
        let mut check = check.unwrap_or(CohortCheck { settings, environments: BTreeMap::new(), at });
        // If a toolchain has changed between two looks, some states rest on each. So all are worked out again next time.
        let agrees = |(id, seen)| *check.environments.entry(id).or_insert(seen) == seen;
        if environments.digests().into_iter().all(agrees) {
            *last = Some(check);
        }
        Ok(())
    }

    /// Call this after a transaction that has changed a problem's current version or its draft.
    pub(super) fn note_version_change(&self) {
        self.service.version_changes.send_modify(|count| *count += 1);
        // The cohorts stay in doubt after a failure, which has been logged. The next reader then tries again.
        self.record_standings(Duration::MAX).ok();
    }
}

/// Returns the draft for a run on the version that is still the draft, and otherwise the current version.
pub(super) fn measured_against(tables: &Tables<'_>, terms: &Terms) -> Result<CurrentVersion> {
    let draft = if terms.draft { tables.draft(&terms.problem)? } else { None };
    match draft.filter(|draft| draft.draft == terms.version) {
        Some(draft) => Ok(draft),
        None => current(tables, &terms.problem),
    }
}
