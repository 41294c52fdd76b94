//! Judge0's statuses.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::model::{Cause, RunEnding, Verdict};

/// The description of each status. Its id is its position, from 1.
pub const DESCRIPTIONS: [&str; 14] = [
    "In Queue",
    "Processing",
    "Accepted",
    "Wrong Answer",
    "Time Limit Exceeded",
    "Compilation Error",
    "Runtime Error (SIGSEGV)",
    "Runtime Error (SIGXFSZ)",
    "Runtime Error (SIGFPE)",
    "Runtime Error (SIGABRT)",
    "Runtime Error (NZEC)",
    "Runtime Error (Other)",
    "Internal Error",
    "Exec Format Error",
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Judge0Status {
    InQueue = 1,
    Processing,
    Accepted,
    WrongAnswer,
    TimeLimit,
    CompileError,
    Sigsegv,
    Sigxfsz,
    Sigfpe,
    Sigabrt,
    NonZeroExit,
    OtherError,
    InternalError,
}

impl Judge0Status {
    pub fn of(RunEnding { verdict, cause, signal }: RunEnding) -> Self {
        match (verdict, cause) {
            (Verdict::Accepted, _) => Self::Accepted,
            (Verdict::WrongAnswer, _) => Self::WrongAnswer,
            (Verdict::TimeLimit, _) => Self::TimeLimit,
            (Verdict::CompileError, _) => Self::CompileError,
            (Verdict::JudgeError, _) => Self::InternalError,
            (Verdict::OutputLimit, _) => Self::Sigxfsz,
            // Judge0 has no status for memory. Its clients take this one, with the exit status 137, to mean that.
            (Verdict::MemoryLimit, _) | (Verdict::RuntimeError, Some(Cause::Exited)) => Self::NonZeroExit,
            (Verdict::RuntimeError, Some(Cause::Signaled)) => match signal.and_then(|it| Signal::try_from(it).ok()) {
                Some(Signal::SIGSEGV) => Self::Sigsegv,
                Some(Signal::SIGXFSZ) => Self::Sigxfsz,
                Some(Signal::SIGFPE) => Self::Sigfpe,
                Some(Signal::SIGABRT) => Self::Sigabrt,
                _ => Self::OtherError,
            },
            (Verdict::RuntimeError, _) => Self::OtherError,
        }
    }

    pub fn description(self) -> &'static str {
        DESCRIPTIONS[self as usize - 1]
    }

    pub fn to_json(self) -> Value {
        json!({"id": self as u8, "description": self.description()})
    }
}
