//! What an example solution's label expects of it (docs/verify.md).

use globset::GlobMatcher;

use crate::model::Verdict::{
    self, Accepted as AC, CompileError as CE, MemoryLimit as MLE, OutputLimit as OLE, RuntimeError as RE,
    TimeLimit as TLE, WrongAnswer as WA,
};

/// Kattis has no word for MLE or OLE, so they count as its RTE.
const RTE: [Verdict; 3] = [RE, MLE, OLE];

/// An empty list asks for nothing.
#[derive(Debug, Clone, Default)]
pub struct Expectation {
    /// The cases or groups that it speaks of, if not all.
    pub scope: Option<GlobMatcher>,
    /// Every case has one of these.
    pub permitted: Vec<Verdict>,
    /// Some case has one of these.
    pub required: Vec<Verdict>,
    /// `permitted` does not hold if the run's own verdict is one of `required`.
    pub is_lenient: bool,
    /// The run has one of these.
    pub overall: Vec<Verdict>,
    /// The lowest and the highest.
    pub score: Option<(f64, f64)>,
    /// It must not get the full score.
    pub is_partial: bool,
    /// Some case's message for the judges holds it.
    pub message: Option<String>,
    pub bound: Option<Bound>,
}

/// How a solution's time bears on the time limit.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Bound {
    Lower,
    Upper,
}

impl Expectation {
    pub fn of_cases(permitted: &[Verdict], required: &[Verdict]) -> Self {
        let bound = match (permitted, required) {
            ([AC], _) => Some(Bound::Lower),
            (_, [TLE]) => Some(Bound::Upper),
            _ => None,
        };
        Self { permitted: permitted.into(), required: required.into(), bound, ..Self::default() }
    }

    pub fn of_run(overall: &[Verdict]) -> Self {
        let bound = Self::of_cases(overall, overall).bound;
        Self { overall: overall.into(), bound, ..Self::default() }
    }

    /// Whether it speaks of this case, or of a folder above it.
    pub fn covers(&self, case: &str) -> bool {
        self.scope.as_ref().is_none_or(|scope| matches_within(scope, case))
    }

    pub fn must_pass(&self) -> bool {
        self.permitted == [AC] || self.overall == [AC]
    }

    /// Whether a solution that passed in full would fail it.
    pub fn wants_a_failure(&self) -> bool {
        let lacks_accepted = |verdicts: &[Verdict]| !verdicts.is_empty() && !verdicts.contains(&AC);
        self.is_partial || [&self.permitted, &self.required, &self.overall].into_iter().any(|it| lacks_accepted(it))
    }
}

pub fn matches_within(glob: &GlobMatcher, path: &str) -> bool {
    path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]).any(|path| glob.is_match(path))
}

/// As the legacy Kattis format has them, with a few more. Empty if the name is no label.
pub fn of_folder(name: &str) -> Vec<Expectation> {
    let cases = Expectation::of_cases;
    vec![match name {
        "accepted" => cases(&[AC], &[]),
        "wrong_answer" | "presentation_error" => cases(&[AC, WA], &[WA]),
        "time_limit_exceeded" => cases(&[AC, WA, TLE], &[TLE]),
        "run_time_error" | "runtime_error" => cases(&[], &RTE),
        "memory_limit_exceeded" => cases(&[], &[MLE]),
        "output_limit_exceeded" => cases(&[], &[OLE]),
        "compile_error" | "compiler_error" => Expectation::of_run(&[CE]),
        "rejected" => cases(&[], &[WA, TLE, RE, MLE, OLE]),
        "brute_force" => cases(&[AC, TLE, RE, MLE, OLE], &[TLE, RE, MLE, OLE]),
        "time_limit_exceeded_or_accepted" => cases(&[AC, TLE], &[]),
        "time_limit_exceeded_or_memory_limit_exceeded" => cases(&[AC, TLE, MLE], &[TLE, MLE]),
        "partially_accepted" => Expectation { is_partial: true, ..Expectation::default() },
        _ => return Vec::new(),
    }]
}

/// A verdict as Kattis or DOMjudge names it.
pub fn verdicts_named(name: &str) -> Option<&'static [Verdict]> {
    Some(match name.trim().to_uppercase().replace('-', "_").as_str() {
        "AC" | "CORRECT" | "ACCEPTED" => &[AC],
        "WA" | "WRONG_ANSWER" | "NO_OUTPUT" => &[WA],
        "TLE" | "TIMELIMIT" | "TIME_LIMIT_EXCEEDED" => &[TLE],
        "RTE" => &RTE,
        "RUN_ERROR" | "RUN_TIME_ERROR" => &[RE, MLE],
        "COMPILER_ERROR" => &[CE],
        "OUTPUT_LIMIT" => &[OLE],
        _ => return None,
    })
}
