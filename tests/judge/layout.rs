//! The source keeps to the map in `src/lib.rs`, and one name means one thing in it.

use std::collections::{BTreeMap, BTreeSet};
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

#[test]
fn no_two_types_have_the_same_name() {
    // A build without the feature `fleet` has stand-ins for the first two, and each layer may have its own of the others.
    let exceptions = ["AdoptError", "Fleet", "Error", "Result"];
    let declaration = r"(?m)^(?:(?:pub\S* )?(?:struct|enum|trait|type) |words! \{\n(?: +[/#].*\n)* +)([A-Z]\w*)";
    let (declaration, mut files_by_name) = (Regex::new(declaration).unwrap(), BTreeMap::<_, Vec<_>>::new());
    for file in WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).into_iter().map(|it| it.unwrap().into_path())
    {
        if file.extension().is_some_and(|extension| extension == "rs") {
            for found in declaration.captures_iter(&fs::read_to_string(&file).unwrap()) {
                files_by_name.entry(found[1].to_owned()).or_default().push(file.clone());
            }
        }
    }
    assert!(files_by_name.contains_key("Report") && files_by_name.contains_key("Role"), "the search misses types");
    files_by_name.retain(|name, files| files.len() > 1 && !exceptions.contains(&name.as_str()));
    assert!(files_by_name.is_empty(), "{files_by_name:#?}");
}
