//! What a run costs of its principal's disk quota (docs/sharing.md).
//!
//! A run of a stored problem costs only its source. The size of its report could reveal what the program read in a
//! hidden case.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::error::{MAX_PLAN, SchedulerError};
use crate::engine::{JudgedRun, Plan};
use crate::model::{Admission, Digest, ShownCase, json_length};
use crate::model::{Invocation, Oracle};
use crate::store::{self, Reservation, Store, disk_size};

/// This much of each run's plan and report together is free.
const FREE: u64 = 16 << 10;
/// About the most that a case takes in a report, without its details.
const CASE_IN_REPORT: u64 = 1 << 10;

fn is_charged(admission: &Admission) -> bool {
    admission.quota.is_some() && admission.problem.is_none()
}

/// Returns what the run costs while it is in the queue. That includes the room for a report without details, so the run's
/// verdict can always be kept.
pub fn while_queued(admission: &Admission, plan: &Plan) -> Result<u64, SchedulerError> {
    if !is_charged(admission) {
        return Ok(0);
    }
    match json_length(plan) {
        length if length > MAX_PLAN.0 => Err(SchedulerError::PlanTooLarge),
        _ if admission.unrecorded => Ok(0),
        length => Ok((length + admission.total as u64 * CASE_IN_REPORT).saturating_sub(FREE)),
    }
}

/// Makes a judged run fit in the quota. Returns what its records cost, and the room that they and its output take.
///
/// A run on cases loses its details if they do not fit. A lone execution becomes a JE, because its output is its result.
pub fn fit<'a>(
    store: &'a Store,
    admission: &'a Admission,
    judged: &mut JudgedRun,
) -> Result<(u64, Reservation<'a>), store::Error> {
    let mut room = store.reserve(&admission.principal, admission.quota);
    if !is_charged(admission) {
        return Ok((0, room));
    }
    let cost = |judged: &JudgedRun| json_length(&(&judged.plan, &judged.report)).saturating_sub(FREE);
    let output = judged.report.deciding_execution().filter(|_| judged.output.is_some());
    let (charged, output) = (cost(judged), output.map_or(0, |it| disk_size(it.stdout_bytes.0)));
    let reserved = while_queued(admission, &judged.plan).unwrap_or(0);
    let Err(exceeded) = room.add(charged.saturating_sub(reserved) + output)? else { return Ok((charged, room)) };
    match judged.output {
        Some(_) => judged.discard(format!("the run's output was not kept: {exceeded}")),
        None => judged.report.cases.iter_mut().for_each(|case| {
            if let ShownCase::Whole(case) = case {
                Arc::make_mut(case).omit_details();
            }
        }),
    }
    Ok((cost(judged), store.reserve(&admission.principal, None)))
}

/// Returns the run's blobs that count against the principal's quota for as long as the run is stored.
pub fn own_blobs(admission: &Admission, JudgedRun { report, plan, .. }: &JudgedRun) -> BTreeSet<Digest> {
    if admission.quota.is_none() {
        return BTreeSet::new();
    }
    // A caller may name its own blobs, so none of a stored problem's may be among them.
    let is_all_own = admission.problem.is_none() && admission.trial.is_none();
    let of_oracle = plan.kind.oracle().filter(|_| is_all_own).into_iter().flat_map(Oracle::blobs);
    let given = plan.kind.invocation().into_iter().flat_map(Invocation::given);
    plan.candidate
        .files
        .iter()
        .map(|file| file.content)
        .chain(of_oracle)
        .chain(given)
        .chain(report.stdout_digest())
        .collect()
}
