//! The memory that a program holds through its open files: in pipes, and in files that have no file system.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use rustix::fs::{Mode, OFlags, open};

use crate::sys::procfs;

#[derive(Default)]
pub struct OpenFiles {
    /// The unread bytes in each pipe, by its device and inode.
    pipes: HashMap<(u64, u64), u64>,
    /// How many descriptors wait to be received in each socket, by its inode.
    sockets: HashMap<u64, u64>,
    /// The bytes that each memfd takes up, by its inode.
    pub memory_files: HashMap<u64, u64>,
}

impl OpenFiles {
    /// `processes` are the processes' folders in `/proc`. `shared_device` is the device that memfds are on.
    pub fn of<'a>(processes: impl Iterator<Item = &'a Path>, shared_device: u64) -> Self {
        let mut found = Self::default();
        for entry in processes.flat_map(|process| fs::read_dir(process.join("fd")).into_iter().flatten().flatten()) {
            let path = entry.path();
            match fs::metadata(&path) {
                Ok(file) if file.dev() == shared_device => {
                    found.memory_files.insert(file.ino(), file.blocks() * 512);
                }
                Ok(file) if file.file_type().is_fifo() && !is_the_judges(&path, &file) => {
                    found.pipes.entry((file.dev(), file.ino())).or_insert_with(|| unread(&path).unwrap_or(0));
                }
                Ok(file) if file.file_type().is_socket() => {
                    found.sockets.entry(file.ino()).or_insert_with(|| queued_descriptors(&path).unwrap_or(0));
                }
                _ => {}
            }
        }
        found
    }

    pub fn in_pipes(&self) -> u64 {
        self.pipes.values().sum()
    }

    pub fn in_transit(&self) -> u64 {
        self.sockets.values().sum()
    }
}

/// The judge's pipes for stdin, stdout and stderr are writable by every user. A program's own pipes start as private.
fn is_the_judges(descriptor: &Path, pipe: &Metadata) -> bool {
    pipe.mode() & 0o002 != 0 && ["0", "1", "2"].iter().any(|number| descriptor.ends_with(number))
}

fn queued_descriptors(socket: &Path) -> Option<u64> {
    let details = socket.parent()?.with_file_name("fdinfo").join(socket.file_name()?);
    procfs::number(&procfs::read(details)?, "scm_fds:")
}

fn unread(pipe: &Path) -> rustix::io::Result<u64> {
    rustix::io::ioctl_fionread(open(pipe, OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?)
}
