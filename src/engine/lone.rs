//! A lone execution: one execution of the candidate, with no oracle.

use std::fs::File;
use std::io::{self, Read, Seek};

use tempfile::{SpooledTempFile, spooled_tempfile_in};

use super::call::{PreparedCall, fail_without_result};
use super::candidate::CandidateRunner;
use super::temporary::TemporaryFolder;
use crate::build::{Executable, JobRunner};
use crate::error::Result;
use crate::exec::Executed;
use crate::model::{CaseReport, Digest, Invocation};
use crate::sandbox::Given;

/// How much of stderr is kept.
const STDERR: usize = 64 << 10;
/// How much of the output goes into the report.
const STDOUT_IN_REPORT: usize = 1 << 20;

/// Everything that a lone execution wrote to stdout. Whoever records the run stores it as a blob.
pub struct WholeOutput(pub SpooledTempFile);

impl WholeOutput {
    /// A large output goes into a file that has no name.
    pub fn empty(temporary: &TemporaryFolder) -> Self {
        Self(spooled_tempfile_in(STDOUT_IN_REPORT, &temporary.path))
    }

    pub fn rewound(&mut self) -> io::Result<&mut SpooledTempFile> {
        self.0.rewind().map(|()| &mut self.0)
    }
}

impl CandidateRunner {
    /// The output is `None` if the judge has failed.
    pub async fn execute_alone(
        &self,
        candidate: &Executable,
        invocation: &Invocation,
    ) -> Result<(CaseReport, Option<WholeOutput>)> {
        let Invocation { stdin, args, files, fetch, judging } = invocation;
        let signature = judging.signature();
        let call = signature.as_ref().map(|it| PreparedCall::new(it, *stdin, &self.context)).transpose()?;
        let mut job = candidate.job(stdin.map(|input| self.blob(input)), STDERR);
        job.command.arguments.extend(args.iter().cloned());
        job.command.files.extend(files.iter().map(|(path, file)| (path.clone(), Given::Copy(self.blob(*file)))));
        job.fetch.clone_from(fetch);
        call.iter().for_each(|call| call.apply(&mut job));
        let keep = |mut stdout: &File, is_clean| {
            let (mut whole, mut start) = (WholeOutput::empty(&self.context.resources.temporary), Vec::new());
            let no_result = match &call {
                Some(call) => call.write_result(stdout, is_clean, &mut whole.0)?,
                None => io::copy(&mut stdout, &mut whole.0).map(|_| None)?,
            };
            whole.rewound()?.take(STDOUT_IN_REPORT as u64).read_to_end(&mut start)?;
            Ok((String::from_utf8_lossy(&start).into_owned(), Digest::of_reader(whole.rewound()?)?, whole, no_result))
        };
        let Executed { execution, stderr, fetched, inspected } = self.context.runner().execute(&job, keep).await;
        let mut report = self.report(execution, stderr, &job.command.limits).await;
        (report.name, report.files) = ("exec".to_owned(), (!fetch.is_empty()).then_some(fetched));
        let whole = inspected.map(|(start, digest, whole, no_result)| {
            no_result.into_iter().for_each(|why| fail_without_result(&mut report, why));
            (report.stdout, report.stdout_digest) = (Some(start), Some(digest));
            whole
        });
        Ok((report, whole))
    }
}
