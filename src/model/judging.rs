//! How an oracle runs, checks and scores its cases, beyond comparing an output (docs/judging.md).

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Case, Comparison, Digest, Function, Size, StatedLimits, check_file_name, is_default, is_plain_path, words,
};

/// The key in `builds` that stands for every language without one of its own.
pub const ANY_LANGUAGE: &str = "*";
/// The most files in one program, or beside one case.
pub const MOST_FILES: usize = 1_000;
const MOST_PASSES: u32 = 1_000;
const MOST_GROUPS: usize = 1_000;
const MOST_CHECKERS: usize = 16;

/// Contents by relative path.
pub type Files = BTreeMap<String, Digest>;

/// The sources of one program.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Program {
    pub files: Files,
    /// By the files' extensions, if `None`.
    pub language: Option<String>,
    /// The file to start from, where there are several.
    pub entry: Option<String>,
}

words! {
    /// How a helper is called, and how it gives its ruling.
    Convention {
        Kattis = "kattis",
        Testlib = "testlib",
        Hustoj = "hustoj",
        /// As HUSTOJ's `upj`: the exit status is a percentage.
        HustojPercent = "hustoj_percent",
        Qingdao = "qingdao",
    }
}

words! {
    /// What a score from a helper means.
    #[derive(Default)]
    Scores {
        /// A share of the case's points: 0 to 1, or else a percentage. Less than all is WA.
        #[default]
        Share = "share",
        /// Points out of the case's own. Fewer than all is WA.
        OutOf = "out_of",
        /// The points themselves, for an accepted case.
        Points = "points",
        /// The same, and every accepted case must get some.
        PointsRequired = "points_required",
        /// The same, for a rejected case too.
        PointsAlways = "points_always",
        /// Points up to the case's own. A case with none must get some.
        Bounded = "bounded",
    }
}

/// A program of the problem's own: a checker, an interactor or a grader.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Helper {
    /// Its sources and all that they include: digests by relative path.
    #[schema(value_type = BTreeMap<String, Digest>)]
    pub files: Files,
    #[serde(default, skip_serializing_if = "is_default")]
    pub language: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub entry: Option<String>,
    pub convention: Convention,
    #[serde(default, skip_serializing_if = "is_default")]
    pub scores: Scores,
    /// They follow the convention's own.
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
    /// Each replaces a file of the candidate's with the same path.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = BTreeMap<String, Digest>)]
    pub files: Files,
    /// The files are there to be included, and none is compiled by itself.
    #[serde(skip_serializing_if = "is_default")]
    pub headers_only: bool,
    /// One of the files, which starts the program in place of the candidate's own entry.
    #[serde(skip_serializing_if = "is_default")]
    pub entry: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub prepend: String,
    #[serde(skip_serializing_if = "is_default")]
    pub append: String,
    /// Macros, for languages that have them.
    #[serde(skip_serializing_if = "is_default")]
    pub defines: Vec<String>,
}

words! {
    /// How a group's score follows from its members'.
    #[derive(Default)]
    Aggregate {
        #[default]
        Sum = "sum",
        Average = "average",
        Min = "min",
        Max = "max",
        /// The group's points if every member is accepted, and otherwise none.
        AllOrNothing = "all_or_nothing",
    }
}

words! {
    /// How a group's verdict follows from its members'.
    #[derive(Default)]
    Precedence {
        #[default]
        FirstError = "first_error",
        /// RE, then MLE, TLE, OLE and WA.
        WorstError = "worst_error",
        /// RE, then OLE, MLE, TLE and WA.
        HighestError = "highest_error",
        AlwaysAccept = "always_accept",
    }
}

/// Its members are its cases and the groups below it, in the order of their first cases.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Group {
    /// `a/b` is below `a`, if there is such a group. The empty name is the whole problem's.
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub score: Aggregate,
    /// Its full score.
    #[serde(skip_serializing_if = "is_default")]
    pub points: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub verdict: Precedence,
    /// One accepted member makes it accepted.
    #[serde(skip_serializing_if = "is_default")]
    pub accept_if_any: bool,
    /// Members after the first that fails do not count.
    #[serde(skip_serializing_if = "is_default")]
    pub stop_at_failure: bool,
    /// It is judged, but counts toward no other group.
    #[serde(skip_serializing_if = "is_default")]
    pub ignored: bool,
    /// It scores nothing unless every case of these groups is accepted.
    #[serde(skip_serializing_if = "is_default")]
    pub requires: Vec<String>,
    /// If given, the problem's grader decides its verdict and score, with these arguments.
    #[serde(skip_serializing_if = "is_default")]
    pub grader_arguments: Option<Vec<String>>,
}

/// With nothing in it, each output is compared with its answer, and the first failure decides.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Judging {
    /// They take the comparison's place, and each must accept.
    #[serde(skip_serializing_if = "is_default")]
    pub checkers: Vec<Helper>,
    #[serde(skip_serializing_if = "is_default")]
    pub interactor: Option<Helper>,
    /// Each case calls the candidate's functions, in place of giving it an input.
    #[serde(skip_serializing_if = "is_default")]
    pub function: Option<Function>,
    /// How many times a Kattis helper may have the candidate executed for one case.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "super::whole")]
    pub passes: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub groups: Vec<Group>,
    #[serde(skip_serializing_if = "is_default")]
    pub grader: Option<Helper>,
    /// The candidate reads this file of its working directory, and not stdin.
    #[serde(skip_serializing_if = "is_default")]
    pub input_file: Option<String>,
    /// The candidate writes this one, and not stdout.
    #[serde(skip_serializing_if = "is_default")]
    pub output_file: Option<String>,
    /// By language. `*` stands for the others.
    #[serde(skip_serializing_if = "is_default")]
    pub builds: BTreeMap<String, Build>,
    /// The only languages that it takes, if any are listed.
    #[serde(skip_serializing_if = "is_default")]
    pub languages: Vec<String>,
    /// The most bytes that a candidate's files may have together.
    #[serde(skip_serializing_if = "is_default")]
    pub source_limit: Option<Size>,
}

/// What sets one case apart from the others.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct CaseSettings {
    #[serde(skip_serializing_if = "is_default")]
    pub group: String,
    /// Its score if it is accepted.
    #[serde(skip_serializing_if = "is_default")]
    pub points: Option<f64>,
    /// Its score if not.
    #[serde(skip_serializing_if = "is_default")]
    pub reject_points: f64,
    /// In place of the problem's.
    #[serde(skip_serializing_if = "is_default")]
    pub comparison: Option<Comparison>,
    /// For each checker, and a Kattis interactor, after its own.
    #[serde(skip_serializing_if = "is_default")]
    pub checker_arguments: Vec<String>,
    /// For the candidate.
    #[serde(skip_serializing_if = "is_default")]
    pub arguments: Vec<String>,
    /// The candidate finds them in its working directory, read-only.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = BTreeMap<String, Digest>)]
    pub files: Files,
    /// In place of the problem's. They count in the environment's digest, and not in the oracle's.
    #[serde(skip_serializing_if = "is_default")]
    pub limits: StatedLimits,
}

impl Scores {
    /// Whether they are parts of the case's own points.
    pub fn is_of_the_case(self) -> bool {
        matches!(self, Self::Share | Self::OutOf)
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
    /// Each with the word for it, in the order of an environment's `helpers`.
    pub fn helpers(&self) -> impl Iterator<Item = (&'static str, &Helper)> {
        let checkers = self.checkers.iter().map(|checker| ("checker", checker));
        checkers
            .chain(self.interactor.iter().map(|it| ("interactor", it)))
            .chain(self.grader.iter().map(|it| ("grader", it)))
    }

    /// Whether the comparison decides, and no helper.
    pub fn compares(&self) -> bool {
        self.checkers.is_empty() && self.interactor.is_none() && self.function.is_none()
    }

    pub fn is_weaker(&self) -> bool {
        self.function.as_ref().is_some_and(|function| function.weaker)
    }

    pub fn build(&self, language: &str) -> Option<&Build> {
        self.builds.get(language).or_else(|| self.builds.get(ANY_LANGUAGE))
    }

    pub fn blobs(&self) -> impl Iterator<Item = Digest> {
        let sets = self.helpers().map(|(_, helper)| &helper.files).chain(self.builds.values().map(|it| &it.files));
        sets.flat_map(|files| files.values().copied())
    }

    /// Whether the judge can follow it on these cases.
    pub fn check(&self, cases: &[Case]) -> Result<(), String> {
        self.check_helpers()?;
        self.check_function(cases).map_err(|error| format!("the function task: {error}"))?;
        for (language, build) in &self.builds {
            check_files(&build.files, build.entry.as_ref())
                .and_then(|()| check_arguments(&build.defines))
                .map_err(|error| format!("the build for {language}: {error}"))?;
            if build.defines.iter().any(String::is_empty) {
                return Err(format!("the build for {language} defines a macro with no name"));
            }
        }
        let named = || self.input_file.iter().chain(&self.output_file);
        named().try_for_each(|name| check_file_name(name))?;
        if self.input_file.is_some() && self.input_file == self.output_file {
            return Err("the input file and the output file have the same name".into());
        }
        let groups = self.check_groups(cases)?;
        for Case { name, settings, .. } in cases {
            let check = || {
                check_files(&settings.files, None)?;
                let is_taken = |name: &&String| settings.files.keys().any(|path| is_within(path, name));
                if let Some(name) = named().find(is_taken) {
                    return Err(format!("its file {name} has the name of the input or output file"));
                }
                check_arguments(&settings.arguments).and_then(|()| check_arguments(&settings.checker_arguments))?;
                settings.points.into_iter().chain([settings.reject_points]).try_for_each(check_points)?;
                settings.comparison.iter().try_for_each(Comparison::check)?;
                settings.limits.resolve()?;
                match groups.contains(settings.group.as_str()) {
                    true => Ok(()),
                    false => Err(format!("there is no group {:?}", settings.group)),
                }
            };
            check().map_err(|error: String| format!("case {name}: {error}"))?;
        }
        Ok(())
    }

    fn check_helpers(&self) -> Result<(), String> {
        for (role, helper) in self.helpers() {
            let check = || {
                check_files(&helper.files, helper.entry.as_ref())?;
                check_arguments(&helper.arguments)?;
                helper.limits.resolve()?;
                match (role, helper.convention) {
                    _ if helper.files.is_empty() => Err("it has no files".to_owned()),
                    ("checker", _) | (_, Convention::Kattis) | ("interactor", Convention::Testlib) => Ok(()),
                    (_, convention) => Err(format!("the convention {convention} has none")),
                }
            };
            check().map_err(|error| format!("the {role}: {error}"))?;
        }
        let has_interactor = |convention| self.interactor.as_ref().is_some_and(|it| it.convention == convention);
        let is_kattis = |helper: &Helper| helper.convention == Convention::Kattis;
        let fault = match self.passes {
            _ if self.checkers.len() > MOST_CHECKERS => &format!("there are more than {MOST_CHECKERS} checkers"),
            _ if has_interactor(Convention::Kattis) && !self.checkers.is_empty() => {
                "a Kattis interactor leaves no output for a checker"
            }
            _ if self.interactor.is_some() && (self.input_file.is_some() || self.output_file.is_some()) => {
                "an interactive problem cannot name an input or output file"
            }
            Some(passes) if !(1..=MOST_PASSES).contains(&passes) => &format!("passes must be 1 to {MOST_PASSES}"),
            Some(2..) if !has_interactor(Convention::Kattis) && !self.checkers.iter().any(is_kattis) => {
                "more than one pass needs a checker or interactor in the Kattis convention"
            }
            _ => return Ok(()),
        };
        Err(fault.to_owned())
    }

    fn check_function(&self, cases: &[Case]) -> Result<(), String> {
        let Some(function) = &self.function else { return Ok(()) };
        if !self.checkers.is_empty() || self.interactor.is_some() {
            return Err("its tests decide, so it can have no checker or interactor".into());
        }
        let has_arguments = cases.iter().any(|case| !case.settings.arguments.is_empty());
        if self.input_file.is_some() || self.output_file.is_some() || has_arguments {
            return Err("it can have no input file, output file or arguments".into());
        }
        function.check()
    }

    /// Gives their names.
    fn check_groups(&self, cases: &[Case]) -> Result<BTreeSet<&str>, String> {
        if self.groups.len() > MOST_GROUPS {
            return Err(format!("there are more than {MOST_GROUPS} groups"));
        }
        let mut names = BTreeSet::new();
        if let Some(group) = self.groups.iter().find(|group| !names.insert(group.name.as_str())) {
            return Err(format!("two groups are named {:?}", group.name));
        }
        names.insert("");
        let used: BTreeSet<_> = cases.iter().map(|case| case.settings.group.as_str()).collect();
        for group in &self.groups {
            let check = || {
                group.points.into_iter().try_for_each(check_points)?;
                check_arguments(group.grader_arguments.as_deref().unwrap_or_default())?;
                let is_unfit = |name: &&String| !names.contains(name.as_str()) || is_within(&group.name, name);
                Err(match group.requires.iter().find(is_unfit) {
                    Some(name) => format!("it requires {name:?}, which is no other group"),
                    None if !used.iter().any(|name| is_within(name, &group.name)) => "it has no cases".to_owned(),
                    None if group.score == Aggregate::AllOrNothing && group.points.is_none() => {
                        "all_or_nothing needs its points".to_owned()
                    }
                    None if group.grader_arguments.is_some() && self.grader.is_none() => {
                        "there is no grader".to_owned()
                    }
                    None if group.ignored && group.name.is_empty() => "the whole cannot be ignored".to_owned(),
                    None => return Ok(()),
                })
            };
            check().map_err(|error| format!("the group {:?}: {error}", group.name))?;
        }
        match used.iter().any(|name| self.counts(name)) {
            true => Ok(names),
            false => Err("every case is in a group that is ignored".into()),
        }
    }

    /// Whether the cases of this group have any say in the run's verdict and score.
    pub fn counts(&self, group: &str) -> bool {
        !self.groups.iter().any(|above| above.ignored && is_within(group, &above.name))
    }
}

/// Whether `path` is `folder` or lies below it. The empty folder holds every path.
pub fn is_within(path: &str, folder: &str) -> bool {
    folder.is_empty() || path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Whether they can all be saved in one folder, and named to a compiler.
pub fn check_files(files: &Files, entry: Option<&String>) -> Result<(), String> {
    if files.len() > MOST_FILES {
        return Err(format!("it has more than {MOST_FILES} files"));
    }
    for path in files.keys() {
        if !is_plain_path(path) || path.len() > 1024 || path.matches('/').count() > 16 {
            return Err(format!("{path:?} is not a short, plain relative path"));
        }
        path.split('/').try_for_each(check_file_name)?;
        if let Some(folder) = path.match_indices('/').map(|(end, _)| &path[..end]).find(|it| files.contains_key(*it)) {
            return Err(format!("{folder:?} is both a file and a folder"));
        }
    }
    entry.filter(|entry| !files.contains_key(*entry)).map_or(Ok(()), |entry| Err(format!("it has no file {entry:?}")))
}

fn check_arguments(arguments: &[String]) -> Result<(), String> {
    let size: usize = arguments.iter().map(|argument| argument.len() + 1).sum();
    match size > 32 << 10 || arguments.iter().any(|argument| argument.contains('\0')) {
        true => Err("its arguments hold a NUL, or more than 32 KiB".into()),
        false => Ok(()),
    }
}

/// Within this range no sum overflows.
pub fn check_points(points: f64) -> Result<(), String> {
    if points.abs() <= 1e100 { Ok(()) } else { Err(format!("{points} is no score")) }
}
