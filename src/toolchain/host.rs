//! Asks the host where things are. Only the config's own scripts and programs run here.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use super::template::Values;
use crate::error::{Context, Error, Result};

pub fn find_program(name: &str) -> Result<PathBuf> {
    let search = env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    // A relative entry would mean another folder in each working directory.
    let search = env::join_paths(env::split_paths(&search).filter(|folder| folder.is_absolute())).ok();
    which::which_in(name, search, "/")
        .map_err(|_| Error::new(format!("{name} is not installed, or not on the daemon's PATH")))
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
