//! Fills in the `{placeholders}` of a language's config.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::patterns::expand_stars;
use crate::error::{Error, Result};

/// The values of placeholders. If a placeholder has several values, a template that uses it expands to one string for
/// each.
#[derive(Debug, Clone, Default)]
pub struct Values(BTreeMap<String, Vec<String>>);

impl Values {
    pub fn add(&mut self, name: &str, value: impl ToString) {
        self.0.entry(name.to_owned()).or_default().push(value.to_string());
    }

    /// Sets all values of a placeholder. If there are none, a template that uses it expands to nothing.
    pub fn set(&mut self, name: &str, values: &[String]) {
        self.0.insert(name.to_owned(), values.to_vec());
    }

    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn first(&self, name: &str) -> Option<&str> {
        self.all(name).first().map(String::as_str)
    }

    pub fn all(&self, name: &str) -> &[String] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    /// Fills in the templates of some paths. A path with a `*` expands to all the files that match it.
    pub fn paths(&self, templates: &[String]) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for path in self.fill_all(templates).map_err(Error::new)? {
            paths.extend(if path.contains('*') { expand_stars(&path)? } else { vec![path.into()] });
        }
        Ok(paths)
    }

    pub fn fill_all<'a>(&self, templates: impl IntoIterator<Item = &'a String>) -> Result<Vec<String>, String> {
        let filled: Result<Vec<_>, _> = templates.into_iter().map(|template| self.fill(template)).collect();
        Ok(filled?.concat())
    }

    /// Values are never searched for placeholders themselves. Braces around anything but a name,
    /// and a shell's `${name}`, stay as they are.
    pub fn fill(&self, template: &str) -> Result<Vec<String>, String> {
        let is_name = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphabetic())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "_+-.".contains(c))
        };
        let placeholder = template.match_indices('{').find_map(|(open, _)| {
            let (before, (name, after)) = (&template[..open], template[open + 1..].split_once('}')?);
            (is_name(name) && !before.ends_with('$')).then_some((before, name, after))
        });
        let Some((before, name, after)) = placeholder else {
            return Ok(vec![template.to_owned()]);
        };
        let values = self.0.get(name).ok_or_else(|| format!("nothing defines the placeholder {{{name}}}"))?;
        let endings = self.fill(after)?;
        Ok(values
            .iter()
            .flat_map(|value| endings.iter().map(move |ending| format!("{before}{value}{ending}")))
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn placeholders_are_filled_and_other_braces_are_left() {
        let mut values = Values::default();
        values.add("g++", "/bin/g++");
        values.add("part", "a");
        values.add("part", "b");
        assert_eq!(values.fill("{g++} -I{part}").unwrap(), ["/bin/g++ -Ia", "/bin/g++ -Ib"]);
        assert_eq!(values.fill("f() { ${part}; } {} {").unwrap(), ["f() { ${part}; } {} {"]);
        assert_eq!(values.fill("{gcc}").unwrap_err(), "nothing defines the placeholder {gcc}");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_value_stays_text(value in "(\\{source\\}|[{}$a题])*") {
            let mut values = Values::default();
            values.add("source", &value);
            prop_assert_eq!(values.fill("./{source}:{source}"), Ok(vec![format!("./{value}:{value}")]));
        }
    }
}
