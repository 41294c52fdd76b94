//! A sample: code for a task, among fields that are passed on as they are.

use serde::{Deserialize, Serialize};

use super::desk::json;
use super::results::ADDED;
use crate::import::{Record, items, language_named, on_one_line, parse, task_id};

/// LiveCodeBench has all of a task's samples in one object.
const LIST: &str = "code_list";

#[derive(Serialize, Deserialize)]
pub struct Sample {
    pub line: u64,
    pub task: Option<String>,
    pub language: String,
    pub code: String,
    /// Whether the code continues the task's prompt.
    pub is_completion: bool,
    /// As JSON, each followed by a comma.
    pub fields: String,
}

/// A bad item of a list costs only itself.
pub fn of(record: &Record, line: u64, language: &str) -> Result<Vec<Result<Sample, String>>, String> {
    let (task, own_language) = (task_id(record)?, record.get::<String>("language")?.filter(|name| !name.is_empty()));
    let language = own_language.map_or_else(|| language.to_owned(), |name| language_named(&name).0);
    let fields = |without: &[&str]| {
        let kept = record.fields().filter(|(key, _)| !ADDED.contains(key) && !without.contains(key));
        kept.map(|(key, value)| format!("{}:{},", json(&key), on_one_line(value))).collect::<String>()
    };
    let sample = |code, is_completion, fields| Sample {
        line,
        task: task.clone(),
        language: language.clone(),
        code,
        is_completion,
        fields,
    };
    let solution =
        record.get::<String>("solution")?.filter(|code| !code.is_empty() || record.raw("completion").is_none());
    if let Some(code) = solution {
        return Ok(vec![Ok(sample(code, false, fields(&[])))]);
    }
    if let Some(code) = record.get("completion")? {
        return Ok(vec![Ok(sample(code, true, fields(&[])))]);
    }
    let list = items(
        record.raw(LIST).ok_or(r#"it has no completion, solution or code_list: for no code, write "", not null"#)?,
    );
    let list = list.map_err(|error| format!("{LIST}: {error}"))?;
    if list.is_empty() {
        return Err(format!("its {LIST} is empty"));
    }
    let shared = fields(&[LIST, "solution", "code_index"]);
    let one = |(index, code): (usize, &str)| {
        let fields = format!(r#"{shared}"code_index":{index},"solution":{code},"#);
        parse(code).map(|code| sample(code, false, fields)).map_err(|error| format!("{LIST}[{index}]: {error}"))
    };
    Ok(list.into_iter().enumerate().map(one).collect())
}
