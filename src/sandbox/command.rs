//! A program to start, and all that it is given.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Given, Layout};
use crate::model::{Limits, Size};

/// The modules of Python's standard library that solutions often import, and that take long to import. None of them but
/// `random` has state that a fork must not share.
pub const COMMON_MODULES: &str =
    "bisect collections copy datetime decimal fractions functools heapq json random re statistics string typing";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Command {
    /// The first argument is the executable's absolute path.
    pub arguments: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub limits: Limits,
    /// This is sent to a launcher separately from the rest.
    #[serde(skip)]
    pub layout: Arc<Layout>,
    /// A folder on the host, shown read-only at `PROGRAM_FOLDER`.
    pub program: Option<PathBuf>,
    /// The name and the text of a file that is shown there instead, alone.
    pub script: Option<(String, String)>,
    /// The files to put in the working directory, by relative path.
    pub files: BTreeMap<String, Given>,
    /// The arguments that are paths in the working directory. They are made absolute.
    pub paths: Range<usize>,
    /// How the program is forked from a zygote, if it is.
    pub fork: Option<Fork>,
    /// The soft limit on the stack, in place of the usual one.
    pub stack: Option<Size>,
    pub series: Option<Series>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Fork {
    /// The program is the harness of function tasks, which becomes a zygote when `--fork` is added to its arguments.
    Harness,
    /// The command is CPython with the options `-E -s` and a script.
    Script,
    /// The same, from a zygote that has imported the `COMMON_MODULES`.
    ScriptWithCommonModules,
    /// The same, for a script that imports numpy. Its zygote lasts only as long as its sandbox.
    ScriptWithNumpy,
}

/// The cases of one run. Only they may follow each other in one sandbox.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Series {
    pub id: u64,
    /// Whether enough cases are left that the launcher is likely to get another.
    pub goes_on: bool,
}

impl Command {
    pub fn new(arguments: Vec<String>, env: BTreeMap<String, String>, limits: Limits, layout: Arc<Layout>) -> Self {
        let (program, script, files, paths, fork, stack, series) = Default::default();
        Self { arguments, env, limits, layout, program, script, files, paths, fork, stack, series }
    }
}
