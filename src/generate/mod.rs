//! Makes a problem's cases with its generators, and searches for the cases that it lacks (docs/generators.md).
//!
//! This is an ordinary client of the daemon. Every program runs in the sandbox, and only this module writes to the folder.

mod build;
mod record;
mod runner;
mod stress;

pub use self::build::{BuildReport, build};
pub use self::stress::{SearchBudget, StressReport, StressSearch, Suspect};
use crate::api::{Code, Fault};

/// How many programs are in the daemon's queue at once.
const AT_ONCE: usize = 8;

fn bad_input(error: impl ToString) -> Fault {
    Code::BadInput.fault(error.to_string().trim_end())
}
