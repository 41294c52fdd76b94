//! Turns what a model has written into the program that is judged.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{TaskForm, joined, reply};
use crate::api::MAX_SOURCE;
use crate::import::records::{Record, lenient_string};
use crate::model::syntax_of;

/// The language that has the host's Python packages.
const WITH_PACKAGES: &str = "python-sci";
/// The modules of the standard library that solutions commonly import. The list does not have to be complete, because
/// any other module is in `WITH_PACKAGES` too. That language only starts more slowly.
const COMMON_MODULES: &str = "__future__ abc array ast base64 bisect builtins calendar cmath collections contextlib copy csv \
    dataclasses datetime decimal enum fractions functools gc hashlib heapq io itertools json math numbers operator os \
    pathlib queue random re resource shutil solution statistics string struct sys tempfile textwrap threading time types \
    typing unicodedata unittest warnings";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum CodeKind {
    /// A whole program.
    Solution,
    /// The text that follows the task's prompt.
    Completion,
    /// A model's raw reply, which has one of the other two in it.
    Response,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SampleCode {
    pub text: String,
    pub kind: CodeKind,
    /// Whether the text is in Markdown.
    pub is_reply: bool,
    /// Whether bad Unicode in the text has been replaced.
    is_damaged: bool,
}

#[derive(Clone, PartialEq)]
pub struct SampleProgram {
    pub code: String,
    pub language: String,
}

impl SampleCode {
    /// `value` is the JSON of a string in `record`.
    pub fn of(value: &str, kind: CodeKind, record: &Record) -> Result<Self, String> {
        let (text, is_damaged) = lenient_string(value)?;
        Ok(Self { text, kind, is_reply: kind == CodeKind::Response, is_damaged: is_damaged || record.is_damaged() })
    }

    /// Returns the code in the first of these fields that is not empty, or else in the first that the record has.
    pub fn in_fields(record: &Record, fields: &[(&str, CodeKind)]) -> Result<Option<Self>, String> {
        let present = || fields.iter().filter_map(|&(key, kind)| Some((key, kind, record.raw(key)?)));
        let found = present().find(|(.., value)| *value != "\"\"").or_else(|| present().next());
        found
            .map(|(key, kind, value)| Self::of(value, kind, record).map_err(|error| format!("{key}: {error}")))
            .transpose()
    }
}

impl SampleProgram {
    /// Returns the same program for a daemon that does not offer the language with packages.
    pub fn without_packages(&self) -> Option<Self> {
        (self.language == WITH_PACKAGES).then(|| Self { language: "python".to_owned(), ..self.clone() })
    }

    /// Returns a program that prints those of the modules that it could not import.
    pub fn finding_missing<'a>(modules: impl Iterator<Item = &'a String>, language: Option<&str>) -> Self {
        let names = serde_json::Value::from_iter(modules.cloned());
        let code = format!("import importlib.util\nprint(*(it for it in {names} if not importlib.util.find_spec(it)))");
        Self { code, language: language.unwrap_or(WITH_PACKAGES).to_owned() }
    }
}

impl TaskForm {
    /// `language` is the one that the sample or the user has named. An error says why the sample has no program, which
    /// is the sample's own failure.
    pub fn program(&self, sample: &SampleCode, language: Option<&str>) -> Result<SampleProgram, &'static str> {
        let syntax = syntax_of(language.or(self.language.as_deref()).unwrap_or("python"));
        let code = match sample.is_reply {
            true => reply::code(&sample.text, syntax, |code| self.is_defined_in(code))
                .ok_or("the reply ends while the model is still thinking")?,
            false => sample.text.clone(),
        };
        if sample.is_damaged && code.contains(char::REPLACEMENT_CHARACTER) {
            return Err("its code is not valid Unicode");
        }
        let code = match &self.joining {
            Some(joining) => joining.program(&self.prompt, &code, sample.kind),
            None => self.completed(code, sample.kind),
        };
        if code.len() as u64 > MAX_SOURCE.0 {
            return Err("its code is larger than a source may be");
        }
        Ok(SampleProgram { language: self.language_for(language, &code), code })
    }

    /// Whether the sample only continues a prompt.
    pub fn needs_prompt(&self, sample: &SampleCode) -> bool {
        match sample.kind {
            CodeKind::Solution => false,
            CodeKind::Completion => true,
            CodeKind::Response => reply::code(&sample.text, "python", |code| self.is_defined_in(code))
                .is_some_and(|code| is_indented(&code)),
        }
    }

    fn is_defined_in(&self, code: &str) -> bool {
        match self.joining {
            Some(_) => joined::repeats_declaration(&self.prompt, code),
            None => self.is_function && reply::defines_in_python(code, &self.names),
        }
    }

    pub(super) fn language_for(&self, named: Option<&str>, code: &str) -> String {
        let language = match (named, self.language.as_deref()) {
            // A task in C++11 keeps that standard if a sample only says that it is in C++.
            (Some(named), Some(own)) if named == syntax_of(own) => own,
            (named, own) => named.or(own).unwrap_or("python"),
        };
        if language == "python" && (self.uses_packages || uses_packages(code)) { WITH_PACKAGES } else { language }
            .to_owned()
    }

    fn completed(&self, code: String, kind: CodeKind) -> String {
        let defines = |name: &String| code.lines().any(|line| line.starts_with(&format!("def {name}(")));
        let is_redefined = !is_indented(&code) && self.names.iter().any(defines);
        let (prompt, future) = (&self.prompt, code.lines().filter(|line| line.starts_with("from __future__ import")));
        match kind {
            CodeKind::Solution => code,
            _ if prompt.is_empty() => code,
            CodeKind::Completion if self.is_body_only && !is_redefined => {
                let body = code.split_inclusive('\n').take_while(|line| line.trim().is_empty() || is_indented(line));
                format!("{prompt}{}", body.collect::<String>())
            }
            _ => {
                // The model has defined the function again, so the prompt's function needs a body to be valid.
                let needs_body = is_redefined && prompt.trim_end().ends_with(':');
                let prompt = if needs_body { format!("{} pass\n", prompt.trim_end()) } else { prompt.clone() };
                // Such an import is allowed only at the start of a file.
                let start: String = future.map(|line| format!("{line}\n")).collect();
                format!("{start}{prompt}{}", code.replace("from __future__ import", "# from __future__ import"))
            }
        }
    }
}

fn is_indented(text: &str) -> bool {
    text.trim_start_matches(['\n', '\r']).starts_with([' ', '\t'])
}

/// Whether Python code may need more than the standard library. Some formats import numpy as `np` for every solution.
pub(super) fn uses_packages(code: &str) -> bool {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [
            r"(?m-u)(?:^|[;:])[ \t]*(?:from +(\w+)[\w.]* +import|import +([\w., ]+))",
            r"(?-u)\b(np|numpy)\.\w|__import__\([\x22\x27](numpy|scipy|sympy|pandas|sortedcontainers)|def test_\w*\( *[a-rt-z]",
        ]
        .map(|pattern| Regex::new(pattern).expect("it is valid"))
    });
    let [import, implied] = &*PATTERNS;
    let is_other = |module: &str| {
        let name = module.split([' ', '.']).find(|word| !word.is_empty());
        name.is_some_and(|name| COMMON_MODULES.split(' ').all(|it| it != name))
    };
    let mut imported = import.captures_iter(code).filter_map(|found| Some(found.get(1).or(found.get(2))?.as_str()));
    imported.any(|list| list.split(',').any(is_other)) || implied.is_match(code)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_code_that_may_need_a_package_gets_the_packages() {
        for (code, expected) in [
            ("import sys, os.path as p\nfrom collections import numpy", false),
            ("import sys, sympy as s", true),
            ("def f():\n    from scipy.optimize import x", true),
            ("if 1: import sys; import pandas", true),
            ("print(np.sum([1]), inp.strip())", true),
            ("def test_a(self): inp.strip()", false),
            ("def test_a(capsys): pass", true),
        ] {
            assert_eq!(super::uses_packages(code), expected, "{code}");
        }
    }
}
