//! A judging daemon that says why each program stopped, and what each verdict is valid for.
//!
//! The product is two binaries and their socket. The library offers only their entry points.
//!
//! A module imports only from the modules below it in this table, and a test checks that. docs/architecture.md follows a
//! run through them.
//!
//! | module | its job |
//! |---|---|
//! | `ctl` | `judgectl`'s commands, and their output on the terminal |
//! | `daemon` | the daemon's process: start, reload, stop, systemd, logs and the doctor |
//! | `http` | listeners, authentication, the routes under `/v1`, other services' protocols, and the web console |
//! | `generate` | makes a problem's cases with its generators, and searches for missing cases |
//! | `verify` | checks a package against its example solutions; time limits, lint and mutants |
//! | `eval` | judges a file of generated solutions, and computes pass@k |
//! | `client` | talks to a daemon over its socket |
//! | `service` | what a principal may do: problems, runs, reviews, results and budgets |
//! | `fleet` | coordinators and workers on NATS, as another executor for the scheduler; it needs the feature `fleet` |
//! | `scheduler` | the durable queue, which starts runs on an executor and stores their reports |
//! | `engine` | a plan in, a report out: slots, cases, checkers and function tasks |
//! | `build` | compiles, and the cache of builds |
//! | `toolchain` | finds toolchains, and identifies them by their content |
//! | `exec` | one execution in, its evidence out |
//! | `store` | SQLite and blobs; backup, check and garbage collection |
//! | `import` | reads problem packages and the rows of benchmarks |
//! | `config` | the daemon's settings |
//! | `html` | the look and the parts that the web console shares with the report of `verify` |
//! | `describe` | phrases about problems, reports and jobs, for the terminal and for web pages |
//! | `api` | the types that cross the socket |
//! | `sandbox` | namespaces, mounts, uids and seccomp |
//! | `cgroup` | delegation, limits and counters |
//! | `drivers` | the programs that call a candidate in a problem with a signature, and starter code |
//! | `rules` | pure decisions: causes, comparison, scores, acceptance and what changed |
//! | `model` | data: digests, limits, oracles, evidence, reports and records |
//! | `sys` | raw system calls, and the start of init and the program; the only `unsafe` |
//! | `text` | turns the bytes of users' files into text |
//! | `escape` | spells out control characters and invisible characters in users' text |
//! | `lock` | the mutex for state that all runs share, which counts how long it is held |
//! | `parallel` | spreads blocking work on many files over a few threads |
//! | `crypto` | the cryptography that TLS uses |
//! | `messages` | the journal's message ids |
//! | `error` | the general error for a failed step |

mod api;
mod build;
mod cgroup;
mod client;
mod config;
mod crypto;
mod ctl;
mod daemon;
mod describe;
mod drivers;
mod engine;
mod error;
mod escape;
mod eval;
mod exec;
#[cfg_attr(not(feature = "fleet"), path = "fleet/absent.rs")]
mod fleet;
mod generate;
mod html;
mod http;
mod import;
mod lock;
mod messages;
mod model;
mod parallel;
mod rules;
mod sandbox;
mod scheduler;
mod service;
mod store;
mod sys;
mod text;
mod toolchain;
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
        Some(daemon::PROBE_ROLE) => daemon::probe_main(&std::env::args().skip(2).collect::<Vec<_>>()),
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
