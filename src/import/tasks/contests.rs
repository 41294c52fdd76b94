//! CodeContests and open-r1's Codeforces problems. Each test is the input and the output of a whole program.

use serde::Deserialize;

use super::{BenchmarkTask, TaskForm};
use crate::import::package::language_named;
use crate::import::records::{Record, parse};
use crate::model::{Convention, Helper, Mode, Program, Size, Time, WrittenTime};

const CHECKER_ADAPTER: &str = include_str!("open_r1.py");

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of inputs and outputs")]
enum ListedTests {
    Rows(Vec<Test>),
    /// Hugging Face turns a list of objects into an object of lists.
    Columns {
        input: Vec<String>,
        output: Vec<String>,
    },
}

#[derive(Deserialize)]
struct Test {
    input: String,
    output: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Duration {
    seconds: f64,
    nanos: f64,
}

pub fn code_contests(record: &Record) -> Result<BenchmarkTask, String> {
    let mut task = BenchmarkTask::with_seconds(10);
    for key in ["public_tests", "private_tests", "generated_tests"] {
        tests(record, key)?
            .into_iter()
            .for_each(|Test { input, output }| task.add_case(input, output, key == "public_tests"));
    }
    let seconds = match record.raw("time_limit") {
        Some(limit) if limit.starts_with('{') => {
            record.get("time_limit")?.map(|it: Duration| it.seconds + it.nanos / 1e9)
        }
        _ => record.get("time_limit")?,
    };
    task.set_limits(seconds, record.get("memory_limit_bytes")?.or(Some(f64::from(256 << 20))));
    task.problem.comparison = Mode::CodeContests.into();
    Ok(task)
}

pub fn codeforces(record: &Record) -> Result<BenchmarkTask, String> {
    if record.get::<String>("interaction_format")?.is_some_and(|format| !format.is_empty()) {
        return Err("it is an interactive problem, and has no interactor".into());
    }
    let generated = match record.get::<f64>("generated_tests") {
        Ok(Some(count)) if count > 0.0 => {
            return Err(format!(
                "it has {count} generated tests in other files, which would not be run: put their list in generated_tests, or \
                 set that to 0"
            ));
        }
        Ok(_) => Vec::new(),
        Err(_) => tests(record, "generated_tests")?,
    };
    let mut task = BenchmarkTask::with_seconds(10);
    for Test { input, output } in tests(record, "official_tests")?.into_iter().chain(generated) {
        task.add_case(input.replace('\r', ""), output.replace('\r', ""), false);
    }
    task.set_limits(record.get("time_limit")?, record.get("memory_limit")?.map(|mib: f64| mib * f64::from(1 << 20)));
    if record.get::<String>("input_mode")?.is_some_and(|mode| mode == "file") {
        let judging = &mut task.problem.judging;
        (judging.input_file, judging.output_file) = (Some("input.txt".into()), Some("output.txt".into()));
    }
    match record.get::<String>("generated_checker")?.filter(|code| !code.trim().is_empty()) {
        None => task.problem.comparison = Mode::YesnoTokens.into(),
        Some(code) => {
            let language = Some(TaskForm::default().language_for(None, &code));
            let files = [("main.py", CHECKER_ADAPTER.to_owned()), ("checker.txt", code)];
            let files = files.map(|(name, text)| (name.to_owned(), task.add_text(text))).into();
            let program = Program { files, language, entry: Some("main.py".into()) };
            task.problem.judging.checkers.push(Helper::new(program, Convention::Testlib));
        }
    }
    Ok(task)
}

/// Reads the rows that open-r1's `code_reward` takes.
pub fn verification_info(record: &Record) -> Result<BenchmarkTask, String> {
    let read = || {
        let (info, mut task) =
            (Record::parse(record.nested("verification_info")?.unwrap_or_default())?, BenchmarkTask::with_seconds(5));
        if info.raw("test_cases").is_some_and(|tests| tests.contains("\"function_call\"")) {
            return super::training::of_tests(info.raw("test_cases").unwrap_or_default(), &info, 5);
        }
        tests(&info, "test_cases")?.into_iter().for_each(|Test { input, output }| task.add_case(input, output, false));
        task.form.language = info.get::<String>("language")?.map(|name| language_named(&name).0);
        Ok(task)
    };
    read().map_err(|error: String| format!("verification_info: {error}"))
}

fn tests(record: &Record, key: &str) -> Result<Vec<Test>, String> {
    match record.nested(key)?.map(|text| parse(&text)).transpose().map_err(|error| format!("{key}: {error}"))? {
        None => Ok(Vec::new()),
        Some(ListedTests::Rows(tests)) => Ok(tests),
        Some(ListedTests::Columns { input, output }) if input.len() != output.len() => {
            Err(format!("{key}: it has {} inputs and {} outputs", input.len(), output.len()))
        }
        Some(ListedTests::Columns { input, output }) => {
            Ok(input.into_iter().zip(output).map(|(input, output)| Test { input, output }).collect())
        }
    }
}

impl BenchmarkTask {
    /// A limit of zero means that the row has none.
    fn set_limits(&mut self, seconds: Option<f64>, bytes: Option<f64>) {
        let limits = &mut self.problem.limits;
        limits.cpu = seconds.filter(|it| *it > 0.0).map(|it| WrittenTime(Time::from_secs(1).times(it))).or(limits.cpu);
        limits.memory = bytes.filter(|it| *it > 0.0).map(|it| Size(1).times(it)).or(limits.memory);
    }
}
