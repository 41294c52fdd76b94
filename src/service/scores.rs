//! Scores a batch of generated solutions (docs/scores.md).

use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use tokio::task::block_in_place;

use super::caller::Caller;
use super::error::ServiceError;
use super::queue::final_report;
use super::score_items::{ALLOW_WEAKER, Batch, Row, SampleRun, ScoredTask};
use crate::api::{Content, Fault, ProblemChoice, RunRequest, Score, ScoreRequest, Source};
use crate::import::{SampleProgram, reference};
use crate::model::{Priority, Problem, Report, StatedLimits, Verdict};
use crate::scheduler::SchedulerError;

const WAIT_FOR_ROOM: Duration = Duration::from_millis(200);
/// The set of references that are known to pass is emptied when it has this many.
const MAX_REMEMBERED: usize = 100_000;

struct Scoring {
    caller: Caller,
    options: ScoreRequest,
}

impl Caller {
    /// Returns each item's position and score, as they become known. Dropping the stream cancels the runs.
    pub fn score(&self, batch: Batch) -> impl Stream<Item = (usize, Score)> + Send + use<> {
        let at_once = (3 * self.service.scheduler.activity().slots).clamp(4, 768);
        let scoring = Arc::new(Scoring { caller: self.clone(), options: batch.options });
        let judged = stream::iter(batch.runs).map(move |SampleRun { task, program, items }| {
            let scoring = scoring.clone();
            async move {
                let score = scoring.score(&task, &program).await.unwrap_or_else(Score::of_error);
                stream::iter(items).map(move |index| (index, score.clone()))
            }
        });
        stream::iter(batch.settled).chain(judged.buffer_unordered(at_once).flatten())
    }
}

impl Scoring {
    async fn score(&self, task: &ScoredTask, program: &SampleProgram) -> Result<Score, Fault> {
        let problem = match &task.row {
            Some(row) => {
                Some(row.settled.get_or_init(|| self.settle(&task.name, row)).await.as_ref().map_err(Fault::clone)?)
            }
            None => None,
        };
        let ScoreRequest { all_tests, record, limits, .. } = self.options;
        let request =
            RunRequest { fail_fast: !all_tests, record: Some(record), ..self.request(&task.name, program, limits) };
        Ok(task.form.score(&self.judge(request, problem).await?))
    }

    async fn settle(&self, name: &str, row: &Row) -> Result<Problem, Fault> {
        let mut problem = row.problem.clone();
        if problem.judging.is_weaker() && !self.options.allow_weaker {
            return Err(reference::needs_one_process(name, ALLOW_WEAKER));
        }
        // The reference of a task that is weaker already could only show that the task is doubtful.
        let Some(own) = row.reference.as_ref().filter(|_| !problem.judging.is_weaker()) else { return Ok(problem) };
        let (limits, known) =
            (reference::limits(&problem, self.options.limits), &self.caller.service.passing_references);
        let key = own.key(&problem, limits);
        if known.lock().contains(&key) {
            return Ok(problem);
        }
        let judge = |problem: Problem| async move {
            self.judge(self.request(name, &own.program, limits), Some(&problem)).await
        };
        let report = own.settle(&mut problem, name, judge).await?;
        if report.verdict == Verdict::Accepted && !report.weaker {
            let mut known = known.lock();
            if known.len() >= MAX_REMEMBERED {
                known.clear();
            }
            known.insert(key);
        }
        Ok(problem)
    }

    /// Returns the request for an unrecorded run on the stored problem `name`.
    fn request(&self, name: &str, program: &SampleProgram, limits: StatedLimits) -> RunRequest {
        let content = Some(Content::Text(program.code.clone()));
        let source = Source { name: "sample".to_owned(), content, files: [].into(), entry: None };
        let ScoreRequest { priority, share, labels, .. } = &self.options;
        RunRequest {
            language: Some(program.language.clone()),
            limits,
            fail_fast: true,
            record: Some(false),
            priority: priority.unwrap_or(Priority::Bulk),
            share: share.clone(),
            labels: labels.clone(),
            ..RunRequest::new(ProblemChoice::Stored(name.to_owned()), source)
        }
    }

    /// `row` takes the place of the request's problem. A full queue only delays the run.
    async fn judge(&self, request: RunRequest, row: Option<&Problem>) -> Result<Report, Fault> {
        let caller = &self.caller;
        loop {
            let admitted = block_in_place(|| match row {
                Some(problem) => caller.admit_on_held(request.clone(), problem),
                None => caller.admit_run(request.clone(), None),
            });
            match admitted {
                Err(ServiceError::Scheduler(SchedulerError::QueueFull { .. })) => {
                    tokio::time::sleep(WAIT_FOR_ROOM).await
                }
                admitted => return Ok(final_report(caller.follow_admitted(admitted?, true)?).await?),
            }
        }
    }
}
