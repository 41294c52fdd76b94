//! What only one daemon may have at a time: a state folder and a socket path.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::net::{UnixListener, UnixSocket};

use crate::error::{Context, Error, Result};
use crate::service::{LOCK_FILE, WatchedFile};
use crate::sys::at_socket_path;

/// The lock file starts with this text while a system daemon holds it. Such a daemon will not stop by itself.
const SYSTEM_DAEMON: &str = "judged, pid ";

pub struct StateLock {
    folder: PathBuf,
    file: File,
}

impl StateLock {
    /// Locks the state folder. A private daemon passes `waiting`: if another private daemon has the folder, this calls
    /// `waiting` once and then waits for that daemon to end.
    pub fn take(folder: &Path, waiting: Option<&dyn Fn()>) -> Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder).on("create the state folder", folder)?;
        let folder = folder.canonicalize().on("resolve", folder)?;
        if folder.to_str().is_none() {
            return Err(Error::new(format!("the path of the state folder {} is not UTF-8", folder.display())));
        }
        let path = folder.join(LOCK_FILE);
        let mut file = OpenOptions::new().create(true).append(true).mode(0o600).open(&path).on("open", &path)?;
        let mut announce = waiting;
        while let Err(refusal) = file.try_lock() {
            if let TryLockError::Error(error) = refusal {
                return Err(error).on("lock", &path);
            }
            let holder = fs::read_to_string(&path).unwrap_or_default();
            if waiting.is_none() || holder.starts_with(SYSTEM_DAEMON) {
                return Err(Error::new(format!(
                    "the state {} is in use by {holder}: use its socket, or another state folder",
                    folder.display()
                )));
            }
            announce.take().inspect(|announce| announce());
            std::thread::sleep(Duration::from_millis(10));
        }
        let holder = format!(
            "{}{}",
            if waiting.is_some() { "judgectl --local, pid " } else { SYSTEM_DAEMON },
            std::process::id()
        );
        file.set_len(0).and_then(|()| file.write_all(holder.as_bytes())).on("write", &path)?;
        Ok(Self { folder, file })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }
}

impl Drop for StateLock {
    fn drop(&mut self) {
        self.file.set_len(0).ok();
    }
}

/// Removes the socket's file when dropped, unless another file has taken its place.
pub struct Socket(pub WatchedFile);

impl Socket {
    pub fn bind(path: &Path) -> Result<(Self, UnixListener)> {
        if let Ok(existing) = fs::symlink_metadata(path) {
            if !existing.file_type().is_socket() {
                return Err(Error::new(format!("cannot listen on {}: it exists and is not a socket", path.display())));
            }
            match at_socket_path(path, |path| std::os::unix::net::UnixStream::connect(path)) {
                Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
                    fs::remove_file(path).on("remove the dead socket", path)?
                }
                Err(error) => return Err(error).on("listen on", path),
                Ok(_) => return Err(Error::new(format!("another daemon is listening on {}", path.display()))),
            }
        }
        let socket = UnixSocket::new_stream()
            .and_then(|socket| at_socket_path(path, |path| socket.bind(path)).map(|()| socket))
            .on("listen on", path)?;
        let bound = Self(WatchedFile::at(path.to_owned()));
        // Nobody can connect before `listen`, so the mode is in place first.
        let listener = fs::set_permissions(path, PermissionsExt::from_mode(0o660))
            .and_then(|()| socket.listen(1024))
            .on("listen on", path)?;
        Ok((bound, listener))
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if !self.0.is_lost() {
            fs::remove_file(&self.0.path).ok();
        }
    }
}
