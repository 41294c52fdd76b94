//! Turns a submission into a plan, or says why it cannot be judged.

use std::sync::Arc;

use super::toolchain::Toolchain;
use super::{Judge, host};
use crate::api::{Code, Fault};
use crate::model::{Candidate, Digest, Limits, Oracle, SourceFile, StatedLimits, check_file_name};

/// Every digest in it is of a stored blob.
pub struct Submission {
    pub name: String,
    pub source: Digest,
    pub language: Option<String>,
    pub limits: StatedLimits,
    pub task: Task,
}

pub enum Task {
    Judge {
        oracle: Oracle,
        fail_fast: bool,
    },
    /// One execution, with no oracle.
    Execute {
        stdin: Option<Digest>,
    },
}

pub struct Plan {
    pub(super) submission: Submission,
    pub(super) language: String,
    pub(super) toolchain: Arc<Toolchain>,
    pub(super) limits: Limits,
    /// The name that the source is saved under.
    pub(super) file_name: String,
    pub(super) candidate: Candidate,
}

impl Task {
    pub(super) fn oracle(&self) -> Option<&Oracle> {
        match self {
            Self::Judge { oracle, .. } => Some(oracle),
            Self::Execute { .. } => None,
        }
    }

    pub(super) fn total(&self) -> usize {
        self.oracle().map_or(1, |oracle| oracle.cases.len())
    }
}

impl Judge {
    pub async fn plan(&self, submission: Submission) -> Result<Plan, Fault> {
        let chosen = self.config.language(submission.language.as_deref(), &submission.name);
        let (id, language) = chosen.map_err(|error| Code::UnknownLanguage.fault(error))?;
        let allowance = StatedLimits { pids: language.pids, ..StatedLimits::default() };
        let limits = submission
            .limits
            .or(allowance)
            .or(self.config.limits)
            .resolve()
            .map_err(|error| Code::InvalidLimit.fault(error))?;
        // The kernel would refuse a runtime a heap or stack of that size, which would look like RE.
        if limits.memory > host::memory() {
            return Err(Code::InvalidLimit.fault(format!(
                "the memory limit is {}, but this host has only {}",
                limits.memory,
                host::memory()
            )));
        }

        // A name with another extension, as with --lang, means nothing to the compiler.
        let has_extension = submission
            .name
            .rsplit_once('.')
            .is_some_and(|(_, extension)| language.extensions.iter().any(|own| own == extension));
        let file_name = if language.keep_name && has_extension { &submission.name } else { &language.source }.clone();
        check_file_name(&file_name).map_err(|error| Code::InvalidSource.fault(error))?;
        let file = SourceFile { name: language.keep_name.then(|| file_name.clone()), content: submission.source };

        let toolchain = self.toolchain(id).await.map_err(|error| Code::ToolchainMissing.fault(error))?;
        Ok(Plan {
            submission,
            language: id.clone(),
            toolchain,
            limits,
            file_name,
            candidate: Candidate { files: vec![file] },
        })
    }
}
