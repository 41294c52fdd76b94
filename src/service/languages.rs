//! Lists the languages, and what is missing for each.

use super::caller::Caller;
use crate::api::{Languages, ListedLanguage};
use crate::engine::PlanError;
use crate::model::Language;
use crate::toolchain::Installation;

impl Caller {
    pub fn languages(&self) -> Languages {
        let look_up = |id| self.service.scheduler.executor().installation(&self.settings, id);
        let listed = self.settings.config.languages.iter().map(|(id, language)| describe(id, language, look_up(id)));
        Languages { languages: listed.collect() }
    }
}

fn describe(id: &str, language: &Language, found: Result<Installation, PlanError>) -> ListedLanguage {
    let (missing, debian_packages) = match &found {
        Err(error) => (error.to_string().lines().next().map(String::from), language.debian_advice().to_vec()),
        Ok(Installation { missing_packages: names, debian_packages, .. }) => (
            (!names.is_empty()).then(|| format!("these optional packages are not installed: {}", names.join(", "))),
            debian_packages.clone(),
        ),
    };
    ListedLanguage {
        id: id.to_owned(),
        name: language.name.as_deref().unwrap_or(id).to_owned(),
        available: found.is_ok(),
        version: found.ok().map(|installation| installation.version),
        extensions: language.extensions.clone(),
        aliases: language.aliases.clone(),
        function_tasks: language.function.is_some(),
        signatures: language.driver.is_some(),
        helpers_only: language.helpers_only,
        missing,
        debian_packages,
    }
}
