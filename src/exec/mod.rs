//! Executes one program, and returns the `Evidence` of how it ended.
//!
//! `Launchers`, their handles and dialogues run in the daemon. The rest runs in a launcher, which supervises the
//! program.

mod affinity;
mod backstop;
mod capture;
mod check;
mod collect;
mod communication;
mod cpu_time;
mod dialogue;
mod fifo;
mod handle;
mod home;
mod host_oom;
mod intercepts;
mod job;
mod lateness;
mod launcher;
mod launchers;
mod stall;
mod supervisor;
mod traffic;
mod turns;
mod unseen;
mod usage;
mod waits;
mod watchdog;

pub use communication::Communication;
pub use dialogue::{Eof, run_dialogue};
pub use handle::LAUNCHER_ROLE;
pub use job::{Abilities, Collection, Executed, ExecutionOutcome, Job, LauncherSetup, Purpose, Side, Stdin};
pub use launcher::main as launcher_main;
pub use launchers::{BorrowedLauncher, Launchers};
