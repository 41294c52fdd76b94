//! Makes the inputs, validates them, and makes their answers. Nothing is written unless all of that succeeds.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use tempfile::TempDir;

use super::record::{self, BuildRecord, GeneratedFileState, MadeFile};
use super::runner::{ProgramRunner, Written};
use super::{AT_ONCE, bad_input};
use crate::api::Fault;
use crate::client::Client;
use crate::import::{GenerationPlan, GeneratorCall, Lint, Package, PlannedCase, ProblemFolder};
use crate::model::{Case, Digest, Encoding, Judging, OracleDigest, Priority, Program, StatedLimits};
use crate::verify::{Severity, Verifier};

/// The second run of a generator starts this long after the first, so that a seed from the clock shows.
const CLOCK_TICK: Duration = Duration::from_millis(1_050);

/// The lists have paths in the problem's folder.
#[derive(Default, Serialize)]
pub struct BuildReport {
    pub path: String,
    pub written: Vec<String>,
    pub unchanged: Vec<String>,
    /// Files that the package would generate, but that someone else has written or changed.
    pub kept: Vec<String>,
    /// Files of an earlier build that the package no longer generates.
    pub removed: Vec<String>,
    pub warnings: Vec<String>,
    /// If there are any, nothing was written or removed.
    pub errors: Vec<String>,
    pub oracle: Option<OracleDigest>,
}

struct CaseBuilder<'a> {
    client: &'a Client,
    folder: &'a ProblemFolder,
    plan: &'a GenerationPlan,
    runner: ProgramRunner<'a>,
    record: BuildRecord,
    /// What is to be written, by path.
    new: BTreeMap<String, MadeFile>,
    /// The generated files that are up to date, and the files that are someone else's.
    unchanged: BTreeSet<String>,
    kept: BTreeSet<String>,
    errors: Vec<String>,
    /// Holds the new files while the package is read with them.
    staging: TempDir,
    progress: &'a dyn Fn(&str),
}

/// `limits` override those of the generators and the reference.
pub async fn build(
    client: &Client,
    folder: &ProblemFolder,
    limits: StatedLimits,
    progress: &dyn Fn(&str),
) -> Result<BuildReport, Fault> {
    let plan = &folder.plan().map_err(bad_input)?;
    let (runner, record) = (
        ProgramRunner::new(client, limits, plan.contents.clone()),
        BuildRecord::open(folder.on_disk()).map_err(bad_input)?,
    );
    let staging = TempDir::new().map_err(|error| bad_input(format!("cannot make a temporary folder: {error}")))?;
    let (new, unchanged, kept, errors) = Default::default();
    CaseBuilder { client, folder, plan, runner, record, new, unchanged, kept, errors, staging, progress }.run().await
}

impl CaseBuilder<'_> {
    async fn run(mut self) -> Result<BuildReport, Fault> {
        for (path, &content) in self.plan.files.iter().chain(self.plan.cases.iter().flat_map(|case| &case.given)) {
            if self.needs(path, content) {
                self.add(path, content, content);
            }
        }
        self.make_inputs().await?;
        let mut warnings = Vec::new();
        if self.errors.is_empty() {
            let mut package = self.package()?;
            self.runner.contents.get_mut().merge(&package.contents);
            warnings = self.validate(&mut package).await?;
            if self.errors.is_empty() {
                self.make_answers(&package).await?;
            }
        }
        if !self.errors.is_empty() {
            self.errors.sort();
            return Ok(BuildReport { errors: self.errors, warnings, ..BuildReport::default() });
        }
        let (oracle, removed) = (Some(self.package()?.problem.oracle().digest()), self.obsolete());
        let written = self.write(&removed).map_err(bad_input)?;
        let [unchanged, kept] = [self.unchanged, self.kept].map(Vec::from_iter);
        Ok(BuildReport { written, unchanged, kept, removed, warnings, oracle, ..BuildReport::default() })
    }

    /// Returns whether the file has to be made from this recipe. Otherwise it notes why not.
    fn needs(&mut self, path: &str, wanted: Digest) -> bool {
        match self.record.state(path) {
            GeneratedFileState::Foreign => _ = self.kept.insert(path.to_owned()),
            GeneratedFileState::Made { recipe, .. } if recipe == Some(wanted) => {
                _ = self.unchanged.insert(path.to_owned())
            }
            _ => return true,
        }
        false
    }

    fn add(&mut self, path: &str, recipe: Digest, content: Digest) {
        let replaced =
            if let GeneratedFileState::Made { content, .. } = self.record.state(path) { Some(content) } else { None };
        self.unchanged.remove(path);
        self.new.insert(path.to_owned(), MadeFile { recipe, content, replaced });
    }

    async fn make_inputs(&mut self) -> Result<(), Fault> {
        let mut wanted = Vec::new();
        for case in &self.plan.cases {
            let Some(call) = case.generator.as_ref().filter(|_| !case.given.contains_key(&case.input)) else {
                continue;
            };
            let mut recipe = recipe_of(&call.program);
            recipe.each("argument", &call.arguments).each("file", call.writes.keys());
            let recipe = recipe.finish();
            let own_files = call
                .writes
                .values()
                .filter(|path| self.record.files().any(|(own, it)| own == *path && it.recipe == recipe));
            let paths: Vec<_> = own_files.chain([&case.input]).collect();
            if paths.into_iter().filter(|path| self.needs(path, recipe)).count() > 0 && !self.kept.contains(&case.input)
            {
                wanted.push((case, call, recipe));
            }
        }
        // Several cases can have the same command.
        let calls: BTreeMap<_, _> = wanted.iter().map(|&(_, call, recipe)| (recipe, call)).collect();
        let first = self.generate(&calls, true).await?;
        self.errors.extend(first.values().filter_map(|written| written.clone().err()));
        if calls.is_empty() || !self.errors.is_empty() {
            return Ok(());
        }
        tokio::time::sleep(CLOCK_TICK).await;
        for (recipe, again) in self.generate(&calls, false).await? {
            if again != first[&recipe] {
                let command = calls[&recipe].command();
                self.errors.push(format!(
                    "`{command}` is not deterministic: two runs differ. Take its seed from its arguments"
                ));
            }
        }
        for (case, call, recipe) in wanted {
            let Ok(Written { stdout, files }) = &first[&recipe] else { continue };
            let mut made: BTreeMap<_, _> =
                files.iter().filter_map(|(name, content)| Some((call.writes.get(name)?, *content))).collect();
            made.entry(&case.input).or_insert(*stdout);
            for (path, content) in made.into_iter().filter(|(path, _)| !case.given.contains_key(*path)) {
                if self.needs(path, recipe) {
                    self.add(path, recipe, content);
                }
            }
        }
        Ok(())
    }

    async fn generate(
        &self,
        calls: &BTreeMap<Digest, &GeneratorCall>,
        keeps_stdout: bool,
    ) -> Result<BTreeMap<Digest, Result<Written, String>>, Fault> {
        let generate = async |(recipe, call): (&Digest, &&GeneratorCall)| {
            (self.progress)(&call.command());
            Ok((*recipe, self.runner.generate(call, keeps_stdout).await?))
        };
        stream::iter(calls).map(generate).buffered(AT_ONCE).try_collect().await
    }

    /// Reads the package as it will be. An answer that has not been made yet counts as empty.
    fn package(&self) -> Result<Package, Fault> {
        let stage = |content: Digest| {
            let name = content.hex();
            let from = self.runner.contents.borrow().open(content).map_err(bad_input)?;
            record::write(self.staging.path(), &name, from).map_err(bad_input)?;
            Ok::<_, Fault>(Some(self.staging.path().join(name)))
        };
        let mut changes: BTreeMap<_, Option<PathBuf>> = self.obsolete().into_iter().map(|path| (path, None)).collect();
        let empty = stage(self.runner.add(std::io::empty())?)?;
        for answer in self.plan.cases.iter().filter_map(|case| case.answer.as_ref()) {
            changes.extend(
                (self.record.state(answer) == GeneratedFileState::Missing).then(|| (answer.clone(), empty.clone())),
            );
        }
        for (path, made) in &self.new {
            changes.insert(path.clone(), stage(made.content)?);
        }
        self.folder.read_with(&changes).map_err(bad_input)
    }

    /// Checks every input, because a validator may have changed. Returns the warnings.
    async fn validate(&mut self, package: &mut Package) -> Result<Vec<String>, Fault> {
        package.inputs.retain(|input| input.is_valid);
        let verifier = Verifier {
            client: self.client,
            package,
            limits: StatedLimits::default(),
            priority: Priority::Bulk,
            progress: self.progress,
        };
        let (errors, warnings): (Vec<_>, Vec<_>) =
            verifier.validate_inputs().await?.into_iter().partition(|it| it.severity == Severity::Error);
        self.errors.extend(package.notices.iter().filter(|it| it.kind == Lint::Validator).map(|it| it.detail.clone()));
        self.errors.extend(errors.into_iter().map(|finding| finding.detail));
        Ok(warnings.into_iter().map(|finding| finding.detail).collect())
    }

    async fn make_answers(&mut self, package: &Package) -> Result<(), Fault> {
        let (judging, mut wanted) = (&package.problem.judging, Vec::new());
        let cases: BTreeMap<_, _> = package
            .problem
            .cases
            .iter()
            .chain(package.outputs.iter().map(|it| &it.case))
            .map(|case| (&case.name, case))
            .collect();
        let plan = self.plan;
        for planned in &plan.cases {
            let (Some(path), Some(&case)) = (&planned.answer, cases.get(&planned.name)) else { continue };
            if self.new.contains_key(path) || self.unchanged.contains(path) {
                continue;
            }
            let is_dialogue = judging.interactor.is_some() || judging.passes.is_some();
            let reference = planned.reference.as_ref().or(plan.reference.as_ref()).filter(|_| !is_dialogue);
            let recipe = answer_recipe(reference, judging, case);
            match reference {
                _ if !self.needs(path, recipe) => self.check_kept_answer(planned, path),
                _ if judging.function.is_some() => {
                    return Err(bad_input("answers cannot be made for a function problem"));
                }
                Some(reference) => wanted.push((path, recipe, reference, case)),
                None if is_dialogue => self.add(path, recipe, Digest::of(b"")),
                None => {
                    return Err(bad_input(format!(
                        "{path} has to be made, but {} names no reference solution",
                        package.path
                    )));
                }
            }
        }
        let answer = async |&(_, _, reference, case): &(_, _, &Program, &Case)| {
            (self.progress)(&case.name);
            self.runner.answer(reference, judging, case).await
        };
        let answers: Vec<_> = stream::iter(&wanted).map(answer).buffered(AT_ONCE).try_collect().await?;
        let mut failures = BTreeSet::new();
        for ((path, recipe, _, case), answer) in wanted.into_iter().zip(answers) {
            match answer {
                Ok(content) => self.add(path, recipe, content),
                Err(why) if failures.insert(why.clone()) => self.errors.push(format!("on {}, {why}", case.name)),
                Err(_) => {}
            }
        }
        Ok(())
    }

    /// An answer that someone else wrote is for the input that they saw.
    fn check_kept_answer(&mut self, case: &PlannedCase, answer: &str) {
        let before = self.record.files().find(|(path, _)| **path == case.input).map(|(_, made)| made.content);
        let changes = self.new.get(&case.input).zip(before).is_some_and(|(new, before)| new.content != before);
        if changes && self.kept.contains(answer) {
            self.errors
                .push(format!("{} would change, but its answer was not made by a build: remove {answer}", case.input));
        }
    }

    /// Returns the files of earlier builds that nothing makes any more. The answer of an input that stays is not one.
    fn obsolete(&self) -> Vec<String> {
        let is_made = |path: &str| matches!(self.record.state(path), GeneratedFileState::Made { .. });
        let stays = |case: &&PlannedCase| {
            case.generator.is_some() || case.given.contains_key(&case.input) || !is_made(&case.input)
        };
        let planned: BTreeSet<_> =
            self.plan.cases.iter().filter(stays).flat_map(|case| case.answer.iter().chain([&case.input])).collect();
        let is_wanted =
            |path: &String| planned.contains(path) || self.new.contains_key(path) || self.unchanged.contains(path);
        self.record.files().map(|(path, _)| path).filter(|path| !is_wanted(path) && is_made(path)).cloned().collect()
    }

    /// Returns the paths whose content has changed.
    fn write(&mut self, obsolete: &[String]) -> Result<Vec<String>, String> {
        let (folder, mut written) = (self.folder.on_disk(), Vec::new());
        self.record.save(self.new.clone())?;
        for (path, made) in &self.new {
            match self.record.state(path) {
                GeneratedFileState::Foreign => return Err(format!("{path} was changed during the build")),
                GeneratedFileState::Made { content, .. } if content == made.content => {
                    _ = self.unchanged.insert(path.clone())
                }
                _ => {
                    record::write(
                        &folder,
                        path,
                        self.runner.contents.get_mut().open(made.content).map_err(|error| error.to_string())?,
                    )?;
                    written.push(path.clone());
                }
            }
        }
        for path in obsolete {
            fs::remove_file(folder.join(path)).map_err(|error| format!("cannot remove {path}: {error}"))?;
        }
        self.record.save(self.new.iter().map(|(path, made)| (path.clone(), MadeFile { replaced: None, ..*made })))?;
        Ok(written)
    }
}

fn recipe_of(program: &Program) -> Encoding {
    let mut recipe = Encoding::new("judged.generated.1");
    recipe.tree("files", &program.files).each("language", &program.language).each("entry", &program.entry);
    recipe
}

fn answer_recipe(reference: Option<&Program>, judging: &Judging, case: &Case) -> Digest {
    let mut recipe = recipe_of(reference.unwrap_or(&Program::default()));
    recipe
        .field("input", case.input)
        .each("argument", &case.settings.arguments)
        .tree("case_files", &case.settings.files);
    recipe
        .tree("builds", &judging.builds)
        .each("input_file", &judging.input_file)
        .each("output_file", &judging.output_file);
    recipe.finish()
}
