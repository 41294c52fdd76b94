//! The specification, through the real binaries and the real kernel.
//!
//! Daemons run under `watchdog`, or under `cgroup` when `scripts/kernel-tests` sets
//! `JUDGED_TEST_CGROUP`. `support::guest` has the marks that choose the tests for that.

mod accept;
mod archives;
mod backend;
mod bad_input;
mod benchmarks;
mod binding;
mod boundary;
mod bounds;
mod budgets;
mod builds;
mod causes;
mod checkers;
mod commands;
mod container;
mod crashes;
mod crowding;
mod daemon;
mod dialogues;
mod drafts;
mod erase;
mod eval;
mod events;
mod executions;
mod faults;
mod fixture;
#[cfg(feature = "fleet")]
mod fleet;
mod formats;
mod functions;
mod guides;
mod inbox;
mod jobs;
mod kernel;
mod languages;
mod layout;
mod leftovers;
mod network;
mod operations;
mod ordinary;
mod packages;
mod polyglot;
mod problems;
mod protocol;
mod protocols;
mod queue;
mod rejudge;
mod roles;
mod scores;
mod scoring;
mod search;
mod sequences;
mod service;
mod sharing;
mod signatures;
mod slots;
mod staleness;
mod support;
mod tokens;
mod upkeep;
mod validators;
mod variants;
mod verify;
