//! How an oracle runs, checks and scores its cases, beyond comparing an output (docs/judging.md).

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Comparison, Digest, Function, Language, Signature, Size, StatedLimits, is_default, words};

/// The key in `builds` that applies to every language that has no key of its own.
pub const ANY_LANGUAGE: &str = "*";
/// The most files in one program, or beside one case.
pub const MAX_FILES: usize = 1_000;

/// The digests of files, by relative path.
pub type Files = BTreeMap<String, Digest>;

/// The sources of one program.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Program {
    pub files: Files,
    /// If this is `None`, the language is chosen by the files' extensions.
    pub language: Option<String>,
    /// The file to start from, where there are several.
    pub entry: Option<String>,
}

words! {
    /// How a helper is called, and how it reports its ruling.
    Convention {
        Kattis = "kattis",
        Testlib = "testlib",
        Hustoj = "hustoj",
        /// The convention of HUSTOJ's `upj`: the exit status is a percentage.
        HustojPercent = "hustoj_percent",
        Qingdao = "qingdao",
        /// The helper prints a share from 0 to 1. An interactor in this convention is a manager.
        Cms = "cms",
        Dmoj = "dmoj",
        /// The checker prints a percentage.
        Syzoj = "syzoj",
    }
}

words! {
    /// What a score from a helper means.
    #[derive(Default)]
    ScoreScale {
        /// A share of the case's points, from 0 to 1 or as a percentage. Less than the full share is WA.
        #[default]
        Share = "share",
        /// Points out of the case's own points. Less than the full points is WA.
        OutOf = "out_of",
        /// A percentage of the case's points. Less than 100 is WA.
        Percent = "percent",
        /// The points that the case gets. Less than the checker gives to the answer itself is WA.
        OutOfAnswer = "out_of_answer",
        /// The points that an accepted case gets.
        Points = "points",
        /// Like `points`, but the helper must give a score for every accepted case.
        PointsRequired = "points_required",
        /// Like `points`, but a rejected case can get points too.
        PointsAlways = "points_always",
        /// Points up to the case's own points. If an accepted case has no points of its own, the helper must give a
        /// score.
        Bounded = "bounded",
    }
}

/// A program that belongs to the problem: a checker, an interactor or a grader.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Helper {
    /// The helper's sources and every file that they include, as digests by relative path.
    #[schema(value_type = BTreeMap<String, Digest>)]
    pub files: Files,
    #[serde(default, skip_serializing_if = "is_default")]
    pub language: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub entry: Option<String>,
    pub convention: Convention,
    #[serde(default, skip_serializing_if = "is_default")]
    pub scores: ScoreScale,
    /// Extra arguments, which are passed after those of the convention.
    #[serde(default, skip_serializing_if = "is_default")]
    pub arguments: Vec<String>,
    /// These override the daemon's `checker_limits`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub limits: StatedLimits,
}

/// What is added to a candidate before it is compiled.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Build {
    /// Files to add. Each replaces the candidate's file with the same path, if there is one.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = BTreeMap<String, Digest>)]
    pub files: Files,
    /// Whether the files are only for inclusion, so that none is compiled by itself.
    #[serde(skip_serializing_if = "is_default")]
    pub headers_only: bool,
    /// Whether the program also finds the files in its working directory.
    #[serde(skip_serializing_if = "is_default")]
    pub in_working_directory: bool,
    /// The name that a candidate of one file gets, so that the added files can refer to it.
    #[serde(skip_serializing_if = "is_default")]
    pub candidate_name: Option<String>,
    /// One of `files`, which becomes the entry point instead of the candidate's own.
    #[serde(skip_serializing_if = "is_default")]
    pub entry: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub prepend: String,
    #[serde(skip_serializing_if = "is_default")]
    pub append: String,
    /// Macros to define, in languages that have macros.
    #[serde(skip_serializing_if = "is_default")]
    pub defines: Vec<String>,
}

words! {
    /// How a group's score is computed from the scores of its members.
    #[derive(Default)]
    Aggregate {
        #[default]
        Sum = "sum",
        Average = "average",
        Min = "min",
        Max = "max",
        /// The group gets its points if every member is accepted, and otherwise zero.
        AllOrNothing = "all_or_nothing",
    }
}

words! {
    /// How a group's verdict is chosen from the verdicts of its members.
    #[derive(Default)]
    Precedence {
        #[default]
        FirstError = "first_error",
        /// Prefers RE, then MLE, TLE, OLE and WA.
        WorstError = "worst_error",
        /// Prefers RE, then OLE, MLE, TLE and WA.
        HighestError = "highest_error",
        AlwaysAccept = "always_accept",
    }
}

/// A set of cases that is scored together. Its members are its cases and its subgroups, in the order of their first
/// cases.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Group {
    /// `a/b` is a subgroup of `a`, if that group exists. The empty name means the whole problem.
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub score: Aggregate,
    /// The group's full score.
    #[serde(skip_serializing_if = "is_default")]
    pub points: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub verdict: Precedence,
    /// Whether the group is accepted if any one member is accepted.
    #[serde(skip_serializing_if = "is_default")]
    pub accept_if_any: bool,
    /// Whether to leave out the members that come after the first failure.
    #[serde(skip_serializing_if = "is_default")]
    pub stop_at_failure: bool,
    /// An ignored group is judged, but does not count toward any other group.
    #[serde(skip_serializing_if = "is_default")]
    pub ignored: bool,
    /// The group scores zero unless every case of these groups is accepted.
    #[serde(skip_serializing_if = "is_default")]
    pub requires: Vec<String>,
    /// If this is set, the problem's grader is called with these arguments, and decides the group's verdict and score.
    #[serde(skip_serializing_if = "is_default")]
    pub grader_arguments: Option<Vec<String>>,
}

/// How cases are run, checked and scored. By default, each output is compared with its answer, and the first failure
/// decides the verdict.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Judging {
    /// Checkers replace the comparison. Every checker must accept the output.
    #[serde(skip_serializing_if = "is_default")]
    pub checkers: Vec<Helper>,
    #[serde(skip_serializing_if = "is_default")]
    pub interactor: Option<Helper>,
    /// How many copies of the candidate a manager talks to. The default is one.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "super::whole")]
    pub copies: Option<u32>,
    /// Whether each copy talks to the manager on stdin and stdout, instead of opening the pipes that its arguments name.
    #[serde(skip_serializing_if = "is_default")]
    pub copies_use_stdio: bool,
    /// Whether a candidate is a set of outputs, and not a program. Each case then has a `submitted_file`.
    #[serde(skip_serializing_if = "is_default")]
    pub output_only: bool,
    /// If this is set, each case calls the candidate's functions instead of giving it an input.
    #[serde(skip_serializing_if = "is_default")]
    pub function: Option<Function>,
    /// How many times a Kattis helper may have the candidate executed for one case.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "super::whole")]
    pub passes: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub groups: Vec<Group>,
    #[serde(skip_serializing_if = "is_default")]
    pub grader: Option<Helper>,
    /// The candidate reads this file in its working directory, instead of stdin.
    #[serde(skip_serializing_if = "is_default")]
    pub input_file: Option<String>,
    /// The candidate writes this file in its working directory, instead of stdout.
    #[serde(skip_serializing_if = "is_default")]
    pub output_file: Option<String>,
    /// What is added to a candidate, by language. The key `*` applies to all other languages.
    #[serde(skip_serializing_if = "is_default")]
    pub builds: BTreeMap<String, Build>,
    /// The languages that the problem allows. An empty list allows all of them.
    #[serde(skip_serializing_if = "is_default")]
    pub languages: Vec<String>,
    /// The most bytes that a candidate's files may have together.
    #[serde(skip_serializing_if = "is_default")]
    pub source_limit: Option<Size>,
    /// Whether a right output is accepted even if the program then exits with another status than 0. A program that ends
    /// with an uncaught error still fails.
    #[serde(skip_serializing_if = "is_default")]
    pub any_exit_status: bool,
    /// Says that `builds` puts the tests into the candidate's own program, so that its reports are marked as weaker.
    #[serde(skip_serializing_if = "is_default")]
    pub weaker: bool,
}

/// The settings of a single case.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct CaseSettings {
    #[serde(skip_serializing_if = "is_default")]
    pub group: String,
    /// The case's score if it is accepted.
    #[serde(skip_serializing_if = "is_default")]
    pub points: Option<f64>,
    /// The case's score if it is not accepted.
    #[serde(skip_serializing_if = "is_default")]
    pub reject_points: f64,
    /// Replaces the problem's comparison for this case.
    #[serde(skip_serializing_if = "is_default")]
    pub comparison: Option<Comparison>,
    /// Arguments for each checker and for a Kattis interactor. They are passed after the helper's own arguments.
    #[serde(skip_serializing_if = "is_default")]
    pub checker_arguments: Vec<String>,
    /// Command-line arguments for the candidate.
    #[serde(skip_serializing_if = "is_default")]
    pub arguments: Vec<String>,
    /// Read-only files that are put in the candidate's working directory.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = BTreeMap<String, Digest>)]
    pub files: Files,
    /// In an output-only problem: the name of the candidate's file that has the output for this case.
    #[serde(skip_serializing_if = "is_default")]
    pub submitted_file: Option<String>,
    /// These override the problem's limits. They are part of the environment's digest, and not of the oracle's.
    #[serde(skip_serializing_if = "is_default")]
    pub limits: StatedLimits,
}

impl ScoreScale {
    /// Whether a helper's score is a part of the case's own points.
    pub fn is_of_the_case(self) -> bool {
        matches!(self, Self::Share | Self::OutOf | Self::Percent)
    }
}

impl Helper {
    pub fn new(Program { files, language, entry }: Program, convention: Convention) -> Self {
        let (scores, arguments, limits) = Default::default();
        Self { files, language, entry, convention, scores, arguments, limits }
    }

    pub fn program(&self) -> Program {
        Program { files: self.files.clone(), language: self.language.clone(), entry: self.entry.clone() }
    }
}

impl Judging {
    /// Returns each helper with the name of its role, in the order of an environment's `helpers`.
    pub fn helpers(&self) -> impl Iterator<Item = (&'static str, &Helper)> {
        let checkers = self.checkers.iter().map(|checker| ("checker", checker));
        checkers
            .chain(self.interactor.iter().map(|it| ("interactor", it)))
            .chain(self.grader.iter().map(|it| ("grader", it)))
    }

    /// Whether the interactor is a manager, which talks to copies of the candidate through named pipes.
    pub fn has_manager(&self) -> bool {
        self.interactor.as_ref().is_some_and(|it| it.convention == Convention::Cms)
    }

    /// Whether the built-in comparison decides, and not a helper or a function task's tests.
    pub fn compares(&self) -> bool {
        self.checkers.is_empty() && self.interactor.is_none() && self.function.is_none()
    }

    /// Whether each case is one call of a function, whose result is compared with the answer.
    pub fn compares_results(&self) -> bool {
        self.checkers.is_empty() && self.function.as_ref().is_some_and(Function::compares_results)
    }

    pub fn is_script(&self) -> bool {
        self.function.as_ref().is_some_and(Function::is_script)
    }

    /// Returns the signature, if there is one. It is valid once `check` has passed.
    pub fn signature(&self) -> Option<Signature> {
        self.function.as_ref()?.signature().ok()?
    }

    /// Returns the function task, if the Python harness judges it.
    pub fn harnessed(&self) -> Option<&Function> {
        self.function.as_ref().filter(|function| !function.has_signature())
    }

    pub fn is_weaker(&self) -> bool {
        self.weaker || self.function.as_ref().is_some_and(|function| function.weaker)
    }

    pub fn build(&self, id: &str, language: &Language) -> Option<&Build> {
        language.names_in_problems(id).chain([ANY_LANGUAGE]).find_map(|name| self.builds.get(name))
    }

    pub fn allows(&self, id: &str, language: &Language) -> bool {
        self.languages.is_empty()
            || language.names_in_problems(id).any(|name| self.languages.iter().any(|it| it == name))
    }

    pub fn blobs(&self) -> impl Iterator<Item = Digest> {
        let sets = self.helpers().map(|(_, helper)| &helper.files).chain(self.builds.values().map(|it| &it.files));
        sets.flat_map(|files| files.values().copied())
    }

    /// Whether the cases of this group count toward the run's verdict and score.
    pub fn counts(&self, group: &str) -> bool {
        !self.groups.iter().any(|above| above.ignored && is_within(group, &above.name))
    }
}

/// Whether `path` is `folder` or lies below it. The empty folder holds every path.
pub fn is_within(path: &str, folder: &str) -> bool {
    folder.is_empty() || path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
