//! Accepts runs as results, and says which results still stand.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::present::{Now, Situation, briefly, reviewed_oracle, revocation};
use super::{Ledger, check_label, check_length, check_stored, current};
use crate::api::{AcceptOutcome, Acceptance, Code, Fault, Selection, Standing, Standings, State, Why};
use crate::judge::Toolbox;
use crate::model::{Accepted, Act, Happening, Reason, Report, Review};
use crate::rules::accept::{Claim, RunState, is_duplicate, objections};
use crate::rules::changes;
use crate::store::{self, Tables};

/// A review, and what has become of what it confirmed.
type Reviewed<'a> = (Review, Now<'a>, Situation);

impl Ledger {
    pub fn accept(&self, claim: &Claim) -> Result<Acceptance, Fault> {
        check_label("result's id", &claim.result)?;
        [&claim.review, &claim.run].into_iter().try_for_each(|id| check_length(id))?;
        // A toolchain is on disk, where no transaction reaches.
        let needs = self.store().read(|tables| match tables.review(&claim.review)? {
            Some(review) => Ok::<_, Fault>(Some((review.language, current(tables, &review.problem)?.problem.judging))),
            None => Ok(None),
        })?;
        let toolbox = needs.map(|(language, judging)| Toolbox::stocked(&self.settings, &language, &judging));
        let act = self.act();

        self.store().write(|tables| {
            let mut reviewed = None;
            if let Some((review, toolbox)) = tables.review(&claim.review)?.zip(toolbox) {
                let now = Now::of(&self.settings, tables, &review.problem)?;
                let situation = now.situation(&review, &toolbox)?;
                reviewed = Some((review, now, situation));
            }
            match (tables.result(&claim.result)?, reviewed) {
                (Some(kept), Some(reviewed)) if is_duplicate(claim, &kept) => {
                    acceptance(AcceptOutcome::Duplicate, kept, reviewed)
                }
                (Some(Accepted { run, review, verdict, problem, .. }), _) => {
                    let detail = format!("the id already records the run {run} ({verdict}) under the review {review}");
                    let why = Why { reasons: vec![Reason::ResultConflict], details: vec![detail] };
                    refuse(tables, &act, Some(&problem), claim, why)
                }
                (None, reviewed) => decide(tables, &act, claim, reviewed),
            }
        })
    }

    pub fn status(&self, selection: &Selection) -> Result<Standings, Fault> {
        self.store().read(|tables| {
            let (mut toolbox, mut standings) = (Toolbox::new(&self.settings), Vec::new());
            for results in select(tables, selection)?.chunk_by(|a, b| a.problem == b.problem) {
                let mut now = Now::of(&self.settings, tables, &results[0].problem)?;
                let mut own = Vec::new();
                for result in results {
                    let review = review_of(tables, result)?;
                    toolbox.stock(&review.language, &now.oracle.judging);
                    let situation = now.situation(&review, &toolbox)?;
                    own.push((now.standing(result.clone(), &review, &situation)?, review));
                }
                standings
                    .extend(if selection.latest { latest(own) } else { own }.into_iter().map(|(standing, _)| standing));
            }
            Ok(Standings { results: standings })
        })
    }
}

pub(super) fn result(tables: &Tables<'_>, id: &str) -> Result<Accepted, Fault> {
    tables.result(id)?.ok_or_else(|| Code::NotFound.fault(format!("there is no result {id:?}")))
}

pub(super) fn review_of(tables: &Tables<'_>, result: &Accepted) -> Result<Review, store::Error> {
    tables.review(&result.review)?.ok_or_else(|| store::Error::Dangling(format!("the review {}", result.review)))
}

fn select(tables: &Tables<'_>, selection: &Selection) -> Result<Vec<Accepted>, Fault> {
    let problem = selection.problem.as_deref();
    check_stored(tables, problem)?;
    if let Some(id) = &selection.result {
        let result = result(tables, id)?;
        return match problem {
            Some(problem) if problem != result.problem => {
                Err(Code::NotFound.fault(format!("the result {id:?} is of {:?}, not {problem:?}", result.problem)))
            }
            _ => Ok(vec![result]),
        };
    }
    Ok(tables.results(problem)?)
}

/// Of the results that share a name, or are of one unnamed candidate, keeps the newest valid one, or else the newest.
fn latest(standings: Vec<(Standing, Review)>) -> Vec<(Standing, Review)> {
    let mut ranked: Vec<_> = standings.into_iter().enumerate().collect();
    ranked.sort_by_key(|(age, (standing, _))| Reverse((standing.state == State::Valid, *age)));
    let mut seen = HashSet::new();
    ranked.retain(|(_, (_, review))| {
        let unnamed = review.name.is_none().then_some(Err(review.binding.candidate));
        let keys: Vec<_> = review.names().cloned().map(Ok).chain(unnamed).collect();
        keys.iter().all(|key| !seen.contains(key)) && keys.into_iter().all(|key| seen.insert(key))
    });
    ranked.sort_by_key(|(age, _)| *age);
    ranked.into_iter().map(|(_, standing)| standing).collect()
}

/// For an id that is not taken.
fn decide(
    tables: &Tables<'_>,
    act: &Act,
    claim: &Claim,
    mut reviewed: Option<Reviewed<'_>>,
) -> Result<Acceptance, Fault> {
    let report = tables.run(&claim.run)?.map(|run| run.report);
    let run = match &report {
        Some(report) => RunState::Finished(report),
        None if tables.is_unfinished(&claim.run)? => RunState::Unfinished,
        None => RunState::Unknown,
    };
    let reasons = objections(claim, reviewed.as_ref().map(|(review, _, situation)| (review, &situation.present)), run);
    let mut details = Vec::new();
    for &reason in &reasons {
        details.extend(match (&mut reviewed, &report, reason) {
            (_, _, Reason::UnknownRun) => vec![format!("there is no run {:?}", claim.run)],
            (_, _, Reason::UnknownReview) => vec![format!("there is no review {:?}", claim.review)],
            (Some((review, ..)), _, Reason::ReviewRevoked) => revocation(review).into_iter().collect(),
            (_, None, _) => vec!["the run has not finished".to_owned()],
            (Some((review, now, situation)), Some(report), _)
                if is_change(reason) && report.binding == review.binding =>
            {
                let words = now.words(reason, review, situation)?;
                words.iter().map(|words| format!("since the review and the run: {words}")).collect()
            }
            (Some((review, ..)), Some(report), _) if is_change(reason) => {
                let words = differences(tables, reason, review, report)?;
                words.iter().map(|words| format!("from the review to the run: {words}")).collect()
            }
            (_, Some(report), _) => vec![fault_of_run(reason, report)],
        });
    }
    match (reviewed, report) {
        (Some(reviewed), Some(report)) if reasons.is_empty() => {
            let Claim { result, review, run, .. } = claim.clone();
            let Review { problem, version, name, .. } = reviewed.0.clone();
            let Report { verdict, score, binding, .. } = report;
            let event =
                Happening::Accepted { result: result.clone(), review: review.clone(), run: run.clone(), verdict };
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
            let problem = reviewed.map(|(review, ..)| review.problem).or_else(|| report?.problem);
            refuse(tables, act, problem.as_deref(), claim, Why { reasons, details })
        }
    }
}

fn is_change(reason: Reason) -> bool {
    matches!(reason, Reason::CandidateChanged | Reason::OracleChanged | Reason::EnvironmentChanged)
}

fn differences(tables: &Tables<'_>, reason: Reason, review: &Review, run: &Report) -> Result<Vec<String>, Fault> {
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
        Reason::RunCutShort => format!("--fail-fast stopped the run after {} of {} cases", run.cases.len(), run.total),
        Reason::NoOracle => "the run is a lone execution, with no oracle".to_owned(),
        Reason::VerdictMismatch => format!("the run's verdict is {}", run.verdict),
        _ => "a stated digest is not the run's".to_owned(),
    }
}

fn acceptance(
    outcome: AcceptOutcome,
    result: Accepted,
    (review, mut now, situation): Reviewed<'_>,
) -> Result<Acceptance, Fault> {
    let Standing { result, state, why, .. } = now.standing(result, &review, &situation)?;
    Ok(Acceptance { outcome, why, state: Some(state), kept: Some(result) })
}

fn refuse(tables: &Tables<'_>, act: &Act, problem: Option<&str>, claim: &Claim, why: Why) -> Result<Acceptance, Fault> {
    let Claim { result, review, run, .. } = claim.clone();
    tables.log(act, problem, Happening::Refused { result, review, run, reasons: why.reasons.clone() })?;
    Ok(Acceptance { outcome: AcceptOutcome::Refused, why, state: None, kept: None })
}
