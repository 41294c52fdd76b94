//! Reads problems in every supported format into one model, and exports stored problems. All of this runs in the client
//! (docs/formats.md).

mod by_format;
mod cms;
mod comparison;
mod contents;
mod discover;
mod dmoj;
mod documents;
mod export;
mod folder;
mod fps;
mod generation;
mod hustoj;
mod hydro;
mod kattis;
mod labels;
mod layouts;
mod luogu;
mod notice;
mod order;
mod package;
mod pairs;
mod parquet;
mod plain;
mod polygon;
mod qingdao;
mod reader;
mod records;
mod syzoj;
mod tasks;
mod tree;
mod uoj;
mod yaml;

use std::path::{Path, PathBuf};

pub use comparison::ComparisonOverride;
pub use contents::{Contents, FileRange};
pub use discover::{Found, discover, name_in_bank};
pub use export::layout;
pub use folder::ProblemFolder;
pub use generation::{GenerationPlan, GeneratorCall, PlannedCase};
pub use labels::{Bound, Expectation};
pub use notice::Lint;
pub use package::{Example, Input, Output, Package, Timing, language_named};
pub use records::{Record, Records, items, on_one_line, parse};
pub use tasks::{
    BenchmarkTask, CodeKind, SampleCode, SampleProgram, TaskForm, id as task_id, names as task_names, reference,
};

use crate::model::{Files, words};

words! {
    Format {
        Plain = "plain",
        Kattis = "kattis",
        /// The Kattis format, scored and labelled as DOMjudge does.
        Domjudge = "domjudge",
        Polygon = "polygon",
        Hydro = "hydro",
        Luogu = "luogu",
        Qingdao = "qingdao",
        Hustoj = "hustoj",
        Fps = "fps",
        Dmoj = "dmoj",
        Uoj = "uoj",
        Syzoj = "syzoj",
        Cms = "cms",
        /// A benchmark's tasks, such as HumanEval.
        Tasks = "tasks",
    }
}

#[derive(Debug, Clone, Default, clap::Args)]
#[group(skip)]
pub struct Options {
    /// The problem's format [default: detected from its content]
    #[arg(
        long,
        value_name = "plain|kattis|domjudge|polygon|hydro|luogu|qingdao|hustoj|fps|dmoj|uoj|syzoj|cms|tasks",
        help_heading = "Import"
    )]
    pub format: Option<Format>,
    /// A copy of testlib.h, for a package that needs it but does not contain it
    #[arg(long, value_name = "PATH", env = "JUDGED_TESTLIB", help_heading = "Import")]
    pub testlib: Option<PathBuf>,
    /// Run a function task in one process with its tests, if its reference passes in no other way
    #[arg(long, help_heading = "Import")]
    pub allow_weaker: bool,
}

/// Reads the problem at a path. Fails if there is more than one problem there.
pub fn read_one(path: &Path, options: &Options) -> Result<Package, String> {
    match <[Found; 1]>::try_from(discover(path, options)?) {
        Ok([only]) => only.read(),
        Err(bank) => {
            Err(format!("{} holds {} problems: name one, such as {}", path.display(), bank.len(), bank[0].path))
        }
    }
}

/// Reads the files of a candidate that is a folder.
pub fn sources(folder: &Path) -> Result<(Files, Contents), String> {
    let tree = tree::Tree::of_folder(folder)?;
    let mut reader = reader::Reader::new(tree.shown.clone(), tree.files("")?, Options::default());
    if reader.under("")?.len() > crate::model::MAX_FILES {
        return Err(format!("{} has more than {} files", tree.shown, crate::model::MAX_FILES));
    }
    match reader.has_folder("").then(|| reader.sources("", reader::Reader::file)).transpose()? {
        Some(files) if !files.is_empty() => Ok((files, reader.contents)),
        _ => Err(format!("{} holds no source", tree.shown)),
    }
}
