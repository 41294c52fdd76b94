//! A run from its start to its findings: the compile, then every case, spread over the idle slots.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::{StreamExt, stream};
use tokio::task::block_in_place;
use tracing::Instrument;

use super::execute::Executed;
use super::program::{Built, Program};
use super::record::{Findings, Judged};
use super::toolchain::Toolchain;
use super::{Errand, Judge, Plan, Task};
use crate::api::Event;
use crate::model::{Admission, Case, CaseReport, Comparison, Digest, Isolation, Verdict};
use crate::rules::compare;
use crate::store::Hold;
use crate::sys::{Context, Error, Result};

/// How much of stderr is kept for a failed case, and for a lone execution.
const CASE_STDERR: usize = 4 << 10;
const LONE_STDERR: usize = 64 << 10;
/// How much of a lone execution's output its report holds. The whole is a blob.
const LONE_STDOUT: u64 = 1 << 20;

const CANCELLED: &str = "the run was cancelled";

/// What every case of a run shares.
struct Shared {
    judge: Arc<Judge>,
    toolchain: Arc<Toolchain>,
    program: Program,
    hold: Arc<Hold>,
    errand: Errand,
}

impl Judge {
    /// Reports `Started` and each `Case` as it goes. Even a cancelled run gets a report.
    pub(super) async fn run(
        self: &Arc<Self>,
        mut plan: Plan,
        admission: &Admission,
        errand: &Errand,
        progress: impl Fn(Event),
    ) -> Judged {
        let (limits, hold) = (plan.environment.limits, Arc::new(self.store.blobs.hold()));
        let started = Event::Started { run: admission.run.clone(), total: admission.total, limits };
        let (mut tools, mut retries) = (errand.settings.tools(&plan.language), errand.settings.config.retries);
        let findings = loop {
            progress(started.clone());
            let used = match tools {
                _ if errand.cancel.is_cancelled() => break Findings::failure(CANCELLED),
                _ if (plan.environment.isolation, errand.settings.config.isolation)
                    == (Isolation::Namespaces, Isolation::None) =>
                {
                    break Findings::failure("it was admitted to run in isolation, and the daemon now has none");
                }
                Ok(tools) => tools,
                Err(fault) => break Findings::failure(fault),
            };
            plan.move_to(used.environment(limits));
            let mut findings = Findings::default();
            findings.error =
                self.attempt((&plan, &used.toolchain, &hold), &mut findings, errand, &progress).await.err();
            // The digest has to name the toolchain that judged, from the first execution to the last.
            tools = errand.settings.tools(&plan.language);
            match &tools {
                Ok(now) if now.toolchain.is_same_as(&used.toolchain) => break findings,
                Ok(_) if retries > 0 => retries -= 1,
                Ok(_) => break Findings::failure("the toolchain kept changing during the run"),
                Err(fault) => break Findings::failure(fault),
            }
        };
        findings.conclude(admission, plan, hold)
    }

    async fn attempt(
        self: &Arc<Self>,
        (plan, toolchain, hold): (&Plan, &Arc<Toolchain>, &Arc<Hold>),
        findings: &mut Findings,
        errand: &Errand,
        progress: &impl Fn(Event),
    ) -> Result<()> {
        let verified = block_in_place(|| plan.blobs().into_iter().try_for_each(|blob| self.store.blobs.verify(blob)));
        verified.map_err(|error| Error(error.to_string()))?;
        let source = self.store.blobs.path(plan.candidate.source());
        let Built { compile, program } =
            self.build(toolchain, (plan.file_name(), &source), &plan.environment.limits, errand).await?;
        findings.compile = compile;
        let Some(program) = program else {
            let judge_failed = findings
                .compile
                .as_ref()
                .is_some_and(|compile| compile.execution.failure() == Some(Verdict::JudgeError));
            return if judge_failed { Ok(()) } else { self.prove(toolchain, errand).await };
        };

        let shared = Arc::new(Shared {
            judge: self.clone(),
            toolchain: toolchain.clone(),
            program,
            hold: hold.clone(),
            errand: Errand { cancel: errand.cancel.child_token(), ..errand.clone() },
        });
        let mut keep = |case: CaseReport| {
            progress(Event::Case(case.clone().into()));
            findings.cases.push(case);
        };
        let (oracle, fail_fast) = match &plan.task {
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
            let judge = async move {
                let report = match reused {
                    Some(report) => report,
                    None => shared.judge_case(&case, comparison).await,
                };
                CaseReport { name: case.name, sample: case.sample, ..report }
            };
            tokio::spawn(judge.in_current_span())
        };
        let not_stopped = |_: &(usize, Case)| std::future::ready(!shared.errand.cancel.is_cancelled());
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
                shared.errand.cancel.cancel();
            }
        }
        if !failed_fast && findings.cases.len() < oracle.cases.len() {
            return Err(Error(CANCELLED.into()));
        }
        Ok(())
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
        let Executed { mut execution, stderr, inspected } = self.judge.execute(&job, &self.errand, inspect).await;
        match execution.failure() {
            None => self.toolchain.proven.store(true, Ordering::Relaxed),
            Some(Verdict::RuntimeError) => {
                if let Err(error) = self.judge.prove(&self.toolchain, &self.errand).await {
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
