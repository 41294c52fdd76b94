//! Compiles and executes the candidate, and makes sure that a broken toolchain is not blamed on it.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::context::RunContext;
use crate::build::{Built, Executable, JobRunner, Recipe, ensure_toolchain_works};
use crate::error::Result;
use crate::exec::{Executed, Job};
use crate::model::{Case, CaseReport, CompileReport, Digest, Execution, Files, Limits, Verdict};
use crate::sandbox::Given;
use crate::toolchain::Toolchain;

pub struct CandidateRunner {
    pub context: RunContext,
    pub toolchain: Arc<Toolchain>,
    /// The files that the problem's build puts in the working directory.
    pub included: Files,
}

impl CandidateRunner {
    /// Puts the compiler's report in `report`. Returns `None` if the compile failed.
    pub async fn compile(
        &self,
        recipe: &Recipe,
        limits: &Limits,
        report: &mut Option<CompileReport>,
    ) -> Result<Option<Executable>> {
        let builder = self.context.builder();
        let Built { compile, executable } = builder.build(&self.toolchain, recipe, limits).await?;
        let judge_failed = compile.as_ref().is_some_and(|it| it.execution.failure() == Some(Verdict::JudgeError));
        *report = compile;
        if executable.is_none() && !judge_failed {
            ensure_toolchain_works(&builder, &self.toolchain).await?;
        }
        Ok(executable)
    }

    /// Executes the candidate. The report says AC after any clean exit, and the caller changes that if `inspect` has
    /// found the output wrong.
    pub async fn execute<T>(
        &self,
        job: &Job,
        inspect: impl Fn(&File, bool) -> io::Result<T>,
    ) -> (CaseReport, Option<T>) {
        let Executed { execution, stderr, inspected, .. } = self.context.runner().execute(job, inspect).await;
        (self.report(execution, stderr, &job.command.limits).await, inspected)
    }

    /// Returns the case's report as far as the candidate's own execution decides it.
    pub async fn report(&self, mut execution: Execution, stderr: String, limits: &Limits) -> CaseReport {
        match execution.failure() {
            None => self.toolchain.proven.store(true, Ordering::Relaxed),
            Some(Verdict::RuntimeError) => {
                if let Err(error) = ensure_toolchain_works(&self.context.builder(), &self.toolchain).await {
                    execution.mark_judge_error(error, limits);
                }
            }
            Some(_) => {}
        }
        CaseReport::new(execution.failure().unwrap_or(Verdict::Accepted), execution, stderr)
    }

    /// Returns the extra files that the candidate finds in its working directory. The case's own come last, and so win.
    pub fn files_of<'a>(&'a self, case: &'a Case) -> impl Iterator<Item = (String, Given)> {
        self.included
            .iter()
            .chain(&case.settings.files)
            .map(|(name, content)| (name.clone(), Given::ReadOnly(self.blob(*content))))
    }

    pub fn blob(&self, digest: Digest) -> PathBuf {
        self.context.resources.blobs.path(digest)
    }
}
