//! Makes a worker's environments the fleet's current ones.

use std::collections::BTreeMap;

use super::roster::{Roster, check_isolation};
use crate::api::{AdoptRequest, Adopted};
use crate::config::{Config, LanguageError};
use crate::error::Error;
use crate::fleet::offer::revisions_in_force;
use crate::model::{Adoption, AuditInfo, HistoryEvent};
use crate::store::{LoggedError, Store};

#[derive(Debug, Clone, thiserror::Error)]
pub enum AdoptError {
    #[error("there is no worker named {0:?}")]
    UnknownWorker(String),
    #[error("{host} has no toolchain for {language:?}")]
    NoToolchain { host: String, language: String },
    #[error("in the coordinator's config: {0}")]
    UnknownLanguage(LanguageError),
    #[error("{0} must first have the coordinator's version of judged")]
    OtherVersion(String),
    #[error(transparent)]
    NoIsolation(Error),
    #[error(transparent)]
    Store(LoggedError),
}

/// Adopts all of the requested languages, or none of them. This blocks.
pub fn adopt(
    roster: &Roster,
    store: &Store,
    config: &Config,
    request: AdoptRequest,
    act: &AuditInfo,
) -> Result<Adopted, AdoptError> {
    let AdoptRequest { host, languages } = request;
    let mut offer = roster.offer(&host).ok_or_else(|| AdoptError::UnknownWorker(host.clone()))?;
    if let Some(language) = languages.iter().find(|language| !offer.environments.contains_key(*language)) {
        return Err(AdoptError::NoToolchain { host, language: language.clone() });
    }
    for language in &languages {
        config.language(language).map_err(AdoptError::UnknownLanguage)?;
    }
    if offer.rules != revisions_in_force() {
        return Err(AdoptError::OtherVersion(host));
    }
    offer.environments.retain(|language, _| match languages.is_empty() {
        true => config.languages.contains_key(language),
        false => languages.contains(language),
    });

    let _alone = roster.adopting.lock();
    let (mut changes, mut adoptions) = (BTreeMap::new(), Vec::new());
    for (language, environment) in offer.environments {
        check_isolation(config, &environment).map_err(AdoptError::NoIsolation)?;
        let differences = match roster.current(&language) {
            Some(current) => current.differences(&environment),
            None => vec![format!("none → {}", environment.toolchain.version)],
        };
        if !differences.is_empty() {
            changes.insert(language.clone(), differences);
            adoptions.push((language, Adoption { environment, host: host.clone(), adopted: act.clone() }));
        }
    }
    let stored = store.write(|tables| {
        adoptions.iter().try_for_each(|(language, adoption)| {
            let (host, changes) = (host.clone(), changes[language].clone());
            tables.log(act, None, HistoryEvent::Adopted { language: language.clone(), host, changes })?;
            tables.set_environment(language, adoption)
        })
    });
    stored.map_err(|error| AdoptError::Store(error.into()))?;
    adoptions.into_iter().for_each(|(language, adoption)| roster.adopt(language, adoption));
    Ok(Adopted { changes })
}
