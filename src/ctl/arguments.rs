//! `judgectl`'s command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use crate::config::Flags;
use crate::model::{Mode, Size, StatedLimits, WrittenTime};

/// Judges programs, and says why each one stopped.
#[derive(Parser)]
#[command(
    name = "judgectl",
    version,
    after_help = "Exit status: 0 passed; 1 judged and not passed; 2 bad usage or input; 3 the judge failed."
)]
pub struct Arguments {
    /// The daemon's socket [default: $JUDGED_SOCKET, then /run/judged.sock]
    #[arg(long, value_name = "PATH", global = true)]
    pub socket: Option<PathBuf>,
    /// Start a private daemon for this command, with its state in $XDG_STATE_HOME/judged
    #[arg(long, global = true)]
    pub local: bool,
    /// Print one JSON document on stdout
    #[arg(long, global = true)]
    pub json: bool,
    #[command(flatten, next_help_heading = "With --local")]
    pub daemon: Flags,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Judge a candidate on every case of a problem
    Run(Run),
    /// Execute a candidate once, with no oracle, and show its output and cause
    Exec(Exec),
    /// Show a stored report, with the evidence in words
    Show {
        /// The id that `run` or `exec` printed
        #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
        run: String,
    },
    /// Trip each limit with a probe, and say what this host enforces and how to mend the rest
    Doctor,
}

#[derive(Args)]
pub struct Run {
    /// The problem's folder. It must hold a slash: write ./sum, not sum
    pub problem: PathBuf,
    #[command(flatten)]
    pub candidate: Candidate,
    /// Stop at the first case that fails
    #[arg(long, help_heading = None)]
    pub fail_fast: bool,
    /// How to compare outputs, in place of the problem's own way
    #[arg(long, value_name = "lines|tokens|exact", help_heading = None)]
    pub compare: Option<Mode>,
    /// With tokens: accept numbers within this absolute or relative error
    #[arg(long, value_name = "ERROR", allow_hyphen_values = true, help_heading = None)]
    pub tolerance: Option<f64>,
}

#[derive(Args)]
pub struct Exec {
    #[command(flatten)]
    pub candidate: Candidate,
    /// The program's input, or - for this command's own [default: empty]
    #[arg(long, value_name = "FILE", help_heading = None)]
    pub stdin: Option<PathBuf>,
}

#[derive(Args)]
pub struct Candidate {
    /// The source file
    pub source: PathBuf,
    /// The language [default: by the source's extension]
    #[arg(long, value_name = "ID")]
    pub lang: Option<String>,
    /// CPU time of all its threads and processes, such as 300ms
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, help_heading = "Limits")]
    cpu: Option<WrittenTime>,
    /// Time on the clock, such as 2.5s
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, help_heading = "Limits")]
    wall: Option<WrittenTime>,
    /// Such as 128MiB
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true, help_heading = "Limits")]
    memory: Option<Size>,
    /// Of stdout, and of each file that it writes. A bare number is bytes
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true, help_heading = "Limits")]
    output: Option<Size>,
    /// Threads and processes
    #[arg(long, value_name = "N", allow_hyphen_values = true, help_heading = "Limits")]
    pids: Option<u32>,
    /// Descriptors, counting stdin, stdout and stderr
    #[arg(long, value_name = "N", allow_hyphen_values = true, help_heading = "Limits")]
    open_files: Option<u32>,
}

impl Candidate {
    pub fn limits(&self) -> StatedLimits {
        StatedLimits {
            cpu: self.cpu,
            wall: self.wall,
            memory: self.memory,
            output: self.output,
            pids: self.pids,
            open_files: self.open_files,
        }
    }
}
