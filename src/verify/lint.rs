//! Checks of a package's cases, validators and checker that need no solution.

use std::collections::{BTreeMap, BTreeSet};

use super::label;
use super::report::LintFinding;
use super::verifier::Verifier;
use crate::api::{Code, Fault};
use crate::import::{Contents, Format, Input, Lint, Output};
use crate::model::{
    Case, CaseReport, CaseSettings, Convention, Digest, Mode, Problem, Program, ShownCase, StatedLimits, Validator,
    Verdict, generous_limits,
};
use crate::rules::{abbreviated_list, rejection};

/// The name of the file with the output to be checked. A trivial candidate prints this file.
const OUTPUT_FILE: &str = "given-output";

/// Finds cases with the same input. Such cases are allowed in different groups, which share cases on purpose, or if
/// only one of them is a sample. Different answers for the same input are still reported if outputs are compared.
pub fn duplicates(problem: &Problem) -> Vec<LintFinding> {
    let mut by_input = BTreeMap::<_, Vec<&Case>>::new();
    for case in &problem.cases {
        // An interactor may read all its data from the answer file, so then the answer counts as part of the input.
        let answer = problem.judging.interactor.as_ref().map(|_| case.answer);
        by_input.entry((case.input, answer, &case.settings.arguments, &case.settings.files)).or_default().push(case);
    }
    let mut findings = Vec::new();
    for cases in by_input.values() {
        let mut places = BTreeMap::new();
        let duplicate_pair =
            cases.iter().find_map(|case| Some((places.insert((&case.settings.group, case.sample), case)?, case)));
        let other_answer =
            cases.iter().find(|case| case.answer != cases[0].answer).filter(|_| problem.judging.compares());
        findings.extend(match (other_answer, duplicate_pair) {
            (Some(other), _) => {
                Some(format!("{} and {} have the same input, but other answers", cases[0].name, other.name))
            }
            (_, Some((first, second))) => Some(format!("{} and {} have the same input", first.name, second.name)),
            _ => None,
        });
    }
    findings.sort();
    findings.into_iter().map(|detail| LintFinding::warning(Lint::Duplicate, detail)).collect()
}

impl Verifier<'_> {
    pub async fn validate_inputs(&self) -> Result<Vec<LintFinding>, Fault> {
        let (validators, inputs) = (&self.package.validators, &self.package.inputs);
        let (mut findings, mut rejected, mut all_ran) = (Vec::new(), BTreeSet::new(), true);
        for validator in validators {
            let inputs: Vec<_> =
                inputs.iter().filter(|input| !validator.skipped.contains(&input.name)).cloned().collect();
            if inputs.is_empty() {
                continue;
            }
            (self.progress)(&validator.name);
            let cases = match self.run_validator(validator, &inputs).await? {
                Ok(cases) => cases,
                Err(finding) => {
                    findings.push(finding);
                    all_ran = false;
                    continue;
                }
            };
            let rejects = |(_, case): &(&Input, CaseReport)| !validator.accepts(&case.execution);
            let (wrongly, rightly): (Vec<_>, Vec<_>) =
                inputs.iter().zip(cases).filter(rejects).partition(|(input, _)| input.is_valid);
            rejected.extend(rightly.iter().map(|(input, _)| input.name.clone()));
            let wrongly: Vec<_> = wrongly.iter().map(|(_, case)| case).collect();
            findings
                .extend(rejection(validator, &wrongly).map(|detail| LintFinding::error(Lint::InvalidInput, detail)));
        }
        let missed: Vec<_> = inputs.iter().filter(|input| !input.is_valid && !rejected.contains(&input.name)).collect();
        if !missed.is_empty() {
            let finding = if all_ran { LintFinding::error } else { LintFinding::warning };
            findings.push(finding(
                Lint::Validator,
                format!("no validator rejects {}", abbreviated_list(missed.iter().map(|it| &it.name))),
            ));
        }
        Ok(findings)
    }

    /// Tests the checker on each case's own answer, and on the outputs that the package marks as valid or invalid.
    pub(super) async fn try_the_checker(&self, problem: &Problem) -> Result<Vec<LintFinding>, Fault> {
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
            let (files, limits) = ([(OUTPUT_FILE.to_owned(), *content)].into(), StatedLimits::default());
            Case {
                settings: CaseSettings { files, limits, arguments: Vec::new(), ..case.settings.clone() },
                ..case.clone()
            }
        };
        let mut trial = problem.ungrouped(outputs.iter().map(given));
        trial.limits = StatedLimits { output: problem.limits.output, ..generous_limits() };
        let own = &mut trial.judging;
        (own.input_file, own.output_file, own.builds, own.languages, own.source_limit) = Default::default();
        own.output_only = false;
        trial.cases.iter_mut().for_each(|case| case.settings.submitted_file = None);
        let mut contents = Contents::default();
        let script = contents
            .add("run", format!("#!/bin/sh\nexec cat {OUTPUT_FILE}\n").as_bytes())
            .map_err(|error| Code::BadInput.fault(error))?;
        let printer =
            Program { files: [("run".to_owned(), script)].into(), language: Some("script".to_owned()), entry: None };
        let report = match self.judge(&trial, "run", &printer, &contents, false).await? {
            Ok(report) => report,
            Err((_, why)) => {
                return Ok(vec![LintFinding::warning(
                    Lint::Checker,
                    format!("it was not tried on the answers: {why}"),
                )]);
            }
        };

        // In the Kattis format an answer may be just a hint for the checker, so rejecting it is only a warning. But a
        // sample's answer is shown to contestants, so it has to be a valid output.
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
                let finding = if wrong.iter().any(|(output, _)| is_strict(output)) {
                    LintFinding::error
                } else {
                    LintFinding::warning
                };
                findings.push(finding(
                    Lint::Checker,
                    format!("the checker {how} {}{why}", abbreviated_list(wrong.iter().map(|(_, it)| &it.name))),
                ));
            }
        }
        findings
            .extend(report.error.filter(|_| findings.is_empty()).map(|error| LintFinding::error(Lint::Checker, error)));
        Ok(findings)
    }

    /// Runs a validator as if it were a candidate, and returns a report for each input. Only the way in which it exited
    /// matters, not the verdict.
    pub async fn run_validator(
        &self,
        validator: &Validator,
        inputs: &[Input],
    ) -> Result<Result<Vec<CaseReport>, LintFinding>, Fault> {
        let (name, program) = (&validator.name, &validator.program());
        let problem = validator.trial(inputs.iter().map(|input| (&input.name, input.content, &input.files)));
        Ok(match self.judge(&problem, name, program, &self.package.contents, false).await? {
            Ok(report) if matches!(report.verdict, Verdict::CompileError | Verdict::JudgeError) => Err(
                LintFinding::error(Lint::Validator, format!("{name}: {}", label::objections(&[], &report).concat())),
            ),
            Ok(report) => Ok(report.cases.iter().filter_map(ShownCase::whole).cloned().collect()),
            Err((_, why)) => Err(LintFinding::warning(Lint::Validator, format!("{name} was not run: {why}"))),
        })
    }
}
