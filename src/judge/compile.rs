//! From a recipe to a folder with a program in it: found among the kept builds, or compiled.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use nix::sys::signal::Signal;
use tokio::task::block_in_place;

use super::builds::Build;
use super::program::ProgramFolder;
use super::recipe::Recipe;
use super::toolchain::{Arguments, Toolchain};
use super::{Errand, Judge};
use crate::exec::{Job, Purpose};
use crate::model::{Cause, CompileReport, Encoding, Execution, PrecompiledHeader, Verdict};
use crate::rules::header::{opens_with_include, reopens_the_library};
use crate::sandbox::Given;
use crate::sys::{self, Context, Result};

pub struct Compiled {
    pub report: Option<CompileReport>,
    /// `None` if the compile failed.
    pub folder: Option<ProgramFolder>,
}

type Header<'a> = (&'a PrecompiledHeader, Arc<Build>);

impl Judge {
    pub(super) async fn compile_once(
        &self,
        toolchain: &Toolchain,
        recipe: &Recipe,
        errand: &Errand,
    ) -> Result<Compiled> {
        let compile = async {
            let recipe = &block_in_place(|| recipe.snapshot(&self.store.blobs))?;
            if let Some(header) = self.header_for(toolchain, recipe, errand).await {
                let compiled = self.compile(toolchain, recipe, Some(header), errand).await?;
                // The header can only save time, so any other failure is for the plain command to confirm.
                if matches!(
                    compiled.report.as_ref().and_then(|it| it.execution.failure()),
                    None | Some(Verdict::TimeLimit)
                ) {
                    return Ok(compiled);
                }
            }
            self.compile(toolchain, recipe, None, errand).await
        };
        self.kept_or(compile, toolchain, recipe, errand).await
    }

    pub(super) async fn compile(
        &self,
        toolchain: &Toolchain,
        recipe: &Recipe,
        header: Option<Header<'_>>,
        errand: &Errand,
    ) -> Result<Compiled> {
        let folder = self.program_folder()?;
        let arguments = Arguments { recipe, program: &folder.as_seen(), limits: &errand.settings.compile_limits };
        let Some(mut command) = toolchain.compile_command(&arguments)? else {
            return block_in_place(|| folder.fill_with(&recipe.files))
                .map(|()| Compiled { report: None, folder: Some(folder) });
        };
        command.files = recipe.files.iter().map(|(name, path)| (name.clone(), Given::Copy(path.clone()))).collect();
        // GCC takes it in the header's place, wherever it looks first.
        let lent = header.as_ref().map(|(it, build)| (format!("{}.gch", it.name), build.program().join(&it.output)));
        command.files.extend(lent.clone().map(|(name, path)| (name, Given::ReadOnly(path))));
        let job = Job { collect_into: Some(folder.on_host()), ..Job::new(command, Purpose::Compile) };
        let report = self.execute_compiler(&job, errand).await;
        if let Some((name, _)) = lent {
            let place = folder.on_host().join(name.split('/').next().unwrap_or(&name));
            fs::remove_file(&place).or_else(|_| sys::remove_tree(&place)).on("remove", &place)?;
        }
        Ok(Compiled { folder: report.execution.failure().is_none().then_some(folder), report: Some(report) })
    }

    /// A failure is never kept.
    async fn kept_or(
        &self,
        compile: impl Future<Output = Result<Compiled>>,
        toolchain: &Toolchain,
        recipe: &Recipe,
        errand: &Errand,
    ) -> Result<Compiled> {
        let settings = &errand.settings;
        if settings.config.build_cache.0 == 0 {
            return Box::pin(compile).await;
        }
        let mut key = Encoding::new("judged.build.1");
        let header = toolchain.language.precompiled_header.iter().flat_map(|it| [&it.name, &it.output, &it.then]);
        key.field("recipe", recipe.digest)
            .each("header", header)
            .field("environment", settings.environment(toolchain, settings.compile_limits).digest());
        let key = key.finish();
        let turn = self.builds.turn(key, errand.priority);
        let _alone = errand.cancel.run_until_cancelled(turn.lock()).await;
        if let Some((build, report)) = block_in_place(|| self.builds.find(key)) {
            let report = report.map(|report| CompileReport { cached: true, ..report });
            return Ok(Compiled { report, folder: Some(ProgramFolder { build, isolation: self.modes().1 }) });
        }
        let compiled = Box::pin(compile).await?;
        block_in_place(|| {
            // The key has to name the toolchain that made it.
            if let Some(folder) = &compiled.folder
                && toolchain.is_unchanged()
                && let Err(error) =
                    self.builds.keep(key, &folder.build, compiled.report.clone(), settings.config.build_cache)
            {
                tracing::warn!(%error, "a program will be built again");
            }
        });
        Ok(compiled)
    }

    /// Only where nothing can come before the header or take the place of one that it includes, so
    /// that the source means the same with it as without.
    async fn header_for<'a>(&self, toolchain: &'a Toolchain, recipe: &Recipe, errand: &Errand) -> Option<Header<'a>> {
        let header = toolchain.language.precompiled_header.as_ref().filter(|header| !header.name.is_empty())?;
        let is_plain = recipe.files.keys().eq([&toolchain.language.source]) && recipe.defines.is_empty();
        if !is_plain || errand.settings.config.build_cache.0 == 0 || toolchain.has_no_header.load(Ordering::Relaxed) {
            return None;
        }
        let source = block_in_place(|| fs::read(recipe.files.get(&recipe.entry)?).ok())?;
        if !opens_with_include(&source, &header.name) || reopens_the_library(&source) {
            return None;
        }
        let text = format!("#include <{}>\n{}", header.name, header.then);
        let recipe = Recipe::of_text("header.h", &text, &self.temporary).ok()?;
        let compile = self.compile(toolchain, &recipe, None, errand);
        let Compiled { report, folder } = self.kept_or(compile, toolchain, &recipe, errand).await.ok()?;
        let build = folder.map(|folder| folder.build).filter(|build| build.program().join(&header.output).is_file());
        let how = report?.execution;
        if how.failure() != Some(Verdict::JudgeError) && !build.as_ref().is_some_and(|build| build.is_kept()) {
            let why = match (&build, how.failure()) {
                (Some(_), _) => "it cannot be kept".to_owned(),
                (None, None) => format!("its compiler left no {}", header.output),
                (None, Some(_)) => format!("its compiler {}", how.explanation),
            };
            tracing::warn!("going on without a precompiled {}: {}", header.name, why.escape_debug());
            toolchain.has_no_header.store(true, Ordering::Relaxed);
        }
        Some((header, build?))
    }

    async fn execute_compiler(&self, job: &Job, errand: &Errand) -> CompileReport {
        let once = || self.execute(job, errand, |_, _| Ok(()));
        // No source makes a compiler kill itself. If a back end is killed, only its driver's words
        // tell, and a source can fake those, so they earn a second try and no more.
        let was_killed = |it: &Execution| it.cause == Cause::Signaled && it.signal == Some(Signal::SIGKILL as i32);
        let mut executed = once().await;
        let says_so = executed.execution.cause == Cause::Exited
            && executed.execution.failure().is_some()
            && executed.stderr.to_lowercase().contains("killed");
        if says_so || was_killed(&executed.execution) {
            let earlier = executed.execution.attempts;
            executed = once().await;
            executed.execution.attempts += earlier;
        }
        if was_killed(&executed.execution) {
            executed
                .execution
                .disown("something outside the judge killed the compiler", &errand.settings.compile_limits);
        }
        CompileReport { execution: executed.execution, message: executed.stderr, cached: false }
    }
}
