//! The source keeps to the map in `src/lib.rs`, and one name means one thing in it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use walkdir::WalkDir;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src");

/// Returns the text of each Rust file, with its path under `src`.
fn rust_files() -> impl Iterator<Item = (PathBuf, String)> {
    let files = WalkDir::new(SOURCE).into_iter().map(|entry| entry.unwrap().into_path());
    let files = files.filter(|file| file.extension().is_some_and(|extension| extension == "rs"));
    files.map(|file| (file.strip_prefix(SOURCE).unwrap().to_owned(), fs::read_to_string(&file).unwrap()))
}

#[test]
fn each_module_is_on_the_map_and_imports_only_from_those_below_it() {
    let lib = fs::read_to_string(Path::new(SOURCE).join("lib.rs")).unwrap();
    let map: Vec<_> = lib.lines().filter_map(|line| line.strip_prefix("//! | `")?.split('`').next()).collect();
    let declared: BTreeSet<_> = lib.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).collect();
    assert_eq!(map.iter().copied().collect::<BTreeSet<_>>(), declared);

    let (path_from_root, mut imports) = (Regex::new(r"\bcrate::(\w+|\{[^;]*\})").unwrap(), 0);
    for (file, text) in rust_files() {
        let top = Path::new(file.iter().next().unwrap()).with_extension("");
        let Some(row) = map.iter().position(|module| top == Path::new(module)) else { continue };
        for found in path_from_root.captures_iter(&text) {
            for name in found[1].split(|c: char| !c.is_alphanumeric()) {
                assert!(!map[..row].contains(&name), "{} imports from {name}, which is above it", file.display());
                imports += 1;
            }
        }
    }
    assert!(imports > map.len(), "no imports were found");
}

#[test]
fn no_two_types_have_the_same_name() {
    // A build without the feature `fleet` has stand-ins for the first two, and each layer may have its own of the others.
    let exceptions = ["AdoptError", "Fleet", "Error", "Result"];
    let declaration = r"(?m)^(?:(?:pub\S* )?(?:struct|enum|trait|type) |words! \{\n(?: +[/#].*\n)* +)([A-Z]\w*)";
    let (declaration, mut files_by_name) = (Regex::new(declaration).unwrap(), BTreeMap::<_, Vec<_>>::new());
    for (file, text) in rust_files() {
        for found in declaration.captures_iter(&text) {
            files_by_name.entry(found[1].to_owned()).or_default().push(file.clone());
        }
    }
    assert!(files_by_name.contains_key("Report") && files_by_name.contains_key("Role"), "the search misses types");
    files_by_name.retain(|name, files| files.len() > 1 && !exceptions.contains(&name.as_str()));
    assert!(files_by_name.is_empty(), "{files_by_name:#?}");
}
