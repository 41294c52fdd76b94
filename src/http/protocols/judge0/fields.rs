//! Writes a submission as Judge0 does, with the fields that a request has chosen.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nix::sys::signal::Signal;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::parameters::Details;
use super::status::Judge0Status;
use crate::api::{Code, Fault};
use crate::http::protocols::snippet::executed;
use crate::model::{Cause, Execution, Report, RunEnding, Time, Verdict};
use crate::service::{Caller, TicketState};

const DEFAULT_FIELDS: &str = "stdout time memory stderr token compile_output message status";
const OTHER_FIELDS: &str = "source_code language_id stdin expected_output status_id created_at finished_at number_of_runs \
    cpu_time_limit cpu_extra_time wall_time_limit memory_limit stack_limit max_processes_and_or_threads \
    enable_per_process_and_thread_time_limit enable_per_process_and_thread_memory_limit max_file_size exit_code exit_signal \
    wall_time compiler_options command_line_arguments redirect_stderr_to_stdout callback_url additional_files enable_network \
    language";
/// Ruby's encoder puts this many bytes on a line.
const BYTES_PER_LINE: usize = 45;

pub struct View {
    fields: Vec<&'static str>,
    pub is_base64: bool,
}

pub enum WriteError {
    /// A field is not UTF-8, and the request has not asked for base64.
    NotText,
    Other(Fault),
}

impl View {
    /// `fields` is the parameter of that name.
    pub fn new(fields: &str, is_base64: bool) -> Result<Self, Fault> {
        let all = || DEFAULT_FIELDS.split(' ').chain(OTHER_FIELDS.split(' '));
        let named: Vec<_> = fields.split(',').map(str::trim).filter(|it| !it.is_empty()).collect();
        let invalid: Vec<_> =
            named.iter().copied().filter(|name| *name != "*" && all().all(|it| it != *name)).collect();
        if !invalid.is_empty() {
            return Err(Code::MalformedRequest.fault(format!("invalid fields: [{}]", invalid.join(", "))));
        }
        let fields = match named.is_empty() {
            true => DEFAULT_FIELDS.split(' ').collect(),
            false => all().filter(|it| named.contains(it) || named.contains(&"*")).collect(),
        };
        Ok(Self { fields, is_base64 })
    }

    /// This blocks.
    pub fn write(&self, caller: &Caller, state: &TicketState) -> Result<Value, WriteError> {
        let details = Details::deserialize(&state.ticket.details)
            .map_err(|error| WriteError::Other(Code::Internal.fault(error)))?;
        let (status, report) = (status_of(state), state.report.as_ref());
        // Nothing is shown of an execution that the judge has spoilt.
        let case = report.filter(|_| status != Judge0Status::InternalError).and_then(executed);
        let execution = case.map(|case| &case.execution);
        let read = |digest| caller.ticket_content(state, digest).map_err(|error| WriteError::Other(error.into()));
        let not_empty = |bytes: Option<Vec<u8>>| self.bytes(bytes.filter(|it| !it.is_empty()));
        let mut written = Map::new();
        for &name in &self.fields {
            let value = match name {
                "source_code" | "stdin" | "expected_output" => {
                    self.bytes(details.contents.get(name).copied().map(read).transpose()?)?
                }
                "additional_files" => {
                    json!(details.contents.get(name).copied().map(read).transpose()?.map(|it| encode(&it)))
                }
                "stdout" => not_empty(case.and_then(|it| it.stdout_digest).map(read).transpose()?)?,
                "stderr" => not_empty(case.and_then(|it| it.stderr.clone()).map(Vec::from))?,
                "compile_output" => not_empty(report.and_then(compile_output).map(Vec::from))?,
                "message" => not_empty(report.and_then(|it| message(it, status)).map(Vec::from))?,
                "token" => json!(state.ticket.id),
                "status" => status.to_json(),
                "status_id" => json!(status as u8),
                "language_id" => json!(details.language_id),
                "created_at" => json!(state.ticket.created),
                "finished_at" => json!(report.map(|it| &it.provenance.finished)),
                "time" => json!(execution.map(|it| in_seconds(it.cpu_ms))),
                "wall_time" => json!(execution.map(|it| in_seconds(it.wall_ms))),
                "memory" => json!(execution.map(|it| it.memory_bytes.0 >> 10)),
                "exit_code" => json!(execution.map(|it| ending(it).0)),
                "exit_signal" => json!(execution.and_then(|it| ending(it).1)),
                _ => details.fields.get(name).cloned().unwrap_or_default(),
            };
            written.insert(name.to_owned(), value);
        }
        Ok(written.into())
    }

    fn bytes(&self, bytes: Option<Vec<u8>>) -> Result<Value, WriteError> {
        let text = |bytes: Vec<u8>| if self.is_base64 { Ok(encode(&bytes)) } else { String::from_utf8(bytes) };
        Ok(bytes.map(text).transpose().map_err(|_| WriteError::NotText)?.into())
    }
}

pub fn status_of(state: &TicketState) -> Judge0Status {
    match &state.report {
        Some(report) => {
            let execution = report.deciding_execution();
            let (cause, signal) = (execution.map(|it| it.cause), execution.and_then(|it| it.signal));
            Judge0Status::of(RunEnding { verdict: report.verdict, cause, signal })
        }
        None if state.has_started => Judge0Status::Processing,
        None => Judge0Status::InQueue,
    }
}

/// Returns the exit code and the signal. Judge0 runs a program under a shell, so its clients expect 128 plus the signal.
fn ending(execution: &Execution) -> (i32, Option<i32>) {
    let signal = match (execution.failure(), execution.cause) {
        (Some(Verdict::TimeLimit), _) => return (0, None),
        (Some(Verdict::MemoryLimit), _) => return (128 + Signal::SIGKILL as i32, None),
        (Some(Verdict::OutputLimit), _) => Some(Signal::SIGXFSZ as i32),
        (_, Cause::PidsLimit) if execution.exit_code == Some(0) => Some(Signal::SIGKILL as i32),
        _ => execution.signal,
    };
    (signal.map_or(execution.exit_code.unwrap_or_default(), |signal| 128 + signal), signal)
}

/// Returns Judge0's own message, followed by the true cause if that says more.
fn message(report: &Report, status: Judge0Status) -> Option<String> {
    let execution = report.deciding_execution();
    let (code, signal) = execution.map(ending).unwrap_or_default();
    let usual = match (status, signal) {
        (Judge0Status::InternalError, _) => return report.error.clone(),
        (Judge0Status::Accepted | Judge0Status::WrongAnswer, _) => return None,
        (Judge0Status::CompileError, _) => {
            return execution
                .filter(|it| it.cause != Cause::Exited)
                .map(|it| format!("The compiler: {}", it.explanation));
        }
        (Judge0Status::TimeLimit, _) if execution?.cause == Cause::WallLimit => {
            "Time limit exceeded (wall clock)".to_owned()
        }
        (Judge0Status::TimeLimit, _) => "Time limit exceeded".to_owned(),
        (_, Some(signal)) => format!("Caught fatal signal {signal}"),
        (_, None) => format!("Exited with error status {code}"),
    };
    let cause = execution.filter(|it| ![Cause::Exited, Cause::Signaled].contains(&it.cause));
    Some(cause.map_or(usual.clone(), |it| format!("{usual}: {}", it.explanation)))
}

fn compile_output(report: &Report) -> Option<String> {
    let compile = report.compile.as_ref()?;
    let is_too_slow = compile.failure() == Some(Verdict::TimeLimit);
    Some(if is_too_slow { "Compilation time limit exceeded.".to_owned() } else { compile.message.clone() })
}

fn in_seconds(time: Time) -> String {
    json!(time.micros().div_ceil(1_000) as f64 / 1e3).to_string()
}

fn encode(bytes: &[u8]) -> String {
    bytes.chunks(BYTES_PER_LINE).map(|line| STANDARD.encode(line) + "\n").collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::http::protocols::snippet::decode_base64;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn bytes_are_read_back_from_lines_of_60_characters(bytes in prop::collection::vec(any::<u8>(), 0..200)) {
            let text = super::encode(&bytes);
            prop_assert!(text.lines().rev().skip(1).all(|line| line.len() == 60));
            prop_assert_eq!(decode_base64(text.trim_end().trim_end_matches('=')), Ok(bytes.clone()));
            prop_assert_eq!(decode_base64(&text), Ok(bytes));
        }
    }
}
