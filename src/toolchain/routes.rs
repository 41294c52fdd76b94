//! The folder entries that the kernel looks up to resolve a path. A path leads somewhere else only if one of them changes,
//! or if a mount does.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Component, Path, PathBuf};

/// The kernel's own limit on symbolic links in one path.
const MAX_LINKS: usize = 40;

/// Each entry is a folder's real path, and a name in it.
#[derive(Default)]
pub struct PathEntries(pub BTreeSet<(PathBuf, OsString)>);

impl PathEntries {
    pub fn add(&mut self, path: &Path) {
        self.follow(PathBuf::from("/"), path, 0);
    }

    fn follow(&mut self, mut reached: PathBuf, path: &Path, depth: usize) -> PathBuf {
        for component in path.components() {
            match component {
                Component::ParentDir => drop(reached.pop()),
                Component::Normal(name) => {
                    self.0.insert((reached.clone(), name.to_owned()));
                    reached = match fs::read_link(reached.join(name)) {
                        Ok(target) if depth < MAX_LINKS => self.follow(reached, &target, depth + 1),
                        _ => reached.join(name),
                    };
                }
                other => reached.push(other),
            }
        }
        reached
    }
}
