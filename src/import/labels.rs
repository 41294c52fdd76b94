//! The labels of example solutions, which say how each solution is expected to be judged (docs/verify.md).

use globset::GlobMatcher;

use crate::model::Verdict::{
    self, Accepted as AC, CompileError as CE, MemoryLimit as MLE, OutputLimit as OLE, RuntimeError as RE,
    TimeLimit as TLE, WrongAnswer as WA,
};

/// Kattis has no MLE or OLE verdict, so both count as its RTE.
const RTE: [Verdict; 3] = [RE, MLE, OLE];

/// One condition of a label. An empty list of verdicts means that there is no such requirement.
#[derive(Debug, Clone, Default)]
pub struct Expectation {
    /// The cases or groups that this applies to. `None` means all of them.
    pub scope: Option<GlobMatcher>,
    /// Every case must have one of these verdicts.
    pub permitted: Vec<Verdict>,
    /// At least one case must have one of these verdicts.
    pub required: Vec<Verdict>,
    /// If this is set, `permitted` is ignored when the verdict of the whole run is in `required`.
    pub is_lenient: bool,
    /// The whole run must have one of these verdicts.
    pub overall: Vec<Verdict>,
    /// The lowest and the highest score that is allowed.
    pub score: Option<(f64, f64)>,
    /// Whether the solution must get less than the full score.
    pub is_partial: bool,
    /// The message for the judges must contain this text in at least one case.
    pub message: Option<String>,
    pub bound: Option<Bound>,
}

/// Whether a solution's time is a lower or an upper bound for the time limit.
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

    /// Returns whether this expectation applies to the case, or to a folder that contains the case.
    pub fn covers(&self, case: &str) -> bool {
        self.scope.as_ref().is_none_or(|scope| matches_within(scope, case))
    }

    pub fn must_pass(&self) -> bool {
        self.permitted == [AC] || self.overall == [AC]
    }

    /// Returns whether a solution that passed in full would violate this expectation.
    pub fn wants_a_failure(&self) -> bool {
        let lacks_accepted = |verdicts: &[Verdict]| !verdicts.is_empty() && !verdicts.contains(&AC);
        self.is_partial || [&self.permitted, &self.required, &self.overall].into_iter().any(|it| lacks_accepted(it))
    }
}

pub fn matches_within(glob: &GlobMatcher, path: &str) -> bool {
    path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]).any(|path| glob.is_match(path))
}

/// Returns the label for a folder's name, or an empty list for an unknown name. The names are those of the legacy
/// Kattis format, and a few more.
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

/// Returns the verdicts that match a verdict's name in Kattis or DOMjudge.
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
