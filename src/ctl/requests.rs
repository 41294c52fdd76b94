//! Builds requests from the command line and the files that it names.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use super::flags::{CandidateFlags, is_path};
use super::terminal::notice;
use crate::api::{Code, Content, Fault, MAX_REQUEST, MAX_SOURCE, Source};
use crate::import::{self, ComparisonOverride, Contents, Lint, Options, Package};
use crate::model::{Digest, Program, Size, StatedLimits, json_length};

/// Returns the problem argument as the name of a stored problem, or `None` if it is a path.
pub fn name(problem: &Path) -> Result<Option<String>, Fault> {
    match problem.to_str() {
        _ if is_path(problem) => Ok(None),
        Some(name) => Ok(Some(name.to_owned())),
        None => Err(Code::BadInput.fault(format!("the problem's name {} is not UTF-8", problem.display()))),
    }
}

pub fn package(
    path: &Path,
    options: &Options,
    compare: &ComparisonOverride,
    flags: StatedLimits,
) -> Result<Package, Fault> {
    prepare(import::read_one(path, options), compare, flags)
}

/// Applies the flags to an imported package, and prints the import's warnings that affect judging.
pub fn prepare(
    read: Result<Package, String>,
    compare: &ComparisonOverride,
    flags: StatedLimits,
) -> Result<Package, Fault> {
    let mut package = read.map_err(bad_input)?;
    let warnings =
        package.notices.iter().filter(|notice| !matches!(notice.kind, Lint::Crlf | Lint::Unreadable | Lint::Validator));
    warnings.for_each(|warning| notice(&warning.detail));
    package.release_wall_limit(flags);
    compare.apply(&mut package.problem).map(|()| package).map_err(bad_input)
}

pub fn source(candidate: &CandidateFlags, contents: &mut Contents) -> Result<Source, Fault> {
    let path = &candidate.source;
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let (name, files) = match path.canonicalize().ok().filter(|path| path.is_dir()) {
        Some(folder) => {
            let (files, own) = import::sources(path).map_err(bad_input)?;
            contents.merge(&own);
            (name(&folder), files)
        }
        None if candidate.entry.is_some() => return Err(bad_input("--entry is for a source that is a folder".into())),
        None => (name(path), [(name(path), add_file(path, MAX_SOURCE, contents)?)].into()),
    };
    Ok(Source::new(name, Program { files, language: None, entry: candidate.entry.clone() }))
}

pub fn bad_input(error: String) -> Fault {
    Code::BadInput.fault(error.trim_end())
}

/// Adds a file that is named on the command line. It may also be a pipe, or `-` for stdin.
pub fn add_file(path: &Path, max_size: Size, contents: &mut Contents) -> Result<Digest, Fault> {
    let unreadable = |error: io::Error| bad_input(format!("cannot read {}: {error}", path.display()));
    let too_large =
        || Code::TooLarge.fault(format!("{} is larger than {max_size}, the most that the judge takes", path.display()));
    let stream: Box<dyn Read> = match fs::metadata(path) {
        _ if path == "-" => Box::new(io::stdin()),
        Ok(file) if file.is_file() && Size(file.len()) > max_size => return Err(too_large()),
        Ok(file) if file.is_file() => return contents.add_file(path).map_err(unreadable),
        _ => Box::new(File::open(path).map_err(unreadable)?),
    };
    let mut stream = stream.take(max_size.0 + 1);
    let digest = contents.add(&path.to_string_lossy(), &mut stream).map_err(unreadable)?;
    if stream.limit() == 0 { Err(too_large()) } else { Ok(digest) }
}

/// Puts the contents that are text into the request itself, as far as they fit. The daemon does not store the texts of
/// an unrecorded run, but it does store uploads. Returns the digests that the request still names.
pub fn inline<'a>(slots: impl Iterator<Item = &'a mut Content>, contents: &Contents) -> Result<Vec<Digest>, Fault> {
    let (mut room, mut named) = (MAX_REQUEST.0 / 2, Vec::new());
    for slot in slots {
        let Content::Digest(digest) = *slot else { continue };
        // A stored solution is already in the daemon.
        if !contents.pieces().contains_key(&digest) {
            continue;
        }
        let mut bytes = Vec::new();
        let read = contents.open(digest).and_then(|content| content.take(room + 1).read_to_end(&mut bytes));
        read.map_err(|error| bad_input(format!("cannot read a file again: {error}")))?;
        let text = String::from_utf8(bytes).ok().filter(|text| Digest::of(text.as_bytes()) == digest);
        match text.and_then(|text| Some((room.checked_sub(json_length(&text))?, text))) {
            Some((left, text)) => (room, *slot) = (left, Content::Text(text)),
            None => named.push(digest),
        }
    }
    Ok(named)
}
