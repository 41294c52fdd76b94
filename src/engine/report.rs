//! Puts together a run's report from what judging has found.

use std::sync::Arc;

use super::host;
use super::output::WholeOutput;
use super::plan::Plan;
use crate::config::Config;
use crate::error::Error;
use crate::model::Labels;
use crate::model::{CaseReport, CompileReport, GroupReport, Report, ShownCase, Verdict};
use crate::rules::{blames_its_helper, score};

/// The error of a cancelled run.
pub const CANCELLED: &str = "the run was cancelled";

#[derive(Default)]
pub(super) struct Findings {
    pub compile: Option<CompileReport>,
    pub cases: Vec<Arc<CaseReport>>,
    /// The grades of the whole run and of its groups. They are set once every case has a verdict.
    pub grades: Option<(GroupReport, Vec<GroupReport>)>,
    /// A failure of the judge that does not belong to any single execution.
    pub error: Option<Error>,
    /// Whether `error` came from compiling a checker, an interactor or a grader, or from running the grader.
    pub is_helper_error: bool,
    pub output: Option<WholeOutput>,
}

/// A run that has been judged. Keep it until its report is stored.
pub struct JudgedRun {
    pub report: Report,
    pub plan: Plan,
    /// The output of a lone execution.
    pub output: Option<WholeOutput>,
    /// Whether a JE is the fault of the problem's own programs, so that every other host would report it too.
    #[cfg_attr(not(feature = "fleet"), expect(dead_code, reason = "only a fleet tries a run again on another host"))]
    pub blames_the_problem: bool,
    /// Values that must live as long as the report does, such as the hold on a blob.
    guards: Vec<Box<dyn Send + Sync>>,
}

impl JudgedRun {
    pub fn new(report: Report, plan: Plan) -> Self {
        Self { report, plan, output: None, blames_the_problem: false, guards: Vec::new() }
    }

    /// Returns a run with the verdict JE, in which nothing was executed.
    pub fn failed(run: &str, plan: Plan, config: &Config, error: impl ToString) -> Self {
        Findings::failure(error).conclude(run, plan, config)
    }

    /// Turns the run into a JE that holds nothing of what its programs wrote.
    pub fn discard(&mut self, error: String) {
        let Report { verdict, passed, score, groups, compile, cases, error: own_error, .. } = &mut self.report;
        (*verdict, *passed, *score, *compile, *own_error) = (Verdict::JudgeError, 0, None, None, Some(error));
        (*groups, *cases, self.output) = (Vec::new(), Vec::new(), None);
    }

    /// Keeps `guard` alive until this run is dropped.
    pub fn keeping(mut self, guard: impl Send + Sync + 'static) -> Self {
        self.guards.push(Box::new(guard));
        self
    }
}

impl Findings {
    pub fn failure(error: impl ToString) -> Self {
        Self { error: Some(Error::new(error)), ..Self::default() }
    }

    pub fn conclude(self, run: &str, plan: Plan, config: &Config) -> JudgedRun {
        let Self { compile, cases, grades, error, is_helper_error, output } = self;
        let blames_the_problem = is_helper_error || cases.iter().any(|case| blames_its_helper(case));
        let (oracle, environment) = (plan.kind.oracle(), &plan.environment);
        let failed_compile = compile.as_ref().and_then(|compile| Some((compile, compile.failure()?)));
        let of_compile = failed_compile.filter(|(_, verdict)| *verdict == Verdict::JudgeError);
        let of_case = cases.iter().find(|case| case.verdict == Verdict::JudgeError).map(|case| match &case.error {
            Some(error) => format!("{error}\non the case {}", case.name),
            None => case.execution.explanation.clone(),
        });
        let error = (error.map(|error| error.to_string()))
            .or(of_compile.map(|(compile, _)| compile.execution.explanation.clone()))
            .or(of_case);
        let (whole, groups) = grades.unzip();
        let (verdict, score) = match (whole, cases.last()) {
            _ if error.is_some() => (Verdict::JudgeError, None),
            _ if failed_compile.is_some() => {
                (Verdict::CompileError, oracle.is_some_and(score::is_scored).then_some(0.0))
            }
            (Some(whole), _) => (whole.verdict, whole.score),
            // The last case is either a lone execution or the case that stopped the run.
            (None, last) => (last.map_or(Verdict::JudgeError, |case| case.verdict), None),
        };

        let (problem, version) = plan.kind.stored().cloned().unzip();
        let report = Report {
            run: run.to_owned(),
            verdict,
            passed: cases.iter().filter(|case| case.verdict == Verdict::Accepted).count(),
            total: plan.kind.total(),
            score,
            max_score: oracle.and_then(score::full_score),
            groups: groups.unwrap_or_default(),
            binding: plan.binding(),
            problem,
            version,
            draft: false,
            standing: None,
            labels: Labels::new(),
            replaces: None,
            replaced_by: None,
            replay_of: None,
            trial: None,
            budget: None,
            unrecorded: false,
            enforcement: environment.enforcement,
            isolation: environment.isolation,
            source: plan.name.clone(),
            language: plan.language.clone(),
            toolchain: environment.toolchain.clone(),
            limits: environment.limits,
            comparison: oracle
                .filter(|it| it.judging.compares() || it.judging.compares_results() && it.comparison.has_tolerance())
                .map(|oracle| oracle.comparison),
            weaker: oracle.is_some_and(|oracle| oracle.judging.is_weaker()),
            compile,
            cases: cases.into_iter().map(ShownCase::Whole).collect(),
            error,
            provenance: host::provenance(config),
        };
        JudgedRun { blames_the_problem, output, ..JudgedRun::new(report, plan) }
    }
}
