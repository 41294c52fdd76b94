//! The policy on a simulated clock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use proptest::prelude::*;
use tokio_util::sync::CancellationToken;

use super::TICK;
use super::policy::{MemoryBudget, Need, PATIENCE, RunKey, SlotPolicy, Tenant};
use crate::model::{Priority, Size};

const BUDGET: u64 = 12;

/// A run whose cases are executed one after another. Times are in ticks.
#[derive(Debug, Clone)]
struct Planned {
    tenant: Tenant,
    arrives: u32,
    cases: u32,
    case_time: u32,
    memory: u64,
}

struct Simulated {
    planned: Planned,
    key: Option<RunKey>,
    /// The ticket of the waiting execution, and when it began to wait.
    waiting: Option<(u64, u32)>,
    /// The loan of the running execution, when it ends, and its token.
    running: Option<(u64, u32, CancellationToken)>,
    finished: Option<u32>,
}

/// Returns when each run finishes.
fn simulate(slots: usize, runs: &[Planned]) -> Vec<u32> {
    let memory = MemoryBudget { usual: Size(BUDGET), with_extra_slot: Size(BUDGET + 4) };
    let (mut policy, start) = (SlotPolicy::new(vec![None; slots], memory, usize::MAX), Instant::now());
    let new = |planned| Simulated { planned, key: None, waiting: None, running: None, finished: None };
    let mut runs: Vec<_> = runs.iter().cloned().map(new).collect();
    for tick in 0..100_000 {
        let now = start + TICK * tick;
        for run in runs.iter_mut().filter(|run| run.finished.is_none() && run.planned.arrives <= tick) {
            let key = run.key.get_or_insert_with(|| policy.add_run(run.planned.tenant.clone(), now));
            if let Some((loan, ends, _)) = run.running.take_if(|(_, ends, token)| *ends <= tick || token.is_cancelled())
            {
                policy.release(loan, now);
                if ends <= tick {
                    run.planned.cases -= 1;
                    policy.note_progress(key, now);
                }
            }
            if run.planned.cases == 0 {
                policy.remove_run(key);
                run.finished = Some(tick);
            } else if run.running.is_none() && run.waiting.is_none() {
                let ticket = policy.next_number();
                policy.add_waiter(key, ticket, Arc::default());
                run.waiting = Some((ticket, tick));
            }
        }
        let is_live = |run: &&Simulated| run.planned.tenant.priority == Priority::Live;
        policy.live_runs =
            runs.iter().filter(is_live).filter(|run| run.key.is_some() && run.finished.is_none()).count();
        for index in (0..runs.len()).cycle().take(runs.len() * (slots + 1)) {
            let Simulated { planned, key: Some(key), waiting, running, .. } = &mut runs[index] else { continue };
            let Some((ticket, since)) = *waiting else { continue };
            let (need, token) = (Need { memory: Size(planned.memory), uids: 1 }, CancellationToken::new());
            if let Some((loan, _)) = policy.try_lease(key, ticket, need, &token, tick > since, now) {
                (*waiting, *running) = (None, Some((loan, tick + planned.case_time, token)));
            }
        }
        let running: Vec<_> = runs.iter().filter(|run| run.running.is_some()).map(|run| &run.planned).collect();
        let booked: u64 = running.iter().map(|run| run.memory).sum();
        let uses_extra_slot = matches!(running[..], [one, other] if one.tenant.owner != other.tenant.owner);
        assert!(running.len() <= slots && booked <= BUDGET || uses_extra_slot && booked <= BUDGET + 4, "{running:?}");
        if let Some(finished) = runs.iter().map(|run| run.finished).collect() {
            return finished;
        }
    }
    panic!("some run never finishes");
}

fn planned(owner: &str, share: Option<&str>, arrives: u32, cases: u32, case_time: u32) -> Planned {
    let tenant = Tenant { owner: owner.to_owned(), share: share.map(String::from), priority: Priority::Live };
    Planned { tenant, arrives, cases, case_time, memory: 1 }
}

fn priority() -> impl Strategy<Value = Priority> {
    prop::sample::select(&Priority::ALL[..])
}

fn greedy_run() -> impl Strategy<Value = Planned> {
    (0..4u8, priority(), 0..60u32, 1..4u32, prop_oneof![1..5u32, 100..200u32], prop_oneof![Just(1), 1..=BUDGET])
        .prop_map(|(share, priority, arrives, cases, case_time, memory)| {
            let tenant = Tenant { owner: "greedy".to_owned(), share: Some(share.to_string()), priority };
            Planned { tenant, arrives, cases, case_time, memory }
        })
}

#[test]
fn a_long_execution_finishes_although_short_runs_never_stop_coming() {
    for slots in [1, 2, 3] {
        let long = (0..slots).map(|_| planned("a", None, 0, 1, 100));
        let runs: Vec<_> = long.chain((0..100).map(|number| planned("b", None, 1 + number * 12, 1, 1))).collect();
        let finished = simulate(slots, &runs);
        assert!(finished[..slots].iter().all(|&tick| tick <= 220), "{finished:?}");
    }
}

#[test]
fn a_share_takes_a_slot_from_another_share_of_its_owner() {
    let runs =
        [planned("a", Some("x"), 0, 1, 500), planned("a", Some("x"), 0, 1, 500), planned("a", Some("y"), 5, 1, 1)];
    assert_eq!(simulate(2, &runs), [500, 546, 17]);
}

#[test]
fn only_the_first_of_a_series_of_short_runs_waits_for_long_executions() {
    for slots in [1, 2, 3] {
        let long = (0..2 * slots).map(|_| planned("a", None, 0, 1, 500));
        let runs: Vec<_> = long.chain((0..10).map(|number| planned("b", None, 30 + number * 20, 1, 1))).collect();
        let finished = simulate(slots, &runs);
        assert!(
            runs.iter().zip(&finished).skip(2 * slots + 1).all(|(run, &end)| end == run.arrives + 1),
            "{finished:?}"
        );
    }
}

#[test]
fn bulk_work_keeps_one_slot_while_anothers_live_executions_are_long_and_only_then() {
    let mut bulk = planned("b", None, 30, 100, 1);
    bulk.tenant.priority = Priority::Bulk;
    for slots in [2, 3] {
        let finishes = |live: Planned| {
            let long = (0..slots).map(|_| planned("a", None, 0, 1, 50));
            let runs: Vec<_> = [bulk.clone()].into_iter().chain(long).chain(vec![live; 2 * slots]).collect();
            simulate(slots, &runs)[0] - bulk.arrives
        };
        assert!(finishes(planned("a", None, 0, 3, 500)) <= 100 + 20);
        assert!(finishes(planned("a", None, 0, 500, 1)) >= 4 * 100);
    }
}

#[test]
fn a_run_of_quick_cases_gets_as_much_time_as_a_run_of_slow_ones() {
    let finished = simulate(1, &[planned("a", None, 0, 50, 8), planned("a", None, 1, 16, 1)]);
    assert!(finished[1] <= 2 * 16 + 8, "{finished:?}");
}

#[tokio::test]
async fn a_run_leaves_a_slot_to_each_active_run_of_its_share_and_to_no_one_else() {
    let pool = super::Pool::new(vec![None; 4], MemoryBudget { usual: Size(1), with_extra_slot: Size(1) }, usize::MAX);
    let (join, unused) = (|owner, share| pool.join(planned(owner, share, 0, 1, 1).tenant), CancellationToken::new());
    let (run, others) = (join("a", None), [join("b", None), join("a", Some("x")), join("a", None), join("a", None)]);
    let mut leases = Vec::new();
    for (other, expected) in others.iter().zip([8, 8, 6, 4]) {
        leases.push(other.lease(other.ticket(), &[], &unused).await);
        assert_eq!(run.cases_at_once(), expected);
    }
    leases.clear();
    assert_eq!(run.cases_at_once(), 8);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn whatever_one_owner_does_anothers_case_starts_within_two_seconds(
        slots in 1..5usize,
        mut runs in prop::collection::vec(greedy_run(), 1..8),
        arrives in 0..80u32,
        priority in priority(),
    ) {
        let mut other = planned("other", None, arrives, 1, 30);
        other.tenant.priority = priority;
        runs.push(other);
        let waited = TICK * (simulate(slots, &runs)[runs.len() - 1] - arrives - 30);
        prop_assert!(waited <= PATIENCE + Duration::from_secs(1), "{waited:?}");
    }
}
