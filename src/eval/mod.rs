//! Judges a file of generated solutions, writes a result for each one, and computes pass@k (docs/eval.md).

mod judging;
mod modules;
mod options;
mod result;
mod results;
mod samples;
mod spool;
mod summary;
mod tasks;

use futures_util::{StreamExt, stream};

use self::judging::SampleJudge;
use self::options::open_input;
pub use self::options::{EvalOptions, Observer};
use self::results::ResultsFile;
use self::spool::EvalSpool;
pub use self::summary::Summary;
use self::summary::SummaryBuilder;
use self::tasks::{Tasks, WantedTasks};
use crate::api::{Code, Fault};
use crate::client::Client;

pub struct EvalJob<'a> {
    options: &'a EvalOptions,
    observer: &'a dyn Observer,
    spool: EvalSpool,
    tally: SummaryBuilder<'a>,
    wanted: WantedTasks,
    /// The task of each sample that could not be read, where that is known.
    unreadable: Vec<Option<String>>,
    /// This is `None` if the tasks are stored problems.
    tasks_from_file: Option<Tasks>,
}

impl<'a> EvalJob<'a> {
    /// Reads the job's files. This needs no daemon, so bad input is reported before one is started.
    pub fn read(options: &'a EvalOptions, observer: &'a dyn Observer) -> Result<Self, Fault> {
        options.limits.resolve().map_err(|error| Code::InvalidLimit.fault(error))?;
        let (spool, mut tally) = (EvalSpool::new()?, SummaryBuilder::new(observer));
        let mut unreadable = Vec::new();
        for (line, record) in open_input(&options.samples)? {
            let task = record.as_ref().ok().and_then(|record| samples::task_of(record).ok()?);
            let samples = record.and_then(|record| samples::of(&record, line, options));
            for sample in samples.unwrap_or_else(|error| vec![Err(error)]) {
                match sample {
                    Ok(sample) => spool.add_sample(&sample)?,
                    Err(error) => {
                        tally.reject(&options.samples, line, &error);
                        unreadable.push(task.clone());
                    }
                }
            }
        }
        let mut wanted = spool.wanted_tasks()?;
        wanted.extend(unreadable.iter().filter(|task| task.is_some()).cloned());
        let reject = |line, error: &str| tally.reject(&options.tasks, line, error);
        let tasks_from_file = tasks::bank(options)?.is_none().then(|| Tasks::read(options, &wanted, reject));
        Ok(Self { options, observer, tasks_from_file: tasks_from_file.transpose()?, spool, tally, wanted, unreadable })
    }

    pub async fn run(self, client: &Client) -> Result<Summary, Fault> {
        let Self { options, observer, spool, mut tally, wanted, unreadable, tasks_from_file } = self;
        let tasks = match tasks_from_file {
            Some(tasks) => tasks,
            None => Tasks::stored(client, options, &wanted).await?,
        };
        unreadable.iter().for_each(|task| tally.count_unknown(tasks.id_of(task)));
        let total = spool.keep_samples(|sample| {
            let Err(error) = tasks.of(sample) else { return true };
            tally.reject(&options.samples, sample.line, &error);
            tally.count_unknown(tasks.id_of(&sample.task));
            false
        })?;
        if total == 0 {
            return Err(Code::BadInput.fault(format!("{} has no sample that can be judged", options.samples.display())));
        }
        let mut results = ResultsFile::open(options, &spool)?;
        modules::warn_of_missing(client, &tasks, options, observer).await;
        observer.started(total);
        judge_all(&SampleJudge { client, options, tasks: &tasks, spool: &spool, observer }, &mut results, &mut tally)
            .await?;
        results.finish()?;
        Ok(Summary {
            refused_tasks: tasks.refused(),
            doubtful_tasks: tasks.doubtful(),
            ..tally.finish(&options.ks, tasks.unwanted)
        })
    }
}

/// Judges the samples in any order, but writes their results in the order of the input.
async fn judge_all(
    judging: &SampleJudge<'_>,
    results: &mut ResultsFile,
    tally: &mut SummaryBuilder<'_>,
) -> Result<(), Fault> {
    let SampleJudge { client, options, spool, observer, tasks } = judging;
    let at_once = client.runs_at_once().await?;
    let judge = async |sample: Result<_, Fault>| judging.judge(&sample?).await;
    let mut judged = stream::iter(spool.samples()).map(judge).buffer_unordered(at_once);
    let mut unwritten = spool.samples().map(|sample| sample.map(|sample| (judging.key(&sample), sample)));
    let mut next = unwritten.next().transpose()?;
    while judged.next().await.transpose()?.is_some() {
        while let Some((key, sample)) = &next
            && let Some(spooled) = spool.take_result(*key)?
        {
            match &spooled.result {
                Ok(result) => {
                    results.write(sample, result)?;
                    tally.count(
                        tasks.of(sample).map_err(|error| Code::Internal.fault(error))?,
                        sample.line,
                        result,
                        spooled.origin,
                    );
                }
                Err(refusal) => {
                    tally.reject(&options.samples, sample.line, refusal);
                    tally.count_unknown(tasks.id_of(&sample.task));
                }
            }
            next = unwritten.next().transpose()?;
        }
        results.flush()?;
        observer.sample_done();
    }
    Ok(())
}
