//! The user's XDG folders for this program, and caches of small values and of keys in one of them.

use std::collections::HashSet;
use std::io::Write;
use std::path::PathBuf;
use std::{env, fs, io};

use crate::model::Digest;

/// Returns the folder `judged` inside the folder that an XDG variable names. If the variable has no absolute path,
/// `usual` in the home folder is used instead.
pub fn own_folder(variable: &str, usual: &str) -> Option<PathBuf> {
    let named = env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    named.or_else(|| Some(env::home_dir()?.join(usual))).map(|folder| folder.join("judged"))
}

pub fn read(kind: &str, key: Digest) -> Option<String> {
    fs::read_to_string(folder(kind)?.join(key.hex())).ok()
}

pub fn keep(kind: &str, key: Digest, text: &str) -> io::Result<()> {
    let folder = folder(kind).ok_or(io::ErrorKind::NotFound)?;
    let draft = fs::create_dir_all(&folder).and_then(|()| tempfile::NamedTempFile::new_in(&folder))?;
    fs::write(&draft, text).and_then(|()| Ok(draft.persist(folder.join(key.hex())).map(drop)?))
}

/// A cached set of keys. They share one file, because creating a file takes as long as judging a small case.
pub struct KeySet {
    file: Option<PathBuf>,
    /// The keys that the file had when it was opened.
    known: HashSet<Digest>,
}

impl KeySet {
    pub fn open(kind: &str) -> Self {
        let file = folder(kind).map(|folder| folder.join("keys"));
        let text = file.as_ref().and_then(|file| fs::read_to_string(file).ok()).unwrap_or_default();
        Self { file, known: text.lines().filter_map(|line| line.parse().ok()).collect() }
    }

    pub fn had(&self, key: Digest) -> bool {
        self.known.contains(&key)
    }

    pub fn add(&self, key: Digest) -> io::Result<()> {
        let file = self.file.as_ref().ok_or(io::ErrorKind::NotFound)?;
        if !file.exists() {
            file.parent().map_or(Ok(()), fs::create_dir_all)?;
        }
        // The line break comes first, so that a line which was cut short does not spoil this one.
        fs::File::options().create(true).append(true).open(file)?.write_all(format!("\n{key}").as_bytes())
    }
}

fn folder(kind: &str) -> Option<PathBuf> {
    Some(own_folder("XDG_CACHE_HOME", ".cache")?.join(kind))
}
