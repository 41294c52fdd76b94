//! Who holds each role (docs/roles.md), and who has a disk quota of their own.

use std::collections::HashMap;

use nix::unistd::{Group, User};
use serde::Deserialize;

use crate::model::{Principal, Right, Role, Size};

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Roles {
    submit: Vec<Holder>,
    backend: Vec<Holder>,
    author: Vec<Holder>,
    review: Vec<Holder>,
    accept: Vec<Holder>,
    admin: Vec<Holder>,
    require_budget: Vec<Role>,
}

/// Who holds a role. Names are looked up once, when the config is read, so that a misspelt name stops the daemon from
/// starting.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "toml::Value")]
enum Holder {
    Everyone,
    User(u32),
    Group(u32),
}

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "HashMap<String, Size>")]
pub struct Quotas(pub HashMap<Principal, Size>);

impl TryFrom<HashMap<String, Size>> for Quotas {
    type Error = String;

    fn try_from(by_name: HashMap<String, Size>) -> Result<Self, String> {
        by_name.iter().map(|(name, size)| Ok((principal_named(name)?, *size))).collect::<Result<_, _>>().map(Self)
    }
}

impl Roles {
    /// Returns a user's roles. `groups` must include the user's primary group.
    pub fn of(&self, uid: u32, groups: &[u32]) -> Vec<Role> {
        let holds = |role| {
            let holders = match role {
                Role::Submit => &self.submit,
                Role::Backend => &self.backend,
                Role::Author => &self.author,
                Role::Review => &self.review,
                Role::Accept => &self.accept,
                Role::Admin => &self.admin,
            };
            holders.iter().any(|holder| match *holder {
                Holder::Everyone => true,
                Holder::User(user) => user == uid,
                Holder::Group(group) => groups.contains(&group),
            })
        };
        let is_admin = uid == 0 || uid == nix::unistd::geteuid().as_raw() || holds(Role::Admin);
        Role::ALL.into_iter().filter(|&role| is_admin || holds(role)).collect()
    }

    /// Returns whether a caller with these roles needs a budget. One role that may run without a budget is enough to
    /// need none.
    pub fn need_budget(&self, held: &[Role]) -> bool {
        let mut running = held.iter().filter(|role| Right::Run.roles().contains(role)).peekable();
        !held.contains(&Role::Admin)
            && running.peek().is_some()
            && running.all(|role| self.require_budget.contains(role))
    }

    pub(super) fn check(&self) -> Result<(), String> {
        match self.require_budget.iter().find(|role| !Right::Run.roles().contains(role)) {
            Some(role) => Err(format!("roles.require_budget: it takes submit, backend, author and review, not {role}")),
            None => Ok(()),
        }
    }
}

/// Returns the principal for a user's name or uid on this host.
pub fn principal_named(user: &str) -> Result<Principal, String> {
    // A user's name cannot contain a colon, so a text with one is the id of a principal.
    if user.contains(':') || user == Principal::Anonymous.id() {
        user.parse()
    } else {
        uid_of(user).map(|uid| Principal::Unix { uid })
    }
}

/// Looks the principal up in the host's user database, which can be slow.
pub fn user_name(principal: &Principal) -> Option<String> {
    match principal {
        Principal::Token { name } => Some(name.clone()),
        _ => User::from_uid(principal.uid()?.into()).ok().flatten().map(|user| user.name),
    }
}

fn uid_of(user: &str) -> Result<u32, String> {
    id_of("user", user, |name| Ok(User::from_name(name)?.map(|user| user.uid.as_raw())))
}

fn id_of(kind: &str, text: &str, look_up: impl Fn(&str) -> nix::Result<Option<u32>>) -> Result<u32, String> {
    text.parse().or_else(|_| {
        look_up(text)
            .map_err(|error| format!("cannot look up the {kind} {text:?}: {error}"))?
            .ok_or_else(|| format!("there is no {kind} {text:?} on this host"))
    })
}

impl TryFrom<toml::Value> for Holder {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let text = match value {
            toml::Value::String(text) => text,
            toml::Value::Integer(uid) => uid.to_string(),
            _ => return Err("write a user's name, a uid, \"@group\" or \"*\"".into()),
        };
        match text.strip_prefix('@') {
            _ if text == "*" => Ok(Self::Everyone),
            Some(group) => id_of("group", group, |name| Ok(Group::from_name(name)?.map(|group| group.gid.as_raw())))
                .map(Self::Group),
            None => uid_of(&text).map(Self::User),
        }
    }
}
