//! A language, as the config describes it (docs/languages.md).

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Size;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Language {
    pub extensions: Vec<String>,
    /// The name that the source is saved under.
    pub source: String,
    /// The source keeps its own name instead, which then counts in the candidate's digest.
    #[serde(default)]
    pub keep_name: bool,
    /// The thread allowance, where neither the run nor the problem sets one.
    pub pids: Option<u32>,
    /// Programs to find on the daemon's PATH. Each becomes a placeholder.
    pub requires: Vec<String>,
    /// A shell script, run on the host, whose `name=value` lines become placeholders.
    pub locate: Option<String>,
    /// Files and folders whose content is the toolchain's identity. By default, `requires`.
    #[serde(default)]
    pub identity: Vec<String>,
    /// File names, as globs, to pass over inside the folders of `identity`.
    #[serde(default)]
    pub identity_skip: Vec<String>,
    pub compile: Option<Step>,
    /// It changes no verdict, and so is no part of the environment's digest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub precompiled_header: Option<PrecompiledHeader>,
    pub run: Step,
    /// Without it the language takes no function tasks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<Harness>,
    pub heap: Option<Heap>,
    /// What the runtime writes to stderr when an error is not caught. It tells a checker's crash from its ruling.
    #[serde(default)]
    pub uncaught: Vec<String>,
    /// No candidate for a stored problem may use it.
    #[serde(default)]
    pub helpers_only: bool,
    /// A program that prints `ok`. If it cannot, the fault is the toolchain's and no candidate's.
    pub selftest: Option<String>,
}

impl Language {
    /// What takes the place of `run` in a function task.
    pub fn harness_step(&self) -> Option<Step> {
        let Harness { command, env, .. } = self.function.clone()?;
        Some(Step { command, env: self.run.env.clone().into_iter().chain(env).collect(), ..self.run.clone() })
    }

    /// Whether the file's extension is one of its own, or that of the name that it saves sources under.
    pub fn reads(&self, file: &str) -> bool {
        let its = extension(file);
        its == extension(&self.source) || self.extensions.iter().any(|own| its == Some(own))
    }
}

pub fn extension(file: &str) -> Option<&str> {
    std::path::Path::new(file).extension()?.to_str()
}

/// One command, and what it can see.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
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

fn system_folders() -> Vec<String> {
    ["/usr", "/bin", "/lib", "/lib64", "/etc/alternatives"].map(String::from).into()
}

/// How a Python interpreter runs the judge's harness. It sees what `run` sees.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Harness {
    pub command: Vec<String>,
    /// Beside that of `run`.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Whether executions may be forked from an interpreter that has started already.
    #[serde(default)]
    pub forks: bool,
}

/// A header that the compile step is run on once, for all the sources that start by including it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `name` and `output`, in which an empty name turns it off")]
pub struct PrecompiledHeader {
    /// As between the angle brackets. Empty for none.
    pub name: String,
    /// The file that the compile step writes.
    pub output: String,
    /// Source that is compiled after it. It must declare nothing.
    #[serde(default)]
    pub then: String,
}

/// How a runtime's heap is sized from the memory limit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Heap {
    pub percent: u8,
    /// Taken off that share, for the runtime's own use.
    pub reserve: Size,
    /// What the runtime writes to stderr when the heap is full.
    #[serde(default)]
    pub full: Vec<String>,
}

impl Heap {
    pub fn size(&self, memory: Size) -> Size {
        // Runtimes refuse to start on a tiny heap. With this floor they meet the memory limit instead.
        Size((memory.0 / 100 * u64::from(self.percent)).saturating_sub(self.reserve.0)).max(Size::mib(8))
    }
}

/// Whether a source can be saved under this name, and the name be handed to a compiler.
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
