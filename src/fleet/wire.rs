//! What coordinators and workers send each other, and under which subjects.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::model::{Binding, Digest, Priority, ShownCase, StatedLimits, words};

/// The names of the work queue, of the bucket for blobs, and of the bucket for each worker's `Offer`.
pub const JOBS: &str = "judged_jobs";
pub const OBJECTS: &str = "judged_blobs";
pub const HOSTS: &str = "judged_hosts";
pub const ALL_JOBS: &str = "judged.jobs.>";
/// Each message on this subject is the id of a run to cancel.
pub const CANCEL: &str = "judged.cancel";
/// A message on this subject tells every worker to remove the blobs and builds that it is not using.
pub const CLEAR: &str = "judged.clear";

words! {
    /// A part of a lane. Each track has its own consumer.
    Track {
        Live = "live",
        Bulk = "bulk",
        /// For a live job that has waited too long behind the jobs of others. Even a full worker takes it.
        Express = "express",
    }
}

impl From<Priority> for Track {
    fn from(priority: Priority) -> Self {
        match priority {
            Priority::Live => Self::Live,
            Priority::Bulk => Self::Bulk,
        }
    }
}

/// `rest` names a run and its coordinator, or is `>` to match all jobs.
pub fn job_subject(lane: &str, track: Track, rest: &str) -> String {
    format!("judged.jobs.{lane}.{track}.{rest}")
}

/// A request on this subject is a `WorkerMessage`, and the reply is a `CoordinatorReply`. An empty request gets an
/// empty reply, which shows that the coordinator's name is taken.
pub fn message_subject(coordinator: &str) -> String {
    format!("judged.words.{coordinator}")
}

/// A request on this subject is a blob's digest. The reply is a `Result<(), String>`, and is sent once the blob is in
/// the object store.
pub fn blob_subject(coordinator: &str) -> String {
    format!("judged.blobs.{coordinator}")
}

#[derive(Serialize, Deserialize)]
pub struct JobMessage {
    pub run: String,
    pub coordinator: String,
    pub lane: String,
    pub binding: Binding,
    pub tries: u8,
    pub checker_limits: StatedLimits,
    /// The admission and the plan.
    pub work: Payload,
}

/// JSON, which goes through the object store if it is too large for a message.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Payload {
    Inline(Box<RawValue>),
    Stored(Digest),
}

/// A message from a worker about one of its jobs.
#[derive(Serialize, Deserialize)]
pub struct WorkerMessage {
    pub run: String,
    pub binding: Binding,
    pub host: String,
    /// An id that is new each time that the cases start over, on any worker.
    pub attempt: String,
    pub news: JobUpdate,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobUpdate {
    /// A heartbeat. It holds the cases that have ended, starting at the given position.
    Alive(usize, Vec<ShownCase>),
    Report(Payload),
    /// A try has failed in this lane. If the run can move to another lane, the job is over.
    Setback(String),
    /// The last try has failed, and left no report.
    Failed(String),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CoordinatorReply {
    /// No report is stored yet.
    Wanted,
    /// A report is stored, or no report with this binding will ever be. The job can be acknowledged.
    Over,
}

pub fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("these types have only keys that JSON takes")
}
