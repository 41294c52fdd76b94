//! Judges a whole run: the compile, then every case, spread over the idle slots, and then the score.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use futures_util::future::poll_immediate;
use tokio::task::JoinSet;
use tracing::Instrument;

use super::candidate::CandidateRunner;
use super::case::{CaseJudge, PreparedCandidate};
use super::context::RunContext;
use super::details::DetailBudget;
use super::function::FunctionCandidate;
use super::helper::Helpers;
use super::plan::{Plan, RunKind};
use super::report::{CANCELLED, Findings, JudgedRun};
use super::settings::RunToolchains;
use crate::build::Recipe;
use crate::error::{Context, Error, Result};
use crate::model::{CaseReport, Cause, GroupReport, Limits, ShownCase, Verdict};
use crate::rules::score::{self, Tally};

/// At its start, a run trusts a check of its toolchains that is at most this old. The check at its admission usually is
/// recent enough. At its end, a run always makes a new check.
const MAX_CHECK_AGE: Duration = Duration::from_millis(20);
/// How many cases may have ended while an earlier case is still running. Each holds all of its details until then.
const MAX_EARLY_CASES: usize = 1_000;
/// How often a run that has left slots to other runs checks whether it can have them back.
const ROOM_CHECK_INTERVAL: Duration = Duration::from_millis(50);

static NEXT_SERIES: AtomicU64 = AtomicU64::new(0);

/// What a run reports while it is being judged.
#[derive(Clone)]
pub enum Progress {
    /// This is sent again if the run has to start over. The cases that were sent before then no longer count.
    Started {
        total: usize,
        limits: Limits,
    },
    Case(ShownCase),
}

/// Judges the plan as the run with the id `run`. Every run gets a report, even one that is cancelled.
pub async fn judge(context: &RunContext, run: &str, mut plan: Plan, progress: impl Fn(Progress)) -> JudgedRun {
    let findings = judge_until_stable(context, &mut plan, &progress).await.unwrap_or_else(Findings::failure);
    findings.conclude(run, plan, &context.settings.config)
}

/// The report's digests have to name the blobs and toolchains that were used from the first execution to the last.
/// So the run starts over if any of them has changed meanwhile.
async fn judge_until_stable(context: &RunContext, plan: &mut Plan, progress: &impl Fn(Progress)) -> Result<Findings> {
    let (settings, resources) = (&context.settings, &context.resources);
    let mut resolved = settings.resolve(plan, Instant::now().checked_sub(MAX_CHECK_AGE).unwrap_or_else(Instant::now));
    let mut retries = settings.config.retries;
    loop {
        progress(Progress::Started { total: plan.kind.total(), limits: plan.environment.limits });
        if context.cancel.is_cancelled() {
            return Err(Error::new(CANCELLED));
        }
        let (toolchains, environment) = resolved.map_err(Error::new)?;
        plan.move_to(environment)?;
        let blobs_before = plan.verify_blobs(&resources.blobs)?;
        let (mut findings, losses) = (Findings::default(), resources.temporary.restore());
        findings.error = attempt(context, plan, &toolchains, &mut findings, progress).await.err();

        let mut kept_its_files = context.builds.release() && resources.temporary.restore() == losses;
        match plan.verify_blobs(&resources.blobs) {
            Ok(now) => kept_its_files &= !now.iter().zip(blobs_before).any(|(now, then)| now.was_edited_since(then)),
            Err(error) if findings.error.is_none() => return Err(error),
            Err(_) => return Ok(findings),
        }
        if kept_its_files && settings.still_has(&toolchains) {
            return Ok(findings);
        }
        resolved = settings.resolve(plan, Instant::now());
        match &resolved {
            Ok(_) if retries > 0 => retries -= 1,
            Ok(_) if kept_its_files => return Err(Error::new("the toolchain kept changing during the run")),
            Ok(_) => return Err(Error::new("the run's files in the state folder kept being removed or changed")),
            Err(error) => return Err(Error::new(error)),
        }
    }
}

/// Judges the plan once. `findings` keeps what was found before any error.
async fn attempt(
    context: &RunContext,
    plan: &Plan,
    toolchains: &RunToolchains,
    findings: &mut Findings,
    progress: &impl Fn(Progress),
) -> Result<()> {
    let (toolchain, resources) = (toolchains.get(&plan.language)?, &context.resources);
    let build = plan.kind.judging().build(&plan.language, &toolchain.language);
    let mut recipe =
        Recipe::new(&plan.candidate, &toolchain.language, build, &resources.blobs, &resources.temporary.path)?;
    let signature = plan.kind.judging().signature();
    if let Some((driver, signature)) = toolchain.language.driver.zip(signature.as_ref()) {
        recipe.add_driver(driver, signature, &resources.blobs, &resources.temporary.path)?;
    }
    // The cases have a token of their own, so that stopping them early does not cancel the grader.
    let of_cases = RunContext { cancel: context.cancel.child_token(), ..context.clone() };
    let included =
        build.filter(|build| build.in_working_directory).map(|build| build.files.clone()).unwrap_or_default();
    let mut runner = CandidateRunner { context: of_cases, toolchain: toolchain.clone(), included, deferred: None };
    let (limits, Findings { compile, cases, is_helper_error, output, .. }) =
        (plan.environment.run_limits(), &mut *findings);
    let mut keep = |case: CaseReport| {
        let case = Arc::new(case);
        progress(Progress::Case(ShownCase::Whole(case.clone())));
        cases.push(case);
        context.member.note_progress();
    };
    let (oracle, fail_fast) = match &plan.kind {
        RunKind::Judge { oracle, fail_fast, .. } => (*oracle.clone(), *fail_fast),
        RunKind::Execute(invocation) => {
            if let Some((case, whole)) = runner.run_alone(recipe, invocation, &limits.common, compile).await? {
                *output = whole;
                keep(case);
            }
            return Ok(());
        }
    };
    let candidate = match oracle.judging.harnessed().cloned() {
        Some(function) => PreparedCandidate::Function(
            FunctionCandidate::new(function, toolchain, &recipe, &limits.widest(), !fail_fast, context).await?.into(),
        ),
        None => match runner.build(&recipe, &limits.common, compile).await? {
            Some(executable) => PreparedCandidate::Compiled(executable.into()),
            None => return Ok(()),
        },
    };
    let helpers =
        Helpers::build(&oracle.judging, toolchains, context).await.inspect_err(|_| *is_helper_error = true)?;
    let series = NEXT_SERIES.fetch_add(1, Ordering::Relaxed);
    let is_scored = score::is_scored(&oracle);
    let judge = Arc::new(CaseJudge { runner, oracle, signature, is_scored, candidate, limits, helpers, series });
    let mut known = Cow::Borrowed(&plan.reused);
    // A compile would cost a function task more than everything else, so the compiler runs only to confirm a CE.
    if let PreparedCandidate::Function(candidate) = &judge.candidate {
        let mut may_not_compile = false;
        if judge.oracle.judging.function.as_ref().is_some_and(|function| function.shared_process) {
            // No case can be reused, because each depends on those before it.
            (*known.to_mut(), may_not_compile) = judge.judge_in_sessions(candidate, fail_fast).await?;
        } else if known.is_empty() {
            let first = judge.judge_case(0).await?;
            may_not_compile = first.may_not_compile;
            known.to_mut().insert(0, first.report);
        }
        if may_not_compile && judge.runner.compile(&recipe, &judge.limits.common, compile).await?.is_none() {
            return Ok(());
        }
    }
    let stopped = judge.judge_cases(&known, fail_fast, keep).await;
    if let Some(report) = judge.runner.failed_compile() {
        (findings.compile, findings.cases) = (Some(report), Vec::new());
        return Ok(());
    }
    let stopped = stopped?;
    let is_whole = findings.cases.len() == judge.oracle.cases.len();
    if is_whole && findings.cases.iter().all(|case| case.verdict != Verdict::JudgeError) {
        let grades = judge.grade(&findings.cases, context).await;
        findings.grades = Some(grades.inspect_err(|_| findings.is_helper_error = true)?);
    }
    if is_whole || stopped { Ok(()) } else { Err(Error::new(CANCELLED)) }
}

impl CaseJudge {
    /// Judges the cases, and returns whether a failure stopped the run early. The `known` cases are not executed.
    async fn judge_cases(
        self: &Arc<Self>,
        known: &BTreeMap<usize, CaseReport>,
        fail_fast: bool,
        mut keep: impl FnMut(CaseReport),
    ) -> Result<bool> {
        let (cancel, mut positions) = (&self.runner.context.cancel, 0..self.oracle.cases.len());
        let (mut in_progress, mut early, mut kept) = (JoinSet::new(), BTreeMap::new(), 0);
        let (mut stopped, mut details) = (Ok(false), DetailBudget::default());
        loop {
            let at_once = self.runner.context.member.cases_at_once();
            while in_progress.len() < at_once
                && early.len() < MAX_EARLY_CASES
                && !cancel.is_cancelled()
                && let Some(position) = positions.next()
            {
                if known.get(&position).is_some_and(|report| self.stops(position, report, fail_fast)) {
                    positions = 0..0;
                }
                let mut judge = Box::pin(self.clone().judge_named(position, known.get(&position).cloned()));
                // Each case gets its own task, because comparing blocks. Tasks start in any order, so the case is first
                // polled once here, to take its place in the line for a slot.
                match poll_immediate(&mut judge).await {
                    Some(report) => in_progress.spawn(std::future::ready(report)),
                    None => in_progress.spawn(judge.in_current_span()),
                };
            }
            let joined = match at_once < 2 * self.runner.context.resources.slots.pool.size {
                true => tokio::time::timeout(ROOM_CHECK_INTERVAL, in_progress.join_next()).await,
                false => Ok(in_progress.join_next().await),
            };
            let Ok(joined) = joined else { continue };
            match joined.map(|joined| joined.step("judge a case").flatten()) {
                None => return stopped,
                Some(Ok((position, report))) => {
                    if self.stops(position, &report, fail_fast) {
                        positions = 0..0;
                    }
                    early.insert(position, report);
                }
                Some(Err(error)) => stopped = stopped.and_then(|stopped| stopped.then_some(true).ok_or(error)),
            }
            // Cases after the one that stops the run are left out, so that the report does not depend on the number of
            // slots.
            while let (Ok(false), Some(mut report)) = (&stopped, early.remove(&kept)) {
                if report.execution.cause == Cause::Cancelled && report.execution.evidence.never_started() {
                    stopped = Err(Error::new(CANCELLED));
                    break;
                }
                stopped = Ok(self.stops(kept, &report, fail_fast));
                kept += 1;
                details.apply(&mut report);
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
            None => {
                let report = self.judge_case(position).await?.report;
                self.runner.confirm_compiles(&report.execution).await.map(|()| report)?
            }
        };
        let case = &self.oracle.cases[position];
        Ok((position, CaseReport { name: case.name.clone(), sample: case.sample, ..report }))
    }

    pub(super) fn stops(&self, position: usize, report: &CaseReport, fail_fast: bool) -> bool {
        let counts = || self.oracle.judging.counts(&self.oracle.cases[position].settings.group);
        // A helper's error stops the run, because a checker that hangs would hold a slot for its whole limit on every
        // case.
        report.error.is_some() || (fail_fast && report.verdict != Verdict::Accepted && counts())
    }

    async fn grade(&self, cases: &[Arc<CaseReport>], context: &RunContext) -> Result<(GroupReport, Vec<GroupReport>)> {
        let grades = cases.iter().map(|case| (case.verdict, case.score.unwrap_or(0.0))).collect();
        let mut tally = Tally::new(&self.oracle, grades);
        while let Some((arguments, grades)) = tally.advance() {
            let grader = self.helpers.grader.as_ref().ok_or_else(|| Error::new("a group needs a grader"))?;
            tally.record(grader.grade(&arguments, &grades, context).await?);
        }
        Ok(tally.finish())
    }
}
