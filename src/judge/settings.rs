//! A config, and the toolchains that were found by it. A reload replaces both.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use tokio::task::block_in_place;

use super::Roster;
use super::toolchain::Toolchain;
use crate::api::{Code, Fault};
use crate::config::Config;
use crate::model::{Allowance, Enforcement, Environment, Helper, Isolation, Language, Limits, RunLimits, StatedLimits};
use crate::store::Store;
use crate::sys::{Context, Error, Result, lock};

#[derive(Clone)]
pub struct Settings {
    pub config: Config,
    pub(super) compile_limits: Limits,
    pub(super) enforcement: Enforcement,
    toolchains: Arc<BTreeMap<String, Mutex<Option<Seen>>>>,
    /// On a coordinator, whose environments are those that it has adopted.
    pub roster: Option<Arc<Roster>>,
    pub(super) store: Arc<Store>,
}

/// A toolchain, and when its files were last looked at.
type Seen = (Arc<Toolchain>, Instant);

impl Settings {
    pub(super) fn new(
        config: Config,
        enforcement: Enforcement,
        store: Arc<Store>,
        roster: Option<Arc<Roster>>,
    ) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            compile_limits: config.compile_limits.resolve().map_err(Error)?,
            toolchains: Arc::new(config.languages.keys().map(|id| (id.clone(), Mutex::default())).collect()),
            roster,
            config,
            enforcement,
            store,
        }))
    }

    /// A worker takes these from the coordinator.
    pub(super) fn with_checker_limits(mut self: Arc<Self>, limits: StatedLimits) -> Arc<Self> {
        if self.config.checker_limits != limits {
            Arc::make_mut(&mut self).config.checker_limits = limits;
        }
        self
    }

    /// Without isolation a program could take the broker's credentials, so the coordinator's own config has to allow that.
    pub fn check_adoptable(&self, environment: &Environment) -> std::result::Result<(), Fault> {
        if (environment.isolation, self.config.isolation) == (Isolation::None, Isolation::Namespaces) {
            let advice = "that takes `isolation = \"none\"` in the coordinator's config too";
            return Err(Code::ToolchainMissing.fault(format!("the worker's environment has no isolation: {advice}")));
        }
        Ok(())
    }

    /// The toolchain as it is on disk now. This may write to the store.
    pub(super) fn toolchain(&self, language: &str) -> std::result::Result<Arc<Toolchain>, Fault> {
        self.toolchain_since(language, Instant::now())
    }

    /// Likewise, as it was at some moment from `since` on. So callers who wait together share one look.
    pub(super) fn toolchain_since(&self, language: &str, since: Instant) -> std::result::Result<Arc<Toolchain>, Fault> {
        let (id, language) =
            self.config.language(Some(language), "").map_err(|error| Code::UnknownLanguage.fault(error))?;
        let toolchain = block_in_place(|| {
            let mut known = lock(&self.toolchains[id]);
            if let Some((toolchain, _)) = known.as_ref().filter(|(_, seen)| *seen >= since) {
                return Ok(toolchain.clone());
            }
            let (now, last) = (Instant::now(), known.as_ref().map(|(toolchain, _)| toolchain));
            let current = Toolchain::current(last, language, &self.store, &self.config.state);
            current.step(format_args!("use the {id} toolchain")).map(|current| known.insert((current, now)).0.clone())
        });
        toolchain.map_err(|error| Code::ToolchainMissing.fault(error))
    }

    /// For a program with no helpers, and the same limits on every case.
    pub(super) fn environment(&self, toolchain: &Toolchain, limits: Limits) -> Environment {
        let (Toolchain { language, identity, .. }, modes) = (toolchain, (self.enforcement, self.config.isolation));
        Environment::new(modes, (limits, self.compile_limits), language.clone(), identity.clone())
    }

    pub fn helper_language(&self, role: &str, helper: &Helper) -> std::result::Result<(&String, &Language), Fault> {
        let program = helper.program();
        let chosen = self.config.language_of(&program);
        let chosen = chosen.and_then(|chosen| super::recipe::arrange(&program, chosen.1, None).map(|_| chosen));
        chosen.map_err(|error| {
            Code::InvalidProblem.fault(format!("the {role}: {}", error.split(": name ").next().unwrap_or(&error)))
        })
    }

    pub fn helper_limits(&self, stated: StatedLimits) -> std::result::Result<Limits, Fault> {
        let defaults = self.config.checker_limits;
        let wall = defaults.wall.filter(|_| stated.cpu.is_none());
        stated.or(StatedLimits { wall, ..defaults }).resolve().map_err(|error| Code::InvalidLimit.fault(error))
    }

    /// Of a function task's tests, which hold all that the candidate sends.
    pub(super) fn tests_limits(&self, candidate: &Limits) -> std::result::Result<Limits, Fault> {
        Ok(self.helper_limits(StatedLimits::default())?.widest(candidate))
    }

    /// `flags` override all that the problem says, for every case and language.
    pub fn run_limits(
        &self,
        language: &str,
        flags: StatedLimits,
        problem: &Allowance,
    ) -> std::result::Result<RunLimits, Fault> {
        let factors = problem.factors.get(language).copied().unwrap_or_default();
        let defaults = StatedLimits { pids: None, ..self.config.limits };
        let resolve = |own: StatedLimits| {
            self.limits(Some(language), flags.or(factors.apply(own.or(problem.limits).or(defaults))))
        };
        let mut limits = RunLimits { common: resolve(StatedLimits::default())?, cases: BTreeMap::new() };
        for (&position, &own) in &problem.cases {
            limits.cases.extend(Some((position, resolve(own)?)).filter(|(_, own)| *own != limits.common));
        }
        Ok(limits)
    }

    /// Fills in what `stated` leaves out from the language, and then from the config.
    pub fn limits(&self, language: Option<&str>, stated: StatedLimits) -> std::result::Result<Limits, Fault> {
        let pids = language.and_then(|id| self.config.languages.get(id)?.pids);
        let limits = stated.or(StatedLimits { pids, ..StatedLimits::default() }).or(self.config.limits);
        limits.resolve().map_err(|error| Code::InvalidLimit.fault(error))
    }
}
