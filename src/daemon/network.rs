//! Opens the TCP listeners that serve the whole API (docs/network.md).

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;

use crate::config::Config;
use crate::error::{Context, Error, Result};
use crate::http::{Server, Tls};
use crate::messages;

/// This many clients can be waiting to be accepted, as in the opening minute of a contest.
const BACKLOG: i32 = 4_096;

pub struct ApiListeners {
    listeners: Vec<TcpListener>,
    pub tls: Option<Arc<Tls>>,
}

impl ApiListeners {
    /// Takes the listeners that systemd has passed. If there are none, it listens on the config's address, if it has one.
    pub fn open(config: &Config, mut listeners: Vec<TcpListener>) -> Result<Self> {
        if let Some(address) = config.listen.as_ref().filter(|_| listeners.is_empty()) {
            let listener = TcpListener::bind(address).step(format_args!("listen on {address}"))?;
            rustix::net::listen(&listener, BACKLOG).step(format_args!("listen on {address}"))?;
            listeners.push(listener);
        }
        for listener in &listeners {
            check_exposure(config, listener.local_addr().step("find a listener's address")?)?;
        }
        Ok(Self { listeners, tls: config.tls.as_ref().map(Tls::load).transpose()?.map(Arc::new) })
    }

    pub fn serve(self, server: &Arc<Server>) -> Result<()> {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        for listener in self.listeners {
            let listener = listener.set_nonblocking(true).and_then(|()| tokio::net::TcpListener::from_std(listener));
            let listener = listener.step("listen on TCP")?;
            let address = listener.local_addr().step("find a listener's address")?;
            tracing::info!(
                message_id = messages::LISTENING,
                "listening on {scheme}://{address} for callers with a token"
            );
            tokio::spawn(server.clone().serve_api(listener, self.tls.clone()));
        }
        Ok(())
    }
}

/// Checks the config's address and certificate, without listening.
pub fn check_network(config: &Config) -> Result<()> {
    if let Some(address) = &config.listen {
        let mut resolved =
            address.to_socket_addrs().step(format_args!("listen on {address:?}, which must be HOST:PORT"))?;
        resolved.try_for_each(|address| check_exposure(config, address))?;
    }
    config.tls.as_ref().map(Tls::load).transpose().map(drop)
}

fn check_exposure(config: &Config, address: SocketAddr) -> Result<()> {
    if config.tls.is_some() || config.allow_plain_http || address.ip().to_canonical().is_loopback() {
        return Ok(());
    }
    Err(Error::new(format!(
        "{address} is not a loopback address, so tokens would cross the network in the clear: \
         set `tls` in the config, or `allow_plain_http = true` if you trust that network"
    )))
}
