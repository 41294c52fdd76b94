//! The tasks that the samples are for: read from a file, or stored in the daemon.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use tokio::sync::OnceCell;

use super::options::{EvalOptions, open_input};
use super::result::SampleResult;
use super::samples::Sample;
use crate::api::{AtVersion, Code, Fault, ProblemChoice, ProblemDetail, Problems, WithContent};
use crate::client::{Client, route};
use crate::import::{self, BenchmarkTask, ComparisonOverride, Contents, SampleProgram, TaskForm};
use crate::model::Problem;

const STORED: &str = "stored:";

/// Each task id that the samples name.
pub type WantedTasks = BTreeSet<Option<String>>;

#[derive(Default)]
pub struct Tasks {
    /// The tasks, keyed by the id that the samples use. An error says why that task is not available.
    tasks: BTreeMap<Option<String>, Result<Rc<Task>, String>>,
    pub contents: Contents,
    /// How many of a file's tasks have no sample.
    pub unwanted: usize,
}

pub struct Task {
    pub source: TaskSource,
    /// Samples may know a task by several names. This is the one that the summary uses.
    pub id: String,
    pub form: TaskForm,
    /// Whether the caller's roles do not show if the task has a prompt.
    is_hidden: bool,
    pub ready: OnceCell<Result<PreparedTask, Fault>>,
}

pub enum TaskSource {
    Stored(String),
    /// A problem from a file, and its reference solution.
    Given(Box<Problem>, Option<SampleProgram>),
}

/// A task whose samples can be judged.
pub struct PreparedTask {
    pub problem: ProblemChoice,
    /// The reference's result, if a sample with the same code would get the same run.
    pub reference: Option<SampleResult>,
    pub reference_fails: bool,
}

/// Returns the name after `stored:`, or `None` if the tasks come from a file.
pub fn bank(options: &EvalOptions) -> Result<Option<&str>, Fault> {
    let bank = options.tasks.to_str().and_then(|tasks| tasks.strip_prefix(STORED));
    if bank.is_some() && (options.seed.is_some() || options.compare != ComparisonOverride::default()) {
        return Err(Code::BadInput.fault("stored problems have their own seeds and comparisons: --seed, --compare and --tolerance are for a file of tasks"));
    }
    Ok(bank)
}

impl Tasks {
    /// `reject` gets the number of each line that cannot be used, and the reason.
    pub fn read(options: &EvalOptions, wanted: &WantedTasks, mut reject: impl FnMut(u64, &str)) -> Result<Self, Fault> {
        let advice =
            |fault| Code::BadInput.fault(format!("{fault}; for stored problems, write {STORED} or {STORED}NAME"));
        let (mut all, mut lines) = (Self::default(), BTreeMap::new());
        for (position, (line, record)) in open_input(&options.tasks).map_err(advice)?.enumerate() {
            let read = |record: import::Record| {
                let mut names = import::task_names(&record, position)?;
                let (id, first) = (names[0].clone(), *lines.entry(names[0].clone()).or_insert(line));
                // Another name never takes the place of an earlier task's.
                names.retain(|name| {
                    let key = Some(name.clone());
                    wanted.contains(&key) && (*name == id || !all.tasks.contains_key(&key))
                });
                if names.is_empty() {
                    all.unwanted += usize::from(first == line);
                    return Ok(());
                }
                let task = match first == line {
                    true => BenchmarkTask::read(&record),
                    false => Err(format!("the task on line {first} has the same id")),
                };
                let task = task
                    .and_then(|task| all.contents.add_texts(&task.texts).and_then(|()| Task::given(id, task, options)));
                let task = task.map(Rc::new);
                let usable = task.clone().map_err(|_| format!("its task, on line {line}, cannot be used"));
                all.tasks.extend(names.into_iter().map(|name| (Some(name), usable.clone())));
                task.map(drop)
            };
            record.and_then(read).unwrap_or_else(|error| reject(line, &error));
        }
        Ok(all)
    }

    pub async fn stored(client: &Client, options: &EvalOptions, wanted: &WantedTasks) -> Result<Self, Fault> {
        let stored: Problems = client.list("/v1/problems", &WithContent::default()).await?;
        let names: BTreeSet<_> = stored.problems.into_iter().map(|it| it.version.problem).collect();
        let (mut all, bank) = (Self::default(), bank(options)?.unwrap_or_default());
        let mut may_inspect = true;
        for id in wanted {
            let name = match (bank, id) {
                ("", None) => continue,
                ("", Some(id)) => id.clone(),
                // A file with only one task is stored under the bank's own name.
                (bank, Some(id))
                    if wanted.len() == 1
                        && !names.contains(&import::name_in_bank(bank, id))
                        && names.contains(bank) =>
                {
                    bank.to_owned()
                }
                (bank, id) => import::name_in_bank(bank, id.as_deref().unwrap_or_default()),
            };
            if !names.contains(&name) {
                all.tasks.insert(id.clone(), Err(format!("there is no stored problem named {name:?}")));
                continue;
            }
            let (path, current) = (route("/v1/problems/{}", &name), AtVersion { version: None, draft: false });
            let detail = match may_inspect {
                false => None,
                true => match client.get::<ProblemDetail>(&path, &current).await {
                    Err(fault) if fault.code == Code::Forbidden => None,
                    detail => Some(detail?.holds),
                },
            };
            may_inspect = detail.is_some();
            let (form, is_hidden) = (TaskForm::of_stored(detail.as_ref()), detail.is_none());
            let (source, own) = (TaskSource::Stored(name), id.clone().unwrap_or_default());
            all.tasks.insert(id.clone(), Ok(Task { source, id: own, form, is_hidden, ready: OnceCell::new() }.into()));
        }
        Ok(all)
    }

    /// Returns the ids of the tasks whose own reference solution has failed.
    pub fn doubtful(&self) -> Vec<String> {
        self.ids_where(|ready| matches!(ready, Ok(PreparedTask { reference_fails: true, .. })))
    }

    pub fn refused(&self) -> Vec<String> {
        self.ids_where(|ready| matches!(ready, Err(Fault { code: Code::InvalidProblem, .. })))
    }

    fn ids_where(&self, holds: impl Fn(&Result<PreparedTask, Fault>) -> bool) -> Vec<String> {
        let chosen = self.tasks.values().flatten().filter(|task| task.ready.get().is_some_and(&holds));
        BTreeSet::from_iter(chosen.map(|task| task.id.clone())).into_iter().collect()
    }

    /// Returns the modules that the formats' own harnesses would have, each with the number of tasks that it is for.
    pub fn modules(&self) -> BTreeMap<String, usize> {
        let mut modules = BTreeMap::new();
        for task in self.tasks.values().flatten() {
            BTreeSet::from_iter(&task.form.modules)
                .into_iter()
                .for_each(|name| *modules.entry(name.clone()).or_default() += 1);
        }
        modules
    }

    /// Returns the id under which a bad line for the task with this name counts, or `None` if there is no such task.
    pub fn id_of(&self, name: &Option<String>) -> Option<String> {
        Some(self.tasks.get(name)?.as_ref().map_or(name.clone().unwrap_or_default(), |task| task.id.clone()))
    }

    pub fn of(&self, sample: &Sample) -> Result<&Task, String> {
        match (self.tasks.get(&sample.task), &sample.task) {
            (Some(Ok(task)), _) if task.is_hidden && task.form.needs_prompt(&sample.code) => {
                Err("your roles do not show whether its task has a prompt to complete: give a whole solution".into())
            }
            (Some(task), _) => task.as_deref().map_err(String::clone),
            (None, Some(id)) => Err(format!("there is no task {id:?}")),
            (None, None) => Err("it has no task_id: give the task's id, or its position if it has none".into()),
        }
    }
}

impl Task {
    fn given(id: String, task: BenchmarkTask, options: &EvalOptions) -> Result<Self, String> {
        let (reference, BenchmarkTask { mut problem, form, .. }) = (task.reference(), task);
        let judging = &mut problem.judging;
        judging.function.iter_mut().for_each(|function| function.seed = options.seed.unwrap_or_default());
        let compare = match (judging.compares() && !judging.weaker, judging.compares_results()) {
            (true, _) => Some(options.compare),
            (false, compares_results) => compares_results.then(|| options.compare.only_tolerance()),
        };
        compare.map_or(Ok(()), |compare| compare.apply(&mut problem))?;
        Ok(Self {
            source: TaskSource::Given(problem.into(), reference),
            id,
            form,
            is_hidden: false,
            ready: OnceCell::new(),
        })
    }
}
