//! The plain problem folder: `NAME.in` beside `NAME.ans` or `NAME.out`, and an optional `problem.toml`.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::{CaseFiles, ProblemFiles};
use crate::model::{Comparison, StatedLimits};

pub(super) const SETTINGS: &str = "problem.toml";
pub(super) const SOLUTIONS: &str = "submissions";

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct Settings {
    /// The names of the cases that are not hidden. By default, those in a folder `sample` or `samples`.
    pub samples: Option<Vec<String>>,
    pub limits: StatedLimits,
    pub comparison: Comparison,
}

/// The files that share a stem.
#[derive(Default)]
struct Pair {
    inputs: Vec<PathBuf>,
    answers: Vec<PathBuf>,
}

pub fn read(folder: &Path) -> Result<ProblemFiles, String> {
    let metadata =
        fs::metadata(folder).map_err(|error| format!("cannot read the problem {}: {error}", folder.display()))?;
    if !metadata.is_dir() {
        return Err(format!("the problem {} is not a folder", folder.display()));
    }
    let (mut pairs, mut settings, mut warnings) = (BTreeMap::<PathBuf, Pair>::new(), Settings::default(), Vec::new());
    for path in files(folder, Some(SOLUTIONS))? {
        let relative = path.strip_prefix(folder).unwrap_or(&path);
        let stem = relative.with_extension("");
        if relative.as_os_str().eq_ignore_ascii_case(SETTINGS) {
            settings = read_settings(&path).map_err(|error| format!("in {}: {error}", path.display()))?;
        } else if relative.file_name().is_some_and(|name| name.eq_ignore_ascii_case(SETTINGS)) {
            warnings.push(format!("{} is not at the top of the problem, so it does not apply", path.display()));
        } else if has_extension(&path, &["in"]) {
            pairs.entry(stem).or_default().inputs.push(path);
        } else if has_extension(&path, &["ans", "out"]) {
            pairs.entry(stem).or_default().answers.push(path);
        }
    }

    let mut cases = Vec::new();
    for (stem, pair) in pairs {
        match (&pair.inputs[..], &pair.answers[..]) {
            ([input], [answer]) => {
                warnings.extend(encoding_warning(input, true).into_iter().chain(encoding_warning(answer, false)));
                cases.push(CaseFiles {
                    name: stem.to_string_lossy().into_owned(),
                    input: input.clone(),
                    answer: answer.clone(),
                    sample: stem.parent().and_then(Path::file_name).is_some_and(|folder| {
                        folder.eq_ignore_ascii_case("sample") || folder.eq_ignore_ascii_case("samples")
                    }),
                });
            }
            ([], answers) => warnings
                .extend(answers.iter().map(|answer| format!("{} has no input, so it is not a case", answer.display()))),
            ([input], []) => {
                return Err(format!(
                    "{} has no answer: put a .ans or .out file of the same name beside it",
                    input.display()
                ));
            }
            ([first, second, ..], _) | (_, [first, second, ..]) => {
                return Err(format!(
                    "{} and {} are both for the same case: remove one",
                    first.display(),
                    second.display()
                ));
            }
        }
    }
    if cases.is_empty() {
        return Err(format!("{} has no cases: a case is NAME.in beside NAME.ans or NAME.out", folder.display()));
    }
    cases.sort_by_cached_key(|case| natural_key(&case.name));
    if let Some(samples) = settings.samples {
        let mut samples = BTreeSet::from_iter(samples);
        cases.iter_mut().for_each(|case| case.sample = samples.remove(&case.name));
        if let Some(name) = samples.first() {
            let (path, example) = (folder.join(SETTINGS), &cases[0].name);
            return Err(format!("in {}: the sample {name:?} is no case's name, as {example:?} is", path.display()));
        }
    }
    Ok(ProblemFiles { cases, comparison: settings.comparison, limits: settings.limits, warnings })
}

/// The example solutions, by their paths below `submissions/`.
pub fn solutions(folder: &Path) -> Result<BTreeMap<String, PathBuf>, String> {
    let folder = folder.join(SOLUTIONS);
    let named = |path: PathBuf| match path.strip_prefix(&folder).ok().and_then(Path::to_str) {
        Some(name) => Ok((name.to_owned(), path)),
        None => Err(format!("the name of {} is not UTF-8", path.display())),
    };
    if folder.is_dir() { files(&folder, None)?.into_iter().map(named).collect() } else { Ok(BTreeMap::new()) }
}

/// `skip` is a name to pass over at the top.
fn files(folder: &Path, skip: Option<&str>) -> Result<Vec<PathBuf>, String> {
    let mut files = Vec::new();
    for entry in
        WalkDir::new(folder).follow_links(true).min_depth(1).sort_by_file_name().into_iter().filter_entry(|entry| {
            !is_stray(entry.file_name()) && (entry.depth() > 1 || Some(entry.file_name()) != skip.map(OsStr::new))
        })
    {
        match entry {
            Ok(entry) if entry.file_type().is_dir() => {}
            Ok(entry) => files.push(entry.into_path()),
            Err(error) => match error.path() {
                // A dangling link. If it was meant as part of a case, reading it will say so.
                Some(path) if path.is_symlink() && !path.exists() => {
                    files.extend((!path.file_name().is_some_and(is_stray)).then(|| path.to_owned()))
                }
                _ => return Err(format!("cannot read the problem: {error}")),
            },
        }
    }
    Ok(files)
}

/// What tools leave in a folder.
pub(super) fn is_stray(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") || name == "__MACOSX" || name == "__pycache__"
}

fn has_extension(path: &Path, any_of: &[&str]) -> bool {
    path.extension().is_some_and(|extension| any_of.iter().any(|wanted| extension.eq_ignore_ascii_case(wanted)))
}

fn read_settings(path: &Path) -> Result<Settings, String> {
    let text = String::from_utf8(fs::read(path).map_err(|error| error.to_string())?)
        .map_err(|_| "it is not UTF-8: save it as UTF-8")?;
    let settings: Settings = toml::from_str(&text).map_err(|error| error.to_string())?;
    settings.limits.resolve()?;
    settings.comparison.check()?;
    Ok(settings)
}

/// Cases are bytes and are never converted, so an editor's marks would fail every solution.
fn encoding_warning(path: &Path, is_input: bool) -> Option<String> {
    let mut start = Vec::new();
    File::open(Some(path).filter(|path| path.is_file())?).ok()?.take(3).read_to_end(&mut start).ok()?;
    match start[..] {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            Some(format!("{} looks like UTF-16, but is used as it is: save it as UTF-8", path.display()))
        }
        [0xef, 0xbb, 0xbf] if is_input => {
            Some(format!("{} starts with a BOM, which programs will read as input", path.display()))
        }
        _ => None,
    }
}

/// Orders runs of digits by their value, so that 2 comes before 10. The order is part of the
/// oracle's digest, which is why it is spelled out here and not left to a library's next version.
pub(super) fn natural_key(name: &str) -> Vec<(u8, usize, Vec<u8>)> {
    let pieces = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
    pieces
        .map(|piece| match piece[0] {
            b'0'..=b'9' => {
                let digits: Vec<u8> = piece.iter().copied().skip_while(|&digit| digit == b'0').collect();
                (b'0', digits.len(), digits)
            }
            byte => (byte, 0, Vec::new()),
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::natural_key;

    #[test]
    fn names_sort_as_people_count() {
        let sorted = ["1", "1-2", "1-10", "02", "10", "a", "a9", "a10", "a10b", "sample/2", "secret/1"];
        let mut names = sorted;
        names.reverse();
        names.sort_by_key(|name| natural_key(name));
        assert_eq!(names, sorted);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn numbers_sort_by_value_however_they_are_padded(a: u128, b in 0..200u128, width in 0..5usize, prefix in "[a-z/ 题]{0,3}") {
            for a in [a, a % 200] {
                prop_assert_eq!(natural_key(&format!("{prefix}{a}x")).cmp(&natural_key(&format!("{prefix}{b:0width$}x"))), a.cmp(&b));
            }
        }
    }
}
