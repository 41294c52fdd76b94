//! What an evaluation is asked to do, and how it reports its progress.

use std::path::{Path, PathBuf};

use crate::api::{Code, Fault};
use crate::import::{ComparisonOverride, Records};
use crate::model::StatedLimits;

pub struct EvalOptions {
    /// A file of tasks, or `stored:` for stored problems, or `stored:NAME` for the stored problems of one bank.
    pub tasks: PathBuf,
    pub samples: PathBuf,
    /// The file of results. If it exists, the job resumes from it.
    pub out: PathBuf,
    /// Whether each sample's code has to be taken out of a Markdown fence.
    pub markdown: bool,
    /// The language of the samples that name none.
    pub language: Option<String>,
    /// Whether to go on after a sample's first failed test.
    pub all_tests: bool,
    /// The k of each pass@k. If this is empty, the usual ones are computed.
    pub ks: Vec<u32>,
    /// The seed of `random` in the tests of function tasks.
    pub seed: Option<u32>,
    /// Whether a function task may run in one process, if its reference passes in no other way.
    pub allow_weaker: bool,
    pub compare: ComparisonOverride,
    /// These override each task's own limits.
    pub limits: StatedLimits,
}

pub trait Observer {
    /// Reports something that does not stop the job, such as a line that cannot be read.
    fn warn(&self, warning: &str);

    fn started(&self, samples: u64);

    fn sample_done(&self);
}

/// Opens one of the job's input files.
pub fn open_input(path: &Path) -> Result<Records, Fault> {
    Records::open(path).map_err(|error| Code::BadInput.fault(format!("cannot read {}: {error}", path.display())))
}
