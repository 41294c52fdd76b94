//! Detects that a Unix socket's peer has closed both directions. A read cannot tell that from a half-close.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub struct Hangup(AsyncFd<OwnedFd>);

impl Hangup {
    /// Only priority data is polled for. No client sends any, and the kernel always reports a hang-up.
    pub fn of(socket: impl AsFd) -> io::Result<Self> {
        let copy = socket.as_fd().try_clone_to_owned()?;
        // SAFETY: an `OwnedFd` keeps its one descriptor open, and nothing here replaces it.
        Ok(Self(unsafe { AsyncFd::register_with_interest(copy, Interest::PRIORITY) }?))
    }

    pub async fn wait(self) -> io::Result<()> {
        self.0.ready(Interest::PRIORITY).await.map(drop)
    }
}
