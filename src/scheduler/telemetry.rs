//! What Prometheus and the journal are told about runs (docs/operations.md).

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::messages;
use crate::model::{Admission, Priority, Report, Verdict};

type MetricLabels = Vec<(&'static str, String)>;
type Latency = Family<MetricLabels, Histogram, fn() -> Histogram>;

pub struct Telemetry {
    runs: Family<MetricLabels, Counter>,
    cases: Family<MetricLabels, Counter>,
    refusals: Family<MetricLabels, Counter>,
    waits: Latency,
    latencies: Latency,
}

fn label(name: &'static str, value: impl ToString) -> MetricLabels {
    vec![(name, value.to_string())]
}

impl Telemetry {
    pub(super) fn new() -> Self {
        // The buckets go from 1 ms to 9 minutes.
        let latency = || Latency::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 2.0, 20)));
        let (runs, cases, refusals) = Default::default();
        Self { runs, cases, refusals, waits: latency(), latencies: latency() }
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        registry.register("runs", "Runs judged, by verdict and the cause that decided it", self.runs.clone());
        registry.register("cases", "Cases executed, by verdict and cause", self.cases.clone());
        registry.register("queue_refusals", "Requests that found the queue full", self.refusals.clone());
        registry.register("queue_wait_seconds", "From a run's admission to its start", self.waits.clone());
        registry.register("run_seconds", "From a run's admission to its stored report", self.latencies.clone());
    }

    /// Counts a finished run and logs it. `waited` is its time in the queue, and `took` includes that time.
    pub fn record_run(&self, report: &Report, admission: &Admission, waited: Duration, took: Duration) {
        let priority = admission.priority;
        let with_cause = |verdict, cause: String| [label("verdict", verdict), label("cause", cause)].concat();
        let cause = report.deciding_execution().map_or("none".to_owned(), |execution| execution.cause.to_string());
        self.runs.get_or_create(&with_cause(report.verdict, cause)).inc();
        // Anyone can read the metrics, and a submitter must not learn how the other cases of a JE run went.
        let is_told = |verdict| report.verdict != Verdict::JudgeError || verdict == Verdict::JudgeError;
        let executed = report.cases.iter().filter_map(|case| case.whole()).filter(|case| case.reused_from.is_none());
        for case in executed.filter(|case| is_told(case.verdict)) {
            self.cases.get_or_create(&with_cause(case.verdict, case.execution.cause.to_string())).inc();
        }
        self.waits.get_or_create(&label("priority", priority)).observe(waited.as_secs_f64());
        self.latencies.get_or_create(&label("priority", priority)).observe(took.as_secs_f64());
        log(report, admission, waited);
    }

    pub(super) fn record_refusal(&self, priority: Priority) {
        self.refusals.get_or_create(&label("priority", priority)).inc();
    }
}

/// Logs a finished run. The entry must hold nothing that a program printed, and nothing of a case's content.
fn log(report: &Report, admission: &Admission, waited: Duration) {
    let Report { run, verdict, passed, total, language, problem, error, binding, provenance, .. } = report;
    let cause = report.deciding_execution().map(|execution| tracing::field::display(execution.cause));
    // Only the error's first line is logged, because the later lines quote a checker or its compiler.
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
        principal = admission.principal.id(),
        caller_uid = admission.principal.uid(),
        run_priority = %admission.priority,
        waited_ms = waited.as_millis(),
        candidate = %binding.candidate,
        oracle = binding.oracle.map(tracing::field::display),
        environment = %binding.environment,
        "run {run}: {verdict}, {passed} of {total} passed{why}"
    );
}
