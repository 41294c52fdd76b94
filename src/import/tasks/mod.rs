//! Reads the tasks of benchmarks for generated code. Each task is one JSON object (docs/benchmark-formats.md).

mod bank;
mod cases;
mod contests;
mod epilogues;
mod evalplus;
mod form;
mod joined;
mod pickle;
pub mod reference;
mod reply;
mod sample;
mod scripts;
mod training;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

pub(super) use self::bank::items;
pub use self::form::TaskForm;
pub use self::sample::{CodeKind, SampleCode, SampleProgram};
use super::records::Record;
use crate::model::{Case, Digest, Function, Problem, Size, StatedLimits, Time, WrittenTime};

const IDS: [&str; 4] = ["task_id", "question_id", "problem_id", "id"];
/// The memory limit of a task whose benchmark sets none.
const MEMORY: Size = Size::mib(1024);

type ReadTask = fn(&Record) -> Result<BenchmarkTask, String>;

/// Each format: the keys by which it is detected, its other keys with tests that it runs or that repeat those, and its
/// reader. The first format whose keys a row has is taken.
const FORMATS: &[(&[&str], &[&str], ReadTask)] = &[
    (&["base_input"], &["plus_input", "test"], evalplus::release),
    (&["test_list", "test"], &[], evalplus::written_mbpp),
    (&["test_list"], &[], scripts::mbpp),
    (&["complete_prompt", "test"], &[], scripts::big_code_bench),
    (&["declaration", "test"], &[], joined::human_eval_x),
    (&["stop_tokens", "tests"], &["test"], joined::multipl_e),
    (&["stop_tokens", "test"], &[], joined::multipl_e),
    (&["entry_point", "test", "input_output"], &[], scripts::leet_code),
    (&["entry_point", "test"], &[], scripts::human_eval),
    (&["test_code"], &[], scripts::kod_code),
    (&["solution", "test"], &[], scripts::kod_code),
    (&["input_output"], &[], cases::apps),
    (&["public_test_cases"], &["private_test_cases"], cases::live_code_bench),
    (&["private_test_cases"], &[], cases::live_code_bench),
    (&["official_tests"], &["generated_tests"], contests::codeforces),
    (&["public_tests"], &["private_tests", "generated_tests"], contests::code_contests),
    (&["private_tests"], &["generated_tests"], contests::code_contests),
    (&["verification_info"], &[], contests::verification_info),
    (&["reward_model"], &[], training::verl),
    (&["language", "prompt", "tests"], &[], joined::multipl_e),
    (&["tests"], &[], training::deep_coder),
];

pub struct BenchmarkTask {
    pub problem: Problem,
    /// The content of each blob of the problem.
    pub texts: BTreeMap<Digest, String>,
    /// The solutions that the benchmark says are correct. Each is a whole program.
    pub solutions: Vec<String>,
    pub form: TaskForm,
}

/// Returns the id of a task, or of the task that a sample is for. The number 11 and the string "11" are the same id.
pub fn id(record: &Record) -> Result<Option<String>, String> {
    let Some((key, value)) = IDS.iter().find_map(|key| Some((key, record.raw(key)?))) else { return Ok(None) };
    match value.trim_end_matches(".0") {
        number if number.parse::<i128>().is_ok() => Ok(Some(number.to_owned())),
        _ => record.get(key),
    }
}

/// Returns the id of the task at this position of its file, and then the other names by which samples may refer to it.
pub fn names(record: &Record, position: usize) -> Result<Vec<String>, String> {
    let name = record.get::<String>("name").ok().flatten();
    let is_named = ["prompt", "language"].iter().all(|key| record.raw(key).is_some());
    let own = id(record)?.or(name.clone().filter(|_| is_named)).unwrap_or(position.to_string());
    // EvalPlus writes the ids of MBPP in both ways.
    let other = match own.strip_prefix("Mbpp/") {
        Some(number) => Some(number.to_owned()),
        None => record.raw("test_list").map(|_| format!("Mbpp/{own}")),
    };
    Ok([own].into_iter().chain(other).chain(name).collect())
}

/// Returns an error if the record has tests in any field besides `keys`, which are run, and `more`.
fn refuse_other_tests(record: &Record, keys: &[&str], more: &[&str]) -> Result<(), String> {
    static HOLDS_TESTS: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"^(tests?|test_(code|list)|(\w+_)?test_?cases|\w+_tests|(base|plus)_input|input_output|inputs|reward_model|verification_info)$";
        Regex::new(pattern).expect("it is valid")
    });
    let is_left_out = |(key, value): &(&str, &str)| {
        let has_content = value.starts_with(['"', '[', '{']) && !["\"\"", "[]", "{}", "\"[]\""].contains(value);
        has_content && !keys.contains(key) && !more.contains(key) && HOLDS_TESTS.is_match(key)
    };
    match record.fields().find(is_left_out) {
        Some((key, _)) => {
            Err(format!("its field {key} would not be run beside {}: remove one of them", keys[keys.len() - 1]))
        }
        None => Ok(()),
    }
}

impl BenchmarkTask {
    pub fn read(record: &Record) -> Result<Self, String> {
        if record.is_damaged() {
            return Err("it is not UTF-8".into());
        }
        let format = FORMATS.iter().find(|(keys, ..)| keys.iter().all(|key| record.raw(key).is_some()));
        let (keys, more, read) = format.ok_or(
            "it is no task: a task has its tests in a field such as test, tests, test_list, input_output or public_test_cases",
        )?;
        refuse_other_tests(record, keys, more)?;
        let mut task = read(record)?;
        if let Some(Function { prompt, names, .. }) = &task.problem.judging.function {
            (task.form.prompt, task.form.names, task.form.is_function) = (prompt.clone(), names.clone(), true);
            let function = task.problem.judging.function.iter().flat_map(|it| [&it.helpers, &it.preamble, &it.prompt]);
            let scripts = task.texts.values().filter(|_| task.problem.judging.is_script());
            task.form.uses_packages |= function.chain(scripts).any(|code| sample::uses_packages(code));
        }
        task.problem.check().map(|()| task)
    }

    /// Returns the reference solution, which shows whether the task's tests can be passed, and in what way.
    pub fn reference(&self) -> Option<SampleProgram> {
        let is_needed = self.problem.judging.is_script() || self.problem.judging.weaker;
        let code = self.solutions.first().filter(|_| is_needed)?.clone();
        Some(SampleProgram { language: self.form.language_for(None, &code), code })
    }

    fn with_seconds(seconds: u64) -> Self {
        let cpu = Some(WrittenTime(Time::from_secs(seconds)));
        let limits = StatedLimits { cpu, memory: Some(MEMORY), ..Default::default() };
        let (texts, solutions, form) = Default::default();
        Self { problem: Problem { limits, ..Problem::default() }, texts, solutions, form }
    }

    fn add_text(&mut self, text: String) -> Digest {
        let digest = Digest::of(text.as_bytes());
        self.texts.insert(digest, text);
        digest
    }

    /// Adds a case that counts as one test.
    fn add_case(&mut self, input: String, answer: String, sample: bool) {
        let (name, input, answer) =
            ((self.problem.cases.len() + 1).to_string(), self.add_text(input), self.add_text(answer));
        self.problem.cases.push(Case { sample, ..Case::new(name, input, answer) });
        self.form.tests.push(1);
    }

    /// Adds a hidden case that holds several tests.
    fn add_tests(&mut self, input: String, answer: String, count: usize) {
        self.add_case(input, answer, false);
        self.form.tests[self.problem.cases.len() - 1] = count.max(1);
    }
}
