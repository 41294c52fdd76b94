//! Collects the daemon's metrics for Prometheus (docs/operations.md).

use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::state::Service;
use crate::engine::Load;
use crate::fleet::Fleet;
use crate::lock;
use crate::model::Priority;

type Gauges = Family<[(&'static str, String); 2], Gauge>;

impl Service {
    /// Returns the metrics in the OpenMetrics text format.
    pub fn metrics(&self) -> String {
        let mut registry = Registry::with_prefix("judged");
        self.scheduler.telemetry.register_metrics(&mut registry);
        self.engine.register_metrics(&mut registry);
        let held = ConstCounter::new(lock::total_held().as_secs_f64());
        registry.register("lock_held_seconds", "Time under the locks that all runs share", held);

        let queue = Gauges::default();
        for priority in Priority::ALL {
            let (waiting, running) = self.scheduler.counts(priority);
            for (state, count) in [("waiting", waiting), ("running", running)] {
                queue
                    .get_or_create(&[("priority", priority.to_string()), ("state", state.to_owned())])
                    .set(signed(count));
            }
        }
        registry.register("queue_runs", "Unfinished runs", queue);
        if let Some(fleet) = self.fleet.as_ref().and_then(Fleet::hosts) {
            let hosts = Gauges::default();
            for host in fleet.hosts {
                let has_drifted = !host.drift.is_empty();
                hosts.get_or_create(&[("state", host.state.to_string()), ("drift", has_drifted.to_string())]).inc();
            }
            registry.register("hosts", "The fleet's workers", hosts);
        }
        let (Load { booked, budget, .. }, activity) = (self.engine.load(), self.scheduler.activity());
        let broker = self.fleet.as_ref().map(|fleet| i64::from(fleet.check_broker().is_ok()));
        let dying = self.engine.cgroups().tree.as_ref().and_then(|tree| tree.dying_cgroups());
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
