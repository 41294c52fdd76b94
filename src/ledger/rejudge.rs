//! Executes again what is stored: a result against its problem as it is now, or a run as it was.

use std::collections::{BTreeMap, HashMap};

use super::Ledger;
use super::present::{Named, Now};
use super::results::{result, review_of};
use crate::api::{Fault, RejudgeRequest, Rejudged, Replayed};
use crate::judge::{Plan, Submission, Task};
use crate::model::{Binding, CaseReport, Oracle, Report, Review, Right, Verdict};
use crate::rules::changes;
use crate::store::{self, StoredRun, Tables};

impl Ledger {
    /// Plans the run. The reply is that of a dry run, until `Rejudged::conclude` has the report.
    pub fn plan_rejudge(&self, request: &RejudgeRequest) -> Result<(Plan, Rejudged), Fault> {
        self.check_isolation()?;
        self.store().read(|tables| {
            let result = result(tables, &request.result)?;
            let review = review_of(tables, &result)?;
            let mut now = Now::of(&self.settings, tables, &result.problem)?;
            let situation = now.situation(&review, &self.settings.tools(&review.language))?;
            let standing = now.standing(result, &review, &situation)?;

            // A name stands for what it holds now.
            let review = match situation.moved.into_iter().max_by_key(|named| named.since) {
                Some(Named { review: Some(later), .. }) => later,
                Some(Named { name, content: Some(content), .. }) => {
                    Review { source: name.rsplit('/').next().unwrap_or_default().to_owned(), content, ..review }
                }
                _ => review,
            };
            let limits = now.limits(&review)?;
            let Review { source: name, content: source, language, .. } = review;
            let stored = Some((now.current.version.problem, now.current.version.version));
            let mut plan = self.settings.plan(Submission {
                name,
                source,
                language: Some(language),
                limits,
                task: Task::Judge { oracle: now.oracle.clone(), fail_fast: false, stored },
                hold: self.store().blobs.hold(),
            })?;
            if request.reuse {
                plan.reused = reusable(tables, &standing.result.run, &plan, &now.oracle)?;
            }
            let (total, reused) = (now.oracle.cases.len(), plan.reused.len());
            let reply =
                Rejudged { standing, total, reused, new_run: None, new_verdict: None, flipped: false, error: None };
            Ok((plan, reply))
        })
    }

    /// Gives the original's report with the plan.
    pub fn plan_replay(&self, run: &str) -> Result<(Plan, Report), Fault> {
        self.check_isolation()?;
        let StoredRun { report, input, .. } = self.stored_run(run, Right::Inspect)?;
        let submission = self.store().read(|tables| {
            let task = match report.binding.oracle {
                None => Task::Execute { stdin: input },
                Some(digest) => {
                    let Oracle { comparison, cases, .. } = tables.oracle(digest)?.named_as_in(&report);
                    let stored = report.problem.clone().zip(report.version);
                    Task::Judge { oracle: Oracle::new(comparison, cases), fail_fast: report.was_cut_short(), stored }
                }
            };
            Ok::<_, Fault>(Submission {
                name: report.source.clone(),
                source: tables.candidate(report.binding.candidate)?.source(),
                language: Some(report.language.clone()),
                limits: report.limits.into(),
                task,
                hold: self.store().blobs.hold(),
            })
        })?;
        let plan = self.settings.plan(submission)?;
        plan.blobs().into_iter().for_each(|blob| plan.hold.iter().for_each(|hold| hold.add(blob)));
        Ok((plan, report))
    }

    pub fn compare_replay(&self, original: Report, report: Report) -> Result<Replayed, Fault> {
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
            Ok::<_, Fault>(changes)
        })?;
        let differences = changes::of_outcome(&original, &report);
        let same = differences.is_empty() && report.verdict != Verdict::JudgeError;
        Ok(Replayed { original: original.run, same, differences, changes, report })
    }
}

impl Rejudged {
    pub fn conclude(self, report: Report) -> Self {
        Self {
            reused: report.cases.iter().filter_map(|case| case.whole()?.reused_from.as_ref()).count(),
            flipped: ![self.standing.result.verdict, Verdict::JudgeError].contains(&report.verdict),
            new_run: Some(report.run),
            new_verdict: Some(report.verdict),
            error: report.error,
            ..self
        }
    }
}

/// The cases of `run` that `plan` would only repeat, by their positions in `oracle`.
fn reusable(
    tables: &Tables<'_>,
    run: &str,
    plan: &Plan,
    oracle: &Oracle,
) -> Result<BTreeMap<usize, CaseReport>, Fault> {
    let report = tables.run(run)?.ok_or_else(|| store::Error::Dangling(format!("the run {run}")))?.report;
    let Binding { candidate, oracle: Some(old), environment } = report.binding else {
        return Ok(BTreeMap::new());
    };
    let old = tables.oracle(old)?;
    // The digest of an oracle with no cases is that of its comparison.
    let comparison = |oracle: &Oracle| Oracle { cases: Vec::new(), ..*oracle }.digest();
    if (candidate, environment, comparison(&old))
        != (plan.candidate.digest(), plan.environment.digest(), comparison(oracle))
    {
        return Ok(BTreeMap::new());
    }
    let mut judged = HashMap::<_, Vec<_>>::new();
    for (case, shown) in old.cases.iter().zip(&report.cases).rev() {
        judged.entry(case.blobs()).or_default().extend(shown.whole());
    }
    let carry = |case: &CaseReport| CaseReport {
        reused_from: case.reused_from.clone().or(Some(run.to_owned())),
        ..case.clone()
    };
    // One execution stands for one case, even where two cases have the same content.
    let cases = oracle.cases.iter().enumerate();
    Ok(cases.filter_map(|(index, case)| Some((index, carry(judged.get_mut(&case.blobs())?.pop()?)))).collect())
}
