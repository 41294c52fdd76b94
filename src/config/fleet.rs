//! The `[fleet]` section, which makes a daemon a coordinator or a worker (docs/fleet.md).

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use crate::model::{Size, Time, WrittenTime, words};

words! {
    FleetRole {
        Coordinator = "coordinator",
        Worker = "worker",
    }
}

/// config/judged.toml describes each key.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FleetConfig {
    pub role: FleetRole,
    pub broker: String,
    #[serde(default = "node_name")]
    pub host: String,
    pub replicas: Option<u8>,
    pub user: Option<String>,
    pub password_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    #[serde(default = "seconds::<30>")]
    deadline: WrittenTime,
    #[serde(default = "seconds::<600>")]
    patience: WrittenTime,
    #[serde(default = "five")]
    pub tries: u8,
    #[serde(default = "blob_cache")]
    pub blob_cache: Size,
}

fn node_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

fn seconds<const COUNT: u64>() -> WrittenTime {
    WrittenTime(Time::from_secs(COUNT))
}

fn five() -> u8 {
    5
}

fn blob_cache() -> Size {
    Size::mib(10 << 10)
}

impl FleetConfig {
    pub fn deadline(&self) -> Duration {
        self.deadline.0.into()
    }

    pub fn patience(&self) -> Duration {
        self.patience.0.into()
    }

    /// How often a host shows that it is alive.
    #[cfg(feature = "fleet")]
    pub fn heartbeat_interval(&self) -> Duration {
        (self.deadline() / 5).min(Duration::from_secs(2))
    }

    pub fn has_tls(&self) -> bool {
        self.urls().all(|url| url.starts_with("tls://"))
    }

    /// Returns the URLs of the broker's servers.
    pub fn urls(&self) -> impl Iterator<Item = &str> {
        self.broker.split(',').map(str::trim)
    }

    pub(super) fn check(&self) -> Result<(), &'static str> {
        let is_url = |url: &str| {
            let place = url.strip_prefix("nats://").or(url.strip_prefix("tls://")).unwrap_or_default();
            let (name, port) = place.rsplit_once(':').filter(|_| !place.ends_with(']')).unwrap_or((place, "4222"));
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.:[]".contains(c);
            !name.is_empty() && name.chars().all(is_plain) && port.parse::<u16>().is_ok()
        };
        let is_word =
            |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let has_tls_file = self.ca_file.is_some() || self.cert_file.is_some();
        let day = Duration::from_secs(86_400);
        Err(match () {
            () if !cfg!(feature = "fleet") => "role: this judged was built without it: build with `--features fleet`",
            () if self.broker.contains('@') => {
                "broker: it is logged, so give credentials as `user` and `password_file`"
            }
            () if !self.urls().all(is_url) => "broker: write it as tls://HOST:PORT or nats://HOST:PORT",
            () if has_tls_file && !self.has_tls() => "broker: with a certificate's file, it must start with tls://",
            () if self.host.len() > 100 || !self.host.split('.').all(is_word) => {
                "host: must be up to 100 letters, digits, `-` and `_`, with single dots between them"
            }
            () if self.user.is_some() && self.password_file.is_none() => "user: needs `password_file`",
            () if self.cert_file.is_some() != self.key_file.is_some() => "cert_file: it and `key_file` go together",
            () if !(Duration::from_secs(1)..=day).contains(&self.deadline()) => "deadline: must be between 1 s and 1 d",
            () if !(self.deadline()..=day).contains(&self.patience()) => "patience: must be between `deadline` and 1 d",
            () if self.replicas.is_some_and(|count| !(1..=5).contains(&count)) => "replicas: must be between 1 and 5",
            () if self.tries == 0 => "tries: must be at least 1",
            () => return Ok(()),
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::config::Config;

    #[test]
    #[cfg(not(feature = "fleet"))]
    fn a_build_without_the_feature_says_so() {
        let error = Config::layered(&["fleet = {role = 'worker', broker = 'nats://a'}"]).unwrap_err();
        assert!(error.contains("--features fleet"), "{error}");
    }

    #[test]
    #[cfg(feature = "fleet")]
    fn a_bad_section_is_refused_with_its_key() {
        let load = |more| Config::layered(&["fleet = {role = 'worker', broker = 'nats://[::1], tls://a.b:1'}", more]);
        assert!(load("").is_ok());
        for (text, message) in [
            ("fleet.role = 'leader'", "fleet.role: unknown variant"),
            ("fleet.broker = 'a:4222'", "fleet.broker: write it as"),
            ("fleet.broker = 'tls://a:99999'", "fleet.broker: write it as"),
            ("fleet.broker = 'tls://me:secret@a'", "fleet.broker: it is logged"),
            ("fleet.ca_file = 'ca'", "must start with tls://"),
            ("fleet.host = 'a.*'", "fleet.host:"),
            ("fleet.user = 'me'", "fleet.user:"),
            ("fleet.password = 'secret'", "unknown field `password`"),
            ("fleet.key_file = 'key'", "fleet.cert_file:"),
            ("fleet.deadline = '1ms'", "fleet.deadline:"),
            ("fleet.patience = '2s'", "fleet.patience:"),
            ("fleet.replicas = 6", "fleet.replicas:"),
            ("fleet.tries = 0", "fleet.tries:"),
        ] {
            let error = load(text).unwrap_err();
            assert!(error.contains(message) && !error.contains("secret"), "{error}");
        }
    }

    #[test]
    #[cfg(feature = "fleet")]
    fn the_commented_section_has_the_defaults() {
        let commented = include_str!("../../config/judged.toml").split_once("# [fleet]").unwrap().1;
        let has_default = |line: &&str| {
            ["deadline =", "patience =", "tries =", "blob_cache ="].iter().any(|key| line.starts_with(key))
        };
        let lines: Vec<_> = commented.lines().filter_map(|line| line.strip_prefix("# ")).filter(has_default).collect();
        let load = |more: &str| Config::layered(&[&format!("[fleet]\nrole = 'worker'\nbroker = 'tls://a'\n{more}")]);
        assert_eq!((lines.len(), load(&lines.join("\n")).unwrap().fleet), (4, load("").unwrap().fleet));
    }
}
