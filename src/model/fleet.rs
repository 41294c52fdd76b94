//! What a worker says of itself, and the environments that a coordinator has adopted (docs/fleet.md).

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Act, COMPARISON_REVISION, Digest, Encoding, Environment, HARNESS_REVISION, Size};

/// Raised by any change to what coordinators and workers send each other, a plan and a report included, that an older one would misread.
const FLEET_REVISION: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Offer {
    pub host: String,
    /// New at each start.
    pub instance: String,
    pub judged: String,
    /// From `rules_in_force`.
    pub rules: String,
    pub slots: usize,
    pub busy_slots: usize,
    pub running: usize,
    pub memory: Size,
    pub is_stopping: bool,
    /// By language, under the built-in limits.
    pub environments: BTreeMap<String, Environment>,
}

/// The current environment of a language. A run puts its own limits in it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Adoption {
    pub environment: Environment,
    /// The worker that it was taken from.
    pub host: String,
    pub adopted: Act,
}

/// What a coordinator takes from its own code and not from an adopted environment, so a worker's must be the same.
pub fn rules_in_force() -> String {
    format!("fleet {FLEET_REVISION}, comparison {COMPARISON_REVISION}, harness {HARNESS_REVISION}")
}

impl Offer {
    /// The same for workers that can stand in for each other.
    pub fn lane(&self) -> String {
        let mut lane = Encoding::new("judged.lane.1");
        lane.field("rules", &self.rules).field("memory", self.memory.0);
        for (language, environment) in &self.environments {
            lane.field(language, environment.likeness());
        }
        lane.finish().hex()[..32].to_owned()
    }
}

impl Environment {
    /// Two environments that have this in common give every run the same digest, in a function task too.
    pub fn likeness(&self) -> Digest {
        let mut likeness = Encoding::new("judged.likeness.1");
        likeness.field("program", self.digest()).each("function", self.clone().harnessed().map(|it| it.digest()));
        likeness.finish()
    }
}
