//! The formats whose tests are Python code: HumanEval, MBPP, LeetCodeDataset, KodCode and BigCodeBench.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::BenchmarkTask;
use crate::import::package::language_named;
use crate::import::records::Record;
use crate::model::{Function, Size};

struct Patterns {
    /// A function that takes the candidate, such as `check`.
    checker: Regex,
    call_of_check: Regex,
    import: Regex,
    /// What the harness counts as one test.
    test: Regex,
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    let [checker, call_of_check, import, test] = [
        r"(?m-u)^def +(?:(check) *\(|(\w+) *\( *candidate *\))",
        r"(?m-u)^(?:    )?check\((\w+)",
        r"(?m)^(?:import|from) [^(\n]*(?:\([^)]*\))?",
        r"(?m-u)^ *(?:async )?def test\w*\((?:self)?\)|^(    )?assert[ (]+[a-zA-S]",
    ]
    .map(|pattern| Regex::new(pattern).expect("it is valid"));
    Patterns { checker, call_of_check, import, test }
});

pub fn human_eval(record: &Record) -> Result<BenchmarkTask, String> {
    if let Some(language) = record.get::<String>("language")?.filter(|name| language_named(name).0 != "python") {
        return Err(format!("its tests are in {language}, and those of a function task must be in Python"));
    }
    let entry: String = record.need("entry_point")?;
    if entry.contains("().") {
        return leet_code(record);
    }
    let script = with_check(record.need("test")?, &entry);
    // HumanEval+ has this function when its tests are written out.
    let task = if script.contains("def assertion(") { with_evalplus_limits() } else { BenchmarkTask::with_seconds(3) };
    with_prompt(task, record, entry, record.get("prompt")?.unwrap_or_default(), script)
}

/// Reads a task like HumanEval's whose script calls `check` itself.
pub fn of_prompt(record: &Record, prompt: String, script: String, seconds: u64) -> Result<BenchmarkTask, String> {
    let called = PATTERNS.call_of_check.captures(&script).map(|call| call[1].to_owned());
    let entry = record.get("entry_point")?.or(called.clone()).ok_or("its tests never call check with the function")?;
    let script = if called.is_some() { script } else { with_check(script, &entry) };
    with_prompt(BenchmarkTask::with_seconds(seconds), record, entry, prompt, script)
}

pub fn big_code_bench(record: &Record) -> Result<BenchmarkTask, String> {
    let (entry, prompt) = (record.need("entry_point")?, record.need("complete_prompt")?);
    let mut task = with_prompt(BenchmarkTask::with_seconds(240), record, entry, prompt, record.need("test")?)?;
    (task.problem.limits.memory, task.problem.limits.pids) = (Some(Size::mib(2048)), Some(128));
    let start = record.get::<String>("code_prompt")?.map(|start| start + "\n    pass\n").unwrap_or_default();
    if let Some(function) = &mut task.problem.judging.function {
        // A sandbox has no network, so a test that waits for a connection would wait for ever.
        function.helpers = "import os, socket, sys\nsocket.setdefaulttimeout(10)".to_owned();
        function.preamble = format!("import os, sys\n{start}");
    }
    let libraries = record.nested("libs")?.unwrap_or_default();
    task.form.modules = libraries.split(['\'', '"']).skip(1).step_by(2).map(String::from).collect();
    Ok(task)
}

fn with_prompt(
    mut task: BenchmarkTask,
    record: &Record,
    entry: String,
    prompt: String,
    script: String,
) -> Result<BenchmarkTask, String> {
    let body: Option<String> = record.get("canonical_solution")?;
    let others = needed_names(body.as_deref().unwrap_or_default(), &prompt, &script);
    let names = [entry.clone()].into_iter().chain(others.into_iter().filter(|name| *name != entry)).collect();
    task.add_script(script)?;
    task.solutions.extend(body.map(|body| format!("{prompt}{body}")));
    task.problem.judging.function = Some(Function { names, prompt, ..Function::default() });
    Ok(task)
}

/// Reads a task of LeetCodeDataset. Its prompt has the imports and the classes of nodes, for both sides.
pub fn leet_code(record: &Record) -> Result<BenchmarkTask, String> {
    let (entry, prompt): (String, String) = (record.need("entry_point")?, record.need("prompt")?);
    // This format repeats its tests as a list. An object has the tests of another format.
    if record.nested("input_output")?.is_some_and(|tests| !tests.trim_start().starts_with('[')) {
        return Err("its field input_output would not be run beside test: remove one of them".into());
    }
    let mut task = BenchmarkTask::with_seconds(3);
    task.add_script(with_check(record.need("test")?, &entry))?;
    task.solutions.extend(record.get::<String>("completion")?);
    let names = Vec::from_iter(entry.split('(').next().map(String::from));
    task.problem.judging.function =
        Some(Function { names, helpers: prompt.clone(), preamble: prompt, ..Function::default() });
    Ok(task)
}

pub fn kod_code(record: &Record) -> Result<BenchmarkTask, String> {
    let script: String = record.get("test_code")?.map_or_else(|| record.need("test"), Ok)?;
    let Some(code) = record.get::<String>("solution")? else { return of_script(script, String::new()) };
    // With `from solution import *`, the tests also get what the reference solution imports.
    let helpers = PATTERNS.import.find_iter(&code).map(|import| format!("{}\n", import.as_str())).collect();
    let (mut task, names) = (BenchmarkTask::with_seconds(30), needed_names(&code, "", &script));
    task.add_script(script)?;
    task.problem.judging.function = Some(Function { names, helpers, ..Function::default() });
    task.solutions.push(code);
    Ok(task)
}

/// Reads tests that come with no prompt and no reference. `imports` is what both sides can use without importing it.
pub fn of_script(mut script: String, imports: String) -> Result<BenchmarkTask, String> {
    let names = Vec::from_iter(PATTERNS.call_of_check.captures(&script).map(|call| call[1].to_owned()));
    if names.is_empty() && !script.contains("solution import") && !script.contains("import solution") {
        script.insert_str(0, "from solution import *\n");
    }
    let mut task = BenchmarkTask::with_seconds(30);
    task.add_script(script)?;
    task.problem.judging.function =
        Some(Function { names, helpers: imports.clone(), preamble: imports, ..Function::default() });
    Ok(task)
}

/// Reads an MBPP task. Such a task has no code as its prompt, so the tests get their imports and constants from the
/// reference solution.
pub fn mbpp(record: &Record) -> Result<BenchmarkTask, String> {
    let (tests, code): (Vec<String>, Option<String>) = (record.need("test_list")?, record.get("code")?);
    if tests.is_empty() {
        return Err("its test_list is empty".into());
    }
    let imports: Vec<String> = record.get("test_imports")?.unwrap_or_default();
    let lines: Vec<String> = imports.into_iter().chain(record.get("test_setup_code")?).chain(tests).collect();
    let script = lines.join("\n").replace("\r\n", "\n").trim_start_matches('\n').to_owned() + "\n";
    let names = match record.get("entry_point")? {
        Some(name) => vec![name],
        None => tested_names(code.as_deref().unwrap_or_default(), &script),
    };
    if names.is_empty() {
        return Err("its tests use no function that its code defines: name the one to test in entry_point".into());
    }
    let mut task = BenchmarkTask::with_seconds(10);
    task.add_script(script)?;
    task.problem.judging.function =
        Some(Function { names, helpers: code.clone().unwrap_or_default(), ..Function::default() });
    task.solutions.extend(code);
    Ok(task)
}

/// Adds a call of the script's function `check`, if it defines that function.
fn with_check(script: String, entry: &str) -> String {
    match PATTERNS.checker.captures_iter(&script).any(|found| found.get(1).is_some()) {
        true => format!("{script}\ncheck({entry})\n"),
        false => script,
    }
}

impl BenchmarkTask {
    pub(super) fn add_script(&mut self, script: String) -> Result<(), String> {
        let mut checkers =
            PATTERNS.checker.captures_iter(&script).filter_map(|it| Some(it.get(1).or(it.get(2))?.as_str()));
        if let Some(name) = checkers.find(|name| !name.starts_with("test") && script.matches(name).count() == 1) {
            return Err(format!("the tests in its function {name} would not be run, because nothing calls it"));
        }
        for module in ["numpy", "pytest"] {
            self.form.modules.extend(script.contains(&format!("import {module}")).then(|| module.to_owned()));
        }
        // This is only an estimate, for a sample that does not compile. It must not be more than the harness counts.
        let check = script.find("def check(").unwrap_or(script.len());
        let count = PATTERNS
            .test
            .captures_iter(&script)
            .filter(|it| it.get(1).is_none_or(|indent| indent.start() > check))
            .count();
        self.add_tests(script, String::new(), count);
        Ok(())
    }
}

/// Returns the names that the tests use, and that only the reference solution `code` defines.
pub fn needed_names(code: &str, prompt: &str, script: &str) -> Vec<String> {
    let given = [tested_names(prompt, script), tested_names(script, script)].concat();
    tested_names(code, script).into_iter().filter(|name| !given.contains(name)).collect()
}

/// Returns the names that the tests need from a candidate: the top-level functions and classes of `code` that the
/// script mentions, and the top-level variables that it calls. An extra name does no harm, because a sample that lacks
/// it fails only if the tests really use it.
fn tested_names(code: &str, script: &str) -> Vec<String> {
    let is_word = |c: char| c == '_' || c.is_alphanumeric();
    let is_used = |name: &str, next: &str| {
        script.match_indices(name).map(|(at, _)| (&script[..at], &script[at + name.len()..])).any(|(before, after)| {
            !before.ends_with(is_word) && !after.starts_with(is_word) && after.trim_start().starts_with(next)
        })
    };
    let mut names = BTreeSet::new();
    for line in code.split(['\n', '\r']) {
        let defined =
            ["def ", "async def ", "class "].iter().find_map(|word| line.strip_prefix(word)).map(str::trim_start);
        let text = defined.unwrap_or(line);
        let (name, rest) = text.split_at(text.find(|c| !is_word(c)).unwrap_or(text.len()));
        let next = defined.and(Some("")).or(rest.trim_start().starts_with('=').then_some("("));
        names.extend(next.filter(|next| !name.is_empty() && is_used(name, next)).map(|_| name.to_owned()));
    }
    names.into_iter().collect()
}

/// Returns a task with the limits that EvalPlus sets for all of a task's tests together.
pub fn with_evalplus_limits() -> BenchmarkTask {
    let mut task = BenchmarkTask::with_seconds(60);
    task.problem.limits.memory = Some(Size::mib(2048));
    task.problem.limits.output = Some(Size::mib(256));
    task
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_candidate_gives_what_the_tests_use_of_the_reference() {
        let code =
            "import math\r\nMOD = 7\ndef  f(x):\n def inner(): pass\nclass Node: pass\ng = lambda: 1\ndef fg(): pass";
        for (script, names) in
            [("assert f(inner) == MOD", &["f"][..]), ("g (Node) == math.pi", &["Node", "g"]), ("g, xf", &[])]
        {
            assert_eq!(super::tested_names(code, script), names, "{script}");
        }
    }
}
