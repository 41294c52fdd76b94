//! The user's XDG folders for this program, and a cache of small values in one of them.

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

fn folder(kind: &str) -> Option<PathBuf> {
    Some(own_folder("XDG_CACHE_HOME", ".cache")?.join(kind))
}
