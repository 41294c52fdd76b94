//! Reads problems from disk and lays them out there, on the client's side.

mod export;
mod plain;

use std::path::PathBuf;

pub use export::layout;
pub use plain::{read, solutions};

use crate::model::{Comparison, StatedLimits};

#[derive(Debug)]
pub struct ProblemFiles {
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
    pub sample: bool,
}
