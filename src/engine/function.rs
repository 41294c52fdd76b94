//! Judges one case of a function task, with the harness running on both sides (docs/functions.md).

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use serde_json::json;
use uuid::Uuid;

use super::candidate::CandidateRunner;
use super::context::RunContext;
use crate::build::{BuildIdentity, ProgramFolder, Recipe, RecipeFile};
use crate::error::{Context, Error, Result};
use crate::exec::{Eof, Executed, Job, Purpose};
use crate::model::{
    Case, CaseReport, Comparison, Encoding, Function, HARNESS, Limits, Size, Style, TestCount, Verdict, harness_digest,
};
use crate::rules::function::{self, HarnessResult};
use crate::sandbox::{Command, Given};
use crate::toolchain::{CommandInput, Toolchain};

const SETTINGS: &str = ".judged.json";
const EXPECTED: &str = "expected";
/// The harness's longest message fits in this size, even if every character is escaped.
const MAX_HARNESS_OUTPUT: usize = 32 << 10;
/// The tests get a copy of a file of up to this size, because a sandbox that was made ahead of time can take no more mounts.
const MAX_COPIED: Size = Size::kib(64);

/// A candidate that the harness loads. It is not compiled beforehand.
pub struct FunctionCandidate {
    harness: ProgramFolder,
    function: Function,
    recipe: Recipe,
    /// The limits of the side that runs the tests.
    limits: Limits,
    /// Whether the tests within a case go on after the first of them has failed.
    runs_all: bool,
}

/// A range of cases that share one process of the candidate.
pub struct CaseSession<'a> {
    /// A file with each input and answer, each after a line with its length.
    pub cases: &'a Path,
    pub offset: u64,
    pub count: u64,
}

/// One judged case.
pub struct JudgedCase {
    pub report: CaseReport,
    /// The harness could not parse the candidate, so the language's compile step should decide whether that is a CE.
    pub may_not_compile: bool,
    pub passed_tests: usize,
}

impl FunctionCandidate {
    pub async fn new(
        function: Function,
        toolchain: &Toolchain,
        recipe: &Recipe,
        limits: &Limits,
        runs_all: bool,
        context: &RunContext,
    ) -> Result<Self> {
        Ok(Self {
            harness: context.builder().harness(&context.resources.harness, toolchain).await?,
            function,
            runs_all,
            recipe: recipe.clone(),
            limits: context.settings.config.tests_limits(limits).step("limit the tests")?,
        })
    }

    fn job(&self, toolchain: &Toolchain, limits: &Limits, settings: &serde_json::Value, tail: usize) -> Result<Job> {
        let (entry, program) = (HARNESS[0].0, &self.harness.as_seen());
        let command =
            toolchain.harness_command(&CommandInput { entry, sources: &[], defines: &[], program, limits })?;
        let files = [(SETTINGS.to_owned(), Given::Text(settings.to_string()))].into();
        let purpose = Purpose::Run {
            stderr_tail: tail,
            phrases: toolchain.language.phrases(),
            code_size: toolchain.runtime_size,
        };
        Ok(Job::new(Command { program: Some(self.harness.on_host()), files, ..command }, purpose))
    }

    fn add_candidate(&self, job: &mut Job, runner: &CandidateRunner, case: &Case) {
        for (name, file) in runner.files_of(case).chain(self.recipe.copies(&runner.context.resources.blobs)) {
            job.command.files.entry(name).or_insert(file);
        }
    }

    /// Returns the file that describes the results of the task's reference on this case, or says how the reference
    /// has failed. The reference runs only for the first candidate.
    async fn expected_results(&self, runner: &CandidateRunner, case: &Case) -> Result<Given> {
        let Function { names, prompt, helpers, seed, .. } = &self.function;
        let settings = json!({"side": "reference", "names": names, "prompt": prompt, "helpers": helpers, "seed": seed});
        let (mut digest, origins) = (Encoding::new("judged.expected.1"), &[case.input, case.answer]);
        digest.field("settings", &settings).each("case", origins).field("harness", harness_digest());
        digest.tree("limits", &self.limits);
        let job = || {
            let mut job = self.job(&runner.toolchain, &self.limits, &settings, MAX_HARNESS_OUTPUT)?;
            let content = ["input", "answer"].into_iter().zip(origins);
            job.command.files.extend(content.map(|(name, it)| (name.to_owned(), Given::ReadOnly(runner.blob(*it)))));
            Ok(Job { step: "reference", ..job })
        };
        let identity = BuildIdentity { digest: digest.finish(), origins };
        let failed = match runner.context.builder().output_of(job, EXPECTED, &runner.toolchain, identity).await? {
            Ok(path) => return Ok(Given::ReadOnly(path)),
            Err(failed) => failed,
        };
        match failed.execution.failure() {
            Some(Verdict::JudgeError) => Err(Error::new(failed.execution.explanation)),
            Some(Verdict::RuntimeError) if !failed.message.is_empty() => {
                Ok(Given::Text(json!(failed.message).to_string()))
            }
            _ => Ok(Given::Text(json!(format!("the task's reference: {}", failed.execution.explanation)).to_string())),
        }
    }

    /// Judges one case, or the cases of a session that starts with it.
    pub async fn judge_case(
        &self,
        runner: &CandidateRunner,
        case: &Case,
        session: Option<&CaseSession<'_>>,
        comparison: Comparison,
        limits: &Limits,
        stderr_tail: usize,
    ) -> Result<JudgedCase> {
        let token = Uuid::new_v4().simple().to_string();
        let Function { names, style, prompt, helpers, preamble, seed, weaker, .. } = &self.function;
        let (entry, awaits_classes) = (&self.recipe.entry, may_define_classes(prompt) || may_define_classes(helpers));
        let for_tests = |side| {
            json!({
                "side": side, "names": names, "style": style, "entry": entry, "preamble": preamble,
                "prompt": prompt, "helpers": helpers, "seed": seed, "token": token, "max_size": limits.output,
                "awaits_classes": awaits_classes, "runs_all": self.runs_all, "session": session.map(|it| [it.offset, it.count]),
                "tolerances": [comparison.absolute_tolerance, comparison.relative_tolerance],
            })
        };
        let (content, blobs) = ([("input", case.input), ("answer", case.answer)], &runner.context.resources.blobs);
        let copy = |blob| RecipeFile::Blob(blob).copy(blobs);
        let (mut report, result, verdict, count);
        if *weaker {
            let mut job = self.job(&runner.toolchain, limits, &for_tests("together"), stderr_tail)?;
            job.command.files.extend(content.map(|(name, blob)| (format!(".judged.{name}"), copy(blob))));
            // Only the ruling goes to stdout.
            job.command.limits.output.0 = limits.output.0.max(MAX_HARNESS_OUTPUT as u64);
            self.add_candidate(&mut job, runner, case);
            let printed;
            (report, printed) = runner.execute(&job, |output, _| end_of(output)).await;
            let printed = printed.unwrap_or_default();
            (result, count) = (function::last_result(&printed, &token), function::last_count(&printed, &token));
            verdict = function::together(report.execution.failure(), result.as_ref().map(|(result, _)| *result));
        } else {
            let settings = json!({"side": "candidate", "names": names, "style": style, "entry": entry, "preamble": preamble, "awaits_classes": awaits_classes});
            let mut job = self.job(&runner.toolchain, limits, &settings, stderr_tail)?;
            self.add_candidate(&mut job, runner, case);
            let mut other = self.job(&runner.toolchain, &self.limits, &for_tests("tests"), MAX_HARNESS_OUTPUT)?;
            other.step = "tests";
            for (name, blob) in content {
                let is_small = blobs.size(blob).is_some_and(|size| size <= MAX_COPIED);
                let given = if is_small { copy(blob) } else { Given::ReadOnly(runner.blob(blob)) };
                other.command.files.insert(name.to_owned(), given);
            }
            other.command.files.extend(session.map(|it| ("cases".to_owned(), Given::ReadOnly(it.cases.to_owned()))));
            if *style == Style::EvalPlus {
                other.command.files.insert(EXPECTED.to_owned(), Box::pin(self.expected_results(runner, case)).await?);
            }
            let [own, Executed { execution: tests, stderr: printed, .. }] =
                runner.context.runner().run_dialogue([job, other], Eof::AtAnyEnd, |_, _| false).await;
            report = runner.report(own.execution, own.stderr, limits).await;
            count = function::last_count(&printed, &token);
            result = function::last_result(&printed, &token).or(Some((HarnessResult::Broken, printed)));
            verdict = function::apart(
                report.execution.failure(),
                tests.failure(),
                result.as_ref().map(|(result, _)| *result),
            );
            let has_ruled = matches!(result, Some((HarnessResult::Failed, _)));
            report.message = tests
                .failure()
                .filter(|_| !has_ruled)
                .map(|_| format!("the tests were stopped: {}", tests.explanation));
            report.checker = Some(Box::new(tests));
        }

        let is_unreadable = matches!(result, Some((HarnessResult::Unreadable, _)));
        let message = match result {
            Some((HarnessResult::Unreadable, _)) => Some("it does not compile".to_owned()),
            Some((HarnessResult::Exposed, _)) if *weaker => Some("it ended before the tests did".to_owned()),
            Some((HarnessResult::Exposed, _)) if report.message.is_none() => {
                Some("the tests exited before their end".to_owned())
            }
            Some((HarnessResult::Absent, _)) | None => Some("the judge's harness did not start".to_owned()),
            Some((_, message)) => Some(message).filter(|message| !message.is_empty()),
        };
        let message = report.message.take().into_iter().chain(message).reduce(|first, then| first + "\n" + &then);
        match verdict {
            _ if report.verdict == Verdict::JudgeError => {}
            Some(verdict) => (report.verdict, report.message) = (verdict, message),
            None => {
                let error = format!("the tests failed\n{}", message.unwrap_or_default().trim_end());
                (report.verdict, report.error) = (Verdict::JudgeError, Some(error));
            }
        }
        let passed = if report.verdict == Verdict::Accepted {
            count.total
        } else {
            count.passed.min(count.total.saturating_sub(1))
        };
        report.tests = (count.total > 1 && session.is_none()).then_some(TestCount { passed, ..count });
        Ok(JudgedCase {
            passed_tests: count.passed,
            may_not_compile: is_unreadable && report.verdict != Verdict::JudgeError,
            report,
        })
    }
}

/// A candidate may need the task's classes as soon as it is loaded, for example in an annotation.
fn may_define_classes(code: &str) -> bool {
    ["class ", "namedtuple", "Enum"].iter().any(|word| code.contains(word))
}

fn end_of(mut output: &File) -> io::Result<String> {
    let mut end = Vec::new();
    output.seek(SeekFrom::Start(output.metadata()?.len().saturating_sub(MAX_HARNESS_OUTPUT as u64)))?;
    output.read_to_end(&mut end).map(|_| String::from_utf8_lossy(&end).into_owned())
}
