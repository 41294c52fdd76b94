//! Decides whether a run may become a result, and whether a result is still valid (docs/ledger.md).

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{
    Accepted, Binding, CandidateDigest, Digest, EnvironmentDigest, OracleDigest, Reason, Report, Review, Verdict,
};

/// A request to record a run as a result. The verdict and the binding in it are only checked against the run, and never
/// stored.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Claim {
    /// The caller's own id for the result.
    pub result: String,
    pub review: String,
    pub run: String,
    pub verdict: Option<Verdict>,
    #[serde(default)]
    pub binding: StatedBinding,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct StatedBinding {
    pub candidate: Option<CandidateDigest>,
    pub oracle: Option<OracleDigest>,
    pub environment: Option<EnvironmentDigest>,
}

/// The current digests of a review's names, its problem's oracle and its environment.
pub struct CurrentDigests {
    /// The current content under each of the review's names, or `None` for an example that no longer exists.
    pub named: Vec<Option<Digest>>,
    pub oracle: OracleDigest,
    /// This is `None` if the daemon can no longer build the environment, for example because the toolchain is gone.
    pub environment: Option<EnvironmentDigest>,
}

#[derive(Clone, Copy)]
pub enum ClaimedRun<'a> {
    Unknown,
    Unfinished,
    Finished(&'a Report),
}

impl StatedBinding {
    pub fn fits(&self, binding: &Binding) -> bool {
        self.candidate.is_none_or(|digest| digest == binding.candidate)
            && self.oracle.is_none_or(|digest| Some(digest) == binding.oracle)
            && self.environment.is_none_or(|digest| digest == binding.environment)
    }
}

/// Whether a claim under the id of a stored result is that same result again.
pub fn is_duplicate(claim: &Claim, kept: &Accepted) -> bool {
    (&claim.run, &claim.review) == (&kept.run, &kept.review)
        && claim.verdict.is_none_or(|verdict| verdict == kept.verdict)
        && claim.binding.fits(&kept.binding)
}

/// Returns every reason to refuse a claim with a new id. The claim is accepted if there is none.
pub fn objections(claim: &Claim, review: Option<(&Review, &CurrentDigests)>, run: ClaimedRun<'_>) -> Vec<Reason> {
    let mut reasons = match run {
        ClaimedRun::Unknown => vec![Reason::UnknownRun],
        ClaimedRun::Unfinished => vec![Reason::RunUnfinished],
        ClaimedRun::Finished(report) => reasons_that_hold([
            (report.verdict == Verdict::JudgeError, Reason::JudgeError),
            (report.was_cut_short(), Reason::RunCutShort),
            (report.binding.oracle.is_none(), Reason::NoOracle),
            (claim.verdict.is_some_and(|verdict| verdict != report.verdict), Reason::VerdictMismatch),
            (!claim.binding.fits(&report.binding), Reason::BindingMismatch),
        ]),
    };
    match (review, run) {
        (None, _) => reasons.push(Reason::UnknownReview),
        (Some((review, present)), ClaimedRun::Finished(report)) if report.binding == review.binding => {
            reasons.extend(staleness(review, present));
        }
        (Some((review, _)), run) => {
            if let ClaimedRun::Finished(report) = run {
                reasons.extend(differences(&review.binding, &report.binding));
            }
            reasons.extend(review.revoked.is_some().then_some(Reason::ReviewRevoked));
        }
    }
    reasons
}

/// Returns the reasons why a review, and every result under it, is stale.
pub fn staleness(review: &Review, present: &CurrentDigests) -> Vec<Reason> {
    let has_moved = present.named.iter().any(|&content| content != Some(review.content));
    let mut reasons = reasons_that_hold([(has_moved, Reason::CandidateChanged)]);
    reasons.extend(run_staleness(review.binding.oracle, review.binding.environment, present));
    reasons.extend(review.revoked.is_some().then_some(Reason::ReviewRevoked));
    reasons
}

/// Returns the reasons why a run with these digests is stale. A run has no name and no review that could change.
pub fn run_staleness(
    oracle: Option<OracleDigest>,
    environment: EnvironmentDigest,
    present: &CurrentDigests,
) -> Vec<Reason> {
    reasons_that_hold([
        (Some(present.oracle) != oracle, Reason::OracleChanged),
        (present.environment != Some(environment), Reason::EnvironmentChanged),
    ])
}

pub fn differences(old: &Binding, new: &Binding) -> Vec<Reason> {
    reasons_that_hold([
        (old.candidate != new.candidate, Reason::CandidateChanged),
        (old.oracle != new.oracle, Reason::OracleChanged),
        (old.environment != new.environment, Reason::EnvironmentChanged),
    ])
}

fn reasons_that_hold<const N: usize>(rows: [(bool, Reason); N]) -> Vec<Reason> {
    rows.into_iter().filter_map(|(holds, reason)| holds.then_some(reason)).collect()
}
