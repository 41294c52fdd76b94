//! Whether a run becomes a result, and whether a result still stands (docs/ledger.md).

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{
    Accepted, Binding, CandidateDigest, Digest, EnvironmentDigest, OracleDigest, Reason, Report, Review, Verdict,
};

/// What a caller asks to have recorded. What it states is only checked, and never stored.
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

/// What a review's problem, names and toolchain come to now.
pub struct Present {
    /// The content that each of the review's names holds, or `None` for an example that is gone.
    pub named: Vec<Option<Digest>>,
    pub oracle: OracleDigest,
    /// `None` if the daemon can no longer give one, as when the toolchain is gone.
    pub environment: Option<EnvironmentDigest>,
}

#[derive(Clone, Copy)]
pub enum RunState<'a> {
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

/// All that speaks against a claim under a new id. With nothing, it is accepted.
pub fn objections(claim: &Claim, review: Option<(&Review, &Present)>, run: RunState<'_>) -> Vec<Reason> {
    let mut reasons = match run {
        RunState::Unknown => vec![Reason::UnknownRun],
        RunState::Unfinished => vec![Reason::RunUnfinished],
        RunState::Finished(report) => those([
            (report.verdict == Verdict::JudgeError, Reason::JudgeError),
            (report.was_cut_short(), Reason::RunCutShort),
            (report.binding.oracle.is_none(), Reason::NoOracle),
            (claim.verdict.is_some_and(|verdict| verdict != report.verdict), Reason::VerdictMismatch),
            (!claim.binding.fits(&report.binding), Reason::BindingMismatch),
        ]),
    };
    match (review, run) {
        (None, _) => reasons.push(Reason::UnknownReview),
        (Some((review, present)), RunState::Finished(report)) if report.binding == review.binding => {
            reasons.extend(staleness(review, present));
        }
        (Some((review, _)), run) => {
            if let RunState::Finished(report) = run {
                reasons.extend(differences(&review.binding, &report.binding));
            }
            reasons.extend(review.revoked.is_some().then_some(Reason::ReviewRevoked));
        }
    }
    reasons
}

/// Why a review, and every result under it, no longer stands.
pub fn staleness(review: &Review, present: &Present) -> Vec<Reason> {
    those([
        (present.named.iter().any(|&content| content != Some(review.content)), Reason::CandidateChanged),
        (Some(present.oracle) != review.binding.oracle, Reason::OracleChanged),
        (present.environment != Some(review.binding.environment), Reason::EnvironmentChanged),
        (review.revoked.is_some(), Reason::ReviewRevoked),
    ])
}

pub fn differences(old: &Binding, new: &Binding) -> Vec<Reason> {
    those([
        (old.candidate != new.candidate, Reason::CandidateChanged),
        (old.oracle != new.oracle, Reason::OracleChanged),
        (old.environment != new.environment, Reason::EnvironmentChanged),
    ])
}

fn those<const N: usize>(rows: [(bool, Reason); N]) -> Vec<Reason> {
    rows.into_iter().filter_map(|(holds, reason)| holds.then_some(reason)).collect()
}
