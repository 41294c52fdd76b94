//! Why the engine cannot start, and why a submission cannot be judged.

use crate::build::SourceError;
use crate::config::{InvalidLimit, LanguageError};
use crate::error::Error;
use crate::model::Size;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cgroup enforcement needs a delegated cgroup v2 tree with the memory and pids controllers, but {0}")]
    NoCgroup(Error),
    /// The launchers could not create the namespaces that isolate programs.
    #[error(transparent)]
    NoIsolation(Error),
    #[error(transparent)]
    Other(#[from] Error),
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum PlanError {
    #[error(transparent)]
    Language(#[from] LanguageError),
    #[error("the problem does not take {language}, only {}", .allowed.join(", "))]
    LanguageNotAllowed { language: String, allowed: Vec<String> },
    #[error("{0} is for checkers, not for candidates")]
    LanguageForHelpersOnly(String),
    #[error("the problem is a function task for Python, and not for {0}")]
    LanguageHasNoFunctionTasks(String),
    #[error("a problem with a signature takes Python, C++, Java, JavaScript, TypeScript, Go and Rust, and not {0}")]
    LanguageHasNoDriver(String),
    #[error("the problem is output-only: submit a folder with an output for each case, such as {0}")]
    NoOutputs(String),
    #[error("the source is larger than {0}")]
    SourceTooLarge(Size),
    #[error("the extra files count as the program's memory, and are larger than its limit of {0}")]
    FilesTooLarge(Size),
    #[error(transparent)]
    Source(#[from] SourceError),
    #[error(transparent)]
    Limit(#[from] InvalidLimit),
    #[error("the memory limit is {limit}, but this host has only {host}")]
    MoreMemoryThanHost { limit: Size, host: Size },
    /// The language's toolchain is not installed, or cannot be used.
    #[error(transparent)]
    Toolchain(Error),
    /// A checker, an interactor or a grader has no language, or its files do not fit its language.
    #[error("the {role}: {cause}")]
    InvalidHelper { role: &'static str, cause: Box<PlanError> },
    #[error("for the {role}: {cause}")]
    HelperToolchain { role: &'static str, cause: Box<PlanError> },
}
