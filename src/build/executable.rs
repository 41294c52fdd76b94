//! A built program: its folder on the host, and the command that starts it.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use walkdir::WalkDir;

use super::cache::{BuildFolder, BuildsInUse, SealedBuild};
use super::preload::choose_zygote;
use super::recipe::{Recipe, RecipeFile};
use crate::error::{Context, Result};
use crate::exec::{Job, Purpose, Stdin};
use crate::model::{Isolation, Limits, Phrases, Size};
use crate::sandbox::{Command, PROGRAM_FOLDER};
use crate::store::Blobs;
use crate::toolchain::Toolchain;

/// A folder on the host that a program sees, read-only.
pub struct ProgramFolder {
    pub build: Arc<BuildFolder>,
    pub isolation: Isolation,
}

/// A compiled program, ready for any number of inputs.
pub struct Executable {
    command: Command,
    phrases: Phrases,
    code_size: Size,
    /// This is `None` if the command has a `script` instead.
    folder: Option<ProgramFolder>,
    /// The recipe that the command is made from. This is `None` for the doctor's probes.
    recipe: Option<Recipe>,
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

    /// Copies the recipe's files into the folder. A slot's uid can read them, whatever the daemon's umask is.
    pub fn fill_with(&self, recipe: &Recipe, blobs: &Blobs) -> Result<()> {
        self.fill(&recipe.files, |file, target| match file {
            RecipeFile::Blob(_) => fs::write(target, file.read(blobs).map_err(io::Error::other)?),
            RecipeFile::Temporary(copy) => fs::copy(&**copy, target).map(drop),
        })
    }

    /// Does the same as `fill_with`, but calls `put` to create each file.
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
    pub fn new(folder: ProgramFolder, command: Command, runtime_size: Size, in_use: &BuildsInUse) -> Result<Self> {
        let sealed = SealedBuild::of(folder.build.clone())?;
        in_use.add_sealed(&sealed);
        let code_size = Size(sealed.size().0 + runtime_size.0);
        Ok(Self { command, phrases: Phrases::default(), code_size, folder: Some(folder), recipe: None })
    }

    /// Returns the executable for a folder that holds the result of compiling `recipe`.
    pub(super) fn of(
        toolchain: &Toolchain,
        recipe: &Recipe,
        folder: ProgramFolder,
        limits: &Limits,
        in_use: &BuildsInUse,
    ) -> Result<Self> {
        let mut command = toolchain.run_command(&recipe.command_input(&folder.as_seen(), limits))?;
        // A second file could take the place of a module that the zygote has imported.
        if let Some(Ok(source)) =
            (command.fork.is_some() && recipe.files.len() == 1).then(|| fs::read(folder.on_host().join(&recipe.entry)))
        {
            choose_zygote(&mut command, &source);
        }
        let plain = Self::new(folder, command, toolchain.runtime_size, in_use)?;
        Ok(Self { phrases: toolchain.language.phrases(), recipe: Some(recipe.clone()), ..plain })
    }

    /// Returns the executable for a recipe whose only file is `text`, under `namespaces`.
    pub(super) fn of_script(toolchain: &Toolchain, recipe: &Recipe, text: String, limits: &Limits) -> Result<Self> {
        let mut command = toolchain.run_command(&recipe.command_input(PROGRAM_FOLDER.as_ref(), limits))?;
        choose_zygote(&mut command, text.as_bytes());
        command.script = Some((recipe.entry.clone(), text));
        let (phrases, code_size) = (toolchain.language.phrases(), toolchain.runtime_size);
        Ok(Self { command, phrases, code_size, folder: None, recipe: Some(recipe.clone()) })
    }

    pub fn job(&self, stdin: Option<PathBuf>, stderr_tail: usize) -> Job {
        Job { stdin: stdin.map(Stdin::File), ..self.job_of(self.command.clone(), stderr_tail) }
    }

    /// Returns a job with these limits. If they differ from the original limits, the command is made again, because a
    /// runtime's command states the size of its heap.
    pub fn job_within(&self, toolchain: &Toolchain, limits: &Limits, stderr_tail: usize) -> Result<Job> {
        let command = match self.recipe.as_ref().filter(|_| *limits != self.command.limits) {
            Some(recipe) => {
                let folder = self.folder.as_ref().map_or(PROGRAM_FOLDER.into(), ProgramFolder::as_seen);
                let (fork, script) = (self.command.fork, self.command.script.clone());
                Command { fork, script, ..toolchain.run_command(&recipe.command_input(&folder, limits))? }
            }
            None => self.command.clone(),
        };
        Ok(self.job_of(command, stderr_tail))
    }

    fn job_of(&self, command: Command, stderr_tail: usize) -> Job {
        let purpose = Purpose::Run { stderr_tail, phrases: self.phrases.clone(), code_size: self.code_size };
        Job::new(Command { program: self.folder.as_ref().map(ProgramFolder::on_host), ..command }, purpose)
    }
}
