//! A problem's folder, which can be read as it is, or with the files that its generators have made.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::generation::{GenerationPlan, GeneratorCall, split};
use super::reader::Reader;
use super::tree::{Leaf, Tree};
use super::{Contents, Format, Options, Package, by_format, kattis, plain, polygon};
use crate::model::is_plain_path;

/// One problem in a tree of files. It can be read any number of times.
#[derive(Clone)]
pub struct ProblemFolder {
    shown: String,
    tree: Rc<Tree>,
    folder: String,
    pub format: Format,
    options: Options,
}

impl ProblemFolder {
    pub(super) fn new(shown: String, tree: Rc<Tree>, folder: String, format: Format, options: Options) -> Self {
        Self { shown, tree, folder, format, options }
    }

    pub fn on_disk(&self) -> PathBuf {
        self.tree.root.clone().unwrap_or_default().join(&self.folder)
    }

    pub fn read(&self) -> Result<Package, String> {
        self.read_with(&BTreeMap::new())
    }

    /// Reads the problem as it would be with these changes. Each is the file that a path gets, or `None` to remove it.
    pub fn read_with(&self, changes: &BTreeMap<String, Option<PathBuf>>) -> Result<Package, String> {
        let mut files = self.tree.files(&self.folder)?;
        for (path, change) in changes {
            files.remove(path);
            files.extend(change.clone().map(|file| (path.clone(), Leaf::OnDisk(file))));
        }
        by_format::read(self.format, Reader::new(self.shown.clone(), files, self.options.clone()))
    }

    pub fn plan(&self) -> Result<GenerationPlan, String> {
        let mut reader = self.reader()?;
        let plan = match self.format {
            Format::Plain => plain::plan(&mut reader)?,
            Format::Polygon => polygon::plan(&mut reader)?,
            Format::Kattis | Format::Domjudge => kattis::generators::plan(&mut reader)?,
            _ => GenerationPlan::default(),
        };
        let of_cases = plan.cases.iter().flat_map(|case| case.given.keys().chain(&case.answer).chain([&case.input]));
        let is_unfit = |path: &&String| !is_plain_path(path) || path.split('/').any(super::tree::is_stray);
        if let Some(path) = of_cases.chain(plan.files.keys()).find(is_unfit) {
            return Err(format!("in {}: {path:?} is not a plain path inside the problem", self.shown));
        }
        Ok(GenerationPlan { contents: reader.contents, ..plan })
    }

    /// Reads a command from the command line. Its program is a path in the problem's folder, or else any path.
    pub fn generator(&self, command: &str, contents: &mut Contents) -> Result<GeneratorCall, String> {
        let mut words = split(command)?;
        let mut reader = self.reader()?;
        let outside = Path::new(&words[0]).to_owned();
        if !reader.has(&words[0]) && !reader.has_folder(&words[0]) && outside.exists() {
            let name = outside.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let files = match outside.is_dir() {
                true => Tree::of_folder(&outside)?
                    .files("")?
                    .into_iter()
                    .map(|(path, leaf)| (format!("{name}/{path}"), leaf))
                    .collect(),
                false => [(name.clone(), Leaf::OnDisk(outside))].into(),
            };
            (reader, words[0]) = (Reader::new(String::new(), files, self.options.clone()), name);
        }
        let call = GeneratorCall::read(&mut reader, words)?;
        contents.merge(&reader.contents);
        Ok(call)
    }

    fn reader(&self) -> Result<Reader, String> {
        Ok(Reader::new(self.shown.clone(), self.tree.files(&self.folder)?, self.options.clone()))
    }
}
