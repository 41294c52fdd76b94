//! From what judging found to a report, its row in the store and its line in the journal.

use std::sync::Arc;
use std::time::Duration;

use super::{Plan, Task, host};
use crate::config::Config;
use crate::messages;
use crate::model::{Admission, CaseReport, CompileReport, GroupReport, Report, ShownCase, Verdict};
use crate::rules::{blames_its_helper, score};
use crate::store::{Hold, Record};
use crate::sys::Error;

#[derive(Default)]
pub(super) struct Findings {
    pub compile: Option<CompileReport>,
    pub cases: Vec<Arc<CaseReport>>,
    /// Of the whole and of its groups, once every case has a verdict.
    pub grades: Option<(GroupReport, Vec<GroupReport>)>,
    /// A failure of the judge's that belongs to no one execution.
    pub error: Option<Error>,
    /// Whether that came of a checker's, an interactor's or a grader's compile, or of the grader.
    pub is_of_a_helper: bool,
}

/// A run that has yet to be stored.
pub struct Judged {
    pub report: Report,
    /// With JE: whether any other host would come to the same.
    pub blames_the_problem: bool,
    pub(super) plan: Plan,
    /// What must last until then, such as the hold on a lone execution's output.
    pub(super) _kept: Box<dyn Send + Sync>,
}

impl Findings {
    pub fn failure(error: impl ToString) -> Self {
        Self { error: Some(Error(error.to_string())), ..Self::default() }
    }

    pub fn conclude(self, admission: &Admission, plan: Plan, hold: Hold, config: &Config) -> Judged {
        let Self { compile, cases, grades, error, is_of_a_helper } = self;
        let blames_the_problem = is_of_a_helper || cases.iter().any(|case| blames_its_helper(case));
        let (oracle, environment) = (plan.task.oracle(), &plan.environment);
        let failed_compile = compile.as_ref().and_then(|compile| Some((compile, compile.execution.failure()?)));
        let of_compile = failed_compile.filter(|(_, verdict)| *verdict == Verdict::JudgeError);
        let of_case = cases.iter().find(|case| case.verdict == Verdict::JudgeError).map(|case| match &case.error {
            Some(error) => format!("{error}\non the case {}", case.name),
            None => case.execution.explanation.clone(),
        });
        let error = (error.map(|error| error.0))
            .or(of_compile.map(|(compile, _)| compile.execution.explanation.clone()))
            .or(of_case);
        let (whole, groups) = grades.unzip();
        let (verdict, score) = match (whole, cases.last()) {
            _ if error.is_some() => (Verdict::JudgeError, None),
            _ if failed_compile.is_some() => {
                (Verdict::CompileError, oracle.is_some_and(score::is_scored).then_some(0.0))
            }
            (Some(whole), _) => (whole.verdict, whole.score),
            // A lone execution, or the case that stopped the run.
            (None, last) => (last.map_or(Verdict::JudgeError, |case| case.verdict), None),
        };

        let (problem, version) = plan.task.stored().cloned().unzip();
        let report = Report {
            run: admission.run.clone(),
            verdict,
            passed: cases.iter().filter(|case| case.verdict == Verdict::Accepted).count(),
            total: plan.task.total(),
            score,
            max_score: oracle.and_then(score::full_score),
            groups: groups.unwrap_or_default(),
            binding: plan.binding(),
            problem,
            version,
            budget: admission.budget.clone(),
            enforcement: environment.enforcement,
            isolation: environment.isolation,
            source: plan.name.clone(),
            language: plan.language.clone(),
            toolchain: environment.toolchain.clone(),
            limits: environment.limits,
            comparison: oracle.filter(|oracle| oracle.judging.compares()).map(|oracle| oracle.comparison),
            weaker: oracle.is_some_and(|oracle| oracle.judging.is_weaker()),
            compile,
            cases: cases.into_iter().map(ShownCase::Whole).collect(),
            error,
            provenance: host::provenance(config),
        };
        Judged { report, blames_the_problem, plan, _kept: Box::new(hold) }
    }
}

impl Judged {
    /// `abandoned` is whether its client cancelled it after it had started. Otherwise a JE costs no attempt.
    pub fn record(&self, abandoned: bool) -> Record<'_> {
        let Plan { candidate, task, environment, .. } = &self.plan;
        let input = match task {
            Task::Execute { stdin } => *stdin,
            Task::Judge { .. } => None,
        };
        let costs_attempt = abandoned || self.report.verdict != Verdict::JudgeError;
        Record { report: &self.report, candidate, oracle: task.oracle(), input, environment, costs_attempt }
    }

    /// Nothing that a program printed, and nothing of a case's content, may go in.
    pub fn log(&self, admission: &Admission, waited: Duration) {
        let Report { run, verdict, passed, total, language, problem, error, binding, provenance, .. } = &self.report;
        let cause = self.report.deciding_execution().map(|execution| tracing::field::display(execution.cause));
        // The lines after the first quote a checker or its compiler.
        let why = error
            .as_ref()
            .and_then(|error| error.lines().next())
            .map(|error| format!(": {}", error.escape_debug()))
            .unwrap_or_default();
        tracing::info!(
            message_id = messages::JUDGED,
            %verdict,
            cause,
            language,
            problem,
            judge_host = provenance.host,
            caller_uid = admission.uid,
            run_priority = %admission.priority,
            waited_ms = waited.as_millis(),
            candidate = %binding.candidate,
            oracle = binding.oracle.map(tracing::field::display),
            environment = %binding.environment,
            "run {run}: {verdict}, {passed} of {total} passed{why}"
        );
    }
}
