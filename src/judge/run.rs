//! A run from its start to its findings: the compile, then every case, spread over the idle slots, then the score.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::poll_immediate;
use tokio::task::{JoinSet, block_in_place};
use tracing::Instrument;

use super::case::{Prepared, Runner, Trial};
use super::function::may_not_compile;
use super::helper::{Ready, start_of};
use super::program::{Built, Executable};
use super::recipe::Recipe;
use super::record::{Findings, Judged};
use super::{Errand, Judge, Plan, Task, Toolbox};
use crate::api::Event;
use crate::model::{Admission, CaseReport, Cause, CompileReport, Digest, GroupReport, Limits, ShownCase, Verdict};
use crate::rules::ruling;
use crate::rules::score::{self, Grade, Tally};
use crate::store::Hold;
use crate::sys::{Context, Error, Result};

/// How much of a lone execution's stderr is kept.
const LONE_STDERR: usize = 64 << 10;
/// How much of a lone execution's output its report holds. The whole is a blob.
const LONE_STDOUT: u64 = 1 << 20;

/// A run starts on a look at its toolchains that is this old, as its admission's mostly is. The look at its end is its own.
const RECENT_LOOK: Duration = Duration::from_millis(20);

pub const CANCELLED: &str = "the run was cancelled";

impl Judge {
    /// Reports `Started` and each `Case` as it goes. Even a cancelled run gets a report.
    pub(super) async fn run(
        self: &Arc<Self>,
        mut plan: Plan,
        admission: &Admission,
        errand: &Errand,
        progress: impl Fn(Event),
    ) -> Judged {
        let (limits, hold) = (plan.environment.run_limits(), self.store.blobs.hold());
        let started = Event::Started { run: admission.run.clone(), total: admission.total, limits: limits.common };
        let judging = plan.task.judging().into_owned();
        let language = plan.language.clone();
        let look = || Toolbox::stocked(&errand.settings, &language, &judging);
        let lately = Instant::now().checked_sub(RECENT_LOOK).unwrap_or_else(Instant::now);
        let mut toolbox = Toolbox::stocked_since(&errand.settings, &language, &judging, lately);
        let mut retries = errand.settings.config.retries;
        let findings = loop {
            progress(started.clone());
            match toolbox.environment(&language, &limits, &judging) {
                _ if errand.cancel.is_cancelled() => break Findings::failure(CANCELLED),
                _ if let Err(error) = plan.check_isolation(errand.settings.config.isolation) => {
                    break Findings::failure(error);
                }
                Ok(environment) => plan.move_to(environment),
                Err(fault) => break Findings::failure(fault),
            }
            let mut findings = Findings::default();
            findings.error = self.attempt((&plan, &toolbox, &hold), &mut findings, errand, &progress).await.err();
            // The digests have to name the blobs and toolchains that judged, from the first execution to the last.
            if findings.error.is_none()
                && let Err(error) = plan.verify_blobs(&self.store.blobs)
            {
                break Findings::failure(error);
            }
            let used = std::mem::replace(&mut toolbox, look());
            match toolbox.environment(&language, &limits, &judging) {
                Ok(_) if toolbox.is_same_as(&used) => break findings,
                Ok(_) if retries > 0 => retries -= 1,
                Ok(_) => break Findings::failure("the toolchain kept changing during the run"),
                Err(fault) => break Findings::failure(fault),
            }
        };
        findings.conclude(admission, plan, hold, &errand.settings.config)
    }

    async fn attempt(
        self: &Arc<Self>,
        (plan, toolbox, hold): (&Plan, &Toolbox, &Hold),
        findings: &mut Findings,
        errand: &Errand,
        progress: &impl Fn(Event),
    ) -> Result<()> {
        plan.verify_blobs(&self.store.blobs)?;
        let toolchain = toolbox.toolchain(&plan.language).map_err(|fault| Error(fault.detail))?;
        let build = plan.task.oracle().and_then(|oracle| oracle.judging.build(&plan.language));
        let recipe = Recipe::new(&plan.candidate, &toolchain.language, build, (&self.store.blobs, &self.temporary))?;
        let own_errand = Errand { cancel: errand.cancel.child_token(), ..errand.clone() };
        let runner = Runner { judge: self.clone(), toolchain: toolchain.clone(), errand: own_errand };
        let (limits, Findings { compile, cases, is_of_a_helper, .. }) = (plan.environment.run_limits(), &mut *findings);
        let mut keep = |case: CaseReport| {
            let case = Arc::new(case);
            progress(Event::Case(ShownCase::Whole(case.clone())));
            cases.push(case);
        };
        let (oracle, fail_fast) = match &plan.task {
            Task::Judge { oracle, fail_fast, .. } => (*oracle.clone(), *fail_fast),
            Task::Execute { stdin } => {
                if let Some(candidate) = runner.compile(&recipe, &limits.common, compile).await? {
                    keep(runner.execute_alone(&candidate, *stdin, hold).await);
                }
                return Ok(());
            }
        };
        let candidate = match oracle.judging.function.clone() {
            Some(function) => Prepared::Harnessed(self.harness(function, &recipe, &limits.widest(), errand).await?),
            None => match runner.compile(&recipe, &limits.common, compile).await? {
                Some(executable) => Prepared::Compiled(executable),
                None => return Ok(()),
            },
        };
        let helpers =
            self.build_helpers(&oracle.judging, toolbox, errand).await.inspect_err(|_| *is_of_a_helper = true)?;
        let is_scored = score::is_scored(&oracle);
        let trial = Arc::new(Trial { runner, oracle, is_scored, candidate, limits, helpers });
        let mut known = Cow::Borrowed(&plan.reused);
        // A compile would cost a function task more than all the rest, so it is only there to confirm a CE.
        if matches!(trial.candidate, Prepared::Harnessed(_)) && known.is_empty() {
            let first = trial.judge_case(0).await?;
            if may_not_compile(&first) && trial.runner.compile(&recipe, &trial.limits.common, compile).await?.is_none()
            {
                return Ok(());
            }
            known.to_mut().insert(0, first);
        }
        let stopped = trial.judge_cases(&known, fail_fast, keep).await?;
        let is_whole = findings.cases.len() == trial.oracle.cases.len();
        if is_whole && findings.cases.iter().all(|case| case.verdict != Verdict::JudgeError) {
            let grades = trial.grade(&findings.cases, errand).await;
            findings.grades = Some(grades.inspect_err(|_| findings.is_of_a_helper = true)?);
        }
        if is_whole || stopped { Ok(()) } else { Err(Error(CANCELLED.into())) }
    }
}

impl Trial {
    /// Gives whether a failure stopped it. The `known` cases are not executed.
    async fn judge_cases(
        self: &Arc<Self>,
        known: &BTreeMap<usize, CaseReport>,
        fail_fast: bool,
        mut keep: impl FnMut(CaseReport),
    ) -> Result<bool> {
        let (cancel, mut positions) = (&self.runner.errand.cancel, 0..self.oracle.cases.len());
        let (mut going, mut early, mut kept) = (JoinSet::new(), BTreeMap::new(), 0);
        let mut stopped = Ok(false);
        loop {
            // Twice the slots, so that the next case is prepared while one runs.
            while going.len() < 2 * self.runner.judge.slots()
                && !cancel.is_cancelled()
                && let Some(position) = positions.next()
            {
                let mut judge = Box::pin(self.clone().judge_named(position, known.get(&position).cloned()));
                // Each is a task of its own, since comparing blocks. Tasks start in any order, so
                // it first takes its place in line from here.
                match poll_immediate(&mut judge).await {
                    Some(report) => going.spawn(std::future::ready(report)),
                    None => going.spawn(judge.in_current_span()),
                };
            }
            match going.join_next().await.map(|joined| joined.step("judge a case").flatten()) {
                None => return stopped,
                Some(Ok((position, report))) => {
                    if self.stops(position, &report, fail_fast) {
                        positions = 0..0;
                    }
                    early.insert(position, report);
                }
                Some(Err(error)) => stopped = stopped.and_then(|stopped| stopped.then_some(true).ok_or(error)),
            }
            // Cases after the one that stops it are left out, so the report does not depend on the slots.
            while let (Ok(false), Some(report)) = (&stopped, early.remove(&kept)) {
                if report.execution.cause == Cause::Cancelled && report.execution.evidence.never_started() {
                    stopped = Err(Error(CANCELLED.into()));
                    break;
                }
                stopped = Ok(self.stops(kept, &report, fail_fast));
                kept += 1;
                keep(report);
            }
            if !matches!(stopped, Ok(false)) {
                cancel.cancel();
            }
        }
    }

    async fn judge_named(self: Arc<Self>, position: usize, reused: Option<CaseReport>) -> Result<(usize, CaseReport)> {
        let report = match reused {
            Some(report) => report,
            None => self.judge_case(position).await?,
        };
        let case = &self.oracle.cases[position];
        Ok((position, CaseReport { name: case.name.clone(), sample: case.sample, ..report }))
    }

    fn stops(&self, position: usize, report: &CaseReport, fail_fast: bool) -> bool {
        let counts = || self.oracle.judging.counts(&self.oracle.cases[position].settings.group);
        // A checker that hangs would hold a slot for its whole limit on every case.
        report.error.is_some() || (fail_fast && report.verdict != Verdict::Accepted && counts())
    }

    async fn grade(&self, cases: &[Arc<CaseReport>], errand: &Errand) -> Result<(GroupReport, Vec<GroupReport>)> {
        let grades = cases.iter().map(|case| (case.verdict, case.score.unwrap_or(0.0))).collect();
        let mut tally = Tally::new(&self.oracle, grades);
        while let Some((arguments, grades)) = tally.advance() {
            let grader = self.helpers.grader.as_ref().ok_or_else(|| Error("a group needs a grader".into()))?;
            tally.record(self.runner.judge.ask_grader(grader, &arguments, &grades, errand).await?);
        }
        Ok(tally.finish())
    }
}

impl Judge {
    async fn ask_grader(
        &self,
        grader: &Ready,
        arguments: &[String],
        grades: &[Grade],
        errand: &Errand,
    ) -> Result<Grade> {
        let lines: String = grades.iter().map(|&(verdict, score)| ruling::for_grader(verdict, score)).collect();
        let input = tempfile::Builder::new()
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))
            .tempfile_in(&self.temporary)
            .and_then(|file| fs::write(&file, lines).map(|()| file))
            .step("write the grader's input")?;
        let job = grader.grader_job(input.path().to_owned(), arguments);
        let executed = self.execute(&job, errand, |output, _| start_of(output)).await;
        let graded = Ready::status(&executed.execution).and_then(|status| match status {
            0 => ruling::of_grader(&executed.inspected.unwrap_or_default()),
            _ => Err(format!("exited with status {status}")),
        });
        graded.map_err(|fault| Error(format!("the grader {fault}\n{}", executed.stderr).trim_end().to_owned()))
    }
}

impl Runner {
    /// `None` if the compile failed.
    async fn compile(
        &self,
        recipe: &Recipe,
        limits: &Limits,
        report: &mut Option<CompileReport>,
    ) -> Result<Option<Executable>> {
        let Built { compile, executable } = self.judge.build(&self.toolchain, recipe, limits, &self.errand).await?;
        let judge_failed = compile.as_ref().is_some_and(|it| it.execution.failure() == Some(Verdict::JudgeError));
        *report = compile;
        if executable.is_none() && !judge_failed {
            self.judge.prove(&self.toolchain, &self.errand).await?;
        }
        Ok(executable)
    }

    async fn execute_alone(&self, candidate: &Executable, stdin: Option<Digest>, hold: &Hold) -> CaseReport {
        let blobs = &self.judge.store.blobs;
        let keep = |mut output: &File, _| {
            let mut start = Vec::new();
            output.take(LONE_STDOUT).read_to_end(&mut start)?;
            output.rewind()?;
            // However brief it is, this waits for the disk.
            let digest = block_in_place(|| blobs.add(output, hold)).map_err(io::Error::other)?;
            Ok((String::from_utf8_lossy(&start).into_owned(), digest))
        };
        let (report, output) =
            self.execute(&candidate.job(stdin.map(|input| blobs.path(input)), LONE_STDERR), keep).await;
        let (stdout, stdout_digest) = output.unzip();
        CaseReport { name: "exec".to_owned(), stdout, stdout_digest, ..report }
    }
}
