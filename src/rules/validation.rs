//! Says in words which inputs a validator rejects.

use crate::model::{CaseReport, Validator};

/// The most cases that one message lists by name.
const MAX_NAMED: usize = 5;

/// Returns `None` if no case was `rejected`.
pub fn rejection(validator: &Validator, rejected: &[&CaseReport]) -> Option<String> {
    let first = rejected.first()?;
    let said = first.stderr.as_deref().and_then(|text| text.trim().lines().last());
    let why = first.execution.explanation.clone() + &said.map(|line| format!(": {}", line.trim())).unwrap_or_default();
    Some(format!("{} rejects {}: {why:.300}", validator.name, abbreviated_list(rejected.iter().map(|it| &it.name))))
}

pub fn abbreviated_list<'a>(names: impl ExactSizeIterator<Item = &'a String>) -> String {
    let more = names.len().saturating_sub(MAX_NAMED);
    let named = names.take(MAX_NAMED).cloned().collect::<Vec<_>>().join(", ");
    if more == 0 { named } else { format!("{named} and {more} more") }
}
