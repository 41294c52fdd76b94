//! Finds the files that a path with `*` stands for.

use std::path::{Path, PathBuf};

use globset::Glob;

use crate::error::{Context, Error, Result};

/// Returns the existing files that match a pattern, in the order of their names. Only `*` is special in the pattern.
pub fn expand_stars(pattern: &str) -> Result<Vec<PathBuf>> {
    if pattern.contains("**") {
        return Err(Error::new(format!("the pattern {pattern} has `**`, but a `*` matches within one name only")));
    }
    let mut paths = vec![PathBuf::new()];
    for part in Path::new(pattern) {
        let pieces: Vec<_> = part.to_string_lossy().split('*').map(globset::escape).collect();
        if pieces.len() == 1 {
            paths.iter_mut().for_each(|path| path.push(part));
            continue;
        }
        let name = Glob::new(&pieces.join("*")).on("use the pattern", pattern)?.compile_matcher();
        let entries = paths.iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
        paths = entries.filter(|entry| name.is_match(entry.file_name())).map(|entry| entry.path()).collect();
    }
    paths.retain(|path| path.symlink_metadata().is_ok());
    paths.sort();
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_matches_within_one_name_and_no_other_character_is_special() {
        let folder = tempfile::tempdir().unwrap();
        for path in ["lib/a/cc", "lib/b/ld", "lib64/a/cc", "[x]{y}?/cc", "xy1/cc"] {
            std::fs::create_dir_all(folder.path().join(path)).unwrap();
        }
        for (pattern, expected) in [
            ("lib*", &["lib", "lib64"][..]),
            ("lib*/*/cc", &["lib/a/cc", "lib64/a/cc"]),
            ("[x]{y}?*/cc", &["[x]{y}?/cc"]),
            ("none/*", &[]),
        ] {
            let found = expand_stars(folder.path().join(pattern).to_str().unwrap()).unwrap();
            assert_eq!(found, expected.iter().map(|path| folder.path().join(path)).collect::<Vec<_>>(), "{pattern}");
        }
        assert!(expand_stars("/usr/**/cc").is_err());
    }
}
