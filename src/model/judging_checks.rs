//! Checks that a problem's settings for judging are valid, and fit together.

use std::collections::BTreeSet;

use super::{
    Aggregate, Build, Case, CaseSettings, Convention, Files, Helper, Judging, MAX_FILES, ScoreScale, check_file_name,
    is_default, is_plain_path, is_within,
};

const MAX_PASSES: u32 = 1_000;
const MAX_GROUPS: usize = 1_000;
const MAX_CHECKERS: usize = 16;
const MAX_COPIES: u32 = 16;

impl Build {
    pub fn check(&self) -> Result<(), String> {
        check_files(&self.files, self.entry.as_ref())?;
        check_arguments(&self.defines)?;
        if self.defines.iter().any(String::is_empty) {
            return Err("it defines a macro with no name".into());
        }
        self.candidate_name.iter().try_for_each(|name| check_file_name(name))
    }
}

impl Judging {
    /// Checks that these settings are valid for these cases.
    pub fn check(&self, cases: &[Case]) -> Result<(), String> {
        self.check_helpers()?;
        if self.any_exit_status && !self.compares() {
            return Err("any_exit_status is for a problem with no checker, interactor or function".into());
        }
        self.check_function(cases).map_err(|error| format!("the function task: {error}"))?;
        self.check_output_only(cases)?;
        for (language, build) in &self.builds {
            build.check().map_err(|error| format!("the build for {language}: {error}"))?;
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
                settings.comparison.iter().try_for_each(|comparison| comparison.check(self))?;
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
                    ("interactor" | "grader", _) if helper.scores == ScoreScale::OutOfAnswer => {
                        Err("only a checker can score out_of_answer".to_owned())
                    }
                    ("checker", _)
                    | (_, Convention::Kattis)
                    | ("interactor", Convention::Testlib | Convention::Cms | Convention::Dmoj) => Ok(()),
                    (_, convention) => Err(format!("the convention {convention} has none")),
                }
            };
            check().map_err(|error| format!("the {role}: {error}"))?;
        }
        let has_interactor = |convention| self.interactor.as_ref().is_some_and(|it| it.convention == convention);
        let is_kattis = |helper: &Helper| helper.convention == Convention::Kattis;
        let fault = match self.passes {
            _ if self.checkers.len() > MAX_CHECKERS => &format!("there are more than {MAX_CHECKERS} checkers"),
            _ if self.interactor.is_some() && !has_interactor(Convention::Testlib) && !self.checkers.is_empty() => {
                "only a testlib interactor leaves an output for a checker"
            }
            _ if (self.copies.is_some() || self.copies_use_stdio) && !self.has_manager() => {
                "copies need a manager, which is an interactor in the convention cms"
            }
            _ if self.copies.is_some_and(|copies| !(1..=MAX_COPIES).contains(&copies)) => {
                &format!("copies must be 1 to {MAX_COPIES}")
            }
            _ if self.interactor.is_some() && (self.input_file.is_some() || self.output_file.is_some()) => {
                "an interactive problem cannot name an input or output file"
            }
            Some(passes) if !(1..=MAX_PASSES).contains(&passes) => &format!("passes must be 1 to {MAX_PASSES}"),
            Some(2..) if !has_interactor(Convention::Kattis) && !self.checkers.iter().any(is_kattis) => {
                "more than one pass needs a checker or interactor in the Kattis convention"
            }
            _ => return Ok(()),
        };
        Err(fault.to_owned())
    }

    fn check_output_only(&self, cases: &[Case]) -> Result<(), String> {
        for Case { name, settings, .. } in cases {
            match (&settings.submitted_file, self.output_only) {
                (Some(file), true) => {
                    check_paths([file].into_iter()).map_err(|error| format!("case {name}: {error}"))?
                }
                (None, true) => return Err(format!("case {name} has no submitted_file")),
                (Some(_), false) => return Err(format!("case {name}: submitted_file needs output_only")),
                (None, false) => {}
            }
        }
        let runs_a_program = self.interactor.is_some()
            || self.function.is_some()
            || self.passes.is_some()
            || self.input_file.is_some()
            || self.output_file.is_some()
            || !self.builds.is_empty()
            || !self.languages.is_empty()
            || cases.iter().any(|case| !case.settings.arguments.is_empty());
        match self.output_only && runs_a_program {
            true => Err("an output-only problem runs no program, so it can have no interactor, function, passes, \
                         input or output file, builds, languages or arguments"
                .into()),
            false => Ok(()),
        }
    }

    fn check_function(&self, cases: &[Case]) -> Result<(), String> {
        let Some(function) = &self.function else { return Ok(()) };
        if self.interactor.is_some() || self.passes.is_some_and(|passes| passes > 1) {
            return Err("it can have no interactor, and only one pass".into());
        }
        if !self.checkers.is_empty() && !function.has_signature() {
            return Err("its tests decide, so it can have no checker unless it has a signature".into());
        }
        if function.has_signature() && self.builds.values().any(|build| build.entry.is_some()) {
            return Err("the judge's driver starts the program, so a build can have no entry".into());
        }
        let differs = |it: &CaseSettings| !it.files.is_empty() || it.comparison.is_some() || !is_default(&it.limits);
        if function.shared_process && cases.iter().any(|case| differs(&case.settings)) {
            return Err("cases that share a process can have no files, comparison or limits of their own".into());
        }
        let has_arguments = cases.iter().any(|case| !case.settings.arguments.is_empty());
        if self.input_file.is_some() || self.output_file.is_some() || has_arguments {
            return Err("it can have no input file, output file or arguments".into());
        }
        function.check()
    }

    /// Checks the groups, and returns their names.
    fn check_groups(&self, cases: &[Case]) -> Result<BTreeSet<&str>, String> {
        if self.groups.len() > MAX_GROUPS {
            return Err(format!("there are more than {MAX_GROUPS} groups"));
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
}

/// Checks that the files can all be saved in one folder, and that their names can be passed to a compiler.
pub fn check_files(files: &Files, entry: Option<&String>) -> Result<(), String> {
    check_paths(files.keys())?;
    let folders = files.keys().flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..end]));
    // A sandbox has room for a limited number of files and folders.
    if folders.collect::<BTreeSet<_>>().len() > 4 * MAX_FILES {
        return Err(format!("it has more than {} folders", 4 * MAX_FILES));
    }
    for path in files.keys() {
        if let Some(folder) = path.match_indices('/').map(|(end, _)| &path[..end]).find(|it| files.contains_key(*it)) {
            return Err(format!("{folder:?} is both a file and a folder"));
        }
    }
    entry.filter(|entry| !files.contains_key(*entry)).map_or(Ok(()), |entry| Err(format!("it has no file {entry:?}")))
}

pub(super) fn check_paths<'a>(paths: impl ExactSizeIterator<Item = &'a String>) -> Result<(), String> {
    if paths.len() > MAX_FILES {
        return Err(format!("it has more than {MAX_FILES} files"));
    }
    for path in paths {
        if !is_plain_path(path) || path.len() > 1024 || path.matches('/').count() > 16 {
            return Err(format!("{path:?} is not a short, plain relative path"));
        }
        path.split('/').try_for_each(check_file_name)?;
    }
    Ok(())
}

pub(super) fn check_arguments(arguments: &[String]) -> Result<(), String> {
    let size: usize = arguments.iter().map(|argument| argument.len() + 1).sum();
    match size > 32 << 10 || arguments.iter().any(|argument| argument.contains('\0')) {
        true => Err("its arguments hold a NUL, or more than 32 KiB".into()),
        false => Ok(()),
    }
}

/// Checks that a score is in a range in which no sum can overflow.
pub fn check_points(points: f64) -> Result<(), String> {
    if points.abs() <= 1e100 { Ok(()) } else { Err(format!("{points} is no score")) }
}
