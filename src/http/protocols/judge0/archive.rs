//! Unpacks a submission's `additional_files` in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Cursor, Read};

use zip::ZipArchive;

use crate::api::Content;
use crate::http::protocols::snippet::plain_path;
use crate::model::{Digest, MAX_FILES, Size, check_files};

pub const MAX_EXTRACTED: Size = Size::kib(10_240);

#[derive(Default)]
pub struct Unpacked {
    pub files: BTreeMap<String, Content>,
    pub folders: BTreeSet<String>,
}

/// The sizes that the archive states are not trusted.
pub fn unpack(zip: &[u8]) -> Result<Unpacked, String> {
    let unreadable = |error: &dyn ToString| format!("is not a zip file that can be read: {}", error.to_string());
    let too_large = || format!("is larger than {} KB, packed or unpacked", MAX_EXTRACTED.0 >> 10);
    if zip.len() as u64 > MAX_EXTRACTED.0 {
        return Err(too_large());
    }
    let mut archive = ZipArchive::new(Cursor::new(zip)).map_err(|error| unreadable(&error))?;
    if archive.len() > 2 * MAX_FILES {
        return Err(format!("has more than {MAX_FILES} files"));
    }
    let (mut files, mut folders, mut room) = (BTreeMap::new(), BTreeSet::new(), MAX_EXTRACTED.0);
    for index in 0..archive.len() {
        let (entry, mut bytes) = (archive.by_index(index).map_err(|error| unreadable(&error))?, Vec::new());
        let path = plain_path(&entry.name().map_err(|error| unreadable(&error))?.replace('\\', "/"));
        if entry.is_symlink() {
            return Err(format!("has the symbolic link {path:?}, but may have only files and folders"));
        }
        if entry.is_dir() {
            folders.extend(Some(path).filter(|path| !path.is_empty()));
        } else {
            let length = entry.take(room + 1).read_to_end(&mut bytes).map_err(|error| unreadable(&error))?;
            room = room.checked_sub(length as u64).ok_or_else(too_large)?;
            files.insert(path, Content::Bytes(bytes.into()));
        }
    }
    let names = files.keys().map(|path| (path.clone(), Digest::of(b""))).collect();
    check_files(&names, None)
        .map(|()| Unpacked { files, folders })
        .map_err(|error| format!("cannot be unpacked: {error}"))
}
