//! The specification, through the real binaries and the real kernel.
//!
//! Daemons run under `watchdog`, or under `cgroup` when `scripts/kernel-tests` sets
//! `JUDGED_TEST_CGROUP`. The tests of `kernel` are ignored until it does, and those of `service`
//! run only in the guest.

mod accept;
mod archives;
mod bad_input;
mod binding;
mod budgets;
mod builds;
mod causes;
mod checkers;
mod commands;
mod crashes;
mod crowding;
mod daemon;
mod dialogues;
mod eval;
mod fixture;
#[cfg(feature = "fleet")]
mod fleet;
mod formats;
mod functions;
mod kernel;
mod languages;
mod leftovers;
mod operations;
mod problems;
mod protocol;
mod queue;
mod rejudge;
mod roles;
mod scoring;
mod sequences;
mod service;
mod slots;
mod staleness;
mod support;
mod upkeep;
mod verify;
