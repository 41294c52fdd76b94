//! `judgectl runs` and `events`.

use std::path::PathBuf;
use std::time::Duration;

use tokio::io::AsyncBufReadExt;

use super::flags::RunFilterFlags;
use super::layout::{Cell, Table, line, more, or_dash};
use super::session::Session;
use super::status::{CommandResult, Status};
use super::terminal::{self, Stream, notice};
use crate::api::{Code, EventQuery, Fault, FeedEvent, FeedEventKind, RETRY_AFTER, RunQuery, RunSummary, Runs};
use crate::client::with_query;
use crate::describe::joined;
use crate::escape::escape_in_json;
use crate::model::{Verdict, written_labels};

#[derive(clap::Args)]
pub struct ListRuns {
    /// Only runs of this stored problem
    #[arg(long, value_name = "NAME")]
    problem: Option<PathBuf>,
    /// Only runs with this verdict
    #[arg(long, value_name = "V")]
    verdict: Option<Verdict>,
    #[command(flatten)]
    filter: RunFilterFlags,
    /// Leave out the runs that a rejudge has replaced
    #[arg(long)]
    latest: bool,
    /// How many runs to list [default: 20]
    #[arg(long, value_name = "N")]
    limit: Option<u32>,
    /// Go on from the end of an earlier page
    #[arg(long, value_name = "CURSOR")]
    after: Option<String>,
}

pub async fn runs(session: &Session, flags: &ListRuns) -> CommandResult {
    let filter = flags.filter.filter(session.maybe_stored(&flags.problem).await?, flags.verdict)?;
    let (replaced, limit, after) = (flags.latest.then_some(false), flags.limit, flags.after.clone());
    let query = RunQuery { replaced, limit, after, ..RunQuery::of(filter) };
    session.present(&session.client.get("/v1/runs", &query).await?, |Runs { runs, next }| table(runs) + &more(next));
    Ok(Status::Passed)
}

pub fn table(runs: &[RunSummary]) -> String {
    let mut table = Table::new("RUN FINISHED CALLER VERDICT CAUSE PASSED STANDING PROBLEM SOURCE LABELS");
    for it in runs {
        let [caller, cause, problem] = [it.principal.id(), or_dash(&it.cause), subject(it)].map(Cell::from);
        let (passed, labels) = (format!("{}/{}", it.passed, it.total), written_labels(&it.labels).join(" "));
        let [run, finished, passed, source, labels] =
            [&it.run, &it.finished, &passed, &it.source, &labels].map(Cell::from);
        let state = it.standing.as_ref().map_or("-".into(), |standing| Cell::state(standing.state));
        table.row(
            [run, finished, caller, Cell::verdict(it.verdict), cause, passed, state, problem, source, labels],
            &notes(it),
        );
    }
    table.or("there are no such runs")
}

fn subject(run: &RunSummary) -> String {
    match &run.trial {
        Some(trial) => format!("{} ({} only)", trial.problem, trial.kind),
        None => or_dash(&run.problem) + if run.draft { " (draft)" } else { "" },
    }
}

fn notes(run: &RunSummary) -> Vec<String> {
    let stale = run.standing.iter().filter(|standing| !standing.reasons.is_empty());
    let why = stale.map(|it| joined(&it.reasons) + &it.details.first().map(|it| format!(": {it}")).unwrap_or_default());
    why.chain(run.replaced_by.iter().map(|new| format!("replaced by {new}"))).collect()
}

/// Prints events as they come. If the daemon goes away, this waits for it and resumes.
pub async fn events(session: &Session, after: Option<String>, follow: bool) -> CommandResult {
    let mut query = EventQuery { after, follow: Some(follow) };
    let mut has_connected = false;
    loop {
        match print_events(session, &mut query, &mut has_connected).await {
            Ok(()) if !follow || terminal::output_is_closed() => return Ok(Status::Passed),
            Err(fault) if !follow || !has_connected || fault.status != 503 => return Err(fault),
            _ => tokio::time::sleep(Duration::from_secs(RETRY_AFTER)).await,
        }
    }
}

/// Reads one connection's events, and keeps the last id in `query`.
async fn print_events(session: &Session, query: &mut EventQuery, has_connected: &mut bool) -> Result<(), Fault> {
    let client = &session.client;
    let mut lines = client.bytes(&with_query("/v1/events", query)?).await?.lines();
    if std::mem::replace(has_connected, true) {
        notice("the stream of events has been resumed");
    }
    let (mut id, mut kind, mut has_caught_up) = (String::new(), FeedEventKind::Ready, false);
    // The daemon writes each event as one line each of `id`, `event` and `data`, in that order.
    while let Some(text) = lines.next_line().await.map_err(|error| client.lost(error))? {
        match text.split_once(": ") {
            Some(("id", value)) => id = value.to_owned(),
            Some(("event", value)) => kind = value.parse().map_err(|error| client.lost(error))?,
            Some(("data", value)) => {
                let data = serde_json::from_str(value).map_err(|error| client.lost(error))?;
                print(session, &FeedEvent { id: id.clone(), event: kind, data });
                (query.after, has_caught_up) = (Some(id.clone()), has_caught_up || kind == FeedEventKind::Ready);
            }
            _ => {}
        }
        if terminal::output_is_closed() {
            return Ok(());
        }
    }
    if has_caught_up { Ok(()) } else { Err(Code::NoDaemon.fault("the stream ended before it had caught up")) }
}

fn print(session: &Session, event: &FeedEvent) {
    Stream::Out.print(&match &event.data {
        _ if session.json => escape_in_json(&serde_json::to_string(event).expect("it has only string keys")) + "\n",
        None => line(&format!("caught up: --after {} resumes from here", event.id)),
        Some(run) => {
            let (state, labels) = (or_dash(&run.standing.as_ref().map(|it| it.state)), written_labels(&run.labels));
            line(
                format!(
                    "{:8}  {}  {:3}  {state}  {}  {}",
                    event.event,
                    run.run,
                    run.verdict,
                    subject(run),
                    labels.join(" ")
                )
                .trim_end(),
            )
        }
    });
}
