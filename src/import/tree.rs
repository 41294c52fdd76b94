//! Presents a folder or a zip as one list of paths. Building the list follows no links and extracts no files.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use walkdir::WalkDir;
use zip::ZipArchive;

use crate::api::MAX_BLOB;
use crate::model::{Size, is_within};
use crate::text::decode;

/// The most entries that a folder or a zip may have. It also limits a problem's files after its links are followed.
pub const MAX_ENTRIES: usize = 200_000;
/// The most that a zip may expand to, including the zips inside it.
const MAX_EXPANDED: Size = Size::mib(4 << 10);
const MAX_LINKS: usize = 16;
const MAX_PATH_BYTES: usize = 4096;

/// The size limit for a zip's list of entries, which is read into memory as a whole.
const MAX_LISTING: Size = Size::mib(32);

type Zip = RefCell<ZipArchive<LimitedFile>>;

/// A file, with a limit on how many more bytes may be read from it.
pub struct LimitedFile(BufReader<File>, Rc<Cell<u64>>);

pub struct Tree {
    /// The path of the folder or zip, as the user would write it.
    pub shown: String,
    /// Where the folder is. For a zip, this is `None`.
    pub root: Option<PathBuf>,
    nodes: BTreeMap<String, Node>,
    /// For a zip, how many more bytes the zips inside it may expand to. For a folder, this is `None`.
    pub expansion_left: Option<Rc<Cell<u64>>>,
    /// Whether this is a zip inside another zip.
    pub is_nested: bool,
}

enum Node {
    Leaf(Leaf),
    /// A symbolic link to this path in the tree.
    Link(String),
}

#[derive(Clone)]
pub enum Leaf {
    OnDisk(PathBuf),
    Zipped {
        zip: Rc<Zip>,
        index: usize,
        size: u64,
    },
    /// A file or folder that cannot be read. The error is reported only if something needs this path.
    Unusable {
        why: String,
        is_folder: bool,
    },
}

impl Tree {
    pub fn of_folder(folder: &Path) -> Result<Self, String> {
        let unreadable = |error: &dyn std::fmt::Display| format!("cannot read {}: {error}", folder.display());
        let root = folder.canonicalize().map_err(|error| unreadable(&error))?;
        let mut nodes = BTreeMap::new();
        let entries = WalkDir::new(&root).min_depth(1).into_iter();
        for entry in entries.filter_entry(|entry| !is_stray(&entry.file_name().to_string_lossy())) {
            let (path, node) = match entry {
                Ok(entry) if entry.file_type().is_dir() => continue,
                Ok(entry) if entry.file_type().is_symlink() => {
                    (entry.path().to_owned(), link_on_disk(entry.path(), &root))
                }
                Ok(entry) => {
                    (entry.path().to_owned(), Node::Leaf(Leaf::OnDisk(folder.join(within(entry.path(), &root)))))
                }
                Err(error) => match error.path().filter(|path| *path != root) {
                    Some(path) => (path.to_owned(), unusable(&error, true)),
                    None => return Err(unreadable(&error)),
                },
            };
            if nodes
                .insert(with_usual_case(decode(within(&path, &root).as_os_str().as_encoded_bytes()).into_owned()), node)
                .is_some()
            {
                return Err(format!("{} has the name of another file, once both are read as text", path.display()));
            }
            if nodes.len() > MAX_ENTRIES {
                return Err(format!("{} has more than {MAX_ENTRIES} files", folder.display()));
            }
        }
        let shown = folder.display().to_string();
        Ok(Self {
            shown: shown.strip_suffix('/').filter(|it| !it.is_empty()).unwrap_or(&shown).to_owned(),
            root: Some(root),
            nodes,
            expansion_left: None,
            is_nested: false,
        })
    }

    /// Lists a zip. If it is inside another zip, `expansion_left` is the outer zip's `expansion_left`.
    pub fn of_zip(shown: String, file: File, expansion_left: Option<Rc<Cell<u64>>>) -> Result<Self, String> {
        let is_nested = expansion_left.is_some();
        let expansion_left = expansion_left.unwrap_or_else(|| Rc::new(Cell::new(MAX_EXPANDED.0)));
        let nodes =
            list_entries(file, &expansion_left).map_err(|error| format!("cannot read the zip {shown}: {error}"))?;
        Ok(Self { shown, root: None, nodes, expansion_left: Some(expansion_left), is_nested })
    }

    pub fn show(&self, path: &str) -> String {
        if path.is_empty() { self.shown.clone() } else { format!("{}/{path}", self.shown) }
    }

    /// Returns every file below a folder, keyed by its path in that folder. Links are followed as long as they stay in
    /// the tree, so the problems of a contest can share a file.
    pub fn files(&self, folder: &str) -> Result<BTreeMap<String, Leaf>, String> {
        let (mut files, mut open, mut seen) = (BTreeMap::new(), vec![(String::new(), folder.to_owned(), 0)], 0);
        while let Some((name, real, links)) = open.pop() {
            for (path, node) in below(&self.nodes, &real) {
                seen += 1;
                if seen > MAX_ENTRIES {
                    return Err(format!(
                        "{} has more than {MAX_ENTRIES} files, once its links are followed",
                        self.show(folder)
                    ));
                }
                let name = join(&name, path);
                let target = match node {
                    Node::Leaf(leaf) => {
                        files.insert(name, leaf.clone());
                        continue;
                    }
                    Node::Link(target) => self.resolve(target),
                };
                let is_folder = target.as_ref().is_some_and(|target| below(&self.nodes, target).next().is_some());
                let why = match (target.as_ref().and_then(|target| self.nodes.get(target)), target.as_ref()) {
                    (Some(Node::Leaf(leaf)), _) => {
                        files.insert(name, leaf.clone());
                        continue;
                    }
                    (_, Some(target)) if is_folder && links < MAX_LINKS && !is_within(&join(&real, path), target) => {
                        open.push((name, target.clone(), links + 1));
                        continue;
                    }
                    (_, Some(_)) if !is_folder => "No such file: it is a link to nothing",
                    _ => "it is a link that leads in a circle",
                };
                files.insert(name, Leaf::Unusable { why: why.to_owned(), is_folder });
            }
        }
        Ok(files)
    }

    /// Returns the paths below a folder, without following links.
    pub fn names<'a>(&'a self, folder: &str) -> impl Iterator<Item = &'a str> {
        below(&self.nodes, folder).map(|(path, _)| path)
    }

    /// Returns whether there is a file, a link or a folder at this path.
    pub fn has(&self, path: &str) -> bool {
        self.nodes.contains_key(path) || self.names(path).next().is_some()
    }

    /// Returns the file at this path. For a folder, or a link that stays inside the tree, it returns `None`.
    pub fn leaf(&self, path: &str) -> Option<&Leaf> {
        if let Node::Leaf(leaf) = self.nodes.get(path)? { Some(leaf) } else { None }
    }

    /// Follows the links in a path. Returns `None` if there are too many.
    pub fn resolve(&self, path: &str) -> Option<String> {
        let mut path = path.to_owned();
        for _ in 0..MAX_LINKS {
            let ends = path.match_indices('/').map(|(end, _)| end).chain([path.len()]);
            let link =
                |end| if let Node::Link(target) = self.nodes.get(&path[..end])? { Some((end, target)) } else { None };
            match ends.into_iter().find_map(link) {
                Some((end, target)) => path = join(target, path[end..].trim_start_matches('/')),
                None => return Some(path),
            }
        }
        None
    }
}

impl Leaf {
    /// Passes the file's content to `with`. Fails if an entry of a zip expands past the size that the zip states.
    pub fn read<T>(&self, with: impl FnOnce(&mut dyn Read) -> io::Result<T>) -> io::Result<T> {
        self.size()?;
        match self {
            Self::OnDisk(path) => with(&mut File::open(path)?),
            Self::Zipped { zip, index, size } => {
                let mut zip = zip.borrow_mut();
                let mut entry = zip.by_index(*index)?.take(size + 1);
                let result = with(&mut entry)?;
                if entry.limit() == 0 {
                    Err(io::Error::other("it expands past the size that its zip states"))
                } else {
                    Ok(result)
                }
            }
            Self::Unusable { why, .. } => Err(io::Error::other(why.clone())),
        }
    }

    pub fn size(&self) -> io::Result<Size> {
        match self {
            Self::OnDisk(path) => match fs::metadata(path)? {
                file if file.is_file() => Ok(Size(file.len())),
                _ => Err(io::Error::other("it is not a regular file")),
            },
            Self::Zipped { size, .. } => Ok(Size(*size)),
            Self::Unusable { why, .. } => Err(io::Error::other(why.clone())),
        }
    }

    /// Returns the first `length` bytes, or no bytes if the file cannot be read.
    pub fn start(&self, length: u64) -> Vec<u8> {
        let mut start = Vec::new();
        self.read(|from| from.take(length).read_to_end(&mut start)).ok();
        start
    }

    /// Returns a seekable file. An entry of a zip is first copied to a temporary file.
    pub fn to_file(&self) -> io::Result<File> {
        if let Self::OnDisk(path) = self {
            return File::open(path);
        }
        let mut copy = tempfile::tempfile()?;
        self.read(|from| io::copy(from, &mut copy)).and_then(|_| copy.rewind()).map(|()| copy)
    }
}

impl Read for LimitedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.1.get();
        (&mut self.0).take(left).read(buffer).inspect(|&count| self.1.set(left - count as u64))
    }
}

impl Seek for LimitedFile {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }

    fn stream_position(&mut self) -> io::Result<u64> {
        self.0.stream_position()
    }
}

const LINK_LEAVES_PACKAGE: &str = "it is a link that leaves the package";

/// Returns whether this is a file that tools and desktops leave behind, such as `Thumbs.db`.
pub fn is_stray(name: &str) -> bool {
    let by_name = ["__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini"].contains(&name);
    by_name || name.ends_with('~') || (name.starts_with('.') && name != ".timelimit")
}

pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() || name.is_empty() { format!("{folder}{name}") } else { format!("{folder}/{name}") }
}

/// Returns the entries below a folder, with their paths relative to that folder.
pub fn below<'a, T>(all: &'a BTreeMap<String, T>, folder: &str) -> impl Iterator<Item = (&'a str, &'a T)> + use<'a, T> {
    let start = if folder.is_empty() { String::new() } else { format!("{folder}/") };
    all.range(start.clone()..).map_while(move |(path, value)| Some((path.strip_prefix(&start)?, value)))
}

fn within<'a>(path: &'a Path, root: &Path) -> &'a Path {
    path.strip_prefix(root).unwrap_or(path)
}

fn unusable(why: &(impl ToString + ?Sized), is_folder: bool) -> Node {
    Node::Leaf(Leaf::Unusable { why: why.to_string(), is_folder })
}

fn link_on_disk(link: &Path, root: &Path) -> Node {
    match link.canonicalize() {
        Ok(target) if target.starts_with(root) => {
            Node::Link(decode(within(&target, root).as_os_str().as_encoded_bytes()).into_owned())
        }
        Ok(target) => {
            // Only a nearby folder is suggested. A link to a far place is more likely a mistake, or hostile.
            let nearby = root.ancestors().skip(1).take(2).filter(|folder| folder.parent().is_some());
            let advice = { nearby }.find(|folder| target.starts_with(folder));
            let advice = advice.map(|it| format!(". To follow it, name the folder {} instead", it.display()));
            unusable(&format!("{LINK_LEAVES_PACKAGE}{}", advice.unwrap_or_default()), target.is_dir())
        }
        Err(error) => unusable(&error, link.extension().is_none()),
    }
}

/// Converts the name of a settings file to lower case, because on Windows it would be found in any letter case.
fn with_usual_case(mut path: String) -> String {
    const SETTINGS: &str = "problem.yaml problem.xml problem.json config.yaml config.yml testdata.yaml test_group.yaml";
    let start = path.rfind('/').map_or(0, |slash| slash + 1);
    if SETTINGS.split(' ').any(|name| name.eq_ignore_ascii_case(&path[start..])) {
        path[start..].make_ascii_lowercase();
    }
    path
}

/// Joins `path` to `folder`, and resolves `.` and `..`. Returns `None` if the path leads out of the tree.
fn normalize(folder: &str, path: &str) -> Option<String> {
    let path = path.replace('\\', "/");
    let mut parts: Vec<_> = folder.split('/').filter(|part| !part.is_empty()).collect();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            _ => parts.push(part),
        }
    }
    let has_drive = matches!(path.as_bytes(), [letter, b':', b'/', ..] if letter.is_ascii_alphabetic());
    (!path.starts_with('/') && !has_drive).then(|| parts.join("/"))
}

fn list_entries(file: File, expansion_left: &Cell<u64>) -> io::Result<BTreeMap<String, Node>> {
    let refuse = |why: String| Err(io::Error::other(why));
    let allowance = Rc::new(Cell::new(MAX_LISTING.0));
    let zip = match ZipArchive::new(LimitedFile(BufReader::new(file), allowance.clone())) {
        Err(_) if allowance.get() == 0 => {
            return refuse(format!("it is damaged, or lists more than {MAX_ENTRIES} entries"));
        }
        zip => Rc::new(RefCell::new(zip?)),
    };
    allowance.set(u64::MAX);
    let (count, mut nodes) = (zip.borrow().len(), BTreeMap::new());
    if count > MAX_ENTRIES {
        return refuse(format!("it has more than {MAX_ENTRIES} entries"));
    }
    for index in 0..count {
        let (name, size, is_link, is_encrypted) = {
            let archive = zip.borrow();
            let entry = archive.by_index_data(index)?;
            (decode(entry.name_raw()).into_owned(), entry.size(), entry.is_symlink(), entry.encrypted())
        };
        let Some(path) = normalize("", &name).filter(|_| name.len() <= MAX_PATH_BYTES) else {
            return refuse(format!("its entry {name:.200} leaves the package"));
        };
        if name.ends_with(['/', '\\']) || path.is_empty() || path.split('/').any(is_stray) {
            continue;
        }
        match expansion_left.get().checked_sub(size) {
            _ if is_encrypted => return refuse(format!("its entry {name} is encrypted")),
            _ if Size(size) > MAX_BLOB => return refuse(format!("its entry {name} expands past {MAX_BLOB}")),
            Some(left) => expansion_left.set(left),
            None => return refuse(format!("with its entry {name} it expands past {MAX_EXPANDED}")),
        }
        let leaf = Leaf::Zipped { zip: zip.clone(), index, size };
        let node = match is_link {
            false => Node::Leaf(leaf),
            true => normalize(
                path.rsplit_once('/').map_or("", |(folder, _)| folder),
                &decode(&leaf.start(MAX_PATH_BYTES as u64)),
            )
            .map_or_else(|| unusable(LINK_LEAVES_PACKAGE, Path::new(&path).extension().is_none()), Node::Link),
        };
        if nodes.insert(with_usual_case(path), node).is_some() {
            return refuse(format!("it has two entries named {name}"));
        }
    }
    if zip.borrow().has_duplicate_names() {
        return refuse("it has two entries with one name".into());
    }
    Ok(nodes)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_name_in_a_zip_becomes_a_plain_path_or_is_refused(name in r"((a|\.|\.\.|C:|)[/\\]){0,4}a") {
            let path = normalize("", &name);
            prop_assert!(path.as_deref().is_none_or(|path| crate::model::is_plain_path(path) && !path.contains('\\')));
            prop_assert!(path.is_some() || name.contains("..") || !name.starts_with(['a', '.']));
        }
    }
}
