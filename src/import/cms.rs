//! CMS: a task in the Italian format, with a `task.yaml`.

use serde_json::Value;

use super::documents::{Keys, mebibytes, number, seconds};
use super::reader::Reader;
use super::tree::join;
use super::{Example, Format, Package, labels, plain};
use crate::api::MAX_CASES;
use crate::model::{
    ANY_LANGUAGE, Aggregate, Build, Convention, Group, Helper, Judging, Mode, Problem, Program, extension,
};

pub const SETTINGS: &str = "task.yaml";
const GEN: &str = "gen/GEN";
const HARMLESS: &str = "title nome primary_language feedback_level score_mode score_precision version public_testcases \
    risultati max_submission_number max_user_test_number min_submission_interval min_user_test_interval difficulty \
    syllabuslevel";
/// The extension of each language that a grader or a stub can be in, and the language's id.
const LANGUAGES: [(&str, &str); 6] =
    [("c", "c"), ("cpp", "cpp"), ("pas", "pascal"), ("java", "java"), ("py", "python"), ("py", "pypy")];

/// The points of a subtask, and how many cases it has.
type CmsSubtask = (f64, usize);

pub fn read(reader: &mut Reader) -> Result<Package, String> {
    let (mut config, mut problem) =
        (reader.yaml(SETTINGS)?, Problem { comparison: Mode::WhiteDiff.into(), ..Problem::default() });
    let name =
        config.word("name")?.or(config.word("nome_breve")?).ok_or_else(|| config.fault("name", "it is missing"))?;
    problem.limits.cpu = config.number("time_limit")?.or(config.number("timeout")?).map(seconds);
    problem.limits.memory = config.number("memory_limit")?.or(config.number("memlimit")?).map(mebibytes);
    read_judging(reader, &mut config, &name, &mut problem.judging)?;
    read_cases(reader, &mut config, &mut problem)?;
    config.names().iter().filter(|key| key.starts_with("token_")).for_each(|key| _ = config.discard(key));
    config.finish(HARMLESS)?;
    if !problem.judging.output_only {
        // CMS defines this macro. Without it, many solutions use the console in place of the task's files.
        let builds = &mut problem.judging.builds;
        builds.entry(ANY_LANGUAGE.to_owned()).or_default();
        builds.values_mut().for_each(|build| build.defines.push("EVAL".to_owned()));
    }
    let examples = if problem.judging.output_only { plain::examples(reader) } else { examples(reader) };
    Ok(Package { examples, ..Package::new(Format::Cms, problem) })
}

fn read_judging(reader: &mut Reader, config: &mut Keys, name: &str, judging: &mut Judging) -> Result<(), String> {
    let mut file = |key, default: &str| {
        config.word(key).map(|name| Some(name.unwrap_or(default.to_owned())).filter(|it| !it.is_empty()))
    };
    let files = (file("infile", "input.txt")?, file("outfile", "output.txt")?);
    let (copies, user_io) = (config.whole("num_processes")?, config.word("user_io")?);
    judging.output_only = config.flag("output_only")? == Some(true);
    if let Some(manager) = helper(reader, &["check/manager", "cor/manager"])?.filter(|_| !judging.output_only) {
        read_graders(reader, "stub", name, judging)?;
        judging.interactor = Some(Helper::new(manager, Convention::Cms));
        judging.copies = copies.filter(|&count| count != 1);
        judging.copies_use_stdio = match user_io.as_deref() {
            None => judging.builds.is_empty(),
            Some(kind @ ("std_io" | "fifo_io")) => kind == "std_io",
            Some(other) => return Err(config.fault("user_io", format!("{other} is neither std_io nor fifo_io"))),
        };
        return Ok(());
    }
    judging
        .checkers
        .extend(helper(reader, &["check/checker", "cor/correttore"])?.map(|it| Helper::new(it, Convention::Cms)));
    if !judging.output_only {
        (judging.input_file, judging.output_file) = files;
        read_graders(reader, "grader", name, judging)?;
    }
    Ok(())
}

/// CMS runs the compiled file at one of these paths. This finds its source, or the file itself if that is a script.
fn helper(reader: &mut Reader, paths: &[&str]) -> Result<Option<Program>, String> {
    let files = ["check", "cor"]
        .into_iter()
        .flat_map(|folder| reader.children(folder).into_iter().map(move |it| join(folder, &it)));
    let is_source =
        |path: &String| path.rsplit_once('.').is_some_and(|(stem, end)| paths.contains(&stem) && end != "h");
    let sources: Vec<_> = files.filter(|path| is_source(path) && !reader.is_built(path)).collect();
    let Some(path) = reader.first_of(&sources).or_else(|| reader.first_of(paths)) else { return Ok(None) };
    let mut program = reader.program_with_headers(&path)?;
    if extension(&path).is_none() {
        program = Program {
            files: [("run".to_owned(), reader.unix_file(&path)?)].into(),
            language: Some("script".into()),
            entry: None,
        };
    }
    Ok(Some(program))
}

/// Reads `sol/grader.*` or `sol/stub.*`. If there are any, the task takes only their languages.
fn read_graders(reader: &mut Reader, stem: &str, task: &str, judging: &mut Judging) -> Result<(), String> {
    for (own_extension, language) in LANGUAGES {
        let own = format!("{stem}.{own_extension}");
        if !reader.has(&join("sol", &own)) {
            continue;
        }
        let is_c = matches!(language, "c" | "cpp");
        let is_header = |name: &String| {
            if is_c { extension(name) == Some("h") } else { language == "pascal" && name.ends_with("lib.pas") }
        };
        let mut build = Build {
            entry: (!is_c).then(|| own.clone()),
            candidate_name: Some(format!("{task}.{own_extension}")),
            ..Build::default()
        };
        for name in reader.children("sol").into_iter().filter(|name| *name == own || is_header(name)) {
            build.files.insert(name.clone(), reader.unix_file(&join("sol", &name))?);
        }
        judging.builds.insert(language.to_owned(), build);
        judging.languages.push(language.to_owned());
    }
    Ok(())
}

fn read_cases(reader: &mut Reader, config: &mut Keys, problem: &mut Problem) -> Result<(), String> {
    let (stated, total) = (config.whole("n_input")?, config.number("total_value")?.unwrap_or(100.0));
    let (kind, parameters) = (config.word("score_type")?, config.take::<Value>("score_type_parameters")?);
    let fault = |what: &str| config.fault("score_type_parameters", what);
    let (mut each, mut subtasks, mut count) = (None, Vec::new(), stated);
    match (kind.as_deref(), parameters) {
        (Some("Sum"), Some(points)) => {
            each = Some(number(points.as_str().unwrap_or_default()).map_err(|error| fault(&error))?)
        }
        (Some("GroupMul"), _) if !problem.judging.compares() => {
            return Err(config.fault("score_type", "GroupMul is not supported together with a checker"));
        }
        (Some("GroupMin" | "GroupMul"), Some(listed)) => {
            let subtask = |it: &Value| Some((number(it[0].as_str()?).ok()?, it[1].as_str()?.parse().ok()?));
            let read = listed.as_array().and_then(|listed| listed.iter().map(subtask).collect());
            subtasks = read.ok_or_else(|| fault("only a list of points with counts of cases is supported"))?;
        }
        (Some("Sum" | "GroupMin" | "GroupMul"), None) => return Err(fault("it is missing")),
        (Some(other), _) => return Err(config.fault("score_type", format!("{other} is not supported"))),
        _ if reader.has(GEN) => {
            let listed;
            (subtasks, listed) = read_gen(&reader.text(GEN)?).map_err(|error| reader.fault(GEN, error))?;
            count = count.or(Some(listed));
            if count != Some(listed) {
                return Err(config.fault("n_input", format!("{GEN} lists {listed} cases")));
            }
        }
        _ => {}
    }
    let count = count
        .filter(|&count| count <= MAX_CASES)
        .ok_or_else(|| config.fault("n_input", format!("it must be 1 to {MAX_CASES}")))?;
    if !subtasks.is_empty() && subtasks.iter().fold(0usize, |sum, subtask| sum.saturating_add(subtask.1)) != count {
        return Err(fault("the subtasks must have n_input cases together"));
    }
    for index in 0..count {
        let answer =
            Some(format!("output/output{index}.txt")).filter(|it| reader.has(it) || !problem.judging.has_manager());
        let mut case =
            reader.case(format!("{index:03}"), &format!("input/input{index}.txt"), answer.as_deref(), false)?;
        case.settings.points = Some(each.unwrap_or(total / count as f64));
        case.settings.submitted_file = problem.judging.output_only.then(|| format!("output_{index:03}.txt"));
        problem.cases.push(case);
    }
    let mut cases = problem.cases.iter_mut();
    for (index, (points, count)) in subtasks.into_iter().enumerate().filter(|(_, (_, count))| *count > 0) {
        let name = (index + 1).to_string();
        cases
            .by_ref()
            .take(count)
            .for_each(|case| (case.settings.group, case.settings.points) = (name.clone(), Some(points)));
        problem.judging.groups.push(Group { name, score: Aggregate::Min, ..Group::default() });
    }
    Ok(())
}

/// Returns the subtasks that the lines `#ST: POINTS` start, and the number of cases. Each other line that is not a comment
/// is one case, and so is each line `#COPY: FILE`.
fn read_gen(text: &str) -> Result<(Vec<CmsSubtask>, usize), String> {
    let (mut subtasks, mut count) = (Vec::<CmsSubtask>::new(), 0);
    for line in text.lines() {
        let (command, comment) = line.split_once('#').unwrap_or((line, ""));
        if let Some(points) = comment.trim().strip_prefix("ST:") {
            if subtasks.is_empty() && count > 0 {
                return Err("there are cases before the first subtask".into());
            }
            subtasks.push((number(points)?, 0));
        } else if !command.trim().is_empty() || comment.trim().starts_with("COPY:") {
            count += 1;
            subtasks.last_mut().into_iter().for_each(|subtask| subtask.1 += 1);
        }
    }
    Ok((subtasks, count))
}

/// The official solutions are named `solution` or `soluzione`. The other programs in `sol/` have no label.
fn examples(reader: &mut Reader) -> Vec<Example> {
    let mut examples = plain::examples(reader);
    for name in reader.children("sol") {
        if matches!(name.split_once('.'), Some(("solution" | "soluzione", rest)) if rest != "h") {
            examples.extend(reader.example(
                &join("sol", &name),
                join("accepted", &name),
                labels::of_folder("accepted"),
            ));
        }
    }
    examples
}
