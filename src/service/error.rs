//! Why a request to the service fails. `http` chooses each error's code and status.

use crate::api::{Code, MAX_CASES, MAX_NAME, MAX_NOTE, MAX_PAGE};
use crate::config::InvalidLimit;
use crate::engine::PlanError;
use crate::error::Error;
use crate::fleet::AdoptError;
use crate::model::{Digest, MAX_FILES, Principal, Role, Size};
use crate::scheduler::SchedulerError;
use crate::store::{self, LoggedError, QuotaExceeded};

pub const MAX_ATTEMPTS: u32 = 10_000;

pub type Result<T, E = ServiceError> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum ServiceError {
    #[error(transparent)]
    Denied(#[from] Denial),
    #[error(transparent)]
    NotFound(#[from] Missing),
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error(transparent)]
    Scheduler(#[from] SchedulerError),
    #[error(transparent)]
    Adopt(#[from] AdoptError),
    #[error(transparent)]
    Store(LoggedError),
    #[error(transparent)]
    Quota(#[from] QuotaExceeded),

    #[error("the {kind} {name:?} {reason}")]
    InvalidName { kind: &'static str, name: String, reason: &'static str },
    #[error("{0}")]
    UnknownUser(String),
    #[error("a name is longer than {MAX_NAME} bytes")]
    NameTooLong,
    #[error("the note is longer than {MAX_NOTE} bytes")]
    NoteTooLong,
    #[error("the limit must be between 1 and {MAX_PAGE}")]
    ListLimitOutOfRange,
    #[error("`after` must be the `next` of an earlier page of the same listing")]
    InvalidCursor,
    #[error("this daemon has sent no event with that id. If its state was replaced, start again from the id 0")]
    UnknownEvent,
    #[error("you already have {0} streams of events open")]
    TooManyFeeds(usize),
    #[error("{0}")]
    InvalidLabels(String),
    #[error("{0:?} is not a valid time: write it like 2026-12-31 or 2026-12-31T08:00:00Z")]
    InvalidTime(String),
    #[error("{0} needs the name of a stored problem")]
    NeedsStoredProblem(&'static str),
    #[error("{0} cannot spend an attempt of a budget")]
    SpendsNoAttempt(&'static str),
    #[error("the daemon's config sets no retention")]
    NoRetention,

    #[error("{0}")]
    InvalidProblem(String),
    #[error("the problem has {count} {kind}; the most is {MAX_CASES}")]
    ProblemTooLarge { count: usize, kind: &'static str },
    #[error("{problem:?} is at version {current}, not {reviewed}: nothing was confirmed")]
    VersionNotCurrent { problem: String, current: u32, reviewed: u32 },
    #[error("the {0} is no longer the one that you looked at, so nothing was confirmed")]
    BindingChanged(&'static str),
    #[error("the draft of {problem:?} is version {waiting}, not {stated}, so nothing was published")]
    VersionNotWaiting { problem: String, waiting: u32, stated: u32 },
    #[error("{0:?} is retired, and takes no new submissions")]
    ProblemRetired(String),
    #[error(
        "version {version} of {problem:?} cannot be published yet. It needs a valid accepted result with AC for a \
         solution in accepted/, reviewed under the problem's own limits by someone other than {author}"
    )]
    ReviewRequired { problem: String, version: u32, author: String },
    #[error("{0:?} has never been published, so its draft cannot be discarded: retire the problem instead")]
    OnlyVersionIsDraft(String),
    #[error("nothing was stored, because {0}")]
    ValidationFailed(String),
    #[error("a source has either `content`, or 1 to {MAX_FILES} `files`")]
    SourceNeedsContentOrFiles,
    #[error("the entry {0:?} is none of the source's files")]
    UnknownEntry(String),
    #[error("{0}")]
    InvalidInvocation(String),
    #[error("the compiler's limit cannot be used: {0}")]
    InvalidCompileLimit(String),
    #[error("this needs a token, because all anonymous callers share their submissions")]
    NeedsToken,
    #[error("the request is not the JSON expected: {0}")]
    MalformedRequest(String),
    #[error("{0} has to be recorded")]
    NeedsRecord(&'static str),
    /// The request names a blob that the caller has not sent.
    #[error("the daemon has no blob {0} for you")]
    BlobNotSent(Digest),
    #[error("the content has the digest {found}, not {stated}")]
    DigestMismatch { found: Digest, stated: Digest },

    #[error("a budget has 1 to {MAX_ATTEMPTS} attempts, not {0}")]
    AttemptsOutOfRange(u32),
    #[error("a budget is for a stored problem: give the problem's name")]
    BudgetNeedsStoredProblem,
    #[error("the budget is for {budgeted:?}, not {requested:?}")]
    BudgetOfOtherProblem { budgeted: String, requested: String },
    #[error("a budget is pinned to the problem's limits, which this run changes: {0}")]
    BudgetLimitsOverridden(String),

    #[error("a token needs at least one role")]
    TokenWithoutRoles,
    #[error("a token's lifetime must be more than zero, and must end before the year 10000")]
    TokenLifetimeOutOfRange,
    #[error("an active token is already named {0:?}: revoke it first, or choose another name")]
    TokenNameTaken(String),

    #[error(
        "the runs are erased here, but the workers could not be told to clear their caches: {0}. Erase them again later"
    )]
    WorkersNotCleared(Error),
    #[error("the environment changed while the run was being judged")]
    EnvironmentMoved,
    #[error("the run {run} stays admitted, but for now {cause}")]
    RunStaysAdmitted { run: String, cause: SchedulerError },
    /// One of the daemon's own files or processes is not working.
    #[error(transparent)]
    Unhealthy(Error),
    #[error("the daemon's disk has only {0} free")]
    DiskAlmostFull(Size),
    #[error(transparent)]
    Internal(Error),
}

/// A request that the caller's roles or budget do not allow. Each denial is recorded in the history.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Denial {
    #[error(
        "{action} needs the role {}, but {principal} holds {}{}",
        list(.needed, " or "),
        list(.held, ", "),
        source_of_roles(.principal)
    )]
    LacksRole { action: String, needed: &'static [Role], principal: Principal, held: Vec<Role> },
    #[error("{principal} needs a budget to run {problem:?}")]
    BudgetRequired { principal: Principal, problem: String },
    #[error("the budget {0} is another user's")]
    BudgetOfOtherUser(String),
    #[error("the budget {budget} is closed: {reason}")]
    BudgetClosed { budget: String, reason: String },
    #[error("the budget {budget} has no attempt left of its {attempts}{}", held_by(*.running))]
    BudgetSpent { budget: String, attempts: u32, running: usize },
}

/// Something that a request names, and that the daemon does not have.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Missing {
    #[error("there is no stored problem named {0:?}")]
    Problem(String),
    #[error("{0:?} has no draft")]
    Draft(String),
    #[error("{0:?} has never been published, and has only a draft")]
    PublishedVersion(String),
    #[error("this daemon has no language {0:?}, and no run in it")]
    Language(String),
    #[error("there is no job {0:?}")]
    Job(String),
    #[error("{problem:?} has no version {number}")]
    Version { problem: String, number: u32 },
    #[error("version {number} of {problem:?} is neither its current version nor its draft")]
    OpenVersion { problem: String, number: u32 },
    #[error("version {version} has no example solution {path:?}")]
    Solution { version: u32, path: String },
    #[error("there is no run {0:?} in this daemon's state")]
    Run(String),
    #[error("the run {0} has not finished")]
    Report(String),
    #[error("output is kept only for a lone execution that ran")]
    Output,
    #[error("there is no review {0:?}")]
    Review(String),
    #[error("there is no result {0:?}")]
    Result(String),
    #[error("the result {result:?} is of {actual:?}, not {requested:?}")]
    ResultOfProblem { result: String, actual: String, requested: String },
    #[error("there is no budget {0:?}")]
    Budget(String),
    #[error("there is no token named {0:?}")]
    Token(String),
    #[error("the daemon has no blob {0}")]
    Blob(Digest),
    #[error("this daemon has no workers: its config has no [fleet] section")]
    Workers,
}

impl Denial {
    /// The history records a denial under the same code as the API reports it.
    pub fn code(&self) -> Code {
        match self {
            Self::LacksRole { .. } | Self::BudgetOfOtherUser(_) => Code::Forbidden,
            Self::BudgetRequired { .. } => Code::BudgetRequired,
            Self::BudgetClosed { .. } => Code::BudgetClosed,
            Self::BudgetSpent { .. } => Code::BudgetSpent,
        }
    }
}

impl From<store::Error> for ServiceError {
    fn from(error: store::Error) -> Self {
        Self::Store(error.into())
    }
}

impl From<InvalidLimit> for ServiceError {
    fn from(error: InvalidLimit) -> Self {
        Self::Plan(error.into())
    }
}

fn list(roles: &[Role], separator: &str) -> String {
    if roles.is_empty() {
        "none".to_owned()
    } else {
        roles.iter().map(Role::to_string).collect::<Vec<_>>().join(separator)
    }
}

fn source_of_roles(principal: &Principal) -> &'static str {
    match principal {
        Principal::Token { .. } => ". A token's roles are chosen when it is added",
        _ => ". The daemon's config gives roles",
    }
}

fn held_by(running: usize) -> String {
    if running > 0 { format!("; runs that are still going hold {running}") } else { String::new() }
}
