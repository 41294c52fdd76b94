//! Finds where a language's programs and packages are, without reading their content.

use std::path::PathBuf;
use std::process::Command;

use super::host;
use super::scan::StatSnapshot;
use super::template::Values;
use crate::error::{Error, Result};
use crate::model::{Language, Packages};

/// What a host has of a language.
#[derive(Clone, Default)]
pub struct Installation {
    pub version: String,
    /// The optional packages that are not installed.
    pub missing_packages: Vec<String>,
    /// The Debian packages that provide those. This is empty if the interpreter does not see Debian's packages.
    pub debian_packages: Vec<String>,
}

pub struct Located {
    /// This is the definition of the fallback, if the host has only that.
    pub language: Language,
    pub installation: Installation,
    pub values: Values,
    /// The files and folders of `identity`.
    pub parts: Vec<PathBuf>,
    pub packages: PackageFiles,
}

/// Where a language's Python packages are. This is empty for a language that has none.
#[derive(Default)]
pub struct PackageFiles {
    /// The files and folders of the packages and their dependencies.
    pub parts: Vec<PathBuf>,
    /// The folders that packages are installed in.
    pub site_folders: Vec<PathBuf>,
    /// The file that makes an interpreter use its virtual environment.
    pub settings: Vec<PathBuf>,
}

impl Located {
    /// This blocks, because it runs the language's `locate` script.
    pub fn find(language: &Language) -> Result<Self> {
        let mut required = language.requires.iter().map(|name| host::find_program(name)).collect::<Result<Vec<_>>>();
        if let Some(Packages::VirtualEnvironment(folder)) = &language.packages {
            if !folder.join("pyvenv.cfg").is_file() {
                return Err(Error::new(format!(
                    "{} is not a virtual environment: it has no pyvenv.cfg",
                    folder.display()
                )));
            }
            let others = language.requires.iter().skip(1).map(|name| host::find_program(name));
            required = [Ok(folder.join("bin/python"))].into_iter().chain(others).collect();
        }
        let (required, mut values) = (required?, Values::default());
        language.requires.iter().zip(&required).for_each(|(name, path)| values.add(name, path.display()));
        if let Some(script) = &language.locate {
            let mut shell = Command::new("/bin/sh");
            values
                .extend(host::ask(shell.args(["-e", "-c", script, "locate"]).args(&required), "its `locate` script")?);
        }
        let version = values.first("version").unwrap_or(&language.requires.join(", ")).to_owned();
        let mut installation = Installation { version, ..Installation::default() };
        let parts = if language.identity.is_empty() { required.clone() } else { values.paths(&language.identity)? };
        if let Some(missing) = parts.iter().find(|path| !path.is_absolute() || !path.exists()) {
            return Err(Error::new(format!("a part of it is missing: {}", missing.display())));
        }
        let packages = match required
            .first()
            .filter(|_| language.packages.is_some() || !language.optional_packages.is_empty())
        {
            Some(interpreter) => find_packages(Command::new(interpreter), language, &mut values, &mut installation)?,
            None => PackageFiles::default(),
        };
        let forks = language.forks && values.first("forks") != Some("no");
        Ok(Self { language: Language { forks, ..language.clone() }, installation, values, parts, packages })
    }

    /// Returns a snapshot that is no longer current when a part is replaced, or a package is installed or removed.
    pub fn stat_snapshot(&self) -> StatSnapshot {
        StatSnapshot::of_paths(self.parts.iter().chain(&self.packages.site_folders).cloned())
    }
}

fn find_packages(
    mut python: Command,
    language: &Language,
    values: &mut Values,
    installation: &mut Installation,
) -> Result<PackageFiles> {
    let (named, takes_all) = match &language.packages {
        Some(Packages::Named(names)) => (&names[..], false),
        packages => (&[][..], packages.is_some()),
    };
    let request = serde_json::json!({"named": named, "optional": language.optional_packages, "all": takes_all});
    // With `-S`, no `.pth` file runs here, outside the sandbox.
    let found = host::ask(
        python.args(["-I", "-S", "-c", include_str!("packages.py"), &request.to_string()]),
        "the search for its packages",
    )?;
    if let [_, ..] = found.all("python") {
        values.set("python", found.all("python"));
    }
    if let versions @ [_, ..] = found.all("found") {
        installation.version += &format!(" with {}", versions.join(", "));
    }
    (installation.missing_packages, installation.debian_packages) =
        (found.all("missing").to_vec(), found.all("debian").to_vec());
    let paths = |name| found.all(name).iter().map(PathBuf::from).collect();
    Ok(PackageFiles { parts: paths("part"), site_folders: paths("site"), settings: paths("settings") })
}
