//! The Kattis and ICPC problem package format, `legacy` and `2025-09`, with DOMjudge's extras.

mod data;
mod examples;
pub mod generators;
mod groups;
mod manifest;

use regex::bytes::{Captures, Regex};

use self::manifest::{Dialect, Manifest};
use super::package::languages_named;
use super::reader::Reader;
use super::tree::join;
use super::{Format, Lint, Package};
use crate::api::MAX_SOURCE;
use crate::model::Validator;
use crate::model::{ANY_LANGUAGE, Build, Convention, Digest, Files, Helper, Judging, Program, ScoreScale, extension};

/// An included file with one of these names becomes the program's entry point.
const DRIVERS: [&str; 6] = ["__main__.py", "main.py", "Main.java", "main.js", "main.rs", "main.go"];

pub fn read(reader: &mut Reader) -> Result<Package, String> {
    let (manifest, problem, timing) = manifest::read(reader)?;
    let format = if manifest.dialect == Dialect::Domjudge { Format::Domjudge } else { Format::Kattis };
    let mut package = Package { timing, ..Package::new(format, problem) };
    if let Some(folder) = ["static_validator", "static_validators"].into_iter().find(|it| reader.has_folder(it)) {
        return Err(format!("{}: static validators are not supported", reader.show(folder)));
    }
    read_output_validators(reader, &manifest, &mut package.problem.judging)?;
    read_includes(reader, &manifest, &mut package.problem.judging)?;
    generators::check_built(reader)?;
    data::read(reader, &manifest, &mut package)?;
    let judging = &mut package.problem.judging;
    if judging.groups.iter().any(|group| group.grader_arguments.is_some()) {
        match &programs_in(reader, "graders")?[..] {
            [only] => judging.grader = Some(Helper::new(manifest.program(reader, only)?, Convention::Kattis)),
            found => return Err(format!("{} must hold one grader, not {}", reader.show("graders"), found.len())),
        }
    }

    for folder in ["input_validators", "input_format_validators"] {
        let paths = programs_in(reader, folder).map_err(|error| reader.warn(Lint::Validator, error));
        for path in paths.unwrap_or_default() {
            match manifest.program(reader, &path) {
                Ok(program) => {
                    let convention =
                        if extension(&path) == Some("ctd") { Convention::Testlib } else { Convention::Kattis };
                    package.validators.push(Validator::new(path, program, convention));
                }
                Err(error) => reader.warn(Lint::Validator, error),
            }
        }
    }
    package.examples = examples::read(reader, &manifest)?;
    Ok(package)
}

fn read_output_validators(reader: &mut Reader, manifest: &Manifest, judging: &mut Judging) -> Result<(), String> {
    let paths = match reader.has_folder("output_validator") {
        // Some packages keep the program in a subfolder.
        true => match &reader.children("output_validator")[..] {
            [only] if reader.has_folder(&join("output_validator", only)) => vec![join("output_validator", only)],
            _ => vec!["output_validator".to_owned()],
        },
        false => programs_in(reader, "output_validators")?,
    };
    let is_custom =
        manifest.is_custom.unwrap_or(manifest.is_interactive || manifest.passes.is_some() || !paths.is_empty());
    match (&paths[..], is_custom) {
        ([], true) => return Err(format!("{} needs an output validator, and has none", reader.shown)),
        ([path, ..], false) => {
            return Err(format!("{} is there, but problem.yaml does not say `validation: custom`", reader.show(path)));
        }
        ([_, _, ..], _) if manifest.is_interactive => {
            return Err(format!("{} has more than one interactor", reader.shown));
        }
        _ => {}
    }
    let scores = match manifest.dialect {
        _ if !manifest.is_scoring => ScoreScale::Share,
        Dialect::Domjudge => ScoreScale::PointsAlways,
        Dialect::Legacy if manifest.gives_scores => ScoreScale::PointsRequired,
        Dialect::Legacy => ScoreScale::Share,
        Dialect::Modern if manifest.has_legacy_groups => ScoreScale::Points,
        Dialect::Modern => ScoreScale::Bounded,
    };
    for path in paths {
        let helper = Helper {
            scores,
            limits: manifest.validation_limits,
            ..Helper::new(manifest.program(reader, &path)?, Convention::Kattis)
        };
        if manifest.is_interactive { judging.interactor = Some(helper) } else { judging.checkers.push(helper) }
    }
    judging.passes = manifest.passes;
    Ok(())
}

fn read_includes(reader: &mut Reader, manifest: &Manifest, judging: &mut Judging) -> Result<(), String> {
    reader.under("include")?;
    for name in reader.children("include") {
        let path = join("include", &name);
        if !reader.has_folder(&path) {
            continue;
        }
        let files =
            reader.sources(&path, Reader::unix_file).and_then(|files| manifest.with_constants(reader, files))?;
        let is_default = name == "default";
        // The driver that is in the fewest folders starts the program.
        let rank = |path: &String| {
            let position = DRIVERS.iter().position(|driver| path.rsplit('/').next() == Some(driver))?;
            Some((path.matches('/').count(), position, path.clone()))
        };
        let entry = files.keys().filter(|_| !is_default).filter_map(rank).min().map(|(.., path)| path);
        let languages = if is_default { vec![ANY_LANGUAGE.to_owned()] } else { languages_named(&name) };
        let build = Build { files, entry, in_working_directory: true, ..Build::default() };
        judging.builds.extend(languages.into_iter().map(|language| (language, build.clone())));
    }
    Ok(())
}

/// Returns the path of each file or subfolder in `folder`, except for notes, templates, headers and compiled files.
fn programs_in(reader: &mut Reader, folder: &str) -> Result<Vec<String>, String> {
    reader.under(folder)?;
    let is_program = |name: &String| {
        !name.starts_with('-')
            && !name.starts_with("README")
            && !matches!(extension(name), Some("h" | "hpp" | "md" | "txt" | "template"))
    };
    let paths = reader.children(folder).into_iter().filter(is_program).map(|name| join(folder, &name));
    Ok(paths.filter(|path| reader.has_folder(path) || !reader.is_built(path)).collect())
}

impl Manifest {
    fn program(&self, reader: &mut Reader, path: &str) -> Result<Program, String> {
        let mut program = reader.program_with_headers(path)?;
        program.files = self.with_constants(reader, program.files)?;
        if program.language.is_none() && self.is_python_2(reader, &program.files) {
            reader.warn(
                Lint::Import,
                format!("{} is written in Python 2, so it needs a language python2 in the config", reader.show(path)),
            );
            program.language = Some("python2".to_owned());
        }
        Ok(program)
    }

    /// Guesses whether a program is in Python 2. In the legacy format `.py` once meant Python 2, and old packages rely
    /// on that.
    fn is_python_2(&self, reader: &Reader, files: &Files) -> bool {
        let rule = |pattern| Regex::new(pattern).expect("the patterns are valid");
        let no_code = rule(r#"(?s:""".*?"""|'''.*?''')|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|#.*"#);
        let only_in_2 = rule(r"(?m)^\s*print +[^\s(=]|\b(raw_input|xrange)\b");
        let defines_them = rule(r"\b(raw_input|xrange) *=|def (raw_input|xrange)\b|except NameError");
        files.iter().filter(|(name, _)| extension(name) == Some("py")).any(|(_, &content)| {
            let source = reader.content(content);
            let first = String::from_utf8_lossy(source.split(|&byte| byte == b'\n').next().unwrap_or_default());
            match first.starts_with("#!") {
                true if first.contains("python2") || first.contains("pypy2") => true,
                true if first.contains("python3") || first.contains("pypy3") => false,
                _ => {
                    let code = no_code
                        .replace_all(&source, |found: &Captures<'_>| if found[0].starts_with(b"#") { "" } else { "0" });
                    self.dialect == Dialect::Legacy && only_in_2.is_match(&code) && !defines_them.is_match(&code)
                }
            }
        })
    }

    fn with_constants(&self, reader: &mut Reader, files: Files) -> Result<Files, String> {
        let mut fill = |name: &str, content: Digest| {
            let own = if self.constants.is_empty() { Vec::new() } else { reader.content(content) };
            let filled = self.fill(&own).map_err(|error| format!("in {}, {name} {error}", reader.shown))?;
            if filled == own { Ok(content) } else { reader.put(name, &filled) }
        };
        files.into_iter().map(|(name, content)| fill(&name, content).map(|content| (name, content))).collect()
    }

    fn fill(&self, text: &[u8]) -> Result<Vec<u8>, String> {
        if self.constants.is_empty() {
            return Ok(text.to_vec());
        }
        let mut added = 0;
        let value = |found: &Captures<'_>| match self.constants.get(&*String::from_utf8_lossy(&found[1])) {
            Some(value) if added <= MAX_SOURCE.0 => {
                added += value.len() as u64;
                value.clone().into_bytes()
            }
            _ => found[0].to_vec(),
        };
        let filled =
            Regex::new(r"\{\{([A-Za-z0-9_.]+)\}\}").expect("it is valid").replace_all(text, value).into_owned();
        if added > MAX_SOURCE.0 {
            Err(format!("grows by more than {MAX_SOURCE} with its constants"))
        } else {
            Ok(filled)
        }
    }
}
