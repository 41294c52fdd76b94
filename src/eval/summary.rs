//! Counts a job's results, and computes pass@k.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use super::options::Observer;
use super::result::SampleResult;
use super::spool::Origin;
use super::tasks::Task;
use crate::import::reference::lines_joined;
use crate::rules::{Draws, pass_at_range};

const USUAL_KS: [u32; 3] = [1, 10, 100];
/// The most bad lines that the summary lists. All of them are printed on stderr.
const MAX_ERRORS: usize = 1_000;

#[derive(Default, Serialize)]
pub struct Summary {
    pub samples: usize,
    pub passed: usize,
    pub failed: usize,
    pub judge_errors: usize,
    /// Samples with no verdict count as failed here.
    pub pass_at: BTreeMap<u32, f64>,
    /// If any sample has no verdict: the lowest and the highest value that pass@k could have.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub pass_at_range: BTreeMap<u32, [f64; 2]>,
    /// For EvalPlus: pass@k on the benchmark's original tests alone.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub base_pass_at: BTreeMap<u32, f64>,
    /// The number of tasks that pass@k is averaged over.
    pub tasks: usize,
    pub tasks_without_samples: usize,
    pub weaker_tasks: Vec<String>,
    /// The tasks that cannot be judged as they are. Their samples are JE.
    pub refused_tasks: Vec<String>,
    /// The tasks whose own reference solution fails.
    pub doubtful_tasks: Vec<String>,
    pub verdicts: BTreeMap<String, usize>,
    /// The number of samples with each cause. Samples with a judge error are not counted.
    pub causes: BTreeMap<String, usize>,
    /// The number of samples that failed because they or their tests could not import each module.
    pub missing_modules: BTreeMap<String, usize>,
    pub executed: usize,
    pub duplicates: usize,
    pub resumed: usize,
    pub bad_lines: usize,
    pub errors: Vec<BadLine>,
    #[serde(skip)]
    pub first_judge_error: Option<String>,
}

/// Builds the summary while the job runs.
pub struct SummaryBuilder<'a> {
    pub observer: &'a dyn Observer,
    summary: Summary,
    by_task: BTreeMap<String, TaskCounts>,
    /// How many bad lines are samples for a task that is not known.
    strays: u32,
    has_base: bool,
}

#[derive(Default)]
struct TaskCounts {
    all: Draws,
    base_passed: u32,
    weaker: bool,
}

#[derive(Serialize)]
pub struct BadLine {
    file: String,
    line: u64,
    detail: String,
}

impl<'a> SummaryBuilder<'a> {
    pub fn new(observer: &'a dyn Observer) -> Self {
        Self { observer, summary: Summary::default(), by_task: BTreeMap::new(), strays: 0, has_base: false }
    }

    pub fn reject(&mut self, file: &Path, line: u64, detail: &str) {
        let file = file.display().to_string();
        self.observer.warn(&format!("{file}, line {line}: {detail}"));
        self.summary.bad_lines += 1;
        self.summary.errors.extend((self.summary.errors.len() < MAX_ERRORS).then(|| BadLine {
            file,
            line,
            detail: detail.to_owned(),
        }));
    }

    /// Counts a sample on a bad line, which might have passed or failed.
    pub fn count_unknown(&mut self, task: Option<String>) {
        *task.map_or(&mut self.strays, |task| &mut self.by_task.entry(task).or_default().all.unknown) += 1;
    }

    pub fn count(&mut self, task: &Task, line: u64, result: &SampleResult, origin: Origin) {
        self.has_base |= task.form.has_base();
        result
            .judged
            .missing_module
            .iter()
            .for_each(|name| *self.summary.missing_modules.entry(name.clone()).or_default() += 1);
        self.summary.samples += 1;
        *self.summary.verdicts.entry(result.verdict.to_string()).or_default() += 1;
        match origin {
            Origin::Executed => self.summary.executed += 1,
            Origin::Duplicate => self.summary.duplicates += 1,
            Origin::Resumed => self.summary.resumed += 1,
            Origin::NotRun => {}
        }
        let Some(passed) = result.passed else {
            self.summary.judge_errors += 1;
            let detail = lines_joined(result.judged.detail.as_deref().unwrap_or_default());
            self.summary.first_judge_error.get_or_insert(format!("line {line}: {detail}"));
            return self.count_unknown(Some(task.id.clone()));
        };
        *(if passed { &mut self.summary.passed } else { &mut self.summary.failed }) += 1;
        result.cause.into_iter().for_each(|cause| *self.summary.causes.entry(cause.to_string()).or_default() += 1);
        let tally = self.by_task.entry(task.id.clone()).or_default();
        *(if passed { &mut tally.all.passed } else { &mut tally.all.failed }) += 1;
        tally.base_passed += u32::from(result.base_passed.unwrap_or(passed));
        tally.weaker |= result.weaker;
    }

    /// Computes pass@k for each of `ks`, or for the usual ones if there are none.
    pub fn finish(mut self, ks: &[u32], tasks_without_samples: usize) -> Summary {
        (self.summary.tasks, self.summary.tasks_without_samples) = (self.by_task.len(), tasks_without_samples);
        self.summary.weaker_tasks =
            self.by_task.iter().filter(|(_, tally)| tally.weaker).map(|(id, _)| id.clone()).collect();
        let Some((scarcest, least)) = self.by_task.iter().min_by_key(|(_, tally)| tally.all.count()) else {
            return self.summary;
        };
        let on_base = |&TaskCounts { all, base_passed: passed, .. }: &TaskCounts| Draws {
            passed,
            failed: all.passed + all.failed - passed,
            ..all
        };
        let (all, base): (Vec<_>, Vec<_>) = self.by_task.values().map(|tally| (tally.all, on_base(tally))).unzip();
        let is_uncertain = self.strays > 0 || all.iter().any(|draws| draws.unknown > 0);
        for &k in if ks.is_empty() { &USUAL_KS } else { ks } {
            let range_of = |tasks| pass_at_range(k, tasks, self.strays, tasks_without_samples);
            match range_of(&all) {
                Some(range) => {
                    self.summary.pass_at.insert(k, range[0]);
                    self.summary.pass_at_range.extend(is_uncertain.then_some((k, range)));
                    self.summary
                        .base_pass_at
                        .extend(range_of(&base).filter(|_| self.has_base).map(|[low, _]| (k, low)));
                }
                None if ks.is_empty() => {}
                None => self.observer.warn(&format!(
                    "there is no pass@{k}: the task {scarcest:?} has a sample count of only {}",
                    least.all.count()
                )),
            }
        }
        self.summary
    }
}
