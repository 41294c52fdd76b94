//! The plain problem folder: `NAME.in` beside `NAME.ans` or `NAME.out`, and an optional `problem.toml`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::pairs::Pair;
use super::reader::{MAX_SETTINGS, Reader};
use super::tree::join;
use super::{Example, Format, GenerationPlan, Lint, Package, generation, labels, layouts};
use crate::model::Validator;
use crate::model::{
    Case, CaseSettings, Comparison, Digest, Factors, Judging, Problem, Program, StatedLimits, is_default, is_within,
};
use crate::rules::calls::check_case;
use crate::text::BOM;

pub(super) const SETTINGS: &str = "problem.toml";
pub(super) const SOLUTIONS: &str = "submissions";

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct ProblemToml {
    /// The names of the cases that are not hidden. By default, those in a folder `sample` or `samples`.
    pub samples: Option<Vec<String>>,
    pub limits: StatedLimits,
    pub comparison: Comparison,
    #[serde(skip_serializing_if = "is_default")]
    pub factors: BTreeMap<String, Factors>,
    #[serde(skip_serializing_if = "is_default")]
    pub judging: Judging,
    /// The settings of single cases, keyed by the case's name.
    #[serde(skip_serializing_if = "is_default")]
    pub cases: BTreeMap<String, CaseSettings>,
    #[serde(skip_serializing_if = "is_default")]
    pub validators: Vec<Validator>,
}

struct PlainFolder {
    /// The path of `problem.toml`, which is empty if there is none.
    path: String,
    settings: ProblemToml,
    generation: GenerationPlan,
    /// The files that may belong to cases.
    paths: Vec<String>,
}

impl PlainFolder {
    fn open(reader: &mut Reader) -> Result<Self, String> {
        let (mut read, mut not_cases) = (Default::default(), vec![SOLUTIONS.to_owned()]);
        let path = reader.children("").into_iter().find(|name| is_settings(name)).unwrap_or_default();
        if !path.is_empty() {
            read = read_settings(reader, &path, &mut not_cases).map_err(|error| reader.fault(&path, error))?;
        }
        let paths = reader.under_where("", |path| !not_cases.iter().any(|other| is_within(path, other)))?;
        Ok(Self { path, settings: read.0, generation: read.1, paths })
    }
}

fn is_settings(name: &str) -> bool {
    name.eq_ignore_ascii_case(SETTINGS)
}

/// Returns the cases that `problem.toml` generates, and all other inputs, whose answers the reference may have to make.
pub fn plan(reader: &mut Reader) -> Result<GenerationPlan, String> {
    let PlainFolder { mut generation, paths, .. } = PlainFolder::open(reader)?;
    let generated: BTreeSet<_> = generation.cases.iter().map(|case| case.name.clone()).collect();
    let usual = reader.pairs(paths.clone())?;
    let complete: BTreeSet<_> =
        usual.iter().filter_map(|it| Some([&it.input, it.answer.as_ref()?])).flatten().collect();
    let others = paths.iter().filter(|path| !complete.contains(path)).map(String::as_str);
    // A new `NAME.ans` would make the import pass over the cases that have other names.
    let would_be_lost = |other: &Pair| {
        other.answer.is_some() && (complete.is_empty() || usual.iter().any(|it| it.input == other.input))
    };
    if let Some(other) = layouts::pairs(others)
        .map_err(|[first, second]| reader.same_case(&first, &second))?
        .into_iter()
        .find(would_be_lost)
    {
        if generation.cases.is_empty() && complete.is_empty() {
            return Ok(generation);
        }
        let answer = reader.show(&other.answer.unwrap_or_default());
        return Err(format!(
            "{answer} would no longer be used: to build cases here, name all of them NAME.in and NAME.ans"
        ));
    }
    for Pair { stem, input, answer } in usual.into_iter().filter(|pair| !generated.contains(&pair.stem)) {
        let answer = answer.unwrap_or_else(|| format!("{stem}.ans"));
        generation.cases.push(super::PlannedCase::new(stem, input, answer));
    }
    Ok(generation)
}

/// Pairs `NAME.in` with its answer. Only a folder that has no such pair is searched for cases under other names.
fn find_cases(reader: &mut Reader, paths: Vec<String>, needs_answers: bool) -> Result<Vec<Pair>, String> {
    let notices = reader.notices.len();
    let usual = reader.pairs(paths.clone())?;
    if usual.iter().any(|pair| pair.answer.is_some() || !needs_answers) {
        let own: BTreeSet<_> = usual.iter().flat_map(|pair| pair.answer.iter().chain([&pair.input])).collect();
        let others = layouts::pairs(paths.iter().filter(|path| !own.contains(path)).map(String::as_str));
        if let Some(other) = others.unwrap_or_default().iter().find(|pair| pair.answer.is_some()) {
            let why = "looks like an input, but is not judged, because other cases are named NAME.in";
            reader.warn(Lint::Orphan, format!("{} {why}", reader.show(&other.input)));
        }
        return Ok(usual);
    }
    let others = layouts::pairs(paths.iter().map(String::as_str))
        .map_err(|[first, second]| reader.same_case(&first, &second))?;
    if others.iter().all(|pair| pair.answer.is_none()) {
        return Ok(usual);
    }
    reader.notices.truncate(notices);
    layouts::orphans(paths.iter().map(String::as_str)).iter().for_each(|answer| reader.orphan(answer));
    match others.iter().find(|pair| pair.answer.is_none() && needs_answers) {
        Some(pair) => Err(format!("{} has no answer, but other inputs like it have one", reader.show(&pair.input))),
        None => Ok(others),
    }
}

pub fn read(reader: &mut Reader) -> Result<Package, String> {
    let PlainFolder { path, mut settings, paths, generation } = PlainFolder::open(reader)?;
    if let Some(case) = generation.cases.iter().find(|case| !reader.has(&case.input)) {
        return Err(format!("{} is missing: make it with `judgectl problem build`", reader.show(&case.input)));
    }
    for path in paths.iter().filter(|path| path.rsplit_once('/').is_some_and(|(_, name)| is_settings(name))) {
        reader.warn(
            Lint::Import,
            format!("{} is not at the top of the problem, so it does not apply", reader.show(path)),
        );
    }

    let (mut cases, converts) = (Vec::new(), path.is_empty() && reader.is_zipped());
    let is_script = settings.judging.is_script();
    let (signature, compares_results) = (settings.judging.signature(), settings.judging.compares_results());
    let (needs_answers, output_only) =
        (settings.judging.interactor.is_none() && !is_script, settings.judging.output_only);
    for Pair { stem, input, answer } in find_cases(reader, paths, needs_answers)? {
        let answer = match answer {
            Some(answer) => case_file(reader, &answer, false, converts)?,
            None if !needs_answers => reader.put(&input, b"")?,
            None if generation.reference.is_some() => {
                return Err(format!("{} has no answer: make it with `judgectl problem build`", reader.show(&input)));
            }
            None => return Err(reader.no_answer(&input)),
        };
        let folder = stem.rsplit('/').nth(1).unwrap_or_default().to_lowercase();
        let (sample, settings) = (folder == "sample" || folder == "samples", settings.cases.remove(&stem));
        let case = Case::new(stem, case_file(reader, &input, signature.is_none() || converts, converts)?, answer);
        if let Some(signature) = &signature {
            let read = |file| reader.contents.read(file).map_err(|error| error.to_string());
            let answer = compares_results.then(|| read(case.answer)).transpose()?;
            check_case(signature, &read(case.input)?, answer.as_deref())
                .map_err(|error| reader.fault(&input, error))?;
        }
        let mut settings = settings.unwrap_or_default();
        if output_only {
            settings.submitted_file.get_or_insert_with(|| format!("{}.out", case.name));
        }
        cases.push(Case { sample, settings, ..case });
    }
    let Some(example) = cases.first().map(|case| case.name.clone()) else {
        return Err(format!("{} has no cases: a case is NAME.in beside NAME.ans or NAME.out", reader.shown));
    };
    let mut samples = settings.samples.map(BTreeSet::from_iter);
    if let Some(samples) = &mut samples {
        cases.iter_mut().for_each(|case| case.sample = samples.remove(&case.name));
    }
    let unknown =
        samples.iter().flatten().map(|name| ("sample", name)).chain(settings.cases.keys().map(|name| ("case", name)));
    if let Some((kind, name)) = { unknown }.next() {
        return Err(reader.fault(&path, format!("the {kind} {name:?} is no case's name, as {example:?} is")));
    }

    let ProblemToml { limits, comparison, factors, judging, validators, .. } = settings;
    let mut package =
        Package::new(Format::Plain, Problem { comparison, limits, cases, judging, factors, ..Problem::default() });
    package.validators = validators.into_iter().map(Validator::named).collect();
    // Every file in `submissions/` is stored, so that an export can restore all of them.
    let solutions = reader.under(SOLUTIONS).map_err(|error| reader.warn(Lint::Unreadable, error)).unwrap_or_default();
    for name in solutions {
        package.problem.solutions.extend(reader.file(&join(SOLUTIONS, &name)).map(|content| (name, content)));
    }
    Ok(Package { examples: examples(reader), ..package })
}

/// Reads the example solutions. Each file or folder in `submissions/LABEL/` is one solution.
pub fn examples(reader: &mut Reader) -> Vec<Example> {
    let mut examples = Vec::new();
    for label in reader.children(SOLUTIONS) {
        for name in reader.children(&join(SOLUTIONS, &label)) {
            let path = join(&label, &name);
            examples.extend(reader.example(&join(SOLUTIONS, &path), path, labels::of_folder(&label)));
        }
    }
    examples
}

/// Calls `visit` on each table that has a `files` key. The second argument says whether those files make up a helper
/// program.
pub(super) fn each_with_files(
    table: &mut Table,
    visit: &mut impl FnMut(&mut Table, bool) -> Result<(), String>,
) -> Result<(), String> {
    fn members(value: &mut Value) -> Vec<&mut Value> {
        match value {
            Value::Array(items) => items.iter_mut().collect(),
            Value::Table(table) => table.iter_mut().map(|(_, value)| value).collect(),
            _ => Vec::new(),
        }
    }
    let mut found = Vec::new();
    for (key, value) in table {
        match key.as_str() {
            "cases" | "validators" => found.extend(members(value).into_iter().map(|it| (it, key == "validators"))),
            "judging" => {
                for (key, value) in value.as_table_mut().into_iter().flatten() {
                    match key.as_str() {
                        "checkers" | "builds" => {
                            found.extend(members(value).into_iter().map(|it| (it, key == "checkers")))
                        }
                        _ => found.push((value, true)),
                    }
                }
            }
            _ => {}
        }
    }
    let mut tables = found.into_iter().filter_map(|(value, is_program)| Some((value.as_table_mut()?, is_program)));
    tables
        .try_for_each(|(table, is_program)| if table.contains_key("files") { visit(table, is_program) } else { Ok(()) })
}

/// Reads `problem.toml`. There, `files` has paths, while in the model it has digests. So this replaces each path with
/// its digest, and adds the path to `used`.
fn read_settings(
    reader: &mut Reader,
    path: &str,
    used: &mut Vec<String>,
) -> Result<(ProblemToml, GenerationPlan), String> {
    let text = String::from_utf8(reader.bytes(path, MAX_SETTINGS.times(16.0))?)
        .map_err(|_| "it is not UTF-8: save it as UTF-8")?;
    let mut table: Table = toml::from_str(&text).map_err(|error| error.to_string())?;
    let generation = generation::take_from_settings(reader, &mut table, used)?;
    each_with_files(&mut table, &mut |table, is_program| {
        let mut path_of = |value: &Value| {
            let path = value.as_str().ok_or("`files` takes a path, a list of paths, or a table of names and paths")?;
            used.push(path.trim_start_matches("./").trim_end_matches('/').to_owned());
            Ok::<_, String>(used[used.len() - 1].clone())
        };
        let mut program = Program::default();
        match &table["files"] {
            Value::Table(named) => {
                for (name, path) in named {
                    program.files.insert(name.clone(), reader.file(&path_of(path)?)?);
                }
            }
            listed => {
                let mut path = String::new();
                for value in listed.as_array().map_or(std::slice::from_ref(listed), Vec::as_slice) {
                    path = path_of(value)?;
                    program
                        .files
                        .extend(reader.sources(&path, if is_program { Reader::unix_file } else { Reader::file })?);
                }
                if is_program {
                    program = reader.complete(&path, program)?;
                }
            }
        }
        program.language.into_iter().for_each(|language| _ = table.entry("language").or_insert(language.into()));
        table.insert("files".into(), Value::try_from(program.files).map_err(|error| error.to_string())?);
        Ok(())
    })?;
    let settings: ProblemToml = serde_path_to_error::deserialize(table)
        .map_err(|error| format!("{}: {}", error.path(), error.inner().message()))?;
    settings.limits.resolve()?;
    settings.comparison.check(&settings.judging)?;
    Ok((settings, generation))
}

/// Reads a case's input or answer. Cases in a folder are used byte for byte. But a zip with no `problem.toml` was made
/// for another system, so `converts` is set for it, and CRLF and BOMs are removed.
fn case_file(reader: &mut Reader, path: &str, is_input: bool, converts: bool) -> Result<Digest, String> {
    reader.warn_of_utf_16(path);
    if converts {
        return if is_input { reader.input(path) } else { reader.unix_file(path) };
    }
    let (digest, start) = (reader.file(path)?, if is_input { reader.start(path, 64 << 10) } else { Vec::new() });
    if !start.contains(&0) && memchr::memmem::find(&start, b"\r\n").is_some() {
        reader.with_crlf.push(path.to_owned());
    }
    if start.starts_with(BOM) {
        reader.warn(
            Lint::Encoding,
            format!("{} starts with a BOM, which programs will read as input", reader.show(path)),
        );
    }
    Ok(digest)
}
