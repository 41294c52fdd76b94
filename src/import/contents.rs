//! The content behind each digest in a request. It is either a file on disk, or a range of one shared temporary file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::model::{Digest, Hasher};
use crate::text::BOM;

#[derive(Default, Clone)]
pub struct Contents {
    pieces: BTreeMap<Digest, FileRange>,
    /// The temporary file. It has no name, so it cannot be left behind.
    spool: Option<Arc<File>>,
}

#[derive(Clone)]
pub struct FileRange {
    /// The name that error messages use for this content.
    pub name: String,
    path: PathBuf,
    start: u64,
    length: u64,
    _spool: Option<Arc<File>>,
}

/// A writer that hashes the bytes that pass through it.
struct Hashing<W>(W, Hasher);

impl FileRange {
    pub fn open(&self) -> io::Result<(File, u64)> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(self.start))?;
        Ok((file, self.length))
    }
}

impl Contents {
    pub fn pieces(&self) -> &BTreeMap<Digest, FileRange> {
        &self.pieces
    }

    pub fn merge(&mut self, other: &Self) {
        self.pieces.extend(other.pieces.clone());
    }

    pub fn open(&self, digest: Digest) -> io::Result<impl Read + use<>> {
        let (file, length) = self.pieces.get(&digest).ok_or(io::ErrorKind::NotFound)?.open()?;
        Ok(file.take(length))
    }

    /// Reads the whole content into memory. Use this only for small content, such as a source file.
    pub fn read(&self, digest: Digest) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open(digest)?.read_to_end(&mut bytes).map(|_| bytes)
    }

    /// Returns the content if it is text of at most `max_length` bytes.
    pub fn short_text(&self, digest: Digest, max_length: u64) -> Option<String> {
        match self.pieces.get(&digest)?.length {
            0 => Some(String::new()),
            length => String::from_utf8((length <= max_length).then(|| self.read(digest).ok())??).ok(),
        }
    }

    pub fn add_file(&mut self, path: &Path) -> io::Result<Digest> {
        let (digest, name) = (Digest::of_reader(File::open(path)?)?, path.display().to_string());
        self.pieces.insert(digest, FileRange { name, path: path.to_owned(), start: 0, length: u64::MAX, _spool: None });
        Ok(digest)
    }

    pub fn add(&mut self, name: &str, mut content: impl Read) -> io::Result<Digest> {
        self.add_written(name, |to| io::copy(&mut content, to).map(drop))
    }

    /// Adds the texts of a benchmark's task.
    pub fn add_texts(&mut self, texts: &BTreeMap<Digest, String>) -> Result<(), String> {
        let added = texts.values().try_for_each(|text| self.add("a task's case", text.as_bytes()).map(drop));
        added.map_err(|error| format!("cannot keep its cases: {error}"))
    }

    /// Returns whether the content is text with a BOM or CRLF. Content with a NUL byte does not count as text.
    pub fn is_from_windows(&self, digest: Digest) -> io::Result<bool> {
        let mut from = BufReader::with_capacity(1 << 16, self.open(digest)?);
        let (mut found, mut after_cr) = (from.fill_buf()?.starts_with(BOM), false);
        while let block @ [first, ..] = from.fill_buf()? {
            if memchr::memchr(0, block).is_some() {
                return Ok(false);
            }
            found |= (after_cr && *first == b'\n') || memchr::memmem::find(block, b"\r\n").is_some();
            after_cr = block.ends_with(b"\r");
            let length = block.len();
            from.consume(length);
        }
        Ok(found)
    }

    /// Returns the content with a line end at its end. An empty content stays empty.
    pub fn with_final_newline(&mut self, name: &str, digest: Digest) -> io::Result<Digest> {
        let (mut from, mut last) = (BufReader::with_capacity(1 << 16, self.open(digest)?), b'\n');
        while let block @ [.., end] = from.fill_buf()? {
            let length;
            (last, length) = (*end, block.len());
            from.consume(length);
        }
        if last == b'\n' { Ok(digest) } else { self.add(name, self.open(digest)?.chain(&b"\n"[..])) }
    }

    /// Adds a copy with no BOM, and with LF for each CRLF.
    pub fn add_unix_copy(&mut self, name: &str, digest: Digest) -> io::Result<Digest> {
        let mut from = BufReader::with_capacity(1 << 16, self.open(digest)?);
        if from.fill_buf()?.starts_with(BOM) {
            from.consume(BOM.len());
        }
        self.add_written(name, |to| {
            let mut piece = Vec::new();
            while (&mut from).take(1 << 16).read_until(b'\r', &mut piece)? > 0 {
                if piece.ends_with(b"\r") && from.fill_buf()?.starts_with(b"\n") {
                    piece.pop();
                }
                to.write_all(&piece)?;
                piece.clear();
            }
            Ok(())
        })
    }

    /// Returns a copy that has only the wanted digests, so that nothing is uploaded that a request does not need.
    pub fn only(&self, wanted: impl IntoIterator<Item = Digest>) -> Self {
        let pieces = wanted.into_iter().filter_map(|digest| Some((digest, self.pieces.get(&digest)?.clone())));
        Self { pieces: pieces.collect(), spool: None }
    }

    fn add_written(&mut self, name: &str, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<Digest> {
        let spool = match &self.spool {
            Some(spool) => spool.clone(),
            None => self.spool.insert(Arc::new(tempfile::tempfile()?)).clone(),
        };
        let mut file = &*spool;
        let start = file.seek(SeekFrom::End(0))?;
        let mut to = Hashing(BufWriter::with_capacity(1 << 16, file), Hasher::default());
        write(&mut to).and_then(|()| to.flush())?;
        let (digest, length) = (to.1.clone().finish(), file.stream_position()? - start);
        drop(to);
        let path = format!("/proc/self/fd/{}", spool.as_raw_fd()).into();
        self.pieces.insert(digest, FileRange { name: name.to_owned(), path, start, length, _spool: Some(spool) });
        Ok(digest)
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|&count| self.1.update(&bytes[..count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_unix_copy_differs_only_by_bom_and_crlf(padding in prop_oneof![Just(0), 65_530..65_537usize], text in "\u{feff}?[a\r\n]{0,8}") {
            let text = text.replacen('a', &"a".repeat(padding + 1), 1);
            let clean = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
            let mut contents = Contents::default();
            let digest = contents.add("a", text.as_bytes())?;
            prop_assert_eq!(contents.is_from_windows(digest)?, clean != text);
            let copy = contents.add_unix_copy("a", digest)?;
            prop_assert_eq!((copy, contents.read(copy)?), (Digest::of(clean.as_bytes()), clean.into_bytes()));
        }
    }
}
