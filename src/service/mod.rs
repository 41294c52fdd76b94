//! What a principal may do with the daemon: problems, runs, reviews, results and budgets.
//!
//! `Service` is the running daemon's shared state. Each request acts on it through a `Caller`, whose methods block.

mod blobs;
mod budgets;
mod caller;
mod checks;
mod cohorts;
mod contents;
mod credentials;
mod environments;
mod error;
mod examples;
mod excerpts;
mod feed;
mod health;
mod inbox;
mod intake;
mod job_outcome;
mod job_runner;
mod jobs;
mod languages;
mod metrics;
mod named_blobs;
mod overview;
mod paging;
mod problems;
mod publishing;
mod queue;
mod rejudge;
mod reports;
mod results;
mod reviews;
mod runs;
mod score_items;
mod scores;
mod search;
mod signatures;
mod snippets;
mod standing;
mod state;
mod tickets;
mod tokens;
mod upkeep;
mod validation;

pub use blobs::Download;
pub use caller::Caller;
pub use credentials::Grant;
pub use error::{Denial, ServiceError};
pub use examples::{ExampleRun, MAX_EXAMPLES, PlannedExample, example_paths, example_source};
pub use excerpts::{Excerpt, RunContents};
pub use feed::Feed;
pub use overview::{RunCounts, ValidReview};
pub use queue::{Events, final_report};
pub use snippets::{AvailableLanguage, LimitBounds, Snippet};
pub use state::{LOCK_FILE, Service, WatchedFile};
pub use tickets::TicketState;
