//! `judgectl eval`: its flags, its progress bar and its summary (docs/eval.md).

use std::collections::BTreeMap;
use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::flags::{GlobalFlags, LimitFlags};
use super::layout::{fact, line};
use super::session::Session;
use super::status::{CommandResult, Status};
use super::terminal::{Stream, notice};
use crate::describe::count;
use crate::escape::escape;
use crate::eval::{EvalJob, EvalOptions, Observer, Summary};
use crate::import::ComparisonOverride;

#[derive(clap::Args)]
pub struct Eval {
    /// A benchmark's file of tasks, as JSONL or Parquet, or `stored:` for stored problems, or `stored:NAME` for one
    /// stored bank
    tasks: PathBuf,
    /// A JSONL file, or - for stdin. Each line has a task_id, and a completion, a whole solution or a model's raw response
    samples: PathBuf,
    /// The file for the results, with one line for each sample. If it exists, the job resumes from it
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Treat each sample as a raw reply: skip its thinking, and take the code out of its Markdown fence
    #[arg(long)]
    markdown: bool,
    /// The language of samples that do not name one [default: the task's language, or python]
    #[arg(long, value_name = "ID")]
    lang: Option<String>,
    /// Go on after a sample's first failed test, so that tests_passed counts all of them
    #[arg(long)]
    all_tests: bool,
    /// The values of k for pass@k [default: 1, 10 and 100, where there are enough samples]
    #[arg(short, long, value_name = "K,...", value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..))]
    k: Vec<u32>,
    /// The seed of `random` in the tests of function tasks [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u32>,
    /// Run a function task in one process with its tests, if its reference passes in no other way
    #[arg(long)]
    allow_weaker: bool,
    #[command(flatten)]
    compare: ComparisonOverride,
    #[command(flatten)]
    limits: LimitFlags,
}

struct EvalProgress(ProgressBar);

impl Observer for EvalProgress {
    fn warn(&self, warning: &str) {
        self.0.suspend(|| notice(&escape(warning)));
    }

    fn started(&self, samples: u64) {
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} samples, {elapsed}, {eta} left");
        self.0.set_style(style.expect("the template is valid"));
        self.0.set_length(samples);
        self.0.reset();
        self.0.set_draw_target(ProgressDrawTarget::stderr());
    }

    fn sample_done(&self) {
        self.0.inc(1);
    }
}

pub async fn perform(global: &GlobalFlags, eval: &Eval) -> CommandResult {
    let options = EvalOptions {
        tasks: eval.tasks.clone(),
        samples: eval.samples.clone(),
        out: eval.out.clone(),
        markdown: eval.markdown,
        language: eval.lang.clone(),
        all_tests: eval.all_tests,
        ks: eval.k.clone(),
        seed: eval.seed,
        allow_weaker: eval.allow_weaker,
        compare: eval.compare,
        limits: eval.limits.stated(),
    };
    let progress = EvalProgress(ProgressBar::hidden());
    let (job, session) = (EvalJob::read(&options, &progress)?, Session::open(global)?);
    let summary = job.run(&session.client).await;
    progress.0.finish_and_clear();
    let summary = summary?;
    session.present(&summary, for_people);
    Ok(match summary {
        Summary { judge_errors: 1.., .. } => Status::JudgeFailed,
        Summary { bad_lines: 1.., .. } => Status::BadInput,
        _ => Status::passed_if(summary.failed == 0),
    })
}

fn for_people(summary: &Summary) -> String {
    let counts = |counts: &BTreeMap<String, usize>| {
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|(_, number)| std::cmp::Reverse(**number));
        counts.iter().map(|(word, number)| format!("{number} {word}")).collect::<Vec<_>>().join(", ")
    };
    let unless_zero = |number: usize, text: String| if number > 0 { text } else { String::new() };
    let Summary { passed, executed, duplicates, resumed, judge_errors, tasks_without_samples: idle, .. } = summary;
    let first = summary.first_judge_error.as_deref().unwrap_or_default();
    let doubtful = summary.doubtful_tasks.join(", ");
    let facts = [
        ("verdicts", counts(&summary.verdicts)),
        ("causes", counts(&summary.causes)),
        ("work", format!("{executed} executed, {duplicates} identical to an earlier sample, {resumed} resumed")),
        ("no module", counts(&summary.missing_modules)),
        ("weaker", summary.weaker_tasks.join(", ")),
        ("refused", summary.refused_tasks.join(", ")),
        ("doubtful", unless_zero(doubtful.len(), format!("{doubtful}: the task's own reference fails"))),
        (
            "judge errors",
            unless_zero(*judge_errors, format!("{judge_errors}, with no verdict. The first is on {first}")),
        ),
        ("left out", unless_zero(*idle, format!("{} with no sample", count(*idle, "task")))),
        ("bad lines", unless_zero(summary.bad_lines, format!("{}, named above", summary.bad_lines))),
    ];
    let mut text = line(&format!(
        "{passed} of {} passed, on {}",
        count(passed + summary.failed, "sample"),
        count(summary.tasks, "task")
    ));
    for (k, share) in &summary.pass_at {
        let high = summary.pass_at_range.get(k).map(|[_, high]| format!(" to {high:.4}")).unwrap_or_default();
        let base = summary
            .base_pass_at
            .get(k)
            .map(|base| format!(", and {base:.4} on the base tests alone"))
            .unwrap_or_default();
        text += &format!("{:12} {share:.4}{high}{base}\n", format!("pass@{k}"));
    }
    text.extend(
        facts.iter().filter(|(_, value)| !value.is_empty()).map(|(label, value)| fact(label, value, Stream::Out)),
    );
    text
}
