//! Who holds each role (docs/roles.md).

use nix::unistd::{Group, User};
use serde::Deserialize;

use crate::model::{Right, Role};

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Roles {
    submit: Vec<Holder>,
    author: Vec<Holder>,
    review: Vec<Holder>,
    accept: Vec<Holder>,
    admin: Vec<Holder>,
    require_budget: Vec<Role>,
}

/// Names are looked up once, so that a misspelt one stops the daemon from starting.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "toml::Value")]
enum Holder {
    Everyone,
    User(u32),
    Group(u32),
}

impl Roles {
    /// `groups` has the primary group too.
    pub fn of(&self, uid: u32, groups: &[u32]) -> Vec<Role> {
        let holds = |role| {
            let holders = match role {
                Role::Submit => &self.submit,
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

    /// Any role that may run without a budget frees its holder from the need.
    pub fn need_budget(&self, held: &[Role]) -> bool {
        let mut running = held.iter().filter(|role| Right::Run.roles().contains(role)).peekable();
        !held.contains(&Role::Admin)
            && running.peek().is_some()
            && running.all(|role| self.require_budget.contains(role))
    }

    pub(super) fn check(&self) -> Result<(), String> {
        match self.require_budget.iter().find(|role| !Right::Run.roles().contains(role)) {
            Some(role) => Err(format!("roles.require_budget: it takes submit, author and review, not {role}")),
            None => Ok(()),
        }
    }
}

/// A user's name or number.
pub fn uid_of(user: &str) -> Result<u32, String> {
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
