//! Checks of a package's cases, validators and checker that need no solution.

use std::collections::{BTreeMap, BTreeSet};

use super::{Finding, Verifier, label, unscored};
use crate::api::{Code, Fault};
use crate::import::{Contents, Format, Input, Lint, Output, Validator};
use crate::model::{
    Case, CaseReport, CaseSettings, Cause, Convention, Digest, Mode, Problem, Program, ShownCase, Size, StatedLimits,
    Time, Verdict, WrittenTime,
};

/// How many cases one finding names.
const MOST_NAMED: usize = 5;
/// What a case's output is called, for the program that only prints it.
const GIVEN: &str = "given-output";

/// Groups share cases on purpose, and a sample is often repeated among the hidden cases.
pub fn duplicates(problem: &Problem) -> Vec<Finding> {
    let mut by_input = BTreeMap::<_, Vec<&Case>>::new();
    for case in &problem.cases {
        // An interactor may take all that it needs from the answer.
        let answer = problem.judging.interactor.as_ref().map(|_| case.answer);
        by_input.entry((case.input, answer, &case.settings.arguments, &case.settings.files)).or_default().push(case);
    }
    let mut findings = Vec::new();
    for cases in by_input.values() {
        let mut places = BTreeMap::new();
        let twins =
            cases.iter().find_map(|case| Some((places.insert((&case.settings.group, case.sample), case)?, case)));
        let other_answer =
            cases.iter().find(|case| case.answer != cases[0].answer).filter(|_| problem.judging.compares());
        findings.extend(match (other_answer, twins) {
            (Some(other), _) => {
                Some(format!("{} and {} have the same input, but other answers", cases[0].name, other.name))
            }
            (_, Some((first, second))) => Some(format!("{} and {} have the same input", first.name, second.name)),
            _ => None,
        });
    }
    findings.sort();
    findings.into_iter().map(|detail| Finding::warning(Lint::Duplicate, detail)).collect()
}

impl Verifier<'_> {
    pub(super) async fn validate_inputs(&self) -> Result<Vec<Finding>, Fault> {
        let (validators, inputs) = (&self.package.validators, &self.package.inputs);
        let (mut findings, mut rejected, mut all_ran) = (Vec::new(), BTreeSet::new(), true);
        for validator in validators {
            (self.progress)(&validator.name);
            let cases = match self.run_validator(validator, inputs).await? {
                Ok(cases) => cases,
                Err(finding) => {
                    findings.push(finding);
                    all_ran = false;
                    continue;
                }
            };
            let rejects = |(_, case): &(&Input, CaseReport)| {
                case.execution.cause != Cause::Exited || case.execution.exit_code != Some(validator.valid)
            };
            let (wrongly, rightly): (Vec<_>, Vec<_>) =
                inputs.iter().zip(cases).filter(rejects).partition(|(input, _)| input.is_valid);
            rejected.extend(rightly.iter().map(|(input, _)| &input.name));
            if let Some((_, first)) = wrongly.first() {
                let names = some_of(wrongly.iter().map(|(input, _)| &input.name));
                let why = label::why(&CaseReport { verdict: Verdict::RuntimeError, difference: None, ..first.clone() });
                findings.push(Finding::error(Lint::InvalidInput, format!("{} rejects {names}: {why}", validator.name)));
            }
        }
        let missed: Vec<_> = inputs.iter().filter(|input| !input.is_valid && !rejected.contains(&input.name)).collect();
        if !missed.is_empty() {
            let finding = if all_ran { Finding::error } else { Finding::warning };
            findings.push(finding(
                Lint::Validator,
                format!("no validator rejects {}", some_of(missed.iter().map(|it| &it.name))),
            ));
        }
        Ok(findings)
    }

    /// Gives it each answer as an output, and the outputs that the package says are valid or invalid.
    pub(super) async fn try_the_checker(&self, problem: &Problem) -> Result<Vec<Finding>, Fault> {
        let judging = &problem.judging;
        let needs_trying = |case: &&Case| match &judging.checkers[..] {
            [] => Mode::stock(&case.settings.comparison.unwrap_or(problem.comparison).mode.to_string()).is_some(),
            [first, ..] => first.convention != Convention::Qingdao && case.answer != Digest::of(b""),
        };
        let answers = problem.cases.iter().filter(needs_trying).map(|case| Output {
            case: case.clone(),
            content: case.answer,
            is_valid: true,
        });
        let answers: Vec<_> = answers.collect();
        let outputs: Vec<_> = answers.iter().chain(&self.package.outputs).collect();
        if outputs.is_empty() || judging.interactor.is_some() || judging.passes.is_some() {
            return Ok(Vec::new());
        }
        (self.progress)("the checker");
        let given = |Output { case, content, .. }: &&Output| {
            let (files, limits) = ([(GIVEN.to_owned(), *content)].into(), StatedLimits::default());
            Case {
                settings: CaseSettings { files, limits, arguments: Vec::new(), ..case.settings.clone() },
                ..case.clone()
            }
        };
        let mut trial = unscored(problem, outputs.iter().map(given));
        trial.limits = StatedLimits { output: problem.limits.output, ..roomy() };
        let own = &mut trial.judging;
        (own.input_file, own.output_file, own.builds, own.languages, own.source_limit) = Default::default();
        let mut contents = Contents::default();
        let script = contents
            .add("run", format!("#!/bin/sh\nexec cat {GIVEN}\n").as_bytes())
            .map_err(|error| Code::BadInput.fault(error))?;
        let printer =
            Program { files: [("run".to_owned(), script)].into(), language: Some("script".to_owned()), entry: None };
        let report = match self.judge(&trial, "run", (&printer, &contents), false).await? {
            Ok(report) => report,
            Err((_, why)) => {
                return Ok(vec![Finding::warning(Lint::Checker, format!("it was not tried on the answers: {why}"))]);
            }
        };

        // The Kattis format lets an answer be a mere note to the checker, but shows a sample's to solvers.
        let is_strict = |output: &Output| {
            ![Format::Kattis, Format::Domjudge].contains(&self.package.format)
                || output.case.sample
                || output.content != output.case.answer
        };
        let judged: Vec<_> = outputs.into_iter().zip(report.cases.iter().filter_map(ShownCase::whole)).collect();
        let mut findings = Vec::new();
        for (is_valid, how) in
            [(true, "rejects the answer or valid output of"), (false, "accepts the invalid output of")]
        {
            let wrong = judged.iter().filter(|(output, case)| {
                output.is_valid == is_valid && (case.verdict == Verdict::Accepted) != is_valid
            });
            let wrong: Vec<_> = wrong.collect();
            if let Some((_, first)) = wrong.first() {
                let why = if is_valid { format!(": {}", label::why(first)) } else { String::new() };
                let finding =
                    if wrong.iter().any(|(output, _)| is_strict(output)) { Finding::error } else { Finding::warning };
                findings.push(finding(
                    Lint::Checker,
                    format!("the checker {how} {}{why}", some_of(wrong.iter().map(|(_, it)| &it.name))),
                ));
            }
        }
        findings.extend(report.error.filter(|_| findings.is_empty()).map(|error| Finding::error(Lint::Checker, error)));
        Ok(findings)
    }

    /// It is judged like a candidate, and only how it ended is looked at. Gives a report for each input.
    async fn run_validator(
        &self,
        validator: &Validator,
        inputs: &[Input],
    ) -> Result<Result<Vec<CaseReport>, Finding>, Fault> {
        let Validator { name, program, .. } = validator;
        let file = name.rsplit('/').next().unwrap_or(name);
        let keys = [file, file.rsplit_once('.').map_or(file, |(stem, _)| stem), ""];
        let case = |input: &Input| {
            let arguments = keys.iter().find_map(|key| input.arguments.get(*key)).cloned().unwrap_or_default();
            let settings = CaseSettings { arguments, files: input.files.clone(), ..CaseSettings::default() };
            Case { settings, ..Case::new(input.name.clone(), input.content, input.content) }
        };
        let problem = Problem { cases: inputs.iter().map(case).collect(), limits: roomy(), ..Problem::default() };
        Ok(match self.judge(&problem, name, (program, &self.package.contents), false).await? {
            Ok(report) if matches!(report.verdict, Verdict::CompileError | Verdict::JudgeError) => {
                Err(Finding::error(Lint::Validator, format!("{name}: {}", label::objections(&[], &report).concat())))
            }
            Ok(report) => Ok(report.cases.iter().filter_map(ShownCase::whole).cloned().collect()),
            Err((_, why)) => Err(Finding::warning(Lint::Validator, format!("{name} was not run: {why}"))),
        })
    }
}

fn roomy() -> StatedLimits {
    StatedLimits {
        cpu: Some(WrittenTime(Time::from_secs(60))),
        memory: Some(Size::mib(1024)),
        ..StatedLimits::default()
    }
}

fn some_of<'a>(names: impl ExactSizeIterator<Item = &'a String>) -> String {
    let more = names.len().saturating_sub(MOST_NAMED);
    let named = names.take(MOST_NAMED).cloned().collect::<Vec<_>>().join(", ");
    if more == 0 { named } else { format!("{named} and {more} more") }
}
