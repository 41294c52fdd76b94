//! One language as this host has it: where its programs are, what its sandboxes show, and its identity.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use super::digest_cache::DigestCache;
use super::libraries::{libraries, loader_mounts};
use super::located::Located;
use super::scan::{FileGroup, FileScan, StatSnapshot};
use super::template::Values;
use super::watch::ChangeWatch;
use crate::error::{Error, Result};
use crate::lock::Mutex;
use crate::model::{Digest, EnvironmentDigest, Language, Limits, Size, Step, ToolchainIdentity};
use crate::sandbox::{Command, Fork, Layout, locale_folders};

/// These files of a Python package say how, where and in which time zone it was installed, so they differ between hosts.
const HOST_SPECIFIC_PACKAGE_FILES: [&str; 6] =
    ["__pycache__", "RECORD", "INSTALLER", "REQUESTED", "direct_url.json", "localtime"];

pub struct Toolchain {
    pub language: Arc<Language>,
    pub identity: ToolchainIdentity,
    /// The size of what a program's command maps: its executable and libraries.
    pub runtime_size: Size,
    /// This is set once a program has been built and run successfully with this toolchain.
    pub proven: AtomicBool,
    /// This is set once the precompiled header has failed to build, or to fit in the build cache.
    pub has_no_header: AtomicBool,
    /// This is set once the compiler's cache has failed in one of those ways.
    pub has_no_cache: AtomicBool,
    /// This is set once the harness's bytecode has failed to build, or to fit in the build cache.
    pub has_no_bytecode: AtomicBool,
    /// The digest of the environment that compiles run in. Builds are kept under it.
    pub compile_environment: OnceLock<EnvironmentDigest>,
    values: Values,
    compile_layout: Option<Arc<Layout>>,
    run_layout: Arc<Layout>,
    groups: Vec<FileGroup>,
    /// A change to these paths can add a package to the toolchain, or a folder that has to be hidden.
    surroundings: StatSnapshot,
    stamp: Digest,
    settled: bool,
    watch: Mutex<ChangeWatch>,
}

/// The values in a language's commands that differ from one program to the next.
pub struct CommandInput<'a> {
    /// The name of the source that the program starts from.
    pub entry: &'a str,
    pub sources: &'a [String],
    pub defines: &'a [String],
    /// The folder of the compiled program, as the program sees it.
    pub program: &'a Path,
    pub limits: &'a Limits,
}

impl Toolchain {
    /// Returns true only if the toolchain's files have certainly not changed since it was found. This blocks.
    pub fn is_unchanged(&self) -> bool {
        if !self.settled || !self.surroundings.is_current() {
            return false;
        }
        let mut watch = self.watch.lock();
        if watch.is_current() {
            return true;
        }
        // A folder can change in ways that do not affect the toolchain, so the files are scanned again.
        let scan = FileScan::of(&self.groups).ok().filter(|scan| scan.stamp() == self.stamp);
        scan.map(|scan| *watch = ChangeWatch::new(scan.stat_snapshot())).is_some()
    }

    /// Does the same as `is_unchanged`, but returns false if finding out would take more than a few system calls.
    pub fn is_known_unchanged(&self) -> bool {
        self.settled
            && self.watch.try_lock().is_some_and(|mut watch| watch.is_quiet())
            && self.surroundings.is_current()
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        (self.stamp, self.identity.digest) == (other.stamp, other.identity.digest)
    }

    /// Returns `None` for a language with no compile step. `cache` is the folder of the compiler's cache, as the compiler
    /// sees it.
    pub fn compile_command(&self, input: &CommandInput<'_>, cache: Option<&Path>) -> Result<Option<Command>> {
        let step = self.language.compile.as_ref().zip(self.compile_layout.as_ref());
        step.map(|(step, layout)| self.command(step, layout, input, cache)).transpose()
    }

    /// Returns the command that prepares the compiler's cache.
    pub fn cache_command(&self, input: &CommandInput<'_>) -> Result<Command> {
        let (Some(cache), Some(compile), Some(layout)) =
            (&self.language.cache, &self.language.compile, &self.compile_layout)
        else {
            return Err(Error::new("the language has no cache"));
        };
        self.command(&Step { command: cache.command.clone(), ..compile.clone() }, layout, input, None)
    }

    pub fn run_command(&self, input: &CommandInput<'_>) -> Result<Command> {
        let fork = self.language.forks_scripts().then_some(Fork::Script);
        Ok(Command { fork, ..self.command(&self.language.run, &self.run_layout, input, None)? })
    }

    /// Returns the command for either side of a function task.
    pub fn harness_command(&self, input: &CommandInput<'_>) -> Result<Command> {
        let step = self.language.harness_step().ok_or_else(|| Error::new("the language has no function tasks"))?;
        let fork = self.language.function.iter().any(|harness| harness.forks).then_some(Fork::Harness);
        Ok(Command { fork, ..self.command(&step, &self.run_layout, input, None)? })
    }

    fn command(
        &self,
        step: &Step,
        layout: &Arc<Layout>,
        input: &CommandInput<'_>,
        cache: Option<&Path>,
    ) -> Result<Command> {
        let CommandInput { entry, sources, defines, program, limits } = *input;
        let mut values = self.values.clone();
        values.add("source", entry);
        values.add("stem", Path::new(entry).with_extension("").display());
        values.set("sources", sources);
        values.set("defines", defines);
        values.set("cache", cache.map(|folder| folder.display().to_string()).as_slice());
        values.add("program", program.display());
        values.add("memory_mib", limits.memory.0 >> 20);
        // The JVM accepts no stack size above 1 GiB.
        values.add("stack_kib", limits.memory.min(Size::mib(1024)).0 >> 10);
        if let Some(heap) = &self.language.heap {
            values.add("heap_mib", heap.size(limits.memory).0 >> 20);
            values.add("heap_hex", format_args!("{:x}", heap.size(limits.memory).0));
        }
        let env =
            step.env.iter().map(|(name, value)| Ok((name.clone(), values.fill(value).map_err(Error::new)?.join(":"))));
        let arguments = values.fill_all(&step.command).map_err(Error::new)?;
        Ok(Command::new(arguments, env.collect::<Result<_>>()?, *limits, layout.clone()))
    }

    /// Hashes the files of a toolchain that has been located. This blocks.
    pub(super) fn identify(located: Located, cache: Option<&dyn DigestCache>, state: &Path) -> Result<Self> {
        let Located { language, installation, values, parts, packages } = located;
        let not_yet_hidden = values.paths(&language.run.hide)?.into_iter().filter(|folder| !folder.exists());
        let surroundings = packages.site_folders.iter().chain(&packages.settings).cloned().chain(not_yet_hidden);
        let surroundings = StatSnapshot::of_paths(surroundings);
        let mut groups = vec![
            FileGroup::new(parts.clone(), &language.identity_skip)?,
            FileGroup::new(packages.parts.clone(), &HOST_SPECIFIC_PACKAGE_FILES)?,
        ];
        let mut scan = FileScan::of(&groups)?;
        let libraries = libraries(parts.iter().map(PathBuf::as_path).chain(scan.shared_objects()));
        groups.push(FileGroup::new(libraries.iter().cloned().chain(locale_folders()).collect(), &[""; 0])?);
        scan.extend(FileScan::of(&groups[2..])?);
        let (stamp, links) = (scan.stamp(), scan.links());

        // A command that starts the compiled program directly has no executable in the toolchain, and needs no loader.
        let executable = |step: &Step| values.paths(&step.command[..1]).ok().and_then(|paths| paths.into_iter().next());
        let layout = |step: &Step, more: &[PathBuf]| {
            let mut shown = [&values.paths(&step.mounts)?, &packages.settings, more].concat();
            // Debian's folders are full of links to other folders. Those of the identity must work in the sandbox.
            shown.extend(Vec::from_iter(
                links.iter().filter(|link| shown.iter().any(|it| link.starts_with(it))).cloned(),
            ));
            if let Some(executable) = executable(step) {
                if !executable.is_absolute() {
                    return Err(Error::new(format!(
                        "its command {} is no absolute path: list it in `requires`, and put it in braces",
                        executable.display()
                    )));
                }
                shown.extend(loader_mounts(&libraries).into_iter().chain([executable]));
            }
            let hidden = [values.paths(&step.hide)?, packages.site_folders.clone()].concat();
            let layout = Layout::new(&shown, &hidden, Some(stamp))?;
            match layout.exposing(state) {
                Some(mount) => Err(Error::new(format!(
                    "its mount {} would show programs the judge's state in {}",
                    mount.display(),
                    state.display()
                ))),
                None => Ok(Arc::new(layout)),
            }
        };
        // The libraries that only a module needs are left out, because most programs never load them.
        let runtime = executable(&language.run).map(|it| total_size(super::libraries(&parts).iter().chain([&it])));
        Ok(Self {
            identity: ToolchainIdentity { version: installation.version, digest: scan.digest(cache)? },
            runtime_size: runtime.unwrap_or_default(),
            proven: AtomicBool::new(false),
            has_no_header: AtomicBool::new(false),
            compile_environment: OnceLock::new(),
            has_no_cache: AtomicBool::new(false),
            has_no_bytecode: AtomicBool::new(false),
            compile_layout: language.compile.as_ref().map(|step| layout(step, &[])).transpose()?,
            run_layout: layout(&language.run, &packages.parts)?,
            settled: scan.settled(),
            watch: Mutex::new(ChangeWatch::new(scan.stat_snapshot())),
            language: language.into(),
            values,
            groups,
            surroundings,
            stamp,
        })
    }
}

pub fn total_size(files: impl IntoIterator<Item = impl AsRef<Path>>) -> Size {
    Size(files.into_iter().filter_map(|path| path.as_ref().metadata().ok()).map(|file| file.len()).sum())
}
