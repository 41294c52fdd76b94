//! A buffered reader that knows which line it is on, and can quote a place afterwards.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use crate::text::BOM;

/// How much of a long line an excerpt shows, on each side of the place.
const CONTEXT: u64 = 60;
/// For fewer bytes than this, a plain loop is faster than a call of a vectorised search.
const SHORT: usize = 16;
/// The number of bytes that the CPU can compare with one instruction.
const BLOCK: usize = 16;

#[derive(Clone, Copy)]
pub struct Place {
    pub line: u64,
    line_start: u64,
    offset: u64,
}

impl Place {
    pub fn starts_a_line(&self) -> bool {
        self.offset == self.line_start
    }
}

pub struct Cursor<R> {
    reader: BufReader<R>,
    place: Place,
}

impl<R: Read + Seek> Cursor<R> {
    pub fn new(reader: R) -> Self {
        Self { reader: BufReader::with_capacity(1 << 16, reader), place: Place { line: 1, line_start: 0, offset: 0 } }
    }

    pub fn place(&self) -> Place {
        self.place
    }

    pub fn peek(&mut self) -> io::Result<Option<u8>> {
        Ok(self.reader.fill_buf()?.first().copied())
    }

    /// Skips the byte that was last peeked at, and peeks at the next.
    pub fn skip_one(&mut self) -> io::Result<Option<u8>> {
        self.advance(1);
        self.peek()
    }

    /// Skips a byte order mark, and returns whether there was one. Call this only before any other read.
    pub fn skip_bom(&mut self) -> io::Result<bool> {
        let mut start = Vec::new();
        self.reader.by_ref().take(3).read_to_end(&mut start)?;
        if start != BOM {
            self.reader.seek_relative(-start.len().cast_signed() as i64)?;
            return Ok(false);
        }
        (self.place.line_start, self.place.offset) = (3, 3);
        Ok(true)
    }

    /// Returns the first byte that is not skipped, and leaves it unread.
    pub fn skip_while(&mut self, skip: impl Fn(u8) -> bool) -> io::Result<Option<u8>> {
        loop {
            let buffer = self.reader.fill_buf()?;
            let count = buffer.iter().position(|&byte| !skip(byte)).unwrap_or(buffer.len());
            let next = buffer.get(count).copied();
            self.advance(count);
            if next.is_some() || count == 0 {
                return Ok(next);
            }
        }
    }

    /// Replaces the content of `into` with the bytes before the next `stop` byte, up to `most` bytes.
    pub fn take_until(&mut self, stop: impl Fn(u8) -> bool, most: usize, into: &mut Vec<u8>) -> io::Result<()> {
        into.clear();
        loop {
            let buffer = self.reader.fill_buf()?;
            let buffer = &buffer[..buffer.len().min(most - into.len())];
            let end = buffer.iter().position(|&byte| stop(byte));
            let count = end.unwrap_or(buffer.len());
            into.extend_from_slice(&buffer[..count]);
            self.advance(count);
            if end.is_some() || count == 0 {
                return Ok(());
            }
        }
    }

    /// Advances both cursors to the first byte at which they differ.
    pub fn skip_common(&mut self, other: &mut Cursor<impl Read + Seek>) -> io::Result<()> {
        loop {
            let (ours, theirs) = (self.reader.fill_buf()?, other.reader.fill_buf()?);
            let length = ours.len().min(theirs.len());
            let count = common_length(ours, theirs);
            self.advance_with(other, count);
            if count < length || length == 0 {
                return Ok(());
            }
        }
    }

    /// Advances both cursors past some of the whole tokens that they have in common. Neither may be inside a token.
    pub fn skip_common_tokens(&mut self, other: &mut Cursor<impl Read + Seek>) -> io::Result<()> {
        let (ours, theirs) = (self.reader.fill_buf()?, other.reader.fill_buf()?);
        let common = &ours[..common_length(ours, theirs)];
        if let Some(last_space) = common.iter().rposition(|&byte| is_space(byte)) {
            self.advance_with(other, last_space + 1);
        }
        Ok(())
    }

    /// Returns the line around `place`, or `None` if the text had ended there. The cursor cannot be used afterwards.
    pub fn excerpt(&mut self, place: Place, with_line_end: bool) -> io::Result<Option<String>> {
        let start = place.line_start.max(place.offset.saturating_sub(CONTEXT));
        self.reader.seek(SeekFrom::Start(start))?;
        let mut bytes = Vec::new();
        self.reader.by_ref().take(place.offset - start + CONTEXT).read_until(b'\n', &mut bytes)?;
        if bytes.is_empty() {
            return Ok(None);
        }
        let before = if start > place.line_start { "…" } else { "" };
        let after = if !bytes.ends_with(b"\n") && self.peek()?.is_some() { "…" } else { "" };
        let text = String::from_utf8_lossy(&bytes);
        let text = if with_line_end { &text } else { text.trim_end_matches(['\r', '\n']) };
        Ok(Some(format!("{before}{text}{after}")))
    }

    /// Advances both cursors past bytes that they have in common, and so counts the lines only once.
    fn advance_with(&mut self, other: &mut Cursor<impl Read + Seek>, count: usize) {
        let before = self.place;
        self.advance(count);
        if self.place.line > before.line {
            other.place.line += self.place.line - before.line;
            other.place.line_start = other.place.offset + (self.place.line_start - before.offset);
        }
        other.place.offset += count as u64;
        other.reader.consume(count);
    }

    fn advance(&mut self, count: usize) {
        let passed = &self.reader.buffer()[..count];
        if count < SHORT {
            for (end, _) in (self.place.offset + 1..).zip(passed).filter(|(_, byte)| **byte == b'\n') {
                (self.place.line, self.place.line_start) = (self.place.line + 1, end);
            }
        } else if let Some(last) = memchr::memrchr(b'\n', passed) {
            self.place.line += memchr::memchr_iter(b'\n', passed).count() as u64;
            self.place.line_start = self.place.offset + last as u64 + 1;
        }
        self.place.offset += count as u64;
        self.reader.consume(count);
    }
}

pub fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

/// Returns the length of the longest prefix that both have.
fn common_length(ours: &[u8], theirs: &[u8]) -> usize {
    let blocks = ours.as_chunks::<BLOCK>().0.iter().zip(theirs.as_chunks::<BLOCK>().0);
    let start = BLOCK * blocks.take_while(|(a, b)| a == b).count();
    start + ours[start..].iter().zip(&theirs[start..]).take_while(|(a, b)| a == b).count()
}
