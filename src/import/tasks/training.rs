//! The rows that verl and DeepCoder train on. Their tests are in the form of the benchmark that the row came from.

use super::{BenchmarkTask, cases, pickle, refuse_other_tests, scripts};
use crate::import::records::{Record, items, on_one_line, parse};

pub fn verl(record: &Record) -> Result<BenchmarkTask, String> {
    let part = |key| record.nested(key)?.map(Record::parse).transpose().map_err(|error| format!("{key}: {error}"));
    let (model, extra) = (part("reward_model")?.ok_or("its reward_model is empty")?, part("extra_info")?);
    // DeepCoder's rows have this key, and its reward function allows more time than verl's.
    let is_deep_coder = extra.as_ref().is_some_and(|extra| extra.fields().any(|(key, _)| key == "reference"));
    let tests = model.nested("ground_truth")?.ok_or("its reward_model has no ground_truth")?;
    let mut task = of_tests(&tests, record, if is_deep_coder { 12 } else { 10 })
        .map_err(|error| format!("ground_truth: {error}"))?;
    task.solutions.extend(extra.and_then(|extra| extra.get::<String>("reference").ok()?));
    Ok(task)
}

pub fn deep_coder(record: &Record) -> Result<BenchmarkTask, String> {
    let mut task = of_tests(&record.nested("tests")?.unwrap_or_default(), record, 12)
        .map_err(|error| format!("tests: {error}"))?;
    task.solutions.extend(record.get::<String>("solutions").ok().flatten().filter(|code| !code.starts_with('[')));
    Ok(task)
}

/// `tests` is JSON, or else Python. `seconds` is the limit for each test of a program.
pub fn of_tests(tests: &str, row: &Record, seconds: u64) -> Result<BenchmarkTask, String> {
    match tests.trim_start().as_bytes().first() {
        Some(b'[') => of_list(tests, row, seconds),
        Some(b'{') => {
            let tests = Record::parse(tests.to_owned())?;
            match tests.get::<String>("functional")? {
                Some(script) => refuse_other_tests(&tests, &["functional"], &[])
                    .and_then(|()| scripts::of_script(script, cases::live_code_bench_imports())),
                None => cases::of_columns(&tests, seconds),
            }
        }
        Some(b'"') if let Ok(inner) = parse::<String>(tests) => of_tests(&inner, row, seconds),
        // LiveCodeBench's packed tests are in base64, and no script is one word.
        _ if !tests.trim().contains([' ', '(', '\n']) => of_list(&pickle::packed_string(tests)?, row, seconds),
        _ => scripts::of_script(tests.to_owned(), String::new()),
    }
}

fn of_list(list: &str, row: &Record, seconds: u64) -> Result<BenchmarkTask, String> {
    let tests: Vec<_> =
        items(list)?.into_iter().map(|test| Record::parse(test.to_owned())).collect::<Result<_, _>>()?;
    let first = tests.first().ok_or("it has no tests")?;
    if first.raw("testtype").is_some() {
        let name = [first, row].into_iter().find_map(|it| cases::function_name(it).transpose()).transpose()?;
        let (mut task, name) =
            (BenchmarkTask::with_seconds(6), name.filter(|_| first.raw("testtype") != Some("\"stdin\"")));
        cases::add_live_code_bench_cases(&mut task, list, name.is_some(), false)?;
        return Ok(cases::as_in_live_code_bench(task, name));
    }
    let column = |key| {
        let values = tests.iter().map(|test| test.raw(key).map(on_one_line).ok_or(format!("a test has no {key}")));
        values.collect::<Result<Vec<_>, _>>().map(|values| values.join(","))
    };
    let name = first.raw("fn_name").unwrap_or("null");
    let columns = format!(r#"{{"fn_name":{name},"inputs":[{}],"outputs":[{}]}}"#, column("input")?, column("output")?);
    cases::of_columns(&Record::parse(columns)?, seconds)
}
