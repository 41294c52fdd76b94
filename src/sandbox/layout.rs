//! Which parts of the host a sandbox's root shows, each at its host path.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::{PROGRAM_FOLDER, WORK_FOLDER};
use crate::error::{Context, Error, Result};
use crate::model::Digest;

/// The kernel's own limit on symbolic links in one path.
const MAX_LINKS: usize = 40;

/// The folders of the locale that every program's `LANG` names. Even a static program loads it from there.
pub fn locale_folders() -> impl Iterator<Item = PathBuf> {
    ["/usr/lib/locale/C.utf8", "/usr/lib/locale/C.UTF-8"].into_iter().map(PathBuf::from).filter(|path| path.exists())
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    /// Identifies the state of the files. A bind mount keeps showing a file that has been replaced, so each state needs
    /// its own root. This field is first, so that two toolchains' layouts are told apart at once.
    pub stamp: Option<Digest>,
    pub(super) binds: BTreeSet<PathBuf>,
    pub(super) links: BTreeMap<PathBuf, PathBuf>,
    pub(super) hidden: BTreeSet<PathBuf>,
}

impl Layout {
    /// The layout shows the locale, the target of each path, and the symbolic links on the way. Missing paths are
    /// skipped. A hidden folder is empty, except for the shown paths inside it.
    pub fn new(shown: &[PathBuf], hidden: &[PathBuf], stamp: Option<Digest>) -> Result<Self> {
        let mut layout = Self { stamp, ..Self::default() };
        for path in shown.iter().filter(|path| path.exists()).cloned().chain(locale_folders()) {
            let target = layout.follow(Path::new("/"), &path, 0).on("resolve", &path)?;
            if target == Path::new("/tmp")
                || target.parent().is_none()
                || ["/proc", "/dev", WORK_FOLDER, PROGRAM_FOLDER].iter().any(|own| target.starts_with(own))
            {
                return Err(Error::new(format!("cannot mount {}: the sandbox has its own", target.display())));
            }
            layout.binds.insert(target);
        }
        let hidden: BTreeSet<_> = hidden.iter().filter_map(|path| path.canonicalize().ok()).collect();
        let binds: BTreeSet<_> = layout.binds.difference(&hidden).cloned().collect();
        // The nearest mount or hidden folder above a path decides whether that path is visible already.
        let is_visible = |path: &Path| {
            let nearest = path.ancestors().skip(1).find(|it| binds.contains(*it) || hidden.contains(*it));
            nearest.is_some_and(|it| binds.contains(it))
        };
        layout.binds = binds.iter().filter(|path| !is_visible(path)).cloned().collect();
        layout.links.retain(|path, _| !is_visible(path));
        layout.hidden = hidden.iter().filter(|path| is_visible(path)).cloned().collect();
        Ok(layout)
    }

    /// Returns whether a program can open this absolute path of the host.
    pub fn shows(&self, path: &Path) -> bool {
        let mut route = Self::default();
        let is_mounted = |path: &Path| self.binds.iter().any(|bind| path.starts_with(bind));
        path.components().all(|part| part != Component::ParentDir)
            && route.follow(Path::new("/"), path, 0).is_ok_and(|target| is_mounted(&target))
            && route.links.keys().all(|link| self.links.contains_key(link) || is_mounted(link))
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
                if depth == MAX_LINKS {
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
