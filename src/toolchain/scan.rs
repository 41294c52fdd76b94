//! The files of a toolchain or a build: the digest of their content, and a cheap way to see that none has changed.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use globset::{Glob, GlobSet};
use rustix::fs::{AtFlags, FileType, Mode, OFlags, Stat, open, stat, statat};
use walkdir::WalkDir;

use super::digest_cache::DigestCache;
use crate::error::{Context, Result};
use crate::model::{Digest, Encoding, Size};
use crate::parallel;
use crate::store::{COARSE_CLOCK_LAG, LOCAL_CLOCK_LAG};

/// Opening a folder saves time only if more than this many of its entries are looked at.
const FEW_SIBLINGS: usize = 3;

#[derive(Clone)]
struct ScannedFile {
    path: PathBuf,
    /// The path below the listed folder, or empty for a listed file. So a toolchain's location does not affect its
    /// digest.
    label: String,
    /// For a link, this is the stamp of the target, or `None` if the link is broken.
    stamp: Option<FileStamp>,
    settled: bool,
}

/// What `stat` says about a file. It includes the ctime, because anyone can restore an mtime, but not a ctime.
#[derive(Clone, Copy, PartialEq)]
struct FileStamp {
    is_file: bool,
    device: u64,
    inode: u64,
    size: i64,
    modified: (i64, u64),
    changed: (i64, u64),
}

/// Some files and folders, and the patterns of the names to skip inside those folders.
pub struct FileGroup {
    roots: Vec<PathBuf>,
    skip: GlobSet,
}

/// Files and folders, as `stat` saw them at one moment.
#[derive(Clone)]
pub struct FileScan(Vec<ScannedFile>);

/// The stamps of a scan, by folder. It holds `None` if a file had changed too recently for its stamp to be reliable.
#[derive(Clone, Default)]
pub struct StatSnapshot(Option<BTreeMap<PathBuf, FolderStamps>>);

type FolderStamps = Vec<(OsString, Option<FileStamp>)>;

/// Reads the stamps of some entries of one folder.
struct SiblingReader<'a> {
    folder: &'a Path,
    opened: Option<OwnedFd>,
}

impl<'a> SiblingReader<'a> {
    fn new(folder: &'a Path, entries: usize) -> Self {
        let open = || open(folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok();
        Self { folder, opened: (entries > FEW_SIBLINGS).then(open).flatten() }
    }

    fn stamp(&self, name: &OsStr) -> Option<FileStamp> {
        let found = match &self.opened {
            Some(folder) => statat(folder, name, AtFlags::empty()),
            None => stat(self.folder.join(name)),
        };
        found.ok().map(FileStamp::from)
    }
}

impl ScannedFile {
    /// `now` must be a time from before the file's folder was listed.
    fn at(path: PathBuf, label: String, now: Duration, settling: Duration) -> Self {
        let stamp = stat(&path).ok().map(FileStamp::from);
        let has_settled = |FileStamp { changed: (seconds, nanos), .. }| {
            let changed = Duration::from_secs(u64::try_from(seconds).unwrap_or(0)) + Duration::from_nanos(nanos);
            now.saturating_sub(changed) >= if nanos == 0 { COARSE_CLOCK_LAG } else { settling }
        };
        Self { path, label, stamp, settled: stamp.is_none_or(has_settled) }
    }
}

/// Returns the link that the walk could not follow, if that link is broken or leads back to a folder that holds it.
fn dead_end(error: &walkdir::Error) -> Option<&Path> {
    let is_dead_end = |path: &&Path| error.loop_ancestor().is_some() || (path.is_symlink() && !path.exists());
    error.path().filter(|_| error.depth() > 0).filter(is_dead_end)
}

/// Returns a path's folder, and its name in that folder.
fn split(path: &Path) -> (&Path, &OsStr) {
    path.parent().zip(path.file_name()).unwrap_or((path, ".".as_ref()))
}

fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

impl FileGroup {
    pub fn new(roots: Vec<PathBuf>, skip: &[impl AsRef<str>]) -> Result<Self> {
        let skip = skip.iter().map(|name| Glob::new(name.as_ref()).on("use the pattern", name.as_ref()));
        let skip = GlobSet::new(skip.collect::<Result<Vec<_>>>()?).step("use the patterns of `identity_skip`")?;
        Ok(Self { roots, skip })
    }
}

impl FileScan {
    pub fn of(groups: &[FileGroup]) -> Result<Self> {
        let mut scan = Self(Vec::new());
        for FileGroup { roots, skip } in groups {
            scan.extend(Self::walk(roots, skip, COARSE_CLOCK_LAG, true)?);
        }
        Ok(scan)
    }

    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Returns the symbolic links that lead to a regular file or a folder.
    pub fn links(&self) -> Vec<PathBuf> {
        let paths = self.0.iter().map(|entry| &entry.path);
        paths.filter(|path| path.is_symlink() && (path.is_file() || path.is_dir())).cloned().collect()
    }

    /// Returns the files that are named like shared libraries, such as a runtime's modules.
    pub fn shared_objects(&self) -> impl Iterator<Item = &Path> {
        let is_shared = |path: &&Path| {
            path.file_name().is_some_and(|name| name.to_string_lossy().split('.').any(|part| part == "so"))
        };
        self.files().map(|(entry, _)| entry.path.as_path()).filter(is_shared)
    }

    /// Scans a folder in the daemon's state, which is on a local disk. It has no links, and following links would cost
    /// many system calls.
    pub fn of_own(folder: PathBuf) -> Result<Self> {
        Self::walk(&[folder], &GlobSet::empty(), LOCAL_CLOCK_LAG, false)
    }

    fn walk(roots: &[PathBuf], skip: &GlobSet, settling: Duration, follows_links: bool) -> Result<Self> {
        let (now, mut entries) = (now(), Vec::new());
        for root in roots {
            let wanted = |entry: &walkdir::DirEntry| entry.depth() == 0 || !skip.is_match(entry.file_name());
            for entry in
                WalkDir::new(root).follow_links(follows_links).sort_by_file_name().into_iter().filter_entry(wanted)
            {
                let path = match entry {
                    Ok(entry) => entry.into_path(),
                    Err(error) => dead_end(&error).ok_or(&error).on("find", root)?.to_owned(),
                };
                let label = path.strip_prefix(root).unwrap_or(&path).to_string_lossy().into_owned();
                entries.push(ScannedFile::at(path, label, now, settling));
            }
        }
        Ok(Self(entries))
    }

    /// Returns a digest that differs after any change to any of the files, provided that `settled` is true.
    pub fn stamp(&self) -> Digest {
        let mut encoding = Encoding::new("stamp");
        for (entry, stamp) in self.files() {
            encoding.field(&entry.label, stamp);
        }
        encoding.finish()
    }

    /// Returns whether every folder still exists, and every file still has the same stamp. New files are ignored.
    pub fn is_intact(&self) -> bool {
        self.0.chunk_by(|a, b| a.path.parent() == b.path.parent()).all(|siblings| {
            let folder = SiblingReader::new(split(&siblings[0].path).0, siblings.len());
            siblings.iter().all(|entry| {
                let now = folder.stamp(split(&entry.path).1);
                if entry.stamp.is_some_and(|stamp| stamp.is_file) { now == entry.stamp } else { now.is_some() }
            })
        })
    }

    pub fn settled(&self) -> bool {
        self.files().all(|(entry, _)| entry.settled)
    }

    pub fn size(&self) -> Size {
        Size(self.files().map(|(_, stamp)| stamp.size.cast_unsigned()).sum())
    }

    pub fn count(&self) -> u64 {
        self.0.len() as u64
    }

    pub fn stat_snapshot(self) -> StatSnapshot {
        let mut folders = BTreeMap::<_, FolderStamps>::new();
        for ScannedFile { path, stamp, settled, .. } in self.0 {
            if !settled {
                return StatSnapshot(None);
            }
            let (folder, name) = split(&path);
            folders.entry(folder.to_owned()).or_default().push((name.to_owned(), stamp));
        }
        StatSnapshot(Some(folders))
    }

    /// Returns the digest of the files' content. With a `cache`, a file is read only if its stamp is new.
    pub fn digest(&self, cache: Option<&dyn DigestCache>) -> Result<Digest> {
        let (mut files, mut learned) = (Vec::new(), Vec::new());
        let stamped: Vec<_> = self.files().map(|(entry, stamp)| (entry, stamp.to_string())).collect();
        let known: Vec<_> = match cache {
            Some(cache) => {
                cache.look_up(&Vec::from_iter(stamped.iter().map(|(entry, stamp)| (&*entry.path, stamp.as_str()))))?
            }
            None => vec![None; stamped.len()],
        };
        let unknown = stamped.iter().zip(&known).filter(|(_, known)| known.is_none()).map(|(file, _)| file);
        let unknown = Vec::from_iter(unknown);
        let hash = |(ScannedFile { path, .. }, _): &&(&ScannedFile, _)| {
            File::open(path).and_then(Digest::of_reader).on("read", path)
        };
        for ((file, stamp), digest) in unknown.iter().zip(parallel::try_map(&unknown, hash)?) {
            learned.extend(file.settled.then_some((&*file.path, stamp.as_str(), digest)));
            files.push((&file.label, digest));
        }
        files.extend(stamped.iter().zip(known).filter_map(|((file, _), known)| Some((&file.label, known?))));
        // The cache only saves time, so its failure is no error. A full disk must not make the toolchain seem to be
        // gone.
        if let Some(Err(error)) = cache.map(|cache| cache.remember(&learned)) {
            tracing::warn!("{error}");
        }
        files.sort();
        files.dedup();
        let mut encoding = Encoding::new("judged.toolchain.1");
        for (label, digest) in files {
            encoding.field("name", label).field("content", digest);
        }
        Ok(encoding.finish())
    }

    fn files(&self) -> impl Iterator<Item = (&ScannedFile, FileStamp)> {
        self.0.iter().filter_map(|entry| Some((entry, entry.stamp.filter(|stamp| stamp.is_file)?)))
    }
}

impl StatSnapshot {
    /// Takes a snapshot of these paths alone, and not of what a folder holds.
    pub fn of_paths(paths: impl Iterator<Item = PathBuf>) -> Self {
        let now = now();
        FileScan(paths.map(|path| ScannedFile::at(path, String::new(), now, COARSE_CLOCK_LAG)).collect())
            .stat_snapshot()
    }

    /// Returns whether a new scan would find the same. No folder has to be listed, because a new file changes the stamp
    /// of its folder.
    pub fn is_current(&self) -> bool {
        let is_same = |(folder, stamps): (&PathBuf, &FolderStamps)| {
            let folder = SiblingReader::new(folder, stamps.len());
            stamps.iter().all(|(name, stamp)| folder.stamp(name) == *stamp)
        };
        self.0.as_ref().is_some_and(|folders| folders.iter().all(is_same))
    }

    pub fn count(&self) -> usize {
        self.0.iter().flat_map(BTreeMap::values).map(Vec::len).sum()
    }

    /// Returns each path, and whether it is a regular file.
    pub fn entries(&self) -> impl Iterator<Item = (PathBuf, bool)> {
        self.0.iter().flatten().flat_map(|(folder, stamps)| {
            stamps.iter().map(|(name, stamp)| (folder.join(name), stamp.is_some_and(|stamp| stamp.is_file)))
        })
    }
}

impl From<Stat> for FileStamp {
    fn from(file: Stat) -> Self {
        Self {
            is_file: FileType::from_raw_mode(file.st_mode).is_file(),
            device: file.st_dev,
            inode: file.st_ino,
            size: file.st_size,
            modified: (file.st_mtime, file.st_mtime_nsec),
            changed: (file.st_ctime, file.st_ctime_nsec),
        }
    }
}

impl fmt::Display for FileStamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { device, inode, size, modified, changed, .. } = self;
        write!(f, "{device}:{inode} {size} {}.{} {}.{}", modified.0, modified.1, changed.0, changed.1)
    }
}
