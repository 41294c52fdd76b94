//! Turns a submission into a plan, or says why it cannot be judged.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::toolchain::Toolchain;
use super::{Judge, host};
use crate::api::{Code, Fault};
use crate::model::{
    Candidate, Case, CaseReport, Digest, Enforcement, Environment, Isolation, Limits, Oracle, SourceFile, StatedLimits,
    check_file_name,
};
use crate::store::Hold;

/// Every digest in it is of a stored blob.
pub struct Submission {
    pub name: String,
    pub source: Digest,
    pub language: Option<String>,
    pub limits: StatedLimits,
    pub task: Task,
    /// On those of its blobs that the database may not refer to yet.
    pub hold: Arc<Hold>,
}

pub enum Task {
    Judge {
        oracle: Oracle,
        fail_fast: bool,
        /// The stored problem and version that the oracle is from.
        stored: Option<(String, u32)>,
    },
    /// One execution, with no oracle.
    Execute { stdin: Option<Digest> },
}

/// A language as this daemon had it at one moment. With limits, it makes an environment.
pub struct Tools {
    pub language: String,
    pub(super) toolchain: Arc<Toolchain>,
    modes: (Enforcement, Isolation),
    compile_limits: Limits,
}

pub struct Plan {
    pub submission: Submission,
    pub tools: Tools,
    pub limits: Limits,
    /// The name that the source is saved under.
    pub(super) file_name: String,
    pub candidate: Candidate,
    /// Cases to carry over instead of executing them, by position.
    pub reused: BTreeMap<usize, CaseReport>,
}

impl Submission {
    pub fn blobs(&self) -> impl Iterator<Item = Digest> {
        let (cases, stdin) = match &self.task {
            Task::Judge { oracle, .. } => (&oracle.cases[..], None),
            Task::Execute { stdin } => (&[][..], *stdin),
        };
        cases.iter().flat_map(Case::blobs).chain(stdin).chain([self.source])
    }
}

impl Tools {
    pub fn environment(&self, limits: Limits) -> Environment {
        let Toolchain { language, identity, .. } = &*self.toolchain;
        Environment::new(self.modes, (limits, self.compile_limits), language.clone(), identity.clone())
    }
}

impl Plan {
    pub fn environment(&self) -> Environment {
        self.tools.environment(self.limits)
    }
}

impl Task {
    pub fn is_stored(&self) -> bool {
        matches!(self, Self::Judge { stored: Some(_), .. })
    }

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
    /// It looks at the toolchain's files, and may write to the store.
    pub fn tools(&self, language: &str) -> Result<Tools, Fault> {
        let (id, _) = self.config.language(Some(language), "").map_err(|error| Code::UnknownLanguage.fault(error))?;
        let toolchain = self.toolchain(id).map_err(|error| Code::ToolchainMissing.fault(error))?;
        Ok(Tools { language: id.clone(), toolchain, modes: self.modes(), compile_limits: self.compile_limits })
    }

    /// Fills in what `stated` leaves out from the language, and then from the config.
    pub fn limits(&self, language: Option<&str>, stated: StatedLimits) -> Result<Limits, Fault> {
        let pids = language.and_then(|id| self.config.languages.get(id)?.pids);
        let limits = stated.or(StatedLimits { pids, ..StatedLimits::default() }).or(self.config.limits);
        limits.resolve().map_err(|error| Code::InvalidLimit.fault(error))
    }

    pub fn plan(&self, submission: Submission) -> Result<Plan, Fault> {
        let chosen = self.config.language(submission.language.as_deref(), &submission.name);
        let (id, language) = chosen.map_err(|error| Code::UnknownLanguage.fault(error))?;
        let limits = self.limits(Some(id), submission.limits)?;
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

        Ok(Plan {
            submission,
            tools: self.tools(id)?,
            limits,
            file_name,
            candidate: Candidate { files: vec![file] },
            reused: BTreeMap::new(),
        })
    }
}
