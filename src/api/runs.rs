//! Requests and replies about stored runs: listing them, following them as events, and rejudging them.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::model::{
    Cause, Labels, Principal, RejudgeJob, RejudgeOutcome, RejudgedRun, RunFilter, RunStanding, State, Trial, Verdict,
    is_default, parse_labels, words, written_labels,
};

pub const LAST_EVENT_ID: &str = "last-event-id";

#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RunQuery {
    pub problem: Option<String>,
    /// A label as `KEY=VALUE`. This can be repeated, and a run must have them all.
    #[serde(default)]
    pub label: Vec<String>,
    #[param(inline)]
    pub verdict: Option<Verdict>,
    pub language: Option<String>,
    #[param(inline)]
    pub state: Option<State>,
    /// The id of a principal, such as `token:backend`, or the name of a user of the daemon's host.
    pub principal: Option<String>,
    /// The run finished at this time or later. The time is in RFC 3339, or is a date in UTC.
    pub since: Option<String>,
    /// The run finished before this time.
    pub until: Option<String>,
    /// With false, only the runs that no rejudge has replaced. With true, only those that one has.
    #[serde(default, deserialize_with = "super::not_empty")]
    pub replaced: Option<bool>,
    /// The most items to list. The default is 20.
    #[param(minimum = 1, maximum = 1000)]
    #[serde(default, deserialize_with = "super::not_empty")]
    pub limit: Option<u32>,
    /// The `next` of the page before.
    pub after: Option<String>,
}

impl RunQuery {
    pub fn of(filter: RunFilter) -> Self {
        let RunFilter { problem, labels, verdict, language, state, principal, since, until } = filter;
        let label = written_labels(&labels);
        Self { problem, label, verdict, language, state, principal, since, until, ..Self::default() }
    }

    pub fn filter(&self) -> Result<RunFilter, String> {
        let &Self { verdict, state, .. } = self;
        let [problem, language, principal, since, until] =
            [&self.problem, &self.language, &self.principal, &self.since, &self.until].map(Clone::clone);
        Ok(RunFilter { problem, labels: parse_labels(&self.label)?, verdict, language, state, principal, since, until })
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RunSummary {
    pub run: String,
    pub finished: String,
    #[serde(flatten)]
    pub principal: Principal,
    pub problem: Option<String>,
    pub version: Option<u32>,
    /// Whether that version was a draft.
    #[serde(default, skip_serializing_if = "is_default")]
    pub draft: bool,
    /// This is null unless the run is of a stored problem.
    pub standing: Option<RunStanding>,
    #[schema(value_type = BTreeMap<String, String>)]
    pub labels: Labels,
    pub source: String,
    pub language: String,
    pub verdict: Verdict,
    /// Whether the verdict is JE because a caller cancelled the run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cancelled: bool,
    /// The cause of the execution that decided the verdict.
    pub cause: Option<Cause>,
    pub passed: usize,
    pub total: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub score: Option<f64>,
    /// The run that this run has replaced in a rejudge.
    pub replaces: Option<String>,
    pub replaced_by: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub replay_of: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub trial: Option<Trial>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Runs {
    /// The runs, newest first.
    pub runs: Vec<RunSummary>,
    /// Send this as `after` to get the next page. It is null on the last page.
    pub next: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EventQuery {
    /// Start after the event with this id, or with `0` at the first event. The header `Last-Event-ID` takes precedence.
    /// By default the stream starts now.
    pub after: Option<String>,
    /// With false, the stream ends once it has caught up. The default is true.
    #[serde(default, deserialize_with = "super::not_empty")]
    pub follow: Option<bool>,
}

words! {
    FeedEventKind {
        /// The stream has caught up for the first time. This event has no run, but its id can be used to resume.
        Ready = "ready",
        /// A run has finished.
        Run = "run",
        /// A run has become stale, or valid again.
        Standing = "standing",
    }
}

/// One server-sent event.
#[derive(Debug, Serialize, Deserialize)]
pub struct FeedEvent {
    pub id: String,
    pub event: FeedEventKind,
    /// The run, with the standing that it has when the event is sent.
    pub data: Option<RunSummary>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct JobRequest {
    /// The job chooses among the submissions to stored problems that have not been replaced.
    #[serde(default)]
    pub filter: RunFilter,
    /// If the filter has no `state`, the job chooses only stale runs. With this, it chooses valid runs too.
    #[serde(default)]
    pub all: bool,
    /// Try the runs on the draft of the filter's `problem`, and only report which would flip.
    #[serde(default)]
    pub preview: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Jobs {
    /// The jobs, newest first.
    pub jobs: Vec<RejudgeJob>,
    /// Send this as `after` to get the next page. It is null on the last page.
    pub next: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct OfOutcome {
    /// The default is `flipped`.
    #[param(inline)]
    pub outcome: Option<RejudgeOutcome>,
    /// The most items to list. The default is 1,000.
    #[param(minimum = 1, maximum = 1000)]
    #[serde(default, deserialize_with = "super::not_empty")]
    pub limit: Option<u32>,
    /// The `next` of the page before.
    pub after: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RejudgedRuns {
    /// The runs, oldest first.
    pub runs: Vec<RejudgedRun>,
    /// Send this as `after` to get the next page. It is null on the last page.
    pub next: Option<String>,
}
