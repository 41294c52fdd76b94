//! Judges a package's programs through the daemon. Every check of `verify` is built on this.

use super::report::{RunAttempt, SolutionOutcome};
use crate::api::{Code, Fault, RequestField, RunRequest, Source};
use crate::client::{Client, reference};
use crate::import::{Contents, Example, Package};
use crate::model::{Priority, Problem, Program, StatedLimits, Verdict};

/// How many runs are in the daemon's queue at once.
pub const AT_ONCE: usize = 8;

pub struct Verifier<'a> {
    pub client: &'a Client,
    pub package: &'a Package,
    /// These override the problem's own limits.
    pub limits: StatedLimits,
    pub priority: Priority,
    /// This is called with the name of each step, such as the path of the solution that is being judged.
    pub progress: &'a dyn Fn(&str),
}

impl Verifier<'_> {
    pub(super) async fn judge_example(
        &self,
        problem: &Problem,
        example: &Example,
        fail_fast: bool,
    ) -> Result<RunAttempt, Fault> {
        (self.progress)(&example.path);
        self.judge_variant(problem, example, &example.program, &self.package.contents, fail_fast).await
    }

    /// Judges `program` with the same settings as the example.
    pub async fn judge_variant(
        &self,
        problem: &Problem,
        example: &Example,
        program: &Program,
        contents: &Contents,
        fail_fast: bool,
    ) -> Result<RunAttempt, Fault> {
        let mut problem = problem.clone();
        for build in problem.judging.builds.values_mut().filter(|_| example.is_wrapped) {
            (build.prepend, build.append) = Default::default();
        }
        if let Some(preferred) = example.preferred {
            let program = Program { language: Some(preferred.to_owned()), ..program.clone() };
            // The preferred language may be an older version. If the program does not compile with it, the default is
            // used.
            let attempt = self.judge(&problem, &example.path, &program, contents, fail_fast).await?;
            if let Some(report) = attempt.ok().filter(|report| report.verdict != Verdict::CompileError) {
                return Ok(Ok(report));
            }
        }
        self.judge(&problem, &example.path, program, contents, fail_fast).await
    }

    pub(super) async fn judge(
        &self,
        problem: &Problem,
        path: &str,
        program: &Program,
        contents: &Contents,
        fail_fast: bool,
    ) -> Result<RunAttempt, Fault> {
        let source = Source::new(path.rsplit('/').next().unwrap_or(path).to_owned(), program.clone());
        let (language, priority) = (program.language.clone(), self.priority);
        let request =
            RunRequest { language, fail_fast, priority, ..RunRequest::new(reference::given(problem), source) };
        let mut needed = self.package.contents.only(problem.oracle().blobs());
        needed.merge(&contents.only(program.files.values().copied()));
        let run = async || self.client.report("/v1/runs", &request).await;
        let fault = match self.client.with_files(needed.pieces(), run).await {
            Ok(report) => return Ok(Ok(report)),
            Err(fault) => fault,
        };
        let outcome = match fault.code {
            Code::UnknownLanguage | Code::ToolchainMissing => SolutionOutcome::Skipped,
            Code::InvalidSource => SolutionOutcome::Unexpected,
            Code::TooLarge if fault.field == Some(RequestField::Source) => SolutionOutcome::Unexpected,
            _ => return Err(fault),
        };
        // The advice is left out, because it is about a request that the user did not write.
        Ok(Err((outcome, fault.detail)))
    }
}
