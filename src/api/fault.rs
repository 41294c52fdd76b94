//! An error as the API reports it (docs/protocol.md).

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::words;

words! {
    /// The kind of error. The meaning of a code never changes.
    Code {
        MalformedRequest = "malformed_request",
        /// The request is well formed, but a field has a value that cannot be used, or that does not go with another field.
        InvalidRequest = "invalid_request",
        InvalidLimit = "invalid_limit",
        InvalidProblem = "invalid_problem",
        InvalidSource = "invalid_source",
        UnknownLanguage = "unknown_language",
        MissingBlob = "missing_blob",
        DigestMismatch = "digest_mismatch",
        TooLarge = "too_large",
        NotFound = "not_found",
        MethodNotAllowed = "method_not_allowed",
        /// The language's toolchain is missing from the host, or cannot be used. In a fleet, no worker has the run's
        /// environment.
        ToolchainMissing = "toolchain_missing",
        /// The toolchain for a checker, an interactor or a grader is missing, or cannot be used.
        CheckerUnusable = "checker_unusable",
        /// The name of a problem, a result or a candidate is not valid.
        InvalidName = "invalid_name",
        /// The request has no token, or its token is wrong, has expired or has been revoked.
        Unauthorized = "unauthorized",
        /// An active token already has this name.
        NameTaken = "name_taken",
        /// The caller's roles do not allow the request.
        Forbidden = "forbidden",
        BudgetRequired = "budget_required",
        BudgetSpent = "budget_spent",
        BudgetClosed = "budget_closed",
        /// The version that a review or a request to publish names is not the one that the request would act on.
        VersionNotCurrent = "version_not_current",
        /// A digest that a review states is not the one that the review would confirm.
        BindingChanged = "binding_changed",
        /// The problem takes no new submissions.
        ProblemRetired = "problem_retired",
        /// The config requires a review before a version is published, and the version has none that counts.
        ReviewRequired = "review_required",
        /// A validator rejects one of the problem's inputs, or does not compile.
        ValidationFailed = "validation_failed",
        DiskFull = "disk_full",
        /// The request would take the caller over its disk quota.
        QuotaExceeded = "quota_exceeded",
        /// The idempotency key belongs to another request.
        KeyReused = "key_reused",
        /// The request's body stopped arriving.
        TooSlow = "too_slow",
        QueueFull = "queue_full",
        /// The caller has too many connections open, or too many bytes of requests and replies under way.
        Busy = "busy",
        Stopping = "stopping",
        /// The daemon is stopping, and its socket stays open for the next daemon.
        Restarting = "restarting",
        /// One of the daemon's own files or processes is not working.
        Unhealthy = "unhealthy",
        Internal = "internal",
        /// The command line is wrong, or a file cannot be used. Only `judgectl` reports this.
        BadInput = "bad_input",
        /// No daemon could be reached or started. Only `judgectl` reports this.
        NoDaemon = "no_daemon",
    }
}

/// An error, sent as `application/problem+json`.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, thiserror::Error)]
pub struct Fault {
    pub code: Code,
    /// The HTTP status.
    pub status: u16,
    /// What is wrong.
    pub detail: String,
    /// What the caller can do about it, where `detail` does not say so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
    /// The field of the request that is wrong or missing, if the code alone does not show that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<RequestField>,
}

words! {
    RequestField {
        Language = "language",
        Source = "source",
        SourceEntry = "source.entry",
        Budget = "budget",
        OlderThan = "older_than",
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)?;
        self.advice.iter().try_for_each(|advice| write!(f, ": {advice}"))
    }
}

impl Code {
    pub fn fault(self, detail: impl ToString) -> Fault {
        let status = match self {
            Self::MalformedRequest | Self::BadInput => 400,
            Self::Unauthorized => 401,
            Self::Forbidden | Self::BudgetRequired => 403,
            Self::NotFound => 404,
            Self::MethodNotAllowed => 405,
            Self::BudgetSpent
            | Self::BudgetClosed
            | Self::VersionNotCurrent
            | Self::BindingChanged
            | Self::KeyReused
            | Self::NameTaken
            | Self::ProblemRetired
            | Self::ReviewRequired => 409,
            Self::TooSlow => 408,
            Self::TooLarge | Self::QuotaExceeded => 413,
            Self::InvalidRequest
            | Self::InvalidLimit
            | Self::InvalidProblem
            | Self::ValidationFailed
            | Self::InvalidSource
            | Self::InvalidName
            | Self::UnknownLanguage
            | Self::MissingBlob
            | Self::DigestMismatch
            | Self::CheckerUnusable
            | Self::ToolchainMissing => 422,
            Self::Internal => 500,
            Self::QueueFull | Self::Busy | Self::Stopping | Self::Restarting | Self::Unhealthy | Self::NoDaemon => 503,
            Self::DiskFull => 507,
        };
        Fault { code: self, status, detail: detail.to_string(), advice: None, field: None }
    }
}
