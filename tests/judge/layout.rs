//! The source keeps to the map in `src/lib.rs`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use regex::Regex;
use walkdir::WalkDir;

#[test]
fn each_module_is_on_the_map_and_imports_only_from_those_below_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = fs::read_to_string(source.join("lib.rs")).unwrap();
    let map: Vec<_> = lib.lines().filter_map(|line| line.strip_prefix("//! | `")?.split('`').next()).collect();
    let declared: BTreeSet<_> = lib.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).collect();
    assert_eq!(map.iter().copied().collect::<BTreeSet<_>>(), declared);

    let (path_from_root, mut imports) = (Regex::new(r"\bcrate::(\w+|\{[^;]*\})").unwrap(), 0);
    for file in WalkDir::new(&source).into_iter().map(|entry| entry.unwrap().into_path()) {
        let top = Path::new(file.strip_prefix(&source).unwrap().iter().next().unwrap_or_default()).with_extension("");
        let is_rust = file.extension().is_some_and(|extension| extension == "rs");
        let Some(row) = map.iter().position(|module| is_rust && top == Path::new(module)) else { continue };
        for found in path_from_root.captures_iter(&fs::read_to_string(&file).unwrap()) {
            for name in found[1].split(|c: char| !c.is_alphanumeric()) {
                assert!(!map[..row].contains(&name), "{} imports from {name}, which is above it", file.display());
                imports += 1;
            }
        }
    }
    assert!(imports > map.len(), "no imports were found");
}
