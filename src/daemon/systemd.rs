//! Socket activation and notifications for systemd. Without systemd, this module does nothing.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::sync::Arc;

use listenfd::ListenFd;
use sd_notify::NotifyState;

use crate::api::Activity;
use crate::error::{Context, Result};
use crate::service::Service;

/// A TCP socket serves the whole API only if its unit has this `FileDescriptorName=`. Any other serves metrics.
const API_SOCKET_NAME: &str = "api";

/// The listeners that systemd passes to the daemon.
#[derive(Default)]
pub struct Activation {
    pub socket: Option<UnixListener>,
    pub metrics: Vec<TcpListener>,
    pub api: Vec<TcpListener>,
}

impl Activation {
    /// This changes the process's environment variables, so call it before any thread starts.
    pub fn take() -> Result<Self> {
        let names = std::env::var("LISTEN_FDNAMES").unwrap_or_default();
        let (mut passed, mut taken) = (ListenFd::from_env(), Self::default());
        for index in 0..passed.len() {
            match taken.socket.is_none().then(|| passed.take_unix_listener(index)) {
                Some(Ok(socket)) => taken.socket = socket,
                _ => {
                    let is_api = names.split(':').nth(index) == Some(API_SOCKET_NAME);
                    let listener =
                        passed.take_tcp_listener(index).step("use more than one Unix socket from systemd")?;
                    if is_api { &mut taken.api } else { &mut taken.metrics }.extend(listener);
                }
            }
        }
        Ok(taken)
    }
}

pub fn tell(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!("cannot notify systemd: {error}");
    }
}

/// Pings systemd's watchdog. The pings stop if the runtime hangs, or if the lock of the queue or the slots is stuck.
pub async fn feed_the_watchdog(service: Arc<Service>) {
    let Some(limit) = sd_notify::watchdog_enabled() else { return };
    loop {
        let Activity { slots, busy_slots, running, waiting } = service.scheduler.activity();
        tell(NotifyState::Status(&format!(
            "{running} runs going, {waiting} waiting; {busy_slots} of {slots} slots busy"
        )));
        tell(NotifyState::Watchdog);
        tokio::time::sleep(limit / 6).await;
    }
}
