//! The current environments of some languages, looked up once for a whole request.
//!
//! A lookup can write to the store, so it cannot happen inside a transaction that writes.

use std::collections::BTreeMap;

use super::caller::Caller;
use crate::engine::{PlanError, compose_environment, languages_needed};
use crate::error::Error;
use crate::model::{Environment, EnvironmentDigest, Judging, RunLimits};

pub struct Environments<'a> {
    caller: &'a Caller,
    by_language: BTreeMap<String, Result<Environment, PlanError>>,
}

impl<'a> Environments<'a> {
    pub fn new(caller: &'a Caller) -> Self {
        Self { caller, by_language: BTreeMap::new() }
    }

    pub fn resolved(caller: &'a Caller, language: &str, judging: &Judging) -> Self {
        let mut environments = Self::new(caller);
        environments.resolve(language, judging);
        environments
    }

    /// Looks up the languages that a run with this language and judging needs, unless they have been looked up already.
    pub fn resolve(&mut self, language: &str, judging: &Judging) {
        let Caller { service, settings, .. } = self.caller;
        for id in languages_needed(&settings.config, language, judging) {
            let look_up = || service.scheduler.executor().base_environment(settings, id);
            self.by_language.entry(id.to_owned()).or_insert_with(look_up);
        }
    }

    /// Returns the digest of each environment that has been looked up, or `None` for one that is not available.
    pub fn digests(&self) -> BTreeMap<String, Option<EnvironmentDigest>> {
        self.by_language.iter().map(|(id, found)| (id.clone(), found.as_ref().ok().map(Environment::digest))).collect()
    }

    /// Returns the environment of a run, from what `resolve` has looked up.
    pub fn of_run(&self, language: &str, limits: &RunLimits, judging: &Judging) -> Result<Environment, PlanError> {
        let unresolved = || Err(PlanError::Toolchain(Error::new("the problem's checkers changed meanwhile")));
        let base = |id: &str| self.by_language.get(id).cloned().unwrap_or_else(unresolved);
        compose_environment(&self.caller.settings.config, language, limits, judging, base)
    }
}
