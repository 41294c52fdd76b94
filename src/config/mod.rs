//! The daemon's config: the compiled-in defaults, then the operator's file, then flags.

mod fleet;
mod roles;

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

pub use fleet::{Fleet, FleetRole};
pub use roles::{Roles, uid_of};
use serde::Deserialize;
use toml::{Table, Value};

use crate::model::{Isolation, Language, Program, Size, StatedLimits, Time, UidRange, WrittenTime, words};

const DEFAULTS: [&str; 2] = [include_str!("../../config/judged.toml"), include_str!("../../config/languages.toml")];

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
    pub retention: Option<WrittenTime>,
    pub uids: UidRange,
    pub roles: Roles,
    pub fleet: Option<Fleet>,
    pub limits: StatedLimits,
    pub submitter_limits: StatedLimits,
    pub compile_limits: StatedLimits,
    pub checker_limits: StatedLimits,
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
    /// How many executions go at once [default: the physical cores]
    #[arg(long, value_name = "N", global = true, value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub slots: Option<u16>,
    /// Who enforces memory and process limits
    #[arg(long, value_name = "cgroup|watchdog|auto", global = true)]
    pub enforcement: Option<EnforcementChoice>,
    /// What separates programs from the host
    #[arg(long, value_name = "namespaces|none", global = true)]
    pub isolation: Option<Isolation>,
}

impl Config {
    /// `defaults` is TOML that goes between the compiled-in config and the file.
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

    /// Takes from `old` what a running daemon cannot change, and gives the keys at which the two differed.
    pub fn keep_what_needs_a_restart(&mut self, old: &Self) -> Vec<&'static str> {
        fn keep<T: PartialEq + Clone>(key: &'static str, new: &mut T, old: &T) -> Option<&'static str> {
            (std::mem::replace(new, old.clone()) != *old).then_some(key)
        }
        // A daemon's own is canonical.
        self.state = self.state.canonicalize().unwrap_or_else(|_| self.state.clone());
        let kept = [
            keep("socket", &mut self.socket, &old.socket),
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

    /// The language with this id, or else the one that claims the source's extension.
    pub fn language(&self, id: Option<&str>, source: &str) -> Result<(&String, &Language), String> {
        let known = || self.languages.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        if let Some(id) = id {
            return self
                .languages
                .get_key_value(id)
                .ok_or_else(|| format!("unknown language {id:?}: the languages are {}", known()));
        }
        let extension = Path::new(source).extension().and_then(|extension| extension.to_str()).unwrap_or_default();
        let claiming = |extension: &str| {
            self.languages.iter().find(|(_, language)| language.extensions.iter().any(|own| own == extension))
        };
        // The exact spelling first: .C is C++.
        claiming(extension).or_else(|| claiming(&extension.to_lowercase())).ok_or_else(|| {
            format!("no language claims the extension of {source:?}: name one of {} with --lang", known())
        })
    }

    /// The one that it names, or that of its entry, or the only one that claims any of its files.
    pub fn language_of(&self, program: &Program) -> Result<(&String, &Language), String> {
        let only = program.files.keys().next().filter(|_| program.files.len() == 1);
        if let Some(file) = program.entry.as_ref().or(only).or(program.language.as_ref()) {
            return self.language(program.language.as_deref(), file);
        }
        let claims: BTreeMap<_, _> = program.files.keys().filter_map(|file| self.language(None, file).ok()).collect();
        match claims.keys().map(|id| id.as_str()).collect::<Vec<_>>()[..] {
            [id] => self.language(Some(id), ""),
            [] => Err("no language claims the extension of any of its files: name one with --lang".into()),
            ref several => Err(format!("its files are in {}: name one with --lang", several.join(", "))),
        }
    }

    fn layered(layers: &[&str]) -> Result<Self, String> {
        let mut merged = Table::new();
        for text in DEFAULTS.iter().chain(layers) {
            merge(&mut merged, text.parse().map_err(|error: toml::de::Error| error.to_string())?);
        }
        let config: Self = serde_path_to_error::deserialize(merged)
            .map_err(|error| format!("{}: {}", error.path(), error.inner().message()))?;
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
        if self.memory_budget.is_some_and(|budget| budget < Size::mib(1)) {
            return Err("memory_budget: must be at least 1 MiB".into());
        }
        if self.uids.first == 0 || self.uids.count == 0 || self.uids.first.checked_add(self.uids.count).is_none() {
            return Err("uids: must hold at least one uid, and neither 0 nor 4294967295".into());
        }
        self.roles.check()?;
        self.fleet.iter().try_for_each(Fleet::check).map_err(|error| format!("fleet.{error}"))?;
        let mut claims = BTreeMap::new();
        for (id, language) in &self.languages {
            check_language(language).map_err(|error| format!("languages.{id}: {error}"))?;
            for extension in &language.extensions {
                if let Some(other) = claims.insert(extension, id) {
                    return Err(format!("the languages {other} and {id} both claim the extension {extension:?}"));
                }
            }
        }
        Ok(())
    }
}

fn check_language(language: &Language) -> Result<(), String> {
    if language
        .compile
        .iter()
        .chain([&language.run])
        .chain(&language.harness_step())
        .any(|step| step.command.is_empty())
    {
        return Err("a command is empty".into());
    }
    if language.extensions.iter().any(|extension| extension.is_empty() || extension.contains('.')) {
        return Err("write each extension without its dot, like \"py\"".into());
    }
    if language
        .heap
        .as_ref()
        .is_some_and(|heap| !(1..=100).contains(&heap.percent) || heap.full.iter().any(String::is_empty))
    {
        return Err("the heap needs a percent between 1 and 100, and no empty phrase in `full`".into());
    }
    if language.uncaught.iter().any(String::is_empty) {
        return Err("a phrase in `uncaught` is empty".into());
    }
    if let Some(header) = language.precompiled_header.as_ref().filter(|header| !header.name.is_empty()) {
        let checked =
            header.name.split('/').chain([header.output.as_str()]).try_for_each(crate::model::check_file_name);
        checked.map_err(|error| format!("precompiled_header: {error}"))?;
    }
    StatedLimits { pids: language.pids, ..StatedLimits::default() }.resolve()?;
    crate::model::check_file_name(&language.source)
}

fn merge(base: &mut Table, layer: Table) {
    for (key, value) in layer {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base)), Value::Table(layer)) => merge(base, layer),
            (_, value) => drop(base.insert(key, value)),
        }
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
    fn a_file_changes_single_keys_of_a_language() {
        let config = Config::layered(&["\u{feff}[languages.java]\r\npids = 99\r\n"]).unwrap();
        assert_eq!((config.languages["java"].pids, config.languages["java"].keep_name), (Some(99), true));
    }

    #[test]
    fn the_extension_chooses_the_language() {
        let config = Config::layered(&[]).unwrap();
        for (source, id) in [("a.c", "c"), ("a.C", "cpp"), ("A.CPP", "cpp"), ("a.b.PY", "python"), ("题.java", "java")]
        {
            assert_eq!(config.language(None, source).unwrap().0, id);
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
            ("[languages.go]\nextensions = ['py']", "go and python both claim"),
            ("[languages.new]\nsource = 'a'", "languages.new: missing field"),
            ("slots = ", "line 1"),
            ("cpus = []", "cpus: must list"),
            ("queue_limit = 0", "queue_limit: must be"),
            ("client_timeout = '1ms'", "client_timeout: must be"),
            ("metrics = ':9464'", "metrics: invalid socket address"),
            ("retention = 30", "retention: the time \"30\" needs its unit"),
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
