//! Judges one case, from the candidate's execution to a verdict and a score (docs/judging.md).

use std::fs::{self, File, Permissions};
use std::io::{self, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::call::{PreparedCall, fail_without_result};
use super::candidate::CandidateRunner;
use super::function::{FunctionCandidate, JudgedCase};
use super::helper::{BuiltHelper, CheckerInput, CheckerOutput, Helpers};
use crate::build::Executable;
use crate::error::{Context, Result};
use crate::exec::{Eof, ExecutionOutcome, Job, Stdin};
use crate::model::{
    Case, CaseReport, Cause, Comparison, Convention, Execution, Limits, Mode, Oracle, RunLimits, ScoreScale, Signature,
    Verdict,
};
use crate::rules::ruling::{Mark, Ruling};
use crate::rules::{attribute, compare, of_wrong_output, score, was_kept_busy};
use crate::sandbox::{Given, Series};
use crate::sys;

/// How much of stderr is kept for a failed case.
pub const STDERR: usize = 4 << 10;

/// Judges the cases of one run, and holds what they share.
pub struct CaseJudge {
    pub runner: CandidateRunner,
    pub oracle: Oracle,
    pub signature: Option<Signature>,
    pub is_scored: bool,
    pub candidate: PreparedCandidate,
    pub limits: RunLimits,
    pub helpers: Helpers,
    /// Identifies the cases that may follow each other in one sandbox.
    pub series: u64,
}

pub enum PreparedCandidate {
    Compiled(Box<Executable>),
    Function(Box<FunctionCandidate>),
}

/// One execution of the candidate, and how it was judged.
pub(super) struct Pass {
    pub report: CaseReport,
    mark: Option<Mark>,
    /// `role` names the helper that gave the mark, and `scores` says how to read that helper's marks.
    role: &'static str,
    scores: ScoreScale,
    next_input: Option<PathBuf>,
}

impl CaseJudge {
    pub async fn judge_case(&self, position: usize) -> Result<JudgedCase> {
        let mut may_not_compile = false;
        let (case, limits) = (&self.oracle.cases[position], self.limits.of_case(position));
        let pass = match &self.candidate {
            PreparedCandidate::Function(candidate) => {
                let judged =
                    Box::pin(candidate.judge_case(&self.runner, case, None, self.comparison(case), &limits, STDERR))
                        .await?;
                may_not_compile = judged.may_not_compile;
                Pass::new(judged.report)
            }
            PreparedCandidate::Compiled(candidate) => {
                let mut job = candidate.job_within(&self.runner.toolchain, &limits, STDERR)?;
                let at_once = self.runner.context.member.cases_at_once();
                let series = Series { id: self.series, goes_on: position + at_once < self.oracle.cases.len() };
                job.command.series = (self.oracle.cases.len() > 1).then_some(series);
                match &self.signature {
                    Some(signature) => Box::pin(self.judge_by_signature(case, job, signature)).await?,
                    None if self.oracle.judging.output_only => Box::pin(self.judge_submitted(case, job)).await?,
                    None if self.oracle.judging.compares() => self.judge_by_comparison(case, job).await,
                    None => self.judge_with_helpers(case, job, None).await?,
                }
            }
        };
        Ok(JudgedCase { report: self.finish(position, pass), may_not_compile, passed_tests: 0 })
    }

    pub fn finish_function(&self, position: usize, report: CaseReport) -> CaseReport {
        self.finish(position, Pass::new(report))
    }

    /// Adds the case's score, and leaves out what a report does not keep.
    fn finish(&self, position: usize, Pass { mut report, mark, role, scores, .. }: Pass) -> CaseReport {
        let (case, limits) = (&self.oracle.cases[position], self.limits.of_case(position));
        let is_clean = report.execution.failure().is_none();
        if report.verdict == Verdict::WrongAnswer
            && is_clean
            && matches!(self.candidate, PreparedCandidate::Compiled(_))
        {
            report.verdict = of_wrong_output(&report.execution.evidence);
            if report.verdict != Verdict::WrongAnswer {
                report.message = Some("an error ended one of its threads, and its output is wrong".to_owned());
            }
        }
        if self.is_scored && report.verdict != Verdict::JudgeError {
            match score::of_case(
                &self.oracle.judging,
                &case.settings,
                report.verdict == Verdict::Accepted,
                mark,
                scores,
            ) {
                Ok(score) => report.score = Some(score),
                Err(fault) => blame(&mut report, role, &fault),
            }
        }
        report.limits = Some(limits).filter(|limits| *limits != self.limits.common);
        let shows_prints = case.sample && self.signature.is_some();
        report.stderr.take_if(|stderr| stderr.is_empty() || (report.verdict == Verdict::Accepted && !shows_prints));
        report
    }

    fn comparison(&self, case: &Case) -> Comparison {
        case.settings.comparison.unwrap_or(self.oracle.comparison)
    }

    async fn judge_by_comparison(&self, case: &Case, job: Job) -> Pass {
        let (comparison, answer) = (self.comparison(case), || self.runner.context.resources.blobs.reader(case.answer));
        let any_exit_status = self.oracle.judging.any_exit_status;
        let check = |mut output: &File, clean: bool| {
            let difference = if clean || any_exit_status { compare(&comparison, output, answer()?)? } else { None };
            let may_be_spacing =
                difference.is_some() && matches!(comparison.mode, Mode::Lines | Mode::StrictLines | Mode::TrimEnd);
            output.rewind()?;
            let by_tokens = Comparison::from(Mode::Tokens);
            Ok((difference, may_be_spacing && compare(&by_tokens, output, answer()?)?.is_none()))
        };
        let (mut report, found) = self.runner.execute(&self.job(case, job, None), check).await;
        let stderr = report.stderr.as_deref().unwrap_or_default();
        let is_uncaught = self.runner.toolchain.language.uncaught.iter().any(|phrase| stderr.contains(phrase));
        let has_exited = report.verdict == Verdict::RuntimeError && report.execution.cause == Cause::Exited;
        if any_exit_status && has_exited && !is_uncaught && matches!(found, Some((None, _))) {
            report.verdict = Verdict::Accepted;
        }
        if let (Verdict::Accepted, Some((Some(difference), is_spacing))) = (report.verdict, found) {
            (report.verdict, report.difference) = (Verdict::WrongAnswer, Some(difference));
            report.message = is_spacing.then(|| "a presentation error: only the spacing differs".to_owned());
        }
        Pass::new(report)
    }

    /// Judges a case of an output-only problem. `job` prints the file that its last argument names.
    async fn judge_submitted(&self, case: &Case, mut job: Job) -> Result<Pass> {
        let name = case.settings.submitted_file.as_deref().unwrap_or_default();
        job.command.arguments.pop();
        let Some(folder) = job.command.program.clone().filter(|folder| folder.join(name).is_file()) else {
            let (mut report, _) = self.runner.execute(&job, |_, _| Ok(())).await;
            if report.verdict == Verdict::Accepted {
                (report.verdict, report.message) =
                    (Verdict::WrongAnswer, Some(format!("the candidate has no file {name}")));
            }
            return Ok(Pass::new(report));
        };
        job.stdin = Some(Stdin::File(folder.join(name)));
        match self.oracle.judging.compares() {
            true => Ok(self.judge_by_comparison(case, job).await),
            false => self.judge_with_helpers(case, job, None).await,
        }
    }

    async fn judge_by_signature(&self, case: &Case, mut job: Job, signature: &Signature) -> Result<Pass> {
        let call = PreparedCall::new(signature, Some(case.input), &self.runner.context)?;
        if !self.helpers.checkers.is_empty() {
            return self.judge_with_helpers(case, job, Some(&call)).await;
        }
        job.command.files.extend(self.runner.files_of(case));
        call.apply(&mut job);
        self.runner.judge_call(&call, &job, case.answer, self.comparison(case)).await.map(Pass::new)
    }

    async fn judge_with_helpers(&self, case: &Case, job: Job, call: Option<&PreparedCall<'_>>) -> Result<Pass> {
        let temporary = &self.runner.context.resources.temporary.path;
        let folders = TempDir::new_in(temporary).on("create a folder in", temporary)?;
        let (max_passes, mut input, mut slowest) =
            (self.oracle.judging.passes, self.runner.blob(case.input), None::<Execution>);
        for number in 1.. {
            // A pass needs only what the pass before it has left.
            let [unneeded, own] = [-2, 0].map(|back| folders.path().join((i64::from(number) + back).to_string()));
            sys::remove_tree(&unneeded).and_then(|()| fs::create_dir(&own)).on("prepare", &own)?;
            let mut job = self.job(case, job.clone(), Some(&input));
            call.iter().for_each(|call| call.apply(&mut job));
            let mut pass = self.pass(case, job, call, &input, folders.path(), number).await?;
            // If the folder has been removed, the helpers' files are missing, and their ruling would be misread.
            folders.path().metadata().on("find", folders.path())?;
            let report = &mut pass.report;
            report.passes = max_passes.map(|_| number);
            if report.verdict == Verdict::Accepted {
                slowest.take_if(|slowest| slowest.cpu_ms <= report.execution.cpu_ms);
                report.execution = slowest.get_or_insert_with(|| report.execution.clone()).clone();
            }
            match (pass.next_input.take(), report.verdict) {
                (Some(next), Verdict::Accepted) if number < max_passes.unwrap_or(1) => {
                    input = next;
                    continue;
                }
                (Some(_), Verdict::Accepted) => {
                    blame(report, pass.role, &format!("asked for more passes than {number}"))
                }
                _ => {}
            }
            return Ok(pass);
        }
        unreachable!("the passes are counted")
    }

    /// Judges one pass. Each helper's working directory is kept in `folders`, under the numbers of the pass and the
    /// helper.
    async fn pass(
        &self,
        case: &Case,
        job: Job,
        call: Option<&PreparedCall<'_>>,
        input: &Path,
        folders: &Path,
        number: u32,
    ) -> Result<Pass> {
        let (answer, place) =
            (self.runner.blob(case.answer), |number: u32, who: usize| folders.join(format!("{number}/{who}")));
        let checker_input = CheckerInput {
            input,
            answer: &answer,
            output: None,
            arguments: &case.settings.checker_arguments,
            earlier: None,
        };
        let (mut pass, output) = match &self.helpers.interactor {
            Some(manager) if self.oracle.judging.has_manager() => {
                let (other, folder) = (manager.job(&checker_input, &place(number, 0)), place(number, 0));
                return Box::pin(self.communicate(case, job, manager, other, &folder)).await;
            }
            Some(interactor) => {
                let earlier = place(number - 1, 0);
                let arguments =
                    if interactor.helper.convention == Convention::Kattis { checker_input.arguments } else { &[] };
                let checker_input = CheckerInput { earlier: Some(&earlier), arguments, ..checker_input };
                self.dialogue(case, job, interactor, interactor.job(&checker_input, &place(number, 0))).await
            }
            None => {
                let output = folders.join("output");
                let save = |mut from: &File, clean: bool| match call {
                    _ if !clean => Ok(None),
                    Some(call) => call.write_result(from, clean, File::create(&output)?),
                    None => io::copy(&mut from, &mut File::create(&output)?).map(|_| None),
                };
                let (mut report, no_result) = self.runner.execute(&job, save).await;
                no_result.into_iter().flatten().for_each(|why| fail_without_result(&mut report, why));
                (Pass::new(report), output)
            }
        };
        for (index, checker) in self.helpers.checkers.iter().enumerate() {
            if pass.report.verdict != Verdict::Accepted {
                break;
            }
            let open_to_all = File::options().append(true).create(true).open(&output);
            open_to_all
                .and_then(|file| file.set_permissions(Permissions::from_mode(0o644)))
                .step("pass the output on")?;
            let (earlier, folder) = (place(number - 1, index + 1), place(number, index + 1));
            let checker_input = CheckerInput { output: Some(&output), earlier: Some(&earlier), ..checker_input };
            let (mut execution, mut checker_output) =
                checker.check(&checker_input, &folder, &self.runner.context).await;
            if let (ScoreScale::OutOfAnswer, Ok(own @ Ruling { mark: Some(Mark::Points(_)), .. })) =
                (checker.helper.scores, checker_output.ruling.clone())
            {
                let (of_answer, folder) =
                    (CheckerInput { output: Some(&answer), ..checker_input }, folder.with_extension("answer"));
                let (second, CheckerOutput { ruling, .. }) =
                    checker.check(&of_answer, &folder, &self.runner.context).await;
                // An answer does not have to be a valid output, so only a checker that did not exit has failed here.
                checker_output.ruling = match second.cause {
                    Cause::Exited => Ok(own.against(ruling.ok())),
                    _ => {
                        execution = second;
                        ruling
                    }
                };
            }
            pass.apply_ruling(case, checker, execution, checker_output);
        }
        Ok(pass)
    }

    /// Runs the candidate together with the interactor. Also returns the file that the interactor wrote for a checker.
    async fn dialogue(&self, case: &Case, job: Job, interactor: &BuiltHelper, other: Job) -> (Pass, PathBuf) {
        let (limits, folder) = (job.command.limits, other.collect.clone().map(|it| it.into).unwrap_or_default());
        let settles = |ExecutionOutcome { evidence, stderr, .. }: &ExecutionOutcome, limits: &Limits| {
            let status = evidence.exit_code.filter(|_| attribute(evidence, limits) == Cause::Exited);
            !status
                .is_some_and(|status| interactor.ruling(status, "", stderr).is_ok_and(|it| !it.is_outright_rejection()))
        };
        let [own, of_interactor] =
            self.runner.context.runner().run_dialogue([job, other], Eof::AtACleanExit, settles).await;
        let mut pass = Pass::new(self.runner.report(own.execution, own.stderr, &limits).await);
        let checker_output = interactor.read_output(&of_interactor.execution, "", &of_interactor.stderr, &folder);
        let output = checker_output.output.clone();
        match (pass.report.verdict, of_interactor.execution.cause) {
            (Verdict::JudgeError, _) => {}
            // The interactor found no fault in anything that the candidate wrote before the candidate failed.
            (_, Cause::DialogueOver) => pass.report.checker = Some(Box::new(of_interactor.execution)),
            _ if was_kept_busy(&of_interactor.execution, &pass.report.execution.evidence, &limits) => {
                pass.fail_endless_dialogue(interactor, of_interactor.execution);
            }
            _ => pass.apply_ruling(case, interactor, of_interactor.execution, checker_output),
        }
        (pass, output)
    }

    /// `input` is a file to use in place of the case's own input.
    fn job(&self, case: &Case, mut job: Job, input: Option<&Path>) -> Job {
        let (judging, files) = (&self.oracle.judging, &mut job.command.files);
        job.command.arguments.extend(case.settings.arguments.iter().cloned());
        files.extend(self.runner.files_of(case));
        files.extend(judging.output_file.clone().map(|name| (name, Given::OnDisk(None))));
        job.output_file.clone_from(&judging.output_file);
        match &judging.input_file {
            _ if judging.interactor.is_some() || judging.output_only => {}
            // The program gets its own copy, because many programs open their input for writing too.
            Some(name) => drop(files.insert(
                name.clone(),
                Given::OnDisk(Some(input.map_or_else(|| self.runner.blob(case.input), Path::to_owned))),
            )),
            None => job.stdin = Some(input.map_or_else(|| self.runner.input(case.input), |it| Stdin::File(it.into()))),
        }
        job
    }
}

impl Pass {
    pub fn new(report: CaseReport) -> Self {
        Self { report, mark: None, role: "checker", scores: ScoreScale::Share, next_input: None }
    }

    pub fn fail_endless_dialogue(&mut self, with: &BuiltHelper, execution: Execution) {
        let message = format!("the candidate kept the dialogue going until the {} ran out of time", with.role);
        (self.report.verdict, self.report.message) = (Verdict::TimeLimit, Some(message));
        self.report.checker = Some(Box::new(execution));
    }

    pub fn apply_ruling(&mut self, case: &Case, by: &BuiltHelper, execution: Execution, checker_output: CheckerOutput) {
        let report = &mut self.report;
        report.checker = Some(Box::new(execution));
        report.message = checker_output.message.or(report.message.take());
        report.judge_message = checker_output.judge_message.or(report.judge_message.take());
        let is_outright = checker_output.ruling.as_ref().is_ok_and(Ruling::is_outright_rejection);
        let ruling =
            match checker_output.ruling.and_then(|ruling| ruling.for_case(by.helper.scores, case.settings.points)) {
                Ok(ruling) if !ruling.accepted && checker_output.next_input.is_some() => {
                    return blame(report, by.role, "rejected the output, yet asked for another pass");
                }
                Ok(ruling) => ruling,
                Err(fault) => return blame(report, by.role, &fault),
            };
        // A candidate that fails after a dialogue that went well has still failed.
        let was_stopped = report.execution.cause == Cause::DialogueOver;
        if report.verdict != Verdict::Accepted && !was_stopped && !is_outright {
            return;
        }
        if !ruling.accepted {
            report.verdict = Verdict::WrongAnswer;
        }
        if ruling.mark.is_some() || self.mark.is_none() {
            (self.mark, self.role, self.scores) = (ruling.mark, by.role, by.helper.scores);
        }
        self.next_input = checker_output.next_input.or(self.next_input.take());
    }
}

fn blame(report: &mut CaseReport, role: &str, fault: &str) {
    (report.verdict, report.error) = (Verdict::JudgeError, Some(format!("the {role} {fault}")));
}
