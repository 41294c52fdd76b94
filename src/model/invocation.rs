//! What a lone execution is given apart from its program, and the files that it gives back.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Digest, Files, Function, Judging, Size, StatedLimits, check_arguments, check_files, check_paths, is_default,
    is_within,
};

/// How much one execution can give back in files, in total.
pub const MAX_FETCHED: Size = Size::mib(8);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Invocation {
    pub stdin: Option<Digest>,
    #[serde(skip_serializing_if = "is_default")]
    pub args: Vec<String>,
    /// These files are put in the working directory.
    #[serde(skip_serializing_if = "is_default")]
    pub files: Files,
    /// These paths are read from the working directory at the end.
    #[serde(skip_serializing_if = "is_default")]
    pub fetch: BTreeSet<String>,
    /// For an input that is tried on a stored problem: how that problem builds its candidates.
    #[serde(skip_serializing_if = "is_default")]
    pub judging: Box<Judging>,
    /// If this is set, the output is compared with it, as Judge0 compares them.
    #[serde(skip_serializing_if = "is_default")]
    pub answer: Option<Digest>,
    /// A blob that the program does not get, and that is only kept for as long as the run is.
    #[serde(skip_serializing_if = "is_default")]
    pub attachment: Option<Digest>,
    #[serde(skip_serializing_if = "is_default")]
    pub options: Box<ExecOptions>,
}

/// How a lone execution departs from the usual way to build and run its language. Other services' protocols need these.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ExecOptions {
    /// These go at the end of the compiler's command.
    pub compiler_options: Vec<String>,
    /// These lower the config's `compile_limits`.
    pub compile_limits: StatedLimits,
    /// These go directly after the first word of the program's command.
    pub runtime_options: Vec<String>,
    /// Each source keeps its name and its folder, even if there is only one.
    pub keeps_names: bool,
    /// Whether the program may wait for a CPU for many times its wall limit. Its limit on CPU time then decides on a busy
    /// host, even if that is as long as the wall limit.
    pub is_patient: bool,
    /// Empty folders to make in the working directory.
    pub folders: BTreeSet<String>,
    /// The sources are put in the working directory, and run there with no compile step.
    pub runs_in_place: bool,
    /// Whether stderr goes to stdout.
    pub merges_stderr: bool,
    /// Whether the report has all of an output that is within its limit, and not only the first MiB.
    pub reports_whole_output: bool,
    /// The soft limit on the stack. By default, only the memory limit bounds the stack.
    pub stack: Option<Size>,
    /// How many more times the program is executed, unless it fails.
    pub repeats: u32,
}

impl ExecOptions {
    /// Returns whether the program can be forked from a zygote, which has started with the usual options and stack.
    pub fn allows_fork(&self) -> bool {
        self.stack.is_none() && self.runtime_options.is_empty()
    }
}

/// The files that were asked for, by path. A path at which the program left no regular file is not listed.
pub type FetchedFiles = BTreeMap<String, FetchedFile>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FetchedFile {
    pub bytes: Size,
    /// The content. It is left out if the fetched files would be larger than 8 MiB together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base64: Option<String>,
}

impl Invocation {
    pub fn check(&self) -> Result<(), String> {
        check_arguments(&self.args).map_err(|error| format!("args: {error}"))?;
        check_arguments(&self.options.compiler_options).map_err(|error| format!("the compiler's options: {error}"))?;
        check_files(&self.files, None).map_err(|error| format!("files: {error}"))?;
        check_paths(self.options.folders.iter()).map_err(|error| format!("folders: {error}"))?;
        let is_in_a_file = |folder: &&String| self.files.keys().any(|file| is_within(folder, file));
        if let Some(folder) = self.options.folders.iter().find(is_in_a_file) {
            return Err(format!("the folder {folder:?} is a file too, or is inside one"));
        }
        for (language, build) in &self.judging.builds {
            build.check().map_err(|error| format!("the build for {language}: {error}"))?;
        }
        check_paths(self.fetch.iter()).map_err(|error| format!("fetch: {error}"))
    }

    /// Makes the program be built as the problem builds it, and read and write the files that the problem names.
    pub fn follow(&mut self, problem: &Judging) {
        let Judging { builds, languages, source_limit, .. } = problem.clone();
        let function = problem.function.clone().filter(Function::has_signature);
        *self.judging = Judging { builds, languages, source_limit, function, ..Judging::default() };
        self.files.extend(problem.input_file.clone().and_then(|name| Some((name, self.stdin.take()?))));
        self.fetch.extend(problem.output_file.clone());
    }

    pub fn blobs(&self) -> impl Iterator<Item = Digest> {
        self.given().chain(self.judging.blobs())
    }

    /// Returns the blobs that came from the caller.
    pub fn given(&self) -> impl Iterator<Item = Digest> {
        [self.stdin, self.answer, self.attachment].into_iter().flatten().chain(self.files.values().copied())
    }
}
