//! UOJ: test data with a `problem.conf`, for the built-in judger.

use serde_json::Map;

use super::documents::{Keys, mebibytes, seconds};
use super::pairs::share_out;
use super::reader::Reader;
use super::tree::join;
use super::{Format, Lint, Package, labels};
use crate::api::MAX_CASES;
use crate::model::{Aggregate, Build, Case, Convention, Group, Helper, Mode, Problem, StatedLimits, Validator};

pub const SETTINGS: &str = "problem.conf";
const HARMLESS: &str =
    "show_in show_out show_res validate_input_before_test validator_time_limit validator_memory_limit";
/// What a candidate loses if it passes every test, and then fails an extra test.
const EXTRA_TEST_PENALTY: f64 = -3.0;

/// The prefixes and suffixes of the files of the tests.
struct FileNames([String; 4]);

pub fn read(reader: &mut Reader) -> Result<Package, String> {
    let mut config = settings(reader)?;
    if config.flag("use_builtin_judger")? != Some(true) {
        return Err(config.fault("use_builtin_judger", "a problem's own judger is not supported"));
    }
    if config.flag("interaction_mode")? == Some(true) {
        return Err(config.fault("interaction_mode", "UOJ's own kind of interactor is not supported"));
    }
    let defaults = StatedLimits {
        cpu: Some(seconds(1.0)),
        memory: Some(mebibytes(256.0)),
        output: Some(mebibytes(64.0)),
        ..StatedLimits::default()
    };
    let mut problem = Problem { limits: limits(&mut config, "", "")?.or(defaults), ..Problem::default() };
    let checker_limits = limits(&mut config, "checker_", "")?;
    match config.word("use_builtin_checker")? {
        Some(name) => {
            let mode = Mode::stock(&name).or((name == "bcmp").then_some(Mode::Exact));
            problem.comparison =
                mode.ok_or_else(|| config.fault("use_builtin_checker", format!("{name} is not supported")))?.into();
        }
        None => {
            let checker = Helper::new(reader.program("chk.cpp")?, Convention::Testlib);
            problem.judging.checkers.push(Helper { limits: checker_limits, ..checker });
        }
    }
    problem.judging.output_only = config.flag("submit_answer")? == Some(true);
    if config.flag("with_implementer")? == Some(true) {
        read_implementers(reader, &mut config, &mut problem)?;
    }
    read_tests(reader, &mut config, &mut problem)?;
    config.finish(HARMLESS)?;

    let mut package = Package::new(Format::Uoj, problem);
    if reader.has("val.cpp") {
        match reader.program("val.cpp") {
            Ok(program) => package.validators.push(Validator::new("val.cpp".into(), program, Convention::Testlib)),
            Err(error) => reader.warn(Lint::Validator, error),
        }
    }
    if reader.has("std.cpp") && !package.problem.judging.output_only {
        package.examples.extend(reader.example("std.cpp", "accepted/std.cpp".into(), labels::of_folder("accepted")));
        package.examples.extend(super::plain::examples(reader));
    }
    Ok(package)
}

/// The file has keys and values in turn, separated by white space.
fn settings(reader: &Reader) -> Result<Keys, String> {
    let text = reader.text(SETTINGS)?;
    let words: Vec<_> = text.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace).collect();
    let (pairs, rest) = words.as_chunks::<2>();
    if let Some(key) = rest.first() {
        return Err(reader.fault(SETTINGS, format!("a key has no value, and the last word is {key:.200}")));
    }
    let keys: Map<_, _> = pairs.iter().map(|&[key, value]| (key.to_owned(), value.into())).collect();
    Keys::of(keys.into(), reader.fault(SETTINGS, ""))
}

fn limits(config: &mut Keys, prefix: &str, suffix: &str) -> Result<StatedLimits, String> {
    let mut figure = |name| config.number(&format!("{prefix}{name}_limit{suffix}"));
    let (cpu, memory, output) =
        (figure("time")?.map(seconds), figure("memory")?.map(mebibytes), figure("output")?.map(mebibytes));
    Ok(StatedLimits { cpu, memory, output, ..StatedLimits::default() })
}

fn count(config: &mut Keys, key: &str) -> Result<Option<usize>, String> {
    let parse = |word: String| word.parse().ok().filter(|&count| count <= MAX_CASES);
    config
        .word(key)?
        .map(|word| parse(word).ok_or_else(|| config.fault(key, format!("it must be 0 to {MAX_CASES}"))))
        .transpose()
}

fn read_implementers(reader: &mut Reader, config: &mut Keys, problem: &mut Problem) -> Result<(), String> {
    let unit = config.word("answer_unit_name")?;
    for (language, extension) in [("c", "c"), ("cpp", "cpp"), ("pascal", "pas")] {
        let (own, mut build) = (format!("implementer.{extension}"), Build::default());
        if !reader.has(&join("require", &own)) {
            continue;
        }
        for name in
            reader.children("require").into_iter().filter(|name| *name == own || !name.starts_with("implementer."))
        {
            build.files.insert(name.clone(), reader.unix_file(&join("require", &name))?);
        }
        if language == "pascal" {
            (build.entry, build.candidate_name) = (Some(own), unit.as_ref().map(|unit| format!("{unit}.pas")));
        }
        problem.judging.builds.insert(language.to_owned(), build);
        problem.judging.languages.push(language.to_owned());
    }
    match problem.judging.builds.is_empty() {
        true => Err(config.fault("with_implementer", "the folder `require` has no implementer")),
        false => Ok(()),
    }
}

fn read_tests(reader: &mut Reader, config: &mut Keys, problem: &mut Problem) -> Result<(), String> {
    let mut part = |key, default: &str| config.word(key).map(|word| word.unwrap_or(default.to_owned()));
    let names = FileNames([
        part("input_pre", "input")?,
        part("input_suf", "txt")?,
        part("output_pre", "output")?,
        part("output_suf", "txt")?,
    ]);
    let (tests, mut scores) = (count(config, "n_tests")?.unwrap_or(10), Vec::new());
    let each = config.number("point_score")?;
    for number in 1..=tests {
        let mut case = names.case(reader, "", number, problem.judging.output_only)?;
        case.settings.limits = limits(config, "", &format!("_{number}"))?;
        scores.push(config.number(&format!("point_score_{number}"))?.or(each));
        problem.cases.push(case);
    }
    match count(config, "n_subtasks")?.unwrap_or(0) {
        0 => problem
            .cases
            .iter_mut()
            .zip(share_out(100.0, &scores))
            .for_each(|(case, points)| case.settings.points = Some(points)),
        subtasks => read_subtasks(config, subtasks, problem)?,
    }

    let (extra, samples) = (count(config, "n_ex_tests")?.unwrap_or(0), count(config, "n_sample_tests")?.unwrap_or(0));
    if extra == 0 || problem.judging.output_only {
        return Ok(());
    }
    let groups = &mut problem.judging.groups;
    if groups.is_empty() {
        problem.cases.iter_mut().for_each(|case| "tests".clone_into(&mut case.settings.group));
        groups.push(Group { name: "tests".into(), ..Group::default() });
    }
    let requires = groups.iter().map(|group| group.name.clone()).collect();
    groups.push(Group { name: "extra".into(), score: Aggregate::Min, requires, ..Group::default() });
    for number in 1..=extra {
        let mut case = Case { sample: number <= samples, ..names.case(reader, "ex_", number, false)? };
        (case.settings.group, case.settings.points, case.settings.reject_points) =
            ("extra".into(), Some(0.0), EXTRA_TEST_PENALTY);
        problem.cases.push(case);
    }
    Ok(())
}

fn read_subtasks(config: &mut Keys, subtasks: usize, problem: &mut Problem) -> Result<(), String> {
    let (each, kind) = (config.number("subtask_score")?, config.word("subtask_type")?);
    let stated = (1..=subtasks).map(|number| Ok(config.number(&format!("subtask_score_{number}"))?.or(each)));
    let (scores, mut start) = (share_out(100.0, &stated.collect::<Result<Vec<_>, String>>()?), 0);
    for (number, points) in (1..=subtasks).zip(scores) {
        let [end_key, type_key, needs_key] = ["end", "type", "dependence"].map(|key| format!("subtask_{key}_{number}"));
        let (tests, is_last) = (problem.cases.len(), number == subtasks);
        let end = count(config, &end_key)?.or((subtasks == 1).then_some(tests));
        let end = end.filter(|&end| end > start && end <= tests && (end == tests || !is_last));
        let end = end
            .ok_or_else(|| config.fault(&end_key, "it must be above the previous end, and the last must be n_tests"))?;
        let mut requires = Vec::new();
        match config.word(&needs_key)?.as_deref() {
            None | Some("0" | "none") => {}
            Some("many") => {
                while let Some(other) = config.word(&format!("{needs_key}_{}", requires.len() + 1))? {
                    requires.push(other);
                }
            }
            Some(other) => requires.push(other.to_owned()),
        }
        let score = match config.word(&type_key)?.or(kind.clone()).as_deref() {
            None | Some("packed") => Aggregate::AllOrNothing,
            Some("min") if requires.is_empty() || problem.judging.compares() => Aggregate::Min,
            Some("min") => {
                return Err(config.fault(&type_key, "min is not supported with both a dependence and a checker"));
            }
            Some(other) => return Err(config.fault(&type_key, format!("{other} is not supported"))),
        };
        for case in &mut problem.cases[start..end] {
            (case.settings.group, case.settings.points) = (number.to_string(), Some(points));
        }
        problem.judging.groups.push(Group {
            name: number.to_string(),
            score,
            points: Some(points),
            requires,
            ..Group::default()
        });
        start = end;
    }
    Ok(())
}

impl FileNames {
    fn case(&self, reader: &mut Reader, prefix: &str, number: usize, output_only: bool) -> Result<Case, String> {
        let [input_start, input_end, output_start, output_end] = &self.0;
        let (input, output) = (
            format!("{prefix}{input_start}{number}.{input_end}"),
            format!("{prefix}{output_start}{number}.{output_end}"),
        );
        let mut case = reader.case(format!("{prefix}{number}"), &input, Some(&output), true)?;
        case.settings.submitted_file = output_only.then_some(output);
        Ok(case)
    }
}
