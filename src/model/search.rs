//! Chooses stored runs, for a listing or for a rejudge.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Labels, State, Verdict};

/// A run is chosen if it matches every field that is given.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct RunFilter {
    pub problem: Option<String>,
    #[schema(value_type = std::collections::BTreeMap<String, String>)]
    pub labels: Labels,
    pub verdict: Option<Verdict>,
    pub language: Option<String>,
    pub state: Option<State>,
    /// The id of a principal, such as `token:backend`, or the name of a user of the daemon's host.
    pub principal: Option<String>,
    /// The run finished at this time or later. The time is in RFC 3339, or is a date in UTC.
    pub since: Option<String>,
    /// The run finished before this time.
    pub until: Option<String>,
}
