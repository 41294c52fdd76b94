//! The tasks of benchmarks for generated code, each one JSON object (docs/eval.md).

mod cases;
mod pickle;
mod scripts;

use std::collections::BTreeSet;
use std::rc::Rc;

use super::reader::Reader;
use super::records::{Record, Records};
use super::tree::join;
use super::{Contents, Format, Lint, Options, Package};
use crate::model::{Case, Problem, Size, StatedLimits, Time, WrittenTime};

const IDS: [&str; 4] = ["task_id", "question_id", "problem_id", "id"];
/// The benchmarks set none.
const MEMORY: Size = Size::mib(1024);

pub struct Task {
    pub problem: Problem,
    /// Those that it says are right, each a whole program.
    pub solutions: Vec<String>,
    /// What it holds that the judge does not use.
    pub warning: Option<&'static str>,
}

/// A task's path, and the way to read it.
pub(super) type Item = (String, Box<dyn FnOnce() -> Result<Package, String>>);

/// Of a task, or of the task that a sample is for. The number 11 and the string "11" are the same.
pub fn id(record: &Record) -> Result<Option<String>, String> {
    let Some((key, value)) = IDS.iter().find_map(|key| Some((key, record.raw(key)?))) else { return Ok(None) };
    match value.trim_end_matches(".0") {
        number if number.parse::<i128>().is_ok() => Ok(Some(number.to_owned())),
        _ => record.get(key),
    }
}

pub fn no_id() -> String {
    format!("it has none of {}", IDS.join(", "))
}

impl Task {
    pub fn read(record: &Record, contents: &mut Contents) -> Result<Self, String> {
        let has = |key| record.raw(key).is_some();
        let read = match () {
            () if has("entry_point") && has("test") && !has("test_list") => scripts::human_eval,
            () if has("test_list") => scripts::mbpp,
            () if has("input_output") => cases::apps,
            () if has("public_test_cases") || has("private_test_cases") => cases::live_code_bench,
            () => {
                return Err("it is no task: HumanEval has entry_point and test, MBPP test_list, APPS input_output, \
                    and LiveCodeBench public_test_cases"
                    .into());
            }
        };
        let task = read(record, contents)?;
        task.problem.check().map(|()| task)
    }

    /// The solution that decides whether the task can work by value.
    pub fn reference(&self) -> Option<String> {
        let function = self.problem.judging.function.as_ref();
        function.filter(|function| function.style == crate::model::Style::Script).and(self.solutions.first().cloned())
    }

    fn with_seconds(seconds: u64) -> Self {
        let limits = StatedLimits {
            cpu: Some(WrittenTime(Time::from_secs(seconds))),
            memory: Some(MEMORY),
            ..Default::default()
        };
        Self { problem: Problem { limits, ..Problem::default() }, solutions: Vec::new(), warning: None }
    }

    fn add_case(&mut self, [input, answer]: [&str; 2], sample: bool, contents: &mut Contents) -> Result<(), String> {
        let name = (self.problem.cases.len() + 1).to_string();
        let [input, answer] = [input, answer].map(|text| {
            contents.add("a task's case", text.as_bytes()).map_err(|error| format!("cannot keep its cases: {error}"))
        });
        self.problem.cases.push(Case { sample, ..Case::new(name, input?, answer?) });
        Ok(())
    }
}

/// The tasks of a file as a bank. It may be gigabytes, so each waits on disk until it is read.
pub(super) fn items(records: Records, shown: &str, options: &Options) -> Vec<Item> {
    let (mut spool, mut ids, mut found) = (Contents::default(), BTreeSet::new(), Vec::new());
    for (line, record) in records {
        let id = record.as_ref().map_err(String::clone).and_then(|record| id(record)?.ok_or_else(no_id));
        let id = id.and_then(|id| ids.insert(id.clone()).then_some(id).ok_or("an earlier task has its id".into()));
        let path = join(shown, id.as_ref().unwrap_or(&format!("line-{line}")));
        let kept =
            id.and(record).and_then(|it| spool.add(&path, it.text().as_bytes()).map_err(|error| error.to_string()));
        found.push((path, format!("{shown}, line {line}"), kept));
    }
    let spool = Rc::new(spool);
    let item = |(path, place, kept): (String, String, Result<_, String>)| -> Item {
        let (spool, mut reader) = (spool.clone(), Reader::new(path.clone(), [].into(), options.clone()));
        let read = move || {
            let text = spool.read(kept?).map_err(|error| error.to_string())?;
            let task = Task::read(&Record::parse(String::from_utf8_lossy(&text).into_owned())?, &mut reader.contents)?;
            package(task, reader)
        };
        (path, Box::new(move || read().map_err(|error| format!("{place}: {error}"))))
    };
    found.into_iter().map(item).collect()
}

fn package(task: Task, mut reader: Reader) -> Result<Package, String> {
    let mut package = Package { reference: task.reference(), ..Package::new(Format::Tasks, task.problem) };
    for (number, code) in (1..).zip(&task.solutions) {
        package.examples.push(reader.inline_example(number, "python", code)?);
    }
    task.warning.into_iter().for_each(|warning| reader.warn(Lint::Import, format!("{}: {warning}", reader.shown)));
    package.finish(reader)
}
