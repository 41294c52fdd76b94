//! Scoring a batch of generated solutions (docs/scores.md).

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Fault;
use crate::model::{Binding, Cause, Labels, Priority, StatedLimits, Verdict};

pub const MAX_SCORE_ITEMS: usize = 10_000;

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "the service reads the items and the tasks from their text")]
pub struct ScoreRequest {
    #[schema(required = true)]
    #[serde(default)]
    items: Vec<ScoreItem>,
    /// Rows to which items can refer by position, so that a row with many samples is sent only once.
    #[schema(value_type = Vec<Object>)]
    #[serde(default)]
    tasks: Vec<()>,
    /// Whether to go on after a sample's first failed test, so that `tests_passed` counts all of them.
    #[serde(default)]
    pub all_tests: bool,
    /// Whether a task may run in one process with its tests, if it works in no other way.
    #[serde(default)]
    pub allow_weaker: bool,
    /// Whether to store each run.
    #[serde(default)]
    pub record: bool,
    /// These override each task's own limits.
    #[serde(default)]
    pub limits: StatedLimits,
    /// The default is `bulk`.
    #[serde(default)]
    pub priority: Option<Priority>,
    #[serde(default)]
    pub share: Option<String>,
    #[schema(value_type = BTreeMap<String, String>)]
    #[serde(default)]
    pub labels: Labels,
}

/// One generated solution. It has one of `solution`, `completion` and `response`.
#[derive(Debug, Deserialize, ToSchema)]
#[expect(dead_code, reason = "this describes the items, which the service reads from their text")]
pub struct ScoreItem {
    /// A benchmark's row as it is, a stored problem's name, or a position in `tasks`.
    #[schema(value_type = Value)]
    task: (),
    /// A whole program.
    solution: Option<String>,
    /// The text that follows the task's prompt.
    completion: Option<String>,
    /// A model's raw reply.
    response: Option<String>,
    /// The default is the task's language, or else Python.
    language: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Score {
    /// This is null if the verdict is JE.
    pub passed: Option<bool>,
    pub tests_passed: usize,
    pub tests_total: usize,
    pub verdict: Verdict,
    /// This and `binding` are null if the sample was not run.
    pub cause: Option<Cause>,
    pub binding: Option<Binding>,
    /// Whether the tests ran in the candidate's process.
    pub weaker: bool,
    /// For EvalPlus: whether the benchmark's original tests passed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_passed: Option<bool>,
    /// For EvalPlus: whether both the original and the added tests passed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plus_passed: Option<bool>,
    /// The run's id, if it was recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// The case that failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub case: Option<String>,
    /// The run's score, if the problem is scored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    /// Why the sample failed. This quotes the tests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// The Python module that the sample or its tests could not import.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing_module: Option<String>,
    /// Why the item could not be judged. The verdict is then JE.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Fault>,
}

impl Score {
    pub fn new(verdict: Verdict) -> Self {
        let (passed, tests_passed, tests_total, cause, binding, weaker, base_passed, plus_passed) = Default::default();
        let (run, case, score, detail, missing_module, error) = Default::default();
        Self {
            passed,
            tests_passed,
            tests_total,
            verdict,
            cause,
            binding,
            weaker,
            base_passed,
            plus_passed,
            run,
            case,
            score,
            detail,
            missing_module,
            error,
        }
    }

    pub fn of_error(fault: Fault) -> Self {
        Self { detail: Some(fault.to_string()), error: Some(fault), ..Self::new(Verdict::JudgeError) }
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Scores {
    /// One score for each item, in the same order.
    pub scores: Vec<Score>,
}

/// One line of a stream of scores.
#[derive(Debug, Serialize, ToSchema)]
pub struct ScoreEvent {
    /// The item's position in the request.
    pub index: usize,
    #[serde(flatten)]
    pub score: Score,
}
