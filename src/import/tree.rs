//! A folder or a zip as one list of paths, with no link followed yet and nothing unpacked.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use walkdir::WalkDir;
use zip::ZipArchive;

use crate::api::MOST_BLOB;
use crate::model::{Size, is_within};

/// Of a folder, of a zip, and of a problem once its links are followed.
pub const MOST_ENTRIES: usize = 200_000;
/// What a zip may expand to, with the zips in it.
const MOST_EXPANDED: Size = Size::mib(4 << 10);
const MOST_LINKS: usize = 16;
const LONGEST_PATH: usize = 4096;

/// Of a zip's own list of its entries, which is read whole.
const MOST_LISTING: Size = Size::mib(32);

type Zip = RefCell<ZipArchive<Metered>>;

/// A file of which only so many more bytes may be read.
pub struct Metered(BufReader<File>, Rc<Cell<u64>>);

pub struct Tree {
    /// As the user would write it.
    pub shown: String,
    nodes: BTreeMap<String, Node>,
    /// For a zip: the bytes that the zips in it may still expand to.
    pub room: Option<Rc<Cell<u64>>>,
    /// Whether it is a zip in a zip.
    pub is_nested: bool,
}

enum Node {
    Leaf(Leaf),
    /// To this path of the tree.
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
    /// An error for whoever needs it. It may stand for a folder.
    Unfit {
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
                    Some(path) => (path.to_owned(), unfit(&error, true)),
                    None => return Err(unreadable(&error)),
                },
            };
            if nodes.insert(respelt(decode(within(&path, &root).as_os_str().as_encoded_bytes())), node).is_some() {
                return Err(format!("{} has the name of another file, once both are read as text", path.display()));
            }
            if nodes.len() > MOST_ENTRIES {
                return Err(format!("{} has more than {MOST_ENTRIES} files", folder.display()));
            }
        }
        let shown = folder.display().to_string();
        Ok(Self {
            shown: shown.strip_suffix('/').filter(|it| !it.is_empty()).unwrap_or(&shown).to_owned(),
            nodes,
            room: None,
            is_nested: false,
        })
    }

    /// `room` is that of the zip which holds this one.
    pub fn of_zip(shown: String, file: File, room: Option<Rc<Cell<u64>>>) -> Result<Self, String> {
        let is_nested = room.is_some();
        let room = room.unwrap_or_else(|| Rc::new(Cell::new(MOST_EXPANDED.0)));
        let nodes = unpack(file, &room).map_err(|error| format!("cannot read the zip {shown}: {error}"))?;
        Ok(Self { shown, nodes, room: Some(room), is_nested })
    }

    pub fn show(&self, path: &str) -> String {
        if path.is_empty() { self.shown.clone() } else { format!("{}/{path}", self.shown) }
    }

    /// Every file below a folder, by its path there. Links are followed as long as they stay in that folder.
    pub fn files(&self, folder: &str) -> Result<BTreeMap<String, Leaf>, String> {
        let (mut files, mut open, mut seen) = (BTreeMap::new(), vec![(String::new(), folder.to_owned(), 0)], 0);
        while let Some((name, real, links)) = open.pop() {
            for (path, node) in below(&self.nodes, &real) {
                seen += 1;
                if seen > MOST_ENTRIES {
                    return Err(format!(
                        "{} has more than {MOST_ENTRIES} files, once its links are followed",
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
                    (_, Some(target)) if !is_within(target, folder) => LEAVES,
                    (Some(Node::Leaf(leaf)), _) => {
                        files.insert(name, leaf.clone());
                        continue;
                    }
                    (_, Some(target)) if is_folder && links < MOST_LINKS && !is_within(&join(&real, path), target) => {
                        open.push((name, target.clone(), links + 1));
                        continue;
                    }
                    (_, Some(_)) if !is_folder => "No such file: it is a link to nothing",
                    _ => "it is a link that leads in a circle",
                };
                files.insert(name, Leaf::Unfit { why: why.to_owned(), is_folder });
            }
        }
        Ok(files)
    }

    /// The paths below a folder, with no link followed.
    pub fn names<'a>(&'a self, folder: &str) -> impl Iterator<Item = &'a str> {
        below(&self.nodes, folder).map(|(path, _)| path)
    }

    /// Whether there is such a file, link or folder.
    pub fn has(&self, path: &str) -> bool {
        self.nodes.contains_key(path) || self.names(path).next().is_some()
    }

    /// `None` for a link that stays in the tree.
    pub fn leaf(&self, path: &str) -> Option<&Leaf> {
        if let Node::Leaf(leaf) = self.nodes.get(path)? { Some(leaf) } else { None }
    }

    /// `None` if there are too many links on the way.
    pub fn resolve(&self, path: &str) -> Option<String> {
        let mut path = path.to_owned();
        for _ in 0..MOST_LINKS {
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
    /// Reads no more than the file says that it holds.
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
            Self::Unfit { why, .. } => Err(io::Error::other(why.clone())),
        }
    }

    pub fn size(&self) -> io::Result<Size> {
        match self {
            Self::OnDisk(path) => match fs::metadata(path)? {
                file if file.is_file() => Ok(Size(file.len())),
                _ => Err(io::Error::other("it is not a regular file")),
            },
            Self::Zipped { size, .. } => Ok(Size(*size)),
            Self::Unfit { why, .. } => Err(io::Error::other(why.clone())),
        }
    }

    /// Empty if it cannot be read.
    pub fn start(&self, length: u64) -> Vec<u8> {
        let mut start = Vec::new();
        self.read(|from| from.take(length).read_to_end(&mut start)).ok();
        start
    }

    /// A file that can be sought in.
    pub fn to_file(&self) -> io::Result<File> {
        if let Self::OnDisk(path) = self {
            return File::open(path);
        }
        let mut copy = tempfile::tempfile()?;
        self.read(|from| io::copy(from, &mut copy)).and_then(|_| copy.rewind()).map(|()| copy)
    }
}

impl Read for Metered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.1.get();
        (&mut self.0).take(left).read(buffer).inspect(|&count| self.1.set(left - count as u64))
    }
}

impl Seek for Metered {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }

    fn stream_position(&mut self) -> io::Result<u64> {
        self.0.stream_position()
    }
}

const LEAVES: &str = "it is a link that leaves the package";

/// What tools and desktops leave in a folder.
pub fn is_stray(name: &str) -> bool {
    let by_name = ["__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini"].contains(&name);
    by_name || name.ends_with('~') || (name.starts_with('.') && name != ".timelimit")
}

pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() || name.is_empty() { format!("{folder}{name}") } else { format!("{folder}/{name}") }
}

/// Those below a folder, by their paths there.
pub fn below<'a, T>(all: &'a BTreeMap<String, T>, folder: &str) -> impl Iterator<Item = (&'a str, &'a T)> + use<'a, T> {
    let start = if folder.is_empty() { String::new() } else { format!("{folder}/") };
    all.range(start.clone()..).map_while(move |(path, value)| Some((path.strip_prefix(&start)?, value)))
}

fn within<'a>(path: &'a Path, root: &Path) -> &'a Path {
    path.strip_prefix(root).unwrap_or(path)
}

fn unfit(why: &(impl ToString + ?Sized), is_folder: bool) -> Node {
    Node::Leaf(Leaf::Unfit { why: why.to_string(), is_folder })
}

fn link_on_disk(link: &Path, root: &Path) -> Node {
    match link.canonicalize() {
        Ok(target) if target.starts_with(root) => {
            Node::Link(decode(within(&target, root).as_os_str().as_encoded_bytes()))
        }
        Ok(target) => unfit(LEAVES, target.is_dir()),
        Err(error) => unfit(&error, link.extension().is_none()),
    }
}

/// Windows finds a settings file in any letter case.
fn respelt(mut path: String) -> String {
    const SETTINGS: &str = "problem.yaml problem.xml problem.json config.yaml config.yml testdata.yaml test_group.yaml";
    let start = path.rfind('/').map_or(0, |slash| slash + 1);
    if SETTINGS.split(' ').any(|name| name.eq_ignore_ascii_case(&path[start..])) {
        path[start..].make_ascii_lowercase();
    }
    path
}

/// Chinese editions of Windows write names in GBK, and do not say so.
fn decode(name: &[u8]) -> String {
    match str::from_utf8(name) {
        Ok(name) => name.to_owned(),
        Err(_) => encoding_rs::GB18030.decode_without_bom_handling(name).0.into_owned(),
    }
}

/// `None` if it leads out of the tree.
fn normal(folder: &str, path: &str) -> Option<String> {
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

fn unpack(file: File, room: &Cell<u64>) -> io::Result<BTreeMap<String, Node>> {
    let refuse = |why: String| Err(io::Error::other(why));
    let allowance = Rc::new(Cell::new(MOST_LISTING.0));
    let zip = match ZipArchive::new(Metered(BufReader::new(file), allowance.clone())) {
        Err(_) if allowance.get() == 0 => {
            return refuse(format!("it is damaged, or lists more than {MOST_ENTRIES} entries"));
        }
        zip => Rc::new(RefCell::new(zip?)),
    };
    allowance.set(u64::MAX);
    let (count, mut nodes) = (zip.borrow().len(), BTreeMap::new());
    if count > MOST_ENTRIES {
        return refuse(format!("it has more than {MOST_ENTRIES} entries"));
    }
    for index in 0..count {
        let (name, size, is_link, is_encrypted) = {
            let archive = zip.borrow();
            let entry = archive.by_index_data(index)?;
            (decode(entry.name_raw()), entry.size(), entry.is_symlink(), entry.encrypted())
        };
        let Some(path) = normal("", &name).filter(|_| name.len() <= LONGEST_PATH) else {
            return refuse(format!("its entry {name:.200} leaves the package"));
        };
        if name.ends_with(['/', '\\']) || path.is_empty() || path.split('/').any(is_stray) {
            continue;
        }
        match room.get().checked_sub(size) {
            _ if is_encrypted => return refuse(format!("its entry {name} is encrypted")),
            _ if Size(size) > MOST_BLOB => return refuse(format!("its entry {name} expands past {MOST_BLOB}")),
            Some(left) => room.set(left),
            None => return refuse(format!("with its entry {name} it expands past {MOST_EXPANDED}")),
        }
        let leaf = Leaf::Zipped { zip: zip.clone(), index, size };
        let node = match is_link {
            false => Node::Leaf(leaf),
            true => normal(
                path.rsplit_once('/').map_or("", |(folder, _)| folder),
                &decode(&leaf.start(LONGEST_PATH as u64)),
            )
            .map_or_else(|| unfit(LEAVES, Path::new(&path).extension().is_none()), Node::Link),
        };
        if nodes.insert(respelt(path), node).is_some() {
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
            let path = normal("", &name);
            prop_assert!(path.as_deref().is_none_or(|path| crate::model::is_plain_path(path) && !path.contains('\\')));
            prop_assert!(path.is_some() || name.contains("..") || !name.starts_with(['a', '.']));
        }
    }
}
