//! Finds one sample's result: from an identical sample, from an earlier job, or by a run.

use std::time::Duration;

use indicatif::ProgressBar;

use super::Eval;
use super::desk::{Desk, Finding, Origin};
use super::results::Judged;
use super::samples::Sample;
use super::tasks::{Ready, Source, Task, Tasks};
use crate::api::{Code, Fault, ProblemChoice, RETRY_AFTER, RunRequest};
use crate::client::Client;
use crate::ctl::reference;
use crate::ctl::terminal::notice;
use crate::model::{Digest, Encoding, Priority, Problem, Report, Verdict};

/// That of references.
const PYTHON: &str = "python";

pub struct Judging<'a> {
    pub client: &'a Client,
    pub eval: &'a Eval,
    pub tasks: &'a Tasks,
    pub desk: &'a Desk,
    pub bar: &'a ProgressBar,
}

impl Judging<'_> {
    /// The same for identical samples.
    pub fn key(&self, sample: &Sample) -> Digest {
        let mut key = Encoding::new("sample");
        let program = self.tasks.of(sample).map(|task| task.program(sample, self.eval.markdown));
        key.each("task", &sample.task).field("language", &sample.language).each("program", program);
        key.finish()
    }

    /// Leaves its finding on the desk, unless an identical sample does. An error ends the job.
    pub async fn judge(&self, sample: &Sample) -> Result<(), Fault> {
        let key = self.key(sample);
        if !self.desk.claim(key)? {
            return Ok(());
        }
        let task = self.tasks.of(sample).map_err(|error| Code::Internal.fault(error))?;
        let (result, origin) = match self.find(sample, task).await {
            Ok((result, origin)) => (Ok(result), origin),
            Err(fault) => match fault.code {
                Code::UnknownLanguage | Code::InvalidSource | Code::TooLarge => (Err(fault.detail), Origin::NotRun),
                Code::InvalidProblem | Code::ToolchainMissing | Code::CheckerUnusable | Code::Internal => {
                    (Ok(Judged::failure(fault.detail)), Origin::NotRun)
                }
                _ => return Err(fault),
            },
        };
        self.desk.add_finding(key, &Finding { result, origin })
    }

    async fn find(&self, sample: &Sample, task: &Task) -> Result<(Judged, Origin), Fault> {
        let ready = task.ready.get_or_init(|| self.prepare(sample, task)).await.as_ref().map_err(Fault::clone)?;
        let (program, limits) = (task.program(sample, self.eval.markdown), self.eval.limits.stated());
        let request = reference::request(ready.problem.clone(), &program, &sample.language, limits, Priority::Bulk);
        if self.desk.has_earlier()? {
            let binding = self.with_blobs(task, async || self.client.post("/v1/bindings", &request).await).await?;
            if let Some(earlier) = self.desk.earlier(&binding)? {
                return Ok((earlier, Origin::Resumed));
            }
        }
        let is_reference = matches!(&task.source, Source::Given(_, Some(own)) if *own == program);
        let result = match ready.reference.clone().filter(|_| is_reference && sample.language == PYTHON) {
            Some(result) => result,
            None => Judged::of(&self.run(task, &request).await?),
        };
        Ok((result, Origin::Executed))
    }

    async fn prepare(&self, sample: &Sample, task: &Task) -> Result<Ready, Fault> {
        let as_it_is = |problem| Ok(Ready { problem, reference: None, reference_fails: false });
        let (mut problem, code) = match &task.source {
            Source::Stored(name) => return as_it_is(ProblemChoice::Stored(name.clone())),
            Source::Given(problem, code) => (Problem::clone(problem), code),
        };
        self.client.upload(self.tasks.contents.only(problem.blobs()).pieces()).await?;
        let Some(code) = code else { return as_it_is(reference::given(&problem)) };
        let (flags, id) = (self.eval.limits.stated(), sample.task.as_deref().unwrap_or_default());
        let limits = reference::limits(&problem, flags);
        let judge = async |problem: &Problem| {
            self.run(task, &reference::request(reference::given(problem), code, PYTHON, limits, Priority::Bulk)).await
        };
        let report = reference::settle(&mut problem, code, limits, judge).await?;
        if let Some(remark) = report.as_ref().and_then(reference::remark) {
            self.bar.suspend(|| notice(&format!("the task {id}: {remark}")));
        }
        let reference_fails = report.as_ref().is_some_and(|report| report.verdict != Verdict::Accepted);
        let its_run = report.filter(|report| limits == flags && report.verdict != Verdict::JudgeError);
        Ok(Ready { problem: reference::given(&problem), reference: its_run.as_ref().map(Judged::of), reference_fails })
    }

    async fn run(&self, task: &Task, request: &RunRequest) -> Result<Report, Fault> {
        self.with_blobs(task, async || self.client.judge("/v1/runs", request, None, drop).await).await
    }

    /// It waits for room in the queue, and sends again what a garbage collection has taken.
    async fn with_blobs<T>(&self, task: &Task, request: impl AsyncFn() -> Result<T, Fault>) -> Result<T, Fault> {
        let mut may_send = true;
        loop {
            match (request().await, &task.source) {
                (Err(Fault { code: Code::QueueFull | Code::Busy, .. }), _) => {
                    tokio::time::sleep(Duration::from_secs(RETRY_AFTER)).await;
                }
                (Err(Fault { code: Code::MissingBlob, .. }), Source::Given(problem, _))
                    if std::mem::take(&mut may_send) =>
                {
                    self.client.upload(self.tasks.contents.only(problem.blobs()).pieces()).await?;
                }
                (reply, _) => return reply,
            }
        }
    }
}
