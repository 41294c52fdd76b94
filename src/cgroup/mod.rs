//! Cgroup v2: the subtree that a daemon owns, and the fresh group of each execution.
//!
//! Nothing here reads or writes a v1 hierarchy, or writes above the daemon's own cgroup.

mod control;
mod delegation;
mod group;
mod tree;

use std::fs;
use std::path::Path;

pub use delegation::{cpu_quota, memory_quota};
pub use group::{ExecutionCgroup, destroy};
pub use tree::CgroupTree;

use crate::error::{Context, Result};

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).on("read", path)
}

fn write(path: &Path, value: &str) -> Result<()> {
    fs::write(path, value).step(format_args!("write {value:?} to {}", path.display()))
}
