//! `judgectl eval`: judges a file of samples, and writes a result for each (docs/eval.md).

mod desk;
mod fence;
mod judging;
mod results;
mod samples;
mod summary;
mod tasks;

use std::path::PathBuf;

use futures_util::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};

use self::desk::Desk;
use self::judging::Judging;
use self::results::Results;
use self::summary::Summary;
use self::tasks::Tasks;
use super::Outcome;
use super::arguments::{Arguments, Compare, LimitFlags};
use super::session::Session;
use crate::api::{Code, Fault};
use crate::import::Records;

#[derive(clap::Args)]
pub struct Eval {
    /// A file of HumanEval, MBPP, APPS or LiveCodeBench tasks; or `stored:` for stored problems, or `stored:NAME` for one bank
    tasks: PathBuf,
    /// JSONL in which each line has a task_id, and a completion or a whole solution; - for stdin
    samples: PathBuf,
    /// Where the results go, one line for each sample. If it is there already, the job resumes from it
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Take each sample's code out of its Markdown fence
    #[arg(long)]
    markdown: bool,
    /// The language of samples that name none
    #[arg(long, value_name = "ID", default_value = "python")]
    lang: String,
    /// The k of each pass@k [default: those of 1, 10 and 100 that there are enough samples for]
    #[arg(short, long, value_name = "K,...", value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..))]
    k: Vec<u32>,
    /// For the `random` of function tasks' tests [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u32>,
    #[command(flatten)]
    compare: Compare,
    #[command(flatten)]
    limits: LimitFlags,
}

pub async fn perform(arguments: &Arguments, eval: &Eval) -> Outcome {
    eval.limits.stated().resolve().map_err(|error| Code::InvalidLimit.fault(error))?;
    let (desk, mut summary) = (Desk::new()?, Summary::default());
    for (line, record) in open(&eval.samples)? {
        let samples = record.and_then(|record| samples::of(&record, line, &eval.lang));
        for sample in samples.unwrap_or_else(|error| vec![Err(error)]) {
            match sample {
                Ok(sample) => desk.add_sample(&sample)?,
                Err(error) => summary.reject(&eval.samples, line, &error),
            }
        }
    }
    let wanted = desk.wanted_tasks()?;
    let from_file = tasks::bank(eval)?.is_none().then(|| Tasks::read(eval, &wanted, &mut summary)).transpose()?;
    let session = Session::open(arguments)?;
    let tasks = match from_file {
        Some(tasks) => tasks,
        None => Tasks::stored(&session.client, eval, &wanted).await?,
    };
    let total = desk.keep_samples(|sample| {
        tasks.of(sample).inspect_err(|error| summary.reject(&eval.samples, sample.line, error)).is_ok()
    })?;
    if total == 0 {
        return Err(Code::BadInput.fault(format!("{} has no sample that can be judged", eval.samples.display())));
    }

    let mut results = Results::open(eval, &desk)?;
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} samples, {elapsed}, {eta} left");
    let bar = ProgressBar::new(total).with_style(style.expect("the template is valid"));
    let judging = Judging { client: &session.client, eval, tasks: &tasks, desk: &desk, bar: &bar };
    let judged = judge_all(&judging, &mut results, &mut summary).await;
    bar.finish_and_clear();
    judged.and_then(|()| results.finish())?;
    summary.conclude(&eval.k, &tasks);
    session.present(&summary, Summary::for_people);
    Ok(summary.status())
}

/// Samples are judged in any order, and each is written once all before it are.
async fn judge_all(judging: &Judging<'_>, results: &mut Results, summary: &mut Summary) -> Result<(), Fault> {
    let Judging { client, eval, desk, bar, .. } = judging;
    let at_once = client.runs_at_once().await?;
    let judge = async |sample: Result<_, Fault>| judging.judge(&sample?).await;
    let mut judged = stream::iter(desk.samples()).map(judge).buffer_unordered(at_once);
    let mut unwritten = desk.samples().map(|sample| sample.map(|sample| (judging.key(&sample), sample)));
    let mut next = unwritten.next().transpose()?;
    while judged.next().await.transpose()?.is_some() {
        while let Some((key, sample)) = &next
            && let Some(finding) = desk.take_finding(*key)?
        {
            match &finding.result {
                Ok(result) => results.write(sample, result).map(|()| summary.count(sample, result, finding.origin))?,
                Err(refusal) => bar.suspend(|| summary.reject(&eval.samples, sample.line, refusal)),
            }
            next = unwritten.next().transpose()?;
        }
        results.flush()?;
        bar.inc(1);
    }
    Ok(())
}

fn open(path: &std::path::Path) -> Result<Records, Fault> {
    Records::open(path).map_err(|error| Code::BadInput.fault(format!("cannot read {}: {error}", path.display())))
}
