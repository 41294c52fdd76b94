//! What a case costs under `cgroup` enforcement, against `watchdog` (docs/benchmarks.md). It needs root and systemd.

#[expect(dead_code, reason = "it needs only a daemon")]
mod support;
#[expect(dead_code, reason = "it has only one row")]
#[path = "speed/table.rs"]
mod table;

use std::process::{Command, ExitCode};

use serde_json::json;

use self::support::Daemon;
use self::table::{Bound, Table, by_turns};

const CASES: usize = 100;
const SUM: &str =
    "#include <stdio.h>\nint main() { long a, b; scanf(\"%ld %ld\", &a, &b); printf(\"%ld\\n\", a + b); }";

/// Starts a daemon, and returns a function that gives its time per case in milliseconds.
fn timer(enforcement: &'static str) -> impl FnMut() -> f64 {
    let mut in_scope = Command::new("systemd-run");
    in_scope.args(["--scope", "--quiet", "--property=Delegate=yes", env!("CARGO_BIN_EXE_judged")]);
    let daemon = Daemon::start_command(in_scope, enforcement, "slots = 1");
    let case =
        |a| json!({"name": format!("{a}"), "input": {"text": format!("{a} 0")}, "answer": {"text": format!("{a}")}});
    daemon.connect().call("PUT /v1/problems/sums", json!({"cases": Vec::from_iter((0..CASES).map(case))}));
    move || {
        let request = json!({"problem": "sums", "source": {"name": "sum.c", "content": {"text": SUM}}});
        let (report, time) = daemon.connect().timed("POST /v1/runs", &request);
        assert!(report["passed"] == CASES && report["enforcement"] == enforcement, "{report}");
        time.as_secs_f64() * 1e3 / CASES as f64
    }
}

fn main() -> ExitCode {
    let (times, mut table) = (by_turns(&mut [&mut timer("cgroup"), &mut timer("watchdog")]), Table::default());
    println!("| work | `cgroup` | `watchdog` | ratio | bound |\n|---|---|---|---|---|");
    table.ratio("a C case of a stored problem", times[0], times[1], Bound::Within(1.5));
    ExitCode::from(u8::from(table.misses > 0))
}
