//! What the daemon takes from systemd and tells it. Without systemd none of it does anything.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::sync::Arc;

use listenfd::ListenFd;
use sd_notify::NotifyState;

use crate::api::Activity;
use crate::judge::Judge;
use crate::sys::{Context, Result};

/// The listeners of socket activation.
#[derive(Default)]
pub struct Activation {
    pub socket: Option<UnixListener>,
    pub metrics: Vec<TcpListener>,
}

impl Activation {
    /// It changes the environment, so it comes before any thread.
    pub fn take() -> Result<Self> {
        let (mut passed, mut taken) = (ListenFd::from_env(), Self::default());
        for index in 0..passed.len() {
            match taken.socket.is_none().then(|| passed.take_unix_listener(index)) {
                Some(Ok(socket)) => taken.socket = socket,
                _ => taken
                    .metrics
                    .extend(passed.take_tcp_listener(index).step("use more than one Unix socket and TCP for metrics")?),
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

/// It takes a working runtime, and the locks of the queue and the slots, to go on.
pub async fn feed_the_watchdog(judge: Arc<Judge>) {
    let Some(limit) = sd_notify::watchdog_enabled() else { return };
    loop {
        let Activity { slots, busy_slots, running, waiting } = judge.activity();
        tell(NotifyState::Status(&format!(
            "{running} runs going, {waiting} waiting; {busy_slots} of {slots} slots busy"
        )));
        tell(NotifyState::Watchdog);
        tokio::time::sleep(limit / 6).await;
    }
}
