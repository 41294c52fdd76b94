//! Checks a new submission as Judge0 does, and turns it into a snippet.

use serde_json::json;

use super::archive::{self, Unpacked};
use super::callbacks;
use super::languages::{Judge0Language, LAST_ARCHIVED, MULTI_FILE};
use super::limits::{self, Bounds};
use super::parameters::{Details, Errors, Parameters};
use crate::api::{Content, MAX_SOURCE};
use crate::http::protocols::snippet::snippet;
use crate::model::Digest;
use crate::service::{Caller, Snippet};

/// Judge0 runs SQL on the database in this file.
const DATABASE: &str = "db.sqlite";
const BLANK: &str = "can't be blank";
/// These could change a verdict, and the daemon cannot honour them.
pub const REFUSED_FLAGS: [(&str, &str); 3] = [
    ("enable_per_process_and_thread_time_limit", "this option cannot be enabled"),
    ("enable_per_process_and_thread_memory_limit", "this option cannot be enabled"),
    ("enable_network", "enabling network is not allowed"),
];

/// This blocks.
pub fn translate(
    caller: &Caller,
    bounds: &Bounds,
    parameters: &Parameters,
    is_base64: bool,
) -> Result<(Snippet, Details), Errors> {
    let mut errors = Errors::default();
    let language = errors.take("language_id", |_| language(caller, parameters).map(Some));
    let is_project = parameters.number("language_id") == Ok(Some(MULTI_FILE.into()));
    let source = errors.take("source_code", |name| match (parameters.bytes(name, is_base64)?, is_project) {
        (Some(source), true) if !source.trim_ascii().is_empty() => Err("must be blank".to_owned()),
        (Some(source), _) if source.len() as u64 > MAX_SOURCE.0 => Err(format!("is larger than {MAX_SOURCE}")),
        (source, false) if source.as_ref().is_none_or(|it| it.trim_ascii().is_empty()) => Err(BLANK.to_owned()),
        (source, _) => Ok(source.filter(|_| !is_project)),
    });
    let [stdin, answer] =
        ["stdin", "expected_output"].map(|name| errors.take(name, |name| parameters.bytes(name, is_base64)));
    let (zip, Unpacked { mut files, folders }) = errors.take("additional_files", |name| {
        let zip = parameters.bytes(name, true)?.filter(|zip| !zip.is_empty());
        match zip.as_deref().map(archive::unpack).transpose()? {
            None if is_project => Err(BLANK.to_owned()),
            Some(it) if is_project && !it.files.contains_key("run") => {
                Err("must have a script named run in its root".to_owned())
            }
            files => Ok((zip, files.unwrap_or_default())),
        }
    });
    let arguments = errors.take("command_line_arguments", |name| parameters.words(name));
    let options = errors.take("compiler_options", |name| match (parameters.words(name)?, &language) {
        (words, Some(it)) if !words.is_empty() && !it.own.language.takes_options => {
            Err(match it.own.language.interpreted || is_project {
                true => "setting compiler options is only allowed for compiled languages".to_owned(),
                false => format!("setting compiler options is not allowed for {}", it.name),
            })
        }
        (words, _) => Ok(words),
    });
    let callback = errors.take("callback_url", |name| {
        let url = parameters.text(name)?.filter(|url| !url.trim().is_empty());
        url.iter().try_for_each(|url| callbacks::check_url(&caller.config().judge0, url).map(drop)).map(|()| url)
    });
    for (name, message) in REFUSED_FLAGS {
        errors.take(name, |name| if parameters.flag(name)? { Err(message.to_owned()) } else { Ok(()) });
    }
    let merges_stderr = errors.take("redirect_stderr_to_stdout", |name| parameters.flag(name));
    let values = bounds.read(parameters, &mut errors);
    let program = source.clone().map(Content::Bytes).or_else(|| files.remove("run"));
    let (true, Some(language), Some(program)) = (errors.is_empty(), language, program) else { return Err(errors) };

    let mut snippet = snippet(&language.own, &language.source_file, program);
    bounds.apply(&values, &mut snippet);
    let blobs = [("source_code", &source), ("stdin", &stdin), ("expected_output", &answer), ("additional_files", &zip)];
    let contents =
        blobs.into_iter().filter_map(|(name, it)| Some((name.to_owned(), Digest::of(it.as_ref()?)))).collect();
    [snippet.stdin, snippet.answer, snippet.attachment] = [stdin, answer, zip].map(|it| it.map(Content::Bytes));
    // Judge0 passes no arguments to a multi-file program, and none to the `cat` that prints a text.
    snippet.args = if is_project || language.own.id == "text" { Vec::new() } else { arguments };
    if language.own.id == "sql" && files.contains_key(DATABASE) {
        snippet.options.runtime_options = vec!["-cmd".to_owned(), format!(".open {DATABASE}")];
    }
    (snippet.files, snippet.options.folders, snippet.options.merges_stderr) = (files, folders, merges_stderr);
    snippet.options.compiler_options.extend(options);

    let numbers = values.by_name().map(|(name, value)| match limits::written(name, value) {
        number if limits::is_seconds(name) => (name, json!(number.to_string())),
        number => (name, number),
    });
    let words = ["compiler_options", "command_line_arguments"].map(|name| (name, json!(parameters.text(name).ok())));
    let others = [
        ("language", json!({"id": language.id, "name": language.name})),
        ("callback_url", json!(callback)),
        ("redirect_stderr_to_stdout", json!(merges_stderr)),
    ];
    let fields =
        numbers.into_iter().chain(words).chain(others).chain(REFUSED_FLAGS.map(|(name, _)| (name, json!(false))));
    let fields = fields.map(|(name, value)| (name.to_owned(), value)).collect();
    Ok((snippet, Details { language_id: language.id, contents, fields }))
}

fn language(caller: &Caller, parameters: &Parameters) -> Result<Judge0Language, String> {
    let written = parameters.number("language_id")?.ok_or(BLANK)?.to_string();
    let id = written.parse().ok();
    id.and_then(|id| Judge0Language::find(caller, id)).ok_or(match id {
        Some(1..=LAST_ARCHIVED) => format!("language with id {written} is archived and cannot be used anymore"),
        _ => format!("language with id {written:.20} doesn't exist"),
    })
}
