//! Lends slots to executions. `policy` decides whose turn it is, and this module does the waiting.

mod policy;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

pub use self::policy::{Load, MemoryBudget, Tenant};
use self::policy::{Need, RunKey, SlotPolicy};
use crate::lock::Mutex;
use crate::model::{Limits, Priority, Size};

/// How often a waiting execution checks whether it has waited too long.
const TICK: Duration = Duration::from_millis(100);

pub struct Pool {
    pub size: usize,
    policy: Mutex<SlotPolicy>,
}

/// A run's membership of the pool. It lasts from the run's start to its end.
pub struct PoolMember {
    pool: Arc<Pool>,
    key: RunKey,
}

/// An execution's place in its run's line. The execution keeps this place if it has to start again.
#[derive(Clone, Copy)]
pub struct PlaceInLine(u64);

/// The use of one slot. Dropping the lease frees the slot.
pub struct Lease<'a> {
    pool: &'a Pool,
    number: u64,
    pub cpu: Option<usize>,
}

struct Waiter<'a>(&'a PoolMember, PlaceInLine);

impl Pool {
    /// `cpus` has one item for each slot: the CPU that the slot is pinned to, if any.
    pub fn new(cpus: Vec<Option<usize>>, memory: MemoryBudget, uids: usize) -> Arc<Self> {
        Arc::new(Self { size: cpus.len(), policy: Mutex::new(SlotPolicy::new(cpus, memory, uids)) })
    }

    pub fn join(self: &Arc<Self>, tenant: Tenant) -> PoolMember {
        PoolMember { pool: self.clone(), key: self.policy.lock().add_run(tenant, Instant::now()) }
    }

    /// Each live run reserves a slot, even between two of its executions. Otherwise it would have to take turns with
    /// bulk work.
    pub fn set_live_runs(&self, count: usize) {
        self.change(|policy| policy.live_runs = count);
    }

    pub fn set_memory_budget(&self, memory: MemoryBudget) {
        self.change(|policy| policy.memory = memory);
    }

    pub fn load(&self) -> Load {
        self.policy.lock().load()
    }

    /// Changes the state, and wakes the execution whose turn is next.
    fn change(&self, change: impl FnOnce(&mut SlotPolicy)) {
        let mut policy = self.policy.lock();
        change(&mut policy);
        let next = policy.next_to_wake(Instant::now());
        // Waking can take a system call, which must not keep other threads from the lock.
        drop(policy);
        next.inspect(|next| next.notify_one());
    }
}

impl PoolMember {
    pub fn tenant(&self) -> &Tenant {
        &self.key.tenant
    }

    pub fn ticket(&self) -> PlaceInLine {
        PlaceInLine(self.pool.policy.lock().next_number())
    }

    /// Returns how many cases the run should have in progress. That is two for each slot, so that the next case is ready
    /// when another ends. Each other active run of the same share takes one slot out of that count, because runs that take
    /// turns on the same launchers cannot keep their sandboxes. So the result can grow while the run's cases go on.
    pub fn cases_at_once(&self) -> usize {
        2 * self.pool.size.saturating_sub(self.pool.policy.lock().active_peers(&self.key)).max(1)
    }

    /// Records that the run has finished a case. A run that finishes none for a while may preempt another.
    pub fn note_progress(&self) {
        self.pool.policy.lock().note_progress(&self.key, Instant::now());
    }

    /// Waits for a slot for one execution, or for the two sides of a dialogue. The pool cancels `preempted` if it needs
    /// the slot back.
    pub async fn lease(&self, ticket: PlaceInLine, limits: &[&Limits], preempted: &CancellationToken) -> Lease<'_> {
        // The output is held in memory too.
        let need =
            Need { memory: Size(limits.iter().map(|own| own.memory.0 + own.output.0).sum()), uids: limits.len() };
        let (pool, woken) = (&*self.pool, Arc::new(Notify::new()));
        pool.policy.lock().add_waiter(&self.key, ticket.0, woken.clone());
        let (_waiter, since) = (Waiter(self, ticket), Instant::now());
        loop {
            let now = Instant::now();
            let granted = pool.policy.lock().try_lease(&self.key, ticket.0, need, preempted, now - since >= TICK, now);
            if let Some((number, cpu)) = granted {
                return Lease { pool, number, cpu };
            }
            tokio::time::timeout(TICK, woken.notified()).await.ok();
        }
    }
}

impl Tenant {
    /// The daemon's own work, which belongs to no caller.
    pub fn daemon() -> Self {
        Self { owner: String::new(), share: None, priority: Priority::Live }
    }
}

impl Drop for PoolMember {
    fn drop(&mut self) {
        self.pool.change(|policy| policy.remove_run(&self.key));
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.pool.change(|policy| policy.release(self.number, Instant::now()));
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.pool.change(|policy| policy.remove_waiter(&self.0.key, self.1.0));
    }
}
