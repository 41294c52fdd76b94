//! Piston's API v2 (docs/guides/piston.md).

mod request;
mod runtimes;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tokio::task::block_in_place;

use self::runtimes::Runtime;
use super::Routes;
use super::snippet::executed;
use crate::api::Fault;
use crate::http::budget::RequestAllowance;
use crate::http::extract::{parse_json, read_body};
use crate::model::{Cause, Execution, Report, Right, Verdict};
use crate::service::Caller;

pub fn routes() -> Routes {
    // The longer paths are those of Piston's public service.
    vec![
        ("/api/v2/runtimes", Right::Enter, get(list_runtimes)),
        ("/api/v2/piston/runtimes", Right::Enter, get(list_runtimes)),
        ("/api/v2/execute", Right::Run, post(execute)),
        ("/api/v2/piston/execute", Right::Run, post(execute)),
    ]
}

pub fn write_fault(fault: Fault) -> Response {
    let status = if [413, 422].contains(&fault.status) { 400 } else { fault.status };
    (StatusCode::from_u16(status).unwrap_or_default(), Json(json!({"message": fault.to_string()}))).into_response()
}

async fn list_runtimes(Extension(caller): Extension<Caller>) -> Json<Vec<Value>> {
    let describe = |it: Runtime| json!({"language": it.name, "version": it.version.to_string(), "aliases": it.aliases});
    Json(block_in_place(|| Runtime::all(&caller).into_iter().map(describe).collect()))
}

async fn execute(Extension(caller): Extension<Caller>, request: Request) -> Result<Json<Value>, Fault> {
    let budget = RequestAllowance::of(request.extensions());
    let (request, length) = read_body(request, |body| Ok((parse_json(&body)?, body.len() as u64))).await?;
    let (runtime, snippet) = block_in_place(|| request::translate(&caller, &request))?;
    let (_until_the_end, ()) = (budget.keep_on_disk(length)?, drop(request));
    let report = caller.run_snippet(&snippet).await?;
    Ok(Json(block_in_place(|| write_report(&report, &runtime))))
}

fn write_report(report: &Report, runtime: &Runtime) -> Value {
    let compile = report.compile.as_ref().map(|it| {
        let mut stage = stage(&it.execution, "", &it.message);
        if it.nothing_to_run {
            (stage["code"], stage["status"], stage["message"]) =
                (json!(1), json!("RE"), json!("it left no program to run"));
        }
        stage
    });
    let run = match (&report.error, executed(report)) {
        (Some(error), _) => Some(json!({
            "stdout": "", "stderr": "", "output": "", "code": null, "signal": null, "status": "XX", "message": error,
            "cpu_time": null, "wall_time": null, "memory": null,
        })),
        (None, Some(it)) => Some(stage(
            &it.execution,
            it.stdout.as_deref().unwrap_or_default(),
            it.stderr.as_deref().unwrap_or_default(),
        )),
        (None, None) => compile.clone(),
    };
    let mut reply = json!({"language": runtime.name, "version": runtime.version.to_string(), "run": run});
    // A client would blame the program for a compile that has no exit status.
    if let Some(compile) = compile.filter(|_| runtime.has_compile_stage && report.error.is_none()) {
        reply["compile"] = compile;
    }
    reply
}

fn stage(execution: &Execution, stdout: &str, stderr: &str) -> Value {
    let killed = Some(Signal::SIGKILL as i32);
    let (status, code, signal) = match (execution.failure(), execution.cause) {
        (None, _) => (None, execution.exit_code, None),
        (Some(Verdict::TimeLimit), _) => (Some("TO"), None, killed),
        (Some(Verdict::OutputLimit), _) => (Some("OL"), None, killed),
        (_, Cause::Exited | Cause::HeapLimit) if execution.signal.is_none() => (Some("RE"), execution.exit_code, None),
        _ => (Some("SG"), None, execution.signal.or(killed)),
    };
    let signal = signal.map(|number| Signal::try_from(number).map_or(format!("SIG{number}"), |it| it.to_string()));
    json!({
        "stdout": stdout, "stderr": stderr, "output": format!("{stdout}{stderr}"), "code": code, "signal": signal,
        "status": status, "message": status.map(|_| &execution.explanation), "memory": execution.memory_bytes,
        "cpu_time": execution.cpu_ms.micros() / 1_000, "wall_time": execution.wall_ms.micros() / 1_000,
    })
}
