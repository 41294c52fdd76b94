//! Turns a submission into a plan, or says why it cannot be judged.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Settings, host};
use crate::api::{Code, Fault};
use crate::model::{
    Candidate, Case, CaseReport, Digest, Environment, Oracle, SourceFile, StatedLimits, check_file_name,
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
    pub hold: Hold,
}

#[derive(Serialize, Deserialize)]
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

/// All that it takes to judge a run. The queue stores it, so its JSON is part of the schema.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    /// The name that the source was sent under.
    pub name: String,
    pub candidate: Candidate,
    pub task: Task,
    pub language: String,
    /// As it was when last looked at. Its limits stay, whatever else changes before the run starts.
    pub environment: Environment,
    /// Cases to carry over instead of executing them, by position. They hold for `environment` alone.
    pub reused: BTreeMap<usize, CaseReport>,
    #[serde(skip)]
    pub hold: Option<Hold>,
}

impl Plan {
    pub fn blobs(&self) -> Vec<Digest> {
        let (cases, stdin) = match &self.task {
            Task::Judge { oracle, .. } => (&oracle.cases[..], None),
            Task::Execute { stdin } => (&[][..], *stdin),
        };
        cases.iter().flat_map(Case::blobs).chain(stdin).chain([self.candidate.source()]).collect()
    }

    /// The name that the source is saved under.
    pub(super) fn file_name(&self) -> &str {
        self.candidate.files[0].name.as_ref().unwrap_or(&self.environment.language.source)
    }

    pub(super) fn move_to(&mut self, environment: Environment) {
        if environment.digest() != self.environment.digest() {
            self.reused.clear();
        }
        self.environment = environment;
    }
}

impl Task {
    pub fn stored(&self) -> Option<&(String, u32)> {
        match self {
            Self::Judge { stored, .. } => stored.as_ref(),
            Self::Execute { .. } => None,
        }
    }

    pub fn total(&self) -> usize {
        self.oracle().map_or(1, |oracle| oracle.cases.len())
    }

    pub(super) fn oracle(&self) -> Option<&Oracle> {
        match self {
            Self::Judge { oracle, .. } => Some(oracle),
            Self::Execute { .. } => None,
        }
    }
}

impl Settings {
    pub fn plan(self: &Arc<Self>, submission: Submission) -> Result<Plan, Fault> {
        let Submission { name, source, language, limits, task, hold } = submission;
        let chosen = self.config.language(language.as_deref(), &name);
        let (id, language) = chosen.map_err(|error| Code::UnknownLanguage.fault(error))?;
        let limits = self.limits(Some(id), limits)?;
        // The kernel would refuse a runtime a heap or stack of that size, which would look like RE.
        if limits.memory > host::memory() {
            return Err(Code::InvalidLimit.fault(format!(
                "the memory limit is {}, but this host has only {}",
                limits.memory,
                host::memory()
            )));
        }

        // A name with another extension, as with --lang, means nothing to the compiler.
        let has_extension =
            name.rsplit_once('.').is_some_and(|(_, extension)| language.extensions.iter().any(|own| own == extension));
        let file_name = if language.keep_name && has_extension { &name } else { &language.source };
        check_file_name(file_name).map_err(|error| Code::InvalidSource.fault(error))?;
        let file = SourceFile { name: language.keep_name.then(|| file_name.clone()), content: source };

        Ok(Plan {
            name,
            candidate: Candidate { files: vec![file] },
            task,
            language: id.clone(),
            environment: self.tools(id)?.environment(limits),
            reused: BTreeMap::new(),
            hold: Some(hold),
        })
    }
}
