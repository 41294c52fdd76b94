//! A program that checks whether a problem's inputs keep to its statement.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Case, CaseSettings, Cause, Convention, Digest, Execution, Files, Problem, Program, Size, StatedLimits, Time,
    WrittenTime, check_arguments, check_files, is_default,
};

const MAX_VALIDATORS: usize = 100;

/// A validator reads one input from stdin. No verdict depends on it, so it is not part of the oracle.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Validator {
    /// What messages call the validator.
    #[serde(default)]
    pub name: String,
    /// The validator's sources and every file that they include, as digests by relative path.
    #[schema(value_type = BTreeMap<String, Digest>)]
    pub files: Files,
    #[serde(default, skip_serializing_if = "is_default")]
    pub language: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub entry: Option<String>,
    /// With `kattis`, the exit status for a valid input is 42. With any other convention it is 0.
    pub convention: Convention,
    /// The validator's arguments, by the name of the case.
    #[serde(default, skip_serializing_if = "is_default")]
    pub arguments: BTreeMap<String, Vec<String>>,
    /// The names of the cases that this validator does not check.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skipped: BTreeSet<String>,
}

impl Validator {
    pub fn new(name: String, Program { files, language, entry }: Program, convention: Convention) -> Self {
        Self { name, files, language, entry, convention, arguments: BTreeMap::new(), skipped: BTreeSet::new() }
    }

    pub fn program(&self) -> Program {
        Program { files: self.files.clone(), language: self.language.clone(), entry: self.entry.clone() }
    }

    /// Gives the validator the name of its main file, if it has no name.
    pub fn named(mut self) -> Self {
        if self.name.is_empty() {
            let main = self.entry.as_ref().or_else(|| self.files.keys().min_by_key(|path| path.ends_with(".h")));
            self.name = main.cloned().unwrap_or_default();
        }
        self
    }

    /// Returns a problem on which the validator can be judged as if it were a candidate. Each input is given as its
    /// name, its content and the files beside it. Only `accepts` matters afterwards, and not the verdicts.
    pub fn trial<'a>(&self, inputs: impl Iterator<Item = (&'a String, Digest, &'a Files)>) -> Problem {
        let case = |(name, input, files): (&String, Digest, &Files)| {
            let arguments = self.arguments.get(name).cloned().unwrap_or_default();
            let settings = CaseSettings { arguments, files: files.clone(), ..CaseSettings::default() };
            Case { settings, ..Case::new(name.clone(), input, input) }
        };
        let cases = inputs.filter(|(name, ..)| !self.skipped.contains(*name)).map(case).collect();
        Problem { cases, limits: generous_limits(), ..Problem::default() }
    }

    pub fn accepts(&self, execution: &Execution) -> bool {
        let valid = if self.convention == Convention::Kattis { 42 } else { 0 };
        execution.cause == Cause::Exited && execution.exit_code == Some(valid)
    }

    pub(super) fn check_all(validators: &[Self], cases: &[Case]) -> Result<(), String> {
        if validators.len() > MAX_VALIDATORS {
            return Err(format!("there are more than {MAX_VALIDATORS} validators"));
        }
        validators.iter().try_for_each(|it| it.check(cases).map_err(|why| format!("the validator {}: {why}", it.name)))
    }

    fn check(&self, cases: &[Case]) -> Result<(), String> {
        let names: BTreeSet<_> = cases.iter().map(|case| &case.name).collect();
        if let Some(name) = self.arguments.keys().find(|name| !names.contains(name)) {
            return Err(format!("it has arguments for {name:?}, which is no case"));
        }
        if let Some(name) = self.skipped.iter().find(|name| !names.contains(name)) {
            return Err(format!("it skips {name:?}, which is no case"));
        }
        if self.files.is_empty() {
            return Err("it has no files".to_owned());
        }
        self.arguments.values().try_for_each(|arguments| check_arguments(arguments))?;
        check_files(&self.files, self.entry.as_ref())
    }
}

/// Returns the limits for a program that only checks a problem, and whose speed does not matter.
pub fn generous_limits() -> StatedLimits {
    StatedLimits {
        cpu: Some(WrittenTime(Time::from_secs(60))),
        memory: Some(Size::mib(1024)),
        ..StatedLimits::default()
    }
}
