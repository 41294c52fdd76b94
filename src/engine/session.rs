//! Judges the cases of a function task that share one process of the candidate (docs/functions.md).
//!
//! A *session* runs a range of cases under the limits of one case, and ends at the first that fails. If it goes over a
//! limit after an earlier case has used part of that limit, the range is split and judged again. So every verdict comes
//! from an execution that the supervisor has measured, and no case is blamed for another's time.

use std::collections::BTreeMap;
use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;

use tempfile::TempPath;
use tokio::task::block_in_place;

use super::case::{CaseJudge, STDERR};
use super::function::{CaseSession, FunctionCandidate, JudgedCase};
use crate::error::{Context, Result};
use crate::model::{CaseReport, Verdict};

/// What is still to be done, in the order of the cases.
enum SessionStep {
    Judge(Range<usize>),
    Keep(Box<CaseReport>),
}

impl CaseJudge {
    /// Returns the reports of the cases, up to the one that stops the run. Also returns whether the harness could not
    /// parse the candidate.
    pub async fn judge_in_sessions(
        &self,
        candidate: &FunctionCandidate,
        fail_fast: bool,
    ) -> Result<(BTreeMap<usize, CaseReport>, bool)> {
        let (cases, limits) = (&self.oracle.cases, self.limits.common);
        let (file, offsets) = block_in_place(|| self.write_cases()).step("write the cases for the tests")?;
        let (mut reports, mut steps) = (BTreeMap::new(), vec![SessionStep::Judge(0..cases.len())]);
        while let Some(step) = steps.pop() {
            let range = match step {
                SessionStep::Judge(range) if range.is_empty() => continue,
                SessionStep::Judge(range) => range,
                SessionStep::Keep(report) => {
                    let position = reports.len();
                    let stops = report.verdict == Verdict::JudgeError || self.stops(position, &report, fail_fast);
                    reports.insert(position, self.finish_function(position, *report));
                    steps.retain(|_| !stops);
                    continue;
                }
            };
            let session = CaseSession { cases: &file, offset: offsets[range.start], count: range.len() as u64 };
            let judged = candidate.judge_case(
                &self.runner,
                &cases[range.start],
                Some(&session),
                self.oracle.comparison,
                &limits,
                STDERR,
            );
            let JudgedCase { report, may_not_compile, passed_tests } = Box::pin(judged).await?;
            if may_not_compile && reports.is_empty() {
                return Ok(([(0, self.finish_function(0, report))].into(), true));
            }
            let last = (range.start + passed_tests).min(range.end - 1);
            let is_clean =
                report.execution.failure().is_none() && report.checker.iter().all(|it| it.failure().is_none());
            let passed = CaseReport { verdict: Verdict::Accepted, message: None, error: None, ..report.clone() };
            match report.verdict {
                Verdict::TimeLimit | Verdict::MemoryLimit if last > range.start => {
                    steps.push(SessionStep::Judge(last..range.end))
                }
                // Any other failure may be due to the state that earlier cases have left, so it is not tried again.
                _ => steps.extend([SessionStep::Judge(last + 1..range.end), SessionStep::Keep(report.into())]),
            }
            // A case passes only in an execution that has ended cleanly.
            match is_clean {
                true => steps.extend((range.start..last).map(|_| SessionStep::Keep(passed.clone().into()))),
                false => steps.push(SessionStep::Judge(range.start..last)),
            }
        }
        Ok((reports, false))
    }

    /// Returns the file for `CaseSession::cases`, and the offset of each case in it.
    fn write_cases(&self) -> io::Result<(TempPath, Vec<u64>)> {
        let temporary = &self.runner.context.resources.temporary.path;
        let file = tempfile::Builder::new().permissions(Permissions::from_mode(0o644)).tempfile_in(temporary)?;
        let (mut writer, mut offsets) = (BufWriter::new(file.as_file()), Vec::new());
        for case in &self.oracle.cases {
            offsets.push(writer.stream_position()?);
            for blob in [case.input, case.answer] {
                let mut content = File::open(self.runner.blob(blob))?;
                writeln!(writer, "{}", content.metadata()?.len())?;
                io::copy(&mut content, &mut writer)?;
            }
        }
        writer.into_inner()?;
        Ok((file.into_temp_path(), offsets))
    }
}
