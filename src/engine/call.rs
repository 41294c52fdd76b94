//! One case of a problem with a signature: what its driver is given, and what the driver's output means.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;
use tempfile::TempPath;
use tokio::task::block_in_place;

use super::candidate::CandidateRunner;
use super::context::RunContext;
use crate::drivers::RESULT_FILE;
use crate::error::{Context, Error, Result};
use crate::exec::{Job, Stdin};
use crate::model::{CaseReport, Comparison, Difference, Digest, Signature, Verdict};
use crate::rules::calls::{Call, Mismatch, NoResult};
use crate::sandbox::Given;

pub struct PreparedCall<'a> {
    call: Call<'a>,
    input: TempPath,
}

impl<'a> PreparedCall<'a> {
    pub fn new(signature: &'a Signature, input: Option<Digest>, context: &RunContext) -> Result<Self> {
        block_in_place(|| {
            let resources = &context.resources;
            let text = input.map(|input| resources.blobs.read(input)).transpose().step("read an input")?;
            let call = Call::parse(signature, &text.unwrap_or_default());
            let call = call.map_err(|error| Error::new(format!("an input does not fit the signature: {error}")))?;
            let file = tempfile::Builder::new()
                .permissions(Permissions::from_mode(0o644))
                .tempfile_in(&resources.temporary.path);
            let file = file.and_then(|file| fs::write(&file, &call.driver_input).map(|()| file));
            Ok(Self { call, input: file.step("write a driver's input")?.into_temp_path() })
        })
    }

    /// The result goes to a file, so nothing that the candidate prints can be taken for it.
    pub fn apply(&self, job: &mut Job) {
        job.command.files.insert(RESULT_FILE.to_owned(), Given::OnDisk(None));
        (job.stdin, job.output_file) = (Some(Stdin::File(self.input.to_path_buf())), Some(RESULT_FILE.to_owned()));
        job.prints_to_stderr = true;
    }

    /// Returns `None` if the candidate has not exited cleanly.
    fn read(&self, mut output: &File, is_clean: bool) -> io::Result<Option<Result<Value, NoResult>>> {
        let mut bytes = Vec::new();
        is_clean.then(|| output.read_to_end(&mut bytes).map(|_| self.call.result(&bytes))).transpose()
    }

    /// Writes the result as a line of JSON, or returns why there is none although the candidate has exited cleanly.
    pub fn write_result(&self, output: &File, is_clean: bool, mut to: impl Write) -> io::Result<Option<NoResult>> {
        match self.read(output, is_clean)? {
            Some(Ok(result)) => to.write_all(format!("{result}\n").as_bytes()).map(|()| None),
            other => Ok(other.and_then(Result::err)),
        }
    }
}

impl CandidateRunner {
    /// Judges a case of a problem that has no checker.
    pub async fn judge_call(
        &self,
        prepared: &PreparedCall<'_>,
        job: &Job,
        answer: Digest,
        comparison: Comparison,
    ) -> Result<CaseReport> {
        let answer = block_in_place(|| {
            let text = self.context.resources.blobs.read(answer).step("read an answer")?;
            prepared
                .call
                .answer(&text)
                .map_err(|error| Error::new(format!("an answer does not fit the signature: {error}")))
        })?;
        let mismatch = |result: Value| prepared.call.mismatch(&result, &answer, &comparison);
        let check = |output: &File, is_clean| Ok(prepared.read(output, is_clean)?.map(|result| result.map(mismatch)));
        let (mut report, found) = self.execute(job, check).await;
        match found.flatten() {
            Some(Ok(Some(Mismatch { place, expected, found }))) => {
                (report.verdict, report.message) = (Verdict::WrongAnswer, Some(place));
                report.difference = Some(Difference { line: 1, expected: Some(expected), found: Some(found) });
            }
            Some(Err(why)) => fail_without_result(&mut report, why),
            Some(Ok(None)) | None => {}
        }
        Ok(report)
    }
}

pub fn fail_without_result(report: &mut CaseReport, why: NoResult) {
    let (verdict, message) = match why {
        NoResult::EndedEarly => (Verdict::RuntimeError, "it exited before it returned a result".to_owned()),
        NoResult::Invalid(what) => (Verdict::WrongAnswer, format!("it gave {what}")),
    };
    (report.verdict, report.message) = (verdict, Some(message));
}
