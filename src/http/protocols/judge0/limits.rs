//! The numeric fields of a submission: their bounds, and the limits that they become.

use serde_json::{Value, json};

use super::parameters::{Errors, Parameters};
use crate::api::Fault;
use crate::config::Judge0Limits;
use crate::http::protocols::snippet::{kib, seconds};
use crate::model::StatedLimits;
use crate::service::{Caller, Snippet};

/// A smaller stack may not even hold the program's arguments.
const MIN_STACK: f64 = 128.0;

pub struct Bounds {
    pub defaults: Judge0Limits,
    /// These are no higher than what the caller's roles allow.
    pub maxima: Judge0Limits,
}

impl Bounds {
    pub fn of(caller: &Caller) -> Result<Self, Fault> {
        let (defaults, mut maxima) = (caller.config().judge0.defaults, caller.config().judge0.maxima);
        if let Some(ceiling) = caller.limit_bounds()?.ceiling {
            for (most, allowed) in [
                (&mut maxima.cpu_time_limit, ceiling.cpu.secs()),
                (&mut maxima.wall_time_limit, ceiling.wall.secs()),
                (&mut maxima.memory_limit, (ceiling.memory.0 >> 10) as f64),
                (&mut maxima.max_file_size, (ceiling.output.0 >> 10) as f64),
                (&mut maxima.max_processes_and_or_threads, ceiling.pids.into()),
            ] {
                *most = most.min(allowed);
            }
        }
        Ok(Self { defaults, maxima })
    }

    /// Returns the submission's values, with the defaults filled in.
    pub fn read(&self, parameters: &Parameters, errors: &mut Errors) -> Judge0Limits {
        let mut read = |position: usize, least: f64| {
            let ((name, default), (_, most)) = (self.defaults.by_name()[position], self.maxima.by_name()[position]);
            let value = parameters.number(name).map(|it| it.unwrap_or(default));
            match value.map(|value| if is_seconds(name) { value } else { value.trunc() }) {
                Ok(value) if value > most => {
                    errors.add(name, format!("must be less than or equal to {}", written(name, most)))
                }
                Ok(value) if value < least => errors.add(name, format!("must be greater than or equal to {least}")),
                Ok(value) => return value,
                Err(error) => errors.add(name, error),
            }
            default
        };
        let limits = Judge0Limits {
            cpu_time_limit: read(0, 0.0),
            cpu_extra_time: read(1, 0.0),
            wall_time_limit: read(2, 1.0),
            memory_limit: read(3, 2048.0),
            stack_limit: read(4, 0.0),
            max_processes_and_or_threads: read(5, 1.0),
            max_file_size: read(6, 0.0),
            number_of_runs: read(7, 1.0),
        };
        if limits.stack_limit > 0.0 && limits.stack_limit < MIN_STACK {
            errors.add("stack_limit", format!("must be 0, or greater than or equal to {MIN_STACK}"));
        }
        limits
    }

    /// In Judge0, a limit of 0 means none. The program then gets the most that it could have asked for.
    #[expect(
        clippy::cast_possible_truncation,
        clippy::cast_sign_loss,
        reason = "the counts are whole, and the casts saturate"
    )]
    pub fn apply(&self, limits: &Judge0Limits, snippet: &mut Snippet) {
        let or_most = |value: f64, most: f64| if value > 0.0 { value } else { most };
        snippet.limits = StatedLimits {
            cpu: seconds(or_most(limits.cpu_time_limit, self.maxima.cpu_time_limit).max(0.001)),
            wall: seconds(limits.wall_time_limit),
            memory: kib(limits.memory_limit),
            output: kib(or_most(limits.max_file_size, self.maxima.max_file_size)),
            pids: Some(limits.max_processes_and_or_threads as u32),
            open_files: None,
        };
        snippet.options.stack = kib(limits.stack_limit).filter(|stack| stack.0 > 0);
        snippet.options.repeats = (limits.number_of_runs as u32).saturating_sub(1);
    }
}

pub fn is_seconds(name: &str) -> bool {
    name.contains("time")
}

/// Returns the value as a JSON number. Only a number of seconds has a fraction.
#[expect(clippy::cast_possible_truncation, reason = "the cast saturates")]
pub fn written(name: &str, value: f64) -> Value {
    if is_seconds(name) { json!(value) } else { json!(value as i64) }
}
