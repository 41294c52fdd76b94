//! The fields that are added to a sample's line to make its line in the file of results.

use serde::{Deserialize, Serialize};

use crate::api::Score;
use crate::import::Record;
use crate::model::{Binding, Cause, Verdict, is_default};

/// The field names of `SampleResult`. They replace any fields of a sample that have the same names.
pub const ADDED: [&str; 10] = [
    "passed",
    "tests_passed",
    "tests_total",
    "base_passed",
    "plus_passed",
    "verdict",
    "cause",
    "binding",
    "weaker",
    "judged",
];

/// The result of one sample. `Score` describes its fields.
#[derive(Clone, Serialize, Deserialize)]
pub struct SampleResult {
    pub passed: Option<bool>,
    #[serde(default)]
    tests_passed: usize,
    #[serde(default)]
    tests_total: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_passed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    plus_passed: Option<bool>,
    pub verdict: Verdict,
    pub cause: Option<Cause>,
    pub binding: Option<Binding>,
    pub weaker: bool,
    pub judged: ResultDetails,
}

/// These details are nested under one key, because a sample may have its own field with a name such as `run`.
#[derive(Clone, Serialize, Deserialize)]
pub struct ResultDetails {
    run: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    case: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    score: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing_module: Option<String>,
    /// Whether the run went on after its first failed test.
    #[serde(default, skip_serializing_if = "is_default")]
    pub all_tests: bool,
}

impl SampleResult {
    pub fn of(score: Score, all_tests: bool) -> Self {
        let Score {
            passed, tests_passed, tests_total, base_passed, plus_passed, verdict, cause, binding, weaker, ..
        } = score;
        let Score { run, case, score, detail, missing_module, .. } = score;
        let judged = ResultDetails { run, case, score, detail, missing_module, all_tests };
        Self { passed, tests_passed, tests_total, base_passed, plus_passed, verdict, cause, binding, weaker, judged }
    }

    pub fn in_line(record: &Record) -> Option<Self> {
        let added = record.fields().filter(|(key, _)| ADDED.contains(key));
        let fields: Vec<_> = added.map(|(key, value)| format!(r#""{key}":{value}"#)).collect();
        serde_json::from_str(&format!("{{{}}}", fields.join(","))).ok()
    }
}

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("these types have only string keys")
}
