//! Turns a request to Piston's `/execute` into a snippet. The errors have Piston's own words where it has any.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::runtimes::Runtime;
use crate::api::{Code, Content, Fault};
use crate::http::protocols::snippet::{decode_base64, plain_path, seconds, snippet};
use crate::model::{Limits, Size, StatedLimits, extension};
use crate::service::{Caller, LimitBounds, Snippet};

const RUN_MILLIS: f64 = 3_000.0;
const COMPILE_MILLIS: f64 = 10_000.0;
const MAX_FILE_SIZE: Size = Size(10_000_000);
const MAX_PROCESSES: u32 = 64;

type RequestFields = Map<String, Value>;

struct SentFile {
    name: String,
    content: Content,
}

pub fn translate(caller: &Caller, request: &RequestFields) -> Result<(Runtime, Snippet), Fault> {
    let bounds = caller.limit_bounds()?;
    let translated = program(caller, request).and_then(|(runtime, mut snippet)| {
        add_limits(&mut snippet, request, &bounds)?;
        Ok((runtime, snippet))
    });
    translated.map_err(|message| Code::InvalidRequest.fault(message))
}

fn program(caller: &Caller, request: &RequestFields) -> Result<(Runtime, Snippet), String> {
    let text = |key| {
        request
            .get(key)
            .and_then(Value::as_str)
            .filter(|it| !it.is_empty())
            .ok_or(format!("{key} is required as a string"))
    };
    let (name, version) = (text("language")?, text("version")?);
    let files = request.get("files").and_then(Value::as_array).ok_or("files is required as an array")?;
    let mut files: Vec<_> = files.iter().enumerate().map(file).collect::<Result<_, _>>()?;
    let runtime = Runtime::find(caller, name, version).ok_or(format!("{name:.60}-{version:.60} runtime is unknown"))?;
    let first = files.iter().position(|file| matches!(file.content, Content::Text(_)));
    let SentFile { name: mut entry, content } =
        files.remove(first.ok_or("files must include at least one utf8 encoded file")?);

    let language = &runtime.language.language;
    let with_extension =
        |name: &str| format!("{}.{}", name.trim_end_matches(".code"), extension(&language.source).unwrap_or("txt"));
    if !language.interpreted && !language.reads(&entry) {
        entry = if language.conventions.is_some() { language.source.clone() } else { with_extension(&entry) };
    }
    let (mut snippet, mut others) = (snippet(&runtime.language, &entry, content), BTreeMap::new());
    for SentFile { name, content } in files {
        let is_compiled = !language.interpreted && matches!(content, Content::Text(_));
        let is_unnamed = extension(&name).is_none_or(|it| it == "code");
        let name = if is_compiled && is_unnamed { with_extension(&name) } else { name };
        if snippet.sources.contains_key(&name) || others.contains_key(&name) {
            return Err(format!("two files have the name {name:?}"));
        }
        if is_compiled && language.reads(&name) { &mut snippet.sources } else { &mut others }.insert(name, content);
    }
    let field = |key| request.get(key).unwrap_or(&Value::Null);
    let stdin =
        Option::<String>::deserialize(field("stdin")).map_err(|_| "stdin must be a string")?.unwrap_or_default();
    let args = Option::<Vec<Value>>::deserialize(field("args")).map_err(|_| "args must be an array")?;
    snippet.args =
        args.into_iter().flatten().map(|it| it.as_str().map_or_else(|| it.to_string(), String::from)).collect();
    snippet.stdin = Some(Content::Text(if stdin.ends_with('\n') { stdin } else { stdin + "\n" }));
    (snippet.files, snippet.options.reports_whole_output) = (others, true);
    Ok((runtime, snippet))
}

fn file((index, file): (usize, &Value)) -> Result<SentFile, String> {
    let text = file["content"].as_str().ok_or(format!("files[{index}].content is required as a string"))?;
    let bytes = match file["encoding"].as_str().unwrap_or_default() {
        "" | "utf8" => None,
        "base64" => Some(decode_base64(text)),
        "hex" => Some(hex::decode(text.trim()).map_err(|error| format!("is not valid hex: {error}"))),
        _ => return Err(format!("files[{index}].encoding must be utf8, base64 or hex")),
    };
    let bytes = bytes.transpose().map_err(|error| format!("files[{index}].content {error}"))?;
    let name = file["name"].as_str().filter(|it| !it.is_empty()).map_or(format!("file{index}.code"), plain_path);
    Ok(SentFile { name, content: bytes.map_or_else(|| Content::Text(text.to_owned()), |it| Content::Bytes(it.into())) })
}

fn add_limits(snippet: &mut Snippet, request: &RequestFields, bounds: &LimitBounds) -> Result<(), String> {
    // Clients send -1 for no limit on memory.
    let number = |key: &str, most: Option<u64>| match request.get(key).filter(|it| !it.is_null()).map(Value::as_f64) {
        Some(None) => Err(format!("If specified, {key} must be a number")),
        Some(Some(value)) if let Some(most) = most.filter(|most| value > *most as f64) => {
            Err(format!("{key} cannot exceed the configured limit of {most}"))
        }
        Some(Some(value)) if value < 0.0 && !key.ends_with("memory_limit") => {
            Err(format!("{key} must be non-negative"))
        }
        value => Ok(value.flatten().filter(|value| *value > 0.0)),
    };
    let of_stage = |stage: &str, most: Option<Limits>, default: f64| {
        let longest = most.map(|it| it.cpu.min(it.wall).micros() / 1_000);
        let (wall, cpu) =
            (number(&format!("{stage}_timeout"), longest)?, number(&format!("{stage}_cpu_time"), longest)?);
        let memory = number(&format!("{stage}_memory_limit"), most.map(|it| it.memory.0))?.map(|it| Size(1).times(it));
        let default = longest.map_or(default, |most| default.min(most as f64));
        let wall = wall.unwrap_or(cpu.map_or(default, |cpu| cpu.max(default)));
        Ok::<_, String>((seconds(cpu.unwrap_or(wall).min(wall) / 1e3), seconds(wall / 1e3), memory))
    };
    let (roomy, (cpu, wall, memory)) = (bounds.roomy, of_stage("run", bounds.ceiling, RUN_MILLIS)?);
    let (output, pids) = (Some(MAX_FILE_SIZE.min(roomy.output)), Some(MAX_PROCESSES.min(roomy.pids)));
    snippet.limits = StatedLimits { cpu, wall, memory, output, pids, open_files: None }.or(roomy.into());
    let (cpu, _, memory) = of_stage("compile", Some(bounds.compile), COMPILE_MILLIS)?;
    snippet.options.compile_limits = StatedLimits { cpu, memory, ..StatedLimits::default() };
    Ok(())
}
