//! An error that says which step failed, and on what.

use std::fmt::Display;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// It is text, because it crosses from one of the judge's processes to another.
#[derive(Debug, Clone, thiserror::Error, Serialize, Deserialize)]
#[error("{0}")]
pub struct Error(pub String);

pub type Result<T> = std::result::Result<T, Error>;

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
