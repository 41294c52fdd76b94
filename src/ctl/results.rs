//! `judgectl accept`, `status` and `rejudge`.

use std::path::PathBuf;

use futures_util::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::flags::{PageFlags, RunFilterFlags, not_empty};
use super::jobs;
use super::layout::{Cell, Table, line, list, more};
use super::session::Session;
use super::status::{CommandResult, Status};
use super::terminal::notice;
use crate::api::{
    AcceptOutcome, Acceptance, Code, Fault, JobRequest, Paging, RejudgeRequest, Rejudged, Selection, Standing,
    Standings,
};
use crate::describe::{self, count, joined};
use crate::model::{Accepted, CandidateDigest, EnvironmentDigest, OracleDigest, State, Verdict, points};
use crate::rules::accept::{Claim, StatedBinding};

#[derive(clap::Args)]
pub struct Accept {
    /// Your own id for the result
    result: String,
    #[arg(long, value_parser = not_empty())]
    review: String,
    #[arg(long, value_parser = not_empty())]
    run: String,
    /// Refuse unless this is the run's verdict
    #[arg(long, value_name = "V")]
    verdict: Option<Verdict>,
    /// Refuse unless this is the digest of the run's candidate
    #[arg(long, value_name = "DIGEST")]
    candidate: Option<CandidateDigest>,
    /// Refuse unless this is the digest of the run's oracle
    #[arg(long, value_name = "DIGEST")]
    oracle: Option<OracleDigest>,
    /// Refuse unless this is the digest of the run's environment
    #[arg(long, value_name = "DIGEST")]
    environment: Option<EnvironmentDigest>,
}

#[derive(clap::Args)]
pub struct ResultFilter {
    /// A stored problem [default: all]
    pub problem: Option<PathBuf>,
    /// Select only this result. The flag may be repeated
    #[arg(long = "result", value_name = "ID")]
    results: Vec<String>,
    /// Select one result for each name or unnamed candidate: the newest valid result, or the newest if none is valid
    #[arg(long, conflicts_with = "results")]
    latest: bool,
}

#[derive(clap::Args)]
#[command(mut_group("run_filter", |group| group.requires("runs")))]
pub struct Rejudge {
    #[command(flatten)]
    pub selection: ResultFilter,
    /// Rejudge the stale runs instead of results, as one job in the daemon. Each new run replaces its old one
    #[arg(long, conflicts_with_all = ["results", "latest", "reuse"])]
    runs: bool,
    /// Also rejudge valid results or runs. Results named with --result are rejudged even without this flag
    #[arg(long)]
    all: bool,
    /// Only results or runs with this verdict
    #[arg(long, value_name = "V")]
    verdict: Option<Verdict>,
    /// Copy the cases whose whole binding is unchanged instead of executing them, and mark them as reused
    #[arg(long)]
    reuse: bool,
    /// Only list what would be executed
    #[arg(long)]
    dry_run: bool,
    /// Print the job's id, and do not wait for the job
    #[arg(long, requires = "runs", conflicts_with = "dry_run", help_heading = "With --runs")]
    detach: bool,
    #[command(flatten, next_help_heading = "With --runs")]
    filter: RunFilterFlags,
}

#[derive(Serialize)]
struct Rejudgement {
    dry_run: bool,
    results: Vec<Rejudged>,
    /// The results that could not be rejudged. Such a failure does not stop the other results.
    errors: Vec<Failure>,
}

#[derive(Serialize)]
struct Failure {
    result: String,
    #[serde(flatten)]
    fault: Fault,
}

pub async fn accept(session: &Session, accept: &Accept) -> CommandResult {
    let Accept { result, review, run, verdict, candidate, oracle, environment } = accept;
    let binding = StatedBinding { candidate: *candidate, oracle: *oracle, environment: *environment };
    let claim = Claim { result: result.clone(), review: review.clone(), run: run.clone(), verdict: *verdict, binding };
    let acceptance: Acceptance = session.client.post("/v1/accept", &claim).await?;
    session.present(&acceptance, |Acceptance { outcome, why, state, kept }| {
        let reasons = joined(&why.reasons);
        let summary = match kept.as_ref().zip(*state) {
            None => format!("{result}: {reasons}"),
            Some((kept, _)) if *outcome == AcceptOutcome::Accepted => {
                format!("{result}: {} for {} on {}, version {}", kept.verdict, name(kept), kept.problem, kept.version)
            }
            Some((kept, state)) => {
                format!("{result}: {} was accepted by {}, and is {state}", kept.verdict, kept.accepted)
            }
        };
        line(&format!("{outcome} {summary}")) + &list(&why.details)
    });
    Ok(Status::passed_if(acceptance.state == Some(State::Valid)))
}

pub async fn status(session: &Session, selection: &ResultFilter, page: &PageFlags) -> CommandResult {
    let standings = select(session, selection, page.paging()).await?;
    let stale = standings.results.iter().filter(|standing| standing.state == State::Stale).count();
    session.present(&standings, |Standings { results, next }| {
        let mut table = Table::new("RESULT STATE VERDICT PROBLEM CANDIDATE");
        for Standing { result, state, why, limits } in results {
            let own_limits = describe::limits(limits).map(|limits| format!(", with {limits}")).unwrap_or_default();
            let (state, verdict) = (Cell::state(*state), Cell::verdict(result.verdict));
            let candidate = name(result) + &own_limits;
            table.row(
                [(&result.result).into(), state, verdict, (&result.problem).into(), candidate.into()],
                &why.details,
            );
        }
        table.or("there are no results")
            + &more(next)
            + &line(&format!("{} valid, {stale} stale", results.len() - stale))
    });
    Ok(Status::passed_if(stale == 0))
}

pub async fn rejudge(session: &Session, rejudge: &Rejudge) -> CommandResult {
    let &Rejudge { ref selection, runs, all, verdict, reuse, dry_run, detach, ref filter } = rejudge;
    if runs {
        let filter = filter.filter(session.maybe_stored(&selection.problem).await?, verdict)?;
        let request = JobRequest { filter, all, preview: false };
        return if dry_run {
            jobs::dry_run(session, request).await
        } else {
            jobs::start(session, &request, detach).await
        };
    }
    let mut chosen = select(session, selection, Paging::default()).await?.results;
    chosen.retain(|standing| all || !selection.results.is_empty() || standing.state == State::Stale);
    chosen.retain(|standing| verdict.is_none_or(|verdict| verdict == standing.result.verdict));

    let style =
        ProgressStyle::with_template("{bar:30} {pos}/{len} results, {eta} left").expect("the template is valid");
    let bar = ProgressBar::new(chosen.len() as u64).with_style(style);
    let one = async |standing: Standing| {
        let request = RejudgeRequest { result: standing.result.result, reuse, dry_run };
        session.client.post("/v1/rejudge", &request).await.map_err(|fault| Failure { result: request.result, fault })
    };
    let mut replies = stream::iter(chosen).map(one).buffered(session.client.runs_at_once().await?);
    let mut done = Rejudgement { dry_run, results: Vec::new(), errors: Vec::new() };
    while let Some(reply) = replies.next().await {
        match reply {
            Ok(rejudged) => done.results.push(rejudged),
            // Every other request would be forbidden too.
            Err(Failure { fault, .. }) if matches!(fault.code, Code::Unauthorized | Code::Forbidden) => {
                return Err(fault);
            }
            Err(failure) => {
                bar.suspend(|| notice(&format!("cannot rejudge {}: {}", failure.result, failure.fault)));
                done.errors.push(failure);
            }
        }
        bar.inc(1);
    }
    bar.finish_and_clear();
    session.present(&done, if dry_run { planned } else { rejudged });
    let failed = !done.errors.is_empty() || done.results.iter().any(|it| it.new_verdict == Some(Verdict::JudgeError));
    Ok(if failed { Status::JudgeFailed } else { Status::passed_if(!done.results.iter().any(|it| it.flipped)) })
}

async fn select(session: &Session, selection: &ResultFilter, paging: Paging) -> Result<Standings, Fault> {
    let problem = session.maybe_stored(&selection.problem).await?;
    let ids = selection.results.iter().cloned().map(Some).chain(selection.results.is_empty().then_some(None));
    let mut all = Standings { results: Vec::new(), next: None };
    for result in ids {
        let (latest, limit, after) = (selection.latest, paging.limit, paging.after.clone());
        let query = Selection { problem: problem.clone(), result, latest, limit, after };
        let Standings { results, next } = session.client.list("/v1/results", &query).await?;
        all.results.extend(results);
        all.next = next;
    }
    Ok(all)
}

fn planned(done: &Rejudgement) -> String {
    let mut table = Table::new("RESULT VERDICT PROBLEM CANDIDATE CASES");
    for it @ Rejudged { standing: Standing { result, why, .. }, .. } in &done.results {
        let (id, problem, verdict) = (&result.result, &result.problem, Cell::verdict(result.verdict));
        table.row([id.into(), verdict, problem.into(), name(result).into(), cases(it).into()], &why.details);
    }
    table.or("no result is selected")
        + &line(&format!("a dry run: would rejudge {}", count(done.results.len(), "result")))
}

/// Formats the rejudged results. The results whose verdicts changed come last, where the user will see them.
fn rejudged(done: &Rejudgement) -> String {
    let table = |flipped: bool| {
        let mut table = Table::new("RESULT WAS NOW PROBLEM CANDIDATE CASES RUN");
        for it in done.results.iter().filter(|it| it.flipped == flipped) {
            let Rejudged { standing: Standing { result, why, .. }, new_run, new_verdict, error, .. } = it;
            let (was, now) = (Cell::verdict(result.verdict), new_verdict.map_or("".into(), Cell::verdict));
            let [id, problem, name, cases, run] =
                [&result.result, &result.problem, &name(result), &cases(it), &new_run.clone().unwrap_or_default()]
                    .map(Cell::from);
            let scores = it
                .new_score
                .filter(|_| flipped)
                .zip(result.score)
                .map(|(new, old)| format!("score {} → {}", points(old), points(new)));
            let below: Vec<_> =
                scores.iter().chain(if flipped { &why.details } else { error.as_slice() }).cloned().collect();
            table.row([id, was, now, problem, name, cases, run], &below);
        }
        table.or("none")
    };
    if done.results.is_empty() {
        return line("nothing was rejudged");
    }
    let flipped = done.results.iter().filter(|it| it.flipped).count();
    format!(
        "not flipped:\n{}\nflipped:\n{}\n{flipped} of {} flipped. No result has changed: a new binding needs a review, and its run an accept\n",
        table(false),
        table(true),
        count(done.results.len(), "verdict")
    )
}

fn cases(rejudged: &Rejudged) -> String {
    match rejudged.reused {
        0 => rejudged.total.to_string(),
        reused => format!("{} ({reused} reused)", rejudged.total),
    }
}

pub fn name(result: &Accepted) -> String {
    result.name.clone().unwrap_or_else(|| format!("unnamed {:.19}…", result.binding.candidate.to_string()))
}
