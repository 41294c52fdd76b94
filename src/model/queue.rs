//! A run between its admission and its report.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Labels, Overrides, Trial};
use super::{Principal, Size, words};

words! {
    /// How urgent a run is. The more urgent priority is listed first.
    #[derive(Default, PartialOrd, Ord, Hash)]
    Priority {
        #[default]
        Live = "live",
        /// A bulk run gets only the slots that no live run needs.
        Bulk = "bulk",
    }
}

impl Priority {
    pub const ALL: [Self; 2] = [Self::Live, Self::Bulk];
}

/// The daemon's promise to judge a run. Unless the run is unrecorded, the promise holds even if the daemon crashes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Admission {
    pub run: String,
    /// Who asked for the run.
    #[serde(flatten)]
    pub principal: Principal,
    /// RFC 3339, in UTC.
    pub admitted: String,
    pub priority: Priority,
    /// The share of its principal that the run counts for, if the request named one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub share: Option<String>,
    /// Whether nothing about the run is stored.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unrecorded: bool,
    /// The principal's disk quota in bytes, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quota: Option<Size>,
    /// The stored problem that the run is for, if any.
    pub problem: Option<String>,
    pub budget: Option<String>,
    /// The name that the source was sent under.
    pub source: String,
    /// How many cases the run has.
    pub total: usize,
    #[serde(default)]
    #[schema(value_type = std::collections::BTreeMap<String, String>)]
    pub labels: Labels,
    /// Whether the run is for its problem's draft.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub draft: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overrides: Option<Overrides>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trial: Option<Trial>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay_of: Option<String>,
}

/// A line of the queue. A run waits only for the earlier runs in its own line.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Line {
    pub priority: Priority,
    pub principal: Principal,
    pub share: Option<String>,
    /// This is 0 for 1 to 3 cases, 1 for 4 to 15 cases, and so on. So a short run is never in line behind a long one.
    size_class: u32,
}

impl Admission {
    pub fn line(&self) -> Line {
        let (principal, share) = (self.principal.clone(), self.share.clone());
        Line { priority: self.priority, principal, share, size_class: self.total.max(1).ilog(4) }
    }
}
