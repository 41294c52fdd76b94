//! Hands out slots by priority and then in turn, without overbooking memory.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use crate::model::{Limits, Priority, Size};
use crate::sys::lock;

pub struct Pool {
    pub size: usize,
    state: Mutex<State>,
}

/// The first in this order is served first.
type Place = (Priority, u64);

struct State {
    /// The CPU that each idle slot is pinned to.
    idle: Vec<Option<usize>>,
    budget: Size,
    booked: Size,
    waiting: BTreeMap<Place, Arc<Notify>>,
    arrivals: u64,
    live_runs: usize,
    live_leases: usize,
}

/// A slot, until this is dropped.
pub struct Lease<'a> {
    pool: &'a Pool,
    pub cpu: Option<usize>,
    memory: Size,
    priority: Priority,
}

struct Waiter<'a>(&'a Pool, Place);

pub struct Load {
    pub busy: usize,
    pub booked: Size,
    pub budget: Size,
}

impl Pool {
    pub fn new(idle: Vec<Option<usize>>, budget: Size) -> Self {
        let (size, booked, waiting) = (idle.len(), Size(0), BTreeMap::new());
        Self {
            size,
            state: Mutex::new(State { idle, budget, booked, waiting, arrivals: 0, live_runs: 0, live_leases: 0 }),
        }
    }

    /// For one execution, or for the two sides of a dialogue.
    pub async fn lease(&self, limits: &[&Limits], priority: Priority) -> Lease<'_> {
        // The output is held in memory too.
        self.lease_memory(Size(limits.iter().map(|own| own.memory.0 + own.output.0).sum()), priority).await
    }

    /// Each keeps a slot from bulk work even between two of its executions, or the two would take turns.
    pub fn set_live_runs(&self, count: usize) {
        self.change(|state| state.live_runs = count);
    }

    pub fn set_budget(&self, budget: Size) {
        self.change(|state| state.budget = budget);
    }

    pub fn load(&self) -> Load {
        let state = lock(&self.state);
        Load { busy: self.size - state.idle.len(), booked: state.booked, budget: state.budget }
    }

    /// Waits for every slot.
    pub async fn lease_all(&self) -> Vec<Lease<'_>> {
        futures_util::future::join_all((0..self.size).map(|_| self.lease_memory(Size(0), Priority::Live))).await
    }

    async fn lease_memory(&self, memory: Size, priority: Priority) -> Lease<'_> {
        let changed = Arc::new(Notify::new());
        let waiter = self.change(|state| {
            state.arrivals += 1;
            state.waiting.insert((priority, state.arrivals), changed.clone());
            Waiter(self, (priority, state.arrivals))
        });
        loop {
            let slot = lock(&self.state).take(waiter.1, memory);
            if let Some(cpu) = slot {
                return Lease { pool: self, cpu, memory, priority };
            }
            changed.notified().await;
        }
    }

    /// Only the first waiter can be served, so only it is told.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.state);
        let outcome = change(&mut state);
        state.waiting.first_key_value().inspect(|(_, changed)| changed.notify_one());
        outcome
    }
}

impl State {
    fn take(&mut self, place: Place, memory: Size) -> Option<Option<usize>> {
        let is_live = place.0 == Priority::Live;
        let reserved = if is_live { 0 } else { self.live_runs.saturating_sub(self.live_leases) };
        // What needs more than there is runs alone.
        let fits = self.booked.0 == 0 || self.booked.0 + memory.0 <= self.budget.0;
        if self.waiting.keys().next() != Some(&place) || self.idle.len() <= reserved || !fits {
            return None;
        }
        self.booked.0 += memory.0;
        self.live_leases += usize::from(is_live);
        self.idle.pop()
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.pool.change(|state| {
            state.idle.push(self.cpu);
            state.booked.0 -= self.memory.0;
            state.live_leases -= usize::from(self.priority == Priority::Live);
        });
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.change(|state| state.waiting.remove(&self.1));
    }
}
