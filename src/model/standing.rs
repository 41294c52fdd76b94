//! Whether a run still stands, and what that is worked out from (docs/runs.md).

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{EnvironmentDigest, Limits, OracleDigest, Reason, Report, StatedLimits, is_default, words};

words! {
    State {
        Valid = "valid",
        Stale = "stale",
    }
}

/// Whether a new run of the same candidate would have the same binding.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RunStanding {
    pub state: State,
    pub reasons: Vec<Reason>,
    /// Descriptions of the reasons, which name the case or the limit concerned. Only staff see them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
}

impl State {
    pub fn of(reasons: &[Reason]) -> Self {
        if reasons.is_empty() { Self::Valid } else { Self::Stale }
    }
}

impl RunStanding {
    pub fn of(reasons: Vec<Reason>) -> Self {
        Self { state: State::of(&reasons), reasons, details: Vec::new() }
    }
}

/// The limits that a run or a review used instead of its problem's.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Overrides {
    pub limits: StatedLimits,
    /// The problem's own limits at that time.
    pub problem_limits: Limits,
}

impl Overrides {
    /// Returns `None` if no limit is stated.
    pub fn of(limits: StatedLimits, problem_limits: Limits) -> Option<Self> {
        (!is_default(&limits)).then_some(Self { limits, problem_limits })
    }

    /// Returns the overrides that still apply, given the problem's current limits. An override is dropped if the
    /// problem's value has changed, so that it does not hide that change.
    pub fn still_applying(&self, now: &Limits) -> StatedLimits {
        let (own, then) = (self.limits, &self.problem_limits);
        StatedLimits {
            cpu: own.cpu.filter(|_| now.cpu == then.cpu),
            wall: own.wall.filter(|_| now.wall == then.wall),
            memory: own.memory.filter(|_| now.memory == then.memory),
            output: own.output.filter(|_| now.output == then.output),
            pids: own.pids.filter(|_| now.pids == then.pids),
            open_files: own.open_files.filter(|_| now.open_files == then.open_files),
        }
    }
}

/// The runs that differ only in their candidates. They always have the same standing, so it is worked out once for all.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cohort {
    pub language: String,
    /// This is `None` for the runs that are not of a stored problem, and so have no standing.
    pub terms: Option<Terms>,
}

/// What a run of a stored problem was judged on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub problem: String,
    /// This and `oracle` are `None` for a JE run whose plan was lost.
    pub version: Option<u32>,
    #[serde(default)]
    pub draft: bool,
    pub oracle: Option<OracleDigest>,
    pub environment: EnvironmentDigest,
    pub overrides: Option<Overrides>,
}

impl Cohort {
    pub fn of(report: &Report, overrides: Option<Overrides>) -> Self {
        let &Report { version, draft, binding, .. } = report;
        let (oracle, environment) = (binding.oracle, binding.environment);
        let terms = |problem| Terms { problem, version, draft, oracle, environment, overrides };
        Self { language: report.language.clone(), terms: report.problem.clone().map(terms) }
    }
}
