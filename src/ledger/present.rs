//! What has become of a review's problem, names and toolchain, and how to say so.

use std::collections::{BTreeMap, HashMap};

use super::{current, problems};
use crate::api::{Fault, Standing, State, Why};
use crate::judge::{Settings, Toolbox};
use crate::model::{Accepted, Allowance, Digest, Environment, Oracle, OracleDigest, Reason, Review, StatedLimits};
use crate::rules::accept::{Present, staleness};
use crate::rules::changes;
use crate::store::{Current, Tables};

/// How many changes of one kind are spelt out. `problem diff` has them all.
const MOST_CHANGES: usize = 20;

/// One problem, as a transaction sees it.
pub(super) struct Now<'a> {
    settings: &'a Settings,
    tables: &'a Tables<'a>,
    pub current: Current,
    pub oracle: Oracle,
    digest: OracleDigest,
    pub allowance: Allowance,
    examples: BTreeMap<String, Digest>,
    /// The words for the oracle's changes since each version, which many results share.
    since: HashMap<(u32, Option<OracleDigest>), Vec<String>>,
}

/// What a name holds.
pub(super) struct Named {
    pub name: String,
    /// `None` for an example that is gone, with its content under no other path.
    pub content: Option<Digest>,
    /// The review that gave it this content, unless the current version did.
    pub review: Option<Review>,
    /// The entry of the history that did.
    pub since: u32,
}

pub(super) struct Situation {
    pub present: Present,
    /// Those of the review's names that hold other content.
    pub moved: Vec<Named>,
    environment: Result<Environment, Fault>,
}

impl<'a> Now<'a> {
    pub fn of(settings: &'a Settings, tables: &'a Tables<'a>, problem: &str) -> Result<Self, Fault> {
        let current = current(tables, problem)?;
        let oracle = current.problem.oracle();
        let (allowance, examples) = (current.problem.allowance(), current.problem.examples());
        Ok(Self {
            settings,
            tables,
            digest: oracle.digest(),
            allowance,
            examples,
            oracle,
            current,
            since: HashMap::new(),
        })
    }

    /// `toolbox` is stocked for the review's language and this problem.
    pub fn situation(&self, review: &Review, toolbox: &Toolbox) -> Result<Situation, Fault> {
        let limits =
            self.limits(review).and_then(|own| self.settings.run_limits(&review.language, own, &self.allowance));
        let environment =
            limits.and_then(|limits| toolbox.environment(&review.language, &limits, &self.oracle.judging));
        let mut named = Vec::new();
        for name in review.names() {
            named.extend(self.named(name, review)?);
        }
        let present = Present {
            named: named.iter().map(|named| named.content).collect(),
            oracle: self.digest,
            environment: environment.as_ref().ok().map(Environment::digest),
        };
        named.retain(|named| named.content != Some(review.content));
        Ok(Situation { present, moved: named, environment })
    }

    /// What a run would have to state now, to be the run that the review had in mind.
    pub fn limits(&self, review: &Review) -> Result<StatedLimits, Fault> {
        let own = self.settings.run_limits(&review.language, StatedLimits::default(), &self.allowance)?;
        Ok(review.overrides(&own.common))
    }

    pub fn standing(&mut self, result: Accepted, review: &Review, situation: &Situation) -> Result<Standing, Fault> {
        let mut why = Why { reasons: staleness(review, &situation.present), details: Vec::new() };
        for &reason in &why.reasons {
            why.details.extend(self.words(reason, review, situation)?);
        }
        let state = if why.reasons.is_empty() { State::Valid } else { State::Stale };
        Ok(Standing { result: Accepted { name: review.name.clone(), ..result }, state, why, limits: review.limits })
    }

    /// For one of the reasons that `staleness` gave.
    pub fn words(&mut self, reason: Reason, review: &Review, situation: &Situation) -> Result<Vec<String>, Fault> {
        let moved = |Named { name, review: giver, content, .. }: &Named| match giver {
            Some(giver) => format!("{name}: other content since the review {}", giver.review),
            None if content.is_none() => format!("solution {name}: not in version {}", self.current.version.version),
            None => format!("solution {name}: other content in version {}", self.current.version.version),
        };
        Ok(match (reason, &situation.environment) {
            (Reason::CandidateChanged, _) => situation.moved.iter().map(moved).collect(),
            (Reason::OracleChanged, _) => {
                let key = (review.version, review.binding.oracle);
                if !self.since.contains_key(&key) {
                    let changes = changes::of_oracle(&reviewed_oracle(self.tables, review)?, &self.oracle);
                    self.since.insert(key, briefly(changes));
                }
                self.since[&key].clone()
            }
            (Reason::EnvironmentChanged, Ok(now)) => {
                changes::of_environment(&self.tables.environment(review.binding.environment)?, now)
            }
            (Reason::EnvironmentChanged, Err(fault)) => vec![fault.detail.clone()],
            _ => revocation(review).into_iter().collect(),
        })
    }

    /// Of the current version and the last review to give this name content, the later one counts.
    fn named(&self, name: &str, review: &Review) -> Result<Option<Named>, Fault> {
        let named = |content, review, since| Named { name: name.to_owned(), content, review, since };
        let Current { version, since, .. } = &self.current;
        let by_version = match self.examples.get(name) {
            // An example may have moved. If it was edited as it did, its old result must not stand.
            None if review.example.as_deref() == Some(name) => {
                Some(self.examples.values().copied().find(|&it| it == review.content))
            }
            content => content.copied().map(Some),
        };
        let by_version = by_version.map(|content| named(content, None, *since));
        let by_review = self.tables.last_review_named(&version.problem, name, false)?;
        let by_review = by_review.map(|(number, review)| named(Some(review.content), Some(review), number));
        Ok(by_version.into_iter().chain(by_review).max_by_key(|named| named.since))
    }
}

/// With the names that its cases had in the version that was reviewed.
pub(super) fn reviewed_oracle(tables: &Tables<'_>, review: &Review) -> Result<Oracle, Fault> {
    let named = problems::version(tables, &review.problem, review.version)?.1.oracle();
    let stored = review.binding.oracle.map(|digest| tables.oracle(digest)).transpose()?;
    Ok(Oracle { revision: stored.map_or(named.revision, |stored| stored.revision), ..named })
}

pub(super) fn revocation(review: &Review) -> Option<String> {
    let revoked = review.revoked.as_ref()?;
    let note = revoked.note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
    Some(format!("the review was revoked by {}{note}", revoked.act))
}

pub(super) fn briefly(mut changes: Vec<String>) -> Vec<String> {
    if changes.len() > MOST_CHANGES + 1 {
        let more = changes.split_off(MOST_CHANGES).len();
        changes.push(format!("and {more} more changes to the oracle"));
    }
    changes
}
