//! APPS, TACO and LiveCodeBench. Each test is an input and an output, either of a whole program or of a function call.

use serde::Deserialize;

use super::{BenchmarkTask, pickle};
use crate::import::records::{Record, items, on_one_line, parse};
use crate::model::{Build, Function, Mode, Style};

/// The imports that solutions for APPS may rely on.
const APPS_IMPORTS: &str = "import collections, fractions, heapq, itertools, math, random, sys, time; \
    from collections import ChainMap, Counter, OrderedDict, defaultdict, deque; from functools import lru_cache; \
    from heapq import *; from itertools import accumulate, combinations, permutations, product; \
    from math import ceil, cos, exp, fabs, floor, gcd, log, log2, sin, sqrt, tan; from typing import List, Tuple; \
    stdin, stdout = sys.stdin, sys.stdout; ";
/// Importing numpy takes longer than most tests do, so this defines an `np` that imports it when it is first used.
pub const LAZY_NUMPY: &str =
    "np = type('np', (), {'__getattr__': lambda _, name: getattr(__import__('numpy'), name)})()";
/// Solutions for LiveCodeBench may rely on `from MODULE import *` for each of these. If two modules define the same
/// name, the later module wins.
const STAR_IMPORTS: &str = "string re datetime collections heapq bisect copy math random statistics itertools functools \
    operator io sys json builtins typing";
/// Raises Python's limits in the same way as LiveCodeBench's own harness.
const LIMITS: &str = "sys.setrecursionlimit(50000); getattr(sys, 'set_int_max_str_digits', int)(50000)";

#[derive(Deserialize)]
struct RowTest {
    input: String,
    output: String,
    testtype: Option<String>,
}

pub fn apps(record: &Record) -> Result<BenchmarkTask, String> {
    let tests = Record::parse(record.nested("input_output")?.ok_or("it has no tests")?);
    let mut task = tests.and_then(|tests| of_columns(&tests, 4)).map_err(|error| format!("input_output: {error}"))?;
    let solutions = record.nested("solutions")?.map(|list| parse(&list)).transpose();
    task.solutions = solutions.map_err(|error| format!("solutions: {error}"))?.unwrap_or_default();
    Ok(task)
}

/// Reads tests in the form of APPS: `inputs`, `outputs`, and `fn_name` if they call a function.
pub fn of_columns(tests: &Record, seconds: u64) -> Result<BenchmarkTask, String> {
    super::refuse_other_tests(tests, &["inputs"], &[])?;
    let (mut task, name) =
        (BenchmarkTask::with_seconds(seconds), tests.get::<String>("fn_name")?.filter(|name| !name.is_empty()));
    let list = |key| items(tests.raw(key).unwrap_or("[]")).map_err(|error| format!("{key}: {error}"));
    let (inputs, outputs) = (list("inputs")?, list("outputs")?);
    if inputs.len() != outputs.len() {
        return Err(format!("it has {} inputs and {} outputs", inputs.len(), outputs.len()));
    }
    for (number, (input, output)) in (1..).zip(inputs.into_iter().zip(outputs)) {
        let texts = || match name {
            // The input is a list of arguments. If it is a string instead, it already has them in LiveCodeBench's form.
            Some(_) if !input.starts_with('"') => {
                Ok([items(input)?.into_iter().map(|it| on_one_line(it) + "\n").collect(), on_one_line(output)])
            }
            _ => Ok([as_text(input)?, as_text(output)?]),
        };
        let [input, output] = texts().map_err(|error: String| format!("test {number}: {error}"))?;
        task.add_case(input, output, false);
    }
    task.form.modules.push("numpy".to_owned());
    Ok(finished(task, name.map(|name| (name, Style::LooseCall)), Mode::Apps, format!("{APPS_IMPORTS}{LAZY_NUMPY}\n")))
}

/// Converts a string, a number or a list of lines to plain text.
fn as_text(value: &str) -> Result<String, String> {
    let line = |value: &str| if value.starts_with(['"', '[', '{']) { parse(value) } else { Ok(value.to_owned()) };
    match value.starts_with('[') {
        _ if value == "null" => Err("its input or its output is null".into()),
        true => items(value)?.into_iter().map(|item| line(item).map(|line| line + "\n")).collect(),
        false => line(value),
    }
}

pub fn live_code_bench(record: &Record) -> Result<BenchmarkTask, String> {
    let (mut task, name) = (BenchmarkTask::with_seconds(6), function_name(record)?);
    for (key, sample) in [("public_test_cases", true), ("private_test_cases", false)] {
        let Some(text) = record.nested(key)? else { continue };
        let text = if text.trim_start().starts_with('[') { Ok(text) } else { pickle::packed_string(&text) };
        text.and_then(|text| add_live_code_bench_cases(&mut task, &text, name.is_some(), sample))
            .map_err(|error| format!("{key}: {error}"))?;
    }
    Ok(as_in_live_code_bench(task, name))
}

pub fn function_name(record: &Record) -> Result<Option<String>, String> {
    let name = record.nested("metadata")?.map(|text| Record::parse(text)?.get::<String>("func_name")).transpose();
    Ok(name.map_err(|error| format!("metadata: {error}"))?.flatten().filter(|name| !name.is_empty()))
}

pub fn add_live_code_bench_cases(
    task: &mut BenchmarkTask,
    list: &str,
    is_call: bool,
    sample: bool,
) -> Result<(), String> {
    for RowTest { input, output, testtype } in parse::<Vec<RowTest>>(list)? {
        if let Some(kind) = testtype.filter(|kind| kind != if is_call { "functional" } else { "stdin" }) {
            return Err(format!(
                "a test's type is {kind:?}, but the metadata has {} func_name",
                if is_call { "a" } else { "no" }
            ));
        }
        task.add_case(input, if is_call { on_one_line(&output) } else { output }, sample);
    }
    Ok(())
}

pub fn as_in_live_code_bench(task: BenchmarkTask, name: Option<String>) -> BenchmarkTask {
    finished(task, name.map(|name| (name, Style::Call)), Mode::DecimalLines, live_code_bench_imports())
}

pub fn live_code_bench_imports() -> String {
    let starred: String = STAR_IMPORTS.split(' ').map(|module| format!("from {module} import *; ")).collect();
    format!("{starred}import {}; {LIMITS}\n", STAR_IMPORTS.replace(" builtins typing", "").replace(' ', ", "))
}

/// `mode` compares the output of a program, and `imports` goes before a solution in Python.
fn finished(mut task: BenchmarkTask, call: Option<(String, Style)>, mode: Mode, imports: String) -> BenchmarkTask {
    let judging = &mut task.problem.judging;
    if let Some((name, style)) = call {
        judging.function =
            Some(Function { names: vec![name], style, preamble: imports, shared_process: true, ..Function::default() });
        return task;
    }
    let build = Build { prepend: imports, ..Build::default() };
    judging.builds = ["python", "pypy"].map(|language| (language.to_owned(), build.clone())).into();
    (judging.any_exit_status, task.problem.comparison) = (true, mode.into());
    task
}
