//! What coordinators and workers send each other, and under which subjects.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::model::{Binding, Digest, Priority, ShownCase, StatedLimits};

/// The work queue, and the buckets for blobs and for each worker's `Offer`.
pub const JOBS: &str = "judged_jobs";
pub const OBJECTS: &str = "judged_blobs";
pub const HOSTS: &str = "judged_hosts";
pub const ALL_JOBS: &str = "judged.jobs.>";
/// Its messages are the ids of runs.
pub const CANCEL: &str = "judged.cancel";

/// `rest` is a run and its coordinator, or `>` for all.
pub fn job_subject(lane: &str, priority: Priority, rest: &str) -> String {
    format!("judged.jobs.{lane}.{priority}.{rest}")
}

/// Takes a `Word`, and gives an `Answer`. An empty message gets an empty one, which shows that the name is taken.
pub fn word_subject(coordinator: &str) -> String {
    format!("judged.words.{coordinator}")
}

/// Takes a blob's digest, and gives a `Result<(), String>` once that is in the object store.
pub fn blob_subject(coordinator: &str) -> String {
    format!("judged.blobs.{coordinator}")
}

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub run: String,
    pub coordinator: String,
    pub lane: String,
    pub binding: Binding,
    pub tries: u8,
    pub checker_limits: StatedLimits,
    /// The admission and the plan.
    pub work: Parcel,
}

/// JSON, which goes through the object store if it is too large for a message.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Parcel {
    Inline(Box<RawValue>),
    Stored(Digest),
}

/// From a worker, about a job that it has.
#[derive(Serialize, Deserialize)]
pub struct Word {
    pub run: String,
    pub binding: Binding,
    pub host: String,
    /// New each time that the cases start over, on any worker.
    pub attempt: String,
    pub news: News,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum News {
    /// With the cases that have ended, from this position on.
    Alive(usize, Vec<ShownCase>),
    Report(Parcel),
    /// A try has failed in this lane. If the run can move to another, the job is over.
    Setback(String),
    /// The last try has failed, and left no report.
    Failed(String),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// No report is stored yet.
    Wanted,
    /// A report is stored, or none with this binding will be. The job can be acknowledged.
    Over,
}

pub fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("these types have only keys that JSON takes")
}
