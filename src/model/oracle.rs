//! The oracle: the cases, and the rule that decides whether an output answers one.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{CaseSettings, Digest, Encoding, Judging, OracleDigest, Report, is_default, words};

/// Raised by any change to comparing, to reading a helper's ruling or to scoring that can change a verdict.
pub const COMPARISON_REVISION: u32 = 1;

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
        /// Line by line, ignoring only CR at the end of a line and a missing last line end.
        StrictLines = "strict_lines",
        /// Byte by byte, ignoring white space at the end.
        TrimEnd = "trim_end",
        /// Line by line, without the blanks around each. Lines of numbers may spell the same numbers differently.
        DecimalLines = "decimal_lines",
        /// Word by word on each line that is not blank. Numbers that are not both integers only have to be close.
        Apps = "apps",
        /// Like `tokens`, but yes and no may be in any case.
        YesnoTokens = "yesno_tokens",
        /// Word by word, in any case. Numbers that are not both integers may differ by less than 0.00001.
        CodeContests = "code_contests",
        /// The output must contain the answer somewhere.
        Contains = "contains",
        /// Word by word on each line that is not blank, as DMOJ compares.
        LineTokens = "line_tokens",
        /// Word by word on each line, as CMS compares. Only the blank lines at the end are ignored.
        WhiteDiff = "white_diff",
        /// Like `line_tokens`, but it matters whether a line starts with white space, as with `diff -Bb`.
        DiffBlanks = "diff_blanks",
        /// The Kattis default validator.
        Kattis = "kattis",
        /// This mode and all that follow are testlib's stock checkers.
        Wcmp = "wcmp",
        Lcmp = "lcmp",
        Fcmp = "fcmp",
        Icmp = "icmp",
        Ncmp = "ncmp",
        Uncmp = "uncmp",
        Hcmp = "hcmp",
        Yesno = "yesno",
        Nyesno = "nyesno",
        Acmp = "acmp",
        Dcmp = "dcmp",
        Rcmp = "rcmp",
        Rncmp = "rncmp",
        Rcmp4 = "rcmp4",
        Rcmp6 = "rcmp6",
        Rcmp9 = "rcmp9",
    }
}

/// How an oracle compares outputs. If both tolerances are set, a number has to be within only one of them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Comparison {
    #[serde(default)]
    pub mode: Mode,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub absolute_tolerance: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relative_tolerance: Option<f64>,
    /// This applies only to the mode `kattis`. Each other mode has its own fixed rule about letter case.
    #[serde(default, skip_serializing_if = "is_default")]
    pub case_sensitive: bool,
    /// This applies only to the mode `kattis`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub space_change_sensitive: bool,
}

impl Mode {
    /// The stock testlib checker with this name, if it is built in.
    pub fn stock(name: &str) -> Option<Self> {
        const STOCK: &str = "wcmp lcmp fcmp icmp ncmp uncmp hcmp yesno nyesno acmp dcmp rcmp rncmp rcmp4 rcmp6 rcmp9";
        STOCK.split(' ').find(|stock| *stock == name)?.parse().ok()
    }
}

impl From<Mode> for Comparison {
    fn from(mode: Mode) -> Self {
        Self { mode, ..Self::default() }
    }
}

impl Comparison {
    pub fn has_tolerance(&self) -> bool {
        self.absolute_tolerance.or(self.relative_tolerance).is_some()
    }

    pub fn check(&self, judging: &Judging) -> Result<(), String> {
        if let Some(flag) = self.flags().next().filter(|_| self.mode != Mode::Kattis) {
            return Err(format!("{flag} is for the comparison kattis, not {}", self.mode));
        }
        for tolerance in [self.absolute_tolerance, self.relative_tolerance].into_iter().flatten() {
            if judging.harnessed().is_some_and(|function| !function.compares_results()) {
                return Err("a tolerance cannot apply to tests that are scripts: write it into their assertions".into());
            }
            if !matches!(self.mode, Mode::Tokens | Mode::LineTokens | Mode::Kattis) && !judging.compares_results() {
                return Err(format!("a tolerance needs comparison by tokens or kattis, not {}", self.mode));
            }
            if !tolerance.is_finite() || tolerance.is_sign_negative() {
                return Err(format!("a tolerance must be a finite number, zero or more, not {tolerance}"));
            }
        }
        Ok(())
    }

    /// Returns the names of the flags that are set.
    pub fn flags(&self) -> impl Iterator<Item = &'static str> {
        let flags = [("case_sensitive", self.case_sensitive), ("space_change_sensitive", self.space_change_sensitive)];
        flags.into_iter().filter_map(|(name, is_set)| is_set.then_some(name))
    }

    pub(super) fn encode_options(&self, encoding: &mut Encoding) {
        let bits = |tolerance: f64| format!("{:016x}", tolerance.to_bits());
        encoding
            .each("absolute_tolerance", self.absolute_tolerance.map(bits))
            .each("relative_tolerance", self.relative_tolerance.map(bits))
            .each("flag", self.flags());
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Case {
    /// The name is only for display. It cannot change a verdict, so the oracle's digest leaves it out.
    pub name: String,
    pub input: Digest,
    pub answer: Digest,
    /// Whether submitters may see the case. The oracle's digest leaves this out too.
    #[serde(default)]
    pub sample: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub settings: CaseSettings,
}

impl Case {
    /// Creates a hidden case with the default settings.
    pub fn new(name: String, input: Digest, answer: Digest) -> Self {
        Self { name, input, answer, sample: false, settings: CaseSettings::default() }
    }

    pub fn blobs(&self) -> impl Iterator<Item = Digest> {
        [self.input, self.answer].into_iter().chain(self.settings.files.values().copied())
    }

    /// Returns a digest of the case that ignores its name and whether it is a sample.
    pub fn content(&self) -> Digest {
        let mut encoding = Encoding::new("case");
        self.encode(&mut encoding);
        encoding.finish()
    }

    pub(super) fn encode(&self, encoding: &mut Encoding) {
        encoding.field("input", self.input).field("answer", self.answer).tree("settings", &self.settings);
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Oracle {
    pub comparison: Comparison,
    /// The `COMPARISON_REVISION` when the oracle was made. A stored oracle keeps its revision, and so also its digest.
    pub revision: u32,
    pub cases: Vec<Case>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub judging: Judging,
}

impl Oracle {
    /// Creates an oracle with this build's revision. The cases' limits are cleared, because they belong to the
    /// environment.
    pub fn new(comparison: Comparison, mut cases: Vec<Case>, judging: Judging) -> Self {
        cases.iter_mut().for_each(|case| case.settings.limits = Default::default());
        Self { comparison, revision: COMPARISON_REVISION, cases, judging }
    }

    pub fn blobs(&self) -> impl Iterator<Item = Digest> {
        self.cases.iter().flat_map(Case::blobs).chain(self.judging.blobs())
    }

    /// Takes the cases' names and sample flags from a run. Oracles that differ only in those share a digest.
    pub fn named_as_in(mut self, run: &Report) -> Self {
        for (case, shown) in self.cases.iter_mut().zip(&run.cases) {
            (case.name, case.sample) = (shown.name().to_owned(), shown.whole().is_some_and(|case| case.sample));
        }
        self
    }

    pub fn digest(&self) -> OracleDigest {
        let mut encoding = Encoding::new("judged.oracle.1");
        encoding.field("comparison", self.comparison.mode).field("comparison_revision", self.revision);
        self.comparison.encode_options(&mut encoding);
        encoding.tree("judging", &self.judging);
        self.cases.iter().for_each(|case| case.encode(&mut encoding));
        OracleDigest(encoding.finish())
    }
}
