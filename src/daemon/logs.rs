//! Where log entries go: to the journal with their fields, or else to stderr as lines.

use std::fmt;
use std::io::{self, IsTerminal};

use tracing::Level;
use tracing::field::Field;
use tracing_journald::{Priority, PriorityMappings};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::prelude::*;

/// These fields go only to the journal, where they can be searched for. Lines on stderr leave them out.
const JOURNAL_ONLY_FIELDS: [&str; 6] = ["message_id", "caller_uid", "judge_host", "candidate", "oracle", "environment"];

pub fn to_journal_or_stderr() {
    match stderr_is_the_journal().then(tracing_journald::layer) {
        Some(Ok(journal)) => {
            let priorities = PriorityMappings { info: Priority::Informational, ..PriorityMappings::new() };
            let journal = journal.with_field_prefix(None).with_priority_mappings(priorities);
            tracing_subscriber::registry().with(own(Level::INFO)).with(journal).init();
        }
        _ => to_stderr(Level::INFO),
    }
}

pub fn to_stderr(level: Level) {
    let write = |line: &mut Writer<'_>, field: &Field, value: &dyn fmt::Debug| match field.name() {
        "message" => write!(line, "{value:?} "),
        name if JOURNAL_ONLY_FIELDS.contains(&name) => Ok(()),
        name => write!(line, " {name}={value:?}"),
    };
    let logs = tracing_subscriber::fmt().fmt_fields(debug_fn(write)).with_max_level(level).with_target(false);
    let logs = logs.with_writer(io::stderr);
    match io::stderr().is_terminal() {
        true => logs.without_time().finish().with(own(level)).init(),
        false => logs.finish().with(own(level)).init(),
    }
}

/// Lets only this crate's log entries through, because a library's entry may quote the content of a message.
fn own(level: Level) -> Targets {
    Targets::new().with_target(env!("CARGO_CRATE_NAME"), level)
}

/// A child process may have inherited JOURNAL_STREAM, so its device and inode have to be compared with those of stderr.
fn stderr_is_the_journal() -> bool {
    let stream = rustix::fs::fstat(io::stderr()).map(|file| format!("{}:{}", file.st_dev, file.st_ino));
    stream.is_ok_and(|stream| std::env::var("JOURNAL_STREAM") == Ok(stream))
}
