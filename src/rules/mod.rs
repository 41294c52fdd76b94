//! The decisions: from evidence to a cause, from an output to a verdict. Pure, with no clock or file.

mod attribute;
mod compare;
mod explain;

pub use attribute::{attribute, failure, overall};
pub use compare::compare;
pub use explain::explain;
