//! Finds one sample's result: from an identical sample, from an earlier job, or by a run.

use std::time::Duration;

use super::options::{EvalOptions, Observer};
use super::result::SampleResult;
use super::samples::Sample;
use super::spool::{EvalSpool, Origin, SpooledResult};
use super::tasks::{PreparedTask, Task, TaskSource, Tasks};
use crate::api::{Code, Content, Fault, ProblemChoice, RETRY_AFTER, RunRequest};
use crate::client::Client;
use crate::client::reference::{given, request, settle, with_or_without_packages};
use crate::import::reference::{self, Reference};
use crate::import::{SampleProgram, language_named};
use crate::model::{Digest, Encoding, Priority, Problem, Report, Verdict};

const ALLOW_WEAKER: &str = "--allow-weaker";
/// If a task has at most this many cases, its short texts are sent with each run. That costs less than uploading them.
const FEW_CASES: usize = 2;
const SHORT_TEXT: u64 = 16 << 10;

pub struct SampleJudge<'a> {
    pub client: &'a Client,
    pub options: &'a EvalOptions,
    pub tasks: &'a Tasks,
    pub spool: &'a EvalSpool,
    pub observer: &'a dyn Observer,
}

impl SampleJudge<'_> {
    /// Returns a key that is the same for identical samples.
    pub fn key(&self, sample: &Sample) -> Digest {
        let mut key = Encoding::new("sample");
        if let Ok(task) = self.tasks.of(sample) {
            match task.form.program(&sample.code, sample.language.as_deref()) {
                Ok(program) => key.field("language", program.language).field("program", program.code),
                Err(why) => key.field("no_program", why),
            };
            key.field("task", &task.id);
        }
        key.finish()
    }

    /// Stores the sample's result in the spool, unless an identical sample has already claimed that work. An error ends
    /// the job.
    pub async fn judge(&self, sample: &Sample) -> Result<(), Fault> {
        let key = self.key(sample);
        if !self.spool.claim(key)? {
            return Ok(());
        }
        let task = self.tasks.of(sample).map_err(|error| Code::Internal.fault(error))?;
        let (result, origin) = match self.find(sample, task).await {
            Ok((result, origin)) => (Ok(result), origin),
            Err(fault) => match fault.code {
                Code::UnknownLanguage | Code::InvalidSource | Code::TooLarge => {
                    (Err(fault.to_string()), Origin::NotRun)
                }
                Code::InvalidProblem | Code::ToolchainMissing | Code::CheckerUnusable | Code::Internal => {
                    let score = task.form.score_without_run(Verdict::JudgeError, fault.to_string());
                    (Ok(SampleResult::of(score, false)), Origin::NotRun)
                }
                _ => return Err(fault),
            },
        };
        self.spool.add_result(key, &SpooledResult { result, origin })
    }

    /// A name such as `js` or `Python3` stands for a built-in language, unless the daemon has a language with that id.
    async fn find(&self, sample: &Sample, task: &Task) -> Result<(SampleResult, Origin), Fault> {
        let named = sample.language.as_deref();
        match (self.find_in(named, sample, task).await, named.map(|name| language_named(name).0)) {
            (Err(Fault { code: Code::UnknownLanguage, .. }), Some(id)) => self.find_in(Some(&id), sample, task).await,
            (found, _) => found,
        }
    }

    async fn find_in(
        &self,
        language: Option<&str>,
        sample: &Sample,
        task: &Task,
    ) -> Result<(SampleResult, Origin), Fault> {
        let ready = task.ready.get_or_init(|| self.prepare(task)).await.as_ref().map_err(Fault::clone)?;
        let all_tests = self.options.all_tests || matches!(task.source, TaskSource::Stored(_));
        let program = match task.form.program(&sample.code, language) {
            Ok(program) => program,
            Err(why) => {
                let score = task.form.score_without_run(Verdict::CompileError, why.to_owned());
                return Ok((SampleResult::of(score, all_tests), Origin::NotRun));
            }
        };
        let is_reference =
            matches!(&task.source, TaskSource::Given(_, Some(own)) if self.in_users_language(own) == program);
        let judge = async |program: &SampleProgram| {
            let run = RunRequest {
                fail_fast: !all_tests,
                ..request(ready.problem.clone(), program, self.options.limits, Priority::Bulk)
            };
            if self.spool.has_earlier()? {
                let binding = self.with_blobs(task, async || self.client.post("/v1/bindings", &run).await).await?;
                let is_whole = |it: &SampleResult| !all_tests || it.judged.all_tests || it.passed == Some(true);
                if let Some(earlier) = self.spool.earlier(&binding)?.filter(is_whole) {
                    return Ok((earlier, Origin::Resumed));
                }
            }
            let result =
                match ready.reference.clone().filter(|it| is_reference && (!all_tests || it.passed == Some(true))) {
                    Some(result) => result,
                    None => SampleResult::of(task.form.score(&self.run(task, &run).await?), all_tests),
                };
            Ok((result, Origin::Executed))
        };
        match language == Some(&program.language) {
            true => judge(&program).await,
            false => with_or_without_packages(&program, judge).await,
        }
    }

    /// If the user has chosen a Python with other packages, the reference solutions get those too.
    fn in_users_language(&self, reference: &SampleProgram) -> SampleProgram {
        let chosen = self
            .options
            .language
            .clone()
            .filter(|id| id.starts_with("python-") && reference.language.starts_with("python"));
        SampleProgram { language: chosen.unwrap_or(reference.language.clone()), ..reference.clone() }
    }

    async fn prepare(&self, task: &Task) -> Result<PreparedTask, Fault> {
        let warn = |fault: &Fault| {
            if fault.code == Code::InvalidProblem {
                self.observer.warn(&fault.detail);
            }
        };
        let as_it_is = |problem| Ok(PreparedTask { problem, reference: None, reference_fails: false });
        let (mut problem, program) = match &task.source {
            TaskSource::Stored(name) => return as_it_is(ProblemChoice::Stored(name.clone())),
            TaskSource::Given(problem, program) => (Problem::clone(problem), program),
        };
        let (was_weaker, allow_weaker) = (problem.judging.is_weaker(), self.options.allow_weaker);
        if was_weaker && !allow_weaker {
            return Err(reference::needs_one_process(&task.id, ALLOW_WEAKER)).inspect_err(warn);
        }
        if problem.cases.len() > FEW_CASES {
            self.client.upload(self.tasks.contents.only(problem.blobs()).pieces()).await?;
        }
        let Some(program) = program else { return as_it_is(given(&problem)) };
        let (flags, own) = (
            self.options.limits,
            Reference { program: self.in_users_language(program), allow_weaker, option: ALLOW_WEAKER },
        );
        let limits = reference::limits(&problem, flags);
        let judge = async |problem: &Problem, program: &SampleProgram| {
            self.run(task, &request(given(problem), program, limits, Priority::Bulk)).await
        };
        let report = settle(&mut problem, &task.id, &own, limits, judge).await.inspect_err(warn)?;
        if let Some(remark) = report.as_ref().and_then(|report| reference::remark(report, was_weaker)) {
            self.observer.warn(&format!("the task {}: {remark}", task.id));
        }
        let reference_fails = report.as_ref().is_some_and(|report| report.verdict != Verdict::Accepted);
        let reusable_report = report.filter(|report| limits == flags && report.verdict != Verdict::JudgeError);
        let reference = reusable_report.map(|report| SampleResult::of(task.form.score(&report), false));
        Ok(PreparedTask { problem: given(&problem), reference, reference_fails })
    }

    async fn run(&self, task: &Task, request: &RunRequest) -> Result<Report, Fault> {
        let mut request = request.clone();
        if let ProblemChoice::Given(problem) = &mut request.problem
            && problem.cases.len() <= FEW_CASES
        {
            for content in problem.cases.iter_mut().flat_map(|case| [&mut case.input, &mut case.answer]) {
                if let Content::Digest(digest) = *content
                    && let Some(text) = self.tasks.contents.short_text(digest, SHORT_TEXT)
                {
                    *content = Content::Text(text);
                }
            }
        }
        self.with_blobs(task, async || self.client.report("/v1/runs", &request).await).await
    }

    /// Makes a request. It retries while the queue is full, and uploads the task's blobs if the daemon lacks any.
    async fn with_blobs<T>(&self, task: &Task, request: impl AsyncFn() -> Result<T, Fault>) -> Result<T, Fault> {
        let mut may_send = true;
        loop {
            match (request().await, &task.source) {
                (Err(Fault { code: Code::QueueFull | Code::Busy, .. }), _) => {
                    tokio::time::sleep(Duration::from_secs(RETRY_AFTER)).await;
                }
                (Err(Fault { code: Code::MissingBlob, .. }), TaskSource::Given(problem, _))
                    if std::mem::take(&mut may_send) =>
                {
                    self.client.upload(self.tasks.contents.only(problem.blobs()).pieces()).await?;
                }
                (reply, _) => return reply,
            }
        }
    }
}
