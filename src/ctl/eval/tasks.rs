//! The tasks that the samples are for: read from a file, or stored in the daemon.

use std::collections::{BTreeMap, BTreeSet};

use tokio::sync::OnceCell;

use super::Eval;
use super::samples::Sample;
use super::summary::Summary;
use crate::api::{AtVersion, Code, Fault, ProblemChoice, ProblemDetail, Problems};
use crate::client::{Client, route};
use crate::ctl::arguments::Compare;
use crate::ctl::terminal::notice;
use crate::import::{self, Contents};
use crate::model::{Function, Problem};

const STORED: &str = "stored:";

/// Each id that a sample has, and whether any such sample is a completion.
type Wanted = BTreeMap<Option<String>, bool>;

#[derive(Default)]
pub struct Tasks {
    /// By the id that samples give. The error says why there is no such task.
    tasks: BTreeMap<Option<String>, Result<Task, String>>,
    pub contents: Contents,
    /// How many of a file's tasks have no sample.
    pub unwanted: usize,
}

pub struct Task {
    pub source: Source,
    /// The error says why it is not known whether there is one.
    function: Result<Option<Function>, String>,
    pub ready: OnceCell<Result<Ready, Fault>>,
}

pub enum Source {
    Stored(String),
    /// With its reference.
    Given(Box<Problem>, Option<String>),
}

/// A task that the daemon has all the blobs of.
pub struct Ready {
    pub problem: ProblemChoice,
    /// The reference's result, if a sample with the same code would get the same run.
    pub reference: Option<super::results::Judged>,
    pub reference_fails: bool,
}

/// The name after `stored:`. `None` for a file.
pub fn bank(eval: &Eval) -> Result<Option<&str>, Fault> {
    let bank = eval.tasks.to_str().and_then(|tasks| tasks.strip_prefix(STORED));
    if bank.is_some() && (eval.seed.is_some() || eval.compare != Compare::default()) {
        return Err(Code::BadInput.fault("stored problems have their own seeds and comparisons: --seed, --compare and --tolerance are for a file of tasks"));
    }
    Ok(bank)
}

impl Tasks {
    pub fn read(eval: &Eval, wanted: &Wanted, summary: &mut Summary) -> Result<Self, Fault> {
        let advice =
            |fault| Code::BadInput.fault(format!("{fault}; for stored problems, write {STORED} or {STORED}NAME"));
        let (mut all, mut lines, mut warnings) = (Self::default(), BTreeMap::new(), BTreeSet::new());
        for (line, record) in super::open(&eval.tasks).map_err(advice)? {
            let read = |record: import::Record| {
                let id = import::task_id(&record)?.ok_or_else(import::no_task_id)?;
                let (first, id) = (*lines.entry(id.clone()).or_insert(line), Some(id));
                if !wanted.contains_key(&id) {
                    all.unwanted += usize::from(first == line);
                    return Ok(());
                }
                let task = match first == line {
                    true => import::Task::read(&record, &mut all.contents),
                    false => Err(format!("the task on line {first} has the same id")),
                };
                let task = task.inspect(|task| warnings.extend(task.warning)).and_then(|task| Task::given(task, eval));
                let failure = task.as_ref().map(drop).map_err(String::clone);
                all.tasks.insert(id, task.map_err(|_| format!("its task, on line {line}, cannot be used")));
                failure
            };
            record.and_then(read).unwrap_or_else(|error| summary.reject(&eval.tasks, line, &error));
        }
        warnings.into_iter().for_each(notice);
        Ok(all)
    }

    pub async fn stored(client: &Client, eval: &Eval, wanted: &Wanted) -> Result<Self, Fault> {
        let stored: Problems = client.get("/v1/problems", &()).await?;
        let names: BTreeSet<_> = stored.problems.into_iter().map(|version| version.problem).collect();
        let (mut all, bank) = (Self::default(), bank(eval)?.unwrap_or_default());
        for (id, &has_completions) in wanted {
            let name = match (bank, id) {
                ("", None) => continue,
                ("", Some(id)) => id.clone(),
                (bank, id) => crate::ctl::add::name_in_bank(bank, id.as_deref().unwrap_or_default()),
            };
            if !names.contains(&name) {
                all.tasks.insert(id.clone(), Err(format!("there is no stored problem named {name:?}")));
                continue;
            }
            let (path, current) = (route("/v1/problems/{}", &name), AtVersion { version: None });
            let function = match has_completions {
                false => Ok(None),
                true => match client.get::<ProblemDetail>(&path, &current).await {
                    Err(fault) if fault.code == Code::Forbidden => Err(format!(
                        "your roles do not show whether {name} has a prompt to complete: give a whole solution"
                    )),
                    detail => Ok(detail?.holds.judging.function),
                },
            };
            all.tasks.insert(id.clone(), Ok(Task { source: Source::Stored(name), function, ready: OnceCell::new() }));
        }
        Ok(all)
    }

    /// The ids of those whose own reference has failed.
    pub fn doubtful(&self) -> Vec<String> {
        let fails = |task: &Task| matches!(task.ready.get(), Some(Ok(Ready { reference_fails: true, .. })));
        self.tasks.iter().filter(|(_, task)| task.as_ref().is_ok_and(fails)).filter_map(|(id, _)| id.clone()).collect()
    }

    pub fn of(&self, sample: &Sample) -> Result<&Task, String> {
        match (self.tasks.get(&sample.task), &sample.task) {
            (Some(Ok(Task { function: Err(error), .. })), _) if sample.is_completion => Err(error.clone()),
            (Some(task), _) => task.as_ref().map_err(String::clone),
            (None, Some(id)) => Err(format!("there is no task {id:?}")),
            (None, None) => Err(import::no_task_id()),
        }
    }
}

impl Task {
    fn given(task: import::Task, eval: &Eval) -> Result<Self, String> {
        let (reference, mut problem) = (task.reference(), task.problem);
        match &mut problem.judging.function {
            Some(function) => function.seed = eval.seed.unwrap_or_default(),
            None => eval.compare.apply(&mut problem).map_err(|fault| fault.detail)?,
        }
        let function = Ok(problem.judging.function.clone());
        Ok(Self { source: Source::Given(problem.into(), reference), function, ready: OnceCell::new() })
    }

    /// The candidate that a sample stands for.
    pub fn program(&self, sample: &Sample, markdown: bool) -> String {
        let function = self.function.as_ref().ok().and_then(Option::as_ref);
        let (prompt, names) = function.map_or(("", &[][..]), |function| (&function.prompt, &function.names));
        let code =
            if markdown { super::fence::code(&sample.code, &sample.language, names) } else { sample.code.clone() };
        let defines = |name: &String| code.lines().any(|line| line.starts_with(&format!("def {name}(")));
        match prompt.trim_end().ends_with(':') && names.iter().any(defines) {
            _ if !sample.is_completion => code,
            // The model has begun again, and left the prompt's function with no body.
            true if !code.trim_start_matches(['\n', '\r']).starts_with([' ', '\t']) => {
                format!("{} pass\n{code}", prompt.trim_end())
            }
            _ => format!("{prompt}{code}"),
        }
    }
}
