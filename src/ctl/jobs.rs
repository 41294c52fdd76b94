//! `judgectl rejudge --runs` and `job`.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::flags::{PageFlags, not_empty};
use super::layout::{Cell, Table, fact, line, more, or_dash};
use super::listing;
use super::session::Session;
use super::status::{CommandResult, Status};
use super::terminal::Stream;
use crate::api::{Code, Fault, JobRequest, Jobs, MAX_PAGE, OfOutcome, RejudgedRuns, RunQuery, RunSummary, Runs};
use crate::client::route;
use crate::describe::{self, count};
use crate::model::{
    JobState, RejudgeJob, RejudgeOutcome, RejudgedRun, RunFilter, State, Verdict, points, written_labels,
};

const MAX_POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(clap::Subcommand)]
pub enum JobCommand {
    /// List the jobs, newest first
    List(PageFlags),
    /// Show a job's progress, and the verdicts that have flipped so far
    Show {
        #[arg(value_parser = not_empty())]
        job: String,
    },
    /// Wait for a job to end, and show the verdicts that flipped
    Wait {
        #[arg(value_parser = not_empty())]
        job: String,
    },
    /// Cancel a job. The runs that it has already replaced stay replaced
    Cancel {
        #[arg(value_parser = not_empty())]
        job: String,
    },
}

#[derive(Serialize)]
struct JobReport {
    #[serde(flatten)]
    job: RejudgeJob,
    flipped: Vec<RejudgedRun>,
    errors: Vec<RejudgedRun>,
}

pub async fn perform(session: &Session, command: &JobCommand) -> CommandResult {
    let client = &session.client;
    match command {
        JobCommand::List(page) => {
            session.present(&client.list("/v1/jobs", &page.paging()).await?, |Jobs { jobs, next }| {
                table(jobs) + &more(next)
            });
            Ok(Status::Passed)
        }
        JobCommand::Show { job } => show(session, client.get(&route("/v1/jobs/{}", job), &()).await?).await,
        JobCommand::Wait { job } => wait(session, client.get(&route("/v1/jobs/{}", job), &()).await?).await,
        JobCommand::Cancel { job } => {
            let job: RejudgeJob = client.post(&route("/v1/jobs/{}/cancel", job), &()).await?;
            session.present(&job, |job| line(&format!("the job is {}: {}", job.state, describe::job(job))));
            Ok(Status::passed_if(job.state == JobState::Cancelled))
        }
    }
}

pub async fn start(session: &Session, request: &JobRequest, detach: bool) -> CommandResult {
    if detach && session.is_local() {
        return Err(Code::BadInput.fault("a private daemon ends with this command, so --detach cannot go with --local"));
    }
    let job: RejudgeJob = session.client.post("/v1/jobs", request).await?;
    if detach {
        session.present(&job, |job| line(&job.job));
        return Ok(Status::Passed);
    }
    wait(session, job).await
}

/// Lists the runs that a job would choose.
pub async fn dry_run(session: &Session, JobRequest { filter, all, .. }: JobRequest) -> CommandResult {
    let filter = RunFilter { state: filter.state.or((!all).then_some(State::Stale)), ..filter };
    let mut query = RunQuery { replaced: Some(false), limit: Some(MAX_PAGE), ..RunQuery::of(filter) };
    let with_cancelled = query.verdict == Some(Verdict::JudgeError);
    let is_submission = |run: &RunSummary| {
        run.version.is_some() && !run.draft && run.replay_of.is_none() && (with_cancelled || !run.cancelled)
    };
    let mut chosen = Runs { runs: Vec::new(), next: None };
    loop {
        let Runs { runs, next } = session.client.get("/v1/runs", &query).await?;
        chosen.runs.extend(runs.into_iter().filter(is_submission));
        query.after = next;
        if query.after.is_none() {
            break;
        }
    }
    session.present(&chosen, |Runs { runs, .. }| {
        listing::table(runs) + &line(&format!("a dry run: would rejudge {}", count(runs.len(), "run")))
    });
    Ok(Status::Passed)
}

async fn wait(session: &Session, mut job: RejudgeJob) -> CommandResult {
    let style =
        ProgressStyle::with_template("{bar:30} {pos}/{len} runs, {eta} left. {msg}").expect("the template is valid");
    let (id, mut pause) = (job.job.clone(), Duration::from_millis(10));
    let bar = ProgressBar::new(job.total.into())
        .with_style(style)
        .with_message(format!("Ctrl-C leaves the job {id} running"));
    while job.state == JobState::Running {
        bar.set_position((job.rejudged + job.failures).into());
        tokio::time::sleep(pause).await;
        pause = MAX_POLL_INTERVAL.min(2 * pause);
        job = session.client.get(&route("/v1/jobs/{}", &id), &()).await.map_err(|fault| match fault.code {
            Code::NoDaemon => {
                fault.code.fault(format!("{fault}. The job goes on when the daemon is back: `judgectl job wait {id}`"))
            }
            _ => fault,
        })?;
    }
    bar.finish_and_clear();
    show(session, job).await
}

async fn show(session: &Session, job: RejudgeJob) -> CommandResult {
    let with = async |outcome| {
        let query = OfOutcome { outcome: Some(outcome), ..OfOutcome::default() };
        Ok::<_, Fault>(session.client.list::<RejudgedRuns>(&route("/v1/jobs/{}/runs", &job.job), &query).await?.runs)
    };
    let (flipped, errors) = (with(RejudgeOutcome::Flipped).await?, with(RejudgeOutcome::Failed).await?);
    let status = match job.state {
        _ if job.failures > 0 || job.state == JobState::Failed => Status::JudgeFailed,
        state => Status::passed_if(state == JobState::Done && job.flips == 0),
    };
    session.present(&JobReport { job, flipped, errors }, |JobReport { job, flipped, errors }| {
        let mut table = Table::new("RUN WAS NOW PROBLEM NEW-RUN LABELS");
        for it in flipped.iter().chain(errors) {
            let scores =
                it.from_score.zip(it.to_score).map(|(old, new)| format!("score {} → {}", points(old), points(new)));
            let [run, problem, new_run, labels] =
                [&it.run, &it.problem, &or_dash(&it.new_run), &written_labels(&it.labels).join(" ")].map(Cell::from);
            let (was, now) = (Cell::verdict(it.from), it.to.map_or("-".into(), Cell::verdict));
            table.row([run, was, now, problem, new_run, labels], &Vec::from_iter(scores.or(it.error.clone())));
        }
        let rows = if flipped.is_empty() && errors.is_empty() { String::new() } else { table.or("") };
        rows + &line(&describe::job(job)) + &fact("job", &format!("{} ({})", job.job, job.state), Stream::Out)
    });
    Ok(status)
}

fn table(jobs: &[RejudgeJob]) -> String {
    let mut table = Table::new("JOB STATE STARTED PROBLEM PROGRESS");
    for job in jobs {
        let (state, by, problem) = (job.state.to_string(), format!("by {}", job.started), or_dash(&job.filter.problem));
        table.row([&job.job, &state, &by, &problem, &describe::job(job)].map(Into::into), &[]);
    }
    table.or("there are no jobs")
}
