//! Turns the evidence of one execution into its record in a report.

use super::attribute::{attribute, failure};
use super::explain::explain;
use crate::model::{CompileReport, Evidence, Execution, Limits, Verdict};

impl Execution {
    pub fn from_evidence(evidence: Evidence, limits: &Limits, attempts: u32) -> Self {
        let cause = attribute(&evidence, limits);
        Self {
            cause,
            explanation: explain(cause, &evidence, limits),
            exit_code: evidence.exit_code,
            signal: evidence.signal,
            cpu_ms: evidence.cpu,
            wall_ms: evidence.wall,
            memory_bytes: evidence.memory,
            stdout_bytes: evidence.stdout,
            attempts,
            evidence,
        }
    }

    /// Returns the verdict that the cause alone decides, or `None` if the program's output decides.
    pub fn failure(&self) -> Option<Verdict> {
        failure(self.cause, &self.evidence)
    }

    /// Records that the judge failed, so that whatever else happened is not held against the program.
    pub fn mark_judge_error(&mut self, error: impl ToString, limits: &Limits) {
        let evidence = Evidence { setup_error: Some(error.to_string()), ..self.evidence.clone() };
        *self = Self::from_evidence(evidence, limits, self.attempts);
    }
}

impl CompileReport {
    /// If the compile failed, returns the verdict that the compiler's own execution would get.
    pub fn failure(&self) -> Option<Verdict> {
        self.execution.failure().or(self.nothing_to_run.then_some(Verdict::CompileError))
    }
}
