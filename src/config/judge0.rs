//! The settings of Judge0's protocol (docs/guides/judge0.md).

use std::collections::BTreeMap;

use hyper::http::uri::Authority;
use serde::Deserialize;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Judge0Config {
    pub callback_hosts: Vec<String>,
    /// The id of one of the daemon's languages, for each of Judge0's ids.
    pub languages: BTreeMap<String, String>,
    pub defaults: Judge0Limits,
    pub maxima: Judge0Limits,
}

/// These have Judge0's names and units: seconds, and KiB.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Judge0Limits {
    pub cpu_time_limit: f64,
    pub cpu_extra_time: f64,
    pub wall_time_limit: f64,
    pub memory_limit: f64,
    pub stack_limit: f64,
    pub max_processes_and_or_threads: f64,
    pub max_file_size: f64,
    pub number_of_runs: f64,
}

impl Judge0Limits {
    pub fn by_name(&self) -> [(&'static str, f64); 8] {
        [
            ("cpu_time_limit", self.cpu_time_limit),
            ("cpu_extra_time", self.cpu_extra_time),
            ("wall_time_limit", self.wall_time_limit),
            ("memory_limit", self.memory_limit),
            ("stack_limit", self.stack_limit),
            ("max_processes_and_or_threads", self.max_processes_and_or_threads),
            ("max_file_size", self.max_file_size),
            ("number_of_runs", self.number_of_runs),
        ]
    }
}

impl Judge0Config {
    /// Whether a callback may go to this host and port. A listed host with no port allows every port.
    pub fn allows_callback(&self, host: &str, port: u16) -> bool {
        let mut listed = self.callback_hosts.iter().filter_map(|it| it.parse::<Authority>().ok());
        listed.any(|it| it.host().eq_ignore_ascii_case(host) && it.port_u16().is_none_or(|own| own == port))
    }

    pub(super) fn check(&self, has_language: impl Fn(&str) -> bool) -> Result<(), String> {
        let is_host = |text: &str| {
            text.parse::<Authority>()
                .is_ok_and(|it| !text.contains(['@', '*']) && (it.host() == text || it.port_u16().is_some()))
        };
        if let Some(text) = self.callback_hosts.iter().find(|it| !is_host(it)) {
            return Err(format!("callback_hosts: write {text:?} like \"example.org\" or \"10.0.0.7:8080\""));
        }
        for (number, id) in &self.languages {
            number.parse::<u32>().map_err(|_| format!("languages: the key {number:?} is not a number"))?;
            has_language(id).then_some(()).ok_or(format!("languages.{number}: there is no language {id:?}"))?;
        }
        let mut pairs = self.defaults.by_name().into_iter().zip(self.maxima.by_name());
        match pairs.find(|((_, default), (_, most))| !(most.is_finite() && (0.0..=*most).contains(default))) {
            Some(((name, _), _)) => Err(format!("defaults.{name}: must be between 0 and judge0.maxima.{name}")),
            None => Ok(()),
        }
    }
}
