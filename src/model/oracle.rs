//! The oracle: the cases, and the rule that decides whether an output answers one.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Digest, Encoding, OracleDigest, Report, words};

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

    pub(super) fn encode_tolerances(&self, encoding: &mut Encoding) {
        let bits = |tolerance: f64| format!("{:016x}", tolerance.to_bits());
        encoding
            .each("absolute_tolerance", self.absolute_tolerance.map(bits))
            .each("relative_tolerance", self.relative_tolerance.map(bits));
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Case {
    /// For people. It cannot change a verdict, so the digest leaves it out.
    pub name: String,
    pub input: Digest,
    pub answer: Digest,
    /// Whether those who only submit may see it. The digest leaves this out too.
    #[serde(default)]
    pub sample: bool,
}

impl Case {
    pub fn blobs(&self) -> [Digest; 2] {
        [self.input, self.answer]
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Oracle {
    pub comparison: Comparison,
    /// Of the comparison. A stored oracle keeps its own, and with it its digest.
    pub revision: u32,
    pub cases: Vec<Case>,
}

impl Oracle {
    /// The oracle that this build of the judge makes of them.
    pub fn new(comparison: Comparison, cases: Vec<Case>) -> Self {
        Self { comparison, revision: COMPARISON_REVISION, cases }
    }

    /// Oracles that differ only in their cases' names share a digest. A run knows the names that it used.
    pub fn named_as_in(mut self, run: &Report) -> Self {
        for (case, shown) in self.cases.iter_mut().zip(&run.cases) {
            (case.name, case.sample) = (shown.name().to_owned(), shown.whole().is_some_and(|case| case.sample));
        }
        self
    }

    pub fn digest(&self) -> OracleDigest {
        let mut encoding = Encoding::new("judged.oracle.1");
        encoding.field("comparison", self.comparison.mode).field("comparison_revision", self.revision);
        self.comparison.encode_tolerances(&mut encoding);
        for case in &self.cases {
            encoding.field("input", case.input).field("answer", case.answer);
        }
        OracleDigest(encoding.finish())
    }
}
