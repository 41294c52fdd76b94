//! Lays one TOML table over another.

use serde::de::DeserializeOwned;
use toml::{Table, Value};

const EDITS: [&str; 3] = ["remove", "prepend", "append"];

/// Merges tables key by key. Any other value of `layer` replaces that of `base`.
pub fn overlay(base: &mut Table, layer: Table) {
    for (key, value) in layer {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base)), Value::Table(layer)) => overlay(base, layer),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

/// Reads a value that has the key `path`. An error names the key that is at fault.
pub fn deserialize<T: DeserializeOwned>(value: Value, path: &str) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let below = error.path().to_string();
        let key = [path, below.trim_start_matches('.')].into_iter().filter(|part| !part.is_empty());
        let key = Some(key.collect::<Vec<_>>().join(".")).filter(|key| !key.is_empty());
        key.map(|key| key + ": ").unwrap_or_default() + error.inner().message()
    })
}

/// Returns whether this table is a change to a list, such as `{ append = ["-g"] }`.
pub fn is_edit(table: &Table) -> bool {
    table.keys().any(|key| EDITS.contains(&key.as_str())) && table.values().all(Value::is_array)
}

/// Applies a change to a list. `prepend` puts its items after the first `fixed` items. Returns the items of `remove`
/// that were not in the list.
pub fn edit(list: &mut Vec<Value>, mut change: Table, fixed: usize) -> Result<Vec<Value>, String> {
    let [remove, prepend, append] = EDITS.map(|key| match change.remove(key) {
        Some(Value::Array(items)) => Ok(items),
        Some(other) => Err(format!("`{key}` needs a list, such as [{other}]")),
        None => Ok(Vec::new()),
    });
    let (remove, prepend, append) = (remove?, prepend?, append?);
    if let Some(key) = change.keys().next() {
        return Err(format!("unknown field `{key}`, expected `remove`, `prepend` or `append`"));
    }
    let absent = remove.iter().filter(|item| !list.contains(item)).cloned().collect();
    list.retain(|item| !remove.contains(item));
    let at = fixed.min(list.len());
    list.splice(at..at, prepend);
    list.extend(append);
    Ok(absent)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_edit_keeps_the_order_of_what_it_does_not_remove(
            [list, remove, prepend, append] in prop::array::uniform4(prop::collection::vec(0..6i64, 0..5)),
        ) {
            let kept = list.iter().filter(|item| !remove.contains(item));
            let expected: Vec<_> = prepend.iter().chain(kept).chain(&append).map(|&item| Value::from(item)).collect();
            let change = EDITS.iter().zip([remove, prepend, append]).map(|(key, items)| (key.to_string(), items.into()));
            let mut list: Vec<_> = list.into_iter().map(Value::from).collect();
            edit(&mut list, change.collect(), 0).unwrap();
            prop_assert_eq!(list, expected);
        }
    }
}
