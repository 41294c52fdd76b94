//! Reads samples. A sample has the code for a task, and other fields that are copied to its result unchanged.

use serde::{Deserialize, Serialize};

use super::options::EvalOptions;
use super::result::{ADDED, json};
use crate::import::{CodeKind, Record, SampleCode, items, on_one_line, task_id};

const FIELDS: [(&str, CodeKind); 4] = [
    ("solution", CodeKind::Solution),
    ("completion", CodeKind::Completion),
    ("generation", CodeKind::Completion),
    ("response", CodeKind::Response),
];
/// LiveCodeBench, MultiPL-E and TACO each put all the samples for a task in one list. Each of these has the list's key,
/// and the field that takes its place in a result.
const LISTS: [(&str, (&str, CodeKind)); 3] =
    [("code_list", FIELDS[0]), ("completions", FIELDS[1]), ("output", FIELDS[0])];

#[derive(Serialize, Deserialize)]
pub struct Sample {
    pub line: u64,
    pub task: Option<String>,
    /// The language that the sample or the user has named.
    pub language: Option<String>,
    pub code: SampleCode,
    /// The fields to copy to the result, as JSON text. Each is followed by a comma.
    pub fields: String,
}

/// Returns the id of the task that a record is for.
pub fn task_of(record: &Record) -> Result<Option<String>, String> {
    Ok(task_id(record)?.or(record.raw("completions").and_then(|_| record.get("name").ok()?)))
}

/// Returns the samples in one record. An invalid item in a list does not affect the other items.
pub fn of(record: &Record, line: u64, options: &EvalOptions) -> Result<Vec<Result<Sample, String>>, String> {
    let (task, own_language) = (task_of(record)?, record.get::<String>("language")?.filter(|name| !name.is_empty()));
    let language = own_language.or(options.language.clone());
    let fields = |without: &[&str]| {
        let kept = record.fields().filter(|(key, _)| !ADDED.contains(key) && !without.contains(key));
        kept.map(|(key, value)| format!("{}:{},", json(&key), on_one_line(value))).collect::<String>()
    };
    let sample = |mut code: SampleCode, fields| {
        code.is_reply |= options.markdown;
        Sample { line, task: task.clone(), language: language.clone(), code, fields }
    };
    if let Some(code) = SampleCode::in_fields(record, &FIELDS)? {
        return Ok(vec![Ok(sample(code, fields(&[])))]);
    }
    let found = LISTS.into_iter().find_map(|(key, field)| Some((key, field, record.raw(key)?)));
    let (key, (field, kind), list) =
        found.ok_or(r#"it has no completion, solution, response or code_list: for no code, write "", not null"#)?;
    let list = items(list).map_err(|error| format!("{key}: {error}"))?;
    if list.is_empty() {
        return Err(format!("its {key} is empty"));
    }
    let shared = fields(&[key, field, "code_index"]);
    let one = |(index, code): (usize, &str)| {
        let fields = format!(r#"{shared}"code_index":{index},"{field}":{code},"#);
        SampleCode::of(code, kind, record)
            .map(|code| sample(code, fields))
            .map_err(|error| format!("{key}[{index}]: {error}"))
    };
    Ok(list.into_iter().enumerate().map(one).collect())
}
