//! MultiPL-E and HumanEval-X. Except in Python, a sample and its tests are compiled as one program.

use std::sync::LazyLock;

use regex::Regex;

use super::epilogues::{self, Epilogue};
use super::{BenchmarkTask, CodeKind, scripts};
use crate::drivers;
use crate::import::package::language_named;
use crate::import::records::Record;
use crate::model::{Build, Digest, Mode, syntax_of};

/// What HumanEval-X includes before a solution in C++.
const CPP_HEADERS: &str = "stdlib.h algorithm math.h stdio.h vector string climits cstring iostream";
const PYTHON_IMPORTS: &str = "import math, re, sys, copy, datetime, itertools, collections, heapq, statistics, functools, \
    hashlib, string\nfrom typing import *\nfrom collections import *\n";

/// How a sample becomes the text that the tests follow.
#[derive(Clone)]
pub struct Joining {
    syntax: String,
    /// What goes before the prompt.
    start: String,
    /// How many braces the tests expect to be open.
    depth: usize,
    /// Go has its imports at the top, so it needs to know what the tests use.
    tests: String,
}

pub fn multipl_e(record: &Record) -> Result<BenchmarkTask, String> {
    let (name, prompt): (String, String) = (record.need("language")?, record.need("prompt")?);
    let tests: String = record.get("tests")?.map_or_else(|| record.need("test"), Ok)?;
    match language_named(&name).0.as_str() {
        "python" => scripts::of_prompt(record, prompt, tests, 15),
        "cpp" => joined(record, "cpp17".to_owned(), String::new(), prompt, &tests),
        other => joined(record, other.to_owned(), String::new(), prompt, &tests),
    }
}

pub fn human_eval_x(record: &Record) -> Result<BenchmarkTask, String> {
    let (prompt, tests): (String, String) = (record.need("prompt")?, record.need("test")?);
    let id = super::id(record)?.unwrap_or_default();
    let name = record.get("language")?.or(id.split_once('/').map(|(name, _)| name.to_owned()));
    let language = language_named(&name.ok_or("its task_id does not start with its language, as in CPP/0")?).0;
    match language.as_str() {
        "python" => {
            let mut task = scripts::of_prompt(record, prompt, tests, 15)?;
            if let Some(function) = &mut task.problem.judging.function {
                function.preamble = format!("{PYTHON_IMPORTS}{}\nnumpy = np\n", super::cases::LAZY_NUMPY);
                function.helpers = PYTHON_IMPORTS.to_owned();
            }
            (task.form.is_body_only, task.form.modules) = (true, vec!["numpy".to_owned()]);
            Ok(task)
        }
        "cpp" => {
            let includes = CPP_HEADERS.split(' ').map(|header| format!("#include <{header}>\n")).collect();
            joined(record, "cpp11".to_owned(), includes, prompt, &tests)
        }
        "rust" => joined(record, language, String::new(), prompt + &record.need::<String>("declaration")?, &tests),
        _ => joined(record, language, String::new(), prompt, &tests),
    }
}

fn joined(
    record: &Record,
    language: String,
    start: String,
    prompt: String,
    tests: &str,
) -> Result<BenchmarkTask, String> {
    // The program prints this after its last test. An exit status alone would pass a sample that exits early.
    let proof = format!("passed-{:.32}", Digest::of(tests.as_bytes()).hex());
    let syntax = syntax_of(&language).to_owned();
    let Epilogue { text, depth, files } = epilogues::with_proof(&syntax, tests, &proof)?;
    let mut task = BenchmarkTask::with_seconds(15);
    task.add_case(String::new(), proof, false);
    let files = files.into_iter().map(|(name, text)| (name.to_owned(), task.add_text(text.to_owned()))).collect();
    let judging = &mut task.problem.judging;
    judging.builds.insert(syntax.clone(), Build { append: format!("\n{text}\n"), files, ..Build::default() });
    (judging.languages, judging.weaker, task.problem.comparison) = (vec![syntax.clone()], true, Mode::Contains.into());
    let joining = Joining { syntax, start, depth, tests: text };
    let body = record.get::<String>("canonical_solution")?;
    task.solutions.extend(body.map(|body| joining.program(&prompt, &body, CodeKind::Completion)));
    (task.form.joining, task.form.language, task.form.prompt) = (Some(joining), Some(language), prompt);
    Ok(task)
}

impl Joining {
    pub fn program(&self, prompt: &str, code: &str, kind: CodeKind) -> String {
        static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
            [
                r"(?m)^(#include|import |using |use |<\?php)[^(\n]*$",
                r"(?m)^use (rand|regex|md5)[:;].*",
                r"(?m)^(package .*|import *(\([^)]*\)|.*))",
            ]
            .map(|pattern| Regex::new(pattern).expect("it is valid"))
        });
        let [import, rust_crate, go_header] = &*PATTERNS;
        let whole = match kind == CodeKind::Completion || !repeats_declaration(prompt, code) {
            true => format!("{prompt}{code}"),
            false => {
                let missing = import.find_iter(prompt).map(|it| it.as_str()).filter(|line| !code.contains(line.trim()));
                let class = prompt.lines().find(|line| ["class ", "object "].iter().any(|word| line.starts_with(word)));
                let class = class.filter(|line| !code.contains(line.trim_end_matches([' ', '{'])));
                missing.chain(class).chain([code]).collect::<Vec<_>>().join("\n")
            }
        };
        let whole = self.with_open_braces(self.without_main(whole));
        match self.syntax.as_str() {
            // These crates are not available. Every prompt names them, but few solutions use them.
            "rust" => rust_crate.replace_all(&whole, "").into_owned(),
            "go" => {
                let imports: String = go_header.find_iter(&whole).map(|it| it.as_str()).collect();
                let body = go_header.replace_all(&whole, "");
                drivers::go_header(&imports, &format!("{body}\n{}", self.tests)) + &body
            }
            _ => format!("{}{whole}", self.start),
        }
    }

    /// Renames a main function that the model has added as an example, because the tests bring their own.
    fn without_main(&self, code: String) -> String {
        static MAIN: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?-u)\b((?:int|void|fn|func|def)\s+[mM]ain)(\s*\()").expect("it is valid"));
        let may_clash = ["cpp", "csharp", "d", "go", "java", "rust", "scala"].contains(&self.syntax.as_str());
        if may_clash { MAIN.replace_all(&code, "${1}_of_the_sample$2").into_owned() } else { code }
    }

    /// Adds or removes closing braces at the end. A completion may have been cut at a stop token such as "\n}".
    fn with_open_braces(&self, mut code: String) -> String {
        static TOKENS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
            let string = r#""(\\.|[^"\\\n])*""#;
            [
                format!(r"[{{}}]|//.*|/\*(?s:.)*?\*/|{string}|'(\\.|[^'\\\n])'"),
                format!(r"(?m)[{{}}]|(^|[ \t])#.*|\\.|{string}|'[^'\n]*'"),
            ]
            .map(|pattern| Regex::new(&pattern).expect("it is valid"))
        });
        let tokens = match self.syntax.as_str() {
            "cpp" | "csharp" | "java" | "rust" | "scala" => &TOKENS[0],
            "bash" => &TOKENS[1],
            _ => return code,
        };
        let count = |brace: &str| tokens.find_iter(&code).filter(|token| token.as_str() == brace).count();
        let (opened, closed) = (count("{"), count("}") + self.depth);
        let closers: Vec<_> =
            tokens.find_iter(&code).filter(|token| token.as_str() == "}").map(|it| it.start()).collect();
        for position in closers.into_iter().rev().take(closed.saturating_sub(opened)) {
            code.remove(position);
        }
        code + &"\n}".repeat(opened.saturating_sub(closed))
    }
}

/// Whether the code declares the function with which the prompt ends, and so is more than that function's body.
pub(super) fn repeats_declaration(prompt: &str, code: &str) -> bool {
    let is_declaration = |line: &&str| {
        let line = line.trim_start();
        line.starts_with("sub ")
            || line.contains('(') && !["#", "//", "--", "my"].iter().any(|start| line.starts_with(start))
    };
    let Some(declaration) = prompt.lines().rfind(is_declaration) else { return true };
    let head = declaration.split(['(', '{', '=']).next().unwrap_or_default().trim().trim_end_matches("<- function");
    let (name, indent) =
        (head.split_whitespace().last().unwrap_or(head), declaration.len() - declaration.trim_start().len());
    // A recursive call is indented further than the declaration.
    code.lines().any(|line| line.len() - line.trim_start().len() <= indent && declares(line.trim(), name))
}

/// Tells a declaration of this name from a call, by what stands around the name.
fn declares(line: &str, name: &str) -> bool {
    static BEFORE_A_CALL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)[(=.$+]|<<|^(//|#|--|/?\*)|\b(return|print|puts|echo|assert|if)\b|\w$").expect("it is valid")
    });
    let Some((before, after)) = line.split_once(name) else { return false };
    let is_definition = after.contains('{') || after.trim_start().starts_with(['=', '<']);
    !after.starts_with(|it: char| it.is_alphanumeric() || it == '_')
        && !BEFORE_A_CALL.is_match(before)
        && (!before.is_empty() || is_definition)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_whole_function_is_told_from_a_body_and_from_an_example() {
        for (prompt, code, expected) in [
            ("function add(a, b){\n", "function add(a,b){ return a+b; }", true),
            ("function add(a, b){\n", "const add = (a,b) => a + b; // returns the sum", true),
            ("function add(a, b){\n", "const added = a + b;\nreturn added;\n}", false),
            ("function add(a, b){\n", "console.log(add(1, 2));\nadd(1, 2);", false),
            ("function add(a, b){\n", "return b ? add(a + 1, b - 1) : a;\n}", false),
            ("long add(long a) {\n", "std::vector<long> add(long a)\n{", true),
            ("long add(long a) {\n", "// add(1) is 1\nlong x = add(1);", false),
            ("add <- function(a) {\n", "add <- function(a) a", true),
            ("add() {\n", "add() {\n  echo 1\n}", true),
            ("def add(a)\n", "puts add(1)", false),
        ] {
            assert_eq!(super::repeats_declaration(prompt, code), expected, "{code}");
        }
    }
}
