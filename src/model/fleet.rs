//! The environments that a coordinator has adopted from its workers (docs/fleet.md).

use serde::{Deserialize, Serialize};

use super::{AuditInfo, Environment};

/// The current environment of a language. Each run replaces the limits in it with its own.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Adoption {
    pub environment: Environment,
    /// The worker that the environment was taken from.
    pub host: String,
    pub adopted: AuditInfo,
}
