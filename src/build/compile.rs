//! Turns a recipe into an executable. It uses a cached build if there is one, and otherwise runs the compiler.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::Arc;

use nix::sys::signal::Signal;
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::cache::{BuildCache, BuildFolder, BuildsInUse};
use super::executable::{Executable, ProgramFolder};
use super::recipe::{BuildIdentity, Recipe};
use super::{java, startable};
use crate::config::Config;
use crate::error::{Context, Result};
use crate::exec::{Collection, Executed, Job, Purpose};
use crate::model::{
    Cause, CompileReport, Conventions, Encoding, Environment, Execution, HostProfile, Isolation, Limits,
    PrecompiledHeader, Priority, Verdict,
};
use crate::sandbox::{Command, Given};
use crate::store::Blobs;
use crate::sys;
use crate::toolchain::Toolchain;

/// A script of up to this size is sent with each job, which costs less than a folder on disk.
const SHORT_SCRIPT: usize = 16 << 10;

/// Executes jobs in the sandbox. The engine implements this with its slots.
pub trait JobRunner {
    /// `inspect` reads the program's output while the launcher still holds it. Its second argument says whether the
    /// program exited cleanly.
    async fn execute<T>(&self, job: &Job, inspect: impl Fn(&File, bool) -> io::Result<T>) -> Executed<T>;
}

/// Everything that a compile needs, apart from its toolchain and its sources.
pub struct Builder<'a, R> {
    pub runner: R,
    pub cache: &'a BuildCache,
    /// Each build that this builder makes or finds is added here.
    pub in_use: &'a BuildsInUse,
    pub blobs: &'a Blobs,
    pub temporary: &'a Path,
    pub config: &'a Config,
    pub host: &'a HostProfile,
    /// Whom the compile's slot counts for.
    pub owner: &'a str,
    pub priority: Priority,
    pub cancel: &'a CancellationToken,
}

pub struct Built {
    /// This is `None` for a language with no compile step.
    pub compile: Option<CompileReport>,
    /// This is `None` if the compile failed.
    pub executable: Option<Executable>,
}

pub(super) struct Compiled {
    pub report: Option<CompileReport>,
    /// This is `None` if the compile failed.
    pub folder: Option<ProgramFolder>,
}

impl Compiled {
    pub fn new(report: CompileReport, folder: ProgramFolder) -> Self {
        Self { folder: report.failure().is_none().then_some(folder), report: Some(report) }
    }
}

pub(super) type Header<'a> = (&'a PrecompiledHeader, Arc<BuildFolder>);

impl<R: JobRunner> Builder<'_, R> {
    /// Returns a program that will run within these limits.
    pub async fn build(&self, toolchain: &Toolchain, recipe: &Recipe, limits: &Limits) -> Result<Built> {
        self.finish(self.compile_with_cache(toolchain, recipe).await?, toolchain, recipe, limits)
    }

    /// Does the same as `build`, but always runs the compiler and caches nothing.
    pub async fn build_afresh(&self, toolchain: &Toolchain, recipe: &Recipe, limits: &Limits) -> Result<Built> {
        self.finish(self.compile_program(toolchain, recipe, None).await?, toolchain, recipe, limits)
    }

    /// Returns the only source as a program, without the compile step.
    pub fn unchecked(&self, toolchain: &Toolchain, recipe: &Recipe, limits: &Limits) -> Result<Executable> {
        let is_plain = self.host.isolation == Isolation::Namespaces && !recipe.entry.contains('/');
        let source = recipe.files.get(&recipe.entry).filter(|_| is_plain).map(|it| it.read(self.blobs)).transpose()?;
        if let Some(Ok(text)) = source.filter(|source| source.len() <= SHORT_SCRIPT).map(String::from_utf8) {
            return Executable::of_script(toolchain, recipe, text, limits);
        }
        let folder = self.program_folder()?;
        block_in_place(|| folder.fill_with(recipe, self.blobs))?;
        Executable::of(toolchain, recipe, folder, limits, self.in_use)
    }

    /// Returns a new, empty folder for a program.
    pub fn program_folder(&self) -> Result<ProgramFolder> {
        let build = self.cache.start()?;
        self.in_use.add_started(&build);
        Ok(ProgramFolder { build, isolation: self.host.isolation })
    }

    fn finish(&self, compiled: Compiled, toolchain: &Toolchain, recipe: &Recipe, limits: &Limits) -> Result<Built> {
        let executable = compiled.folder.map(|folder| Executable::of(toolchain, recipe, folder, limits, self.in_use));
        Ok(Built { compile: compiled.report, executable: executable.transpose()? })
    }

    async fn compile_with_cache(&self, toolchain: &Toolchain, recipe: &Recipe) -> Result<Compiled> {
        let compile = async {
            let recipe = &block_in_place(|| recipe.snapshot(self.blobs))?;
            if let Some(header) = self.header_for(toolchain, recipe).await {
                let compiled = self.compile_program(toolchain, recipe, Some(header)).await?;
                // The precompiled header is only meant to save time. So after any failure but a time limit, the source
                // is compiled again without it.
                if matches!(
                    compiled.report.as_ref().and_then(|it| it.execution.failure()),
                    None | Some(Verdict::TimeLimit)
                ) {
                    return Ok(compiled);
                }
            }
            self.compile_program(toolchain, recipe, None).await
        };
        self.cached_or(compile, toolchain, recipe.identity()).await
    }

    async fn compile_program(
        &self,
        toolchain: &Toolchain,
        recipe: &Recipe,
        header: Option<Header<'_>>,
    ) -> Result<Compiled> {
        let (mut report, folder) = match self.compile(toolchain, recipe, header).await? {
            Compiled { report: Some(report), folder: Some(folder) } => (report, folder),
            other => return Ok(other),
        };
        let command = toolchain.run_command(&recipe.command_input(&folder.as_seen(), &self.host.compile_limits))?;
        if let Some(message) = block_in_place(|| startable::check(&command, &folder)) {
            (report.message, report.nothing_to_run) = (report.message + message, true);
        }
        Ok(Compiled::new(report, folder))
    }

    pub(super) async fn compile(
        &self,
        toolchain: &Toolchain,
        recipe: &Recipe,
        header: Option<Header<'_>>,
    ) -> Result<Compiled> {
        let is_java = toolchain.language.conventions == Some(Conventions::Java);
        let renamed = is_java
            .then(|| block_in_place(|| java::prepare_sources(recipe, self.blobs, self.temporary)))
            .transpose()?;
        let (recipe, folder) = (renamed.as_ref().unwrap_or(recipe), self.program_folder()?);
        let (cache, program) = (Box::pin(self.compiler_cache(toolchain)).await, folder.as_seen());
        let limits = recipe.limits.or(self.host.compile_limits.into()).resolve().step("limit the compiler")?;
        let input = recipe.command_input(&program, &limits);
        let command = toolchain.compile_command(&input, cache.as_ref().map(ProgramFolder::as_seen).as_deref())?;
        let Some(mut command) = command else {
            return block_in_place(|| folder.fill_with(recipe, self.blobs))
                .map(|()| Compiled { report: None, folder: Some(folder) });
        };
        recipe.apply_options(&mut command.arguments);
        // A compile has no program yet, so the cache is mounted in its place.
        command.program = cache.as_ref().map(ProgramFolder::on_host);
        // GCC uses a `.gch` file instead of the header, if it finds that file first.
        let precompiled =
            header.as_ref().map(|(it, build)| (format!("{}.gch", it.name), build.program().join(&it.output)));
        command.files.extend(precompiled.clone().map(|(name, path)| (name, Given::ReadOnly(path))));
        command.files.extend(recipe.copies(self.blobs));
        let mut report = self.execute_compiler(command, &folder).await;
        if let Some((name, _)) = precompiled {
            let place = folder.on_host().join(name.split('/').next().unwrap_or(&name));
            fs::remove_file(&place).or_else(|_| sys::remove_tree(&place)).on("remove", &place)?;
        }
        if toolchain.language.conventions.is_some()
            && report.failure().is_none()
            && let Some(message) = block_in_place(|| java::write_entry(&folder.on_host(), recipe))?
        {
            (report.message, report.nothing_to_run) = (report.message + &message, true);
        }
        Ok(Compiled::new(report, folder))
    }

    /// Returns the cached build, or else runs `compile` and caches the result. A failed compile is never cached.
    pub(super) async fn cached_or(
        &self,
        compile: impl Future<Output = Result<Compiled>>,
        toolchain: &Toolchain,
        BuildIdentity { digest, origins }: BuildIdentity<'_>,
    ) -> Result<Compiled> {
        if self.config.build_cache.0 == 0 {
            return Box::pin(compile).await;
        }
        let mut key = Encoding::new("judged.build.1");
        let header = toolchain.language.precompiled_header.iter().flat_map(|it| [&it.name, &it.output, &it.then]);
        let environment = toolchain.compile_environment.get_or_init(|| {
            let (language, identity) = (toolchain.language.clone(), toolchain.identity.clone());
            Environment::new(self.host, self.host.compile_limits, language, identity).digest()
        });
        key.each("cache", toolchain.language.cache.iter().flat_map(|cache| &cache.command));
        key.field("recipe", digest).each("header", header).field("environment", environment);
        let key = key.finish();
        let build_lock = self.cache.build_lock(key, self.owner, self.priority);
        let _alone = self.cancel.run_until_cancelled(build_lock.lock()).await;
        if let Some((build, report)) = self.cache.find(key) {
            self.in_use.add_started(&build);
            let report = report.map(|report| CompileReport { cached: true, ..report });
            return Ok(Compiled { report, folder: Some(ProgramFolder { build, isolation: self.host.isolation }) });
        }
        let compiled = Box::pin(compile).await?;
        block_in_place(|| {
            // The key has to name the toolchain that made the build, so nothing is cached if the toolchain has changed.
            if let Some(folder) = &compiled.folder
                && toolchain.is_unchanged()
                && let Err(error) = self.cache.keep(
                    key,
                    &folder.build,
                    origins.to_vec(),
                    compiled.report.clone(),
                    self.config.build_cache,
                )
            {
                tracing::warn!(%error, "a program will be built again");
            }
            // The source may have been erased during the compile.
            if origins.iter().any(|&origin| self.blobs.size(origin).is_none()) {
                self.cache.retain(|origin| self.blobs.size(origin).is_some());
            }
        });
        Ok(compiled)
    }

    /// Runs the command, and copies what it leaves in its working directory to `folder`.
    pub(super) async fn execute_compiler(&self, command: Command, folder: &ProgramFolder) -> CompileReport {
        let collect = Some(Collection { into: folder.on_host(), only: None, max_size: command.limits.memory });
        let job = Job { collect, ..Job::new(command, Purpose::Compile) };
        let once = || self.runner.execute(&job, |_, _| Ok(()));
        // No source can make a compiler kill itself, so a SIGKILL comes from outside. If a back end is killed, only the
        // driver's message shows that. A source can fake the message, so it causes one retry and nothing more.
        let was_killed = |it: &Execution| it.cause == Cause::Signaled && it.signal == Some(Signal::SIGKILL as i32);
        let mut executed = once().await;
        let reports_kill = executed.execution.cause == Cause::Exited
            && executed.execution.failure().is_some()
            && executed.stderr.to_lowercase().contains("killed");
        if reports_kill || was_killed(&executed.execution) {
            let earlier = executed.execution.attempts;
            executed = once().await;
            executed.execution.attempts += earlier;
        }
        if was_killed(&executed.execution) {
            executed
                .execution
                .mark_judge_error("something outside the judge killed the compiler", &self.host.compile_limits);
        }
        CompileReport { execution: executed.execution, message: executed.stderr, cached: false, nothing_to_run: false }
    }
}
