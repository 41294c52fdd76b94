//! A config, and the toolchains that were found with it. A reload replaces both.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use super::error::PlanError;
use super::plan::Plan;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::exec::Abilities;
use crate::model::{Enforcement, Environment, HostProfile, Limits};
use crate::sandbox::policy_digest;
use crate::toolchain::{DigestCache, Toolchain, Toolchains};

#[derive(Clone)]
pub struct Settings {
    pub config: Config,
    pub host: HostProfile,
    pub toolchains: Arc<Toolchains>,
}

/// The toolchains that one plan needs, by language, as they were on disk at one moment.
pub(super) struct RunToolchains(BTreeMap<String, Arc<Toolchain>>);

impl Settings {
    pub(super) fn new(
        config: Config,
        enforcement: Enforcement,
        abilities: Abilities,
        digest_cache: Option<Arc<dyn DigestCache>>,
    ) -> Result<Self> {
        let host = HostProfile {
            enforcement,
            isolation: config.isolation,
            system_calls: policy_digest(enforcement, config.isolation, abilities.intercepts),
            can_fork: abilities.forks,
            compile_limits: config.compile_limits.resolve().map_err(Error::new)?,
        };
        Ok(Self { toolchains: Toolchains::new(&config, digest_cache).into(), host, config })
    }

    /// Returns a language's current environment on this host, under the built-in limits. This blocks.
    pub fn base_environment(&self, language: &str) -> Result<Environment, PlanError> {
        Ok(self.environment_with(&*self.toolchains.get(language).map_err(PlanError::Toolchain)?))
    }

    /// Returns the plan's toolchains, and the environment that results from them. A toolchain whose files were checked
    /// at `since` or later is not checked again.
    pub(super) fn resolve(&self, plan: &Plan, since: Instant) -> Result<(RunToolchains, Environment), PlanError> {
        let mut toolchains = BTreeMap::new();
        let environment =
            plan.kind.environment(&self.config, &plan.language, &plan.environment.run_limits(), |id| {
                let toolchain = self.toolchains.get_since(id, since).map_err(PlanError::Toolchain)?;
                Ok(self.environment_with(toolchains.entry(id.to_owned()).or_insert(toolchain)))
            })?;
        Ok((RunToolchains(toolchains), environment))
    }

    /// Checks the files of the toolchains again, and returns whether a run would still get the same ones.
    pub(super) fn still_has(&self, RunToolchains(earlier): &RunToolchains) -> bool {
        let now = Instant::now();
        earlier.iter().all(|(id, earlier)| self.toolchains.get_since(id, now).is_ok_and(|it| it.is_same_as(earlier)))
    }

    fn environment_with(&self, toolchain: &Toolchain) -> Environment {
        Environment::new(&self.host, Limits::built_in(), toolchain.language.clone(), toolchain.identity.clone())
    }
}

impl RunToolchains {
    pub fn get(&self, language: &str) -> Result<&Arc<Toolchain>> {
        self.0.get(language).ok_or_else(|| Error::new(format!("the run has no toolchain for {language}")))
    }
}
