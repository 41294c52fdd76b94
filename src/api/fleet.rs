//! What a coordinator reports about its workers, and how an admin adopts their environments.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{AuditInfo, Enforcement, Isolation, Size, ToolchainIdentity, words};

words! {
    HostState {
        Ready = "ready",
        /// The worker takes no new work, or has stopped.
        Stopping = "stopping",
        /// The worker has sent nothing within the deadline.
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
    /// The worker that this environment was adopted from.
    pub host: String,
    pub adopted: AuditInfo,
    /// How many ready workers have this environment.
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
    /// The worker's toolchain for each language.
    pub toolchains: BTreeMap<String, ToolchainIdentity>,
    /// How the worker differs from the current environment, by language. It gets no work in these languages.
    pub drift: BTreeMap<String, Vec<String>>,
    /// Whether several workers use this name.
    pub shared_name: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AdoptRequest {
    pub host: String,
    /// The languages to adopt. The default is every language that both the worker and the coordinator know.
    #[serde(default)]
    pub languages: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Adopted {
    /// The changes for each language. A language whose environment was already current is left out.
    pub changes: BTreeMap<String, Vec<String>>,
}
