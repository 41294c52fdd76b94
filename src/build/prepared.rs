//! What is made once to save time later: a precompiled header, a compiler's cache, and the file that a job writes.
//!
//! Each is made in the sandbox with no part of a candidate, is kept with the other builds, and is read-only afterwards.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::task::block_in_place;

use super::cache::{BuildFolder, SealedBuild};
use super::compile::{Builder, Compiled, Header, JobRunner};
use super::executable::ProgramFolder;
use super::recipe::{BuildIdentity, Recipe, RecipeFile};
use crate::error::{Error, Result};
use crate::exec::{Collection, Executed, Job};
use crate::model::{CompileReport, Limits, Verdict};
use crate::rules::header::{opens_with_include, reopens_the_library};
use crate::toolchain::Toolchain;

/// Preparing a cache may take this many times as long as a compile. Go's builds much of its standard library.
const TIME_FACTOR: f64 = 5.0;

impl<R: JobRunner> Builder<'_, R> {
    /// Returns the precompiled header, if the source means the same with it as without it. That requires that nothing
    /// comes before the header, and that no file can replace a header that it includes.
    pub(super) async fn header_for<'a>(&self, toolchain: &'a Toolchain, recipe: &Recipe) -> Option<Header<'a>> {
        let header = toolchain.language.precompiled_header.as_ref().filter(|header| !header.name.is_empty())?;
        let has_only_sources = recipe.files.keys().all(|name| toolchain.language.reads(name));
        let is_plain =
            has_only_sources && recipe.sources.len() == 1 && recipe.defines.is_empty() && recipe.options.is_empty();
        if !is_plain || !self.may_prepare(&toolchain.has_no_header) {
            return None;
        }
        let fits = |(name, file): (&String, &RecipeFile)| {
            file.read(self.blobs).is_ok_and(|source| {
                (*name != recipe.entry || opens_with_include(&source, &header.name)) && !reopens_the_library(&source)
            })
        };
        if !block_in_place(|| recipe.files.iter().all(fits)) {
            return None;
        }
        let text = format!("#include <{}>\n{}", header.name, header.then);
        let recipe = Recipe::of_text("header.h", &text, self.temporary).ok()?;
        let compiled =
            self.cached_or(self.compile(toolchain, &recipe, None), toolchain, recipe.identity()).await.ok()?;
        let what = format!("a precompiled {}", header.name);
        Some((header, usable(compiled, Some(&header.output), &what, &toolchain.has_no_header)?))
    }

    pub(super) async fn compiler_cache(&self, toolchain: &Toolchain) -> Option<ProgramFolder> {
        let cache = toolchain.language.cache.as_ref().filter(|_| self.may_prepare(&toolchain.has_no_cache))?;
        let recipe = Recipe::of_text(&toolchain.language.source, &cache.source, self.temporary).ok()?;
        let prepare = async {
            let (folder, own) = (self.program_folder()?, self.host.compile_limits);
            let limits = Limits { cpu: own.cpu.times(TIME_FACTOR), wall: own.wall.times(TIME_FACTOR), ..own };
            let mut command = toolchain.cache_command(&recipe.command_input(&folder.as_seen(), &limits))?;
            command.files.extend(recipe.copies(self.blobs));
            let report = self.execute_compiler(command, &folder).await;
            Ok(Compiled::new(report, folder))
        };
        let compiled = self.cached_or(prepare, toolchain, recipe.identity()).await.ok()?;
        let what = format!("a cache for the compiler of {}", toolchain.identity.version);
        Some(ProgramFolder {
            build: usable(compiled, None, &what, &toolchain.has_no_cache)?,
            isolation: self.host.isolation,
        })
    }

    /// Returns the path of the file `name` that the job writes. The job runs only if no file is kept for `identity`. The
    /// inner error is the job's failure.
    pub async fn output_of(
        &self,
        job: impl FnOnce() -> Result<Job>,
        name: &str,
        toolchain: &Toolchain,
        identity: BuildIdentity<'_>,
    ) -> Result<Result<PathBuf, Box<CompileReport>>> {
        let execute = async {
            let (folder, mut job) = (self.program_folder()?, job()?);
            let (only, max_size) = (Some(vec![name.to_owned()]), job.command.limits.memory);
            job.collect = Some(Collection { into: folder.on_host(), only, max_size });
            let Executed { execution, stderr, .. } = self.runner.execute(&job, |_, _| Ok(())).await;
            let nothing_to_run = !folder.on_host().join(name).is_file();
            Ok(Compiled::new(CompileReport { execution, message: stderr, cached: false, nothing_to_run }, folder))
        };
        let Compiled { report, folder } = self.cached_or(execute, toolchain, identity).await?;
        let Some(folder) = folder else {
            return Ok(Err(report.ok_or_else(|| Error::new("a job has no report"))?.into()));
        };
        self.in_use.add_sealed(&SealedBuild::of(folder.build.clone())?);
        Ok(Ok(folder.on_host().join(name)))
    }

    pub(super) fn may_prepare(&self, has_failed: &AtomicBool) -> bool {
        self.config.build_cache.0 > 0 && !has_failed.load(Ordering::Relaxed)
    }
}

/// Returns the build, if it succeeded and has the file `output`. Sets `has_failed` if another try would be a waste.
pub(super) fn usable(
    compiled: Compiled,
    output: Option<&str>,
    what: &str,
    has_failed: &AtomicBool,
) -> Option<Arc<BuildFolder>> {
    let is_whole = |build: &Arc<BuildFolder>| output.is_none_or(|file| build.program().join(file).is_file());
    let build = compiled.folder.map(|folder| folder.build).filter(is_whole);
    let CompileReport { execution: how, message, .. } = compiled.report?;
    if how.failure() != Some(Verdict::JudgeError) && !build.as_ref().is_some_and(|build| build.is_kept()) {
        let why = match (&build, how.failure()) {
            (Some(_), _) => "it cannot be kept".to_owned(),
            (None, None) => format!("its compiler left no {}", output.unwrap_or_default()),
            (None, Some(_)) => format!("its compiler {}: {:.300}", how.explanation, message.trim()),
        };
        tracing::warn!("going on without {}: {}", what.escape_debug(), why.escape_debug());
        has_failed.store(true, Ordering::Relaxed);
    }
    build
}
