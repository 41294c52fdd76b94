//! Serves the Unix socket, and makes its file again if something removes it.

use std::os::unix::net::UnixListener as PassedListener;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::UnixListener;
use tokio_util::task::AbortOnDropHandle;

use super::claims::Socket;
use crate::error::{Context, Error, Result};
use crate::http::Server;
use crate::messages;
use crate::service::{Service, WatchedFile};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// The daemon's socket. Connections are accepted until this is dropped.
pub struct Listening {
    file: SocketFile,
    _accepting: AbortOnDropHandle<()>,
}

enum SocketFile {
    Own(Socket),
    /// systemd created this socket, and only systemd can create it again.
    Passed(WatchedFile),
}

impl Listening {
    pub fn start(service: &Arc<Service>, server: &Arc<Server>, passed: Option<PassedListener>) -> Result<Self> {
        let (file, listener) = match passed {
            Some(passed) => {
                let path = passed.local_addr().ok().and_then(|address| Some(address.as_pathname()?.to_owned()));
                let listener = passed.set_nonblocking(true).and_then(|()| UnixListener::from_std(passed));
                (SocketFile::Passed(WatchedFile::at(path.unwrap_or_default())), listener.step("use systemd's socket")?)
            }
            None => Socket::bind(&service.settings().config.socket)
                .map(|(own, listener)| (SocketFile::Own(own), listener))?,
        };
        let accepting = tokio::spawn(server.clone().serve_socket(listener));
        Ok(Self { file, _accepting: AbortOnDropHandle::new(accepting) })
    }

    pub fn path(&self) -> &Path {
        &self.watched().path
    }

    /// Watches the socket's file until the daemon is told to stop. This fails if no client can reach the daemon any
    /// more.
    pub async fn keep(&mut self, service: &Arc<Service>, server: &Arc<Server>) -> Result<()> {
        while service.shutdown().drain.run_until_cancelled(tokio::time::sleep(CHECK_INTERVAL)).await.is_some() {
            let lost = self.watched().is_lost().then(|| format!("the socket {:?} was removed", self.path()));
            match (lost, &self.file) {
                (None, _) => *service.lost_socket.lock() = None,
                (Some(lost), SocketFile::Own(_)) => {
                    *self = Self::start(service, server, None)
                        .map_err(|error| Error::new(format!("{lost}, and {error}")))?;
                    tracing::warn!(message_id = messages::FILE_LOST, "{lost}, and has been made again");
                }
                (Some(lost), SocketFile::Passed(_)) => {
                    let error = Error::new(format!("{lost}: restart the unit that made it"));
                    if service.lost_socket.lock().replace(error.clone()).is_none() {
                        tracing::error!(message_id = messages::FILE_LOST, "{error}");
                    }
                }
            }
        }
        Ok(())
    }

    fn watched(&self) -> &WatchedFile {
        match &self.file {
            SocketFile::Own(Socket(file)) | SocketFile::Passed(file) => file,
        }
    }
}
