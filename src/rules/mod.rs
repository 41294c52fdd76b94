//! The decisions: from evidence to a cause, from an output to a verdict, from cases to a score, from a run to a result.
//! All of them are pure functions, which use no clock and open no file.

pub mod accept;
mod attribute;
pub mod calls;
pub mod changes;
mod compare;
mod execution;
mod explain;
pub mod function;
pub mod header;
pub mod java;
mod pass_at;
pub mod phrases;
pub mod ruling;
pub mod score;
mod validation;
mod withhold;

pub use attribute::{attribute, blames_its_helper, failure, of_wrong_output, was_kept_busy};
pub use compare::{compare, compare_as_judge0};
pub use pass_at::{Draws, pass_at_range};
pub use validation::{abbreviated_list, rejection};
pub use withhold::{Viewer, withhold, withhold_case};
