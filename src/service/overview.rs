//! Sums up the queue, and where a problem stands: its versions, its runs, and the reviews that are still valid.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use super::caller::Caller;
use super::checks::current;
use super::environments::Environments;
use super::error::{Result, ServiceError};
use super::examples::run_for;
use super::jobs::new_job;
use super::publishing::listed;
use super::standing::ProblemNow;
use crate::api::{ListedProblem, Pending, RunState};
use crate::model::{Accepted, Principal, Review, Right, RunFilter, State, Verdict, Version};
use crate::rules::accept::staleness;
use crate::store::RunSearch;

/// How many of a problem's runs the caller can find, without those that a rejudge has replaced.
pub struct RunCounts {
    pub valid: u32,
    pub stale: u32,
}

pub struct ValidReview {
    pub review: Review,
    /// The newest result that was accepted under the review.
    pub result: Option<Accepted>,
    /// The id and the verdict of a run that could be accepted under the review.
    pub run: Option<(String, Verdict)>,
}

/// One principal's unfinished runs.
#[derive(Default)]
pub struct QueueLoad {
    pub running: usize,
    pub waiting: usize,
    /// When the oldest of them was admitted.
    pub oldest: String,
}

impl Caller {
    /// Counts the runs that `queue` would list.
    pub fn queue_by_principal(&self) -> BTreeMap<Principal, QueueLoad> {
        let mut loads = BTreeMap::<_, QueueLoad>::new();
        for Pending { admission, state, .. } in self.service.scheduler.describe_all() {
            let load = loads.entry(admission.principal).or_default();
            *(if state == RunState::Running { &mut load.running } else { &mut load.waiting }) += 1;
            if load.oldest.is_empty() || admission.admitted < load.oldest {
                load.oldest = admission.admitted;
            }
        }
        loads.retain(|principal, _| *principal == self.principal || self.may(Right::Audit));
        loads
    }

    /// Returns the problem's current version and all its versions, without their contents.
    pub fn versions(&self, name: &str) -> Result<(ListedProblem, Vec<Version>)> {
        self.store().read(|tables| Ok((listed(tables, name)?, tables.versions(name)?)))
    }

    pub fn run_counts<'a>(&self, problems: impl Iterator<Item = &'a str>) -> Result<Vec<RunCounts>> {
        self.record_standings(Duration::ZERO)?;
        let count = |problem: &str, state| {
            let filter = self.checked_filter(in_state(problem, state))?;
            let search = RunSearch { replaced: Some(false), ..RunSearch::of(&filter) };
            Ok::<_, ServiceError>(self.store().read(|tables| tables.count(&search))?)
        };
        problems.map(|it| Ok(RunCounts { valid: count(it, State::Valid)?, stale: count(it, State::Stale)? })).collect()
    }

    /// Returns how many runs a job would choose, if it were started now for the problem's stale runs.
    pub fn count_to_rejudge(&self, problem: &str) -> Result<u32> {
        let (filter, act) = (self.checked_filter(in_state(problem, State::Stale))?, self.act());
        self.record_standings(Duration::ZERO)?;
        self.store().read(|tables| Ok(new_job(tables, filter, act, None)?.job.total))
    }

    /// Returns the problem's reviews under which a run could be accepted now, oldest first.
    pub fn valid_reviews(&self, problem: &str) -> Result<Vec<ValidReview>> {
        self.store().read(|tables| {
            current(tables, problem)?;
            let results = tables.results(problem, 0, u32::MAX)?.into_iter();
            let mut results: HashMap<_, _> = results.map(|(_, result)| (result.review.clone(), result)).collect();
            let (mut environments, mut versions, mut valid) = (Environments::new(self), [None, None], Vec::new());
            for (_, review) in tables.reviews(Some(problem), 0, u32::MAX)? {
                let now = ProblemNow::cached_for(&mut versions, &self.settings, tables, &review)?;
                environments.resolve(&review.language, &now.oracle.judging);
                if staleness(&review, &now.situation(&review, &environments)?.present).is_empty() {
                    let run = run_for(tables, problem, &review.binding)?.map(|run| (run.run, run.verdict));
                    let run = run.filter(|(_, verdict)| *verdict != Verdict::JudgeError);
                    valid.push(ValidReview { result: results.remove(&review.review), run, review });
                }
            }
            Ok(valid)
        })
    }
}

fn in_state(problem: &str, state: State) -> RunFilter {
    RunFilter { problem: Some(problem.to_owned()), state: Some(state), ..RunFilter::default() }
}
