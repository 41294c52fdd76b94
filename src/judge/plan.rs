//! Turns a submission into a plan, or says why it cannot be judged.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::recipe::arrange;
use super::{Settings, Toolbox, host};
use crate::api::{Code, Fault, MOST_SOURCE};
use crate::model::{
    Allowance, Binding, Candidate, CaseReport, Digest, Environment, Isolation, Judging, Oracle, Program, Size,
    StatedLimits,
};
use crate::store::{Blobs, Hold};
use crate::sys::Error;

/// Every digest in it is of a stored blob.
pub struct Submission {
    pub name: String,
    pub program: Program,
    /// These override the problem's.
    pub limits: StatedLimits,
    pub allowance: Allowance,
    pub task: Task,
    /// On those of its blobs that the database may not refer to yet.
    pub hold: Hold,
}

#[derive(Serialize, Deserialize)]
pub enum Task {
    Judge {
        oracle: Box<Oracle>,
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
        let stdin = if let Task::Execute { stdin } = self.task { stdin } else { None };
        let sources = self.candidate.files.iter().map(|file| file.content);
        self.task.oracle().into_iter().flat_map(Oracle::blobs).chain(stdin).chain(sources).collect()
    }

    pub fn verify_blobs(&self, blobs: &Blobs) -> Result<(), Error> {
        let verified = block_in_place(|| self.blobs().into_iter().try_for_each(|blob| blobs.verify(blob)));
        verified.map_err(|error| Error(error.to_string()))
    }

    pub fn binding(&self) -> Binding {
        Binding::of(&self.candidate, self.task.oracle(), &self.environment)
    }

    /// Whether it may start under this isolation.
    pub(super) fn check_isolation(&self, now: Isolation) -> Result<(), Error> {
        match (self.environment.isolation, now) {
            (Isolation::Namespaces, Isolation::None) => {
                Err(Error("it was admitted to run in isolation, and the daemon now has none".into()))
            }
            _ => Ok(()),
        }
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

    pub(super) fn judging(&self) -> Cow<'_, Judging> {
        self.oracle().map_or_else(Cow::default, |oracle| Cow::Borrowed(&oracle.judging))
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
        let Submission { name, program, limits, allowance, task, hold } = submission;
        let (id, language) = self.config.language_of(&program).map_err(|error| Code::UnknownLanguage.fault(error))?;
        let judging = &*task.judging();
        if !judging.languages.is_empty() && !judging.languages.contains(id) {
            let allowed = judging.languages.join(", ");
            return Err(Code::UnknownLanguage.fault(format!("the problem does not take {id}, only {allowed}")));
        }
        if language.helpers_only && task.stored().is_some() {
            return Err(Code::UnknownLanguage.fault(format!("{id} is for checkers, not for candidates")));
        }
        let size =
            Size(program.files.values().filter_map(|&file| self.store.blobs.size(file)).map(|size| size.0).sum());
        if let Some(most) =
            [Some(MOST_SOURCE), judging.source_limit].into_iter().flatten().min().filter(|&most| size > most)
        {
            return Err(Code::TooLarge.fault(format!("the source is larger than {most}")));
        }
        let candidate =
            arrange(&program, language, judging.build(id)).map_err(|error| Code::InvalidSource.fault(error))?;

        let limits = self.run_limits(id, limits, &allowance)?;
        // The kernel would refuse a runtime a heap or stack of that size, which would look like RE.
        if self.roster.is_none() && limits.widest().memory > host::memory() {
            return Err(Code::InvalidLimit.fault(format!(
                "the memory limit is {}, but this host has only {}",
                limits.widest().memory,
                host::memory()
            )));
        }
        let environment = Toolbox::stocked(self, id, judging).environment(id, &limits, judging)?;
        Ok(Plan { name, candidate, task, language: id.clone(), environment, reused: BTreeMap::new(), hold: Some(hold) })
    }
}
