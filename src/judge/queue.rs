//! The durable queue: admits runs, starts them by priority, and sees each through to its stored report.
//!
//! The store has each run's plan. Here is only its place in line, and who is following it,
//! unless it is the next to start.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{Delegated, Errand, Judge, Plan};
use crate::api::{Code, Event, Fault, Pending, RunState};
use crate::messages;
use crate::model::{Admission, Priority};
use crate::store::{Key, Tables};
use crate::sys::lock;

/// How long a report that could not be stored waits for its next try.
const STORE_AGAIN: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Queue {
    state: Mutex<State>,
    /// Held from before an admission is stored until it is in line, so that nobody sees only one of the two.
    admitting: Mutex<()>,
}

#[derive(Default)]
struct State {
    entries: HashMap<String, Arc<Entry>>,
    /// By priority, and then by arrival.
    waiting: [BTreeMap<u64, Arc<Entry>>; 2],
    running: [usize; 2],
    /// Whether the last request found the queue full.
    was_full: [bool; 2],
    arrivals: u64,
    /// Whether runs that nobody follows are started.
    unattended: bool,
}

pub struct Entry {
    pub admission: Admission,
    /// Saves reading it back.
    plan: Mutex<Option<Plan>>,
    arrival: u64,
    since: Instant,
    cancel: CancellationToken,
    /// Whether a caller cancelled it, and not the daemon as it stopped.
    given_up: AtomicBool,
    /// Each receiver is a follower.
    events: watch::Sender<Vec<Event>>,
}

/// Reads a run's events from the first.
pub struct Follower {
    judge: Arc<Judge>,
    entry: Arc<Entry>,
    events: watch::Receiver<Vec<Event>>,
    seen: usize,
    /// Whether dropping it cancels the run.
    owns: bool,
}

impl Judge {
    /// Puts back in line what the last daemon left.
    pub(super) fn recover(&self) -> Result<(), crate::store::Error> {
        self.store.read(|tables| tables.admissions())?.into_iter().for_each(|admission| self.line_up(admission, None));
        Ok(())
    }

    /// From now on, runs start whether or not anybody follows them. That ends when the daemon begins to stop.
    pub fn work_unattended(self: &Arc<Self>) {
        let runs = {
            let mut state = lock(&self.queue.state);
            state.unattended = true;
            state.entries.len()
        };
        if runs > 0 {
            tracing::info!(message_id = messages::RESUMED, runs, "resuming the {runs} runs that were in the queue");
        }
        self.dispatch();
    }

    /// The run that this key was used for before. It blocks.
    pub fn keyed_run(&self, uid: u32, key: &Key) -> Result<Option<String>, Fault> {
        let _admitting = lock(&self.queue.admitting);
        self.store.write(|tables| keyed_run(tables, uid, key))
    }

    /// Fails if a run of this priority would not be admitted now.
    pub fn check_room(&self, priority: Priority) -> Result<(), Fault> {
        if self.stop.drain.is_cancelled() {
            return Err(self.stop.fault());
        }
        let (limit, mut state) = (self.settings().config.queue_limit, lock(&self.queue.state));
        let is_full = state.waiting[priority as usize].len() >= limit;
        let was_full = std::mem::replace(&mut state.was_full[priority as usize], is_full);
        drop(state);
        if !is_full {
            return Ok(());
        }
        let detail = format!("the queue is full, with {limit} {priority} runs waiting");
        if !was_full {
            tracing::warn!(message_id = messages::QUEUE_FULL, run_priority = %priority, "{detail}");
        }
        self.metrics.count_refusal(priority);
        Err(Code::QueueFull.fault(detail + ": try again shortly"))
    }

    /// Gives the run's id, which is an earlier run's if the key is. It is on disk when this returns.
    /// `allow` is called in the same transaction. It blocks.
    pub fn admit(
        self: &Arc<Self>,
        admission: Admission,
        plan: Plan,
        key: Option<&Key>,
        allow: impl FnOnce(&Tables<'_>) -> Result<(), Fault>,
    ) -> Result<String, Fault> {
        let admitting = lock(&self.queue.admitting);
        let earlier = self.store.write(|tables| {
            if let Some(key) = key {
                match keyed_run(tables, admission.uid, key)? {
                    None => tables.add_key(&admission, key)?,
                    earlier => return Ok(earlier),
                }
            }
            self.check_room(admission.priority)?;
            allow(tables)?;
            self.settings().check_workers(&plan)?;
            tables.enqueue(&admission, &plan.blobs(), &plan)?;
            Ok::<_, Fault>(None)
        })?;
        let run = earlier.unwrap_or_else(|| {
            let run = admission.run.clone();
            self.line_up(admission, Some(plan));
            run
        });
        drop(admitting);
        self.dispatch();
        Ok(run)
    }

    /// `None` once its report is stored.
    pub fn entry(&self, run: &str) -> Option<Arc<Entry>> {
        lock(&self.queue.state).entries.get(run).cloned()
    }

    pub fn follow(self: &Arc<Self>, entry: Arc<Entry>, owns: bool) -> Follower {
        let follower = Follower { judge: self.clone(), events: entry.events.subscribe(), entry, seen: 0, owns };
        self.dispatch();
        follower
    }

    /// It ends as JE, unless it has ended already.
    pub fn cancel(self: &Arc<Self>, entry: &Entry) {
        entry.given_up.store(true, Ordering::SeqCst);
        entry.cancel.cancel();
        let waiting = lock(&self.queue.state).waiting[entry.admission.priority as usize].remove(&entry.arrival);
        if let Some(entry) = waiting {
            self.spawn(entry, false);
        }
    }

    /// Every unfinished run: those that have started, and then the others in the order in which they will.
    pub fn pending(&self) -> Vec<Pending> {
        let state = lock(&self.queue.state);
        let waiting = || state.waiting.iter().flat_map(BTreeMap::values);
        let has_started =
            |entry: &&Arc<Entry>| !state.waiting[entry.admission.priority as usize].contains_key(&entry.arrival);
        let mut started: Vec<_> = state.entries.values().filter(has_started).collect();
        started.sort_by_key(|entry| entry.arrival);
        let started = started.into_iter().map(|entry| entry.pending(None));
        started.chain(waiting().enumerate().map(|(ahead, entry)| entry.pending(Some(ahead)))).collect()
    }

    pub fn pending_one(&self, entry: &Entry) -> Pending {
        let (state, priority) = (lock(&self.queue.state), entry.admission.priority as usize);
        let line = &state.waiting[priority];
        let more_urgent: usize = state.waiting[..priority].iter().map(BTreeMap::len).sum();
        entry.pending(line.contains_key(&entry.arrival).then(|| more_urgent + line.range(..entry.arrival).count()))
    }

    /// How many runs of this priority wait, and how many are being judged.
    pub fn counts(&self, priority: Priority) -> (usize, usize) {
        let state = lock(&self.queue.state);
        (state.waiting[priority as usize].len(), state.running[priority as usize])
    }

    fn line_up(&self, admission: Admission, plan: Option<Plan>) {
        let mut state = lock(&self.queue.state);
        state.arrivals += 1;
        let (arrival, priority, cancel) = (state.arrivals, admission.priority, self.stop.cancel.child_token());
        let is_next = state.waiting[priority as usize].is_empty();
        let entry = Arc::new(Entry {
            admission,
            plan: Mutex::new(plan.filter(|_| is_next)),
            arrival,
            since: Instant::now(),
            cancel,
            given_up: false.into(),
            events: watch::Sender::default(),
        });
        state.entries.insert(entry.admission.run.clone(), entry.clone());
        state.waiting[priority as usize].insert(arrival, entry);
    }

    /// Each priority has as many runs going as there are slots. So an early run is not slowed by a
    /// crowd of later ones, and a live run waits for no bulk run to end.
    /// A coordinator has twice as many, so that the broker has the next job for each slot.
    pub fn dispatch(self: &Arc<Self>) {
        let turns = self.settings().roster.as_ref().map_or(self.slots(), |roster| (2 * roster.slots().0).max(1));
        let mut state = lock(&self.queue.state);
        let State { waiting, running, unattended, .. } = &mut *state;
        let unattended = *unattended && !self.stop.drain.is_cancelled();
        for (waiting, running) in waiting.iter_mut().zip(running) {
            while *running < turns
                && let Some(entry) =
                    waiting.values().find(|entry| unattended || entry.events.receiver_count() > 0).cloned()
            {
                waiting.remove(&entry.arrival);
                *running += 1;
                self.spawn(entry, true);
            }
        }
        if self.settings().config.fleet.is_none() {
            self.pool.set_live_runs(state.running[Priority::Live as usize]);
        }
    }

    fn spawn(self: &Arc<Self>, entry: Arc<Entry>, has_turn: bool) {
        // This is often called as another run ends, which must not become its parent.
        let (judge, span) = (self.clone(), tracing::info_span!(parent: None, "run", run_id = entry.admission.run));
        self.work.spawn(async move { judge.see_through(&entry, has_turn).await }.instrument(span));
    }

    /// If its report cannot be stored, it stays admitted for the next daemon, and its followers are told why.
    async fn see_through(self: &Arc<Self>, entry: &Entry, has_turn: bool) {
        let Admission { run, priority, .. } = &entry.admission;
        let tell = |event| entry.events.send_modify(|events| events.push(event));
        let fail = |fault: Fault| {
            tell(Event::Failed(fault.code.fault(format!("the run {run} stays admitted, but for now {fault}"))))
        };
        let waited = entry.since.elapsed();
        let errand = Errand { settings: self.settings(), priority: *priority, cancel: entry.cancel.clone() };
        let plan = lock(&entry.plan).take();
        let judged = match plan.map_or_else(|| block_in_place(|| self.store.read(|tables| tables.plan(run))), Ok) {
            Ok(plan) if let Some(delegate) = self.delegate.get() => {
                let (admission, cancel) = (&entry.admission, &entry.cancel);
                delegate.judge(Delegated { judge: self, admission, plan, cancel, progress: &tell }).await
            }
            Ok(plan) => Ok(self.run(plan, &entry.admission, &errand, tell).await),
            Err(error) => Err(error.into()),
        };
        if has_turn {
            lock(&self.queue.state).running[*priority as usize] -= 1;
            self.dispatch();
        }
        let judged = match judged {
            Ok(judged) => judged,
            Err(fault) => return fail(fault),
        };

        let record = judged.record(has_turn && entry.given_up.load(Ordering::SeqCst));
        let store = || block_in_place(|| self.store.write(|tables| tables.add_run(&entry.admission, &record)));
        if let Err(error) = store() {
            fail(error.into());
            while store().is_err() {
                if self.stop.drain.run_until_cancelled(tokio::time::sleep(STORE_AGAIN)).await.is_none() {
                    return;
                }
            }
        }
        // Before anyone is told, or they could ask for the report and hear that the run is still going.
        lock(&self.queue.state).entries.remove(run);
        self.metrics.count_run(&judged.report, *priority, waited, entry.since.elapsed());
        judged.log(&entry.admission, waited);
        tell(Event::Finished(Box::new(judged.report)));
        self.stirred.notify_one();
    }
}

fn keyed_run(tables: &Tables<'_>, uid: u32, key: &Key) -> Result<Option<String>, Fault> {
    match tables.keyed_run(uid, key)? {
        Some((run, false)) => {
            Err(Code::KeyReused
                .fault(format!("the key {:?} was used for another request, whose run is {run}", key.key)))
        }
        found => Ok(found.map(|(run, _)| run)),
    }
}

impl Entry {
    fn pending(&self, ahead: Option<usize>) -> Pending {
        let done = self.events.borrow().iter().rev().take_while(|event| matches!(event, Event::Case(_))).count();
        let state = if ahead.is_some() { RunState::Waiting } else { RunState::Running };
        Pending { admission: self.admission.clone(), state, ahead, done: Some(done) }
    }
}

impl Follower {
    /// The caller stops at `Finished` or `Failed`.
    pub async fn next(&mut self) -> Event {
        let events = self.events.wait_for(|events| events.len() > self.seen).await.expect("its entry has the sender");
        self.seen += 1;
        // A run whose report could not be stored has not been given up by its client.
        self.owns &= !matches!(events[self.seen - 1], Event::Failed(_));
        events[self.seen - 1].clone()
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        if self.owns {
            self.judge.cancel(&self.entry);
        }
    }
}
