//! The settings of the TCP listener (docs/network.md).

use std::path::{Path, PathBuf};

use serde::Deserialize;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsFiles {
    /// The daemon's certificate in PEM, followed by any intermediate certificates.
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
}

/// Returns whether the path of a Unix socket was probably meant as a TCP address or a URL.
pub fn looks_like_network_address(socket: &Path) -> bool {
    let text = socket.to_string_lossy();
    let has_port = text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    text.contains("://") || has_port && !text.contains('/')
}

/// A browser sends an origin in exactly one form, so any other form would never match.
pub(super) fn check_origin(origin: &str) -> Result<(), String> {
    let host = origin.strip_prefix("https://").or(origin.strip_prefix("http://")).unwrap_or_default();
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-._:[]".contains(c);
    if host.is_empty() || !host.chars().all(is_plain) {
        return Err(format!(
            "{origin:?} is no origin: write it in lower case and with no path, like \"https://example.org\""
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_told_from_the_path_of_a_socket() {
        for address in ["127.0.0.1:80", "localhost:8700", "[::1]:1", ":80", "http://host", "tcp://host:1"] {
            assert!(looks_like_network_address(address.as_ref()), "{address}");
        }
        for path in ["judged.sock", "/run/a:80", "./127.0.0.1:80", "a:b"] {
            assert!(!looks_like_network_address(path.as_ref()), "{path}");
        }
    }
}
