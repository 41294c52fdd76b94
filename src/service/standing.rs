//! Finds what has changed in the problem, the names and the toolchain since a review or a run, and describes that.

use std::collections::{BTreeMap, HashMap};

use super::checks::{current, draft, version};
use super::environments::Environments;
use super::error::Result;
use crate::api::{Explanation, Standing};
use crate::config::InvalidLimit;
use crate::engine::{PlanError, Settings};
use crate::model::{Accepted, Digest, Environment, Oracle, OracleDigest, ProblemLimits, Reason, Review, StatedLimits};
use crate::model::{EnvironmentDigest, Limits, Overrides, RunStanding, State, Terms};
use crate::rules::accept::{CurrentDigests, run_staleness, staleness};
use crate::rules::changes;
use crate::store::{CurrentVersion, Tables};

/// How many changes of one kind are listed. `problem diff` shows them all.
const MAX_CHANGES: usize = 20;

/// A problem's current version or its draft, as a transaction sees it.
pub(super) struct ProblemNow<'a> {
    settings: &'a Settings,
    tables: &'a Tables<'a>,
    pub current: CurrentVersion,
    pub oracle: Oracle,
    digest: OracleDigest,
    pub allowance: ProblemLimits,
    examples: BTreeMap<String, Digest>,
    /// Caches the descriptions of the oracle's changes since each version, because many results share them.
    since: HashMap<(u32, Option<OracleDigest>), Vec<String>>,
}

/// The content that a candidate's name refers to now.
pub(super) struct NamedContent {
    pub name: String,
    /// This is `None` for an example solution that was removed, if no other path has its content.
    pub content: Option<Digest>,
    /// The review that gave the name this content. This is `None` if the problem's current version did.
    pub review: Option<Review>,
    /// The number of the history entry that gave the name this content.
    pub since: u32,
}

pub(super) struct ReviewState {
    pub present: CurrentDigests,
    /// The review's names that now refer to other content.
    pub moved: Vec<NamedContent>,
    environment: Result<Environment, PlanError>,
}

impl<'a> ProblemNow<'a> {
    pub fn of(settings: &'a Settings, tables: &'a Tables<'a>, current: CurrentVersion) -> Self {
        let oracle = current.problem.oracle();
        let (allowance, examples) = (current.problem.allowance(), current.problem.examples());
        Self { settings, tables, digest: oracle.digest(), allowance, examples, oracle, current, since: HashMap::new() }
    }

    /// Returns the version that a review is measured against.
    pub fn of_review(settings: &'a Settings, tables: &'a Tables<'a>, review: &Review) -> Result<Self> {
        Ok(Self::of(settings, tables, reviewed_version(tables, review)?))
    }

    /// Does the same as `of_review` for many reviews of one problem. `cache` keeps its current version and its draft.
    pub fn cached_for<'c>(
        cache: &'c mut [Option<Self>; 2],
        settings: &'a Settings,
        tables: &'a Tables<'a>,
        review: &Review,
    ) -> Result<&'c mut Self> {
        Ok(match &mut cache[usize::from(review.draft)] {
            Some(now) => now,
            unread => unread.insert(Self::of_review(settings, tables, review)?),
        })
    }

    /// Returns the current state of what the review confirmed. `environments` must have been resolved for the review's
    /// language and this problem.
    pub fn situation(&self, review: &Review, environments: &Environments<'_>) -> Result<ReviewState> {
        let environment = self.environment(&review.language, review.overrides(), environments);
        let mut named = Vec::new();
        for name in review.names() {
            named.extend(self.named(name, review)?);
        }
        let present = CurrentDigests {
            named: named.iter().map(|named| named.content).collect(),
            oracle: self.digest,
            environment: environment.as_ref().ok().map(Environment::digest),
        };
        named.retain(|named| named.content != Some(review.content));
        Ok(ReviewState { present, moved: named, environment })
    }

    /// Returns the limits that a run would have to state now, in order to match what these overrides intended.
    pub fn limits(&self, language: &str, overrides: Option<Overrides>) -> Result<StatedLimits, InvalidLimit> {
        let Some(overrides) = overrides else { return Ok(StatedLimits::default()) };
        Ok(overrides.still_applying(&self.own_limits(language)?))
    }

    pub fn own_limits(&self, language: &str) -> Result<Limits, InvalidLimit> {
        Ok(self.settings.config.run_limits(language, StatedLimits::default(), &self.allowance)?.common)
    }

    /// Returns the standing of a cohort's runs. `environments` must have been resolved as for `situation`.
    pub fn standing_of_runs(
        &mut self,
        language: &str,
        terms: &Terms,
        environments: &Environments<'_>,
        with_details: bool,
    ) -> Result<RunStanding> {
        let environment = self.environment(language, terms.overrides, environments);
        let digest = environment.as_ref().ok().map(Environment::digest);
        let present = CurrentDigests { named: Vec::new(), oracle: self.digest, environment: digest };
        let mut standing = RunStanding::of(run_staleness(terms.oracle, terms.environment, &present));
        for reason in standing.reasons.iter().filter(|_| with_details) {
            standing.details.extend(match (reason, terms.version) {
                (Reason::OracleChanged, Some(version)) => self.oracle_changes(version, terms.oracle)?,
                (Reason::OracleChanged, None) => vec!["the run was judged on no oracle".to_owned()],
                _ => self.environment_changes(terms.environment, &environment)?,
            });
        }
        Ok(standing)
    }

    pub fn standing(&mut self, result: Accepted, review: &Review, situation: &ReviewState) -> Result<Standing> {
        let mut why = Explanation { reasons: staleness(review, &situation.present), details: Vec::new() };
        for &reason in &why.reasons {
            why.details.extend(self.words(reason, review, situation)?);
        }
        let state = State::of(&why.reasons);
        Ok(Standing { result: Accepted { name: review.name.clone(), ..result }, state, why, limits: review.limits })
    }

    /// Describes one of the reasons that `staleness` returned.
    pub fn words(&mut self, reason: Reason, review: &Review, situation: &ReviewState) -> Result<Vec<String>> {
        let moved = |NamedContent { name, review: giver, content, .. }: &NamedContent| match giver {
            Some(giver) => format!("{name}: other content since the review {}", giver.review),
            None if content.is_none() => format!("solution {name}: not in version {}", self.current.version.version),
            None => format!("solution {name}: other content in version {}", self.current.version.version),
        };
        Ok(match reason {
            Reason::CandidateChanged => situation.moved.iter().map(moved).collect(),
            Reason::OracleChanged => self.oracle_changes(review.version, review.binding.oracle)?,
            Reason::EnvironmentChanged => {
                self.environment_changes(review.binding.environment, &situation.environment)?
            }
            _ => revocation(review).into_iter().collect(),
        })
    }

    fn environment(
        &self,
        language: &str,
        overrides: Option<Overrides>,
        environments: &Environments<'_>,
    ) -> Result<Environment, PlanError> {
        let limits = self.settings.config.run_limits(language, self.limits(language, overrides)?, &self.allowance)?;
        environments.of_run(language, &limits, &self.oracle.judging)
    }

    fn oracle_changes(&mut self, version: u32, digest: Option<OracleDigest>) -> Result<Vec<String>> {
        if !self.since.contains_key(&(version, digest)) {
            let then = earlier_oracle(self.tables, &self.current.version.problem, version, digest)?;
            self.since.insert((version, digest), briefly(changes::of_oracle(&then, &self.oracle)));
        }
        Ok(self.since[&(version, digest)].clone())
    }

    fn environment_changes(
        &self,
        then: EnvironmentDigest,
        now: &Result<Environment, PlanError>,
    ) -> Result<Vec<String>> {
        Ok(match now {
            Ok(now) => changes::of_environment(&self.tables.environment(then)?, now),
            Err(error) => vec![error.to_string()],
        })
    }

    /// Returns what a name refers to now. Both the current version and the last review with this name can give it
    /// content, and the later of the two counts.
    fn named(&self, name: &str, review: &Review) -> Result<Option<NamedContent>> {
        let named = |content, review, since| NamedContent { name: name.to_owned(), content, review, since };
        let (version, is_draft) = (&self.current.version, self.current.is_draft());
        // A draft will be published after every review that there is now.
        let since = if is_draft { u32::MAX } else { self.current.since };
        let by_version = match self.examples.get(name) {
            // An example solution may have moved to another path. If it was also edited, its old result must become
            // stale.
            None if review.example.as_deref() == Some(name) => {
                Some(self.examples.values().copied().find(|&it| it == review.content))
            }
            content => content.copied().map(Some),
        };
        let by_version = by_version.map(|content| named(content, None, since));
        let by_review = self.tables.review_that_names(&version.problem, name, is_draft)?;
        let by_review = by_review.map(|(number, review)| named(Some(review.content), Some(review), number));
        Ok(by_version.into_iter().chain(by_review).max_by_key(|named| named.since))
    }
}

/// Returns the draft for a review of the draft, and otherwise the current version.
pub(super) fn reviewed_version(tables: &Tables<'_>, review: &Review) -> Result<CurrentVersion> {
    if review.draft { draft(tables, &review.problem) } else { current(tables, &review.problem) }
}

/// Returns the review's oracle, with the names that its cases had in the version that was reviewed.
pub(super) fn reviewed_oracle(tables: &Tables<'_>, review: &Review) -> Result<Oracle> {
    earlier_oracle(tables, &review.problem, review.version, review.binding.oracle)
}

fn earlier_oracle(tables: &Tables<'_>, problem: &str, number: u32, digest: Option<OracleDigest>) -> Result<Oracle> {
    let named = version(tables, problem, number)?.1.oracle();
    let stored = digest.map(|digest| tables.oracle(digest)).transpose()?;
    Ok(Oracle { revision: stored.map_or(named.revision, |stored| stored.revision), ..named })
}

pub(super) fn revocation(review: &Review) -> Option<String> {
    let revoked = review.revoked.as_ref()?;
    let note = revoked.note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
    Some(format!("the review was revoked by {}{note}", revoked.act))
}

pub(super) fn briefly(mut changes: Vec<String>) -> Vec<String> {
    if changes.len() > MAX_CHANGES + 1 {
        let more = changes.split_off(MAX_CHANGES).len();
        changes.push(format!("and {more} more changes to the oracle"));
    }
    changes
}
