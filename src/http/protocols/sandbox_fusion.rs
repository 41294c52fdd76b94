//! SandboxFusion's `/run_code` (docs/guides/sandbox-fusion.md).

use std::collections::BTreeMap;
use std::time::Duration;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json};
use nix::sys::signal::Signal;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::block_in_place;

use super::Routes;
use super::patience::reply_patiently;
use super::snippet::{decode_base64, executed, plain_path, seconds, snippet};
use crate::api::{Code, Content, Fault};
use crate::http::budget::RequestAllowance;
use crate::http::extract::{parse_json, read_body};
use crate::model::{Cause, Execution, MAX_FETCHED, Report, Right, Size, StatedLimits, Time, Verdict, extension};
use crate::sandbox::WORK_FOLDER;
use crate::service::{Caller, Snippet};

/// verl gives up after a silence of at least 10 s, and then scores the test as failed.
const MAX_SILENCE: Duration = Duration::from_secs(5);
const DEFAULT_TIMEOUT: f64 = 10.0;
const PYTHON: &[&str] = &["python-sci", "python"];
/// The languages whose names differ from the daemon's ids. Any other name is taken as an id.
const LANGUAGES: [(&str, &[&str]); 7] = [
    ("python", PYTHON),
    ("pytest", PYTHON),
    ("cpp", &["cpp17", "cpp"]),
    ("nodejs", &["javascript"]),
    ("js", &["javascript"]),
    ("D_ut", &["d"]),
    ("R", &["r"]),
];
/// SandboxFusion compiles these languages while it runs them, so a compile error is a failed run.
const COMPILED_IN_THE_RUN: [&str; 3] = ["csharp", "ts", "typescript"];
/// SandboxFusion gives the source a random name, so the name must not be one that a request's file would have.
const STEM: &str = "tmp_code";
const RUN_PYTEST: &str = "import sys, pytest\nsys.exit(pytest.main(['-p', 'no:cacheprovider', *sys.argv[1:]]))\n";

#[derive(Deserialize)]
struct RunCode {
    code: Option<String>,
    language: Option<String>,
    stdin: Option<String>,
    compile_timeout: Option<f64>,
    run_timeout: Option<f64>,
    #[serde(rename = "memory_limit_MB")]
    memory_limit: Option<f64>,
    files: Option<BTreeMap<String, Option<String>>>,
    fetch_files: Option<Vec<String>>,
}

/// A field that cannot be used, and why.
struct InvalidField(&'static str, String);

/// What is needed to write the reply.
struct Expected {
    has_compile_result: bool,
    /// Each path that was asked for, and the same path within the working directory.
    fetch: Vec<(String, String)>,
}

pub fn routes() -> Routes {
    vec![("/run_code", Right::Run, post(run_code)), ("/v1/ping", Right::Enter, get(async || Json("pong")))]
}

pub fn write_fault(fault: Fault) -> Response {
    match fault.status {
        // verl tries again only after this status.
        503 => (StatusCode::GATEWAY_TIMEOUT, Json(json!({"detail": fault.to_string()}))).into_response(),
        500.. => Json(sandbox_error(fault)).into_response(),
        400 | 413 | 422 => unprocessable(&["body"], fault.to_string()),
        _ => (StatusCode::from_u16(fault.status).unwrap_or_default(), Json(json!({"detail": fault.to_string()})))
            .into_response(),
    }
}

async fn run_code(Extension(caller): Extension<Caller>, request: Request) -> Result<Response, Fault> {
    let budget = RequestAllowance::of(request.extensions());
    let (request, length) = read_body(request, |body| Ok((parse_json(&body)?, body.len() as u64))).await?;
    let (snippet, expected) = match block_in_place(|| translate(&caller, request))? {
        Ok(translated) => translated,
        Err(InvalidField(field, message)) => return Ok(unprocessable(&["body", field], message)),
    };
    let charge = budget.keep_on_disk(length)?;
    let reply = async move {
        let (report, _until_the_end) = (caller.run_snippet(&snippet).await?, charge);
        block_in_place(|| write_report(&report, &expected))
    };
    reply_patiently(reply, MAX_SILENCE, sandbox_error).await
}

fn translate(caller: &Caller, request: RunCode) -> Result<Result<(Snippet, Expected), InvalidField>, Fault> {
    let bounds = caller.limit_bounds()?;
    let (run, compile) =
        (request.run_timeout.unwrap_or(DEFAULT_TIMEOUT), request.compile_timeout.unwrap_or(DEFAULT_TIMEOUT));
    let memory = request.memory_limit.filter(|count| *count > 0.0).map(|count| Size::mib(1).times(count));
    if let Some(ceiling) = bounds.ceiling.filter(|it| memory.is_some_and(|memory| memory > it.memory)) {
        return Ok(Err(InvalidField("memory_limit_MB", format!("this daemon allows at most {}", ceiling.memory))));
    }
    let check = |field, seconds: f64, longest: Option<Time>| match longest {
        _ if seconds < 0.001 => Err(InvalidField(field, "it must be at least 0.001".to_owned())),
        Some(longest) if seconds > longest.secs() => {
            Err(InvalidField(field, format!("this daemon allows at most {longest}")))
        }
        _ => Ok(()),
    };
    Ok(program(caller, request).and_then(|(mut snippet, expected)| {
        check("run_timeout", run, bounds.ceiling.map(|it| it.cpu.min(it.wall)))?;
        if expected.has_compile_result {
            check("compile_timeout", compile, Some(bounds.compile.cpu))?;
            snippet.options.compile_limits.cpu = seconds(compile);
        }
        let usual = StatedLimits { output: None, ..bounds.roomy.into() };
        snippet.limits =
            StatedLimits { cpu: seconds(run), wall: seconds(run), memory, ..StatedLimits::default() }.or(usual);
        Ok((snippet, expected))
    }))
}

/// Returns the snippet without its limits.
fn program(caller: &Caller, request: RunCode) -> Result<(Snippet, Expected), InvalidField> {
    let required = |field, value: Option<String>| value.ok_or(InvalidField(field, "Field required".to_owned()));
    let (name, mut code) = (required("language", request.language)?, required("code", request.code)?);
    let ids = LANGUAGES.iter().find(|(own, _)| *own == name).map_or(vec![name.as_str()], |(_, ids)| ids.to_vec());
    let refuse = |why: &str| Err(InvalidField("language", format!("this daemon cannot run {name:.60}{why}")));
    let Some(language) = caller.available_language(ids) else { return refuse("") };
    let source = match language.language.interpreted {
        true => format!("{STEM}.{}", extension(&language.language.source).unwrap_or("txt")),
        false => language.language.source.clone(),
    };
    if name == "php" && !code.contains("<?php") {
        code.insert_str(0, "<?php ");
    }
    let has_assertions = code.contains("Debug.Assert");
    let mut snippet = snippet(&language, &source, Content::Text(code));
    (snippet.stdin, snippet.options.reports_whole_output) = (request.stdin.map(Content::Text), true);
    for (path, content) in request.files.into_iter().flatten() {
        let Some(content) = content.filter(|_| !path.contains("IGNORE_THIS_FILE")) else { continue };
        let bytes = decode_base64(&content)
            .map_err(|error| InvalidField("files", format!("the content of {path:?} {error}")))?;
        snippet.files.insert(in_working_directory("files", &path)?, Content::Bytes(bytes.into()));
    }
    // SandboxFusion checks assertions in each of these languages, and tests rely on that.
    match name.as_str() {
        "pytest"
            if language.id == "python" || language.installation.missing_packages.iter().any(|it| it == "pytest") =>
        {
            return refuse(", because the language python-sci lacks that package");
        }
        "pytest" => {
            snippet.files.append(&mut snippet.sources);
            (snippet.entry, snippet.args) = (format!("{STEM}_runner.py"), vec![source]);
            snippet.sources.insert(snippet.entry.clone(), Content::Text(RUN_PYTEST.to_owned()));
        }
        "java" if snippet.files.keys().any(|path| path.ends_with(".jar")) => return refuse(" with a JAR file"),
        "java" => snippet.options.runtime_options.push("-ea".to_owned()),
        "csharp" if has_assertions && language.installation.version.starts_with("Mono") => {
            return refuse(" with Debug.Assert, because it has Mono and not .NET");
        }
        "csharp" => snippet.options.compiler_options.push("-define:DEBUG".to_owned()),
        "D_ut" => snippet.options.compiler_options.push("-funittest".to_owned()),
        _ => {}
    }
    let paths = request.fetch_files.into_iter().flatten();
    let fetch: Vec<_> = paths
        .map(|path| in_working_directory("fetch_files", &path).map(|own| (path, own)))
        .collect::<Result<_, _>>()?;
    snippet.fetch = fetch.iter().map(|(_, path)| path.clone()).collect();
    let has_compile_result = !language.language.interpreted && !COMPILED_IN_THE_RUN.contains(&name.as_str());
    Ok((snippet, Expected { has_compile_result, fetch }))
}

fn in_working_directory(field: &'static str, path: &str) -> Result<String, InvalidField> {
    match path.strip_prefix(WORK_FOLDER).and_then(|rest| rest.strip_prefix('/')) {
        None if path.starts_with('/') => Err(InvalidField(field, format!("{path:?} is outside the working directory"))),
        inside => Ok(plain_path(inside.unwrap_or(path))),
    }
}

fn write_report(report: &Report, expected: &Expected) -> Result<Value, Fault> {
    if report.verdict == Verdict::JudgeError {
        let cause = report.deciding_execution().map(|it| it.cause);
        let is_temporary = matches!(cause, Some(Cause::HostOom | Cause::Cancelled));
        return Err(
            (if is_temporary { Code::Busy } else { Code::Internal }).fault(report.error.as_deref().unwrap_or_default())
        );
    }
    let compile = report.compile.as_ref().map(|it| result(&it.execution, it.nothing_to_run, "", &it.message));
    let run = executed(report).map(|it| {
        result(&it.execution, false, it.stdout.as_deref().unwrap_or_default(), it.stderr.as_deref().unwrap_or_default())
    });
    let (compile, run) = if expected.has_compile_result { (compile, run) } else { (None, run.or(compile)) };
    let (mut files, mut message) = (BTreeMap::new(), String::new());
    for (asked, path) in &expected.fetch {
        match report.fetched_files().and_then(|files| files.get(path)).map(|file| &file.base64) {
            Some(Some(content)) => _ = files.insert(asked, content),
            // The program chooses the size, so this is its failure and not the judge's.
            Some(None) => message = format!("the files to fetch are larger than {MAX_FETCHED} together"),
            None => {}
        }
    }
    let status = if report.verdict == Verdict::Accepted && message.is_empty() { "Success" } else { "Failed" };
    Ok(json!({
        "status": status, "message": message, "compile_result": compile, "run_result": run, "executor_pod_name": null, "files": files,
    }))
}

fn result(execution: &Execution, left_no_program: bool, stdout: &str, stderr: &str) -> Value {
    let (status, code) = match (execution.failure(), execution.signal, execution.exit_code) {
        (Some(Verdict::TimeLimit), ..) => ("TimeLimitExceeded", None),
        (_, Some(signal), _) => ("Finished", Some(-signal)),
        // A program can pass a limit and exit before it is killed. Clients would take the code 0 for a success.
        (Some(_), None, Some(0)) => ("Finished", Some(-(Signal::SIGKILL as i32))),
        (_, None, code) => ("Finished", if left_no_program { Some(1) } else { code }),
    };
    json!({
        "status": status, "return_code": code, "stdout": stdout, "stderr": stderr, "execution_time": execution.wall_ms.secs(),
        "cpu_time": execution.cpu_ms.secs(), "explanation": execution.explanation,
    })
}

fn sandbox_error(fault: Fault) -> Value {
    json!({
        "status": "SandboxError", "message": fault.to_string(), "compile_result": null, "run_result": null, "executor_pod_name": null,
        "files": {},
    })
}

fn unprocessable(location: &[&str], message: String) -> Response {
    (
        StatusCode::UNPROCESSABLE_ENTITY,
        Json(json!({"detail": [{"loc": location, "msg": message, "type": "value_error"}]})),
    )
        .into_response()
}
