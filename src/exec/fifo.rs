//! A named pipe between two programs, which the daemon keeps from blocking a program whose partner has gone.
//!
//! The daemon does not know which program writes, because managers differ in that. It holds a read end, so that a writer
//! never waits to open the pipe and never gets SIGPIPE.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::PathBuf;

use nix::fcntl::{FcntlArg, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustix::fs::{CWD, FileType, Mode, mknodat};

use super::dialogue::PIPE_SIZE;

pub struct Fifo {
    pub path: PathBuf,
    reader: File,
}

impl Fifo {
    pub fn create(path: PathBuf) -> io::Result<Self> {
        mknodat(CWD, &path, FileType::Fifo, Mode::empty(), 0)?;
        fs::set_permissions(&path, Permissions::from_mode(0o666))?;
        let reader = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&path)?;
        // The kernel refuses this if the user already has many large pipes.
        fcntl(&reader, FcntlArg::F_SETPIPE_SZ(PIPE_SIZE)).ok();
        Ok(Self { path, reader })
    }

    /// Does not block, because the daemon is a reader.
    pub fn open_to_write(&self) -> io::Result<File> {
        File::options().write(true).open(&self.path)
    }

    /// Call this often while either program runs. `is_deserted` says that one of them has ended.
    pub fn tend(&self, is_deserted: bool) -> io::Result<()> {
        let mut polled = [PollFd::new(self.reader.as_fd(), PollFlags::POLLIN)];
        poll(&mut polled, PollTimeout::ZERO)?;
        let events = polled[0].revents().unwrap_or(PollFlags::empty());
        let writer_has_left = events.contains(PollFlags::POLLHUP);
        if is_deserted && events.contains(PollFlags::POLLIN) && !writer_has_left {
            // The program that is left is the writer, so no one else will read this.
            match io::copy(&mut (&self.reader).take(PIPE_SIZE.cast_unsigned().into()), &mut io::sink()) {
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                _ => {}
            }
        }
        // Opening a pipe to read waits for a writer. A writer that comes and goes ends that wait.
        if is_deserted || writer_has_left { self.open_to_write().map(drop) } else { Ok(()) }
    }
}

impl Drop for Fifo {
    /// Releases a thread of the daemon that still waits to open the pipe.
    fn drop(&mut self) {
        let _writer = self.open_to_write();
        fs::remove_file(&self.path).ok();
    }
}
