//! What init and the program's process tell the launcher. A note has a fixed size, so it takes no allocation.

use std::fmt::Display;
use std::io::{IoSlice, Write};
use std::os::fd::BorrowedFd;
use std::time::Duration;

use nix::errno::Errno;
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};

use crate::sys::{Error, Result};

const SIZE: usize = 512;
const NUMBERS: usize = 6;
const TEXT: usize = NUMBERS * 8;
const FAILED: i64 = 0;
const STARTED: i64 = 1;
const ENDED: i64 = 2;
const NO_NUMBER: i64 = -1;

pub enum Message {
    /// With the monotonic time of the exec.
    Started(Duration),
    /// Sent once every process of the program is dead.
    Ended(Ending),
}

#[derive(Debug, PartialEq)]
pub struct Ending {
    /// The monotonic time at which the program's first process was reaped.
    pub at: Duration,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    /// Of every process that was waited for.
    pub cpu: Duration,
    /// In bytes, the largest resident set of any of them, mapped files included. Zero if it was too
    /// small to tell from the launcher's, which the program had until its exec.
    pub max_rss: u64,
}

/// Its kind and five more numbers, and then a text.
pub struct Note([u8; SIZE]);

/// Where the program's process leaves its note for init. It is shared even with a fork, and never unmapped.
#[derive(Clone, Copy)]
pub struct Slate(*mut Note);

pub type Step<T> = std::result::Result<T, Note>;

/// Like `Context`, for the children.
pub trait Noted<T> {
    fn step(self, step: impl Display) -> Step<T>;
}

impl<T> Noted<T> for nix::Result<T> {
    fn step(self, step: impl Display) -> Step<T> {
        self.map_err(|cause| Note::failed(format_args!("cannot {step}: {cause}")))
    }
}

impl<T> Noted<T> for rustix::io::Result<T> {
    fn step(self, step: impl Display) -> Step<T> {
        self.map_err(|cause| Errno::from_raw(cause.raw_os_error())).step(step)
    }
}

impl Slate {
    pub fn new() -> rustix::io::Result<Self> {
        let rights = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the mapping is new, so nothing else refers to it.
        unsafe { mmap_anonymous(std::ptr::null_mut(), SIZE, rights, MapFlags::SHARED) }.map(|page| Self(page.cast()))
    }

    pub fn write(self, note: Note) {
        // SAFETY: it is mapped, and of its two users only one runs at a time: init waits in `vfork`.
        unsafe { self.0.write_volatile(note) };
    }

    pub fn read(self) -> Note {
        // SAFETY: as above, and any bytes are a note.
        unsafe { self.0.read_volatile() }
    }
}

impl Note {
    /// A long text is cut.
    pub fn failed(text: impl Display) -> Self {
        let mut note = Self::of([FAILED; NUMBERS]);
        write!(&mut note.0[TEXT..], "{text}").ok();
        note
    }

    pub fn started(at: Duration, max_rss: u64) -> Self {
        Self::of([STARTED, nanos(at), max_rss.cast_signed(), 0, 0, 0])
    }

    pub fn ended(&Ending { at, exit_code, signal, cpu, max_rss }: &Ending) -> Self {
        let [exit_code, signal] = [exit_code, signal].map(|number| number.map_or(NO_NUMBER, i64::from));
        Self::of([ENDED, nanos(at), max_rss.cast_signed(), exit_code, signal, nanos(cpu)])
    }

    /// The resident set that a note of a start gives.
    pub fn max_rss_at_start(&self) -> Option<u64> {
        let [kind, _, max_rss, ..] = self.numbers();
        (kind == STARTED).then_some(max_rss.cast_unsigned())
    }

    pub fn read(&self) -> Result<Message> {
        let [kind, at, max_rss, exit_code, signal, cpu] = self.numbers();
        let [at, cpu] = [at, cpu].map(|nanos| Duration::from_nanos(nanos.cast_unsigned()));
        let [exit_code, signal] = [exit_code, signal].map(|it| it.try_into().ok().filter(|_| it != NO_NUMBER));
        match kind {
            STARTED => Ok(Message::Started(at)),
            ENDED => Ok(Message::Ended(Ending { at, exit_code, signal, cpu, max_rss: max_rss.cast_unsigned() })),
            _ => Err(Error(String::from_utf8_lossy(&self.0[TEXT..]).trim_end_matches('\0').to_owned())),
        }
    }

    /// If the reader has gone, there is nobody to tell.
    pub fn send<const N: usize>(notes: [&Self; N], to: BorrowedFd<'_>) {
        rustix::io::writev(to, &notes.map(|note| IoSlice::new(&note.0))).ok();
    }

    /// `None` once the other side has gone.
    pub fn receive(from: BorrowedFd<'_>) -> rustix::io::Result<Option<Self>> {
        let mut note = Self([0; SIZE]);
        match rustix::io::retry_on_intr(|| rustix::io::read(from, &mut note.0)) {
            Err(rustix::io::Errno::CONNRESET) => Ok(None),
            count => Ok((count? == SIZE).then_some(note)),
        }
    }

    fn of(numbers: [i64; NUMBERS]) -> Self {
        let mut note = Self([0; SIZE]);
        note.0[..TEXT].copy_from_slice(numbers.map(i64::to_ne_bytes).as_flattened());
        note
    }

    fn numbers(&self) -> [i64; NUMBERS] {
        std::array::from_fn(|index| i64::from_ne_bytes(self.0.as_chunks().0[index]))
    }
}

fn nanos(time: Duration) -> i64 {
    time.as_nanos().try_into().unwrap_or(i64::MAX)
}
