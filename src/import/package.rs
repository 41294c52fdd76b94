//! An imported package: the problem, and everything that `verify` can use to check it.

use std::collections::{BTreeMap, HashSet};

use super::notice::{Lint, Notice};
use super::reader::Reader;
use super::{Contents, Expectation, Format};
use crate::api::MAX_CASES;
use crate::model::Validator;
use crate::model::{ANY_LANGUAGE, Build, Case, Digest, Files, Problem, Program, StatedLimits, Time, extension};
use crate::text::BOM;
use regex::Regex;
use std::sync::LazyLock;

pub struct Package {
    pub path: String,
    pub format: Format,
    /// The problem has no CPU limit if one has to be inferred with `timing`.
    pub problem: Problem,
    pub timing: Timing,
    pub examples: Vec<Example>,
    /// The source of a function task's reference solution. It still has to be run, to decide whether the task can work
    /// by value.
    pub reference: Option<super::reference::Reference>,
    /// These have arguments for the invalid inputs too. `problem` has no validators, because a run does not need them.
    pub validators: Vec<Validator>,
    /// The inputs for the validators. Unless the format supplies them, they are the cases' inputs, with no arguments.
    pub inputs: Vec<Input>,
    /// Valid and invalid outputs for testing the checker.
    pub outputs: Vec<Output>,
    pub notices: Vec<Notice>,
    pub contents: Contents,
}

/// The format's rule for the time limit.
#[derive(Debug, Clone, Copy)]
pub struct Timing {
    /// The inferred limit is the time of the slowest correct solution, multiplied by this. It is `None` if no limit has
    /// to be inferred.
    pub multiplier: Option<f64>,
    /// The inferred limit is rounded up to a multiple of this.
    pub resolution: Time,
    /// A solution that is meant to be too slow should take this many times the limit.
    pub margin: f64,
    /// Whether the inference fails if such a solution does not reach that margin.
    pub needs_margin: bool,
}

#[derive(Clone, Default)]
pub struct Example {
    /// The path below `submissions/`, such as `accepted/a.py`.
    pub path: String,
    pub program: Program,
    /// The language to try first, because the format's own judge uses it.
    pub preferred: Option<&'static str>,
    /// The solution must meet all of these expectations. If there are none, it has no label.
    pub label: Vec<Expectation>,
    /// Whether the source already contains the build's `prepend` and `append` code.
    pub is_wrapped: bool,
}

#[derive(Clone)]
pub struct Input {
    pub name: String,
    pub content: Digest,
    /// The arguments for each validator, keyed by its name without the extension. The empty key is the default for all
    /// other validators.
    pub arguments: BTreeMap<String, Vec<String>>,
    /// If this is set, no other validator checks the input.
    pub only_validator: Option<String>,
    pub files: Files,
    pub is_valid: bool,
}

pub struct Output {
    pub case: Case,
    pub content: Digest,
    pub is_valid: bool,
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

    /// Returns the problem as it is stored, which is with its validators.
    pub fn problem_to_store(&self) -> Problem {
        let (mut validators, cases) = (self.validators.clone(), self.problem.cases.iter().map(|case| &case.name));
        let other_inputs = &self.inputs.iter().map(|input| &input.name).collect::<HashSet<_>>() - &cases.collect();
        for validator in &mut validators {
            validator.arguments.retain(|name, _| !other_inputs.contains(name));
            validator.skipped.retain(|name| !other_inputs.contains(name));
        }
        Problem { validators, ..self.problem.clone() }
    }

    /// Removes the package's wall limit if `--cpu` is given. In these formats the wall limit is derived from the CPU
    /// limit, so it has to change too.
    pub fn release_wall_limit(&mut self, flags: StatedLimits) {
        if flags.cpu.is_some() && [Format::Qingdao, Format::Domjudge].contains(&self.format) {
            self.problem.limits.wall = None;
        }
    }

    /// Defines the macro `ONLINE_JUDGE`, as many judges do. Without it, some solutions read local files.
    pub(super) fn define_online_judge(&mut self) {
        let builds = &mut self.problem.judging.builds;
        builds.entry(ANY_LANGUAGE.to_owned()).or_default();
        builds.values_mut().for_each(|build: &mut Build| build.defines.push("ONLINE_JUDGE".to_owned()));
    }

    /// Takes the notices and contents that the reader has collected, and checks that the judge supports the whole
    /// problem.
    pub(super) fn finish(mut self, mut reader: Reader) -> Result<Self, String> {
        let (problem, shown) = (&mut self.problem, &reader.shown);
        match problem.cases.len() {
            0 => return Err(format!("{shown} has no cases")),
            count if count > MAX_CASES => return Err(format!("{shown} has {count} cases; the most is {MAX_CASES}")),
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
        for validator in &mut self.validators {
            let file = validator.name.rsplit('/').next().unwrap_or_default();
            let keys = [file, file.rsplit_once('.').map_or(file, |(stem, _)| stem), ""];
            let own = |input: &Input| {
                let arguments = keys.iter().find_map(|key| input.arguments.get(*key))?;
                (!arguments.is_empty()).then(|| (input.name.clone(), arguments.clone()))
            };
            // A Checktestdata script has no way to read arguments.
            if extension(file) != Some("ctd") {
                validator.arguments.extend(self.inputs.iter().filter_map(own));
            }
            let is_for_another =
                |input: &&Input| input.only_validator.as_ref().is_some_and(|it| !keys.contains(&&**it));
            validator.skipped.extend(self.inputs.iter().filter(is_for_another).map(|input| input.name.clone()));
        }
        let is_unchecked = |input: &&Input| self.validators.iter().all(|it| it.skipped.contains(&input.name));
        if let Some((name, only)) =
            self.inputs.iter().filter(is_unchecked).find_map(|it| Some((&it.name, it.only_validator.as_ref()?)))
        {
            reader.warn(
                Lint::Validator,
                format!("in {}: {name} names the validator {only}, which is missing", reader.shown),
            );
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
    pub fn new(name: String, content: Digest) -> Self {
        Self { name, content, arguments: BTreeMap::new(), only_validator: None, files: Files::new(), is_valid: true }
    }
}

impl Reader {
    /// Reads an example solution. Returns `None` for a compiled file, or for a solution that cannot be read. Neither
    /// stops the problem from being judged.
    pub(super) fn example(&mut self, at: &str, path: String, label: Vec<Expectation>) -> Option<Example> {
        // Sources are not converted, so that a review can find them by their content. The exception is a Java file with
        // a BOM, which javac refuses.
        let take = |reader: &mut Self, path: &str| match extension(path) {
            Some("java") if reader.start(path, 3) == BOM => reader.unix_file(path),
            _ => reader.file(path),
        };
        let files = self.sources(at, take).map_err(|error| self.warn(Lint::Unreadable, error)).ok()?;
        let program = Program { files, ..Program::default() };
        (!program.files.is_empty()).then_some(Example { path, program, label, ..Example::default() })
    }

    /// Builds an accepted solution from code inside a document. `language` is the name that the document uses.
    pub(super) fn inline_example(&mut self, number: usize, language: &str, code: &str) -> Result<Example, String> {
        let program = self.inline_program(&format!("Solution{number}"), language, code)?;
        let path = format!("accepted/{}", program.files.keys().next().map_or("", String::as_str));
        Ok(Example { path, program, label: super::labels::of_folder("accepted"), ..Example::default() })
    }

    pub(super) fn inline_program(&mut self, stem: &str, language: &str, code: &str) -> Result<Program, String> {
        let name = format!("{stem}.{}", language_named(language).1);
        let files = [(name.clone(), self.put(&name, code.as_bytes())?)].into();
        Ok(Program { files, language: Some(variant_named(language)), entry: None })
    }
}

/// Translates another system's name for a language into the judge's language id and file extension. An unknown language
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
        "ts" => ("typescript", "ts"),
        "cs" | "c#" => ("csharp", "cs"),
        "pl" => ("perl", "pl"),
        "rb" => ("ruby", "rb"),
        "sh" => ("bash", "sh"),
        "rs" | "rust" => ("rust", "rs"),
        "go" | "golang" | "go_test" => ("go", "go"),
        _ if family.trim_end_matches(|c: char| c.is_ascii_digit()) == "java" => ("java", "java"),
        _ => (family, "txt"),
    };
    (id.to_owned(), extension)
}

/// Returns the id of the language to compile a program in. That is a variant if the name declares a standard of C++, as
/// Polygon's `cpp.g++17` and Hydro's `cc.cc14o2` do.
pub(super) fn variant_named(name: &str) -> String {
    static STANDARD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)(?:\+\+|cpp|cc|ms20)(98|11|14|17|23)(?:o2)?$").expect("it is valid"));
    let (id, name) = (language_named(name).0, name.trim().to_lowercase());
    match STANDARD.captures(&name).filter(|_| id == "cpp") {
        Some(found) => id + &found[1],
        None => id,
    }
}

/// Returns the ids of all the languages that a name covers. Another system's Python covers both `python` and `pypy`.
pub(super) fn languages_named(name: &str) -> Vec<String> {
    let id = language_named(name).0;
    if id == "python" { vec![id, "pypy".to_owned()] } else { vec![id] }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_declared_standard_chooses_its_variant() {
        for (name, id) in [
            ("cpp.g++", "cpp"),
            ("cpp.g++11", "cpp11"),
            ("cpp.g++17", "cpp17"),
            ("cpp.ms2017", "cpp17"),
            ("cpp.msys2-mingw64-9-g++17", "cpp17"),
            ("cpp.gcc11-64-winlibs-g++20", "cpp"),
            ("cpp.gcc14-64-msys2-g++23", "cpp23"),
            ("cc.cc98", "cpp98"),
            ("cc.cc14o2", "cpp14"),
            ("c.gcc11", "c"),
            ("java11", "java"),
        ] {
            assert_eq!(variant_named(name), id, "{name}");
        }
    }
}
