//! `judgectl`'s command line.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{CommandFactory, Parser, Subcommand};

use super::exec::Exec;
use super::flags::{GlobalFlags, PageFlags, is_path, not_empty};
use super::runs::RunCommand;
use super::{
    budgets, console, eval, hosts, jobs, listing, manual, problems, results, reviews, starter, tokens, verify,
};
use crate::model::{State, WrittenTime};

/// Judges programs, and says why each one stopped.
#[derive(Parser)]
#[command(
    name = "judgectl",
    version,
    after_help = "Exit status: 0 passed; 1 not passed, refused or stale; 2 bad usage or input; 3 the judge failed."
)]
pub struct Arguments {
    #[command(flatten)]
    pub global: GlobalFlags,
    #[command(subcommand)]
    pub command: CtlCommand,
}

#[derive(Subcommand)]
pub enum CtlCommand {
    /// Judge a candidate on every case of a problem
    Run(RunCommand),
    /// Execute a candidate once, without checking its output, and show the output and why it stopped
    Exec(Exec),
    /// Print the code that a candidate starts from, for a problem with a signature
    Starter(starter::PrintStarter),
    /// Judge the example solutions of a package or a bank, and check them against their labels
    Verify(verify::Verify),
    /// Run a generator over many seeds, and find the smallest input on which a solution differs from the reference
    Stress(super::stress::Stress),
    /// Judge a file of generated solutions, and compute pass@k
    Eval(eval::Eval),
    /// With --local: print the private daemon's socket, and keep the daemon running until stdin has a line or is closed
    Serve,
    /// Show a stored report, and explain its evidence
    Show {
        /// The id that `run` or `exec` printed
        #[arg(value_parser = not_empty())]
        run: String,
        /// Print the source that was judged, instead of the report
        #[arg(long)]
        source: bool,
    },
    /// Follow a run that was admitted earlier, and show its report
    Wait {
        #[arg(value_parser = not_empty())]
        run: String,
    },
    /// Cancel a run, which then gets the verdict JE
    Cancel {
        #[arg(value_parser = not_empty(), required_unless_present = "principal")]
        run: Option<String>,
        /// Cancel every unfinished run of this principal instead, such as token:backend, uid:1000 or a user's name
        #[arg(long, value_name = "ID", conflicts_with = "run")]
        principal: Option<String>,
        /// With --principal: only the runs of this share
        #[arg(long, value_name = "NAME", conflicts_with = "run")]
        share: Option<String>,
    },
    /// List the runs that have not finished
    Queue(PageFlags),
    /// List finished runs, newest first, and show which are stale
    Runs(listing::ListRuns),
    /// Print each run that finishes and each change in a run's standing, as they happen. --json prints one event per line
    Events {
        /// Start after the event with this id, or with 0 at the first event [default: now]
        #[arg(long, value_name = "ID")]
        after: Option<String>,
        /// Stop after the events that have already happened
        #[arg(long)]
        no_follow: bool,
    },
    /// Execute a run's stored source and cases again, and compare the verdicts
    Replay {
        #[arg(value_parser = not_empty())]
        run: String,
    },
    /// Build, store, publish, retire, list, show, compare and export the versions of problems
    #[command(subcommand)]
    Problem(problems::ProblemCommand),
    /// Approve a candidate for a stored problem's oracle and this daemon's environment
    Review(reviews::ReviewArguments),
    /// List what waits for a person: drafts, unreviewed reference solutions and stale results
    Inbox {
        /// A stored problem [default: all]
        problem: Option<PathBuf>,
        #[command(flatten)]
        page: PageFlags,
    },
    /// List reviews
    Reviews {
        /// A stored problem [default: all]
        problem: Option<PathBuf>,
        #[command(flatten)]
        page: PageFlags,
    },
    /// Revoke a review, which makes its results stale
    Revoke {
        #[arg(value_parser = not_empty())]
        review: String,
        /// The reason, which is recorded in the history
        #[arg(long, value_name = "TEXT")]
        note: Option<String>,
    },
    /// Record a run as a result, if it matches its review and the problem as it is now
    Accept(results::Accept),
    /// Show which results are valid, which are stale, and why
    Status {
        #[command(flatten)]
        selection: results::ResultFilter,
        #[command(flatten)]
        page: PageFlags,
    },
    /// Run the stale results or runs again on the current version, and show which verdicts change
    Rejudge(results::Rejudge),
    /// List, follow and cancel the jobs that rejudge runs
    #[command(subcommand)]
    Job(jobs::JobCommand),
    /// Open, show, list and close attempt budgets
    #[command(subcommand)]
    Budget(budgets::BudgetCommand),
    /// Show the log of versions, reviews, accepts and refusals
    History {
        /// A stored problem [default: all]
        problem: Option<PathBuf>,
        /// Show only the entries after this entry number
        #[arg(long, value_name = "N", default_value_t = 0)]
        after: u32,
    },
    /// Copy the daemon's state into a tar archive, while the daemon keeps running
    Backup {
        /// The archive to write. It must not exist yet
        file: PathBuf,
    },
    /// Verify every blob, record and reference
    Check,
    /// Remove old runs that were not accepted as results, and old blobs that nothing refers to
    Gc {
        /// The minimum age of what is removed, such as 90d [default: the config's retention]
        #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
        older_than: Option<WrittenTime>,
        /// Only count what would be removed
        #[arg(long)]
        dry_run: bool,
    },
    /// Remove the runs that have a label, with their sources, outputs and builds. This cannot be undone
    Erase {
        /// Erase the runs with this label. If it is repeated, a run must have every label
        #[arg(long = "label", value_name = "KEY=VALUE", required = true)]
        labels: Vec<String>,
        /// Only count what would be erased
        #[arg(long)]
        dry_run: bool,
    },
    /// List the languages, with their versions, and what to install for those that are missing
    Languages,
    /// List a fleet's workers, with their slots, load, toolchains and drift
    Hosts {
        #[command(subcommand)]
        command: Option<hosts::HostsCommand>,
    },
    /// Add, list and revoke the tokens of callers that come over the network
    #[command(subcommand)]
    Token(tokens::TokenCommand),
    /// Open the web console in your browser, signed in as you, until you press Ctrl-C
    Console(console::ConsoleFlags),
    /// Show the roles that the daemon gives you
    Whoami,
    /// Test each limit with a probe, and report what this host enforces and how to fix the rest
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

impl Arguments {
    /// `--state` names the folder of a private daemon. After the commands that choose runs, it also names a standing, as
    /// in the API. clap allows only one meaning for a flag, so that use is renamed to `--standing` first.
    pub fn read(mut words: Vec<OsString>) -> Result<Self, clap::Error> {
        let find_command = |start: &usize| {
            let matches = Self::command().ignore_errors(true).try_get_matches_from(&words[..=*start]);
            matches.is_ok_and(|matches| matches!(matches.subcommand_name(), Some("runs" | "rejudge")))
        };
        let command = (0..words.len()).filter(|&at| words[at] == "runs" || words[at] == "rejudge").find(find_command);
        let is_local = words.iter().any(|word| word == "--local");
        for at in command.unwrap_or(words.len())..words.len() {
            let Some(rest) = words[at].to_str().and_then(|word| word.strip_prefix("--state")) else { continue };
            let value = rest.strip_prefix('=').or_else(|| words.get(at + 1)?.to_str().filter(|_| rest.is_empty()));
            if value.is_some_and(|value| !is_local || value.parse::<State>().is_ok()) {
                words[at] = format!("--standing{rest}").into();
            }
        }
        Self::try_parse_from(words)
    }
}

impl CtlCommand {
    /// Returns the problem argument if it has no slash. It is then read as a name, but the user may have meant a
    /// folder.
    pub fn problem(&self) -> Option<&Path> {
        let problem = match self {
            Self::Run(run) if run.budget.is_none() => &run.problem,
            Self::Starter(starter) => &starter.problem,
            Self::Review(review) => &review.problem,
            _ => return None,
        };
        Some(problem.as_path()).filter(|problem| !is_path(problem))
    }
}
