//! The identity of a caller.

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use crate::lock::Mutex;

/// Who made a request. Runs, uploads, idempotency keys and budgets belong to a principal.
///
/// In JSON it is flattened into the record that holds it, as the fields of `PrincipalFields`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "PrincipalFields", into = "PrincipalFields")]
pub enum Principal {
    /// A user of the daemon's host, identified by the peer credentials of the Unix socket.
    Unix { uid: u32 },
    /// The holder of the token with this name.
    Token { name: String },
    /// All the callers of other services' protocols that have no token, if the config lets them in.
    Anonymous,
    /// The owner of a run that was stored with no record of its caller. No request comes from this principal.
    Unknown,
}

#[derive(Serialize, Deserialize, ToSchema)]
struct PrincipalFields {
    /// The caller's identity, such as `uid:1000` or `token:backend`.
    principal: String,
    /// The caller's uid, if the caller is a Unix user.
    uid: Option<u32>,
}

impl Principal {
    /// The text that identifies this principal in the store and the API. `from_str` reads it.
    pub fn id(&self) -> String {
        match self {
            Self::Unix { uid } => format!("uid:{uid}"),
            Self::Token { name } => format!("token:{name}"),
            Self::Anonymous => "anonymous".to_owned(),
            Self::Unknown => "unknown".to_owned(),
        }
    }

    pub fn uid(&self) -> Option<u32> {
        match *self {
            Self::Unix { uid } => Some(uid),
            Self::Token { .. } | Self::Anonymous | Self::Unknown => None,
        }
    }
}

impl FromStr for Principal {
    type Err = String;

    fn from_str(id: &str) -> Result<Self, String> {
        match id.split_once(':') {
            Some(("uid", uid)) if let Ok(uid) = uid.parse() => Ok(Self::Unix { uid }),
            Some(("token", name)) if !name.is_empty() => Ok(Self::Token { name: name.to_owned() }),
            None if id == "anonymous" => Ok(Self::Anonymous),
            None if id == "unknown" => Ok(Self::Unknown),
            _ => Err(format!("{id:?} is not the id of a principal")),
        }
    }
}

/// The form for messages.
impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unix { uid } => write!(f, "uid {uid}"),
            Self::Token { name } => write!(f, "token {name}"),
            Self::Anonymous => f.write_str("an anonymous caller"),
            Self::Unknown => f.write_str("an unknown caller"),
        }
    }
}

impl From<Principal> for PrincipalFields {
    fn from(principal: Principal) -> Self {
        Self { principal: principal.id(), uid: principal.uid() }
    }
}

impl TryFrom<PrincipalFields> for Principal {
    type Error = String;

    fn try_from(fields: PrincipalFields) -> Result<Self, String> {
        fields.principal.parse()
    }
}

impl PartialSchema for Principal {
    fn schema() -> RefOr<Schema> {
        PrincipalFields::schema()
    }
}

impl ToSchema for Principal {}

/// One shared value for each principal, which is made when it is first needed.
#[derive(Default)]
pub struct PerPrincipal<T>(Mutex<HashMap<Principal, Arc<T>>>);

impl<T: Default> PerPrincipal<T> {
    pub fn of(&self, principal: &Principal) -> Arc<T> {
        self.0.lock().entry(principal.clone()).or_default().clone()
    }
}

/// The only principal that may spend a budget. In JSON a Unix user is a uid, and any other principal is its id.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum BudgetHolder {
    Uid(u32),
    Id(String),
}

impl From<&Principal> for BudgetHolder {
    fn from(principal: &Principal) -> Self {
        principal.uid().map_or_else(|| Self::Id(principal.id()), Self::Uid)
    }
}

impl fmt::Display for BudgetHolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Uid(uid) => write!(f, "uid {uid}"),
            Self::Id(id) => f.write_str(id),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_principal_is_read_back_from_its_id_and_from_its_json(principal in prop_oneof![
            any::<u32>().prop_map(|uid| Principal::Unix { uid }),
            "(uid:|token:|unknown|[0-9a 题]){1,3}".prop_map(|name| Principal::Token { name }),
            Just(Principal::Anonymous),
            Just(Principal::Unknown),
        ]) {
            prop_assert_eq!(principal.id().parse(), Ok(principal.clone()));
            let json = serde_json::to_value(&principal).unwrap();
            prop_assert_eq!(&json, &serde_json::json!({"principal": principal.id(), "uid": principal.uid()}));
            prop_assert_eq!(serde_json::from_value::<Principal>(json).unwrap(), principal);
        }
    }
}
