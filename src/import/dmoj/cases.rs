//! Lists the cases and batches of a DMOJ problem, from `test_cases` or from the names in its zip.

use std::collections::BTreeMap;

use regex::{Regex, RegexBuilder};

use super::checkers::DmojChecker;
use crate::import::documents::{Keys, number};
use crate::import::order::natural_key;
use crate::import::reader::Reader;

/// Finds the numbers in a name such as `test.2.5.in`, which is case 5 of batch 2.
const NUMBERS: &str = r"^.*?(?:(?:^|\W)(?P<batch>\d+)[^\d\s]+)?(?P<case>\d+)[^\d\s]*$";

/// A batch, or a case that is in no batch.
pub struct BatchOrCase {
    pub points: f64,
    pub is_batch: bool,
    pub dependencies: Vec<String>,
    pub cases: Vec<DmojCase>,
}

#[derive(Clone)]
pub struct DmojCase {
    pub input: Option<String>,
    pub output: Option<String>,
    pub checker: DmojChecker,
    pub is_binary: bool,
}

impl DmojCase {
    /// A case takes each setting that it lacks from its batch, and then from the top of the file.
    fn with(&self, reader: &mut Reader, keys: &mut Keys) -> Result<Self, String> {
        Ok(Self {
            input: keys.word("in")?.or(self.input.clone()),
            output: keys.word("out")?.or(self.output.clone()),
            checker: DmojChecker::read(reader, keys)?.unwrap_or_else(|| self.checker.clone()),
            is_binary: keys.flag("binary_data")?.unwrap_or(self.is_binary),
        })
    }
}

/// `archived` has the names in the problem's zip, if it has one.
pub fn list(reader: &mut Reader, config: &mut Keys, archived: Option<Vec<String>>) -> Result<Vec<BatchOrCase>, String> {
    let top = DmojCase { input: None, output: None, checker: DmojChecker::standard(), is_binary: false }
        .with(reader, config)?;
    let (points, mut entries) = (config.number("points")?.unwrap_or(1.0), Vec::new());
    for keys in config.mappings("pretest_test_cases")? {
        entries.push(BatchOrCase { points: 0.0, ..entry(reader, keys, &top, 0.0)? });
    }
    if config.is_list("test_cases") {
        for keys in config.mappings("test_cases")? {
            entries.push(entry(reader, keys, &top, points)?);
        }
    } else {
        let names = archived
            .ok_or_else(|| config.fault("test_cases", "without a list of cases, there must be an `archive`"))?;
        entries.extend(by_names(config.mapping("test_cases")?, &names, &top, points)?);
    }
    Ok(entries)
}

fn entry(reader: &mut Reader, mut keys: Keys, top: &DmojCase, points: f64) -> Result<BatchOrCase, String> {
    let (own, is_batch) = (top.with(reader, &mut keys)?, keys.has("batched"));
    let (points, dependencies) =
        (keys.number("points")?.unwrap_or(points), keys.words("dependencies")?.unwrap_or_default());
    let mut cases = Vec::new();
    for mut inner in keys.mappings("batched")? {
        cases.push(own.with(reader, &mut inner)?);
        inner.finish("output_prefix_length points")?;
    }
    keys.finish("output_prefix_length")?;
    Ok(BatchOrCase { points, is_batch, dependencies, cases: if is_batch { cases } else { vec![own] } })
}

fn by_names(mut keys: Keys, names: &[String], top: &DmojCase, points: f64) -> Result<Vec<BatchOrCase>, String> {
    let mut found = BTreeMap::<_, (bool, BTreeMap<_, DmojCase>)>::new();
    for (key, word) in [("input_format", "in"), ("output_format", "out")] {
        let stated = keys.word(key)?;
        let pattern: Regex = RegexBuilder::new(&stated.as_ref().map_or(NUMBERS.to_owned(), |it| format!("^(?:{it})")))
            .case_insensitive(true)
            .build()
            .map_err(|error| keys.fault(key, format!("this regular expression is not supported: {error}")))?;
        let has_word = |name: &&String| {
            stated.is_some()
                || name.to_lowercase().starts_with(word)
                || name.to_lowercase().contains(&format!(".{word}"))
        };
        for (name, parts) in names.iter().filter(has_word).filter_map(|name| Some((name, pattern.captures(name)?))) {
            let case = parts.name("case").ok_or_else(|| keys.fault(key, "it has no group named `case`"))?.as_str();
            let batch = parts.name("batch").map(|it| it.as_str());
            let (is_batch, cases) = found.entry(natural_key(batch.unwrap_or(case))).or_default();
            *is_batch |= batch.is_some();
            let own =
                cases.entry(natural_key(case)).or_insert_with(|| DmojCase { input: None, output: None, ..top.clone() });
            if let Some(other) = (if word == "in" { &mut own.input } else { &mut own.output }).replace(name.clone()) {
                return Err(keys.fault(key, format!("{other} and {name} are both for the same case")));
            }
        }
    }
    let stated =
        keys.words("case_points")?.map(|words| words.iter().map(|word| number(word)).collect::<Result<Vec<_>, _>>());
    let stated = stated.transpose().map_err(|error| keys.fault("case_points", error))?;
    if stated.as_ref().is_some_and(|stated| stated.len() < found.len()) {
        return Err(keys.fault("case_points", format!("there are {} cases and batches", found.len())));
    }
    keys.finish("")?;
    let entry = |(index, (is_batch, cases)): (usize, (bool, BTreeMap<_, _>))| {
        let points = stated.as_ref().map_or(points, |stated| stated[index]);
        BatchOrCase { points, is_batch, dependencies: Vec::new(), cases: cases.into_values().collect() }
    };
    Ok(found.into_values().enumerate().map(entry).collect())
}
