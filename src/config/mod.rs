//! The daemon's config: the compiled-in defaults, then the operator's file, then flags.

mod fleet;
mod judge0;
mod languages;
mod lookup;
mod merge;
mod network;
mod roles;

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;

pub use fleet::{FleetConfig, FleetRole};
pub use judge0::{Judge0Config, Judge0Limits};
pub use lookup::{InvalidLimit, LanguageError};
pub use network::{TlsFiles, looks_like_network_address};
pub use roles::{Quotas, Roles, principal_named, user_name};
use serde::Deserialize;
use toml::Table;

use crate::model::{Isolation, Language, Role, Size, StatedLimits, Time, UidRange, WrittenTime, words};

const DEFAULTS: &str = include_str!("../../config/judged.toml");

words! {
    /// The enforcement to ask the host for.
    EnforcementChoice {
        Cgroup = "cgroup",
        Watchdog = "watchdog",
        Auto = "auto",
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub socket: PathBuf,
    pub listen: Option<String>,
    pub tls: Option<TlsFiles>,
    pub allow_plain_http: bool,
    pub cors_origins: Vec<String>,
    pub anonymous_role: Option<Role>,
    pub state: PathBuf,
    pub enforcement: EnforcementChoice,
    pub isolation: Isolation,
    pub slots: Option<u16>,
    pub cpus: Option<Vec<usize>>,
    pub queue_limit: usize,
    pub client_timeout: WrittenTime,
    pub metrics: Option<SocketAddr>,
    pub memory_budget: Option<Size>,
    pub build_cache: Size,
    pub retries: u8,
    pub require_review: bool,
    pub retention: Option<WrittenTime>,
    pub keep_unused_blobs: WrittenTime,
    pub submitter_quota: Size,
    pub quotas: Quotas,
    pub uids: UidRange,
    pub roles: Roles,
    pub fleet: Option<FleetConfig>,
    pub judge0: Judge0Config,
    pub limits: StatedLimits,
    pub submitter_limits: StatedLimits,
    pub compile_limits: StatedLimits,
    pub checker_limits: StatedLimits,
    /// These come from the keys `builtin_languages` and `languages`.
    #[serde(skip)]
    pub languages: BTreeMap<String, Language>,
}

/// The settings that `judged` and `judgectl --local` both take as flags.
#[derive(Debug, Clone, Default, PartialEq, clap::Args)]
pub struct Flags {
    /// A TOML file whose keys override the defaults
    #[arg(long, value_name = "FILE", global = true)]
    pub config: Option<PathBuf>,
    /// The folder for the database and blobs
    #[arg(long, value_name = "DIR", global = true)]
    pub state: Option<PathBuf>,
    /// How many executions run at once [default: the physical cores]
    #[arg(long, value_name = "N", global = true, value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub slots: Option<u16>,
    /// What enforces the memory and process limits
    #[arg(long, value_name = "cgroup|watchdog|auto", global = true)]
    pub enforcement: Option<EnforcementChoice>,
    /// What separates programs from the host
    #[arg(long, value_name = "namespaces|none", global = true)]
    pub isolation: Option<Isolation>,
}

impl Config {
    /// Loads the config. `defaults` is TOML that overrides the compiled-in config, and that the file overrides in turn.
    pub fn load(flags: &Flags, defaults: &str) -> Result<Self, String> {
        let mut config = match &flags.config {
            Some(path) => {
                let text = fs::read_to_string(path)
                    .map_err(|error| format!("cannot read the config {}: {error}", path.display()))?;
                Self::layered(&[defaults, &text])
                    .map_err(|error| format!("in the config {}: {error}", path.display()))?
            }
            None => Self::layered(&[defaults])?,
        };
        config.state = flags.state.clone().unwrap_or(config.state);
        config.slots = flags.slots.or(config.slots);
        config.enforcement = flags.enforcement.unwrap_or(config.enforcement);
        config.isolation = flags.isolation.unwrap_or(config.isolation);
        Ok(config)
    }

    /// Copies from `old` the settings that a running daemon cannot change. Returns the keys whose values differed.
    pub fn keep_what_needs_a_restart(&mut self, old: &Self) -> Vec<&'static str> {
        fn keep<T: PartialEq + Clone>(key: &'static str, new: &mut T, old: &T) -> Option<&'static str> {
            (std::mem::replace(new, old.clone()) != *old).then_some(key)
        }
        // A running daemon's `state` is a canonical path, so the new path must be canonical too before they are
        // compared.
        self.state = self.state.canonicalize().unwrap_or_else(|_| self.state.clone());
        let kept = [
            keep("socket", &mut self.socket, &old.socket),
            keep("listen", &mut self.listen, &old.listen),
            // The files may change, but a reload must not turn TLS on or off under a listener's clients.
            (self.tls.is_some() != old.tls.is_some()).then(|| keep("tls", &mut self.tls, &old.tls)).flatten(),
            keep("allow_plain_http", &mut self.allow_plain_http, &old.allow_plain_http),
            keep("cors_origins", &mut self.cors_origins, &old.cors_origins),
            keep("state", &mut self.state, &old.state),
            keep("enforcement", &mut self.enforcement, &old.enforcement),
            keep("isolation", &mut self.isolation, &old.isolation),
            keep("slots", &mut self.slots, &old.slots),
            keep("cpus", &mut self.cpus, &old.cpus),
            keep("uids", &mut self.uids, &old.uids),
            keep("metrics", &mut self.metrics, &old.metrics),
            keep("fleet", &mut self.fleet, &old.fleet),
        ];
        kept.into_iter().flatten().collect()
    }

    pub fn fleet_role(&self) -> Option<FleetRole> {
        self.fleet.as_ref().map(|fleet| fleet.role)
    }

    fn layered(layers: &[&str]) -> Result<Self, String> {
        let mut merged = Table::new();
        for text in [DEFAULTS].iter().chain(layers) {
            merge::overlay(&mut merged, text.parse().map_err(|error: toml::de::Error| error.to_string())?);
        }
        let languages = languages::resolve(merged.remove("builtin_languages"), merged.remove("languages"))?;
        let config = Self { languages, ..merge::deserialize(merged.into(), "")? };
        config.check()?;
        Ok(config)
    }

    fn check(&self) -> Result<(), String> {
        self.limits.resolve().map_err(|error| format!("limits: {error}"))?;
        self.submitter_limits.resolve().map_err(|error| format!("submitter_limits: {error}"))?;
        self.compile_limits.resolve().map_err(|error| format!("compile_limits: {error}"))?;
        self.checker_limits.resolve().map_err(|error| format!("checker_limits: {error}"))?;
        if self.slots.is_some_and(|slots| !(1..=1024).contains(&slots)) {
            return Err("slots: must be between 1 and 1024".into());
        }
        if self.cpus.as_ref().is_some_and(|cpus| !(1..=1024).contains(&cpus.len())) {
            return Err("cpus: must list between 1 and 1024 CPUs".into());
        }
        if self.queue_limit == 0 {
            return Err("queue_limit: must be at least 1".into());
        }
        if !(Time::from_secs(1)..=Time::from_secs(86_400)).contains(&self.client_timeout.0) {
            return Err("client_timeout: must be between 1 s and 1 d".into());
        }
        if self.keep_unused_blobs.0 < Time::from_secs(1) {
            return Err("keep_unused_blobs: must be at least 1 s".into());
        }
        if self.memory_budget.is_some_and(|budget| budget < Size::mib(1)) {
            return Err("memory_budget: must be at least 1 MiB".into());
        }
        if self.uids.first == 0 || self.uids.count == 0 || self.uids.first.checked_add(self.uids.count).is_none() {
            return Err("uids: must hold at least one uid, and neither 0 nor 4294967295".into());
        }
        self.cors_origins
            .iter()
            .try_for_each(|it| network::check_origin(it))
            .map_err(|it| format!("cors_origins: {it}"))?;
        if self.anonymous_role.is_some_and(|role| ![Role::Submit, Role::Backend].contains(&role)) {
            return Err("anonymous_role: must be \"submit\" or \"backend\"".into());
        }
        self.roles.check()?;
        self.judge0.check(|id| self.language(id).is_ok()).map_err(|error| format!("judge0.{error}"))?;
        self.fleet.iter().try_for_each(FleetConfig::check).map_err(|error| format!("fleet.{error}"))?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_commented_limits_are_the_built_in_ones() {
        assert_eq!(Config::layered(&[]).unwrap().limits.resolve(), StatedLimits::default().resolve());
    }

    #[test]
    fn the_extension_chooses_the_language() {
        let config = Config::layered(&[]).unwrap();
        for (source, id) in [("a.c", "c"), ("a.C", "cpp"), ("A.CPP", "cpp"), ("a.b.PY", "python"), ("题.java", "java")]
        {
            assert_eq!(config.language_of_file(source).unwrap().0, id);
        }
    }

    #[test]
    fn a_bad_config_is_refused_with_its_key() {
        for (text, message) in [
            ("slot = 2", "unknown field `slot`"),
            ("slots = 0", "slots: must be"),
            ("enforcement = 'v1'", "enforcement: unknown variant `v1`"),
            ("[limits]\ncpu = 2", "limits.cpu: the time \"2\" needs its unit"),
            ("[compile_limits]\npids = 0", "compile_limits: the pids limit"),
            ("uids.first = 0", "uids:"),
            ("[languages.c.run]\ncommand = []", "languages.c: a command is empty"),
            ("[languages.c.run]\nmount = []", "languages.c.run.mount"),
            ("languages.c.heap.full = ['/(/']", "languages.c: heap.full: regex parse error"),
            ("languages.c.thread_crash = ['']", "languages.c: thread_crash: a phrase is empty"),
            ("languages.go.extensions = ['py']\nlanguages.python.extensions = ['py']", "go and python both claim"),
            ("[languages.new]\nsource = 'a'", "languages.new: missing field"),
            ("slots = ", "line 1"),
            ("cors_origins = ['*']", "cors_origins: \"*\" is no origin"),
            ("cors_origins = ['https://a.org/']", "with no path"),
            ("tls.cert_file = 'a'", "tls: missing field `key_file`"),
            ("anonymous_role = 'admin'", "anonymous_role: must be"),
            ("judge0.callback_hosts = ['http://a.org']", "judge0.callback_hosts: write"),
            ("judge0.callback_hosts = ['a.org:http']", "judge0.callback_hosts: write"),
            ("judge0.callback_hosts = ['*']", "judge0.callback_hosts: write"),
            ("judge0.languages.71 = 'snake'", "judge0.languages.71: there is no language"),
            ("judge0.languages.python = 'python'", "is not a number"),
            ("judge0.defaults.cpu_time_limit = 16", "judge0.defaults.cpu_time_limit: must be"),
            ("cpus = []", "cpus: must list"),
            ("queue_limit = 0", "queue_limit: must be"),
            ("client_timeout = '1ms'", "client_timeout: must be"),
            ("metrics = ':9464'", "metrics: invalid socket address"),
            ("retention = 30", "retention: the time \"30\" needs its unit"),
            ("keep_unused_blobs = '0s'", "keep_unused_blobs: must be"),
            ("quotas.'no such' = '1GiB'", "quotas: there is no user \"no such\""),
            ("roles.author = ['no such']", "roles.author[0]: there is no user \"no such\""),
            ("roles.review = ['root', '@no such']", "roles.review[1]: there is no group \"no such\""),
            ("roles.accept = [-1]", "there is no user \"-1\""),
            ("roles.admin = 'root'", "roles.admin: invalid type"),
            ("roles.authors = []", "unknown field `authors`"),
            ("roles.require_budget = ['admin']", "not admin"),
        ] {
            let error = Config::layered(&[text]).unwrap_err();
            assert!(error.contains(message), "{error}");
        }
    }
}
