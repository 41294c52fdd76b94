//! Accepts runs as results, and says which results are still valid.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::caller::Caller;
use super::checks::{check_label, check_length, check_stored};
use super::environments::Environments;
use super::error::{Missing, Result, ServiceError};
use super::paging::PageRequest;
use super::standing::{ProblemNow, ReviewState, briefly, reviewed_oracle, reviewed_version, revocation};
use crate::api::{AcceptOutcome, Acceptance, Explanation, Selection, Standing, Standings};
use crate::model::{Accepted, AuditInfo, HistoryEvent, Reason, Report, Review, State};
use crate::rules::accept::{Claim, ClaimedRun, is_duplicate, objections};
use crate::rules::changes;
use crate::store::{self, Tables};

/// A review, and the current state of what it confirmed.
struct ReviewNow<'a> {
    review: Review,
    problem: ProblemNow<'a>,
    situation: ReviewState,
}

pub(super) struct RatedResult {
    /// The result's number in the history.
    number: u32,
    pub standing: Standing,
    pub review: Review,
}

impl Caller {
    pub fn accept(&self, claim: &Claim) -> Result<Acceptance> {
        check_label("result's id", &claim.result)?;
        [&claim.review, &claim.run].into_iter().try_for_each(|id| check_length(id))?;
        // The environments are looked up first, because toolchains are files on disk, which no transaction covers.
        let needs = self.store().read(|tables| match tables.review(&claim.review)? {
            Some(review) => Ok::<_, ServiceError>(Some((
                review.language.clone(),
                reviewed_version(tables, &review)?.problem.judging,
            ))),
            None => Ok(None),
        })?;
        let environments = needs.map(|(language, judging)| Environments::resolved(self, &language, &judging));
        let act = self.act();

        self.store().write(|tables| {
            let mut reviewed = None;
            if let Some((review, environments)) = tables.review(&claim.review)?.zip(environments) {
                let now = ProblemNow::of_review(&self.settings, tables, &review)?;
                let situation = now.situation(&review, &environments)?;
                reviewed = Some(ReviewNow { review, problem: now, situation });
            }
            match (tables.result(&claim.result)?, reviewed) {
                (Some(kept), Some(reviewed)) if is_duplicate(claim, &kept) => {
                    acceptance(AcceptOutcome::Duplicate, kept, reviewed)
                }
                (Some(Accepted { run, review, verdict, problem, .. }), _) => {
                    let detail = format!("the id already records the run {run} ({verdict}) under the review {review}");
                    let why = Explanation { reasons: vec![Reason::ResultConflict], details: vec![detail] };
                    refuse(tables, &act, Some(&problem), claim, why)
                }
                (None, reviewed) => decide(tables, &act, claim, reviewed),
            }
        })
    }

    pub fn status(&self, selection: &Selection) -> Result<Standings> {
        let page = PageRequest::<(String, u32)>::new(selection.limit, &selection.after)?;
        self.store().read(|tables| {
            let (mut environments, only) = (Environments::new(self), selection.problem.as_deref());
            check_stored(tables, only)?;
            let mut found = Vec::new();
            let (mut problem, mut after) = match (&selection.result, page.after.clone()) {
                (Some(id), _) => {
                    found =
                        self.standings_of_results(tables, vec![(0, result_of(tables, id, only)?)], &mut environments)?;
                    (None, 0)
                }
                (None, Some((name, _))) if only.is_some_and(|only| only != name) => {
                    return Err(ServiceError::InvalidCursor);
                }
                (None, Some((name, number))) => (Some(name), number),
                (None, None) if only.is_some() => (selection.problem.clone(), 0),
                (None, None) => (tables.next_problem_with_results("")?, 0),
            };
            while let Some(name) = problem.filter(|_| found.len() < page.to_read() as usize) {
                // Which results are the latest depends on all results of their problem.
                let (from, limit) = if selection.latest { (0, u32::MAX) } else { (after, page.to_read()) };
                let own = self.standings_of_results(tables, tables.results(&name, from, limit)?, &mut environments)?;
                found.extend(
                    if selection.latest { latest(own) } else { own }.into_iter().filter(|it| it.number > after),
                );
                (problem, after) = (if only.is_some() { None } else { tables.next_problem_with_results(&name)? }, 0);
            }
            let next = page.cut(&mut found, |it| (it.standing.result.problem.clone(), it.number));
            Ok(Standings { results: found.into_iter().map(|it| it.standing).collect(), next })
        })
    }

    /// The results must all be of one problem.
    pub(super) fn standings_of_results(
        &self,
        tables: &Tables<'_>,
        results: Vec<(u32, Accepted)>,
        environments: &mut Environments<'_>,
    ) -> Result<Vec<RatedResult>> {
        let (mut versions, mut rated) = ([None, None], Vec::new());
        for (number, result) in results {
            let review = review_of(tables, &result)?;
            let now = ProblemNow::cached_for(&mut versions, &self.settings, tables, &review)?;
            environments.resolve(&review.language, &now.oracle.judging);
            let situation = now.situation(&review, environments)?;
            rated.push(RatedResult { number, standing: now.standing(result, &review, &situation)?, review });
        }
        Ok(rated)
    }
}

pub(super) fn result(tables: &Tables<'_>, id: &str) -> Result<Accepted> {
    Ok(tables.result(id)?.ok_or_else(|| Missing::Result(id.to_owned()))?)
}

pub(super) fn review_of(tables: &Tables<'_>, result: &Accepted) -> Result<Review, store::Error> {
    tables.review(&result.review)?.ok_or_else(|| store::Error::Dangling(format!("the review {}", result.review)))
}

fn result_of(tables: &Tables<'_>, id: &str, problem: Option<&str>) -> Result<Accepted> {
    let result = result(tables, id)?;
    match problem.filter(|problem| *problem != result.problem) {
        Some(requested) => Err(Missing::ResultOfProblem {
            result: id.to_owned(),
            actual: result.problem,
            requested: requested.to_owned(),
        }
        .into()),
        None => Ok(result),
    }
}

/// Keeps one result for each name and each unnamed candidate: the newest valid result, or else the newest. A result for
/// the draft does not hide one for the current version.
pub(super) fn latest(mut results: Vec<RatedResult>) -> Vec<RatedResult> {
    results.sort_by_key(|it| Reverse((it.standing.state == State::Valid, it.number)));
    let mut seen = HashSet::new();
    results.retain(|RatedResult { review, .. }| {
        let unnamed = review.name.is_none().then_some(Err(review.binding.candidate));
        let keys: Vec<_> = review.names().cloned().map(Ok).chain(unnamed).map(|key| (review.draft, key)).collect();
        keys.iter().all(|key| !seen.contains(key)) && keys.into_iter().all(|key| seen.insert(key))
    });
    results.sort_by_key(|it| it.number);
    results
}

/// Accepts or refuses a claim whose result id is not yet taken.
fn decide(
    tables: &Tables<'_>,
    act: &AuditInfo,
    claim: &Claim,
    mut reviewed: Option<ReviewNow<'_>>,
) -> Result<Acceptance> {
    let report = tables.run(&claim.run)?.map(|run| run.report);
    let run = match &report {
        Some(report) => ClaimedRun::Finished(report),
        None if tables.is_unfinished(&claim.run)? => ClaimedRun::Unfinished,
        None => ClaimedRun::Unknown,
    };
    let reasons = objections(claim, reviewed.as_ref().map(|it| (&it.review, &it.situation.present)), run);
    let mut details = Vec::new();
    for &reason in &reasons {
        details.extend(match (&mut reviewed, &report, reason) {
            (_, _, Reason::UnknownRun) => vec![format!("there is no run {:?}", claim.run)],
            (_, _, Reason::UnknownReview) => vec![format!("there is no review {:?}", claim.review)],
            (Some(ReviewNow { review, .. }), _, Reason::ReviewRevoked) => revocation(review).into_iter().collect(),
            (_, None, _) => vec!["the run has not finished".to_owned()],
            (Some(ReviewNow { review, problem: now, situation }), Some(report), _)
                if is_change(reason) && report.binding == review.binding =>
            {
                let words = now.words(reason, review, situation)?;
                words.iter().map(|words| format!("since the review and the run: {words}")).collect()
            }
            (Some(ReviewNow { review, .. }), Some(report), _) if is_change(reason) => {
                let words = differences(tables, reason, review, report)?;
                words.iter().map(|words| format!("from the review to the run: {words}")).collect()
            }
            (_, Some(report), _) => vec![fault_of_run(reason, report)],
        });
    }
    match (reviewed, report) {
        (Some(reviewed), Some(report)) if reasons.is_empty() => {
            let Claim { result, review, run, .. } = claim.clone();
            let Review { problem, version, name, .. } = reviewed.review.clone();
            let Report { verdict, score, binding, .. } = report;
            let event =
                HistoryEvent::Accepted { result: result.clone(), review: review.clone(), run: run.clone(), verdict };
            let number = tables.log(act, Some(&problem), event)?;
            let result = Accepted {
                result,
                problem,
                version,
                name,
                verdict,
                score,
                binding,
                review,
                run,
                accepted: act.clone(),
            };
            tables.add_result(number, &result)?;
            acceptance(AcceptOutcome::Accepted, result, reviewed)
        }
        (reviewed, report) => {
            let problem = reviewed.map(|it| it.review.problem).or_else(|| report?.problem);
            refuse(tables, act, problem.as_deref(), claim, Explanation { reasons, details })
        }
    }
}

fn is_change(reason: Reason) -> bool {
    matches!(reason, Reason::CandidateChanged | Reason::OracleChanged | Reason::EnvironmentChanged)
}

fn differences(tables: &Tables<'_>, reason: Reason, review: &Review, run: &Report) -> Result<Vec<String>> {
    Ok(match (reason, run.binding.oracle) {
        (Reason::CandidateChanged, _) => {
            vec![format!("candidate {} → {}", review.binding.candidate, run.binding.candidate)]
        }
        (Reason::OracleChanged, None) => vec!["the oracle is gone".to_owned()],
        (Reason::OracleChanged, Some(digest)) => {
            briefly(changes::of_oracle(&reviewed_oracle(tables, review)?, &tables.oracle(digest)?.named_as_in(run)))
        }
        _ => {
            let (reviewed, ran) = (review.binding.environment, run.binding.environment);
            changes::of_environment(&tables.environment(reviewed)?, &tables.environment(ran)?)
        }
    })
}

fn fault_of_run(reason: Reason, run: &Report) -> String {
    match reason {
        Reason::JudgeError => "the run is JE, which says nothing about the candidate".to_owned(),
        Reason::RunCutShort => {
            format!("the run stopped at its first failure, after {} of {} cases", run.cases.len(), run.total)
        }
        Reason::NoOracle => "the run is a lone execution, with no oracle".to_owned(),
        Reason::VerdictMismatch => format!("the run's verdict is {}", run.verdict),
        _ => "a stated digest is not the run's".to_owned(),
    }
}

fn acceptance(outcome: AcceptOutcome, result: Accepted, mut reviewed: ReviewNow<'_>) -> Result<Acceptance> {
    let Standing { result, state, why, .. } =
        reviewed.problem.standing(result, &reviewed.review, &reviewed.situation)?;
    Ok(Acceptance { outcome, why, state: Some(state), kept: Some(result) })
}

fn refuse(
    tables: &Tables<'_>,
    act: &AuditInfo,
    problem: Option<&str>,
    claim: &Claim,
    why: Explanation,
) -> Result<Acceptance> {
    let Claim { result, review, run, .. } = claim.clone();
    tables.log(act, problem, HistoryEvent::Refused { result, review, run, reasons: why.reasons.clone() })?;
    Ok(Acceptance { outcome: AcceptOutcome::Refused, why, state: None, kept: None })
}
