//! Reads a program's stdout and stderr.
//!
//! Both are pipes, so that the pages which hold the output are charged to the launcher and not to
//! the program, and so that a flood is seen the moment that it passes the limit.

use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::stat::{Mode, fchmod};

use super::job::Purpose;
use crate::error::{Context, Result};
use crate::model::{Evidence, Size};
use crate::rules::phrases::PhraseSearch;

/// Data in a pipe counts as the program's memory, so the pipes are kept small.
const PIPE_SIZE: i32 = 256 << 10;
/// The capacity that a pipe always has, even if the kernel refuses to enlarge it.
const MIN_PIPE_SIZE: u64 = 4096;
/// How much of a compiler's message is kept.
const MESSAGE_SIZE: usize = 64 << 10;

pub struct Capture {
    purpose: Purpose,
    limit: Size,
    output: Rc<File>,
    /// Each pipe becomes `None` at EOF, so that it is no longer polled.
    stdout: Option<PipeReader>,
    stderr: Option<PipeReader>,
    stdout_size: u64,
    stderr_size: u64,
    kept: Vec<u8>,
    /// One search for each list in `Phrases`. The searches are created when the program first writes to stderr.
    searches: Option<[PhraseSearch; 2]>,
    buffer: Vec<u8>,
}

impl Capture {
    /// Also returns the write ends of the pipes, which become the program's stdout and stderr.
    pub fn new(purpose: Purpose, limit: Size, output: Rc<File>) -> Result<(Self, [OwnedFd; 2])> {
        let (stderr, their_stderr) = pipe().step("create a pipe")?;
        let (stdout, their_stdout) = match purpose {
            Purpose::Compile => (None, their_stderr.try_clone().step("share a pipe")?),
            Purpose::Run { .. } => pipe().map(|(ours, theirs)| (Some(ours), theirs)).step("create a pipe")?,
        };
        let (stderr, kept, buffer) = (Some(stderr), Vec::new(), Vec::new());
        let capture = Self {
            purpose,
            limit,
            output,
            stdout,
            stderr,
            stdout_size: 0,
            stderr_size: 0,
            kept,
            searches: None,
            buffer,
        };
        Ok((capture, [their_stdout, their_stderr]))
    }

    pub fn pipes(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let stdout = self.stdout.iter().filter(|_| !self.over_the_limit());
        stdout.chain(&self.stderr).map(AsFd::as_fd)
    }

    pub fn over_the_limit(&self) -> bool {
        self.stdout_size > self.limit.0
    }

    pub fn stderr_size(&self) -> Size {
        Size(self.stderr_size)
    }

    /// Whether the program has written enough to have been held up by a slow reader.
    pub fn may_have_blocked(&self) -> bool {
        self.stdout_size.max(self.stderr_size) >= MIN_PIPE_SIZE
    }

    /// Reads once from each pipe, and returns the total number of bytes read.
    pub fn read(&mut self) -> Result<usize> {
        let mut buffer = std::mem::take(&mut self.buffer);
        // Most programs write little, so zeroing a large buffer for them would waste time.
        buffer.resize(if self.may_have_blocked() { 64 << 10 } else { 4 << 10 }, 0);
        let room = usize::try_from(self.limit.0 + 1 - self.stdout_size).unwrap_or(usize::MAX).min(buffer.len());
        let from_stdout = read_from(&mut self.stdout, &mut buffer[..room]).step("read stdout")?;
        self.output.write_all_at(&buffer[..from_stdout], self.stdout_size).step("keep the output")?;
        self.stdout_size += from_stdout as u64;
        let from_stderr = read_from(&mut self.stderr, &mut buffer).step("read stderr")?;
        self.keep_stderr(&buffer[..from_stderr]);
        self.buffer = buffer;
        Ok(from_stdout + from_stderr)
    }

    /// Reads the remaining output, and returns the part of stderr that was kept. The program must be dead.
    pub fn finish(&mut self, evidence: &mut Evidence) -> Result<String> {
        while self.read()? > 0 {}
        (evidence.stdout, evidence.stderr) = (Size(self.stdout_size), Size(self.stderr_size));
        [evidence.heap_full, evidence.thread_crash] =
            self.searches.take().map(|both| both.map(PhraseSearch::found)).unwrap_or_default();
        let kept = match &self.purpose {
            Purpose::Compile => &self.kept[..],
            Purpose::Run { stderr_tail, .. } => &self.kept[self.kept.len().saturating_sub(*stderr_tail)..],
        };
        Ok(String::from_utf8_lossy(kept).into_owned())
    }

    fn keep_stderr(&mut self, bytes: &[u8]) {
        self.stderr_size += bytes.len() as u64;
        match &self.purpose {
            Purpose::Compile => self.kept.extend(&bytes[..bytes.len().min(MESSAGE_SIZE - self.kept.len())]),
            Purpose::Run { .. } if bytes.is_empty() => {}
            Purpose::Run { stderr_tail, phrases, .. } => {
                // The tail stays in front of the new bytes, so a phrase split between two reads is found.
                self.kept.drain(..self.kept.len().saturating_sub(*stderr_tail));
                self.kept.extend(bytes);
                let new = || [&phrases.heap_full, &phrases.thread_crash].map(|list| PhraseSearch::new(list));
                self.searches.get_or_insert_with(new).iter_mut().for_each(|search| search.look_in(&self.kept));
            }
        }
    }
}

fn pipe() -> io::Result<(PipeReader, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    // The kernel refuses this if the user already has many large pipes. A smaller pipe is only slower.
    fcntl(&reader, FcntlArg::F_SETPIPE_SZ(PIPE_SIZE)).ok();
    // Opening /dev/stdout checks the pipe's own mode, and the program may be another user.
    fchmod(&writer, Mode::from_bits_truncate(0o222))?;
    Ok((reader, writer.into()))
}

fn read_from(pipe: &mut Option<PipeReader>, buffer: &mut [u8]) -> io::Result<usize> {
    let Some(reader) = pipe.as_mut().filter(|_| !buffer.is_empty()) else {
        return Ok(0);
    };
    match reader.read(buffer) {
        Ok(0) => *pipe = None,
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
        result => return result,
    }
    Ok(0)
}
