//! The toolchains of one config. Each is found on first use, and found again when its files change.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use tokio::task::block_in_place;

use super::digest_cache::DigestCache;
use super::installed::Toolchain;
use super::located::{Installation, Located};
use super::scan::StatSnapshot;
use crate::config::Config;
use crate::error::{Context, Error, Result};
use crate::lock::Mutex;
use crate::model::Language;

pub struct Toolchains {
    languages: BTreeMap<String, KnownLanguage>,
    /// The daemon's state folder, which no toolchain may show to a program.
    state: PathBuf,
    cache: Option<Arc<dyn DigestCache>>,
}

struct KnownLanguage {
    language: Language,
    checked: Mutex<Option<Checked>>,
    /// What the last listing found, which holds while the snapshot is current.
    listed: Mutex<Option<(Installation, StatSnapshot)>>,
}

struct Checked {
    toolchain: Arc<Toolchain>,
    /// When the toolchain's files were last compared with the disk.
    at: Instant,
}

impl Toolchains {
    pub fn new(config: &Config, cache: Option<Arc<dyn DigestCache>>) -> Self {
        let languages = config.languages.iter().map(|(id, it)| {
            (id.clone(), KnownLanguage { language: it.clone(), checked: Mutex::default(), listed: Mutex::default() })
        });
        Self { languages: languages.collect(), state: config.state.clone(), cache }
    }

    /// Returns the toolchain as it is on disk now. This may write to the digest cache.
    pub fn get(&self, id: &str) -> Result<Arc<Toolchain>> {
        self.get_since(id, Instant::now())
    }

    /// Returns the toolchain as it was on disk at some moment from `since` on. Callers that wait for the same
    /// toolchain can then share one check of its files.
    pub fn get_since(&self, id: &str, since: Instant) -> Result<Arc<Toolchain>> {
        let KnownLanguage { language, checked, .. } = self.known(id)?;
        // The usual case takes less time than leaving the runtime's thread would.
        let last = checked.try_lock().and_then(|last| last.as_ref().map(|it| (it.toolchain.clone(), it.at)));
        if let Some((toolchain, _)) = last.filter(|(toolchain, at)| *at >= since || toolchain.is_known_unchanged()) {
            return Ok(toolchain);
        }
        block_in_place(|| {
            let (mut checked, now) = (checked.lock(), Instant::now());
            let toolchain = match &*checked {
                Some(last) if last.at >= since => return Ok(last.toolchain.clone()),
                Some(last) if last.toolchain.is_unchanged() => last.toolchain.clone(),
                _ => self
                    .locate(language)
                    .and_then(|located| Toolchain::identify(located, self.cache.as_deref(), &self.state))
                    .step(format_args!("use the {id} toolchain"))?
                    .into(),
            };
            *checked = Some(Checked { toolchain: toolchain.clone(), at: now });
            Ok(toolchain)
        })
    }

    /// Says what the host has of a language. That takes far less time and memory than identifying its toolchain. This
    /// blocks.
    pub fn installation(&self, id: &str) -> Result<Installation> {
        let KnownLanguage { language, listed, .. } = self.known(id)?;
        let mut listed = listed.lock();
        if let Some((installation, _)) = listed.as_ref().filter(|(_, snapshot)| snapshot.is_current()) {
            return Ok(installation.clone());
        }
        let located = self.locate(language)?;
        *listed = Some((located.installation.clone(), located.stat_snapshot()));
        Ok(located.installation)
    }

    fn known(&self, id: &str) -> Result<&KnownLanguage> {
        self.languages.get(id).ok_or_else(|| Error::new(format!("unknown language {id:?}")))
    }

    fn locate(&self, language: &Language) -> Result<Located> {
        Located::find(language).or_else(|error| {
            match language.fallback.as_ref().and_then(|id| self.languages.get(id)) {
                Some(other) => {
                    Located::find(&other.language).map_err(|also| Error::new(format!("{error}, and {also}")))
                }
                None => Err(error),
            }
        })
    }
}
