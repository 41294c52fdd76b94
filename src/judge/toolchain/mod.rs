//! A language as this host has it: where its programs are, what its sandboxes show, and its identity.

pub mod host;
mod template;
mod watch;

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use glob::Pattern;

use self::template::Values;
use self::watch::Watch;
use super::recipe::Recipe;
use super::scan::Scan;
use crate::model::{Digest, Language, Limits, Size, Step, ToolchainIdentity};
use crate::sandbox::{Command, Layout};
use crate::store::Store;
use crate::sys::{Context, Error, Result, lock};

pub struct Toolchain {
    pub language: Language,
    pub identity: ToolchainIdentity,
    /// The size of what a program's command maps: its executable and libraries.
    pub runtime_size: Size,
    /// Set once a program has been seen to build and run on it.
    pub proven: AtomicBool,
    /// Set once its precompiled header has failed to build, or to fit among the kept builds.
    pub has_no_header: AtomicBool,
    values: Values,
    compile_layout: Option<Layout>,
    run_layout: Layout,
    files: Vec<PathBuf>,
    skip: Vec<Pattern>,
    stamp: Digest,
    settled: bool,
    watch: Mutex<Watch>,
}

/// What differs from one run to the next.
pub struct Arguments<'a> {
    pub recipe: &'a Recipe,
    /// The folder of the compiled program, as the program sees it.
    pub program: &'a Path,
    pub limits: &'a Limits,
}

impl Toolchain {
    /// `known` if none of its files has changed, and otherwise the toolchain found afresh. It blocks.
    pub fn current(known: Option<&Arc<Self>>, language: &Language, store: &Store, state: &Path) -> Result<Arc<Self>> {
        match known {
            Some(known) if known.is_unchanged() => Ok(known.clone()),
            _ => Self::find(language, store, state).map(Arc::new),
        }
    }

    /// Whether its files are surely as they were found. It blocks.
    pub fn is_unchanged(&self) -> bool {
        let mut watch = lock(&self.watch);
        if !self.settled || watch.holds() {
            return self.settled;
        }
        // A folder can change in ways that do not count.
        let scan = Scan::of(&self.files, &self.skip).ok().filter(|scan| scan.stamp() == self.stamp);
        scan.map(|scan| *watch = Watch::new(scan.witness())).is_some()
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        (self.stamp, self.identity.digest) == (other.stamp, other.identity.digest)
    }

    /// `None` for a language with no compile step.
    pub fn compile_command(&self, arguments: &Arguments<'_>) -> Result<Option<Command>> {
        let step = self.language.compile.as_ref().zip(self.compile_layout.as_ref());
        step.map(|(step, layout)| self.command(step, layout, arguments)).transpose()
    }

    pub fn run_command(&self, arguments: &Arguments<'_>) -> Result<Command> {
        self.command(&self.language.run, &self.run_layout, arguments)
    }

    /// For either side of a function task.
    pub fn harness_command(&self, arguments: &Arguments<'_>) -> Result<Command> {
        let step = self.language.harness_step().ok_or_else(|| Error("the language has no function tasks".into()))?;
        let forks = self.language.function.as_ref().is_some_and(|harness| harness.forks);
        Ok(Command { forks, ..self.command(&step, &self.run_layout, arguments)? })
    }

    fn command(&self, step: &Step, layout: &Layout, arguments: &Arguments<'_>) -> Result<Command> {
        let Arguments { recipe, program, limits } = *arguments;
        let mut values = self.values.clone();
        values.add("source", &recipe.entry);
        values.set("sources", &recipe.sources);
        values.set("defines", &recipe.defines);
        values.add("program", program.display());
        values.add("memory_mib", limits.memory.0 >> 20);
        // The JVM takes no more than 1 GiB.
        values.add("stack_kib", limits.memory.min(Size::mib(1024)).0 >> 10);
        if let Some(heap) = &self.language.heap {
            values.add("heap_mib", heap.size(limits.memory).0 >> 20);
        }
        let env = step.env.iter().map(|(name, value)| Ok((name.clone(), values.fill(value).map_err(Error)?.join(":"))));
        let arguments = values.fill_all(&step.command).map_err(Error)?;
        Ok(Command::new(arguments, env.collect::<Result<_>>()?, *limits, layout.clone()))
    }

    fn find(language: &Language, store: &Store, state: &Path) -> Result<Self> {
        let (mut values, mut required) = (Values::default(), Vec::new());
        for name in &language.requires {
            let path = host::find_program(name)?;
            values.add(name, path.display());
            required.push(path);
        }
        values.extend(language.locate.as_deref().map(host::locate).transpose()?.unwrap_or_default());

        let mut files = if language.identity.is_empty() { required } else { paths(&values, &language.identity)? };
        if let Some(missing) = files.iter().find(|path| !path.is_absolute() || !path.exists()) {
            return Err(Error(format!("a part of it is missing: {}", missing.display())));
        }
        let libraries = host::libraries(&files)?;
        files.extend(libraries.iter().cloned());
        let skip: Vec<_> = language
            .identity_skip
            .iter()
            .map(|name| Pattern::new(name).on("use the pattern", name))
            .collect::<Result<_>>()?;
        let scan = Scan::of(&files, &skip)?;
        let stamp = scan.stamp();

        // A command that starts with the program itself has no such file, and needs no loader.
        let executable =
            |step: &Step| paths(&values, &step.command[..1]).ok().and_then(|paths| paths.into_iter().next());
        let layout = |step: &Step| {
            let mut shown = paths(&values, &step.mounts)?;
            if let Some(executable) = executable(step) {
                if !executable.is_absolute() {
                    return Err(Error(format!(
                        "its command {} is no absolute path: list it in `requires`, and put it in braces",
                        executable.display()
                    )));
                }
                shown.extend(host::loader_mounts(&libraries).into_iter().chain([executable]));
            }
            let layout = Layout::new(&shown, &paths(&values, &step.hide)?, Some(stamp))?;
            match layout.exposing(state) {
                Some(mount) => Err(Error(format!(
                    "its mount {} would show programs the judge's state in {}",
                    mount.display(),
                    state.display()
                ))),
                None => Ok(layout),
            }
        };
        let runtime = executable(&language.run).map(|executable| total_size(libraries.iter().chain([&executable])));
        Ok(Self {
            language: language.clone(),
            identity: ToolchainIdentity {
                version: values.first("version").unwrap_or(&language.requires.join(", ")).to_owned(),
                digest: scan.digest(Some(store))?,
            },
            runtime_size: runtime.unwrap_or_default(),
            proven: AtomicBool::new(false),
            has_no_header: AtomicBool::new(false),
            compile_layout: language.compile.as_ref().map(layout).transpose()?,
            run_layout: layout(&language.run)?,
            settled: scan.settled(),
            watch: Mutex::new(Watch::new(scan.witness())),
            values,
            files,
            skip,
            stamp,
        })
    }
}

pub fn total_size(files: impl IntoIterator<Item = impl AsRef<Path>>) -> Size {
    Size(files.into_iter().filter_map(|path| path.as_ref().metadata().ok()).map(|file| file.len()).sum())
}

/// Fills in templates of paths. One with a `*` stands for all that matches.
fn paths(values: &Values, templates: &[String]) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for path in values.fill_all(templates).map_err(Error)? {
        if path.contains('*') {
            let pattern = path.split('*').map(Pattern::escape).collect::<Vec<_>>().join("*");
            paths.extend(glob::glob(&pattern).on("use the pattern", &path)?.flatten());
        } else {
            paths.push(path.into());
        }
    }
    Ok(paths)
}
