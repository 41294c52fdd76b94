//! The stream of finished runs and of changes in standing (docs/runs.md).
//!
//! The store has one row for each change of a cohort. The stream turns that row into one event for each run, so
//! publishing a version costs the same however many runs it makes stale.

use std::collections::VecDeque;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::block_in_place;
use tokio::time::sleep;

use super::caller::Caller;
use super::error::{Result, ServiceError};
use super::paging::{decode, encode};
use crate::api::{FeedEvent, FeedEventKind};
use crate::model::{Principal, Right, RunFilter};
use crate::store::{ListingKey, RunSearch, StoredSummary, Tables};

/// How many streams one principal may have open.
const MAX_FEEDS: usize = 32;
/// How many runs are read at once.
const BATCH: u16 = 200;
/// Nothing announces that a toolchain or the config has changed, so an open stream looks this often.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

pub struct Feed {
    caller: Caller,
    position: Position,
    unsent: VecDeque<FeedEvent>,
    follows: bool,
    has_caught_up: bool,
    run_finished: watch::Receiver<()>,
    version_changes: watch::Receiver<u64>,
    _counted: Arc<()>,
}

/// An event's id.
#[derive(Clone)]
struct Position {
    number: i64,
    /// If the number is that of a change of standing that has been sent only in part, this is the last run that was sent.
    within: Option<ListingKey>,
}

impl Caller {
    pub fn feed(&self, after: Option<&str>, follows: bool) -> Result<Feed> {
        let counted = self.service.feeds.of(&self.principal);
        // The service holds one more reference.
        if Arc::strong_count(&counted) > MAX_FEEDS + 1 {
            return Err(ServiceError::TooManyFeeds(MAX_FEEDS));
        }
        let (run_finished, version_changes) =
            (self.service.scheduler.run_finished.subscribe(), self.service.version_changes.subscribe());
        self.record_standings(Duration::ZERO)?;
        let last = self.store().read(|tables| tables.last_event())?;
        let position = after.map_or(Ok(Position { number: last, within: None }), str::parse)?;
        if !(0..=last).contains(&position.number) {
            return Err(ServiceError::UnknownEvent);
        }
        let (caller, unsent) = (self.clone(), VecDeque::new());
        Ok(Feed {
            caller,
            position,
            unsent,
            follows,
            has_caught_up: false,
            run_finished,
            version_changes,
            _counted: counted,
        })
    }
}

impl Feed {
    /// Waits for the next event. The stream ends when the daemon stops, and when a reload may have changed the caller's
    /// roles. The client then resumes it.
    pub async fn next(&mut self) -> Result<Option<FeedEvent>> {
        loop {
            if let Some(event) = self.unsent.pop_front() {
                return Ok(Some(event));
            }
            let (now, drain) = (self.caller.renewed(), self.caller.service.shutdown().drain.clone());
            let has_same_roles = matches!(now.principal, Principal::Token { .. })
                || now.settings.config.roles == self.caller.settings.config.roles;
            if drain.is_cancelled() || !has_same_roles || self.has_caught_up && !self.follows {
                return Ok(None);
            }
            self.caller = now;
            self.run_finished.mark_unchanged();
            if block_in_place(|| self.read_batch())? {
                tokio::task::yield_now().await;
            } else if !std::mem::replace(&mut self.has_caught_up, true) {
                return Ok(Some(FeedEvent { id: self.position.to_string(), event: FeedEventKind::Ready, data: None }));
            } else {
                tokio::select! {
                    _ = self.run_finished.changed() => {}
                    _ = self.version_changes.changed() => {}
                    () = sleep(LOOK_INTERVAL) => {}
                    () = drain.cancelled() => {}
                }
            }
        }
    }

    /// Returns false if there was nothing new.
    fn read_batch(&mut self) -> Result<bool> {
        let caller = &self.caller;
        caller.record_standings(LOOK_INTERVAL)?;
        caller.store().read(|tables| {
            let Some(FeedBatch { event, runs, end }) = self.position.next_batch(caller, tables)? else {
                return Ok(false);
            };
            let id = |run: &StoredSummary| match event {
                FeedEventKind::Standing => Position { number: end.number, within: Some(run.key()) },
                _ => Position { number: run.number, within: None },
            };
            let ids: Vec<_> = runs.iter().map(|run| id(run).to_string()).collect();
            let events = ids.into_iter().zip(caller.summaries(tables, runs)?);
            self.unsent.extend(events.map(|(id, run)| FeedEvent { id, event, data: Some(run) }));
            self.position = end;
            Ok(true)
        })
    }
}

struct FeedBatch {
    event: FeedEventKind,
    /// These are only the runs that the caller may see, so there may be none.
    runs: Vec<StoredSummary>,
    end: Position,
}

impl Position {
    fn next_batch(&self, caller: &Caller, tables: &Tables<'_>) -> Result<Option<FeedBatch>> {
        let only_of = Some(&caller.principal).filter(|_| !caller.may(Right::Audit));
        let change = tables.standing_change_from(self.number + i64::from(self.within.is_none()))?;
        let last_run = change.map_or_else(|| tables.last_event(), |(number, _)| Ok(number - 1))?;
        if last_run > self.number {
            let number = last_run.min(self.number + i64::from(BATCH));
            let runs = tables.runs_numbered(self.number, number, only_of)?;
            return Ok(Some(FeedBatch { event: FeedEventKind::Run, runs, end: Self { number, within: None } }));
        }
        let Some((number, cohort)) = change else { return Ok(None) };
        let filter = RunFilter { principal: only_of.map(Principal::id), ..RunFilter::default() };
        let after = self.within.as_ref().filter(|_| number == self.number);
        let runs = tables
            .search(&RunSearch { changed: Some((cohort, number)), after, ..RunSearch::of(&filter) }, BATCH.into())?;
        let within = runs.last().filter(|_| runs.len() == usize::from(BATCH)).map(StoredSummary::key);
        Ok(Some(FeedBatch { event: FeedEventKind::Standing, runs, end: Self { number, within } }))
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.number)?;
        self.within.iter().try_for_each(|key| write!(f, ".{}", encode(key)))
    }
}

impl FromStr for Position {
    type Err = ServiceError;

    fn from_str(id: &str) -> Result<Self> {
        let (number, within) = match id.split_once('.') {
            Some((number, key)) => (number, Some(decode(key).ok_or(ServiceError::UnknownEvent)?)),
            None => (id, None),
        };
        Ok(Self { number: number.parse().map_err(|_| ServiceError::UnknownEvent)?, within })
    }
}
