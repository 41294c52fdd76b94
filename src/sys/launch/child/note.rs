//! The messages from init and the program's process to the launcher. A note has a fixed size, so it needs no
//! allocation.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{IoSlice, Write};
use std::os::fd::BorrowedFd;
use std::time::Duration;

use nix::errno::Errno;
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};

const SIZE: usize = 512;
const NUMBERS: usize = 7;
const TEXT: usize = NUMBERS * 8;
const FAILED: i64 = 0;
const STARTED: i64 = 1;
const ENDED: i64 = 2;
const NO_NUMBER: i64 = -1;

pub enum Message {
    /// The program has started. The value is the monotonic time of its exec.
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
    /// The CPU time of all processes that were waited for.
    pub cpu: Duration,
    /// The largest resident set of any of those processes, in bytes, including mapped files. It is zero if it was too
    /// small to tell from the launcher's resident set, which the program shared until its exec.
    pub max_rss: u64,
    /// Whether init waits for another program.
    pub init_waits: bool,
}

/// A note holds seven numbers, of which the first is its kind, and then a text.
pub struct ChildNote([u8; SIZE]);

/// Where the program's process leaves its note for init, and its usage at the exec. It is shared even with a fork, and
/// never unmapped.
#[derive(Clone, Copy)]
pub struct SharedPage(*mut ChildNote);

pub type ChildResult<T> = Result<T, ChildNote>;

/// The equivalent of `Context` for the children. It does not allocate.
pub trait NoteContext<T> {
    fn step(self, step: impl Display) -> ChildResult<T>;
}

impl<T> NoteContext<T> for nix::Result<T> {
    fn step(self, step: impl Display) -> ChildResult<T> {
        self.map_err(|cause| ChildNote::failed(format_args!("cannot {step}: {cause}")))
    }
}

impl<T> NoteContext<T> for rustix::io::Result<T> {
    fn step(self, step: impl Display) -> ChildResult<T> {
        self.map_err(|cause| Errno::from_raw(cause.raw_os_error())).step(step)
    }
}

impl SharedPage {
    pub fn new() -> rustix::io::Result<Self> {
        let rights = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the mapping is new, so nothing else refers to it.
        unsafe {
            mmap_anonymous(std::ptr::null_mut(), size_of::<(ChildNote, libc::rusage)>(), rights, MapFlags::SHARED)
        }
        .map(|page| Self(page.cast()))
    }

    pub fn write(self, note: ChildNote) {
        // SAFETY: the page is never unmapped. Init and the program's process never use it at the same time, because
        // init waits in `vfork`.
        unsafe { self.0.write_volatile(note) };
    }

    /// Returns the place for the usage, which is directly after the note.
    pub fn usage(self) -> *mut libc::rusage {
        self.0.wrapping_add(1).cast()
    }

    /// A start note gets the resident set size from the usage.
    pub fn read(self) -> ChildNote {
        // SAFETY: the page is never unmapped, and any bytes are valid for both types. Init reads it only after `vfork` has
        // returned, when the program's process can no longer write to it.
        let (note, usage) = unsafe { (self.0.read_volatile(), self.usage().read_volatile()) };
        match note.numbers() {
            [STARTED, at, ..] => ChildNote::of([STARTED, at, usage.ru_maxrss << 10, 0, 0, 0, 0]),
            _ => note,
        }
    }
}

impl ChildNote {
    /// Creates a note about a failure. A text that does not fit is truncated.
    pub fn failed(text: impl Display) -> Self {
        let mut note = Self::of([FAILED; NUMBERS]);
        write!(&mut note.0[TEXT..], "{text}").ok();
        note
    }

    pub fn started(at: Duration, max_rss: u64) -> Self {
        Self::of([STARTED, nanos(at), max_rss.cast_signed(), 0, 0, 0, 0])
    }

    pub fn ended(&Ending { at, exit_code, signal, cpu, max_rss, init_waits }: &Ending) -> Self {
        let [exit_code, signal] = [exit_code, signal].map(|number| number.map_or(NO_NUMBER, i64::from));
        Self::of([ENDED, nanos(at), max_rss.cast_signed(), exit_code, signal, nanos(cpu), init_waits.into()])
    }

    /// Returns the resident set size that a start note records, or `None` for any other note.
    pub fn max_rss_at_start(&self) -> Option<u64> {
        let [kind, _, max_rss, ..] = self.numbers();
        (kind == STARTED).then_some(max_rss.cast_unsigned())
    }

    /// Decodes the note, in the launcher. For a failure note, the error is the note's text.
    pub fn read(&self) -> Result<Message, Cow<'_, str>> {
        let [kind, at, max_rss, exit_code, signal, cpu, init_waits] = self.numbers();
        let [at, cpu] = [at, cpu].map(|nanos| Duration::from_nanos(nanos.cast_unsigned()));
        let [exit_code, signal] = [exit_code, signal].map(|it| it.try_into().ok().filter(|_| it != NO_NUMBER));
        match kind {
            STARTED => Ok(Message::Started(at)),
            ENDED => Ok(Message::Ended(Ending {
                at,
                exit_code,
                signal,
                cpu,
                max_rss: max_rss.cast_unsigned(),
                init_waits: init_waits != 0,
            })),
            _ => Err(String::from_utf8_lossy(self.0[TEXT..].split(|&byte| byte == 0).next().unwrap_or_default())),
        }
    }

    /// Errors are ignored, because there is nobody to report to if the reader has gone.
    pub fn send<const N: usize>(notes: [&Self; N], to: BorrowedFd<'_>) {
        rustix::io::writev(to, &notes.map(|note| IoSlice::new(&note.0))).ok();
    }

    /// Returns `None` once the other side has closed the socket.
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
        self.0.as_chunks().0.first_chunk().map_or([FAILED; NUMBERS], |words| words.map(i64::from_ne_bytes))
    }
}

fn nanos(time: Duration) -> i64 {
    time.as_nanos().try_into().unwrap_or(i64::MAX)
}
