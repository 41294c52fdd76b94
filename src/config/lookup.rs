//! Looks up a program's language and its limits in the config.

use std::collections::BTreeMap;
use std::path::Path;

use super::Config;
use crate::model::{Language, Limits, ProblemLimits, Program, RunLimits, StatedLimits};

/// Why no language could be chosen for a program. `known` lists the ids of the config's languages.
#[derive(Debug, Clone, thiserror::Error)]
pub enum LanguageError {
    #[error("unknown language {id:?}")]
    UnknownId { id: String, known: Vec<String> },
    #[error("no language claims the extension of {file:?}")]
    UnknownExtension { file: String, known: Vec<String> },
    #[error("no language claims the extension of any of its files")]
    NoKnownExtension,
    #[error("its files are in {}", .0.join(", "))]
    SeveralLanguages(Vec<String>),
}

/// A limit is outside the range that the judge can enforce.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct InvalidLimit(String);

impl Config {
    /// Returns the id and the definition of the language with this id or alias.
    pub fn language(&self, id: &str) -> Result<(&String, &Language), LanguageError> {
        let unknown = || LanguageError::UnknownId { id: id.to_owned(), known: self.language_ids() };
        let by_alias = || self.languages.iter().find(|(_, language)| language.aliases.iter().any(|alias| alias == id));
        self.languages.get_key_value(id).or_else(by_alias).ok_or_else(unknown)
    }

    /// Returns the language that claims this file's extension.
    pub fn language_of_file(&self, file: &str) -> Result<(&String, &Language), LanguageError> {
        let extension = Path::new(file).extension().and_then(|extension| extension.to_str()).unwrap_or_default();
        let claiming = |extension: &str| {
            self.languages.iter().find(|(_, language)| language.extensions.iter().any(|own| own == extension))
        };
        // The exact spelling is tried first, because `.C` is C++ and `.c` is C.
        claiming(extension)
            .or_else(|| claiming(&extension.to_lowercase()))
            .ok_or_else(|| LanguageError::UnknownExtension { file: file.to_owned(), known: self.language_ids() })
    }

    /// Returns the language that the program names, or else the language of its entry file, or else the one with the
    /// highest precedence among the languages that claim any of its files.
    pub fn language_of(&self, program: &Program) -> Result<(&String, &Language), LanguageError> {
        if let Some(id) = &program.language {
            return self.language(id);
        }
        let only_file = program.files.keys().next().filter(|_| program.files.len() == 1);
        if let Some(file) = program.entry.as_ref().or(only_file) {
            return self.language_of_file(file);
        }
        let mut claims: BTreeMap<_, _> =
            program.files.keys().filter_map(|file| self.language_of_file(file).ok()).collect();
        let highest = claims.values().map(|language| language.precedence).max();
        claims.retain(|_, language| Some(language.precedence) == highest);
        match claims.len() {
            0 | 1 => claims.into_iter().next().ok_or(LanguageError::NoKnownExtension),
            _ => Err(LanguageError::SeveralLanguages(claims.into_keys().cloned().collect())),
        }
    }

    /// Fills in the limits that `stated` leaves out, first from the language and then from the config's defaults.
    pub fn resolve_limits(&self, language: Option<&str>, stated: StatedLimits) -> Result<Limits, InvalidLimit> {
        let pids = language.and_then(|id| self.languages.get(id)?.pids);
        stated.or(StatedLimits { pids, ..StatedLimits::default() }).or(self.limits).resolve().map_err(InvalidLimit)
    }

    /// Returns the highest limits that a submitter can ask for.
    pub fn submitter_ceiling(&self, language: Option<&str>) -> Result<Limits, InvalidLimit> {
        let limits = |stated| self.resolve_limits(language, stated);
        Ok(limits(self.submitter_limits)?.widest(&limits(StatedLimits::default())?))
    }

    /// Returns the limits of every case of a run. `overrides` take precedence over everything that the problem states.
    pub fn run_limits(
        &self,
        language: &str,
        overrides: StatedLimits,
        problem: &ProblemLimits,
    ) -> Result<RunLimits, InvalidLimit> {
        let names = self.languages.get(language).into_iter().flat_map(|it| it.names_in_problems(language));
        let factors = names.chain([language]).find_map(|name| problem.factors.get(name)).copied().unwrap_or_default();
        let defaults = StatedLimits { pids: None, ..self.limits };
        let resolve = |own: StatedLimits| {
            self.resolve_limits(Some(language), overrides.or(factors.apply(own.or(problem.limits).or(defaults))))
        };
        let mut limits = RunLimits { common: resolve(StatedLimits::default())?, cases: BTreeMap::new() };
        for (&position, &own) in &problem.cases {
            limits.cases.extend(Some((position, resolve(own)?)).filter(|(_, own)| *own != limits.common));
        }
        Ok(limits)
    }

    /// Returns the limits of a checker, an interactor or a grader.
    pub fn helper_limits(&self, stated: StatedLimits) -> Result<Limits, InvalidLimit> {
        let defaults = self.checker_limits;
        let wall = defaults.wall.filter(|_| stated.cpu.is_none());
        stated.or(StatedLimits { wall, ..defaults }).resolve().map_err(InvalidLimit)
    }

    /// Returns the limits of a function task's tests. They are at least the candidate's limits, because the tests
    /// hold every value that the candidate returns.
    pub fn tests_limits(&self, candidate: &Limits) -> Result<Limits, InvalidLimit> {
        Ok(self.helper_limits(StatedLimits::default())?.widest(candidate))
    }

    fn language_ids(&self) -> Vec<String> {
        self.languages.keys().cloned().collect()
    }
}
