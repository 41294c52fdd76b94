//! Limits what each principal's unfinished, unrecorded runs hold, since no quota counts that.

use std::collections::HashMap;

use crate::engine::Plan;
use crate::model::{Principal, Size, json_length};
use crate::store::BlobHold;

const MAX_PLANS: Size = Size::mib(32);
const MAX_CONTENTS: Size = Size::mib(1024);

/// The bytes that an unrecorded run holds until it ends: its plan in memory, and its contents in files.
#[derive(Clone, Copy, Default)]
pub struct Footprint {
    plan: u64,
    contents: u64,
}

/// The sum for each principal. A principal with no unrecorded run has no entry.
#[derive(Default)]
pub struct Footprints(HashMap<Principal, Footprint>);

impl Footprint {
    pub fn of(plan: &Plan) -> Self {
        Self { plan: json_length(plan), contents: plan.hold.as_ref().map_or(0, BlobHold::transient_bytes) }
    }
}

impl Footprints {
    /// A principal's only unrecorded run always has room.
    pub fn has_room(&self, principal: &Principal, new: Footprint) -> bool {
        let fits =
            |sum: &Footprint| sum.plan + new.plan <= MAX_PLANS.0 && sum.contents + new.contents <= MAX_CONTENTS.0;
        self.0.get(principal).is_none_or(fits)
    }

    pub fn add(&mut self, principal: &Principal, own: Footprint) {
        if own.plan > 0 {
            let sum = self.0.entry(principal.clone()).or_default();
            *sum = Footprint { plan: sum.plan + own.plan, contents: sum.contents + own.contents };
        }
    }

    pub fn remove(&mut self, principal: &Principal, own: Footprint) {
        let Some(sum) = self.0.get_mut(principal) else { return };
        *sum = Footprint { plan: sum.plan - own.plan, contents: sum.contents - own.contents };
        if sum.plan == 0 {
            self.0.remove(principal);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_principal_gets_its_room_back_when_its_runs_end() {
        let [own, other] = [1, 2].map(|uid| Principal::Unix { uid });
        for half in
            [Footprint { plan: MAX_PLANS.0 / 2, contents: 0 }, Footprint { plan: 1, contents: MAX_CONTENTS.0 / 2 }]
        {
            let mut sums = Footprints::default();
            for _ in 0..2 {
                assert!(sums.has_room(&own, half));
                sums.add(&own, half);
            }
            assert!(!sums.has_room(&own, half) && sums.has_room(&other, half));
            sums.remove(&own, half);
            assert!(sums.has_room(&own, half));
            sums.remove(&own, half);
            assert!(sums.0.is_empty());
        }
    }
}
