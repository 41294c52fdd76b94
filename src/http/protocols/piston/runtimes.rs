//! Piston's names for the daemon's languages, and how a request chooses one.

use js_semver::{Range, Version};

use crate::http::protocols::snippet::{find_each, version_number};
use crate::service::{AvailableLanguage, Caller};

/// Each row has Piston's name and aliases, the daemon's languages in order of preference, and the versions that Piston has
/// offered. Clients have those versions written into them.
const RUNTIMES: &[(&str, &str, &str)] = &[
    ("bash sh", "bash", "5.1.0 5.2.0"),
    ("c gcc", "c", "10.2.0"),
    ("c++ cpp g++", "cpp17 cpp", "10.2.0"),
    ("csharp mono mono-csharp mono-c# mono-cs c# cs", "mono csharp", "6.12.0"),
    ("csharp.net csharp c# cs c#.net cs.net dotnet-csharp", "csharp", "5.0.201"),
    ("d gdc", "d", "10.2.0"),
    ("fortran f90", "fortran", "10.2.0"),
    ("go golang", "go", "1.16.2"),
    ("haskell hs", "haskell", "9.0.1"),
    ("java", "java", "15.0.2"),
    ("javascript js node-js node-javascript", "javascript", "15.10.0 16.3.0 18.15.0 20.11.1"),
    ("kotlin kt", "kotlin", "1.4.31 1.8.20"),
    ("lua", "lua", "5.4.2 5.4.4"),
    ("ocaml ml", "ocaml", "4.12.0"),
    ("pascal freepascal pp pas", "pascal", "3.2.0 3.2.2"),
    ("perl pl", "perl", "5.26.1 5.36.0"),
    ("php php8", "php", "8.0.2 8.2.3"),
    ("python py py3 python3 python3.10", "python-sci python", "3.5.10 3.9.1 3.9.4 3.10.0 3.11.0 3.12.0"),
    ("python2 py2", "python2", "2.7.18"),
    ("rscript r", "r", "4.1.1"),
    ("ruby rb ruby3", "ruby", "2.5.1 3.0.1"),
    ("rust rs", "rust", "1.50.0 1.56.1 1.62.0 1.63.0 1.65.0 1.68.2"),
    ("scala sc", "scala", "3.0.0 3.2.2"),
    ("sqlite3 sqlite sql", "sql", "3.36.0"),
    ("typescript ts node-ts tsc", "typescript", "4.2.3 5.0.3"),
];
/// Piston compiles these languages while it runs them.
const COMPILED_IN_THE_RUN: [&str; 2] = ["go", "java"];

pub struct Runtime {
    pub name: String,
    pub aliases: Vec<&'static str>,
    /// The version of the toolchain that is really used.
    pub version: Version,
    pub language: AvailableLanguage,
    pub has_compile_stage: bool,
    pistons_versions: &'static str,
}

impl Runtime {
    pub fn all(caller: &Caller) -> Vec<Self> {
        find_each(RUNTIMES, |row| Self::of_row(caller, row))
    }

    /// A name that Piston does not have is taken as one of the daemon's own ids.
    pub fn find(caller: &Caller, name: &str, range: &str) -> Option<Self> {
        let range = Range::parse(range).ok()?;
        let rows: Vec<_> = RUNTIMES.iter().filter(|(names, ..)| names.split(' ').any(|it| it == name)).collect();
        let own = rows.is_empty().then(|| caller.available_language([name])).flatten();
        let own = own.and_then(|language| Self::new(name, Vec::new(), "", language));
        rows.into_iter().filter_map(|row| Self::of_row(caller, row)).chain(own).find(|it| it.serves(&range))
    }

    fn of_row(caller: &Caller, &(names, ids, versions): &(&'static str, &str, &'static str)) -> Option<Self> {
        let mut names = names.split(' ');
        let (name, language) = (names.next()?, caller.available_language(ids.split(' '))?);
        // The language `csharp` is Mono on a host that has no .NET.
        let is_other_runtime = name == "csharp.net" && language.installation.version.starts_with("Mono");
        Self::new(name, names.collect(), versions, language).filter(|_| !is_other_runtime)
    }

    fn new(
        name: &str,
        aliases: Vec<&'static str>,
        pistons_versions: &'static str,
        language: AvailableLanguage,
    ) -> Option<Self> {
        let mut parts = version_number(&language).split('.').map(str::parse).chain(std::iter::repeat(Ok(0)));
        let version = Version::new(parts.next()?.ok()?, parts.next()?.ok()?, parts.next()?.ok()?);
        let has_compile_stage = !language.language.interpreted && !COMPILED_IN_THE_RUN.contains(&name);
        Some(Self { name: name.to_owned(), aliases, version, language, has_compile_stage, pistons_versions })
    }

    /// A toolchain also serves each version of Piston's that is not newer than itself.
    fn serves(&self, range: &Range) -> bool {
        let older =
            self.pistons_versions.split(' ').filter_map(|it| Version::parse(it).ok()).filter(|it| *it <= self.version);
        older.chain([self.version.clone()]).any(|version| range.satisfies(&version))
    }
}
