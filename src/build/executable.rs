//! A built program: its folder on the host, and the command that starts it.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use walkdir::WalkDir;

use super::cache::{BuildFolder, BuildsInUse, SealedBuild};
use super::recipe::Recipe;
use crate::error::{Context, Result};
use crate::exec::{Job, Purpose};
use crate::model::{Isolation, Limits, Phrases, Size};
use crate::sandbox::{Command, PROGRAM_FOLDER};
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
    folder: ProgramFolder,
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

    /// Copies the files into the folder. A slot's uid can read them, whatever the daemon's umask is.
    pub fn fill_with(&self, files: &BTreeMap<String, PathBuf>) -> Result<()> {
        self.fill(files, |source, target| fs::copy(source, target).map(drop))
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
        Ok(Self { command, phrases: Phrases::default(), code_size, folder, recipe: None })
    }

    /// Returns the executable for a folder that holds the result of compiling `recipe`.
    pub(super) fn of(
        toolchain: &Toolchain,
        recipe: &Recipe,
        folder: ProgramFolder,
        limits: &Limits,
        in_use: &BuildsInUse,
    ) -> Result<Self> {
        let command = toolchain.run_command(&recipe.command_input(&folder.as_seen(), limits))?;
        let plain = Self::new(folder, command, toolchain.runtime_size, in_use)?;
        Ok(Self { phrases: toolchain.language.phrases(), recipe: Some(recipe.clone()), ..plain })
    }

    pub fn job(&self, stdin: Option<PathBuf>, stderr_tail: usize) -> Job {
        Job { stdin, ..self.job_of(self.command.clone(), stderr_tail) }
    }

    /// Returns a job with these limits. If they differ from the original limits, the command is made again, because a
    /// runtime's command states the size of its heap.
    pub fn job_within(&self, toolchain: &Toolchain, limits: &Limits, stderr_tail: usize) -> Result<Job> {
        let command = match self.recipe.as_ref().filter(|_| *limits != self.command.limits) {
            Some(recipe) => toolchain.run_command(&recipe.command_input(&self.folder.as_seen(), limits))?,
            None => self.command.clone(),
        };
        Ok(self.job_of(command, stderr_tail))
    }

    fn job_of(&self, command: Command, stderr_tail: usize) -> Job {
        let purpose = Purpose::Run { stderr_tail, phrases: self.phrases.clone(), code_size: self.code_size };
        Job::new(Command { program: Some(self.folder.on_host()), ..command }, purpose)
    }
}
