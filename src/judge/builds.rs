//! Compiled checkers, interactors and graders, kept in `judged.builds/` so that each is compiled once.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::SystemTime;

use tempfile::TempDir;
use walkdir::WalkDir;

use crate::model::{Digest, Priority};
use crate::sys::{Context, Result, lock};

/// Past this many, the one that was used longest ago goes.
const MOST_KEPT: usize = 512;

type Turn = tokio::sync::Mutex<()>;

pub struct Builds {
    /// Locked while it is read or changed.
    folder: Mutex<PathBuf>,
    temporary: PathBuf,
    turns: Mutex<HashMap<(Digest, bool), Weak<Turn>>>,
}

impl Builds {
    pub fn new(folder: PathBuf, temporary: PathBuf) -> Self {
        Self { folder: Mutex::new(folder), temporary, turns: Mutex::default() }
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

    /// Makes `into` a copy that outlasts the original's removal. `false` if there is no such build.
    pub fn take(&self, key: Digest, into: &Path) -> Result<bool> {
        let folder = lock(&self.folder);
        let kept = folder.join(key.hex());
        match File::open(&kept) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            opened => opened
                .and_then(|top| top.set_modified(SystemTime::now()))
                .and_then(|()| link_tree(&kept, into))
                .map(|()| true)
                .on("use the build", &kept),
        }
    }

    /// Its files are synced before it gets its name, so a crash cannot leave half of one.
    pub fn keep(&self, key: Digest, from: &Path) -> Result<()> {
        let keep = || {
            let holder = TempDir::new_in(&self.temporary)?;
            let draft = holder.path().join("new");
            link_tree(from, &draft)?;
            WalkDir::new(&draft).into_iter().try_for_each(|entry| File::open(entry?.path())?.sync_all())?;

            let folder = lock(&self.folder);
            DirBuilder::new().recursive(true).mode(0o700).create(&*folder)?;
            let used = |entry: fs::DirEntry| Some((entry.metadata().ok()?.modified().ok()?, entry.path()));
            let kept: Vec<_> = fs::read_dir(&*folder)?.flatten().filter_map(used).collect();
            if let Some((_, oldest)) = kept.iter().min().filter(|_| kept.len() >= MOST_KEPT) {
                fs::rename(oldest, holder.path().join("old"))?;
            }
            let target = folder.join(key.hex());
            if target.exists() { Ok(()) } else { fs::rename(draft, target) }
        };
        keep().step("keep a build")
    }
}

fn link_tree(from: &Path, into: &Path) -> io::Result<()> {
    for entry in WalkDir::new(from) {
        let entry = entry?;
        let target = into.join(entry.path().strip_prefix(from).map_err(io::Error::other)?);
        if entry.file_type().is_dir() {
            fs::create_dir(&target)
                .and_then(|()| fs::set_permissions(&target, fs::metadata(entry.path())?.permissions()))?;
        } else {
            fs::hard_link(entry.path(), &target).or_else(|_| fs::copy(entry.path(), &target).map(drop))?;
        }
    }
    Ok(())
}
