//! Asks the host where things are. Only the config's own scripts and programs run here.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use globset::Glob;

use super::template::Values;
use crate::error::{Context, Error, Result};

pub fn find_program(name: &str) -> Result<PathBuf> {
    let search = env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    // A relative entry would mean another folder in each working directory.
    let search = env::join_paths(env::split_paths(&search).filter(|folder| folder.is_absolute())).ok();
    which::which_in(name, search, "/")
        .map_err(|_| Error::new(format!("{name} is not installed, or not on the daemon's PATH")))
}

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

/// Runs a program, and parses the `name=value` lines that it prints. `what` names the program in an error.
pub fn ask(command: &mut Command, what: &str) -> Result<Values> {
    // The program runs in `/`, so that no project's rust-toolchain or .python-version file chooses the toolchain.
    let output = command.current_dir("/").stdin(Stdio::null()).output().step(format_args!("run {what}"))?;
    let failed = |how: String| Error::new(format!("{what} {how}: {}", String::from_utf8_lossy(&output.stderr).trim()));
    if !output.status.success() {
        return Err(failed(format!("ended with {}", output.status)));
    }
    let mut values = Values::default();
    for line in String::from_utf8_lossy(&output.stdout).lines() {
        match line.split_once('=') {
            Some((name, value)) if !value.is_empty() => values.add(name, value),
            _ => return Err(failed(format!("printed {line:?}, which is not name=value"))),
        }
    }
    Ok(values)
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
