//! APPS and LiveCodeBench, whose tests are inputs and outputs: of a program, or of a call.

use serde::Deserialize;

use super::{Task, pickle};
use crate::import::Contents;
use crate::import::records::{Record, items, on_one_line, parse};
use crate::model::{Build, Function, Mode, Style};

/// What solutions for APPS may take for granted. Its own harness has numpy too.
const APPS_IMPORTS: &str = "import collections, fractions, heapq, itertools, math, random, sys, time; \
    from collections import ChainMap, Counter, OrderedDict, defaultdict, deque; from functools import lru_cache; \
    from heapq import *; from itertools import accumulate, combinations, permutations, product; \
    from math import ceil, cos, exp, fabs, floor, gcd, log, log2, sin, sqrt, tan; from typing import List, Tuple\n";
/// Solutions for LiveCodeBench may take all the names of these for granted. A later one wins.
const STARRED: &str = "string re datetime collections heapq bisect copy math random statistics itertools functools \
    operator io sys json builtins typing";
/// As LiveCodeBench's own harness raises them.
const LIMITS: &str = "sys.setrecursionlimit(50000); getattr(sys, 'set_int_max_str_digits', int)(50000)";

#[derive(Deserialize)]
struct Test {
    input: String,
    output: String,
    testtype: Option<String>,
}

pub fn apps(record: &Record, contents: &mut Contents) -> Result<Task, String> {
    let tests = Record::parse(record.nested("input_output")?.ok_or("it has no tests")?);
    let mut task = Task::with_seconds(4);
    let name = tests.and_then(|tests| add_apps_cases(&mut task, &tests, contents));
    let name = name.map_err(|error| format!("input_output: {error}"))?;
    let solutions = record.nested("solutions")?.map(|list| parse(&list)).transpose();
    task.solutions = solutions.map_err(|error| format!("solutions: {error}"))?.unwrap_or_default();
    Ok(finished(task, name.map(|name| (name, Style::LooseCall)), APPS_IMPORTS.to_owned()))
}

/// Gives the function's name, if it calls one.
fn add_apps_cases(task: &mut Task, tests: &Record, contents: &mut Contents) -> Result<Option<String>, String> {
    let name = tests.get::<String>("fn_name")?.filter(|name| !name.is_empty());
    let list = |key| items(tests.raw(key).unwrap_or("[]")).map_err(|error| format!("{key}: {error}"));
    let (inputs, outputs) = (list("inputs")?, list("outputs")?);
    if inputs.len() != outputs.len() {
        return Err(format!("it has {} inputs and {} outputs", inputs.len(), outputs.len()));
    }
    for (number, (input, output)) in (1..).zip(inputs.into_iter().zip(outputs)) {
        let texts = || match name {
            // A string holds the arguments as LiveCodeBench writes them.
            Some(_) if !input.starts_with('"') => {
                Ok([items(input)?.into_iter().map(|it| on_one_line(it) + "\n").collect(), on_one_line(output)])
            }
            _ => Ok([as_text(input)?, as_text(output)?]),
        };
        let [input, output] = texts().map_err(|error: String| format!("test {number}: {error}"))?;
        task.add_case([&input, &output], false, contents)?;
    }
    Ok(name)
}

/// A string, a number, or a list of lines.
fn as_text(value: &str) -> Result<String, String> {
    let line = |value: &str| if value.starts_with(['"', '[', '{']) { parse(value) } else { Ok(value.to_owned()) };
    match value.starts_with('[') {
        true => items(value)?.into_iter().map(|item| line(item).map(|line| line + "\n")).collect(),
        false => line(value),
    }
}

pub fn live_code_bench(record: &Record, contents: &mut Contents) -> Result<Task, String> {
    let metadata = record.nested("metadata")?.map(|text| Record::parse(text)?.get::<String>("func_name")).transpose();
    let name = metadata.map_err(|error| format!("metadata: {error}"))?.flatten();
    let mut task = Task::with_seconds(6);
    for (key, sample) in [("public_test_cases", true), ("private_test_cases", false)] {
        let Some(text) = record.nested(key)? else { continue };
        let text = if text.trim_start().starts_with('[') { Ok(text) } else { pickle::packed_string(&text) };
        let tests = text.and_then(|text| parse::<Vec<Test>>(&text)).map_err(|error| format!("{key}: {error}"))?;
        for Test { input, output, testtype } in tests {
            if let Some(kind) = testtype.filter(|kind| kind != if name.is_some() { "functional" } else { "stdin" }) {
                let has = if name.is_some() { "a" } else { "no" };
                return Err(format!("{key}: a test's type is {kind:?}, but the metadata has {has} func_name"));
            }
            let output = if name.is_some() { on_one_line(&output) } else { output };
            task.add_case([&input, &output], sample, contents)?;
        }
    }
    let starred: String = STARRED.split(' ').map(|module| format!("from {module} import *; ")).collect();
    let whole = STARRED.replace(" builtins typing", "").replace(' ', ", ");
    let imports = format!("{starred}import {whole}; {LIMITS}\n");
    Ok(finished(task, name.map(|name| (name, Style::Call)), imports))
}

fn finished(mut task: Task, call: Option<(String, Style)>, prepend: String) -> Task {
    let (judging, build) = (&mut task.problem.judging, Build { prepend, ..Build::default() });
    judging.builds = ["python", "pypy"].map(|language| (language.to_owned(), build.clone())).into();
    judging.function = call.map(|(name, style)| Function { names: vec![name], style, ..Function::default() });
    if judging.function.is_none() {
        task.problem.comparison = Mode::DecimalLines.into();
    }
    task
}
