//! Reads a file of tasks as a bank of problems.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::reference::Reference;
use super::{BenchmarkTask, names};
use crate::import::reader::Reader;
use crate::import::records::{Record, Records};
use crate::import::tree::join;
use crate::import::{Contents, Format, Options, Package};

/// A task's path, and a function that reads the task.
pub type Item = (String, Box<dyn FnOnce() -> Result<Package, String>>);

/// Lists the tasks of a file. The file may have gigabytes, so each task stays in a temporary file until it is read.
pub fn items(records: Records, shown: &str, options: &Options) -> Vec<Item> {
    let (mut spool, mut ids, mut found) = (Contents::default(), BTreeSet::new(), Vec::new());
    for (position, (line, record)) in records.enumerate() {
        let record = record.and_then(|it| if it.is_damaged() { Err("it is not UTF-8".into()) } else { Ok(it) });
        let id = record.as_ref().map_err(String::clone).and_then(|record| Ok(names(record, position)?.remove(0)));
        let id = id.and_then(|id| ids.insert(id.clone()).then_some(id).ok_or("an earlier task has its id".into()));
        let path = join(shown, id.as_ref().unwrap_or(&format!("line-{line}")));
        let kept =
            id.and(record).and_then(|it| spool.add(&path, it.text().as_bytes()).map_err(|error| error.to_string()));
        found.push((path, format!("{shown}, line {line}"), kept));
    }
    let spool = Rc::new(spool);
    let item = |(path, place, kept): (String, String, Result<_, String>)| -> Item {
        let (spool, reader) = (spool.clone(), Reader::new(path.clone(), [].into(), options.clone()));
        let read = move || {
            let text = spool.read(kept?).map_err(|error| error.to_string())?;
            package(BenchmarkTask::read(&Record::parse(String::from_utf8_lossy(&text).into_owned())?)?, reader)
        };
        (path, Box::new(move || read().map_err(|error| format!("{place}: {error}"))))
    };
    found.into_iter().map(item).collect()
}

fn package(task: BenchmarkTask, mut reader: Reader) -> Result<Package, String> {
    if task.problem.judging.weaker {
        return Err(
            "its samples have to be joined to its prompt and its tests, so it can only be used with eval".into()
        );
    }
    reader.contents.add_texts(&task.texts)?;
    let allow_weaker = reader.options.allow_weaker;
    let reference = task.reference().map(|program| Reference { program, allow_weaker, option: "--allow-weaker" });
    let mut package = Package { reference, ..Package::new(Format::Tasks, task.problem) };
    for (number, code) in (1..).zip(&task.solutions) {
        package.examples.push(reader.inline_example(number, "python", code)?);
    }
    package.finish(reader)
}
