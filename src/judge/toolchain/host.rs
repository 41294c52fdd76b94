//! Asks the host where things are. Only the config's own scripts and programs run here.

use std::collections::BTreeSet;
use std::env;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::Values;
use crate::sys::{Context, Error, Result};

/// What a dynamically linked program needs beside its libraries.
const LOADER_FILES: [&str; 3] = ["/etc/ld.so.cache", "/usr/lib/locale/C.utf8", "/usr/lib/locale/C.UTF-8"];

pub fn find_program(name: &str) -> Result<PathBuf> {
    let is_program = |path: &PathBuf| {
        path.is_absolute() && path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    let search = env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    let found = env::split_paths(&search).map(|folder| folder.join(name)).find(is_program);
    found.ok_or_else(|| Error(format!("{name} is not installed, or not on the daemon's PATH")))
}

/// Runs a `locate` script, and takes its `name=value` lines.
pub fn locate(script: &str) -> Result<Values> {
    let mut shell = Command::new("/bin/sh");
    // From the root folder, so that no project's rust-toolchain or .python-version chooses the toolchain.
    let output = shell.args(["-e", "-c", script]).current_dir("/").stdin(Stdio::null()).output().step("run /bin/sh")?;
    let failed =
        |how: String| Error(format!("its `locate` script {how}: {}", String::from_utf8_lossy(&output.stderr).trim()));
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

/// The shared libraries that these files load, the loader included.
pub fn libraries(files: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let is_elf = |path: &&PathBuf| {
        let mut magic = [0; 4];
        File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && &magic == b"\x7fELF"
    };
    // By their real paths, from which the loader resolves $ORIGIN, and with no LD_LIBRARY_PATH, as in the sandbox.
    let real = files.iter().filter(is_elf).filter_map(|path| path.canonicalize().ok());
    let listed =
        Command::new(find_program("ldd")?).args(real).env_clear().stdin(Stdio::null()).output().step("run ldd")?;
    let text = String::from_utf8_lossy(&listed.stdout);
    let paths = text.lines().filter_map(|line| line.rsplit_once(" (0x")?.0.rsplit("=> ").next().map(str::trim));
    Ok(paths.filter(|path| path.starts_with('/')).map(PathBuf::from).collect::<BTreeSet<_>>().into_iter().collect())
}

/// What a sandbox must show for programs that use these libraries: their whole folders, since a
/// runtime's own modules load others from there.
pub fn loader_mounts(libraries: &[PathBuf]) -> Vec<PathBuf> {
    let folders = libraries.iter().filter_map(|library| library.parent()).map(Path::to_owned);
    folders.chain(libraries.iter().cloned()).chain(LOADER_FILES.map(PathBuf::from)).collect()
}
