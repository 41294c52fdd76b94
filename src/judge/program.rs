//! From a source to a program that can be executed, and the test that a toolchain works at all.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use walkdir::WalkDir;

use super::builds::Build;
use super::compile::Compiled;
use super::recipe::Recipe;
use super::toolchain::{Arguments, Toolchain, total_size};
use super::{Errand, Judge};
use crate::exec::{Job, Purpose};
use crate::model::{CompileReport, Isolation, Limits, Size, StatedLimits};
use crate::sandbox::{Command, PROGRAM_FOLDER};
use crate::sys::{Context, Error, Result};

/// A folder on the host that a program sees, read-only.
pub struct ProgramFolder {
    pub build: Arc<Build>,
    pub isolation: Isolation,
}

/// A compiled program, ready for any number of inputs.
pub struct Executable {
    command: Command,
    heap_full: Vec<String>,
    code_size: Size,
    folder: ProgramFolder,
    /// What its command is made from, unless it is a probe.
    recipe: Option<Recipe>,
}

pub struct Built {
    pub compile: Option<CompileReport>,
    /// `None` if the compile failed.
    pub executable: Option<Executable>,
}

impl Built {
    fn of(compiled: Compiled, toolchain: &Toolchain, recipe: &Recipe, limits: &Limits) -> Result<Self> {
        let executable = compiled.folder.map(|folder| Executable::of(toolchain, recipe, folder, limits));
        Ok(Self { compile: compiled.report, executable: executable.transpose()? })
    }
}

impl ProgramFolder {
    pub fn on_host(&self) -> PathBuf {
        self.build.program()
    }

    pub fn as_seen(&self) -> PathBuf {
        match self.isolation {
            Isolation::Namespaces => PROGRAM_FOLDER.into(),
            Isolation::None => self.on_host(),
        }
    }

    /// Puts the files in it, readable by a slot's uid whatever the daemon's umask.
    pub fn fill_with(&self, files: &BTreeMap<String, PathBuf>) -> Result<()> {
        self.fill(files, |source, target| fs::copy(source, target).map(drop))
    }

    /// Likewise, with `put` to make each file.
    pub fn fill<T>(
        &self,
        files: impl IntoIterator<Item = (impl AsRef<Path>, T)>,
        put: impl Fn(T, &Path) -> io::Result<()>,
    ) -> Result<()> {
        let folder = self.on_host();
        let fill = || {
            for (name, content) in files {
                let target = folder.join(name);
                target.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| put(content, &target))?;
            }
            let open = fs::Permissions::from_mode(0o755);
            WalkDir::new(&folder).into_iter().try_for_each(|entry| fs::set_permissions(entry?.path(), open.clone()))
        };
        fill().on("fill", &folder)
    }
}

impl Executable {
    pub fn new(folder: ProgramFolder, command: Command, runtime_size: Size) -> Self {
        let own_size =
            total_size(WalkDir::new(folder.on_host()).into_iter().flatten().map(walkdir::DirEntry::into_path));
        Self { command, heap_full: Vec::new(), code_size: Size(own_size.0 + runtime_size.0), folder, recipe: None }
    }

    /// For a folder that holds what the recipe compiled to.
    fn of(toolchain: &Toolchain, recipe: &Recipe, folder: ProgramFolder, limits: &Limits) -> Result<Self> {
        let command = toolchain.run_command(&Arguments { recipe, program: &folder.as_seen(), limits })?;
        let heap_full = toolchain.language.heap.as_ref().map(|heap| heap.full.clone()).unwrap_or_default();
        Ok(Self { heap_full, recipe: Some(recipe.clone()), ..Self::new(folder, command, toolchain.runtime_size) })
    }

    pub fn job(&self, stdin: Option<PathBuf>, stderr_tail: usize) -> Job {
        Job { stdin, ..self.job_of(self.command.clone(), stderr_tail) }
    }

    /// The command is made again for other limits, since a runtime is told the size of its heap.
    pub fn job_within(&self, toolchain: &Toolchain, limits: &Limits, stderr_tail: usize) -> Result<Job> {
        let command = match self.recipe.as_ref().filter(|_| *limits != self.command.limits) {
            Some(recipe) => toolchain.run_command(&Arguments { recipe, program: &self.folder.as_seen(), limits })?,
            None => self.command.clone(),
        };
        Ok(self.job_of(command, stderr_tail))
    }

    fn job_of(&self, command: Command, stderr_tail: usize) -> Job {
        let purpose = Purpose::Run { stderr_tail, heap_full: self.heap_full.clone(), code_size: self.code_size };
        Job::new(Command { program: Some(self.folder.on_host()), ..command }, purpose)
    }
}

impl Judge {
    pub(super) fn program_folder(&self) -> Result<ProgramFolder> {
        Ok(ProgramFolder { build: self.builds.start()?, isolation: self.modes().1 })
    }

    /// Gives a program that will run within these limits.
    pub(super) async fn build(
        &self,
        toolchain: &Toolchain,
        recipe: &Recipe,
        limits: &Limits,
        errand: &Errand,
    ) -> Result<Built> {
        Built::of(self.compile_once(toolchain, recipe, errand).await?, toolchain, recipe, limits)
    }

    /// Before a CE or RE is blamed on a candidate, the toolchain has to have shown that it works.
    pub(super) async fn prove(&self, toolchain: &Toolchain, errand: &Errand) -> Result<()> {
        // No run waits for another's selftest: a live one would keep the slots from the bulk one that it waited for.
        if !toolchain.proven.load(Ordering::Relaxed) {
            self.selftest(toolchain, errand).await.map_err(|error| match errand.cancel.is_cancelled() {
                true => Error("the run was cancelled before its toolchain had shown that it works".into()),
                false => error,
            })?;
            toolchain.proven.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    pub(super) async fn selftest(&self, toolchain: &Toolchain, errand: &Errand) -> Result<()> {
        let language = &toolchain.language;
        let Some(source) = &language.selftest else {
            return Ok(());
        };
        let broken = |what: &str, said: &str| {
            Error(format!(
                "the toolchain ({}) fails its own selftest, whose {what}: {}",
                toolchain.identity.version,
                said.trim()
            ))
        };
        let recipe = Recipe::of_text(&language.source, source, &self.temporary)?;
        let limits = StatedLimits {
            pids: language.pids,
            cpu: errand.settings.config.compile_limits.cpu,
            ..StatedLimits::default()
        }
        .resolve()
        .map_err(Error)?;
        // A kept build would show nothing.
        let program =
            match Built::of(self.compile(toolchain, &recipe, None, errand).await?, toolchain, &recipe, &limits)? {
                Built { executable: Some(program), .. } => program,
                Built { compile, .. } => {
                    let (how, said) =
                        compile.map(|compile| (compile.execution.explanation, compile.message)).unwrap_or_default();
                    return Err(broken(&format!("compiler {how}"), &said));
                }
            };
        let executed =
            self.execute(&program.job(None, 2048), errand, |output, _| io::read_to_string(output.take(64))).await;
        match (executed.execution.failure(), executed.inspected) {
            (None, Some(output)) if output.trim() == "ok" => Ok(()),
            (None, output) => Err(broken("output is not \"ok\"", &output.unwrap_or_default())),
            (Some(_), _) => Err(broken(&format!("program {}", executed.execution.explanation), &executed.stderr)),
        }
    }
}
