//! Tokens, which identify callers that come over the network (docs/network.md).

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ledger::AuditInfo;
use super::role::Role;

/// Everything that is known about a token, except for its secret.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Token {
    /// The token's holder is the principal `token:NAME`.
    pub name: String,
    pub roles: Vec<Role>,
    pub added: AuditInfo,
    /// When the token stops working, in RFC 3339 and UTC. It is null if the token does not expire.
    pub expires: Option<String>,
    pub revoked: Option<AuditInfo>,
}

impl Token {
    /// `now` has the same form as `expires`, in which times can be compared as text.
    pub fn is_active(&self, now: &str) -> bool {
        self.revoked.is_none() && self.expires.as_deref().is_none_or(|expires| now < expires)
    }
}
