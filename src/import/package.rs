//! What a reader makes of a package: the problem, and all that `verify` can check it by.

use std::collections::BTreeMap;

use super::reader::Reader;
use super::{Contents, Expectation, Format};
use crate::api::MOST_CASES;
use crate::model::{ANY_LANGUAGE, Build, Case, Digest, Files, Problem, Program, StatedLimits, Time, extension, words};

pub struct Package {
    pub path: String,
    pub format: Format,
    /// With no CPU limit, if `timing` is to infer one.
    pub problem: Problem,
    pub timing: Timing,
    pub examples: Vec<Example>,
    /// The solution that has yet to show whether a function task can work by value.
    pub reference: Option<String>,
    pub validators: Vec<Validator>,
    /// For the validators, where the cases' inputs with no arguments will not do.
    pub inputs: Vec<Input>,
    /// For the checker.
    pub outputs: Vec<Output>,
    pub notices: Vec<Notice>,
    pub contents: Contents,
}

/// The format's rule for the time limit.
#[derive(Debug, Clone, Copy)]
pub struct Timing {
    /// If the package has no limit: what the slowest right solution's time is multiplied by.
    pub multiplier: Option<f64>,
    /// That is rounded up to a multiple of this.
    pub resolution: Time,
    /// A solution that is meant to be too slow should take this many times the limit.
    pub margin: f64,
    /// Without that margin there is no limit to infer.
    pub needs_margin: bool,
}

#[derive(Clone, Default)]
pub struct Example {
    /// Below `submissions/`, such as `accepted/a.py`.
    pub path: String,
    pub program: Program,
    /// The language to try first, because the format's own judge uses it.
    pub preferred: Option<&'static str>,
    /// It must meet them all. With none it has no label.
    pub label: Vec<Expectation>,
    /// It holds the build's `prepend` and `append` already.
    pub is_wrapped: bool,
}

pub struct Validator {
    pub name: String,
    pub program: Program,
    /// Its exit status for a valid input.
    pub valid: i32,
}

#[derive(Clone)]
pub struct Input {
    pub name: String,
    pub content: Digest,
    /// By the validator's name without its extension. The empty name stands for the others.
    pub arguments: BTreeMap<String, Vec<String>>,
    pub files: Files,
    pub is_valid: bool,
}

pub struct Output {
    pub case: Case,
    pub content: Digest,
    pub is_valid: bool,
}

words! {
    /// What a finding of `verify` is about.
    Lint {
        Orphan = "orphan",
        Duplicate = "duplicate_case",
        Crlf = "crlf",
        Encoding = "encoding",
        /// Something in the package that the import had to guess at, or leaves to the daemon's config.
        Import = "import",
        /// An example solution that cannot be read.
        Unreadable = "unreadable",
        InvalidInput = "invalid_input",
        Validator = "validator",
        Checker = "checker",
        CloseToLimit = "close_to_limit",
        TimeLimit = "time_limit",
        Solutions = "solutions",
    }
}

#[derive(Debug, Clone)]
pub struct Notice {
    pub kind: Lint,
    pub detail: String,
}

impl Default for Timing {
    fn default() -> Self {
        Self { multiplier: None, resolution: Time::from_secs(1), margin: 1.5, needs_margin: false }
    }
}

impl Package {
    pub(super) fn new(format: Format, problem: Problem) -> Self {
        let (path, timing, examples, validators, inputs, outputs, notices, contents) = Default::default();
        Self {
            path,
            format,
            problem,
            timing,
            examples,
            reference: None,
            validators,
            inputs,
            outputs,
            notices,
            contents,
        }
    }

    /// These formats' wall limits follow from their CPU limits, so a flag for the one must move the other.
    pub fn release_wall_limit(&mut self, flags: StatedLimits) {
        if flags.cpu.is_some() && [Format::Qingdao, Format::Domjudge].contains(&self.format) {
            self.problem.limits.wall = None;
        }
    }

    /// Many judges define it, and solutions read local files without it.
    pub(super) fn define_online_judge(&mut self) {
        let builds = &mut self.problem.judging.builds;
        builds.entry(ANY_LANGUAGE.to_owned()).or_default();
        builds.values_mut().for_each(|build: &mut Build| build.defines.push("ONLINE_JUDGE".to_owned()));
    }

    /// Takes over what the reader has gathered, and checks that the judge can follow the whole.
    pub(super) fn finish(mut self, mut reader: Reader) -> Result<Self, String> {
        let (problem, shown) = (&mut self.problem, &reader.shown);
        match problem.cases.len() {
            0 => return Err(format!("{shown} has no cases")),
            count if count > MOST_CASES => return Err(format!("{shown} has {count} cases; the most is {MOST_CASES}")),
            _ => {}
        }
        problem.limits.resolve().and_then(|_| problem.check()).map_err(|error| format!("in {shown}: {error}"))?;
        for Example { path, program, .. } in &self.examples {
            let is_file =
                program.files.len() == 1 && program.files.keys().all(|name| path.rsplit('/').next() == Some(name));
            let at = |name: &String| if is_file { path.clone() } else { format!("{path}/{name}") };
            for (name, content) in &program.files {
                problem.solutions.entry(at(name)).or_insert(*content);
            }
        }
        if self.inputs.is_empty() {
            let plain = |case: &Case| Input::new(case.name.clone(), case.input);
            self.inputs = problem.cases.iter().map(plain).collect();
        }
        for (paths, what) in [
            (std::mem::take(&mut reader.from_windows), "CRLF or a BOM, which the import takes out"),
            (std::mem::take(&mut reader.with_crlf), "CRLF, which programs will read as it is"),
        ] {
            let Some((first, others)) = paths.split_first() else { continue };
            let more = if others.is_empty() { String::new() } else { format!("; so do {} more inputs", others.len()) };
            reader.warn(Lint::Crlf, format!("{} has {what}{more}", reader.show(first)));
        }
        Ok(Self { path: reader.shown, notices: reader.notices, contents: reader.contents, ..self })
    }
}

impl Input {
    pub(super) fn new(name: String, content: Digest) -> Self {
        Self { name, content, arguments: BTreeMap::new(), files: Files::new(), is_valid: true }
    }
}

impl Reader {
    /// `None` for a stray binary, and for what cannot be read, which does not keep a problem from being judged.
    pub(super) fn example(&mut self, at: &str, path: String, label: Vec<Expectation>) -> Option<Example> {
        // They stay as they are, so that a review finds them by their content. But javac takes no BOM.
        let take = |reader: &mut Self, path: &str| match extension(path) {
            Some("java") if reader.start(path, 3) == super::contents::BOM => reader.unix_file(path),
            _ => reader.file(path),
        };
        let files = self.sources(at, take).map_err(|error| self.warn(Lint::Unreadable, error)).ok()?;
        let program = Program { files, ..Program::default() };
        (!program.files.is_empty()).then_some(Example { path, program, label, ..Example::default() })
    }

    /// An accepted solution that a document holds. `language` is as the document names it.
    pub(super) fn inline_example(&mut self, number: usize, language: &str, code: &str) -> Result<Example, String> {
        let program = self.inline_program(&format!("Solution{number}"), language, code)?;
        let path = format!("accepted/{}", program.files.keys().next().map_or("", String::as_str));
        Ok(Example { path, program, label: super::labels::of_folder("accepted"), ..Example::default() })
    }

    pub(super) fn inline_program(&mut self, stem: &str, language: &str, code: &str) -> Result<Program, String> {
        let (id, extension) = language_named(language);
        let name = format!("{stem}.{extension}");
        let files = [(name.clone(), self.put(&name, code.as_bytes())?)].into();
        Ok(Program { files, language: Some(id), entry: None })
    }
}

/// The judge's id and extension for a language as other systems name it. One that the judge lacks
/// keeps its name, so that a config can add it.
pub fn language_named(name: &str) -> (String, &'static str) {
    let name = name.trim().to_lowercase();
    let family = name.split(['.', ' ']).next().unwrap_or_default();
    let (id, extension) = match family {
        _ if ["python2", "python.2", "py.py2", "pypy2"].iter().any(|two| name.contains(two)) => ("python2", "py2"),
        _ if name.contains("pypy") => ("pypy", "py"),
        "c" | "clang" => ("c", "c"),
        "cpp" | "cc" | "c++" | "clang++" => ("cpp", "cpp"),
        "py" | "py3" | "python" | "python3" => ("python", "py"),
        "js" | "javascript" => ("javascript", "js"),
        "rs" | "rust" => ("rust", "rs"),
        "go" | "golang" => ("go", "go"),
        _ if family.trim_end_matches(|c: char| c.is_ascii_digit()) == "java" => ("java", "java"),
        _ => (family, "txt"),
    };
    (id.to_owned(), extension)
}

/// What another system allows for Python holds for both of the judge's.
pub(super) fn languages_named(name: &str) -> Vec<String> {
    let id = language_named(name).0;
    if id == "python" { vec![id, "pypy".to_owned()] } else { vec![id] }
}
