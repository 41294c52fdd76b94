//! A coordinator's workers, and the adoption of their environments.

use std::collections::BTreeMap;
use std::time::Instant;

use super::Ledger;
use crate::api::{AdoptRequest, Adopted, Code, Fault, Hosts};
use crate::judge::Roster;
use crate::model::{Adoption, Happening, rules_in_force};
use crate::sys::lock;

impl Ledger {
    pub fn hosts(&self) -> Result<Hosts, Fault> {
        Ok(self.roster()?.hosts(Instant::now()))
    }

    /// All of the languages, or none.
    pub fn adopt(&self, AdoptRequest { host, languages }: AdoptRequest) -> Result<Adopted, Fault> {
        let (roster, act) = (self.roster()?, self.act());
        let missing = |what: String| Code::NotFound.fault(format!("{what}: `judgectl hosts` lists what there is"));
        let mut offer = roster.offer(&host).ok_or_else(|| missing(format!("there is no worker named {host:?}")))?;
        if let Some(language) = languages.iter().find(|language| !offer.environments.contains_key(*language)) {
            return Err(missing(format!("{host} has no toolchain for {language:?}")));
        }
        for language in &languages {
            self.settings
                .config
                .language(Some(language), "")
                .map_err(|error| Code::UnknownLanguage.fault(format!("in the coordinator's config: {error}")))?;
        }
        if offer.rules != rules_in_force() {
            return Err(
                Code::ToolchainMissing.fault(format!("{host} must first have the coordinator's version of judged"))
            );
        }
        offer.environments.retain(|language, _| match languages.is_empty() {
            true => self.settings.config.languages.contains_key(language),
            false => languages.contains(language),
        });

        let _alone = lock(&roster.adopting);
        let (mut changes, mut adoptions) = (BTreeMap::new(), Vec::new());
        for (language, environment) in offer.environments {
            self.settings.check_adoptable(&environment)?;
            let words = match roster.current(&language) {
                Ok(current) => current.differences(&environment),
                Err(_) => vec![format!("none → {}", environment.toolchain.version)],
            };
            if !words.is_empty() {
                changes.insert(language.clone(), words);
                adoptions.push((language, Adoption { environment, host: host.clone(), adopted: act.clone() }));
            }
        }
        self.store().write(|tables| {
            adoptions.iter().try_for_each(|(language, adoption)| {
                let (host, changes) = (host.clone(), changes[language].clone());
                tables.log(&act, None, Happening::Adopted { language: language.clone(), host, changes })?;
                tables.set_environment(language, adoption)
            })
        })?;
        adoptions.into_iter().for_each(|(language, adoption)| roster.adopt(language, adoption));
        Ok(Adopted { changes })
    }

    fn roster(&self) -> Result<&Roster, Fault> {
        let alone = || Code::NotFound.fault("this daemon has no workers: its config has no [fleet] section");
        self.settings.roster.as_deref().ok_or_else(alone)
    }
}
