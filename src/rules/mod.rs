//! The decisions: from evidence to a cause, from an output to a verdict, from cases to a score, from a run to a result.
//! Pure, with no clock or file.

pub mod accept;
mod attribute;
pub mod changes;
mod compare;
mod explain;
pub mod function;
pub mod header;
mod pass_at;
pub mod ruling;
pub mod score;
mod withhold;

pub use attribute::{attribute, blames_its_helper, failure};
pub use compare::compare;
pub use explain::explain;
pub use pass_at::pass_at;
pub use withhold::withhold;
