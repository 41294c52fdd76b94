//! Builds requests from the command line and the files that it names.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use super::arguments::{Candidate, Compare, Exec, is_path};
use super::terminal::notice;
use crate::api::{Code, Content, ExecRequest, Fault, MOST_BLOB, MOST_SOURCE, Source};
use crate::import::{self, Contents, Lint, Options, Package};
use crate::model::{Digest, Program, Size, StatedLimits};

/// `None` if it is a path.
pub fn name(problem: &Path) -> Result<Option<String>, Fault> {
    match problem.to_str() {
        _ if is_path(problem) => Ok(None),
        Some(name) => Ok(Some(name.to_owned())),
        None => Err(Code::BadInput.fault(format!("the problem's name {} is not UTF-8", problem.display()))),
    }
}

pub fn package(path: &Path, options: &Options, compare: &Compare, flags: StatedLimits) -> Result<Package, Fault> {
    prepare(import::read_one(path, options), compare, flags)
}

/// Passes on the warnings that bear on judging.
pub fn prepare(read: Result<Package, String>, compare: &Compare, flags: StatedLimits) -> Result<Package, Fault> {
    let mut package = read.map_err(bad_input)?;
    let warnings =
        package.notices.iter().filter(|notice| !matches!(notice.kind, Lint::Crlf | Lint::Unreadable | Lint::Validator));
    warnings.for_each(|warning| notice(&warning.detail));
    package.release_wall_limit(flags);
    compare.apply(&mut package.problem).map(|()| package)
}

pub fn exec(exec: &Exec, contents: &mut Contents) -> Result<ExecRequest, Fault> {
    Ok(ExecRequest {
        source: source(&exec.candidate, contents)?,
        language: exec.candidate.lang.clone(),
        stdin: exec.stdin.as_deref().map(|path| add(path, MOST_BLOB, contents)).transpose()?.map(Content::Digest),
        limits: exec.candidate.limits.stated(),
        priority: exec.queueing.priority,
        detach: exec.queueing.detach,
    })
}

pub fn source(candidate: &Candidate, contents: &mut Contents) -> Result<Source, Fault> {
    let path = &candidate.source;
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let (name, files) = match path.canonicalize().ok().filter(|path| path.is_dir()) {
        Some(folder) => {
            let (files, own) = import::sources(path).map_err(bad_input)?;
            contents.merge(&own);
            (name(&folder), files)
        }
        None if candidate.entry.is_some() => return Err(bad_input("--entry is for a source that is a folder".into())),
        None => (name(path), [(name(path), add(path, MOST_SOURCE, contents)?)].into()),
    };
    Ok(Source::new(name, Program { files, language: None, entry: candidate.entry.clone() }))
}

pub fn bad_input(error: String) -> Fault {
    Code::BadInput.fault(error.trim_end())
}

/// What is named on the command line may also be a pipe, or `-` for stdin.
fn add(path: &Path, most: Size, contents: &mut Contents) -> Result<Digest, Fault> {
    let unreadable = |error: io::Error| bad_input(format!("cannot read {}: {error}", path.display()));
    let too_large =
        || Code::TooLarge.fault(format!("{} is larger than {most}, the most that the judge takes", path.display()));
    let stream: Box<dyn Read> = match fs::metadata(path) {
        _ if path == "-" => Box::new(io::stdin()),
        Ok(file) if file.is_file() && Size(file.len()) > most => return Err(too_large()),
        Ok(file) if file.is_file() => return contents.add_file(path).map_err(unreadable),
        _ => Box::new(File::open(path).map_err(unreadable)?),
    };
    let mut stream = stream.take(most.0 + 1);
    let digest = contents.add(&path.to_string_lossy(), &mut stream).map_err(unreadable)?;
    if stream.limit() == 0 { Err(too_large()) } else { Ok(digest) }
}
