//! Files of JSON objects, read one at a time: JSONL or an array, gzipped or not. The rows of a Parquet file count too.
//!
//! Values keep their original text. Python writes NaN and integers of any size, and those must be preserved.

use std::borrow::Cow;
use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use serde::Deserializer as _;
use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::parquet;
use crate::api::MAX_BLOB;
use crate::text::{BOM, decode, decode_stream};

const GZIP: &[u8] = b"\x1f\x8b";

pub struct Records(Box<dyn Iterator<Item = Numbered>>);

/// A record, with the number of the line that it starts on, or of its row.
type Numbered = (u64, Result<Record, String>);

struct JsonRecords {
    from: Box<dyn BufRead>,
    /// The line number of the next byte, counted from 1.
    line: u64,
    shape: FileShape,
}

#[derive(Clone, Copy, PartialEq)]
enum FileShape {
    Unknown,
    Lines,
    /// Objects may span several lines. `in_array` says whether the reader is inside a top-level array.
    MultiLine {
        in_array: bool,
    },
    Ended,
}

/// One JSON object.
pub struct Record {
    text: String,
    fields: Vec<(String, Range<usize>)>,
    /// Whether bytes that are not UTF-8 have been replaced.
    is_damaged: bool,
}

/// Follows JSON text byte by byte, to tell which bytes are outside of strings.
#[derive(Default)]
struct Quoting {
    in_string: bool,
    is_escaped: bool,
}

impl Records {
    /// Opens a file, or stdin if the path is `-`.
    pub fn open(path: &Path) -> io::Result<Self> {
        if path == "-" {
            return Self::of(io::stdin());
        }
        let (file, mut start) = (File::open(path)?, [0; 4]);
        if file.read_exact_at(&mut start, 0).is_ok() && start == parquet::MAGIC {
            Self::of_parquet(file)
        } else {
            Self::of(file)
        }
    }

    pub fn of(from: impl Read + 'static) -> io::Result<Self> {
        let mut from = BufReader::new(from);
        if from.fill_buf()?.starts_with(parquet::MAGIC) {
            // A Parquet file is read from its end, which a pipe does not allow.
            let mut copy = tempfile::tempfile()?;
            return io::copy(&mut from, &mut copy).and_then(|_| Self::of_parquet(copy));
        }
        let bytes: Box<dyn Read> =
            if from.fill_buf()?.starts_with(GZIP) { Box::new(MultiGzDecoder::new(from)) } else { Box::new(from) };
        let text = decode_stream(bytes);
        let from = Box::new(BufReader::with_capacity(1 << 16, text));
        Ok(Self(Box::new(JsonRecords { from, line: 1, shape: FileShape::Unknown })))
    }

    fn of_parquet(file: File) -> io::Result<Self> {
        let mut has_failed = false;
        let rows = parquet::rows(file)?.take_while(move |row| !std::mem::replace(&mut has_failed, row.is_err()));
        Ok(Self(Box::new((1..).zip(rows.map(|row| row.and_then(Record::parse))))))
    }

    /// Returns whether a file that starts with these bytes could be a file of records.
    pub fn may_start(start: &[u8]) -> bool {
        start.starts_with(GZIP)
            || start.starts_with(parquet::MAGIC)
            || decode(start).trim_start().starts_with(['{', '['])
    }
}

impl Iterator for Records {
    type Item = Numbered;

    fn next(&mut self) -> Option<Numbered> {
        self.0.next()
    }
}

impl JsonRecords {
    /// Skips to the start of the next record, and returns whether there is one.
    fn find(&mut self) -> io::Result<bool> {
        if self.shape == FileShape::Unknown {
            // The first read may return too few bytes to detect the shape of the file.
            let mut start = Vec::new();
            self.from.by_ref().take(256).read_to_end(&mut start)?;
            self.from =
                Box::new(io::Cursor::new(start).chain(std::mem::replace(&mut self.from, Box::new(io::empty()))));
        }
        while let Some(&byte) = self.from.fill_buf()?.first() {
            let may_open = byte == b'[' && (self.shape != FileShape::Unknown || opens_array(self.from.fill_buf()?));
            match (byte, self.shape) {
                (b'\n', _) => self.line += 1,
                (b' ' | b'\t' | b'\r', _) | (b',', FileShape::MultiLine { .. }) => {}
                (b'[', FileShape::Unknown | FileShape::MultiLine { in_array: false }) if may_open => {
                    self.shape = FileShape::MultiLine { in_array: true }
                }
                (b']', FileShape::MultiLine { in_array: true }) => {
                    self.shape = FileShape::MultiLine { in_array: false }
                }
                (_, FileShape::Unknown) => {
                    let is_spread = [&b"{\n "[..], b"{\r\n ", b"{\n\t", b"{\r\n\t"];
                    let start = self.from.fill_buf()?;
                    let is_spread = is_spread.iter().any(|opening| start.starts_with(opening));
                    self.shape = if is_spread { FileShape::MultiLine { in_array: false } } else { FileShape::Lines };
                    return Ok(true);
                }
                _ => return Ok(true),
            }
            self.from.consume(1);
        }
        match self.shape {
            FileShape::MultiLine { in_array: true } => Err(io::Error::other("the file ends before its array does")),
            _ => Ok(false),
        }
    }

    fn read(&mut self) -> io::Result<Vec<u8>> {
        let (mut bytes, mut quoting, mut depth) = (Vec::new(), Quoting::default(), 0_u64);
        let mut is_last = |&byte: &u8| {
            let is_outside = quoting.is_outside(byte);
            depth += u64::from(is_outside && matches!(byte, b'{' | b'['));
            depth = depth.saturating_sub((is_outside && matches!(byte, b'}' | b']')).into());
            is_outside && depth == 0 && matches!(byte, b'}' | b']' | b',')
        };
        while let block @ [_, ..] = self.from.fill_buf()? {
            let last = if self.shape == FileShape::Lines {
                memchr::memchr(b'\n', block)
            } else {
                block.iter().position(&mut is_last)
            };
            let taken = &block[..last.map_or(block.len(), |last| last + 1)];
            self.line += memchr::memchr_iter(b'\n', taken).count() as u64;
            bytes.extend(taken);
            let count = taken.len();
            self.from.consume(count);
            if bytes.len() as u64 > MAX_BLOB.0 {
                return Err(io::Error::other(format!("it is longer than {MAX_BLOB}")));
            }
            if last.is_some() {
                break;
            }
        }
        Ok(bytes)
    }
}

impl Iterator for JsonRecords {
    type Item = Numbered;

    fn next(&mut self) -> Option<Self::Item> {
        let found = if self.shape == FileShape::Ended { Ok(false) } else { self.find() };
        let line = self.line;
        let record = match found.and_then(|found| found.then(|| self.read()).transpose()).transpose()? {
            Ok(bytes) => Record::of_bytes(bytes),
            Err(error) => {
                self.shape = FileShape::Ended;
                Err(format!("nothing can be read from here on: {error}"))
            }
        };
        Some((line, record))
    }
}

impl Record {
    pub fn of_bytes(bytes: Vec<u8>) -> Result<Self, String> {
        String::from_utf8(bytes).map_or_else(
            |error| match Self::parse(String::from_utf8_lossy(error.as_bytes()).into_owned()) {
                Ok(record) => Ok(Self { is_damaged: true, ..record }),
                Err(_) => Err("it is not UTF-8".to_owned()),
            },
            Self::parse,
        )
    }

    pub fn is_damaged(&self) -> bool {
        self.is_damaged
    }

    pub fn parse(text: String) -> Result<Self, String> {
        struct Fields;

        impl<'de> Visitor<'de> for Fields {
            type Value = Vec<(String, &'de RawValue)>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose()).collect()
            }
        }

        // If several files were concatenated, a record in the middle can start with a BOM.
        let text = if text.as_bytes().starts_with(BOM) { text[BOM.len()..].to_owned() } else { text };
        let strict = strict(text.trim_end());
        let mut reader = serde_json::Deserializer::from_str(&strict);
        let fields = reader.deserialize_map(Fields).and_then(|fields| reader.end().map(|()| fields));
        let fields = fields.map_err(|error| format!("it is no JSON object: {}", message_with_position(&error)))?;
        let fields = fields.into_iter().map(|(key, value)| (key, span(&strict, value))).collect();
        Ok(Self { fields, text, is_damaged: false })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns each key with the original text of its value.
    pub fn fields(&self) -> impl DoubleEndedIterator<Item = (&str, &str)> {
        self.fields.iter().map(|(key, span)| (key.as_str(), &self.text[span.clone()]))
    }

    /// Returns the original text of a value, or `None` if the key is missing or its value is null.
    pub fn raw(&self, key: &str) -> Option<&str> {
        self.fields().rfind(|(own, _)| *own == key).map(|(_, value)| value).filter(|value| *value != "null")
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, String> {
        self.raw(key).map(|value| parse(value).map_err(|error| format!("{key}: {error}"))).transpose()
    }

    pub fn need<T: DeserializeOwned>(&self, key: &str) -> Result<T, String> {
        self.get(key)?.ok_or_else(|| format!("it has no {key}"))
    }

    /// Returns the JSON text of a value. The value may also have been stored as a string that contains JSON.
    pub fn nested(&self, key: &str) -> Result<Option<String>, String> {
        match self.raw(key) {
            Some(value) if value.starts_with('"') => Ok(self.get(key)?.filter(|text: &String| !text.trim().is_empty())),
            value => Ok(value.map(str::to_owned)),
        }
    }
}

/// Returns whether the `[` at the start of a file opens a JSON array. A log line such as `[INFO] loading` does not
/// count, but an array whose first item is invalid does.
fn opens_array(start: &[u8]) -> bool {
    let line = start.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let first = |byte| memchr::memchr(byte, line).unwrap_or(usize::MAX);
    first(b'{') <= first(b']') || line[1..].trim_ascii_start().starts_with(b"]")
}

/// Returns the original text of each item of an array.
pub fn items(array: &str) -> Result<Vec<&str>, String> {
    let strict = strict(array);
    let items: Vec<&RawValue> = serde_json::from_str(&strict).map_err(|error| message_without_position(&error))?;
    Ok(items.into_iter().map(|item| &array[span(&strict, item)]).collect())
}

pub fn parse<T: DeserializeOwned>(value: &str) -> Result<T, String> {
    serde_json::from_str(value).map_err(|error| message_without_position(&error))
}

/// Parses a JSON string, in which it replaces each lone surrogate. Also returns whether there was one.
pub fn lenient_string(value: &str) -> Result<(String, bool), String> {
    struct LenientString;

    impl Visitor<'_> for LenientString {
        type Value = (String, bool);

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
            Ok((String::from_utf8_lossy(bytes).into_owned(), str::from_utf8(bytes).is_err()))
        }
    }

    serde_json::Deserializer::from_str(value)
        .deserialize_bytes(LenientString)
        .map_err(|error| message_without_position(&error))
}

/// Removes the line breaks from JSON text. This changes no value, because line breaks in JSON strings are always
/// escaped.
pub fn on_one_line(value: &str) -> String {
    value.replace(['\n', '\r'], "")
}

fn span(whole: &str, part: &RawValue) -> Range<usize> {
    let start = part.get().as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.get().len()
}

/// Makes the text valid JSON, by replacing each NaN and Infinity with a number of the same length.
fn strict(text: &str) -> Cow<'_, str> {
    let (mut strict, mut quoting) = (Cow::Borrowed(text), Quoting::default());
    if !text.contains("NaN") && !text.contains("Infinity") {
        return strict;
    }
    for (at, byte) in text.bytes().enumerate() {
        if quoting.is_outside(byte)
            && matches!(byte, b'N' | b'I')
            && let Some(word) = ["NaN", "Infinity"].into_iter().find(|word| text[at..].starts_with(word))
        {
            strict.to_mut().replace_range(at..at + word.len(), &"0.000000"[..word.len()]);
        }
    }
    strict
}

fn message_with_position(error: &serde_json::Error) -> String {
    let place = if error.line() > 1 { format!("its line {}, ", error.line()) } else { String::new() };
    format!("{} ({place}column {})", message_without_position(error), error.column())
}

/// Returns the error's message without its line and column. The message is also shortened, because it may quote a value
/// of any length.
fn message_without_position(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let text = text.rsplit_once(" at line ").map_or(text.as_str(), |(text, _)| text);
    match text.rsplit_once(", expected ").filter(|_| text.len() > 200) {
        Some((start, wanted)) => format!("{start:.100}…, expected {wanted}"),
        None => text.to_owned(),
    }
}

impl Quoting {
    fn is_outside(&mut self, byte: u8) -> bool {
        let was_escaped = std::mem::take(&mut self.is_escaped);
        match byte {
            _ if was_escaped => {}
            b'\\' => self.is_escaped = self.in_string,
            b'"' => self.in_string = !self.in_string,
            _ => return !self.in_string,
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn read(text: impl Into<Vec<u8>>) -> Vec<(u64, Result<Record, String>)> {
        Records::of(io::Cursor::new(text.into())).unwrap().collect()
    }

    #[test]
    fn values_stay_as_they_were_written() {
        let record = Record::parse(r#"{"a": [NaN, -Infinity], "b": 1e999, "c": "NaN \"NaN\\", "d": Infinity}"#.into());
        let values: Vec<_> = record.as_ref().unwrap().fields().map(|(_, value)| value).collect();
        assert_eq!(values, ["[NaN, -Infinity]", "1e999", r#""NaN \"NaN\\""#, "Infinity"]);
    }

    #[test]
    fn a_bad_record_costs_only_itself() {
        for (text, expected) in [
            (&b"{}\n{\"a\": \"\n\n7\n\xff\n{}"[..], "1 2! 4! 5! 6"),
            (b"[{},\n{\"a\" 1},\n3,\n{}]", "1 2! 3! 4"),
            (b"[{},\n{}", "1 2 2!"),
            (b"{\n{}", "1! 2"),
            (b"\x1f\x8bnot gzip", "1!"),
            (b" [ ] ", ""),
            (b"[INFO] read {}\n{}\n{}", "1! 2 3"),
            (b"[null, {}]", "1! 1"),
            (b"{\r\n \"a\": 1\r\n}\r\n{}", "1 4"),
        ] {
            let shown =
                |(line, record): (u64, Result<_, _>)| format!("{line}{}", if record.is_ok() { "" } else { "!" });
            assert_eq!(read(text).into_iter().map(shown).collect::<Vec<_>>().join(" "), expected);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_layout_gives_the_same_records(texts in prop::collection::vec(r#"[\[\]{},"\\\n aé]{0,6}"#, 0..4), layout in 0..4, windows: bool) {
            let values: Vec<_> = texts.iter().map(|text| json!({text: [text, {"a": text}]})).collect();
            let text = match layout {
                0 => values.iter().map(|value| format!("{value}\n\n")).collect(),
                1 => values.iter().map(|value| format!("{value:#}\n")).collect(),
                2 => json!(values).to_string(),
                _ => format!("{:#}", json!(values)),
            };
            let text = if windows { format!("\u{feff}{}", text.replace('\n', "\r\n")) } else { text };
            let found: Vec<Value> = read(text).into_iter().map(|(_, record)| parse(record.unwrap().text()).unwrap()).collect();
            prop_assert_eq!(found, values);
        }

        #[test]
        fn no_text_makes_it_panic(text in r#"([\[\]{},:"\\\n1é]|NaN|Infinity){0,12}"#) {
            prop_assert!(read(text.clone()).len() <= text.len() + 1);
        }
    }
}
