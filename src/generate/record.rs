//! The record of which files in a problem's folder were generated, and how files are written there.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::model::{Digest, is_plain_path};

/// The import ignores this file, because its name starts with a dot.
const FILE: &str = ".judged-build.json";

pub struct BuildRecord {
    folder: PathBuf,
    made: BTreeMap<String, MadeFile>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct MadeFile {
    /// The digest of everything that the file was made from.
    pub recipe: Digest,
    pub content: Digest,
    /// What an earlier build had left at the path. The file still has that content if this build was interrupted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaced: Option<Digest>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum GeneratedFileState {
    Missing,
    /// A build made the file, and no one has changed it since. It has no recipe if that build was interrupted.
    Made {
        recipe: Option<Digest>,
        content: Digest,
    },
    /// Someone else wrote or changed the file.
    Foreign,
}

impl BuildRecord {
    pub fn open(folder: PathBuf) -> Result<Self, String> {
        let path = folder.join(FILE);
        let made = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(BTreeMap::new()),
            read => read.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)),
        };
        Ok(Self { made: made.map_err(|error| format!("cannot read {}: {error}", path.display()))?, folder })
    }

    pub fn files(&self) -> impl Iterator<Item = (&String, &MadeFile)> {
        self.made.iter()
    }

    pub fn state(&self, path: &str) -> GeneratedFileState {
        let file = self.folder.join(path);
        match (fs::symlink_metadata(&file), self.made.get(path)) {
            (Err(error), _) if error.kind() == io::ErrorKind::NotFound => GeneratedFileState::Missing,
            (Ok(found), Some(made)) if found.is_file() && check_inside(&self.folder, path).is_ok() => {
                match File::open(&file).and_then(Digest::of_reader) {
                    Ok(content) if content == made.content => {
                        GeneratedFileState::Made { recipe: Some(made.recipe), content }
                    }
                    Ok(content) if Some(content) == made.replaced => GeneratedFileState::Made { recipe: None, content },
                    _ => GeneratedFileState::Foreign,
                }
            }
            _ => GeneratedFileState::Foreign,
        }
    }

    /// Records these files. Call this before writing them, so that an interrupted build still knows them as its own.
    pub fn save(&mut self, files: impl IntoIterator<Item = (String, MadeFile)>) -> Result<(), String> {
        let before = self.made.clone();
        self.made.retain(|path, _| self.folder.join(path).exists());
        self.made.extend(files);
        if self.made == before {
            return Ok(());
        }
        let text = serde_json::to_string_pretty(&self.made).map_err(|error| error.to_string())? + "\n";
        write(&self.folder, FILE, text.as_bytes())
    }
}

/// Replaces or creates a file in one step.
pub fn write(folder: &Path, path: &str, mut content: impl Read) -> Result<(), String> {
    let target = folder.join(path);
    let mut write = || {
        check_inside(folder, path)?;
        let parent = target.parent().unwrap_or(folder);
        fs::create_dir_all(parent)?;
        let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(parent)?;
        io::copy(&mut content, &mut file)?;
        io::Result::Ok(file.persist(&target).map(drop)?)
    };
    write().map_err(|error| format!("cannot write {}: {error}", target.display()))
}

/// A package chooses these paths, so a link among its folders must not lead a write to another place.
fn check_inside(folder: &Path, path: &str) -> io::Result<()> {
    let target = folder.join(path);
    let existing = target.ancestors().skip(1).find(|it| it.symlink_metadata().is_ok()).unwrap_or(folder);
    match is_plain_path(path) && existing.canonicalize()?.starts_with(folder.canonicalize()?) {
        true => Ok(()),
        false => Err(io::Error::other("it is outside the problem's folder")),
    }
}
