//! The folders that programs are built in, and the bounded cache of builds (docs/store.md).
//!
//! Nothing here is synced to disk. A cached build is hashed before its first use, and again if its files change. So a
//! build that a crash has damaged is detected and built again.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;
use uuid::Uuid;

use crate::error::{Context, Error, Result};
use crate::lock::Mutex;
use crate::model::{CompileReport, Digest, Priority, Size};
use crate::sys;
use crate::toolchain::{ChangeWatch, FileScan, StatSnapshot};

/// The cache holds at most this many builds, however small they are, because each one slows the daemon's start a
/// little.
const MAX_CACHED_BUILDS: usize = 1_024;
/// Each file and folder counts as this many bytes, in addition to its content.
const ENTRY_SIZE: u64 = 1 << 10;
/// Looking at a build of this many files takes less time than leaving the runtime's thread would.
const FEW_FILES: u64 = 64;
/// A compiler's message of up to this many bytes may stay in memory.
const SHORT_MESSAGE: usize = 1 << 10;
const MANIFEST: &str = "manifest.json";
/// A build's time of last use is written to disk at most this often. The next daemon reads it from there.
const LAST_USE_RESOLUTION: Duration = Duration::from_secs(60);

type BuildLock = tokio::sync::Mutex<()>;

pub struct BuildCache {
    folder: PathBuf,
    kept: Mutex<HashMap<Digest, CachedBuild>>,
    build_locks: Mutex<HashMap<(Digest, String, Priority), Weak<BuildLock>>>,
}

/// The folder of one build. It is removed once the build is neither cached nor in use.
pub struct BuildFolder {
    folder: PathBuf,
    is_kept: AtomicBool,
    /// The stamps of the build's files when they were last hashed.
    stat_snapshot: Mutex<StatSnapshot>,
    /// Only a small build that has been reused has this. It saves reading the manifest and listing the files at each use.
    last_reading: Mutex<Option<Arc<BuildReading>>>,
    /// Shows that the files are still as they were at one successful check. It never moves on to newer stamps.
    watch: OnceLock<Mutex<ChangeWatch>>,
}

/// What a successful check of a build has read from the disk.
struct BuildReading {
    at: Instant,
    compile: Option<CompileReport>,
    files: Arc<FileScan>,
}

/// A build, and its files as they were when it was ready to run.
pub struct SealedBuild {
    pub build: Arc<BuildFolder>,
    files: Arc<FileScan>,
}

/// The builds that one run has made or used. Something outside the judge may remove or change one meanwhile.
#[derive(Default)]
pub struct BuildsInUse {
    started: Mutex<Vec<Arc<BuildFolder>>>,
    sealed: Mutex<Vec<Arc<SealedBuild>>>,
}

struct CachedBuild {
    build: Arc<BuildFolder>,
    size: Size,
    origins: Vec<Digest>,
    used: SystemTime,
}

#[derive(Serialize, Deserialize)]
struct BuildManifest {
    key: Digest,
    content: Digest,
    size: Size,
    /// The blobs that the program's own files came from.
    origins: Vec<Digest>,
    compile: Option<CompileReport>,
}

impl BuildCache {
    /// Opens the cache. It removes everything that is not a complete build, and the builds that do not fit in
    /// `capacity`.
    pub fn open(folder: PathBuf, capacity: Size) -> Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).on("create", &folder)?;
        let builds = Self { folder, kept: Mutex::default(), build_locks: Mutex::default() };
        for entry in fs::read_dir(&builds.folder).on("list", &builds.folder)?.flatten() {
            let build = Arc::new(BuildFolder::at(entry.path()));
            if let Ok((BuildManifest { key, size, origins, .. }, _, used)) = build.manifest() {
                builds.insert(key, CachedBuild { build, size, origins, used });
            }
        }
        builds.fit_in(capacity);
        Ok(builds)
    }

    /// Returns the lock for a build. Runs that need the same build take turns, so only the first of them compiles. Each
    /// owner and each priority has its own lock. Otherwise a run would wait for as long as another's compile waits for a
    /// slot.
    pub fn build_lock(&self, key: Digest, owner: &str, priority: Priority) -> Arc<BuildLock> {
        let mut build_locks = self.build_locks.lock();
        build_locks.retain(|_, build_lock| build_lock.strong_count() > 0);
        let known = build_locks.entry((key, owner.to_owned(), priority)).or_default();
        let build_lock = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&build_lock);
        build_lock
    }

    pub fn start(&self) -> Result<Arc<BuildFolder>> {
        let folder = self.folder.join(Uuid::new_v4().simple().to_string());
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).on("create", &folder)?;
        Ok(Arc::new(BuildFolder::at(folder)))
    }

    /// Returns a cached build, with the report of the compile that made it.
    pub fn find(&self, key: Digest) -> Option<(Arc<BuildFolder>, Option<CompileReport>)> {
        let build = self.kept.lock().get_mut(&key).map(|kept| {
            kept.used = SystemTime::now();
            kept.build.clone()
        })?;
        match build.check(key) {
            Ok(compile) => Some((build, compile)),
            Err(error) => {
                tracing::warn!(%error, "building a program again");
                let gone = self.kept.lock().remove(&key);
                gone.into_iter().for_each(CachedBuild::evict);
                None
            }
        }
    }

    /// Adds a build to the cache, unless that build alone is larger than `capacity`. This blocks.
    pub fn keep(
        &self,
        key: Digest,
        build: &Arc<BuildFolder>,
        origins: Vec<Digest>,
        compile: Option<CompileReport>,
        capacity: Size,
    ) -> Result<()> {
        let scan = FileScan::of_own(build.program())?;
        let size = Size(scan.size().0 + ENTRY_SIZE * scan.count());
        if size <= capacity {
            let content = scan.digest(None)?;
            let manifest = serde_json::to_vec(&BuildManifest { key, content, size, origins: origins.clone(), compile });
            fs::write(build.folder.join(MANIFEST), manifest.step("describe a build")?).step("keep a build")?;
            *build.stat_snapshot.lock() = scan.stat_snapshot();
            self.insert(key, CachedBuild { build: build.clone(), size, origins, used: SystemTime::now() });
            self.fit_in(capacity);
        }
        Ok(())
    }

    /// Evicts the least recently used builds until the cache fits in `capacity`. This blocks.
    pub fn fit_in(&self, capacity: Size) {
        let (mut gone, mut kept) = (Vec::new(), self.kept.lock());
        while (kept.len() > MAX_CACHED_BUILDS || kept.values().map(|kept| kept.size.0).sum::<u64>() > capacity.0)
            && let Some((&oldest, _)) = kept.iter().min_by_key(|(_, kept)| kept.used)
        {
            gone.extend(kept.remove(&oldest));
        }
        drop(kept);
        gone.into_iter().for_each(CachedBuild::evict);
    }

    /// Evicts each build that was made from a blob for which `is_stored` is false. This blocks.
    pub fn retain(&self, is_stored: impl Fn(Digest) -> bool) {
        let all: Vec<_> = self.kept.lock().iter().map(|(key, kept)| (*key, kept.origins.clone())).collect();
        for (key, _) in all.into_iter().filter(|(_, origins)| !origins.iter().copied().all(&is_stored)) {
            let gone = self.kept.lock().remove(&key);
            gone.into_iter().for_each(CachedBuild::evict);
        }
    }

    fn insert(&self, key: Digest, new: CachedBuild) {
        new.build.is_kept.store(true, Ordering::Relaxed);
        let replaced = self.kept.lock().insert(key, new);
        replaced.into_iter().for_each(CachedBuild::evict);
    }
}

impl SealedBuild {
    pub fn of(build: Arc<BuildFolder>) -> Result<Arc<Self>> {
        let known = build.last_reading.lock().as_ref().map(|it| it.files.clone());
        let files = known.map_or_else(|| FileScan::of_own(build.program()).map(Arc::new), Ok)?;
        Ok(Arc::new(Self { build, files }))
    }

    pub fn size(&self) -> Size {
        self.files.size()
    }

    pub fn is_intact(&self) -> bool {
        self.build.is_watched_and_unchanged() || self.files.is_intact()
    }
}

impl BuildsInUse {
    pub fn add_started(&self, build: &Arc<BuildFolder>) {
        self.started.lock().push(build.clone());
    }

    pub fn add_sealed(&self, sealed: &Arc<SealedBuild>) {
        self.sealed.lock().push(sealed.clone());
    }

    /// Releases all the builds, and returns whether all of them are unchanged.
    pub fn release(&self) -> bool {
        let (started, sealed) = (std::mem::take(&mut *self.started.lock()), std::mem::take(&mut *self.sealed.lock()));
        let is_quick = started.len() <= sealed.len() && sealed.iter().all(|build| build.files.count() <= FEW_FILES);
        let release =
            move || started.iter().all(|build| build.folder.exists()) && sealed.iter().all(|it| it.is_intact());
        if is_quick { release() } else { block_in_place(release) }
    }
}

impl CachedBuild {
    fn evict(self) {
        self.build.is_kept.store(false, Ordering::Relaxed);
    }
}

impl BuildFolder {
    /// Returns the folder for the program's files. The code that fills the folder also creates it.
    pub fn program(&self) -> PathBuf {
        self.folder.join("program")
    }

    pub fn is_kept(&self) -> bool {
        self.is_kept.load(Ordering::Relaxed)
    }

    /// Makes later checks of this build cheaper. That takes one of the user's few inotify instances, so it suits only a
    /// build that many different runs use.
    pub fn watch_for_changes(&self) {
        if self.watch.get().is_none()
            && let Some(checked) = self.stat_snapshot.try_lock().filter(|it| it.count() > 0)
        {
            self.watch.get_or_init(|| Mutex::new(ChangeWatch::new(checked.clone())));
        }
    }

    fn is_watched_and_unchanged(&self) -> bool {
        self.watch.get().is_some_and(|watch| {
            watch.try_lock().is_some_and(|mut watch| watch.is_quiet()) || block_in_place(|| watch.lock().is_current())
        })
    }

    fn at(folder: PathBuf) -> Self {
        let (stat_snapshot, last_reading, watch) = Default::default();
        Self { folder, is_kept: false.into(), stat_snapshot, last_reading, watch }
    }

    /// Returns the manifest, its open file, and the file's mtime, which records the build's last use.
    fn manifest(&self) -> io::Result<(BuildManifest, File, SystemTime)> {
        let (mut file, mut text) = (File::open(self.folder.join(MANIFEST))?, Vec::new());
        let used = file.read_to_end(&mut text).and_then(|_| file.metadata()?.modified())?;
        Ok((serde_json::from_slice(&text)?, file, used))
    }

    fn check(&self, key: Digest) -> Result<Option<CompileReport>> {
        let mut stat_snapshot =
            self.stat_snapshot.try_lock().unwrap_or_else(|| block_in_place(|| self.stat_snapshot.lock()));
        let last = self.last_reading.lock().clone().filter(|last| last.at.elapsed() < LAST_USE_RESOLUTION);
        if let Some(last) = last.filter(|_| self.is_watched_and_unchanged() || stat_snapshot.is_current()) {
            return Ok(last.compile.clone());
        }
        *self.last_reading.lock() = None;
        let (manifest, file, used) = self.manifest().on("read the manifest of", &self.folder)?;
        if used.elapsed().is_ok_and(|since| since > LAST_USE_RESOLUTION) {
            file.set_modified(SystemTime::now()).ok();
        }
        let BuildManifest { key: own_key, content, compile, .. } = manifest;
        let has_short_message = compile.as_ref().is_none_or(|it| it.message.len() <= SHORT_MESSAGE);
        let is_small = |files: u64| has_short_message && files <= FEW_FILES;
        // A compiler's cache can have thousands of files, so a large build is listed only if it has changed.
        if !is_small(stat_snapshot.count() as u64) && stat_snapshot.is_current() {
            return Ok(compile);
        }
        let (at, scan) = (Instant::now(), FileScan::of_own(self.program())?);
        if !stat_snapshot.is_current() {
            if (key, block_in_place(|| scan.digest(None))?) != (own_key, content) {
                return Err(damaged(&self.folder));
            }
            *stat_snapshot = scan.clone().stat_snapshot();
        }
        if is_small(scan.count()) {
            *self.last_reading.lock() =
                Some(Arc::new(BuildReading { at, compile: compile.clone(), files: scan.into() }));
        }
        Ok(compile)
    }
}

fn damaged(folder: &Path) -> Error {
    Error::new(format!("the files in {} are not those that were built", folder.display()))
}

impl Drop for BuildFolder {
    fn drop(&mut self) {
        if !self.is_kept() {
            // If this fails, the next daemon tries again.
            sys::remove_tree(&self.folder).ok();
        }
    }
}
