//! What callers do with the daemon: problems, runs, reviews, results and budgets. All of it blocks.

mod budgets;
mod hosts;
mod intake;
mod present;
mod problems;
mod queue;
mod rejudge;
mod results;
mod reviews;
mod runs;
mod upkeep;

use std::sync::Arc;

use nix::unistd::User;
pub use queue::Events;

use crate::api::{Code, Fault, Identity, MOST_NAME, MOST_NOTE};
use crate::judge::{self, Judge, Settings};
use crate::messages;
use crate::model::{Act, Happening, Right, Role};
use crate::store::{self, Current, Store, Tables};

/// The ledger, as one caller may use it.
#[derive(Clone)]
pub struct Ledger {
    judge: Arc<Judge>,
    /// As they were when the request came.
    settings: Arc<Settings>,
    uid: u32,
    roles: Vec<Role>,
}

impl Ledger {
    pub fn new(judge: Arc<Judge>, uid: u32, groups: &[u32]) -> Self {
        let settings = judge.settings();
        Self { roles: settings.config.roles.of(uid, groups), judge, settings, uid }
    }

    pub fn identity(&self) -> Identity {
        let needs_budget = self.settings.config.roles.need_budget(&self.roles);
        Identity { uid: self.uid, user: self.act().user, roles: self.roles.clone(), needs_budget }
    }

    pub fn may(&self, right: Right) -> bool {
        right.roles().iter().any(|role| self.roles.contains(role))
    }

    /// Records that the caller lacks the right to do `what`, and gives the error.
    pub fn forbid(&self, right: Right, what: &str, problem: Option<&str>) -> Fault {
        let list = |roles: &[Role], joint| roles.iter().map(Role::to_string).collect::<Vec<_>>().join(joint);
        let held = if self.roles.is_empty() { "none".to_owned() } else { list(&self.roles, ", ") };
        let detail = format!(
            "{what} needs the role {}, but uid {} holds {held}. The daemon's config gives roles",
            list(right.roles(), " or "),
            self.uid
        );
        self.deny(problem, Code::Forbidden.fault(detail))
    }

    /// The request is denied even if the history cannot take it.
    fn deny(&self, problem: Option<&str>, fault: Fault) -> Fault {
        let (act, event) =
            (self.act(), Happening::Denied { code: fault.code.to_string(), detail: fault.detail.clone() });
        let logged = self.store().write(|tables| tables.log(&act, problem, event));
        tracing::warn!(message_id = messages::DENIED, caller_uid = self.uid, code = %fault.code, in_history = logged.is_ok(), "denied: {}", fault.detail);
        fault
    }

    fn store(&self) -> &Store {
        &self.judge.store
    }

    /// The user database may be slow, so this is called outside of transactions.
    fn act(&self) -> Act {
        let user = User::from_uid(self.uid.into()).ok().flatten().map(|user| user.name);
        Act { uid: self.uid, user, at: judge::now() }
    }
}

impl From<store::Error> for Fault {
    fn from(error: store::Error) -> Self {
        tracing::error!(message_id = messages::STORE_FAILED, "{error}");
        if error.is_disk_full() {
            Code::DiskFull.fault(format!(
                "the daemon's disk is full, so this was not stored; all that was stored before is safe. Free some space and try again ({error})"
            ))
        } else {
            Code::Internal.fault(error)
        }
    }
}

fn new_id() -> String {
    uuid::Uuid::now_v7().simple().to_string()
}

fn current(tables: &Tables<'_>, problem: &str) -> Result<Current, Fault> {
    tables.current(problem)?.ok_or_else(|| no_problem(problem))
}

/// A misspelt name must not look like a problem with nothing stale.
fn check_stored(tables: &Tables<'_>, problem: Option<&str>) -> Result<(), Fault> {
    match problem {
        Some(name) if !tables.has_problem(name)? => Err(no_problem(name)),
        _ => Ok(()),
    }
}

fn no_problem(name: &str) -> Fault {
    Code::NotFound.fault(format!("there is no stored problem named {name:?}"))
}

fn check_length(name: &str) -> Result<(), Fault> {
    if name.len() > MOST_NAME {
        return Err(Code::TooLarge.fault(format!("a name is longer than {MOST_NAME} bytes")));
    }
    Ok(())
}

/// For what people type again later, and must be able to tell apart.
fn check_label(kind: &str, label: &str) -> Result<(), Fault> {
    check_length(label)?;
    let fault = match label {
        "" => "is empty",
        _ if label.contains(char::is_control) => "holds a control character",
        _ if label.trim() != label => "starts or ends with a space",
        _ => return Ok(()),
    };
    Err(Code::InvalidName.fault(format!("the {kind} {label:?} {fault}")))
}

fn check_note(note: Option<&String>) -> Result<(), Fault> {
    if note.is_some_and(|note| note.len() > MOST_NOTE) {
        return Err(Code::TooLarge.fault(format!("the note is longer than {MOST_NOTE} bytes")));
    }
    Ok(())
}
