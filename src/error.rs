//! The general error: a step of the judge's own work failed.
//!
//! Nothing decides anything from its text. A failure that a caller has to tell apart from others has its own enum.

use std::fmt::Display;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// Says which step failed, and on what. It holds only text, so that it can be sent to another of the judge's processes.
#[derive(Debug, Clone, PartialEq, thiserror::Error, Serialize, Deserialize)]
#[error("{0}")]
pub struct Error(String);

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn new(message: impl ToString) -> Self {
        Self(message.to_string())
    }
}

pub trait Context<T>: Sized {
    /// Names the step: "cannot `step`: cause".
    fn step(self, step: impl Display) -> Result<T>;

    /// Names the step and its path: "cannot `verb` `path`: cause".
    fn on(self, verb: &str, path: impl AsRef<Path>) -> Result<T> {
        self.step(format_args!("{verb} {}", path.as_ref().display()))
    }
}

impl<T, E: Display> Context<T> for std::result::Result<T, E> {
    fn step(self, step: impl Display) -> Result<T> {
        self.map_err(|cause| Error(format!("cannot {step}: {cause}")))
    }
}
