//! The flags and arguments that several commands share.

use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::NonEmptyStringValueParser;

use crate::api::{Code, Fault, OfProblem, Paging};
use crate::config::Flags;
use crate::model::{Labels, RunFilter, State, Verdict, is_plain_path, parse_labels};
use crate::model::{Priority, Size, StatedLimits, WrittenTime};

#[derive(Args)]
pub struct GlobalFlags {
    /// The daemon's socket [default: $JUDGED_SOCKET, then /run/judged.sock]
    #[arg(long, value_name = "PATH", global = true)]
    pub socket: Option<PathBuf>,
    /// The URL of a daemon that listens on TCP [default: $JUDGED_URL]
    #[arg(long, value_name = "URL", global = true)]
    pub url: Option<String>,
    /// With a URL: a file that holds your token [default: the URL's password, then $JUDGED_TOKEN]
    #[arg(long, value_name = "FILE", global = true)]
    pub token_file: Option<PathBuf>,
    /// With a URL: trust only the certificates in this PEM file [default: $JUDGED_CA_FILE, then the system's]
    #[arg(long, value_name = "FILE", global = true)]
    pub ca_file: Option<PathBuf>,
    /// Start a private daemon for this command, with its state in $XDG_STATE_HOME/judged
    #[arg(long, global = true)]
    pub local: bool,
    /// Print one JSON document on stdout
    #[arg(long, global = true)]
    pub json: bool,
    #[command(flatten, next_help_heading = "With --local")]
    pub daemon: Flags,
}

#[derive(Args)]
pub struct QueueFlags {
    /// The run's priority. A bulk run gets only the slots that no live run needs
    #[arg(long, value_name = "live|bulk", default_value_t, help_heading = "Queue")]
    pub priority: Priority,
    /// Print the run's id as soon as it is admitted, and do not wait
    #[arg(long, help_heading = "Queue")]
    pub detach: bool,
    /// An idempotency key. Repeating the command with the same key returns the same run, and Ctrl-C does not cancel the
    /// run
    #[arg(long, value_name = "TEXT", help_heading = "Queue")]
    pub key: Option<String>,
    /// Whom the run is for, such as a student. Your slots are divided among the shares that you name
    #[arg(long, value_name = "NAME", help_heading = "Queue")]
    pub share: Option<String>,
    /// Store nothing about the run. It cannot be shown again, replayed or accepted
    #[arg(long, conflicts_with_all = ["detach", "key"], help_heading = "Queue")]
    pub no_record: bool,
    /// A label by which the run can be found and erased, such as student=42. This can be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", help_heading = "Queue")]
    pub labels: Vec<String>,
}

#[derive(Args)]
pub struct PageFlags {
    /// List only one page, of at most N items [default: everything]
    #[arg(long, value_name = "N")]
    pub limit: Option<u32>,
    /// Go on from the end of an earlier page
    #[arg(long, value_name = "CURSOR")]
    pub after: Option<String>,
}

/// The flags that choose runs in both `runs` and `rejudge --runs`.
#[derive(Args)]
#[group(id = "run_filter", multiple = true)]
pub struct RunFilterFlags {
    /// Only runs with this label. This can be repeated
    #[arg(long = "label", value_name = "KEY=VALUE")]
    labels: Vec<String>,
    /// Only runs in this language
    #[arg(long, value_name = "ID", visible_alias = "language")]
    lang: Option<String>,
    /// Only runs with this standing. You can also write --state valid or --state stale
    #[arg(long, value_name = "valid|stale")]
    standing: Option<State>,
    /// Only runs of this principal, such as token:backend, uid:1000 or a user's name
    #[arg(long, value_name = "ID")]
    principal: Option<String>,
    /// Only runs that finished at this time or later, such as 2026-12-31 or 2026-12-31T08:00:00Z
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only runs that finished before this time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
}

#[derive(Args)]
pub struct CandidateFlags {
    /// The source file, or a folder of source files. With a stored problem, this can also be the path of one of its
    /// example solutions, such as accepted/sum.py
    pub source: PathBuf,
    /// The language [default: detected from the source's extension]
    #[arg(long, value_name = "ID")]
    pub lang: Option<String>,
    /// The file to start from, if the source is a folder [default: the file named main]
    #[arg(long, value_name = "FILE")]
    pub entry: Option<String>,
    #[command(flatten)]
    pub limits: LimitFlags,
}

#[derive(Args)]
pub struct LimitFlags {
    /// The limit on the CPU time of all threads and processes together, such as 300ms
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, help_heading = "Limits")]
    cpu: Option<WrittenTime>,
    /// The limit on real time, such as 2.5s
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, help_heading = "Limits")]
    wall: Option<WrittenTime>,
    /// The limit on memory, such as 128MiB
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true, help_heading = "Limits")]
    memory: Option<Size>,
    /// The size limit for stdout, and for each file that the program writes. A number with no unit means bytes
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true, help_heading = "Limits")]
    output: Option<Size>,
    /// The limit on the number of threads and processes
    #[arg(long, value_name = "N", allow_hyphen_values = true, help_heading = "Limits")]
    pids: Option<u32>,
    /// The limit on open file descriptors, including stdin, stdout and stderr
    #[arg(long, value_name = "N", allow_hyphen_values = true, help_heading = "Limits")]
    open_files: Option<u32>,
}

pub fn not_empty() -> NonEmptyStringValueParser {
    NonEmptyStringValueParser::new()
}

pub fn is_path(problem: &Path) -> bool {
    problem.as_os_str().as_encoded_bytes().contains(&b'/')
}

pub fn labels(written: &[String]) -> Result<Labels, Fault> {
    parse_labels(written).map_err(|error| Code::BadInput.fault(error))
}

impl CandidateFlags {
    /// Returns whether the source can only be a stored problem's example solution. A file of that name comes first.
    pub fn may_be_stored(&self) -> bool {
        self.source.to_str().is_some_and(|path| is_plain_path(path.trim_end_matches('/')) && path != "-")
            && self.source.symlink_metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
    }
}

impl PageFlags {
    pub fn paging(&self) -> Paging {
        Paging { limit: self.limit, after: self.after.clone() }
    }

    pub fn of_problem(&self, problem: Option<String>) -> OfProblem {
        OfProblem { problem, limit: self.limit, after: self.after.clone() }
    }
}

impl RunFilterFlags {
    pub fn filter(&self, problem: Option<String>, verdict: Option<Verdict>) -> Result<RunFilter, Fault> {
        let [language, principal, since, until] =
            [&self.lang, &self.principal, &self.since, &self.until].map(Clone::clone);
        Ok(RunFilter {
            problem,
            labels: labels(&self.labels)?,
            verdict,
            language,
            state: self.standing,
            principal,
            since,
            until,
        })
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
