//! Turns a submission into a plan, or says why it cannot be judged.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::environment::compose_environment;
use super::error::PlanError;
use crate::api::MAX_SOURCE;
use crate::build::{arrange, arrange_with_names};
use crate::config::Config;
use crate::error::Error;
use crate::model::{
    Binding, Candidate, CaseReport, Digest, Environment, HostProfile, Invocation, Isolation, Judging, Limits, Oracle,
    ProblemLimits, Program, RunLimits, Size, SourceFile, StatedLimits, ToolchainIdentity,
};
use crate::store::{BlobHold, Blobs, FileState};

const FEW_BLOBS: usize = 16;
/// The language of a candidate for an output-only problem, and how large such a candidate may be.
const OUTPUTS: &str = "text";
const MAX_OUTPUTS: Size = Size::mib(128);

/// A request to judge or execute a program. Every digest in it names a stored blob.
pub struct Submission {
    pub name: String,
    pub program: Program,
    /// These override the problem's limits.
    pub limits: StatedLimits,
    pub allowance: ProblemLimits,
    pub kind: RunKind,
    /// This protects the submission's blobs from garbage collection while the database may not refer to them yet.
    pub hold: BlobHold,
}

#[derive(Serialize, Deserialize)]
pub enum RunKind {
    Judge {
        oracle: Box<Oracle>,
        fail_fast: bool,
        /// The stored problem and version that the oracle is from.
        stored: Option<(String, u32)>,
    },
    /// One execution, with no oracle.
    Execute(Invocation),
}

/// Everything that is needed to judge a run. The queue stores it, so its JSON is part of the database's schema.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    /// The name that the source was sent under.
    pub name: String,
    pub candidate: Candidate,
    #[serde(rename = "task")]
    pub kind: RunKind,
    pub language: String,
    /// The environment as it was when it was last looked up. Its limits stay the same, even if the rest changes before
    /// the run starts.
    pub environment: Environment,
    /// Reports of cases to reuse instead of executing those cases, by position. They are valid only for `environment`.
    pub reused: BTreeMap<usize, CaseReport>,
    #[serde(skip)]
    pub hold: Option<BlobHold>,
}

impl Plan {
    /// `base` returns the environment of one language, as for `compose_environment`.
    pub fn new(
        submission: Submission,
        config: &Config,
        blobs: &Blobs,
        base: impl FnMut(&str) -> Result<Environment, PlanError>,
    ) -> Result<Self, PlanError> {
        let Submission { name, mut program, limits, allowance, kind, hold } = submission;
        let output_only = kind.oracle().filter(|oracle| oracle.judging.output_only);
        if let Some(oracle) = output_only {
            let wanted: Vec<_> = oracle.cases.iter().filter_map(|case| case.settings.submitted_file.as_ref()).collect();
            if !wanted.iter().any(|name| program.files.contains_key(*name)) {
                return Err(PlanError::NoOutputs(wanted.first().copied().cloned().unwrap_or_default()));
            }
            // The first file is the entry only so that the candidate's digest has one form.
            (program.language, program.entry) = (Some(OUTPUTS.to_owned()), program.files.keys().next().cloned());
        }
        let ((id, language), judging) = (config.language_of(&program)?, kind.judging());
        if !judging.allows(id, language) {
            return Err(PlanError::LanguageNotAllowed { language: id.clone(), allowed: judging.languages.clone() });
        }
        if language.helpers_only && kind.stored().is_some() && output_only.is_none() {
            return Err(PlanError::LanguageForHelpersOnly(id.clone()));
        }
        let size = Size(program.files.values().filter_map(|&file| blobs.size(file)).map(|size| size.0).sum());
        let most = if output_only.is_some() { MAX_OUTPUTS } else { MAX_SOURCE };
        let max_size = judging.source_limit.map_or(most, |limit| limit.min(most));
        if size > max_size {
            return Err(PlanError::SourceTooLarge(max_size));
        }
        let candidate = match output_only.is_some() || kind.invocation().is_some_and(|it| it.options.keeps_names) {
            true => arrange_with_names(&program, language, None)?,
            false => arrange(&program, language, judging.build(id, language))?,
        };
        let environment = kind.environment(config, id, &config.run_limits(id, limits, &allowance)?, base)?;
        // The files are copied into memory, in whole pages.
        let files = kind.invocation().into_iter().flat_map(|it| it.files.values()).filter_map(|&file| blobs.size(file));
        if files.map(|size| size.0.next_multiple_of(4 << 10)).sum::<u64>() > environment.limits.memory.0 {
            return Err(PlanError::FilesTooLarge(environment.limits.memory));
        }
        Ok(Self { name, candidate, kind, language: id.clone(), environment, reused: BTreeMap::new(), hold: Some(hold) })
    }

    /// Returns a substitute for a lost plan, so that its run can have a report. It has an empty source and no language.
    pub fn placeholder(name: String, host: &HostProfile) -> Self {
        let empty = Digest::of(b"");
        let toolchain = ToolchainIdentity { version: String::new(), digest: empty };
        Self {
            name,
            candidate: Candidate { files: vec![SourceFile { name: None, content: empty }] },
            kind: RunKind::Execute(Invocation::default()),
            language: String::new(),
            environment: Environment::new(host, Limits::built_in(), Default::default(), toolchain),
            reused: BTreeMap::new(),
            hold: None,
        }
    }

    pub fn blobs(&self) -> Vec<Digest> {
        let given = self.kind.invocation().into_iter().flat_map(Invocation::blobs);
        let sources = self.candidate.files.iter().map(|file| file.content);
        self.kind.oracle().into_iter().flat_map(Oracle::blobs).chain(given).chain(sources).collect()
    }

    pub fn verify_blobs(&self, blobs: &Blobs) -> Result<Vec<FileState>, Error> {
        let digests = self.blobs();
        // Looking at a few files takes less time than leaving the runtime's thread would.
        if digests.len() <= FEW_BLOBS
            && let Some(states) = digests.iter().map(|&blob| blobs.state_if_usable(blob)).collect()
        {
            return Ok(states);
        }
        let verified: Result<_, _> = block_in_place(|| digests.into_iter().map(|blob| blobs.verify(blob)).collect());
        verified.map_err(Error::new)
    }

    pub fn binding(&self) -> Binding {
        Binding::of(&self.candidate, self.kind.oracle(), &self.environment)
    }

    /// Moves the plan to the current environment. This fails if the plan would lose the isolation that it was made for.
    pub fn move_to(&mut self, environment: Environment) -> Result<(), Error> {
        if (self.environment.isolation, environment.isolation) == (Isolation::Namespaces, Isolation::None) {
            return Err(Error::new("it was admitted to run in isolation, and the daemon now has none"));
        }
        if !self.reused.is_empty() && environment.digest() != self.environment.digest() {
            self.reused.clear();
        }
        self.environment = environment;
        Ok(())
    }
}

impl RunKind {
    /// Returns the environment of such a run. The parameters are those of `compose_environment`.
    pub fn environment(
        &self,
        config: &Config,
        language: &str,
        limits: &RunLimits,
        base: impl FnMut(&str) -> Result<Environment, PlanError>,
    ) -> Result<Environment, PlanError> {
        let mut environment = compose_environment(config, language, limits, self.judging(), base)?;
        environment.zygote.take_if(|_| self.invocation().is_some_and(|it| !it.options.allows_fork()));
        Ok(environment)
    }

    pub fn stored(&self) -> Option<&(String, u32)> {
        match self {
            Self::Judge { stored, .. } => stored.as_ref(),
            Self::Execute(_) => None,
        }
    }

    pub fn invocation(&self) -> Option<&Invocation> {
        match self {
            Self::Judge { .. } => None,
            Self::Execute(invocation) => Some(invocation),
        }
    }

    pub fn total(&self) -> usize {
        self.oracle().map_or(1, |oracle| oracle.cases.len())
    }

    pub fn judging(&self) -> &Judging {
        match self {
            Self::Judge { oracle, .. } => &oracle.judging,
            Self::Execute(invocation) => &invocation.judging,
        }
    }

    pub fn oracle(&self) -> Option<&Oracle> {
        match self {
            Self::Judge { oracle, .. } => Some(oracle),
            Self::Execute(_) => None,
        }
    }
}
