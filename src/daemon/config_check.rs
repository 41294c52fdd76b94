//! Finds the faults of a config that show only on this host, such as a missing file or a uid that is in use.

use super::network::check_network;
use crate::config::{Config, looks_like_network_address};
use crate::engine::host;
use crate::error::{Context, Error, Result};

pub fn check_config(config: &Config) -> Result<()> {
    if looks_like_network_address(&config.socket) {
        return Err(Error::new(format!(
            "the socket {:?} would be a file: to serve TCP, pass --listen HOST:PORT or set `listen` in the config",
            config.socket
        )));
    }
    check_network(config)?;
    if let Some(fleet) = &config.fleet {
        let files = [
            ("password", &fleet.password_file),
            ("ca", &fleet.ca_file),
            ("cert", &fleet.cert_file),
            ("key", &fleet.key_file),
        ];
        for (key, file) in files.into_iter().filter_map(|(key, file)| Some((key, file.as_ref()?))) {
            let fault = match std::fs::read_to_string(file).on("read", file) {
                Err(error) => error.to_string(),
                Ok(text) if text.trim().is_empty() => format!("{} is empty", file.display()),
                Ok(text) if key != "password" && !text.contains("-----BEGIN ") => {
                    format!("{} is not PEM", file.display())
                }
                Ok(_) => continue,
            };
            return Err(Error::new(format!("fleet.{key}_file: {fault}")));
        }
    }
    // Slots take the first free uids, and there are at most 1,024 slots.
    let mut uids = (config.uids.first..).take(config.uids.count.min(1_024) as usize);
    match uids.find_map(|uid| nix::unistd::User::from_uid(uid.into()).ok().flatten()) {
        Some(user) => Err(Error::new(format!("`uids` in the config includes {}, the account {}", user.uid, user.name))),
        None => host::slots(config).map(drop),
    }
}
