//! The command line of `judged`.

use std::path::PathBuf;

use clap::Parser;

use crate::config::Flags;

/// The judging daemon. Use it with judgectl, or with HTTP on its socket.
#[derive(Parser)]
#[command(
    name = "judged",
    version,
    after_long_help = "SIGHUP reloads the config. SIGTERM stops taking work and drains; a second one cancels what is left.\n\n\
        The config is /etc/judged/judged.toml, unless --config names another.\n\n\
        Exit status: 0 stopped as asked; 2 bad usage or config; 3 any other failure."
)]
pub struct DaemonArguments {
    /// Where to listen, unless systemd passes a socket [default: /run/judged.sock]
    #[arg(long, value_name = "PATH")]
    pub(super) socket: Option<PathBuf>,
    /// Also serve the API on this TCP address, to callers that have a token
    #[arg(long, value_name = "HOST:PORT")]
    pub(super) listen: Option<String>,
    /// Allow --listen on an address that is not loopback, even though the config sets no TLS certificate
    #[arg(long)]
    pub(super) allow_plain_http: bool,
    /// Check the config, and exit without starting
    #[arg(long)]
    pub(super) check_config: bool,
    #[command(flatten)]
    pub(super) flags: Flags,
}
