//! The files of a toolchain or a build: the digest of their content, and a cheap way to see that none has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use glob::Pattern;
use rustix::fs::{AtFlags, FileType, Mode, OFlags, Stat, open, stat, statat};
use walkdir::WalkDir;

use crate::model::{Digest, Encoding, Size};
use crate::store::{SETTLING, SETTLING_HERE, Store};
use crate::sys::{Context, Result};

struct Entry {
    path: PathBuf,
    /// Below the listed folder, or empty for a listed file: where a toolchain lies does not count.
    label: String,
    /// Of what a link leads to, if it leads to anything.
    stamp: Option<Stamp>,
    settled: bool,
}

/// Anyone can restore an mtime, but not a ctime.
#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    is_file: bool,
    device: u64,
    inode: u64,
    size: i64,
    modified: (i64, u64),
    changed: (i64, u64),
}

/// Files and folders, as `stat` saw them at one moment.
pub struct Scan(Vec<Entry>);

/// The stamps of a scan, by folder. `None` if they were too fresh to rely on.
#[derive(Default)]
pub struct Witness(Option<BTreeMap<PathBuf, Stamps>>);

type Stamps = Vec<(OsString, Option<Stamp>)>;

impl Entry {
    /// `now` is from before its folder was listed.
    fn at(path: PathBuf, label: String, now: Duration, settling: Duration) -> Self {
        let stamp = stat(&path).ok().map(Stamp::from);
        let has_settled = |Stamp { changed: (seconds, nanos), .. }| {
            let changed = Duration::from_secs(u64::try_from(seconds).unwrap_or(0)) + Duration::from_nanos(nanos);
            now.saturating_sub(changed) >= if nanos == 0 { SETTLING } else { settling }
        };
        Self { path, label, stamp, settled: stamp.is_none_or(has_settled) }
    }
}

fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

impl Scan {
    pub fn of(roots: &[PathBuf], skip: &[Pattern]) -> Result<Self> {
        Self::walk(roots, skip, SETTLING)
    }

    /// For a folder in the daemon's state, which is on a local disk.
    pub fn of_own(folder: PathBuf) -> Result<Self> {
        Self::walk(&[folder], &[], SETTLING_HERE)
    }

    fn walk(roots: &[PathBuf], skip: &[Pattern], settling: Duration) -> Result<Self> {
        let (now, mut entries) = (now(), Vec::new());
        for root in roots {
            let wanted = |entry: &walkdir::DirEntry| {
                entry.depth() == 0 || !skip.iter().any(|name| name.matches_path(entry.file_name().as_ref()))
            };
            for entry in WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(wanted) {
                let path = entry.on("find", root)?.into_path();
                let label = path.strip_prefix(root).unwrap_or(&path).to_string_lossy().into_owned();
                entries.push(Entry::at(path, label, now, settling));
            }
        }
        Ok(Self(entries))
    }

    /// Differs after any change to any of the files, provided that they had `settled`.
    pub fn stamp(&self) -> Digest {
        let mut encoding = Encoding::new("stamp");
        for (entry, stamp) in self.files() {
            encoding.field(&entry.label, stamp);
        }
        encoding.finish()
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

    pub fn witness(self) -> Witness {
        let mut folders = BTreeMap::<_, Stamps>::new();
        for Entry { path, stamp, settled, .. } in self.0 {
            if !settled {
                return Witness(None);
            }
            let (folder, name) = path.parent().zip(path.file_name()).unwrap_or((&path, ".".as_ref()));
            folders.entry(folder.to_owned()).or_default().push((name.to_owned(), stamp));
        }
        Witness(Some(folders))
    }

    /// With a `cache`, a file is read only if its stamp is new.
    pub fn digest(&self, cache: Option<&Store>) -> Result<Digest> {
        let (mut files, mut learned) = (Vec::new(), Vec::new());
        let stamped: Vec<_> = self.files().map(|(entry, stamp)| (entry, stamp.to_string())).collect();
        let known: Vec<_> = match cache {
            // Through the writer, since the caller may be holding a reader.
            Some(cache) => cache
                .write(|tables| {
                    let known = stamped.iter().map(|(entry, stamp)| tables.file_digest(&entry.path, stamp));
                    known.collect::<std::result::Result<_, _>>()
                })
                .step("look up a toolchain's files")?,
            None => vec![None; stamped.len()],
        };
        for ((Entry { path, label, settled, .. }, stamp), known) in stamped.iter().zip(known) {
            let digest = match known {
                Some(digest) => digest,
                None => {
                    let digest = File::open(path).and_then(Digest::of_reader).on("read", path)?;
                    learned.extend(settled.then_some((Path::new(path), stamp.as_str(), digest)));
                    digest
                }
            };
            files.push((label, digest));
        }
        // It only saves time. On a full disk, the toolchain must not seem to be gone.
        if let Some(Err(error)) = cache.map(|cache| cache.write(|tables| tables.add_file_digests(&learned))) {
            tracing::warn!(%error, "cannot remember a toolchain's files");
        }
        files.sort();
        files.dedup();
        let mut encoding = Encoding::new("judged.toolchain.1");
        for (label, digest) in files {
            encoding.field("name", label).field("content", digest);
        }
        Ok(encoding.finish())
    }

    fn files(&self) -> impl Iterator<Item = (&Entry, Stamp)> {
        self.0.iter().filter_map(|entry| Some((entry, entry.stamp.filter(|stamp| stamp.is_file)?)))
    }
}

impl Witness {
    /// If so, a new scan would be the same. No folder needs listing, since a new name changes its stamp.
    pub fn holds(&self) -> bool {
        let is_same = |(folder, stamps): (&PathBuf, &Stamps)| {
            open(folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).is_ok_and(|folder| {
                stamps
                    .iter()
                    .all(|(name, stamp)| statat(&folder, name, AtFlags::empty()).ok().map(Stamp::from) == *stamp)
            })
        };
        self.0.as_ref().is_some_and(|folders| folders.iter().all(is_same))
    }

    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.entries().filter_map(|(path, is_file)| is_file.then_some(path))
    }

    /// Of its folders and links, as they are now. While it holds, each name leads to the same file.
    pub fn ways(&self) -> Self {
        let (now, folders) = (now(), self.0.iter().flat_map(BTreeMap::keys).cloned());
        let others = self.entries().filter(|(path, is_file)| !is_file || path.is_symlink()).map(|(path, _)| path);
        let paths: BTreeSet<_> = folders.chain(others).collect();
        Scan(paths.into_iter().map(|path| Entry::at(path, String::new(), now, SETTLING)).collect()).witness()
    }

    fn entries(&self) -> impl Iterator<Item = (PathBuf, bool)> {
        self.0.iter().flatten().flat_map(|(folder, stamps)| {
            stamps.iter().map(|(name, stamp)| (folder.join(name), stamp.is_some_and(|stamp| stamp.is_file)))
        })
    }
}

impl From<Stat> for Stamp {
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

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { device, inode, size, modified, changed, .. } = self;
        write!(f, "{device}:{inode} {size} {}.{} {}.{}", modified.0, modified.1, changed.0, changed.1)
    }
}
