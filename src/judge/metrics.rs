//! What Prometheus is told (docs/operations.md).

use std::time::{Duration, Instant};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::Judge;
use super::pool::Load;
use crate::model::{Cause, Priority, Report, Verdict};
use crate::sys::lock;

type Labels = Vec<(&'static str, String)>;
type Latency = Family<Labels, Histogram, fn() -> Histogram>;

pub(super) struct Metrics {
    runs: Family<Labels, Counter>,
    cases: Family<Labels, Counter>,
    retries: Family<Labels, Counter>,
    refusals: Family<Labels, Counter>,
    waits: Latency,
    latencies: Latency,
}

fn label(name: &'static str, value: impl ToString) -> Labels {
    vec![(name, value.to_string())]
}

impl Metrics {
    pub fn new() -> Self {
        // From 1 ms to 9 minutes.
        let latency = || Latency::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 2.0, 20)));
        let (runs, cases, retries, refusals) = Default::default();
        Self { runs, cases, retries, refusals, waits: latency(), latencies: latency() }
    }

    pub fn count_run(&self, report: &Report, priority: Priority, waited: Duration, took: Duration) {
        let with_cause = |verdict, cause: String| [label("verdict", verdict), label("cause", cause)].concat();
        let cause = report.deciding_execution().map_or("none".to_owned(), |execution| execution.cause.to_string());
        self.runs.get_or_create(&with_cause(report.verdict, cause)).inc();
        // Anyone can read this, and a submitter is not told how the other cases of a JE went.
        let is_told = |verdict| report.verdict != Verdict::JudgeError || verdict == Verdict::JudgeError;
        let executed = report.cases.iter().filter_map(|case| case.whole()).filter(|case| case.reused_from.is_none());
        for case in executed.filter(|case| is_told(case.verdict)) {
            self.cases.get_or_create(&with_cause(case.verdict, case.execution.cause.to_string())).inc();
        }
        self.waits.get_or_create(&label("priority", priority)).observe(waited.as_secs_f64());
        self.latencies.get_or_create(&label("priority", priority)).observe(took.as_secs_f64());
    }

    pub fn count_retry(&self, cause: Cause) {
        self.retries.get_or_create(&label("cause", cause)).inc();
    }

    pub fn count_refusal(&self, priority: Priority) {
        self.refusals.get_or_create(&label("priority", priority)).inc();
    }
}

impl Judge {
    /// In the OpenMetrics text format.
    pub fn metrics(&self) -> String {
        let (mut registry, metrics) = (Registry::with_prefix("judged"), &self.metrics);
        registry.register("runs", "Runs judged, by verdict and the cause that decided it", metrics.runs.clone());
        registry.register("cases", "Cases executed, by verdict and cause", metrics.cases.clone());
        registry.register("retries", "Executions tried again after the judge's own failure", metrics.retries.clone());
        registry.register("queue_refusals", "Requests that found the queue full", metrics.refusals.clone());
        registry.register("queue_wait_seconds", "From a run's admission to its start", metrics.waits.clone());
        registry.register("run_seconds", "From a run's admission to its stored report", metrics.latencies.clone());

        let queue = Family::<Labels, Gauge>::default();
        for priority in Priority::ALL {
            let (waiting, running) = self.counts(priority);
            for (state, count) in [("waiting", waiting), ("running", running)] {
                queue.get_or_create(&[label("priority", priority), label("state", state)].concat()).set(signed(count));
            }
        }
        registry.register("queue_runs", "Unfinished runs", queue);
        let (Load { booked, budget, .. }, activity) = (self.pool.load(), self.activity());
        if let Some(roster) = &self.settings().roster {
            let hosts = Family::<Labels, Gauge>::default();
            for host in roster.hosts(Instant::now()).hosts {
                hosts
                    .get_or_create(&[label("state", host.state), label("drift", !host.drift.is_empty())].concat())
                    .inc();
            }
            registry.register("hosts", "The fleet's workers", hosts);
        }
        let broker = lock(&self.broker).as_ref().map(|broker| i64::from(broker.is_ok()));
        let dying = self.cgroups.tree.as_ref().and_then(|tree| tree.dying_cgroups());
        for (name, help, value) in [
            (
                "queue_limit",
                "How many runs of each priority may wait",
                Some(signed(self.settings().config.queue_limit)),
            ),
            ("slots", "How many executions can go at once", Some(signed(activity.slots))),
            ("slots_busy", "Slots that are executing", Some(signed(activity.busy_slots))),
            ("memory_budget_bytes", "The memory that executions may book together", Some(signed(budget.0))),
            ("memory_booked_bytes", "The memory that executions have booked", Some(signed(booked.0))),
            ("broker_up", "Whether the fleet's broker can be used", broker),
            ("cgroups_dying", "Removed cgroups that the kernel has yet to free", dying.map(signed)),
        ] {
            if let Some(value) = value {
                let gauge: Gauge = Gauge::default();
                gauge.set(value);
                registry.register(name, help, gauge);
            }
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).expect("a String takes any text");
        text
    }
}

fn signed(count: impl TryInto<i64>) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}
