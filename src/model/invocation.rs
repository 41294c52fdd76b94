//! What a lone execution is given apart from its program, and the files that it gives back.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Digest, Files, Function, Judging, Size, check_arguments, check_files, check_paths, is_default};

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
        check_files(&self.files, None).map_err(|error| format!("files: {error}"))?;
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
        self.stdin.into_iter().chain(self.files.values().copied())
    }
}
