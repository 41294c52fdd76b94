//! Compiles and executes the candidate, and makes sure that a broken toolchain is not blamed on it.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio::sync::OnceCell;

use super::context::RunContext;
use crate::build::{Built, Executable, JobRunner, Recipe, ensure_toolchain_works};
use crate::error::{Error, Result};
use crate::exec::{Executed, Job, Stdin};
use crate::model::{Case, CaseReport, Cause, CompileReport, Digest, Execution, Files, Limits, Verdict};
use crate::sandbox::Given;
use crate::toolchain::Toolchain;

pub struct CandidateRunner {
    pub context: RunContext,
    pub toolchain: Arc<Toolchain>,
    /// The files that the problem's build puts in the working directory.
    pub included: Files,
    /// This is set if the compile step has been put off until an execution fails.
    pub deferred: Option<DeferredCompile>,
}

pub struct DeferredCompile {
    recipe: Recipe,
    limits: Limits,
    /// The report of the compile if it has failed, and `None` once the source is known to compile.
    failure: OnceCell<Option<CompileReport>>,
}

impl CandidateRunner {
    /// Does the same as `compile`, but puts off a compile step that only checks the source, where the language allows
    /// that. Call `confirm_compiles` after each execution.
    pub async fn build(
        &mut self,
        recipe: &Recipe,
        limits: &Limits,
        report: &mut Option<CompileReport>,
    ) -> Result<Option<Executable>> {
        // The program may never load its other files, so its clean exit would say nothing about them. And Python also runs
        // some files that are not source code, such as bytecode and zips. All of those have a zero byte.
        let is_text = |source: Vec<u8>| !source.contains(&0);
        let is_one_text = || {
            recipe.files.len() == 1
                && recipe.files.values().all(|it| it.read(&self.context.resources.blobs).is_ok_and(is_text))
        };
        if !self.toolchain.language.compiles_on_failure || !is_one_text() {
            return self.compile(recipe, limits, report).await;
        }
        self.deferred = Some(DeferredCompile { recipe: recipe.clone(), limits: *limits, failure: OnceCell::new() });
        self.context.builder().unchecked(&self.toolchain, recipe, limits).map(Some)
    }

    /// Runs a compile step that has been put off, unless an execution has shown that it would pass. If it fails, this
    /// returns an error that stops the run, and `failed_compile` has its report.
    pub async fn confirm_compiles(&self, execution: &Execution) -> Result<()> {
        let deferred = self.deferred.as_ref().filter(|_| execution.failure() != Some(Verdict::JudgeError));
        let Some(DeferredCompile { recipe, limits, failure }) = deferred else { return Ok(()) };
        let compile = async || {
            let mut report = None;
            let passes = execution.evidence.exit_code == Some(0)
                || Box::pin(self.compile(recipe, limits, &mut report)).await?.is_some();
            Ok::<_, Error>(report.filter(|_| !passes))
        };
        match failure.get_or_try_init(compile).await? {
            Some(_) => Err(Error::new("the source does not compile")),
            None => Ok(()),
        }
    }

    pub fn failed_compile(&self) -> Option<CompileReport> {
        self.deferred.as_ref()?.failure.get()?.clone()
    }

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
        // If programs are forked, a broken interpreter shows as a zygote that cannot start, and not as an RE.
        let may_be_broken = execution.failure() == Some(Verdict::RuntimeError)
            || execution.cause == Cause::SetupFailed && self.toolchain.language.forks_scripts();
        if execution.failure().is_none() {
            self.toolchain.proven.store(true, Ordering::Relaxed);
        } else if may_be_broken
            && let Err(error) = ensure_toolchain_works(&self.context.builder(), &self.toolchain).await
        {
            execution.mark_judge_error(error, limits);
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

    pub fn input(&self, digest: Digest) -> Stdin {
        self.context.resources.blobs.in_memory(digest).map_or_else(|| Stdin::File(self.blob(digest)), Stdin::Memory)
    }

    pub fn blob(&self, digest: Digest) -> PathBuf {
        self.context.resources.blobs.path(digest)
    }
}
