//! A lone execution: one execution of the candidate, with no oracle.

use std::fs::File;
use std::io::{self, Read, Seek};

use super::call::{PreparedCall, fail_without_result};
use super::candidate::CandidateRunner;
use super::output::{STDOUT_IN_REPORT, WholeOutput};
use crate::build::{JobRunner, Recipe};
use crate::error::Result;
use crate::exec::{Executed, Job, Purpose};
use crate::model::{
    CaseReport, CompileReport, Difference, Digest, Execution, Invocation, Isolation, Limits, Size, Time, Verdict,
};
use crate::rules::calls::NoResult;
use crate::rules::compare_as_judge0;
use crate::sandbox::{Given, WORK_FOLDER};

/// How much of stderr is kept.
const STDERR: usize = 64 << 10;
struct InspectedOutput {
    start: String,
    digest: Digest,
    whole: WholeOutput,
    /// For a call of a function: why the output has no result.
    no_result: Option<NoResult>,
    difference: Option<Difference>,
}

impl CandidateRunner {
    /// Builds and executes the candidate. Returns `None` if the compile failed. The output is `None` if the judge has failed.
    pub async fn run_alone(
        &mut self,
        mut recipe: Recipe,
        invocation: &Invocation,
        limits: &Limits,
        compile: &mut Option<CompileReport>,
    ) -> Result<Option<(CaseReport, Option<WholeOutput>)>> {
        let Invocation { stdin, args, files, fetch, options, .. } = invocation;
        recipe.add_options(options);
        let built;
        let mut job = if options.runs_in_place {
            self.job_in_place(&recipe, limits)?
        } else {
            built = self.build(&recipe, limits, compile).await?;
            let Some(executable) = &built else { return Ok(None) };
            executable.job(None, STDERR)
        };
        (job.stdin, job.fetch, job.merges_stderr) =
            (stdin.map(|it| self.input(it)), fetch.clone(), options.merges_stderr);
        job.is_patient = options.is_patient;
        job.command.files.extend(options.folders.iter().map(|path| (path.clone(), Given::Folder)));
        job.command.stack = options.stack.filter(|_| !self.toolchain.language.sizes_its_stack());
        job.command.fork.take_if(|_| !options.allows_fork());
        job.command.arguments.splice(1..1, options.runtime_options.iter().cloned());
        job.command.arguments.extend(args.iter().cloned());
        for (path, file) in files {
            job.command.files.entry(path.clone()).or_insert(Given::Copy(self.blob(*file)));
        }
        for (path, file) in &self.included {
            job.command.files.entry(path.clone()).or_insert(Given::ReadOnly(self.blob(*file)));
        }
        let (report, output) = self.execute_repeatedly(job, invocation).await?;
        let confirmed = self.confirm_compiles(&report.execution).await;
        if let Some(failed) = self.failed_compile() {
            *compile = Some(failed);
            return Ok(None);
        }
        confirmed.map(|()| Some((report, output)))
    }

    fn job_in_place(&self, recipe: &Recipe, limits: &Limits) -> Result<Job> {
        let folder = match self.context.settings.host.isolation {
            Isolation::Namespaces => WORK_FOLDER,
            Isolation::None => ".",
        };
        let mut command = self.toolchain.run_command(&recipe.command_input(folder.as_ref(), limits))?;
        command.files.extend(recipe.copies(&self.context.resources.blobs));
        let (phrases, code_size) = (self.toolchain.language.phrases(), self.toolchain.runtime_size);
        Ok(Job::new(command, Purpose::Run { stderr_tail: STDERR, phrases, code_size }))
    }

    /// Returns the last execution. Its CPU time and memory are the means of all the executions.
    async fn execute_repeatedly(&self, job: Job, invocation: &Invocation) -> Result<(CaseReport, Option<WholeOutput>)> {
        let (mut count, mut cpu, mut memory) = (0, 0, 0);
        loop {
            let (mut report, whole) = self.execute_once(job.clone(), invocation).await?;
            let Execution { cpu_ms, memory_bytes, .. } = &mut report.execution;
            (count, cpu, memory) = (count + 1, cpu + cpu_ms.micros(), memory + memory_bytes.0);
            if report.verdict != Verdict::Accepted || count > invocation.options.repeats.into() {
                (*cpu_ms, *memory_bytes) = (Time::from_micros(cpu / count), Size(memory / count));
                return Ok((report, whole));
            }
        }
    }

    async fn execute_once(&self, mut job: Job, invocation: &Invocation) -> Result<(CaseReport, Option<WholeOutput>)> {
        let Invocation { stdin, fetch, judging, answer, options, .. } = invocation;
        let signature = judging.signature();
        let call = signature.as_ref().map(|it| PreparedCall::new(it, *stdin, &self.context)).transpose()?;
        call.iter().for_each(|call| call.apply(&mut job));
        let keep = |mut stdout: &File, is_clean| {
            let (mut whole, mut start) = (WholeOutput::empty(&self.context.resources.temporary), Vec::new());
            let no_result = match &call {
                Some(call) => call.write_result(stdout, is_clean, &mut whole.0)?,
                None => io::copy(&mut stdout, &mut whole.0).map(|_| None)?,
            };
            let is_within_limit = whole.0.stream_position()? <= job.command.limits.output.0;
            let length =
                if options.reports_whole_output && is_within_limit { u64::MAX } else { STDOUT_IN_REPORT as u64 };
            whole.rewound()?.take(length).read_to_end(&mut start)?;
            let difference = match answer.filter(|_| is_clean) {
                Some(answer) => compare_as_judge0(whole.rewound()?, File::open(self.blob(answer))?)?,
                None => None,
            };
            let (start, digest) = (String::from_utf8_lossy(&start).into_owned(), Digest::of_reader(whole.rewound()?)?);
            Ok(InspectedOutput { start, digest, whole, no_result, difference })
        };
        let Executed { execution, stderr, fetched, inspected } = self.context.runner().execute(&job, keep).await;
        let mut report = self.report(execution, stderr, &job.command.limits).await;
        (report.name, report.files) = ("exec".to_owned(), (!fetch.is_empty()).then_some(fetched));
        let whole = inspected.map(|InspectedOutput { start, digest, whole, no_result, difference }| {
            no_result.into_iter().for_each(|why| fail_without_result(&mut report, why));
            if difference.is_some() && report.verdict == Verdict::Accepted {
                (report.verdict, report.difference) = (Verdict::WrongAnswer, difference);
            }
            (report.stdout, report.stdout_digest) = (Some(start), Some(digest));
            whole
        });
        Ok((report, whole))
    }
}
