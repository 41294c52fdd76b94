//! The labels that a caller gives a run, such as the student and the contest.

use std::collections::BTreeMap;

const MAX_LABELS: usize = 16;
const MAX_KEY: usize = 64;
const MAX_VALUE: usize = 256;

pub type Labels = BTreeMap<String, String>;

/// Checks that each label can be typed again as `KEY=VALUE`.
pub fn check_labels(labels: &Labels) -> Result<(), String> {
    if labels.len() > MAX_LABELS {
        return Err(format!("a run has at most {MAX_LABELS} labels, not {}", labels.len()));
    }
    for (key, value) in labels {
        for (part, text, max) in [("key", key, MAX_KEY), ("value", value, MAX_VALUE)] {
            let fault = match text.len() {
                0 => "is empty",
                length if length > max => &format!("is longer than {max} bytes"),
                _ if text.contains(char::is_control) => "holds a control character",
                _ if text.trim() != text => "starts or ends with a space",
                _ if part == "key" && text.contains('=') => "holds an equals sign",
                _ => continue,
            };
            return Err(format!("the {part} of the label {:?} {fault}", format!("{key:.MAX_KEY$}")));
        }
    }
    Ok(())
}

/// Reads labels that are written as `KEY=VALUE`.
pub fn parse_labels(written: &[String]) -> Result<Labels, String> {
    let mut labels = Labels::new();
    for text in written {
        let (key, value) = text.split_once('=').ok_or("write each label as KEY=VALUE, such as student=42")?;
        if labels.insert(key.to_owned(), value.to_owned()).is_some_and(|earlier| earlier != value) {
            return Err(format!("the label {key:?} is given two values, but a run has only one"));
        }
    }
    check_labels(&labels).map(|()| labels)
}

pub fn written_labels(labels: &Labels) -> Vec<String> {
    labels.iter().map(|(key, value)| format!("{key}={value}")).collect()
}

/// Returns whether `labels` includes all of `wanted`.
pub fn has_labels(labels: &Labels, wanted: &Labels) -> bool {
    wanted.iter().all(|(key, value)| labels.get(key) == Some(value))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn labels_can_be_typed_again_exactly_if_they_are_valid(
            labels in prop::collection::btree_map("[a= 题\n]{0,2}", "[a= &题\n]{0,3}", 0..3),
        ) {
            prop_assert_eq!(parse_labels(&written_labels(&labels)) == Ok(labels.clone()), check_labels(&labels).is_ok());
        }
    }
}
