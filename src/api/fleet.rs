//! What a coordinator says of its workers, and how an admin adopts their environments.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{Act, Enforcement, Isolation, Size, ToolchainIdentity, words};

words! {
    HostState {
        Ready = "ready",
        /// It takes no new work, or has stopped.
        Stopping = "stopping",
        /// Nothing has been heard from it within the deadline.
        Silent = "silent",
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Hosts {
    /// Why the coordinator cannot reach the broker. Null if it can.
    pub broker_error: Option<String>,
    pub environments: Vec<CurrentEnvironment>,
    pub hosts: Vec<Host>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct CurrentEnvironment {
    pub language: String,
    pub toolchain: ToolchainIdentity,
    pub enforcement: Enforcement,
    pub isolation: Isolation,
    /// The worker that it was taken from.
    pub host: String,
    pub adopted: Act,
    /// How many ready workers have it.
    pub ready_hosts: usize,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Host {
    pub host: String,
    pub state: HostState,
    pub judged: String,
    pub slots: usize,
    pub busy_slots: usize,
    pub running: usize,
    pub memory_bytes: Size,
    /// By language.
    pub toolchains: BTreeMap<String, ToolchainIdentity>,
    /// For each language that it gets no work in: how it differs from the current environment.
    pub drift: BTreeMap<String, Vec<String>>,
    /// Whether several workers use this name.
    pub shared_name: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AdoptRequest {
    pub host: String,
    /// By default, all that both it and the coordinator know.
    #[serde(default)]
    pub languages: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Adopted {
    /// By language. One that was current already is left out.
    pub changes: BTreeMap<String, Vec<String>>,
}
