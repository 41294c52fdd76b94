//! Turns the service's typed errors into the API's error replies (docs/protocol.md).

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};

use crate::api::{Code, Fault, RETRY_AFTER, RequestField};
use crate::build::SourceError;
use crate::config::LanguageError;
use crate::engine::PlanError;
use crate::fleet::AdoptError;
use crate::scheduler::SchedulerError;
use crate::service::{Denial, ServiceError};
use crate::store::{LoggedError, QuotaExceeded};

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let retry = (status == StatusCode::SERVICE_UNAVAILABLE).then_some([(header::RETRY_AFTER, RETRY_AFTER)]);
        // A challenge for Basic would make a browser remember the token, and send it with other sites' requests too.
        let challenge = (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        // The routes of another service's protocol find the fault there, and write it in that protocol's form.
        let kept = Extension(self.clone());
        (status, retry, challenge, kept, [(header::CONTENT_TYPE, "application/problem+json")], Json(self))
            .into_response()
    }
}

impl From<ServiceError> for Fault {
    fn from(error: ServiceError) -> Self {
        use ServiceError::*;
        let code = match &error {
            Plan(cause) => return of_plan(cause),
            Scheduler(cause) => return of_scheduler(cause),
            Adopt(cause) => return of_adoption(cause),
            Store(cause) => return of_store(cause),
            RunStaysAdmitted { run, cause } => {
                let cause = of_scheduler(cause);
                return cause.code.fault(format!("the run {run} stays admitted, but for now {cause}"));
            }
            Denied(Denial::BudgetRequired { .. }) => {
                return advise(
                    Code::BudgetRequired.fault(error),
                    RequestField::Budget,
                    "ask an author to open one, and name it",
                );
            }
            NoRetention => {
                return advise(Code::InvalidLimit.fault(error), RequestField::OlderThan, "give an age such as 90d");
            }
            BlobNotSent(digest) => {
                return Code::MissingBlob.fault(format!("{error}: PUT it to /v1/blobs/{digest} first"));
            }
            Quota(cause) => return of_quota(cause),
            Denied(denial) => denial.code(),
            NotFound(_) => Code::NotFound,
            InvalidName { .. } | UnknownUser(_) => Code::InvalidName,
            NameTooLong | NoteTooLong | ProblemTooLarge { .. } => Code::TooLarge,
            ListLimitOutOfRange | MalformedRequest(_) => Code::MalformedRequest,
            TokenWithoutRoles
            | InvalidInvocation(_)
            | NeedsRecord(_)
            | InvalidCursor
            | UnknownEvent
            | InvalidLabels(_)
            | InvalidTime(_)
            | NeedsStoredProblem(_)
            | SpendsNoAttempt(_)
            | OnlyVersionIsDraft(_) => Code::InvalidRequest,
            NeedsToken => Code::Forbidden,
            TooManyFeeds(_) => Code::Busy,
            ProblemRetired(_) => Code::ProblemRetired,
            ReviewRequired { .. } => Code::ReviewRequired,
            ValidationFailed(_) => Code::ValidationFailed,
            TokenNameTaken(_) => Code::NameTaken,
            InvalidProblem(_) | BudgetNeedsStoredProblem | BudgetOfOtherProblem { .. } => Code::InvalidProblem,
            VersionNotCurrent { .. } | VersionNotWaiting { .. } => Code::VersionNotCurrent,
            BindingChanged(_) => Code::BindingChanged,
            SourceNeedsContentOrFiles | UnknownEntry(_) => Code::InvalidSource,
            DigestMismatch { .. } => Code::DigestMismatch,
            AttemptsOutOfRange(_) | InvalidCompileLimit(_) | BudgetLimitsOverridden(_) | TokenLifetimeOutOfRange => {
                Code::InvalidLimit
            }
            Unhealthy(_) | WorkersNotCleared(_) => Code::Unhealthy,
            DiskAlmostFull(_) => Code::DiskFull,
            Internal(_) | EnvironmentMoved => Code::Internal,
        };
        code.fault(error)
    }
}

fn of_plan(error: &PlanError) -> Fault {
    use PlanError::*;
    let code = match error {
        Language(cause) => return of_language(Code::UnknownLanguage.fault(error), cause),
        Source(SourceError::NoEntry) => {
            return advise(Code::InvalidSource.fault(error), RequestField::SourceEntry, "name the one to start from");
        }
        SourceTooLarge(_) => return Fault { field: Some(RequestField::Source), ..Code::TooLarge.fault(error) },
        LanguageNotAllowed { .. }
        | LanguageForHelpersOnly(_)
        | LanguageHasNoFunctionTasks(_)
        | LanguageHasNoDriver(_) => Code::UnknownLanguage,
        FilesTooLarge(_) => Code::TooLarge,
        Source(_) | NoOutputs(_) => Code::InvalidSource,
        Limit(_) | MoreMemoryThanHost { .. } => Code::InvalidLimit,
        Toolchain(_) => Code::ToolchainMissing,
        InvalidHelper { .. } => Code::InvalidProblem,
        HelperToolchain { .. } => Code::CheckerUnusable,
    };
    code.fault(error)
}

fn of_language(fault: Fault, cause: &LanguageError) -> Fault {
    match cause {
        LanguageError::UnknownId { known, .. } => {
            Fault { advice: Some(format!("the languages are {}", known.join(", "))), ..fault }
        }
        LanguageError::UnknownExtension { known, .. } => {
            advise(fault, RequestField::Language, &format!("name one of {}", known.join(", ")))
        }
        LanguageError::NoKnownExtension | LanguageError::SeveralLanguages(_) => {
            advise(fault, RequestField::Language, "name one")
        }
    }
}

fn of_scheduler(error: &SchedulerError) -> Fault {
    match error {
        SchedulerError::Stopping => Code::Stopping.fault(error),
        SchedulerError::Restarting => Code::Restarting.fault(error),
        SchedulerError::QueueFull { .. } | SchedulerError::TooMuchUnrecorded => Code::QueueFull.fault(error),
        SchedulerError::PlanTooLarge => Code::TooLarge.fault(error),
        SchedulerError::Quota(cause) => of_quota(cause),
        SchedulerError::KeyReused { .. } => Code::KeyReused.fault(error),
        SchedulerError::Plan(cause) => of_plan(cause),
        SchedulerError::Store(cause) => of_store(cause),
    }
}

fn of_quota(error: &QuotaExceeded) -> Fault {
    let advice = "an admin can raise the quota, or remove old runs. The texts of an unrecorded run need no quota";
    Fault { advice: Some(advice.to_owned()), ..Code::QuotaExceeded.fault(error) }
}

#[cfg(feature = "fleet")]
fn of_adoption(error: &AdoptError) -> Fault {
    match error {
        AdoptError::UnknownWorker(_) | AdoptError::NoToolchain { .. } => Code::NotFound.fault(error),
        AdoptError::UnknownLanguage(cause) => of_language(Code::UnknownLanguage.fault(error), cause),
        AdoptError::OtherVersion(_) | AdoptError::NoIsolation(_) => Code::ToolchainMissing.fault(error),
        AdoptError::Store(cause) => of_store(cause),
    }
}

#[cfg(not(feature = "fleet"))]
fn of_adoption(error: &AdoptError) -> Fault {
    match *error {}
}

fn of_store(error: &LoggedError) -> Fault {
    if error.0.is_disk_full() {
        Code::DiskFull.fault(format!(
            "the daemon's disk is full, so this was not stored; all that was stored before is safe. Free some space and try again ({error})"
        ))
    } else {
        Code::Internal.fault(error)
    }
}

/// The advice is about `field`, and is worded so that a client can append how to set that field, such as "with --lang".
fn advise(fault: Fault, field: RequestField, advice: &str) -> Fault {
    Fault { advice: Some(advice.to_owned()), field: Some(field), ..fault }
}
