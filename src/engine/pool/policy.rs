//! Decides which execution gets the next slot, and which one has to give its slot back (docs/sharing.md).
//!
//! Slots are divided among owners, then among each owner's shares, and then among each share's runs. This module never
//! waits and never reads the clock.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::model::{Priority, Size};

/// A run that has finished no case for this long is overdue, and may take a slot from someone who has more.
pub(super) const PATIENCE: Duration = Duration::from_secs(1);
/// Someone who was preempted leaves a slot free until the others have been quiet for this long. Otherwise they would take
/// it back in each short gap, and every run of the others would first have to become overdue.
const RESTRAINT: Duration = Duration::from_secs(3);
/// After this long, an execution that fills the host no longer makes other owners wait for the extra slot.
const LONG_EXECUTION: Duration = Duration::from_secs(3);

/// Whom a run's use of the slots counts for. The engine only compares these names.
#[derive(Debug, Clone, PartialEq)]
pub struct Tenant {
    pub owner: String,
    pub share: Option<String>,
    pub priority: Priority,
}

#[derive(Clone, Copy)]
pub struct MemoryBudget {
    /// What all executions together may reserve.
    pub usual: Size,
    /// The same, while the extra slot is in use.
    pub with_extra_slot: Size,
}

pub struct Load {
    pub busy: usize,
    pub booked: Size,
    pub budget: Size,
}

#[derive(Clone)]
pub(super) struct RunKey {
    pub tenant: Arc<Tenant>,
    number: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Need {
    pub memory: Size,
    pub uids: usize,
}

pub(super) struct SlotPolicy {
    /// The CPU that each slot is pinned to.
    cpus: Vec<Option<usize>>,
    /// Indices into `cpus`.
    free_slots: BTreeSet<usize>,
    uids: usize,
    pub memory: MemoryBudget,
    pub live_runs: usize,
    owners: BTreeMap<String, Account<Shares>>,
    /// The slots that are in use, in the order in which they were lent.
    loans: BTreeMap<u64, Loan>,
    /// What all the loans need together.
    in_use: Need,
    restraints: Vec<Restraint>,
    numbers: u64,
}

type Shares = BTreeMap<(Priority, Option<String>), Account<Share>>;

#[derive(Default)]
struct Share {
    runs: BTreeMap<u64, Account<PooledRun>>,
    /// The rank, the first ticket and the number of each run that has a waiting execution.
    waiting: BTreeSet<(Rank, u64, u64)>,
    /// How many of the runs hold a slot or wait for one.
    active: usize,
}

/// An owner, a share or a run.
struct Account<T> {
    rank: Rank,
    inner: T,
}

/// The account with the lowest rank is served first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    held: usize,
    /// After an execution that took two seconds, the account goes behind everyone who comes in the next two seconds.
    /// So accounts get about the same time, and none waits for ever.
    next_turn: Instant,
}

struct PooledRun {
    progressed: Instant,
    /// The run's waiting executions, by ticket.
    waiters: BTreeMap<u64, Arc<Notify>>,
}

struct Loan {
    key: RunKey,
    need: Need,
    /// An index into `cpus`, or `None` for the extra slot.
    slot: Option<usize>,
    since: Instant,
    preempted: CancellationToken,
}

/// An owner that has been preempted, or a share that another share of its owner has preempted.
struct Restraint {
    tenant: Arc<Tenant>,
    is_whole_owner: bool,
    until: Instant,
}

/// The execution whose turn is next.
struct Turn<'a> {
    ticket: u64,
    woken: &'a Arc<Notify>,
    priority: Priority,
    is_overdue: bool,
}

impl SlotPolicy {
    pub fn new(cpus: Vec<Option<usize>>, memory: MemoryBudget, uids: usize) -> Self {
        Self {
            free_slots: (0..cpus.len()).collect(),
            cpus,
            uids,
            memory,
            live_runs: 0,
            owners: BTreeMap::new(),
            loans: BTreeMap::new(),
            in_use: Need { memory: Size(0), uids: 0 },
            restraints: Vec::new(),
            numbers: 0,
        }
    }

    pub fn next_number(&mut self) -> u64 {
        self.numbers += 1;
        self.numbers
    }

    pub fn add_run(&mut self, tenant: Tenant, now: Instant) -> RunKey {
        let (number, rank) = (self.next_number(), Rank { held: 0, next_turn: now });
        let owner = self.owners.entry(tenant.owner.clone()).or_insert(Account { rank, inner: Shares::new() });
        let share = owner.inner.entry(tenant.share_key()).or_insert(Account { rank, inner: Share::default() });
        share
            .inner
            .runs
            .insert(number, Account { rank, inner: PooledRun { progressed: now, waiters: BTreeMap::new() } });
        RunKey { tenant: tenant.into(), number }
    }

    pub fn remove_run(&mut self, key: &RunKey) {
        if let Some(Account { inner: shares, .. }) = self.owners.get_mut(&key.tenant.owner) {
            shares.get_mut(&key.tenant.share_key()).map(|share| share.inner.runs.remove(&key.number));
            shares.retain(|_, share| !share.inner.runs.is_empty());
        }
        self.owners.retain(|_, owner| !owner.inner.is_empty());
    }

    pub fn note_progress(&mut self, key: &RunKey, now: Instant) {
        self.update(key, |_, run| run.progressed = now);
    }

    /// Returns how many other runs with the same share and priority hold a slot or wait for one.
    pub fn active_peers(&self, key: &RunKey) -> usize {
        let share = &self.owners[&key.tenant.owner].inner[&key.tenant.share_key()].inner;
        share.active - usize::from(share.runs[&key.number].is_active())
    }

    pub fn add_waiter(&mut self, key: &RunKey, ticket: u64, woken: Arc<Notify>) {
        self.update(key, |_, run| drop(run.waiters.insert(ticket, woken)));
    }

    pub fn remove_waiter(&mut self, key: &RunKey, ticket: u64) {
        self.update(key, |_, run| drop(run.waiters.remove(&ticket)));
    }

    /// If a slot is free, returns the `Notify` of the execution whose turn is next. No other execution can be served first.
    pub fn next_to_wake(&self, now: Instant) -> Option<Arc<Notify>> {
        if self.loans.len() >= self.cpus.len() {
            return None;
        }
        self.next_turn(now).map(|turn| turn.woken.clone())
    }

    /// Lends a slot if it is this waiter's turn and there is room. Returns the loan's number and the slot's CPU.
    ///
    /// If there is no room, an overdue waiter makes some. It first has to wait a little, because a short execution gives
    /// its slot back by itself.
    pub fn try_lease(
        &mut self,
        key: &RunKey,
        ticket: u64,
        need: Need,
        preempted: &CancellationToken,
        has_waited: bool,
        now: Instant,
    ) -> Option<(u64, Option<usize>)> {
        let Turn { priority, is_overdue, .. } = self.next_turn(now).filter(|turn| turn.ticket == ticket)?;
        self.restraints.retain(|restraint| restraint.until > now);
        if !self.has_room(&key.tenant, need, priority) {
            let is_due = is_overdue && has_waited;
            let is_long =
                || priority == Priority::Live && self.loans.values().all(|loan| now >= loan.since + LONG_EXECUTION);
            if !(self.may_use_extra_slot(&key.tenant, need) && (is_due || is_long())) {
                if is_due && let Some(restraint) = self.preempt_for(key, now) {
                    self.restraints.retain(|earlier| !restraint.covers(&earlier.tenant));
                    self.restraints.push(restraint);
                }
                return None;
            }
        }
        for restraint in self.restraints.iter_mut().filter(|it| !it.covers(&key.tenant)) {
            // Bulk work keeps the slot that it has won only while the others' executions stay long.
            let is_long = |loan: &Loan| restraint.covers(&loan.key.tenant) && now >= loan.since + PATIENCE;
            if key.tenant.priority == Priority::Live || self.loans.values().any(is_long) {
                restraint.until = now + RESTRAINT;
            }
        }
        let slot = self.free_slots.pop_first();
        let number = self.next_number();
        self.update(key, |ranks, run| {
            run.waiters.remove(&ticket);
            ranks.into_iter().for_each(|rank| rank.held += 1);
        });
        self.in_use = Need { memory: Size(self.in_use.memory.0 + need.memory.0), uids: self.in_use.uids + need.uids };
        self.loans.insert(number, Loan { key: key.clone(), need, slot, since: now, preempted: preempted.clone() });
        Some((number, self.cpus[slot.unwrap_or(0)]))
    }

    pub fn release(&mut self, number: u64, now: Instant) {
        let Some(Loan { key, since, slot, need, .. }) = self.loans.remove(&number) else { return };
        self.free_slots.extend(slot);
        self.in_use = Need { memory: Size(self.in_use.memory.0 - need.memory.0), uids: self.in_use.uids - need.uids };
        self.update(&key, |ranks, _| {
            for rank in ranks {
                *rank = Rank { held: rank.held - 1, next_turn: rank.next_turn.max(now + (now - since)) };
            }
        });
    }

    pub fn load(&self) -> Load {
        Load { busy: self.loans.len().min(self.cpus.len()), booked: self.in_use.memory, budget: self.memory.usual }
    }

    fn next_turn(&self, now: Instant) -> Option<Turn<'_>> {
        let turns = self.owners.iter().flat_map(|(name, owner)| {
            // A slot that a preempted owner has to leave free must not stay idle for the sake of that owner's live runs.
            let has_slot_left =
                self.restraints.iter().any(|it| it.is_whole_owner && it.until > now && it.tenant.owner != *name);
            // Live work comes first, but one owner's live work must not stop another owner's bulk work altogether.
            let is_shut_out = owner.rank.held == 0 && owner.inner.keys().all(|(it, _)| *it == Priority::Bulk);
            owner.inner.iter().flat_map(move |((priority, _), share)| {
                // Only a share's first run can win, unless an overdue run can be promoted to live.
                let contenders = share.inner.waiting.iter().take(if is_shut_out { usize::MAX } else { 1 });
                contenders.filter_map(move |(_, _, number)| {
                    let run = &share.inner.runs[number];
                    let (&ticket, woken) = run.inner.waiters.first_key_value()?;
                    let is_overdue = now >= run.inner.progressed + PATIENCE;
                    let priority =
                        if is_shut_out && (is_overdue || has_slot_left) { Priority::Live } else { *priority };
                    let order = (priority, owner.rank, share.rank, run.rank, ticket);
                    Some((order, Turn { ticket, woken, priority, is_overdue }))
                })
            })
        });
        turns.min_by_key(|(order, _)| *order).map(|(_, turn)| turn)
    }

    fn fits(&self, need: Need, memory: Size) -> bool {
        let Need { memory: booked, uids } = self.in_use;
        // An execution that needs more memory than the whole budget runs alone.
        (self.loans.is_empty() || booked.0 + need.memory.0 <= memory.0) && uids + need.uids <= self.uids
    }

    fn has_room(&self, tenant: &Tenant, need: Need, priority: Priority) -> bool {
        let live_loans = || self.loans.values().filter(|loan| loan.key.tenant.priority == Priority::Live).count();
        let reserved = if priority == Priority::Live || self.live_runs == 0 {
            0
        } else {
            self.live_runs.saturating_sub(live_loans())
        };
        let is_restrained = self.restraints.iter().filter(|it| it.covers(tenant)).any(|restraint| {
            let own = self.loans.values().filter(|loan| restraint.covers(&loan.key.tenant)).count();
            own > self.loans.len() - own
        });
        self.loans.len() + reserved.max(is_restrained.into()) < self.cpus.len() && self.fits(need, self.memory.usual)
    }

    /// One execution can fill the host, if there is only one slot or if it has reserved all the memory. Preempting that
    /// execution could keep it from ever finishing. So another owner's execution runs next to it instead.
    fn may_use_extra_slot(&self, tenant: &Tenant, need: Need) -> bool {
        self.loans.len() == 1
            && self.loans.values().all(|loan| loan.key.tenant.owner != tenant.owner)
            && self.fits(need, self.memory.with_extra_slot)
    }

    /// Takes a slot from the owner or the share that has the most, if that is at least two more than the waiter's has.
    /// The newest execution is the one that is stopped. So everyone keeps their oldest one, and that one finishes.
    fn preempt_for(&self, waiter: &RunKey, now: Instant) -> Option<Restraint> {
        let held = |tenant: &Tenant| {
            let owner = &self.owners[&tenant.owner];
            (owner.rank.held, owner.inner[&tenant.share_key()].rank.held)
        };
        let (tenant, own) = (&waiter.tenant, held(&waiter.tenant));
        let victims = self.loans.iter().filter_map(|(&number, loan)| {
            let (other, theirs) = (&loan.key.tenant, held(&loan.key.tenant));
            let has_more = match other.owner == tenant.owner {
                true => theirs.1 >= own.1 + 2 && other.priority >= tenant.priority,
                false => theirs.0 >= own.0 + 2,
            };
            has_more.then_some(((theirs, number), loan))
        });
        // A slot that is already on its way back may be enough.
        if self.loans.values().any(|loan| loan.preempted.is_cancelled()) {
            return None;
        }
        let (_, Loan { key, preempted, .. }) = victims.max_by_key(|(order, _)| *order)?;
        preempted.cancel();
        Some(Restraint {
            tenant: key.tenant.clone(),
            is_whole_owner: key.tenant.owner != tenant.owner,
            until: now + RESTRAINT,
        })
    }

    /// `change` gets the ranks of the run's owner, of its share and of the run itself, and the run.
    fn update(&mut self, key: &RunKey, change: impl FnOnce([&mut Rank; 3], &mut PooledRun)) {
        let known = "a run is removed only after its executions have ended";
        let owner = self.owners.get_mut(&key.tenant.owner).expect(known);
        let share = owner.inner.get_mut(&key.tenant.share_key()).expect(known);
        let Share { runs, waiting, active } = &mut share.inner;
        let run = runs.get_mut(&key.number).expect(known);
        let place = |run: &Account<PooledRun>| Some((run.rank, *run.inner.waiters.first_key_value()?.0, key.number));
        let (before, was_active) = (place(run), run.is_active());
        change([&mut owner.rank, &mut share.rank, &mut run.rank], &mut run.inner);
        *active = *active + usize::from(run.is_active()) - usize::from(was_active);
        if place(run) != before {
            before.map(|before| waiting.remove(&before));
            waiting.extend(place(run));
        }
    }
}

impl Account<PooledRun> {
    fn is_active(&self) -> bool {
        self.rank.held > 0 || !self.inner.waiters.is_empty()
    }
}

impl Restraint {
    fn covers(&self, tenant: &Tenant) -> bool {
        if self.is_whole_owner { self.tenant.owner == tenant.owner } else { *self.tenant == *tenant }
    }
}

impl Tenant {
    fn share_key(&self) -> (Priority, Option<String>) {
        (self.priority, self.share.clone())
    }
}
