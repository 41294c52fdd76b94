//! SYZOJ: test data with a `data.yml`, or with a checker that is named like `spj_cpp.cpp`.

use std::collections::BTreeSet;

use super::documents::Keys;
use super::package::languages_named;
use super::pairs::Pair;
use super::reader::Reader;
use super::{Format, Package};
use crate::model::{Aggregate, Build, Convention, Group, Helper, Mode, Problem, Program};

pub const SETTINGS: &str = "data.yml";

pub fn is_checker(name: &str) -> bool {
    name.strip_prefix("spj_").and_then(|rest| rest.split_once('.')).is_some_and(|(language, _)| {
        ["c", "cpp", "cpp11", "cpp17", "python2", "python3", "nodejs", "java", "pascal"].contains(&language)
    })
}

pub fn check_checker(reader: &Reader, checker: &Program) -> Result<(), String> {
    match ["\"code\"", "'code'"].iter().any(|name| reader.mentions(checker, name)) {
        true => Err("a checker that reads the candidate's source from the file `code` is not supported".into()),
        false => Ok(()),
    }
}

pub fn read(reader: &mut Reader) -> Result<Package, String> {
    let (mut config, mut problem) =
        (reader.yaml(SETTINGS)?, Problem { comparison: Mode::DiffBlanks.into(), ..Problem::default() });
    let checker = match config.has("specialJudge") {
        true => Some(config.mapping("specialJudge")?.required("fileName")?),
        false => reader.children("").into_iter().find(|name| is_checker(name) && !reader.has(SETTINGS)),
    };
    if let Some(path) = checker {
        let program = reader.program(&path)?;
        check_checker(reader, &program).map_err(|error| reader.fault(&path, error))?;
        problem.judging.checkers.push(Helper::new(program, Convention::Syzoj));
    }
    for mut extra in config.mappings("extraSourceFiles")? {
        let (name, mut build) = (extra.required("language")?, Build { headers_only: true, ..Build::default() });
        for mut file in extra.mappings("files")? {
            build.files.insert(file.required("dest")?, reader.unix_file(&file.required("name")?)?);
        }
        let family =
            [("cpp", "cpp"), ("c-", "c"), ("nodejs", "js")].into_iter().find(|(start, _)| name.starts_with(start));
        for language in languages_named(family.map_or(&name, |(_, family)| family)) {
            problem.judging.builds.entry(language).or_insert_with(|| build.clone());
        }
    }
    if reader.has(SETTINGS) {
        read_subtasks(reader, &mut config, &mut problem)?;
    } else {
        let pairs = reader.pairs(reader.children(""))?;
        for Pair { stem, input, answer } in &pairs {
            let mut case = reader.case(stem.clone(), input, answer.as_deref(), true)?;
            case.settings.points = Some(100.0 / pairs.len() as f64);
            problem.cases.push(case);
        }
    }
    config.finish("fullScore")?;
    Ok(Package::new(Format::Syzoj, problem))
}

fn read_subtasks(reader: &mut Reader, config: &mut Keys, problem: &mut Problem) -> Result<(), String> {
    let (input, output, submitted) =
        (config.word("inputFile")?, config.word("outputFile")?, config.word("userOutput")?);
    let [input, output] = [input, output].map(|pattern| pattern.filter(|it| it != "-"));
    let (compares, mut names) = (problem.judging.compares(), BTreeSet::new());
    problem.judging.output_only = submitted.is_some();
    for (index, mut subtask) in config.mappings("subtasks")?.into_iter().enumerate() {
        let score = match subtask.required("type")?.as_str() {
            "sum" => Aggregate::Sum,
            "min" => Aggregate::Min,
            // Without a checker each case gets all or nothing, so the product is the minimum.
            "mul" if compares => Aggregate::Min,
            "mul" => return Err(subtask.fault("type", "mul is not supported together with a checker")),
            other => return Err(subtask.fault("type", format!("{other} is not supported"))),
        };
        let points = subtask.number("score")?.ok_or_else(|| subtask.fault("score", "it is missing"))?;
        let (group, listed) = ((index + 1).to_string(), subtask.words("cases")?.unwrap_or_default());
        for key in &listed {
            let file = |pattern: &Option<String>| pattern.as_ref().map(|it| it.replacen('#', key, 1));
            let input =
                file(&input).ok_or_else(|| config.fault("inputFile", "cases without an input are not supported"))?;
            let name = if names.insert(key.clone()) { key.clone() } else { format!("{group}/{key}") };
            let mut case = reader.case(name, &input, file(&output).as_deref(), compares)?;
            case.settings.points = Some(if score == Aggregate::Sum { points / listed.len() as f64 } else { points });
            (case.settings.group, case.settings.submitted_file) = (group.clone(), file(&submitted));
            problem.cases.push(case);
        }
        subtask.finish("")?;
        problem.judging.groups.push(Group { name: group, score, ..Group::default() });
    }
    Ok(())
}
