//! Works out a run's environment from the environments of its languages, its limits and its problem.

use super::error::PlanError;
use crate::build::arrange;
use crate::config::Config;
use crate::drivers::DrivenSource;
use crate::model::{Environment, Helper, Judging, RunLimits};

/// Returns the environment of a run. `base` returns the environment of one language, under any limits. It is called
/// once for the candidate's language and once for each helper.
pub fn compose_environment(
    config: &Config,
    language: &str,
    limits: &RunLimits,
    judging: &Judging,
    mut base: impl FnMut(&str) -> Result<Environment, PlanError>,
) -> Result<Environment, PlanError> {
    let mut own = base(language)?;
    if let Some(signature) = judging.signature() {
        let driver = own.language.driver.ok_or_else(|| PlanError::LanguageHasNoDriver(language.to_owned()))?;
        own = own.with_harness(DrivenSource::new(driver, &signature, b"").digest());
    } else if judging.function.is_some() {
        own = own.harnessed().ok_or_else(|| PlanError::LanguageHasNoFunctionTasks(language.to_owned()))?;
    }
    let mut helpers = Vec::new();
    for (role, helper) in judging.helpers() {
        let (language, limits) = (helper_language(config, role, helper)?, config.helper_limits(helper.limits)?);
        let environment = base(language).map_err(|cause| PlanError::HelperToolchain { role, cause: cause.into() })?;
        helpers.push(Environment { limits, ..environment });
    }
    if judging.harnessed().is_some_and(|function| !function.weaker) {
        helpers.push(Environment { limits: config.tests_limits(&limits.widest())?, ..own.clone() });
    }
    Ok(Environment { limits: limits.common, case_limits: limits.cases.clone(), helpers, ..own })
}

/// Returns the ids of the languages that `compose_environment` would ask for. An id may come more than once.
pub fn languages_needed<'a>(
    config: &'a Config,
    language: &'a str,
    judging: &'a Judging,
) -> impl Iterator<Item = &'a str> {
    judging.helpers().filter_map(|(role, helper)| helper_language(config, role, helper).ok()).chain([language])
}

/// Returns the id of a helper's language, after checking that the helper's files can be compiled in it.
pub fn helper_language<'a>(config: &'a Config, role: &'static str, helper: &Helper) -> Result<&'a str, PlanError> {
    let program = helper.program();
    let choose = || {
        let (id, language) = config.language_of(&program)?;
        arrange(&program, language, None)?;
        Ok(id.as_str())
    };
    choose().map_err(|cause: PlanError| PlanError::InvalidHelper { role, cause: cause.into() })
}
