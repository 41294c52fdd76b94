//! The daemon's process: its start, reload and stop, systemd, the logs and the doctor.

mod arguments;
mod claims;
mod config_check;
mod doctor;
mod idle;
mod journal;
mod logs;
mod network;
mod private;
mod serve;
mod socket;
mod system;
mod systemd;

pub use arguments::DaemonArguments;
pub use doctor::{PROBE_ROLE, probe_main};
pub use private::{PRIVATE_ROLE, Startup, main as private_main};
pub use system::main;
