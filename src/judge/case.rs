//! One case, from the candidate's execution to a verdict and a score (docs/judging.md).

use std::fs::{File, Permissions};
use std::io::{self, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use tempfile::TempDir;

use super::execute::Executed;
use super::function::Harnessed;
use super::helper::{Brief, Heard, Helpers, Ready, start_of};
use super::program::Executable;
use super::toolchain::Toolchain;
use super::{Errand, Judge};
use crate::exec::{Eof, Job, Outcome};
use crate::model::{
    Case, CaseReport, Cause, Comparison, Convention, Execution, Limits, Mode, Oracle, RunLimits, Scores, Verdict,
};
use crate::rules::ruling::{Mark, Ruling};
use crate::rules::{attribute, compare, score};
use crate::sandbox::Given;
use crate::sys::{Context, Result};

/// How much of stderr is kept for a failed case.
const STDERR: usize = 4 << 10;

/// A compiled candidate, and the errand that it is executed on.
pub struct Runner {
    pub judge: Arc<Judge>,
    pub toolchain: Arc<Toolchain>,
    pub errand: Errand,
}

/// What every case of a run shares.
pub struct Trial {
    pub runner: Runner,
    pub oracle: Oracle,
    pub is_scored: bool,
    pub candidate: Prepared,
    pub limits: RunLimits,
    pub helpers: Helpers,
}

pub enum Prepared {
    Compiled(Executable),
    Harnessed(Harnessed),
}

/// One execution of the candidate, and what was made of it.
struct Pass {
    report: CaseReport,
    mark: Option<Mark>,
    /// The helper that had the last word, and how its marks are meant.
    role: &'static str,
    scores: Scores,
    next_input: Option<PathBuf>,
}

impl Runner {
    /// The report says AC after any clean exit. What `inspect` found is for the caller to weigh.
    pub async fn execute<T>(
        &self,
        job: &Job,
        inspect: impl Fn(&File, bool) -> io::Result<T>,
    ) -> (CaseReport, Option<T>) {
        let Executed { execution, stderr, inspected } = self.judge.execute(job, &self.errand, inspect).await;
        (self.report(execution, stderr, &job.command.limits).await, inspected)
    }

    pub async fn report(&self, mut execution: Execution, stderr: String, limits: &Limits) -> CaseReport {
        match execution.failure() {
            None => self.toolchain.proven.store(true, Ordering::Relaxed),
            Some(Verdict::RuntimeError) => {
                if let Err(error) = self.judge.prove(&self.toolchain, &self.errand).await {
                    execution.disown(error, limits);
                }
            }
            Some(_) => {}
        }
        CaseReport::new(execution.failure().unwrap_or(Verdict::Accepted), execution, stderr)
    }
}

impl Trial {
    pub async fn judge_case(&self, position: usize) -> Result<CaseReport> {
        let (case, limits) = (&self.oracle.cases[position], self.limits.of_case(position));
        let Pass { mut report, mark, role, scores, .. } = match &self.candidate {
            Prepared::Harnessed(candidate) => Pass::new(Box::pin(self.tested(candidate, case, &limits, STDERR)).await?),
            Prepared::Compiled(candidate) => match candidate.job_within(&self.runner.toolchain, &limits, STDERR)? {
                job if self.oracle.judging.compares() => self.compared(case, job).await,
                job => self.passes(case, job).await?,
            },
        };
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
        report.stderr.take_if(|stderr| stderr.is_empty() || report.verdict == Verdict::Accepted);
        Ok(report)
    }

    async fn compared(&self, case: &Case, job: Job) -> Pass {
        let (comparison, answer) = (case.settings.comparison.unwrap_or(self.oracle.comparison), self.blob(case.answer));
        let check = |mut output: &File, clean: bool| {
            let difference = if clean { compare(&comparison, output, File::open(&answer)?)? } else { None };
            let may_be_spacing =
                difference.is_some() && matches!(comparison.mode, Mode::Lines | Mode::StrictLines | Mode::TrimEnd);
            output.rewind()?;
            let by_tokens = Comparison::from(Mode::Tokens);
            Ok((difference, may_be_spacing && compare(&by_tokens, output, File::open(&answer)?)?.is_none()))
        };
        let (mut report, found) = self.runner.execute(&self.job(case, job, self.blob(case.input)), check).await;
        if let Some((Some(difference), is_spacing)) = found {
            (report.verdict, report.difference) = (Verdict::WrongAnswer, Some(difference));
            report.message = is_spacing.then(|| "a presentation error: only the spacing differs".to_owned());
        }
        Pass::new(report)
    }

    async fn passes(&self, case: &Case, job: Job) -> Result<Pass> {
        let temporary = &self.runner.judge.temporary;
        let desk = TempDir::new_in(temporary).on("create a folder in", temporary)?;
        let (most, mut input, mut slowest) = (self.oracle.judging.passes, self.blob(case.input), None::<Execution>);
        for number in 1.. {
            let mut pass =
                self.pass(case, self.job(case, job.clone(), input.clone()), &input, (desk.path(), number)).await?;
            let report = &mut pass.report;
            report.passes = most.map(|_| number);
            if report.verdict == Verdict::Accepted {
                slowest.take_if(|slowest| slowest.cpu_ms <= report.execution.cpu_ms);
                report.execution = slowest.get_or_insert_with(|| report.execution.clone()).clone();
            }
            match (pass.next_input.take(), report.verdict) {
                (Some(next), Verdict::Accepted) if number < most.unwrap_or(1) => {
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

    /// Each helper's working directory is kept on the desk, under the pass's number and its own.
    async fn pass(&self, case: &Case, job: Job, input: &Path, (desk, number): (&Path, u32)) -> Result<Pass> {
        let (answer, place) = (self.blob(case.answer), |number: u32, who: usize| desk.join(format!("{number}.{who}")));
        let brief =
            Brief { input, answer: &answer, output: None, arguments: &case.settings.checker_arguments, earlier: None };
        let (mut pass, output) = match &self.helpers.interactor {
            Some(interactor) => {
                let earlier = place(number - 1, 0);
                let arguments = if interactor.helper.convention == Convention::Kattis { brief.arguments } else { &[] };
                let brief = Brief { earlier: Some(&earlier), arguments, ..brief };
                self.dialogue(case, job, interactor, interactor.job(&brief, &place(number, 0))).await
            }
            None => {
                let output = desk.join("output");
                let save = |mut from: &File, clean: bool| match clean {
                    true => io::copy(&mut from, &mut File::create(&output)?).map(drop),
                    false => Ok(()),
                };
                (Pass::new(self.runner.execute(&job, save).await.0), output)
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
            let job = checker.job(&Brief { output: Some(&output), earlier: Some(&earlier), ..brief }, &folder);
            let Executed { execution, stderr, inspected } =
                self.runner.judge.execute(&job, &self.runner.errand, |stdout, _| start_of(stdout)).await;
            let heard = checker.hear(&execution, (&inspected.unwrap_or_default(), &stderr), &folder);
            pass.weigh(case, checker, execution, heard);
        }
        Ok(pass)
    }

    /// Gives the file that the interactor wrote for a checker too.
    async fn dialogue(&self, case: &Case, job: Job, interactor: &Ready, other: Job) -> (Pass, PathBuf) {
        let (limits, folder) = (job.command.limits, other.collect_into.clone().unwrap_or_default());
        let settles = |Outcome { evidence, stderr }: &Outcome, limits: &Limits| {
            let status = evidence.exit_code.filter(|_| attribute(evidence, limits) == Cause::Exited);
            !status.is_some_and(|status| interactor.ruling(status, stderr).is_ok_and(|it| !it.is_outright_rejection()))
        };
        let [own, its] =
            self.runner.judge.converse([job, other], Eof::AtACleanExit, &self.runner.errand, settles).await;
        let mut pass = Pass::new(self.runner.report(own.execution, own.stderr, &limits).await);
        let heard = interactor.hear(&its.execution, ("", &its.stderr), &folder);
        let output = heard.output.clone();
        match (pass.report.verdict, its.execution.cause) {
            (Verdict::JudgeError, _) => {}
            // It found no fault with all that the candidate wrote before it failed.
            (_, Cause::DialogueOver) => pass.report.checker = Some(Box::new(its.execution)),
            _ => pass.weigh(case, interactor, its.execution, heard),
        }
        (pass, output)
    }

    fn job(&self, case: &Case, mut job: Job, input: PathBuf) -> Job {
        let (judging, files) = (&self.oracle.judging, &mut job.command.files);
        job.command.arguments.extend(case.settings.arguments.iter().cloned());
        files.extend(self.files_of(case));
        files.extend(judging.output_file.clone().map(|name| (name, Given::OnDisk(None))));
        job.output_file.clone_from(&judging.output_file);
        match &judging.input_file {
            _ if judging.interactor.is_some() => {}
            // Many programs open their input for writing too.
            Some(name) => drop(files.insert(name.clone(), Given::OnDisk(Some(input)))),
            None => job.stdin = Some(input),
        }
        job
    }

    /// Those that the candidate finds in its working directory.
    pub(super) fn files_of(&self, case: &Case) -> impl Iterator<Item = (String, Given)> {
        case.settings.files.iter().map(|(name, content)| (name.clone(), Given::ReadOnly(self.blob(*content))))
    }

    pub(super) fn blob(&self, digest: crate::model::Digest) -> PathBuf {
        self.runner.judge.store.blobs.path(digest)
    }
}

impl Pass {
    fn new(report: CaseReport) -> Self {
        Self { report, mark: None, role: "checker", scores: Scores::Share, next_input: None }
    }

    fn weigh(&mut self, case: &Case, by: &Ready, execution: Execution, heard: Heard) {
        let report = &mut self.report;
        report.checker = Some(Box::new(execution));
        report.message = heard.message.or(report.message.take());
        report.judge_message = heard.judge_message.or(report.judge_message.take());
        let is_outright = heard.ruling.as_ref().is_ok_and(Ruling::is_outright_rejection);
        let ruling = match heard.ruling.and_then(|ruling| ruling.for_case(by.helper.scores, case.settings.points)) {
            Ok(ruling) if !ruling.accepted && heard.next_input.is_some() => {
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
        self.next_input = heard.next_input.or(self.next_input.take());
    }
}

fn blame(report: &mut CaseReport, role: &str, fault: &str) {
    (report.verdict, report.error) = (Verdict::JudgeError, Some(format!("the {role} {fault}")));
}
