//! A run between its admission and its report.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::words;

words! {
    /// The more urgent comes first.
    #[derive(Default, PartialOrd, Ord)]
    Priority {
        #[default]
        Live = "live",
        /// It gets only the slots that no live run wants.
        Bulk = "bulk",
    }
}

impl Priority {
    pub const ALL: [Self; 2] = [Self::Live, Self::Bulk];
}

/// The daemon's promise to judge a run, even if it crashes first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Admission {
    pub run: String,
    /// Who asked for it.
    pub uid: u32,
    /// RFC 3339, in UTC.
    pub admitted: String,
    pub priority: Priority,
    /// The stored problem, if it is of one.
    pub problem: Option<String>,
    pub budget: Option<String>,
    /// The name that the source was sent under.
    pub source: String,
    /// How many cases it has.
    pub total: usize,
}
