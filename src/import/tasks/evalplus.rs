//! HumanEval+ and MBPP+. A task's first case has the original tests, and its second case has the added tests.

use serde_json::json;

use super::{BenchmarkTask, scripts};
use crate::import::records::{Record, items, on_one_line};
use crate::model::{Function, Style};

/// Reads the form that EvalPlus releases, which has inputs but no outputs.
pub fn release(record: &Record) -> Result<BenchmarkTask, String> {
    let (name, prompt): (String, String) = (record.need("entry_point")?, record.get("prompt")?.unwrap_or_default());
    let reference = prompt.clone() + &record.need::<String>("canonical_solution")?;
    let options =
        json!({"task": super::id(record)?.unwrap_or_default(), "atol": record.get::<f64>("atol")?.unwrap_or(0.0)});
    let mut task = scripts::with_evalplus_limits();
    for key in ["base_input", "plus_input"] {
        // One task has an empty object in place of an empty list.
        let list = record.nested(key)?.filter(|list| list != "{}").unwrap_or("[]".to_owned());
        let calls = items(&list).map_err(|error| format!("{key}: {error}"))?;
        match calls.iter().find(|call| !call.starts_with('[')) {
            Some(call) => return Err(format!("{key}: {call:.60} is not a list of arguments")),
            None if calls.is_empty() && key == "base_input" => return Err("its base_input is empty".into()),
            None if calls.is_empty() => {}
            None => task.add_tests(
                calls.iter().map(|it| on_one_line(it) + "\n").collect(),
                options.to_string(),
                calls.len(),
            ),
        }
    }
    let function = Function {
        names: vec![name],
        style: Style::EvalPlus,
        prompt,
        helpers: reference.clone(),
        ..Function::default()
    };
    (task.problem.judging.function, task.solutions, task.form.has_base) = (Some(function), vec![reference], true);
    Ok(task)
}

/// Reads the form of MBPP+ in which the tests are written out.
pub fn written_mbpp(record: &Record) -> Result<BenchmarkTask, String> {
    let (mut task, plus) = (scripts::mbpp(record)?, record.need::<String>("test")?);
    let code = task.solutions.first().cloned().unwrap_or_default();
    if let Some(function) = &mut task.problem.judging.function {
        function.names.extend(scripts::needed_names(&code, "", &plus));
        function.names.sort();
        function.names.dedup();
    }
    task.add_script(plus)?;
    (task.problem.limits, task.form.has_base) = (scripts::with_evalplus_limits().problem.limits, true);
    Ok(task)
}
