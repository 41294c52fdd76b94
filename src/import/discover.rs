//! Finds the problems at a path, and detects the format of each from its content.

use std::fs::File;
use std::path::Path;
use std::rc::Rc;

use super::by_format::SETTINGS_FILES;
use super::order::natural_key;
use super::reader::{MAX_SETTINGS, Reader};
use super::records::Records;
use super::tree::{Leaf, Tree, join};
use super::{Format, Options, Package, ProblemFolder, fps, hustoj, layouts, plain, syzoj, tasks};
use crate::model::{extension, is_within};
use crate::text::decode;

/// How many folders deep a bank is searched for problems.
const MAX_DEPTH: usize = 16;

/// A problem that has not been read yet.
pub struct Found {
    /// A path that selects only this problem, even if the problem is inside a zip or an FPS file.
    pub path: String,
    /// This is `None` if the problem is not a folder of its own on the disk.
    pub folder: Option<ProblemFolder>,
    read: Box<dyn FnOnce() -> Result<Package, String>>,
}

struct Discovery<'a> {
    options: &'a Options,
    found: Vec<Found>,
}

impl Found {
    pub fn read(self) -> Result<Package, String> {
        (self.read)()
    }
}

/// Returns at least one problem. An error in one problem is reported only when that problem is read.
pub fn discover(path: &Path, options: &Options) -> Result<Vec<Found>, String> {
    let unreadable = |error| format!("cannot read the problem {}: {error}", path.display());
    let mut search = Discovery { options, found: Vec::new() };
    // The path may continue after a file's name, as in `bank.zip/a`. That part selects among the problems in the file.
    match path.ancestors().find(|path| path.is_file()) {
        Some(file) => {
            let shown = file.display().to_string();
            search
                .file(&Leaf::OnDisk(file.to_owned()), shown.clone(), None)?
                .ok_or_else(|| format!("the problem {shown} is not a folder, a zip, an FPS file or a file of tasks"))?;
            let wanted = join(&shown, &path.strip_prefix(file).unwrap_or(path).to_string_lossy());
            let had_any = !search.found.is_empty();
            search.found.retain(|found| is_within(&found.path, &wanted));
            if had_any && search.found.is_empty() {
                return Err(format!("{shown} holds no problem at {wanted}"));
            }
        }
        None if path.metadata().map_err(unreadable)?.is_dir() => {
            search.folder(&Rc::new(Tree::of_folder(path)?), "", true)
        }
        None => {
            return Err(format!(
                "the problem {} is not a folder, a zip, an FPS file or a file of tasks",
                path.display()
            ));
        }
    }
    if search.found.is_empty() {
        let wanted = options.format.filter(|format| *format != Format::Plain);
        return Err(match wanted {
            Some(format) => format!("{} holds no problem in the format {format}", path.display()),
            None => format!("{} has no cases: a case is NAME.in beside NAME.ans or NAME.out", path.display()),
        });
    }
    Ok(search.found)
}

/// How many bytes of a file are read to detect its format.
const HEADER_BYTES: u64 = 4 << 10;

impl Discovery<'_> {
    /// Finds the problems in a file. Returns `None` if the file is not a zip, an FPS file or a file of tasks. `outer`
    /// is the tree that contains the file.
    fn file(&mut self, leaf: &Leaf, shown: String, outer: Option<&Tree>) -> Result<Option<()>, String> {
        let start = leaf.start(HEADER_BYTES);
        if start.starts_with(b"PK\x03\x04") || start.starts_with(b"PK\x05\x06") {
            let expansion_left = outer.and_then(|outer| outer.expansion_left.clone());
            if outer.is_some_and(|outer| outer.is_nested) {
                return Err(format!("{shown} is a zip in a zip in a zip: unpack one of them"));
            }
            let file: File = leaf.to_file().map_err(|error| format!("cannot read {shown}: {error}"))?;
            self.folder(&Rc::new(Tree::of_zip(shown, file, expansion_left)?), "", true);
        } else if is_fps(&start) && self.options.format.is_none_or(|format| format == Format::Fps) {
            for (path, item) in fps::items(leaf, &shown)? {
                let reader = Reader::new(path.clone(), [].into(), self.options.clone());
                self.add(path, move || fps::read(reader, item));
            }
        } else if outer.is_none()
            && Records::may_start(&start)
            && self.options.format.is_none_or(|it| it == Format::Tasks)
        {
            let records =
                leaf.to_file().and_then(Records::of).map_err(|error| format!("cannot read {shown}: {error}"))?;
            self.found.extend(tasks::items(records, &shown, self.options).into_iter().map(|(path, read)| Found {
                path,
                folder: None,
                read,
            }));
        } else {
            return Ok(None);
        }
        Ok(Some(()))
    }

    /// Finds the problems in a folder. `is_top` says whether this is the root of a tree, or a folder that a zip merely
    /// wraps around all its content.
    fn folder(&mut self, tree: &Rc<Tree>, folder: &str, is_top: bool) {
        let own = self.format_of(tree, folder);
        let mut children: Vec<_> = tree.names(folder).map(|path| path.split('/').next().unwrap_or(path)).collect();
        children.sort_by_cached_key(|name| natural_key(name));
        children.dedup();
        let is_folder = |name: &str| tree.names(&join(folder, name)).next().is_some();
        let is_wrapping = is_top && tree.expansion_left.is_some() && matches!(children[..], [only] if is_folder(only));
        let takes_plain = self.options.format.is_none() && has_cases(tree, folder);
        let has_answer =
            |stem: &str| ["ans", "out"].iter().any(|answer| tree.has(&join(folder, &format!("{stem}.{answer}"))));
        let is_case = |name: &&str| name.rsplit_once('.').is_some_and(|(stem, _)| is_input(name) && has_answer(stem));
        // These subfolders mark a plain problem. They are not problems of a bank, even if there is a zip beside them.
        let is_own = |name: &&str| ["sample", "samples", "secret", plain::SOLUTIONS].contains(name);
        let has_packed = || {
            !children.iter().any(is_own) && tree.names(folder).any(|name| is_problem_archive(tree, &join(folder, name)))
        };
        let is_bank = || !children.iter().any(is_case) && (self.has_nested_problem(tree, folder) || has_packed());
        if let Some(format) = own.or_else(|| (takes_plain && !is_wrapping && !is_bank()).then_some(Format::Plain)) {
            return self.add_problem(tree, tree.show(folder), folder, format);
        }
        for name in children {
            let path = join(folder, name);
            let failed = match tree.leaf(&path) {
                Some(Leaf::Unusable { why, is_folder: true }) => {
                    Some(format!("cannot read {}: {why}", tree.show(&path)))
                }
                Some(leaf) if is_problem_archive(tree, &path) => match self.file(leaf, tree.show(&path), Some(tree)) {
                    Ok(None) if !path.to_lowercase().ends_with(".xml") => {
                        Some(format!("{} is not a zip", tree.show(&path)))
                    }
                    found => found.err(),
                },
                None if !is_folder(name) => {
                    let target = tree.resolve(&path).and_then(|target| Some((self.format_of(tree, &target)?, target)));
                    target
                        .into_iter()
                        .for_each(|(format, target)| self.add_problem(tree, tree.show(&path), &target, format));
                    None
                }
                None if path.matches('/').count() < MAX_DEPTH => {
                    self.folder(tree, &path, is_wrapping);
                    None
                }
                _ => None,
            };
            if let Some(error) = failed {
                self.add(tree.show(&path), || Err(error));
            }
        }
    }

    fn add_problem(&mut self, tree: &Rc<Tree>, shown: String, folder: &str, format: Format) {
        let problem = ProblemFolder::new(shown.clone(), tree.clone(), folder.to_owned(), format, self.options.clone());
        let folder = tree.root.is_some().then(|| problem.clone());
        self.found.push(Found { path: shown, folder, read: Box::new(move || problem.read()) });
    }

    fn add(&mut self, path: String, read: impl FnOnce() -> Result<Package, String> + 'static) {
        self.found.push(Found { path, folder: None, read: Box::new(read) });
    }

    fn has_nested_problem(&self, tree: &Tree, folder: &str) -> bool {
        let above =
            tree.names(folder).flat_map(|path| path.match_indices('/').take(MAX_DEPTH).map(|(end, _)| &path[..end]));
        let folders: std::collections::BTreeSet<_> = above.collect();
        // Example solutions alone do not identify a format, but they do show that a folder is a separate problem of a
        // bank.
        let is_marked = |inner: &str| {
            self.format_of(tree, inner).is_some()
                || (tree.has(&join(inner, plain::SOLUTIONS)) && has_cases(tree, inner))
        };
        folders.into_iter().any(|inner| is_marked(&join(folder, inner)))
    }

    fn format_of(&self, tree: &Tree, folder: &str) -> Option<Format> {
        let marked = detect_format(tree, folder);
        let has_inputs = || tree.names(folder).any(|name| !name.contains('/') && is_input(name));
        match self.options.format {
            None => marked,
            Some(Format::Plain) => Some(Format::Plain),
            Some(Format::Kattis | Format::Domjudge)
                if marked == Some(Format::Kattis) || tree.has(&join(folder, "data/secret")) =>
            {
                Some(Format::Kattis)
            }
            Some(flat @ (Format::Hydro | Format::Luogu | Format::Qingdao | Format::Hustoj)) if has_inputs() => {
                Some(flat)
            }
            wanted => marked.filter(|_| marked == wanted),
        }
    }
}

fn is_problem_archive(tree: &Tree, path: &str) -> bool {
    match extension(path).map(str::to_lowercase).as_deref() {
        Some("xml") => tree.leaf(path).is_some_and(|leaf| is_fps(&leaf.start(HEADER_BYTES))),
        other => matches!(other, Some("zip" | "kpp")),
    }
}

fn is_fps(start: &[u8]) -> bool {
    decode(start).contains("<fps")
}

fn has_cases(tree: &Tree, folder: &str) -> bool {
    tree.names(folder).any(is_input) || layouts::has_a_pair(tree.names(folder))
}

fn is_input(name: &str) -> bool {
    extension(name).is_some_and(|extension| extension.eq_ignore_ascii_case("in"))
}

/// Detects a folder's format from its files. Names alone are not enough: Hydro and Kattis both have a problem.yaml, and
/// Hydro and Luogu both have a config.yml.
fn detect_format(tree: &Tree, folder: &str) -> Option<Format> {
    let has = |name: &str| tree.has(&join(folder, name));
    let has_any = |names: &str| names.split(' ').any(has);
    let text = |name: &str| {
        tree.leaf(&join(folder, name)).map(|leaf| decode(&leaf.start(MAX_SETTINGS.0)).into_owned()).unwrap_or_default()
    };
    let own_files = || tree.names(folder).filter(|name| !name.contains('/'));
    let has_inputs = || own_files().any(is_input);
    let has_key = |name: &str, keys: &str| {
        let is_key = |word: &str| keys.split(' ').any(|key| word.trim_matches(['"', '\'', '{', ' ']) == key);
        text(name).lines().any(|line| line.split_once(':').is_some_and(|(word, _)| is_key(word)))
    };
    Some(match () {
        () if own_files().any(|name| name.eq_ignore_ascii_case(plain::SETTINGS)) => Format::Plain,
        () if text("problem.xml").contains("<problem") || (has("problem.xml") && has("tests")) => Format::Polygon,
        () if has("problem.json") && (has("testcase") || text("problem.json").contains("\"rule_type\"")) => {
            Format::Qingdao
        }
        () if has("problem.yaml") && !has("data") && (has("testdata") || has_key("problem.yaml", "title pid")) => {
            Format::Hydro
        }
        () if has_any("testdata/config.yaml testdata/config.yml testdata/config.ini") => Format::Hydro,
        () if has_any("problem.yaml domjudge-problem.ini .timelimit") => Format::Kattis,
        () if has("data/secret")
            && has_any("problem_statement input_validators input_format_validators output_validators") =>
        {
            Format::Kattis
        }
        () if has_key("config.yml", "timeLimit memoryLimit subtaskId isPretest") => Format::Luogu,
        () if has("config.yml") && own_files().any(|name| is_input(name) && has_key("config.yml", name)) => {
            Format::Luogu
        }
        () if has_any("config.yaml config.yml config.ini") && has_inputs() => Format::Hydro,
        () if has_key("config.yaml", "subtasks cases") => Format::Hydro,
        () if text("info").contains("\"test_cases\"") => Format::Qingdao,
        // These systems use the same names for checkers as Luogu and HUSTOJ, so they come first.
        () if let Some((_, format)) = SETTINGS_FILES.into_iter().find(|(file, _)| has(file)) => format,
        () if has_inputs() && own_files().any(syzoj::is_checker) => Format::Syzoj,
        () if has_inputs() && has_any("checker.cpp interactive_lib.cpp") => Format::Luogu,
        () if has_inputs() && own_files().any(hustoj::is_mark) => Format::Hustoj,
        () => return None,
    })
}

/// Returns the name under which a problem of a bank is stored. `path` is the problem's path inside the bank.
pub fn name_in_bank(bank: &str, path: &str) -> String {
    let parts = path.split('/').filter(|part| !part.is_empty());
    let parts = parts.map(|part| [".zip", ".kpp", ".xml"].iter().find_map(|it| part.strip_suffix(it)).unwrap_or(part));
    parts.fold(bank.to_owned(), |name, part| format!("{name}-{part}"))
}
