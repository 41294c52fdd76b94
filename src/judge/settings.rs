//! A config, and the toolchains that were found by it. A reload replaces both.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tokio::task::block_in_place;

use super::toolchain::Toolchain;
use crate::api::{Code, Fault};
use crate::config::Config;
use crate::model::{Enforcement, Environment, Limits, StatedLimits};
use crate::store::Store;
use crate::sys::{Context, Error, Result, lock};

pub struct Settings {
    pub config: Config,
    pub(super) compile_limits: Limits,
    enforcement: Enforcement,
    toolchains: BTreeMap<String, Mutex<Option<Arc<Toolchain>>>>,
    store: Arc<Store>,
}

/// A language as this daemon had it at one moment. With limits, it makes an environment.
pub struct Tools {
    pub language: String,
    pub(super) toolchain: Arc<Toolchain>,
    settings: Arc<Settings>,
}

impl Settings {
    pub(super) fn new(config: Config, enforcement: Enforcement, store: Arc<Store>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            compile_limits: config.compile_limits.resolve().map_err(Error)?,
            toolchains: config.languages.keys().map(|id| (id.clone(), Mutex::default())).collect(),
            config,
            enforcement,
            store,
        }))
    }

    /// The toolchain as it is on disk now. This may write to the store.
    pub fn tools(self: &Arc<Self>, language: &str) -> std::result::Result<Tools, Fault> {
        let (id, language) =
            self.config.language(Some(language), "").map_err(|error| Code::UnknownLanguage.fault(error))?;
        let toolchain = block_in_place(|| {
            let mut known = lock(&self.toolchains[id]);
            let current = Toolchain::current(known.as_ref(), language, &self.store, &self.config.state);
            current.step(format_args!("use the {id} toolchain")).map(|current| known.insert(current).clone())
        });
        let toolchain = toolchain.map_err(|error| Code::ToolchainMissing.fault(error))?;
        Ok(Tools { language: id.clone(), toolchain, settings: self.clone() })
    }

    /// Fills in what `stated` leaves out from the language, and then from the config.
    pub fn limits(&self, language: Option<&str>, stated: StatedLimits) -> std::result::Result<Limits, Fault> {
        let pids = language.and_then(|id| self.config.languages.get(id)?.pids);
        let limits = stated.or(StatedLimits { pids, ..StatedLimits::default() }).or(self.config.limits);
        limits.resolve().map_err(|error| Code::InvalidLimit.fault(error))
    }
}

impl Tools {
    pub fn environment(&self, limits: Limits) -> Environment {
        let (Toolchain { language, identity, .. }, settings) = (&*self.toolchain, &self.settings);
        let modes = (settings.enforcement, settings.config.isolation);
        Environment::new(modes, (limits, settings.compile_limits), language.clone(), identity.clone())
    }
}
