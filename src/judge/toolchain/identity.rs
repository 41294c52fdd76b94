//! A toolchain's identity: the content of its files, and a cheap way to see that none has changed.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use glob::Pattern;
use walkdir::WalkDir;

use crate::model::{Digest, Encoding};
use crate::store::Store;
use crate::sys::{Context, Result};

/// File times are coarse. A file this fresh could change again and keep its stamp.
const SETTLING_SECONDS: i64 = 3;

struct Entry {
    path: PathBuf,
    /// Below the listed folder, or empty for a listed file: where a toolchain lies does not count.
    label: String,
    stamp: String,
    settled: bool,
}

/// The files of a toolchain, as `stat` saw them at one moment.
pub struct Scan(Vec<Entry>);

impl Scan {
    pub fn of(roots: &[PathBuf], skip: &[Pattern]) -> Result<Self> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs().cast_signed();
        let mut entries = Vec::new();
        for root in roots {
            let wanted = |entry: &walkdir::DirEntry| {
                entry.depth() == 0 || !skip.iter().any(|name| name.matches_path(entry.file_name().as_ref()))
            };
            for entry in WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(wanted) {
                let path = entry.on("find", root)?.into_path();
                // A link counts as the file that it leads to, if it leads to one.
                if let Some(metadata) = path.metadata().ok().filter(Metadata::is_file) {
                    let label = path.strip_prefix(root).unwrap_or(&path).to_string_lossy().into_owned();
                    entries.push(Entry {
                        path,
                        label,
                        stamp: stamp(&metadata),
                        settled: now - metadata.ctime() >= SETTLING_SECONDS,
                    });
                }
            }
        }
        Ok(Self(entries))
    }

    /// Differs after any change to any of the files, provided that they had `settled`.
    pub fn stamp(&self) -> Digest {
        let mut encoding = Encoding::new("stamp");
        for entry in &self.0 {
            encoding.field(&entry.label, &entry.stamp);
        }
        encoding.finish()
    }

    pub fn settled(&self) -> bool {
        self.0.iter().all(|entry| entry.settled)
    }

    pub fn digest(&self, cache: &Store) -> Result<Digest> {
        let (mut files, mut learned) = (Vec::new(), Vec::new());
        // Through the writer, since the caller may be holding a reader.
        let known: Vec<_> = cache
            .write(|tables| {
                self.0
                    .iter()
                    .map(|entry| tables.file_digest(&entry.path, &entry.stamp))
                    .collect::<std::result::Result<_, _>>()
            })
            .step("look up a toolchain's files")?;
        for (Entry { path, label, stamp, settled }, known) in self.0.iter().zip(known) {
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
        if let Err(error) = cache.write(|tables| tables.add_file_digests(&learned)) {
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
}

/// Anyone can restore an mtime, but not a ctime.
fn stamp(file: &Metadata) -> String {
    format!(
        "{}:{} {} {}.{} {}.{}",
        file.dev(),
        file.ino(),
        file.len(),
        file.mtime(),
        file.mtime_nsec(),
        file.ctime(),
        file.ctime_nsec()
    )
}
