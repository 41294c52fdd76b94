//! What a worker says about itself, and which workers can take each other's jobs (docs/fleet.md).

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::drivers::templates_digest;
use crate::model::{COMPARISON_REVISION, Digest, Encoding, Environment, HARNESS_REVISION, Size, harness_digest};

/// Raise this for any change to the messages between coordinators and workers that an older version would misread. That
/// includes changes to plans and reports.
const FLEET_REVISION: u32 = 4;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Offer {
    pub host: String,
    /// An id that is new each time that the worker starts.
    pub instance: String,
    pub judged: String,
    /// The worker's `revisions_in_force`.
    pub rules: String,
    pub slots: usize,
    pub busy_slots: usize,
    pub running: usize,
    pub memory: Size,
    pub is_stopping: bool,
    /// The environment of each language, under the built-in limits.
    pub environments: BTreeMap<String, Environment>,
}

/// Returns the revisions that a coordinator takes from its own code, and not from an adopted environment. A worker must
/// have the same revisions.
pub fn revisions_in_force() -> String {
    format!(
        "fleet {FLEET_REVISION}, comparison {COMPARISON_REVISION}, harness {HARNESS_REVISION} {:.12} {:.12}",
        harness_digest().hex(),
        templates_digest().hex()
    )
}

impl Offer {
    /// Returns the name of the worker's lane. Workers that can replace each other have the same lane.
    pub fn lane(&self) -> String {
        let mut lane = Encoding::new("judged.lane.1");
        lane.field("rules", &self.rules).field("memory", self.memory.0);
        for (language, environment) in &self.environments {
            lane.field(language, environment.fingerprint());
        }
        lane.finish().hex()[..32].to_owned()
    }
}

impl Environment {
    /// Two environments with the same fingerprint give every run the same environment digest, even in a function task.
    pub fn fingerprint(&self) -> Digest {
        let mut fingerprint = Encoding::new("judged.likeness.1");
        fingerprint.field("program", self.digest()).each("function", self.clone().harnessed().map(|it| it.digest()));
        fingerprint.each("driver", self.language.driver);
        fingerprint.finish()
    }
}
