//! What a package says about making its own cases (docs/generators.md).

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Deserialize;
use toml::Table;

use super::Contents;
use super::reader::Reader;
use crate::api::MAX_CASES;
use crate::model::{Digest, Program};

/// All paths in a plan are relative to the problem's folder.
#[derive(Default)]
pub struct GenerationPlan {
    pub cases: Vec<PlannedCase>,
    /// Files that the package spells out, and that belong to no case.
    pub files: BTreeMap<String, Digest>,
    /// The solution that makes the answers.
    pub reference: Option<Program>,
    /// The commands that take a seed, with `GeneratorCall::SEED` still in their arguments.
    pub seeded: Vec<GeneratorCall>,
    pub contents: Contents,
}

#[derive(Clone)]
pub struct PlannedCase {
    /// The name that the case has when the package is imported.
    pub name: String,
    pub input: String,
    /// This is `None` for a case that needs no answer.
    pub answer: Option<String>,
    pub generator: Option<GeneratorCall>,
    /// The files of the case that the package spells out.
    pub given: BTreeMap<String, Digest>,
    /// Replaces the plan's reference for this case.
    pub reference: Option<Program>,
}

#[derive(Clone, PartialEq)]
pub struct GeneratorCall {
    pub name: String,
    pub program: Program,
    pub arguments: Vec<String>,
    /// Files that the generator may write, and the path that each is saved at. If none of them becomes the input, stdout
    /// does.
    pub writes: BTreeMap<String, String>,
}

/// One entry of `generators` in `problem.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ListedGenerator {
    command: GeneratorCommand,
    name: Option<String>,
    seeds: Option<Seeds>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a command is a text or a list of texts")]
enum GeneratorCommand {
    Line(String),
    Words(Vec<String>),
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "seeds are a count, or a list of whole numbers that are not negative")]
enum Seeds {
    Count(u64),
    Listed(Vec<u64>),
}

impl GenerationPlan {
    pub(super) fn add_seeded(&mut self, call: GeneratorCall) {
        if !self.seeded.contains(&call) {
            self.seeded.push(call);
        }
    }
}

impl PlannedCase {
    pub(super) fn new(name: String, input: String, answer: String) -> Self {
        Self { name, input, answer: Some(answer), generator: None, given: BTreeMap::new(), reference: None }
    }
}

impl GeneratorCall {
    pub const SEED: &str = "{seed}";

    pub(super) fn new(name: String, program: Program, arguments: Vec<String>) -> Self {
        Self { name, program, arguments, writes: BTreeMap::new() }
    }

    /// The first word is the path of the program.
    pub(super) fn read(reader: &mut Reader, mut words: Vec<String>) -> Result<Self, String> {
        let path = words.remove(0).trim_start_matches("./").trim_end_matches('/').to_owned();
        let program = reader.program_with_headers(&path)?;
        Ok(Self::new(path, program, words))
    }

    pub fn takes_a_seed(&self) -> bool {
        self.arguments.iter().any(|word| word.contains(Self::SEED))
    }

    pub fn with_seed(&self, seed: u64) -> Self {
        let arguments = self.arguments.iter().map(|word| word.replace(Self::SEED, &seed.to_string())).collect();
        Self { arguments, ..self.clone() }
    }

    /// Returns the command as a user would type it.
    pub fn command(&self) -> String {
        let words = [&self.name].into_iter().chain(&self.arguments).map(String::as_str);
        shlex::Quoter::new().allow_nul(true).join(words).unwrap_or_default()
    }
}

/// Removes the keys `generators` and `reference` from `problem.toml`, and reads them. Adds each program's path to `used`.
pub(super) fn take_from_settings(
    reader: &mut Reader,
    table: &mut Table,
    used: &mut Vec<String>,
) -> Result<GenerationPlan, String> {
    let (mut plan, mut names) = (GenerationPlan::default(), BTreeSet::new());
    if let Some(path) = table.remove("reference") {
        let path = path
            .as_str()
            .ok_or("reference: it must be the path of a solution")?
            .trim_start_matches("./")
            .trim_end_matches('/');
        plan.reference = Some(Program { files: reader.sources(path, Reader::file)?, ..Program::default() });
        used.push(path.to_owned());
    }
    let listed = table.remove("generators").map(toml::Value::try_into::<Vec<ListedGenerator>>).transpose();
    for ListedGenerator { command, name, seeds } in
        listed.map_err(|error| format!("generators: {}", error.message()))?.unwrap_or_default()
    {
        let call = match command {
            GeneratorCommand::Line(line) => GeneratorCall::read(reader, split(&line)?)?,
            GeneratorCommand::Words(words) if words.is_empty() => return Err("a generator's command is empty".into()),
            GeneratorCommand::Words(words) => GeneratorCall::read(reader, words)?,
        };
        used.push(call.name.clone());
        let stem = Path::new(&call.name).file_stem().unwrap_or_default().to_string_lossy();
        let name = name.unwrap_or_else(|| format!("secret/{stem}"));
        let seeds = match (seeds, call.takes_a_seed()) {
            (None, false) => vec![None],
            (Some(_), false) => {
                return Err(format!("`{}` has seeds, but no {{seed}} in its arguments", call.command()));
            }
            (None, true) => {
                return Err(format!("the generator {} has {{seed}} in its arguments, but no seeds", call.name));
            }
            (Some(Seeds::Count(count)), true) => (1..=count).take(MAX_CASES + 1).map(Some).collect(),
            (Some(Seeds::Listed(seeds)), true) => seeds.into_iter().map(Some).collect(),
        };
        for seed in seeds {
            let name = seed.map_or(name.clone(), |seed| format!("{name}-{seed}"));
            if !names.insert(name.clone()) {
                return Err(format!("two generators make the case {name}: give one of them another `name`"));
            }
            if names.len() > MAX_CASES {
                return Err(format!("the generators make more than {MAX_CASES} cases"));
            }
            let case = PlannedCase::new(name.clone(), format!("{name}.in"), format!("{name}.ans"));
            plan.cases.push(PlannedCase { generator: Some(call.with_seed(seed.unwrap_or(0))), ..case });
        }
        if call.takes_a_seed() {
            plan.add_seeded(call);
        }
    }
    Ok(plan)
}

pub(super) fn split(command: &str) -> Result<Vec<String>, String> {
    shlex::split(command)
        .filter(|words| !words.is_empty())
        .ok_or_else(|| format!("{command:?} is empty, or has an open quote"))
}
