//! Luogu: flat cases, with an optional `config.yml`, `checker.cpp` and `interactive_lib.cpp`.

use std::collections::BTreeMap;

use super::documents::{mebibytes, seconds};
use super::pairs::share_out;
use super::reader::Reader;
use super::{Format, Lint, Package};
use crate::model::{Aggregate, Build, Case, Convention, Group, Helper, Problem, StatedLimits};

const CONFIG: &str = "config.yml";
const CHECKER: &str = "checker.cpp";
const LIBRARY: &str = "interactive_lib.cpp";

pub fn read(reader: &mut Reader) -> Result<Package, String> {
    let mut problem = Problem::default();
    let checker = reader.has(CHECKER).then(|| reader.program(CHECKER)).transpose()?;
    let checker = checker.map(|program| Helper::new(program, Convention::Testlib));
    let judging = &mut problem.judging;
    if reader.has(LIBRARY) && reader.text(LIBRARY)?.trim().is_empty() {
        judging.interactor = Some(
            checker.ok_or_else(|| format!("{} is empty, so {CHECKER} must be the interactor", reader.show(LIBRARY)))?,
        );
    } else {
        judging.checkers.extend(checker);
        if reader.has(LIBRARY) {
            let mut files = reader.sources(LIBRARY, Reader::unix_file)?;
            for header in reader.children("").into_iter().filter(|name| name.ends_with(".h") && name != "testlib.h") {
                files.extend(reader.sources(&header, Reader::unix_file)?);
            }
            judging.builds.insert("cpp".to_owned(), Build { files, ..Build::default() });
            judging.languages.push("cpp".to_owned());
        }
    }

    let (mut config, mut scores) = (reader.yaml(CONFIG)?, Vec::new());
    for pair in reader.pairs(reader.children(""))? {
        let mut case = reader.case(pair.stem, &pair.input, pair.answer.as_deref(), judging.interactor.is_none())?;
        let mut keys =
            config.mapping(pair.answer.as_ref().filter(|it| config.is_mapping(it)).unwrap_or(&pair.input))?;
        case.settings.limits.cpu = keys.number("timeLimit")?.map(|millis| seconds(millis / 1000.0));
        case.settings.limits.memory = keys.number("memoryLimit")?.map(|kibibytes| mebibytes(kibibytes / 1024.0));
        case.settings.group = keys.word("subtaskId")?.unwrap_or_else(|| "0".to_owned());
        scores.push(keys.number("score")?);
        keys.finish("isPretest")?;
        problem.cases.push(case);
    }
    if let Some(name) = config.names().first() {
        return Err(config.fault(name, "there is no such case"));
    }
    problem
        .cases
        .iter_mut()
        .zip(share_out(100.0, &scores))
        .for_each(|(case, score)| case.settings.points = Some(score));

    // The first case's limits become the problem's. A case keeps its own limits only if they are different.
    let defaults = StatedLimits { cpu: Some(seconds(1.0)), memory: Some(mebibytes(128.0)), ..StatedLimits::default() };
    problem.limits = problem.cases.first().map_or(defaults, |case| case.settings.limits.or(defaults));
    for own in problem.cases.iter_mut().map(|case| &mut case.settings.limits) {
        *own = Some(own.or(defaults)).filter(|own| *own != problem.limits).unwrap_or_default();
    }
    problem.judging.groups = subtasks(reader, &mut problem.cases);
    let mut package = Package::new(Format::Luogu, problem);
    package.define_online_judge();
    Ok(package)
}

/// Builds the groups, and guesses from the points how they are scored. That setting is on Luogu's website, and is not
/// in the zip.
fn subtasks(reader: &mut Reader, cases: &mut [Case]) -> Vec<Group> {
    let mut scores = BTreeMap::<String, Vec<f64>>::new();
    cases.iter().for_each(|case| scores.entry(case.settings.group.clone()).or_default().extend(case.settings.points));
    let is_bundled = scores.values().all(|own| own.iter().all(|score| *score == own[0]))
        && scores.values().map(|own| own[0]).sum::<f64>() == 100.0
        && scores.values().flatten().sum::<f64>() != 100.0;
    if scores.len() == 1 && !is_bundled {
        cases.iter_mut().for_each(|case| case.settings.group.clear());
        return Vec::new();
    }
    let (score, way) =
        if is_bundled { (Aggregate::Min, "its lowest case") } else { (Aggregate::Sum, "the sum of its cases") };
    reader.warn(
        Lint::Import,
        reader.fault(CONFIG, format!("it does not say how subtasks are scored. By their points, each scores {way}")),
    );
    scores.into_keys().map(|name| Group { name, score, ..Group::default() }).collect()
}
