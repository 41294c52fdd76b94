//! The order in which unfinished runs start. This is the part of the queue that is in memory.
//!
//! The store has each run's plan. Here a run has only its place in line and its followers, unless it is soon to
//! start or is unrecorded.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::error::SchedulerError;
use super::footprints::{Footprint, Footprints};
use crate::api::{MAX_CASES, Pending, RunState};
use crate::engine::{Plan, Progress};
use crate::model::{Admission, Line, Principal, Priority, Report};
use crate::sys;

/// How many times a run is started again after a daemon has died. After that, the run is assumed to be what kills the
/// daemon.
pub const MAX_RESUMPTIONS: u32 = 3;
/// A run with more cases than this is large. Its report takes much memory, so few large runs are judged at once.
const LARGE_RUN: usize = 1_000;

/// What the followers of a run are told. `Finished` and `Failed` are each the last event that a follower reads.
#[derive(Clone)]
pub enum RunEvent {
    Progress(Progress),
    Finished(Box<Report>),
    /// The run has no stored report, and stays in the queue.
    Failed(SchedulerError),
}

pub struct QueuedRun {
    pub admission: Admission,
    /// A run that is soon to start keeps its plan here, which saves reading it back from the store.
    pub(super) plan: Mutex<Option<Plan>>,
    line: Line,
    arrival: u64,
    footprint: Footprint,
    /// If an earlier daemon left the run in the queue, this counts how often it has been started since then.
    pub(super) resumptions: Option<u32>,
    pub(super) queued_at: Instant,
    /// When the executor first began to judge the run.
    pub(super) started: OnceLock<String>,
    pub(super) cancel: CancellationToken,
    /// This is set when a caller cancels the run, but not when a stopping daemon does.
    pub(super) cancelled_by_caller: AtomicBool,
    /// Each receiver is a follower.
    pub(super) events: watch::Sender<Vec<RunEvent>>,
}

#[derive(Default)]
pub struct Queue {
    /// Every run that has no stored report yet, by id.
    pub runs: HashMap<String, Arc<QueuedRun>>,
    /// The runs that have not started, by line and then by arrival. No line is empty.
    waiting: BTreeMap<Line, BTreeMap<u64, Arc<QueuedRun>>>,
    /// How many runs of each line are being judged. No count is zero.
    running: HashMap<Line, usize>,
    /// How many cases the large runs that are being judged have, for each principal.
    large_cases: HashMap<Principal, usize>,
    pub footprints: Footprints,
    arrivals: u64,
    /// The runs that are on their last try. Each of them runs alone, so that none is blamed for another's crash.
    suspects: Vec<Arc<QueuedRun>>,
}

impl Queue {
    pub fn push(
        &mut self,
        admission: Admission,
        plan: Option<(Plan, Footprint)>,
        resumptions: Option<u32>,
        cancel: CancellationToken,
    ) -> Arc<QueuedRun> {
        self.arrivals += 1;
        let (waiting, running) = (self.waiting.values().map(BTreeMap::len), self.running.values().sum::<usize>());
        // Plans take memory, so a run keeps its own only if few runs are ahead of it.
        let most_ahead = if admission.total > LARGE_RUN { 0 } else { 2 * running };
        let keeps_plan = admission.unrecorded || waiting.sum::<usize>() <= most_ahead;
        let run = Arc::new(QueuedRun {
            line: admission.line(),
            footprint: plan.as_ref().map(|(_, footprint)| *footprint).unwrap_or_default(),
            plan: Mutex::new(plan.map(|(plan, _)| plan).filter(|_| keeps_plan)),
            admission,
            arrival: self.arrivals,
            resumptions,
            queued_at: Instant::now(),
            started: OnceLock::new(),
            cancel,
            cancelled_by_caller: false.into(),
            events: watch::Sender::default(),
        });
        self.suspects.extend((resumptions == Some(MAX_RESUMPTIONS - 1)).then(|| run.clone()));
        self.footprints.add(&run.admission.principal, run.footprint);
        self.runs.insert(run.admission.run.clone(), run.clone());
        self.waiting.entry(run.line.clone()).or_default().insert(run.arrival, run.clone());
        run
    }

    /// Call this when the run has its report.
    pub fn remove(&mut self, QueuedRun { admission, footprint, .. }: &QueuedRun) {
        self.runs.remove(&admission.run);
        self.footprints.remove(&admission.principal, *footprint);
    }

    /// Returns whether one more run of this share may wait.
    ///
    /// When `limit` runs are waiting, the queue is full only for those who have at least their fair part of it.
    pub fn has_room(&self, priority: Priority, principal: &Principal, share: Option<&str>, limit: usize) -> bool {
        if self.waiting(priority) < limit {
            return true;
        }
        let (mut principals, mut shares) = (HashSet::from([principal]), HashMap::from([(share, 0)]));
        for (line, runs) in self.waiting.iter().filter(|(line, _)| line.priority == priority) {
            principals.insert(&line.principal);
            if line.principal == *principal {
                *shares.entry(line.share.as_deref()).or_default() += runs.len();
            }
        }
        let own: usize = shares.values().sum();
        // A principal can invent any number of shares, so its shares together have a limit too.
        own * principals.len() < limit || shares[&share] * shares.len() < own && own < 2 * limit
    }

    /// Takes out of line the runs that may start now, until each line has `limit` runs in progress. A run that nobody
    /// follows starts only if `start_unfollowed` is set.
    pub fn take_startable(&mut self, limit: usize, start_unfollowed: bool) -> Vec<Arc<QueuedRun>> {
        let mut started = Vec::new();
        while let Some(run) = self.next_startable(limit, start_unfollowed).and_then(|run| self.withdraw(&run)) {
            *self.running.entry(run.line.clone()).or_default() += 1;
            *self.large_cases.entry(run.line.principal.clone()).or_default() += run.large_cases();
            started.push(run);
        }
        started
    }

    fn next_startable(&self, limit: usize, start_unfollowed: bool) -> Option<Arc<QueuedRun>> {
        let is_wanted = |run: &&Arc<QueuedRun>| start_unfollowed || run.events.receiver_count() > 0;
        if self.waiting.is_empty() || self.suspects.iter().any(|run| !self.is_waiting(run)) {
            return None;
        }
        if let Some(suspect) = self.suspects.iter().find(is_wanted) {
            return self.running.is_empty().then(|| suspect.clone());
        }
        let mut by_principal = HashMap::<_, usize>::new();
        for (line, count) in &self.running {
            *by_principal.entry((line.priority, &line.principal)).or_default() += count;
        }
        // Each started run takes memory, so a principal cannot start more and more by naming more shares. Half of the
        // limit is kept for the first run of a line, so that one share cannot use it up.
        let max_of_principal = (4 * limit).max(32);
        let firsts = self.waiting.iter().filter_map(|(line, runs)| {
            let of_principal = by_principal.get(&(line.priority, &line.principal)).copied().unwrap_or(0);
            let of_line = self.running.get(line).copied().unwrap_or(0);
            let has_room = of_line < limit && of_principal < max_of_principal / if of_line == 0 { 1 } else { 2 };
            let run = has_room.then(|| runs.values().find(is_wanted))??;
            let large_cases = self.large_cases.get(&line.principal).unwrap_or(&0) + run.large_cases();
            (large_cases <= MAX_CASES.max(limit * LARGE_RUN)).then_some((of_line, run))
        });
        firsts.min_by_key(|(of_line, run)| (*of_line, run.arrival)).map(|(_, run)| run.clone())
    }

    /// Takes a run out of line without starting it. Returns `None` if it has started already.
    pub fn withdraw(&mut self, run: &QueuedRun) -> Option<Arc<QueuedRun>> {
        let line = self.waiting.get_mut(&run.line)?;
        let withdrawn = line.remove(&run.arrival);
        if line.is_empty() {
            self.waiting.remove(&run.line);
        }
        withdrawn
    }

    /// Records that a run has been judged. `was_started` is false for a run that was withdrawn.
    pub fn mark_judged(&mut self, run: &QueuedRun, was_started: bool) {
        self.running.entry(run.line.clone()).and_modify(|count| *count -= usize::from(was_started));
        if was_started {
            self.large_cases.entry(run.line.principal.clone()).and_modify(|cases| *cases -= run.large_cases());
        }
        self.running.retain(|_, count| *count > 0);
        self.suspects.retain(|suspect| suspect.arrival != run.arrival);
    }

    pub fn waiting(&self, priority: Priority) -> usize {
        self.waiting.iter().filter(|(line, _)| line.priority == priority).map(|(_, runs)| runs.len()).sum()
    }

    pub fn running(&self, priority: Priority) -> usize {
        self.running.iter().filter(|(line, _)| line.priority == priority).map(|(_, count)| count).sum()
    }

    pub fn describe_all(&self) -> Vec<Pending> {
        let started = self.runs.values().filter(|run| !self.is_waiting(run)).map(|run| (run, None));
        let waiting = self.waiting.values().flat_map(|line| line.values().zip((0..).map(Some)));
        started.chain(waiting).map(|(run, ahead)| run.describe(ahead)).collect()
    }

    pub fn describe(&self, run: &QueuedRun) -> Pending {
        run.describe(self.is_waiting(run).then(|| self.waiting[&run.line].range(..run.arrival).count()))
    }

    fn is_waiting(&self, run: &QueuedRun) -> bool {
        self.waiting.get(&run.line).is_some_and(|line| line.contains_key(&run.arrival))
    }
}

impl QueuedRun {
    pub fn has_started(&self) -> bool {
        self.started.get().is_some()
    }

    fn large_cases(&self) -> usize {
        Some(self.admission.total).filter(|&total| total > LARGE_RUN).unwrap_or(0)
    }

    pub(super) fn publish(&self, event: RunEvent) {
        if matches!(event, RunEvent::Progress(Progress::Started { .. })) && !self.cancel.is_cancelled() {
            self.started.get_or_init(sys::timestamp);
        }
        self.events.send_modify(|events| events.push(event));
    }

    fn describe(&self, ahead: Option<usize>) -> Pending {
        let is_case = |event: &&RunEvent| matches!(event, RunEvent::Progress(Progress::Case(_)));
        let done = self.events.borrow().iter().rev().take_while(is_case).count();
        let state = if ahead.is_some() { RunState::Waiting } else { RunState::Running };
        Pending { admission: self.admission.clone(), state, ahead, done: Some(done) }
    }
}
