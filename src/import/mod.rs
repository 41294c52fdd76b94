//! Reads problems from disk, on the client's side.

mod plain;

use std::path::PathBuf;

pub use plain::read;

use crate::model::{Comparison, StatedLimits};

#[derive(Debug)]
pub struct Problem {
    pub cases: Vec<CaseFiles>,
    pub comparison: Comparison,
    pub limits: StatedLimits,
    /// What looks wrong, but does not stop judging.
    pub warnings: Vec<String>,
}

#[derive(Debug)]
pub struct CaseFiles {
    pub name: String,
    pub input: PathBuf,
    pub answer: PathBuf,
}
