//! Judges a stored version's example solutions, and finds their runs again.

use std::ops::Range;

use super::caller::Caller;
use super::error::{Missing, Result};
use super::queue::final_report;
use crate::api::{ProblemChoice, ProblemDetail, RunRequest, Source};
use crate::engine::{Plan, RunKind};
use crate::model::{Binding, Limits, Problem, Program, Report, StatedLimits, Verdict};
use crate::store::{StoredSummary, Tables};

/// The key and the value of the label that the runs of example solutions get.
const LABEL: (&str, &str) = ("example", "true");
/// Only this many example solutions are judged together.
pub const MAX_EXAMPLES: usize = 100;

/// What a run or a review of an example solution would be valid for now.
pub struct PlannedExample {
    pub binding: Binding,
    pub language: String,
    pub toolchain: String,
    pub limits: Limits,
}

pub struct ExampleRun {
    pub path: String,
    /// The error says why the solution cannot be judged.
    pub report: Result<Option<Report>>,
}

/// Returns the paths of the example solutions, with the reference solutions first. A folder of files is one solution.
pub fn example_paths(problem: &Problem) -> Vec<String> {
    let mut paths: Vec<_> = problem.examples().into_keys().filter(|path| path.matches('/').count() <= 1).collect();
    paths.sort_by_key(|path| !path.starts_with("accepted/"));
    paths
}

pub fn example_source(detail: &ProblemDetail, path: &str) -> Result<Source> {
    let files = detail.holds.example_files(path);
    if files.is_empty() {
        return Err(Missing::Solution { version: detail.version.version, path: path.to_owned() }.into());
    }
    let name = path.rsplit('/').next().unwrap_or(path).to_owned();
    Ok(Source::new(name, Program { files, language: None, entry: None }))
}

/// Returns the run that stands for this binding. A run with other labels is someone's submission, and must stay
/// erasable, so it is never offered as a result.
pub(super) fn run_for(tables: &Tables<'_>, problem: &str, binding: &Binding) -> Result<Option<StoredSummary>> {
    Ok(tables.run_with_binding(problem, binding, LABEL.0)?)
}

impl Caller {
    pub fn plan_example(&self, detail: &ProblemDetail, path: &str) -> Result<PlannedExample> {
        let ProblemDetail { version, holds, .. } = detail;
        let stored = Some((version.problem.clone(), version.version));
        let kind = RunKind::Judge { oracle: holds.oracle().into(), fail_fast: false, stored };
        let (source, limits) = (example_source(detail, path)?, StatedLimits::default());
        let plan = self.plan(self.intake().submission(source, None, limits, holds.allowance(), kind)?)?;
        let (binding, Plan { language, environment, .. }) = (plan.binding(), plan);
        Ok(PlannedExample { binding, language, toolchain: environment.toolchain.version, limits: environment.limits })
    }

    /// Returns the run of each example solution that has the binding that a new run would have. Each report keeps only
    /// the cases at these positions.
    pub fn example_runs(&self, detail: &ProblemDetail, cases: Range<usize>) -> Vec<ExampleRun> {
        let report_of = |path: &str| {
            let Some(run) = self.example_run(detail, path)? else { return Ok(None) };
            let mut report = self.report(&run.run)?;
            report.cases = report.cases.into_iter().take(cases.end).skip(cases.start).collect();
            Ok(Some(report))
        };
        let paths = example_paths(&detail.holds).into_iter().take(MAX_EXAMPLES);
        paths.map(|path| ExampleRun { report: report_of(&path), path }).collect()
    }

    /// Returns how many of the caller's runs of the problem's example solutions have not finished. Others' runs do not
    /// count, because any submitter can give a run the same label.
    pub fn unfinished_examples(&self, problem: &str) -> usize {
        let runs = self.service.scheduler.unfinished_runs(|run| {
            let is_example = run.labels.get(LABEL.0).is_some_and(|value| value == LABEL.1);
            is_example && run.problem.as_deref() == Some(problem) && run.principal == self.principal
        });
        runs.len()
    }

    /// Admits a run of each example solution that can be judged, and that has no verdict yet.
    pub fn judge_examples(&self, detail: &ProblemDetail) -> Result<()> {
        let (name, number) = (&detail.version.problem, detail.version.version);
        let draft = detail.draft == Some(number);
        if !draft && detail.current != number {
            return Err(Missing::OpenVersion { problem: name.clone(), number }.into());
        }
        for path in example_paths(&detail.holds).iter().take(MAX_EXAMPLES) {
            // `example_runs` gives the reason for each solution that cannot be judged.
            if self.example_run(detail, path).is_ok_and(|run| run.is_none_or(|it| it.verdict == Verdict::JudgeError)) {
                let request = RunRequest::new(ProblemChoice::Stored(name.clone()), example_source(detail, path)?);
                let labels = [(LABEL.0.to_owned(), LABEL.1.to_owned())].into();
                let admitted = self.admit_run(RunRequest { draft, labels, ..request }, None)?;
                // A private daemon starts only the runs that someone follows.
                tokio::spawn(final_report(self.follow_admitted(admitted, false)?));
            }
        }
        Ok(())
    }

    fn example_run(&self, detail: &ProblemDetail, path: &str) -> Result<Option<StoredSummary>> {
        let binding = self.plan_example(detail, path)?.binding;
        self.store().read(|tables| run_for(tables, &detail.version.problem, &binding))
    }
}
