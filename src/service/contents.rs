//! Shows a person the real content of a problem or a source, or how that content has changed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::time::{Duration, Instant};

use similar::TextDiff;

use super::error::Result;
use crate::api::{FileChange, ShownFile, ShownFiles};
use crate::model::{Case, Digest, Files, Judging, Oracle, Problem, leaves};
use crate::rules::changes::{dotted, is_long};
use crate::store::Blobs;

/// How much text is shown of one program, of one case's file, and of all files together.
const PER_PROGRAM: usize = 256 << 10;
const PER_DATA_FILE: usize = 2 << 10;
const IN_ALL: usize = 2 << 20;
const MAX_FILES: usize = 400;
/// A file that is larger than these limits is compared only around its first difference.
const MAX_DIFFED_DATA: usize = 256 << 10;
const MAX_DIFFED_PROGRAM: usize = 4 << 20;
/// How many bytes before the first difference are shown.
const LEAD_IN: u64 = 200;
/// After this long, the diff algorithm returns diffs that are correct but may not be the shortest.
const DIFF_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq)]
enum Piece {
    Program(Digest),
    Data(Digest),
    /// A setting that is too long to be quoted in a list of changes.
    Text(String),
}

/// The files that differ between two things, each with its name, its old content and its new content.
#[derive(Default)]
pub struct FilePairs(Vec<(String, Option<Piece>, Option<Piece>)>);

impl FilePairs {
    pub fn of_problems(old: &Problem, new: &Problem) -> Self {
        let programs = |problem: &Problem| {
            let validators =
                problem.validators.iter().flat_map(|it| named(format!("validator {}:", it.name), &it.files));
            validators.chain(named("solution".to_owned(), &problem.solutions)).collect()
        };
        Self::default().with(programs(old), programs(new)).with_oracles(Some(&old.oracle()), &new.oracle())
    }

    pub fn of_new_source(files: &Files) -> Self {
        Self::default().with(Vec::new(), named("source".to_owned(), files).collect())
    }

    pub fn with_oracles(self, old: Option<&Oracle>, new: &Oracle) -> Self {
        let old_cases = old.map_or(&[][..], |old| &old.cases);
        self.with(old.map(|old| of_judging(&old.judging)).unwrap_or_default(), of_judging(&new.judging))
            .with(of_cases(old_cases, &new.cases), of_cases(&new.cases, old_cases))
    }

    fn with(mut self, old: Vec<(String, Piece)>, new: Vec<(String, Piece)>) -> Self {
        let mut unpaired: HashMap<_, _> = old.iter().cloned().collect();
        let mut pairs: Vec<_> = new.into_iter().map(|(name, new)| (unpaired.remove(&name), name, Some(new))).collect();
        pairs.extend(old.into_iter().filter_map(|(name, _)| Some((Some(unpaired.remove(&name)?), name, None))));
        self.0.extend(pairs.into_iter().filter(|(old, _, new)| old != new).map(|(old, name, new)| (name, old, new)));
        self
    }

    pub fn show(self, blobs: &Blobs) -> Result<ShownFiles> {
        let (deadline, mut shown, mut length) = (Instant::now() + DIFF_TIMEOUT, ShownFiles::default(), 0);
        for (name, old, new) in self.0 {
            if length >= IN_ALL || shown.files.len() >= MAX_FILES {
                shown.omitted_files += 1;
                continue;
            }
            let (change, (text, truncated)) = match (old, new) {
                (Some(old), Some(new)) => (FileChange::Changed, difference(&old, &new, blobs, deadline)?),
                (Some(old), None) => (FileChange::Removed, old.read(blobs, 0, old.limit())?),
                (None, Some(new)) => (FileChange::Added, new.read(blobs, 0, new.limit())?),
                (None, None) => continue,
            };
            length += text.len();
            shown.files.push(ShownFile { name, change, text, truncated });
        }
        Ok(shown)
    }
}

/// Returns a unified diff of two sources. Two sources of one file each are compared, whatever their names are.
pub fn source_diff(before: &Files, after: &Files, blobs: &Blobs) -> Result<String> {
    let pairs = match (before.len(), after.len()) {
        (1, 1) => before.keys().zip(after.keys()).collect(),
        _ => before.keys().chain(after.keys()).map(|path| (path, path)).collect::<BTreeSet<_>>(),
    };
    let mut text = String::new();
    for (from, to) in pairs {
        let read = |content: Option<&_>| content.map_or(Ok(Vec::new()), |&content| blobs.read(content));
        let (before, after) = (read(before.get(from))?, read(after.get(to))?);
        let (before, after) = (String::from_utf8_lossy(&before), String::from_utf8_lossy(&after));
        let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&*before, &*after);
        text += &diff.unified_diff().header(from, to).to_string();
    }
    Ok(text)
}

fn named(prefix: String, files: &Files) -> impl Iterator<Item = (String, Piece)> {
    files.iter().map(move |(path, &content)| (format!("{prefix} {path}"), Piece::of_program(path, content)))
}

/// Returns the files of the checkers, interactors, graders and builds, and the long texts among the settings.
fn of_judging(judging: &Judging) -> Vec<(String, Piece)> {
    let files: HashSet<_> = judging.blobs().collect();
    let piece = |(path, leaf): (String, serde_json::Value)| {
        let text = leaf.as_str().filter(|_| is_long(&leaf))?;
        let file = text.parse().ok().filter(|digest| files.contains(digest));
        Some((dotted(&path), file.map_or_else(|| Piece::Text(text.to_owned()), |it| Piece::of_program(&path, it))))
    };
    leaves(judging).into_iter().filter_map(piece).collect()
}

/// Returns the files of the `own` cases, apart from the cases that `other` has only under another name.
fn of_cases(own: &[Case], other: &[Case]) -> Vec<(String, Piece)> {
    let (names, contents): (HashSet<_>, HashSet<_>) = other.iter().map(|case| (&case.name, case.content())).unzip();
    let mut pieces = Vec::new();
    for case in own.iter().filter(|case| names.contains(&case.name) || !contents.contains(&case.content())) {
        let extra = case.settings.files.iter().map(|(path, &content)| (format!("file {path}"), content));
        let files = [("input".to_owned(), case.input), ("answer".to_owned(), case.answer)].into_iter().chain(extra);
        pieces.extend(files.map(|(kind, content)| (format!("case {}: {kind}", case.name), Piece::Data(content))));
    }
    pieces
}

impl Piece {
    /// testlib.h is long and seldom edited, so only as much of it is shown as of a case.
    fn of_program(path: &str, content: Digest) -> Self {
        if path.ends_with("testlib.h") { Self::Data(content) } else { Self::Program(content) }
    }

    fn limit(&self) -> usize {
        if matches!(self, Self::Data(_)) { PER_DATA_FILE } else { PER_PROGRAM }
    }

    /// Returns at most `limit` bytes from `offset` on, and whether more follow.
    fn read(&self, blobs: &Blobs, offset: u64, limit: usize) -> Result<(String, bool)> {
        let mut bytes = Vec::new();
        let mut content = self.open(blobs)?;
        let read =
            content.seek(SeekFrom::Start(offset)).and_then(|_| content.take(limit as u64 + 1).read_to_end(&mut bytes));
        read.map_err(|error| blobs.error(error))?;
        Ok((String::from_utf8_lossy(&bytes[..limit.min(bytes.len())]).into_owned(), bytes.len() > limit))
    }

    fn open(&self, blobs: &Blobs) -> Result<Box<dyn SeekableContent + '_>> {
        Ok(match self {
            Self::Program(digest) | Self::Data(digest) => Box::new(BufReader::new(blobs.open_verified(*digest)?)),
            Self::Text(text) => Box::new(io::Cursor::new(text)),
        })
    }
}

trait SeekableContent: BufRead + Seek {}

impl<T: BufRead + Seek> SeekableContent for T {}

/// Returns a unified diff, and whether it is only a part. A diff that would be too long is replaced with the bytes around
/// the first difference, which the start of a long line would not show.
fn difference(old: &Piece, new: &Piece, blobs: &Blobs, deadline: Instant) -> Result<(String, bool)> {
    let diff =
        |old: &str, new: &str| TextDiff::configure().deadline(deadline).diff_lines(old, new).unified_diff().to_string();
    let whole = if matches!(new, Piece::Data(_)) { MAX_DIFFED_DATA } else { MAX_DIFFED_PROGRAM };
    if let ((before, false), (after, false)) = (old.read(blobs, 0, whole)?, new.read(blobs, 0, whole)?) {
        let text = diff(&before, &after);
        // The diff is empty if the files differ only in bytes that are not UTF-8.
        if (1..=new.limit()).contains(&text.len()) {
            return Ok((text, false));
        }
    }
    let first = first_difference(old.open(blobs)?, new.open(blobs)?).map_err(|error| blobs.error(error))?;
    let (start, length) = (first.saturating_sub(LEAD_IN), new.limit() / 2);
    let text = diff(&old.read(blobs, start, length)?.0, &new.read(blobs, start, length)?.0);
    Ok((format!("the first difference is at byte {}, and this starts at byte {}\n{text}", first + 1, start + 1), true))
}

fn first_difference(mut old: impl BufRead, mut new: impl BufRead) -> io::Result<u64> {
    let mut offset = 0;
    loop {
        let same = old.fill_buf()?.iter().zip(new.fill_buf()?).take_while(|(old, new)| old == new).count();
        if same == 0 {
            return Ok(offset);
        }
        old.consume(same);
        new.consume(same);
        offset += same as u64;
    }
}
