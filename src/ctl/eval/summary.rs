//! What a job comes to: pass@k, and counts.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use super::desk::Origin;
use super::results::Judged;
use super::samples::Sample;
use super::tasks::Tasks;
use crate::ctl::Status;
use crate::ctl::layout::{count, fact, line};
use crate::ctl::reference::lines_joined;
use crate::ctl::terminal::{Stream, escape, notice};
use crate::rules::pass_at;

const USUAL_KS: [u32; 3] = [1, 10, 100];
/// Stderr has them all.
const MOST_ERRORS: usize = 1_000;

#[derive(Default, Serialize)]
pub struct Summary {
    samples: usize,
    passed: usize,
    failed: usize,
    judge_errors: usize,
    pass_at: BTreeMap<u32, f64>,
    /// Those that pass@k is the mean over.
    tasks: usize,
    tasks_without_samples: usize,
    weaker_tasks: Vec<String>,
    /// Those that their own reference fails.
    doubtful_tasks: Vec<String>,
    verdicts: BTreeMap<String, usize>,
    /// Of the samples that passed or failed.
    causes: BTreeMap<String, usize>,
    executed: usize,
    duplicates: usize,
    resumed: usize,
    bad_lines: usize,
    errors: Vec<BadLine>,
    #[serde(skip)]
    by_task: BTreeMap<String, Tally>,
    #[serde(skip)]
    first_judge_error: Option<String>,
}

#[derive(Default)]
struct Tally {
    judged: u32,
    passed: u32,
    weaker: bool,
}

#[derive(Serialize)]
struct BadLine {
    file: String,
    line: u64,
    detail: String,
}

impl Summary {
    pub fn reject(&mut self, file: &Path, line: u64, detail: &str) {
        let file = file.display().to_string();
        notice(&escape(&format!("{file}, line {line}: {detail}")));
        self.bad_lines += 1;
        self.errors.extend((self.errors.len() < MOST_ERRORS).then(|| BadLine {
            file,
            line,
            detail: detail.to_owned(),
        }));
    }

    pub fn count(&mut self, sample: &Sample, result: &Judged, origin: Origin) {
        self.samples += 1;
        *self.verdicts.entry(result.verdict.to_string()).or_default() += 1;
        match origin {
            Origin::Executed => self.executed += 1,
            Origin::Duplicate => self.duplicates += 1,
            Origin::Resumed => self.resumed += 1,
            Origin::NotRun => {}
        }
        let Some(passed) = result.passed else {
            self.judge_errors += 1;
            let detail = lines_joined(result.judged.detail.as_deref().unwrap_or_default());
            self.first_judge_error.get_or_insert(format!("line {}: {detail}", sample.line));
            return;
        };
        *(if passed { &mut self.passed } else { &mut self.failed }) += 1;
        result.cause.into_iter().for_each(|cause| *self.causes.entry(cause.to_string()).or_default() += 1);
        let tally = self.by_task.entry(sample.task.clone().unwrap_or_default()).or_default();
        (tally.judged, tally.passed, tally.weaker) =
            (tally.judged + 1, tally.passed + u32::from(passed), tally.weaker || result.weaker);
    }

    /// With no `ks`, the usual ones.
    pub fn conclude(&mut self, ks: &[u32], tasks: &Tasks) {
        (self.tasks, self.tasks_without_samples) = (self.by_task.len(), tasks.unwanted);
        self.doubtful_tasks = tasks.doubtful();
        self.weaker_tasks = self.by_task.iter().filter(|(_, tally)| tally.weaker).map(|(id, _)| id.clone()).collect();
        let Some((scarcest, least)) = self.by_task.iter().min_by_key(|(_, tally)| tally.judged) else { return };
        for &k in if ks.is_empty() { &USUAL_KS } else { ks } {
            match self.by_task.values().map(|tally| pass_at(k, tally.judged, tally.passed)).sum::<Option<f64>>() {
                Some(sum) => drop(self.pass_at.insert(k, sum / self.tasks as f64)),
                None if ks.is_empty() => {}
                None => notice(&format!(
                    "there is no pass@{k}: the task {scarcest:?} has verdicts for only {}",
                    least.judged
                )),
            }
        }
    }

    pub fn status(&self) -> Status {
        match self {
            Self { judge_errors: 1.., .. } => Status::JudgeFailed,
            Self { bad_lines: 1.., .. } => Status::BadInput,
            _ => Status::passed_if(self.failed == 0),
        }
    }

    pub fn for_people(&self) -> String {
        let counts = |counts: &BTreeMap<String, usize>| {
            let mut counts = Vec::from_iter(counts);
            counts.sort_by_key(|(_, number)| std::cmp::Reverse(**number));
            counts.iter().map(|(word, number)| format!("{number} {word}")).collect::<Vec<_>>().join(", ")
        };
        let unless_zero = |number: usize, text: String| if number > 0 { text } else { String::new() };
        let Self { passed, executed, duplicates, resumed, judge_errors, tasks_without_samples: idle, .. } = self;
        let first = self.first_judge_error.as_deref().unwrap_or_default();
        let doubtful = self.doubtful_tasks.join(", ");
        let facts = [
            ("verdicts", counts(&self.verdicts)),
            ("causes", counts(&self.causes)),
            ("work", format!("{executed} executed, {duplicates} identical to an earlier sample, {resumed} resumed")),
            ("weaker", self.weaker_tasks.join(", ")),
            ("doubtful", unless_zero(doubtful.len(), format!("{doubtful}: the task's own reference fails"))),
            (
                "judge errors",
                unless_zero(*judge_errors, format!("{judge_errors}, not scored. The first is on {first}")),
            ),
            ("left out", unless_zero(*idle, format!("{} with no sample", count(*idle, "task")))),
            ("bad lines", unless_zero(self.bad_lines, format!("{}, named above", self.bad_lines))),
        ];
        let mut text = line(&format!(
            "{passed} of {} passed, on {}",
            count(passed + self.failed, "sample"),
            count(self.tasks, "task")
        ));
        text.extend(self.pass_at.iter().map(|(k, share)| format!("{:12} {share:.4}\n", format!("pass@{k}"))));
        text.extend(
            facts.iter().filter(|(_, value)| !value.is_empty()).map(|(label, value)| fact(label, value, Stream::Out)),
        );
        text
    }
}
