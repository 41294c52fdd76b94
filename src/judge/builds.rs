//! The folders that programs are built in, and the bounded cache of those that are kept (docs/store.md).
//!
//! Nothing here is synced. A kept build is hashed before its first use, and again if its files
//! change, so one that a crash has damaged is only built again.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::scan::{Scan, Witness};
use crate::model::{CompileReport, Digest, Priority, Size};
use crate::sys::{self, Context, Error, Result, lock};

/// However small they are. Each costs a little at the daemon's start.
const MOST_KEPT: usize = 1_024;
/// What each file and folder counts for beside its content.
const ENTRY_SIZE: u64 = 1 << 10;
const MANIFEST: &str = "manifest.json";
/// How closely the next daemon knows when a build was last used.
const USE_NOTED_EVERY: Duration = Duration::from_secs(60);

type Turn = tokio::sync::Mutex<()>;

pub struct Builds {
    folder: PathBuf,
    kept: Mutex<HashMap<Digest, Kept>>,
    turns: Mutex<HashMap<(Digest, bool), Weak<Turn>>>,
}

/// It is removed once it is neither kept nor used.
pub struct Build {
    folder: PathBuf,
    is_kept: AtomicBool,
    /// Of its files, when they were last hashed.
    witness: Mutex<Witness>,
}

struct Kept {
    build: Arc<Build>,
    size: Size,
    used: SystemTime,
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    key: Digest,
    content: Digest,
    size: Size,
    compile: Option<CompileReport>,
}

impl Builds {
    /// Removes whatever is no whole build, and what does not fit in `room`.
    pub fn open(folder: PathBuf, room: Size) -> Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).on("create", &folder)?;
        let builds = Self { folder, kept: Mutex::default(), turns: Mutex::default() };
        for entry in fs::read_dir(&builds.folder).on("list", &builds.folder)?.flatten() {
            let build = Arc::new(Build::at(entry.path()));
            if let Ok((Manifest { key, size, .. }, _, used)) = build.manifest() {
                builds.insert(key, Kept { build, size, used });
            }
        }
        builds.fit_in(room);
        Ok(builds)
    }

    /// Runs that need the same build take turns, and all but the first find it done. A live run does
    /// not wait for a bulk one, since it would keep the slots from it.
    pub fn turn(&self, key: Digest, priority: Priority) -> Arc<Turn> {
        let mut turns = lock(&self.turns);
        turns.retain(|_, turn| turn.strong_count() > 0);
        let known = turns.entry((key, priority == Priority::Live)).or_default();
        let turn = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&turn);
        turn
    }

    pub fn start(&self) -> Result<Arc<Build>> {
        let folder = self.folder.join(Uuid::new_v4().simple().to_string());
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).on("create", &folder)?;
        Ok(Arc::new(Build::at(folder)))
    }

    /// With the report of the compile that made it. It blocks.
    pub fn find(&self, key: Digest) -> Option<(Arc<Build>, Option<CompileReport>)> {
        let build = lock(&self.kept).get_mut(&key).map(|kept| {
            kept.used = SystemTime::now();
            kept.build.clone()
        })?;
        match build.check(key) {
            Ok(compile) => Some((build, compile)),
            Err(error) => {
                tracing::warn!(%error, "building a program again");
                let gone = lock(&self.kept).remove(&key);
                gone.into_iter().for_each(Kept::let_go);
                None
            }
        }
    }

    /// Unless it alone is larger than `room`. It blocks.
    pub fn keep(&self, key: Digest, build: &Arc<Build>, compile: Option<CompileReport>, room: Size) -> Result<()> {
        let scan = Scan::of_own(build.program())?;
        let size = Size(scan.size().0 + ENTRY_SIZE * scan.count());
        if size <= room {
            let manifest = serde_json::to_vec(&Manifest { key, content: scan.digest(None)?, size, compile });
            fs::write(build.folder.join(MANIFEST), manifest.step("describe a build")?).step("keep a build")?;
            *lock(&build.witness) = scan.witness();
            self.insert(key, Kept { build: build.clone(), size, used: SystemTime::now() });
            self.fit_in(room);
        }
        Ok(())
    }

    /// Those that were used longest ago go. It blocks.
    pub fn fit_in(&self, room: Size) {
        let (mut gone, mut kept) = (Vec::new(), lock(&self.kept));
        while (kept.len() > MOST_KEPT || kept.values().map(|kept| kept.size.0).sum::<u64>() > room.0)
            && let Some((&oldest, _)) = kept.iter().min_by_key(|(_, kept)| kept.used)
        {
            gone.extend(kept.remove(&oldest));
        }
        drop(kept);
        gone.into_iter().for_each(Kept::let_go);
    }

    fn insert(&self, key: Digest, new: Kept) {
        new.build.is_kept.store(true, Ordering::Relaxed);
        let replaced = lock(&self.kept).insert(key, new);
        replaced.into_iter().for_each(Kept::let_go);
    }
}

impl Kept {
    fn let_go(self) {
        self.build.is_kept.store(false, Ordering::Relaxed);
    }
}

impl Build {
    /// The folder that the program's files go in. Whoever fills it makes it.
    pub fn program(&self) -> PathBuf {
        self.folder.join("program")
    }

    pub fn is_kept(&self) -> bool {
        self.is_kept.load(Ordering::Relaxed)
    }

    fn at(folder: PathBuf) -> Self {
        Self { folder, is_kept: false.into(), witness: Mutex::default() }
    }

    /// With its file, and when that was last touched.
    fn manifest(&self) -> io::Result<(Manifest, File, SystemTime)> {
        let (mut file, mut text) = (File::open(self.folder.join(MANIFEST))?, Vec::new());
        let used = file.read_to_end(&mut text).and_then(|_| file.metadata()?.modified())?;
        Ok((serde_json::from_slice(&text)?, file, used))
    }

    fn check(&self, key: Digest) -> Result<Option<CompileReport>> {
        let (manifest, file, used) = self.manifest().on("read the manifest of", &self.folder)?;
        let mut witness = lock(&self.witness);
        if !witness.holds() {
            let scan = Scan::of_own(self.program())?;
            if (key, scan.digest(None)?) != (manifest.key, manifest.content) {
                return Err(damaged(&self.folder));
            }
            *witness = scan.witness();
        }
        if used.elapsed().is_ok_and(|since| since > USE_NOTED_EVERY) {
            file.set_modified(SystemTime::now()).ok();
        }
        Ok(manifest.compile)
    }
}

fn damaged(folder: &Path) -> Error {
    Error(format!("the files in {} are not those that were built", folder.display()))
}

impl Drop for Build {
    fn drop(&mut self) {
        if !self.is_kept() {
            // The next daemon tries again.
            sys::remove_tree(&self.folder).ok();
        }
    }
}
