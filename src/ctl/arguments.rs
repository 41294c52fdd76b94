//! `judgectl`'s command line.

use std::path::{Path, PathBuf};

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Parser, Subcommand};

use super::{budgets, eval, hosts, manual, problems, results, reviews, verify};
use crate::api::{Code, Fault};
use crate::config::Flags;
use crate::import::Options;
use crate::model::{Comparison, Mode, Priority, Problem, Size, StatedLimits, Verdict, WrittenTime};

/// Judges programs, and says why each one stopped.
#[derive(Parser)]
#[command(
    name = "judgectl",
    version,
    after_help = "Exit status: 0 passed; 1 not passed, refused or stale; 2 bad usage or input; 3 the judge failed."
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
    /// Judge the example solutions of a package, or of a bank of them, against their labels
    Verify(verify::Verify),
    /// Judge a file of generated solutions, and give pass@k
    Eval(eval::Eval),
    /// Show a stored report, with the evidence in words
    Show {
        /// The id that `run` or `exec` printed
        #[arg(value_parser = not_empty())]
        run: String,
        /// Print the source that it judged instead
        #[arg(long)]
        source: bool,
    },
    /// Follow a run that was admitted earlier, and show its report
    Wait {
        #[arg(value_parser = not_empty())]
        run: String,
    },
    /// Cancel a run. It ends as JE
    Cancel {
        #[arg(value_parser = not_empty())]
        run: String,
    },
    /// List the runs that have not finished
    Queue,
    /// List the runs that finished last
    Runs {
        /// Only runs with this verdict
        #[arg(long, value_name = "V")]
        verdict: Option<Verdict>,
        /// How many [default: 20]
        #[arg(long, value_name = "N")]
        limit: Option<u32>,
    },
    /// Execute a run's stored source and cases again, and compare the verdicts
    Replay {
        #[arg(value_parser = not_empty())]
        run: String,
    },
    /// Store, list, show, compare and export the versions of problems
    #[command(subcommand)]
    Problem(problems::Command),
    /// Confirm a candidate, with a stored problem's oracle and this daemon's environment
    Review(reviews::Review),
    /// List reviews
    Reviews {
        /// A stored problem [default: all]
        problem: Option<PathBuf>,
    },
    /// Revoke a review, so that no result stands on it
    Revoke {
        #[arg(value_parser = not_empty())]
        review: String,
        /// Why, for the record
        #[arg(long, value_name = "TEXT")]
        note: Option<String>,
    },
    /// Record a run as a result, if it matches its review and the problem as it is now
    Accept(results::Accept),
    /// Show which results stand, which are stale, and why
    Status(results::Results),
    /// Execute the stale results again on the current version, and show the verdicts that flip
    Rejudge(results::Rejudge),
    /// Open, show, list and close attempt budgets
    #[command(subcommand)]
    Budget(budgets::Command),
    /// Show the log of versions, reviews, accepts and refusals
    History {
        /// A stored problem [default: all]
        problem: Option<PathBuf>,
        /// Only the entries after this one
        #[arg(long, value_name = "N", default_value_t = 0)]
        after: u32,
    },
    /// Copy the daemon's state, while it works, into a tar archive
    Backup {
        /// A new file
        file: PathBuf,
    },
    /// Verify every blob, record and reference
    Check,
    /// Remove old runs that are no result, and old blobs that nothing refers to
    Gc {
        /// Such as 90d [default: the config's retention]
        #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
        older_than: Option<WrittenTime>,
        /// Only count them
        #[arg(long)]
        dry_run: bool,
    },
    /// List a fleet's workers, with their slots, load, toolchains and drift
    Hosts {
        #[command(subcommand)]
        command: Option<hosts::Command>,
    },
    /// Show the roles that the daemon gives you
    Whoami,
    /// Trip each limit with a probe, and say what this host enforces and how to mend the rest
    Doctor,
    /// Print a shell's completion script
    Completions {
        shell: clap_complete::Shell,
        #[arg(default_value = "judgectl")]
        binary: manual::Binary,
    },
    /// Write the man pages into man1 and man8 of a folder
    #[command(hide = true)]
    ManPages { folder: PathBuf },
}

#[derive(Args)]
pub struct Run {
    /// A stored problem's name, or with a slash in it a folder, zip or FPS file, such as ./sum
    pub problem: PathBuf,
    #[command(flatten)]
    pub candidate: Candidate,
    /// Stop at the first case that fails
    #[arg(long, help_heading = None)]
    pub fail_fast: bool,
    /// Spend an attempt of this budget
    #[arg(long, value_name = "ID", help_heading = None)]
    pub budget: Option<String>,
    #[command(flatten)]
    pub compare: Compare,
    #[command(flatten)]
    pub import: Options,
    #[command(flatten)]
    pub queueing: Queueing,
}

#[derive(Args)]
pub struct Queueing {
    /// A bulk run gets only the slots that no live run wants
    #[arg(long, value_name = "live|bulk", default_value_t, help_heading = "Queue")]
    pub priority: Priority,
    /// Print the run's id as soon as it is admitted, and do not wait
    #[arg(long, help_heading = "Queue")]
    pub detach: bool,
    /// An idempotency key: the same command with the same key is the same run, and Ctrl-C does not cancel it
    #[arg(long, value_name = "TEXT", help_heading = "Queue")]
    pub key: Option<String>,
}

#[derive(Args, Default, PartialEq)]
#[group(skip)]
pub struct Compare {
    /// How to compare outputs, in place of the problem's own way: lines, tokens, exact, kattis, wcmp and more
    #[arg(long, value_name = "MODE", help_heading = None)]
    compare: Option<Mode>,
    /// With tokens or kattis: accept numbers within this absolute or relative error
    #[arg(long, value_name = "ERROR", allow_hyphen_values = true, help_heading = None)]
    tolerance: Option<f64>,
}

#[derive(Args)]
pub struct Exec {
    #[command(flatten)]
    pub candidate: Candidate,
    /// The program's input, or - for this command's own [default: empty]
    #[arg(long, value_name = "FILE", help_heading = None)]
    pub stdin: Option<PathBuf>,
    #[command(flatten)]
    pub queueing: Queueing,
}

#[derive(Args)]
pub struct Candidate {
    /// The source file, or a folder of them
    pub source: PathBuf,
    /// The language [default: by the source's extension]
    #[arg(long, value_name = "ID")]
    pub lang: Option<String>,
    /// The file of a folder to start from [default: the one called main]
    #[arg(long, value_name = "FILE")]
    pub entry: Option<String>,
    #[command(flatten)]
    pub limits: LimitFlags,
}

#[derive(Args)]
pub struct LimitFlags {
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

pub fn not_empty() -> NonEmptyStringValueParser {
    NonEmptyStringValueParser::new()
}

impl Command {
    /// The argument that may be meant as a folder, though it has no slash.
    pub fn problem(&self) -> Option<&Path> {
        let problem = match self {
            Self::Run(run) if run.budget.is_none() => &run.problem,
            Self::Review(review) => &review.problem,
            _ => return None,
        };
        Some(problem.as_path()).filter(|problem| !is_path(problem))
    }
}

pub fn is_path(problem: &Path) -> bool {
    problem.as_os_str().as_encoded_bytes().contains(&b'/')
}

impl Compare {
    pub fn apply(&self, problem: &mut Problem) -> Result<(), Fault> {
        if *self != Self::default() && !problem.judging.compares() {
            return Err(Code::BadInput.fault(
                "a checker, an interactor or tests decide this problem, so --compare and --tolerance do not apply",
            ));
        }
        let of_cases = problem.cases.iter_mut().filter_map(|case| case.settings.comparison.as_mut());
        of_cases.chain([&mut problem.comparison]).try_for_each(|own| self.applied_to(*own).map(|new| *own = new))
    }

    fn applied_to(&self, own: Comparison) -> Result<Comparison, Fault> {
        let mut comparison = match self.compare {
            Some(mode) if mode != own.mode => Comparison { mode, ..Comparison::default() },
            _ => own,
        };
        if self.tolerance.is_some() {
            (comparison.absolute_tolerance, comparison.relative_tolerance) = (self.tolerance, self.tolerance);
        }
        comparison.check().map(|()| comparison).map_err(|error| Code::BadInput.fault(error))
    }
}

impl LimitFlags {
    pub fn stated(&self) -> StatedLimits {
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
