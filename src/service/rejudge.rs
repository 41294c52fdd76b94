//! Judges stored work again. A rejudge uses a result's problem as it is now, and a replay repeats a run as it was.

use std::collections::{BTreeMap, HashMap};

use super::caller::Caller;
use super::environments::Environments;
use super::error::{Result, ServiceError};
use super::results::{result, review_of};
use super::runs::Repeat;
use super::standing::{NamedContent, ProblemNow};
use crate::api::{RejudgeRequest, Rejudged, Replayed};
use crate::engine::{Plan, RunKind, Submission};
use crate::model::{Binding, CaseReport, Environment, Oracle, Program, Report, Review, Right, StatedLimits, Verdict};
use crate::model::{Labels, Overrides};
use crate::rules::changes;
use crate::rules::score::is_scored;
use crate::store::{self, StoredRun, Tables};

impl Caller {
    /// Plans a rejudge. The reply is that of a dry run until `Rejudged::conclude` adds the report.
    pub fn plan_rejudge(&self, request: &RejudgeRequest) -> Result<(Repeat, Rejudged)> {
        self.check_isolation()?;
        self.store().read(|tables| {
            let result = result(tables, &request.result)?;
            let review = review_of(tables, &result)?;
            let mut now = ProblemNow::of_review(&self.settings, tables, &review)?;
            let situation =
                now.situation(&review, &Environments::resolved(self, &review.language, &now.oracle.judging))?;
            let standing = now.standing(result, &review, &situation)?;

            // If the candidate's name now refers to other content, that content is judged.
            let as_reviewed = |review: &Review| {
                Ok::<_, ServiceError>(
                    tables.candidate(review.binding.candidate)?.program(&review.source, &review.language),
                )
            };
            let (program, review) = match situation.moved.into_iter().max_by_key(|named| named.since) {
                Some(NamedContent { review: Some(later), .. }) => (as_reviewed(&later)?, later),
                Some(NamedContent { name, content: Some(_), .. }) => {
                    let (old, files) = (as_reviewed(&review)?, now.current.problem.example_files(&name));
                    let entry = old.entry.filter(|entry| files.contains_key(entry));
                    let source = name.rsplit('/').next().unwrap_or_default().to_owned();
                    (Program { files, entry, ..old }, Review { source, ..review })
                }
                _ => (as_reviewed(&review)?, review),
            };
            let limits = now.limits(&review.language, review.overrides())?;
            let (overrides, draft) = (Overrides::of(limits, now.own_limits(&review.language)?), now.current.is_draft());
            let stored = Some((now.current.version.problem, now.current.version.version));
            let mut plan = self.plan(Submission {
                name: review.source,
                program,
                limits,
                allowance: now.allowance,
                kind: RunKind::Judge { oracle: now.oracle.clone().into(), fail_fast: false, stored },
                hold: self.store().blobs.hold(),
            })?;
            if request.reuse {
                plan.reused = reusable(tables, &standing.result.run, &plan, &now.oracle)?;
            }
            let (total, reused) = (now.oracle.cases.len(), plan.reused.len());
            let reply = Rejudged {
                standing,
                total,
                reused,
                new_run: None,
                new_verdict: None,
                new_score: None,
                flipped: false,
                error: None,
            };
            Ok((Repeat { plan, labels: Labels::new(), draft, overrides, trial: None, replay_of: None }, reply))
        })
    }

    /// Plans a replay, and also returns the report of the original run.
    pub fn plan_replay(&self, run: &str) -> Result<(Repeat, Report)> {
        self.check_isolation()?;
        let StoredRun { report, .. } = self.stored_run(run, Right::Inspect)?;
        let submission = self.store().read(|tables| {
            let kind = match report.binding.oracle {
                None => RunKind::Execute(tables.invocation(run)?),
                Some(digest) => {
                    let Oracle { comparison, cases, judging, .. } = tables.oracle(digest)?.named_as_in(&report);
                    let stored = report.problem.clone().zip(report.version);
                    RunKind::Judge {
                        oracle: Oracle::new(comparison, cases, judging).into(),
                        fail_fast: report.was_cut_short(),
                        stored,
                    }
                }
            };
            Ok::<_, ServiceError>(Submission {
                name: report.source.clone(),
                program: tables.candidate(report.binding.candidate)?.program(&report.source, &report.language),
                limits: StatedLimits::default(),
                allowance: tables.environment(report.binding.environment)?.run_limits().into(),
                kind,
                hold: self.store().blobs.hold(),
            })
        })?;
        let plan = self.plan(submission)?;
        plan.blobs().into_iter().for_each(|blob| plan.hold.iter().for_each(|hold| hold.add(blob)));
        let terms = self.store().read(|tables| tables.summary(run))?.and_then(|summary| summary.cohort.terms);
        // The replay has the same source as the original, so it keeps the labels by which that source is erased.
        let (labels, draft, trial) = (report.labels.clone(), report.draft, report.trial.clone());
        let (overrides, replay_of) = (terms.and_then(|terms| terms.overrides), Some(run.to_owned()));
        Ok((Repeat { plan, labels, draft, overrides, trial, replay_of }, report))
    }

    pub fn compare_replay(&self, original: Report, report: Report) -> Result<Replayed> {
        let (old, new) = (original.binding, report.binding);
        let changes = self.store().read(|tables| {
            let mut changes =
                changes::of_environment(&tables.environment(old.environment)?, &tables.environment(new.environment)?);
            if let Some((old, new)) = old.oracle.zip(new.oracle) {
                changes.extend(changes::of_oracle(
                    &tables.oracle(old)?.named_as_in(&report),
                    &tables.oracle(new)?.named_as_in(&report),
                ));
            }
            Ok::<_, ServiceError>(changes)
        })?;
        let differences = changes::of_outcome(&original, &report);
        let same = differences.is_empty() && report.verdict != Verdict::JudgeError;
        Ok(Replayed { original: original.run, same, differences, changes, report })
    }
}

impl Rejudged {
    pub fn conclude(self, report: Report) -> Self {
        let old = &self.standing.result;
        let differs = old.verdict != report.verdict || changes::of_score(old.score, report.score).is_some();
        Self {
            reused: report.cases.iter().filter_map(|case| case.whole()?.reused_from.as_ref()).count(),
            flipped: differs && report.verdict != Verdict::JudgeError,
            new_score: report.score,
            new_run: Some(report.run),
            new_verdict: Some(report.verdict),
            error: report.error,
            ..self
        }
    }
}

/// Returns the cases of `run` that `plan` would only repeat, by their positions in `oracle`.
fn reusable(tables: &Tables<'_>, run: &str, plan: &Plan, oracle: &Oracle) -> Result<BTreeMap<usize, CaseReport>> {
    let report = tables.run(run)?.ok_or_else(|| store::Error::Dangling(format!("the run {run}")))?.report;
    let Binding { candidate, oracle: Some(old), environment } = report.binding else {
        return Ok(BTreeMap::new());
    };
    let (old, then) = (tables.oracle(old)?, tables.environment(environment)?);
    // These inputs affect every case. They include whether the problem is scored, because a case has a score only then.
    let shared = |oracle: &Oracle, environment: &Environment| {
        let checking = Oracle { cases: Vec::new(), judging: oracle.judging.clone(), ..*oracle }.digest();
        (checking, is_scored(oracle), Environment { case_limits: BTreeMap::new(), ..environment.clone() }.digest())
    };
    if candidate != plan.candidate.digest() || shared(&old, &then) != shared(oracle, &plan.environment) {
        return Ok(BTreeMap::new());
    }
    let (then, now) = (then.run_limits(), plan.environment.run_limits());
    let mut judged = HashMap::<_, Vec<_>>::new();
    for (position, (case, shown)) in old.cases.iter().zip(&report.cases).enumerate().rev() {
        judged.entry((case.content(), then.of_case(position))).or_default().extend(shown.whole());
    }
    let carry = |case: &CaseReport| CaseReport {
        reused_from: case.reused_from.clone().or(Some(run.to_owned())),
        ..case.clone()
    };
    // Each execution is reused for only one case, even if two cases have the same content.
    let cases = oracle.cases.iter().enumerate();
    Ok(cases
        .filter_map(|(index, case)| Some((index, carry(judged.get_mut(&(case.content(), now.of_case(index)))?.pop()?))))
        .collect())
}
