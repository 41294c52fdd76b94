//! Reads the example solutions in `submissions/`. Their labels come from their folders, from `submissions.yaml`, and
//! from DOMjudge's tags.

use globset::{Glob, GlobBuilder, GlobMatcher, GlobSet};
use regex::Regex;

use super::manifest::{Dialect, Manifest};
use crate::import::documents::{Keys, number};
use crate::import::labels::{self, matches_within, verdicts_named};
use crate::import::package::language_named;
use crate::import::reader::Reader;
use crate::import::tree::join;
use crate::import::{Bound, Example, Expectation, Lint};
use crate::model::{Verdict, extension};

const FOLDER: &str = "submissions";
/// DOMjudge's scores are written to two decimals.
const SCORE_TOLERANCE: f64 = 0.005;
const MAX_GLOB_BYTES: usize = 240;
const OWN_KEYS: [&str; 5] = ["permitted", "required", "score", "message", "use_for_time_limit"];

/// One entry of `submissions.yaml`.
struct SubmissionRule {
    glob: GlobMatcher,
    language: Option<String>,
    entry: Option<String>,
    label: Vec<Expectation>,
}

pub fn read(reader: &mut Reader, manifest: &Manifest) -> Result<Vec<Example>, String> {
    reader.under_where(FOLDER, |path| !path.contains('/')).map_err(|error| reader.warn(Lint::Unreadable, error)).ok();
    let entries = entries(reader.yaml("submissions/submissions.yaml")?, manifest.dialect)?;
    let mut entry_points =
        if reader.has("submissions.json") { reader.json("submissions.json")? } else { Keys::default() };
    let mut examples = Vec::new();
    for folder in reader.children(FOLDER) {
        for name in reader.children(&join(FOLDER, &folder)).into_iter().filter(|name| !name.starts_with('-')) {
            let path = join(&folder, &name);
            let Some(mut example) = reader.example(&join(FOLDER, &path), path.clone(), Vec::new()) else { continue };
            let program = &mut example.program;
            program.files = manifest.with_constants(reader, std::mem::take(&mut program.files))?;
            program.entry = entry_points.mapping(&format!("{FOLDER}/{path}/"))?.word("entry_point")?;
            for entry in entries.iter().filter(|entry| matches_within(&entry.glob, &path)) {
                example.label.extend(entry.label.iter().cloned());
                program.language = entry.language.clone().or(program.language.take());
                program.entry = entry.entry.clone().or(program.entry.take());
            }
            // For Java, the entry point is the name of a class, not of a file.
            program.entry = program.entry.take().and_then(|entry| {
                [format!("{}.java", entry.replace('.', "/")), entry]
                    .into_iter()
                    .find(|it| program.files.contains_key(it))
            });
            if manifest.dialect == Dialect::Domjudge && program.files.len() > 1 {
                // DOMjudge starts a script from its first file, unless an entry point is stated.
                let first = program.files.keys().find(|name| matches!(extension(name), Some("js" | "mjs" | "py")));
                program.entry = program.entry.take().or(first.cloned());
                program.language =
                    program.entry.as_ref().filter(|entry| entry.ends_with(".mjs")).map(|_| "javascript".to_owned());
            }
            if program.language.is_none() && manifest.is_python_2(reader, &program.files) {
                program.language = Some("python2".to_owned());
            }
            // Kattis and DOMjudge both run Python 3 on PyPy.
            let is_python = program
                .language
                .as_deref()
                .map_or(program.files.keys().any(|it| extension(it) == Some("py")), |it| it == "python");
            example.preferred = is_python.then_some("pypy");
            match manifest.dialect {
                // A wrong solution that aims at the easy groups may fail in any way on the other groups.
                Dialect::Legacy => example.label.extend(
                    labels::of_folder(&folder)
                        .into_iter()
                        .map(|own| Expectation { is_lenient: manifest.is_scoring, ..own }),
                ),
                Dialect::Domjudge => example.label.extend(by_tags(reader, &folder, &example)),
                Dialect::Modern if folder == "partially_accepted" => example.label.extend(labels::of_folder(&folder)),
                Dialect::Modern => {}
            }
            examples.push(example);
        }
    }
    Ok(examples)
}

/// Returns the label as DOMjudge reads it, from the folder and the `@EXPECTED_` tags. The expected verdict is that of
/// the whole run. In the four standard Kattis folders, a tag cannot change that verdict.
fn by_tags(reader: &Reader, folder: &str, example: &Example) -> Vec<Expectation> {
    let tag = Regex::new(r"@EXPECTED_(RESULTS|SCORE)@: +([A-Za-z0-9][^\r\n*]*)").expect("it is valid");
    let is_standard = ["accepted", "wrong_answer", "time_limit_exceeded", "run_time_error"].contains(&folder);
    let (mut overall, mut score) = (verdicts_named(folder).map(<[Verdict]>::to_vec), None);
    for &file in example.program.files.values() {
        for found in tag.captures_iter(&String::from_utf8_lossy(&reader.content(file))) {
            match (&found[1], number(&found[2])) {
                ("SCORE", Ok(points)) => score = Some((points - SCORE_TOLERANCE, points + SCORE_TOLERANCE)),
                _ if is_standard => {}
                _ => {
                    overall = found[2].split(',').map(verdicts_named).collect::<Option<Vec<_>>>().map(|it| it.concat())
                }
            }
        }
    }
    let by_score = score.map(|score| Expectation { score: Some(score), ..Expectation::default() });
    let label: Vec<_> = overall.map(|overall| Expectation::of_run(&overall)).into_iter().chain(by_score).collect();
    // A tag with an unknown verdict also removes the label that the folder's name would give.
    if label.is_empty() && verdicts_named(folder).is_none() { labels::of_folder(folder) } else { label }
}

/// Returns the rules of `submissions.yaml`, together with the default rules for the folders that 2025-09 defines. The
/// file may override each key of a default rule separately.
fn entries(mut file: Keys, dialect: Dialect) -> Result<Vec<SubmissionRule>, String> {
    let defaults = [
        ("accepted", "AC", ""),
        ("rejected", "", "WA TLE RTE"),
        ("wrong_answer", "AC WA", "WA"),
        ("time_limit_exceeded", "AC TLE", "TLE"),
        ("run_time_error", "AC RTE", "RTE"),
        ("brute_force", "AC TLE RTE", "TLE RTE"),
    ];
    let defaults = &defaults[..if dialect == Dialect::Modern { defaults.len() } else { 0 }];
    let others = file.names().into_iter().filter(|name| !defaults.iter().any(|default| default.0 == name));
    let mut entries = Vec::new();
    for (pattern, permitted, required) in
        defaults.iter().map(|&(name, a, b)| (name.to_owned(), a, b)).chain(others.map(|it| (it, "", "")))
    {
        let mut keys = file.mapping(&pattern)?;
        let (language, entry) = (keys.word("language")?.map(|name| language_named(&name).0), keys.word("entrypoint")?);
        let mut label = Vec::from_iter(expectation(&mut keys, permitted, required)?);
        for scope in keys.names().into_iter().filter(|key| keys.is_mapping(key) && key != "authors").collect::<Vec<_>>()
        {
            let mut inner = keys.mapping(&scope)?;
            let scope = Some(glob(&scope).map_err(|error| keys.fault(&scope, error))?);
            label.extend(expectation(&mut inner, "", "")?.map(|own| Expectation { scope, ..own }));
            inner.finish("")?;
        }
        keys.finish("authors model_solution")?;
        entries.push(SubmissionRule {
            glob: glob(&pattern).map_err(|error| file.fault(&pattern, error))?,
            language,
            entry,
            label,
        });
    }
    Ok(entries)
}

/// Returns `None` if neither the keys nor the defaults expect anything.
fn expectation(keys: &mut Keys, permitted: &str, required: &str) -> Result<Option<Expectation>, String> {
    if permitted.is_empty() && required.is_empty() && !keys.names().iter().any(|key| OWN_KEYS.contains(&key.as_str())) {
        return Ok(None);
    }
    let mut verdicts = |key, default: &str| {
        let words = keys.words(key)?.unwrap_or_else(|| default.split_whitespace().map(String::from).collect());
        let named = words
            .iter()
            .map(|word| verdicts_named(word).ok_or_else(|| keys.fault(key, format!("{word} is no verdict"))));
        named.collect::<Result<Vec<_>, _>>().map(|it| it.concat())
    };
    let mut own = Expectation::of_cases(&verdicts("permitted", permitted)?, &verdicts("required", required)?);
    let must_be_in_time = !own.permitted.is_empty() && !own.permitted.contains(&Verdict::TimeLimit);
    own.bound = match keys.word("use_for_time_limit")?.map(|word| word.to_lowercase()).as_deref() {
        None | Some("true") => own.bound.or(must_be_in_time.then_some(Bound::Lower)),
        Some("false") => None,
        Some("lower") => Some(Bound::Lower),
        Some("upper") => Some(Bound::Upper),
        Some(other) => return Err(keys.fault("use_for_time_limit", format!("{other} is not supported"))),
    };
    let scores = keys.words("score")?.iter().flatten().map(|word| number(word)).collect::<Result<Vec<_>, _>>();
    let scores = scores.map_err(|error| keys.fault("score", error))?;
    own.score = scores.first().copied().zip(scores.last().copied());
    own.message = keys.word("message")?;
    Ok(Some(own))
}

fn glob(pattern: &str) -> Result<GlobMatcher, String> {
    let spaces = Regex::new(r"(\{) +| *(,) *| +(\})").expect("it is valid");
    let braces = Regex::new(r"\{.*\}").expect("it is valid");
    let pattern =
        &braces.replace(pattern, |found: &regex::Captures<'_>| spaces.replace_all(&found[0], "$1$2$3").into_owned());
    let glob = GlobBuilder::new(pattern.trim_end_matches('/')).literal_separator(true).empty_alternates(true).build();
    // `compile_matcher` panics on some patterns for which `GlobSet::new` returns an error, so that is tried first.
    let checked = |glob: Glob| GlobSet::new([&glob]).map(|_| glob.compile_matcher());
    if pattern.len() > MAX_GLOB_BYTES {
        return Err(format!("it is longer than {MAX_GLOB_BYTES} bytes"));
    }
    glob.and_then(checked).map_err(|error| error.to_string())
}
