//! DMOJ: a problem with an `init.yml`, whose cases may be in a zip.

mod cases;
mod checkers;

use self::cases::{BatchOrCase, DmojCase};
use self::checkers::DmojChecker;
use super::documents::Keys;
use super::reader::Reader;
use super::{Format, Package};
use crate::model::{Aggregate, Build, Case, Digest, Group, Judging, Problem, Size, extension};

pub const SETTINGS: &str = "init.yml";
const HARMLESS: &str = "output_prefix_length unbuffered short_circuit wall_time_factor hints test_size_limit";
const DEFAULT_OUTPUT_LIMIT: Size = Size::mib(24);

pub fn read(reader: &mut Reader) -> Result<Package, String> {
    let (mut config, mut problem) = (reader.yaml(SETTINGS)?, Problem::default());
    for (key, what) in [("custom_judge", "a grader in Python"), ("generator", "a generator that runs while judging")] {
        if config.has(key) {
            return Err(config.fault(key, format!("{what} is not supported")));
        }
    }
    let archived =
        config.word("archive")?.map(|path| reader.open_archive(path.trim_start_matches("./"))).transpose()?;
    problem.limits.output =
        Some(config.number("output_limit_length")?.map_or(DEFAULT_OUTPUT_LIMIT, |bytes| Size(1).times(bytes)));
    if config.has("signature_grader") {
        read_signature_grader(reader, config.mapping("signature_grader")?, &mut problem.judging)?;
    }
    if config.has("interactive") {
        problem.judging.interactor = Some(checkers::bridged(reader, config.mapping("interactive")?)?);
    }
    let entries = cases::list(reader, &mut config, archived)?;
    config.finish(HARMLESS)?;
    add_cases(reader, entries, &mut problem)?;
    Ok(Package::new(Format::Dmoj, problem))
}

fn read_signature_grader(reader: &mut Reader, mut keys: Keys, judging: &mut Judging) -> Result<(), String> {
    let (entry, header) = (keys.required("entry")?, keys.required("header")?);
    let hides_main = if keys.flag("allow_main")? == Some(true) { "" } else { "#define main main_of_the_candidate\n" };
    keys.finish("")?;
    // A grader in C is compiled in the candidate's language.
    for language in ["c", "cpp"].into_iter().filter(|&language| language == "cpp" || extension(&entry) == Some("c")) {
        let build = Build {
            files: [
                (format!("grader.{language}"), reader.unix_file(&entry)?),
                (header.clone(), reader.unix_file(&header)?),
            ]
            .into(),
            candidate_name: Some(format!("submission.{language}")),
            prepend: format!("#include \"{header}\"\n{hides_main}#line 1\n"),
            defines: vec!["SIGNATURE_GRADER".to_owned()],
            ..Build::default()
        };
        judging.builds.insert(language.to_owned(), build);
        judging.languages.push(language.to_owned());
    }
    Ok(())
}

/// Each entry becomes a group if it is a batch, or if any entry has zero points. When such an entry fails, DMOJ skips all
/// that come after it.
fn add_cases(reader: &mut Reader, entries: Vec<BatchOrCase>, problem: &mut Problem) -> Result<(), String> {
    let (has_pretests, mut last_pretest, mut batches) = (entries.iter().any(|entry| entry.points == 0.0), None, 0);
    let first_checker = entries.iter().flat_map(|entry| &entry.cases).next().map(|case| case.checker.clone());
    match &first_checker {
        Some(DmojChecker::BuiltIn(comparison)) => problem.comparison = *comparison,
        Some(_) if problem.judging.interactor.is_some() => {
            return Err(reader.fault(SETTINGS, "a checker beside an interactor is not supported"));
        }
        Some(DmojChecker::Program(helper) | DmojChecker::Python(helper)) => {
            problem.judging.checkers.push(helper.clone())
        }
        None => {}
    }
    for BatchOrCase { points, is_batch, dependencies, cases } in entries {
        batches += usize::from(is_batch);
        let group = match (is_batch, has_pretests) {
            (true, _) => format!("batch {batches}"),
            (false, true) => format!("case {}", problem.cases.len() + 1),
            (false, false) => String::new(),
        };
        for DmojCase { input, output, checker, is_binary } in cases {
            let position = problem.cases.len();
            if output.is_none() && problem.judging.compares() {
                return Err(reader.fault(SETTINGS, format!("case {} has no `out`", position + 1)));
            }
            let (input, answer) = (case_file(reader, input, is_binary)?, case_file(reader, output, is_binary)?);
            let mut case = Case::new((position + 1).to_string(), input, answer);
            (case.settings.group, case.settings.points) = (group.clone(), Some(points));
            match (&checker, &first_checker) {
                (DmojChecker::BuiltIn(own), Some(DmojChecker::BuiltIn(first))) => {
                    case.settings.comparison = (own != first).then_some(*own)
                }
                _ if Some(&checker) != first_checker.as_ref() => {
                    return Err(
                        reader.fault(SETTINGS, "different checker programs for different cases are not supported")
                    );
                }
                (DmojChecker::Python(_), _) => {
                    let batch = if is_batch { batches } else { 0 };
                    case.settings.checker_arguments = vec![points.to_string(), position.to_string(), batch.to_string()];
                }
                _ => {}
            }
            problem.cases.push(case);
        }
        if !group.is_empty() {
            let requires =
                dependencies.iter().map(|number| format!("batch {number}")).chain(last_pretest.clone()).collect();
            last_pretest = (points == 0.0).then(|| group.clone()).or(last_pretest);
            problem.judging.groups.push(Group { name: group, score: Aggregate::Min, requires, ..Group::default() });
        }
    }
    Ok(())
}

/// DMOJ gives a text file a final line end. A file that the case does not name counts as empty.
fn case_file(reader: &mut Reader, path: Option<String>, is_binary: bool) -> Result<Digest, String> {
    let Some(path) = path else { return reader.put(SETTINGS, b"") };
    let path = path.trim_start_matches("./");
    if is_binary {
        return reader.file(path);
    }
    reader.warn_of_utf_16(path);
    let (text, name) = (reader.unix_file(path)?, reader.show(path));
    reader.contents.with_final_newline(&name, text).map_err(|error| format!("cannot read {name}: {error}"))
}
