//! Reads BAPCtools' `generators/generators.yaml`, which describes all of `data/`.

use std::collections::BTreeMap;

use regex::Regex;
use serde_json::{Map, Value};
use sha2::{Digest as _, Sha512};

use super::manifest::{self, Manifest};
use crate::api::MAX_CASES;
use crate::import::reader::Reader;
use crate::import::tree::join;
use crate::import::{GenerationPlan, GeneratorCall, Lint, PlannedCase, yaml};
use crate::model::Program;

const FILE: &str = "generators/generators.yaml";
/// The extensions of a case's files that can change how it is judged.
const EXTENSIONS: [&str; 4] = ["in", "ans", "out", "yaml"];
/// A mapping with one of these keys is a case, and any other mapping is a folder.
const CASE_KEYS: &str =
    "generate copy count match in ans out yaml interaction in.statement ans.statement in.download ans.download";

const OTHER_CASE_KEYS: &str = "solution random_salt retries visualizer hint desc png jpg jpeg svg pdf";

/// The settings that a folder passes down.
#[derive(Clone, Default)]
struct InheritedByRules {
    /// The inner `None` means that no answers are made.
    solution: Option<Option<String>>,
    salt: String,
}

/// One case of the file, before its programs are read.
#[derive(Clone)]
struct CaseRule {
    /// The path below `data/`, without an extension.
    name: String,
    keys: Map<String, Value>,
    count: i64,
    settings: InheritedByRules,
}

#[derive(Default)]
struct Listing {
    rules: Vec<CaseRule>,
    /// For each key of the file, the positions in `rules` of the cases that it stands for. A key can be used many times.
    by_key: BTreeMap<String, Vec<std::ops::Range<usize>>>,
    group_files: BTreeMap<String, Value>,
    /// How many numbered cases there are, and how many of them have been listed. They are numbered across all folders.
    numbered: (usize, usize),
}

/// Refuses a package whose hidden cases have not been made yet, and warns if only some of them are missing.
pub(super) fn check_built(reader: &mut Reader) -> Result<(), String> {
    // A package can be judged without this file, so only `problem build` reports its errors.
    let rules = list(reader).map(|(listing, _)| listing.rules).unwrap_or_default();
    let mut inputs =
        rules.iter().filter(|rule| rule.name.starts_with("secret/")).map(|rule| format!("data/{}.in", rule.name));
    let Some(missing) = inputs.find(|input| !reader.has(input)) else { return Ok(()) };
    let detail = format!("{} is missing: make it with `judgectl problem build`", reader.show(&missing));
    if reader.under_where("data/secret", |path| path.ends_with(".in"))?.is_empty() {
        return Err(detail);
    }
    reader.warn(Lint::Import, detail);
    Ok(())
}

pub fn plan(reader: &mut Reader) -> Result<GenerationPlan, String> {
    let ((manifest, ..), (listing, root)) = (manifest::read(reader)?, list(reader)?);
    let mut plan = GenerationPlan::default();
    for (path, settings) in &listing.group_files {
        plan.files.insert(path.clone(), reader.put(path, format!("{settings:#}\n").as_bytes())?);
    }
    let mut programs = Programs { manifest: &manifest, listed: &root["generators"], read: BTreeMap::new() };
    for rule in &listing.rules {
        let case = rule.plan(reader, &mut programs, &mut plan);
        plan.cases.extend(case.map_err(|error| reader.fault(FILE, format!("{}: {error}", rule.name)))?);
    }
    plan.reference = root["solution"].as_str().map(|path| programs.solution(reader, path)).transpose()?;
    Ok(plan)
}

fn list(reader: &Reader) -> Result<(Listing, Value), String> {
    let text = if reader.has(FILE) { reader.text(FILE)? } else { String::new() };
    let (root, mut listing) = (yaml::parse(&text).map_err(|error| reader.fault(FILE, error))?, Listing::default());
    listing.numbered.0 = count_numbered(&root);
    listing.folder("", &root, &InheritedByRules::default()).map_err(|error| reader.fault(FILE, error))?;
    Ok((listing, root))
}

fn is_case(entry: &Value) -> bool {
    entry.as_object().is_none_or(|keys| CASE_KEYS.split(' ').any(|key| keys.contains_key(key)))
}

/// Returns the entries of a folder. They are numbered if `data` is a list.
fn entries(folder: &Value) -> Vec<(&String, &Value)> {
    let mappings = folder["data"].as_array().map_or(std::slice::from_ref(&folder["data"]), Vec::as_slice);
    mappings.iter().filter_map(Value::as_object).flatten().collect()
}

fn count_numbered(folder: &Value) -> usize {
    let own = |(_, entry): (_, &Value)| match is_case(entry) {
        true if folder["data"].is_array() => counts(entry).map_or(0, |counts| counts.len()),
        true => 0,
        false => count_numbered(entry),
    };
    entries(folder).into_iter().map(own).sum()
}

/// Reads `count`, which is a number, a list, or a range such as `1..=3`.
fn counts(case: &Value) -> Result<Vec<i64>, String> {
    let number = |text: &str| text.parse::<i64>().map_err(|_| format!("count: {text:?} is not a whole number"));
    match &case["count"] {
        Value::Null => Ok(vec![1]),
        Value::Array(items) => items.iter().map(|item| number(item.as_str().unwrap_or_default())).collect(),
        other => {
            let text = other.as_str().unwrap_or_default();
            let (first, last) = text.split_once("..=").unwrap_or(("1", text));
            Ok((number(first)?..=number(last)?).take(MAX_CASES + 1).collect())
        }
    }
}

fn numbered(key: &str, number: usize, total: usize) -> String {
    let number = format!("{number:0width$}", width = total.to_string().len());
    if key.is_empty() { number } else { format!("{number}-{key}") }
}

impl InheritedByRules {
    fn with(&self, entry: &Value) -> Self {
        let solution = entry.get("solution").map(|it| it.as_str().filter(|path| !path.is_empty()).map(String::from));
        Self {
            solution: solution.or(self.solution.clone()),
            salt: entry["random_salt"].as_str().unwrap_or(&self.salt).to_owned(),
        }
    }
}

impl Listing {
    fn folder(&mut self, name: &str, folder: &Value, above: &InheritedByRules) -> Result<(), String> {
        let (settings, is_numbered, mut entries) = (above.with(folder), folder["data"].is_array(), entries(folder));
        for file in ["test_group.yaml", "testdata.yaml"].into_iter().filter(|file| !folder[file].is_null()) {
            self.group_files.insert(join(&join("data", name), file), folder[file].clone());
        }
        // A folder may have keys for other tools. But if it has only such keys, it is more likely a misspelt case.
        let is_unknown =
            |key: &String| !["data", "include", "solution", "test_group.yaml", "testdata.yaml"].contains(&&**key);
        let keys = folder.as_object().filter(|keys| !name.is_empty() && keys.keys().all(is_unknown));
        if let Some(key) = keys.and_then(|keys| keys.keys().next()) {
            return Err(format!("{name}: the key `{key}` is not supported"));
        }
        let mut included = Vec::new();
        for key in folder["include"].as_array().into_iter().flatten().map(|key| key.as_str().unwrap_or_default()) {
            match self.by_key.get(key).map(Vec::as_slice) {
                Some([only]) => included.extend_from_slice(&self.rules[only.clone()]),
                _ => return Err(format!("{name} includes {key:?}, which is not the key of exactly one earlier entry")),
            }
        }
        if name.is_empty() {
            let order = ["sample", "secret", "invalid_output", "invalid_answer", "invalid_input"];
            entries.sort_by_key(|(key, _)| order.iter().position(|own| own == key).unwrap_or(order.len()));
        }
        let (folders, mut folders_seen) = (entries.iter().filter(|(_, entry)| !is_case(entry)).count(), 0);
        for (key, entry) in entries {
            let start = self.rules.len();
            if is_case(entry) {
                self.cases(name, key, entry, is_numbered, settings.with(entry))
                    .map_err(|error| format!("{}: {error}", join(name, key)))?;
            } else {
                folders_seen += 1;
                let own = if is_numbered { numbered(key, folders_seen, folders) } else { key.clone() };
                self.folder(&join(name, &own), entry, &settings)?;
            }
            self.by_key.entry(key.clone()).or_default().push(start..self.rules.len());
        }
        for rule in included {
            let name = join(name, rule.name.rsplit('/').next().unwrap_or_default());
            if self.rules.iter().all(|other| other.name != name) {
                self.add(CaseRule { name, ..rule })?;
            }
        }
        Ok(())
    }

    fn cases(
        &mut self,
        folder: &str,
        key: &str,
        entry: &Value,
        is_numbered: bool,
        settings: InheritedByRules,
    ) -> Result<(), String> {
        let keys = match entry {
            Value::Object(keys) => keys.clone(),
            Value::String(path) if let Some(stem) = path.strip_suffix(".in") => {
                Map::from_iter([("copy".into(), stem.into())])
            }
            Value::String(_) => Map::from_iter([("generate".into(), entry.clone())]),
            // The case is listed, and its files are already in `data/`.
            _ => Map::new(),
        };
        if let Some(key) =
            keys.keys().find(|key| CASE_KEYS.split(' ').chain(OTHER_CASE_KEYS.split(' ')).all(|it| it != *key))
        {
            return Err(format!("the key `{key}` is not supported"));
        }
        let counts = counts(entry)?;
        let span = counts.iter().max().zip(counts.iter().min()).map(|(most, least)| most.abs_diff(*least));
        let is_consecutive = span == Some(counts.len().saturating_sub(1) as u64);
        let width = counts.iter().map(|count| count.to_string().len()).max().filter(|_| is_consecutive).unwrap_or(0);
        for count in counts {
            self.numbered.1 += usize::from(is_numbered);
            let mut name = if is_numbered { numbered(key, self.numbered.1, self.numbered.0) } else { key.to_owned() };
            if keys.contains_key("count") {
                name += &format!("-{count:0width$}");
            }
            self.add(CaseRule { name: join(folder, &name), keys: keys.clone(), count, settings: settings.clone() })?;
        }
        Ok(())
    }

    fn add(&mut self, rule: CaseRule) -> Result<(), String> {
        self.rules.push(rule);
        if self.rules.len() > MAX_CASES { Err(format!("there are more than {MAX_CASES} cases")) } else { Ok(()) }
    }
}

/// Reads each program only once.
struct Programs<'a> {
    manifest: &'a Manifest,
    /// The file's key `generators`, which lists the files of the generators that have several.
    listed: &'a Value,
    read: BTreeMap<String, Program>,
}

impl Programs<'_> {
    fn solution(&mut self, reader: &mut Reader, path: &str) -> Result<Program, String> {
        if path.contains(char::is_whitespace) {
            return Err(format!("the solution {path:?} has arguments, which are not supported"));
        }
        self.at(reader, path.trim_start_matches('/'))
    }

    fn generator(&mut self, reader: &mut Reader, name: &str) -> Result<Program, String> {
        let Some(files) = self.listed[name].as_array() else { return self.at(reader, &join("generators", name)) };
        let mut program = Program::default();
        for path in files.iter().filter_map(Value::as_str) {
            program.files.extend(self.at(reader, &join("generators", path))?.files);
            program.entry.get_or_insert_with(|| path.rsplit('/').next().unwrap_or(path).to_owned());
        }
        Ok(program)
    }

    fn at(&mut self, reader: &mut Reader, path: &str) -> Result<Program, String> {
        if !self.read.contains_key(path) {
            self.read.insert(path.to_owned(), self.manifest.program(reader, path)?);
        }
        Ok(self.read[path].clone())
    }
}

impl CaseRule {
    /// Returns `None` for a sample that only the statement shows.
    fn plan(
        &self,
        reader: &mut Reader,
        programs: &mut Programs<'_>,
        plan: &mut GenerationPlan,
    ) -> Result<Option<PlannedCase>, String> {
        let path = |extension: &str| format!("data/{}.{extension}", self.name);
        let mut case = PlannedCase::new(self.name.clone(), path("in"), path("ans"));
        if let Some(command) = self.keys.get("generate").and_then(Value::as_str) {
            let command = programs.manifest.fill(command.trim().as_bytes())?;
            let command = String::from_utf8_lossy(&command).replace("{count}", &self.count.to_string());
            let seed = Regex::new(r"\{seed(:[0-9]+)?\}").expect("it is valid");
            let filled = seed.replace_all(&command, GeneratorCall::SEED).replace("{name}", "testcase");
            let mut words = shlex::split(&filled).ok_or("its command has an open quote")?.into_iter();
            let name = words.next().ok_or("its command is empty")?;
            let call = GeneratorCall::new(name.clone(), programs.generator(reader, &name)?, words.collect());
            let writes = EXTENSIONS.map(|extension| (format!("testcase.{extension}"), path(extension))).into();
            case.generator = Some(GeneratorCall { writes, ..call.with_seed(self.seed(&command)) });
            if call.takes_a_seed() && self.name.starts_with("secret/") {
                plan.add_seeded(call);
            }
        }
        for extension in EXTENSIONS {
            let copied =
                self.keys.get("copy").and_then(Value::as_str).map(|stem| format!("generators/{stem}.{extension}"));
            let stated =
                self.keys.get(extension).map(|it| it["link"].as_str().and_then(|key| self.keys.get(key)).unwrap_or(it));
            let content = match (stated, copied) {
                (Some(Value::String(text)), _) => {
                    let end = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
                    reader.put(&path(extension), format!("{text}{end}").as_bytes())?
                }
                (Some(settings), _) if extension == "yaml" => {
                    reader.put(&path(extension), format!("{settings:#}\n").as_bytes())?
                }
                (Some(_), _) => return Err(format!("{extension} must be a text, or a link to a key that has one")),
                (None, Some(file)) if reader.has(&file) => reader.file(&file)?,
                (None, _) => continue,
            };
            case.given.insert(path(extension), content);
        }
        if case.generator.is_none() && !case.given.contains_key(&case.input) && !reader.has(&case.input) {
            return if self.name.starts_with("sample/") { Ok(None) } else { Err("nothing makes its input".into()) };
        }
        match &self.settings.solution {
            _ if self.name.starts_with("invalid_") => case.answer = None,
            Some(Some(solution)) => case.reference = Some(programs.solution(reader, solution)?),
            Some(None) => case.answer = None,
            None => {}
        }
        Ok(Some(case))
    }

    /// Returns the seed that BAPCtools gives this command.
    fn seed(&self, command: &str) -> u64 {
        let count = if self.count == 1 { String::new() } else { format!(":{}", i128::from(self.count) - 1) };
        let hash = Sha512::digest(format!("{}{count}{command}", self.settings.salt));
        hash[60..].iter().fold(0, |seed, &byte| seed << 8 | u64::from(byte)) % (1 << 31)
    }
}
