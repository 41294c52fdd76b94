//! The judge's part in compiling Java: it names the sources beforehand, and finds the class to run afterwards.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use walkdir::WalkDir;

use super::recipe::Recipe;
use crate::error::{Context, Result};
use crate::model::{check_file_name, extension};
use crate::rules::java::{Class, class_to_run, public_type};
use crate::store::Blobs;
use crate::text::strip_bom;

/// The name of the class to run is written to this file.
const ENTRY: &str = "entry";

/// Removes BOMs, and names each source after its public class. javac refuses a source that starts with a BOM, or whose
/// public class is not named like its file. Many platforms name files by the submission's number.
pub fn prepare_sources(recipe: &Recipe, blobs: &Blobs, temporary: &Path) -> Result<Recipe> {
    let mut prepared = recipe.clone();
    for name in &recipe.sources {
        let source = recipe.files[name].read(blobs)?;
        let text = strip_bom(&source);
        if text.len() < source.len() {
            prepared.replace(name, text, temporary)?;
        }
        let file = public_type(text).map(|class| class + ".java");
        if let Some(file) = file.filter(|file| check_file_name(file).is_ok()) {
            prepared.rename(name, &Path::new(name).with_file_name(file).to_string_lossy());
        }
    }
    Ok(prepared)
}

/// Chooses the class to run among the class files in `folder`, and writes its name to `ENTRY`. Returns the message for
/// a compile error if no class can be run.
pub fn write_entry(folder: &Path, recipe: &Recipe) -> Result<Option<String>> {
    let mut classes = Vec::new();
    for entry in WalkDir::new(folder).sort_by_file_name() {
        let entry = entry.on("list", folder)?;
        if entry.file_type().is_file() && extension(&entry.file_name().to_string_lossy()) == Some("class") {
            classes.extend(Class::parse(&fs::read(entry.path()).on("read", entry.path())?));
        }
    }
    let (source, path) = (&recipe.entry, folder.join(ENTRY));
    Ok(Some(match class_to_run(&classes, &Path::new(source).file_stem().unwrap_or_default().to_string_lossy()) {
        None => {
            format!("{source} has no class to run: give it one class with a main method, or name that class Main\n")
        }
        Some(_) if path.is_dir() => format!("the judge needs the name `{ENTRY}`: give that package another name\n"),
        Some(class) => {
            let open_to_all = |()| fs::set_permissions(&path, Permissions::from_mode(0o644));
            return fs::write(&path, format!("{class}\n")).and_then(open_to_all).on("write", &path).map(|()| None);
        }
    }))
}
