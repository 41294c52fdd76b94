//! The oracle: the cases, and the rule that decides whether an output answers one.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Digest, Encoding, OracleDigest, words};

/// Raised by any change to `rules::compare` that can change a verdict.
const COMPARISON_REVISION: u32 = 1;

words! {
    /// How an output is compared with an answer.
    #[derive(Default)]
    Mode {
        /// Line by line, ignoring blanks at the end of a line and blank lines at the end.
        #[default]
        Lines = "lines",
        /// Word by word, ignoring all spacing.
        Tokens = "tokens",
        /// Byte by byte.
        Exact = "exact",
    }
}

/// The comparison of an oracle. With both tolerances, either suffices.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Comparison {
    #[serde(default)]
    pub mode: Mode,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub absolute_tolerance: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relative_tolerance: Option<f64>,
}

impl Comparison {
    pub fn check(&self) -> Result<(), String> {
        for tolerance in [self.absolute_tolerance, self.relative_tolerance].into_iter().flatten() {
            if self.mode != Mode::Tokens {
                return Err(format!("a tolerance needs comparison by tokens, not {}", self.mode));
            }
            if !tolerance.is_finite() || tolerance.is_sign_negative() {
                return Err(format!("a tolerance must be a finite number, zero or more, not {tolerance}"));
            }
        }
        Ok(())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Case {
    /// For people. It cannot change a verdict, so the digest leaves it out.
    pub name: String,
    pub input: Digest,
    pub answer: Digest,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Oracle {
    pub comparison: Comparison,
    pub cases: Vec<Case>,
}

impl Oracle {
    pub fn digest(&self) -> OracleDigest {
        let bits = |tolerance: f64| format!("{:016x}", tolerance.to_bits());
        let mut encoding = Encoding::new("judged.oracle.1");
        encoding
            .field("comparison", self.comparison.mode)
            .field("comparison_revision", COMPARISON_REVISION)
            .each("absolute_tolerance", self.comparison.absolute_tolerance.map(bits))
            .each("relative_tolerance", self.comparison.relative_tolerance.map(bits));
        for case in &self.cases {
            encoding.field("input", case.input).field("answer", case.answer);
        }
        OracleDigest(encoding.finish())
    }
}
