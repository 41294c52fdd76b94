//! A language, as the config describes it (docs/languages.md).

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Driver, Size, is_default, words};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Language {
    /// The name for people, such as "C++17 (GCC)".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Other ids that select this language, such as those of other judges.
    #[serde(default, skip_serializing_if = "is_default")]
    pub aliases: Vec<String>,
    /// The language whose keys this one has inherited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extends: Option<String>,
    /// What a problem says about these languages also holds for this one. The nearest comes first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub counts_as: Vec<String>,
    /// The language whose toolchain and commands are used on a host that lacks this language's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback: Option<String>,
    /// The Debian packages that provide the toolchain.
    #[serde(default, skip_serializing_if = "is_default")]
    pub debian: Vec<String>,
    /// If a program has files of several languages, the language with the highest precedence is chosen.
    #[serde(default, skip_serializing_if = "is_default")]
    pub precedence: i8,
    pub extensions: Vec<String>,
    /// More extensions that the language's sources can have, but that do not select the language.
    #[serde(default, skip_serializing_if = "is_default")]
    pub source_extensions: Vec<String>,
    /// The name that the source is saved under.
    pub source: String,
    /// Whether the source keeps its own name instead. The name is then part of the candidate's digest.
    #[serde(default)]
    pub keep_name: bool,
    /// A single source file that has one of these extensions is saved with that extension.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep_extensions: Vec<String>,
    /// What the judge does around the compile step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conventions: Option<Conventions>,
    /// The limit on threads and processes, if neither the run nor the problem sets one.
    pub pids: Option<u32>,
    /// Programs to find on the daemon's PATH. Each becomes a placeholder.
    pub requires: Vec<String>,
    /// A shell script, run on the host, whose `name=value` lines become placeholders.
    pub locate: Option<String>,
    /// Files and folders whose content is the toolchain's identity. By default, `requires`.
    #[serde(default)]
    pub identity: Vec<String>,
    /// Glob patterns for the file names to skip inside the folders of `identity`.
    #[serde(default)]
    pub identity_skip: Vec<String>,
    /// The Python packages that programs can import. Each must be installed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub packages: Option<Packages>,
    /// More Python packages, which programs can import if they are installed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional_packages: Vec<String>,
    pub compile: Option<Step>,
    /// Whether the sources can run as they are, because `compile` only checks them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub interpreted: bool,
    /// Whether a source that exits with status 0 would also have passed `compile`. That step then runs only after an
    /// execution has failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub compiles_on_failure: bool,
    /// Whether programs may be forked from an interpreter that has started already. This is only for CPython.
    #[serde(default, skip_serializing_if = "is_default")]
    pub forks: bool,
    /// Whether a request may add options at the end of the compiler's command.
    #[serde(default, skip_serializing_if = "is_default")]
    pub takes_options: bool,
    /// This cannot change a verdict, so it is not part of the environment's digest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache: Option<CompilerCache>,
    /// This cannot change a verdict, so it is not part of the environment's digest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub precompiled_header: Option<PrecompiledHeader>,
    pub run: Step,
    /// How the harness is run. Without this, the language does not support function tasks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<Harness>,
    /// Which driver calls a candidate. Without this, the language does not support problems with a signature.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver: Option<Driver>,
    pub heap: Option<Heap>,
    /// What the runtime writes to stderr when an error is not caught. This tells a checker's crash from its ruling.
    #[serde(default)]
    pub uncaught: Vec<String>,
    /// What the runtime writes to stderr when an error ends a thread, and the program goes on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub thread_crash: Vec<String>,
    /// Whether the language is only for helpers. A candidate for a stored problem may not use it then.
    #[serde(default)]
    pub helpers_only: bool,
    /// The source of a program that prints `ok`. If that fails, the toolchain is at fault and not a candidate.
    pub selftest: Option<String>,
}

words! {
    Conventions {
        /// A source is named for its public class, and the class to run is found among the class files.
        Java = "java",
        /// The class to run is found among the class files, but the sources keep their names.
        Jvm = "jvm",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a list of the packages' names, or the path of a virtual environment")]
pub enum Packages {
    Named(Vec<String>),
    VirtualEnvironment(PathBuf),
}

/// What a runtime says on stderr, and the supervisor records as evidence.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Phrases {
    pub heap_full: Vec<String>,
    pub thread_crash: Vec<String>,
}

impl Language {
    /// Returns each name under which a problem can say something about this language, the most exact first.
    pub fn names_in_problems<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a str> {
        [id].into_iter().chain(self.aliases.iter().chain(&self.counts_as).map(String::as_str))
    }

    /// Returns the Debian packages to install if the language is not available. If the operator has chosen Python packages,
    /// the cause is more likely among those.
    pub fn debian_advice(&self) -> &[String] {
        if self.packages.is_some() { &[] } else { &self.debian }
    }

    pub fn phrases(&self) -> Phrases {
        let heap_full = self.heap.iter().flat_map(|heap| heap.full.clone()).collect();
        Phrases { heap_full, thread_crash: self.thread_crash.clone() }
    }

    /// Whether the runtime is told how large its stack is.
    pub fn sizes_its_stack(&self) -> bool {
        self.run.command.iter().chain(self.run.env.values()).any(|word| word.contains("{stack_kib}"))
    }

    /// Returns whether a zygote can stand in for the command of `run`. It imitates only the built-in command.
    pub fn forks_scripts(&self) -> bool {
        let is_usual = self.run.command.get(1..).is_some_and(|words| words == ["-E", "-s", "{program}/{source}"]);
        self.forks && is_usual && !self.run.env.keys().any(|name| name.starts_with("PYTHON"))
    }

    /// Returns the step that replaces `run` in a function task.
    pub fn harness_step(&self) -> Option<Step> {
        let Harness { command, env, .. } = self.function.clone()?;
        Some(Step { command, env: self.run.env.clone().into_iter().chain(env).collect(), ..self.run.clone() })
    }

    /// Whether the file has one of the language's `extensions` or `source_extensions`, or the extension of `source`.
    pub fn reads(&self, file: &str) -> bool {
        let its = extension(file);
        its == extension(&self.source)
            || self.extensions.iter().chain(&self.source_extensions).any(|own| its == Some(own))
    }
}

/// Returns the id of the language whose syntax a built-in variant has, such as `cpp` for `cpp17`. This is for a client,
/// which does not know the daemon's config.
pub fn syntax_of(id: &str) -> &str {
    match id.split(|c: char| c == '-' || c.is_ascii_digit()).next().unwrap_or(id) {
        "pypy" => "python",
        "mono" => "csharp",
        base => base,
    }
}

pub fn extension(file: &str) -> Option<&str> {
    std::path::Path::new(file).extension()?.to_str()
}

/// One command, and what it can see.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub command: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    #[serde(default = "system_folders")]
    pub mounts: Vec<String>,
    /// Folders inside `mounts` that appear empty.
    #[serde(default)]
    pub hide: Vec<String>,
}

pub fn system_folders() -> Vec<String> {
    ["/usr", "/bin", "/lib", "/lib64", "/etc/alternatives"].map(String::from).into()
}

/// How a Python interpreter runs the judge's harness. It gets the same mounts as the `run` step.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Harness {
    pub command: Vec<String>,
    /// Environment variables that are added to those of `run`.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Whether executions may be forked from an interpreter that has started already.
    #[serde(default)]
    pub forks: bool,
}

/// Files that are prepared once for each toolchain, and that make every compile faster.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CompilerCache {
    /// This runs in the sandbox of the compile step. The files that it leaves in its working directory are the cache.
    pub command: Vec<String>,
    /// A typical program, which the command finds in its working directory.
    #[serde(default)]
    pub source: String,
}

/// A header that is compiled once, and reused for all the sources that start by including it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `name` and `output`, in which an empty name turns it off")]
pub struct PrecompiledHeader {
    /// The header's name, as written between the angle brackets. An empty name turns precompiling off.
    pub name: String,
    /// The file that the compile step writes.
    pub output: String,
    /// Source code that is compiled after the header. It must not declare anything.
    #[serde(default)]
    pub then: String,
}

/// How a runtime's heap is sized from the memory limit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Heap {
    pub percent: u8,
    /// This is subtracted from that percentage, to leave memory for the runtime itself.
    pub reserve: Size,
    /// What the runtime writes to stderr when the heap is full, or an allocation is refused.
    pub full: Vec<String>,
}

impl Default for Heap {
    fn default() -> Self {
        Self { percent: 100, reserve: Size(0), full: Vec::new() }
    }
}

impl Heap {
    pub fn size(&self, memory: Size) -> Size {
        // Runtimes refuse to start with a tiny heap. With this minimum they start, and reach the memory limit instead.
        Size((memory.0 / 100 * u64::from(self.percent)).saturating_sub(self.reserve.0)).max(Size::mib(8))
    }
}

/// Checks that a source can be saved under this name, and that the name can be passed to a compiler.
pub fn check_file_name(name: &str) -> Result<(), String> {
    let fault = match name {
        "" | "." | ".." => "is no file name",
        _ if name.len() > 255 => "is longer than 255 bytes",
        _ if name.contains('/') || name.contains(char::is_control) => "holds a slash or a control character",
        _ if name.starts_with(['-', '@']) => "would be taken for an option",
        _ => return Ok(()),
    };
    Err(format!("the file name {name:?} {fault}"))
}
