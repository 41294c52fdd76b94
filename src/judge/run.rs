//! A run from start to stored report: the compile, then every case, spread over the idle slots.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::execute::Executed;
use super::program::{Built, Program};
use super::toolchain::Toolchain;
use super::{Judge, Plan, Task, host};
use crate::api::Event;
use crate::model::{Binding, Case, CaseReport, Comparison, CompileReport, Digest, Report, Verdict};
use crate::rules::{compare, overall};
use crate::store::{self, Admission, Hold, Record};
use crate::sys::{Context, Error, Result};

/// How much of stderr is kept for a failed case, and for a lone execution.
const CASE_STDERR: usize = 4 << 10;
const LONE_STDERR: usize = 64 << 10;
/// How much of a lone execution's output its report holds. The whole is a blob.
const LONE_STDOUT: u64 = 1 << 20;

/// What judging found, before it is bound and stored.
#[derive(Default)]
struct Findings {
    compile: Option<CompileReport>,
    cases: Vec<CaseReport>,
    /// A failure of the judge's that belongs to no one execution.
    error: Option<Error>,
}

/// What every case of a run shares.
struct Shared {
    judge: Arc<Judge>,
    toolchain: Arc<Toolchain>,
    program: Program,
    hold: Arc<Hold>,
    cancel: CancellationToken,
}

impl Judge {
    /// Reports `Started` and each `Case` as it goes. Even a cancelled run is stored.
    pub async fn run(
        self: &Arc<Self>,
        mut plan: Plan,
        admission: Admission,
        cancel: &CancellationToken,
        progress: impl Fn(Event),
    ) -> std::result::Result<Report, store::Error> {
        let turn = cancel.run_until_cancelled(self.turns.acquire()).await;
        let mut retries = self.config.retries;
        let findings = loop {
            progress(Event::Started {
                run: admission.run.clone(),
                total: plan.submission.task.total(),
                limits: plan.limits,
            });
            let mut findings = Findings::default();
            findings.error = self.attempt(&plan, &mut findings, cancel, &progress).await.err();
            // The digest has to name the toolchain that judged, from the first execution to the last.
            match self.toolchain(&plan.tools.language) {
                Ok(now) if now.is_same_as(&plan.tools.toolchain) => break findings,
                Ok(now) if retries > 0 => {
                    (plan.tools.toolchain, retries) = (now, retries - 1);
                    plan.reused.clear();
                }
                Ok(_) => {
                    break Findings {
                        error: Some(Error("the toolchain kept changing during the run".into())),
                        ..Findings::default()
                    };
                }
                Err(error) => break Findings { error: Some(error), ..Findings::default() },
            }
        };
        let abandoned = turn.is_some() && cancel.is_cancelled();
        block_in_place(|| self.record(&admission, plan, findings, abandoned))
    }

    async fn attempt(
        self: &Arc<Self>,
        plan: &Plan,
        findings: &mut Findings,
        cancel: &CancellationToken,
        progress: &impl Fn(Event),
    ) -> Result<()> {
        let verified = block_in_place(|| plan.submission.blobs().try_for_each(|blob| self.store.blobs.verify(blob)));
        verified.map_err(|error| Error(error.to_string()))?;
        let (source, toolchain) = (self.store.blobs.path(plan.submission.source), &plan.tools.toolchain);
        let Built { compile, program } =
            self.build(toolchain, (&plan.file_name, &source), &plan.limits, cancel).await?;
        findings.compile = compile;
        let Some(program) = program else {
            let judge_failed = findings
                .compile
                .as_ref()
                .is_some_and(|compile| compile.execution.failure() == Some(Verdict::JudgeError));
            return if judge_failed { Ok(()) } else { self.prove(toolchain, cancel).await };
        };

        let shared = Arc::new(Shared {
            judge: self.clone(),
            toolchain: toolchain.clone(),
            program,
            hold: plan.submission.hold.clone(),
            cancel: cancel.child_token(),
        });
        let mut keep = |case: CaseReport| {
            progress(Event::Case(case.clone().into()));
            findings.cases.push(case);
        };
        let (oracle, fail_fast) = match &plan.submission.task {
            Task::Judge { oracle, fail_fast, .. } => (oracle, *fail_fast),
            Task::Execute { stdin } => {
                keep(shared.execute_alone(*stdin).await);
                return Ok(());
            }
        };
        // Each is a task of its own, since comparing blocks. The reports still come in order.
        let start = |(index, case): (usize, Case)| {
            let reused = plan.reused.get(&index).cloned();
            let (shared, comparison) = (shared.clone(), oracle.comparison);
            tokio::spawn(async move {
                let report = match reused {
                    Some(report) => report,
                    None => shared.judge_case(&case, comparison).await,
                };
                CaseReport { name: case.name, sample: case.sample, ..report }
            })
        };
        let not_stopped = |_: &(usize, Case)| std::future::ready(!shared.cancel.is_cancelled());
        let cases = stream::iter(oracle.cases.clone().into_iter().enumerate());
        let mut reports = cases.take_while(not_stopped).map(start).buffered(self.slots());
        let mut failed_fast = false;
        while let Some(report) = reports.next().await {
            let report = report.step("judge a case")?;
            // Later cases that had already started are left out, so the report does not depend on the slots.
            if !failed_fast {
                failed_fast = fail_fast && report.verdict != Verdict::Accepted;
                keep(report);
            }
            if failed_fast {
                shared.cancel.cancel();
            }
        }
        if !failed_fast && findings.cases.len() < oracle.cases.len() {
            return Err(Error("the run was cancelled".into()));
        }
        Ok(())
    }

    /// `abandoned` is whether it was cancelled after it started. Otherwise a JE costs no attempt.
    fn record(
        &self,
        admission: &Admission,
        plan: Plan,
        findings: Findings,
        abandoned: bool,
    ) -> std::result::Result<Report, store::Error> {
        let environment = plan.environment();
        let Plan { submission, tools, limits, candidate, .. } = plan;
        let Findings { compile, cases, error } = findings;
        let compiled = compile.iter().map(|compile| &compile.execution);
        let judge_failure = compiled
            .clone()
            .chain(cases.iter().map(|case| &case.execution))
            .find(|execution| execution.failure() == Some(Verdict::JudgeError));
        let error = error.map(|error| error.0).or_else(|| judge_failure.map(|execution| execution.explanation.clone()));
        let verdict = match compiled.clone().any(|execution| execution.failure().is_some()) {
            _ if error.is_some() => Verdict::JudgeError,
            true => Verdict::CompileError,
            false => overall(cases.iter().map(|case| case.verdict)),
        };

        let oracle = submission.task.oracle();
        let (input, stored) = match &submission.task {
            Task::Execute { stdin } => (*stdin, None),
            Task::Judge { stored, .. } => (None, stored.clone()),
        };
        let (problem, version) = stored.unzip();
        let report = Report {
            run: admission.run.clone(),
            verdict,
            passed: cases.iter().filter(|case| case.verdict == Verdict::Accepted).count(),
            total: submission.task.total(),
            binding: Binding::of(&candidate, oracle, &environment),
            problem,
            version,
            budget: admission.budget.clone(),
            enforcement: environment.enforcement,
            isolation: environment.isolation,
            source: submission.name,
            language: tools.language,
            toolchain: environment.toolchain.clone(),
            limits,
            comparison: oracle.map(|oracle| oracle.comparison),
            compile,
            cases: cases.into_iter().map(Into::into).collect(),
            error,
            provenance: host::provenance(),
        };
        let costs_attempt = abandoned || verdict != Verdict::JudgeError;
        let record =
            Record { report: &report, candidate: &candidate, oracle, input, environment: &environment, costs_attempt };
        self.store.write(|tables| tables.add_run(admission, &record))?;
        tracing::info!(run = report.run, %verdict, passed = report.passed, total = report.total, language = report.language, "judged");
        Ok(report)
    }
}

impl Shared {
    async fn judge_case(&self, case: &Case, comparison: Comparison) -> CaseReport {
        let answer = self.judge.store.blobs.path(case.answer);
        let check =
            |output: &File, clean| if clean { compare(&comparison, output, File::open(&answer)?) } else { Ok(None) };
        let (mut report, difference) = self.execute(case.name.clone(), Some(case.input), CASE_STDERR, check).await;
        report.difference = difference.flatten();
        if report.difference.is_some() {
            report.verdict = Verdict::WrongAnswer;
        }
        report.stderr.take_if(|stderr| stderr.is_empty() || report.verdict == Verdict::Accepted);
        report
    }

    async fn execute_alone(&self, stdin: Option<Digest>) -> CaseReport {
        let keep = |mut output: &File, _| {
            let mut start = Vec::new();
            output.take(LONE_STDOUT).read_to_end(&mut start)?;
            output.rewind()?;
            Ok((
                String::from_utf8_lossy(&start).into_owned(),
                self.judge.store.blobs.add(output, &self.hold).map_err(io::Error::other)?,
            ))
        };
        let (mut report, output) = self.execute("exec".to_owned(), stdin, LONE_STDERR, keep).await;
        (report.stdout, report.stdout_digest) = output.unzip();
        report
    }

    /// The report says AC after any clean exit. What `inspect` found is for the caller to weigh.
    async fn execute<T>(
        &self,
        name: String,
        input: Option<Digest>,
        stderr_tail: usize,
        inspect: impl Fn(&File, bool) -> io::Result<T>,
    ) -> (CaseReport, Option<T>) {
        let job = self.program.job(input.map(|input| self.judge.store.blobs.path(input)), stderr_tail);
        let Executed { mut execution, stderr, inspected } = self.judge.execute(&job, &self.cancel, inspect).await;
        match execution.failure() {
            None => drop(self.toolchain.proven.set(())),
            Some(Verdict::RuntimeError) => {
                if let Err(error) = self.judge.prove(&self.toolchain, &self.cancel).await {
                    execution.disown(error, &job.command.limits);
                }
            }
            Some(_) => {}
        }
        let verdict = execution.failure().unwrap_or(Verdict::Accepted);
        (
            CaseReport {
                name,
                verdict,
                execution,
                difference: None,
                stderr: Some(stderr),
                stdout: None,
                stdout_digest: None,
                sample: false,
                reused_from: None,
            },
            inspected,
        )
    }
}
