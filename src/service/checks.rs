//! Checks and lookups that several kinds of requests share.

use super::error::{Missing, Result, ServiceError};
use crate::api::{MAX_NAME, MAX_NOTE};
use crate::model::{Problem, Version};
use crate::store::{CurrentVersion, Tables};

pub fn new_id() -> String {
    uuid::Uuid::now_v7().simple().to_string()
}

/// Returns the problem's current version.
pub fn current(tables: &Tables<'_>, problem: &str) -> Result<CurrentVersion> {
    Ok(tables.current(problem)?.ok_or_else(|| Missing::Problem(problem.to_owned()))?)
}

pub fn draft(tables: &Tables<'_>, problem: &str) -> Result<CurrentVersion> {
    check_stored(tables, Some(problem))?;
    Ok(tables.draft(problem)?.ok_or_else(|| Missing::Draft(problem.to_owned()))?)
}

pub fn version(tables: &Tables<'_>, problem: &str, number: u32) -> Result<(Version, Problem)> {
    Ok(tables.version(problem, number)?.ok_or_else(|| Missing::Version { problem: problem.to_owned(), number })?)
}

/// Fails if a filter names a problem that is not stored. A misspelt name must not look like a problem with nothing
/// stale.
pub fn check_stored(tables: &Tables<'_>, problem: Option<&str>) -> Result<()> {
    match problem {
        Some(name) if !tables.has_problem(name)? => Err(Missing::Problem(name.to_owned()).into()),
        _ => Ok(()),
    }
}

pub fn check_length(name: &str) -> Result<()> {
    if name.len() > MAX_NAME { Err(ServiceError::NameTooLong) } else { Ok(()) }
}

/// Checks a name that people will type again later, and must be able to tell apart from others.
pub fn check_label(kind: &'static str, name: &str) -> Result<()> {
    check_length(name)?;
    let reason = match name {
        "" => "is empty",
        _ if name.contains(char::is_control) => "holds a control character",
        _ if name.trim() != name => "starts or ends with a space",
        _ => return Ok(()),
    };
    Err(ServiceError::InvalidName { kind, name: name.to_owned(), reason })
}

pub fn check_note(note: Option<&String>) -> Result<()> {
    if note.is_some_and(|note| note.len() > MAX_NOTE) { Err(ServiceError::NoteTooLong) } else { Ok(()) }
}
