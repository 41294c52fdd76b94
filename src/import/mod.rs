//! Reads problems in each format into the one model, and lays stored ones out. All on the client's side (docs/formats.md).

mod contents;
mod discover;
mod documents;
mod export;
mod fps;
mod hustoj;
mod hydro;
mod kattis;
mod labels;
mod luogu;
mod package;
mod pairs;
mod plain;
mod polygon;
mod qingdao;
mod reader;
mod records;
mod tasks;
mod tree;
mod yaml;

use std::path::{Path, PathBuf};

pub use contents::{Contents, Piece};
pub use discover::{Found, discover};
pub use export::layout;
pub use labels::{Bound, Expectation};
pub use package::{Example, Input, Lint, Notice, Output, Package, Timing, Validator, language_named};
pub use records::{Record, Records, items, on_one_line, parse};
pub use tasks::{Task, id as task_id, no_id as no_task_id};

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
        /// HumanEval, MBPP, APPS or LiveCodeBench.
        Tasks = "tasks",
    }
}

#[derive(Debug, Clone, Default, clap::Args)]
#[group(skip)]
pub struct Options {
    /// The problem's format [default: by its content]
    #[arg(
        long,
        value_name = "plain|kattis|domjudge|polygon|hydro|luogu|qingdao|hustoj|fps|tasks",
        help_heading = "Import"
    )]
    pub format: Option<Format>,
    /// A copy of testlib.h, for a package that needs it and lacks it
    #[arg(long, value_name = "PATH", env = "JUDGED_TESTLIB", help_heading = "Import")]
    pub testlib: Option<PathBuf>,
}

/// The problem at a path that holds just one.
pub fn read_one(path: &Path, options: &Options) -> Result<Package, String> {
    match <[Found; 1]>::try_from(discover(path, options)?) {
        Ok([only]) => only.read(),
        Err(bank) => {
            Err(format!("{} holds {} problems: name one, such as {}", path.display(), bank.len(), bank[0].path))
        }
    }
}

/// The files of a candidate that is a folder.
pub fn sources(folder: &Path) -> Result<(Files, Contents), String> {
    let tree = tree::Tree::of_folder(folder)?;
    let mut reader = reader::Reader::new(tree.shown.clone(), tree.files("")?, Options::default());
    if reader.under("")?.len() > crate::model::MOST_FILES {
        return Err(format!("{} has more than {} files", tree.shown, crate::model::MOST_FILES));
    }
    match reader.has_folder("").then(|| reader.sources("", reader::Reader::file)).transpose()? {
        Some(files) if !files.is_empty() => Ok((files, reader.contents)),
        _ => Err(format!("{} holds no source", tree.shown)),
    }
}
