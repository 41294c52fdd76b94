//! Hydro: an export with `testdata/`, or the test data alone with its `config.yaml`.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

use super::documents::{Keys, mebibytes, number, seconds};
use super::order::natural_key;
use super::package::{languages_named, variant_named};
use super::pairs::share_out;
use super::reader::Reader;
use super::tree::join;
use super::{Format, Lint, Package, labels};
use crate::model::Validator;
use crate::model::{
    ANY_LANGUAGE, Aggregate, Build, Convention, Factors, Group, Helper, Mode, Precedence, Problem, Program,
    StatedLimits,
};

#[derive(Default)]
struct HydroSubtask {
    id: Option<String>,
    score: Option<f64>,
    kind: Aggregate,
    requires: Vec<String>,
    limits: StatedLimits,
    cases: Vec<HydroCase>,
}

#[derive(Default)]
struct HydroCase {
    input: String,
    output: Option<String>,
    score: Option<f64>,
    limits: StatedLimits,
}

pub fn read(reader: &mut Reader) -> Result<Package, String> {
    let data = if reader.has_folder("testdata") { "testdata" } else { "" };
    let path =
        reader.first_of(&["config.yaml", "config.yml", "config.ini"].map(|name| join(data, name))).unwrap_or_default();
    if path.ends_with(".ini") {
        return Err(format!("{} is in the format of Vijos, which is not supported", reader.show(&path)));
    }
    let mut config = reader.yaml(&path)?;
    let defaults = StatedLimits { cpu: Some(seconds(1.0)), memory: Some(mebibytes(256.0)), ..StatedLimits::default() };
    let mut package =
        Package::new(Format::Hydro, Problem { limits: limits(&mut config)?.or(defaults), ..Problem::default() });
    read_judging(reader, data, &mut config, &mut package)?;
    package.define_online_judge();
    for (key, is_time) in [("time_limit_rate", true), ("memory_limit_rate", false)] {
        let (mut rates, mut taken) = (config.mapping(key)?, BTreeMap::new());
        // Several of Hydro's languages can map to one of ours. The first rate applies, and `cc` sorts before `cc.cc98`.
        // PyPy is an exception, because the judge has it as a second Python.
        for name in rates.names() {
            let rate = rates.number(&name)?.unwrap_or(1.0);
            for language in languages_named(&name) {
                if taken.get(&language).is_some_and(|first| *first != rate) && !name.contains("pypy") {
                    reader.warn(
                        Lint::Import,
                        rates.fault(&name, format!("{language} has another rate already, which applies")),
                    );
                    continue;
                }
                taken.insert(language.clone(), rate);
                let factors: &mut Factors = package.problem.factors.entry(language).or_default();
                *(if is_time { &mut factors.time } else { &mut factors.memory }) = rate;
            }
        }
    }

    let mut subtasks = config.mappings("subtasks")?.into_iter().map(subtask).collect::<Result<Vec<_>, _>>()?;
    let (cases, score) = (listed(&mut config)?, config.number("score")?);
    if !cases.is_empty() {
        // In this form of the config, `score` is the score of each case.
        subtasks =
            vec![HydroSubtask { score: score.map(|each| each * cases.len() as f64), cases, ..HydroSubtask::default() }];
    }
    config.finish("detail")?;
    if subtasks.iter().all(|subtask| subtask.cases.is_empty()) {
        subtasks = subtasks_from_file_names(reader, data, subtasks)?;
    }
    add_cases(reader, data, subtasks, &mut package.problem)?;
    for name in reader.children("std") {
        package.examples.extend(reader.example(
            &join("std", &name),
            join("accepted", &name),
            labels::of_folder("accepted"),
        ));
    }
    Ok(package)
}

fn read_judging(reader: &mut Reader, data: &str, config: &mut Keys, package: &mut Package) -> Result<(), String> {
    let (for_helpers, for_users) = (config.words("judge_extra_files")?, config.words("user_extra_files")?);
    let program = |reader: &mut Reader, config: &mut Keys, key: &str| {
        let (file, language) = if config.is_mapping(key) {
            let mut keys = config.mapping(key)?;
            (keys.word("file")?, keys.word("lang")?.filter(|name| name != "auto").map(|name| variant_named(&name)))
        } else {
            (config.word(key)?, None)
        };
        let file = file.ok_or_else(|| config.fault(key, "it is missing"))?;
        if !file.contains('.') && !reader.has(&join(data, &file)) {
            return Err(
                config.fault(key, format!("{file} is not built in: put its source in the package, and name that file"))
            );
        }
        let own = reader.program(&join(data, &file))?;
        let mut files = own.files;
        for name in for_helpers.iter().flatten() {
            files.extend(reader.sources(&join(data, name), Reader::unix_file)?);
        }
        Ok::<_, String>(Program { files, language, entry: file.rsplit('/').next().map(String::from) })
    };
    let Problem { judging, comparison, .. } = &mut package.problem;
    let checker_type = config.word("checker_type")?;
    match (config.word("type")?.as_deref().unwrap_or("default"), checker_type.as_deref().unwrap_or("default")) {
        ("interactive", _) => {
            judging.interactor = Some(Helper::new(program(reader, config, "interactor")?, Convention::Testlib))
        }
        ("default", "default") => {}
        ("default", "strict") => *comparison = Mode::StrictLines.into(),
        ("default", "testlib")
            if let Some(mode) = config.clone().word("checker").ok().flatten().and_then(|it| Mode::stock(&it)) =>
        {
            *comparison = mode.into();
        }
        ("default", kind @ ("testlib" | "kattis" | "hustoj" | "qduoj" | "syzoj")) => {
            let convention = kind.parse().unwrap_or(Convention::Qingdao);
            let checker = program(reader, config, "checker")?;
            if convention == Convention::Syzoj {
                super::syzoj::check_checker(reader, &checker).map_err(|error| config.fault("checker", error))?;
            }
            judging.checkers.push(Helper::new(checker, convention));
        }
        ("default", other) => return Err(config.fault("checker_type", format!("{other} is not supported"))),
        (other, _) => return Err(config.fault("type", format!("{other} is not supported"))),
    }
    let is_stock = *comparison != Mode::Lines.into() && checker_type.as_deref() == Some("testlib");
    for key in ["checker", "interactor"] {
        if config.discard(key) && !is_stock {
            reader.warn(
                Lint::Import,
                config
                    .fault(key, "Hydro does not use it with this `type` and `checker_type`, so neither does the judge"),
            );
        }
    }
    if config.names().contains(&"validator".to_owned()) {
        let program = program(reader, config, "validator")?;
        package.validators.push(Validator::new(String::new(), program, Convention::Testlib).named());
    }

    if let Some(name) = config.word("filename")?.filter(|name| !name.is_empty()) {
        (judging.input_file, judging.output_file) = (Some(format!("{name}.in")), Some(format!("{name}.out")));
    }
    let languages: BTreeSet<_> =
        config.words("langs")?.iter().flatten().flat_map(|name| languages_named(name)).collect();
    judging.languages = languages.into_iter().collect();
    let mut build = Build { headers_only: true, ..Build::default() };
    for name in for_users.into_iter().flatten() {
        if ["compile.sh", "execute.sh"].contains(&name.as_str()) {
            return Err(config.fault("user_extra_files", format!("{name} is not supported")));
        }
        build.files.extend(reader.sources(&join(data, &name), Reader::unix_file)?);
    }
    judging.builds.extend((!build.files.is_empty()).then(|| (ANY_LANGUAGE.to_owned(), build)));
    Ok(())
}

fn limits(keys: &mut Keys) -> Result<StatedLimits, String> {
    let mut amount = |key, units: &[(&str, f64)]| {
        let Some(text) = keys.word(key)?.map(|text| text.trim().to_lowercase()) else { return Ok(None) };
        let digits = text.trim_end_matches(char::is_alphabetic);
        match (number(digits), units.iter().find(|(unit, _)| unit.split('|').any(|unit| unit == &text[digits.len()..])))
        {
            (Ok(count), Some((_, factor))) => Ok(Some(count * factor)),
            _ => Err(keys.fault(key, format!("{text:?} is not an amount with a unit that Hydro knows"))),
        }
    };
    Ok(StatedLimits {
        cpu: amount("time", &[("|ms", 1e-3), ("s", 1.0), ("us", 1e-6)])?.map(seconds),
        memory: amount("memory", &[("|m|mb|mib", 1.0), ("k|kb|kib", 1.0 / 1024.0), ("g|gb|gib", 1024.0)])?
            .map(mebibytes),
        ..StatedLimits::default()
    })
}

fn subtask(mut keys: Keys) -> Result<HydroSubtask, String> {
    let kind = match keys.word("type")?.as_deref() {
        None | Some("min") => Aggregate::Min,
        Some("max") => Aggregate::Max,
        Some("sum") => Aggregate::Sum,
        Some(other) => return Err(keys.fault("type", format!("{other} is not supported"))),
    };
    let (id, score, requires) = (keys.word("id")?, keys.number("score")?, keys.words("if")?.unwrap_or_default());
    let subtask = HydroSubtask { id, score, kind, requires, limits: limits(&mut keys)?, cases: listed(&mut keys)? };
    keys.finish("").map(|()| subtask)
}

fn listed(keys: &mut Keys) -> Result<Vec<HydroCase>, String> {
    let case = |mut keys: Keys| {
        let input = keys.required("input")?;
        let case =
            HydroCase { input, output: keys.word("output")?, score: keys.number("score")?, limits: limits(&mut keys)? };
        keys.finish("id").map(|()| case)
    };
    keys.mappings("cases")?.into_iter().map(case).collect()
}

/// Finds the cases by their file names, and groups them into subtasks. `stated` has the config's subtasks, which list
/// no cases. Each of them supplies the settings for the subtask with the same id.
fn subtasks_from_file_names(
    reader: &mut Reader,
    data: &str,
    mut stated: Vec<HydroSubtask>,
) -> Result<Vec<HydroSubtask>, String> {
    let rule = |pattern| Regex::new(pattern).expect("the patterns are valid");
    let (numbered, trailing) = (rule(r"(?i)^(\D*|.*\D)??(?:(\d+)[-_])?\d+\.(in|txt)$"), rule(r"(?i)^(.*)\.in(\d+)$"));
    reader.under(data)?;
    let (names, mut used) = (reader.children(data), BTreeSet::new());
    let by_lower_case: BTreeMap<_, _> = names.iter().map(|name| (name.to_lowercase(), name)).collect();
    let mut found = BTreeMap::<Option<u64>, Vec<HydroCase>>::new();
    for name in &names {
        let lower = name.to_lowercase();
        let (id, answers) = match (numbered.captures(&lower), trailing.captures(&lower)) {
            (Some(_), _) if lower.contains("output") && lower.ends_with(".txt") => continue,
            (Some(parts), _) => {
                let stem = &lower[..lower.len() - parts[3].len()];
                let answers = vec![format!("{stem}out"), format!("{stem}ans"), lower.replace("input", "output")];
                (parts.get(2).and_then(|id| id.as_str().parse().ok()), answers)
            }
            (_, Some(parts)) => (None, ["out", "ou"].map(|out| format!("{}.{out}{}", &parts[1], &parts[2])).into()),
            _ => continue,
        };
        let output = answers.iter().filter(|answer| **answer != lower).find_map(|answer| by_lower_case.get(answer));
        if output.is_some() || !lower.ends_with(".txt") {
            used.extend([name].into_iter().chain(output.copied()));
            found.entry(id).or_default().push(HydroCase {
                input: name.clone(),
                output: output.map(|it| (*it).clone()),
                ..HydroCase::default()
            });
        }
    }
    for name in names.iter().filter(|name| !used.contains(name)) {
        match crate::model::extension(&name.to_lowercase()) {
            Some("out" | "ans")
                if by_lower_case
                    .contains_key(&format!("{}in", &name.to_lowercase()[..name.to_lowercase().len() - 3])) => {}
            Some("out" | "ans") => reader.orphan(&join(data, name)),
            Some("in") => reader.warn(
                Lint::Orphan,
                format!("{} does not end in a number, so Hydro takes it for no case", reader.show(&join(data, name))),
            ),
            _ => {}
        }
    }
    let subtask = |(id, mut cases): (Option<u64>, Vec<HydroCase>)| {
        cases.sort_by_cached_key(|case| natural_key(&case.input));
        let name = id.map_or("0".to_owned(), |id| id.to_string());
        let own = stated.iter().position(|it| it.id.as_ref() == Some(&name)).map(|index| stated.remove(index));
        let kind = if id.is_some() { Aggregate::Min } else { Aggregate::Sum };
        HydroSubtask { cases, ..own.unwrap_or(HydroSubtask { id: Some(name), kind, ..HydroSubtask::default() }) }
    };
    let subtasks = found.into_iter().map(subtask).collect();
    if stated.is_empty() { Ok(subtasks) } else { Err(format!("in {}: a subtask has no cases", reader.shown)) }
}

fn add_cases(
    reader: &mut Reader,
    data: &str,
    subtasks: Vec<HydroSubtask>,
    problem: &mut Problem,
) -> Result<(), String> {
    let scores = share_out(100.0, &subtasks.iter().map(|subtask| subtask.score).collect::<Vec<_>>());
    let is_flat = matches!(subtasks[..], [HydroSubtask { kind: Aggregate::Sum, .. }]);
    let judging = &mut problem.judging;
    let needs_answers = judging.compares();
    judging.groups.push(Group { verdict: Precedence::HighestError, ..Group::default() });
    let mut names = BTreeSet::new();
    for (index, (subtask, score)) in subtasks.into_iter().zip(scores).enumerate() {
        let HydroSubtask { id, kind, requires, limits, cases, .. } = subtask;
        let group = if is_flat { String::new() } else { id.unwrap_or_else(|| (index + 1).to_string()) };
        let shares = share_out(score, &cases.iter().map(|case| case.score).collect::<Vec<_>>());
        for (listed, share) in cases.into_iter().zip(shares) {
            let stem = listed.input.strip_suffix(".in").unwrap_or(&listed.input);
            // Several subtasks may list the same case, so use the first of these names that is still free.
            let name = [stem.to_owned(), format!("{group}/{stem}"), format!("{stem} ({})", names.len() + 1)];
            let name = name.into_iter().find(|name| names.insert(name.clone())).unwrap_or_default();
            let is_empty = listed.output.as_deref() == Some("/dev/null");
            let answer = listed.output.filter(|_| !is_empty).map(|name| join(data, &name));
            let mut case =
                reader.case(name, &join(data, &listed.input), answer.as_deref(), needs_answers && !is_empty)?;
            (case.settings.group, case.settings.limits) = (group.clone(), listed.limits.or(limits));
            case.settings.points = Some(if kind == Aggregate::Sum { share } else { listed.score.unwrap_or(score) });
            problem.cases.push(case);
        }
        if !is_flat {
            judging.groups.push(Group {
                name: group,
                score: kind,
                verdict: Precedence::HighestError,
                requires,
                ..Group::default()
            });
        }
    }
    Ok(())
}
