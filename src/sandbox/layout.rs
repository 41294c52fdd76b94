//! Which parts of the host a sandbox's root shows, each at its host path.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{PROGRAM_FOLDER, WORK_FOLDER};
use crate::model::Digest;
use crate::sys::{Context, Error, Result};

/// The kernel's own limit on symbolic links in one path.
const MOST_LINKS: usize = 40;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub(super) binds: BTreeSet<PathBuf>,
    pub(super) links: BTreeMap<PathBuf, PathBuf>,
    pub(super) hidden: BTreeSet<PathBuf>,
    /// A bind mount keeps showing a file that has been replaced, so each state of the files gets its own root.
    stamp: Option<Digest>,
}

impl Layout {
    /// Shows what each path leads to, and the links on the way there. Missing paths are passed over.
    pub fn new(shown: &[PathBuf], hidden: &[PathBuf], stamp: Option<Digest>) -> Result<Self> {
        let mut layout = Self { stamp, ..Self::default() };
        for path in shown.iter().filter(|path| path.exists()) {
            let target = layout.follow(Path::new("/"), path, 0).on("resolve", path)?;
            if target == Path::new("/tmp")
                || target.parent().is_none()
                || ["/proc", "/dev", WORK_FOLDER, PROGRAM_FOLDER].iter().any(|own| target.starts_with(own))
            {
                return Err(Error(format!("cannot mount {}: the sandbox has its own", target.display())));
            }
            layout.binds.insert(target);
        }
        let binds = layout.binds.clone();
        let inside_a_bind = |path: &Path| path.ancestors().skip(1).any(|parent| binds.contains(parent));
        layout.binds.retain(|path| !inside_a_bind(path));
        layout.links.retain(|path, _| !inside_a_bind(path));
        layout.hidden =
            hidden.iter().filter_map(|path| path.canonicalize().ok()).filter(|path| inside_a_bind(path)).collect();
        Ok(layout)
    }

    /// The mount that would show `path`, or a part of it.
    pub fn exposing(&self, path: &Path) -> Option<&Path> {
        self.binds.iter().map(PathBuf::as_path).find(|bind| path.starts_with(bind) || bind.starts_with(path))
    }

    fn follow(&mut self, from: &Path, path: &Path, depth: usize) -> io::Result<PathBuf> {
        let mut reached = from.to_owned();
        for component in path.components() {
            match component {
                Component::ParentDir => drop(reached.pop()),
                Component::CurDir => {}
                _ => reached.push(component),
            }
            if let Ok(target) = fs::read_link(&reached) {
                if depth == MOST_LINKS {
                    return Err(nix::Error::ELOOP.into());
                }
                self.links.insert(reached.clone(), target.clone());
                reached.pop();
                reached = self.follow(&reached, &target, depth + 1)?;
            }
        }
        Ok(reached)
    }
}
