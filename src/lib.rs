//! A judging daemon that says why each program stopped, and what each verdict is valid for.
//!
//! The product is two binaries and their socket; the library offers only their entry points.
//! Each module imports only from those above it (docs/architecture.md):
//!
//! | module | its job |
//! |---|---|
//! | `model` | digests, limits, oracles, evidence, reports and records: data only |
//! | `messages` | the journal's message ids |
//! | `sys` | raw system calls, and the start of init and the program: the only `unsafe` |
//! | `rules` | attribution, comparison, scores, acceptance and what changed: pure |
//! | `config`, `api`, `import` | the config; wire types; formats of problems and tasks |
//! | `cgroup`, `sandbox` | delegation and counters; mounts, uids and seccomp |
//! | `store` | blobs, runs and the ledger's tables; backup, check and collection |
//! | `exec` | one execution in, evidence out |
//! | `judge` | the queue, toolchains, compiles and kept builds, cases, checkers, function tasks, slots and metrics |
//! | `ledger` | what callers may do: problems, runs, reviews, results and budgets |
//! | `fleet` | coordinators and workers, on NATS; only with the feature `fleet` |
//! | `daemon` | the process: connections, routes, callers, signals, systemd and logs |
//! | `client` | the socket client |
//! | `verify` | a package against its labels; time limits, lint and mutants |
//! | `ctl` | commands and rendering |

// What only `fleet` uses is checked in the build that has it.
#![cfg_attr(not(feature = "fleet"), allow(dead_code, unused_imports))]

mod api;
mod cgroup;
mod client;
mod config;
mod ctl;
mod daemon;
mod exec;
#[cfg(feature = "fleet")]
mod fleet;
mod import;
mod judge;
mod ledger;
mod messages;
mod model;
mod rules;
mod sandbox;
mod store;
mod sys;
mod verify;

use std::process::ExitCode;

/// The `main` of `judged`.
pub fn judged() -> ExitCode {
    start(daemon::main)
}

/// The `main` of `judgectl`.
pub fn judgectl() -> ExitCode {
    start(ctl::main)
}

/// Each binary runs itself again as its own helpers, so that either works with no other file.
fn start(main: fn() -> ExitCode) -> ExitCode {
    sys::keep_exit_statuses();
    match std::env::args_os().nth(1).unwrap_or_default().to_str() {
        Some(exec::LAUNCHER_ROLE) => exec::launcher_main(),
        Some(judge::PROBE_ROLE) => judge::probe_main(&std::env::args().skip(2).collect::<Vec<_>>()),
        Some(daemon::PRIVATE_ROLE) => daemon::private_main(),
        _ => main(),
    }
}

/// Property tests draw the same cases every time.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() }
}
