//! Runs generators over many seeds, and finds for each solution the smallest input on which it differs from the reference.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::runner::ProgramRunner;
use super::{AT_ONCE, bad_input, record};
use crate::api::{Code, Fault};
use crate::import::{Contents, Example, Format, GeneratorCall, Input, ProblemFolder};
use crate::model::{Case, CaseReport, Digest, Problem, Program, ShownCase, StatedLimits, Verdict, WrittenTime};
use crate::verify::Verifier;

/// How many inputs are made before the solutions are judged on them.
const ROUND: usize = 32;
/// How much of an input the report has.
const MAX_SHOWN: u64 = 2 << 10;

#[derive(Clone, clap::Args)]
#[group(skip)]
pub struct SearchBudget {
    /// Try at most this many seeds of each generator
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u64).range(1..))]
    seeds: u64,
    /// The seed to start from
    #[arg(long, value_name = "N", default_value_t = 1)]
    first_seed: u32,
    /// Make no more inputs after this long
    #[arg(long = "for", value_name = "TIME", default_value = "1min")]
    time: WrittenTime,
}

pub struct StressSearch<'a> {
    pub verifier: &'a Verifier<'a>,
    /// The package's problem, with the limits that solutions are judged under.
    pub problem: &'a Problem,
    pub generators: &'a [GeneratorCall],
    pub reference: &'a Program,
    /// A new case gets the settings of this case, and is saved beside it.
    pub model: &'a Case,
}

/// A solution that may be wrong.
pub struct Suspect {
    pub name: String,
    /// For a mutant: how it differs from its original.
    pub diff: Option<String>,
    pub example: Example,
    pub contents: Contents,
}

#[derive(Default, Serialize)]
pub struct StressReport {
    /// How many different valid inputs were made.
    pub tried: usize,
    /// How many inputs a validator rejected. They were not used.
    pub invalid: usize,
    pub solutions: Vec<StressedSolution>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct StressedSolution {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// Why the solution could not be judged.
    pub error: Option<String>,
    pub counterexample: Option<Counterexample>,
}

#[derive(Serialize)]
pub struct Counterexample {
    pub command: String,
    pub bytes: u64,
    /// The first 2 KiB of the input.
    pub input: String,
    /// The solution's result on this input.
    pub case: CaseReport,
    /// The name of the case that the input was saved as.
    pub saved: Option<String>,
    #[serde(skip)]
    files: [Digest; 2],
}

/// A generated input.
struct GeneratedInput {
    command: String,
    bytes: u64,
    case: Case,
}

impl StressSearch<'_> {
    /// `contents` has the generators and the reference. With `folder`, the counterexamples are saved there as cases.
    pub async fn run(
        &self,
        suspects: &[Suspect],
        budget: &SearchBudget,
        mut contents: Contents,
        folder: Option<&ProblemFolder>,
    ) -> Result<StressReport, Fault> {
        let prefix = folder.map(|folder| self.prefix_of_cases(folder)).transpose()?;
        contents.merge(&self.verifier.package.contents);
        let runner = ProgramRunner::new(self.verifier.client, StatedLimits::default(), contents);
        let new = |it: &Suspect| StressedSolution {
            name: it.name.clone(),
            diff: it.diff.clone(),
            error: None,
            counterexample: None,
        };
        let mut report = StressReport { solutions: suspects.iter().map(new).collect(), ..StressReport::default() };
        let seeds = (0..budget.seeds).map(|count| count.saturating_add(budget.first_seed.into()));
        let mut calls = seeds.flat_map(|seed| self.generators.iter().map(move |call| call.with_seed(seed))).peekable();
        let (started, mut seen) = (Instant::now(), BTreeSet::new());
        while calls.peek().is_some() && !suspects.is_empty() {
            let mut trials = self.generate(&runner, calls.by_ref().take(ROUND).collect()).await?;
            trials.retain(|trial| seen.insert(trial.case.input));
            let made = trials.len();
            self.keep_valid(&runner, &mut trials, &mut report.warnings).await?;
            (report.tried, report.invalid) = (report.tried + trials.len(), report.invalid + made - trials.len());
            // An input is of use only to a solution that has no smaller counterexample yet.
            trials.retain(|trial| report.solutions.iter().any(|solution| solution.wants(trial)));
            trials.sort_by_key(|trial| trial.bytes);
            self.add_answers(&runner, &mut trials).await?;
            let judge = async |(suspect, solution)| self.judge(&runner, suspect, &trials, solution).await;
            stream::iter(suspects.iter().zip(&mut report.solutions))
                .map(judge)
                .buffered(AT_ONCE)
                .try_collect::<()>()
                .await?;
            if started.elapsed() >= Duration::from(budget.time.0) {
                break;
            }
        }
        if report.tried == 0 && report.invalid > 0 {
            return Err(bad_input(format!(
                "the validators reject all {} inputs, with the arguments of the case {}",
                report.invalid, self.model.name
            )));
        }
        if let Some((folder, prefix)) = folder.zip(prefix) {
            for found in report.solutions.iter_mut().filter_map(|it| it.counterexample.as_mut()) {
                found.saved =
                    Some(self.save(folder, prefix, found.files, &runner.contents.borrow()).map_err(bad_input)?);
            }
        }
        Ok(report)
    }

    async fn generate(
        &self,
        runner: &ProgramRunner<'_>,
        calls: Vec<GeneratorCall>,
    ) -> Result<Vec<GeneratedInput>, Fault> {
        let generate = async |call: &GeneratorCall| {
            (self.verifier.progress)(&call.command());
            let input = runner.generate(call, true).await?.map_err(bad_input)?.stdout;
            let bytes = runner
                .contents
                .borrow()
                .open(input)
                .and_then(|mut it| io::copy(&mut it, &mut io::sink()))
                .map_err(bad_input)?;
            Ok(GeneratedInput {
                command: call.command(),
                bytes,
                case: Case { name: input.hex(), input, sample: false, ..self.model.clone() },
            })
        };
        stream::iter(&calls).map(generate).buffered(AT_ONCE).try_collect().await
    }

    async fn keep_valid(
        &self,
        runner: &ProgramRunner<'_>,
        trials: &mut Vec<GeneratedInput>,
        warnings: &mut Vec<String>,
    ) -> Result<(), Fault> {
        let needed = runner.contents.borrow().only(trials.iter().map(|trial| trial.case.input));
        self.verifier.client.upload(needed.pieces()).await?;
        for validator in self.verifier.package.validators.iter().filter(|it| !it.skipped.contains(&self.model.name)) {
            if trials.is_empty() {
                break;
            }
            let (arguments, mut validator) =
                (validator.arguments.get(&self.model.name).cloned().unwrap_or_default(), validator.clone());
            validator.arguments = trials.iter().map(|trial| (trial.case.name.clone(), arguments.clone())).collect();
            let input = |GeneratedInput { case, .. }: &GeneratedInput| Input {
                files: case.settings.files.clone(),
                ..Input::new(case.name.clone(), case.input)
            };
            match self.verifier.run_validator(&validator, &trials.iter().map(input).collect::<Vec<_>>()).await? {
                Ok(cases) => trials.retain(|trial| {
                    cases.iter().any(|it| it.name == trial.case.name && validator.accepts(&it.execution))
                }),
                Err(finding) if finding.severity == crate::verify::Severity::Error => {
                    return Err(bad_input(finding.detail));
                }
                Err(finding) if warnings.contains(&finding.detail) => {}
                Err(finding) => warnings.push(finding.detail),
            }
        }
        Ok(())
    }

    async fn add_answers(&self, runner: &ProgramRunner<'_>, trials: &mut [GeneratedInput]) -> Result<(), Fault> {
        let judging = &self.problem.judging;
        let answer = async |GeneratedInput { command, case, .. }: &mut GeneratedInput| {
            case.answer = match judging.interactor.is_some() || judging.passes.is_some() {
                true => runner.add(io::empty())?,
                false => runner
                    .answer(self.reference, judging, case)
                    .await?
                    .map_err(|why| bad_input(format!("on `{command}`, {why}")))?,
            };
            Ok(())
        };
        stream::iter(trials).map(answer).buffered(AT_ONCE).try_collect().await
    }

    /// The trials are sorted by size, so the first one that the solution fails is the smallest.
    async fn judge(
        &self,
        runner: &ProgramRunner<'_>,
        suspect: &Suspect,
        trials: &[GeneratedInput],
        solution: &mut StressedSolution,
    ) -> Result<(), Fault> {
        let problem =
            self.problem.ungrouped(trials.iter().filter(|trial| solution.wants(trial)).map(|trial| trial.case.clone()));
        if problem.cases.is_empty() {
            return Ok(());
        }
        let needed = runner.contents.borrow().only(problem.cases.iter().flat_map(Case::blobs));
        self.verifier.client.upload(needed.pieces()).await?;
        let Suspect { example, contents, .. } = suspect;
        let report = match self.verifier.judge_variant(&problem, example, &example.program, contents, true).await? {
            Ok(report) => report,
            Err((_, why)) => {
                solution.error = Some(why);
                return Ok(());
            }
        };
        let failed = report.cases.iter().filter_map(ShownCase::whole).find(|case| case.verdict != Verdict::Accepted);
        match (
            report.verdict,
            failed.and_then(|case| Some((case, trials.iter().find(|it| it.case.name == case.name)?))),
        ) {
            (Verdict::JudgeError, _) => {
                let why =
                    report.error.clone().or(failed.map(|case| case.execution.explanation.clone())).unwrap_or_default();
                return Err(Code::Internal.fault(format!("the judge failed on {}: {why}", suspect.name)));
            }
            (Verdict::CompileError, _) => solution.error = Some("it does not compile".to_owned()),
            (_, Some((case, GeneratedInput { command, bytes, case: Case { input, answer, .. } }))) => {
                let mut start = Vec::new();
                needed.open(*input).and_then(|it| it.take(MAX_SHOWN).read_to_end(&mut start)).map_err(bad_input)?;
                let (command, files, input) =
                    (command.clone(), [*input, *answer], String::from_utf8_lossy(&start).into_owned());
                solution.counterexample =
                    Some(Counterexample { command, bytes: *bytes, input, case: case.clone(), saved: None, files });
            }
            (_, None) => {}
        }
        Ok(())
    }

    /// Returns what comes before a case's name in the path of its input.
    fn prefix_of_cases(&self, folder: &ProblemFolder) -> Result<&'static str, Fault> {
        let prefix = if folder.format == Format::Plain { "" } else { "data/" };
        let is_found_by_name = [Format::Plain, Format::Kattis, Format::Domjudge].contains(&folder.format);
        match is_found_by_name && folder.on_disk().join(format!("{prefix}{}.in", self.model.name)).exists() {
            true => Ok(prefix),
            false => Err(bad_input(
                "a case can be saved only in a Kattis package, or in a plain folder whose cases are named NAME.in",
            )),
        }
    }

    /// The name comes from the input's content, so an input that is found twice is saved once.
    fn save(
        &self,
        folder: &ProblemFolder,
        prefix: &str,
        files: [Digest; 2],
        contents: &Contents,
    ) -> Result<String, String> {
        let beside = self.model.name.rfind('/').map_or("", |slash| &self.model.name[..=slash]);
        let (name, root) = (format!("{beside}stress-{:.12}", files[0].hex()), folder.on_disk());
        // The answer comes first, because an input without one would keep the problem from being read.
        for (extension, content) in [("ans", files[1]), ("in", files[0])] {
            let path = format!("{prefix}{name}.{extension}");
            if root.join(&path).symlink_metadata().is_err() {
                record::write(&root, &path, contents.open(content).map_err(|error| error.to_string())?)?;
            } else if File::open(root.join(&path)).and_then(Digest::of_reader).ok() != Some(content) {
                return Err(format!("{path} is there already, with other content: remove it to save the case again"));
            }
        }
        Ok(name)
    }
}

impl StressedSolution {
    fn wants(&self, trial: &GeneratedInput) -> bool {
        self.error.is_none() && self.counterexample.as_ref().is_none_or(|found| trial.bytes < found.bytes)
    }
}
